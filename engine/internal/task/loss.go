package task

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/internal/hookenv"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// This file applies the rules of package retain to the deletes that a node asks for: the state absent, and a recreate.

// mayLose tells whether the run may destroy or strand the data of a node's object.
func (e *Env) mayLose(v *model.Vertex) bool {
	return !e.KeepData && (e.AllowDataLoss || v.AllowDataLoss || e.MayLose[v.ID])
}

// uninstalls tells a destroy that someone has asked for, as against one that undoes a failed first install.
func (e *Env) uninstalls() bool { return e.Destroying && !e.KeepData }

// warnOfLosses names in the plan what goes along with the live object.
func (v *visit) warnOfLosses(ctx context.Context) error {
	data, err := v.env.Data.Going(ctx, v.Live)
	if err != nil {
		return err
	}
	v.node.WarnOfLoss(data)
	ofOthers, err := v.env.Graphs.In(ctx, v.Live)
	v.node.WarnOfLoss(ofOthers)
	return err
}

// checkUnheld refuses to delete a PVC or a PersistentVolume that Kubernetes would then keep for as long as it is in use.
// restarts tells whether the run takes the object out of a workload's pods without waiting for the delete.
func (v *visit) checkUnheld(ctx context.Context, restarts func(workload *model.Vertex) bool) error {
	if !v.node.Is(object.Claim) && !v.node.Is(object.Volume) {
		return nil
	}
	outlook := retain.Outlook{Restarted: map[resource.ID]bool{}}
	for _, workload := range v.env.Traffic.Workloads[v.node.ID.Namespace] {
		outlook.Restarted[workload.ID] = restarts(workload)
	}
	outlook.Goes = func(_ context.Context, u *unstructured.Unstructured) (bool, error) {
		node := v.env.ByID[object.IDOf(u)]
		isOwnHook := u.GetKind() == object.Job.Kind && object.Label(u, hookenv.GraphLabel) == v.env.Ownership.SetID
		return isOwnHook || node != nil && node.State == resource.Absent, nil
	}
	holder, err := v.env.Usage.Holder(ctx, v.Live, outlook)
	if holder == "" || err != nil {
		v.node.Warn(v.env.Usage.Unchecked(v.node.ID))
		return err
	}
	return fmt.Errorf("its deletion could not finish, because %s uses it: remove that user, or scale it to 0, in an earlier run", holder)
}

// checkAbsent is the last word on an absent node, whose state is permission enough for its own data.
func (v removalVisit) checkAbsent(ctx context.Context) error {
	if object.Label(v.Live, object.PartOfLabel) != "" && !v.env.Ownership.Labelled(v.Live) {
		if err := v.mayAdopt(v.Live); err != nil {
			return err
		}
	}
	if !v.env.mayLose(v.node.Vertex) {
		switch ofOthers, err := v.env.Graphs.In(ctx, v.Live); {
		case err != nil:
			return err
		case ofOthers != "":
			return fmt.Errorf("deleting it %w, since %s: destroy that graph first, or move those objects; allowDataLoss on the node overrides this", retain.ErrDataLoss, ofOthers)
		}
	}
	return v.checkUnheld(ctx, func(workload *model.Vertex) bool {
		waitsForIt := slices.ContainsFunc(workload.Edges, func(e model.Edge) bool { return e.To == v.node.Vertex && !e.Inferred })
		return v.peers.Now(workload).Managed() && !waitsForIt && !slices.Contains(object.References(workload.Desired), v.node.ID)
	})
}

// loss is the data that a recreate would destroy or strand.
type loss struct {
	// what is "" if there is none.
	what string
	// ofOthers tells that the data may not be the graph's own to give up.
	ofOthers bool
}

func (r recreator) loss(ctx context.Context) (loss, error) {
	if r.node.Is(object.StatefulSet) {
		claims, err := changeClaims(ctx, r.objectVisit, r.Body)
		if claims.Stranded != "" || err != nil {
			return loss{what: claims.Stranded}, err
		}
	}
	if r.Resumed || r.Handover.Kind != resource.Replace {
		return loss{}, nil
	}
	if ofOthers, err := r.env.Graphs.In(ctx, r.Live); ofOthers != "" || err != nil {
		return loss{ofOthers, true}, err
	}
	data, err := r.env.Data.In(ctx, r.Live)
	if data == "" || err != nil {
		return loss{}, err
	}
	going, err := r.env.Data.Going(ctx, r.Live)
	if going != "" {
		data += " (" + going + ")"
	}
	return loss{data, retain.IsShared(r.node.ID.GroupKind())}, err
}

// checkLoss refuses a recreate that loses data without permission. Its advice leads to no loss that is not the graph's own.
func (r recreator) checkLoss(ctx context.Context, fields string) error {
	lost, err := r.loss(ctx)
	if lost.what == "" || err != nil {
		return err
	}
	way := "undo that change, or add an object with a new name and move the data to it"
	switch {
	case !r.Resumed && !r.allowed():
		return fmt.Errorf("%s %w, and to replace the object %w, since %s: %s", fields, ErrImmutable, retain.ErrDataLoss, lost.what, way)
	case r.env.mayLose(r.node.Vertex):
		r.node.WarnOfLoss("data is lost: " + lost.what)
		return nil
	case !lost.ofOthers:
		way += "; only if the data is not needed, set allowDataLoss on its node or pass " + retain.Flag(r.node.ID, r.env.Namespace)
	}
	return fmt.Errorf("%s, and to replace the object %w, since %s: %s", r.Reason, retain.ErrDataLoss, lost.what, way)
}

