// Package task has a type for each sort of node. Planning a node reads the
// cluster and its peers, and yields a decision and the stages that carry it out.
//
// A task does not know whether its stages will be printed or run. Where a plan
// can only foresee, the task learns that from its peers, whose values are then
// unknown, and its list begins with a stage that cannot pass.
package task

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// ErrImmutable is a change that needs a recreate, on a node that does not allow one.
var ErrImmutable = errors.New("cannot be changed in place")

// A Task is one node for the length of one pass. Plan is called at each visit, never twice at once.
type Task interface {
	// Plan writes nothing. The decision is as far as it got, also beside an error.
	Plan(context.Context, *cluster.Reader, Peers) (Decision, []stage.Stage, error)
}

// Peers gives read-only snapshots of the graph's other nodes.
type Peers interface {
	// Now returns a node as it is in this pass, and has the caller woken when that changes.
	Now(*model.Vertex) Snapshot
	// Planned returns a node as the run's plan has it. While the plan is made, that is the same as Now.
	Planned(*model.Vertex) Snapshot
	// All returns every node of the graph, and in a prune every leaving one too.
	All() iter.Seq[Snapshot]
	// AllPlanned returns every node as the plan has it, the leaving ones included.
	AllPlanned() iter.Seq[Snapshot]
	// PlannedLeaving returns an object that has left the graph as the plan has it. If the plan lacks it, its action is None.
	PlannedLeaving(resource.ID) Snapshot
	// Turn is how the members of a group share its hooks.
	Turn(group *model.Vertex) *hookrun.Turn
}

// Options are those of a run's options that tasks go by.
type Options struct {
	Recreate, AllowDataLoss, NoPrune, NoDowntime, Destroying bool
	// Reconciling tells a pass of Reconcile, and Orphaning its teardown of an owner that was deleted with orphan propagation.
	Reconciling, Orphaning bool
	// ConfirmOwner, which only Reconcile sets, fails if the owner has changed or is being deleted.
	ConfirmOwner func(context.Context) error
	// InventoryOwns tells that the members which the owner controls get a reference to the inventory too.
	InventoryOwns bool
	// RollingBack tells a rollback, and KeepData a run in which no permission to lose data counts.
	RollingBack, KeepData bool
	// Unattended tells a run whose plan nobody has asked for: the undoing of a failure, or a repair by Watch. It scales no PVC away.
	Unattended bool
	// Added is nil unless the run undoes a failure. Then it has the objects that the failed runs created, and nothing else is pruned.
	Added map[resource.ID]bool
	// MayLose are the objects whose data may be lost, although neither the run nor their nodes allow that.
	MayLose map[resource.ID]bool
	// Timeout and Drain are those of nodes that set none.
	Timeout, Drain time.Duration
	// LongestWait caps a drain. It is zero where there are no proxies to wait for.
	LongestWait time.Duration
	// Now is the clock.
	Now func() time.Time
	// CheckCreates has the plan try each create by dry run.
	CheckCreates bool
}

// Env is what the tasks of one pass share.
type Env struct {
	Options
	*Graph
	Inventory *inventory.Inventory
	Hooks     *hookrun.Runner
	Data      *retain.Data
	Graphs    *retain.Graphs
	Usage     *retain.Usage
	// Scenes is nil until the plan has visited every node once.
	Scenes *Scenes
	// Foreseen are the scenes by which the plan gave its verdicts. It is nil while the plan is made.
	Foreseen *Scenes
	// NamespaceMissing tells that the Namespace for the inventory has yet to be created.
	NamespaceMissing bool

	// overlapping is what handovers returns.
	overlapping     []inventory.Member
	findOverlapping sync.Once
}

// Graph is a compiled graph, with what follows from it alone.
type Graph struct {
	*model.Compiled
	Ownership ownership.Rules
	Traffic   traffic.Index
	Secrets   *redact.Redactor
	Findings  *Findings
	// Repairs is nil unless the run is one of many.
	Repairs *Repairs

	registered     desired.Registered
	autoscalers    desired.Autoscalers
	claimsBySecret map[resource.ID][]string
	// definitions has the parsed CRDs, by the key of the desired object.
	definitions sync.Map
}

