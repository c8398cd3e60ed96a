package task

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
)

// references are the owner references of a member: one to the graph's owner, and where the
// teardown has hooks or steps to run, one to the inventory, which keeps the garbage collector away.
type references struct{ *visit }

func (r references) teardown() inventory.Teardown { return inventory.Teardown{Of: r.env.Inventory} }

// lackedBy returns the reference to the inventory, if u should have it and does not.
func (r references) lackedBy(u *unstructured.Unstructured) *metav1.OwnerReference {
	if !r.env.InventoryOwns || u.GetNamespace() != r.env.Namespace || !r.env.Controls(u) {
		return nil
	}
	ref := r.teardown().Reference()
	if ref == nil || slices.Contains(u.GetOwnerReferences(), *ref) {
		return nil
	}
	return ref
}

// add gives u the reference to the inventory, in place, if it should have one.
func (r references) add(u *unstructured.Unstructured) {
	if ref := r.lackedBy(u); ref != nil {
		u.SetOwnerReferences(append(slices.DeleteFunc(u.GetOwnerReferences(), r.teardown().IsReference), *ref))
	}
}

// isOurs tells a reference that the engine has made.
func (r references) isOurs(ref metav1.OwnerReference) bool {
	return r.teardown().IsReference(ref) || r.env.Owner != nil && ref.UID == r.env.Owner.GetUID()
}

// addition returns the stage that gives the reference to an object which needs no other write, or none.
func (r references) addition() []stage.Stage {
	if r.lackedBy(r.current) == nil || !r.owns(r.current) {
		return nil
	}
	return []stage.Stage{r.editing("make the inventory one of its owners, so that only the teardown deletes it", r.add)}
}

// GuardMembers gives the reference to the inventory to the members that lack it because a pass has not come to them, as after
// the inventory was lost. Kubernetes would otherwise collect them ahead of their hooks for as long as a dependency is not ready.
func GuardMembers(ctx context.Context, env *Env, w *cluster.Writer) error {
	if !env.InventoryOwns {
		return nil
	}
	r := references{&visit{env: env}}
	lacks := func(live *unstructured.Unstructured) bool {
		return live != nil && !object.Terminating(live) && env.Ownership.Labelled(live) && r.lackedBy(live) != nil
	}
	for _, m := range env.Inventory.Members() {
		if !lacks(w.View.Peek(m.ID)) {
			continue
		}
		live, err := w.View.Confirmed(ctx, m.GroupKind().WithVersion(m.Version), m.ID)
		if err == nil && lacks(live) {
			// The member may be a Service.
			_, err = w.With(cluster.Effect{Kind: cluster.Route, Object: m.ID}).Edit(ctx, live, r.add)
		}
		// The next pass tries again, and a refusal is for the member's own node to report.
		if err != nil && !apierror.Stale(err) && !apierror.Refused(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("changing the owner references of %s: %w", m.ID, err)
		}
	}
	return nil
}

// removal returns the stage that removes the references, or none if the object has neither.
func (r references) removal() []stage.Stage {
	if !slices.ContainsFunc(r.current.GetOwnerReferences(), r.isOurs) {
		return nil
	}
	return []stage.Stage{r.editing("remove its owner reference", func(u *unstructured.Unstructured) {
		u.SetOwnerReferences(slices.DeleteFunc(u.GetOwnerReferences(), r.isOurs))
	})}
}

// removalIfInventoryOwns is removal for an object that has become someone else's, and that must not go with the inventory.
func (r references) removalIfInventoryOwns() []stage.Stage {
	if !slices.ContainsFunc(r.current.GetOwnerReferences(), r.teardown().IsReference) {
		return nil
	}
	return r.removal()
}

func (r references) editing(name string, edit func(*unstructured.Unstructured)) stage.Stage {
	return stage.Stage{Name: name, Effects: r.writeEffects(), Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		if _, err := w.Edit(ctx, r.current, edit); err != nil {
			return stage.Progress{}, fmt.Errorf("changing its owner references: %w", err)
		}
		return stage.Progress{}, nil
	}}
}
