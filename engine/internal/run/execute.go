package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// saveTimeout bounds the last write of the inventory in a run that was cancelled.
const saveTimeout = 5 * time.Second

// execution is the executing round of a call, with what Apply or Reconcile decides about it.
type execution struct {
	*call
	planned *round
	// guard is asked before every write, a hook's included.
	guard func(context.Context) error
	// approved has the effects of the plan that was approved, by object. It is nil if nobody was asked.
	approved map[resource.ID][]cluster.Effect
	// heldBack maps each node that may not change to the node whose refusal is the cause.
	heldBack map[*model.Vertex]*model.Vertex
	// early has what was done ahead of the round, because the lock and the inventory needed it.
	early        map[resource.ID]stage.Action
	removedEarly []*node
	// unblocking tells that unblock is making its changes, and unblocked is when it had made them.
	unblocking bool
	unblocked  time.Time
	// beforeLast are stages that run ahead of the round's last stages.
	beforeLast []stage.Stage
	// recorder is nil unless the run is to be a revision, and rollback unless it goes back to one.
	recorder *recorder
	rollback *rollback
}

// run executes the plan. Its error is about the whole run; the nodes hold their own.
func (e *execution) run(ctx context.Context) (*round, error) {
	r := &round{call: e.call, graph: e.graphPass(e.planned.graph)}
	// Reconcile goes on with whatever is not connected to a refusal, and Apply only with handovers.
	refused := !e.planned.complete()
	if !refused || e.once {
		e.enlist()
		e.noteSources(false)
	}
	w := cluster.NewWriter(e.view, e.guard)
	err := e.beginRevision(ctx, w)
	if err == nil {
		err = e.flush(ctx, w)
	}
	e.prepare(r.graph)
	goesFirst := func(id resource.ID) bool {
		planned := e.planned.prune.byID[id]
		if planned == nil {
			return false
		}
		// A workload goes whenever its successors are written.
		d := planned.Snapshot().Decision
		return d.First && (!refused || e.once && len(d.Successors) > 0 && e.heldBack[planned.Vertex] == nil)
	}
	first := &pass{}
	if err == nil && slices.ContainsFunc(e.planned.prune.nodes, func(n *node) bool { return goesFirst(n.ID) }) {
		first = e.leaving(r.graph, goesFirst)
		err = e.walk(ctx, first, e.events.emit)
	}
	r.first = slices.Concat(slices.DeleteFunc(e.removedEarly, func(n *node) bool { return first.byID[n.ID] != nil }), first.nodes)
	if err == nil && first.complete() {
		err = e.walk(ctx, r.graph, e.events.emit)
	}
	if err == nil && e.once {
		err = e.repairUnreached(ctx, r.graph)
	}
	r.prune = e.leaving(r.graph, func(id resource.ID) bool { return first.byID[id] == nil })
	if err == nil && r.graph.complete() && (!refused || e.once) {
		err = e.walk(ctx, r.prune, e.events.emit)
	}
	if err == nil && e.once && !r.complete() {
		err = task.GuardMembers(ctx, r.graph.env, w)
	}
	if aborts(err) {
		return r, err
	}
	return r, cmp.Or(err, e.save(ctx, w, r, err == nil && r.complete() && !refused))
}

// leaving returns a pass over the chosen members that have left the graph, with what the plan has said of them.
func (e *execution) leaving(graph *pass, chosen func(resource.ID) bool) *pass {
	p := e.prunePass(graph, chosen)
	for id, n := range p.byID {
		if planned := e.planned.prune.byID[id]; planned != nil {
			said := planned.Snapshot()
			n.Publish(func(s *task.Snapshot) { s.Warnings, s.Chores = said.Warnings, said.PlannedChores() })
			if e.once && holdsBackItsSuccessors(planned) {
				// The prune is not reached while they are held back, and the result has to say why they are.
				n.publish(stage.Progress{Phase: stage.Failed, Message: said.Err.Error()}, said.Err)
			}
		}
	}
	return p
}

