package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Pause is a wait for the proxies to hear of a change to endpoints. Its start is stored, so it survives a restart.
type Pause struct {
	Inventory *inventory.Inventory
	// ID is the object that the wait is known by.
	ID   resource.ID
	Time time.Duration
	Now  func() time.Time
}

// Await begins the wait if it has not begun, and passes once it is over. It does not count against the node's timeout.
func (p Pause) Await(ctx context.Context, w *cluster.Writer, message string) (stage.Progress, error) {
	if p.Time == 0 {
		return stage.Progress{}, nil
	}
	now, start := p.Now(), p.Inventory.Drains().Start(p.ID)
	// A start in the future was recorded by another clock.
	if start.IsZero() || start.After(now) {
		start = now
		p.Inventory.Drains().Begin(p.ID, start)
	}
	left := p.Time - now.Sub(start)
	if left <= 0 {
		return stage.Progress{}, nil
	}
	return stage.Progress{Phase: stage.Waiting, Message: message, Patient: true, WakeIn: left}, p.Inventory.Flush(ctx, w)
}

// End drops the record of the wait.
func (p Pause) End() { p.Inventory.Drains().End(p.ID) }

// Drain takes pods out of their Services some time before the engine stops them.
type Drain struct {
	// Of is the handover whose pods they are.
	Of *Handover
	Pause
	// Warn is told when the pods cannot be drained, and are stopped all the same.
	Warn func(string)
	// Prepare, if set, is called before the first edit of a pod or its controller.
	Prepare func(context.Context, *cluster.Writer) error
}

// Stage returns the stage that passes once the old pods have been out of every Service
// for the drain time. With a workload, the pods of that are among the old ones too.
func (d Drain) Stage(workload *unstructured.Unstructured) stage.Stage {
	return stage.Stage{
		Name: fmt.Sprintf("drain: keep the old pods out of every Service for %s", d.Time),
		Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			running := d.writing(w)
			old, err := running.Of.Old(ctx, workload)
			if err != nil {
				return d.unlessRefused(stage.Progress{}, err)
			}
			return d.unlessRefused(running.drain(ctx, old))
		},
	}
}

// writing returns the drain with the Writer of the stage that is running.
func (d Drain) writing(w *cluster.Writer) Drain {
	d.Of = d.Of.writing(w)
	return d
}

// unlessRefused goes on without a drain where RBAC, a policy or the version of Kubernetes allows none.
func (d Drain) unlessRefused(progress stage.Progress, err error) (stage.Progress, error) {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || errors.Is(err, errNoGates) {
		d.Warn("its pods are stopped with no drain: " + err.Error())
		return stage.Progress{}, nil
	}
	return progress, err
}

// drain passes once the pods that serve have been out of every Service for the drain time.
func (d Drain) drain(ctx context.Context, old OldPods) (stage.Progress, error) {
	if d.Time == 0 || len(old.Serving()) == 0 {
		return stage.Progress{}, nil
	}
	// A Service that has just left the pods, or that they have left, still counts for the wait.
	hasServices, podLabels := false, LabelsOf(old.Pods)
	services, err := d.Of.client.ListWhere(ctx, Services, d.Of.id.Namespace, func(service *unstructured.Unstructured) bool {
		hasServices = hasServices || CarriesTraffic(service)
		return SelectsAny(service, podLabels)
	})
	if err != nil {
		return stage.Progress{}, err
	}
	pods := slices.DeleteFunc(slices.Clone(old.Pods), func(pod *unstructured.Unstructured) bool {
		return gated(pod) || !traffic.NeedsDrain(pod, d.Time, services)
	})
	if !hasServices || len(pods) == 0 {
		return stage.Progress{}, nil
	}
	if progress, err := d.takeOut(ctx, old.controllers, pods, services); progress.Stops() || err != nil {
		d.End()
		return progress, err
	}
	listed, err := d.anyListed(ctx, pods)
	if listed || err != nil {
		d.End()
		return stage.WaitOn(Slices, "taking the old pods out of their Services"), err
	}
	return d.Await(ctx, d.Of.client, fmt.Sprintf("draining the old pods for %s", d.Time))
}

