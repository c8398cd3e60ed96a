package engine

import (
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// index holds the relations between a graph's objects that are not edges.
type index struct {
	// workloads and services are by namespace.
	workloads, services map[string][]*model.Vertex
	autoscaled          map[resource.ID]bool
	// claims has, for each Secret, the claims of the workloads that use it, as in inventory.Member.
	claims map[resource.ID][]string
}

func newIndex(g *model.Compiled) index {
	x := index{map[string][]*model.Vertex{}, map[string][]*model.Vertex{}, map[resource.ID]bool{}, map[resource.ID][]string{}}
	for _, v := range g.Vertices {
		switch kind := v.ID.GroupKind(); {
		case v.State == resource.Absent || v.IsRef:
		case kind == object.Service:
			x.services[v.ID.Namespace] = append(x.services[v.ID.Namespace], v)
		case kind == object.Autoscaler:
			x.autoscaled[object.ScaleTarget(v.Desired)] = true
		case object.Serves(kind):
			x.workloads[v.ID.Namespace] = append(x.workloads[v.ID.Namespace], v)
			x.addClaims(v)
		}
	}
	return x
}

func (x index) addClaims(workload *model.Vertex) {
	var claims []string
	for _, template := range object.Items(workload.Desired, "spec", "volumeClaimTemplates") {
		claims = append(claims, handover.ClaimPrefix(workload.Desired, template))
	}
	uses := object.Uses(workload.Desired)
	for _, id := range uses {
		if id.GroupKind() == object.Claim {
			claims = append(claims, id.Name)
		}
	}
	for _, id := range uses {
		if id.GroupKind() == object.Secret {
			x.claims[id] = append(x.claims[id], claims...)
		}
	}
}
