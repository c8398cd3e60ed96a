// Package traffic decides how a run keeps each Service's endpoints, and what a
// change may lose where it cannot.
//
// [Scene.Assess] takes a namespace's Services and workloads, each as it is and as
// the run would leave it. It gives each workload its duties toward its Services,
// and each change a verdict. The same rules hold whatever stops the pods: a
// recreate, an update, a rename, a prune, or the state absent.
package traffic

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Index has a graph's workloads and Services, by namespace.
type Index struct {
	Workloads, Services map[string][]*model.Vertex
	// Routes are Ingresses and Gateway API routes, and Custom the custom resources that have a pod template.
	Routes, Custom map[string][]*model.Vertex
	// Absent are the workloads that the graph wants gone.
	Absent map[string][]*model.Vertex
	// Gated are the namespaces in which a workload has beforeSwitch hooks.
	Gated map[string]bool

	// declared has the places in Workloads by the pods' labels, and built those of the workloads that code completes.
	declared map[string]byLabel
	built    map[string][]int
}

// NewIndex indexes the objects that a graph declares in full.
func NewIndex(g *model.Compiled) Index {
	type byNamespace = map[string][]*model.Vertex
	x := Index{
		Workloads: byNamespace{}, Services: byNamespace{}, Routes: byNamespace{}, Custom: byNamespace{}, Absent: byNamespace{},
		Gated: map[string]bool{}, declared: map[string]byLabel{}, built: map[string][]int{},
	}
	for _, v := range g.Vertices {
		switch kind := v.ID.GroupKind(); {
		case v.State == resource.Absent && object.Serves(kind):
			x.Absent[v.ID.Namespace] = append(x.Absent[v.ID.Namespace], v)
		case v.State == resource.Absent || v.IsRef || v.NoObject:
		case kind == object.Service:
			x.Services[v.ID.Namespace] = append(x.Services[v.ID.Namespace], v)
		case object.Serves(kind):
			x.addWorkload(v)
		case IsRoute(kind):
			x.Routes[v.ID.Namespace] = append(x.Routes[v.ID.Namespace], v)
		case !object.BuiltIn(kind) && templateLabels(v.Desired) != nil:
			x.Custom[v.ID.Namespace] = append(x.Custom[v.ID.Namespace], v)
		}
	}
	return x
}

func (x Index) addWorkload(v *model.Vertex) {
	namespace := v.ID.Namespace
	place := len(x.Workloads[namespace])
	if place == 0 {
		x.declared[namespace] = byLabel{}
	}
	x.Workloads[namespace] = append(x.Workloads[namespace], v)
	x.Gated[namespace] = x.Gated[namespace] || len(v.Hooks[hooks.BeforeSwitch]) > 0
	if isBuilt(v) {
		x.built[namespace] = append(x.built[namespace], place)
	} else {
		x.declared[namespace].add(place, object.PodLabels(v.Desired))
	}
}

func isBuilt(v *model.Vertex) bool { return v.Build != nil || len(v.Hooks[hooks.Mutate]) > 0 }

// Selected returns the workloads whose pods a selector would find. built returns
// the object of a workload that Build or Mutate completes, or nil if that is not
// known yet, and then the workload counts as selected.
func (x Index) Selected(namespace string, selector labels.Set, built func(*model.Vertex) *unstructured.Unstructured) (selected []*model.Vertex) {
	declared := x.declared[namespace]
	for _, place := range declared.under(x.built[namespace], declared.rarest(selector)) {
		v := x.Workloads[namespace][place]
		workload := v.Desired
		if isBuilt(v) {
			workload = built(v)
		}
		if workload == nil || object.Selects(selector, object.PodLabels(workload)) {
			selected = append(selected, v)
		}
	}
	return selected
}

// Needs tells whether a workload or a Service in a namespace depends on a node, directly or not.
func (x Index) Needs(namespace string, node *model.Vertex) bool {
	return dependsOnAny(slices.Concat(x.Workloads[namespace], x.Services[namespace], x.Custom[namespace]), func(v *model.Vertex) bool { return v == node })
}

// DependsOn tells whether one node depends on another, directly or not.
func DependsOn(node, other *model.Vertex) bool {
	return dependsOnAny([]*model.Vertex{node}, func(v *model.Vertex) bool { return v == other })
}

// SelectsCustom tells whether a selector would find the pods of a custom resource in the graph, such as an Argo Rollout.
func (x Index) SelectsCustom(namespace string, selector labels.Set) bool {
	return slices.ContainsFunc(x.Custom[namespace], func(v *model.Vertex) bool { return object.Selects(selector, templateLabels(v.Desired)) })
}

func templateLabels(u *unstructured.Unstructured) labels.Set {
	return object.Strings(u, "spec", "template", "metadata", "labels")
}

// Selector returns a Service's selector without the key by which a handover has pinned it.
func Selector(service *unstructured.Unstructured) labels.Set {
	selector := object.ServiceSelector(service)
	if object.Label(service, object.PinLabel) != "" {
		delete(selector, object.HashLabel)
	}
	return selector
}

// MaySelect rules out most of the Services that do not select pods with these labels, and allocates nothing.
func MaySelect(service *unstructured.Unstructured, pods labels.Set) bool {
	return hasAll(pods, service, "spec", "selector")
}

// hasAll tells whether pods have the labels at path in u, but for the one by which a handover may have pinned a selector.
func hasAll(pods labels.Set, u *unstructured.Unstructured, path ...string) bool {
	wanted, _ := object.Get(u, path...).(map[string]any)
	for key, value := range wanted {
		if text, _ := value.(string); key != object.HashLabel && text != pods[key] {
			return false
		}
	}
	return true
}

// Reaches tells whether a Service selects a workload's pods, and has a port that leads to them. Either may be nil.
func Reaches(service, workload *unstructured.Unstructured) bool {
	if service == nil || workload == nil || !object.Selects(Selector(service), object.PodLabels(workload)) {
		return false
	}
	return hasPortFor(service, workload)
}

// hasPortFor tells whether one of a Service's ports would lead to a workload's pods.
func hasPortFor(service, workload *unstructured.Unstructured) bool {
	ports := object.Items(service, "spec", "ports")
	return len(ports) == 0 || slices.ContainsFunc(ports, func(port *unstructured.Unstructured) bool {
		name := object.String(port, "targetPort")
		return name == "" || slices.Contains(portNames(workload), name)
	})
}

func portNames(workload *unstructured.Unstructured) (names []string) {
	for _, container := range object.Containers(object.Template(workload)) {
		for _, port := range object.Items(container, "ports") {
			names = append(names, object.String(port, "name"))
		}
	}
	return names
}

// ChangesSelector tells whether two versions of a Service select different pods.
func ChangesSelector(want, live *unstructured.Unstructured) bool {
	return !maps.Equal(Selector(want), Selector(live))
}

// ErrDowntime is a change that would lose traffic, in a run that allows no loss.
var ErrDowntime = errors.New("would lose traffic")
