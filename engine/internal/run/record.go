package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/history"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// historyPatience is how long a run tries to store its revision. A run is never held up for long for the sake of its record.
const historyPatience = 10 * time.Second

// recorder stores the revision of one Apply: as planned before the first write, and again at the end.
type recorder struct {
	*applier
	// draft is nil unless the run has begun a revision.
	draft   *history.Draft
	content history.Content
	digest  string
	// postponed tells that the draft could not be stored before the run.
	postponed bool
	// owesTrim tells that the run has ended, and left the old revisions for its undoing.
	owesTrim bool

	// The fields below asking are set once it is done.
	asked   bool
	asking  sync.WaitGroup
	earlier history.Listing
	listErr error
	user    string
}

func storeOf(c *call) history.Store {
	return history.Store{Graph: c.graph.Name, Namespace: c.graph.Namespace, SetID: c.graph.Ownership.SetID}
}

func (rec *recorder) capture(rounds ...*round) ([]history.Node, string) {
	return history.Capture(rec.graph.Compiled, func(v *model.Vertex) (want *desired.Object, included bool) {
		for _, r := range rounds {
			s := r.graph.nodes[v.Index].Snapshot()
			if s.Want != nil || s.Decision.Excluded {
				return asWritten(v, s), !s.Decision.Excluded
			}
		}
		return nil, true
	})
}

// asWritten returns a node's desired object, which may be nil. A rollback leaves the rotated keys of a chart's Secret, so its
// own revision has to hold those, and not the values that they have retired.
func asWritten(v *model.Vertex, s task.Snapshot) *desired.Object {
	live := s.Decision.Live
	if s.Want == nil || live == nil || v.Stored == nil || !v.Stored.FromChart || !s.Is(object.Secret) {
		return s.Want
	}
	declared := slices.DeleteFunc(desired.RotatedKeys(live), func(p object.Pointer) bool { return object.Get(s.Want.Content(), p...) == nil })
	written := *s.Want
	written.Unstructured = desired.Body(s.Want, live, declared)
	return &written
}

// isDue tells whether the planned run is to be a revision. Watch does not record each repair of drift.
func (rec *recorder) isDue() bool {
	if rec.opts.History == 0 || rec.destroying || len(rec.heldBack) > 0 {
		return false
	}
	summary, changing := rec.inventory.Summary(), rec.planned.changes()
	if summary.Last == nil {
		return !summary.HistoryRefused || changing && !rec.watch.repeats()
	}
	if rec.rollback != nil || changing && !rec.watch.repeats() {
		return true
	}
	if rec.selection != nil {
		return false
	}
	unready := slices.ContainsFunc(rec.planned.graph.nodes, func(n *node) bool { return n.Snapshot().Unknown })
	switch summary.Last.Outcome {
	case inventory.Good:
		// A setting may have changed, which writes no object. While values are unknown, the digest says nothing.
		_, digest := rec.capture(rec.planned)
		return digest != summary.Last.Digest && !slices.ContainsFunc(rec.planned.graph.nodes, hasUnknownValues)
	case inventory.Failed, inventory.Unfinished:
		return !rec.watch.repeats() || !unready
	}
	return !unready && !rec.planned.holds()
}

func hasUnknownValues(n *node) bool {
	d := n.Snapshot().Decision
	return d.Undecided || d.Want != nil && d.Want.Unknown
}

// ask begins to read the earlier revisions and the user's name, unless it has begun. The run holds the lock.
func (rec *recorder) ask(ctx context.Context) {
	if rec.asked {
		return
	}
	rec.asked = true
	store, w := storeOf(rec.call), cluster.NewWriter(rec.reader, nil)
	rec.asking.Go(func() { rec.user = whoIs(ctx, w) })
	rec.asking.Go(func() {
		rec.listErr = rec.briefly(ctx, func() (err error) {
			rec.earlier, err = store.List(ctx, w.Reader)
			return err
		})
	})
}

