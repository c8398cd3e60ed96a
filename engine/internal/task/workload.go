package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/rbac"
	"github.com/stateengine/stateengine/resource"
)

// workloadRules are those of the kinds whose pods Services select. They carry out the duties that package traffic hands out.
type workloadRules struct {
	noRules
	// duties are found once in a pass, since carrying them out changes what they were found from.
	duties *traffic.Duties
	scene  *traffic.Scene
}

func (r *workloadRules) decided(ctx context.Context, v *objectVisit) error {
	if !v.Action.Writes() && v.member.Handover == nil {
		return nil
	}
	if v.Action.Writes() && v.Live != nil && !v.Want.UnknownAnywhere {
		v.node.WarnOfLoss(retain.Unmounted(v.Live, cmp.Or(v.After, v.Body)))
	}
	if v.StartsRollout() || v.Action == stage.Recreate {
		autoscaler, _ := declaredAutoscaler(v.visit, v.node.ID)
		v.maxReplicas = autoscaler.Most
	}
	if r.duties == nil {
		if err := r.findDuties(ctx, v); err != nil || r.duties == nil {
			return err
		}
	}
	v.duties, v.knownScene = *r.duties, r.scene
	switch {
	case v.duties.Refused != "":
		return errors.New(v.duties.Refused)
	case v.duties.Blocked != "" && !v.Resumed:
		v.veto(string(v.Action) + " held: " + v.duties.Blocked)
		v.held = true
	case v.Action == stage.Create && v.env.autoscalers.MayScale(v.node.ID) && v.duties.Replicas > object.Size(v.Body):
		object.Set(v.Body, v.duties.Replicas, object.Replicas...)
	}
	overlaps := v.Handover != nil && v.Handover.Kind == resource.Overlap
	replacesPods := v.StartsRollout() || v.Action == stage.Recreate || v.Action == stage.Create && v.duties.Replicas > 0
	if replacesPods && !overlaps && len(v.node.Hooks[hooks.BeforeSwitch]) > 0 {
		v.node.Warn("its beforeSwitch hooks do not run, because this change is no overlap: that takes recreateOn: change, the same name and kind, and pods that can run side by side")
	}
	return nil
}

func (r *workloadRules) findDuties(ctx context.Context, v *objectVisit) error {
	if err := v.findDetached(ctx); err != nil {
		return err
	}
	relabels := v.Action == stage.Update && !labels.Equals(object.PodLabels(v.Live), object.PodLabels(v.After))
	if own := object.Strings(v.Live, "spec", "selector", "matchLabels"); relabels && own != nil {
		pods, err := v.reader.List(ctx, handover.Pods, v.node.ID.Namespace, client.MatchingLabels(own))
		if apierror.IgnoreForbidden(err) != nil {
			return err
		}
		for _, pod := range slices.DeleteFunc(pods, object.Terminating) {
			v.neighbours = append(v.neighbours, pod.GetLabels())
		}
	}
	if !v.mayHaveDuties() {
		return nil
	}
	scene, known, err := v.scene(ctx)
	if known {
		r.scene, r.duties = &scene, new(scene.DutiesOf(workloadOutlook(v.env, &v.node.Settings, &v.Decision)))
	}
	return err
}

// mayHaveDuties spares the commonest changes, such as a new image, a look at the other nodes.
func (v *objectVisit) mayHaveDuties() bool {
	switch {
	case v.Handover != nil:
		return true
	case v.Action == stage.Create:
		return v.env.autoscalers.MayScale(v.node.ID) || hasGate(v.env, v.node.Vertex)
	}
	return len(v.node.Hooks[hooks.BeforeSwitch]) > 0 || workloadOutlook(v.env, &v.node.Settings, &v.Decision).LeavesServices()
}

// beforeWrite has the workload wait for the nodes that its Services need first, and then takes those Services along.
func (r *workloadRules) beforeWrite(v *objectVisit, hookStages []stage.Stage) []stage.Stage {
	stages := slices.Concat(v.awaitTurn(), hookStages, awaitDisplaced(v.visit))
	switch {
	case v.Action == stage.Update && len(v.duties.Follow) > 0:
		selectors := map[resource.ID]labels.Set{}
		for _, move := range v.duties.Follow {
			selectors[move.Service.ID] = move.Selector
		}
		stages = append(stages, handover.Router{Of: v.handover(inventory.Handover{})}.Widen(selectors, object.PodLabels(v.Body)))
	case v.Action == stage.Recreate && len(v.duties.Pin) > 0:
		// A later run knows of the pins only by the record.
		record := recreator{v}.record()
		stages = append(stages, stage.Stage{Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			v.env.Inventory.Handovers().Begin(v.node.ID, record)
			return stage.Progress{}, v.env.Inventory.Flush(ctx, w)
		}}, handover.Router{Of: v.handover(record)}.Pin(idsOf(v.duties.Pin)))
	}
	return append(stages, v.spareDetached()...)
}

