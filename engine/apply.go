package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/resource"
)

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
	return e.converge(ctx, g, false, "")
}

// Destroy deletes the graph's objects in reverse order, and then its inventory.
// It keeps data, and what is marked to be kept. The graph needs only its name
// and namespace; its nodes, if it has any, supply Delete hooks and permissions.
func (e *Engine) Destroy(ctx context.Context, g *graph.Graph) (*Result, error) {
	return e.converge(ctx, g, true, "")
}

// converge is Apply or Destroy. Runs that share an attempt do not retry each other's failed hook Jobs.
func (e *Engine) converge(ctx context.Context, g *graph.Graph, destroying bool, attempt string) (*Result, error) {
	r, err := e.newRun(ctx, g, applying, destroying)
	if err == nil {
		err = r.checkNotEmpty()
	}
	var o *round
	if err == nil {
		r.attempt = cmp.Or(attempt, r.attempt)
		defer r.unlock(ctx)
		if o, err = r.apply(ctx, false); errors.Is(err, errNeedLock) {
			o, err = r.apply(ctx, true)
		}
	}
	return r.result(ctx, o, err)
}

func (r *run) apply(ctx context.Context, needsLock bool) (*round, error) {
	rehearsed, err := r.preflight(ctx)
	if err != nil {
		return rehearsed, err
	}
	// A run that turns out to write after all, such as a hook that is owed, starts over with the lock.
	if needsLock || slices.ContainsFunc(rehearsed.nodes(), func(n *node) bool { return n.decision.action.writes() }) {
		if rehearsed, err = r.lockFor(ctx, rehearsed); err != nil {
			return rehearsed, err
		}
	}
	if !needsLock {
		rehearsed.each(func(p *pass, n *node) {
			if n.leaving || p.covers(n) {
				r.emit(Event{Node: n.Label(), Object: n.ID, Action: cmp.Or(n.decision.action, None), Phase: Pending})
			}
		})
	}
	o, err := r.perform(ctx, rehearsed)
	if err == nil {
		err = model.Problems(rehearsed.prune.failures()...)
	}
	return o, err
}

// errRefused ends a run whose rehearsal failed. Its nodes say why.
var errRefused = errors.New("the run was refused")

// preflight rehearses the run, and has its plan approved.
func (r *run) preflight(ctx context.Context) (*round, error) {
	rehearsed, err := r.rehearse(ctx)
	if err != nil {
		return rehearsed, err
	}
	if !rehearsed.complete() && !slices.ContainsFunc(rehearsed.main.nodes, func(n *node) bool { return rehearsed.main.inHandover(n) && n.facts().settled() }) {
		return rehearsed, errRefused
	}
	if r.opts.Approve == nil {
		return rehearsed, nil
	}
	plan := r.describe(rehearsed)
	changes := map[resource.ID]Change{}
	for _, change := range plan.Changes {
		changes[change.Object] = change
	}
	if r.approved == nil || !maps.EqualFunc(r.approved, changes, func(a, b Change) bool { return a.Action == b.Action && a.Basis == b.Basis }) {
		if err := r.opts.Approve(ctx, plan); err != nil {
			return rehearsed, err
		}
	}
	r.approved = changes
	return rehearsed, nil
}

// lockFor takes the lock, and returns a rehearsal that no other run can have outdated.
func (r *run) lockFor(ctx context.Context, rehearsed *round) (*round, error) {
	if r.homeMissing {
		if o, err := r.makeHome(ctx, rehearsed); err != nil {
			return o, err
		}
	}
	if err := r.lock(ctx); err != nil {
		return rehearsed, err
	}
	if r.loaded == "" {
		// Any run that wrote meanwhile began by writing the inventory.
		var stored *unstructured.Unstructured
		err := r.retry(ctx, func() (err error) {
			stored, err = r.cluster.Get(ctx, inventory.Kind, r.inventoryID())
			return err
		})
		if err != nil || stored == nil {
			return rehearsed, err
		}
	}
	return r.preflight(ctx)
}

// makeHome creates the namespace that is to hold the inventory and the lock. It
// is the one object that is written before its entry, and is known by its marks.
func (r *run) makeHome(ctx context.Context, rehearsed *round) (*round, error) {
	p := r.mainPass(rehearsed)
	home := p.byID[r.homeID()]
	// Its groups' hooks run when there is somewhere to record them.
	alone := *home.Vertex
	alone.Within, alone.Edges = nil, nil
	home.Vertex, home.at = &alone, 0
	p.nodes, p.edges, p.byID = []*node{home}, make([][]walk.Edge, 1), map[resource.ID]*node{home.ID: home}
	o := &round{main: p, prune: &pass{run: r}}
	if err := p.walk(ctx); err != nil {
		return o, err
	}
	if home.facts().live == nil || !home.facts().settled() {
		return o, fmt.Errorf("%w, and was not created", ErrNoNamespace)
	}
	r.homeMissing, r.homeMade = false, home.facts().Action == Create
	return o, nil
}
