package run

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
)

// This file has what every run notes about revisions, whether or not it records one.

// beginRevision notes, before the first write, that the graph is about to differ from its last revision.
func (e *execution) beginRevision(ctx context.Context, w *cluster.Writer) error {
	runs := inventory.Runs{Of: e.inventory}
	changesInput := slices.ContainsFunc(e.planned.nodes(), func(n *node) bool {
		d := n.Snapshot().Decision
		return d.Changed && d.Action.Writes()
	})
	if changesInput && len(e.heldBack) == 0 {
		runs.Outdate()
	}
	if e.recorder != nil {
		return e.recorder.begin(ctx, w)
	}
	if changesInput && len(e.heldBack) == 0 && e.inventory.Summary().Last != nil && (e.opts.History == 0 || e.destroying) {
		runs.Unrecorded(false)
	}
	return nil
}

// endRevision records how the run has ended.
func (e *execution) endRevision(ctx context.Context, w *cluster.Writer, r *round, complete bool) {
	runs, outcome := inventory.Runs{Of: e.inventory}, inventory.Good
	switch {
	case e.destroying:
		return
	case !complete:
		outcome = inventory.Failed
	case e.selection != nil:
		outcome = inventory.Partial
	case r.holds():
		outcome = inventory.Held
	default:
		runs.Label(e.opts.Revision)
	}
	if e.rollback != nil && complete {
		runs.Restore(e.rollback.records)
	}
	if e.recorder != nil && e.recorder.draft != nil {
		e.recorder.end(ctx, w, r, outcome)
	}
}

// historyDeletion lists the stage with which a destroy deletes the revisions, if there may be any.
func historyDeletion(c *call) []stage.Stage {
	summary, store := c.inventory.Summary(), storeOf(c)
	if !summary.HasHistory {
		return nil
	}
	return []stage.Stage{{Name: "delete the history", Effects: []cluster.Effect{store.Effect()}, Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		err := store.Delete(ctx, w, func(string) bool { return true })
		switch {
		case err == nil:
			inventory.Runs{Of: c.inventory}.ForgetHistory()
		case apierrors.IsForbidden(err) && !summary.HistoryRefused:
			c.warnings = append(c.warnings, fmt.Sprintf("its history stays, in the Secrets with the label %s=%s: %v", object.HistoryLabel, store.SetID, err))
		}
		return stage.Progress{}, apierror.IgnoreForbidden(err)
	}}}
}

// changes tells whether a planning round has anything to do.
func (r *round) changes() bool {
	return slices.ContainsFunc(r.nodes(), func(n *node) bool { return changes(n.Snapshot()) })
}

func changes(s task.Snapshot) bool {
	return s.Decision.Action.Writes() || slices.ContainsFunc(s.Stages, func(s stage.Stage) bool { return !s.InSync })
}

// holds tells whether a rollout or a switch has been left undone on purpose, so that what runs is not what the graph says.
func (r *round) holds() bool {
	return slices.ContainsFunc(r.graph.nodes, func(n *node) bool {
		s := n.Snapshot()
		// A PVC that waits for its first consumer is as the graph says.
		return s.Phase == stage.Held && !s.NoWait && !s.NoObject && !s.Is(object.Job) && !s.Is(object.Claim)
	})
}
