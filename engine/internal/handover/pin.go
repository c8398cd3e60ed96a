package handover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Mark is the value of the labels that the handovers of an object put on pods, ReplicaSets and Services.
func Mark(setID string, id resource.ID) string {
	return object.Digest(setID, id.Group, id.Kind, id.Namespace, id.Name)
}

// CurrentHash returns the pod-template-hash of a Deployment's ReplicaSet that has the most ready pods, or "" if it has none.
func CurrentHash(ctx context.Context, r *cluster.Reader, deployment *unstructured.Unstructured) (string, error) {
	selector := client.MatchingLabelsSelector{Selector: object.Selector(deployment, "spec", "selector")}
	sets, err := r.List(ctx, ReplicaSets, deployment.GetNamespace(), selector)
	var best *unstructured.Unstructured
	for _, set := range sets {
		better := object.Int(set, "status", "readyReplicas") > object.Int(best, "status", "readyReplicas")
		if better && metav1.IsControlledBy(set, deployment) {
			best = set
		}
	}
	return object.PodLabels(best)[object.HashLabel], err
}

// Router has the stages by which a workload decides which of its pods its Services select.
type Router struct {
	// Of is the workload's handover.
	Of *Handover
}

// noPods is the pod-template-hash to which a Service that has no pods is pinned.
const noPods = "none"

// servingHash returns the pod-template-hash of the pods that a Service can best rely on, or "" if those are of no Deployment.
// After a failed attempt they are not the pods of the live Deployment.
func (r Router) servingHash(ctx context.Context, reader *cluster.Reader, service *unstructured.Unstructured) (best string, _ error) {
	pods, err := Selected(ctx, reader, service)
	if len(pods) == 0 {
		return noPods, err
	}
	hasHash := func(pod *unstructured.Unstructured) bool { return object.Label(pod, object.HashLabel) != "" }
	hasPorts := func(pod *unstructured.Unstructured) bool { return traffic.DeclaresTargets(pod, service) }
	// The pods of a workload that the run removes may go at any moment.
	isOwn := func(pod *unstructured.Unstructured) bool {
		return strings.HasPrefix(pod.GetGenerateName(), r.Of.id.Name+"-"+object.Label(pod, object.HashLabel))
	}
	// After a failed gate, the pods that may have traffic are those of the detached ReplicaSets.
	var trusted []*unstructured.Unstructured
	if r.Of.Rejected {
		if trusted, err = r.Of.listMarked(ctx, ReplicaSets); err != nil {
			return "", err
		}
	}
	isTrusted := func(pod *unstructured.Unstructured) bool {
		return slices.ContainsFunc(trusted, func(set *unstructured.Unstructured) bool { return !IsUntested(set) && metav1.IsControlledBy(pod, set) })
	}
	for _, isBetter := range []func(*unstructured.Unstructured) bool{object.PodServes, hasHash, isTrusted, hasPorts, isOwn} {
		if slices.ContainsFunc(pods, isBetter) {
			pods = slices.DeleteFunc(pods, func(pod *unstructured.Unstructured) bool { return !isBetter(pod) })
		}
	}
	counts := map[string]int{}
	for _, pod := range pods {
		hash := object.Label(pod, object.HashLabel)
		if counts[hash]++; counts[hash] > counts[best] {
			best = hash
		}
	}
	return best, err
}

// Pin returns the stage that has Services select only the pods that serve them now.
// A Service that an earlier handover has pinned stays as it is.
func (r Router) Pin(services []resource.ID) stage.Stage {
	return r.routing("pin %s to the old pods", services, func(ctx context.Context, w *cluster.Writer, service *unstructured.Unstructured) (stage.Progress, error) {
		if object.Label(service, object.PinLabel) != r.Of.mark {
			hash, err := r.servingHash(ctx, w.Reader, service)
			if hash == "" || err != nil {
				return stage.Progress{}, err
			}
			if err := r.setPin(ctx, w, service, hash); err != nil {
				return stage.Progress{}, err
			}
		}
		// EndpointSlices copy their Service's labels, which shows when their controller has seen the pin.
		found, err := slicesOf(ctx, w.Reader, service)
		if err != nil || slices.ContainsFunc(found, func(slice *unstructured.Unstructured) bool { return object.Label(slice, object.PinLabel) != r.Of.mark }) {
			return stage.WaitOn(Slices, "pinning Service "+service.GetName()), err
		}
		return stage.Progress{}, nil
	})
}

