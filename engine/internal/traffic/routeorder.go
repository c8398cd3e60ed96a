package traffic

import (
	"fmt"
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

// leaves tells whether the run takes the route off a Service.
func (r Route) leaves(service resource.ID) bool {
	return (r.Draining || slices.Contains(Backends(r.Before), service)) && !slices.Contains(Backends(r.After), service)
}

// RoutesLeaving returns the routes that have to take traffic away from a Service before it retires, or its last pods do.
// It leaves out any that may itself be waiting for that.
func (s Scene) RoutesLeaving(service resource.ID) (routes []*model.Vertex) {
	for _, route := range s.Routes {
		if !route.leaves(service) {
			continue
		}
		if route.After != nil && s.mayAwait(route, nil) {
			routes = append(routes, route.Vertex)
		}
		routes = append(routes, s.Successors(route)...)
	}
	return routes
}

// judgeRoutes gives the verdict of downtime to a route whose old backend may fail before the route has left it.
func (c *serviceCase) judgeRoutes() {
	s, id := c.service, c.service.id()
	keepsPods := slices.ContainsFunc(c.old, func(w Workload) bool { return !w.retires() })
	goesEarly := s.Vertex != nil && (s.State == resource.Absent || s.Retires()) || !keepsPods
	// No workload looks after a Service that is deleted.
	isStranded := s.After == nil && !slices.ContainsFunc(c.old, func(w Workload) bool { return !w.outgrows(s.Before) })
	if len(c.old) == 0 || !goesEarly && !isStranded {
		return
	}
	for _, route := range c.Routes {
		var reason string
		switch {
		case route.Before == route.After || !route.leaves(id) || route.After == nil && (route.State == resource.Absent || !goesEarly):
			continue
		case route.After == nil:
			reason = "the route is pruned only at the end of the run: give it the state absent"
		case isStranded:
			reason = "its pods get other labels or ports first: keep the Service, and its port's name, in the run that changes them"
		case !c.mayAwait(route, nil):
			reason = "the route may be waiting for that: retire the old backend in a later run"
		default:
			continue
		}
		c.judge(route.ID, Verdict{Downtime, fmt.Sprintf("%s may stop serving before %s has left it, because %s", id, route.ID, reason), route.AllowDowntime})
	}
}

// outgrows tells whether a Service that does not follow the workload would lose its old pods, or send traffic to a port that its new ones lack.
func (w Workload) outgrows(service *unstructured.Unstructured) bool {
	if w.Way == Unchanged || w.Way == Removed || w.Unknown || w.replicas() == 0 {
		return false
	}
	if !Reaches(service, w.After) {
		return w.Way != Overlap
	}
	had, has := containerPorts(w.Before), containerPorts(w.After)
	return len(has) > 0 && slices.ContainsFunc(object.Items(service, "spec", "ports"), func(port *unstructured.Unstructured) bool {
		return slices.Contains(had, targetOf(port)) && !slices.Contains(has, targetOf(port))
	})
}

// Retires tells whether a write takes from a Service what a route may need: its address, a port or its selector.
func (s Service) Retires() bool {
	if s.Before == nil || s.After == nil || !s.changes() || s.Unknown {
		return false
	}
	return s.Recreated || lostAddress(s.After, s.Before) != "" || len(Selector(s.Before)) > 0 && len(Selector(s.After)) == 0
}

// mayAwait tells whether a route gets through without any node that waits for routes: one that retires or is absent, or waiter.
func (s Scene) mayAwait(route Route, waiter *model.Vertex) bool {
	retiring := slices.DeleteFunc(slices.Clone(s.Services), func(service Service) bool { return !service.Retires() })
	waits := func(v *model.Vertex) bool {
		if place, isWorkload := s.lookup.places[v.ID]; isWorkload {
			// A workload that leaves a Service may wait for that Service's write.
			w := s.workload(place)
			return v.State == resource.Absent || w.retires() || w.LeavesServices() && slices.ContainsFunc(retiring, func(service Service) bool { return service.serves(w) })
		}
		return v == waiter || v.State == resource.Absent || slices.ContainsFunc(retiring, func(service Service) bool { return service.Vertex == v })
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
