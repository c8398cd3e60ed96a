package run

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stateengine/stateengine/engine/internal/history"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// ErrNoRevision is a rollback that has nothing to go back to.
var ErrNoRevision = errors.New("there is no revision to go back to")

// Records are the calls that go by what the cluster has recorded, and need no graph but its name.
type Records struct{ *Client }

// archive is a call that reads a graph's history, for which it needs only the graph's name.
type archive struct {
	*call
	history.Listing
}

func (cl Records) openArchive(ctx context.Context, g *model.Graph) (*archive, error) {
	if g == nil {
		return nil, errors.New("the graph is nil")
	}
	a := &archive{call: cl.newCall(true)}
	a.Client = cl.with(func(o *Options) { o.Only = nil })
	if err := a.compile(ctx, &model.Graph{Name: g.Name, Namespace: g.HomeNamespace()}); err != nil {
		return nil, err
	}
	if err := a.loadInventory(ctx); err != nil {
		return nil, err
	}
	err := a.retry(ctx, func() (err error) {
		a.Listing, err = storeOf(a.call).List(ctx, a.reader)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the history, which is kept in Secrets: %w", err)
	}
	if a.loaded == "" && len(a.Headers) == 0 {
		return nil, fmt.Errorf("the graph %s/%s is not installed", a.graph.Namespace, a.graph.Name)
	}
	return a, nil
}

func (a *archive) revision(ctx context.Context, number int) (revision *history.Revision, err error) {
	err = a.retry(ctx, func() (err error) {
		revision, err = storeOf(a.call).Load(ctx, a.reader, number)
		return err
	})
	if errors.Is(err, history.ErrMissing) {
		return nil, fmt.Errorf("%w: %s", err, a.stored())
	}
	return revision, err
}

func (a *archive) stored() string {
	numbers := make([]string, len(a.Headers))
	for i, h := range a.Headers {
		numbers[i] = fmt.Sprintf("%d (%s)", h.Number, h.Outcome)
	}
	if len(numbers) == 0 {
		return "the graph has no history yet, and gets one with its next apply"
	}
	return "the history has " + strings.Join(numbers, ", ")
}

// History lists the graph's revisions, the oldest first.
func (cl Records) History(ctx context.Context, g *model.Graph) ([]history.Header, error) {
	a, err := cl.openArchive(ctx, g)
	if err != nil {
		return nil, err
	}
	return a.Headers, nil
}

// Revision reads one revision.
func (cl Records) Revision(ctx context.Context, g *model.Graph, number int) (*history.Revision, error) {
	a, err := cl.openArchive(ctx, g)
	if err != nil {
		return nil, err
	}
	return a.revision(ctx, number)
}

// currentRevision returns the graph as it was last applied, and the Client that plans it in the same way. The graph is nil if no revision has it.
func (cl Records) currentRevision(ctx context.Context, g *model.Graph) (*Client, *model.Graph, error) {
	a := &archive{call: cl.newCall(true)}
	if err := a.compile(ctx, g); err != nil {
		return nil, nil, err
	}
	if err := a.loadInventory(ctx); err != nil || a.inventory.Summary().Last == nil {
		return nil, nil, err
	}
	revision, err := storeOf(a.call).Load(ctx, a.reader, a.inventory.Summary().Last.Number)
	if err != nil {
		return nil, nil, err
	}
	stored, err := revision.Graph(a.graph.Name, a.graph.Namespace)
	if err == nil && revision.RollbackTo > 0 {
		err = history.ForRollback(stored, revision.RollbackTo, func(resource.ID) int { return 0 })
	}
	if err != nil {
		return nil, nil, err
	}
	return cl.with(func(o *Options) { o.RollbackTo, o.SkipHooks, o.AllowEmpty = revision.RollbackTo, true, true }), stored, nil
}

// rollback is a run whose input is a stored revision.
type rollback struct {
	history.Header
	records inventory.Records
	graph   *model.Graph
	client  *Client
	archive *archive
}

// prepareRollback reads the revision to go back to. The number 0 stands for the last good one before the current one.
func (cl Records) prepareRollback(ctx context.Context, g *model.Graph, number int) (*rollback, error) {
	a, err := cl.openArchive(ctx, g)
	if err != nil {
		return nil, err
	}
	if number == 0 {
		current := a.Newest()
		if a.inventory.Summary().Last == nil {
			current++ // The last run was not recorded.
		}
		if number = a.LastGood(current); number == 0 {
			return nil, fmt.Errorf("%w, since no good one comes before the current one: %s", ErrNoRevision, a.stored())
		}
	}
	target, err := a.revision(ctx, number)
	if err != nil {
		return nil, err
	}
	back := &rollback{Header: target.Header, records: target.Records, archive: a}
	if back.graph, err = a.graphToGoBackTo(target); err != nil {
		return nil, err
	}
	// The plan also shows the values that go. A current revision that is damaged must not prevent the way back.
	if current, err := a.revision(ctx, a.Newest()); err == nil {
		back.graph.Derived.Restore(current.Sensitive)
	}
	back.client = cl.with(func(o *Options) {
		o.Revision, o.AllowEmpty, o.Only, o.RollbackTo, o.RollbackOnFailure = target.Text, true, nil, number, false
	})
	return back, nil
}

// graphToGoBackTo returns the graph of a revision, with the settings that its nodes have in a rollback.
func (a *archive) graphToGoBackTo(revision *history.Revision) (*model.Graph, error) {
	g, err := revision.Graph(a.graph.Name, a.graph.Namespace)
	if err != nil {
		return nil, err
	}
	return g, history.ForRollback(g, revision.Number, func(id resource.ID) int {
		member, _ := a.inventory.Member(id)
		return member.MadeIn
	})
}

// PlanRollback tells what Rollback would do.
func (cl Records) PlanRollback(ctx context.Context, g *model.Graph, number int) (*Plan, error) {
	back, err := cl.prepareRollback(ctx, g, number)
	if err != nil {
		return nil, err
	}
	return back.client.Plan(ctx, back.graph, false)
}

// Rollback applies a stored revision. The result is never nil.
func (cl Records) Rollback(ctx context.Context, g *model.Graph, number int) (*Result, error) {
	back, err := cl.prepareRollback(ctx, g, number)
	if err != nil {
		return &Result{Secrets: &redact.Redactor{}}, err
	}
	a := back.client.newApplier(false, inventory.NewToken())
	a.rollback = back
	return a.applyAndUnlock(ctx, back.graph)
}
