package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/resource"
)

const (
	// conflictRetries is how often a step is repeated at once when what it read was out of date.
	conflictRetries = 3
	// stepGrace is how long a request or a hook may outlast its node's timeout.
	stepGrace = 30 * time.Second
)

// pass is one walk over nodes: those of the graph, or those that have left it.
type pass struct {
	*run
	// rehearsal tells that steps stop short of acting.
	rehearsal bool
	nodes     []*node
	edges     [][]walk.Edge
	byID      map[resource.ID]*node
	names     map[string]bool

	walker  *walk.Walker
	waits   waits
	abort   context.CancelCauseFunc
	lookups lookups

	// The rest is for pruning. main is the pass over the graph that came before.
	main       *pass
	unsettled  func() []*node
	keeping    sync.Mutex // guards the next three
	dependents map[types.UID]resource.ID
	needed     map[resource.ID]resource.ID // what the pods of kept objects use, with one of those
	kept       []*node                     // leaving objects that stay
}

// walk steps the nodes. Its error is about the whole pass; the nodes hold their own.
func (p *pass) walk(ctx context.Context) error {
	p.writable = !p.rehearsal
	ctx, p.abort = context.WithCancelCause(ctx)
	defer p.abort(nil)
	p.walker = walk.New(walk.Graph{
		Edges: p.edges, Step: p.drive, Skip: p.skip, Parallelism: p.opts.Parallelism, Once: p.driver == reconciling,
	})
	if p.driver == applying && !p.rehearsal {
		p.waits.watches = cluster.NewWatches(ctx, p.cluster, p.setID, p)
		defer p.waits.watches.Close()
	}
	p.walker.Run(ctx)
	return context.Cause(ctx)
}

// drive takes one step of a node, and tells the walker what came of it.
func (p *pass) drive(ctx context.Context, i int) walk.Outcome {
	n := p.nodes[i]
	if n.barrier {
		return walk.Outcome{Release: walk.Ready, Done: true}
	}
	if n.since.IsZero() {
		n.since = time.Now()
		n.share(func(f *facts) { f.Started = n.since })
	}
	result, err := p.try(ctx, n)
	for tries := 0; tries < conflictRetries && cluster.Stale(err); tries++ {
		result, err = p.try(ctx, n)
	}
	if aborts(err) {
		p.abort(err)
	}
	if ctx.Err() != nil && (err != nil || result.phase == Waiting) {
		return walk.Outcome{}
	}
	switch {
	case err == nil:
		n.failures, n.retryIn = 0, 0
	case cluster.Transient(err) && result.phase != Failed:
		n.failures, n.retrying = n.failures+1, err
		result, n.retryIn = waiting("retrying: "+err.Error(), result.release), cluster.Backoff(n.failures, err)
	default:
		result.phase = Failed
	}
	if result.phase == Waiting {
		result, err = p.checkTime(ctx, n, result, err)
	}
	if err != nil {
		result.phase, result.message = Failed, err.Error()
	}
	if p.rehearsal && (result.phase != Waiting || p.driver == reconciling) {
		// A rehearsal goes on past a failure, to find every problem at once.
		result.release = walk.Ready
	}
	p.report(n, result, err)
	if result.phase != Waiting && result.phase != Stalled {
		p.waits.leave(n)
		if !p.rehearsal {
			n.decision.body, n.decision.after = nil, nil // Only a plan shows them, and a large graph has many.
		}
		return walk.Outcome{Release: result.release, Done: true}
	}
	return walk.Outcome{Release: result.release, After: p.await(n, result)}
}

func (p *pass) try(ctx context.Context, n *node) (result progress, err error) {
	defer func() {
		// Hooks run on the walker's goroutines, where no caller could recover.
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
		if err != nil && !n.IsGroup {
			p.view.Expire(n.ID, time.Now())
		}
	}()
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, warnKey{}, n.warn), n.timeout+stepGrace)
	defer cancel()
	return p.step(ctx, n)
}

