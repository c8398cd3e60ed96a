package run

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/hookenv"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// An owner does not show how it was deleted, once the garbage collector has done its part. The members do: orphaning takes
// away their references to it. Where they cannot tell, an empty ConfigMap with such a reference does, the marker.

func (t teardown) markerID() resource.ID {
	id := t.inventoryID()
	id.Name = id.Name[:min(len(id.Name), 230)] + ".owner-" + object.Digest(t.graph.Ownership.SetID)[:6]
	return id
}

// keepMarker makes the marker, unless the members can tell. Those that the inventory owns too lose their reference in a foreground deletion as well.
func (t teardown) keepMarker(ctx context.Context) error {
	g := t.graph
	hasReference := func(v *model.Vertex) bool {
		if v.NoObject || v.When != nil || v.Optional || v.State == resource.Exists || v.State == resource.Absent {
			return false
		}
		return g.Referable(v, v.Desired, t.view.View.Peek(v.ID), t.opts.AllowDataLoss)
	}
	canOwn := g.Owner != nil && g.Owner.GetUID() != "" && (g.Owner.GetNamespace() == "" || g.Owner.GetNamespace() == g.Namespace)
	if !canOwn || t.opts.Offline || t.memory.marked == g.Owner.GetUID() || !teardownRunsCode(t.call) && slices.ContainsFunc(g.Vertices, hasReference) {
		return nil
	}
	seen, err := t.view.View.Get(ctx, inventory.Kind, t.markerID())
	if err != nil {
		return err
	}
	if !t.refersToOwner(seen.Object) {
		live, err := t.view.View.Confirmed(ctx, inventory.Kind, t.markerID())
		if err != nil {
			return err
		}
		body := object.Stub(inventory.Kind, g.Namespace, t.markerID().Name)
		body.SetLabels(map[string]string{hookenv.GraphLabel: g.Ownership.SetID})
		body.SetAnnotations(map[string]string{object.OwnerAnnotation: g.OwnerName(), markerAnnotation: string(g.Owner.GetUID())})
		body.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: g.OwnerKind.GroupVersion().String(), Kind: g.OwnerKind.Kind, Name: g.Owner.GetName(), UID: g.Owner.GetUID()}})
		w := cluster.NewWriter(t.view, t.guard)
		if live == nil {
			_, err = w.Create(ctx, body)
		} else {
			_, err = w.Update(ctx, body, live)
		}
		// A namespace that is being deleted takes the owner along, and that is no orphaning.
		if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("writing %s, which will tell how the owner is deleted: %w", t.markerID(), err)
		}
	}
	if t.memory.cache == nil {
		t.memory.marked = g.Owner.GetUID()
	}
	return nil
}

// markerAnnotation has the UID of the owner for which the marker was made.
const markerAnnotation = "stateengine.dev/owner-uid"

func (t teardown) refersToOwner(live *unstructured.Unstructured) bool {
	return live != nil && slices.ContainsFunc(live.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == t.graph.Owner.GetUID() })
}

// findFate tells whether the owner was deleted with its dependents or without them. A teardown that has begun can still
// become an orphaning, by a second delete.
func (t teardown) findFate(ctx context.Context) (inventory.Fate, error) {
	recorded := t.inventory.Summary().Fate
	if recorded == inventory.Orphaned {
		return recorded, nil
	}
	marker, err := t.view.View.Read(ctx, inventory.Kind, t.markerID())
	switch {
	case err != nil:
		return "", fmt.Errorf("reading %s, which tells how the owner was deleted: %w", t.markerID(), err)
	case t.refersToOwner(marker) || t.owner.hasFinalizer(metav1.FinalizerDeleteDependents):
		return inventory.Deleted, nil
	case object.Annotation(marker, markerAnnotation) == string(t.graph.Owner.GetUID()):
		return inventory.Orphaned, nil
	case recorded != "":
		return recorded, nil
	}
	fate := inventory.Deleted
	for _, m := range t.inventory.Matching(func(m inventory.Member) bool { return m.Controlled }) {
		switch live, err := t.view.View.Confirmed(ctx, m.GroupKind().WithVersion(m.Version), m.ID); {
		case err != nil:
			return "", fmt.Errorf("reading %s: %w", m.ID, err)
		case live == nil:
		case t.graph.Controls(live) && live.GetCreationTimestamp().After(t.graph.Owner.GetDeletionTimestamp().Time):
			// A pass that was under way has made it, maybe after the garbage collector had done its part.
		case t.graph.Controls(live) || slices.ContainsFunc(live.GetOwnerReferences(), t.records().IsReference):
			return inventory.Deleted, nil
		default:
			fate = inventory.Orphaned
		}
	}
	return fate, nil
}
