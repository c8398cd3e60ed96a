package task

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// write returns the stages up to and including the write of the decision.
func (v *objectVisit) write(ctx context.Context) ([]stage.Stage, error) {
	switch {
	case !v.Action.Writes():
		return nil, nil
	case v.Resumed:
		stages, err := recreator{v}.replacement(ctx, *v.member.Handover)
		return append(v.awaitTurn(), stages...), err
	}
	stages := []stage.Stage{stage.Do(func() { Enlist(v.env, &v.node.Settings, v.Want, v.Live) })}
	stages = slices.Concat(stages, v.endDeletion(), v.groupHooks(), v.task.rules.beforeWrite(v, v.env.Hooks.Before(v.reader, v.change())))
	if err := v.checkHookJobs(stages); err != nil {
		return nil, err
	}
	switch v.Action {
	case stage.Recreate:
		release, err := v.env.Hooks.ReleaseClaim(ctx, v.reader, v.node.ID)
		if err != nil {
			return nil, err
		}
		recreate, err := recreator{v}.stages(ctx)
		return slices.Concat(stages, release, recreate), err
	case stage.Create:
		create := v.sending("create it", v.create)
		create.Check = decider{v}.checkCreate
		return append(stages, stage.Do(v.commit), create), nil
	}
	return append(stages, stage.Do(v.commit), v.sending("update it", v.update)), nil
}

// endDeletion lists the AfterDelete hooks that are still due for an object which is wanted again. They run before it is back.
func (v *objectVisit) endDeletion() []stage.Stage {
	scope := inventory.Scope(v.node.Vertex)
	if v.Action != stage.Create || len(v.node.Hooks) == 0 || !slices.Contains(v.env.Inventory.Change(scope).Owed, hooks.AfterDelete) {
		return nil
	}
	deletion := hookrun.Change{Vertex: v.node.Vertex, Goal: inventory.Goal{Target: string(stage.Delete)}, Action: stage.None}
	return append(v.env.Hooks.After(v.reader, deletion, v.now, afterArrival...), stage.Stage{Run: func(context.Context, *cluster.Writer) (stage.Progress, error) {
		v.env.Inventory.EndChange(scope)
		return stage.Progress{Phase: stage.Waiting, Message: "its earlier deletion is over", Advanced: true, Again: true}, nil
	}})
}

// checkHookJobs refuses a hook that would run a Job in a Namespace before that Namespace is created.
func (v *objectVisit) checkHookJobs(before []stage.Stage) error {
	if !v.node.Is(object.Namespace) || v.Action != stage.Create {
		return nil
	}
	for _, s := range before {
		if slices.Contains(s.Effects, cluster.TemporaryObjects(object.Job, v.node.ID.Name)) {
			return fmt.Errorf("its %s cannot run in the Namespace before that exists: give the Job another namespace, or make it an afterCreate hook", s.Name)
		}
	}
	return nil
}

// groupHooks returns the stages in which a changing member runs, or waits for, the
// BeforeChange hooks of its groups. A plan shows those hooks under their group.
func (v *objectVisit) groupHooks() (stages []stage.Stage) {
	for _, group := range v.node.Within {
		if !startsGroupHooks(v.env, v.node.Vertex, &v.Decision) || len(group.Hooks) == 0 {
			continue
		}
		stages = append(stages, stage.Stage{Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			change := groupChange(v.env, group, v.peers, map[*model.Vertex]*desired.Object{v.node.Vertex: v.Want})
			return v.peers.Turn(group).Run(ctx, w, v.env.Hooks, change, v.node.Vertex)
		}})
	}
	return stages
}

// commit records, just before the write, what a later run must know of it.
func (v *objectVisit) commit() {
	v.env.Hooks.Owe(v.change())
	inventory.Neighbours{Of: v.env.Inventory}.SetSetBy(v.node.ID, v.theirs.ToRemember(v.Action == stage.Recreate))
	v.noteApplied()
}

// noteApplied records the target of an object that has Change hooks, so that putting it back after a loss is no change.
func (v *objectVisit) noteApplied() {
	hasChangeHooks := func(owner *model.Vertex) bool {
		return len(owner.Hooks[hooks.BeforeChange])+len(owner.Hooks[hooks.AfterChange]) > 0
	}
	switch {
	case v.Vetoed:
	case hasChangeHooks(v.node.Vertex) || slices.ContainsFunc(v.node.Within, hasChangeHooks):
		v.env.Inventory.SetApplied(v.node.ID, v.Want.Target())
	default:
		v.env.Inventory.SetApplied(v.node.ID, "")
	}
}

// sending returns the stage that stores the inventory, writes the object with send, and takes note of the outcome.
func (v *objectVisit) sending(name string, send func(context.Context, *cluster.Writer, *unstructured.Unstructured) (*unstructured.Unstructured, error)) stage.Stage {
	return stage.Stage{Name: name, Effects: v.writeEffects(), Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		body := v.Body
		if v.Action != stage.Update {
			body = v.task.rules.creating(v)
		}
		if err := v.env.Inventory.Flush(ctx, w); err != nil {
			return stage.Progress{}, err
		}
		// To put back a reference that the garbage collector has just removed would undo an orphaning.
		if v.env.ConfirmOwner != nil && v.Live != nil && v.env.Controls(body) && !v.env.Controls(v.Live) {
			if err := v.env.ConfirmOwner(ctx); err != nil {
				return stage.Progress{}, err
			}
		}
		if (references{v.visit}).lackedBy(body) != nil {
			body = body.DeepCopy()
			references{v.visit}.add(body) // The inventory has only just been created.
		}
		live, err := send(ctx, w, body)
		if err != nil {
			// A conflict may be with this very write, which client-go sends again after a Retry-After.
			if apierror.Transient(err) {
				v.task.attempted = v.Action
			}
			return stage.Progress{}, v.refusal(string(v.Action), err)
		}
		v.env.Inventory.SetFromSecret(v.node.ID, v.Want.FromSecret)
		if v.Live != nil && !v.owns(v.Live) {
			inventory.Neighbours{Of: v.env.Inventory}.SetInherited(v.node.ID, ownership.Inherited(live))
		}
		v.node.Warn(v.env.Repairs.note(v.node.ID, &v.Decision, v.env.Now()))
		decider{v}.noteInSync(live)
		v.see(live)
		v.task.attempted = ""
		// If each repair had the timeout count anew, a controller that keeps undoing it would keep the run going for ever.
		repairs := v.node.Snapshot().Done != stage.None && v.Action != stage.Recreate
		v.node.did(v.Action)
		return stage.Progress{Advanced: !repairs}, nil
	}}
}

func (*objectVisit) create(ctx context.Context, w *cluster.Writer, body *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return w.Apply(ctx, body, nil)
}

// update applies body, once a leftover of the merge is gone and the fields of earlier appliers are the engine's.
func (v *objectVisit) update(ctx context.Context, w *cluster.Writer, body *unstructured.Unstructured) (live *unstructured.Unstructured, err error) {
	live = v.Live
	if v.mend {
		if live, err = w.Update(ctx, v.After, live); err != nil {
			return nil, err
		}
	}
	if managed := fields.Takeover(live, v.takeOver); managed != nil {
		live, err = w.Edit(ctx, live, func(u *unstructured.Unstructured) { object.Set(u, managed, "metadata", "managedFields") })
		if err != nil {
			return nil, err
		}
	}
	return w.Apply(ctx, body, live)
}
