package run

import (
	"cmp"
	"context"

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
			if routes = append(routes, route); route.GivesUpHost() {
				yielding = append(yielding, route)
			}
			if !d.Action.Writes() && !d.Excluded && !n.Leaving && n.Managed() {
				unwritten = append(unwritten, traffic.Route{Vertex: n.Vertex, Before: d.Live, After: n.Desired})
			}
		}
	}
	serviceOf := func(id resource.ID) traffic.Service { return plannedService(r, id) }
	assessed := traffic.Assessment{Verdicts: map[resource.ID]traffic.Verdict{}}
	for _, route := range routes {
		reason, err := pl.switchOutage(ctx, r, route, yielding)
		if err != nil {
			return err
		}
		if reason = cmp.Or(reason, route.LostBackend(serviceOf), route.LostHost(unwritten)); reason != "" {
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

// plannedService returns a Service of the graph that the plan deletes, or writes with known values, and else the zero value.
func plannedService(r *round, id resource.ID) traffic.Service {
	n := r.nodeOf(id)
	if n == nil {
		return traffic.Service{}
	}
	switch d := n.Snapshot().Decision; {
	case d.Action == stage.Delete:
		return traffic.Service{Before: d.Live}
	case d.Action.Writes() && d.After != nil && !d.Want.Unknown:
		return traffic.Service{Before: d.Live, After: d.After}
	}
	return traffic.Service{}
}
