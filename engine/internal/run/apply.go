package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/lease"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/resource"
)

var (
	// errNeedLock ends a run that began without the lock, which then starts over with it.
	errNeedLock = errors.New("the run needs the graph's lock")
	// errRefused ends a run that cannot go on. Its nodes say why.
	errRefused = errors.New("the run was refused")
)

// applier is an Apply or a Destroy: it waits until the graph is done, under the graph's lock.
type applier struct {
	execution
	approve func(context.Context, *Plan) error
	lease   *lease.Lease
	// watch is nil unless the run is one of Watch's.
	watch *watched
	// undone is nil unless the run undoes another, whose plan it then is.
	undone *round
	// undoable tells that the run has begun to write, and is to be undone if it fails. The other two tell what came before it.
	undoable, isFirstInstall, hadRevision bool
}

// Apply brings the cluster to the graph's state, or destroys the graph. The result is never nil.
func (cl *Client) Apply(ctx context.Context, g *model.Graph, destroying bool) (*Result, error) {
	return cl.newApplier(destroying, inventory.NewToken()).applyAndUnlock(ctx, g)
}

// newApplier returns a run. Runs that share an attempt do not retry each other's failed hook Jobs.
func (cl *Client) newApplier(destroying bool, attempt string) *applier {
	a := &applier{execution: execution{call: cl.newCall(destroying)}}
	a.attempt, a.guard = attempt, a.checkLock
	if cl.opts.Approver != nil {
		a.approve = cl.opts.Approver()
	}
	return a
}

// applyAndUnlock is the whole run: if it fails and is to be undone, that happens under the same lock.
func (a *applier) applyAndUnlock(ctx context.Context, g *model.Graph) (*Result, error) {
	defer a.unlock(ctx)
	result, err := a.apply(ctx, g)
	if err != nil && a.undoable && ctx.Err() == nil && !aborts(err) {
		result.Rollback, err = a.undo(ctx, g, result, err)
		// An undoing that has become a revision has deleted the old ones itself.
		if a.recorder != nil && a.recorder.owesTrim && (result.Rollback == nil || result.Rollback.Revision == 0) {
			result.Warnings = append(result.Warnings, a.recorder.trim(ctx, cluster.NewWriter(a.reader, a.guard))...)
		}
	}
	return result, err
}

func (a *applier) apply(ctx context.Context, g *model.Graph) (*Result, error) {
	if a.opts.Paused {
		return a.result(ctx, nil, errors.New("the engine is paused, so it writes nothing"))
	}
	if err := a.compile(ctx, g); err != nil {
		return a.result(ctx, nil, err)
	}
	if err := a.checkNotEmpty(); err != nil {
		return a.result(ctx, nil, err)
	}
	if a.watch != nil {
		a.graph.Repairs = &a.watch.repairs
	}
	r, err := a.try(ctx, false)
	if errors.Is(err, errNeedLock) {
		r, err = a.try(ctx, true)
	}
	result, err := a.result(ctx, r, err)
	result.Revision = a.revision()
	return result, err
}

// revision is the number under which the run is recorded, or 0.
func (a *applier) revision() int {
	if a.recorder == nil || a.recorder.draft == nil {
		return 0
	}
	return a.recorder.draft.Number
}

// Test runs the test hooks of an installed graph, one after another, until one fails. The result is never nil.
func (cl *Client) Test(ctx context.Context, g *model.Graph) (*Result, error) {
	a := &applier{execution: execution{call: cl.newCall(false)}}
	a.attempt, a.guard = inventory.NewToken(), a.checkLock
	if err := a.compile(ctx, g); err != nil {
		return a.result(ctx, nil, err)
	}
	defer a.unlock(ctx)
	r, err := a.test(ctx)
	return a.result(ctx, r, err)
}

// try plans and executes. A run with no write in its plan takes no lock. If it
// turns out to write after all, as for a hook that is due, it is tried again.
func (a *applier) try(ctx context.Context, again bool) (*round, error) {
	if err := a.planAndApprove(ctx); err != nil {
		return a.planned, err
	}
	recorder := &recorder{applier: a}
	defer recorder.asking.Wait()
	if again || recorder.isDue() || slices.ContainsFunc(a.planned.nodes(), func(n *node) bool { return n.Snapshot().Decision.Action.Writes() }) {
		if r, err := a.lockAndConfirm(ctx, recorder); err != nil {
			return cmp.Or(r, a.planned), err
		}
	}
	if !again {
		for _, n := range a.planned.shown() {
			a.events.emit(Event{Node: n.Label(), Object: n.ID, Action: n.Snapshot().Decision.Action, Phase: stage.Pending})
		}
	}
	if a.lease != nil && recorder.isDue() {
		a.recorder = recorder
	}
	if a.opts.RollbackOnFailure && a.lease != nil && !a.destroying && len(a.heldBack) == 0 {
		a.undoable, a.isFirstInstall, a.hadRevision = true, isFirstInstall(a.planned), a.inventory.Summary().Last != nil
		if !a.isFirstInstall && !a.hadRevision && a.planned.changes() {
			a.events.emit(Event{Phase: stage.Waiting, Message: "if this run fails it cannot be rolled back, because no revision has the state before it"})
		}
	}
	r, err := a.run(ctx)
	a.watch.note(a.call)
	return r, cmp.Or(err, model.Problems(failures(a.planned.prune.nodes)...))
}

