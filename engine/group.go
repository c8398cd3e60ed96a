package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// shareAnswerFor is how long a group's "not yet" stands for all its members.
const shareAnswerFor = 90 * time.Millisecond

// hookAnswer is the last outcome of a group's BeforeChange hooks that stopped a member.
type hookAnswer struct {
	result progress
	failed bool
	at     time.Time
}

// groupError is the failure of a group's hook, in the member that ran it.
type groupError struct {
	error
	group *node
}

func (e *groupError) Unwrap() error { return e.error }

// beforeGroups runs the BeforeChange hooks of the node's groups, once for all their members.
func (p *pass) beforeGroups(ctx context.Context, n *node) (progress, error) {
	for _, v := range n.Within {
		if n.decision.changed && n.decision.want != nil && len(v.Hooks) > 0 && !p.opts.SkipHooks {
			if result, err := p.beforeGroup(ctx, p.nodes[v.Index], n); result.stops() || err != nil {
				return result, err
			}
		}
	}
	return progress{}, nil
}

func (p *pass) beforeGroup(ctx context.Context, group, member *node) (progress, error) {
	group.hooking.Lock()
	defer group.hooking.Unlock()
	switch last := group.lastHook; {
	case last.failed:
		return progress{phase: Skipped, message: "because of " + group.Label()}, nil
	case last.result.stops() && (p.driver == reconciling || time.Since(last.at) < shareAnswerFor):
		return last.result, nil
	}
	p.beginGroup(group, member)
	result, err := p.runHooks(ctx, group, []hooks.Point{hooks.BeforeChange}, nil, nil)
	group.lastHook = hookAnswer{result, err != nil && !cluster.Transient(err) && !aborts(err), time.Now()}
	switch {
	case group.lastHook.failed:
		return result, &groupError{err, group}
	case !result.stops() && err == nil:
		p.owe(group, []hooks.Point{hooks.AfterChange})
		if !p.covers(group) && len(group.Hooks[hooks.AfterChange]) > 0 {
			member.warn("the afterChange hooks of " + group.Label() + " wait for a run that has all its members")
		}
	}
	return result, err
}

// beginGroup is begin for a group. Members that are built during the run are
// not part of its target, so each is recorded as it comes, and one that comes
// again with another object makes a new change.
func (p *pass) beginGroup(group, member *node) {
	if group.built == nil {
		group.built = &desired{fingerprint: p.groupFingerprint(group)}
	}
	p.begin(group, group.built.target(), p.installs(group))
	if isStatic(member.Vertex) {
		return
	}
	change, target := p.inventory.Change(group.scope()), member.decision.want.target()
	if earlier, ok := change.Built[member.scope()]; ok && earlier != target {
		change.Token, change.Passed, change.Built = newToken(), nil, nil
	}
	built := map[string]string{}
	maps.Copy(built, change.Built)
	built[member.scope()] = target
	change.Built = built
	p.inventory.SetChange(group.scope(), change)
}

func (p *pass) groupFingerprint(group *node) string {
	var parts []string
	for _, member := range group.Members {
		if !member.IsRef && member.State != resource.Absent {
			parts = append(parts, p.static(member).fingerprint)
		}
	}
	slices.Sort(parts)
	return object.Digest(parts...)
}

// installs tells whether none of the objects that the group manages existed when the run began.
func (p *pass) installs(group *node) bool {
	return !slices.ContainsFunc(group.Members, func(v *model.Vertex) bool {
		n := p.nodes[v.Index]
		if n.rehearsed != nil {
			n = n.rehearsed
		}
		return n.managed() && !n.is(object.Namespace) && n.decision.action != Create && !n.facts().left
	})
}

// stepGroup runs once the members are ready, and pays what their changes owe.
func (p *pass) stepGroup(ctx context.Context, n *node) (progress, error) {
	if p.rehearsal {
		return done(""), nil
	}
	for _, member := range n.Members {
		// Members that are refused or held back release their dependents all the same.
		if f := p.nodes[member.Index].facts(); f.Phase == Failed || f.Phase == Skipped || p.nodes[member.Index].refused() {
			return progress{phase: Skipped, message: "because of " + member.Label(), release: walk.Ready}, nil
		}
	}
	if p.opts.SkipHooks {
		return done(""), nil
	}
	n.hooking.Lock()
	defer n.hooking.Unlock()
	if result, err := p.runHooks(ctx, n, p.inventory.Change(n.scope()).Owed, nil, nil); result.stops() || err != nil {
		return result, err
	}
	return done(""), nil
}

// closeChanges ends the changes of the groups that are through, and forgets
// those of nodes that are gone. A group's stays open while a member has not
// been written, such as a Service that waits to switch, or that would count as a new one.
func (p *pass) closeChanges(complete bool) {
	open := map[string]bool{}
	for _, n := range p.nodes {
		open[n.scope()] = true
		if n.IsGroup && p.covers(n) && n.facts().settled() &&
			!slices.ContainsFunc(n.Members, func(v *model.Vertex) bool { return p.nodes[v.Index].facts().owing }) {
			p.inventory.SetChange(n.scope(), inventory.Change{})
		}
	}
	if !complete || p.selected != nil || len(p.inventory.Scopes()) == 0 {
		return
	}
	for _, m := range p.inventory.Members() {
		open[object.Key(m.ID)] = true
	}
	for _, scope := range p.inventory.Scopes() {
		if !open[scope] {
			p.inventory.SetChange(scope, inventory.Change{})
		}
	}
}