// NewGraph indexes the graph that the rules are for.
func NewGraph(rules ownership.Rules, secrets *redact.Redactor) *Graph {
	g, index := rules.Graph, traffic.NewIndex(rules.Graph)
	for _, u := range g.HookObjects() {
		secrets.Learn(u)
	}
	return &Graph{
		Compiled: g, Ownership: rules, Traffic: index, Secrets: secrets, Findings: &Findings{},
		registered: make(desired.Registered, len(g.Vertices)), autoscalers: desired.AutoscalersOf(g), claimsBySecret: retain.ClaimsBySecret(index.Workloads),
	}
}

// RegisteredTarget is the target of a static node's object.
func (g *Graph) RegisteredTarget(v *model.Vertex) string { return g.registered.Of(v).Target() }

// New returns the task of a node of the graph.
func New(env *Env, n *Node) Task {
	var t Task
	switch {
	case n.IsGroup():
		return NewGroup(env, n, true)
	case n.Refusal != nil:
		t = refused{n.Refusal}
	case n.Step != nil:
		t = step{env, n}
	case n.Stored != nil && n.Stored.Untouched:
		return untouched{bystander{env, n}}
	case n.Stored != nil && n.Stored.HasRun:
		return pastJob{env, n}
	case n.State == resource.Absent:
		t = &removal{env: env, node: n}
	default:
		t = &objectTask{env: env, node: n, rules: rulesFor(n.ID.GroupKind())}
	}
	if n.Optional && n.Definition == nil && n.State != resource.Absent {
		t = optional{n, t}
	}
	// A condition that reads no other node was settled when the graph was compiled.
	if n.When != nil && len(n.DependsOn) > 0 {
		return &conditional{env, n, t}
	}
	return t
}

// conditional is a node that is part of the graph only while a condition on other nodes holds.
type conditional struct {
	env  *Env
	node *Node
	then Task
}

func (t *conditional) Plan(ctx context.Context, r *cluster.Reader, peers Peers) (Decision, []stage.Stage, error) {
	v := newVisit(t.env, t.node, r, peers)
	switch included, err := desired.Included(t.node.Vertex, v.inputs(ctx)); {
	case errors.Is(err, model.ErrUnknown):
		d, stages, planErr := t.then.Plan(ctx, r, peers)
		d.Undecided = true
		if d.Action.Writes() && !d.Resumed {
			d.Unchecked = "whether its condition holds is known after apply"
		}
		return d, append([]stage.Stage{stage.Fail(fmt.Errorf("its condition: %w", err))}, stages...), planErr
	case err != nil:
		return v.Decision, nil, fmt.Errorf("its condition: %w", err)
	case !included:
		v.Reason, v.Excluded = "its condition is false", true
		return v.Decision, []stage.Stage{stage.Stop(stage.Done(v.Reason))}, nil
	}
	return t.then.Plan(ctx, r, peers)
}

// bystander is a node that the run leaves out. Others may still need its values.
type bystander struct {
	env  *Env
	node *Node
}

// NewBystander returns the task of a node that the run leaves as it is.
func NewBystander(env *Env, n *Node) Task {
	if n.Step != nil {
		return idleStep{env, n}
	}
	return bystander{env, n}
}

// idleStep is a step that the run leaves out.
type idleStep step

func (t idleStep) Plan(ctx context.Context, r *cluster.Reader, peers Peers) (Decision, []stage.Stage, error) {
	_, err := step(t).visit(ctx, r, peers)
	return *undecided, nil, err
}

func (t bystander) Plan(ctx context.Context, r *cluster.Reader, _ Peers) (Decision, []stage.Stage, error) {
	d := Decision{Action: stage.None}
	if t.node.NoObject {
		return d, nil, nil
	}
	seen, err := r.View.Get(ctx, t.node.GVK, t.node.ID)
	if err != nil && apierror.Transient(err) && !apierror.KindUnavailable(t.node.ID.GroupKind(), err) {
		return d, nil, err
	}
	d.Live = seen.Object
	if member, _ := t.env.Inventory.Member(t.node.ID); d.Live != nil && member.Handover != nil && member.Handover.IsUntested(d.Live.GetUID()) {
		d.untested = append(d.untested, d.Live)
	}
	serving := seen.Object != nil && len(d.untested) == 0 && object.Judge(seen.Object, object.Context{}).Status == object.Ready
	t.node.Publish(func(s *Snapshot) { s.Live, s.Serving = seen.Object, serving })
	return d, nil, nil
}

// handovers returns the members that were in a handover when that was first asked.
func (e *Env) handovers() []inventory.Member {
	e.findOverlapping.Do(func() {
		e.overlapping = e.Inventory.Matching(func(m inventory.Member) bool { return m.Handover != nil })
	})
	return e.overlapping
}