// CarriesTraffic tells a Service that selects pods from one that does not, or that a handover has made for itself.
func CarriesTraffic(service *unstructured.Unstructured) bool {
	return len(object.ServiceSelector(service)) > 0 && object.Label(service, object.DetachedLabel) == ""
}

// LabelsOf returns the labels of each pod, or of each controller's pods.
func LabelsOf(pods []*unstructured.Unstructured) (sets []labels.Set) {
	for _, u := range pods {
		sets = append(sets, object.PodLabels(u))
	}
	return sets
}

// SelectsAny tells whether a Service carries traffic to pods with one of these sets of labels.
func SelectsAny(service *unstructured.Unstructured, pods []labels.Set) bool {
	return slices.ContainsFunc(pods, func(pod labels.Set) bool {
		return traffic.MaySelect(service, pod) && CarriesTraffic(service) && object.Selects(object.ServiceSelector(service), pod)
	})
}

// takeOut changes the labels by which Services still select the pods.
func (d Drain) takeOut(ctx context.Context, controllers, pods, services []*unstructured.Unstructured) (stage.Progress, error) {
	unselected := func(pod *unstructured.Unstructured) labels.Set {
		return traffic.Unselected(pod.GetLabels(), services, "draining-"+d.Of.mark)
	}
	selected := slices.DeleteFunc(slices.Clone(pods), func(pod *unstructured.Unstructured) bool {
		// A StatefulSet puts its own labels back, so a pod is taken out only once.
		return labels.Equals(unselected(pod), pod.GetLabels()) || object.Label(pod, object.DrainingLabel) != "" && restoresLabels(pod)
	})
	if len(selected) == 0 {
		return stage.Progress{}, nil
	}
	if d.Prepare != nil {
		if err := d.Prepare(ctx, d.Of.client); err != nil {
			return stage.Progress{}, err
		}
	}
	for _, controller := range controllers {
		frozen, err := d.Of.client.Edit(ctx, controller, freeze)
		if err != nil {
			return stage.Progress{}, err
		}
		if kind := object.IDOf(frozen).GroupKind(); (kind == object.ReplicaSet || kind == object.DaemonSet) && lostGate(frozen) {
			return stage.Progress{}, errNoGates
		}
		if !observed(frozen) {
			return stage.WaitOn(frozen.GroupVersionKind(), "taking the old pods out of their Services"), nil
		}
	}
	for _, pod := range selected {
		draining := labels.Merge(d.Of.marked(unselected(pod)), labels.Set{object.DrainingLabel: d.Of.mark})
		if err := d.Of.client.Relabel(ctx, pod, draining); err != nil {
			return stage.Progress{}, err
		}
	}
	return stage.Progress{Phase: stage.Waiting, Message: "taking the old pods out of their Services", Again: true}, nil
}

func restoresLabels(pod *unstructured.Unstructured) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	return controller != nil && controller.Kind == object.StatefulSet.Kind
}

// freeze keeps a controller from replacing a pod that it loses with one that would serve. A StatefulSet
// cannot, since the pod keeps its name. Without its fingerprint, a workload that is wanted again is applied again.
func freeze(controller *unstructured.Unstructured) {
	switch object.IDOf(controller).GroupKind() {
	case object.StatefulSet:
		return
	case object.Deployment:
		object.Set(controller, true, "spec", "paused")
	case object.DaemonSet:
		object.Set(controller, "OnDelete", "spec", "updateStrategy", "type")
		addGate(object.Template(controller))
	default:
		addGate(object.Template(controller))
	}
	unstructured.RemoveNestedField(controller.Object, "metadata", "annotations", object.FingerprintAnnotation)
}

