package run

import (
	"slices"

	"github.com/stateengine/stateengine/engine/internal/preflight"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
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
	return preflight.Connected(planned.graph.env.Compiled, causes, planned.selected, append(successions(planned), judgedTogether(planned)...)...)
}

// holdsBackItsSuccessors tells an object that cannot be pruned, and that the rest of the change would then harm.
func holdsBackItsSuccessors(planned *node) bool {
	s := planned.Snapshot()
	return s.Err != nil && (planned.refusedForTraffic || len(s.Decision.Successors) > 0)
}

// mayFinishHandover tells whether a node goes on in spite of a refusal, since a handover needs that. To give a workload
// other pods is more than to finish, and may be the very change for which the rules on traffic have refused another node.
func (r *round) mayFinishHandover(v *model.Vertex, d *task.Decision) bool {
	beginsAnew := object.Serves(v.ID.GroupKind()) && d.Action.Writes() && d.Changed
	return r.inHandover(v) && (!beginsAnew || !slices.ContainsFunc(r.nodes(), func(n *node) bool { return n.refusedForTraffic }))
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

// judgedTogether pairs a node that is refused for its traffic with all the workloads, Services and routes of its namespace, and
// of its backends'. The rules on traffic judge those as a whole, so a change to any of them may be what causes the loss.
func judgedTogether(planned *round) (pairs [][2]*model.Vertex) {
	causes := map[string]*model.Vertex{}
	for _, n := range planned.nodes() {
		if !n.refusedForTraffic {
			continue
		}
		causes[n.ID.Namespace] = n.Vertex
		if traffic.IsRoute(n.ID.GroupKind()) {
			for _, backend := range traffic.Backends(n.Snapshot().Decision.Live) {
				causes[backend.Namespace] = n.Vertex
			}
		}
	}
	for _, n := range planned.nodes() {
		if kind, cause := n.ID.GroupKind(), causes[n.ID.Namespace]; cause != nil && (object.Serves(kind) || kind == object.Service || traffic.IsRoute(kind)) {
			pairs = append(pairs, [2]*model.Vertex{cause, n.Vertex})
		}
	}
	return pairs
}
