package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
)

// remove is the step of an object that is absent, or has left the graph.
func (p *pass) remove(ctx context.Context, n *node) (progress, error) {
	if n.leaving && p.opts.NoPrune && !p.destroying {
		n.decision = decision{action: Keep, reason: "it has left the graph, but pruning is off"}
		return p.keep(ctx, n, nil, stayListed)
	}
	live, err := p.observeLeaving(ctx, n)
	if err != nil {
		return progress{}, fmt.Errorf("reading: %w", err)
	}
	n.share(func(f *facts) { f.live = live })
	n.decision = decision{action: None, live: live, changed: true}
	switch {
	case live == nil:
		n.decision.reason = "already gone"
		return p.gone(ctx, n)
	case p.takenAway(n, live):
		n.decision.reason = takenAwayBy + ownerOf(live)
		return p.keep(ctx, n, live, letGo)
	case object.Terminating(live):
		n.decision.action, n.decision.reason = Delete, terminating(live)
		if p.rehearsal {
			return done(""), nil
		}
		if p.driver == applying { // Of a Reconcile's passes, only the one that asked has deleted it.
			n.share(func(f *facts) { f.Action = Delete })
		}
		return waiting(terminating(live), walk.Nothing), p.releaseJob(ctx, n, live)
	}
	stay, err := p.decideRemoval(ctx, n, live)
	switch {
	case err != nil:
		return progress{}, err
	case n.decision.action != Delete:
		return p.keep(ctx, n, live, stay)
	case p.rehearsal:
		n.share(func(f *facts) { f.planned = Delete })
		return done(""), nil
	}
	return p.delete(ctx, n, live)
}

// observeLeaving finds an object under any served version, since the recorded one may be gone.
func (p *pass) observeLeaving(ctx context.Context, n *node) (*unstructured.Unstructured, error) {
	live, err := p.view.Confirmed(ctx, n.GVK, n.ID)
	if err != nil || live != nil {
		return live, err
	}
	if _, err := p.writer.RESTMapper().RESTMapping(n.ID.GroupKind(), n.GVK.Version); err == nil && object.BuiltIn(n.ID.GroupKind()) {
		return nil, nil
	}
	mappings, err := p.writer.RESTMapper().RESTMappings(n.ID.GroupKind())
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	for _, mapping := range mappings {
		if mapping.GroupVersionKind != n.GVK {
			if live, err = p.view.Read(ctx, mapping.GroupVersionKind, n.ID); err != nil || live != nil {
				break
			}
		}
	}
	return live, err
}

func (p *pass) decideRemoval(ctx context.Context, n *node, live *unstructured.Unstructured) (stay stay, err error) {
	d := n.decision
	d.action, d.reason = Delete, "its state is absent"
	if n.leaving {
		if d.reason, stay, err = p.retain(ctx, n, live); err != nil || d.reason != "" {
			n.decision.action, n.decision.reason = Keep, d.reason
			return stay, err
		}
		if d.reason = "it has left the graph"; p.destroying {
			d.reason = "the graph is destroyed"
		}
	} else if label := object.Label(live, object.PartOfLabel); label != "" && label != p.setID {
		if err := p.mayAdopt(n, live); err != nil {
			return stay, err
		}
	}
	if d, err = p.askShould(ctx, n, d); d.vetoed && n.leaving {
		d.action = Keep
	}
	if err == nil && d.action == Delete && p.rehearsal {
		warnOfClaims(n, live)
		if err := p.warnOfOtherGraphs(ctx, n); err != nil {
			return stay, err
		}
		err = p.cluster.DryRun().Delete(ctx, live, cluster.Propagation(n.ID.GroupKind()))
		if cluster.Refused(err) && p.mayBeAllowedLater(n) {
			d.unchecked, err = "the server refuses for now, but this run first makes changes that may matter: "+err.Error(), nil
		}
		d, err = p.excuse(n, d, "delete", err)
	}
	n.decision = d
	return stayListed, err
}

