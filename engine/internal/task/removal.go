package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/preflight"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/release"
	"github.com/stateengine/stateengine/resource"
)

// removal is a node whose object is to go: its state is absent, or it has left the graph.
type removal struct {
	env  *Env
	node *Node
	// prune has the rules on what stays. It is nil for an absent node, which overrides them.
	prune *retain.Prune
	// attempted tells of a delete whose answer may have been lost.
	attempted bool
}

// removalVisit is one visit of a removal.
type removalVisit struct {
	*visit
	task *removal
}

// NewRemoval returns the task of an object that has left the graph.
func NewRemoval(env *Env, n *Node, prune *retain.Prune) Task {
	return &removal{env: env, node: n, prune: prune}
}

func (t *removal) Plan(ctx context.Context, r *cluster.Reader, peers Peers) (Decision, []stage.Stage, error) {
	v := removalVisit{newVisit(t.env, t.node, r, peers), t}
	return v.planned(v.stages(ctx))
}

func (v removalVisit) stages(ctx context.Context) ([]stage.Stage, error) {
	if v.node.Leaving && v.env.NoPrune && !v.env.Destroying {
		v.Action, v.Reason = stage.Keep, "it has left the graph, but pruning is off"
		return v.keep(retain.Listed), nil
	}
	live, err := findAnyVersion(ctx, v.reader, v.node.Vertex)
	if err != nil {
		return nil, fmt.Errorf("reading: %w", err)
	}
	v.see(live)
	v.Live, v.Changed = live, true
	switch {
	case live == nil && v.member.Handover != nil && v.node.Leaving && (v.env.Orphaning || v.node.Keep || v.member.Keep):
		// A recreate has deleted the workload, and its detached pods are all that there is to keep.
		v.Action, v.Reason = stage.Keep, "it is kept in the middle of a recreate, so its detached pods stay until a run creates it again"
		done := stage.Do(func() { v.node.Publish(func(s *Snapshot) { s.Done = stage.Keep }) })
		return []stage.Stage{done, stage.Do(v.forget), stage.Stop(stage.Done(v.Reason))}, nil
	case live == nil && v.member.Handover != nil:
		v.Reason = "already gone"
		v.warnOfLeftovers()
		await, drain, err := v.holdTraffic(ctx)
		return slices.Concat(v.lateHooks(), await, drain, v.onceGone()), err
	case live == nil:
		v.Reason = "already gone"
		return slices.Concat(v.lateHooks(), v.onceGone()), nil
	case v.node.Leaving && !v.env.Ownership.Labelled(live) && !v.member.IsStillHelms(live):
		v.Reason = takenAway(live)
		return v.keep(retain.Ceded), nil
	case object.Terminating(live):
		v.Action, v.Reason, v.Resumed = stage.Delete, terminating(live), true
		release, err := v.env.Hooks.ReleaseClaim(ctx, v.reader, v.node.ID)
		return slices.Concat(v.lateHooks(), release, v.freeClaims(), []stage.Stage{{Run: v.awaitGone}}, v.onceGone()), cmp.Or(err, v.findFirst(ctx))
	}
	terms, err := v.decide(ctx)
	if err != nil {
		return nil, err
	}
	if v.Action != stage.Delete {
		return v.keep(terms), v.warnOfDisplacing(ctx)
	}
	v.findBlocked()
	findRescaling(v.visit)
	release, err := v.env.Hooks.ReleaseClaim(ctx, v.reader, v.node.ID)
	if err = cmp.Or(err, warnOfRunningJob(ctx, v.visit)); err != nil {
		return nil, err
	}
	users, err := awaitUsers(ctx, v.visit)
	if err != nil {
		return nil, err
	}
	await, drain, err := v.holdTraffic(ctx)
	return slices.Concat(users, v.keepingIfHeld(await), v.env.Hooks.Before(v.reader, v.change()), drain, release, awaitUnmounted(v.visit), v.delete(), v.onceGone()), err
}

