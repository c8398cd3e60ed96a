package run

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// round is a pass over the graph and one over what has left it.
type round struct {
	*call
	graph, prune *pass
	// first are the leaving nodes that were removed before the pass over the graph.
	first []*node
	// outages are the Services and routes that a plan may leave without endpoints, and idle, in a run that may be undone, the Services that have none now.
	outages map[resource.ID]traffic.Outage
	idle    []resource.ID
}

func (r *round) nodes() []*node { return slices.Concat(r.first, r.graph.nodes, r.prune.nodes) }

func (r *round) complete() bool { return len(refused(r.nodes())) == 0 }

// nodeOf returns the node of an object, or nil. Of one whose condition has turned false, that is the node which prunes it.
func (r *round) nodeOf(id resource.ID) *node { return cmp.Or(r.prune.byID[id], r.graph.byID[id]) }

// isPlan tells the planning round, of which nothing has happened.
func (r *round) isPlan() bool { return r.graph.planned == r.graph }

// shown returns the nodes that are shown, in order. A node whose condition has turned false is shown as it is pruned.
func (r *round) shown() []*node {
	var first, rest []*node
	for _, n := range r.nodes() {
		switch {
		case !r.selection.shows(n), !n.Leaving && r.prune.byID[n.ID] != nil:
		case n.Leaving && n.Snapshot().Decision.First:
			first = append(first, n)
		default:
			rest = append(rest, n)
		}
	}
	return append(first, rest...)
}

// failures returns the nodes' errors.
func failures(nodes []*node) (errs []error) {
	for _, n := range nodes {
		var ofGroup *hookrun.GroupError
		switch err := n.Snapshot().Err; {
		case errors.As(err, &ofGroup):
			errs = append(errs, ofGroup.Group.Blame(ofGroup.Err))
		case err != nil:
			errs = append(errs, n.Blame(err))
		}
	}
	return errs
}

func (r *round) failures() []error { return failures(r.nodes()) }

// lastStages are those about the whole graph, which run once every node is done.
func (r *round) lastStages() []stage.Stage {
	if !r.destroying || r.loaded == "" && len(r.prune.nodes) == 0 && !r.inventory.Summary().Guarded {
		return nil
	}
	return append(historyDeletion(r.call), task.Dissolve(r.prune.env)...)
}

func (r *round) asPlan() *Plan {
	plan := &Plan{Graph: r.call.graph.Compiled, Secrets: r.secrets, Stages: named(r.lastStages()), RollbackTo: r.opts.RollbackTo}
	for _, n := range r.shown() {
		plan.Nodes = append(plan.Nodes, n.Snapshot())
	}
	return plan
}

// named returns the stages that a plan shows, without their functions, which hold on to whole objects.
func named(stages []stage.Stage) (shown []stage.Stage) {
	for _, s := range stages {
		if s.Name != "" {
			s.Check, s.Run = nil, nil
			shown = append(shown, s)
		}
	}
	return shown
}

// criticalPath follows, back from the node that finished last, the dependency that let each one start.
func (r *round) criticalPath() (path []string) {
	var last *node
	var latest time.Time
	for _, n := range r.graph.nodes {
		if finished := n.Snapshot().Finished; last == nil || finished.After(latest) {
			last, latest = n, finished
		}
	}
	for last != nil {
		if r.selection.shows(last) {
			path = append(path, redact.Printable(last.Label()))
		}
		edges := r.graph.edges[last.at]
		last, latest = nil, time.Time{}
		for _, e := range edges {
			if at := r.graph.nodes[e.To].Snapshot().Released[e.Needs]; at.After(latest) {
				last, latest = r.graph.nodes[e.To], at
			}
		}
	}
	slices.Reverse(path)
	return path
}
