package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/object"
)

// errNameTaken tells that the inventory under the graph's name is another graph's.
var errNameTaken = errors.New("give this graph another name")

// checkOwner keeps graphs that share a name, but not their owner, from pruning each other's objects.
func (r *run) checkOwner(ctx context.Context) error {
	recorded := r.inventory.Summary().Owner
	switch tearingDown := r.destroying && r.driver == reconciling; {
	case r.loaded == "" || recorded == r.graph.OwnerName() || r.inspecting && r.graph.Owner == nil || r.opts.Adopt && !tearingDown:
		return nil
	case r.destroying && r.graph.Owner == nil:
		return r.checkAbandoned(ctx, recorded)
	}
	return fmt.Errorf("the inventory, %s, %w: it belongs to %s; %w", r.inventoryID(), ErrNotOwned, cmp.Or(recorded, "a graph with no owner"), errNameTaken)
}

// checkAbandoned lets a destroy clear away an operator's graph only once its owner is gone or going.
func (r *run) checkAbandoned(ctx context.Context, recorded string) error {
	var owner *unstructured.Unstructured
	err := r.retry(ctx, func() (err error) {
		owner, err = r.find(ctx, object.ParseKey(recorded))
		return err
	})
	if err != nil {
		return fmt.Errorf("reading the graph's owner, %s: %w", recorded, err)
	}
	if owner != nil && !object.Terminating(owner) {
		return fmt.Errorf("the inventory, %s, %w: it belongs to %s, which still exists; delete that instead", r.inventoryID(), ErrNotOwned, recorded)
	}
	return nil
}

func (p *pass) markOwner(n *node, body, live *unstructured.Unstructured) {
	if p.graph.Owner == nil {
		return
	}
	object.Set(body, p.graph.OwnerName(), "metadata", "annotations", object.OwnerAnnotation)
	if p.graph.Referable(n.Vertex, body, live, p.opts.AllowDataLoss) && !p.graph.Controls(body) {
		body.SetOwnerReferences(append(body.GetOwnerReferences(), *metav1.NewControllerRef(p.graph.Owner, p.graph.OwnerKind)))
	}
}

// marked tells whether a member shows its owner as it should.
func (p *pass) marked(n *node, live *unstructured.Unstructured) bool {
	if p.graph.Owner == nil {
		return true
	}
	want := n.built.object
	return object.Annotation(live, object.OwnerAnnotation) == p.graph.OwnerName() &&
		p.graph.Controls(live) == (p.graph.Referable(n.Vertex, want, live, p.opts.AllowDataLoss) || p.graph.Controls(want))
}

func (p *pass) noteControl(n *node, live *unstructured.Unstructured) {
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Controlled = p.graph.Controls(live) })
}

// confirmOwner keeps a cached owner that has since changed or gone from being acted on.
func (r *run) confirmOwner(ctx context.Context) error {
	owner := r.graph.Owner
	if owner == nil {
		return nil
	}
	live, err := r.unguarded.Get(ctx, r.graph.OwnerKind, r.graph.OwnerID())
	switch {
	case err != nil:
		return fmt.Errorf("reading the owner, %s: %w", r.graph.OwnerID(), err)
	case r.destroying && (live == nil || live.GetUID() == owner.GetUID()):
		return nil
	case live == nil || live.GetUID() != owner.GetUID() || live.GetGeneration() != owner.GetGeneration() || object.Terminating(live):
		return errStaleOwner
	}
	return nil
}
