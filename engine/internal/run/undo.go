package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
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
	switch {
	case a.isFirstInstall && a.opts.NoDelete:
		return nil, fmt.Errorf("the first install failed, and was not removed because the run may not delete anything: %w", failure)
	case a.isFirstInstall:
	case !a.hadRevision:
		return nil, fmt.Errorf("the run failed, and was not rolled back (%w, since the state before it was not recorded): %w", ErrNoRevision, failure)
	default:
		back, err := Records{undoing}.prepareRollback(ctx, g, 0)
		if err != nil {
			return nil, fmt.Errorf("the run failed, and was not rolled back (%w): %w", err, failure)
		}
		warnings := back.limitToFailedRuns(a.planned, readFailedRuns(ctx, back, a.planned, untouched(ctx, a.planned, failed), a.revision()))
		back.restoreRotatedKeys(a.planned)
		b, g, what = back.client.newApplier(false, a.attempt), back.graph, fmt.Sprintf("was rolled back to revision %d", back.Number)
		b.rollback, b.warnings, b.undone = back, warnings, a.planned
		g.Derived.Restore(a.secrets.Followed())
		if undoing.opts.NoPrune {
			what += ", apart from the objects that it added"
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
		what += ", apart from the objects that are held"
	}
	return result, fmt.Errorf("the run failed, and %s: %w", what, failure)
}

var errUnannounced = errors.New("going back would cause downtime that the run's plan did not have")

// checkAnnounced stands in for the review that the plan of an undo does not get. A Service that had
// endpoints before the failed run keeps them, but for a gap if that run's plan had one too. undone may be nil.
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
	return nil
}

// limitToFailedRuns has a rollback that nobody reviews change only what a failed run, and any failed runs before it, have changed.
// The warnings name the objects that do not come to be as the revision has them.
func (back *rollback) limitToFailedRuns(planned *round, runs failedRuns) (warnings []string) {
	runs.spareWhatServes(planned)
	runs.joinRelabelled(back.graph.Nodes)
	stored := map[resource.ID]bool{}
	for _, n := range back.graph.Nodes {
		if n.NoObject {
			continue
		}
		id := object.IDOf(n.Object)
		stored[id], n.Stored.Spared = true, !runs.changed[id]
		old := n.Object
		if hotfix, found := runs.hotfixes[id]; found {
			n.Object, n.Stored.FromSecret, n.Stored.SecretPaths = hotfix.Object, hotfix.FromSecret, hotfix.SecretPaths
		}
		// No record has the live object from before an earlier failed run.
		if runs.changed[id] && !runs.changedEarlier[id] && runs.unread == 0 {
			keepLiveChanges(n, planned.graph.byID[id])
		}
		if runs.changed[id] && len(object.Diff(old, n.Object)) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s keeps the changes that it had before the failed run, and so differs from revision %d", id, back.Number))
		}
	}
	for _, n := range planned.graph.nodes {
		if !n.NoObject && !stored[n.ID] && !runs.added[n.ID] && runs.changed[n.ID] {
			warnings = append(warnings, fmt.Sprintf("%s is not rolled back, because revision %d does not have it: it stays as the failed run has left it", n.ID, back.Number))
		}
	}
	back.client.opts.Added = runs.added
	return warnings
}

// keepLiveChanges gives a stored object the values that someone had set on the live one before the failed run.
// failed is the object's node in that run's plan, if it had one.
func keepLiveChanges(stored *model.Node, failed *node) {
	if failed == nil {
		return
	}
	d := failed.Snapshot().Decision
	// The stored node does not know which of those values were built from a Secret.
	if d.Live == nil || d.Want == nil || d.Want.FromSecret && !failed.Is(object.Secret) || d.Live.GetAPIVersion() != stored.Object.GetAPIVersion() {
		return
	}
	// A selector that a handover has set is not meant to last.
	if object.Label(d.Live, object.PinLabel) == "" && object.Label(d.Live, object.BridgeLabel) == "" {
		stored.Object = fields.Revert(stored.Object, d.Want.Content(), d.Live)
	}
}

// restoreRotatedKeys has a chart's Secrets go back to the values that others had set before the failed run overwrote them.
// The revision may have older ones, which have been retired. Unlike keepLiveChanges, it also works after an earlier failed run.
func (back *rollback) restoreRotatedKeys(planned *round) {
	for _, n := range back.graph.Nodes {
		if n.NoObject || !n.Stored.FromChart || n.Stored.Spared || object.IDOf(n.Object).GroupKind() != object.Secret {
			continue
		}
		failed := planned.graph.byID[object.IDOf(n.Object)]
		if failed == nil || failed.Snapshot().Decision.Live == nil {
			continue
		}
		before := failed.Snapshot().Decision.Live
		for _, key := range desired.RotatedKeys(before) {
			if object.Get(n.Object, key...) != nil {
				object.Set(n.Object, object.String(before, key...), key...)
			}
		}
	}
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
