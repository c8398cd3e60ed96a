package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// judgeRoutes gives the verdict of downtime to each route that the plan leaves with a backend which has no endpoints, in place of one that has.
func (pl planner) judgeRoutes(ctx context.Context, r *round) error {
	var staying []*node
	var deleted []*unstructured.Unstructured
	for _, n := range r.nodes() {
		if !traffic.IsRoute(n.ID.GroupKind()) {
			continue
		}
		if d := n.Snapshot().Decision; d.Action != stage.Delete {
			staying = append(staying, n)
		} else if d.Live != nil {
			deleted = append(deleted, d.Live)
		}
	}
	assessed := traffic.Assessment{Verdicts: map[resource.ID]traffic.Verdict{}}
	for _, n := range staying {
		reason, err := pl.switchOutage(ctx, r, n.Snapshot().Decision, deleted)
		if err != nil {
			return err
		}
		if reason = cmp.Or(reason, lostBackend(r, n.Snapshot().Decision)); reason != "" {
			assessed.Verdicts[n.ID] = traffic.Verdict{Loss: traffic.Downtime, Reason: reason, Allowed: n.AllowDowntime}
			r.outages[n.ID] = traffic.Outage{Verdict: assessed.Verdicts[n.ID], Lasting: true}
		}
	}
	pl.judge(r, assessed)
	return nil
}

// switchOutage says how the write of a route moves traffic to a backend with no endpoints, or returns "".
// A new route is compared with the deleted ones that it succeeds.
func (pl planner) switchOutage(ctx context.Context, r *round, d *task.Decision, deleted []*unstructured.Unstructured) (reason string, err error) {
	if !d.Action.Writes() || d.Want == nil || d.Want.UnknownAnywhere {
		return "", nil
	}
	olds := []*unstructured.Unstructured{d.Live}
	if d.Live == nil {
		olds = slices.DeleteFunc(slices.Clone(deleted), func(old *unstructured.Unstructured) bool { return !traffic.Succeeds(d.Want.Content(), old) })
	}
	for i := 0; i < len(olds) && reason == "" && err == nil; i++ {
		err = pl.retry(ctx, func() (err error) {
			reason, err = task.RouteOutage(ctx, r.graph.env, r.graph.reader, peers{pass: r.graph}, olds[i], d.Want.Content())
			return err
		})
	}
	return reason, err
}

// lostBackend says which Service, or which of its ports, the plan removes while a route goes on leading to it, or returns "".
func lostBackend(r *round, route *task.Decision) string {
	after := route.Live
	if route.Action.Writes() {
		after = route.Want.Content()
	}
	for _, backend := range traffic.Keeps(route.Live, after) {
		service := cmp.Or(r.prune.byID[backend.Service], r.graph.byID[backend.Service])
		if service == nil {
			continue
		}
		switch d := service.Snapshot().Decision; {
		case !d.Action.Writes() || d.Live == nil || !backend.IsPortOf(d.Live):
		case d.Action == stage.Delete:
			return fmt.Sprintf("%s still leads to %s, which is deleted", object.IDOf(after), backend.Service)
		case d.After != nil && !d.Want.Unknown && !backend.IsPortOf(d.After):
			return fmt.Sprintf("%s still leads to the port %s that %s loses", object.IDOf(after), backend.Port, backend.Service)
		}
	}
	return ""
}