// checkTime turns a wait that has lasted too long into a failure, or under
// Reconcile into a stall. retrying is the transient error that is the wait's reason, if any.
func (p *pass) checkTime(ctx context.Context, n *node, result progress, retrying error) (progress, error) {
	if result.patient {
		n.since = time.Now()
		return result, nil
	}
	if p.driver == reconciling && !p.rehearsal {
		p.recallWait(n, retrying)
	}
	late := time.Since(n.since) >= n.timeout
	if retrying == nil {
		if err := p.explain(ctx, n, late); err != nil {
			return result, err
		}
		result.message += n.trouble
	}
	switch {
	case !late:
		return result, nil
	case p.driver == reconciling:
		result.phase = Stalled
		return result, nil
	case retrying != nil:
		return result, fmt.Errorf("%w after %s: %w", ErrTimeout, n.timeout, retrying)
	}
	return result, fmt.Errorf("%w after %s: %s", ErrTimeout, n.timeout, result.message)
}

// recallWait carries the start of a wait from pass to pass. After a restart the
// time of the engine's last write stands in for it.
func (p *pass) recallWait(n *node, retrying error) {
	f := n.facts()
	p.memory.edit(n, func(m *note) {
		switch written := fields.Ours(f.live).Time(); {
		case !f.written.IsZero():
			m.since = f.written
		case !m.since.IsZero():
		case !m.seen && !written.IsZero() && !f.owing:
			m.since = written
		default:
			m.since = time.Now()
		}
		if m.failures++; retrying == nil {
			m.failures = 0
		} else {
			n.retryIn = cluster.Backoff(m.failures+3, retrying)
		}
		n.since, m.seen = m.since, true
	})
}

func (p *pass) skip(i, cause int) {
	if n := p.nodes[i]; !n.barrier {
		p.report(n, progress{phase: Skipped, message: "because of " + p.nodes[cause].Label()}, nil)
	}
}

// report records a node's progress, and tells the listener and the nodes that wait for it.
func (p *pass) report(n *node, result progress, err error) {
	var before, after facts
	n.share(func(f *facts) {
		before = *f
		f.Phase, f.Message, f.err = result.phase, result.message, err
		for level := range result.release + 1 {
			if f.released[level].IsZero() {
				f.released[level] = time.Now()
			}
		}
		if f.finished() {
			f.Finished = time.Now()
		}
		after = *f
	})
	if p.rehearsal {
		if after.Phase == Waiting {
			p.noteRetry(n.failures, "checking "+after.Node+": "+after.Message)
		}
		return
	}
	if p.driver == reconciling && after.finished() && !n.leaving {
		p.memory.edit(n, func(m *note) { m.since, m.failures, m.seen = time.Time{}, 0, true })
	}
	if after.finished() || before.released != after.released {
		p.wakePeers(n)
	}
	if before.Phase != after.Phase || before.Message != after.Message {
		p.announce(n)
	}
}

func (p *pass) announce(n *node) {
	if f := n.facts(); p.shown(n) {
		p.emit(Event{Node: f.Node, Object: f.Object, Action: f.Action, Phase: f.Phase, Message: f.Message})
	}
}

// shown tells whether a node appears in plans, results and events.
func (p *pass) shown(n *node) bool {
	if n.IsGroup && len(n.Hooks) > 0 && p.rehearsal {
		// A member that Options.Only leaves in runs its group's Before hooks.
		return slices.ContainsFunc(n.Members, func(v *model.Vertex) bool { return p.covers(p.nodes[v.Index]) }) || p.covers(n)
	}
	return !n.barrier && p.covers(n) && (!n.IsGroup || len(n.Hooks) > 0)
}

// covers tells whether Options.Only leaves the node in.
func (p *pass) covers(n *node) bool { return p.selected == nil || p.selected[n.Index] }

// failures returns the nodes' errors. Those that several share appear once.
func (p *pass) failures() (errs []error) {
	for _, n := range p.nodes {
		var shared *groupError
		switch err := n.facts().err; {
		case errors.As(err, &shared):
			errs = append(errs, fmt.Errorf("%s: %w", shared.group.Subject(), shared.error))
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", n.Subject(), err))
		}
	}
	return errs
}

// complete tells whether every node is done.
func (p *pass) complete() bool {
	for _, n := range p.nodes {
		if !n.barrier && !n.facts().settled() {
			return false
		}
	}
	return true
}