// deletion is the change as the Delete hooks see it. In a teardown they also run for an object that someone else has deleted.
func (v removalVisit) deletion() hookrun.Change {
	change := v.change()
	hasExisted := v.member.Arrived || v.member.Applied != "" || v.member.Controlled || v.member.Adopted || v.Live != nil
	staysAnyway := v.node.Keep || v.node.State == resource.Exists
	if v.env.Reconciling && v.env.Destroying && hasExisted && !staysAnyway {
		change.Action = stage.Delete
	}
	return change
}

// lateHooks lists the BeforeDelete hooks that have yet to run for an object which is gone or going.
func (v removalVisit) lateHooks() []stage.Stage {
	change := v.deletion()
	if change.Action != stage.Delete {
		return nil
	}
	return append(v.env.Hooks.Before(v.reader, change), stage.Do(func() { v.env.Hooks.Owe(change) }))
}

func takenAway(live *unstructured.Unstructured) string {
	return "no longer this graph's: it belongs to " + ownership.OwnerOf(live)
}

// findAnyVersion finds an object under any served version, since the recorded version may be gone.
func findAnyVersion(ctx context.Context, r *cluster.Reader, v *model.Vertex) (*unstructured.Unstructured, error) {
	live, err := r.View.Confirmed(ctx, v.GVK, v.ID)
	if err != nil || live != nil {
		return live, err
	}
	if _, err := r.Mapper().RESTMapping(v.ID.GroupKind(), v.GVK.Version); err == nil && object.BuiltIn(v.ID.GroupKind()) {
		return nil, nil
	}
	mappings, err := r.Mapper().RESTMappings(v.ID.GroupKind())
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	for _, mapping := range mappings {
		if mapping.GroupVersionKind != v.GVK {
			if live, err = r.View.Read(ctx, mapping.GroupVersionKind, v.ID); err != nil || live != nil {
				break
			}
		}
	}
	return live, err
}

// decide finds whether a live object is deleted, and if not, on what terms it stays.
func (v removalVisit) decide(ctx context.Context) (retain.Terms, error) {
	reason := "its state is absent"
	if v.node.Leaving {
		kept, terms, err := v.task.prune.Decide(ctx, v.candidate())
		if kept == "" && err == nil {
			kept, terms = v.keptByPlan(), retain.ForNow
		}
		if kept != "" || err != nil {
			v.Action, v.Reason = stage.Keep, kept
			return terms, err
		}
		if object.MayBeUsed(v.Live) {
			v.node.Warn(v.env.Usage.Unchecked(v.node.ID))
		}
		reason = v.whyLeaving()
	} else if err := v.checkAbsent(ctx); err != nil {
		return retain.Listed, err
	}
	if v.env.Destroying {
		reason = "the graph is destroyed"
	}
	v.Action, v.Reason = stage.Delete, reason
	err := v.askShould(ctx)
	if v.Vetoed && v.node.Leaving {
		v.Action = stage.Keep
	}
	return retain.Listed, err
}

func (v removalVisit) whyLeaving() string {
	switch {
	case v.member.Helm == "":
		return "it has left the graph"
	case release.IsHelmRecord(v.Live):
		return "Helm is to forget the release " + v.member.Helm
	}
	return "the Helm release " + v.member.Helm + " has it, and the chart does not"
}

// keptByPlan returns the plan's reason if the plan keeps the object, which then stays even if that reason has ceased to hold.
func (v removalVisit) keptByPlan() string {
	if planned := v.peers.PlannedLeaving(v.node.ID); planned.Settings != &v.node.Settings && planned.Decision.Action == stage.Keep {
		return planned.Decision.Reason
	}
	return ""
}

func (v removalVisit) candidate() retain.Candidate {
	return retain.Candidate{Vertex: v.node.Vertex, Live: v.Live, Member: v.member}
}

func (v removalVisit) holdsInventory() bool { return v.node.ID == v.env.NamespaceID() }

