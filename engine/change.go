package engine

import (
	"slices"

	"github.com/stateengine/stateengine/resource"
)

// Action is what is done to an object.
type Action string

// The actions. Keep is for an object that has left the graph but stays in the cluster.
const (
	None     Action = "none"
	Create   Action = "create"
	Update   Action = "update"
	Recreate Action = "recreate"
	Delete   Action = "delete"
	Keep     Action = "keep"
)

func (a Action) writes() bool { return a == Create || a == Update || a.destroys() }

func (a Action) destroys() bool { return a == Recreate || a == Delete }

// Plan is what a run would do. It holds no secret value, and marshals to JSON.
type Plan struct {
	Graph     string `json:"graph"`
	Namespace string `json:"namespace"`
	// Changes has every node in order, dependencies first, and then the objects
	// that have left the graph, in the order of their deletion. A group is
	// there only if it has hooks to run.
	Changes []Change `json:"changes"`
}

// HasChanges tells whether the run would write an object, or finish a handover
// or hooks that an earlier run began.
func (p *Plan) HasChanges() bool {
	return slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Action.writes() || len(c.Hooks) > 0 || c.Handover != nil })
}

// Change is the plan for one node.
type Change struct {
	// Node is the node's id, or else its object's name as [resource.ID] prints it.
	Node string `json:"node"`
	// Object is the zero ID for a group.
	Object resource.ID `json:"object,omitzero"`
	Action Action      `json:"action"`
	Reason string      `json:"reason,omitempty"`
	// Drift tells that the desired object is as it was, and someone changed the live one.
	Drift bool                   `json:"drift,omitempty"`
	Diff  []resource.FieldChange `json:"diff,omitempty"`
	// Handover is set for a Recreate, and while an earlier one is unfinished.
	Handover *HandoverPlan `json:"handover,omitempty"`
	// Hooks are the Before and After hooks that would run, in order.
	Hooks []string `json:"hooks,omitempty"`
	// Unchecked says why the server could not check the write beforehand.
	Unchecked string   `json:"unchecked,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	// Error is why the node cannot succeed.
	Error string `json:"error,omitempty"`
	// Basis is an opaque digest of the desired object and, if it is to be
	// written, of the live one. Changes with equal Action and Basis do the same.
	Basis string `json:"basis,omitempty"`
}

// HandoverPlan tells how an object would be recreated.
type HandoverPlan struct {
	Kind resource.Handover `json:"kind"`
	// Fields are those that cannot be updated.
	Fields []string `json:"fields,omitempty"`
	Steps  []string `json:"steps"`
	// Downtime says why to expect an outage, and is empty if none is expected.
	Downtime string `json:"downtime,omitempty"`
}
