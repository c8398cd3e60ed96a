package object

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// rollout is how far a workload is, in the same terms for every kind.
type rollout struct{ want, total, updated, available int64 }

// Size returns the number of pods that a workload asks for.
func Size(u *unstructured.Unstructured) int64 {
	if u.GetKind() == DaemonSet.Kind {
		return Int(u, "status", "desiredNumberScheduled")
	}
	if n, ok := Get(u, Replicas...).(int64); ok {
		return n
	}
	return 1
}

func rolloutOf(u *unstructured.Unstructured) rollout {
	count := func(field string) int64 { return Int(u, "status", field) }
	switch u.GetKind() {
	case DaemonSet.Kind:
		return rollout{Size(u), count("currentNumberScheduled"), count("updatedNumberScheduled"), count("numberAvailable")}
	case ReplicaSet.Kind:
		return rollout{Size(u), count("replicas"), count("replicas"), count("availableReplicas")}
	}
	return rollout{Size(u), count("replicas"), count("updatedReplicas"), count("availableReplicas")}
}

// HasOldPods tells whether a workload may have pods of an earlier template.
func HasOldPods(u *unstructured.Unstructured) bool {
	r := rolloutOf(u)
	return r.updated < r.total || r.total > 0 && Unobserved(u) != ""
}

func (r rollout) readiness() Readiness {
	switch {
	case r.updated < r.want:
		return waiting("%d of %d pods updated", r.updated, r.want)
	case r.total > r.want:
		return waiting("old pods still to go: %d", r.total-r.want)
	case r.available < r.want:
		return waiting("%d of %d pods available", r.available, r.want)
	}
	return ready
}

func judgeWorkload(u *unstructured.Unstructured) Readiness {
	if Int(u, "status", "observedGeneration") < max(u.GetGeneration(), 1) {
		return waiting("its controller has not yet seen generation %d", u.GetGeneration())
	}
	r := rolloutOf(u)
	state := r.readiness()
	partition := Int(u, "spec", "updateStrategy", "rollingUpdate", "partition")
	switch progress := Condition(u, "Progressing"); {
	case state.Status == Ready:
	case Get(u, "spec", "paused") == true:
		return Readiness{Held, "paused: " + state.Reason}
	case String(u, "spec", "updateStrategy", "type") == "OnDelete" && r.updated < r.total:
		return Readiness{Held, "update strategy OnDelete: " + state.Reason}
	case partition > 0 && r.updated >= r.want-partition && r.available >= r.want && r.total == r.want:
		return Readiness{Held, fmt.Sprintf("partitioned at %d: %s", partition, state.Reason)}
	case String(progress, "reason") == "ProgressDeadlineExceeded":
		return Readiness{Failed, "progress deadline exceeded: " + state.Reason}
	case IsTrue(u, "ReplicaFailure"):
		state.Reason += ": " + Describe(Condition(u, "ReplicaFailure"))
	}
	return state
}