// spareDetached keeps a Deployment that is about to be created from adopting the ReplicaSets which another's
// handover has detached, as after a rename. It would scale them down while their pods are all that serves.
func (v *objectVisit) spareDetached() []stage.Stage {
	if !v.node.Is(object.Deployment) || v.Action == stage.Update {
		return nil
	}
	var marks []string
	for _, m := range v.env.handovers() {
		// A workload that the graph still has is not being succeeded, and looks after its own.
		node := v.env.ByID[m.ID]
		if m.Namespace == v.node.ID.Namespace && (node == nil || node.State == resource.Absent || node.When != nil) && m.ID != v.node.ID {
			marks = append(marks, handover.Mark(v.env.Ownership.SetID, m.ID))
		}
	}
	if len(marks) == 0 {
		return nil
	}
	return []stage.Stage{handover.HideFrom(v.Body, marks)}
}

func idsOf(vertices []*model.Vertex) (ids []resource.ID) {
	for _, v := range vertices {
		ids = append(ids, v.ID)
	}
	return ids
}

// awaitTurn lists what has to happen before the workload's old pods begin to leave their Services.
func (v *objectVisit) awaitTurn() (stages []stage.Stage) {
	if v.duties.Blocked != "" {
		return []stage.Stage{stage.Stop(stage.Hold("held: " + v.duties.Blocked))}
	}
	stages = v.awaitRoutes(v.duties.Routes)
	if len(v.duties.After) > 0 {
		stages = append(stages, stage.Stage{Name: "wait until its Services have other ready pods", Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			if progress := awaitNodes(v.peers, v.duties.After, "its pods stay as they are"); progress.Stops() {
				return progress, nil
			}
			for _, service := range v.knownScene.ServicesAround(object.PodLabels(v.Live)) {
				if service.Before == service.After && traffic.Reaches(service.Before, v.Live) {
					if listed, err := handover.Listed(ctx, w.Reader, service.Before); err != nil || !listed {
						return stage.WaitOn(handover.Slices, "the endpoints of its Services do not list the other pods yet"), err
					}
				}
			}
			return stage.Progress{}, nil
		}})
	}
	for _, move := range v.duties.Follow {
		if !serviceOutlook(v.env, v.peers.Planned(move.Service)).Hooked {
			continue
		}
		stages = append(stages, stage.Stage{Run: func(context.Context, *cluster.Writer) (stage.Progress, error) {
			switch s := v.peers.Now(move.Service); {
			case s.HooksPassed:
				return stage.Progress{}, nil
			case s.Phase.Finished():
				return stage.Progress{Phase: stage.Skipped, Message: "because of " + s.Label()}, nil
			default:
				return stage.WaitForPeers("waiting for the Before hooks of " + s.Label()), nil
			}
		}})
	}
	return stages
}

// afterWrite ends the drain of a workload that was being removed, and is wanted again.
func (*workloadRules) afterWrite(_ context.Context, v *objectVisit) ([]stage.Stage, error) {
	record := v.member.Handover
	if record == nil || record.Kind != resource.Replace || v.Action == stage.Recreate || v.Vetoed || (recreator{v}).replacing() {
		return nil, nil
	}
	return stage.Releasing(schedule.Present, []stage.Stage{v.drain(v.handover(*record)).StopDraining(v.now)}), nil
}

// statefulSetRules also replace the pods that a StatefulSet's controller would not.
type statefulSetRules struct{ workloadRules }

func (r *statefulSetRules) decided(ctx context.Context, v *objectVisit) error {
	if err := r.workloadRules.decided(ctx, v); err != nil {
		return err
	}
	return r.noteClaims(ctx, v)
}

func (r *statefulSetRules) afterWrite(ctx context.Context, v *objectVisit) ([]stage.Stage, error) {
	stages, err := r.workloadRules.afterWrite(ctx, v)
	drain := v.drain(v.handover(inventory.Handover{}))
	switch onDelete := object.String(cmp.Or(v.Body, v.Live), "spec", "updateStrategy", "type") == "OnDelete"; {
	case err != nil || !v.node.Managed() || v.Vetoed || onDelete:
	case v.Action == stage.Recreate || recreator{v}.replacing():
		stages = append(stages, drain.ReplaceAdopted(v.now))
	case v.Live != nil:
		var stuck []stage.Stage
		stuck, err = drain.ReplaceStuck(ctx, v.Live, v.StartsRollout(), v.now)
		stages = append(stages, stuck...)
	}
	if planned := v.peers.Planned(v.node.Vertex).Decision; planned.Live != nil && planned.After != nil && object.FirstOrdinal(planned.Live) != object.FirstOrdinal(planned.After) {
		stages = append(stages, handover.AwaitOrdinals(v.now))
	}
	for i, s := range stages {
		stages[i].Run = func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			progress, err := s.Run(ctx, w)
			if progress.Stops() && v.node.NoWait && !progress.Again {
				v.state = object.Readiness{Reason: progress.Message}
				return stage.Progress{}, err
			}
			progress.Release = schedule.Present
			return progress, err
		}
	}
	return stages, err
}

