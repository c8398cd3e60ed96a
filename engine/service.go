package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/walk"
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
	backers := p.index.backers(n.ID.Namespace, selector)
	switches := !maps.Equal(selector, object.ServiceSelector(d.live))
	if len(backers) == 0 || !switches && (!changesPorts(d.body, d.live) || !slices.ContainsFunc(backers, p.beingRecreated)) {
		return progress{}, nil
	}
	p.awaitPeers(n)
	result, err := p.checkBackers(ctx, backers, selector)
	if err != nil || !result.stops() {
		p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Switching = m.Switching || err == nil })
		return result, err
	}
	// With no pods it has no traffic to lose, and the new ones may need it to find each other.
	if pods, err := handover.Selected(ctx, p.cluster, d.live); err != nil || len(pods) == 0 && len(object.ServiceSelector(d.live)) > 0 {
		return progress{}, err
	}
	return result, p.addPorts(ctx, n)
}

func (p *pass) beingRecreated(v *model.Vertex) bool {
	member, _ := p.inventory.Member(v.ID)
	rehearsed := p.nodes[v.Index].rehearsed
	return member.Handover != nil || rehearsed != nil && rehearsed.facts().planned == Recreate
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

func samePort(a, b *unstructured.Unstructured) bool {
	protocol := func(port *unstructured.Unstructured) string { return cmp.Or(object.String(port, "protocol"), "TCP") }
	return object.Int(a, "port") == object.Int(b, "port") && protocol(a) == protocol(b)
}

// changesPorts tells whether body takes a port away, or leads one elsewhere.
func changesPorts(body, live *unstructured.Unstructured) bool {
	target := func(port *unstructured.Unstructured) string {
		return fmt.Sprint(cmp.Or(port.Object["targetPort"], port.Object["port"]))
	}
	return slices.ContainsFunc(object.Items(live, "spec", "ports"), func(have *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(object.Items(body, "spec", "ports"), func(want *unstructured.Unstructured) bool {
			return samePort(have, want) && target(have) == target(want)
		})
	})
}

// addPorts opens new ports at once, since the coming pods may need them to get
// ready. If the server refuses them beside the old ones, they come with the switch.
func (p *pass) addPorts(ctx context.Context, n *node) error {
	d := n.decision
	if !p.owns(n, d.live) || d.action != Update {
		return nil
	}
	p.memory.cache.Saw(n.ID, nil)
	live, err := p.cluster.Edit(ctx, d.live, func(u *unstructured.Unstructured) {
		have := object.Items(u, "spec", "ports")
		ports, _ := object.Get(u, "spec", "ports").([]any)
		for _, want := range object.Items(d.body, "spec", "ports") {
			if !slices.ContainsFunc(have, func(port *unstructured.Unstructured) bool {
				return samePort(port, want) || object.String(port, "name") == object.String(want, "name")
			}) {
				ports = append(ports, want.DeepCopy().Object)
				object.Set(u, ports, "spec", "ports")
			}
		}
		// A lone port needs no name, and one of several does.
		for _, want := range object.Items(d.body, "spec", "ports") {
			if len(have) == 1 && len(ports) > 1 && samePort(have[0], want) && have[0].Object["name"] == nil {
				have[0].Object["name"] = want.Object["name"]
			}
		}
	})
	if cluster.Refused(err) {
		return nil
	}
	if err == nil && live != d.live {
		p.view.Expire(n.ID, time.Now())
	}
	return err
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
		if managed && !f.left && slices.ContainsFunc(old, func(pod labels.Set) bool { return object.Selects(have, pod) }) &&
			!maps.Equal(have, object.ServiceSelector(cmp.Or(f.desired, p.graph.ByID[f.Object].Desired))) {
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
