package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// step is the one path of every node under every driver: observe, decide, act,
// judge readiness. It never sleeps.
func (p *pass) step(ctx context.Context, n *node) (progress, error) {
	if !n.rereadAt.IsZero() && time.Now().After(n.rereadAt) && !n.IsGroup {
		p.view.Expire(n.ID, time.Now())
	}
	switch {
	case !p.covers(n):
		return p.look(ctx, n)
	case n.IsGroup:
		return p.stepGroup(ctx, n)
	case n.leaving:
		return p.remove(ctx, n)
	}
	if result, err := p.checkRefusal(n); result.stops() || err != nil {
		return result, err
	}
	if result, err := p.checkCondition(n); result.stops() || err != nil {
		return result, err
	}
	if n.state == resource.Absent {
		return p.remove(ctx, n)
	}

	live, want, err := p.observe(ctx, n)
	if err != nil {
		return progress{}, err
	}
	if result, err := p.tendJob(ctx, n, live, want); result.stops() || err != nil {
		return result, err
	}
	if live != nil && object.Terminating(live) && !p.rehearsal {
		return waiting(terminating(live), walk.Nothing), nil
	}
	if n.decision, err = p.decide(ctx, n, live, want); err != nil {
		return progress{}, err
	}
	if p.rehearsal {
		return p.foresee(ctx, n, live)
	}
	if n.decision.vetoed {
		n.warn(n.decision.reason)
	}
	if n.decision.action.writes() {
		var result progress
		if live, result, err = p.act(ctx, n); result.stops() || err != nil {
			return result, err
		}
	} else if n.attempted != "" && live != nil && !n.decision.vetoed && fields.Ours(live).Ours() {
		p.did(n, n.attempted) // The write went through, and only its answer was lost.
	}
	return p.settle(ctx, n, live)
}

// observe returns the live object and the desired one. A cache is believed only
// when it shows that there is nothing to do.
func (p *pass) observe(ctx context.Context, n *node) (live *unstructured.Unstructured, want *desired, err error) {
	seen, err := p.view.Get(ctx, n.GVK, n.ID)
	if err != nil {
		return nil, nil, fmt.Errorf("reading: %w", err)
	}
	if want, err = p.desire(ctx, n, seen.Object); err != nil {
		return nil, nil, err
	}
	if live = seen.Object; seen.Cached && !p.quiet(n, live, want) {
		if live, err = p.view.Read(ctx, n.GVK, n.ID); err != nil {
			return nil, nil, fmt.Errorf("reading: %w", err)
		}
		if want, err = p.desire(ctx, n, live); err != nil {
			return nil, nil, err
		}
	}
	n.share(func(f *facts) { f.live, f.desired, f.gaps = live, want.object, want.unknown })
	return live, want, nil
}

func (p *pass) quiet(n *node, live *unstructured.Unstructured, want *desired) bool {
	member, _ := p.inventory.Member(n.ID)
	busy := member.Handover != nil || member.Switching || p.inventory.Change(n.scope()).Token != "" || object.Terminating(live)
	return !busy && (!n.managed() || p.owns(n, live) && p.inSync(n, live, want))
}

func (p *pass) checkCondition(n *node) (progress, error) {
	if n.When == nil || len(n.DependsOn) == 0 {
		return progress{}, nil
	}
	switch included, err := n.When(p.values(n, &reading{})); {
	case p.rehearsal && errors.Is(err, graph.ErrUnknown):
		n.conditionUnknown = true
	case err != nil:
		return progress{}, fmt.Errorf("its condition: %w", err)
	case !included:
		n.decision = decision{action: None, reason: "its condition is false"}
		n.share(func(f *facts) { f.left = true })
		return done(n.decision.reason), nil
	}
	return progress{}, nil
}

// look is the step of a node that the run leaves out. Others may still need its values.
func (p *pass) look(ctx context.Context, n *node) (progress, error) {
	if n.IsGroup {
		return done(""), nil
	}
	seen, err := p.view.Get(ctx, n.GVK, n.ID)
	serving := seen.Object != nil && object.Judge(seen.Object, object.Context{}).Status == object.Ready
	n.share(func(f *facts) { f.live, f.serving = seen.Object, serving })
	if err != nil && cluster.Transient(err) {
		return progress{}, err
	}
	return done(""), nil
}

// foresee ends a rehearsed step with what dependents can know of the object.
func (p *pass) foresee(ctx context.Context, n *node, live *unstructured.Unstructured) (progress, error) {
	d := n.decision
	known, result := live, done("")
	if d.action.writes() {
		known = object.Content(d.after)
		if d.action == Update {
			known.SetUID(live.GetUID())
		}
	} else if live != nil {
		state, err := p.judge(ctx, n, live)
		if err != nil {
			return progress{}, err
		}
		if n.readiness = state; state.Status == object.Held {
			result = held(state.Reason)
		} else if state.Status == object.Failed && p.driver == planning {
			n.warn("an apply fails until it recovers, is changed or is deleted: " + state.Reason)
		}
	}
	n.share(func(f *facts) {
		f.live, f.planned = known, d.action
		f.rolling = object.Serves(n.ID.GroupKind()) && live != nil && (d.startsRollout() || object.HasOldPods(live))
		f.serving = !d.action.writes() && live != nil && n.readiness.Status == object.Ready
		f.unknown = !f.serving && result.phase != Held && !d.vetoed
	})
	return result, nil
}

func terminating(live *unstructured.Unstructured) string {
	if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
		return fmt.Sprintf("being deleted, and held by the finalizers %q", finalizers)
	}
	return "being deleted"
}
