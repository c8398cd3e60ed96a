package task

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// routeRules keep an Ingress or a Gateway API route on its backends until the new backends have ready endpoints.
// The same goes for a host that moves from one route to another.
type routeRules struct {
	noRules
	// predecessors are the live routes that it takes a host from, and successors the nodes that take one from it.
	predecessors []*unstructured.Unstructured
	successors   []*model.Vertex
}

func (r *routeRules) decided(ctx context.Context, v *objectVisit) error {
	route := RouteOutlook(v.env, v.node.Vertex, &v.Decision)
	if !route.ChangesHosts() {
		return nil
	}
	scene, _, err := v.scene(ctx)
	r.predecessors, r.successors = route.Predecessors(scene.Routes), scene.RoutesSucceeding(route)
	return err
}

func (r *routeRules) beforeWrite(v *objectVisit, hookStages []stage.Stage) []stage.Stage {
	hookStages = append(v.awaitRoutes(r.successors), hookStages...)
	var inherited []resource.ID
	for _, route := range r.predecessors {
		inherited = append(inherited, traffic.Backends(route)...)
	}
	old := append(traffic.Backends(v.Live), inherited...)
	backends := slices.DeleteFunc(traffic.Rerouted(v.Body, v.Live), func(id resource.ID) bool {
		service := v.env.ByID[id]
		return service == nil || service.IsRef || service.State == resource.Absent || slices.Contains(inherited, id)
	})
	if len(old) == 0 || len(backends) == 0 {
		return hookStages
	}
	hold := stage.Stage{Name: "keep its backends until the new ones have ready endpoints", Run: func(ctx context.Context, _ *cluster.Writer) (stage.Progress, error) {
		v.pause().End() // The drain of an earlier switch does not count for this one.
		progress, err := awaitBackends(ctx, v, backends)
		if err != nil || !progress.Stops() {
			v.env.Inventory.SetSwitching(v.node.ID, true)
			return progress, err
		}
		// A route whose backends have no pods has no traffic to lose.
		for _, id := range old {
			if serves, err := mayServe(ctx, v.reader, id); serves || err != nil {
				return progress, err
			}
			// A Service that someone has deleted is about to come back.
			if service := v.env.ByID[id]; service != nil && !service.IsRef && service.State != resource.Absent {
				if pods, err := handover.Selected(ctx, v.reader, service.Desired); err != nil || slices.ContainsFunc(pods, object.PodServes) {
					return progress, apierror.IgnoreForbidden(err)
				}
			}
		}
		return stage.Progress{}, nil
	}}
	// Its dependents wait for the switch, unless the switch may be waiting for one of them.
	if slices.ContainsFunc(backends, func(id resource.ID) bool { return v.env.Traffic.Needs(id.Namespace, v.node.Vertex) }) {
		return append(stage.Releasing(schedule.Ready, []stage.Stage{hold}), hookStages...)
	}
	return append([]stage.Stage{hold}, hookStages...)
}

// mayServe tells whether a Service has a ready pod, or gets its endpoints in a way that does not show.
func mayServe(ctx context.Context, r *cluster.Reader, id resource.ID) (bool, error) {
	live, err := r.Get(ctx, handover.Services, id)
	if live == nil || len(object.ServiceSelector(live)) == 0 {
		return live != nil || apierrors.IsForbidden(err), apierror.IgnoreForbidden(err)
	}
	pods, err := handover.Selected(ctx, r, live)
	return slices.ContainsFunc(pods, object.PodServes) || apierrors.IsForbidden(err), apierror.IgnoreForbidden(err)
}

func awaitBackends(ctx context.Context, v *objectVisit, backends []resource.ID) (stage.Progress, error) {
	what := "it keeps its backends"
	if v.Live == nil {
		what = "it is not created"
	}
	for _, id := range backends {
		service := v.env.ByID[id]
		s := v.peers.Now(service)
		if s.Decision.Excluded {
			continue
		}
		if progress := awaitNodes(v.peers, []*model.Vertex{service}, what); progress.Stops() && !s.Decision.Vetoed {
			return progress, nil
		}
		if s.Live == nil {
			return stage.Hold(what + ", because " + service.Label() + " is missing"), nil
		}
		if progress := awaitNodes(v.peers, Selected(v.env, v.peers, s.Live), what); progress.Stops() {
			return progress, nil
		}
		listed, err := handover.Listed(ctx, v.reader, s.Live)
		if err == nil && listed && v.env.Traffic.SelectsCustom(id.Namespace, traffic.Selector(s.Live)) {
			listed, err = mayServe(ctx, v.reader, id)
		}
		if !listed && !apierrors.IsForbidden(err) {
			return stage.Poll(what + " until " + service.Label() + " has ready endpoints"), err
		}
	}
	return stage.Progress{}, nil
}

