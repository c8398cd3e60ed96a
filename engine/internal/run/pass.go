package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/lease"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/rbac"
	"github.com/stateengine/stateengine/resource"
)

const (
	// conflictRetries is how often a visit is repeated at once when what it read was out of date.
	conflictRetries = 3
	// visitGrace is how long a request or a hook may outlast its node's timeout.
	visitGrace = 30 * time.Second
)

// pass is one walk over nodes: those of the graph, or those that have left it.
type pass struct {
	env    *task.Env
	reader *cluster.Reader
	// nodes are in the order of the plan. edges are by a node's place there; any further
	// places are barriers, which only order the nodes.
	nodes []*node
	edges [][]schedule.Edge
	byID  map[resource.ID]*node
	// graph is the pass over the graph's own nodes in this round, and planned is that in the planning round.
	graph, planned *pass
	// leaving is, in the planning round's pass over the graph, that round's pass over what has left it.
	leaving *pass
	turns   map[*model.Vertex]*hookrun.Turn

	visitor visitor
	walker  *schedule.Walker
	abort   context.CancelCauseFunc
	// readers are the nodes that have read a node, by its place.
	readers schedule.Subscriptions[int]
}

// node is a vertex during one pass. Only its own visits use the fields below Node, and others once the pass is over.
type node struct {
	*task.Node
	at    int
	task  task.Task
	timer schedule.Timer
	// retrying is the transient error for which the node waits, if it does.
	retrying error
	// wakeIn is when the node's wait ends by itself, if it does.
	wakeIn time.Duration
	// pollIn is when a hook or a step has asked to be called again, if it has.
	pollIn time.Duration
	// patient tells that the node's last wait does not count against its timeout.
	patient bool
	// awaitsOwnObject tells that only a change to the node's object ends its last wait.
	awaitsOwnObject bool
	// continues tells that an earlier pass of Reconcile has deleted the object, and reported that.
	continues bool
	// refusedForTraffic tells that the rules on traffic have refused the node's plan, which a visit of the node alone would not find again.
	refusedForTraffic bool
	// denied are the permissions that a predicted plan of the node had to do without.
	denied []rbac.Permission
}

// visitor is what a round does with each node's stages.
type visitor interface {
	visit(ctx context.Context, p *pass, n *node) (stage.Progress, error)
	// waiting is told of a wait. It may add to the message, stall the node, or fail it.
	waiting(ctx context.Context, p *pass, n *node, progress stage.Progress) (stage.Progress, error)
	// report records where a visit has left the node, and says when to visit it again.
	report(p *pass, n *node, progress stage.Progress, err error) schedule.Outcome
}

// walk visits the nodes. Its error is about the whole pass; the nodes hold their own.
func (p *pass) walk(ctx context.Context, c *call, v visitor) error {
	ctx, p.abort = context.WithCancelCause(ctx)
	defer p.abort(nil)
	p.visitor = v
	for _, n := range p.nodes {
		c.inventory.FollowRename(n.Vertex)
	}
	p.walker = schedule.New(schedule.Graph{Edges: p.edges, Visit: p.visit, Skip: p.skip, Parallelism: c.opts.Parallelism, Once: c.once})
	p.walker.Run(ctx)
	return context.Cause(ctx)
}

