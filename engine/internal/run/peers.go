package run

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/resource"
)

// shareAnswerFor is how long a group hook's "not yet" stands for all the group's members in a run that waits.
const shareAnswerFor = 90 * time.Millisecond

// peers is the other nodes, as one node of a pass sees them.
type peers struct {
	pass   *pass
	reader *node
}

func (ps peers) Now(v *model.Vertex) task.Snapshot {
	// Subscribing comes first, so that no change can fall between the two.
	if ps.pass == ps.pass.graph && ps.reader != nil {
		ps.pass.readers.Add(ps.reader.at, v.Index)
	}
	return ps.pass.graph.nodes[v.Index].Snapshot()
}

func (ps peers) Planned(v *model.Vertex) task.Snapshot {
	return ps.pass.planned.nodes[v.Index].Snapshot()
}

func (ps peers) All() iter.Seq[task.Snapshot] {
	nodes := ps.pass.nodes
	if ps.pass != ps.pass.graph {
		nodes = slices.Concat(ps.pass.graph.nodes, nodes)
	}
	return snapshots(nodes)
}

func (ps peers) AllPlanned() iter.Seq[task.Snapshot] {
	return snapshots(slices.Concat(ps.pass.planned.nodes, ps.pass.planned.leaving.nodes))
}

func (ps peers) PlannedLeaving(id resource.ID) task.Snapshot {
	if leaving := ps.pass.planned.leaving; leaving != nil && leaving.byID[id] != nil {
		return leaving.byID[id].Snapshot()
	}
	return task.Snapshot{Decision: &task.Decision{Action: stage.None}}
}

func snapshots(nodes []*node) iter.Seq[task.Snapshot] {
	return func(yield func(task.Snapshot) bool) {
		for _, n := range nodes {
			if !yield(n.Snapshot()) {
				return
			}
		}
	}
}

func (ps peers) Turn(group *model.Vertex) *hookrun.Turn {
	ps.Now(group)
	return ps.pass.turns[group]
}

// add gives the pass a node, which has no task yet.
func (p *pass) add(v *model.Vertex, leaving bool) *node {
	n := &node{Node: task.NewNode(v, p.env.Options, leaving), at: len(p.nodes)}
	n.timer = schedule.Timer{Now: time.Now, Timeout: n.Timeout}
	n.Moved = func() {
		for _, reader := range p.readers.Of(n.at) {
			if reader != n.at {
				p.walker.Wake(reader)
			}
		}
	}
	p.nodes = append(p.nodes, n)
	if !v.IsGroup() {
		p.byID[v.ID] = n
	}
	return n
}

// graphPass returns a pass over the graph's nodes. planned is that of the planning round, or nil for that round itself.
func (c *call) graphPass(planned *pass) *pass {
	p := &pass{byID: make(map[resource.ID]*node, len(c.graph.ByID)), turns: map[*model.Vertex]*hookrun.Turn{}}
	p.env, p.reader = c.newEnv()
	p.graph, p.planned = p, cmp.Or(planned, p)
	if planned != nil {
		p.env.Scenes, p.env.Foreseen = &task.Scenes{}, planned.env.Scenes
	}
	if c.destroying {
		return p
	}
	for _, v := range c.graph.Vertices {
		n := p.add(v, false)
		switch {
		case !c.selection.has(v):
			n.task, p.edges = task.NewBystander(p.env, n.Node), append(p.edges, nil)
			continue
		case v.IsGroup():
			n.task, p.turns[v] = task.NewGroup(p.env, n.Node, c.selection.hasWhole(v)), &hookrun.Turn{ShareFor: shareAnswerFor, Wake: n.Moved}
			if c.once {
				p.turns[v].ShareFor = forgetAfter // A pass of Reconcile asks once.
			}
		default:
			n.task = task.New(p.env, n.Node)
		}
		p.edges = append(p.edges, edgesOf(v.Edges))
	}
	return p
}

func edgesOf(compiled []model.Edge) []schedule.Edge {
	edges := make([]schedule.Edge, len(compiled))
	for i, e := range compiled {
		edges[i] = schedule.Edge{To: e.To.Index, Needs: schedule.Ready}
		if e.Inferred || e.Present {
			edges[i].Needs = schedule.Present
		}
	}
	return edges
}

// prunePass returns the pass over those of the members that the graph's pass does not want, and that chosen accepts.
// The nodes that run delete hooks have the zero ID. The inventory knows the members' ranks and not their edges, so each rank waits at a barrier for the rank above.
func (c *call) prunePass(graph *pass, chosen func(resource.ID) bool) *pass {
	p := &pass{graph: graph, planned: graph.planned, byID: map[resource.ID]*node{}}
	p.env, p.reader = c.newEnv()
	p.env.Scenes, p.env.Foreseen = graph.env.Scenes, graph.env.Foreseen
	if c.selection != nil {
		return p
	}
	hookObjects := c.graph.HookObjects()
	mayLeave := func(m inventory.Member) bool {
		return graph.byID[m.ID] == nil || graph.byID[m.ID].Snapshot().Decision.Excluded
	}
	leaving := retain.InOrder(c.graph.Compiled, slices.DeleteFunc(c.inventory.Matching(mayLeave), func(m inventory.Member) bool {
		isHooks := !c.destroying && slices.ContainsFunc(hookObjects, func(u *unstructured.Unstructured) bool { return c.graph.Names(u, m.ID) })
		wanted := isHooks || graph.byID[m.ID] == nil && c.graph.UnderOtherScope(m.ID) != nil && !c.destroying
		return wanted || !chosen(m.ID)
	}))
	var prune *retain.Prune
	if len(leaving) > 0 {
		prune = task.NewPrune(p.env, p.reader, peers{pass: graph}, leaving)
	}
	// A graph from a stored revision has no steps, and none has left it.
	if !c.isStored() || c.opts.RollbackTo > 0 {
		leaving = append(leaving, task.LeavingSteps(p.env, func(id resource.ID) bool {
			n := graph.byID[id]
			return n != nil && !n.Snapshot().Decision.Excluded || !chosen(id)
		})...)
		slices.SortStableFunc(leaving, func(a, b *model.Vertex) int { return b.Rank - a.Rank })
	}
	var farewells task.Farewells
	if chosen(resource.ID{}) {
		leaving, farewells = task.WithFarewells(p.env, leaving)
	}
	p.edges = make([][]schedule.Edge, len(leaving))
	var barrier, rank []schedule.Edge
	for i, v := range leaving {
		if i > 0 && v.Rank != leaving[i-1].Rank {
			barrier = []schedule.Edge{{To: len(p.edges), Needs: schedule.Ready}}
			p.edges, rank = append(p.edges, rank), nil
		}
		// What a failed run has added was never meant to serve.
		if c.opts.Undoing && !v.NoObject {
			v.AllowDowntime = true
		}
		n := p.add(v, true)
		n.task, p.edges[i] = task.NewRemoval(p.env, n.Node, prune), barrier
		if farewell := farewells[v]; farewell != nil {
			n.task = farewell(n.Node)
		} else if v.Step != nil {
			n.task = task.NewStep(p.env, n.Node)
		}
		rank = append(rank, schedule.Edge{To: i, Needs: schedule.Ready})
	}
	return p
}

// isStored tells a graph that comes from a revision.
func (c *call) isStored() bool { return len(c.graph.Vertices) > 0 && c.graph.Vertices[0].Stored != nil }

func anyMember(resource.ID) bool { return true }
