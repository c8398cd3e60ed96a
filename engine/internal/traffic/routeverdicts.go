package traffic

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/resource"
)

// This file has the rules by which a route has downtime. A Scene applies the one on the order within a namespace.
// The planner asks for the others, since the hosts and backends of a route may be in any namespace.

// LostHost says which of the unwritten routes was to take a host that the route gives up, or returns "".
// Those routes have in After what the graph declares.
func (r Route) LostHost(unwritten []Route) string {
	if !r.GivesUpHost() {
		return ""
	}
	for _, successor := range unwritten {
		if successor.Succeeds(r) {
			return fmt.Sprintf("%s gives up a host, and this run does not write %s, which is to take it", r.ID, successor.ID)
		}
	}
	return ""
}

// LostBackend says which Service, or which of its ports, the run removes while the route goes on leading to it, or returns "".
// planned returns a Service as the run would leave it, or the zero value if that is not known.
func (r Route) LostBackend(planned func(resource.ID) Service) string {
	for _, backend := range Keeps(r.Before, r.After) {
		switch service := planned(backend.Service); {
		case service.Before == nil || !backend.IsPortOf(service.Before):
		case service.After == nil:
			return fmt.Sprintf("%s still leads to %s, which is deleted", r.ID, backend.Service)
		case !backend.IsPortOf(service.After):
			return fmt.Sprintf("%s still leads to the port %s that %s loses", r.ID, backend.Port, backend.Service)
		}
	}
	return ""
}

// judgeRoutes gives the verdict of downtime to a route whose old backend may fail before the route has left it.
func (c *serviceCase) judgeRoutes() {
	s, id := c.service, c.service.id()
	keepsPods := slices.ContainsFunc(c.old, func(w Workload) bool { return !w.stopsAllPods() })
	stopsFirst := !slices.ContainsFunc(c.old, func(w Workload) bool { return !w.First })
	goesEarly := s.Vertex != nil && (s.State == resource.Absent || s.BreaksRoutes()) || !keepsPods || stopsFirst
	// No workload looks after a Service that is deleted.
	isStranded := s.After == nil && !slices.ContainsFunc(c.old, func(w Workload) bool { return !w.strands(s.Before) })
	hasGap := s.After == nil && !slices.ContainsFunc(c.old, func(w Workload) bool { return w.gap() == "" })
	if len(c.old) == 0 || !goesEarly && !isStranded && !hasGap {
		return
	}
	for _, route := range c.routesOff(id) {
		var reason string
		switch {
		case route.Before == route.After || route.After == nil && (route.State == resource.Absent || !goesEarly):
			continue
		case stopsFirst:
			reason = c.old[0].stopsFirst()
		case route.After == nil:
			reason = "the route is pruned only at the end of the run: give it the state absent"
		case hasGap:
			reason = c.old[0].gap()
		case isStranded:
			reason = "its pods get other labels or ports first: keep the Service, and its port's name, in the run that changes them"
		case !c.mayAwait(route, nil):
			reason = "the route may be waiting for that: retire the old backend in a later run"
		default:
			continue
		}
		verdict := Verdict{Downtime, fmt.Sprintf("%s may stop serving before %s has left it, because %s", id, route.ID, reason), route.AllowDowntime}
		c.judge(route.ID, verdict)
		c.Outages[route.ID] = Outage{Verdict: verdict}
	}
}

// strands tells whether a Service that does not follow the workload would lose its old pods, or send traffic to a port that its new ones lack.
func (w Workload) strands(service *unstructured.Unstructured) bool {
	if w.Way == Unchanged || w.Way == Removed || w.Unknown || w.replicas() == 0 {
		return false
	}
	if !Reaches(service, w.After) {
		return w.Way != Overlap
	}
	return !worksOn(service, w)
}
