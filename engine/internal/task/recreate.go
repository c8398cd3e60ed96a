package task

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/verdict"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// recreator decides on a recreate, and lists its stages.
type recreator struct{ *objectVisit }

// decide follows the server's word that no update will do, or the node's wish for none.
func (r recreator) decide(ctx context.Context, answer verdict.Verdict) error {
	n, fields := r.node, strings.Join(answer.Fields, ", ")
	r.Action, r.Reason, r.mend = stage.Recreate, fields+" cannot be changed in place", false
	decider(r).setBody(r.Live)
	if err := cmp.Or(r.droppedVersions(ctx), r.checkStillOurs()); err != nil {
		return err
	}
	if answer.Way != verdict.Immutable {
		r.After, r.Reason = answer.After, "the desired object changed, and the node is recreated on every change"
		if r.insteadOfRollout != "" {
			r.Reason = r.insteadOfRollout
		} else if !n.RecreateOnChange {
			r.Reason = "the replacement is not ready, and a ReplicaSet never replaces its pods"
		}
		if err := verdict.Replaceable(ctx, r.reader, r.Body, r.Live); err != nil && r.obstacle == nil {
			return r.refusal("create", err)
		}
	}
	kind, err := r.chooseHandover(ctx)
	if err != nil {
		return err
	}
	r.Handover = &Handover{kind, answer.Fields, handover.Downtime(kind, r.Live, r.Body, handover.Restarts(r.Live, r.Body))}
	if err := r.checkLoss(ctx, fields); err != nil {
		return err
	}
	if !r.allowed() {
		way := "give the node the state recreate-aware"
		if object.BuiltIn(n.ID.GroupKind()) && n.Vertex.State == "" {
			way += ", or pass --recreate"
		}
		return fmt.Errorf("%s %w: to recreate the object, %s", fields, ErrImmutable, way)
	}
	others(r).warnOfDropped()
	return r.checkDelete(ctx)
}

// replacing tells whether the live object is the replacement of an unfinished handover.
func (r recreator) replacing() bool {
	return r.member.Handover != nil && r.Live != nil && r.member.Handover.From != r.Live.GetUID()
}

// mendsReplicaSet tells whether the live object is a replacement that has not got
// ready, and that an update cannot mend, since a ReplicaSet never replaces its pods.
func (r recreator) mendsReplicaSet() bool {
	return r.node.Is(object.ReplicaSet) && r.replacing() && object.Judge(r.Live, object.Context{}).Status != object.Ready
}

// whyNoRollout says why an overlap has to take the place of an ordinary rollout, or "".
func (r recreator) whyNoRollout(ctx context.Context) (string, error) {
	if loses, err := r.needsOverlap(ctx); err != nil {
		return "", err
	} else if loses {
		return "its rollout would lose connections, so an overlap takes its place", nil
	}
	if r.wouldEmptyPinned() {
		return "its unfinished overlap has pinned a Service, so another overlap takes the place of a rollout", nil
	}
	if back, err := r.goesBack(ctx); err != nil || !back {
		return "", err
	}
	return "it goes back to the old pods", nil
}

// undoesOverlap tells whether a replacement that has not got ready is to become the object that its overlap began with.
func (r recreator) undoesOverlap() bool {
	record := r.member.Handover
	return r.replacing() && record.Kind == resource.Overlap && record.Trusted == r.Want.Target() && object.Judge(r.Live, object.Context{}).Status != object.Ready
}

// goesBack tells whether such a change is a rollout, which would start more pods like the detached ones. There may be no room for those.
func (r recreator) goesBack(ctx context.Context) (bool, error) {
	if !r.undoesOverlap() || !r.StartsRollout() || holdsRollouts(r.After) {
		return false, nil
	}
	kind, err := r.chooseHandover(ctx)
	return kind == resource.Overlap, err
}

// wouldEmptyPinned tells whether a rollout would replace the very pods to which an unfinished overlap has pinned a Service.
func (r recreator) wouldEmptyPinned() bool {
	return r.member.Handover != nil && r.member.Handover.Pinned && r.StartsRollout()
}

