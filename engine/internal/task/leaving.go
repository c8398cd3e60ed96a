package task

import (
	"cmp"
	"context"
	"slices"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// holdTraffic lists what has to happen before an object that carries traffic is deleted: the wait for what
// takes its place, and the drain. A destroy has neither, since nothing takes the place of anything.
func (v removalVisit) holdTraffic(ctx context.Context) (await, drain []stage.Stage, err error) {
	switch kind := v.node.ID.GroupKind(); {
	case v.env.Destroying:
	case object.Serves(kind):
		return v.holdWorkload(ctx)
	case traffic.IsRoute(kind):
		await, err = v.holdRoute(ctx)
	case kind == object.Service:
		await, err = v.holdService(ctx)
	}
	return await, nil, err
}

// awaitsRoutes tells an absent object in a namespace with routes. The prune comes after all routes anyway.
func (v removalVisit) awaitsRoutes() bool {
	return !v.node.Leaving && v.Live != nil && len(v.env.Traffic.Routes[v.node.ID.Namespace]) > 0
}

// mayAwaitSuccessors tells that no successor of the object can be waiting for its deletion.
func (v removalVisit) mayAwaitSuccessors(scene traffic.Scene) bool {
	return v.node.Leaving || scene.AbsentMayWait(v.node.ID.Namespace)
}

func (v removalVisit) holdRoute(ctx context.Context) ([]stage.Stage, error) {
	if !v.awaitsRoutes() {
		return nil, nil
	}
	scene, _, err := v.scene(ctx)
	return v.awaitRoutes(scene.RoutesSucceeding(RouteOutlook(v.env, v.node.Vertex, &v.Decision))), err
}

func (v removalVisit) holdService(ctx context.Context) (await []stage.Stage, _ error) {
	if !v.awaitsRoutes() && !traffic.HasPublicAddress(v.Live) {
		return nil, nil
	}
	scene, known, err := v.scene(ctx)
	if !known {
		return nil, err
	}
	if traffic.HasPublicAddress(v.Live) && v.mayAwaitSuccessors(scene) {
		await = v.awaitAddresses()
	}
	if v.awaitsRoutes() {
		await = append(await, v.awaitRoutes(scene.RoutesLeaving(v.node.ID))...)
	}
	return await, nil
}

func (v removalVisit) holdWorkload(ctx context.Context) (await, drain []stage.Stage, _ error) {
	if err := cmp.Or(v.findDetached(ctx), v.findFirst(ctx)); err != nil || v.First {
		return nil, nil, err
	}
	scene, _, err := v.scene(ctx)
	if err != nil || len(scene.Services) == 0 {
		return nil, nil, err
	}
	await, drain = releaser{v.visit, v.handover(inventory.Handover{}), v.Live}.stages(&scene)
	if !v.mayAwaitSuccessors(scene) {
		await = nil
	}
	if v.awaitsRoutes() {
		await = append(v.awaitRoutes(scene.DutiesOf(workloadOutlook(v.env, &v.node.Settings, &v.Decision)).Routes), await...)
	}
	return await, drain, nil
}

// freeClaims returns the stage that deletes the drained pods of a StatefulSet which is being deleted.
// If the StatefulSet takes its PVCs along, it is not gone until those are, and the pods still mount them.
func (v removalVisit) freeClaims() []stage.Stage {
	if v.member.Handover == nil || !object.DeletesClaims(v.Live) {
		return nil
	}
	return []stage.Stage{v.drain(v.handover(*v.member.Handover)).StopDraining(v.now)}
}

// findFirst finds whether a workload must go first, because a new workload cannot start while it runs. One that has left
// the graph then goes before the graph's own nodes are visited. For an absent one the new workload waits, in awaitDisplaced.
func (v removalVisit) findFirst(ctx context.Context) (err error) {
	v.Successors, err = v.displacing(ctx)
	for _, successor := range v.Successors {
		v.First = true
		v.node.Warn("expect downtime: it is deleted first, since " + successor.Label() + " needs its volume or host port")
	}
	return err
}

// warnOfDisplacing names the new workloads that need the volume or host port of one that has left the graph and stays.
func (v removalVisit) warnOfDisplacing(ctx context.Context) (err error) {
	if !v.node.Leaving || !object.HasReadyPods(v.Live) {
		return nil
	}
	v.Successors, err = v.displacing(ctx)
	for _, successor := range v.Successors {
		v.node.Warn("its pods keep the volume or host port that " + successor.Label() + " needs, which may then not start, or write beside them: scale it to 0 first")
	}
	return err
}

// displacing returns the workloads that the run starts, and that need this one's single-writer volume or its host port.
func (v removalVisit) displacing(ctx context.Context) (successors []*model.Vertex, failure error) {
	if v.env.Destroying || v.Live == nil || !object.Serves(v.node.ID.GroupKind()) || v.node.Leaving && v.env.ByID[v.node.ID] != nil {
		return nil, nil
	}
	// An absent node may be planned before its successor, and so has to be planned again.
	v.NeedsScene = v.NeedsScene || !v.node.Leaving
	for _, successor := range v.env.Traffic.Workloads[v.node.ID.Namespace] {
		d := v.peers.Planned(successor).Decision
		waitsToStart := d.Want != nil && !d.Vetoed && !object.HasReadyPods(d.Live) && object.Size(d.Want.Content()) > 0 || d.Action == stage.Create
		if waitsToStart && traffic.Displaces(d.Want.Content(), v.Live, v.sharedClaims(ctx, &failure)) && !traffic.DependsOn(v.node.Vertex, successor) {
			successors = append(successors, successor)
		}
	}
	return successors, failure
}

// awaitDisplaced returns the stage in which a workload waits for the end of the absent ones whose volume or host port it needs.
func awaitDisplaced(v *visit) []stage.Stage {
	absent := v.env.Traffic.Absent[v.node.ID.Namespace]
	if len(absent) == 0 {
		return nil
	}
	return []stage.Stage{{Run: func(context.Context, *cluster.Writer) (stage.Progress, error) {
		displaced := slices.DeleteFunc(slices.Clone(absent), func(old *model.Vertex) bool {
			return !slices.Contains(v.peers.Planned(old).Decision.Successors, v.node.Vertex)
		})
		return awaitDone(v.peers, displaced, "it needs the volume or host port that %s still has"), nil
	}}}
}

// awaitAddresses keeps a Service of type LoadBalancer while one that the graph wants has no address yet.
func (v removalVisit) awaitAddresses() []stage.Stage {
	balanced := slices.DeleteFunc(slices.Clone(v.env.Traffic.Services[v.node.ID.Namespace]), func(service *model.Vertex) bool {
		d := v.peers.Planned(service).Decision
		return d.Vetoed || object.String(d.Want.Content(), "spec", "type") != "LoadBalancer" || traffic.HasPublicAddress(d.Live)
	})
	if len(balanced) == 0 {
		return nil
	}
	return []stage.Stage{{Name: "wait until the graph's other load balancers have their addresses", Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		for _, service := range balanced {
			if progress := awaitNodes(v.peers, []*model.Vertex{service}, "it stays"); progress.Stops() {
				return progress, nil
			}
			live, err := w.Get(ctx, handover.Services, service.ID)
			if err != nil || live != nil && !traffic.HasPublicAddress(live) {
				return stage.WaitOn(handover.Services, "it stays until "+service.Label()+" has a load balancer address"), err
			}
		}
		return stage.Progress{}, nil
	}}}
}
