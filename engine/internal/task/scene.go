package task

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Scenes are the namespaces of a run as its plan has them, each worked out once. It is safe for concurrent use.
type Scenes struct {
	mu          sync.Mutex
	byNamespace map[string]traffic.Scene
	// planned are the Services, workloads and routes, by namespace.
	planned map[string][]Snapshot
}

// SceneOf returns the Services and workloads of a namespace, as they are and as the plan would leave them.
func SceneOf(ctx context.Context, env *Env, r *cluster.Reader, peers Peers, namespace string) (traffic.Scene, error) {
	env.Scenes.mu.Lock()
	defer env.Scenes.mu.Unlock()
	if scene, known := env.Scenes.byNamespace[namespace]; known {
		return scene, nil
	}
	if env.Scenes.planned == nil {
		env.Scenes.planned, env.Scenes.byNamespace = map[string][]Snapshot{}, map[string]traffic.Scene{}
		for s := range peers.AllPlanned() {
			if !s.Decision.Excluded && (s.Is(object.Service) || object.Serves(s.ID.GroupKind()) || traffic.IsRoute(s.ID.GroupKind())) {
				env.Scenes.planned[s.ID.Namespace] = append(env.Scenes.planned[s.ID.Namespace], s)
			}
		}
	}
	scene, unread := traffic.Scene{}, map[resource.ID]*model.Vertex{}
	inGraph, podsChange := map[resource.ID]bool{}, false
	for _, s := range env.Scenes.planned[namespace] {
		switch d := s.Decision; {
		case object.Serves(s.ID.GroupKind()):
			w := workloadOutlook(env, s.Settings, d)
			podsChange = podsChange || w.Way != traffic.Unchanged && w.Before != nil || len(w.Detached) > 0
			scene.Workloads = append(scene.Workloads, w)
		case s.Is(object.Service) && d.Action == stage.Keep:
			unread[s.ID] = s.Vertex
		case s.Is(object.Service):
			inGraph[s.ID], scene.Services = true, append(scene.Services, serviceOutlook(env, s))
		default:
			if route := RouteOutlook(env, s.Vertex, d); route.Before != route.After || route.Draining {
				scene.Routes = append(scene.Routes, route)
			}
		}
	}
	if podsChange {
		all, err := r.ListOnce(ctx, handover.Services, namespace)
		if apierror.IgnoreForbidden(err) != nil {
			return scene, err
		}
		for _, live := range all {
			if id := object.IDOf(live); !inGraph[id] && handover.CarriesTraffic(live) {
				scene.Services = append(scene.Services, traffic.Service{Vertex: unread[id], Before: live, After: live, Declared: traffic.Selector(live)})
			}
		}
	}
	scene = traffic.NewScene(env.Traffic, scene.Services, scene.Workloads, scene.Routes...)
	env.Scenes.byNamespace[namespace] = scene
	return scene, nil
}

// missed tells whether the scene of a live Service's namespace was worked out without that Service, or with another selector for it.
func (s *Scenes) missed(live *unstructured.Unstructured) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	scene, known := s.byNamespace[live.GetNamespace()]
	return known && !slices.ContainsFunc(scene.ServicesAround(traffic.Selector(live)), func(service traffic.Service) bool {
		return service.Before != nil && service.Before.GetName() == live.GetName() && !traffic.ChangesSelector(service.Before, live)
	})
}

// scene returns the node's own namespace, or false while the plan has not come to every node yet.
// The plan visits a node that has asked for a scene again, once it has.
func (v *visit) scene(ctx context.Context) (_ traffic.Scene, known bool, _ error) {
	v.NeedsScene = true
	if v.env.Scenes == nil {
		return traffic.Scene{}, false, nil
	}
	scene, err := SceneOf(ctx, v.env, v.reader, v.peers, v.node.ID.Namespace)
	return scene, err == nil, err
}

func hasUnknown(set labels.Set) bool { return object.IsUnknown(set.String()) }

var wayOf = map[resource.Handover]traffic.Way{resource.Overlap: traffic.Overlap, resource.Roll: traffic.Roll, resource.Replace: traffic.Replace}

