package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/prose"
	"github.com/stateengine/stateengine/resource"
)

// undo follows a run that has failed after its first write, and still holds the lock. It returns
// the result of going back, which is nil if that was not tried, and the run's error with the outcome.
func (a *applier) undo(ctx context.Context, g *model.Graph, failed *Result, failure error) (*Result, error) {
	undoing := a.with(func(o *Options) {
		o.Approver, o.Only, o.RollbackOnFailure, o.Undoing = nil, nil, false, true
		o.NoPrune = o.NoPrune || o.NoDelete
	})
	b, what := undoing.newApplier(true, a.attempt), "the first install was removed, except for its data"
	var exceptions []string
	switch {
	case a.isFirstInstall && a.opts.NoDelete:
		return nil, fmt.Errorf("the first install failed, and was not removed because the run may not delete anything: %w", failure)
	case a.isFirstInstall:
	case !a.hadRevision:
		return nil, fmt.Errorf("the run failed, and was not rolled back (%w, since the state before it was not recorded): %w", ErrNoRevision, failure)
	default:
		var runs failedRuns
		back, err := Records{undoing}.prepareRollback(ctx, g, 0)
		if err == nil {
			runs, err = readFailedRuns(ctx, back, a.planned, untouched(ctx, a.planned, failed), a.revision())
		}
		if err != nil {
			return nil, fmt.Errorf("the run failed, and was not rolled back (%w): %w", err, failure)
		}
		warnings, left := back.limitToFailedRuns(a.planned, runs)
		b, g, what = back.client.newApplier(false, a.attempt), back.graph, fmt.Sprintf("was rolled back to revision %d", back.Number)
		b.rollback, b.warnings, b.undone = back, warnings, a.planned
		g.Derived.Restore(a.secrets.Followed())
		if exceptions = left; undoing.opts.NoPrune {
			exceptions = slices.Insert(exceptions, 0, "the objects that it added")
		}
	}
	b.lease = a.lease
	a.events.emit(Event{Phase: stage.Waiting, Message: "the run has failed, and is being undone"})
	result, err := b.apply(ctx, g)
	switch {
	case errors.Is(err, errUnannounced):
		return nil, fmt.Errorf("the run failed, and was not rolled back (%w): %w", err, failure)
	case err != nil:
		return result, model.Problems(fmt.Errorf("the run failed: %w", failure), fmt.Errorf("going back failed too: %w", err))
	case slices.ContainsFunc(result.Nodes, func(n task.Snapshot) bool { return n.Phase == stage.Held }):
		exceptions = slices.Insert(exceptions, 0, "the objects that are held")
	}
	if len(exceptions) > 0 {
		what += ", apart from " + prose.List(exceptions, mostNamed)
	}
	return result, fmt.Errorf("the run failed, and %s: %w", what, failure)
}

var errUnannounced = errors.New("going back would cause downtime that the run's plan did not have")

// checkAnnounced stands in for the review that the plan of an undo does not get. A Service that had
// endpoints before the failed run keeps them, but for a gap if that run's plan had one too. No workload starts beside
// another that has its single-writer volume. undone may be nil.
func checkAnnounced(planned, undone *round) error {
	if undone == nil {
		return nil
	}
	for _, id := range slices.SortedFunc(maps.Keys(planned.outages), resource.ID.Compare) {
		outage := planned.outages[id]
		_, announced := undone.outages[id]
		if (outage.Lasting || !outage.Allowed && !announced) && !slices.Contains(undone.idle, id) {
			return fmt.Errorf("%w: %s; rollback shows its plan and asks", errUnannounced, outage.Reason)
		}
	}
	for _, n := range planned.prune.nodes {
		if d := n.Snapshot().Decision; d.Action == stage.Keep && len(d.Successors) > 0 {
			return fmt.Errorf("%w: %s stays, and has the volume or host port that %s needs; rollback shows its plan and asks", errUnannounced, n.ID, d.Successors[0].ID)
		}
	}
	return nil
}

// isFirstInstall tells whether all that a plan applies is new, apart from data, so that a destroy takes nothing that was there before.
func isFirstInstall(planned *round) bool {
	if planned.loaded != "" && !planned.inventory.Summary().Destroyed {
		return false
	}
	return !slices.ContainsFunc(planned.nodes(), func(n *node) bool {
		s := n.Snapshot()
		wasKept := s.Keep || object.HoldsData(s.ID.GroupKind()) || object.MarkedToKeep(s.Decision.Live) != ""
		return s.Decision.Live != nil && s.Managed() && !wasKept
	})
}