// planAndApprove makes the plan. If that cannot succeed, the run goes on only to finish handovers, which nothing blocks.
func (a *applier) planAndApprove(ctx context.Context) (err error) {
	if a.account = nil; a.lease == nil && !a.opts.Offline {
		a.account = a.reader.Account()
	}
	a.planned, err = a.plan(ctx)
	if err = cmp.Or(a.watch.checkCurrent(a.call), err); err != nil {
		return err
	}
	if err := checkAnnounced(a.planned, a.undone); err != nil {
		return err
	}
	if a.account != nil {
		if err := checkPermissions(ctx, a.planned); err != nil {
			return err
		}
	}
	a.heldBack = map[*model.Vertex]*model.Vertex{}
	if causes := refused(a.planned.nodes()); len(causes) > 0 {
		canFinish := func(n *node) bool { return n.Snapshot().Phase.Succeeded() && a.planned.inHandover(n.Vertex) }
		if !slices.ContainsFunc(a.planned.graph.nodes, canFinish) {
			return errRefused
		}
		for _, v := range a.graph.Vertices {
			a.heldBack[v] = causes[0]
		}
	}
	if a.approve == nil {
		return nil
	}
	plan := a.planned.asPlan()
	a.approved = map[resource.ID][]cluster.Effect{}
	for _, n := range plan.Nodes {
		for _, s := range n.Stages {
			a.approved[n.ID] = append(a.approved[n.ID], s.Effects...)
		}
	}
	return a.approve(ctx, plan)
}

// lockAndConfirm takes the lock, and makes sure of a plan that no other run can have outdated.
func (a *applier) lockAndConfirm(ctx context.Context, recorder *recorder) (*round, error) {
	if a.namespaceMissing {
		if r, err := a.createNamespace(ctx); err != nil {
			return r, err
		}
	}
	if err := a.lock(ctx); err != nil {
		return nil, err
	}
	if recorder.isDue() {
		recorder.ask(ctx)
	}
	if a.loaded == "" || !a.unblocked.IsZero() {
		// Any run that wrote meanwhile began by writing the inventory.
		var stored *unstructured.Unstructured
		err := a.retry(ctx, func() (err error) {
			stored, err = a.reader.Get(ctx, inventory.Kind, a.inventoryID())
			return err
		})
		if err != nil || task.Stamp(stored) == a.loaded {
			return nil, err
		}
	}
	a.planned = nil // The first plan's live objects need not stay in memory while they are read again.
	return nil, a.planAndApprove(ctx)
}

func (a *applier) checkLock(context.Context) error {
	switch {
	case a.lease != nil:
		return a.lease.Check()
	case a.namespaceMissing || a.unblocking:
		return nil // The Lease needs what is being written.
	}
	return errNeedLock
}

func (a *applier) lock(ctx context.Context) (err error) {
	if a.lease != nil {
		return nil
	}
	id, w, name := a.inventoryID(), cluster.NewWriter(a.reader, nil), holderName()
	// The first try does not wait, since the graph's own webhook may be what fails.
	if a.lease, err = lease.Acquire(ctx, w, id.Namespace, id.Name, name, 0, func(string) {}); err == nil {
		return nil
	}
	if a.planned != nil {
		err = a.unblock(ctx, id, err)
	}
	if err == nil || apierror.Transient(err) || errors.Is(err, lease.ErrLocked) {
		a.lease, err = lease.Acquire(ctx, w, id.Namespace, id.Name, name, a.opts.Timeout, func(holder string) {
			a.events.emit(Event{Phase: stage.Waiting, Message: "waiting for the graph's lock, held by " + holder})
		})
	}
	if err != nil {
		return fmt.Errorf("taking the Lease %s/%s: %w", id.Namespace, id.Name, err)
	}
	return nil
}

func (a *applier) unlock(ctx context.Context) {
	if a.lease != nil {
		a.lease.Release(ctx)
	}
}

// holderName tells people who holds a lock, and runs of one process from each other.
func holderName() string {
	return fmt.Sprintf("%s (pid %d, run %s)", localUser(), os.Getpid(), inventory.NewToken())
}

func localUser() string {
	name := ""
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // A name without the host is still unique.
	return cmp.Or(name, "unknown") + "@" + host
}
