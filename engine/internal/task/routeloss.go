package task

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// RouteOutage says why a planned change of a route moves traffic from a Service that has ready pods to one
// of the graph that the run leaves with none, or returns "". The route cannot wait for such a Service.
func RouteOutage(ctx context.Context, env *Env, r *cluster.Reader, peers Peers, route Snapshot) (string, error) {
	d := route.Decision
	if !d.Action.Writes() || d.Live == nil || d.Want == nil || d.Want.UnknownAnywhere {
		return "", nil
	}
	for _, from := range traffic.Rerouted(d.Live, d.Want.Content()) {
		for _, to := range traffic.Rerouted(d.Want.Content(), d.Live) {
			service := env.ByID[to]
			if service == nil || service.IsRef {
				continue
			}
			switch serves, err := willServe(ctx, env, r, peers, service); {
			case err != nil:
				return "", err
			case serves:
				continue
			}
			switch serves, err := mayServe(ctx, r, from); {
			case err != nil:
				return "", err
			case serves:
				return fmt.Sprintf("%s moves traffic from %s to %s, which this run leaves with no pods", route.ID, from, to), nil
			}
		}
	}
	return "", nil
}

// willServe is mayServe for a Service of the graph as the plan would leave it.
func willServe(ctx context.Context, env *Env, r *cluster.Reader, peers Peers, v *model.Vertex) (_ bool, err error) {
	planned := peers.Planned(v)
	service := serviceOutlook(env, planned)
	if !planned.Decision.Action.Writes() && service.After == nil {
		if service.After, err = r.Get(ctx, handover.Services, v.ID); err != nil {
			return apierrors.IsForbidden(err), apierror.IgnoreForbidden(err)
		}
	}
	switch selector := traffic.Selector(service.After); {
	case service.Unknown:
		return true, nil
	case service.After == nil:
		return false, nil
	case len(selector) == 0, env.Traffic.SelectsCustom(v.ID.Namespace, selector):
		return true, nil
	}
	losesPods := false
	for _, workload := range Selected(env, peers, service.After) {
		s := peers.Planned(workload)
		w := workloadOutlook(env, s.Settings, s.Decision)
		if w.WillServe(service.After) {
			return true, nil
		}
		losesPods = losesPods || traffic.Reaches(service.After, w.Before)
	}
	if losesPods {
		return false, nil
	}
	// The pods may be those of a workload that the run leaves out, or that the graph does not have.
	pods, err := handover.Selected(ctx, r, service.After)
	return slices.ContainsFunc(pods, object.PodServes) || apierrors.IsForbidden(err), apierror.IgnoreForbidden(err)
}
