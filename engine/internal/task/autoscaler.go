package task

import (
	"context"
	"slices"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// autoscalerRules are those of HPAs, whose change can scale a workload that the run does not write.
type autoscalerRules struct{ noRules }

// decided names in the plan the PVCs that go when a lower maxReplicas scales a StatefulSet down.
func (autoscalerRules) decided(ctx context.Context, v *objectVisit) error {
	if !v.Action.Writes() || v.Want.Unknown {
		return nil
	}
	target, most := object.ScaleTarget(v.Body), object.Int(v.Body, "spec", "maxReplicas")
	if target.GroupKind() != object.StatefulSet {
		return nil
	}
	live, err := v.reader.View.Confirmed(ctx, cluster.V1(object.StatefulSet), target)
	if live == nil {
		return apierror.IgnoreForbidden(err)
	}
	after := live.DeepCopy()
	if node := v.env.ByID[target]; node != nil && v.peers.Planned(node).Decision.After != nil {
		// The same run may change the retention policy.
		after = v.peers.Planned(node).Decision.After.DeepCopy()
	}
	// The live HPA may scale up to its own maximum at any moment.
	if v.env.Unattended && retain.DeletesWhenScaled(after) && max(object.Size(live), object.Int(v.Live, "spec", "maxReplicas")) > most {
		outcome := "left as it is"
		if v.Live == nil {
			outcome = "not created again"
		}
		v.veto(outcome + ", because its maxReplicas could delete PVCs of " + target.String())
		return nil
	}
	if object.Size(live) <= most {
		return nil
	}
	object.Set(after, most, object.Replicas...)
	claims, err := retain.ChangeClaims(ctx, v.reader, live, after)
	for _, lost := range claims.Losses {
		v.node.WarnOfLoss("it scales " + target.String() + " down: " + lost)
	}
	v.takes = claims.Deleted
	return err
}

// declaredAutoscaler returns the graph's autoscaler of a workload.
func declaredAutoscaler(v *visit, workload resource.ID) (_ desired.Autoscaler, found bool) {
	if fixed, found := v.env.autoscalers.Fixed[workload]; found {
		return fixed, true
	}
	for _, other := range v.env.autoscalers.Open[workload.Namespace] {
		// An autoscaler comes after its target, so the plan has to come back.
		v.NeedsScene = true
		planned := v.peers.Planned(other).Decision
		if a, isOne := desired.AutoscalerOf(planned.Want.Content()); isOne && a.Target == workload && !planned.Excluded {
			return a, true
		}
	}
	return desired.Autoscaler{}, false
}

// findRescaling has an autoscaler that has left the graph deleted first, if it could undo the replicas that the run,
// or another autoscaler, gives its target. Each such scale-down stops pods, and may delete their PVCs.
func findRescaling(v *visit) {
	autoscaler, isOne := desired.AutoscalerOf(v.Live)
	if !v.node.Leaving || v.env.Destroying || !isOne {
		return
	}
	successor, isReplaced := declaredAutoscaler(v, autoscaler.Target)
	undoes := autoscaler.Fights(successor)
	if target := v.env.ByID[autoscaler.Target]; target != nil && !undoes {
		planned := v.peers.Planned(target)
		d := planned.Decision
		rescales := d.Action.Writes() && d.After != nil && (d.Live == nil || object.Size(d.After) != object.Size(d.Live))
		// Even if the live number is the declared one now, the autoscaler may change it during the run.
		isIgnored := slices.ContainsFunc(target.Ignored, func(p object.Pointer) bool { return p.Covers(object.Replicas) })
		undoes = rescales || !isReplaced && !isIgnored && planned.Managed() && object.Get(d.Want.Content(), object.Replicas...) != nil
	}
	if undoes {
		v.First = true
		v.node.Warn("it is deleted first, or it could undo the replicas of " + autoscaler.Target.String())
	}
}
