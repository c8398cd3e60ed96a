package engine

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
)

// teardownFinalizer holds an owner until its graph is destroyed.
const teardownFinalizer = "stateengine.dev/teardown"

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
