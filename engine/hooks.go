package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/hookenv"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

type points struct{ should, before, after hooks.Point }

var pointsOf = map[Action]points{
	Create:   {hooks.ShouldCreate, hooks.BeforeCreate, hooks.AfterCreate},
	Update:   {hooks.ShouldUpdate, hooks.BeforeUpdate, hooks.AfterUpdate},
	Recreate: {hooks.ShouldRecreate, hooks.BeforeRecreate, hooks.AfterRecreate},
	Delete:   {hooks.ShouldDelete, hooks.BeforeDelete, hooks.AfterDelete},
}

// around returns the points with hooks that come before and after a decision's write, in order.
func (p *pass) around(n *node, d decision) (before, after []hooks.Point) {
	before, after = []hooks.Point{pointsOf[d.action].before}, []hooks.Point{pointsOf[d.action].after}
	if d.changed && d.action != Delete {
		before, after = append([]hooks.Point{hooks.BeforeChange}, before...), append(after, hooks.AfterChange)
	}
	unused := func(point hooks.Point) bool { return p.opts.SkipHooks || len(n.Hooks[point]) == 0 }
	return slices.DeleteFunc(before, unused), slices.DeleteFunc(after, unused)
}

func (p *pass) call(n *node, point hooks.Point, live, want *unstructured.Unstructured) (call hooks.Call, err error) {
	change := p.inventory.Change(n.scope())
	call = hooks.Call{Point: point, Client: p.cluster.Raw(), Graph: p.graph.Name, Namespace: p.graph.Namespace, Node: n.Label()}
	if model.Pure(point) {
		call.Client = cluster.New(p.writer, p.reader, func(context.Context) error { return errReadOnly }).Raw()
	} else {
		call.Change, call.Install = change.Token, change.Install
	}
	for _, member := range n.Members {
		obj, err := object.As(member.Desired, member.Like)
		if err != nil {
			return call, err
		}
		call.Members = append(call.Members, obj)
	}
	if call.Live, err = object.As(live, n.Like); err != nil {
		return call, err
	}
	call.Desired, err = object.As(want, n.Like)
	return call, err
}

func (d decision) desired() *unstructured.Unstructured {
	if d.want == nil {
		return nil
	}
	return d.want.object
}

// askShould lets the Should hooks veto a decision.
func (p *pass) askShould(ctx context.Context, n *node, d decision) (decision, error) {
	point := pointsOf[d.action].should
	if p.opts.SkipHooks || d.want != nil && d.want.unknown {
		return d, nil
	}
	for _, hook := range n.Hooks[point] {
		call, err := p.call(n, point, d.live, d.desired())
		if err != nil {
			return d, err
		}
		switch result, err := hook.Run(ctx, call); {
		case err != nil:
			return d, fmt.Errorf("%s: %w", hookName(point, hook), err)
		case result.Veto != "":
			return decision{action: None, reason: fmt.Sprintf("%s vetoed: %s", d.action, result.Veto), want: d.want, live: d.live, vetoed: true}, nil
		case result.NotYet != "" && p.rehearsal:
			n.warn(hookName(point, hook) + " has not decided yet: " + result.NotYet)
		case result.NotYet != "":
			return d, cluster.Later(fmt.Errorf("%s: %s", hookName(point, hook), result.NotYet))
		}
	}
	return d, nil
}

// begin starts the record of a change towards target, unless that one is under way.
// What an overtaken change still owed stays owed.
func (p *pass) begin(n *node, target string, install bool) {
	if change := p.inventory.Change(n.scope()); change.Token == "" || change.Target != target {
		p.inventory.SetChange(n.scope(), inventory.Change{Token: newToken(), Target: target, Install: install || change.Install, Owed: change.Owed})
	}
}

func (p *pass) owe(n *node, after []hooks.Point) {
	change := p.inventory.Change(n.scope())
	for _, point := range after {
		if !slices.Contains(change.Owed, point) {
			change.Owed = append(slices.Clip(change.Owed), point)
		}
	}
	// AfterChange closes a change, however many writes it took.
	if i := slices.Index(change.Owed, hooks.AfterChange); i >= 0 {
		change.Owed = append(slices.Delete(slices.Clone(change.Owed), i, i+1), hooks.AfterChange)
	}
	p.inventory.SetChange(n.scope(), change)
}

// before runs the node's Before hooks, and records its After hooks as owed.
func (p *pass) before(ctx context.Context, n *node) (progress, error) {
	d := n.decision
	if before, after := p.around(n, d); len(before)+len(after) > 0 {
		target := string(Delete)
		if d.want != nil {
			target = d.want.target()
		}
		p.begin(n, target, d.action == Create)
		if result, err := p.runHooks(ctx, n, before, d.live, d.desired()); result.stops() || err != nil {
			return result, err
		}
		p.owe(n, after)
	}
	p.noteApplied(n)
	return progress{}, nil
}

