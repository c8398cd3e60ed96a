package task

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// This file keeps a Service that has no pin, or is about to lose it, from pods that have not passed their gate.

// findUntested returns the workloads that have pods from an earlier run which have not passed their gate, and which the Service would reach.
func (s switcher) findUntested(ctx context.Context) ([]traffic.Workload, error) {
	hasUntested := func(m inventory.Member) bool {
		return m.Namespace == s.node.ID.Namespace && (m.Handover.Gated || m.Handover.Rejected)
	}
	if !slices.ContainsFunc(s.env.handovers(), hasUntested) {
		return nil, nil
	}
	scene, known, err := s.scene(ctx)
	if !known {
		return nil, err
	}
	return scene.WithUntestedFor(s.Body), nil
}

// restorePin gives a Service that someone has deleted the pin that it had, if the old pods are still there.
// A Service that the release changes would not fit those.
func (s switcher) restorePin(w traffic.Workload) {
	sets := slices.DeleteFunc(slices.Clone(w.Detached), func(set *unstructured.Unstructured) bool {
		return object.PodLabels(set)[object.HashLabel] == "" || handover.IsUntested(set) || !traffic.Reaches(s.Body, set)
	})
	if len(sets) == 0 || s.member.ArrivedAs != s.Want.Target() {
		return
	}
	// There are several if a release has begun while the one before it was draining.
	lacksPort := func(set *unstructured.Unstructured) bool { return !traffic.DeclaresTargets(set, s.Body) }
	if fitting := slices.DeleteFunc(slices.Clone(sets), lacksPort); len(fitting) > 0 {
		sets = fitting
	}
	newest := slices.MaxFunc(sets, func(a, b *unstructured.Unstructured) int {
		return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	})
	s.Body = s.Body.DeepCopy()
	handover.SetPin(s.Body, w.Mark, object.PodLabels(newest)[object.HashLabel])
	s.After, s.Reason = s.Body, s.Reason+", and pinned to the old pods of "+w.Label()
}

// awaitGates holds back the creation of a Service, or its recreate, since it then has no pin.
func (s switcher) awaitGates(untested []traffic.Workload) []stage.Stage {
	gates := s.env.Traffic.Gated[s.node.ID.Namespace] && !s.env.Hooks.Skip
	if s.NeedsScene = s.NeedsScene || gates; s.env.Scenes == nil || s.Live == nil && object.Label(s.Body, object.PinLabel) != "" {
		return nil
	}
	var awaited []*model.Vertex
	if gates {
		awaited = s.gated()
	}
	for _, w := range untested {
		if w.After == nil {
			return []stage.Stage{stage.Stop(stage.Hold("not created, because it would reach the pods of " + w.Label() + " that have not passed their beforeSwitch hooks"))}
		}
		awaited = append(awaited, w.Vertex)
	}
	if len(awaited) == 0 {
		return nil
	}
	return []stage.Stage{{Name: "wait until its pods have passed their beforeSwitch hooks", Run: func(ctx context.Context, _ *cluster.Writer) (stage.Progress, error) {
		return s.awaitWorkloads(ctx, awaited)
	}}}
}

// checkUnpinning refuses to take the pin off a Service while the workload that has pinned it has left the graph, and stays with pods that have not passed their gate.
func (s switcher) checkUnpinning() error {
	mark := object.Label(s.Live, object.PinLabel)
	if mark == "" || s.Action != stage.Update || traffic.ChangesSelector(s.Body, s.Live) {
		return nil
	}
	if !s.Changed && object.Label(s.Body, object.PinLabel) == "" {
		s.Reason = "it is still pinned by an unfinished handover"
	}
	for _, m := range s.env.handovers() {
		if handover.Mark(s.env.Ownership.SetID, m.ID) != mark || !m.Handover.Gated {
			continue
		}
		if s.NeedsScene = true; s.peers.PlannedLeaving(m.ID).Decision.Action == stage.Keep {
			return fmt.Errorf("it would send traffic to the pods of %s, which have not passed their beforeSwitch hooks: first finish that release, or apply the earlier graph", m.ID)
		}
	}
	return nil
}
