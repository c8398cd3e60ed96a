package run

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/prose"
	"github.com/stateengine/stateengine/resource"
)

// limitToFailedRuns has a rollback that nobody reviews change only what a failed run, and any failed runs before it, have changed.
// The warnings name the objects that end up otherwise than the revision has them, or than the failed run found them.
func (back *rollback) limitToFailedRuns(planned *round, runs failedRuns) (warnings []string) {
	runs.spareWhatServes(planned)
	runs.joinRelabelled(back.graph.Nodes)
	runs.addOverwrittenSecrets(back.graph, planned)
	stored := map[resource.ID]bool{}
	for _, n := range back.graph.Nodes {
		if n.NoObject {
			continue
		}
		id := object.IDOf(n.Object)
		stored[id], n.Stored.Spared = true, !runs.changed[id]
		recorded := n.Object
		if hotfix, found := runs.hotfixes[id]; found {
			n.Object, n.Stored.FromSecret, n.Stored.SecretPaths = hotfix.Object, hotfix.FromSecret, hotfix.SecretPaths
		}
		if !runs.changed[id] {
			continue
		}
		failed := planned.graph.byID[id]
		asFound := withLiveValues(n, failed)
		// No record has the live object from before an earlier failed run.
		if !runs.changedEarlier[id] && runs.unread == 0 {
			n.Object = asFound
		}
		n.Object, asFound = withRotatedKeys(n.Object, failed), withRotatedKeys(asFound, failed)
		if kept := differing(recorded, n.Object); kept != "" {
			warnings = append(warnings, fmt.Sprintf("%s keeps the changes that it had before the failed run, and so differs from revision %d in %s: the next apply sets that as it is declared", id, back.Number, kept))
		}
		if lost := differing(asFound, append(runs.written[id], n.Object)...); lost != "" {
			warnings = append(warnings, fmt.Sprintf("%s loses the values that were set outside the graph in %s, because an earlier failed run changed the object too", id, lost))
		}
	}
	for _, n := range planned.nodes() {
		if !n.NoObject && !stored[n.ID] && !runs.added[n.ID] && runs.changed[n.ID] {
			warnings = append(warnings, fmt.Sprintf("%s is not rolled back, because revision %d does not have it: what the failed runs did to it stands", n.ID, back.Number))
			stored[n.ID] = true
		}
	}
	back.client.opts.Added = runs.added
	return warnings
}

// addOverwrittenSecrets adds to the graph of a revision each Secret that it lacks and that stays, if the failed run
// has updated it while it had keys that others had set. Nothing else could bring their values back.
func (runs failedRuns) addOverwrittenSecrets(g *model.Graph, planned *round) {
	if runs.last == nil {
		return
	}
	last, err := runs.last.Graph(g.Name, g.Namespace)
	if err != nil {
		return // The warnings then say that those Secrets are not rolled back.
	}
	for _, n := range last.Nodes {
		if n.NoObject || n.Stored.Untouched {
			continue
		}
		id := object.IDOf(n.Object)
		failed := planned.graph.byID[id]
		if failed == nil || !failed.Is(object.Secret) || runs.added[id] || !runs.changed[id] {
			continue
		}
		isStored := slices.ContainsFunc(g.Nodes, func(other *model.Node) bool { return !other.NoObject && object.IDOf(other.Object) == id })
		if d := failed.Snapshot().Decision; !isStored && d.Action == stage.Update && len(desired.RotatedKeys(d.Live)) > 0 {
			n.Graph, n.Name, n.Groups, n.DependsOn, n.Follows = g, "", nil, nil, nil
			g.Nodes = append(g.Nodes, n)
		}
	}
}

// differing names the fields in which an object differs from each of some others.
func differing(u *unstructured.Unstructured, others ...*unstructured.Unstructured) string {
	const mostNamed = 5
	var paths []string
	times := map[string]int{}
	for _, other := range others {
		for _, difference := range object.Diff(u, other) {
			path := difference.Path.String()
			if times[path]++; times[path] == len(others) {
				paths = append(paths, path)
			}
		}
	}
	return prose.List(paths, mostNamed)
}

// withLiveValues returns a stored object with the values that the live one had before the failed run.
// failed is the object's node in that run's plan, if it had one.
func withLiveValues(stored *model.Node, failed *node) *unstructured.Unstructured {
	if failed == nil {
		return stored.Object
	}
	switch d := failed.Snapshot().Decision; {
	case d.Live == nil, d.Want == nil, d.Live.GetAPIVersion() != stored.Object.GetAPIVersion():
	case d.Want.FromSecret && !failed.Is(object.Secret):
		// The stored node does not know which of those values were built from a Secret.
	case object.Label(d.Live, object.PinLabel) != "", object.Label(d.Live, object.BridgeLabel) != "":
		// A selector that a handover has set is not meant to last.
	default:
		return fields.Revert(stored.Object, d.Want.Content(), d.Live)
	}
	return stored.Object
}

// withRotatedKeys returns a Secret with the values that others had set before the failed run, since the revision's may have been retired.
// Their field managers tell those values from the ones of earlier failed runs. Any other object is returned as it is.
func withRotatedKeys(stored *unstructured.Unstructured, failed *node) *unstructured.Unstructured {
	if failed == nil || !failed.Is(object.Secret) || failed.Snapshot().Decision.Live == nil {
		return stored
	}
	d, secret := failed.Snapshot().Decision, stored.DeepCopy()
	for _, key := range desired.RotatedKeys(d.Live) {
		// A key that neither declares is still theirs, and stays so.
		if object.Get(secret, key...) != nil || object.Get(d.Want.Content(), key...) != nil {
			object.Set(secret, object.String(d.Live, key...), key...)
		}
	}
	return secret
}
