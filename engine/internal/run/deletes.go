package run

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// ErrDeletes is a plan that deletes or recreates something, in a run that may not.
var ErrDeletes = errors.New("the run may not delete or recreate anything")

// This file has what a run as a whole permits to be deleted.

// checkNoDelete refuses a node that begins to delete, if the run may not. What hooks clear away is their own.
func (o Options) checkNoDelete(d *task.Decision, stages []stage.Stage) error {
	if !o.NoDelete {
		return nil
	}
	if d.Action.Destroys() && !d.Resumed {
		return fmt.Errorf("the plan is to %s it (%s), and %w (--no-delete)", d.Action, d.Reason, ErrDeletes)
	}
	for _, s := range stages {
		for _, effect := range s.Effects {
			// What has begun is finished, but the replacement of a StatefulSet may yet take PVCs along.
			hasBegun := d.Resumed && (d.Action != stage.Recreate || effect.Object.GroupKind() != object.Claim)
			if effect.Kind == cluster.Delete && !s.Hook && !hasBegun {
				return fmt.Errorf("the change would %s, and %w (--no-delete)", effect, ErrDeletes)
			}
		}
	}
	return nil
}

// permittedLosses returns the objects whose data the run's options give up by name.
func permittedLosses(c *call) (map[resource.ID]bool, error) {
	if len(c.opts.AllowDataLossOf) == 0 {
		return nil, nil
	}
	known := slices.Collect(maps.Keys(c.graph.ByID))
	for _, m := range c.inventory.Members() {
		known = append(known, m.ID)
	}
	slices.SortFunc(known, resource.ID.Compare)
	known = slices.Compact(known)
	permitted := map[resource.ID]bool{}
	for _, name := range c.opts.AllowDataLossOf {
		named := slices.DeleteFunc(slices.Clone(known), func(id resource.ID) bool { return !name.Matches(id) })
		if len(named) > 1 {
			return nil, fmt.Errorf("--allow-data-loss names both %s and %s: write Kind/namespace/name", named[0], named[1])
		}
		for _, id := range named {
			permitted[id] = true
		}
	}
	return permitted, nil
}

// checkSources refuses a plan that prunes, if a source of the graph has lost all its objects.
func (pl planner) checkSources(planned *round) error {
	recorded := pl.inventory.Summary().Sources
	emptied := retain.Emptied(pl.sources, recorded)
	if pl.destroying || pl.opts.AllowEmpty || pl.opts.NoPrune || len(emptied) == 0 {
		return nil
	}
	for _, n := range planned.prune.nodes {
		// To release a kept object loses nothing yet, but the next good run would find it foreign.
		if d := n.Snapshot().Decision; d.Live == nil || d.Resumed || pl.inventory.Summary().Destroyed {
			continue
		}
		past := "had objects in the last run, and now has none"
		if recorded == nil {
			past = "has no objects, and the inventory does not tell whether it had any"
		}
		return emptySourceError(fmt.Sprintf("%s %s, so %s would leave the graph: check what made that input; if it is meant to be empty, pass --allow-empty",
			strings.Join(emptied, ", "), past, n.ID))
	}
	return nil
}

// emptySourceError is an ErrEmpty in other words.
type emptySourceError string

func (e emptySourceError) Error() string { return string(e) }
func (emptySourceError) Unwrap() error   { return ErrEmpty }

// noteSources records which sources have objects. Until the run has pruned, the earlier ones stay recorded too.
// A run that writes nothing else does not write for the sake of a record that it can do without.
func (e *execution) noteSources(pruned bool) {
	now, recorded := e.sources, e.inventory.Summary().Sources
	writes := slices.ContainsFunc(e.planned.nodes(), func(n *node) bool { return n.Snapshot().Decision.Action.Writes() })
	hasSeveral := len(now.Filled)+len(now.Empty) > 1
	if e.destroying || len(now.Filled) == 0 || !writes && (recorded == nil || !hasSeveral) {
		return
	}
	filled := maps.Clone(now.Filled)
	if !pruned {
		if recorded == nil && e.loaded != "" {
			return // What the earlier sources were is not known, and has to stay so.
		}
		for name, count := range recorded {
			filled[name] = max(filled[name], count)
		}
	}
	e.inventory.SetSources(filled)
}
