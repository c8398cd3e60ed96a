package handover

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// prepareOverlap decides which detached ReplicaSets the new Deployment may
// adopt. One with its very template becomes its current one, which restarts
// nothing and is how going back works with no spare capacity, unless a rival would be quicker. Any other it
// would scale down before its own pods are ready, so that one gets another value for a
// label by which it would be found. Its pods keep their labels.
func (h *Handover) prepareOverlap(ctx context.Context, body *unstructured.Unstructured) error {
	sets, err := h.listMarked(ctx, ReplicaSets)
	if err != nil {
		return err
	}
	defaulted, err := h.client.DryRun().Create(ctx, body)
	if err != nil {
		return err
	}
	selector := object.Selector(body, "spec", "selector")
	serves := func(set *unstructured.Unstructured) bool { return object.Int(set, "status", "readyReplicas") > 0 }
	hasRival := func(set *unstructured.Unstructured) bool {
		return slices.ContainsFunc(h.Rivals, func(rival labels.Selector) bool { return rival.Matches(object.PodLabels(set)) })
	}
	for _, set := range sets {
		switch {
		case object.Terminating(set):
		case sameTemplate(set, defaulted) && !hasRival(set):
			err = h.client.Relabel(ctx, set, h.marked(object.PodLabels(set)))
		case !serves(set) && slices.ContainsFunc(sets, serves):
			// An old revision, or a replacement that never got ready and still takes up quota.
			err = h.client.DeleteUnchanged(ctx, set, metav1.DeletePropagationForeground)
		default:
			err = h.client.Relabel(ctx, set, h.hiddenFromRivals(h.hiddenFrom(selector, set.GetLabels())))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dropRejected deletes the ReplicaSets of attempts that did not pass their gate, since a Service that switches
// to the next attempt would select their pods too. One that gets traffic all the same stays, to be drained with the old pods.
func (h *Handover) dropRejected(ctx context.Context) (stage.Progress, error) {
	if !h.Rejected {
		return stage.Progress{}, nil
	}
	sets, err := h.listMarked(ctx, ReplicaSets)
	if err != nil {
		return stage.Progress{}, err
	}
	sets = slices.DeleteFunc(sets, func(set *unstructured.Unstructured) bool { return !IsUntested(set) })
	podLabels := LabelsOf(sets)
	services, err := h.client.ListWhere(ctx, Services, h.id.Namespace, func(service *unstructured.Unstructured) bool { return SelectsAny(service, podLabels) })
	getsTraffic := func(set *unstructured.Unstructured) bool {
		return object.Size(set) > 0 && slices.ContainsFunc(services, func(service *unstructured.Unstructured) bool {
			return object.Selects(object.ServiceSelector(service), object.PodLabels(set))
		})
	}
	if err != nil {
		return stage.Progress{}, err
	}
	var wait stage.Progress
	for _, set := range slices.DeleteFunc(sets, getsTraffic) {
		wait = stage.WaitOn(ReplicaSets, "removing the pods that did not pass their beforeSwitch hooks"+Holdup(ctx, h.client.Reader, set))
		if !object.Terminating(set) {
			if err := h.client.DeleteUnchanged(ctx, set, metav1.DeletePropagationForeground); err != nil {
				return stage.Progress{}, err
			}
		}
	}
	return wait, nil
}

// IsUntested tells a detached ReplicaSet whose pods have not passed their gate.
func IsUntested(set *unstructured.Unstructured) bool {
	return object.Label(set, object.UntestedLabel) != ""
}

func sameTemplate(set, deployment *unstructured.Unstructured) bool {
	template := object.Template(set).DeepCopy()
	unstructured.RemoveNestedField(template.Object, "metadata", "labels", object.HashLabel)
	if len(template.GetLabels()) == 0 {
		template.SetLabels(nil)
	}
	return reflect.DeepEqual(template.Object, object.Template(deployment).Object)
}

// HideFrom returns the stage that keeps a Deployment which is about to be created from adopting the ReplicaSets with these marks.
func HideFrom(deployment *unstructured.Unstructured, marks []string) stage.Stage {
	return stage.Stage{Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		for _, mark := range marks {
			h := &Handover{client: w, id: object.IDOf(deployment), mark: mark}
			sets, err := h.listMarked(ctx, ReplicaSets)
			if err != nil {
				return stage.Progress{}, err
			}
			for _, set := range sets {
				if metav1.GetControllerOfNoCopy(set) != nil {
					continue
				}
				if err := w.Relabel(ctx, set, h.hiddenFrom(object.Selector(deployment, "spec", "selector"), set.GetLabels())); err != nil {
					return stage.Progress{}, err
				}
			}
		}
		return stage.Progress{}, nil
	}}
}

// hiddenFromRivals returns the labels of an overlap's ReplicaSet, changed so that no rival finds it.
func (h *Handover) hiddenFromRivals(own labels.Set) labels.Set {
	for _, rival := range h.Rivals {
		if h.Kind == resource.Overlap {
			own = h.hiddenFrom(rival, own)
		}
	}
	return own
}

// hiddenFrom returns a ReplicaSet's labels with the mark, and changed in one key if
// selector would still match them. A key stays where it can, since a policy may require it.
func (h *Handover) hiddenFrom(selector labels.Selector, own labels.Set) labels.Set {
	set := h.marked(own)
	requirements, _ := selector.Requirements()
	if !selector.Matches(set) || len(requirements) == 0 {
		return set
	}
	switch first := requirements[0]; first.Operator() {
	case selection.Exists:
		delete(set, first.Key())
	case selection.NotIn:
		set[first.Key()] = first.ValuesUnsorted()[0]
	default:
		set[first.Key()] = h.mark
	}
	return set
}

// CheckRelabelling tries, by dry run, the labels that an overlap gives a Deployment's ReplicaSets once that is deleted.
func (h *Handover) CheckRelabelling(ctx context.Context, old, replacement *unstructured.Unstructured) error {
	if h.Kind != resource.Overlap || h.id.GroupKind() != object.Deployment {
		return nil
	}
	sets, err := h.list(ctx, ReplicaSets, object.Selector(old, "spec", "selector"))
	if err != nil {
		return apierror.IgnoreForbidden(err)
	}
	for _, set := range sets {
		if metav1.IsControlledBy(set, old) && object.Size(set) > 0 {
			return h.client.Relabel(ctx, set, h.hiddenFrom(object.Selector(replacement, "spec", "selector"), set.GetLabels()))
		}
	}
	return nil
}