// mayBeAllowedLater tells whether the run changes a policy or a right, or deletes something else, before n.
func (p *pass) mayBeAllowedLater(n *node) bool {
	for _, each := range []*pass{p.main, p} {
		for i := 0; each != nil && i < len(each.nodes); i++ {
			other, kind := each.nodes[i], each.nodes[i].ID.GroupKind()
			earlier := each != p || other.Rank > n.Rank
			if planned := other.facts().planned; earlier && (planned == Delete || planned.writes() && (object.IsAdmission(kind) || object.IsRBAC(kind))) {
				return true
			}
		}
	}
	return false
}

func (p *pass) delete(ctx context.Context, n *node, live *unstructured.Unstructured) (progress, error) {
	if result, err := p.clear(ctx, n); result.stops() || err != nil {
		return result, err
	}
	if result, err := p.before(ctx, n); result.stops() || err != nil {
		return result, err
	}
	if n.ID == p.homeID() {
		// The record of where they are goes with the namespace.
		if err := p.deleteHookJobs(ctx); err != nil {
			return progress{}, err
		}
	}
	if len(p.inventory.Change(n.scope()).Owed) > 0 || n.ID == p.homeID() {
		if err := p.flush(ctx); err != nil {
			return progress{}, err
		}
	}
	p.memory.cache.Saw(n.ID, nil)
	// Whose it is, and whether to keep it, was read from this very version.
	if err := p.cluster.DeleteUnchanged(ctx, live, cluster.Propagation(n.ID.GroupKind())); err != nil {
		if cluster.Transient(err) {
			n.attempted = Delete
		}
		return progress{}, p.refusal(n, "delete", err)
	}
	p.did(n, Delete)
	p.view.Expire(n.ID, time.Now())
	p.walker.Wake(n.at)
	return waiting("deleting", walk.Nothing), nil
}

// gone finishes a node whose object no longer exists.
func (p *pass) gone(ctx context.Context, n *node) (progress, error) {
	if p.rehearsal {
		return done(""), nil
	}
	if n.attempted != "" {
		p.did(n, n.attempted)
	}
	if n.ID == p.homeID() {
		p.inventory.Vanished()
	}
	if result, err := p.finishHandover(ctx, n); result.stops() || err != nil {
		return result, err
	}
	// What was owed for an object's arrival is void once it is gone.
	change := p.inventory.Change(n.scope())
	change.Owed = slices.DeleteFunc(slices.Clone(change.Owed), func(point hooks.Point) bool { return point != hooks.AfterDelete })
	p.inventory.SetChange(n.scope(), change)
	if result, err := p.after(ctx, n, nil); result.stops() || err != nil {
		return result, err
	}
	p.inventory.Drop(n.ID)
	if n.leaving {
		p.memory.forget(n)
	}
	return done(""), nil
}

// keep finishes a node whose object stays.
func (p *pass) keep(ctx context.Context, n *node, live *unstructured.Unstructured, stay stay) (progress, error) {
	reason := n.decision.reason
	n.share(func(f *facts) { f.Action = n.decision.action })
	if n.decision.action == Keep {
		n.staysListed = stay != letGo
		p.keeping.Lock()
		p.kept = append(p.kept, n)
		for _, id := range needs(live) {
			if other, taken := p.needed[id]; !taken || n.ID.Compare(other) < 0 {
				p.needed[id] = n.ID
			}
		}
		p.keeping.Unlock()
	}
	if n.decision.action == Keep && live != nil && !p.rehearsal {
		if err := p.spare(ctx, n, live, stay); err != nil {
			return progress{}, err
		}
	}
	if stay == forNow {
		return held(reason), nil
	}
	if stay == stayListed || p.rehearsal {
		return done(reason), nil
	}
	if member, _ := p.inventory.Member(n.ID); member.Handover != nil && object.Judge(live, object.Context{}).Status != object.Ready {
		return held(reason + "; its detached pods stay until it is ready"), nil
	}
	if result, err := p.finishHandover(ctx, n); result.stops() || err != nil {
		return result, err
	}
	p.inventory.SetChange(n.scope(), inventory.Change{})
	p.inventory.Drop(n.ID)
	p.memory.forget(n)
	return done(reason), nil
}
