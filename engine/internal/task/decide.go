package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/verdict"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// decider finds the action for an object. It asks the server only through dry runs and reads.
type decider struct{ *objectVisit }

func (d decider) decide(ctx context.Context) (err error) {
	if err := generator(d).checkNotLost(); err != nil {
		return err
	}
	defer generator(d).hide()
	missing := d.Live == nil || object.Terminating(d.Live)
	switch {
	case missing && d.node.IsRef:
		d.Reason = "missing: the run waits for someone to create it"
	case missing && d.member.Handover != nil && d.node.State != resource.Exists:
		err = recreator(d).decideResume(ctx)
	case missing:
		d.decideCreate()
		d.warnOfLostPassword()
		if d.node.Stored != nil && d.node.Is(object.Claim) {
			d.node.Warn("it has been deleted since that revision, and comes back as a new PVC: the data that it had does not come back with it")
		}
		err = generator(d).fill()
	case !d.node.Managed():
		d.Reason = "exists, and its state is " + string(d.node.State)
		if d.node.Stored != nil {
			d.Reason = cmp.Or(d.node.Stored.Reason, d.Reason)
		}
	default:
		err = d.decideChange(ctx)
	}
	if err == nil {
		err = d.spareNewerSecrets()
	}
	if err != nil || !d.Action.Writes() || d.Resumed || d.Want.Unknown {
		return err
	}
	return d.askShould(ctx)
}

func (d decider) decideCreate() {
	wasCreatedBefore := d.member.Arrived || d.member.Applied != "" && d.member.Applied == d.Want.Target()
	d.Action, d.Reason, d.Changed = stage.Create, "missing", !wasCreatedBefore
	if d.Live != nil {
		d.Reason, d.AwaitsEnd = terminating(d.Live)+": it is created once it is gone", true
	}
	d.Live = nil
	d.setBody(nil)
}

// setBody makes what is to be sent: the desired object with the graph's labels, and the carried fields of from.
func (d decider) setBody(from *unstructured.Unstructured) {
	d.Body = desired.Body(d.Want, from, d.carried)
	d.env.Ownership.Mark(d.node.Vertex, d.Body, from, d.Want.Fingerprint)
	references{d.visit}.add(d.Body)
	d.After = d.Body
}

func (d decider) decideChange(ctx context.Context) error {
	live, adopting := d.Live, !d.owns(d.Live)
	if adopting {
		if err := d.mayAdopt(live); err != nil {
			return err
		}
	} else if d.inSync() {
		return nil
	}
	if d.node.Stored != nil && d.node.Stored.Spared {
		d.Reason = notOfTheFailedRun
		return nil
	}
	if mark := ownership.Suspended(live); mark != "" {
		d.veto("left as it is, because it has " + mark + ": remove that from the live object to have it updated")
		return nil
	}
	err := others(d).find(ctx, live)
	if err != nil {
		return err
	}
	fingerprint := object.Annotation(live, object.FingerprintAnnotation)
	d.Action, d.Changed, d.takeOver = stage.Update, fingerprint != d.Want.Fingerprint, d.env.Ownership.TakeOver(live, adopting)
	d.setBody(live)
	keepJobFinalizer(d.Body, live)
	if err := cmp.Or(generator(d).fill(), customResource(d).dropForgivenFields()); err != nil {
		return err
	}
	if live.GetAPIVersion() != d.Body.GetAPIVersion() && d.node.Unserved {
		d.Reason, d.Unchecked = "it moves to a new version of its CRD", "its version is not served yet"
		d.obstacle = apierror.Later(errors.New(d.Unchecked))
		return nil
	}
	d.Unchecked = d.uncheckable()
	if d.Unchecked != "" {
		d.Reason, d.obstacle = "may change, depending on values that are known after apply", cmp.Or(d.obstacle, errors.New(d.Unchecked))
		return nil
	}
	answer, refusal := d.askServer(ctx)
	if refusal != nil {
		d.Reason, d.obstacle = "differs", d.refusal("update", refusal)
		d.Unchecked, err = d.checked("update", refusal)
		// The plan must not call an update what is a recreate once the run has ended the refusal.
		if recreates := answer.Way == verdict.Immutable || d.Changed && d.node.RecreateOnChange; err != nil || !recreates {
			return err
		}
		answer.After = d.Body
		return recreator(d).decide(ctx, answer)
	}
	immutable := answer.Way == verdict.Immutable
	d.After, d.stored, d.mend = answer.After, !immutable, answer.Way == verdict.Mend
	differs := immutable || len(object.Diff(live, answer.After)) > 0
	if fingerprint == "" || fingerprint == d.Want.Former {
		d.Changed = differs
	}
	prefersRecreate := d.node.RecreateOnChange || recreator(d).mendsReplicaSet()
	if immutable || d.Changed && differs && prefersRecreate {
		return recreator(d).decide(ctx, answer)
	}
	if d.insteadOfRollout, err = recreator(d).whyNoRollout(ctx); err != nil {
		return err
	}
	if d.insteadOfRollout != "" {
		return recreator(d).decide(ctx, answer)
	}
	d.explainUpdate(adopting, differs)
	if d.Changed && !adopting {
		return d.warnOfRestoredFields(ctx)
	}
	return nil
}

