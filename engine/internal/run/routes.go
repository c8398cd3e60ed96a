package run

import (
	"cmp"
	"context"
	"fmt"

	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/resource"
)

// judgeRoutes gives the verdict of downtime to each route that the plan leaves with a backend which has no endpoints, in place of one that has.
func (pl planner) judgeRoutes(ctx context.Context, r *round) error {
	// unwritten have in After what the graph declares, and this run does not write.
	var routes, yielding, unwritten []traffic.Route
	for _, n := range r.nodes() {
		if d := n.Snapshot().Decision; traffic.IsRoute(n.ID.GroupKind()) && (d.Want == nil || !d.Want.UnknownAnywhere) {
			route := task.RouteOutlook(r.graph.env, n.Vertex, d)
			if routes = append(routes, route); route.Before != nil && route.Before != route.After && route.ChangesHosts() {
				yielding = append(yielding, route)
			}
			if !d.Action.Writes() && !d.Excluded && !n.Leaving && n.Managed() {
				unwritten = append(unwritten, traffic.Route{Vertex: n.Vertex, Before: d.Live, After: n.Desired})
			}
		}
	}
	assessed := traffic.Assessment{Verdicts: map[resource.ID]traffic.Verdict{}}
	for _, route := range routes {
		reason, err := pl.switchOutage(ctx, r, route, yielding)
		if err != nil {
			return err
		}
		if reason = cmp.Or(reason, lostBackend(r, route), lostHost(route, unwritten)); reason != "" {
			assessed.Verdicts[route.ID] = traffic.Verdict{Loss: traffic.Downtime, Reason: reason, Allowed: route.AllowDowntime}
			r.outages[route.ID] = traffic.Outage{Verdict: assessed.Verdicts[route.ID], Lasting: true}
		}
	}
	pl.judge(r, assessed)
	return nil
}

// switchOutage says how the write of a route moves traffic to a backend with no endpoints, or returns "".
// The traffic is its own, or that of a host which it takes from one of the yielding routes.
func (pl planner) switchOutage(ctx context.Context, r *round, route traffic.Route, yielding []traffic.Route) (reason string, err error) {
	if route.After == nil || route.Before == route.After {
		return "", nil
	}
	olds := append(route.Predecessors(yielding), route.Before)
	for i := 0; i < len(olds) && reason == "" && err == nil; i++ {
		err = pl.retry(ctx, func() (err error) {
			reason, err = task.RouteOutage(ctx, r.graph.env, r.graph.reader, peers{pass: r.graph}, olds[i], route.After)
			return err
		})
	}
	return reason, err
}

// lostHost says which of the unwritten routes was to take a host that a route gives up, or returns "".
func lostHost(route traffic.Route, unwritten []traffic.Route) string {
	if route.Before == nil || route.Before == route.After || !route.ChangesHosts() {
		return ""
	}
	for _, successor := range unwritten {
		if successor.Succeeds(route) {
			return fmt.Sprintf("%s gives up a host, and this run does not write %s, which is to take it", route.ID, successor.ID)
		}
	}
	return ""
}

// lostBackend says which Service, or which of its ports, the plan removes while a route goes on leading to it, or returns "".
func lostBackend(r *round, route traffic.Route) string {
	for _, backend := range traffic.Keeps(route.Before, route.After) {
		service := cmp.Or(r.prune.byID[backend.Service], r.graph.byID[backend.Service])
		if service == nil {
			continue
		}
		switch d := service.Snapshot().Decision; {
		case !d.Action.Writes() || d.Live == nil || !backend.IsPortOf(d.Live):
		case d.Action == stage.Delete:
			return fmt.Sprintf("%s still leads to %s, which is deleted", route.ID, backend.Service)
		case d.After != nil && !d.Want.Unknown && !backend.IsPortOf(d.After):
			return fmt.Sprintf("%s still leads to the port %s that %s loses", route.ID, backend.Port, backend.Service)
		}
	}
	return ""
}
