package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// gate lists what an overlap's new pods have to pass, once they are ready, before they get traffic.
type gate struct{ *objectVisit }

func hasGate(env *Env, workload *model.Vertex) bool {
	return len(workload.Hooks[hooks.BeforeSwitch]) > 0 && !env.Hooks.Skip
}

func (g gate) stages() (stages []stage.Stage) {
	overlaps := g.Handover != nil && g.Handover.Kind == resource.Overlap
	if !overlaps {
		if g.duties.Replicas > 0 && g.env.autoscalers.MayScale(g.node.ID) {
			return g.whenReady([]stage.Stage{{Run: g.matchReplicas}})
		}
		return nil
	}
	record := recreator(g).record()
	calledOff := g.Action != stage.Recreate && !recreator(g).replacing() && !record.Rejected
	if calledOff || record.Trusted == g.Want.Target() {
		return nil
	}
	stages = []stage.Stage{{Run: g.matchReplicas}}
	var address string
	change := g.change()
	change.Live, change.Address = cmp.Or(g.After, g.current), &address
	if hookStages := g.env.Hooks.Gate(g.reader, change, g.now); len(hookStages) > 0 {
		stages = append(stages, stage.Stage{
			Name:    "create a Service that reaches only the new pods",
			Effects: []cluster.Effect{cluster.TemporaryObjects(object.Service, g.node.ID.Namespace)},
			Run: func(ctx context.Context, w *cluster.Writer) (progress stage.Progress, err error) {
				address, progress, err = handover.Router{Of: g.handover(record)}.Preview(ctx, w, g.current, g.ports(), g.pause())
				return progress, err
			},
		})
		stages = append(stages, hookStages...)
	}
	return g.whenReady(append(stages, stage.Do(func() { g.env.Inventory.Handovers().Trust(g.node.ID, g.Want.Target()) })))
}

// whenReady passes over the stages for a workload that was not waited for, and is not ready.
func (g gate) whenReady(stages []stage.Stage) []stage.Stage {
	for i, s := range stages {
		stages[i].Run = func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			if g.state.Status != object.Ready {
				return stage.Progress{}, nil
			}
			return s.Run(ctx, w)
		}
	}
	return stage.Releasing(schedule.Present, stages)
}

// matchReplicas gives a workload as many pods as serve now, if an HPA has scaled it down for being idle.
func (g gate) matchReplicas(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
	scalesIt := func(hpa *unstructured.Unstructured) bool {
		return object.ScaleTarget(hpa) == g.node.ID && !others(g).isSuperseded(hpa)
	}
	autoscalers, err := w.ListWhere(ctx, object.Autoscaler.WithVersion("v2"), g.node.ID.Namespace, scalesIt)
	if len(autoscalers) == 0 {
		return stage.Progress{}, apierror.IgnoreForbidden(err)
	}
	serving := g.duties.Replicas
	if g.Handover != nil {
		old, err := g.handover(recreator(g).record()).Old(ctx, nil)
		if err != nil {
			return stage.Progress{}, err
		}
		serving = g.countInService(old.Serving())
	}
	most := object.Int(autoscalers[0], "spec", "maxReplicas")
	if node := g.env.ByID[object.IDOf(autoscalers[0])]; node != nil && !node.IsRef {
		most = min(most, object.Int(node.Desired, "spec", "maxReplicas"))
	}
	needed := min(serving, most)
	if object.Size(g.current) >= needed {
		return stage.Progress{}, nil
	}
	_, err = w.Edit(ctx, g.current, func(u *unstructured.Unstructured) { object.Set(u, needed, object.Replicas...) })
	return stage.Wait(fmt.Sprintf("scaling it back to the %d replicas that serve now", needed)), err
}

// countInService counts the detached pods that a Service selects, or else all. An unfinished overlap may have left more, which never served.
func (g gate) countInService(pods []*unstructured.Unstructured) (count int64) {
	for _, pod := range pods {
		selectsIt := func(s traffic.Service) bool {
			return s.Before != nil && handover.SelectsAny(s.Before, []labels.Set{pod.GetLabels()})
		}
		if g.knownScene != nil && slices.ContainsFunc(g.knownScene.ServicesAround(pod.GetLabels()), selectsIt) {
			count++
		}
	}
	return cmp.Or(count, int64(len(pods)))
}

// ports are those of the graph's Services for the new pods, or else those of the pods themselves.
func (g gate) ports() (ports []*unstructured.Unstructured) {
	add := func(port *unstructured.Unstructured, number int64, target any) {
		protocol := cmp.Or(object.String(port, "protocol"), "TCP")
		name := fmt.Sprint(strings.ToLower(protocol), "-", number)
		if !slices.ContainsFunc(ports, func(other *unstructured.Unstructured) bool { return other.Object["name"] == name }) {
			ports = append(ports, &unstructured.Unstructured{Object: map[string]any{"name": name, "protocol": protocol, "port": number, "targetPort": target}})
		}
	}
	for _, service := range g.env.Traffic.Services[g.node.ID.Namespace] {
		if want := cmp.Or(g.peers.Planned(service).Want.Content(), service.Desired); traffic.Reaches(want, g.current) {
			for _, port := range object.Items(want, "spec", "ports") {
				add(port, object.Int(port, "port"), cmp.Or(port.Object["targetPort"], port.Object["port"]))
			}
		}
	}
	if len(ports) > 0 {
		return ports
	}
	for _, container := range object.Containers(object.Template(g.current)) {
		for _, port := range object.Items(container, "ports") {
			add(port, object.Int(port, "containerPort"), port.Object["containerPort"])
		}
	}
	if len(ports) == 0 {
		add(nil, 80, int64(80))
	}
	return ports
}