func (p *pass) noteApplied(n *node) {
	hooked := func(v *model.Vertex) bool {
		return len(v.Hooks[hooks.BeforeChange])+len(v.Hooks[hooks.AfterChange]) > 0
	}
	if d := n.decision; d.want != nil && !d.vetoed {
		p.inventory.Edit(n.ID, func(m *inventory.Member) {
			if m.Applied = ""; hooked(n.Vertex) || slices.ContainsFunc(n.Within, hooked) {
				m.Applied = d.want.target()
			}
		})
	}
}

// after runs the After hooks that are owed, and ends the change.
func (p *pass) after(ctx context.Context, n *node, live *unstructured.Unstructured) (progress, error) {
	owed := p.inventory.Change(n.scope()).Owed
	if member, _ := p.inventory.Member(n.ID); member.Handover != nil && live != nil && member.Handover.From == live.GetUID() {
		// The recreate was called off before the old object went.
		owed = slices.DeleteFunc(slices.Clone(owed), func(point hooks.Point) bool { return point == hooks.AfterRecreate })
	}
	if !p.opts.SkipHooks {
		if result, err := p.runHooks(ctx, n, owed, live, n.decision.desired()); result.stops() || err != nil {
			return result, err
		}
		if result, err := p.runInSync(ctx, n, live, owed); result.stops() || err != nil {
			return result, err
		}
	}
	p.inventory.SetChange(n.scope(), inventory.Change{})
	p.noteApplied(n)
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Arrived = m.Applied == "" && p.driver == reconciling && live != nil })
	return progress{}, nil
}

func (p *pass) runInSync(ctx context.Context, n *node, live *unstructured.Unstructured, owed []hooks.Point) (progress, error) {
	if live == nil || len(owed) > 0 || n.facts().Action != None || n.decision.vetoed || n.calledInSync {
		return progress{}, nil
	}
	for i, hook := range n.Hooks[hooks.AfterUpdate] {
		if _, wanted := model.Trait[interface{ RunsInSync() }](hook); wanted {
			call, err := p.call(n, hooks.AfterUpdate, live, n.decision.desired())
			if err != nil {
				return progress{}, err
			}
			call.InSync, call.Change = true, n.decision.want.target()
			if result, err := p.runHook(ctx, n, i, hook, call); result.stops() || err != nil {
				return result, err
			}
		}
	}
	n.calledInSync = true
	return progress{}, nil
}

// runHooks runs, in order, those that have not passed yet in this change.
func (p *pass) runHooks(ctx context.Context, n *node, at []hooks.Point, live, want *unstructured.Unstructured) (progress, error) {
	for _, point := range at {
		for i, hook := range n.Hooks[point] {
			key := hookKey(point, i, hook)
			if slices.Contains(p.inventory.Change(n.scope()).Passed, key) {
				continue
			}
			// The token must be stored before anything is done in its name.
			if err := cmp.Or(p.guard(ctx), p.flush(ctx)); err != nil {
				return progress{}, err
			}
			call, err := p.call(n, point, live, want)
			if err != nil {
				return progress{}, err
			}
			if result, err := p.runHook(ctx, n, i, hook, call); result.stops() || err != nil {
				return result, err
			}
			change := p.inventory.Change(n.scope())
			change.Passed = append(slices.Clip(change.Passed), key)
			p.inventory.SetChange(n.scope(), change)
		}
	}
	return progress{}, nil
}

func (p *pass) runHook(ctx context.Context, n *node, i int, hook hooks.Hook, call hooks.Call) (progress, error) {
	ctx = hookenv.With(ctx, hookenv.Env{
		SetID: p.setID, Slot: n.scope() + "/" + string(call.Point) + "/" + strconv.Itoa(i), Attempt: p.attempt,
		Track: p.trackHookJobs, LogTail: p.logTail,
	})
	switch result, err := hook.Run(ctx, call); {
	case err != nil:
		return progress{}, fmt.Errorf("%s: %w", hookName(call.Point, hook), err)
	case result.Veto != "":
		return progress{}, fmt.Errorf("%s: only a Should hook can veto: %s", hookName(call.Point, hook), result.Veto)
	case result.NotYet != "":
		return progress{phase: Waiting, message: string(call.Point) + " hook: " + result.NotYet, polled: true}, nil
	}
	return progress{}, nil
}

func (p *pass) trackHookJobs(ctx context.Context, namespace string) error {
	p.inventory.EditSummary(func(s *inventory.Summary) {
		if !slices.Contains(s.HookNamespaces, namespace) {
			s.HookNamespaces = append(slices.Clip(s.HookNamespaces), namespace)
		}
	})
	return p.flush(ctx)
}

// hookKey tells a hook from the node's others, and a Job from an earlier version of itself.
func hookKey(point hooks.Point, i int, hook hooks.Hook) string {
	key := string(point) + "/" + strconv.Itoa(i)
	if maker, ok := model.Trait[model.ObjectHook](hook); ok {
		if job, err := maker.Object(); err == nil {
			key += "/" + object.Digest(object.Fingerprint(job))
		}
	}
	return key
}

func hookName(point hooks.Point, hook hooks.Hook) string {
	if named, ok := model.Trait[fmt.Stringer](hook); ok {
		return string(point) + " hook (" + named.String() + ")"
	}
	return string(point) + " hook"
}
