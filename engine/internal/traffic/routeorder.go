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

// GivesUpHost tells whether the route loses a host, which another may take.
func (r Route) GivesUpHost() bool { return r.Before != r.After && len(r.lostHosts()) > 0 }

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

// RoutesSucceeding returns the routes that have to be through before a route gives up its hosts.
// It leaves out any that gives up a host too, or that may otherwise be waiting for the route.
func (s Scene) RoutesSucceeding(old Route) (routes []*model.Vertex) {
	if !old.GivesUpHost() {
		return nil
	}
	for _, route := range s.Routes {
		if route.Succeeds(old) && !route.GivesUpHost() && s.mayAwait(route, old.Vertex) {
			routes = append(routes, route.Vertex)
		}
	}
	return routes
}

// routesOff returns, in order, the routes that the run takes off a Service.
func (s Scene) routesOff(service resource.ID) (routes []Route) {
	for _, place := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.lookup.leaving[service], s.lookup.draining)))) {
		if route := s.Routes[place]; !slices.Contains(Backends(route.After), service) {
			routes = append(routes, route)
		}
	}
	return routes
}

// RoutesLeaving returns the routes that have to take traffic away from a Service before it goes, loses a port, or loses its last pods.
// It leaves out any that may itself be waiting for that.
func (s Scene) RoutesLeaving(service resource.ID) (routes []*model.Vertex) {
	for _, route := range s.routesOff(service) {
		if route.After != nil && s.mayAwait(route, nil) {
			routes = append(routes, route.Vertex)
		}
		routes = append(routes, s.RoutesSucceeding(route)...)
	}
	return routes
}

// BreaksRoutes tells whether a write takes from a Service what a route may need: its address, a port or its selector.
func (s Service) BreaksRoutes() bool {
	if s.Before == nil || s.After == nil || !s.changes() || s.Unknown {
		return false
	}
	return s.Recreated || lostAddress(s.After, s.Before) != "" || len(Selector(s.Before)) > 0 && len(Selector(s.After)) == 0
}

// mayAwait tells whether a route gets through without any node that waits for routes: one that is absent,
// a workload that stops all its pods, a Service that breaks routes, or waiter.
func (s Scene) mayAwait(route Route, waiter *model.Vertex) bool {
	waits := func(v *model.Vertex) bool {
		if place, isWorkload := s.lookup.places[v.ID]; isWorkload {
			// A workload that leaves a Service may wait for that Service's write.
			w := s.workload(place)
			return v.State == resource.Absent || w.stopsAllPods() || w.LeavesServices() && slices.ContainsFunc(s.lookup.breaking, func(service Service) bool { return service.serves(w) })
		}
		return v == waiter || v.State == resource.Absent || s.lookup.managed[v.ID].BreaksRoutes()
	}
	needed := []*model.Vertex{route.Vertex}
	for _, id := range Rerouted(route.After, route.Before) {
		service, isManaged := s.lookup.managed[id]
		if !isManaged {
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

// stopsAllPods tells a workload that is absent or scaled to 0. One that is pruned does not count, since the prune comes after all routes.
func (w Workload) stopsAllPods() bool {
	return w.Absent || w.Way == InPlace && w.replicas() == 0 && object.HasReadyPods(w.Before)
}