func (r recreator) chooseHandover(ctx context.Context) (_ resource.Handover, failure error) {
	if r.member.Handover != nil && r.member.Handover.Pinned {
		return resource.Overlap, nil
	}
	chosen := cmp.Or(r.node.Handover, handover.Choose(r.Live, r.Body, r.sharedClaims(ctx, &failure)))
	return chosen, failure
}

// allowed also lets a graph that allows no recreate go back from an unfinished handover.
func (r recreator) allowed() bool {
	if r.node.State == resource.RecreateAware || r.insteadOfRollout != "" || r.mendsReplicaSet() {
		return true
	}
	return r.replacing() && r.member.Handover.Kind != resource.Replace && r.member.Handover.Selector == handover.SelectorOf(r.Body)
}

// checkDelete is the last word before anything is deleted.
func (r recreator) checkDelete(ctx context.Context) error {
	n := r.node
	// The workloads that use the object wait for its node, so none of them lets go of it in time.
	if err := r.checkUnheld(ctx, func(*model.Vertex) bool { return false }); err != nil {
		return fmt.Errorf("%s, and %w; or add an object with a new name", r.Reason, err)
	}
	if (n.Is(object.Secret) || r.Want.FromSecret) && retain.MayIgnoreSecrets(r.outlasting()) {
		return fmt.Errorf("%s, and a recreate %w, since its ignored fields, and those that others have set, may be secret and cannot be stored meanwhile: declare their values, or rename the object", r.Reason, retain.ErrDataLoss)
	}
	if err := r.reader.DryRun().Delete(ctx, r.Live, cluster.Propagation(n.ID.GroupKind())); err != nil {
		return r.refusal("delete", err)
	}
	return nil
}

// decideResume decides for an object that a handover has deleted.
func (r recreator) decideResume(ctx context.Context) error {
	old := &unstructured.Unstructured{Object: map[string]any{}}
	if err := utiljson.Unmarshal([]byte(cmp.Or(r.member.Handover.Carried, "{}")), &old.Object); err != nil {
		return fmt.Errorf("the record of its handover is damaged: %w", err)
	}
	r.Action, r.Reason = stage.Recreate, "the old object is deleted, and its replacement still to be created"
	r.Live, r.Resumed, r.Changed = nil, true, true
	err := others(r).find(ctx, old)
	decider(r).setBody(old)
	if err != nil {
		return err
	}
	return r.checkResumedLoss(ctx)
}

// outlasting points at the fields, other than the replicas, that the replacement takes from the old object.
func (r recreator) outlasting() []object.Pointer {
	return slices.Concat(r.node.Ignored, r.theirs.Pointers())
}

// record is the inventory's record of the handover that the decision begins, or else of the one under way.
func (r recreator) record() inventory.Handover {
	if r.Action != stage.Recreate || r.Resumed {
		return *r.member.Handover
	}
	record := inventory.Handover{Kind: r.Handover.Kind, From: r.Live.GetUID(), Selector: handover.SelectorOf(r.Live), Target: r.Want.Target()}
	record.Trusted, record.Pinned = targetOf(r.Live), len(r.duties.Pin) > 0
	if earlier := r.member.Handover; earlier != nil && earlier.Kind == resource.Overlap {
		record.Trusted, record.Rejected = earlier.Trusted, earlier.IsUntested(r.Live.GetUID())
	}
	record.Gated = record.Kind == resource.Overlap && hasGate(r.env, r.node.Vertex) && record.Trusted != record.Target
	record.Volumes = volumesOf(r.Live)
	pointers := r.outlasting()
	if object.Get(r.Live, object.Replicas...) != nil {
		pointers = append(slices.Clip(pointers), object.Replicas)
	}
	if len(pointers) > 0 {
		carried, _ := json.Marshal(object.Extract(object.Content(r.Live), pointers)) // It is decoded JSON.
		record.Carried = string(carried)
	}
	return record
}