// enlist makes, for one write of the inventory, the entries of all the objects that the run is about to write.
func (e *execution) enlist() {
	for _, n := range e.planned.graph.nodes {
		s := n.Snapshot()
		d := s.Decision
		if !s.Phase.Succeeded() || d.Want == nil || d.Undecided {
			continue
		}
		_, listed := e.inventory.Member(n.ID)
		if d.Action.Writes() || d.Live != nil && e.graph.Ownership.Owns(d.Live, listed) {
			task.Enlist(e.planned.graph.env, s.Settings, d.Want, d.Live)
		}
	}
	if !e.destroying {
		isStale := func(m inventory.Member) bool {
			other := e.graph.UnderOtherScope(m.ID)
			return other != nil && !other.Unserved
		}
		for _, m := range e.inventory.Matching(isStale) {
			e.inventory.Drop(m.ID)
		}
		e.inventory.Claim(e.graph.OwnerName())
		inventory.Teardown{Of: e.inventory}.SetGuarded(teardownRunsCode(e.call))
		releases{e.call}.begin(e.planned.graph)
	}
}

// prepare carries over from the plan what the executing pass needs, and frees the rest.
func (e *execution) prepare(p *pass) {
	for i, n := range p.nodes {
		var warnings []string
		chores := e.planned.graph.nodes[i].Snapshot().PlannedChores()
		e.planned.graph.nodes[i].Publish(func(s *task.Snapshot) {
			warnings, s.Decision, s.Stages = s.Warnings, s.Decision.Slim(), nil
			if s.Phase.Succeeded() {
				s.Live = nil
			}
		})
		n.Publish(func(s *task.Snapshot) { s.Warnings, s.Chores = warnings, chores })
		// Nothing blocks a handover: its dependencies were ready when this same change began.
		member, _ := e.inventory.Member(n.ID)
		fixed := desired.IsStatic(n.Vertex) && n.When == nil
		if member.Handover != nil && fixed && member.Handover.Target == e.graph.RegisteredTarget(n.Vertex) {
			p.edges[i] = nil
		}
	}
	e.freeBlockers(p)
	e.creditEarly(p)
}

// noteEarly records what a pass ahead of the round has done.
func (e *execution) noteEarly(p *pass) {
	if e.early == nil {
		e.early = map[resource.ID]stage.Action{}
	}
	for id, n := range p.byID {
		if done := n.Snapshot().Done; done.Writes() {
			e.early[id] = done
		}
	}
}

// creditEarly has the round report that as its own.
func (e *execution) creditEarly(p *pass) {
	for id, done := range e.early {
		if n := p.byID[id]; n != nil {
			n.Publish(func(s *task.Snapshot) { s.Done = done })
		}
	}
}

// tellOfWaits reports on a pass ahead of the round, whose nodes have not been announced.
func (e *execution) tellOfWaits(event Event) {
	if event.Phase == stage.Waiting {
		e.events.emit(Event{Phase: stage.Waiting, Message: event.Node + ": " + event.Message})
	}
}

func (e *execution) walk(ctx context.Context, p *pass, emit func(Event)) error {
	x := &executor{execution: e, writer: cluster.NewWriter(p.reader, e.guard), emit: emit, waits: make([]wait, len(p.nodes))}
	if !e.once {
		x.watches = newWatches(ctx, p)
		defer x.watches.Close()
	}
	return p.walk(ctx, e.call, x)
}

// createNamespace creates the Namespace that is to hold the inventory and the
// lock. Only its stages up to the write run now. Its After hooks stay due, and run
// with the rest of the graph. It returns a round only if the run cannot go on.
func (e *execution) createNamespace(ctx context.Context) (*round, error) {
	r := &round{call: e.call, graph: e.graphPass(e.planned.graph), prune: &pass{}}
	namespace := r.graph.byID[e.graph.NamespaceID()]
	for _, n := range r.graph.nodes {
		if n != namespace {
			n.task = nil
		}
	}
	namespace.task, r.graph.edges[namespace.at] = untilCreated{namespace.task, namespace.Node}, nil
	err := e.walk(ctx, r.graph, e.tellOfWaits)
	switch s := namespace.Snapshot(); {
	case err != nil || exists(s):
	case e.once && !s.Phase.Finished():
		return r, nil
	case s.Err != nil:
		err = errRefused
	default:
		err = fmt.Errorf("%w, and was not created", ErrNoNamespace)
	}
	if err != nil {
		return r, err
	}
	e.namespaceMissing = false
	e.noteEarly(r.graph)
	e.inventory.SetStorable(true)
	return nil, nil
}

