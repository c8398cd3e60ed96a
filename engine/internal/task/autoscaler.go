package task

import (
	"context"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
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
	if live == nil || object.Size(live) <= most {
		return apierror.IgnoreForbidden(err)
	}
	after := live.DeepCopy()
	if node := v.env.ByID[target]; node != nil && v.peers.Planned(node).Decision.After != nil {
		// The same run may change the retention policy.
		after = v.peers.Planned(node).Decision.After.DeepCopy()
	}
	object.Set(after, most, object.Replicas...)
	claims, err := retain.ChangeClaims(ctx, v.reader, live, after)
	if v.env.Added != nil && len(claims.Deleted) > 0 {
		// Nobody reviews the plan with which a failed run is undone.
		v.veto("left as it is, because a lower maxReplicas would delete PVCs of " + target.String())
		return err
	}
	for _, lost := range claims.Losses {
		v.node.WarnOfLoss("it scales " + target.String() + " down: " + lost)
	}
	v.takes = claims.Deleted
	return err
}

// findRescaling has an autoscaler that has left the graph deleted first, if it would undo the replicas that the run gives its target.
func findRescaling(v *visit) {
	autoscaler, isOne := desired.AutoscalerOf(v.Live)
	target := v.env.ByID[autoscaler.Target]
	if !v.node.Leaving || v.env.Destroying || !isOne || target == nil {
		return
	}
	if d := v.peers.Planned(target).Decision; d.Action.Writes() && d.After != nil && (d.Live == nil || object.Size(d.After) != object.Size(d.Live)) {
		v.First = true
		v.node.Warn("it is deleted first, or it would undo the replicas of " + target.Label())
	}
}
