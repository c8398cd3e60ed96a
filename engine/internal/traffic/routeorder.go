package traffic

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Route is a route as it is, and as the run would leave it.
type Route struct {
	*model.Vertex
	// Before is nil for a route that is missing, and After for one that is deleted.
	Before, After *unstructured.Unstructured
	// Draining tells that it has been switched already, from backends that are not known any more.
	Draining bool
}

// hosts returns the host names of a route, which may be nil. A route that names none has the one host "".
func hosts(route *unstructured.Unstructured) []string {
	if route == nil {
		return nil
	}
	names, _, _ := unstructured.NestedStringSlice(route.Object, "spec", "hostnames")
	for _, rule := range object.Items(route, "spec", "rules") {
		if host := object.String(rule, "host"); host != "" {
			names = append(names, host)
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return []string{""}
	}
	return slices.Compact(names)
}

func (r Route) gainedHosts() []string { return without(hosts(r.After), hosts(r.Before)) }

func (r Route) lostHosts() []string { return without(hosts(r.Before), hosts(r.After)) }

// ChangesHosts tells whether the route may take a host from another, or give one up.
func (r Route) ChangesHosts() bool { return !slices.Equal(hosts(r.Before), hosts(r.After)) }

// Succeeds tells whether the route gains a host that another gives up.
func (r Route) Succeeds(old Route) bool {
	lost := old.lostHosts()
	return slices.ContainsFunc(r.gainedHosts(), func(host string) bool {
		return slices.Contains(lost, host) && (host != "" || r.After.GetNamespace() == old.Before.GetNamespace())
	})
}

// Predecessors returns those of some routes that the route succeeds, as they are now.
func (r Route) Predecessors(among []Route) (olds []*unstructured.Unstructured) {
	for _, old := range among {
		if old.Before != nil && r.Succeeds(old) {
			olds = append(olds, old.Before)
		}
	}
	return olds
}

// Successors returns the routes that have to be through before a route gives up its hosts.
// It leaves out any that gives up a host too, or that may otherwise be waiting for the route.
func (s Scene) Successors(old Route) (routes []*model.Vertex) {
	if len(old.lostHosts()) == 0 {
		return nil
	}
	for _, route := range s.Routes {
		if route.Succeeds(old) && len(route.lostHosts()) == 0 && s.mayAwait(route, old.Vertex) {
			routes = append(routes, route.Vertex)
		}
	}
	return routes
}

// RoutesLeaving returns the routes that have to take traffic away from a Service before it, or its last pods, may go.
// It leaves out any that may itself be waiting for that.
func (s Scene) RoutesLeaving(service resource.ID) (routes []*model.Vertex) {
	for _, route := range s.Routes {
		if !route.Draining && !slices.Contains(Backends(route.Before), service) || slices.Contains(Backends(route.After), service) {
			continue
		}
		if route.After != nil && s.mayAwait(route, nil) {
			routes = append(routes, route.Vertex)
		}
		routes = append(routes, s.Successors(route)...)
	}
	return routes
}

// mayAwait tells whether a route gets through without any node that waits for routes: a workload that retires, an absent node, or waiter.
func (s Scene) mayAwait(route Route, waiter *model.Vertex) bool {
	waits := func(v *model.Vertex) bool {
		place, isWorkload := s.lookup.places[v.ID]
		return v == waiter || v.State == resource.Absent || isWorkload && s.workload(place).retires()
	}
	needed, gained := []*model.Vertex{route.Vertex}, Rerouted(route.After, route.Before)
	for _, service := range s.Services {
		if service.Vertex == nil || !slices.Contains(gained, service.ID) {
			continue
		}
		needed = append(needed, service.Vertex)
		for _, w := range s.around(service) {
			if object.Selects(Selector(service.After), w.Declared) {
				needed = append(needed, w.Vertex)
			}
		}
	}
	return !slices.ContainsFunc(needed, waits) && !dependsOnAny(needed, waits)
}

// retires tells a workload that stops all its pods among the graph's own nodes: it is absent, or scaled to 0.
func (w Workload) retires() bool {
	return w.Absent || w.Way == InPlace && w.replicas() == 0 && object.HasReadyPods(w.Before)
}