// needsOverlap tells whether a run that allows no loss has to replace an ordinary rollout by an overlap.
func (r recreator) needsOverlap(ctx context.Context) (bool, error) {
	if !r.env.NoDowntime || r.node.AllowDowntime || !r.node.Is(object.Deployment) || !r.StartsRollout() || holdsRollouts(r.After) {
		return false, nil
	}
	services, err := r.reader.ListOnce(ctx, handover.Services, r.node.ID.Namespace)
	pods := object.PodLabels(r.Live)
	loses := slices.ContainsFunc(services, func(live *unstructured.Unstructured) bool {
		if !traffic.MaySelect(live, pods) {
			return false
		}
		want := live
		if node := r.env.ByID[object.IDOf(live)]; node != nil && !node.IsRef {
			want = node.Desired
		}
		return handover.CarriesTraffic(live) && traffic.RolloutLoses(live, want, r.Live, r.After)
	})
	if !loses {
		return false, apierror.IgnoreForbidden(err)
	}
	kind, err := r.chooseHandover(ctx)
	return kind == resource.Overlap, err
}

// warnIfUndeletable tries the update by which the garbage collector ends the old workload's deletion. It only
// warns, since the policy that refuses the engine may well exempt the garbage collector, or terminating objects.
func (r recreator) warnIfUndeletable(ctx context.Context, reader *cluster.Reader) {
	_, err := reader.DryRun().Edit(ctx, r.Live, func(u *unstructured.Unstructured) {
		u.SetFinalizers(append(u.GetFinalizers(), "stateengine.dev/probe"))
	})
	if _, denied := rbac.Denied(err); apierror.Refused(err) && !denied {
		r.node.Warn("the server refuses any update of the old object. If it refuses the garbage collector's too, the deletion never ends and " +
			"lost pods are not replaced: first make the workload comply, in a run that recreates nothing: " + err.Error())
	}
}

// checkHandover warns of what a recreate means for the pods' neighbours, and tries the edits that follow its delete.
func (r recreator) checkHandover(ctx context.Context, reader *cluster.Reader) (unchecked string, _ error) {
	if !object.Serves(r.node.ID.GroupKind()) {
		return "", nil
	}
	old, coming := object.PodLabels(r.Live), object.PodLabels(r.Body)
	for _, policy := range traffic.PodPolicies {
		all, err := reader.ListOnce(ctx, cluster.V1(policy.Kind), r.node.ID.Namespace)
		if apierror.IgnoreForbidden(err) != nil {
			return "", err
		}
		for _, live := range all {
			if !traffic.MayConcern(policy.Field, live, old) {
				continue
			}
			after, node := live, r.env.ByID[object.IDOf(live)]
			if _, listed := r.env.Inventory.Member(object.IDOf(live)); node == nil && listed {
				continue // It has left the graph, and is about to be pruned.
			}
			if node != nil && r.peers.Now(node).Managed() {
				after = node.Desired
			}
			r.node.Warn(traffic.CoverageWarning(policy.Field, live, after, old, coming))
			if traffic.Admits(live, old) && !traffic.Admits(after, coming) {
				r.node.Warn(fmt.Sprintf("%s admits the old pods as peers, and will not admit the new ones", object.IDOf(live)))
			}
		}
	}
	if r.Handover.Kind == resource.Overlap && !r.undoesOverlap() {
		quotas, err := reader.ListOnce(ctx, cluster.V1(schema.GroupKind{Kind: "ResourceQuota"}), r.node.ID.Namespace)
		if apierror.IgnoreForbidden(err) != nil {
			return "", err
		}
		for _, quota := range quotas {
			r.node.Warn(traffic.QuotaWarning(quota, r.Body))
		}
	}
	r.warnIfUndeletable(ctx, reader)
	if err := r.handover(r.record()).CheckGates(ctx, r.Live, r.Body); err != nil {
		return "", err
	}
	return r.checked("relabel the ReplicaSets of", r.handover(r.record()).CheckRelabelling(ctx, r.Live, r.Body))
}