// begin stores the revision as it is planned. The run holds the lock, and has listed the objects that it is going to make.
func (rec *recorder) begin(ctx context.Context, w *cluster.Writer) error {
	runs, store := inventory.Runs{Of: rec.inventory}, storeOf(rec.call)
	draft := &history.Draft{Store: store, Header: history.Header{
		Time: time.Now().UTC().Truncate(time.Second), Text: clip(rec.secrets.Text(rec.opts.Revision), 1<<10), Outcome: inventory.Unfinished,
	}}
	rec.ask(ctx)
	rec.content.Changes = plannedChanges(rec.planned)
	packErr := rec.setNodes(draft, rec.planned)
	if rec.asking.Wait(); rec.listErr != nil {
		return rec.giveUp(ctx, rec.listErr)
	}
	if packErr != nil {
		return packErr
	}
	draft.Number, draft.User = rec.earlier.Newest()+1, rec.user
	if last := rec.inventory.Summary().Last; last != nil {
		draft.Number = max(draft.Number, last.Number+1)
	}
	if rec.rollback != nil {
		draft.RollbackTo = rec.rollback.Number
	}
	var made []resource.ID
	draft.Counts, made = tally(rec.content.Changes, func(i int) stage.Action { return rec.content.Changes[i].Action })
	// The inventory must know of the Secrets before they exist, or a destroy would miss them.
	runs.Begin(inventory.Run{Number: draft.Number, Time: draft.Time, Outcome: draft.Outcome, Digest: rec.digest}, made)
	if err := rec.flush(ctx, w); err != nil {
		return err
	}
	draft.Records = runs.Records()
	if err := rec.briefly(ctx, func() error { return draft.Save(ctx, w) }); err != nil {
		// If the run changes the quota or the webhook that is in the way, the revision is stored at its end.
		secret := object.Ref(object.Secret, rec.graph.Namespace, "")
		if rec.postponed = len(rec.planned.changed(task.Blockers(rec.planned.graph.env, rec.view, secret, err))) > 0; !rec.postponed {
			return rec.giveUp(ctx, err)
		}
	}
	rec.draft = draft
	return nil
}

// setNodes gives the draft the objects as the rounds have built them, unless it has those already.
func (rec *recorder) setNodes(draft *history.Draft, rounds ...*round) error {
	nodes, digest := rec.capture(rounds...)
	hasLateHooks := slices.ContainsFunc(rec.graph.Vertices, func(v *model.Vertex) bool { return v.HookSet != nil && v.HookSet.LateDigest != nil })
	if digest == rec.digest && !hasLateHooks {
		return nil
	}
	for _, u := range rec.graph.HookObjects() {
		// A rollback runs none of the hooks that put these in place, and must not prune them.
		id := object.IDOf(u)
		for _, id.Namespace = range []string{cmp.Or(id.Namespace, rec.graph.Namespace), ""} {
			_, listed := rec.inventory.Member(id)
			isStored := func(n history.Node) bool { return n.Object != nil && object.IDOf(n.Object) == id }
			if listed && !slices.ContainsFunc(nodes, isStored) {
				nodes = append(nodes, history.Node{Object: object.Stub(u.GroupVersionKind(), id.Namespace, id.Name), Unbuilt: true})
			}
		}
	}
	rec.digest, rec.content.Nodes, rec.content.Sensitive = digest, nodes, rec.secrets.Followed()
	return draft.SetContent(rec.content)
}

func (rec *recorder) briefly(ctx context.Context, request func() error) error {
	return cluster.Retry(ctx, min(rec.opts.Timeout, historyPatience), request)
}

// giveUp lets the run go on with no revision, unless the run itself cannot go on.
func (rec *recorder) giveUp(ctx context.Context, err error) error {
	if ctx.Err() != nil || aborts(err) {
		return err
	}
	rec.warnings = append(rec.warnings, "the run is not recorded, so there is no rollback to it (--history-max 0 turns the history off): "+err.Error())
	inventory.Runs{Of: rec.inventory}.Unrecorded(true)
	return nil
}

