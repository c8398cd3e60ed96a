package task

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// afterWrite returns the stages that follow the write, or that make up the whole list if none is needed.
func (v *objectVisit) afterWrite(ctx context.Context) (stages []stage.Stage, err error) {
	if v.Vetoed {
		stages = append(stages, stage.Do(func() { v.node.Warn(v.Reason) }))
	}
	if !v.Action.Writes() {
		if v.current == nil {
			return append(stages, stage.Stop(v.withoutObject())), nil
		}
		if v.Readiness, err = judge(ctx, v.visit, v.node.Vertex, v.current); err != nil {
			return nil, err
		}
		if v.node.State != resource.Exists && v.owns(v.current) && object.Annotation(v.current, object.ReleasedAnnotation) != "" {
			stages = append(stages, v.takeBack())
		}
		if !v.node.Managed() && v.env.Ownership.MustOutliveOwner(v.node.Vertex, v.current) {
			stages = append(stages, references{v.visit}.removal()...)
		} else {
			stages = append(stages, references{v.visit}.addition()...)
		}
	}
	ofKind, err := v.task.rules.afterWrite(ctx, v)
	if err != nil {
		return nil, err
	}
	ready, rest := stage.Stage{Run: v.awaitReady}, v.onceReady()
	if v.isHeld() {
		rest = nil // Nothing that waits for readiness can happen in this run.
	}
	waits := v.Action.Writes() || v.Readiness.Status != object.Ready
	if waits && !v.node.NoWait && slices.ContainsFunc(rest, func(s stage.Stage) bool { return s.Name != "" && !s.InSync }) {
		ready.Name = "wait until it is ready"
	}
	return slices.Concat(stages, []stage.Stage{{Run: v.record}}, ofKind, []stage.Stage{ready}, rest), nil
}

func (v *objectVisit) withoutObject() stage.Progress {
	if v.Vetoed || v.node.NoWait {
		return stage.Hold(v.Reason)
	}
	return stage.Wait("it does not exist")
}

func (v *objectVisit) isHeld() bool { return v.Readiness.Status == object.Held && !v.node.NoWait }

// record brings the inventory up to date with an object that needs no more writing.
func (v *objectVisit) record(context.Context, *cluster.Writer) (progress stage.Progress, _ error) {
	if t := v.task; t.attempted != "" && !v.Vetoed && fields.Ours(v.current).Ours() {
		// An earlier visit's write went through, and only its answer was lost.
		v.node.did(t.attempted)
		t.attempted, progress.Advanced = "", true
	}
	Enlist(v.env, &v.node.Settings, v.Want, v.current)
	v.env.Inventory.SetControlled(v.node.ID, v.env.Controls(v.current))
	if v.node.Is(object.Secret) {
		inventory.SetGenerated(v.env.Inventory, v.node.ID, generator{v}.stored())
	}
	return progress, nil
}

// awaitReady passes once the object is ready, or at once if the node does not wait for that.
func (v *objectVisit) awaitReady(ctx context.Context, w *cluster.Writer) (_ stage.Progress, err error) {
	switch {
	case v.state.Reason != "":
		// A stage of the kind has found the object not ready.
	case v.Action.Writes():
		if v.state, err = judge(ctx, v.visit, v.node.Vertex, v.current); err != nil {
			return stage.Progress{}, err
		}
	default:
		v.state = v.Readiness
	}
	switch {
	case v.state.Status == object.Ready:
	case v.node.NoWait:
		v.state = object.Readiness{Status: object.Held, Reason: "not waited for: " + v.state.Reason}
	case v.state.Status == object.Held:
		return stage.Hold(v.state.Reason), nil
	case v.state.Status == object.Failed:
		trouble, hopeless := Explain(ctx, w.Reader, v.node.Snapshot())
		return stage.Progress{}, cmp.Or(hopeless, errors.New(v.state.Reason+trouble))
	default:
		return waitFor(v.current, v.state.Reason), nil
	}
	return stage.Progress{}, nil
}

