package progress

import "github.com/stateengine/stateengine/engine"

// Tracker is a Reporter that can end a run for which there is no result, as
// there is none for the run in which a watch is stopped.
type Tracker struct {
	Reporter

	nodes []engine.NodeResult
	index map[key]int
}

// Event passes the event on, and notes where its node stands.
func (t *Tracker) Event(e engine.Event) {
	t.Reporter.Event(e)
	if t.index == nil {
		t.index = map[key]int{}
	}
	if e.Node == "" {
		return
	}
	i, known := t.index[key{e.Node, e.Object}]
	if !known {
		i, t.nodes = len(t.nodes), append(t.nodes, engine.NodeResult{})
		t.index[key{e.Node, e.Object}] = i
	}
	t.nodes[i] = engine.NodeResult{Node: e.Node, Object: e.Object, Action: engine.None, Phase: e.Phase, Message: e.Message}
	// Before a node is done, its action may be only planned.
	if e.Phase == engine.Ready || e.Phase == engine.Held {
		t.nodes[i].Action = e.Action
	}
}

// Done passes the result on.
func (t *Tracker) Done(result *engine.Result, err error) {
	t.nodes, t.index = nil, nil
	t.Reporter.Done(result, err)
}

// Abandon ends the run that is under way, if any, as its events left it.
func (t *Tracker) Abandon(err error) {
	if t.index != nil {
		t.Done(&engine.Result{Nodes: t.nodes}, err)
	}
}
