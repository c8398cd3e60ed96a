package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/model"
)

// reconciler is a Reconcile: it visits each node once, and takes no lock in the cluster.
type reconciler struct {
	execution
	owner owner
	// hasRead tells that the pass has read from the API server.
	hasRead atomic.Bool

	confirming sync.Mutex // guards confirmed
	confirmed  bool
}

// Reconcile visits every node that can move, once, or tears the graph down if its owner is being deleted. The result is never nil.
func (cl *Client) Reconcile(ctx context.Context, g *model.Graph) (*Result, error) {
	destroying := g != nil && g.Owner != nil && g.Owner.GetDeletionTimestamp() != nil
	rc, noting := &reconciler{}, *cl
	noting.reader = cluster.Noting(cl.reader, &rc.hasRead)
	rc.call = noting.newCall(destroying)
	rc.once, rc.guard = true, rc.confirm
	if g != nil {
		rc.memory = cl.memories.of(inventory.ID(g.Name, g.HomeNamespace()), cl.informers)
	}
	compiled, err := rc.validate(ctx, g)
	if err != nil {
		return rc.result(ctx, nil, err)
	}
	rc.memory.pass.Lock()
	defer rc.memory.pass.Unlock()

	replays := newReplayer(rc, g, compiled)
	if result := replays.replay(ctx); result != nil {
		return result, result.Secrets.Error(rc.events.failure())
	}
	if err := rc.setGraph(g, compiled); err != nil {
		return rc.result(ctx, nil, err)
	}
	rc.owner = owner{compiled, cluster.NewWriter(rc.reader, nil)}
	rc.confirmOwner = func(ctx context.Context) error { return rc.owner.confirm(ctx, destroying, true) }
	rc.graph.Findings, rc.graph.Repairs = &rc.memory.findings, &rc.memory.repairs
	if rc.opts.Paused {
		return rc.observe(ctx)
	}
	if g.Owner != nil {
		rc.memory.follow(g.Owner.GetGeneration())
	}
	r, err := rc.try(ctx)
	if errors.Is(err, inventory.ErrStale) && !rc.confirmed {
		// Nothing was written, and the cache is now known to be behind.
		r, err = rc.try(ctx)
	}
	if err == nil && destroying && r != nil && r.complete() {
		err = teardown{rc}.finish(ctx)
	}
	outdated := errors.Is(err, errStaleOwner) || errors.Is(err, inventory.ErrStale)
	again := outdated || r == nil && err == nil
	if again {
		err = nil
	}
	result, err := rc.result(ctx, r, err)
	switch {
	case r != nil && err != nil:
		// A controller's backoff after an error grows to many minutes, which the nodes that wait cannot afford.
		result.RequeueAfter = requeueAfter(slices.DeleteFunc(r.nodes(), func(n *node) bool { return n.Snapshot().Phase.Finished() }))
	case err != nil:
	case again:
		result.Done, result.RequeueAfter = false, schedule.Soonest
	default:
		result.RequeueAfter = requeueAfter(r.nodes())
		if result.RequeueAfter == 0 && !destroying && rc.memory.cache.Misses() {
			result.RequeueAfter = schedule.Latest
		}
		replays.keep(r, result)
	}
	return result, err
}

// try returns no round and no error if it is too early for one.
func (rc *reconciler) try(ctx context.Context) (_ *round, err error) {
	rc.confirmed = false
	if !rc.destroying {
		if err := rc.owner.setFinalizer(ctx, true); err != nil {
			return nil, err
		}
	} else if rc.owner.hasFinalizer(metav1.FinalizerOrphanDependents) {
		return nil, nil // The garbage collector is still marking what is to stay.
	}
	err = rc.load(ctx, false)
	if rc.destroying && errors.Is(err, errNameTaken) {
		// Nothing that the inventory lists is this owner's, so nothing holds the owner.
		return &round{call: rc.call, graph: &pass{}, prune: &pass{}}, rc.confirm(ctx)
	}
	if err == nil && rc.destroying {
		switch isOver, err := (teardown{rc}).isOver(ctx); {
		case err != nil:
			return nil, err
		case isOver:
			return &round{call: rc.call, graph: &pass{}, prune: &pass{}}, rc.confirm(ctx)
		}
		err = teardown{rc}.prepare(ctx)
	} else if err == nil && rc.loaded == "" {
		err = teardown{rc}.recoverLeaving(ctx)
	}
	if err != nil {
		return nil, err
	}
	if rc.planned, err = (planner{rc.call}).round(ctx); err != nil {
		return rc.planned, err
	}
	rc.memory.granted = refuseUnpermitted(ctx, rc.planned, rc.memory.granted)
	rc.heldBack = heldBackBy(rc.planned)
	if rc.namespaceMissing {
		if r, err := rc.createNamespace(ctx); r != nil || err != nil {
			return r, err
		}
	}
	if rc.destroying {
		rc.beforeLast = teardown{rc}.marking()
		// Finding nothing to delete counts as much as a write.
		if err = rc.confirm(ctx); err == nil {
			err = teardown{rc}.store(ctx)
		}
	} else {
		err = teardown{rc}.keepMarker(ctx)
	}
	if err != nil {
		return nil, err
	}
	return rc.run(ctx)
}

// confirm checks, before the first write, that what was read from the cache was current.
func (rc *reconciler) confirm(ctx context.Context) error {
	rc.confirming.Lock()
	defer rc.confirming.Unlock()
	if rc.confirmed {
		return nil
	}
	if err := rc.owner.confirm(ctx, rc.destroying, rc.loaded != ""); err != nil {
		return err
	}
	live, err := rc.view.View.Confirmed(ctx, inventory.Kind, rc.inventoryID())
	if err != nil {
		return err
	}
	if task.Stamp(live) != rc.loaded {
		return inventory.ErrStale
	}
	rc.confirmed = true
	return nil
}

// requeueAfter is when the nodes' waits are worth another look, or zero if there are none.
func requeueAfter(nodes []*node) (after time.Duration) {
	for _, n := range nodes {
		var pause time.Duration
		s := n.Snapshot()
		heldForNow := s.Phase == stage.Held && (n.Leaving || s.Unwritten || n.NoWait)
		switch {
		case s.Phase == stage.Waiting && n.wakeIn > 0:
			pause = n.wakeIn
		case s.Phase == stage.Waiting && n.pollIn > 0:
			pause = max(min(n.pollIn, n.Timeout-n.timer.Waited()), min(n.pollIn, schedule.Soonest))
		case s.Phase == stage.Waiting && n.patient:
			pause = schedule.Latest // It waits for other nodes, which say when they are worth a look.
		case s.Phase == stage.Waiting || s.Phase == stage.Stalled:
			pause = cmp.Or(n.pollIn, n.timer.Requeue())
		case s.Phase == stage.Skipped || heldForNow || s.Decision.AwaitsKind:
			pause = schedule.Latest
		}
		if pause > 0 && (after == 0 || pause < after) {
			after = pause
		}
	}
	return after
}
