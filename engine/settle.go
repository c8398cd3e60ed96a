package engine

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/internal/object"
)

// settle judges an object that needs no more writing, and finishes the node if it is ready.
func (p *pass) settle(ctx context.Context, n *node, live *unstructured.Unstructured) (progress, error) {
	if live == nil {
		if n.decision.vetoed || n.NoWait {
			return held(n.decision.reason), nil
		}
		return waiting("it does not exist", walk.Nothing), nil
	}
	if err := p.disownIfSafer(ctx, n, live); err != nil {
		return progress{}, fmt.Errorf("removing its owner reference: %w", err)
	}
	p.enlist(n, live, false)
	p.noteControl(n, live)
	p.awaitJob(n, live)
	state, err := p.judge(ctx, n, live)
	if err != nil {
		return progress{}, err
	}
	if n.is(object.Job) && n.decision.action.writes() {
		// A Job that was over when it was written has not been through tendJob.
		if _, err := p.tendJob(ctx, n, live, n.decision.want); err != nil {
			return progress{}, err
		}
	}
	if n.is(object.StatefulSet) && n.managed() && !n.decision.vetoed && n.heldBackBy == nil {
		member, _ := p.inventory.Member(n.ID)
		wait, err := handover.Unstick(ctx, p.cluster, live, member.Handover != nil && member.Handover.From != live.GetUID())
		if err != nil && (member.Handover != nil || !apierrors.IsForbidden(err)) {
			return progress{}, fmt.Errorf("replacing a stuck pod: %w", err)
		}
		if wait.Reason != "" && !n.NoWait {
			return handingOver(wait, walk.Present), nil
		} else if wait.Reason != "" {
			state = object.Readiness{Reason: wait.Reason}
		}
	}
	present := walk.Present
	if n.is(object.CRD) {
		present = walk.Nothing // Its kind is of no use until it is established.
	}
	switch {
	case n.NoWait && state.Status != object.Ready:
		state = object.Readiness{Status: object.Held, Reason: "not waited for: " + state.Reason}
	case state.Status == object.Failed:
		if err := p.explain(ctx, n, true); err != nil {
			return progress{}, err
		}
		return progress{}, errors.New(state.Reason + n.trouble)
	case state.Status == object.Waiting:
		result := waiting(state.Reason, present)
		if n.is(object.StatefulSet) && object.Int(live, "status", "updatedReplicas") < object.Int(live, "status", "replicas") {
			result.on = handover.Pods // A pod can get stuck with no change to the status.
		}
		return result, nil
	}
	return p.finish(ctx, n, live, state)
}

// finish does what follows readiness: hooks, and the end of a switch or a handover.
func (p *pass) finish(ctx context.Context, n *node, live *unstructured.Unstructured, state object.Readiness) (progress, error) {
	serving := state.Status == object.Ready
	if serving && !n.facts().serving {
		n.share(func(f *facts) { f.serving = true })
		p.wakePeers(n)
	}
	if serving || n.NoWait {
		if result, err := p.after(ctx, n, live); result.stops() || err != nil {
			result.release = walk.Present
			return result, err
		}
	}
	if !serving {
		return held(state.Reason), nil
	}
	if result, err := p.finishSwitch(ctx, n, live); result.stops() || err != nil {
		return result, err
	}
	if result, err := p.finishHandover(ctx, n); result.stops() || err != nil {
		result.release = walk.Ready
		return result, err
	}
	if n.decision.vetoed {
		return done(n.decision.reason), nil
	}
	return done(state.Reason), nil
}

// judge applies the node's own rules of readiness, or else the kind's.
func (p *pass) judge(ctx context.Context, n *node, live *unstructured.Unstructured) (object.Readiness, error) {
	if object.Terminating(live) {
		return object.Readiness{Reason: terminating(live)}, nil
	}
	if n.ReadyWhen != nil || n.FailWhen != nil {
		if reason := object.Unobserved(live); reason != "" {
			return object.Readiness{Reason: reason}, nil
		}
	}
	if n.FailWhen != nil {
		if failed, err := n.FailWhen(live); err != nil {
			return object.Readiness{}, fmt.Errorf("failWhen: %w", err)
		} else if failed {
			return object.Readiness{Status: object.Failed, Reason: "its failWhen holds"}, nil
		}
	}
	state, err := p.judgeByKind(ctx, n, live)
	if state.Status == object.Failed && n.FailWhen != nil {
		state.Status = object.Waiting
	}
	if err != nil || n.ReadyWhen == nil {
		return state, err
	}
	switch ready, err := n.ReadyWhen(live); {
	case err != nil:
		return state, fmt.Errorf("readyWhen: %w", err)
	case ready:
		return object.Readiness{Status: object.Ready}, nil
	case state.Status == object.Failed:
		return state, nil
	}
	return object.Readiness{Reason: "its readyWhen does not hold"}, nil
}

func (p *pass) judgeByKind(ctx context.Context, n *node, live *unstructured.Unstructured) (object.Readiness, error) {
	c := object.Context{Awaited: n.Awaited}
	var err error
	switch status, _ := live.Object["status"].(map[string]any); {
	case n.is(object.Claim) && status["phase"] != "Bound":
		c.LateBinding, err = p.bindsLate(ctx, live)
	case n.Awaited && len(status) == 0 && n.ReadyWhen == nil && !object.BuiltIn(n.ID.GroupKind()):
		c.HasStatus, err = p.kindHasStatus(ctx, live)
	}
	return object.Judge(live, c), err
}

func (p *pass) bindsLate(ctx context.Context, claim *unstructured.Unstructured) (bool, error) {
	name := object.String(claim, "spec", "storageClassName")
	if name == "" || object.String(claim, "spec", "volumeName") != "" {
		return false, nil
	}
	class, err := p.neighbour(ctx, object.Ref(object.StorageClass, "", name))
	// Without the right to know, not waiting is the side that cannot deadlock.
	return apierrors.IsForbidden(err) || object.String(class, "volumeBindingMode") == "WaitForFirstConsumer", optional(err)
}

func (p *pass) kindHasStatus(ctx context.Context, live *unstructured.Unstructured) (bool, error) {
	gvk := live.GroupVersionKind()
	p.mu.Lock()
	has, known := p.hasStatus[gvk]
	p.mu.Unlock()
	if known {
		return has, nil
	}
	has, err := p.cluster.HasStatus(ctx, live)
	if err == nil {
		p.mu.Lock()
		p.hasStatus[gvk] = has
		p.mu.Unlock()
	}
	return has, err
}
