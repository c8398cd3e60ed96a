package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

func samePort(a, b *unstructured.Unstructured) bool {
	protocol := func(port *unstructured.Unstructured) string { return cmp.Or(object.String(port, "protocol"), "TCP") }
	return object.Int(a, "port") == object.Int(b, "port") && protocol(a) == protocol(b)
}

func targetOf(port *unstructured.Unstructured) string {
	return fmt.Sprint(cmp.Or(port.Object["targetPort"], port.Object["port"]))
}

// retargets tells whether body leads one of the live ports elsewhere.
func retargets(body, live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.Items(live, "spec", "ports"), func(have *unstructured.Unstructured) bool {
		return slices.ContainsFunc(object.Items(body, "spec", "ports"), func(want *unstructured.Unstructured) bool {
			return samePort(have, want) && targetOf(have) != targetOf(want)
		})
	})
}

// changesPorts tells whether body takes a port away, or leads one elsewhere.
func changesPorts(body, live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.Items(live, "spec", "ports"), func(have *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(object.Items(body, "spec", "ports"), func(want *unstructured.Unstructured) bool {
			return samePort(have, want) && targetOf(have) == targetOf(want)
		})
	})
}

// widened returns a selector for both the old and the new pods of a workload that
// is updated in place, whose rollout removes the old ones before all the new ones
// are ready. That is the workload's own selector, if it finds no other pods. Else it is nil.
func (p *pass) widened(ctx context.Context, d decision, backers []*model.Vertex, served []*unstructured.Unstructured) (labels.Set, error) {
	rehearsed := p.nodes[backers[0].Index].rehearsed
	if len(backers) > 1 || len(served) == 0 || p.beingRecreated(backers[0]) || rehearsed.decision.live == nil {
		return nil, nil
	}
	have, want := object.ServiceSelector(d.live), object.ServiceSelector(d.body)
	wider := labels.Set(object.Strings(rehearsed.decision.live, "spec", "selector", "matchLabels"))
	if object.Selects(have, object.PodLabels(rehearsed.facts().desired)) ||
		slices.ContainsFunc(served, func(pod *unstructured.Unstructured) bool { return !object.Selects(wider, pod.GetLabels()) }) {
		return nil, nil
	}
	pods, err := p.cluster.List(ctx, handover.Pods, d.live.GetNamespace(), client.MatchingLabels(wider))
	if err != nil || slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool {
		return !object.Terminating(pod) && !object.Selects(have, pod.GetLabels()) && !object.Selects(want, pod.GetLabels())
	}) {
		return nil, err
	}
	return wider, nil
}

// awaitWidening holds an update that changes a workload's pod labels until the
// Services that it would empty have had their turn, unless they may be waiting for it.
func (p *pass) awaitWidening(n *node) progress {
	old, coming := object.PodLabels(n.decision.live), object.PodLabels(n.decision.body)
	if n.decision.action != Update || labels.Equals(old, coming) {
		return progress{}
	}
	p.awaitPeers(n)
	for _, v := range p.index.services[n.ID.Namespace] {
		service := p.nodes[v.Index]
		have, f := object.ServiceSelector(service.rehearsed.decision.live), service.facts()
		independent := !slices.ContainsFunc(v.Edges, func(e model.Edge) bool { return !slices.Contains(n.Edges, e) })
		if independent && object.Selects(have, old) && !object.Selects(have, coming) && !f.finished() && f.released[walk.Ready].IsZero() {
			return progress{phase: Waiting, message: "waiting for " + v.Label() + " to select both its old and its new pods", patient: true}
		}
	}
	return progress{}
}

// meanwhile edits a Service that waits for its switch. It gets the wider
// selector, if any, and its new ports, which the coming pods may need to get
// ready. If the server refuses those beside the old ones, they come with the switch.
func (p *pass) meanwhile(ctx context.Context, n *node, wider labels.Set) error {
	d := n.decision
	if !p.owns(n, d.live) || d.action != Update {
		return nil
	}
	p.memory.cache.Saw(n.ID, nil)
	live, err := p.cluster.Edit(ctx, d.live, func(u *unstructured.Unstructured) {
		if wider != nil {
			object.SetServiceSelector(u, wider)
		}
	})
	if err != nil {
		return err
	}
	live, err = p.cluster.Edit(ctx, live, func(u *unstructured.Unstructured) {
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
	if live != d.live {
		p.view.Expire(n.ID, time.Now())
	}
	if cluster.Refused(err) {
		return nil
	}
	return err
}
