package task

import (
	"cmp"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/engine/internal/verdict"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// Decision is what to do about one object, and why.
type Decision struct {
	Action stage.Action
	Reason string
	// Want is nil for a node that wants no object.
	Want *desired.Object
	// Live is what was decided on, Body what to send, and After what is expected of that.
	Live, Body, After *unstructured.Unstructured
	// Changed tells a change of the desired object from the repair of drift.
	Changed bool
	// Resumed tells that an earlier visit or run has deleted the object, and so begun the action.
	Resumed bool
	// Handover is set for a Recreate, and while an earlier one is unfinished.
	Handover *Handover
	// Unchecked says why the server could not check the write beforehand.
	Unchecked string
	// Predicted tells that the plan did without an answer that the account may not ask for. Unknown
	// tells that it could not even read what it decides on, so that the action is a guess.
	Predicted, Unknown bool
	Vetoed             bool
	// Excluded tells that the node's condition is false, and Undecided that the condition is not known yet.
	Excluded, Undecided bool
	// Readiness is that of an object which needs no write.
	Readiness object.Readiness
	// NeedsScene tells that the stages depend on the plans of nodes to which the node has no edge.
	NeedsScene bool
	// AwaitsKind tells an optional node whose kind is not served, and Lingers what has left the graph and stays listed.
	AwaitsKind, Lingers bool
	// AwaitsEnd tells a create that follows the end of a terminating object of the same name.
	AwaitsEnd bool
	// First tells an object that has to go before others are written. One that has left the graph goes before the graph's own nodes are visited.
	First bool
	// Successors are the workloads that need the volume or host port of a workload which is absent or has left the graph.
	Successors []*model.Vertex

	// removedKeys keeps the answer of RemovedKeys once After is dropped.
	removedKeys []object.Pointer
	// insteadOfRollout, if set, says why a Recreate takes the place of an ordinary rollout. It then runs the Update hooks.
	insteadOfRollout string
	// untested, detached, neighbours and maxReplicas are as in traffic.Workload.
	untested    []*unstructured.Unstructured
	detached    []*unstructured.Unstructured
	neighbours  []labels.Set
	maxReplicas int64
	// target is the digest of a step's inputs.
	target string
	// unreadable tells that the decision is Unknown because the object's kind is out of order.
	unreadable bool
	// stored tells that After came from the server, with its defaults.
	stored bool
	// carried are the fields that Body takes from Live.
	carried []object.Pointer
	// takes are the objects that Kubernetes deletes in answer to the write.
	takes []resource.ID
	// wasFromSecret tells that Live may have fields that were built from a Secret.
	wasFromSecret bool
}

// Handover is how an object is recreated.
type Handover struct {
	Kind resource.Handover
	// Fields are those that cannot be updated.
	Fields   []string
	Downtime string
}

// StartsRollout tells whether the decision replaces a workload's pods in place.
func (d *Decision) StartsRollout() bool {
	return d.Action == stage.Update && !reflect.DeepEqual(object.Template(d.Live), object.Template(d.After))
}

// RemovedKeys returns the keys of a Secret that an update removes.
func (d *Decision) RemovedKeys() []object.Pointer {
	if d.Action != stage.Update || d.After == nil || d.After.GetKind() != object.Secret.Kind {
		return d.removedKeys
	}
	return slices.DeleteFunc(dataKeys(d.Live), func(key object.Pointer) bool { return object.Get(d.After, key...) != nil })
}

// Basis digests the desired object and, if that is to be written, the live one.
// Saved plans store the result, so the method must not change.
func (d *Decision) Basis() (basis string) {
	if d.Unknown && !d.unreadable {
		return "unknown" // No plan of a run has this, so a prediction approves nothing.
	}
	basis = d.target
	if d.Want != nil {
		basis = object.Digest(cmp.Or(d.Want.Lasting, d.Want.Key))
	}
	if d.Action.Writes() && d.Live != nil {
		basis = object.Digest(basis, string(d.Live.GetUID()), object.Fingerprint(desired.Without(object.Content(d.Live), d.carried)))
	}
	return basis
}

// Target tells one wish for the node from another. It is "" for a node that is to go.
func (d *Decision) Target() string {
	if d.Want != nil {
		return d.Want.Target()
	}
	return d.target
}

// Diff lists the fields that the decision changes, with secret values hidden.
func (d *Decision) Diff(secrets *redact.Redactor) []resource.FieldChange {
	if diff := d.RawDiff(); diff != nil {
		return diff.Show(secrets)
	}
	return nil
}

// RawDiff returns what the decision changes, secret values included, or nil if it writes no object.
func (d *Decision) RawDiff() *desired.Diff {
	if !d.Action.Writes() || d.Want == nil {
		return nil
	}
	diff := &desired.Diff{Want: d.Want, Live: d.Live, WasFromSecret: d.wasFromSecret}
	if d.stored || d.Live == nil {
		diff.Differences = object.Diff(d.Live, d.After)
	} else {
		diff.Differences = verdict.Declared(d.After, d.Live)
	}
	return diff
}

// Slim returns the decision without the objects that only a plan shows, of which a
// large graph has many. The rules on traffic go on needing those of Services, workloads and routes.
func (d *Decision) Slim() *Decision {
	if d.After == nil {
		return d
	}
	slim := *d
	slim.Body, slim.removedKeys = nil, d.RemovedKeys()
	if kind := d.After.GroupVersionKind().GroupKind(); kind != object.Service && !object.Serves(kind) && !traffic.IsRoute(kind) {
		slim.After = nil
	}
	return &slim
}
