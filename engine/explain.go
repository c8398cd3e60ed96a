package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/internal/object"
)

// explainAfter is how long a wait goes unexplained. Most end sooner, and cost no request.
const explainAfter = 4 * time.Second

// explain sets n.trouble to the reason that a pod or an event gives for a wait,
// now if it is final and else from time to time. It fails only if the wait is
// hopeless: an explanation that cannot be read is left out.
func (p *pass) explain(ctx context.Context, n *node, final bool) error {
	live := n.facts().live
	if live == nil || n.facts().owing || n.facts().serving || object.Terminating(live) {
		n.trouble = ""
		return nil
	}
	if !final && (time.Since(n.since) < explainAfter || time.Since(n.explained) < explainAfter) {
		return nil
	}
	n.explained, n.trouble = time.Now(), ""
	subject := live
	if pod := p.troubledPod(ctx, live); pod != nil {
		trouble := object.PodTrouble(pod)
		if object.Hopeless(trouble) && n.FailWhen == nil {
			return fmt.Errorf("pod %s cannot start: %s", pod.GetName(), trouble)
		}
		if n.trouble = fmt.Sprintf("; pod %s: %s", pod.GetName(), trouble); trouble != "" {
			return nil
		}
		subject, n.trouble = pod, fmt.Sprintf("; pod %s is not ready", pod.GetName())
	}
	if warning := p.lastWarning(ctx, subject); warning != "" {
		n.trouble += "; " + warning
	}
	return nil
}

// troubledPod returns a pod of the workload's current images that is not ready,
// by preference one that says why.
func (p *pass) troubledPod(ctx context.Context, workload *unstructured.Unstructured) (found *unstructured.Unstructured) {
	if object.Template(workload) == nil || object.Get(workload, "spec", "selector") == nil {
		return nil
	}
	selector := client.MatchingLabelsSelector{Selector: object.Selector(workload, "spec", "selector")}
	pods, _ := p.cluster.List(ctx, handover.Pods, workload.GetNamespace(), selector)
	for _, pod := range pods {
		if object.Terminating(pod) || object.IsTrue(pod, "Ready") || object.String(pod, "status", "phase") == "Succeeded" {
			continue
		}
		trouble := object.PodTrouble(pod)
		if object.Hopeless(trouble) && !hasImages(pod, object.Template(workload)) {
			continue // It is of a template that has been mended since.
		}
		if trouble != "" {
			return pod
		}
		found = pod
	}
	return found
}

func hasImages(pod, template *unstructured.Unstructured) bool {
	running := object.Containers(pod)
	return !slices.ContainsFunc(object.Containers(template), func(want *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(running, func(c *unstructured.Unstructured) bool { return c.Object["image"] == want.Object["image"] })
	})
}

func (p *pass) lastWarning(ctx context.Context, about *unstructured.Unstructured) string {
	selector := client.MatchingFields{"involvedObject.uid": string(about.GetUID())}
	events, _ := p.cluster.List(ctx, cluster.V1(schema.GroupKind{Kind: "Event"}), about.GetNamespace(), selector)
	var last *unstructured.Unstructured
	for _, event := range events {
		// A claim's reasons for waiting are ordinary events.
		telling := object.String(event, "type") == "Warning" || about.GetKind() == object.Claim.Kind
		if telling && object.String(event, "lastTimestamp") >= object.String(last, "lastTimestamp") {
			last = event
		}
	}
	return object.Describe(last)
}
