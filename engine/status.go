package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Status tells how a graph is doing, and writes nothing. With only its name and
// namespace it covers the inventory's members; with its nodes, drift too.
func (e *Engine) Status(ctx context.Context, g *graph.Graph) (*Status, error) {
	// With no nodes, the members are found the way that a destroy finds them.
	r, err := e.newRun(ctx, g, planning, g != nil && len(modelOf(g).Nodes) == 0)
	if err != nil {
		return nil, r.secrets.Error(err)
	}
	r.inspecting = true
	status, err := r.status(ctx)
	return status, r.secrets.Error(err)
}

func (r *run) status(ctx context.Context) (*Status, error) {
	if err := r.load(ctx); err != nil {
		return nil, err
	}
	o := &round{main: r.mainPass(nil)}
	if err := o.main.walk(ctx); err != nil {
		return nil, err
	}
	if o.prune = r.prunePass(o.main); !r.destroying {
		if err := o.prune.walk(ctx); err != nil {
			return nil, err
		}
	}
	summary := r.inventory.Summary()
	status := &Status{
		Graph: r.graph.Name, Namespace: r.graph.Namespace,
		Installed: r.loaded != "", Destroyed: summary.Destroyed, Revision: r.secrets.Text(summary.Revision),
	}
	var nodes []*node
	o.each(func(_ *pass, n *node) {
		if !n.IsGroup && !n.facts().left {
			nodes = append(nodes, n)
		}
	})
	status.Nodes = make([]NodeStatus, len(nodes))
	var group errgroup.Group
	group.SetLimit(r.opts.Parallelism)
	for i, n := range nodes {
		group.Go(func() error {
			err := r.retry(ctx, func() (err error) {
				status.Nodes[i], err = o.main.inspect(ctx, n)
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", n.Subject(), err)
			}
			return nil
		})
	}
	return status, group.Wait()
}

var phaseOf = map[object.Status]Phase{object.Ready: Ready, object.Waiting: Waiting, object.Held: Held, object.Failed: Failed}

func (p *pass) inspect(ctx context.Context, n *node) (NodeStatus, error) {
	change := p.describe(n)
	status := NodeStatus{Node: change.Node, Object: n.ID, Phase: Pending, Message: "missing"}
	if !p.destroying {
		status.Action = change.Action
	}
	if change.Drift && change.Action != Create {
		status.Drift = change.Diff
	}
	member, _ := p.inventory.Member(n.ID)
	live, err := p.observeLeaving(ctx, n)
	if err != nil {
		return status, err
	}
	switch absent := n.state == resource.Absent && !n.leaving; {
	case live == nil && absent:
		status.Phase, status.Message = Ready, "absent"
	case live != nil && p.takenAway(n, live):
		status.Message = takenAwayBy + ownerOf(live)
	case live == nil && member.Finished != "":
		status.Phase, status.Message = Ready, "it has run, and is gone"
	case absent:
		status.Phase, status.Message = Waiting, "it still exists"
	case live != nil:
		state, err := p.judge(ctx, n, live)
		if err != nil {
			return status, err
		}
		if n.share(func(f *facts) { f.live = live }); state.Status == object.Waiting || state.Status == object.Failed {
			if hopeless := p.explain(ctx, n, true); hopeless != nil {
				state = object.Readiness{Status: object.Failed, Reason: hopeless.Error()}
			}
		}
		status.Phase, status.Message = phaseOf[state.Status], state.Reason+n.trouble
	}
	notes := []string{status.Message, change.Error}
	if n.decision.vetoed {
		notes = append(notes, change.Reason)
	}
	if n.leaving && !p.destroying {
		notes = append(notes, "it has left the graph")
	}
	status.Message = p.secrets.Text(strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; "))
	if member.Handover != nil {
		detached, err := handover.New(p.cluster, p.setID, n.ID, *member.Handover).Detached(ctx)
		for _, u := range detached {
			status.Detached = append(status.Detached, object.IDOf(u))
		}
		return status, err
	}
	return status, nil
}
