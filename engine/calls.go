package engine

import (
	"context"

	"github.com/stateengine/stateengine/engine/internal/run"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/model"
)

// Plan tells what Apply would do, and writes nothing. If nodes cannot succeed,
// the plan comes back beside an error that lists them all; it is nil only if
// none could be made.
func (e *Engine) Plan(ctx context.Context, g *graph.Graph) (*Plan, error) {
	return e.plan(ctx, g, false)
}

// PlanDestroy tells what Destroy would do, and writes nothing.
func (e *Engine) PlanDestroy(ctx context.Context, g *graph.Graph) (*Plan, error) {
	return e.plan(ctx, g, true)
}

func (e *Engine) plan(ctx context.Context, g *graph.Graph, destroying bool) (*Plan, error) {
	planned, err := e.client.Plan(ctx, modelOf(g), destroying)
	if planned == nil {
		return nil, err
	}
	return newPlan(planned), err
}

// Apply brings the cluster to the graph's state, waits until it is ready, and
// then prunes what has left the graph.
//
// Unless it is a first install, the server checks the writes before the first is
// made, and a refusal stops the run with nothing changed. A failure later on
// skips the node's dependents, while other branches go on. The result tells
// what was done, also beside an error and when ctx ends.
//
// One Apply or Destroy of a graph writes at a time; another waits for it. A run
// with nothing to write takes no lock.
func (e *Engine) Apply(ctx context.Context, g *graph.Graph) (*Result, error) {
	return newResult(e.client.Apply(ctx, modelOf(g), false))
}

// Destroy deletes the graph's objects in reverse order, and then its inventory.
// It keeps data, and what is marked to be kept. The graph needs only its name
// and namespace; its nodes, if it has any, supply Delete hooks and permissions.
func (e *Engine) Destroy(ctx context.Context, g *graph.Graph) (*Result, error) {
	return newResult(e.client.Apply(ctx, modelOf(g), true))
}

// Reconcile visits every node that can move, once, and never sleeps. A controller ends with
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
	return newResult(e.client.Reconcile(ctx, modelOf(g)))
}

// Status tells how a graph is doing, and writes nothing. With only its name and
// namespace it covers the inventory's members. With its nodes, or with [Options.History], it tells of drift too.
func (e *Engine) Status(ctx context.Context, g *graph.Graph) (*Status, error) {
	status, err := e.client.Status(ctx, modelOf(g))
	if status == nil {
		return nil, err
	}
	return newStatus(status), err
}

// Watch applies the graph, and again whenever one of its objects changes, until
// ctx ends; then it returns nil. It hands each outcome to applied, which may be
// nil, and goes on after a failure. It returns an error only if it cannot start, or,
// with [Options.History], [ErrSuperseded]. A repair does not undo a StatefulSet's
// scale-up if that would delete PVCs.
func (e *Engine) Watch(ctx context.Context, g *graph.Graph, applied func(*Result, error)) error {
	return e.client.Watch(ctx, modelOf(g), func(result *run.Result, err error) {
		if applied != nil {
			applied(newResult(result, err))
		}
	})
}

func modelOf(g *graph.Graph) *model.Graph { return (*model.GraphHandle)(g).Model() }