// anyListed tells whether an EndpointSlice of a Service that carries traffic still has one of the pods, and is going to drop it.
func (d Drain) anyListed(ctx context.Context, pods []*unstructured.Unstructured) (bool, error) {
	leaving := map[string]bool{}
	for _, pod := range pods {
		leaving[string(pod.GetUID())] = object.Label(pod, object.DrainingLabel) == "" || !restoresLabels(pod) || object.Label(pod, podNameLabel) != pod.GetName()
	}
	listing, err := d.Of.client.ListWhere(ctx, Slices, d.Of.id.Namespace, func(slice *unstructured.Unstructured) bool {
		carriesTraffic := object.Label(slice, managedByLabel) == sliceController && object.Label(slice, object.DetachedLabel) == ""
		return carriesTraffic && slices.ContainsFunc(object.Items(slice, "endpoints"), func(endpoint *unstructured.Unstructured) bool {
			return leaving[object.String(endpoint, "targetRef", "uid")]
		})
	})
	return len(listing) > 0, err
}

// podNameLabel is the label that a StatefulSet puts back on a pod that it still controls.
const podNameLabel = "statefulset.kubernetes.io/pod-name"

// StopDraining returns the stage that deletes the pods which an earlier visit has
// taken out of their Services, and the pods that a frozen controller has made in their place.
// workload returns the workload as it is when the stage runs.
func (d Drain) StopDraining(workload func() *unstructured.Unstructured) stage.Stage {
	return stage.Stage{
		Name: "delete the pods that are draining", Effects: []cluster.Effect{d.Of.stopsPods()},
		Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			running := d.writing(w)
			if progress, err := running.stopDraining(ctx); progress.Stops() || err != nil {
				return progress, err
			}
			if kind := d.Of.id.GroupKind(); kind == object.Deployment {
				return running.dropFrozenRevisions(ctx, workload())
			} else if kind != object.ReplicaSet {
				return stage.Progress{}, nil
			}
			// A ReplicaSet never replaces a pod by itself.
			if !observed(workload()) {
				return stage.Wait("its controller has not yet seen the change"), nil
			}
			old, err := running.Of.Old(ctx, workload())
			for _, pod := range old.Pods {
				if err == nil && gated(pod) {
					err = w.Delete(ctx, pod, metav1.DeletePropagationBackground)
				}
			}
			return stage.Progress{}, err
		},
	}
}

// dropFrozenRevisions deletes a Deployment's ReplicaSets whose pods could never run, so that no rollback comes to one.
func (d Drain) dropFrozenRevisions(ctx context.Context, deployment *unstructured.Unstructured) (stage.Progress, error) {
	sets, err := d.Of.list(ctx, ReplicaSets, object.Selector(deployment, "spec", "selector"))
	for _, set := range sets {
		if !metav1.IsControlledBy(set, deployment) || !gated(object.Template(set)) {
			continue
		}
		old, err := d.Of.Old(ctx, set)
		if err != nil {
			return stage.Progress{}, err
		}
		if len(old.Serving()) > 0 {
			return stage.WaitOn(Pods, "replacing the pods of ReplicaSet "+set.GetName()+", which were about to be drained"), nil
		}
		if err := d.Of.client.Delete(ctx, set, metav1.DeletePropagationBackground); err != nil {
			return stage.Progress{}, err
		}
	}
	return stage.Progress{}, err
}

func (d Drain) stopDraining(ctx context.Context) (stage.Progress, error) {
	pods, err := d.Of.list(ctx, Pods, labels.Set{object.DrainingLabel: d.Of.mark}.AsSelector())
	if err != nil || len(pods) == 0 {
		return stage.Progress{}, err
	}
	return d.stopAfterDrain(ctx, pods)
}

// stopAfterDrain deletes pods whose controller cannot replace them while they exist, once they are drained.
func (d Drain) stopAfterDrain(ctx context.Context, pods []*unstructured.Unstructured) (stage.Progress, error) {
	active := slices.DeleteFunc(slices.Clone(pods), object.Terminating)
	if progress, err := d.unlessRefused(d.drain(ctx, OldPods{Pods: active})); progress.Stops() || err != nil {
		return progress, err
	}
	for _, pod := range active {
		if err := d.Of.client.DeleteUnchanged(ctx, pod, metav1.DeletePropagationBackground); err != nil {
			return stage.Progress{}, err
		}
	}
	d.End()
	return stage.WaitOn(Pods, "stopping pod "+pods[0].GetName()+Holdup(ctx, d.Of.client.Reader, pods...)), nil
}
