package run

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/object"
)

// explainAfter is how long a wait goes unexplained. Most end sooner, and cost no request.
const explainAfter = 4 * time.Second

// rereadForGroup is how often a member that waits for its group's hooks reads its own object.
const rereadForGroup = 10 * time.Second

// executor is the visitor of one pass of the executing round. It runs each node's stages, within what was approved.
type executor struct {
	*execution
	writer *cluster.Writer
	emit   func(Event)
	// watches is nil under Reconcile.
	watches *watches
	// waits are by a node's place in the pass.
	waits []wait
}

// wait is what the executor keeps of a node from visit to visit.
type wait struct {
	visited bool
	// trouble is what a pod or an event said at the time explained.
	trouble   string
	explained time.Time
	// rereadAt is when a visit no longer trusts that a watch would have told of a change.
	rereadAt time.Time
}

// planReread says when to read the node's object again. Every member of a group polls for the group's hooks, and
// a read at each poll would be most of the run's requests. A write on what is out of date fails with a conflict.
func (w *wait) planReread(progress stage.Progress, nextVisit time.Duration) {
	switch now := time.Now(); {
	case !progress.ForGroup:
		w.rereadAt = now.Add(nextVisit)
	case !w.rereadAt.After(now):
		w.rereadAt = now.Add(rereadForGroup)
	}
}

func (x *executor) visit(ctx context.Context, p *pass, n *node) (stage.Progress, error) {
	if x.watches != nil {
		ctx = x.watches.interests[n.at].Collect(ctx)
	}
	w := &x.waits[n.at]
	if !w.rereadAt.IsZero() && time.Now().After(w.rereadAt) && !n.NoObject {
		p.reader.View.Expire(n.ID, time.Now())
	}
	if !n.Leaving {
		if progress, err := repeatRefusal(n, p.planned.nodes[n.at]); err != nil {
			return progress, err
		}
	} else if planned := x.planned.prune.byID[n.ID]; planned != nil && planned.refusedForTraffic {
		return stage.Progress{}, planned.Snapshot().Err
	}
	d, stages, err := n.task.Plan(ctx, p.reader, peers{p, n})
	begins := d.Action.Writes() && !d.Resumed
	n.Publish(func(s *task.Snapshot) { s.Decision, s.Unwritten = d.Slim(), begins && d.Want != nil && err == nil })
	if err != nil {
		return stage.Progress{}, err
	}
	if !w.visited {
		w.visited, n.continues = true, d.Resumed && x.once
	}
	if progress := x.holdBack(n, &d, stages); progress.Stops() {
		return progress, nil
	}
	if begins {
		// No hook may start for a write that is going to be refused, nor in a run that is about to start over.
		if err := cmp.Or(x.opts.checkNoDelete(&d, stages), x.checkApproved(n, stages), x.writer.Ready(ctx)); err != nil {
			return stage.Progress{}, err
		}
	}
	progress, err := stage.Run(ctx, x.writer, x.withinApproved(n, stages))
	if !progress.Stops() && err == nil {
		progress.Phase, progress.Release = stage.Ready, schedule.Ready
	}
	return progress, err
}

// repeatRefusal repeats what the plan found wrong with a node. The node's
// dependents go on: their changes are held back, and their drift is repaired.
func repeatRefusal(n, planned *node) (stage.Progress, error) {
	s := planned.Snapshot()
	if s.Phase.Succeeded() {
		return stage.Progress{}, nil
	}
	n.Publish(func(now *task.Snapshot) { now.Live = s.Live })
	if s.Err == nil {
		return stage.Progress{Release: schedule.Ready}, planned.retrying
	}
	return stage.Progress{Phase: stage.Failed, Release: schedule.Ready}, s.Err
}