// warnOfRestoredFields explains why fields that the manifest has lost may stay on an object that was restored from a backup.
// They cannot be told from those of controllers, such as a PVC's volumeName, so none is removed.
func (d decider) warnOfRestoredFields(ctx context.Context) error {
	stuck, found, err := verdict.Stuck(ctx, d.reader, d.Live, d.After, ownership.IsRestorer)
	if !found {
		return err
	}
	warning := "it was restored or copied without its managedFields, so fields that the manifest does not have are not removed"
	if len(stuck) > 0 {
		warning += " (" + strings.Join(stuck[:min(len(stuck), 10)], ", ") + ")"
	}
	d.node.Warn(warning + ": remove by hand any that are not wanted")
	return nil
}

// explainUpdate gives the reason for an update that the server accepts, or finds that none is needed.
func (d decider) explainUpdate(adopting, differs bool) {
	switch {
	case adopting:
		d.Reason = "adopted from " + ownership.OwnerOf(d.Live)
		// A chart may make a new password each time that it is rendered.
		if d.node.Is(object.Secret) && !reflect.DeepEqual(d.Live.Object["data"], d.After.Object["data"]) {
			d.node.Warn("adopting it changes its data: if that is generated, give the Secret the state create-only")
		}
	case !differs && !d.Changed && d.showsOwner():
		d.noteInSync(d.Live)
		d.Action, d.Body, d.After = stage.None, nil, nil
		return
	case !differs:
		d.Reason = "no field changes, only the graph's record of the object"
	case d.Changed:
		d.Reason = "the desired object changed"
		d.warnOfRegenerated()
		d.warnOfOverwritten()
		d.warnOfDroppedKeys()
		d.warnOfEmptiedKeys()
	default:
		d.Reason = "drifted"
		if managers := desired.Drifters(d.Live, d.After); len(managers) > 0 {
			d.Reason += ", changed by " + strings.Join(managers, ", ")
		}
	}
	if d.mend {
		d.Reason += "; a leftover of the merge is removed"
	}
}

// uncheckable says why not even a dry run of the node can be tried, or "".
func (d decider) uncheckable() string {
	if d.Want.Unknown {
		return "it has values that are known after apply"
	}
	if d.node.Unserved && d.Live == nil {
		return "its kind is not served yet"
	}
	if namespace := d.namespace(); namespace != nil {
		if s := d.peers.Now(namespace); s.Pending && s.Decision.Action == stage.Create {
			return "its namespace does not exist yet"
		}
	}
	return ""
}

func (d decider) showsOwner() bool {
	return d.env.Ownership.ShowsOwner(d.node.Vertex, d.task.built.Content(), d.Live)
}

// noteInSync remembers the server's word, or the outcome of a write.
func (d decider) noteInSync(live *unstructured.Unstructured) {
	notes := []string{d.theirs.String()}
	if d.isAutoscaled {
		notes = append(notes, autoscaledNote(live))
	}
	// What the graph's other nodes say of an autoscaler may change with no change to this one.
	if !d.isAutoscaled || len(d.env.autoscalers.Open[d.node.ID.Namespace]) == 0 {
		d.noteLeftAlone(live, notes...)
	}
}

