package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/graph"
)

// The bounds of a requeue. A controller's watches usually come first.
const (
	soonest = 250 * time.Millisecond
	latest  = 30 * time.Second
)

// Reconcile steps every node that can move, once, and never sleeps. A controller ends with
//
//	return result.Requeue, err
//
// Waiting is a result, and so is a node past its timeout, which is Stalled. A
// change that the server refuses is an error, and holds back only the changes
// connected to it. If the graph's owner is being deleted, Reconcile tears the
// graph down instead, and then removes its finalizer.
//
// Reconcile takes no lock in the cluster: the manager's leader election is what
// keeps two operators apart.
func (e *Engine) Reconcile(ctx context.Context, g *graph.Graph) (*Result, error) {
	destroying := g != nil && modelOf(g).Owner != nil && modelOf(g).Owner.GetDeletionTimestamp() != nil
	r, err := e.newRun(ctx, g, reconciling, destroying)
	if err != nil {
		return r.result(ctx, nil, err)
	}
	r.memory = e.memories.of(r.inventoryID(), e.informers)
	r.memory.pass.Lock()
	defer r.memory.pass.Unlock()

	o, err := r.reconcile(ctx)
	if errors.Is(err, inventory.ErrStale) && !r.confirmed {
		// Nothing was written, and the cache is now known to be behind.
		o, err = r.reconcile(ctx)
	}
	if err == nil && destroying && o != nil && o.complete() {
		if err = r.setFinalizer(ctx, false); err == nil {
			e.memories.drop(r.inventoryID())
		}
	}
	again := errors.Is(err, errStaleOwner) || errors.Is(err, inventory.ErrStale) || o == nil && err == nil
	if again {
		err = nil
	}
	result, err := r.result(ctx, o, err)
	switch {
	case err != nil:
	case again:
		result.Done, result.Requeue.RequeueAfter = false, soonest
	default:
		result.Requeue.RequeueAfter = requeueAfter(o)
	}
	return result, err
}

func (r *run) reconcile(ctx context.Context) (*round, error) {
	if !r.destroying {
		if err := r.setFinalizer(ctx, true); err != nil {
			return nil, err
		}
	} else if slices.Contains(r.graph.Owner.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		return nil, nil // The garbage collector is still marking what is to stay.
	}
	rehearsed, err := r.rehearse(ctx)
	if r.destroying && errors.Is(err, errNameTaken) {
		// Nothing that the inventory lists is this owner's, so nothing holds it.
		return &round{main: r.mainPass(nil), prune: &pass{run: r}}, r.confirm(ctx)
	}
	if err != nil {
		return rehearsed, err
	}
	if r.homeMissing {
		if o, err := r.makeHome(ctx, rehearsed); err != nil {
			return o, err
		}
	}
	if r.destroying {
		// Finding nothing to delete counts as much as a write.
		if err := r.confirm(ctx); err != nil {
			return nil, err
		}
	}
	return r.perform(ctx, rehearsed)
}

// requeueAfter is when a round's waits are worth another look, or zero if it has none.
func requeueAfter(o *round) (after time.Duration) {
	for _, n := range o.nodes() {
		var pause time.Duration
		switch f := n.facts(); {
		case n.barrier:
		case n.retryIn > 0:
			pause = n.retryIn
		case f.Phase == Waiting:
			waited := time.Since(n.since)
			pause = max(min(waited/4, latest, n.timeout-waited), soonest)
		case f.Phase == Stalled || f.Phase == Skipped || f.Phase == Held && (n.leaving || f.owing || n.NoWait):
			pause = latest
		}
		if pause > 0 && (after == 0 || pause < after) {
			after = pause
		}
	}
	return after
}
