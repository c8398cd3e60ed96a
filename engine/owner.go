package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/object"
)

// teardownFinalizer holds an owner until its graph is destroyed.
const teardownFinalizer = "stateengine.dev/teardown"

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

// setFinalizer adds or removes the teardown finalizer, and updates the caller's
// owner, so that it can go on to write its status.
func (r *run) setFinalizer(ctx context.Context, wanted bool) error {
	owner := r.graph.Owner
	if owner == nil || slices.Contains(owner.GetFinalizers(), teardownFinalizer) == wanted {
		return nil
	}
	if owner.GetResourceVersion() == "" {
		if err := r.completeOwner(ctx); err != nil {
			return err
		}
	}
	before := cluster.Stub(r.graph.OwnerKind, owner.GetNamespace(), owner.GetName())
	before.SetResourceVersion(owner.GetResourceVersion())
	before.SetFinalizers(owner.GetFinalizers())
	after, err := r.unguarded.Edit(ctx, before, func(u *unstructured.Unstructured) {
		finalizers := slices.DeleteFunc(u.GetFinalizers(), func(f string) bool { return f == teardownFinalizer })
		if wanted {
			finalizers = append(finalizers, teardownFinalizer)
		}
		u.SetFinalizers(finalizers)
	})
	switch {
	case apierrors.IsNotFound(err) && !wanted:
		return nil
	case apierrors.IsNotFound(err) || cluster.Stale(err):
		return errStaleOwner
	case err != nil:
		return fmt.Errorf("setting the finalizers of the owner, %s: %w", r.graph.OwnerID(), err)
	}
	owner.SetFinalizers(after.GetFinalizers())
	owner.SetResourceVersion(after.GetResourceVersion())
	return nil
}

// completeOwner fills in an owner that was built by hand, as in a test against the offline client.
func (r *run) completeOwner(ctx context.Context) error {
	owner := r.graph.Owner
	live, err := r.unguarded.Get(ctx, r.graph.OwnerKind, r.graph.OwnerID())
	if err != nil {
		return fmt.Errorf("reading the owner, %s: %w", r.graph.OwnerID(), err)
	}
	if live == nil || live.GetUID() != owner.GetUID() {
		return fmt.Errorf("the owner, %s, has no resourceVersion: read it from the cluster first", r.graph.OwnerID())
	}
	owner.SetResourceVersion(live.GetResourceVersion())
	owner.SetGeneration(live.GetGeneration())
	owner.SetFinalizers(live.GetFinalizers())
	return nil
}

// recoverMembers lists the graph's own objects anew for a teardown that finds no
// inventory. When the owner's namespace is deleted, the inventory goes at once,
// and members outside that namespace would otherwise stay for ever.
func (p *pass) recoverMembers(ctx context.Context) error {
	if !p.destroying || p.driver != reconciling || p.loaded != "" || !slices.Contains(p.graph.Owner.GetFinalizers(), teardownFinalizer) {
		return nil
	}
	p.unrecorded = true
	for i, v := range p.graph.Vertices {
		if v.IsGroup {
			continue
		}
		live, err := p.view.Confirmed(ctx, v.GVK, v.ID)
		if err != nil {
			return fmt.Errorf("%s: reading: %w", v.Subject(), err)
		}
		if n := p.newNode(v, i); live != nil && p.owns(n, live) {
			p.enlist(n, live, false)
			p.inventory.Edit(v.ID, func(m *inventory.Member) { m.Controlled = p.graph.Referable(v, v.Desired, live, p.opts.AllowDataLoss) })
		}
	}
	return nil
}
