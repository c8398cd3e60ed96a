package run

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// recoverMembers lists the graph's own objects and steps anew for a teardown that finds no inventory. When the owner's
// namespace is deleted, the inventory may go at once, and members outside that namespace would otherwise stay for ever.
func (t teardown) recoverMembers(ctx context.Context) error {
	err := t.relist(ctx, func(*model.Vertex) bool { return true }, func(env *task.Env, v *model.Vertex, live *unstructured.Unstructured) {
		owesHooks := v.Index >= 0 && v.State != resource.Absent && v.HasDeleteHooks() && !v.Unserved
		// A workload that Kubernetes has collected may have left detached pods, which are found by its entry.
		mayHaveLeftPods := object.Serves(v.ID.GroupKind()) && v.State != resource.Exists && !v.IsRef
		if live != nil || owesHooks || mayHaveLeftPods {
			task.Enlist(env, &task.NewNode(v, env.Options, false).Settings, nil, live)
			t.inventory.SetControlled(v.ID, t.graph.Referable(v, v.Desired, live, t.opts.AllowDataLoss))
			t.inventory.SetArrived(v.ID, "")
		}
	})
	if err != nil {
		return err
	}
	t.inventory.Claim(t.graph.OwnerName())
	t.records().SetGuarded(teardownRunsCode(t.call))
	// Without hooks and steps nothing can run twice, and what is left can be found again.
	t.inventory.SetStorable(t.inventory.Summary().Guarded)
	return nil
}

// recoverLeaving lists anew what the graph can switch off, if the inventory was lost while the owner lives.
// The pass lists only what is wanted, and so would leave the rest for ever. The marker shows that there was an inventory.
func (t teardown) recoverLeaving(ctx context.Context) error {
	if t.graph.Owner == nil || t.graph.Owner.GetUID() == "" || t.opts.Offline {
		return nil
	}
	if seen, err := t.view.View.Get(ctx, inventory.Kind, t.markerID()); err != nil || !t.refersToOwner(seen.Object) {
		return err
	}
	canLeave := func(v *model.Vertex) bool { return v.When != nil || v.Index < 0 }
	return t.relist(ctx, canLeave, func(env *task.Env, v *model.Vertex, live *unstructured.Unstructured) {
		if live != nil {
			task.Enlist(env, &task.NewNode(v, env.Options, false).Settings, nil, live)
		}
	})
}

// relist recovers the record of each step, and calls found for each chosen node whose object is the graph's or is missing.
func (t teardown) relist(ctx context.Context, chosen func(*model.Vertex) bool, found func(*task.Env, *model.Vertex, *unstructured.Unstructured)) error {
	env, reader := t.newEnv()
	if err := task.RecoverSteps(ctx, env, reader); err != nil {
		return err
	}
	for _, v := range slices.Concat(t.graph.Vertices, t.graph.Excluded) {
		if v.NoObject || !chosen(v) {
			continue
		}
		live, err := reader.View.Confirmed(ctx, v.GVK, v.ID)
		if err != nil {
			return v.Blame(fmt.Errorf("reading: %w", err))
		}
		if live == nil || t.graph.Ownership.Owns(live, false) {
			found(env, v, live)
		}
	}
	return nil
}
