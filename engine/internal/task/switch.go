package task

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// switcher moves one Service from its old pods to its new ones.
type switcher struct{ *objectVisit }

// stages returns the wait for the new pods, and the stage that has to come just before the write.
func (s switcher) stages() (hold, last stage.Stage) {
	switches := false
	hold = stage.Stage{Name: "wait until the pods that it is to select are ready", Effects: s.writeEffects(), Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		workloads := Selected(s.env, s.peers, s.Body)
		if !s.switches(workloads) {
			return stage.Progress{}, nil
		}
		progress, err := s.awaitWorkloads(ctx, workloads)
		if err == nil && !progress.Stops() {
			progress, err = s.awaitPods(ctx, workloads)
		}
		if switches = !progress.Stops(); switches || err != nil {
			return progress, err
		}
		return s.keepWaiting(ctx, w, progress)
	}}
	return hold, stage.Do(func() {
		if switches {
			// Whichever pods this takes out of the Service have to drain from now on.
			s.env.Inventory.SetSwitching(s.node.ID, true)
			s.env.Inventory.Drains().EndAll(s.node.ID.Namespace)
		}
	})
}

// keepWaiting returns progress, unless the Service has no reason to wait for its new pods.
func (s switcher) keepWaiting(ctx context.Context, w *cluster.Writer, progress stage.Progress) (stage.Progress, error) {
	pods, err := handover.Selected(ctx, w.Reader, s.Live)
	if err != nil {
		return stage.Progress{}, err
	}
	pods = slices.DeleteFunc(pods, object.Terminating)
	// With no pods the Service has no traffic to lose, and the new pods may need it to find each other.
	if len(pods) == 0 && len(object.ServiceSelector(s.Live)) > 0 && len(s.gated()) == 0 {
		if untested, err := s.findUntested(ctx); len(untested) == 0 {
			return stage.Progress{}, err
		}
	}
	return progress, s.addPorts(ctx, w)
}

// gated returns the workloads that the Service would select, and whose new pods may have a gate to pass.
func (s switcher) gated() []*model.Vertex {
	return slices.DeleteFunc(Selected(s.env, s.peers, s.Body), func(v *model.Vertex) bool { return !hasGate(s.env, v) || !s.isRecreated(v) })
}

// awaitPods is the last look before the switch: the new selector has to find a ready pod, unless none is wanted.
// It also moves the pin of an overlap to the new pods, so that selector and ports change in one write.
func (s switcher) awaitPods(ctx context.Context, workloads []*model.Vertex) (stage.Progress, error) {
	if workload := pinnedTo(s.objectVisit); workload != nil {
		hash, err := handover.CurrentHash(ctx, s.reader, s.peers.Now(workload).Live)
		if err != nil {
			return stage.Progress{}, err
		}
		s.Body = s.Body.DeepCopy()
		object.Set(s.Body, hash, "spec", "selector", object.HashLabel)
	}
	pods, err := handover.Selected(ctx, s.reader, s.Body)
	if err != nil || slices.ContainsFunc(pods, object.PodServes) {
		return stage.Progress{}, err
	}
	// A workload's own readyWhen may hold before any of its pods is ready.
	wanted := slices.ContainsFunc(workloads, func(v *model.Vertex) bool { return wantsPods(s.peers.Now(v)) }) && len(object.ServiceSelector(s.Live)) > 0
	if !wanted && !s.env.Traffic.SelectsCustom(s.node.ID.Namespace, traffic.Selector(s.Body)) {
		return stage.Progress{}, nil
	}
	progress := stage.WaitOn(handover.Pods, "switches once its new selector finds a ready pod")
	progress.Release = schedule.Ready
	return progress, nil
}

// addPorts gives a Service that waits for its switch its new ports, which the coming pods may
// need to get ready. If the server refuses those beside the old ones, they come with the switch.
func (s switcher) addPorts(ctx context.Context, w *cluster.Writer) error {
	if !s.owns(s.Live) || s.Action != stage.Update {
		return nil
	}
	_, err := w.Edit(ctx, s.Live, func(u *unstructured.Unstructured) { traffic.AddNewPorts(u, s.Body) })
	if apierror.Refused(err) {
		return nil
	}
	return err
}

// switches tells whether the write would move traffic to pods that this run or an earlier one brings.
func (s switcher) switches(workloads []*model.Vertex) bool {
	rollsOut := func(workload *model.Vertex) bool {
		planned := s.peers.Planned(workload)
		return planned.Rolling || planned.Decision.Live == nil
	}
	switch {
	case !maps.Equal(object.ServiceSelector(s.Body), object.ServiceSelector(s.Live)):
		return true
	case slices.ContainsFunc(workloads, s.isRecreated):
		return traffic.ChangesPorts(s.Body, s.Live)
	}
	return traffic.Retargets(s.Body, s.Live) && (slices.ContainsFunc(workloads, rollsOut) || s.losesWorkload())
}

// losesWorkload tells whether the run deletes a workload that the Service reaches.
func (s switcher) losesWorkload() bool {
	for peer := range s.peers.AllPlanned() {
		d := peer.Decision
		if d.Action == stage.Delete && peer.ID.Namespace == s.node.ID.Namespace && object.Serves(peer.ID.GroupKind()) && traffic.Reaches(s.Live, d.Live) {
			return true
		}
	}
	return false
}

func (s switcher) isRecreated(workload *model.Vertex) bool {
	member, _ := s.env.Inventory.Member(workload.ID)
	return member.Handover != nil || s.peers.Planned(workload).Decision.Action == stage.Recreate
}

// awaitWorkloads passes once each workload has ready pods for the new selector.
func (s switcher) awaitWorkloads(ctx context.Context, workloads []*model.Vertex) (stage.Progress, error) {
	undone, done := "not switched", "switches"
	if s.Live == nil {
		undone, done = "not created", "is created"
	}
	for _, workload := range workloads {
		peer := s.peers.Now(workload)
		var wait stage.Progress
		switch serving := peer.Serving && object.Selects(traffic.Selector(s.Body), object.PodLabels(peer.Live)); {
		case peer.Decision.Excluded:
			continue
		case !peer.Serving && peer.Phase.Succeeded() && len(peer.Decision.untested) > 0:
			return stage.Hold(undone + ", because the pods of " + workload.Label() + " have not passed their beforeSwitch hooks"), nil
		case !serving && peer.Phase.Succeeded():
			return stage.Hold(undone + ", because " + workload.Label() + " has no ready pods for the new selector"), nil
		case !serving && peer.Phase.Finished():
			return stage.Skip(undone + ", because of " + workload.Label()), nil
		case !serving:
			wait = stage.WaitForPeers(done + " once " + workload.Label() + " is ready")
		default:
			ready, err := s.isStillReady(ctx, peer)
			if err != nil {
				return stage.Progress{}, err
			}
			if ready {
				continue
			}
			wait = stage.Poll(done + " once " + workload.Label() + " is ready again")
		}
		wait.Release = schedule.Ready
		return wait, nil
	}
	return stage.Progress{}, nil
}

// isStillReady asks the server, since the workload's node may have judged it a while ago, or from a cache.
func (s switcher) isStillReady(ctx context.Context, workload Snapshot) (bool, error) {
	live, err := s.reader.Get(ctx, workload.GVK, workload.ID)
	if err != nil || live == nil || live.GetUID() != workload.Live.GetUID() {
		return false, err
	}
	state, err := judge(ctx, s.visit, workload.Vertex, live)
	return state.Status == object.Ready, err
}
