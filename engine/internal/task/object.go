package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// objectTask is a node that wants its object to exist.
type objectTask struct {
	env   *Env
	node  *Node
	rules rules

	// built is the desired object before its Mutate hooks. It is built once in a pass.
	built *desired.Object
	// attempted is a write whose answer may have been lost.
	attempted    stage.Action
	calledInSync bool
}

// objectVisit is one visit of an objectTask.
type objectVisit struct {
	*visit
	task *objectTask
	// over tells that the object has served its purpose, and need not exist any more.
	over bool
	// mend tells that a full update has to clear the way for the apply.
	mend     bool
	takeOver func(fields.Entry) bool
	// theirs are the fields that stay as other managers have set them, and isAutoscaled tells that the replicas do.
	theirs       desired.Theirs
	isAutoscaled bool
	// state is the readiness that the visit's stages have found.
	state object.Readiness
	// duties are a workload's toward the Services of knownScene. held tells that they keep it from changing.
	duties     traffic.Duties
	knownScene *traffic.Scene
	held       bool
}

// rules are what one kind adds to the life of an object. Each method returns the
// stages for one place in the list, which is given in [objectVisit.stages].
type rules interface {
	// first comes before the decision, and may settle that by setting over.
	first(*objectVisit) []stage.Stage
	// leftAlone returns fields of the live object that the engine itself has set for the while.
	leftAlone(*objectVisit) []object.Pointer
	// decided follows the decision, and may change it.
	decided(context.Context, *objectVisit) error
	// beforeWrite puts the stages of the Before hooks in their place among its own.
	beforeWrite(v *objectVisit, hookStages []stage.Stage) []stage.Stage
	// creating returns the body with which to create the object.
	creating(*objectVisit) *unstructured.Unstructured
	afterWrite(context.Context, *objectVisit) ([]stage.Stage, error)
	onceReady(*objectVisit) []stage.Stage
}

func rulesFor(kind schema.GroupKind) rules {
	switch {
	case kind == object.Job:
		return &jobRules{}
	case kind == object.Service:
		return &serviceRules{}
	case kind == object.StatefulSet:
		return &statefulSetRules{}
	case object.Serves(kind):
		return &workloadRules{}
	case traffic.IsRoute(kind):
		return &routeRules{}
	case kind == object.Autoscaler:
		return autoscalerRules{}
	case kind == object.CRD:
		return crdRules{}
	case kind == object.NetworkPolicy:
		return &networkPolicyRules{}
	}
	return noRules{}
}

// noRules adds nothing.
type noRules struct{}

func (noRules) first(*objectVisit) []stage.Stage                   { return nil }
func (noRules) leftAlone(*objectVisit) []object.Pointer            { return nil }
func (noRules) decided(context.Context, *objectVisit) error        { return nil }
func (noRules) creating(v *objectVisit) *unstructured.Unstructured { return v.Body }
func (noRules) onceReady(*objectVisit) []stage.Stage               { return nil }

func (noRules) beforeWrite(_ *objectVisit, hookStages []stage.Stage) []stage.Stage { return hookStages }

func (noRules) afterWrite(context.Context, *objectVisit) ([]stage.Stage, error) { return nil, nil }

func (t *objectTask) Plan(ctx context.Context, r *cluster.Reader, peers Peers) (Decision, []stage.Stage, error) {
	v := &objectVisit{visit: newVisit(t.env, t.node, r, peers), task: t}
	if err := v.observe(ctx); err != nil {
		return *undecided, nil, err
	}
	return v.planned(v.stages(ctx))
}