// noteLeftAlone remembers that live is in sync, but for the fields that the notes tell of.
func (d decider) noteLeftAlone(live *unstructured.Unstructured, notes ...string) {
	for _, note := range notes {
		d.node.Warn(note)
	}
	d.env.Findings.record(d.node.ID, finding{basis: d.basis(live), inSync: true, notes: notes})
}

// basis is what a finding about the object rests on, besides the cluster's other objects.
func (d decider) basis(live *unstructured.Unstructured) string {
	basis := basisOf(d.Want, live) + strings.Join(d.node.IgnoreManagers, ",")
	if d.env.autoscalers.MayScale(d.node.ID) {
		basis += "autoscaled"
	}
	return basis
}

// inSync is the shortcut past the dry run. It says yes only when it is certain.
func (d decider) inSync() bool {
	want, live := d.Want, d.Live
	// A pin is in sync only while its handover lasts, which the object does not show.
	if want.Unknown || !d.showsOwner() || len(generator(d).missing()) > 0 || object.Label(live, object.PinLabel) != "" {
		return false
	}
	basis := d.basis(live)
	if found, _ := d.env.Findings.about(d.node.ID, basis); found.inSync {
		for _, note := range found.notes {
			d.node.Warn(note)
		}
		return true
	}
	// The fingerprint says nothing of a field that a Mutate hook has stopped adding.
	if want.Key != want.Fingerprint || object.Annotation(live, object.FingerprintAnnotation) != want.Fingerprint {
		return false
	}
	if fields.Intact(desired.Without(want.Content(), desired.LeftAlone(d.node.Vertex, want, live)), live) {
		d.env.Findings.record(d.node.ID, finding{basis: basis, inSync: true})
		return true
	}
	leftAlone, note := others(d).certain(live)
	notes := []string{note}
	if autoscaler, found := d.env.autoscalers.Fixed[d.node.ID]; found && autoscaler.Sets(want, live) {
		leftAlone = append(leftAlone, object.Replicas)
		if desired.ScalingOf(want, live) == desired.OtherReplicas {
			notes = append(notes, autoscaledNote(live))
		}
	}
	if !fields.Intact(desired.OwnPart(want, leftAlone), live) {
		return false
	}
	d.noteLeftAlone(live, notes...)
	return true
}

// askServer makes the dry runs, unless the server has accepted the very same change before.
// Only a plain apply is remembered: a delete or a full update rests on fresh evidence.
func (d decider) askServer(ctx context.Context) (verdict.Verdict, error) {
	basis := d.basis(d.Live) + fmt.Sprint(d.carried)
	if found, _ := d.env.Findings.about(d.node.ID, basis); found.verdict != nil {
		return *found.verdict, nil
	}
	answer, err := verdict.Reach(ctx, d.reader, verdict.Change{Body: d.Body, Live: d.Live, TakeOver: d.takeOver})
	if err == nil && answer.Way == verdict.Apply {
		d.env.Findings.record(d.node.ID, finding{basis: basis, verdict: &answer})
	}
	return answer, err
}

// checkCreate tries a create by dry run, for the plan. When it is run, a create is its own check.
func (d decider) checkCreate(ctx context.Context, r *cluster.Reader) (unchecked string, err error) {
	if !d.env.CheckCreates {
		return "", nil
	}
	if _, accepted := d.env.Findings.about(d.node.ID, d.Want.Key); d.uncheckable() != "" || accepted {
		return d.uncheckable(), nil
	}
	_, err = r.DryRun().Apply(ctx, d.Body, nil)
	if d.current != nil && apierror.Stale(err) {
		err = nil // The name is still held by the object that is being deleted.
	}
	if err == nil {
		d.env.Findings.record(d.node.ID, finding{basis: d.Want.Key})
	}
	if holder := d.nodePortHolder(ctx, err); holder != nil {
		return "", holder
	}
	if d.Unchecked != "" {
		return d.Unchecked, nil
	}
	return d.checked("create", err)
}
