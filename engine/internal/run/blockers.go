package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/preflight"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// This file lets a graph repair the quota, policy or webhook of its own that refuses its writes.

// changed returns those of the objects that the plan writes or deletes.
func (r *round) changed(ids []resource.ID) (nodes []*node) {
	for _, id := range ids {
		if n := r.nodeOf(id); n != nil && n.Snapshot().Phase.Succeeded() && n.Snapshot().Decision.Action.Writes() {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// settleRefusals ends the planning round. A refused dry run refuses its node, unless the run changes what stands behind it.
func (r *round) settleRefusals() {
	for _, n := range r.nodes() {
		s := n.Snapshot()
		if s.Refused == nil {
			continue
		}
		changed := r.changed(s.Blockers)
		if len(changed) == 0 {
			refuse(n, s.Refused)
			continue
		}
		d := *s.Decision
		d.Unchecked = fmt.Sprintf("it needs %s, which this run changes first", changed[0].Label())
		n.Publish(func(s *task.Snapshot) { s.Decision = &d })
	}
}

// freeBlockers lets each blocker of a planned write go ahead of that write.
func (e *execution) freeBlockers(p *pass) {
	for _, n := range e.planned.graph.nodes {
		for _, id := range n.Snapshot().Blockers {
			if blocker := p.byID[id]; blocker != nil && p.edges[blocker.at] != nil {
				p.edges[blocker.at] = edgesOf(preflight.EdgesOfBlocker(blocker.Vertex))
			}
		}
	}
}

// flush stores the inventory, if need be after the repair of what refuses that.
func (e *execution) flush(ctx context.Context, w *cluster.Writer) error {
	return e.retry(ctx, func() error {
		err := e.inventory.Flush(ctx, w)
		if err == nil {
			return nil
		}
		if err = e.unblock(ctx, e.inventoryID(), err); err == nil {
			err = e.inventory.Flush(ctx, w)
		}
		return e.whileUnblocking(err)
	})
}

// unblock follows the refusal of a write to the graph's lock or inventory. It makes, ahead of the rest, those changes of
// the plan that may end the refusal, and returns the refusal if there are none. Nothing can be recorded meanwhile, so
// only a change that needs no record qualifies: one with no hook and no recreate.
func (e *execution) unblock(ctx context.Context, record resource.ID, refusal error) error {
	if !e.unblocked.IsZero() || e.destroying || len(e.heldBack) > 0 && !e.once || aborts(refusal) {
		return refusal
	}
	chosen, leaving := map[*model.Vertex]bool{}, map[resource.ID]bool{}
	for _, n := range e.planned.changed(task.Blockers(e.planned.graph.env, e.view, record, refusal)) {
		needed := append(preflight.Needs(n.Vertex), n.Vertex)
		switch {
		case n.Leaving && !slices.ContainsFunc(n.Snapshot().Stages, isHook):
			leaving[n.ID] = true
		case n.Leaving || slices.ContainsFunc(needed, e.needsRecord):
			refusal = fmt.Errorf("%w; the change to %s may repair that, but its hooks or its recreate cannot be recorded: pass --skip-hooks, or make that change by hand", refusal, n.Label())
		default:
			for _, v := range needed {
				chosen[v] = true
			}
		}
	}
	if len(chosen)+len(leaving) == 0 {
		return refusal
	}
	e.unblocking = true
	e.inventory.SetStorable(false)
	defer func() {
		e.unblocking, e.unblocked = false, time.Now()
		e.inventory.SetStorable(true)
	}()
	p := e.graphPass(e.planned.graph)
	for i, n := range p.nodes {
		switch {
		case chosen[n.Vertex]:
			p.edges[i] = edgesOf(preflight.EdgesOfBlocker(n.Vertex))
		case object.Serves(n.ID.GroupKind()):
			n.task, p.edges[i] = task.NewBystander(p.env, n.Node), nil // A Service may ask after it.
		default:
			n.task, p.edges[i] = nil, nil
		}
	}
	removals := e.leaving(p, func(id resource.ID) bool { return leaving[id] })
	e.removedEarly = removals.nodes
	for _, early := range []*pass{removals, p} {
		if err := cmp.Or(e.walk(ctx, early, e.tellOfWaits), model.Problems(failures(early.nodes)...)); err != nil {
			return err
		}
		e.noteEarly(early)
	}
	return nil
}

// whileUnblocking makes a refusal transient until the API server has had the time to notice what unblock has done.
func (e *execution) whileUnblocking(err error) error {
	if apierror.Refused(err) && time.Since(e.unblocked) < task.Propagation {
		return apierror.Later(err)
	}
	return err
}

func isHook(s stage.Stage) bool { return s.Hook }

func (e *execution) needsRecord(v *model.Vertex) bool {
	s := e.planned.graph.nodes[v.Index].Snapshot()
	hasHooks := func(v *model.Vertex) bool {
		return slices.ContainsFunc(e.planned.graph.nodes[v.Index].Snapshot().Stages, isHook)
	}
	return s.Decision.Handover != nil || v.Step != nil || hasHooks(v) || s.Decision.Action.Writes() && slices.ContainsFunc(v.Within, hasHooks)
}