// awaitRoutes returns the stage in which an old route, an old backend or its workload waits for some routes to switch and to drain.
func (v *visit) awaitRoutes(routes []*model.Vertex) []stage.Stage {
	if len(routes) == 0 {
		return nil
	}
	return []stage.Stage{{Name: "wait until the routes have moved its traffic elsewhere", Run: func(context.Context, *cluster.Writer) (stage.Progress, error) {
		return awaitNodes(v.peers, routes, "it stays as it is"), nil
	}}}
}

// onceReady gives the route's controller the drain time to follow, before the old backends may go.
func (*routeRules) onceReady(v *objectVisit) []stage.Stage {
	return stage.Releasing(schedule.Ready, []stage.Stage{{Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		if member, _ := v.env.Inventory.Member(v.node.ID); !member.Switching {
			return stage.Progress{}, nil
		}
		if progress, err := v.pause().Await(ctx, w, "draining its old backends"); progress.Stops() || err != nil {
			return progress, err
		}
		v.pause().End()
		v.env.Inventory.SetSwitching(v.node.ID, false)
		return stage.Progress{}, nil
	}}})
}

// networkPolicyRules have a NetworkPolicy admit the old pods of a workload, beside the new ones, for as long as they serve.
type networkPolicyRules struct {
	noRules
	// awaited are the nodes that have to be through before the old pods are gone. pruned tells that some go only in the prune.
	awaited []*model.Vertex
	pruned  bool
	found   bool
}

func (r *networkPolicyRules) decided(ctx context.Context, v *objectVisit) error {
	if v.Action != stage.Update || r.found {
		return nil
	}
	v.NeedsScene = true
	if v.env.Scenes == nil {
		return nil
	}
	r.found = true
	for s := range v.peers.AllPlanned() {
		if !object.Serves(s.ID.GroupKind()) || s.Decision.Excluded {
			continue
		}
		w := workloadOutlook(v.env, s.Settings, s.Decision)
		losesAccess := slices.ContainsFunc(append([]*unstructured.Unstructured{w.Before}, w.Detached...), func(old *unstructured.Unstructured) bool {
			pods := object.PodLabels(old)
			outgoing := old != w.Before || !labels.Equals(pods, object.PodLabels(w.After))
			return outgoing && object.HasReadyPods(old) && traffic.Admits(v.Live, pods) && !traffic.Admits(v.After, pods)
		})
		switch {
		case losesAccess && s.Leaving:
			r.pruned, r.awaited = true, append(r.awaited, v.env.Traffic.Services[s.ID.Namespace]...)
		case losesAccess:
			r.awaited = append(r.awaited, s.Vertex)
		}
	}
	return ctx.Err()
}

func (r *networkPolicyRules) beforeWrite(v *objectVisit, hookStages []stage.Stage) []stage.Stage {
	if len(r.awaited) == 0 || v.Action != stage.Update {
		return hookStages
	}
	both := stage.Stage{Name: "admit the old and the new peers until the old pods are gone", Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		var progress stage.Progress
		for _, awaited := range r.awaited {
			switch s := v.peers.Now(awaited); {
			case !s.Phase.Finished():
				progress = stage.WaitForPeers("it admits the old pods too, until " + s.Label() + " is through")
			case s.Phase != stage.Ready && !progress.Stops():
				progress = stage.Hold("it admits the old pods too, because " + s.Label() + " is not through")
			}
		}
		if !progress.Stops() && r.pruned {
			// Those pods are pruned only after this node is done, but their Services have left them.
			var err error
			if progress, err = v.pause().Await(ctx, w, "it admits the old pods too, while they drain"); err != nil {
				return progress, err
			}
		}
		if !progress.Stops() {
			v.pause().End()
			return progress, nil
		}
		_, err := w.Edit(ctx, v.Live, func(u *unstructured.Unstructured) { traffic.AddRules(u, v.After) })
		return progress, err
	}}
	return append(hookStages, stage.Releasing(schedule.Ready, []stage.Stage{both})...)
}
