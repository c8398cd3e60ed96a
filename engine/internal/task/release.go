package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// releaser holds a workload's old pods until no Service needs them, whatever is about to stop them.
type releaser struct {
	*visit
	handover *handover.Handover
	// workload is the object whose own pods go too, or nil if only detached pods do.
	workload *unstructured.Unstructured
}

// stages lists the wait for the Services, and the drain. scene is nil if it is not known yet.
func (r releaser) stages(scene *traffic.Scene) (await, drain []stage.Stage) {
	await = []stage.Stage{{Name: "wait until no Service needs the old pods", Run: r.await}}
	hasServices := scene == nil || len(scene.Services) > 0
	if r.node.Drain > 0 && hasServices {
		drain = []stage.Stage{r.drainer().Stage(r.workload)}
	}
	return await, drain
}

// drainer records a handover before a workload that is being removed loses control of its pods, so that any later run cleans them up.
func (r releaser) drainer() handover.Drain {
	d := r.drain(r.handover)
	if r.workload == nil || r.member.Handover != nil {
		return d
	}
	d.Prepare = func(ctx context.Context, w *cluster.Writer) error {
		if !r.listed {
			r.env.Inventory.Enlist(inventory.Member{ID: r.node.ID, Version: r.node.GVK.Version})
		}
		r.env.Inventory.Handovers().Begin(r.node.ID, inventory.Handover{Kind: resource.Replace, From: r.workload.GetUID(), Selector: handover.SelectorOf(r.workload)})
		return r.env.Inventory.Flush(ctx, w)
	}
	return d
}

func (r releaser) await(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
	progress, err := r.awaitServices(ctx, w)
	if progress.Stops() {
		r.pause().End()
	}
	if apierrors.IsForbidden(err) && r.workload != nil {
		r.node.Warn("it is deleted without a look at its Services: " + err.Error())
		return stage.Progress{}, nil
	}
	return progress, err
}

func (r releaser) awaitServices(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
	found, err := r.handover.Old(ctx, r.workload)
	if err != nil {
		return stage.Progress{}, err
	}
	services, nodes, err := r.servicesAround(ctx, w, found)
	if err != nil {
		return stage.Progress{}, err
	}
	for _, live := range services {
		node, inGraph := nodes[live.GetName()]
		if inGraph && r.wasSwitchedBack(node, live) {
			return stage.Progress{}, fmt.Errorf("someone has changed the selector of %s since it was switched, and it misses the new pods: apply again to switch it", node.ID)
		}
		var progress stage.Progress
		switch selector := object.ServiceSelector(live); {
		case slices.ContainsFunc(found.Serving(), func(pod *unstructured.Unstructured) bool { return object.Selects(selector, pod.GetLabels()) }):
			progress, err = r.awaitService(ctx, live, node, found)
		case len(found.Pods) > 0 && r.hasSuccessor(selector):
			progress, err = r.awaitEndpoints(ctx, live)
		}
		if progress.Stops() || err != nil {
			return progress, err
		}
	}
	return stage.Progress{}, nil
}

// servicesAround returns the Services that may select the old or the new pods, and by name the nodes of those that the graph manages.
func (r releaser) servicesAround(ctx context.Context, w *cluster.Writer, old handover.OldPods) ([]*unstructured.Unstructured, map[string]Snapshot, error) {
	pods := append(handover.LabelsOf(old.Pods), object.PodLabels(r.current))
	isNear := func(service *unstructured.Unstructured) bool {
		return service != nil && slices.ContainsFunc(pods, func(pod labels.Set) bool { return traffic.MaySelect(service, pod) })
	}
	nodes := map[string]Snapshot{}
	read := func(service *model.Vertex) {
		if s := r.peers.Now(service); s.Managed() && !s.Decision.Excluded {
			nodes[service.ID.Name] = s
		}
	}
	// The nodes are read first: a switch that they tell of is then in the list.
	for _, service := range r.env.Traffic.Services[r.node.ID.Namespace] {
		if d := r.peers.Planned(service).Decision; d.Want == nil || d.Want.Unknown || isNear(d.Want.Content()) || isNear(d.Live) {
			read(service)
		}
	}
	services, err := w.ListWhere(ctx, handover.Services, r.node.ID.Namespace, func(live *unstructured.Unstructured) bool {
		return (nodes[live.GetName()].Settings != nil || isNear(live)) && handover.CarriesTraffic(live)
	})
	for _, live := range services {
		// Someone else has turned it to these pods since the plan.
		if service := r.env.ByID[object.IDOf(live)]; service != nil && !service.IsRef && service.State != resource.Absent && nodes[live.GetName()].Settings == nil {
			read(service)
		}
	}
	return services, nodes, err
}

// hasSuccessor tells whether a selector finds the pods of the node's own replacement.
func (r releaser) hasSuccessor(selector labels.Set) bool {
	pods := labels.Merge(object.PodLabels(r.current), labels.Set{object.HashLabel: selector[object.HashLabel]})
	return r.Want != nil && object.Size(r.current) > 0 && object.Selects(selector, pods)
}

// wasSwitchedBack tells whether a Service that this run has seen select the replacement's pods no longer does.
func (r releaser) wasSwitchedBack(service Snapshot, live *unstructured.Unstructured) bool {
	return service.Phase == stage.Ready && r.hasSuccessor(traffic.Selector(service.Live)) && !r.hasSuccessor(traffic.Selector(live))
}

func (r releaser) awaitEndpoints(ctx context.Context, live *unstructured.Unstructured) (stage.Progress, error) {
	if listed, err := handover.Listed(ctx, r.reader, live); err != nil || !listed {
		return stage.WaitOn(handover.Slices, "the endpoints of Service "+live.GetName()+" do not list the new pods yet"), err
	}
	return stage.Progress{}, nil
}

