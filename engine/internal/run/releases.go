package run

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/release"
	"github.com/stateengine/stateengine/resource"
)

// Helm stores no order, so what it leaves is deleted by its kind. Its own records go last of all.
const (
	helmRecordRank = -100
	definitionRank = 0
	configRank     = 1
	workloadRank   = 2
)

// releases is the part of a call that concerns the graph's Helm charts.
type releases struct{ *call }

func (c releases) records() inventory.Releases { return inventory.Releases{Of: c.inventory} }

// current returns the record that the run stands for. A graph may be applied again after its revision is complete.
func (c releases) current(r *model.Release) release.Record {
	return r.Current(c.records().Get(r.Record().Key()))
}

func (c releases) mayTakeOver(r *model.Release) bool {
	return c.opts.Adopt || r.Adopt || c.records().Get(r.Record().Key()).FromHelm
}

// inherit lists, for the prune, what the graph's releases take over from Helm and do not want.
func (c releases) inherit() {
	forget := map[resource.ID]bool{}
	for _, r := range c.graph.Releases {
		if c.destroying || c.selection != nil {
			break
		}
		record := c.current(r)
		for _, o := range r.Helm.Objects {
			if record.FromHelm && c.mayTakeOver(r) && c.graph.ByID[o.ID] == nil {
				c.records().Inherit(o, inheritedRank(o.GroupKind()), record.Key())
			}
		}
		for _, o := range r.Helm.Records {
			forget[o.ID] = true
			c.records().Inherit(o, helmRecordRank, record.Key())
		}
	}
	// Helm's records go only in a run that is asked to delete them, whatever an earlier one was asked.
	for _, m := range c.inventory.Matching(func(m inventory.Member) bool { return m.Helm != "" && m.Rank == helmRecordRank && !forget[m.ID] }) {
		c.inventory.Drop(m.ID)
	}
}

func inheritedRank(kind schema.GroupKind) int {
	_, hasPods := object.TemplatePath(kind)
	switch {
	case kind == object.CRD:
		return definitionRank
	case hasPods || !object.BuiltIn(kind) || object.IsAdmission(kind):
		return workloadRank
	}
	return configRank
}

// check refuses a release that is still Helm's, or that another run has changed since its chart was rendered.
func (c releases) check() error {
	var problems []error
	for _, r := range c.graph.Releases {
		record := c.current(r)
		switch stored := c.records().Get(record.Key()); {
		case c.destroying:
		case stored.Revision > 0 && !stored.SameRevision(r.Stored) && (!r.Begun.Load() || !stored.SameRevision(record)):
			problems = append(problems, fmt.Errorf("another run has changed the release %s since its chart was rendered: run again", record.Key()))
		case record.FromHelm && !c.mayTakeOver(r):
			problems = append(problems, fmt.Errorf("the release %s %w: it belongs to Helm; to take it over, set adopt on its node or pass --adopt", record.Key(), ownership.ErrNotOwned))
		}
	}
	return model.Problems(problems...)
}

// nodesOf returns the nodes of a release that the run covers, and whether that is all of them.
func (c releases) nodesOf(r *model.Release, p *pass) (covered []task.Snapshot, whole bool) {
	whole = true
	for _, n := range p.nodes {
		switch {
		case n.Release != r:
		case !c.selection.has(n.Vertex):
			whole = false
		default:
			covered = append(covered, n.Snapshot())
		}
	}
	return covered, whole
}

// isOn tells whether a release has an object whose condition is not false.
func isOn(nodes []task.Snapshot) bool {
	return slices.ContainsFunc(nodes, func(s task.Snapshot) bool { return !s.NoObject && !s.Decision.Excluded })
}

// begin records each revision before its first write, so that a later run renders the same one.
func (c releases) begin(planned *pass) {
	for _, r := range c.graph.Releases {
		if nodes, _ := c.nodesOf(r, planned); isOn(nodes) {
			record := c.current(r)
			record.Resolved = c.records().Get(record.Key()).Resolved
			c.records().Set(record)
			r.Begun.Store(true)
		}
	}
}

// end records how far each revision has come, and after a complete run drops the releases that have left the graph.
func (c releases) end(p *pass, complete bool) {
	unwritten := func(s task.Snapshot) bool { return !s.NoObject && !s.Phase.Succeeded() && s.Written.IsZero() }
	unfinished := func(s task.Snapshot) bool { return !s.Phase.Succeeded() }
	on := map[string]bool{}
	for _, r := range c.graph.Releases {
		record := c.current(r)
		nodes, whole := c.nodesOf(r, p)
		on[record.Key()] = isOn(nodes)
		if !isOn(nodes) || !whole || slices.ContainsFunc(nodes, unwritten) {
			continue
		}
		record.Renews = false
		if !slices.ContainsFunc(nodes, unfinished) {
			// A run of some nodes has not listed what Helm leaves, so the next one has to read Helm's record again.
			record.Progress = release.Progress{FromHelm: record.FromHelm && c.selection != nil}
		}
		c.records().Set(record)
	}
	if complete && c.selection == nil && !c.destroying {
		c.records().Keep(on)
	}
}

// warnOfHelm says once for each Helm release whose objects the plan adopts that Helm still has a record of it.
func (c releases) warnOfHelm(planned *pass) {
	warned := map[string]bool{}
	for _, adopted := range c.graph.Releases {
		warned[adopted.Record().Key()] = len(adopted.Helm.Records) > 0
	}
	for _, n := range planned.nodes {
		d := n.Snapshot().Decision
		key := release.HelmKey(d.Live)
		if key == "" || warned[key] || !d.Action.Writes() || d.Want == nil || c.graph.Ownership.Labelled(d.Live) {
			continue
		}
		warned[key] = true
		name, advice := object.Annotation(d.Live, release.HelmName), "pass --forget-helm to delete Helm's record of the release"
		if n.Release == nil {
			advice = "delete the release's Secrets (owner=helm,name=" + name + ") instead"
		}
		n.Warn(fmt.Sprintf("helm uninstall %s would still delete it and the release's other objects: %s", name, advice))
	}
}
