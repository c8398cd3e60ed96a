package run

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/history"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/prose"
	"github.com/stateengine/stateengine/resource"
)

// mostNamed is how many objects or fields a message lists.
const mostNamed = 5

// limitToFailedRuns has a rollback that nobody reviews change only what a failed run, and any failed runs before it, have changed.
// The warnings name the objects that end up otherwise than the revision has them, or than the failed run found them.
// left are the labels of those that stay as the failed runs left them.
func (back *rollback) limitToFailedRuns(planned *round, runs failedRuns) (warnings, left []string) {
	runs.spareWhatServes(planned)
	runs.joinRelabelled(back.graph.Nodes)
	inRevision := objectsOf(back.graph)
	back.addHotfixes(planned, runs)
	back.addOverwrittenSecrets(planned, runs)
	for _, n := range back.graph.Nodes {
		if n.NoObject {
			continue
		}
		id := object.IDOf(n.Object)
		n.Stored.Spared = !runs.changed[id]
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
		if !runs.changedEarlier[id] {
			n.Object = asFound
		}
		n.Object, asFound = withRotatedKeys(n.Object, failed), withRotatedKeys(asFound, failed)
		if !inRevision[id] {
			warning := fmt.Sprintf("%s is not in revision %d, and stays: it gets back the values that it had before the failed run", id, back.Number)
			if n.Keep {
				warning += ", and is marked keep"
			}
			warnings = append(warnings, warning)
		} else if kept := differing(recorded, n.Object); kept != "" {
			warnings = append(warnings, fmt.Sprintf("%s keeps the changes that it had before the failed run, and so differs from revision %d in %s: the next apply sets that as it is declared", id, back.Number, kept))
		}
		if lost := differing(asFound, append(runs.written[id], n.Object)...); lost != "" {
			warnings = append(warnings, fmt.Sprintf("%s loses the values that were set outside the graph in %s, because an earlier run since revision %d changed the object too", id, lost, back.Number))
		}
	}
	runs.removeMissing(back.graph, planned)
	covered := objectsOf(back.graph)
	for _, n := range planned.nodes() {
		if !n.NoObject && !covered[n.ID] && !runs.added[n.ID] && runs.changed[n.ID] {
			warnings = append(warnings, fmt.Sprintf("%s is not rolled back, because revision %d does not have it: what the failed runs did to it stands", n.ID, back.Number))
			covered[n.ID], left = true, append(left, n.ID.String())
		}
	}
	back.client.opts.Added = runs.added
	return warnings, left
}

// removeMissing takes out of a revision's graph the objects that were gone, or no longer the graph's, through no act of the
// failed runs. Someone has wanted that, so they come back only if an object that is rolled back refers to them.
func (runs failedRuns) removeMissing(g *model.Graph, planned *round) {
	needed := map[resource.ID]bool{}
	for _, n := range g.Nodes {
		if !n.NoObject && !n.Stored.Spared {
			for _, id := range object.References(n.Object) {
				needed[id] = true
			}
		}
	}
	history.Remove(g, func(n *model.Node) bool {
		if n.NoObject || !n.Stored.Spared || n.Stored.HasRun || n.State == resource.Exists {
			return false
		}
		id := object.IDOf(n.Object)
		return !needed[id] && isMissing(planned, id)
	})
}

// isMissing tells whether a plan has found an object missing, with no pods left from a recreate, or knows nothing of it.
func isMissing(r *round, id resource.ID) bool {
	n := r.nodeOf(id)
	if member, _ := r.inventory.Member(id); n == nil || member.Handover != nil {
		return n == nil
	}
	d := n.Snapshot().Decision
	isUnwanted := n.Leaving || n.State == resource.Absent
	return d.Action == stage.Create || isUnwanted && d.Live == nil && d.Action == stage.None && !d.Undecided
}

func objectsOf(g *model.Graph) map[resource.ID]bool {
	ids := map[resource.ID]bool{}
	for _, n := range g.Nodes {
		if !n.NoObject {
			ids[object.IDOf(n.Object)] = true
		}
	}
	return ids
}

// addHotfixes adds the objects that partial and held runs have brought in, unless they were gone before the failed runs.
func (back *rollback) addHotfixes(planned *round, runs failedRuns) {
	var partials []*history.Revision
	for _, fix := range runs.hotfixes {
		partials = append(partials, fix.in)
	}
	slices.SortFunc(partials, func(a, b *history.Revision) int { return a.Number - b.Number })
	for _, partial := range slices.Compact(partials) {
		back.addFrom(partial, func(n *model.Node) bool {
			id := object.IDOf(n.Object)
			return runs.hotfixes[id].in == partial && !runs.added[id] && (runs.changedEarlier[id] || !isMissing(planned, id))
		})
	}
}

// addOverwrittenSecrets adds each Secret that stays, if the failed run has updated it while it had keys that others had set.
// Nothing else could bring their values back. One that the graph has adopted is marked keep, so that an apply which lacks it
// lets it go, as the rollback itself does with other adopted objects.
func (back *rollback) addOverwrittenSecrets(planned *round, runs failedRuns) {
	if runs.last == nil {
		return
	}
	added := back.addFrom(runs.last, func(n *model.Node) bool {
		id := object.IDOf(n.Object)
		failed := planned.graph.byID[id]
		if failed == nil || !failed.Is(object.Secret) || runs.added[id] || !runs.changed[id] {
			return false
		}
		d := failed.Snapshot().Decision
		return d.Action == stage.Update && len(desired.RotatedKeys(d.Live)) > 0
	})
	for _, n := range added {
		member, _ := back.archive.inventory.Member(object.IDOf(n.Object))
		n.Keep = n.Keep || member.Adopted
	}
}

// addFrom adds to the rollback's graph the chosen objects of a later revision that it lacks, and returns them.
func (back *rollback) addFrom(later *history.Revision, chosen func(*model.Node) bool) (added []*model.Node) {
	g, has := back.graph, objectsOf(back.graph)
	from, err := back.archive.graphToGoBackTo(later)
	if err != nil {
		return nil // The warnings then say that those objects are not rolled back.
	}
	g.Derived.Restore(later.Sensitive)
	for _, n := range from.Nodes {
		if n.NoObject || n.Stored == nil || n.Stored.Untouched || has[object.IDOf(n.Object)] || !chosen(n) {
			continue
		}
		n.Graph, n.Name, n.Groups, n.DependsOn, n.Follows = g, "", nil, nil, nil
		added = append(added, n)
	}
	g.Nodes = append(g.Nodes, added...)
	return added
}

// differing names the fields in which an object differs from each of some others.
func differing(u *unstructured.Unstructured, others ...*unstructured.Unstructured) string {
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
		// A key that neither declares is still theirs, and stays so, unless the run took it over and removed it.
		if object.Get(secret, key...) != nil || object.Get(d.Want.Content(), key...) != nil || slices.ContainsFunc(d.RemovedKeys(), func(removed object.Pointer) bool { return slices.Equal(removed, key) }) {
			object.Set(secret, object.String(d.Live, key...), key...)
		}
	}
	return secret
}