func (v removalVisit) delete() (stages []stage.Stage) {
	if v.holdsInventory() {
		// The record of where the Jobs are goes with the Namespace.
		stages = append(stages, v.env.Hooks.DeleteJobs())
	}
	run := func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		v.env.Hooks.Owe(v.change())
		if v.holdsInventory() || len(v.env.Inventory.Change(inventory.Scope(v.node.Vertex)).Owed) > 0 {
			if err := v.env.Inventory.Flush(ctx, w); err != nil {
				return stage.Progress{}, err
			}
		}
		// Whose the object is, and whether to keep it, was read from this very version.
		if err := w.DeleteUnchanged(ctx, v.Live, cluster.Propagation(v.node.ID.GroupKind())); err != nil {
			v.task.attempted = v.task.attempted || apierror.Transient(err)
			return stage.Progress{}, v.refusal("delete", err)
		}
		v.node.did(stage.Delete)
		return stage.Deleted("deleting"), nil
	}
	return append(stages, stage.Stage{Name: "delete it", Effects: handover.DeleteEffects(v.node.ID), Check: v.checkDelete, Run: run})
}

func (v removalVisit) checkDelete(ctx context.Context, r *cluster.Reader) (unchecked string, err error) {
	for _, warning := range retain.LeftClaims(v.Live) {
		v.node.Warn(warning)
	}
	warnOfRotated(v.visit)
	warnOfLastPassword(v.visit)
	if err := v.warnOfLosses(ctx); err != nil {
		return "", err
	}
	err = r.DryRun().Delete(ctx, v.Live, cluster.Propagation(v.node.ID.GroupKind()))
	if apierror.Refused(err) && v.mayBeAllowedLater() {
		return "the server refuses for now, but this run first makes changes that may matter: " + err.Error(), nil
	}
	return v.checked("delete", err)
}

// mayBeAllowedLater tells whether the run changes a policy or RBAC, or deletes something else, before it comes to this object.
func (v removalVisit) mayBeAllowedLater() bool {
	for other := range v.peers.All() {
		earlier := other.Rank > v.node.Rank || v.node.Leaving && !other.Leaving
		action := other.Decision.Action
		matters := action == stage.Delete || action.Writes() && preflight.MayAllowDelete(other.ID.GroupKind())
		if earlier && matters && other.Phase.Succeeded() {
			return true
		}
	}
	return false
}

func (v removalVisit) awaitGone(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
	v.node.Publish(func(s *Snapshot) { s.Done = stage.Delete })
	return stage.Wait(terminating(v.Live)), releaseJob(ctx, w, v.Live)
}

// afterArrival are the hooks that are void once their object is gone.
var afterArrival = []hooks.Point{hooks.AfterCreate, hooks.AfterUpdate, hooks.AfterRecreate, hooks.AfterChange}

// onceGone lists what follows the object's end: the end of its handover, its After hooks, and the end of its entry.
func (v removalVisit) onceGone() []stage.Stage {
	stages := []stage.Stage{stage.Do(func() {
		if v.task.attempted {
			v.task.attempted = false
			v.node.did(stage.Delete)
		}
		if v.holdsInventory() {
			v.env.Inventory.Vanished()
		}
	})}
	if v.member.Handover != nil {
		stages = append(stages, v.cleanUp(*v.member.Handover)...)
	}
	change := v.deletion()
	change.Live = nil
	return slices.Concat(stages, v.env.Hooks.After(v.reader, change, v.now, afterArrival...), []stage.Stage{stage.Do(v.forget)})
}

func (v removalVisit) forget() {
	v.env.Inventory.EndChange(inventory.Scope(v.node.Vertex))
	v.env.Inventory.Drop(v.node.ID)
	v.pause().End()
	if v.node.Leaving {
		v.env.Findings.forget(v.node.ID)
		v.reader.View.Forget(v.node.ID)
	}
}
