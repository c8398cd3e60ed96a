package task

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/object"
)

// RouteOutage says how going from one route to another moves traffic from a Service that has ready pods
// to a backend that the plan leaves with none, or returns "". A route cannot wait for such a backend.
func RouteOutage(ctx context.Context, env *Env, r *cluster.Reader, peers Peers, before, after *unstructured.Unstructured) (string, error) {
	from, to := traffic.Moves(before, after)
	var serving *traffic.Backend
	for i := 0; i < len(from) && len(to) > 0 && serving == nil; i++ {
		switch serves, err := mayServe(ctx, r, from[i].Service); {
		case err != nil:
			return "", err
		case serves:
			serving = &from[i]
		}
	}
	if serving == nil {
		return "", nil
	}
	for _, backend := range to {
		switch fault, err := faultOf(ctx, env, r, peers, backend); {
		case apierrors.IsForbidden(err):
		case err != nil:
			return "", err
		case fault != "":
			return fmt.Sprintf("%s moves traffic from %s to %s, which %s", object.IDOf(after), serving.Service, backend.Service, fault), nil
		}
	}
	return "", nil
}

// faultOf says why a backend will have no endpoints once the plan is carried out, or returns "".
func faultOf(ctx context.Context, env *Env, r *cluster.Reader, peers Peers, backend traffic.Backend) (_ string, err error) {
	var service traffic.Service
	if v := env.ByID[backend.Service]; v != nil {
		if service = serviceOutlook(env, peers.Planned(v)); service.Unknown {
			return "", nil
		}
	}
	if object.IsUnknown(backend.Service.String()) {
		return "", nil
	}
	if service.Before == nil && service.After == nil {
		if service.After, err = r.Get(ctx, handover.Services, backend.Service); err != nil {
			return "", err
		}
	}
	switch {
	case service.After == nil:
		return "does not exist after this run", nil
	case !backend.IsPortOf(service.After) && !object.HasUnknown(service.After):
		return "has no port " + backend.Port, nil
	}
	if serves, err := willServe(ctx, env, r, peers, service.After); serves || err != nil {
		return "", err
	}
	return "this run leaves with no endpoints", nil
}

// willServe is mayServe for a Service, and the graph's workloads, as the plan would leave them.
func willServe(ctx context.Context, env *Env, r *cluster.Reader, peers Peers, service *unstructured.Unstructured) (bool, error) {
	if selector := traffic.Selector(service); len(selector) == 0 || env.Traffic.SelectsCustom(service.GetNamespace(), selector) {
		return true, nil
	}
	// The index spares the commonest case a look at every node. It lacks the workloads that have left the graph and stay.
	for _, workload := range Selected(env, peers, service) {
		if s := peers.Planned(workload); workloadOutlook(env, s.Settings, s.Decision).WillServe(service) {
			return true, nil
		}
	}
	// The pods that it finds now do not count if the run takes them away.
	losesPods := false
	for s := range peers.AllPlanned() {
		if s.ID.Namespace != service.GetNamespace() || !object.Serves(s.ID.GroupKind()) || s.Decision.Excluded {
			continue
		}
		w := workloadOutlook(env, s.Settings, s.Decision)
		if w.WillServe(service) {
			return true, nil
		}
		losesPods = losesPods || slices.ContainsFunc(append(slices.Clip(w.Detached), w.Before), func(old *unstructured.Unstructured) bool { return traffic.Reaches(service, old) })
	}
	if losesPods {
		return false, nil
	}
	// The pods may be those of a workload that the run leaves out, or that the graph does not have.
	pods, err := handover.Selected(ctx, r, service)
	return slices.ContainsFunc(pods, object.PodServes), err
}
