package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/resource"
	"github.com/stateengine/stateengine/steps"
)

// ErrStep is the cause of an error that a step has returned.
var ErrStep = errors.New("a step has failed")

// step is a node that stands for something outside the cluster. One that has left the graph is finalized.
type step struct {
	env  *Env
	node *Node
}

// stepVisit is one visit of a step.
type stepVisit struct {
	*visit
	records inventory.Steps
	record  inventory.Step
	secret  hookrun.SecretOutputs
	outputs desired.Outputs
}

// NewStep returns the task of a step.
func NewStep(env *Env, n *Node) Task { return step{env, n} }

func (t step) Plan(ctx context.Context, r *cluster.Reader, peers Peers) (Decision, []stage.Stage, error) {
	v, err := t.visit(ctx, r, peers)
	switch {
	case err != nil:
		return v.Decision, nil, err
	case t.node.Leaving:
		return v.planned(v.finalize(), nil)
	case t.node.State == resource.Absent:
		// It is finalized with the prune, once nothing uses it.
		v.Reason, v.Excluded = "its state is absent", true
		return v.Decision, []stage.Stage{stage.Stop(stage.Done(v.Reason))}, nil
	}
	return v.planned(v.ensure(ctx))
}

// visit reads what is stored of the step, and publishes its outputs.
func (t step) visit(ctx context.Context, r *cluster.Reader, peers Peers) (_ *stepVisit, err error) {
	v := &stepVisit{visit: newVisit(t.env, t.node, r, peers), records: inventory.Steps{Of: t.env.Inventory}, secret: hookrun.SecretOutputsOf(t.env.Hooks, t.node.Name)}
	v.record, v.listed = v.records.Get(t.node.Name)
	v.outputs.Plain = v.record.Outputs
	if v.record.HasSecret && t.node.Step.Value != nil {
		v.outputs.Sensitive, err = v.secret.Load(ctx, r)
	}
	v.publish()
	return v, err
}

func (v *stepVisit) publish() {
	outputs := v.outputs
	v.node.Publish(func(s *Snapshot) { s.Outputs = &outputs })
}

func (v *stepVisit) scope() string { return inventory.Scope(v.node.Vertex) }

func (v *stepVisit) ensure(ctx context.Context) ([]stage.Stage, error) {
	value, err := desired.CompleteStep(v.node.Vertex, v.inputs(ctx))
	switch {
	case errors.Is(err, model.ErrUnknown):
		v.obstacle, v.target = fmt.Errorf("its inputs: %w", err), resource.Unknown
	case err != nil:
		return nil, fmt.Errorf("its inputs: %w", err)
	default:
		if v.target, err = model.InputsDigest(value); err != nil {
			return nil, err
		}
	}
	v.Action, v.Changed = stage.Update, true
	switch {
	case v.record.Inputs == "":
		v.Action, v.Reason = stage.Create, "it has not run yet"
	case v.obstacle != nil:
		v.Reason = "may run, depending on values that are known after apply"
	case v.record.Inputs != v.target:
		v.Reason = "its inputs changed"
	case v.env.Inventory.Change(v.scope()).Token != "":
		v.Reason = "an earlier call did not finish"
	case v.record.HasSecret && v.outputs.Sensitive == nil:
		v.Reason, v.Changed = "its sensitive outputs are lost", false
	default:
		v.Action, v.Changed = stage.None, false
		return []stage.Stage{stage.Do(v.enlist)}, nil
	}
	if assumed := v.node.Step.Assumed; assumed != nil {
		v.outputs = desired.Outputs{Plain: assumed}
		v.publish()
	} else if v.Action == stage.Create {
		// If the step is held back, its dependents must wait for its outputs rather than miss them.
		v.node.Publish(func(s *Snapshot) { s.Outputs = nil })
	}
	return []stage.Stage{{Name: "ensure it", Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		v.enlist()
		result, progress, err := v.call(ctx, w, "Ensure", value.Ensure)
		if progress.Stops() || err != nil {
			return progress, err
		}
		return stage.Progress{Advanced: true}, v.store(ctx, w.With(v.secret.Effect()), result)
	}}}, nil
}

func (v *stepVisit) enlist() {
	v.records.Edit(v.node.Name, func(record *inventory.Step) { record.Rank, record.Keep = v.node.Rank, v.node.Keep })
}

// call makes one call toward the decision's target, once the token of that change is stored.
func (v *stepVisit) call(ctx context.Context, w *cluster.Writer, name string, method func(context.Context, steps.Call) (steps.Result, error)) (result steps.Result, _ stage.Progress, _ error) {
	v.env.Inventory.BeginChange(v.scope(), inventory.Goal{Target: v.target})
	if err := v.env.Inventory.Flush(ctx, w); err != nil {
		return result, stage.Progress{}, err
	}
	call := steps.Call{
		Client: w.Raw(), Graph: v.env.Name, Namespace: v.env.Namespace, Node: v.node.Name, Change: v.env.Inventory.Change(v.scope()).Token, Outputs: map[string]string{},
	}
	maps.Copy(call.Outputs, v.outputs.Plain)
	maps.Copy(call.Outputs, v.outputs.Sensitive)
	result, err := method(ctx, call)
	for _, value := range result.SensitiveOutputs {
		v.env.Secrets.Add(value)
	}
	switch {
	case err != nil:
		return result, stage.Progress{}, model.Because(ErrStep, fmt.Errorf("%s: %w", name, cluster.HookError(call.Client, err)))
	case result.NotYet != "":
		return result, stage.PollIn(result.RetryAfter, result.NotYet), nil
	}
	return result, stage.Progress{}, nil
}

