package handover

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
)

// ReplaceAdopted returns the stage that replaces, one at a time, the pods that a
// handover has given to a StatefulSet and that its controller would never replace.
// set returns the StatefulSet as it is when the stage runs.
func (d Drain) ReplaceAdopted(set func() *unstructured.Unstructured) stage.Stage {
	return d.replacing("replace, one at a time, any pod that its controller would not", true, set)
}

// ReplaceStuck returns the stage that deletes the pods for which a StatefulSet's
// controller would wait in vain, if there are or may be any. newTemplate tells
// that live is about to get another template, which outdates all its pods.
func (d Drain) ReplaceStuck(ctx context.Context, live *unstructured.Unstructured, newTemplate bool, set func() *unstructured.Unstructured) ([]stage.Stage, error) {
	count := func(field string) int64 { return object.Int(live, "status", field) }
	unready, unfinished := count("readyReplicas") < count("replicas"), count("updatedReplicas") < count("replicas")
	unobserved := count("replicas") > 0 && !observed(live)
	// Then a pod that is ready now may yet be replaced by a pod of the abandoned template.
	overtaking := newTemplate && (unfinished || unobserved)
	outdatesAll := newTemplate || unobserved
	mayHaveStuckPod := unready && (unfinished || outdatesAll)
	if !overtaking && !mayHaveStuckPod {
		return nil, nil
	}
	pods, err := podsOf(ctx, d.Of.client.Reader, live)
	if err != nil {
		return nil, apierror.IgnoreForbidden(err)
	}
	var names []string
	for _, pod := range pods {
		if blocksRollout(pod, live) || outdatesAll && !object.PodServes(pod) {
			names = append(names, pod.GetName())
		}
	}
	name := "delete any pod that gets stuck on the unfinished earlier rollout"
	if len(names) > 0 {
		name = "delete pod " + strings.Join(names, ", ") + ", if stuck on an earlier template, since the rollout would wait for it"
	} else if !overtaking {
		return nil, nil
	}
	return []stage.Stage{d.replacing(name, false, set)}, nil
}

// replacing returns the stage of either of those. Only adopted pods serve, and are drained.
func (d Drain) replacing(name string, adopted bool, set func() *unstructured.Unstructured) stage.Stage {
	return stage.Stage{
		Name: name, Effects: []cluster.Effect{d.Of.stopsPods()},
		Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			progress, err := d.writing(w).replaceNext(ctx, adopted, set())
			if err != nil && (adopted || !apierrors.IsForbidden(err)) {
				return stage.Progress{}, fmt.Errorf("replacing a stuck pod: %w", err)
			}
			return progress, nil
		},
	}
}

func observed(set *unstructured.Unstructured) bool {
	return object.Int(set, "status", "observedGeneration") >= set.GetGeneration()
}

// ordinalOf counts a StatefulSet's pods from zero, and is negative for any other pod.
func ordinalOf(pod, set *unstructured.Unstructured) int64 {
	return object.Ordinal(pod.GetName(), set.GetName()+"-") - object.FirstOrdinal(set)
}

// podsOf returns the pods that a StatefulSet wants, by ordinal.
func podsOf(ctx context.Context, r *cluster.Reader, set *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	pods, err := r.List(ctx, Pods, set.GetNamespace(), client.MatchingLabelsSelector{Selector: object.Selector(set, "spec", "selector")})
	pods = slices.DeleteFunc(pods, func(pod *unstructured.Unstructured) bool {
		return ordinalOf(pod, set) < 0 || ordinalOf(pod, set) >= object.Size(set)
	})
	slices.SortFunc(pods, func(a, b *unstructured.Unstructured) int { return int(ordinalOf(a, set) - ordinalOf(b, set)) })
	return pods, err
}

// replaceNext deletes the next pod that the controller will never replace by itself, and waits while any is left.
func (d Drain) replaceNext(ctx context.Context, adopted bool, set *unstructured.Unstructured) (stage.Progress, error) {
	if object.String(set, "spec", "updateStrategy", "type") == "OnDelete" {
		return stage.Progress{}, nil
	}
	if adopted {
		if progress, err := d.stopDraining(ctx); progress.Stops() || err != nil {
			return progress, err
		}
	}
	pods, err := podsOf(ctx, d.Of.client.Reader, set)
	if err != nil {
		return stage.Progress{}, err
	}
	pod, left := nextToReplace(set, pods, adopted)
	switch {
	case pod == nil && left:
		return stage.WaitOn(Pods, "old pods are still to be replaced, once the others are available"), nil
	case pod == nil:
		return stage.Progress{}, nil
	case !metav1.IsControlledBy(pod, set) || object.Terminating(pod):
	case adopted && object.Size(set) > 1:
		return d.stopAfterDrain(ctx, []*unstructured.Unstructured{pod})
	default:
		// A stuck pod gets no traffic, and for a lone pod a drain would only make the gap longer.
		err = d.Of.client.DeleteUnchanged(ctx, pod, metav1.DeletePropagationBackground)
	}
	return stage.WaitOn(Pods, "replacing pod "+pod.GetName()+Holdup(ctx, d.Of.client.Reader, pod)), err
}

