package property

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// node is one node of a random graph.
type node struct {
	*slot
	content
	state       resource.State
	keep, adopt bool
	dependsOn   []*node
}

func (n *node) String() string {
	var dependencies []string
	for _, d := range n.dependsOn {
		dependencies = append(dependencies, d.slot.String())
	}
	return fmt.Sprintf("%s: %s %v, keep %t, adopt %t, after %q", n.slot, n.state, n.content, n.keep, n.adopt, dependencies)
}

func (n *node) managed() bool {
	return n.state == resource.Present || n.state == resource.RecreateAware
}

// fact is what the model holds true of a slot.
type fact struct {
	exists bool
	content
	// marked tells that the object has the graph's marks, and listed that the inventory has its name.
	marked, listed bool
	keep           bool
	// noted tells that someone has put an annotation on the object.
	noted bool
}

// model is the table of desired states, written without the engine.
type model map[*slot]fact

// refusal returns the error for which the node must stop a run, or nil.
func (m model) refusal(n *node) error {
	switch f := m[n.slot]; {
	case !f.exists || !n.managed():
		return nil
	case !f.marked && !n.adopt:
		return engine.ErrNotOwned
	case f.shape != n.shape && n.state == resource.Present:
		return engine.ErrImmutable
	}
	return nil
}

// apply returns the model after a run of the nodes, and what that run does to each slot.
func (m model) apply(nodes []*node) (model, map[*slot]engine.Action) {
	next, actions := model{}, map[*slot]engine.Action{}
	for _, s := range slots {
		if i := slices.IndexFunc(nodes, func(n *node) bool { return n.slot == s }); i >= 0 {
			next[s], actions[s] = m[s].wantedBy(nodes[i])
		} else {
			next[s], actions[s] = m[s].unwanted()
		}
	}
	return next, actions
}

func (f fact) wantedBy(n *node) (fact, engine.Action) {
	action := engine.None
	switch {
	case n.state == resource.Absent && f.exists:
		return fact{}, engine.Delete
	case n.state == resource.Absent:
		return fact{}, engine.None
	case !f.exists:
		f, action = fact{exists: true, content: n.content, marked: n.state != resource.Exists}, engine.Create
	case !n.managed():
	case f.shape != n.shape:
		f, action = fact{exists: true, content: n.content, marked: true}, engine.Recreate
	case f.value != n.value || !f.marked:
		f.content, f.marked, action = n.content, true, engine.Update
	}
	f.listed, f.keep = f.marked && n.state != resource.Exists, n.keep
	return f, action
}

func (f fact) unwanted() (fact, engine.Action) {
	ours := f.exists && f.listed && f.marked
	switch f.listed = false; {
	case !ours:
		return f, engine.None
	case f.keep:
		return f, engine.Keep
	}
	return fact{}, engine.Delete
}

func randomContent(random dice, s *slot) content {
	c := content{pick(random, "1", "2", "3"), "a"}
	if !s.shapeless && random.oneIn(2) {
		c.shape = "b"
	}
	return c
}

// randomGraph returns nodes with their dependencies first. One graph in five
// may have nodes that must be refused.
func (m model) randomGraph(random dice) (nodes []*node) {
	careless := random.oneIn(5)
	for _, i := range random.Perm(len(slots)) {
		if len(nodes) > 0 && random.oneIn(4) {
			continue
		}
		n := &node{slot: slots[i], content: randomContent(random, slots[i])}
		n.state = pick(random, resource.Present, resource.Present, resource.Present, resource.RecreateAware, resource.RecreateAware,
			resource.CreateOnly, resource.Exists, resource.Absent)
		if f := m[n.slot]; f.exists && f.value != edited && random.oneIn(3) {
			n.content = f.content
		}
		n.keep = n.state != resource.Absent && n.state != resource.Exists && random.oneIn(6)
		if !careless {
			n.adopt = errors.Is(m.refusal(n), engine.ErrNotOwned)
			if m.refusal(n) != nil {
				n.state = resource.RecreateAware
			}
		}
		for _, earlier := range nodes {
			if random.oneIn(4) {
				n.dependsOn = append(n.dependsOn, earlier)
			}
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// graphOf adds the nodes in random order, so that only the edges can order them.
func graphOf(e *testkit.Env, random dice, nodes []*node) *graph.Graph {
	g, added := e.Graph(), map[*node]*graph.Node{}
	for _, i := range random.Perm(len(nodes)) {
		n := nodes[i]
		added[n] = g.Add(n.object(n.content), graph.State(n.state))
		if n.keep {
			added[n].With(graph.Keep())
		}
		if n.adopt {
			added[n].With(graph.Adopt())
		}
	}
	for _, n := range nodes {
		for _, dependency := range n.dependsOn {
			added[n].With(graph.DependsOn(added[dependency]))
		}
	}
	return g
}