// awaitService passes once a Service that selects the old pods can do without them. node is the zero Snapshot if the graph does not manage the Service.
func (r releaser) awaitService(ctx context.Context, live *unstructured.Unstructured, node Snapshot, old handover.OldPods) (stage.Progress, error) {
	var awaited []*model.Vertex
	if node.Settings == nil {
		// A route may be about to leave a Service that is not the graph's any more.
		awaited = r.env.Traffic.Routes[r.node.ID.Namespace]
	} else if stillToSwitch(node, live) {
		if node.Phase.Finished() {
			return stage.Hold("the old pods stay, because " + node.Label() + " has not switched"), nil
		}
		return stage.WaitForPeers("the old pods stay until " + node.Label() + " has switched"), nil
	}
	if progress := awaitNodes(r.peers, awaited, "the old pods stay"); progress.Stops() {
		return progress, nil
	}
	isPinnedToOld := object.Label(live, object.PinLabel) != ""
	if !isPinnedToOld && r.hasSuccessor(object.ServiceSelector(live)) && traffic.Reaches(live, r.current) {
		return r.awaitEndpoints(ctx, live)
	}
	successors := r.successors(live)
	if progress := awaitNodes(r.peers, successors, "the old pods stay"); progress.Stops() {
		return progress, nil
	}
	pods, err := handover.Selected(ctx, r.reader, live)
	if err != nil {
		return stage.Progress{}, err
	}
	hasOthers := slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool {
		return object.PodServes(pod) && !slices.ContainsFunc(old.Pods, func(old *unstructured.Unstructured) bool { return old.GetUID() == pod.GetUID() })
	})
	switch hasPods := func(v *model.Vertex) bool { return wantsPods(r.peers.Now(v)) }; {
	case hasOthers:
		return r.awaitEndpoints(ctx, live)
	case r.env.Traffic.SelectsCustom(live.GetNamespace(), traffic.Selector(live)):
		return stage.WaitOn(handover.Pods, "the old pods stay until Service "+live.GetName()+" has other ready pods"), nil
	case slices.ContainsFunc(successors, hasPods), node.Settings != nil && slices.ContainsFunc(r.declaredSuccessors(node, live), hasPods):
		return stage.Hold("the old pods stay, because Service " + live.GetName() + " has no other ready pods"), nil
	case node.Settings == nil && r.mayNotBeDeleted(object.IDOf(live)):
		return stage.Hold("the old pods stay, because Service " + live.GetName() + " may not be deleted, and has no other ready pods"), nil
	case node.Settings == nil && r.env.Foreseen.missed(live):
		reason := "the old pods stay, because Service " + live.GetName() + " has come to select them since the plan, and has no other ready pods"
		r.node.Warn(reason + ": change its selector, or apply again to let it lose them")
		return stage.Hold(reason), nil
	}
	return stage.Progress{}, nil // The plan has said that the Service loses its pods.
}

// mayNotBeDeleted tells a Service whose deletion the plan has refused. The verdicts rest on its being gone.
func (r releaser) mayNotBeDeleted(service resource.ID) bool {
	if v := r.env.ByID[service]; v != nil && v.State == resource.Absent {
		return r.peers.Planned(v).Err != nil
	}
	return r.peers.PlannedLeaving(service).Err != nil
}

// successors are the graph's other workloads that a Service selects.
func (r releaser) successors(service *unstructured.Unstructured) []*model.Vertex {
	return slices.DeleteFunc(Selected(r.env, r.peers, service), func(v *model.Vertex) bool { return v.ID == r.node.ID })
}

// declaredSuccessors are the workloads that a Service would select, if its selector were as the graph declares it.
func (r releaser) declaredSuccessors(node Snapshot, live *unstructured.Unstructured) []*model.Vertex {
	declared := cmp.Or(node.Want.Content(), node.Desired)
	if !traffic.ChangesSelector(declared, live) {
		return nil
	}
	return Selected(r.env, r.peers, declared)
}

func wantsPods(workload Snapshot) bool {
	return !workload.Decision.Excluded && workload.Live != nil && object.Size(workload.Live) > 0
}

// awaitNodes passes once each workload among the nodes serves, and each other node is ready. what begins its messages.
func awaitNodes(peers Peers, nodes []*model.Vertex, what string) stage.Progress {
	for _, v := range nodes {
		s := peers.Now(v)
		through := s.Phase == stage.Ready && !s.Decision.Vetoed
		if object.Serves(v.ID.GroupKind()) {
			through = s.Serving
		}
		switch {
		case through || s.Decision.Excluded:
		case s.Phase.Finished():
			return stage.Hold(what + ", because " + v.Label() + " is not ready")
		default:
			return stage.WaitForPeers(what + " until " + v.Label() + " is ready")
		}
	}
	return stage.Progress{}
}

// stillToSwitch tells whether a Service's node wants another selector than live has, or other ports, or may yet turn out to.
func stillToSwitch(service Snapshot, live *unstructured.Unstructured) bool {
	if service.Want == nil && service.Build != nil && !service.Phase.Finished() {
		return true
	}
	want := cmp.Or(service.Want.Content(), service.Desired).DeepCopy()
	for _, pointer := range service.Ignored {
		pointer.Carry(want, live)
	}
	// Once the node is ready, any other port is someone else's.
	portsAreSettled := service.Phase == stage.Ready && !service.Decision.Vetoed
	return traffic.ChangesSelector(want, live) || !portsAreSettled && traffic.ChangesPorts(want, live)
}