// holdBack stops a node whose change has to wait for a refused node. Reconcile still repairs drift.
func (x *executor) holdBack(n *node, d *task.Decision, stages []stage.Stage) stage.Progress {
	cause := x.heldBack[n.Vertex]
	if planned := x.planned.prune.byID[n.ID]; n.Leaving && planned != nil && d.Action.Writes() {
		cause = x.heldBack[planned.Vertex] // Each pass has vertices of its own for what has left the graph.
	}
	if cause == nil || d.Resumed {
		return stage.Progress{}
	}
	// To put a pinned Service back as it is declared is no repair: it would reach pods that have not passed their gate.
	changes := d.Changed || !x.once || object.Label(d.Live, object.PinLabel) != ""
	if !d.Action.Writes() {
		changes = slices.ContainsFunc(stages, func(s stage.Stage) bool {
			return slices.Contains(s.Effects, cluster.Effect{Kind: cluster.StopPods, Object: n.ID}) && n.Snapshot().Done == stage.None
		})
	}
	hooksChanged := n.IsGroup() && d.Changed
	if !changes && !hooksChanged || x.planned.mayFinishHandover(n.Vertex, d) {
		return stage.Progress{}
	}
	return stage.Skip("held back because of " + cause.Label())
}

// isApproved takes the engine's own temporary objects for part of whichever stage uses them.
func (x *executor) isApproved(n *node, effect cluster.Effect) bool {
	return x.approved == nil || effect.Kind == cluster.Temporary || slices.Contains(x.approved[n.ID], effect)
}

// checkApproved refuses to begin a write that certainly goes beyond the approved plan.
// Whether a pod has to be stopped shows only later, and then the Writer refuses that.
func (x *executor) checkApproved(n *node, stages []stage.Stage) error {
	for _, s := range stages {
		for _, effect := range s.Effects {
			if effect.Kind != cluster.StopPods && !x.isApproved(n, effect) {
				return cluster.NotPlanned(effect)
			}
		}
	}
	return nil
}

// withinApproved takes from the stages any effect that was not approved.
func (x *executor) withinApproved(n *node, stages []stage.Stage) []stage.Stage {
	for i, s := range stages {
		if x.approved != nil {
			stages[i].Effects = slices.DeleteFunc(slices.Clone(s.Effects), func(e cluster.Effect) bool { return !x.isApproved(n, e) })
		}
	}
	return stages
}

func (x *executor) waiting(ctx context.Context, p *pass, n *node, progress stage.Progress) (stage.Progress, error) {
	if x.once {
		x.memory.resume(n)
	}
	late, w := n.timer.Late(), &x.waits[n.at]
	if late && x.once {
		progress.Phase = stage.Stalled
	}
	s := n.Snapshot()
	explainable := n.retrying == nil && s.Explainable()
	if !explainable {
		return progress, nil
	}
	if due := n.timer.Waited() >= explainAfter && time.Since(w.explained) >= explainAfter; late || due {
		var hopeless error
		w.explained = time.Now()
		w.trouble, hopeless = task.Explain(ctx, p.reader, s)
		if hopeless != nil {
			return progress, hopeless
		}
	}
	progress.Message += w.trouble
	return progress, nil
}

func (x *executor) report(_ *pass, n *node, progress stage.Progress, err error) schedule.Outcome {
	differs := n.publish(progress, err)
	if differs && x.selection.shows(n) {
		x.emit(Event{Node: n.Label(), Object: n.ID, Action: n.done(), Phase: progress.Phase, Message: progress.Message})
	}
	outcome := schedule.Outcome{Release: progress.Release, Done: progress.Phase.Finished(), Again: progress.Again}
	switch {
	case x.once && (outcome.Done || progress.WakeIn > 0):
		// The timeout counts anew from the end of a drain.
		x.memory.end(n)
	case x.once:
	case outcome.Done:
		x.watches.drop(n)
	default:
		outcome.After = n.timer.Pause(n.retrying == nil && x.watches.await(n, progress))
		if progress.PollIn > 0 {
			outcome.After = min(progress.PollIn, max(n.Timeout-n.timer.Waited(), 0))
		}
		if progress.WakeIn > 0 {
			outcome.After = progress.WakeIn
		}
		x.waits[n.at].planReread(progress, outcome.After)
	}
	return outcome
}

// done is the action to report. Under Reconcile a delete is reported only by the pass that sent it.
func (n *node) done() stage.Action {
	switch action := n.Snapshot().Done; {
	case n.continues && action == stage.Recreate:
		return stage.Create
	case n.continues && action == stage.Delete:
		return stage.None
	default:
		return action
	}
}