func exists(s task.Snapshot) bool { return s.Live != nil && !object.Terminating(s.Live) }

// untilCreated is a task whose visit ends as soon as its object exists.
type untilCreated struct {
	task.Task
	node *task.Node
}

func (t untilCreated) Plan(ctx context.Context, r *cluster.Reader, peers task.Peers) (task.Decision, []stage.Stage, error) {
	d, stages, err := t.Task.Plan(ctx, r, peers)
	for i, s := range stages {
		stages[i].Run = func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			if exists(t.node.Snapshot()) {
				return stage.Done(""), nil
			}
			return s.Run(ctx, w)
		}
	}
	return d, stages, err
}

// save stores what the round has learnt, also if it was cancelled.
func (e *execution) save(ctx context.Context, w *cluster.Writer, r *round, complete bool) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
		defer cancel()
	}
	e.endGroupChanges(r.graph)
	releases{e.call}.end(r.graph, complete)
	var last []stage.Stage
	if complete && e.selection == nil {
		e.endAbandonedChanges(r.graph)
		task.ForgetHookSets(r.graph.env)
		e.noteSources(!e.opts.NoPrune)
		e.inventory.Drains().EndAll("")
		last = slices.Concat(e.beforeLast, r.lastStages())
	}
	e.endRevision(ctx, w, r, complete)
	return e.retry(ctx, func() error {
		if _, err := stage.Run(ctx, w, last); err != nil {
			return err
		}
		return e.inventory.Flush(ctx, w)
	})
}

// endGroupChanges ends the changes of the groups that are through. A group's change stays open
// while a member is unwritten, such as a Service that waits to switch, or that write would count as a new change.
func (e *execution) endGroupChanges(p *pass) {
	unwritten := func(v *model.Vertex) bool { return p.nodes[v.Index].Snapshot().Unwritten }
	for _, n := range p.nodes {
		isThrough := n.IsGroup() && e.selection.hasWhole(n.Vertex) && n.Snapshot().Phase.Succeeded()
		if isThrough && !slices.ContainsFunc(n.Members, unwritten) {
			e.inventory.EndChange(inventory.Scope(n.Vertex))
		}
	}
}

// endAbandonedChanges drops the changes of nodes that are neither in the graph nor in the inventory.
func (e *execution) endAbandonedChanges(p *pass) {
	scopes := e.inventory.Scopes()
	if len(scopes) == 0 {
		return
	}
	known := map[string]bool{}
	for _, n := range p.nodes {
		known[inventory.Scope(n.Vertex)] = true
	}
	for _, m := range e.inventory.Members() {
		known[object.Key(m.ID)] = true
	}
	for id := range e.inventory.Summary().Steps {
		known[object.Key(model.StepID(id))] = true
	}
	for _, scope := range scopes {
		if !known[scope] {
			e.inventory.EndChange(scope)
		}
	}
}

// inHandover tells whether a node has a handover under way, or is a live Service that a handover needs switched.
func (r *round) inHandover(v *model.Vertex) bool {
	candidates := []*model.Vertex{v}
	if n := r.graph.byID[v.ID]; n != nil && n.Is(object.Service) && n.State != resource.Absent && n.Snapshot().Decision.Live != nil {
		candidates = append(candidates, r.selected(v)...)
	}
	return slices.ContainsFunc(candidates, func(v *model.Vertex) bool {
		member, _ := r.inventory.Member(v.ID)
		return member.Handover != nil
	})
}

// selected returns the workloads that a Service of the graph would select.
func (r *round) selected(service *model.Vertex) []*model.Vertex {
	return task.Selected(r.graph.env, peers{pass: r.graph}, service.Desired)
}

// refused returns the vertices of the nodes that cannot succeed.
func refused(nodes []*node) (vertices []*model.Vertex) {
	for _, n := range nodes {
		if !n.Snapshot().Phase.Succeeded() {
			vertices = append(vertices, n.Vertex)
		}
	}
	return vertices
}
