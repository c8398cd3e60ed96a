package traffic

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Way is how a run changes a workload's pods.
type Way int

// The ways. InPlace is an ordinary update, and the next three are the handovers.
const (
	Unchanged Way = iota
	InPlace
	Overlap
	Roll
	Replace
	Removed
)

// Workload is a workload as it is, and as the run would leave it.
type Workload struct {
	*model.Vertex
	// Before is nil for a workload that is missing, and After for one that is removed.
	Before, After *unstructured.Unstructured
	Way           Way
	// Restarts tells that an update or a roll replaces the pods.
	Restarts bool
	// MaxReplicas, unless it is 0, is that of the graph's HPA. The HPA may scale the workload down to it while its pods are replaced.
	MaxReplicas int64
	// Detached are the ReplicaSets and pods of an unfinished handover that have ready pods.
	Detached []*unstructured.Unstructured
	// Declared are the pod labels that the graph asks for, even if the run does not write them.
	Declared labels.Set
	// Unknown tells that the pods' labels are known only after apply, and Undecided that the way is.
	Unknown, Undecided bool
	// Neighbours are the labels of all the pods that its own selector finds, if its pods' labels change in place.
	Neighbours []labels.Set
	// Mark is the value of the labels by which its handover marks Services.
	Mark string
	// Gated tells that beforeSwitch hooks have to pass before its new pods get traffic.
	Gated bool
	// Untested are Before and the detached ReplicaSets, as far as they have such new pods from an earlier run.
	Untested []*unstructured.Unstructured
	// Absent tells a removal among the graph's own nodes, and First one that comes before its successor is written.
	Absent, First bool
	// Kept tells that it has left the graph, and stays in the cluster all the same.
	Kept  bool
	Drain time.Duration
}

// Service is a Service as it is, and as the run would leave it.
type Service struct {
	// Vertex is nil for a Service outside the graph.
	*model.Vertex
	// After is nil for a Service that is deleted, and the same as Before for one that is not written.
	Before, After *unstructured.Unstructured
	Recreated     bool
	// Declared is the selector that the graph asks for, even if the run does not write it.
	Declared labels.Set
	// Unknown tells that the selector is known only after apply.
	Unknown bool
	// Writable tells that the graph manages the selector, and that no veto or choice of nodes is in the way.
	Writable bool
	// Hooked tells that Before hooks have to pass before the Service is written.
	Hooked bool
}

// HasOldPods tells whether a live Deployment or StatefulSet is midway through a rollout.
func HasOldPods(workload *unstructured.Unstructured) bool {
	return object.Int(workload, "status", "updatedReplicas") < object.Int(workload, "status", "replicas")
}

func (w Workload) changes() bool { return w.Way != Unchanged || len(w.Detached) > 0 }

// WillServe tells whether the run leaves the workload with pods that a Service reaches, or may reach.
func (w Workload) WillServe(service *unstructured.Unstructured) bool {
	return w.replicas() > 0 && (w.Unknown || Reaches(service, w.After))
}

// hasUntestedFor tells whether a Service that is not pinned would reach pods of the workload which have not passed their gate.
func (w Workload) hasUntestedFor(service *unstructured.Unstructured) bool {
	return slices.ContainsFunc(w.Untested, func(u *unstructured.Unstructured) bool { return Reaches(service, u) })
}

// selectors are the one that the workload has, and the one that it will have.
func (w Workload) selectors() (selectors []labels.Selector) {
	for _, u := range []*unstructured.Unstructured{w.Before, w.After} {
		if u != nil {
			selectors = append(selectors, object.Selector(u, "spec", "selector"))
		}
	}
	return selectors
}

// replicas is how many pods the workload will have. A DaemonSet's number is only in its status.
func (w Workload) replicas() int64 {
	switch {
	case w.After == nil:
		return 0
	case w.MaxReplicas > 0:
		return min(object.Size(w.After), w.MaxReplicas)
	case w.ID.GroupKind() != object.DaemonSet:
		return object.Size(w.After)
	case w.Before == nil:
		return 2 // It is not known, and there is likely more than one node.
	}
	return object.Size(w.Before)
}

func (s Service) id() resource.ID {
	if s.Vertex != nil {
		return s.ID
	}
	return object.IDOf(s.Before)
}

func (s Service) changes() bool { return s.Before != s.After }

// marked tells whether a workload's handover has put a label on the Service, or the Service is created with that.
func (s Service) marked(w Workload, label string) bool {
	return w.Mark != "" && object.Label(cmp.Or(s.Before, s.After), label) == w.Mark
}

func (s Service) servesDetached(w Workload) bool {
	return slices.ContainsFunc(w.Detached, func(u *unstructured.Unstructured) bool { return Reaches(s.Before, u) })
}

// concerns tells whether the Service sends traffic to a workload, or has to be kept from its new pods.
func (s Service) concerns(w Workload) bool {
	return s.serves(w) || w.Gated && Reaches(s.Before, w.After)
}

// serves tells whether the Service now sends traffic to a workload's pods.
func (s Service) serves(w Workload) bool { return s.servesOwn(w) || s.servesDetached(w) }

// servesOwn is serves for the pods that the workload controls, or is about to adopt.
func (s Service) servesOwn(w Workload) bool {
	return object.HasReadyPods(w.Before) && Reaches(s.Before, w.Before) || s.marked(w, object.BridgeLabel)
}
