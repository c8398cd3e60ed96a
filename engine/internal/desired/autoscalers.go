package desired

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// ScaledObjects are KEDA's autoscalers. KEDA deletes the HPA of one that is paused.
var ScaledObjects = schema.GroupVersionKind{Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject"}

// Autoscaler is an HPA, or a custom resource that names a workload in the same way.
type Autoscaler struct {
	Target resource.ID
	// Least is the minReplicas of an HPA. It is 0 for an autoscaler that scales to zero and back.
	Least int64
	// Most is the maxReplicas of an HPA. It is 0 for any other autoscaler.
	Most int64
}

// Fights tells whether two HPAs of one workload would scale it up and down for as long as both exist.
func (a Autoscaler) Fights(other Autoscaler) bool {
	return a.Most > 0 && other.Most > 0 && (a.Least > other.Most || other.Least > a.Most)
}

// AutoscalerOf reads an object, which may be nil. It is false for one that is no autoscaler.
func AutoscalerOf(u *unstructured.Unstructured) (Autoscaler, bool) {
	if object.Get(u, "spec", "scaleTargetRef") == nil {
		return Autoscaler{}, false
	}
	found := Autoscaler{Target: object.ScaleTarget(u)}
	if u.GroupVersionKind().GroupKind() != object.Autoscaler {
		if object.String(u, "spec", "scaleTargetRef", "apiVersion") == "" {
			found.Target.Group, found.Target.Kind = object.Deployment.Group, cmp.Or(found.Target.Kind, object.Deployment.Kind)
		}
		return found, true
	}
	found.Least, found.Most = 1, object.Int(u, "spec", "maxReplicas")
	if least, isSet := object.Get(u, "spec", "minReplicas").(int64); isSet {
		found.Least = least
	}
	return found, true
}

// Autoscalers are those among the nodes of a graph.
type Autoscalers struct {
	// Fixed has, by target, those that are as they were registered.
	Fixed map[resource.ID]Autoscaler
	// Open has, by namespace, the nodes whose condition or target shows only in a plan.
	Open map[string][]*model.Vertex
	// targets are those of all, as they were registered.
	targets map[resource.ID]bool
}

// AutoscalersOf finds them.
func AutoscalersOf(g *model.Compiled) Autoscalers {
	all := Autoscalers{Fixed: map[resource.ID]Autoscaler{}, Open: map[string][]*model.Vertex{}, targets: map[resource.ID]bool{}}
	for _, v := range g.Vertices {
		found, isOne := AutoscalerOf(v.Desired)
		isOne = isOne || v.ID.GroupKind() == object.Autoscaler || v.ID.Kind == ScaledObjects.Kind
		switch {
		case !isOne || v.State == resource.Absent || v.IsRef:
			continue
		case v.Build != nil || v.When != nil && len(v.DependsOn) > 0:
			all.Open[v.ID.Namespace] = append(all.Open[v.ID.Namespace], v)
		default:
			all.Fixed[found.Target] = found
		}
		all.targets[found.Target] = true
	}
	return all
}

// MayScale tells whether one of them was registered with the workload as its target.
func (all Autoscalers) MayScale(workload resource.ID) bool { return all.targets[workload] }

// Sets tells whether the live replicas are the autoscaler's to set. An HPA does nothing
// while its target is at zero, so that is how a workload is switched off, and on again.
func (a Autoscaler) Sets(want *Object, live *unstructured.Unstructured) bool {
	return a.Least == 0 || object.Size(live) > 0 && object.Size(want.Content()) > 0
}