// waitFor is the wait for a live object that is not ready.
func waitFor(live *unstructured.Unstructured, reason string) stage.Progress {
	progress := stage.Wait(reason)
	kind := live.GroupVersionKind().GroupKind()
	// A CRD is of no use to its dependents until it is established.
	if kind != object.CRD {
		progress.Release = schedule.Present
	}
	// A StatefulSet's pod can get stuck with no change to the status.
	if kind == object.StatefulSet && object.Int(live, "status", "updatedReplicas") < object.Int(live, "status", "replicas") {
		progress.On = handover.Pods
	}
	return progress
}

// onceReady returns the stages that follow readiness: the After hooks, and the end of a switch or a handover.
func (v *objectVisit) onceReady() []stage.Stage {
	serve := stage.Do(func() {
		v.node.Publish(func(s *Snapshot) { s.Serving = s.Serving || v.state.Status == object.Ready })
	})
	stages := slices.Concat(gate{v}.stages(), []stage.Stage{serve}, stage.Releasing(schedule.Present, v.afterHooks()))
	stages = append(append(stages, stage.Stage{Run: v.endChange}), v.task.rules.onceReady(v)...)
	if v.Handover != nil {
		stages = append(stages, stage.Releasing(schedule.Ready, recreator{v}.ending())...)
	}
	return append(stages, stage.Stage{Run: v.done})
}

func (v *objectVisit) afterHooks() []stage.Stage {
	if len(v.node.Hooks) == 0 {
		return nil
	}
	change := v.change()
	change.Live = cmp.Or(v.After, v.current)
	void := []hooks.Point{hooks.AfterDelete}
	record := v.member.Handover
	if record != nil && v.Action != stage.Recreate && v.current != nil && record.From == v.current.GetUID() {
		void = append(void, hooks.AfterRecreate) // The recreate was called off before the old object went.
	}
	stages := v.env.Hooks.After(v.reader, change, v.now, void...)
	untouched := !v.Action.Writes() && v.task.attempted == "" && v.node.Snapshot().Done == stage.None
	if untouched && v.current != nil && !v.Vetoed && !v.task.calledInSync {
		stages = append(stages, v.env.Hooks.InSync(v.reader, change)...)
	}
	return stages
}

// endChange follows the After hooks. An object that was not waited for gets no further.
func (v *objectVisit) endChange(context.Context, *cluster.Writer) (stage.Progress, error) {
	v.task.calledInSync = true
	v.env.Inventory.EndChange(inventory.Scope(v.node.Vertex))
	v.noteApplied()
	switch {
	case !v.env.Reconciling || v.current == nil:
		inventory.ForgetArrival(v.env.Inventory, v.node.ID)
	case v.Vetoed || v.Want == nil:
		v.env.Inventory.SetArrived(v.node.ID, v.member.ArrivedAs)
	default:
		v.env.Inventory.SetArrived(v.node.ID, v.Want.Target())
	}
	if v.state.Status != object.Ready {
		return stage.Hold(v.state.Reason), nil
	}
	return stage.Progress{}, nil
}

func (v *objectVisit) done(context.Context, *cluster.Writer) (stage.Progress, error) {
	v.pause().End()
	switch {
	case v.held:
		return stage.Hold(v.Reason), nil
	case v.Vetoed:
		return stage.Done(v.Reason), nil
	}
	return stage.Done(v.state.Reason), nil
}

// takeBack returns the stage that removes the annotation of a released object from an object which is in the graph again. An update removes it by itself.
func (v *objectVisit) takeBack() stage.Stage {
	return stage.Stage{Name: "remove its annotation " + object.ReleasedAnnotation, Effects: v.writeEffects(), Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		live, err := w.Edit(ctx, v.current, func(u *unstructured.Unstructured) {
			unstructured.RemoveNestedField(u.Object, "metadata", "annotations", object.ReleasedAnnotation)
		})
		if err == nil {
			v.see(live)
		}
		return stage.Progress{}, err
	}}
}