// store records a successful Ensure. Until that is done, a later visit calls it again with the same token.
func (v *stepVisit) store(ctx context.Context, w *cluster.Writer, result steps.Result) (err error) {
	const mostBytes = 64 << 10
	size := 0
	for key, value := range result.Outputs {
		size += len(key) + len(value)
	}
	switch hasSecret := len(result.SensitiveOutputs) > 0; {
	case size > mostBytes:
		return fmt.Errorf("its outputs have %d bytes, and the inventory takes %d for each step", size, mostBytes)
	case hasSecret:
		// The inventory must know of the Secret before that exists, or a teardown would miss it.
		v.records.Edit(v.node.Name, func(record *inventory.Step) { record.HasSecret = true })
		if err = v.env.Inventory.Flush(ctx, w); err == nil {
			err = v.secret.Save(ctx, w, result.SensitiveOutputs)
		}
	case v.record.HasSecret:
		err = v.secret.Release(ctx, w, false)
	}
	if err != nil {
		return err
	}
	v.outputs = desired.Outputs{Plain: maps.Clone(result.Outputs), Sensitive: maps.Clone(result.SensitiveOutputs)}
	v.records.Edit(v.node.Name, func(record *inventory.Step) {
		record.Inputs, record.Outputs, record.HasSecret = v.target, v.outputs.Plain, len(v.outputs.Sensitive) > 0
	})
	v.env.Inventory.EndChange(v.scope())
	v.publish()
	v.node.did(v.Action)
	return v.env.Inventory.Flush(ctx, w)
}

// finalize lists the stages of a step that has left the graph.
func (v *stepVisit) finalize() []stage.Stage {
	switch isMissing := v.node.Step.Value == nil; {
	case !v.listed:
		return nil
	case v.env.Orphaning:
		return v.keep("its owner was deleted with orphan propagation", true)
	case v.env.NoPrune && !v.env.Destroying:
		return v.keep("it has left the graph, but pruning is off", true)
	case v.env.RollingBack:
		return v.keep("a rollback leaves steps as they are", true)
	case v.node.Keep || v.record.Keep && isMissing:
		return v.keep("its node is marked keep", false)
	case isMissing && v.env.Hooks.Skip:
		return v.keep("it is forgotten, and not finalized, since hooks are skipped", false)
	case isMissing:
		v.node.Warn("it was removed from the graph without being finalized, so what it made is still there: add it back with the state absent, or pass --skip-hooks to forget it")
		return v.keep("it has left the graph, and cannot be finalized without its code", true)
	}
	v.Action, v.Reason, v.Changed, v.target = stage.Delete, "it is absent or switched off", true, string(stage.Delete)
	if v.env.Destroying {
		v.Reason = "the graph is destroyed"
	}
	effects := []cluster.Effect{{Kind: cluster.Delete, Object: v.node.ID}, v.secret.Effect()}
	return []stage.Stage{{Name: "finalize it", Effects: effects, Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		const passed = "finalize"
		// If the call fails and the step is then removed from the code, an earlier Keep must not have it forgotten.
		v.records.Edit(v.node.Name, func(record *inventory.Step) { record.Keep = false })
		if change := v.env.Inventory.Change(v.scope()); change.Target != v.target || !slices.Contains(change.Passed, passed) {
			if _, progress, err := v.call(ctx, w, "Finalize", v.node.Step.Value.Finalize); progress.Stops() || err != nil {
				return progress, err
			}
			v.env.Inventory.Pass(v.scope(), passed)
			v.node.did(stage.Delete)
		}
		return stage.Progress{Advanced: true}, v.forget(ctx, w)
	}}}
}

func (v *stepVisit) forget(ctx context.Context, w *cluster.Writer) error {
	if v.record.HasSecret {
		// A Finalize that is repeated needs the sensitive outputs, so its success is stored before those go.
		if err := v.env.Inventory.Flush(ctx, w); err != nil {
			return err
		}
		if err := v.secret.Release(ctx, w, false); err != nil {
			return err
		}
	}
	v.records.Drop(v.node.Name)
	v.env.Inventory.EndChange(v.scope())
	return v.env.Inventory.Flush(ctx, w)
}

// keep lists the stages of a step that is not finalized, and that stays listed or is forgotten.
func (v *stepVisit) keep(reason string, staysListed bool) []stage.Stage {
	v.Action, v.Reason, v.Lingers = stage.Keep, reason, staysListed
	end := stage.Stage{Effects: []cluster.Effect{v.secret.Effect()}, Run: func(ctx context.Context, w *cluster.Writer) (_ stage.Progress, err error) {
		v.node.Publish(func(s *Snapshot) { s.Done = stage.Keep })
		if !staysListed {
			err = v.forget(ctx, w)
		} else if v.record.HasSecret && v.env.Destroying {
			err = v.secret.Release(ctx, w, true)
		}
		if err != nil {
			return stage.Progress{}, err
		}
		return stage.Done(reason), nil
	}}
	if !staysListed {
		end.Name = "forget it"
	}
	return []stage.Stage{end}
}

// LeavingSteps returns a vertex for each step in the inventory that wanted turns down.
func LeavingSteps(env *Env, wanted func(resource.ID) bool) (leaving []*model.Vertex) {
	records := env.Inventory.Summary().Steps
	if len(records) == 0 {
		return nil
	}
	known := map[string]*model.Node{}
	for _, v := range env.Steps() {
		known[v.Name] = v.Node
	}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if id := model.StepID(name); !wanted(id) {
			node := cmp.Or(known[name], &model.Node{Name: name, NoObject: true, Step: &model.Step{}})
			leaving = append(leaving, &model.Vertex{Node: node, ID: id, Rank: retain.RankOf(records[name].Rank)})
		}
	}
	return leaving
}
