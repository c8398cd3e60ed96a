package handover

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/internal/object"
)

// Ordinal returns the number that follows prefix in name, or -1.
func Ordinal(name, prefix string) int64 {
	digits, ok := strings.CutPrefix(name, prefix)
	if n, err := strconv.ParseUint(digits, 10, 31); ok && err == nil {
		return int64(n)
	}
	return -1
}

// ClaimPrefix begins the names of the claims that a StatefulSet makes from a template.
func ClaimPrefix(set, template *unstructured.Unstructured) string {
	return template.GetName() + "-" + set.GetName() + "-"
}

// expandClaims is for a request that has grown since the old StatefulSet was deleted.
func (r *roll) expandClaims(ctx context.Context) (Wait, error) {
	_, _, err := ExpandClaims(ctx, r.client, r.body)
	return Wait{}, err
}

// ExpandClaims raises the request of each existing claim of a StatefulSet to
// its template's. It describes those that it grew, and those that keep their
// size; the server knows best whether a class allows it.
func ExpandClaims(ctx context.Context, c *cluster.Client, set *unstructured.Unstructured) (grown, kept []string, err error) {
	templates := object.Items(set, "spec", "volumeClaimTemplates")
	if len(templates) == 0 {
		return nil, nil, nil
	}
	claims, err := c.List(ctx, cluster.V1(object.Claim), set.GetNamespace())
	if err != nil {
		return nil, nil, err
	}
	request := []string{"spec", "resources", "requests", "storage"}
	for _, template := range templates {
		want, wantErr := apiresource.ParseQuantity(fmt.Sprint(object.Get(template, request...)))
		for _, claim := range claims {
			have, haveErr := apiresource.ParseQuantity(object.String(claim, request...))
			if wantErr != nil || haveErr != nil || Ordinal(claim.GetName(), ClaimPrefix(set, template)) < 0 || have.Cmp(want) == 0 {
				continue
			}
			stays := fmt.Sprintf("claim %s keeps its size of %s: ", claim.GetName(), &have)
			if have.Cmp(want) > 0 {
				kept = append(kept, stays+"claims cannot shrink")
				continue
			}
			switch _, err := c.Edit(ctx, claim, func(u *unstructured.Unstructured) { object.Set(u, want.String(), request...) }); {
			case err == nil:
				grown = append(grown, fmt.Sprintf("expand claim %s from %s to %s", claim.GetName(), &have, &want))
			case cannotGrow(ctx, c, claim, err):
				kept = append(kept, stays+err.Error())
			default:
				return nil, nil, fmt.Errorf("expanding claim %s: %w", claim.GetName(), err)
			}
		}
	}
	return grown, kept, nil
}

// cannotGrow tells a refusal that lies with the claim or its class from one that
// people can lift: a quota, or a missing right, which would refuse any other edit too.
func cannotGrow(ctx context.Context, c *cluster.Client, claim *unstructured.Unstructured, refusal error) bool {
	if !cluster.Refused(refusal) || cluster.OverQuota(refusal) {
		return false
	}
	_, err := c.DryRun().Edit(ctx, claim, func(u *unstructured.Unstructured) {
		object.Set(u, "true", "metadata", "annotations", "stateengine.dev/probe")
	})
	return !cluster.Refused(err)
}

// Unstick deletes, one at a time, the pods that a StatefulSet's controller
// will never replace by itself, and says so while any is left. adopted tells
// that a handover gave the StatefulSet its pods.
func Unstick(ctx context.Context, c *cluster.Client, set *unstructured.Unstructured, adopted bool) (Wait, error) {
	count := func(field string) int64 { return object.Int(set, "status", field) }
	stuck := count("updatedReplicas") < count("replicas") && count("readyReplicas") < count("replicas")
	if object.String(set, "spec", "updateStrategy", "type") == "OnDelete" || !adopted && (!stuck || count("observedGeneration") < set.GetGeneration()) {
		return Wait{}, nil
	}
	pods, err := c.List(ctx, Pods, set.GetNamespace(), client.MatchingLabelsSelector{Selector: object.Selector(set, "spec", "selector")})
	if err != nil {
		return Wait{}, err
	}
	ordinal := func(pod *unstructured.Unstructured) int64 {
		return Ordinal(pod.GetName(), set.GetName()+"-") - object.Int(set, "spec", "ordinals", "start")
	}
	pods = slices.DeleteFunc(pods, func(pod *unstructured.Unstructured) bool { return ordinal(pod) < 0 || ordinal(pod) >= object.Size(set) })
	// The controller gives up at the first pod that does not fit, so only the lowest would come back.
	slices.SortFunc(pods, func(a, b *unstructured.Unstructured) int { return int(ordinal(a) - ordinal(b)) })
	partition := object.Int(set, "spec", "updateStrategy", "rollingUpdate", "partition")
	for _, pod := range pods {
		misfit := adopted && !fits(pod, set)
		blocks := count("observedGeneration") >= set.GetGeneration() && blocksRollout(pod, set)
		if ordinal(pod) < partition || !misfit && !blocks {
			continue
		}
		wait := Wait{"replacing pod " + pod.GetName(), Pods}
		if !metav1.IsControlledBy(pod, set) || object.Terminating(pod) {
			return wait, nil
		}
		// Never take down a serving pod while another is down, nor try the new
		// template on a second pod while it is failing on a first.
		if slices.ContainsFunc(pods, func(other *unstructured.Unstructured) bool {
			return other != pod && !serving(other) && (serving(pod) || current(other, set))
		}) || serving(pod) && int64(slices.Index(pods, pod)) < ordinal(pod) {
			continue
		}
		return wait, c.DeleteUnchanged(ctx, pod, metav1.DeletePropagationBackground)
	}
	if adopted && slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool { return ordinal(pod) >= partition && !fits(pod, set) }) {
		return Wait{"old pods are still to be replaced, once the others are ready", Pods}, nil
	}
	return Wait{}, nil
}

func current(pod, set *unstructured.Unstructured) bool {
	return object.Label(pod, "controller-revision-hash") == object.String(set, "status", "updateRevision") && fits(pod, set)
}

// blocksRollout tells an outdated pod that the controller would wait for in
// vain: one of an abandoned revision that is not ready, or one that cannot run.
func blocksRollout(pod, set *unstructured.Unstructured) bool {
	if serving(pod) || current(pod, set) {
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
			return Ordinal(object.String(volume, "persistentVolumeClaim", "claimName"), ClaimPrefix(set, template)) >= 0
		}) {
			return false
		}
	}
	return object.String(pod, "spec", "subdomain") == object.String(set, "spec", "serviceName")
}
