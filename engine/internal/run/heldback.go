package run

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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

// holdsBackItsSuccessors tells a workload or a Service that cannot be pruned, and that the rest of the change would then harm.
func holdsBackItsSuccessors(planned *node) bool {
	s := planned.Snapshot()
	return s.Err != nil && (planned.refusedForTraffic && !traffic.IsRoute(s.ID.GroupKind()) || len(s.Decision.Successors) > 0)
}

// successions returns the connections that the graph no longer declares: those of what a plan deletes, or refuses for its traffic.
// A workload is paired with the Services that select its live pods and with the workloads that need its place, and a Service with its workloads.
func successions(planned *round) (pairs [][2]*model.Vertex) {
	liveOf := func(v *model.Vertex) *unstructured.Unstructured {
		return planned.graph.nodes[v.Index].Snapshot().Decision.Live
	}
	selects := func(service, workload *unstructured.Unstructured) bool {
		return object.Selects(traffic.Selector(service), object.PodLabels(workload))
	}
	index := planned.graph.env.Traffic
	for _, n := range planned.nodes() {
		d := n.Snapshot().Decision
		var others []*model.Vertex
		switch {
		case d.Live == nil:
		case object.Serves(n.ID.GroupKind()) && (d.Action == stage.Delete || n.refusedForTraffic):
			others = slices.DeleteFunc(slices.Clone(index.Services[n.ID.Namespace]), func(service *model.Vertex) bool {
				return !selects(liveOf(service), d.Live) && !selects(service.Desired, d.Live)
			})
			others = append(others, d.Successors...)
		case n.Is(object.Service) && n.refusedForTraffic:
			for _, workload := range planned.nodes() {
				if workload.ID.Namespace == n.ID.Namespace && object.Serves(workload.ID.GroupKind()) && selects(d.Live, workload.Snapshot().Decision.Live) {
					others = append(others, workload.Vertex)
				}
			}
		}
		for _, other := range others {
			pairs = append(pairs, [2]*model.Vertex{n.Vertex, other})
		}
	}
	return pairs
}
