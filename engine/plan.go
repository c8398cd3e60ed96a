package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/redact"
)

// Plan tells what Apply would do, and writes nothing. If nodes cannot succeed,
// the plan comes back beside an error that lists them all; it is nil only if
// none could be made.
func (e *Engine) Plan(ctx context.Context, g *graph.Graph) (*Plan, error) {
	return e.plan(ctx, g, false)
}

// PlanDestroy tells what Destroy would do, and writes nothing.
func (e *Engine) PlanDestroy(ctx context.Context, g *graph.Graph) (*Plan, error) {
	return e.plan(ctx, g, true)
}

func (e *Engine) plan(ctx context.Context, g *graph.Graph, destroying bool) (*Plan, error) {
	r, err := e.newRun(ctx, g, planning, destroying)
	if err == nil {
		err = r.checkNotEmpty()
	}
	var rehearsed *round
	if err == nil {
		rehearsed, err = r.rehearse(ctx)
	}
	if err != nil {
		return nil, r.secrets.Error(err)
	}
	return r.describe(rehearsed), r.secrets.Error(model.Problems(rehearsed.failures()...))
}

// describe turns a rehearsed round into its plan.
func (r *run) describe(rehearsed *round) *Plan {
	plan := &Plan{Graph: r.graph.Name, Namespace: r.graph.Namespace, Changes: []Change{}}
	rehearsed.each(func(p *pass, n *node) {
		if change := p.describe(n); !n.IsGroup || len(change.Hooks) > 0 {
			plan.Changes = append(plan.Changes, change)
		}
	})
	return plan
}

func (p *pass) describe(n *node) Change {
	d, f := n.decision, n.facts()
	change := Change{
		Node: redact.Printable(f.Node), Object: f.Object, Action: cmp.Or(d.action, None),
		Reason: p.secrets.Text(d.reason), Unchecked: p.secrets.Text(d.unchecked), Warnings: p.texts(f.Warnings),
		Drift: d.action.writes() && !d.changed, Hooks: p.texts(p.plannedHooks(n)),
	}
	if f.err != nil {
		change.Error = p.secrets.Text(f.err.Error())
	}
	if d.want != nil {
		change.Basis = object.Digest(d.want.key)
	}
	if d.action.writes() && d.live != nil {
		change.Basis = object.Digest(change.Basis, string(d.live.GetUID()), object.Fingerprint(without(object.Content(d.live), d.carried)))
	}
	if d.action.writes() && d.action != Delete {
		change.Diff = p.diff(n)
	}
	if member, _ := p.inventory.Member(n.ID); d.handover != nil {
		change.Handover = &HandoverPlan{d.handover.Kind, p.texts(d.handover.Fields), p.texts(d.handover.Steps), d.handover.Downtime}
	} else if member.Handover != nil {
		change.Handover = &HandoverPlan{Kind: member.Handover.Kind, Steps: []string{"finish an earlier handover: remove what is still detached"}}
	}
	return change
}

func (r *run) texts(all []string) (clean []string) {
	for _, text := range all {
		clean = append(clean, r.secrets.Text(text))
	}
	return clean
}

// plannedHooks names the Before and After hooks that would run for the node, owed ones included.
func (p *pass) plannedHooks(n *node) (names []string) {
	if len(n.Hooks) == 0 || p.opts.SkipHooks {
		return nil
	}
	d, change := n.decision, p.inventory.Change(n.scope())
	install, target := d.action == Create, string(Delete)
	if n.IsGroup {
		install, d = p.installs(n), decision{want: &desired{fingerprint: p.groupFingerprint(n)}}
		d.changed = slices.ContainsFunc(n.Members, func(v *model.Vertex) bool {
			member := p.nodes[v.Index].decision
			return member.action.writes() && member.changed && member.want != nil
		})
	}
	if d.want != nil {
		target = d.want.target()
	}
	var before, after []hooks.Point
	if d.action.writes() && !d.resumed || n.IsGroup && d.changed {
		if before, after = p.around(n, d); change.Target != target {
			change.Passed = nil
		}
	}
	owed := slices.DeleteFunc(slices.Clone(change.Owed), func(point hooks.Point) bool { return slices.Contains(after, point) })
	if !n.leaving && !p.covers(n) {
		owed, after = nil, nil // They wait for a run that has all the group's members.
	}
	for _, point := range slices.Concat(before, owed, after) {
		for i, hook := range n.Hooks[point] {
			call, _ := p.call(n, point, d.live, d.desired()) // With gaps in the object, a condition sees less.
			call.Install = install || change.Install
			if c, ok := model.Trait[interface{ Applies(hooks.Call) bool }](hook); ok && !c.Applies(call) || slices.Contains(change.Passed, hookKey(point, i, hook)) {
				continue
			}
			names = append(names, hookName(point, hook))
		}
	}
	return names
}
