package engine

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// teardownFinalizer holds an owner until its graph is destroyed.
const teardownFinalizer = "stateengine.dev/teardown"

func (r *run) ownerID() resource.ID {
	kind := r.graph.OwnerKind
	return resource.ID{Group: kind.Group, Kind: kind.Kind, Namespace: r.graph.Owner.GetNamespace(), Name: r.graph.Owner.GetName()}
}

// ownerName is the value of object.OwnerAnnotation, or "" if there is no owner.
func (r *run) ownerName() string {
	if r.graph.Owner == nil {
		return ""
	}
	return scopeOf(r.ownerID())
}

// checkOwner keeps two owners that chose one name for their graphs from pruning each other's objects.
func (r *run) checkOwner() error {
	recorded := r.inventory.Summary().Owner
	if recorded == "" || recorded == r.ownerName() || r.graph.Owner == nil && (r.destroying || r.driver == planning) || r.opts.Adopt {
		return nil
	}
	return fmt.Errorf("the inventory, %s, %w: it belongs to %s; give this graph another name", r.inventoryID(), ErrNotOwned, recorded)
}

func (r *run) controls(live *unstructured.Unstructured) bool {
	return r.graph.Owner != nil && r.graph.Owner.GetUID() != "" && metav1.IsControlledBy(live, r.graph.Owner)
}

// referable tells whether the object should have a controller reference to the
// owner. The garbage collector asks no questions, so nothing gets one that may
// hold data or is meant to stay; a custom resource may own claims at any time.
func (p *pass) referable(n *node, desired, live *unstructured.Unstructured) bool {
	owner := p.graph.Owner
	if owner == nil || owner.GetUID() == "" || owner.GetNamespace() != "" && owner.GetNamespace() != n.ID.Namespace || n.ID == p.ownerID() {
		return false
	}
	if n.Keep || object.MarkedToKeep(desired) != "" || object.MarkedToKeep(live) != "" {
		return false
	}
	for _, u := range []*unstructured.Unstructured{desired, live} {
		if u != nil && metav1.GetControllerOfNoCopy(u) != nil && !p.controls(u) {
			return false
		}
	}
	kind := n.ID.GroupKind()
	return !object.HoldsData(kind) && !object.DeletesClaims(desired) && (kind != object.Secret || n.state != resource.CreateOnly) &&
		(object.BuiltIn(kind) || p.allowsDataLoss(n))
}

func (p *pass) markOwner(n *node, body, live *unstructured.Unstructured) {
	if p.graph.Owner == nil {
		return
	}
	object.Set(body, p.ownerName(), "metadata", "annotations", object.OwnerAnnotation)
	if p.referable(n, body, live) && !p.controls(body) {
		body.SetOwnerReferences(append(body.GetOwnerReferences(), *metav1.NewControllerRef(p.graph.Owner, p.graph.OwnerKind)))
	}
}

// marked tells whether a member shows its owner as it should.
func (p *pass) marked(n *node, live *unstructured.Unstructured) bool {
	if p.graph.Owner == nil {
		return true
	}
	want := n.built.object
	return object.Annotation(live, object.OwnerAnnotation) == p.ownerName() && p.controls(live) == (p.referable(n, want, live) || p.controls(want))
}

func (p *pass) noteControl(n *node, live *unstructured.Unstructured) {
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Controlled = p.controls(live) })
}

// confirmOwner keeps a cached owner that has since changed or gone from being acted on.
func (r *run) confirmOwner(ctx context.Context) error {
	owner := r.graph.Owner
	if owner == nil {
		return nil
	}
	live, err := r.unguarded.Get(ctx, r.graph.OwnerKind, r.ownerID())
	switch {
	case err != nil:
		return fmt.Errorf("reading the owner, %s: %w", r.ownerID(), err)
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
		return fmt.Errorf("setting the finalizers of the owner, %s: %w", r.ownerID(), err)
	}
	owner.SetFinalizers(after.GetFinalizers())
	owner.SetResourceVersion(after.GetResourceVersion())
	return nil
}