// Repin returns the stage that switches the pinned Services to the pods of the replacement.
func (r Router) Repin(replacement func() *unstructured.Unstructured, services []resource.ID) stage.Stage {
	return r.routing("switch %s to the new pods", services, func(ctx context.Context, w *cluster.Writer, service *unstructured.Unstructured) (stage.Progress, error) {
		if object.Label(service, object.PinLabel) != r.Of.mark {
			return stage.Progress{}, nil
		}
		hash, err := CurrentHash(ctx, w.Reader, replacement())
		if hash == "" || err != nil {
			return stage.Progress{}, err
		}
		return stage.Progress{}, r.setPin(ctx, w, service, hash)
	})
}

// Unpin returns the stage that gives Services their own selectors back, once the old pods are gone.
func (r Router) Unpin(services []resource.ID) stage.Stage {
	return r.routing("unpin %s", services, func(ctx context.Context, w *cluster.Writer, service *unstructured.Unstructured) (stage.Progress, error) {
		if object.Label(service, object.PinLabel) != r.Of.mark {
			return stage.Progress{}, nil
		}
		_, err := w.Edit(ctx, service, func(u *unstructured.Unstructured) {
			unstructured.RemoveNestedField(u.Object, "spec", "selector", object.HashLabel)
			unstructured.RemoveNestedField(u.Object, "metadata", "labels", object.PinLabel)
		})
		return stage.Progress{}, err
	})
}

func (r Router) setPin(ctx context.Context, w *cluster.Writer, service *unstructured.Unstructured, hash string) error {
	_, err := w.Edit(ctx, service, func(u *unstructured.Unstructured) { SetPin(u, r.Of.mark, hash) })
	return err
}

// SetPin has a Service select only the pods of one ReplicaSet, on behalf of the handover with that mark.
func SetPin(service *unstructured.Unstructured, mark, hash string) {
	object.Set(service, hash, "spec", "selector", object.HashLabel)
	object.Set(service, mark, "metadata", "labels", object.PinLabel)
}

// routing returns a stage that does something to each of the Services that exists. name has a %s for their names.
func (Router) routing(name string, services []resource.ID, each func(context.Context, *cluster.Writer, *unstructured.Unstructured) (stage.Progress, error)) stage.Stage {
	var s stage.Stage
	var names []string
	for _, id := range services {
		names, s.Effects = append(names, id.Name), append(s.Effects, cluster.Effect{Kind: cluster.Route, Object: id})
		s.Name = fmt.Sprintf(name, "Service "+strings.Join(names, ", "))
	}
	s.Run = func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		for _, id := range services {
			service, err := w.Get(ctx, Services, id)
			if err != nil {
				return stage.Progress{}, err
			}
			if service == nil {
				continue
			}
			if progress, err := each(ctx, w, service); progress.Stops() || err != nil {
				return progress, err
			}
		}
		return stage.Progress{}, nil
	}
	return s
}

// Widen returns the stage that has Services select both the old and the new pods of a workload that is updated in place.
func (r Router) Widen(selectors map[resource.ID]labels.Set, coming labels.Set) stage.Stage {
	services := slices.SortedFunc(maps.Keys(selectors), resource.ID.Compare)
	return r.routing("have %s select old and new pods alike", services, func(ctx context.Context, w *cluster.Writer, service *unstructured.Unstructured) (stage.Progress, error) {
		if !object.Selects(object.ServiceSelector(service), coming) {
			widened, err := w.Edit(ctx, service, func(u *unstructured.Unstructured) { object.SetServiceSelector(u, selectors[object.IDOf(service)]) })
			if err != nil {
				return stage.Progress{}, err
			}
			service = widened
		}
		if listed, err := Listed(ctx, w.Reader, service); err != nil || !listed {
			return stage.WaitOn(Slices, "widening Service "+service.GetName()), err
		}
		return stage.Progress{}, nil
	})
}