func (p *pass) visit(ctx context.Context, at int) schedule.Outcome {
	if at >= len(p.nodes) || p.nodes[at].task == nil {
		return schedule.Outcome{Release: schedule.Ready, Done: true}
	}
	n := p.nodes[at]
	if n.timer.Since.IsZero() {
		n.timer.Restart()
		n.Publish(func(s *task.Snapshot) { s.Started = n.timer.Since })
	}
	if n.patient {
		n.timer.Restart()
	}
	progress, err := p.try(ctx, n)
	for tries := 0; tries < conflictRetries && apierror.Stale(err); tries++ {
		progress, err = p.try(ctx, n)
	}
	if aborts(err) {
		p.abort(err)
	}
	if ctx.Err() != nil && (err != nil || progress.Phase == stage.Waiting) {
		return schedule.Outcome{}
	}
	progress, err = n.retryIfTransient(progress, err)
	if err == nil && progress.Phase == stage.Waiting {
		progress, err = p.checkDeadline(ctx, n, progress)
	}
	if err != nil {
		progress.Phase, progress.Message = stage.Failed, schedule.WithoutStack(err.Error())
	}
	n.wakeIn, n.pollIn, n.patient = progress.WakeIn, progress.PollIn, progress.Patient
	n.awaitsOwnObject = !progress.Polled && !progress.Patient && !progress.Again && progress.On.Empty()
	if progress.Phase.Finished() {
		p.readers.Drop(at)
	}
	return p.visitor.report(p, n, progress, err)
}

func (p *pass) try(ctx context.Context, n *node) (progress stage.Progress, err error) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, nodeKey{}, n), n.Timeout+hookrun.TimeLimit(n.Vertex)+visitGrace)
	defer cancel()
	err = schedule.Catch(func() (err error) {
		progress, err = p.visitor.visit(ctx, p, n)
		return err
	})
	if progress.Advanced {
		n.timer.Restart()
	}
	if err != nil && !n.NoObject {
		p.reader.View.Expire(n.ID, time.Now())
	}
	return progress, err
}

// retryIfTransient turns an error that may pass into a wait.
func (n *node) retryIfTransient(progress stage.Progress, err error) (stage.Progress, error) {
	n.retrying = nil
	if err == nil {
		n.timer.SetFailures(0, 0)
		return progress, nil
	}
	atLeast, transient := apierror.RetryAfter(err)
	if !transient || progress.Phase == stage.Failed {
		return progress, err
	}
	n.retrying = err
	n.timer.SetFailures(n.timer.Failures()+1, atLeast)
	return stage.Progress{Phase: stage.Waiting, Message: "retrying: " + err.Error(), Release: progress.Release}, nil
}

// checkDeadline fails a node that has waited too long.
func (p *pass) checkDeadline(ctx context.Context, n *node, progress stage.Progress) (stage.Progress, error) {
	if progress.Patient {
		n.timer.Restart()
		return progress, nil
	}
	late := n.timer.Late()
	progress, err := p.visitor.waiting(ctx, p, n, progress)
	switch {
	case err != nil || !late || progress.Phase == stage.Stalled:
		return progress, err
	case n.retrying != nil:
		return progress, fmt.Errorf("%w after %s: %w", ErrTimeout, n.Timeout, n.retrying)
	}
	return progress, fmt.Errorf("%w after %s: %s", ErrTimeout, n.Timeout, progress.Message)
}

func (p *pass) skip(at, cause int) {
	if at < len(p.nodes) {
		p.visitor.report(p, p.nodes[at], stage.Progress{Phase: stage.Skipped, Message: "because of " + p.nodes[cause].Label()}, nil)
	}
}

// publish records a node's progress, and tells whether people would see a difference.
func (n *node) publish(progress stage.Progress, err error) (differs bool) {
	now := time.Now()
	n.Publish(func(s *task.Snapshot) {
		differs = s.Phase != progress.Phase || s.Message != progress.Message
		s.Phase, s.Message, s.Err = progress.Phase, progress.Message, err
		for level := range progress.Release + 1 {
			if s.Released[level].IsZero() {
				s.Released[level] = now
			}
		}
		if s.Phase.Finished() {
			s.Finished = now
		}
	})
	return differs
}

// aborts tells the errors after which no node of the pass should go on.
func aborts(err error) bool {
	return errors.Is(err, errNeedLock) || errors.Is(err, errStaleOwner) || errors.Is(err, inventory.ErrStale) || errors.Is(err, lease.ErrLocked)
}

// complete tells whether every node is done.
func (p *pass) complete() bool {
	return !slices.ContainsFunc(p.nodes, func(n *node) bool { return !n.Snapshot().Phase.Succeeded() })
}