// stages decides, and lists the stages in order: the write with what comes before
// it, the wait for readiness, the After hooks, and the end of a handover.
func (v *objectVisit) stages(ctx context.Context) ([]stage.Stage, error) {
	stages := v.task.rules.first(v)
	if v.over {
		return append(stages, v.onceReady()...), nil
	}
	if err := (decider{v}).decide(ctx); err != nil {
		return nil, err
	}
	if err := v.task.rules.decided(ctx, v); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkForeseen(v.visit), (customResource{v}).checkAgainstNewSchema()); err != nil {
		return nil, err
	}
	if v.current != nil && object.Terminating(v.current) {
		stages = append(stages, stage.Stop(stage.Wait(terminating(v.current))))
	}
	write, err := v.write(ctx)
	if err != nil {
		return nil, err
	}
	rest, err := v.afterWrite(ctx)
	return slices.Concat(v.checkKeys(), stages, write, rest), err
}

// observe finds the live object and the desired one. A cache is believed only when it shows that there is nothing to do.
func (v *objectVisit) observe(ctx context.Context) error {
	n := v.node
	seen, err := v.reader.View.Get(ctx, n.GVK, n.ID)
	if seen.Object != nil && err == nil {
		seen, err = v.pastOldNamespace(ctx, seen)
	}
	if seen.Object == nil && err == nil {
		seen.Object, err = customResource{v}.find(ctx)
	}
	if err != nil {
		return fmt.Errorf("reading: %w", err)
	}
	if err := v.desire(ctx, seen.Object); err != nil {
		return err
	}
	if seen.Cached && !v.atRest() {
		live, err := v.reader.View.Read(ctx, n.GVK, n.ID)
		if err != nil {
			return fmt.Errorf("reading: %w", err)
		}
		if err := v.desire(ctx, live); err != nil {
			return err
		}
	}
	v.see(v.Live)
	if v.Want.Unknown {
		v.obstacle = fmt.Errorf("building the object: its values are %w", model.ErrUnknown)
	}
	return nil
}

// pastOldNamespace discounts an object that goes with its terminating Namespace, which the run creates anew.
func (v *objectVisit) pastOldNamespace(ctx context.Context, seen cluster.Sighting) (cluster.Sighting, error) {
	namespace := v.namespace()
	if namespace == nil || !v.peers.Planned(namespace).Decision.AwaitsEnd {
		return seen, nil
	}
	if v.peers.Now(namespace).Pending {
		return cluster.Sighting{}, nil
	}
	live, err := v.reader.View.Read(ctx, v.node.GVK, v.node.ID)
	return cluster.Sighting{Object: live}, err
}

// atRest tells whether the object is as it is wanted, with nothing under way.
func (v *objectVisit) atRest() bool {
	hooksAreDue := v.env.Inventory.Change(inventory.Scope(v.node.Vertex)).Token != ""
	if hooksAreDue || v.member.Handover != nil || v.member.Switching || object.Terminating(v.Live) {
		return false
	}
	return !v.node.Managed() || v.owns(v.Live) && decider{v}.inSync()
}

// desire sets Live, and Want as the Mutate hooks leave it when they see live.
func (v *objectVisit) desire(ctx context.Context, live *unstructured.Unstructured) (err error) {
	t, n := v.task, v.node
	switch {
	case t.built != nil:
	case desired.IsStatic(n.Vertex):
		t.built = v.env.registered.Of(n.Vertex)
	default:
		if t.built, err = desired.Build(n.Vertex, v.inputs(ctx)); err != nil {
			return err
		}
	}
	v.Live, v.Want = live, t.built
	if len(n.Hooks[hooks.Mutate]) == 0 || t.built.Unknown || n.IsRef {
		return nil
	}
	edited, err := v.env.Hooks.Mutate(ctx, v.reader, n.Vertex, live, t.built.Content())
	if err != nil {
		return err
	}
	u, err := object.From(edited)
	if err == nil {
		err = desired.Normalize(n.Vertex, u, v.env.Secrets)
	}
	if err != nil {
		return fmt.Errorf("after its %s hooks: %w", hooks.Mutate, err)
	}
	v.Want = t.built.Mutated(u)
	return nil
}