// checkResumedLoss is checkLoss for a run that finds the old object deleted. What the recreate began with has been checked.
func (r recreator) checkResumedLoss(ctx context.Context) error {
	if r.Want.Unknown || r.Want.Target() == r.member.Handover.Target {
		return nil
	}
	return r.checkLoss(ctx, "")
}

// checkStillOurs refuses to recreate a member that someone else has come to own, unless the run adopts.
func (r recreator) checkStillOurs() error {
	if !r.owns(r.Live) || r.node.Adopt || r.env.Ownership.Adopt {
		return nil
	}
	if taker := r.env.Ownership.TakenBy(r.Live, r.member.Inherited); taker != "" {
		return fmt.Errorf("%s, but the object %w any more: it belongs to %s; remove it from the graph, which leaves it in the cluster", r.Reason, ownership.ErrNotOwned, taker)
	}
	return nil
}

// noteClaims names in the plan what a StatefulSet's change means for its PVCs.
func (*statefulSetRules) noteClaims(ctx context.Context, v *objectVisit) error {
	isNew := v.Live == nil && !v.Resumed
	if !v.Action.Writes() || isNew && !retain.DeletesWhenScaled(v.Body) || v.Want.Unknown && v.Want.UnknownAnywhere {
		return nil
	}
	claims, err := changeClaims(ctx, v, cmp.Or(v.After, v.Body))
	for _, warning := range claims.Warnings {
		v.node.Warn(warning)
	}
	for _, lost := range claims.Losses {
		v.node.WarnOfLoss(lost)
	}
	v.takes = claims.Deleted
	return err
}

// checkForeseen refuses a scale-down that would delete PVCs which the plan did not name, also in a run that nobody has approved.
// In an unattended run it refuses any that the run has found no way around.
func checkForeseen(v *visit) error {
	if len(v.takes) > 0 && v.env.Unattended {
		return fmt.Errorf("to put it back would delete %s, which takes a run whose plan you can review", v.takes[0])
	}
	if len(v.takes) == 0 || v.env.Foreseen == nil {
		return nil
	}
	planned := v.peers.Planned(v.node.Vertex).Decision
	for _, id := range v.takes {
		if planned.Want != nil && !planned.Want.Unknown && !slices.Contains(planned.takes, id) {
			return fmt.Errorf("it has been scaled up since the plan, and to scale it down would delete %s: plan again", id)
		}
	}
	return nil
}

// volumesOf returns what the record of a handover keeps of a StatefulSet, so that its PVCs are known once it is deleted.
func volumesOf(live *unstructured.Unstructured) string {
	if len(object.Items(live, "spec", "volumeClaimTemplates")) == 0 {
		return ""
	}
	pointers := []object.Pointer{object.Replicas, {"spec", "ordinals"}, {"spec", "volumeClaimTemplates"}}
	text, _ := json.Marshal(object.Extract(live, pointers)) // It is decoded JSON.
	return string(text)
}

// warnOfLeftovers tells what becomes of the pods and the PVCs of a workload that a recreate has deleted, and that is no longer wanted.
func (v removalVisit) warnOfLeftovers() {
	if v.member.Handover.Kind == resource.Replace {
		return
	}
	v.node.Warn("an unfinished recreate has detached its pods, which are deleted now")
	old := object.Stub(v.node.GVK, v.node.ID.Namespace, v.node.ID.Name)
	if utiljson.Unmarshal([]byte(v.member.Handover.Volumes), &old.Object) == nil {
		for _, warning := range retain.LeftClaims(old) {
			v.node.Warn(warning)
		}
	}
}

// changeClaims compares a StatefulSet, which a recreate may have deleted by now, with what it is to become.
func changeClaims(ctx context.Context, v *objectVisit, after *unstructured.Unstructured) (retain.ClaimChanges, error) {
	before := v.Live
	if v.Resumed {
		// A record with no volumes still has the replicas, and the rest is taken to be unchanged.
		before = v.Body.DeepCopy()
		var recorded struct {
			Spec map[string]any `json:"spec"`
		}
		if err := utiljson.Unmarshal([]byte(cmp.Or(v.member.Handover.Volumes, v.member.Handover.Carried, "{}")), &recorded); err != nil {
			return retain.ClaimChanges{}, fmt.Errorf("the record of its handover is damaged: %w", err)
		}
		if v.member.Handover.Volumes != "" {
			before.Object["spec"] = recorded.Spec
		} else if replicas, known := recorded.Spec["replicas"]; known {
			object.Set(before, replicas, object.Replicas...)
		}
	} else if before == nil {
		// A new one adopts the pods that a deleted one has left, and scales them down. Until then nothing deletes their PVCs.
		before = after.DeepCopy()
		object.Set(before, "Retain", "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
	}
	return retain.ChangeClaims(ctx, v.reader, before, after)
}
