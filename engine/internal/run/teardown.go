package run

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/hookenv"
	"github.com/stateengine/stateengine/internal/object"
)

// teardown is what Reconcile does about the deletion of the graph's owner, before that and during it.
type teardown struct{ *reconciler }

func (t teardown) records() inventory.Teardown { return inventory.Teardown{Of: t.inventory} }

// teardownRunsCode tells whether a teardown of the graph has hooks or steps to run.
func teardownRunsCode(c *call) bool {
	return c.graph.Owner != nil && c.graph.Owner.GetUID() != "" && !c.opts.Offline && (len(c.inventory.Summary().Steps) > 0 || c.graph.RunsCodeToDelete())
}

// isOver tells a teardown that has dissolved its inventory from one whose inventory was lost.
func (t teardown) isOver(ctx context.Context) (bool, error) {
	switch {
	case t.loaded != "":
		return false, nil
	case t.memory.tornDown == t.graph.Owner.GetUID() || !t.owner.hasFinalizer(object.TeardownFinalizer):
		return true, nil
	case !teardownRunsCode(t.call):
		return false, nil // Nothing can run twice.
	}
	return t.owner.isMarkedTornDown(ctx)
}

// marking returns the stage that records on the owner that its hooks and steps have run, if it has any.
// The inventory goes before the owner's finalizer does, and the operator may restart between the two.
func (t teardown) marking() []stage.Stage {
	if !teardownRunsCode(t.call) {
		return nil
	}
	return []stage.Stage{{Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		switch err := t.owner.markTornDown(ctx); {
		case apierror.Refused(err):
			// A policy that forbids the annotation must not keep the owner from going.
			t.warnings = append(t.warnings, err.Error())
		case err != nil:
			return stage.Progress{}, errors.Join(err, t.inventory.Flush(ctx, w))
		}
		return stage.Progress{}, nil
	}}}
}

// prepare readies the records for a pass of the teardown.
func (t teardown) prepare(ctx context.Context) error {
	switch remembered := t.memory.unstored; {
	case t.loaded == "" && remembered != nil:
		t.inventory = remembered
	case t.loaded == "" && t.owner.hasFinalizer(object.TeardownFinalizer):
		if err := t.recoverMembers(ctx); err != nil {
			return err
		}
	}
	t.records().DeriveTokens(t.graph.Owner.GetUID())
	fate, err := t.findFate(ctx)
	if err == nil {
		t.records().SetFate(fate)
	}
	return err
}

// store writes the records before anything runs in their name. If their namespace is going, the engine's memory has to do.
func (t teardown) store(ctx context.Context) error {
	if t.loaded != "" || !t.inventory.Summary().Guarded {
		return nil
	}
	err := t.inventory.Flush(ctx, cluster.NewWriter(t.view, t.guard))
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(err) {
		t.inventory.SetStorable(false)
		t.memory.unstored = t.inventory
		return nil
	}
	return err
}

// finish lets the owner go. Its records are gone by now, so only the memory and the owner's annotation keep a later pass from beginning again.
func (t teardown) finish(ctx context.Context) error {
	t.memory.tornDown = t.graph.Owner.GetUID()
	marker, err := t.view.View.Confirmed(ctx, inventory.Kind, t.markerID())
	if err == nil && object.Label(marker, hookenv.GraphLabel) == t.graph.Ownership.SetID {
		w := cluster.NewWriter(t.view, nil).With(cluster.TemporaryObjects(object.ConfigMap, t.graph.Namespace))
		err = w.Delete(ctx, marker, metav1.DeletePropagationBackground)
	}
	if err == nil {
		// The garbage collector may be removing its own finalizer just now.
		isConflict := func(err error) bool { return errors.Is(err, errStaleOwner) }
		err = retry.OnError(retry.DefaultRetry, isConflict, func() error { return t.owner.setFinalizer(ctx, false) })
	}
	if err == nil {
		t.memories.drop(t.inventoryID())
	}
	return err
}
