package task

import (
	"cmp"
	"context"
	"fmt"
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

// serviceRules keep a live Service on its pods until those that it would select
// are all ready. That is a wait, not an edge: the workload may well depend on
// the Service, which counts as ready meanwhile.
type serviceRules struct {
	noRules
	// early tells that the Service may be written before its switch, and so runs its Before hooks first.
	early bool
	// routes have to leave the Service before a write takes something from it.
	routes []*model.Vertex
	// untested have pods that have not passed their gate, and that the Service would reach once it is created or recreated.
	untested []traffic.Workload
}

// leftAlone keeps the pin of an unfinished overlap, which that workload's node moves and removes.
func (*serviceRules) leftAlone(v *objectVisit) []object.Pointer {
	if pinnedTo(v) == nil {
		return nil
	}
	return []object.Pointer{{"spec", "selector", object.HashLabel}, {"metadata", "labels", object.PinLabel}}
}

// pinnedTo returns the workload whose overlap has pinned the Service, if the Service is still to select that workload, or nil.
func pinnedTo(v *objectVisit) *model.Vertex {
	mark := object.Label(v.Live, object.PinLabel)
	if mark == "" {
		return nil
	}
	for _, workload := range Selected(v.env, v.peers, v.Want.Content()) {
		member, _ := v.env.Inventory.Member(workload.ID)
		if member.Handover != nil && handover.Mark(v.env.Ownership.SetID, workload.ID) == mark {
			return workload
		}
	}
	return nil
}

func (r *serviceRules) decided(ctx context.Context, v *objectVisit) (err error) {
	if v.Action == stage.Create || v.Action == stage.Recreate {
		if r.untested, err = (switcher{v}).findUntested(ctx); err != nil {
			return err
		}
	}
	if v.Action == stage.Create && len(r.untested) == 1 {
		switcher{v}.restorePin(r.untested[0])
	}
	if err := (switcher{v}).checkUnpinning(); err != nil {
		return err
	}
	service := serviceOutlook(v.env, Snapshot{Settings: &v.node.Settings, Decision: &v.Decision})
	if service.BreaksRoutes() && len(v.env.Traffic.Routes[v.node.ID.Namespace]) > 0 {
		scene, _, err := v.scene(ctx)
		if r.routes = scene.RoutesLeaving(v.node.ID); err != nil {
			return err
		}
	}
	if r.early || !service.Hooked || v.Live == nil {
		return nil
	}
	scene, _, err := v.scene(ctx)
	planned := cmp.Or(v.peers.Planned(v.node.Vertex).Decision.Live, v.Live)
	r.early = traffic.AddsPorts(v.Body, v.Live) || scene.MayMoveEarly(planned)
	return err
}

func (r *serviceRules) beforeWrite(v *objectVisit, hookStages []stage.Stage) []stage.Stage {
	hookStages = slices.Concat(v.awaitRoutes(r.routes), hookStages, []stage.Stage{stage.Do(func() { v.node.Publish(func(s *Snapshot) { s.HooksPassed = true }) })})
	if v.Live == nil {
		return append(switcher{v}.awaitGates(r.untested), hookStages...)
	}
	if v.Action == stage.Recreate {
		hookStages = append(switcher{v}.awaitGates(r.untested), hookStages...)
	}
	losesPin := object.Label(v.Live, object.PinLabel) != object.Label(v.Body, object.PinLabel)
	if !losesPin && !traffic.ChangesSelector(v.Body, v.Live) && !traffic.ChangesPorts(v.Body, v.Live) {
		return hookStages
	}
	// A plan may come to the Service before it has built the workloads, so any workload that is built counts.
	unbuilt := func(*model.Vertex) *unstructured.Unstructured { return nil }
	namespace, selector := v.node.ID.Namespace, traffic.Selector(v.Body)
	if len(v.env.Traffic.Selected(namespace, selector, unbuilt)) == 0 && !v.env.Traffic.SelectsCustom(namespace, selector) {
		return hookStages
	}
	hold, last := switcher{v}.stages()
	if r.early {
		return append(hookStages, hold, last)
	}
	return slices.Concat([]stage.Stage{hold}, hookStages, []stage.Stage{last})
}

// nodePortHolder explains a create that is refused because a Service which is leaving the graph still has its node port, or returns nil.
func (d decider) nodePortHolder(ctx context.Context, refusal error) error {
	if !d.node.Is(object.Service) || len(apierror.Causes(refusal)) == 0 {
		return nil
	}
	all, _ := d.reader.ListOnce(ctx, handover.Services, d.node.ID.Namespace) // Without the list, the server's own words will do.
	for _, other := range all {
		port := traffic.SharedNodePort(d.Body, other)
		if port == 0 {
			continue
		}
		node := d.env.ByID[object.IDOf(other)]
		goesFirst := node != nil && slices.Contains(d.node.Edges, model.Edge{To: node})
		if !goesFirst {
			return fmt.Errorf("its node port %d is held by %s: choose another port, or give that Service as absent and have this node depend on it: %w", port, object.IDOf(other), refusal)
		}
		d.Unchecked = fmt.Sprintf("it needs the node port of %s, which this run changes first", node.Label())
	}
	return nil
}

// onceReady waits until a switched Service's endpoints have followed, so that the old pods may go.
func (*serviceRules) onceReady(v *objectVisit) []stage.Stage {
	return stage.Releasing(schedule.Ready, []stage.Stage{{Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		if member, _ := v.env.Inventory.Member(v.node.ID); !member.Switching {
			return stage.Progress{}, nil
		}
		if listed, err := handover.Listed(ctx, w.Reader, v.current); err != nil || !listed {
			return stage.WaitOn(handover.Slices, "its endpoints do not list the new pods yet"), err
		}
		v.env.Inventory.SetSwitching(v.node.ID, false)
		return stage.Progress{}, nil
	}}})
}

// Selected returns the workloads whose pods a Service would find, or might, if their labels are yet to be built.
func Selected(env *Env, peers Peers, service *unstructured.Unstructured) []*model.Vertex {
	return env.Traffic.Selected(service.GetNamespace(), traffic.Selector(service), func(workload *model.Vertex) *unstructured.Unstructured {
		now, planned := peers.Now(workload), peers.Planned(workload)
		switch {
		case now.Want != nil:
			return now.Want.Content()
		case now.Phase.Finished() && now.Live != nil:
			return now.Live
		case planned.Want != nil && !planned.Want.Unknown:
			return planned.Want.Content()
		}
		return nil
	})
}
