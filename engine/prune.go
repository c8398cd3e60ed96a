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
	p := &pass{run: r, rehearsal: main.rehearsal, main: main, byID: map[resource.ID]*node{}}
	p.unsettled = sync.OnceValue(func() []*node {
		return slices.DeleteFunc(slices.Clone(main.nodes), func(n *node) bool { return !main.staysUnready(n) })
	})
	p.stayingDependents = sync.OnceValue(p.findStayingDependents)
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
	var leaving []*model.Vertex
	for _, m := range r.inventory.Members() {
		if n := main.byID[m.ID]; n != nil && !n.facts().left {
			continue
		}
		v := &model.Vertex{Node: &model.Node{Name: m.Node}, ID: m.ID, GVK: m.GroupKind().WithVersion(m.Version), Rank: m.Rank}
		if known := cmp.Or(r.graph.ByID[m.ID], atHand[m.ID]); known != nil {
			v.Node = known.Node
		} else if main.hasName(m.Node) {
			v.Name = "" // The id has passed to another object.
		}
		switch kind := m.GroupKind(); {
		case m.ID == r.homeID():
			v.Rank = homeRank
		case kind == object.Namespace:
			v.Rank = namespaceRank
		case kind == object.Secret && m.CreateOnly:
			v.Rank = secretRank
		}
		leaving = append(leaving, v)
	}
	slices.SortStableFunc(leaving, func(a, b *model.Vertex) int { return b.Rank - a.Rank })
	return leaving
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

// findStayingDependents maps the owners of the members that are marked to stay to one of those.
func (p *pass) findStayingDependents() map[types.UID]resource.ID {
	owners := map[types.UID]resource.ID{}
	for _, m := range p.inventory.Members() {
		if live := p.view.Peek(m.ID); live != nil && (m.Keep || object.MarkedToKeep(live) != "") {
			for _, ref := range live.GetOwnerReferences() {
				owners[ref.UID] = m.ID
			}
		}
	}
	return owners
}

// dissolve ends a destroy. The inventory stays while it lists something that was kept for want of a permission.
func (r *run) dissolve(ctx context.Context) error {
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
	if len(r.inventory.Members()) == 0 {
		r.memory.cache.Saw(r.inventoryID(), nil)
		return r.inventory.Delete(ctx, r.cluster)
	}
	r.inventory.EditSummary(func(s *inventory.Summary) { s.Revision, s.HookNamespaces = "", nil })
	return nil
}