// nextToReplace returns the pod whose turn it is, or nil. left tells that adopted
// pods are still to be replaced later. The controller gives up at the first pod
// that does not fit, so only the lowest would come back.
func nextToReplace(set *unstructured.Unstructured, pods []*unstructured.Unstructured, adopted bool) (next *unstructured.Unstructured, left bool) {
	partition := object.Int(set, "spec", "updateStrategy", "rollingUpdate", "partition")
	for i, pod := range pods {
		// During a handover, even the StatefulSet's first revision may be one that has never worked.
		stuck := blocksRollout(pod, set) || adopted && !object.PodServes(pod) && !current(pod, set)
		misfit, blocks := adopted && !fits(pod, set), observed(set) && stuck
		if ordinalOf(pod, set) < partition || !misfit && !blocks {
			continue
		}
		left = left || misfit
		if !metav1.IsControlledBy(pod, set) || object.Terminating(pod) {
			return pod, left
		}
		// Never take down a serving pod while another is down, nor try the new
		// template on a second pod while it is failing on a first.
		otherIsDown := slices.ContainsFunc(pods, func(other *unstructured.Unstructured) bool {
			return other != pod && !available(other, set) && (object.PodServes(pod) || current(other, set))
		})
		lowerIsMissing := object.PodServes(pod) && int64(i) < ordinalOf(pod, set)
		if !otherIsDown && !lowerIsMissing {
			return pod, left
		}
	}
	return nil, left
}

// available tells whether a pod has been ready for its StatefulSet's minReadySeconds.
func available(pod, set *unstructured.Unstructured) bool {
	minimum := time.Duration(object.Int(set, "spec", "minReadySeconds")) * time.Second
	since, _ := time.Parse(time.RFC3339, object.String(object.Condition(pod, "Ready"), "lastTransitionTime")) // With no time, it is long ago.
	return object.PodServes(pod) && (minimum == 0 || time.Since(since) >= minimum)
}

func current(pod, set *unstructured.Unstructured) bool {
	return object.Label(pod, "controller-revision-hash") == object.String(set, "status", "updateRevision") && fits(pod, set)
}

// blocksRollout tells an outdated pod that the controller would wait for in
// vain: one of an abandoned revision that is not ready, or one that cannot run.
func blocksRollout(pod, set *unstructured.Unstructured) bool {
	if object.PodServes(pod) || current(pod, set) {
		return false
	}
	abandoned := object.Label(pod, "controller-revision-hash") != object.String(set, "status", "currentRevision")
	return abandoned || object.PodTrouble(pod) != ""
}

// fits tells whether a pod has what its StatefulSet gives it outside the
// template, a change to which makes no new revision.
func fits(pod, set *unstructured.Unstructured) bool {
	volumes := object.Items(pod, "spec", "volumes")
	for _, template := range object.Items(set, "spec", "volumeClaimTemplates") {
		if !slices.ContainsFunc(volumes, func(volume *unstructured.Unstructured) bool {
			return object.Ordinal(object.String(volume, "persistentVolumeClaim", "claimName"), object.ClaimPrefix(set, template)) >= 0
		}) {
			return false
		}
	}
	return object.String(pod, "spec", "subdomain") == object.String(set, "spec", "serviceName")
}

// AwaitOrdinals returns the stage that passes once a StatefulSet whose ordinals have moved has a ready pod for each
// new one. Its status cannot tell, since that counts the pods which are about to go.
func AwaitOrdinals(current func() *unstructured.Unstructured) stage.Stage {
	return stage.Stage{Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		set := current()
		pods, err := podsOf(ctx, w.Reader, set)
		if err != nil {
			return stage.Progress{}, apierror.IgnoreForbidden(err)
		}
		var ready int64
		for _, pod := range pods {
			if object.PodServes(pod) {
				ready++
			}
		}
		if ready < object.Size(set) {
			return stage.WaitOn(Pods, fmt.Sprintf("%d of %d pods with the new ordinals are ready", ready, object.Size(set))), nil
		}
		return stage.Progress{}, nil
	}}
}
