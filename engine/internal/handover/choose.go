package handover

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Choose picks the handover from old to its replacement. shared tells whether
// pods on several nodes can mount a claim.
func Choose(old, replacement *unstructured.Unstructured, shared func(claim resource.ID) bool) resource.Handover {
	kind := object.IDOf(old).GroupKind()
	overlaps := func() bool { return !exclusive(old, shared) && !exclusive(replacement, shared) }
	switch {
	case (kind == object.Deployment || kind == object.ReplicaSet) && overlaps():
		return resource.Overlap
	case kind == object.Deployment || kind == object.StatefulSet || kind == object.DaemonSet:
		return resource.Roll
	}
	return resource.Replace
}

// exclusive tells whether a workload's pods may be unable, or unwilling, to run beside another set.
func exclusive(workload *unstructured.Unstructured, shared func(resource.ID) bool) bool {
	pod := object.Template(workload)
	for _, container := range object.Containers(pod) {
		for _, port := range object.Items(container, "ports") {
			if object.Int(port, "hostPort") != 0 || object.Get(pod, "spec", "hostNetwork") == true {
				return true
			}
		}
	}
	return object.String(workload, "spec", "strategy", "type") == "Recreate" ||
		len(object.Items(pod, "spec", "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution")) > 0 ||
		slices.ContainsFunc(object.Uses(workload), func(id resource.ID) bool { return id.GroupKind() == object.Claim && !shared(id) })
}

// Steps describes a handover for a plan.
func Steps(kind resource.Handover, old *unstructured.Unstructured) []string {
	create := "create the new " + old.GetKind()
	switch kind {
	case resource.Overlap:
		return []string{
			"detach the old pods, which keep serving", create,
			"once its pods are ready, switch Services to them",
			"once their endpoints list the new pods, delete the old ones",
		}
	case resource.Roll:
		return []string{
			"detach the old pods, which keep serving",
			"relabel them, with Services selecting old and new pods alike",
			create + ", which adopts them and replaces outdated ones by its update strategy",
		}
	}
	return []string{"delete the old " + old.GetKind(), "wait until it is gone", create}
}

// Downtime says why a handover interrupts service, or "". restarts tells whether the pods must be replaced.
func Downtime(kind resource.Handover, old, replacement *unstructured.Unstructured, restarts bool) string {
	switch {
	case kind == resource.Replace && object.Serves(object.IDOf(old).GroupKind()):
		return "the old pods stop before the new ones start"
	case kind == resource.Replace:
		return "the " + old.GetKind() + " is missing between its deletion and its creation"
	case kind == resource.Overlap || !restarts:
		return ""
	case object.String(replacement, "spec", "strategy", "type") == "Recreate":
		return "strategy Recreate stops every old pod before a new one starts"
	case object.Size(old) == 1:
		return "its one pod cannot run beside its replacement"
	}
	return ""
}