func workloadOutlook(env *Env, n *Settings, d *Decision) traffic.Workload {
	w := traffic.Workload{
		Vertex: n.Vertex, Before: d.Live, After: d.Live, Detached: d.detached, Neighbours: d.neighbours, Untested: d.untested, MaxReplicas: d.maxReplicas, Drain: n.Drain,
		Declared: object.PodLabels(cmp.Or(d.Want.Content(), n.Desired)), Mark: handover.Mark(env.Ownership.SetID, n.ID),
	}
	if d.Action.Writes() {
		w.After = d.After
	}
	switch {
	case d.Action == stage.Delete, d.Want == nil && d.Live == nil && len(d.detached) > 0:
		w.Way, w.Absent, w.First, w.Declared = traffic.Removed, !n.Leaving, d.First, nil
	case d.Action == stage.Recreate:
		w.Way, w.Gated = wayOf[d.Handover.Kind], hasGate(env, n.Vertex)
		w.Restarts = w.Way == traffic.Roll && (d.Live == nil || handover.Restarts(d.Live, d.After))
	case d.Action == stage.Update && n.Is(object.ReplicaSet):
		// A ReplicaSet's template is only for the pods that it makes later.
		w.Way, w.After = traffic.InPlace, d.Live.DeepCopy()
		object.Set(w.After, object.Size(d.After), object.Replicas...)
	case d.Action == stage.Update && n.Is(object.Pod):
		w.Way, w.Restarts = traffic.InPlace, !reflect.DeepEqual(d.Live.Object["spec"], d.After.Object["spec"])
	case d.Action == stage.Update:
		// A StatefulSet's rollout that is stuck on its last pod goes on to the others once that pod is scaled away.
		isMidway := n.Is(object.StatefulSet) && traffic.HasOldPods(d.Live)
		w.Way, w.Restarts = traffic.InPlace, d.StartsRollout() || isMidway && object.Size(d.After) < object.Size(d.Live)
	case d.Action == stage.Create:
		w.Way = traffic.InPlace
	}
	if n.Leaving {
		w.Declared, w.Kept = nil, d.Action == stage.Keep
	}
	if d.Want != nil && d.Want.Unknown {
		w.Undecided, w.Unknown = true, d.Want.UnknownAnywhere || hasUnknown(w.Declared) || w.Declared == nil
	}
	return w
}

func serviceOutlook(env *Env, s Snapshot) traffic.Service {
	d := s.Decision
	service := traffic.Service{Vertex: s.Vertex, Before: d.Live, After: d.Live, Recreated: d.Action == stage.Recreate, Declared: traffic.Selector(d.Live)}
	if d.Action.Writes() {
		service.After = d.After
	}
	if !s.Managed() || s.Leaving {
		return service
	}
	service.Declared = object.ServiceSelector(cmp.Or(d.Want.Content(), s.Desired))
	if d.Want == nil {
		return service // The run leaves the node out, or its plan has failed.
	}
	service.Unknown = d.Want.UnknownAnywhere || d.Want.Unknown && (hasUnknown(service.Declared) || service.Declared == nil)
	ignoresSelector := slices.ContainsFunc(s.Ignored, func(p object.Pointer) bool {
		return p[0] == "spec" && (len(p) == 1 || p[1] == "selector" || p[1] == "*")
	})
	service.Writable = !d.Vetoed && !ignoresSelector
	service.Hooked = d.Action.Writes() && !env.Hooks.Skip && len(s.Hooks[hooks.BeforeChange])+len(s.Hooks[hooks.BeforeUpdate]) > 0
	return service
}

// RouteOutlook returns a route as it is, and as a decision would leave it.
func RouteOutlook(env *Env, v *model.Vertex, d *Decision) traffic.Route {
	member, _ := env.Inventory.Member(v.ID)
	route := traffic.Route{Vertex: v, Before: d.Live, After: d.Live, Draining: member.Switching}
	switch {
	case d.Action == stage.Delete:
		route.After = nil
	case d.Action.Writes():
		route.After = cmp.Or(d.After, d.Want.Content())
	}
	return route
}

// findDetached notes what an unfinished handover has left that still has ready pods, and what has not passed its gate.
func (v *visit) findDetached(ctx context.Context) error {
	if v.member.Handover == nil {
		return nil
	}
	detached, err := v.handover(*v.member.Handover).Detached(ctx)
	v.untested = slices.DeleteFunc(slices.Clone(detached), func(u *unstructured.Unstructured) bool { return !handover.IsUntested(u) })
	if v.Live != nil && v.member.Handover.IsUntested(v.Live.GetUID()) {
		v.untested = append(v.untested, v.Live)
	}
	v.detached = slices.DeleteFunc(detached, func(u *unstructured.Unstructured) bool {
		return !object.HasReadyPods(u) || metav1.GetControllerOfNoCopy(u) != nil && v.Live != nil
	})
	return apierror.IgnoreForbidden(err)
}

// pause is the node's wait for the proxies.
func (v *visit) pause() handover.Pause {
	return handover.Pause{Inventory: v.env.Inventory, ID: v.node.ID, Time: min(v.node.Drain, v.env.LongestWait), Now: v.env.Now}
}

func (v *visit) drain(of *handover.Handover) handover.Drain {
	return handover.Drain{Of: of, Pause: v.pause(), Warn: v.node.Warn}
}

// sharedClaims returns a function that tells whether pods on several nodes can mount a PVC, and notes in failure why it could not tell.
func (v *visit) sharedClaims(ctx context.Context, failure *error) func(resource.ID) bool {
	return func(id resource.ID) bool {
		claim, err := v.neighbour(ctx, id)
		*failure = cmp.Or(*failure, apierror.IgnoreForbidden(err))
		modes, _ := object.Get(claim, "spec", "accessModes").([]any)
		return slices.Contains(modes, "ReadWriteMany") || slices.Contains(modes, "ReadOnlyMany")
	}
}
