package retain

import (
	"cmp"
	"slices"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Whether these kinds stay depends on what else does, so they go after all others.
const (
	passwordRank = -1 - iota
	namespaceRank
	inventoryNamespaceRank
)

// InOrder returns a vertex for each member that is leaving, in the order of
// deletion. A vertex has the hooks and options of its node, if the graph still has that.
func InOrder(g *model.Compiled, members []inventory.Member) []*model.Vertex {
	if len(members) == 0 {
		return nil
	}
	excluded, names := map[resource.ID]*model.Vertex{}, map[string]bool{}
	for _, v := range g.Excluded {
		excluded[v.ID] = v
	}
	for _, v := range g.Vertices {
		names[v.Name] = true
	}
	dataAtStake := slices.ContainsFunc(members, mayStayWithData)
	leaving := make([]*model.Vertex, len(members))
	for i, m := range members {
		v := &model.Vertex{Node: &model.Node{Name: m.Node}, ID: m.ID, GVK: m.GroupKind().WithVersion(m.Version), Rank: rank(g, m, dataAtStake)}
		if known := cmp.Or(g.ByID[m.ID], excluded[m.ID]); known != nil {
			*v.Node, v.Readiness = *known.Node, known.Readiness
		} else if names[m.Node] {
			v.Name = "" // The id has passed to another object.
		}
		v.Keep = v.Keep || m.Keep
		// A permission that a node of the graph has lost since the last run no longer counts.
		v.AllowDataLoss = v.AllowDataLoss || m.AllowDataLoss && g.ByID[m.ID] == nil
		v.AllowDowntime, v.Drain = v.AllowDowntime || m.AllowDowntime, cmp.Or(v.Drain, m.Drain)
		leaving[i] = v
	}
	slices.SortStableFunc(leaving, func(a, b *model.Vertex) int { return b.Rank - a.Rank })
	return leaving
}

// rank doubles the recorded rank, which leaves room between two of those.
func rank(g *model.Compiled, m inventory.Member, dataAtStake bool) int {
	isPassword := m.GroupKind() == object.Secret && (m.CreateOnly || m.Random && len(m.Claims) > 0)
	switch {
	case m.ID == g.NamespaceID():
		return inventoryNamespaceRank
	case m.GroupKind() == object.Namespace:
		return namespaceRank
	case isPassword && dataAtStake:
		return passwordRank
	case isPassword:
		// It goes after its peers, which may stay and use it, but before what it depends on.
		return 2*m.Rank - 1
	}
	return RankOf(m.Rank)
}

// RankOf is the place in the order of deletion of an ordinary node with that recorded rank.
func RankOf(recorded int) int { return 2 * recorded }

// mayStayWithData tells whether a create-only Secret may have to stay for the sake of a member, whatever their ranks.
func mayStayWithData(m inventory.Member) bool {
	kind := m.GroupKind()
	return m.Namespace != "" && (len(m.Claims) > 0 || m.DeleteHooks || object.HoldsData(kind) || !object.BuiltIn(kind))
}
