package run

import (
	"slices"

	"github.com/stateengine/stateengine/engine/internal/preflight"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// This file finds what a refusal holds back under Reconcile, which goes on with everything else.

// heldBackBy maps each node of a plan that may not change to the refused node that is the cause.
func heldBackBy(planned *round) map[*model.Vertex]*model.Vertex {
	causes := refused(planned.graph.nodes)
	for _, n := range planned.prune.nodes {
		if holdsBackItsSuccessors(n) {
			causes = append(causes, n.Vertex)
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return preflight.Connected(planned.graph.env.Compiled, causes, planned.selected, successions(planned)...)
}

// holdsBackItsSuccessors tells a workload that cannot be pruned, and whose successors would do harm beside it.
func holdsBackItsSuccessors(planned *node) bool {
	s := planned.Snapshot()
	return s.Err != nil && object.Serves(s.ID.GroupKind()) && (planned.refusedForTraffic || len(s.Decision.Successors) > 0)
}

// successions pairs each workload that a plan deletes with the Services that select its pods, and with the workloads that need its place.
func successions(planned *round) (pairs [][2]*model.Vertex) {
	for _, n := range planned.nodes() {
		d := n.Snapshot().Decision
		if d.Action != stage.Delete || d.Live == nil || !object.Serves(n.ID.GroupKind()) {
			continue
		}
		pods := object.PodLabels(d.Live)
		services := slices.DeleteFunc(slices.Clone(planned.graph.env.Traffic.Services[n.ID.Namespace]), func(service *model.Vertex) bool {
			live := planned.graph.nodes[service.Index].Snapshot().Decision.Live
			return !object.Selects(traffic.Selector(live), pods) && !object.Selects(traffic.Selector(service.Desired), pods)
		})
		for _, other := range append(services, d.Successors...) {
			pairs = append(pairs, [2]*model.Vertex{n.Vertex, other})
		}
	}
	return pairs
}
