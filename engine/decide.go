package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/verdict"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// decision is what to do about one object, and why.
type decision struct {
	action Action
	reason string
	want   *desired
	// live is what was decided on, body what to send, and after what is expected of it.
	live, body, after *unstructured.Unstructured
	// stored tells that after came from the server, with its defaults.
	stored bool
	// changed tells a change of the desired object from the repair of drift.
	changed bool
	// mend tells that a full update has to clear the way for the apply.
	mend     bool
	takeOver func(fields.Entry) bool
	// handover is set for a Recreate, and resumed if an earlier step or run deleted the old object.
	handover  *HandoverPlan
	resumed   bool
	carried   []object.Pointer
	unchecked string
	vetoed    bool
}

// decide writes nothing. It asks the server only through dry runs and reads.
func (p *pass) decide(ctx context.Context, n *node, live *unstructured.Unstructured, want *desired) (d decision, err error) {
	d = decision{action: None, want: want, live: live}
	switch {
	case n.IsRef && (live == nil || object.Terminating(live)):
		d.reason = "missing: the run waits for someone to create it"
	case live == nil || object.Terminating(live):
		d, err = p.decideMissing(ctx, n, d)
	case !n.managed():
		d.reason = "exists, and its state is " + string(n.state)
	default:
		d, err = p.decideExisting(ctx, n, d)
	}
	if err != nil || !d.action.writes() || d.resumed {
		return d, err
	}
	if n.conditionUnknown {
		d.unchecked = "whether its condition holds is known after apply"
	}
	return p.askShould(ctx, n, d)
}

func (p *pass) decideMissing(ctx context.Context, n *node, d decision) (decision, error) {
	member, _ := p.inventory.Member(n.ID)
	if member.Handover != nil && n.state != resource.Exists {
		return p.decideResume(ctx, n, d, *member.Handover)
	}
	d.action, d.reason, d.changed = Create, "missing", member.Applied != d.want.target() && !member.Arrived
	if d.live != nil {
		d.reason = terminating(d.live) + ": it is created once it is gone"
	}
	d.body = p.body(n, d.want, nil, nil)
	d.after, d.live = d.body, nil
	// A real create is its own check, and a first install has nothing to break.
	if !p.rehearsal || p.driver != planning && p.loaded == "" {
		return d, nil
	}
	if d.unchecked = p.uncheckable(n, d.want); d.unchecked != "" || p.memory.note(n).basis == d.want.key {
		return d, nil
	}
	_, err := p.cluster.DryRun().Apply(ctx, d.body, nil)
	if n.facts().live != nil && cluster.Stale(err) {
		err = nil // The name is still held by the object that is being deleted.
	}
	if err == nil {
		p.memory.remember(n, finding{basis: d.want.key})
	}
	return p.excuse(n, d, "create", err)
}

func (p *pass) decideExisting(ctx context.Context, n *node, d decision) (decision, error) {
	live, want := d.live, d.want
	adopting := !p.owns(n, live)
	if adopting {
		if err := p.mayAdopt(n, live); err != nil {
			return d, err
		}
	} else if p.inSync(n, live, want) {
		return d, nil
	}
	stored := object.Annotation(live, object.FingerprintAnnotation)
	carried, autoscaled, err := p.carried(ctx, n, want, live)
	if err != nil {
		return d, err
	}
	d.action, d.changed, d.takeOver, d.carried = Update, stored != want.fingerprint, p.takeOver(live, adopting), carried
	d.body = p.body(n, want, live, carried)
	d.after = d.body
	keepJobFinalizer(d.body, live)
	if autoscaled {
		n.warn(fmt.Sprintf("spec.replicas stays at %d, because an autoscaler sets it", object.Size(live)))
	}
	if d.unchecked = p.uncheckable(n, want); d.unchecked != "" {
		d.reason = "may change, depending on values that are known after apply"
		return d, nil
	}
	v, err := p.verdict(ctx, n, d)
	if err != nil {
		d.reason = "differs"
		return p.excuse(n, d, "update", err)
	}
	d.after, d.stored, d.mend = v.After, v.Way != verdict.Immutable, v.Way == verdict.Mend
	differs := v.Way == verdict.Immutable || len(object.Diff(live, v.After)) > 0
	if stored == "" {
		d.changed = differs
	}
	switch {
	case v.Way == verdict.Immutable || d.changed && differs && (n.RecreateOnChange || p.mendsReplicaSet(n, live)):
		return p.decideRecreate(ctx, n, d, v)
	case adopting:
		d.reason = "adopted from " + ownerOf(live)
		warnOfAdoptedSecret(n, d)
	case !differs && !d.changed && p.marked(n, live):
		p.memory.remember(n, finding{basis: basis(want, live), inSync: true})
		return decision{action: None, want: want, live: live}, nil
	case !differs:
		d.reason = "no field changes, only the graph's record of the object"
	case d.changed:
		d.reason = "the desired object changed"
	default:
		d.reason = strings.TrimSuffix("drifted, changed by "+strings.Join(culprits(live, v.After), ", "), ", changed by ")
	}
	if warnOfRollout(n, d); d.mend {
		d.reason += "; a leftover of the merge is removed"
	}
	return d, nil
}

func basis(want *desired, live *unstructured.Unstructured) string { return want.key + stamp(live) }

// inSync is the shortcut past the dry run. It says yes only when it is certain.
func (p *pass) inSync(n *node, live *unstructured.Unstructured, want *desired) bool {
	if want.unknown {
		return false
	}
	current := basis(want, live)
	if m := p.memory.note(n); m.inSync && m.basis == current {
		return p.marked(n, live)
	}
	// The fingerprint says nothing of a field that a Mutate hook has stopped adding.
	if want.key != want.fingerprint || object.Annotation(live, object.FingerprintAnnotation) != want.fingerprint || !p.marked(n, live) ||
		!fields.Intact(without(want.object, p.leftAlone(n, want, live)), live) {
		return false
	}
	p.memory.remember(n, finding{basis: current, inSync: true})
	return true
}

// verdict asks the server, unless it has accepted the very same change before.
// Only a plain apply is remembered: a delete or a full update rests on fresh evidence.
func (p *pass) verdict(ctx context.Context, n *node, d decision) (verdict.Verdict, error) {
	current := basis(d.want, d.live)
	if m := p.memory.note(n); m.verdict != nil && m.basis == current {
		return *m.verdict, nil
	}
	v, err := verdict.Reach(ctx, p.cluster, verdict.Change{Body: d.body, Live: d.live, TakeOver: d.takeOver})
	if err == nil && v.Way == verdict.Apply {
		p.memory.remember(n, finding{basis: current, verdict: &v})
	}
	return v, err
}

func culprits(live, after *unstructured.Unstructured) (managers []string) {
	for _, d := range object.Diff(live, after) {
		if manager := fields.Manager(live, d.Path); manager != "" && !slices.Contains(managers, manager) {
			managers = append(managers, manager)
		}
	}
	return managers
}

func (p *pass) allowsDataLoss(n *node) bool {
	return p.opts.AllowDataLoss || n.AllowDataLoss || n.state == resource.Absent && !n.leaving
}
