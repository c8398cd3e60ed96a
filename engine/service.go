package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// holdSwitch keeps a live Service on its pods until those that it would select
// are all ready. That is a wait, not an edge: the workload may well depend on
// the Service, which counts as ready meanwhile.
func (p *pass) holdSwitch(ctx context.Context, n *node) (progress, error) {
	d := n.decision
	if !n.is(object.Service) || d.live == nil {
		return progress{}, nil
	}
	selector := object.ServiceSelector(d.body)
	backers := p.backers(n.ID.Namespace, selector)
	switches := !maps.Equal(selector, object.ServiceSelector(d.live)) ||
		changesPorts(d.body, d.live) && slices.ContainsFunc(backers, p.beingRecreated) ||
		retargets(d.body, d.live) && slices.ContainsFunc(backers, p.rollingOut)
	if len(backers) == 0 || !switches {
		return progress{}, nil
	}
	p.awaitPeers(n)
	result, err := p.checkBackers(ctx, backers, selector)
	if err != nil || !result.stops() {
		p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Switching = m.Switching || err == nil })
		return result, err
	}
	// With no pods it has no traffic to lose, and the new ones may need it to find each other.
	pods, err := handover.Selected(ctx, p.cluster, d.live)
	if pods = slices.DeleteFunc(pods, object.Terminating); err != nil || len(pods) == 0 && len(object.ServiceSelector(d.live)) > 0 {
		return progress{}, err
	}
	wider, err := p.widened(ctx, d, backers, pods)
	if err != nil {
		return progress{}, err
	}
	return result, p.meanwhile(ctx, n, wider)
}

// backers are the workloads whose pods a selector would find, or might, if their labels are yet to be built.
func (p *pass) backers(namespace string, selector labels.Set) []*model.Vertex {
	return slices.DeleteFunc(slices.Clone(p.index.workloads[namespace]), func(v *model.Vertex) bool {
		workload, n := v.Desired, p.nodes[v.Index]
		if f := n.facts(); v.Build != nil || len(v.Hooks[hooks.Mutate]) > 0 {
			if workload = f.desired; workload == nil && f.finished() {
				workload = f.live
			}
			if workload == nil && n.rehearsed != nil && !n.rehearsed.facts().gaps {
				workload = n.rehearsed.facts().desired
			}
		}
		return workload != nil && !object.Selects(selector, object.PodLabels(workload))
	})
}

func (p *pass) beingRecreated(v *model.Vertex) bool {
	member, _ := p.inventory.Member(v.ID)
	rehearsed := p.nodes[v.Index].rehearsed
	return member.Handover != nil || rehearsed != nil && rehearsed.facts().planned == Recreate
}

// rollingOut tells whether this run or an earlier one has set out to replace a workload's pods in place.
func (p *pass) rollingOut(v *model.Vertex) bool {
	rehearsed := p.nodes[v.Index].rehearsed
	return rehearsed != nil && rehearsed.facts().rolling
}

func (p *pass) checkBackers(ctx context.Context, backers []*model.Vertex, selector labels.Set) (progress, error) {
	for _, v := range backers {
		backer := p.nodes[v.Index]
		f := backer.facts()
		switch serving := f.serving && object.Selects(selector, object.PodLabels(f.live)); {
		case f.left:
		case !serving && f.settled():
			return held("not switched, because " + v.Label() + " has no ready pods for the new selector"), nil
		case !serving && f.finished():
			return progress{phase: Skipped, message: "not switched, because of " + v.Label(), release: walk.Ready}, nil
		case !serving:
			return progress{phase: Waiting, message: "switches once " + v.Label() + " is ready", release: walk.Ready, patient: true}, nil
		default:
			// It may have been a while, or only a cache's word.
			live, err := p.cluster.Get(ctx, v.GVK, v.ID)
			if err != nil {
				return progress{}, err
			}
			state := object.Readiness{}
			if live != nil && live.GetUID() == f.live.GetUID() {
				if state, err = p.judge(ctx, backer, live); err != nil {
					return progress{}, err
				}
			}
			if state.Status != object.Ready {
				return progress{phase: Waiting, message: "switches once " + v.Label() + " is ready again", release: walk.Ready, polled: true}, nil
			}
		}
	}
	return progress{}, nil
}

// finishSwitch waits until a switched Service's endpoints have followed, so that the old pods may go.
func (p *pass) finishSwitch(ctx context.Context, n *node, live *unstructured.Unstructured) (progress, error) {
	if member, _ := p.inventory.Member(n.ID); !member.Switching {
		return progress{}, nil
	}
	if listed, err := handover.Listed(ctx, p.cluster, live); err != nil || !listed {
		return handingOver(handover.Wait{Reason: "its endpoints do not list the new pods yet", On: handover.Slices}, walk.Ready), err
	}
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Switching = false })
	return progress{}, nil
}

// awaitServices holds a handover's clean-up while a Service may still send traffic only to the old pods.
func (p *pass) awaitServices(ctx context.Context, n *node, h *handover.Handover) (progress, error) {
	if !object.Serves(n.ID.GroupKind()) {
		return progress{}, nil
	}
	p.awaitPeers(n)
	old, err := h.OldPods(ctx)
	if err != nil || len(old) == 0 {
		return progress{}, err
	}
	// What the nodes report is read first: a switch that they tell of is then in the list.
	reports := map[string]facts{}
	for _, v := range p.index.services[n.ID.Namespace] {
		if service := p.nodes[v.Index]; service.managed() {
			reports[v.ID.Name] = service.facts()
		}
	}
	services, err := p.cluster.List(ctx, handover.Services, n.ID.Namespace)
	if err != nil {
		return progress{}, err
	}
	for _, live := range services {
		have := object.ServiceSelector(live)
		f, managed := reports[live.GetName()]
		if managed && !f.left && slices.ContainsFunc(old, func(pod labels.Set) bool { return object.Selects(have, pod) }) && p.stillToSwitch(f, live) {
			if f.finished() {
				return held("the old pods stay, because " + f.Node + " has not switched"), nil
			}
			return progress{phase: Waiting, message: "the old pods stay until " + f.Node + " has switched", patient: true}, nil
		}
		if object.Label(live, object.DetachedLabel) == "" && object.Selects(have, object.PodLabels(n.facts().live)) {
			if listed, err := handover.Listed(ctx, p.cluster, live); err != nil || !listed {
				return handingOver(handover.Wait{Reason: "the endpoints of Service " + live.GetName() + " do not list the new pods yet", On: handover.Slices}, walk.Nothing), err
			}
		}
	}
	return progress{}, nil
}

// stillToSwitch tells whether a Service's node wants another selector than live has, or other ports.
func (p *pass) stillToSwitch(service facts, live *unstructured.Unstructured) bool {
	v := p.graph.ByID[service.Object]
	want := cmp.Or(service.desired, v.Desired).DeepCopy()
	for _, pointer := range v.Ignored {
		pointer.Carry(want, live)
	}
	// Once the node is ready, any other port is someone else's.
	return !maps.Equal(object.ServiceSelector(live), object.ServiceSelector(want)) || service.Phase != Ready && changesPorts(want, live)
}
