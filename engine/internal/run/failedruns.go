package run

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/history"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// failedRuns is what the history and a failed run's plan say of the objects since the last good revision.
type failedRuns struct {
	// changed is what any failed run has written or may have, and added what any set out to create.
	changed, added map[resource.ID]bool
	// changedEarlier is changed for the failed runs before the last one.
	changedEarlier map[resource.ID]bool
	// hotfixes has each object that a partial or a held run has written, as the latest such run stored it.
	hotfixes map[resource.ID]hotfix
	// written has the objects as each of those earlier runs stored them.
	written map[resource.ID][]*unstructured.Unstructured
	// last is the revision of the run that has just failed, or nil.
	last *history.Revision
}

// hotfix is an object of a revision that has succeeded without being good: its run had --only, or was held.
type hotfix struct {
	history.Node
	in *history.Revision
}

// readFailedRuns reads the revisions since the one to go back to. planned and current are the plan and the revision of the run that has just failed.
// It fails if one between the two is gone or damaged, since that may have been a hotfix which going back would undo.
func readFailedRuns(ctx context.Context, back *rollback, planned *round, untouched map[resource.ID]bool, current int) (failedRuns, error) {
	runs := failedRuns{
		changed: map[resource.ID]bool{}, added: map[resource.ID]bool{}, changedEarlier: map[resource.ID]bool{},
		hotfixes: map[resource.ID]hotfix{}, written: map[resource.ID][]*unstructured.Unstructured{},
	}
	for _, n := range planned.nodes() {
		action := n.Snapshot().Decision.Action
		runs.changed[n.ID] = runs.changed[n.ID] || action.Writes() && !untouched[n.ID]
		runs.added[n.ID] = runs.added[n.ID] || action == stage.Create
	}
	for number := back.Number + 1; number <= max(current, back.archive.Newest()); number++ {
		later, err := back.archive.revision(ctx, number)
		switch {
		case number == current:
			runs.last = later
		case err != nil:
			return runs, fmt.Errorf("it is not known what has changed since revision %d: %w; rollback shows its plan and asks", back.Number, err)
		case later.Outcome == inventory.Partial || later.Outcome == inventory.Held:
			runs.noteHotfix(later)
		case later.Outcome == inventory.Failed || later.Outcome == inventory.Unfinished:
			runs.noteEarlier(later)
		}
	}
	return runs, nil
}

// untouched returns the objects that a failed run has not come to write.
func untouched(ctx context.Context, planned *round, failed *Result) map[resource.ID]bool {
	ids := map[resource.ID]bool{}
	for _, s := range failed.Nodes {
		n := planned.nodeOf(s.ID)
		if n == nil || s.Done.Writes() || !n.Snapshot().Decision.Action.Writes() {
			continue
		}
		ids[s.ID] = true
		// A workload's handover writes its Services, and a write may have lost its answer.
		if s.Is(object.Service) || !s.Started.IsZero() {
			now, err := planned.reader.Get(ctx, n.GVK, s.ID)
			ids[s.ID] = err == nil && task.Stamp(now) == task.Stamp(n.Snapshot().Decision.Live)
		}
	}
	return ids
}

func (runs failedRuns) noteEarlier(failed *history.Revision) {
	for _, n := range failed.Nodes {
		if n.Object != nil {
			id := object.IDOf(n.Object)
			runs.written[id] = append(runs.written[id], n.Object)
		}
	}
	for i, change := range failed.Changes {
		id := change.Object
		// The record of a killed run does not say how far it came, nor does any record for a handover and its Services.
		mayBeDone := i >= len(failed.Done) || failed.Done[i].Writes() || change.Action == stage.Recreate || id.GroupKind() == object.Service
		if change.Action.Writes() && mayBeDone {
			runs.changed[id], runs.changedEarlier[id] = true, true
		}
		runs.added[id] = runs.added[id] || change.Action == stage.Create
	}
}

func (runs failedRuns) noteHotfix(partial *history.Revision) {
	written := map[resource.ID]bool{}
	for i, change := range partial.Changes {
		written[change.Object] = i < len(partial.Done) && partial.Done[i].Writes()
	}
	for _, n := range partial.Nodes {
		switch {
		case n.Object == nil || !written[object.IDOf(n.Object)]:
		case n.State == resource.Absent:
			delete(runs.hotfixes, object.IDOf(n.Object))
		case !n.Unbuilt:
			runs.hotfixes[object.IDOf(n.Object)] = hotfix{n, partial}
		}
	}
}

// joinRelabelled has a workload go back to the revision together with the Services that do not select the pods of its hotfix, if the
// failed runs changed any of them. The hotfix of one beside the revision of another could leave a Service with no pods.
func (runs failedRuns) joinRelabelled(stored []*model.Node) {
	for _, workload := range stored {
		if workload.NoObject {
			continue
		}
		id, pods := object.IDOf(workload.Object), object.PodLabels(workload.Object)
		fix, found := runs.hotfixes[id]
		if !found || !object.Serves(id.GroupKind()) {
			continue
		}
		together := []resource.ID{id}
		for _, n := range stored {
			if n.NoObject || object.IDOf(n.Object) != object.Ref(object.Service, id.Namespace, n.Object.GetName()) {
				continue
			}
			if selector := object.ServiceSelector(n.Object); object.Selects(selector, pods) && !object.Selects(selector, object.PodLabels(fix.Object)) {
				together = append(together, object.IDOf(n.Object))
			}
		}
		if len(together) > 1 && slices.ContainsFunc(together, func(id resource.ID) bool { return runs.changed[id] }) {
			for _, id := range together {
				delete(runs.hotfixes, id)
				runs.changed[id], runs.changedEarlier[id] = true, true
			}
		}
	}
}

// spareWhatServes keeps all that earlier failed runs added, if any of it is in use: a workload that had ready
// pods before the last run, a Service or a route that may have had endpoints, or a Secret that someone has filled in.
func (runs failedRuns) spareWhatServes(planned *round) {
	earlier := slices.DeleteFunc(planned.nodes(), func(n *node) bool { return !runs.added[n.ID] || n.Snapshot().Decision.Live == nil })
	mayHaveServed := func(id resource.ID) bool {
		service := planned.nodeOf(id)
		if service == nil || !slices.Contains(planned.idle, id) {
			return true
		}
		// Only of the graph's own pods is it known that none was ready.
		live := service.Snapshot().Decision.Live
		return live != nil && len(task.Selected(planned.graph.env, peers{pass: planned.graph}, live)) == 0
	}
	inUse := slices.ContainsFunc(earlier, func(n *node) bool {
		d := n.Snapshot().Decision
		switch {
		case n.Is(object.Service):
			return mayHaveServed(n.ID)
		case traffic.IsRoute(n.ID.GroupKind()):
			return slices.ContainsFunc(traffic.Backends(d.Live), mayHaveServed)
		case n.Is(object.Secret):
			return len(desired.RotatedKeys(d.Live)) > 0
		}
		return object.Serves(n.ID.GroupKind()) && object.HasReadyPods(d.Live)
	})
	for _, n := range earlier {
		runs.added[n.ID] = !inUse
	}
}