// end stores how the run has ended, and deletes the revisions that are too old. A failure to do so is only a warning.
func (rec *recorder) end(ctx context.Context, w *cluster.Writer, r *round, outcome inventory.Outcome) {
	draft, runs := rec.draft, inventory.Runs{Of: rec.inventory}
	done := map[history.Key]stage.Action{}
	for _, n := range r.shown() {
		done[history.Key{Node: n.Label(), Object: n.ID}] = n.Snapshot().Done
	}
	for _, change := range rec.content.Changes {
		draft.Done = append(draft.Done, cmp.Or(done[change.Key], stage.None))
	}
	var made []resource.ID
	draft.Counts, made = tally(rec.content.Changes, func(i int) stage.Action { return draft.Done[i] })
	runs.Made(draft.Number, made)
	draft.Outcome, draft.Records = outcome, runs.Records()
	if failure := model.Problems(r.failures()...); failure != nil {
		draft.Error = clip(rec.secrets.Text(failure.Error()), 8<<10)
	}
	err := rec.setNodes(draft, r, rec.planned)
	if err == nil {
		err = rec.briefly(ctx, func() error {
			err := draft.Save(ctx, w)
			if err != nil && rec.postponed {
				return apierror.Later(err)
			}
			return err
		})
	}
	if err != nil {
		rec.warnings = append(rec.warnings, fmt.Sprintf("revision %d stays unfinished, because its outcome could not be stored: %v", draft.Number, err))
		return
	}
	runs.End(outcome, rec.digest)
	// The run that undoes this one needs the revisions.
	if rec.owesTrim = outcome == inventory.Failed && rec.undoable; !rec.owesTrim {
		rec.warnings = append(rec.warnings, rec.trim(ctx, w)...)
	}
}

// trim deletes the revisions that are too old.
func (rec *recorder) trim(ctx context.Context, w *cluster.Writer) (warnings []string) {
	store, surplus := rec.draft.Store, rec.draft.Surplus(rec.earlier, rec.opts.History)
	if len(surplus) == 0 {
		return nil
	}
	if err := store.Delete(ctx, w.With(store.Effect()), func(name string) bool { return slices.Contains(surplus, name) }); err != nil {
		return []string{"old revisions could not be deleted: " + rec.secrets.Text(err.Error())}
	}
	return nil
}

func plannedChanges(planned *round) (all []history.Change) {
	for _, n := range planned.shown() {
		s := n.Snapshot()
		if !changes(s) {
			continue
		}
		change := history.Change{Key: history.Key{Node: n.Label(), Object: n.ID}, Action: s.Decision.Action, Reason: planned.secrets.Text(s.Decision.Reason)}
		if s.Decision.Live != nil {
			change.Diff = history.Shorten(s.Decision.RawDiff(), planned.secrets)
		}
		for _, stage := range s.Stages {
			if stage.Hook {
				change.Hooks = append(change.Hooks, planned.secrets.Text(stage.Name))
			}
		}
		all = append(all, change)
	}
	return all
}

// tally counts the objects for each action, and returns those that are made anew.
func tally(all []history.Change, actionOf func(i int) stage.Action) (counts map[stage.Action]int, made []resource.ID) {
	counts = map[stage.Action]int{}
	for i, change := range all {
		action := actionOf(i)
		if action.Writes() && change.Object != (resource.ID{}) {
			counts[action]++
		}
		if action == stage.Create || action == stage.Recreate {
			made = append(made, change.Object)
		}
	}
	return counts, made
}

// whoIs names the user as the cluster knows them, if it tells, and as this machine does.
func whoIs(ctx context.Context, w *cluster.Writer) string {
	review := object.Stub(schema.GroupVersionKind{Group: "authentication.k8s.io", Version: "v1", Kind: "SelfSubjectReview"}, "", "")
	answer, _ := w.DryRun().Create(ctx, review) // The local name is enough.
	if name := object.String(answer, "status", "userInfo", "username"); name != "" {
		return name + " (" + localUser() + ")"
	}
	return localUser()
}

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
