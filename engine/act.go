package engine

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
)

// act carries out the node's decision, and returns the object as written. A
// progress that stops means that the write is not made, or not complete, yet.
func (p *pass) act(ctx context.Context, n *node) (live *unstructured.Unstructured, result progress, err error) {
	d := n.decision
	if d.resumed {
		return p.resume(ctx, n)
	}
	n.share(func(f *facts) { f.owing = true })
	if result, err = p.clear(ctx, n); result.stops() || err != nil {
		return nil, result, err
	}
	p.enlist(n, d.live, d.action == Create)
	if result, err = p.beforeGroups(ctx, n); result.stops() || err != nil {
		return nil, result, err
	}
	if result, err = p.holdSwitch(ctx, n); result.stops() || err != nil {
		return nil, result, err
	}
	if result = p.awaitWidening(n); result.stops() {
		return nil, result, nil
	}
	if result, err = p.before(ctx, n); result.stops() || err != nil {
		return nil, result, err
	}
	if d.action == Recreate {
		return p.recreate(ctx, n)
	}
	if d.action == Create {
		p.prepareJob(n, d.body)
	}
	if err := p.flush(ctx); err != nil {
		return nil, progress{}, err
	}
	live, err = p.write(n, func() (*unstructured.Unstructured, error) { return p.apply(ctx, d) })
	return live, progress{}, err
}

// clear checks that the decision may be carried out at all.
func (p *pass) clear(ctx context.Context, n *node) (progress, error) {
	d := n.decision
	if result := p.checkHeldBack(n, d.changed); result.stops() {
		return result, nil
	}
	if p.approved != nil && d.action.destroys() && p.approved[n.ID].Action != d.action {
		return progress{}, fmt.Errorf("it needs a %s, which was not in the approved plan: plan again", d.action)
	}
	// Hooks must not start in a run that is about to start over.
	return progress{}, p.guard(ctx)
}

// apply makes an in-place change, or a create if there is no live object.
func (p *pass) apply(ctx context.Context, d decision) (live *unstructured.Unstructured, err error) {
	if live = d.live; live == nil {
		return p.cluster.Apply(ctx, d.body, nil)
	}
	if d.mend {
		if live, err = p.cluster.Update(ctx, d.after, live); err != nil {
			return nil, err
		}
	}
	if managed := fields.Takeover(live, d.takeOver); managed != nil {
		live, err = p.cluster.Edit(ctx, live, func(u *unstructured.Unstructured) { object.Set(u, managed, "metadata", "managedFields") })
		if err != nil {
			return nil, err
		}
	}
	return p.cluster.Apply(ctx, d.body, live)
}

// write makes the write of the node's decision, and takes note of its outcome.
func (p *pass) write(n *node, send func() (*unstructured.Unstructured, error)) (*unstructured.Unstructured, error) {
	d, asked := n.decision, time.Now()
	p.memory.cache.Saw(n.ID, nil)
	live, err := send()
	if err != nil {
		// A conflict may be with this very write, which client-go sends again after a Retry-After.
		if cluster.Transient(err) {
			n.attempted = d.action
		}
		return nil, p.refusal(n, string(d.action), err)
	}
	p.view.Put(n.ID, live, asked)
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.FromSecret = d.want.hidden })
	p.memory.remember(n, finding{basis: basis(d.want, live), inSync: true})
	n.share(func(f *facts) { f.live = live })
	if d.resumed && p.driver == reconciling {
		d.action = Create // The pass that deleted the old object has reported the recreate.
	}
	p.did(n, d.action)
	return live, nil
}

// did records an action. The first one stands: a later repair is part of it.
func (p *pass) did(n *node, action Action) {
	n.attempted, n.since = "", time.Now()
	n.share(func(f *facts) {
		if f.Action == None || action.destroys() {
			f.Action = action
		}
		f.written, f.owing = n.since, false
	})
}
