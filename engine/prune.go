package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/internal/hookenv"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Whether these stay depends on what else does, so they go after all others.
const (
	secretRank = -1 - iota
	namespaceRank
	homeRank
)

// prunePass returns the pass over the members that main does not want. The
// inventory knows their ranks and not their edges, so each rank waits for the one above.
func (r *run) prunePass(main *pass) *pass {
	p := &pass{run: r, rehearsal: main.rehearsal, main: main, byID: map[resource.ID]*node{}, needed: map[resource.ID]resource.ID{}}
	p.unsettled = sync.OnceValue(func() []*node {
		return slices.DeleteFunc(slices.Clone(main.nodes), func(n *node) bool { return !main.staysUnready(n) })
	})
	if r.selected != nil {
		return p
	}
	var barrier, rank []walk.Edge
	add := func(n *node, edges []walk.Edge) walk.Edge {
		p.nodes, p.edges = append(p.nodes, n), append(p.edges, edges)
		return walk.Edge{To: n.at, Needs: walk.Ready}
	}
	leaving := r.leaving(main)
	for i, v := range leaving {
		if i > 0 && v.Rank != leaving[i-1].Rank {
			barrier, rank = []walk.Edge{add(&node{Vertex: &model.Vertex{Node: &model.Node{}}, at: len(p.nodes), barrier: true}, rank)}, nil
		}
		n := r.newNode(v, len(p.nodes))
		n.leaving, p.byID[v.ID] = true, n
		rank = append(rank, add(n, barrier))
	}
	return p
}

// leaving returns a vertex for each member to remove, in order. It has the hooks and options of its node, if that is at hand.
func (r *run) leaving(main *pass) []*model.Vertex {
	atHand := map[resource.ID]*model.Vertex{}
	for _, v := range r.graph.Excluded {
		atHand[v.ID] = v
	}
	members := slices.DeleteFunc(r.inventory.Members(), func(m inventory.Member) bool {
		n := main.byID[m.ID]
		return n != nil && !n.facts().left
	})
	dataAtStake := slices.ContainsFunc(members, mayStayWithData)
	var leaving []*model.Vertex
	for _, m := range members {
		// Doubling leaves room between the ranks.
		v := &model.Vertex{Node: &model.Node{Name: m.Node}, ID: m.ID, GVK: m.GroupKind().WithVersion(m.Version), Rank: 2 * m.Rank}
		if known := cmp.Or(r.graph.ByID[m.ID], atHand[m.ID]); known != nil {
			*v.Node = *known.Node
		} else if main.hasName(m.Node) {
			v.Name = "" // The id has passed to another object.
		}
		v.Keep, v.AllowDataLoss = v.Keep || m.Keep, v.AllowDataLoss || m.AllowDataLoss
		switch kind := m.GroupKind(); {
		case m.ID == r.homeID():
			v.Rank = homeRank
		case kind == object.Namespace:
			v.Rank = namespaceRank
		case kind == object.Secret && m.CreateOnly && dataAtStake:
			v.Rank = secretRank
		case kind == object.Secret && m.CreateOnly:
			v.Rank-- // After its peers, which may stay and use it, but before what it depends on.
		}
		leaving = append(leaving, v)
	}
	slices.SortStableFunc(leaving, func(a, b *model.Vertex) int { return b.Rank - a.Rank })
	return leaving
}

// mayStayWithData tells a member for whose sake a create-only Secret may have to stay, whatever their ranks.
func mayStayWithData(m inventory.Member) bool {
	kind := m.GroupKind()
	return m.Namespace != "" && (len(m.Claims) > 0 || m.DeleteHooks || object.HoldsData(kind) || !object.BuiltIn(kind))
}

func (p *pass) hasName(name string) bool {
	if p.names == nil {
		p.names = map[string]bool{}
		for _, n := range p.nodes {
			p.names[n.Name] = true
		}
	}
	return p.names[name]
}

// keptDependents maps the owners of the objects that are marked to stay to one of those.
func (p *pass) keptDependents(ctx context.Context) (map[types.UID]resource.ID, error) {
	p.keeping.Lock()
	defer p.keeping.Unlock()
	if p.dependents != nil {
		return p.dependents, nil
	}
	owners := map[types.UID]resource.ID{}
	for _, n := range slices.Concat(p.main.nodes, p.nodes) {
		live := p.view.Peek(n.ID)
		if live == nil && n.leaving {
			var err error
			if live, err = p.observeLeaving(ctx, n); err != nil {
				return nil, fmt.Errorf("reading %s, which it may own: %w", n.ID, err)
			}
		}
		if live != nil && (n.Keep || object.MarkedToKeep(live) != "") {
			for _, ref := range live.GetOwnerReferences() {
				owners[ref.UID] = n.ID
			}
		}
	}
	p.dependents = owners
	return owners, nil
}

// dissolve ends a destroy. The inventory stays while it lists something that was kept for want of a permission.
func (r *run) dissolve(ctx context.Context) error {
	if err := r.deleteHookJobs(ctx); err != nil {
		return err
	}
	if len(r.inventory.Members()) == 0 {
		r.memory.cache.Saw(r.inventoryID(), nil)
		return r.inventory.Delete(ctx, r.cluster)
	}
	r.inventory.EditSummary(func(s *inventory.Summary) { s.Destroyed, s.Revision, s.HookNamespaces = true, "", nil })
	return nil
}

func (r *run) deleteHookJobs(ctx context.Context) error {
	for _, namespace := range r.inventory.Summary().HookNamespaces {
		jobs, err := r.cluster.List(ctx, cluster.V1(object.Job), namespace, client.MatchingLabels{hookenv.GraphLabel: r.setID})
		if err != nil {
			return fmt.Errorf("listing the Jobs of hooks: %w", err)
		}
		for _, job := range jobs {
			if err := r.cluster.Delete(ctx, job, metav1.DeletePropagationBackground); err != nil {
				return fmt.Errorf("deleting %s: %w", object.IDOf(job), err)
			}
		}
	}
	return nil
}