// stages lists a recreate from its record to the creation of the replacement. The
// visit ends at the delete, and later visits list only what follows that.
func (r recreator) stages(ctx context.Context) ([]stage.Stage, error) {
	record := r.record()
	// Dry runs do not add up, so a quota may yet refuse larger PVCs. The pods must still have their controller then.
	stages, err := r.expansion(ctx, record)
	if err != nil {
		return nil, err
	}
	detach := r.detaching(record).Detach(r.Live)
	deleteOld := detach.Run
	detach.Check = r.checkHandover
	detach.Run = func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		r.env.Inventory.Handovers().Begin(r.node.ID, record)
		r.pause().End()
		r.commit()
		if err := r.env.Inventory.Flush(ctx, w); err != nil {
			return stage.Progress{}, err
		}
		progress, err := deleteOld(ctx, w)
		if err != nil {
			return progress, r.refusal("delete", err)
		}
		r.node.did(stage.Recreate)
		return progress, nil
	}
	return slices.Concat(stages, []stage.Stage{detach}, r.creation(record)), nil
}

// detaching returns the handover for the stages that leave pods without their workload.
func (r recreator) detaching(record inventory.Handover) *handover.Handover {
	h := r.handover(record)
	h.Rivals = r.duties.Rivals
	return h
}

// replacement lists what is left of a recreate once the old object is deleted.
func (r recreator) replacement(ctx context.Context, record inventory.Handover) ([]stage.Stage, error) {
	expansion, err := r.expansion(ctx, record)
	return append(expansion, r.creation(record)...), err
}

func (r recreator) expansion(ctx context.Context, record inventory.Handover) ([]stage.Stage, error) {
	if !r.node.Is(object.StatefulSet) || record.Kind != resource.Roll {
		return nil, nil
	}
	stages, warnings, err := handover.Expand(ctx, r.reader, r.Body)
	if err != nil {
		return nil, fmt.Errorf("checking its claims: %w", err)
	}
	for _, warning := range warnings {
		r.node.Warn(warning)
	}
	return stages, nil
}

func (r recreator) creation(record inventory.Handover) []stage.Stage {
	h := r.detaching(record)
	services := map[string]labels.Set{}
	for _, move := range r.duties.Follow {
		services[move.Service.ID.Name] = move.Selector
	}
	restarts := r.Live == nil || handover.Restarts(r.Live, r.Body)
	stages := []stage.Stage{h.Prepare(r.Body, services), r.sending(h.CreateName(restarts), r.create)}
	for i, s := range stages {
		stages[i].Run = func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			progress, err := s.Run(ctx, w)
			return progress, laterIfStillHeld(err)
		}
	}
	return stages
}

// laterIfStillHeld retries a create that lacks what the old object held, since that is given back a moment after the object is gone.
func laterIfStillHeld(err error) error {
	isNodePort := func(field string) bool { return strings.HasSuffix(strings.ToLower(field), "nodeport") }
	if apierror.OverQuota(err) || apierror.Held(err) || slices.ContainsFunc(apierror.Causes(err), isNodePort) {
		return apierror.Later(err)
	}
	return err
}

// ending lists the end of a handover, which follows the readiness of the replacement:
// the switch of pinned Services, the wait for all Services, the drain, and the clean-up.
func (r recreator) ending() (stages []stage.Stage) {
	record, pinned := r.record(), idsOf(r.duties.Pin)
	h := r.handover(record)
	if !h.LeavesPods() {
		return r.cleanUp(record)
	}
	if len(pinned) > 0 {
		// A Service that has a change of its own to make switches with that.
		awaitOwnWrites := func(context.Context, *cluster.Writer) (stage.Progress, error) {
			writing := slices.DeleteFunc(slices.Clone(r.duties.Pin), func(v *model.Vertex) bool {
				return r.env.ByID[v.ID] != v || v.State == resource.Absent || !r.peers.Planned(v).Decision.Action.Writes()
			})
			return awaitNodes(r.peers, writing, "the old pods stay"), nil
		}
		stages = append(stages, stage.Stage{Run: awaitOwnWrites}, handover.Router{Of: h}.Repin(r.now, pinned))
	}
	await, drain := releaser{r.visit, h, nil}.stages(r.knownScene)
	if record.Kind != resource.Overlap {
		// A roll leaves a pod behind only by exception, so its plan does not speak of a drain.
		for i := range drain {
			drain[i].Name = ""
		}
	}
	return slices.Concat(stages, await, drain, r.cleanUp(record, pinned...))
}
