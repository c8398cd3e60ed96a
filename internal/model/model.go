// Package model is a graph as the engine sees it: the nodes that were
// registered, and their compiled form with edges inferred, checked and ordered.
// It does no I/O.
package model

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// ErrUnknown reports that a value will be known only once the graph is applied.
var ErrUnknown = errors.New("known only after apply")

// Graph is a graph as it was registered.
type Graph struct {
	Name, Namespace string
	Owner           client.Object
	Scheme          *runtime.Scheme
	Nodes           []*Node
	// Releases are the Helm charts whose objects are among the nodes.
	Releases []*Release
	// Sensitive are the values that a program has declared. Derived, which may be nil, has those
	// and a spec's, and gains more as a run evaluates the spec's expressions.
	Sensitive []string
	Derived   *redact.Redactor
	// KindRules say when the objects of a kind are ready. A later rule wins.
	KindRules []KindRule
	// Sources is the zero value for a graph that was built in Go.
	Sources Sources
}

// Readiness is a user's own rule for when an object is ready, and when it has failed. Either function may be nil.
type Readiness struct {
	ReadyWhen, FailWhen func(live *unstructured.Unstructured) (bool, error)
	// ReadyCondition and FailCondition are the functions in a form that can be stored, if they come from a spec.
	ReadyCondition, FailCondition *Condition
}

// KindRule is the Readiness of a kind, for the nodes that have none of their own.
type KindRule struct {
	Readiness
	Kind     schema.GroupKind
	AnyGroup bool
	// Takes is a nil of the Go type in which the functions want the object, if they come from a program.
	Takes client.Object
}

// Values reads the live object of a dependency.
type Values func(dependency *Node, into client.Object) error

// Node is a node as it was registered.
type Node struct {
	Graph  *Graph
	Handle *NodeHandle
	Name   string
	Source string
	// FormerName is the id under which an inventory may know the node, if that had a secret in it.
	FormerName string
	// Like has the Go type that was registered, and Object is a copy of it.
	// Both are nil for a group and a step.
	Like   client.Object
	Object *unstructured.Unstructured
	// Err is a mistake made in registering, which Compile reports.
	Err error

	// NoObject tells a group or a step.
	NoObject, IsRef bool
	Step            *Step
	Groups          []*Node
	DependsOn       []*Node
	// Follows are dependencies that need only be present.
	Follows []*Node
	// HookSet is set for a group whose objects came with Helm or Argo CD hooks.
	HookSet *HookSet
	Hooks   map[hooks.Point][]hooks.Hook

	State                  resource.State
	Handover               resource.Handover
	RecreateOnChange       bool
	Ignore, IgnoreManagers []string
	Timeout                time.Duration
	Keep, Adopt            bool
	AllowDataLoss          bool
	NoWait, RollOnChange   bool
	// Drain is nil for the run's default.
	Drain         *time.Duration
	AllowDowntime bool
	Readiness
	When  func(Values) (bool, error)
	Build func(Values, *unstructured.Unstructured) (*unstructured.Unstructured, error)
	// Optional tells a node that is skipped while the cluster does not serve its kind.
	Optional bool
	// Generators make, once, the values of some keys of a Secret.
	Generators map[string]func() (string, error)
	// Release is the chart that an object or a group comes from, if any.
	Release *Release
	// Generated points at the fields to which a chart gives another value each time that it is rendered.
	Generated []object.Pointer
	// Fresh points at those of them that get a new value if the object is missing, because no other object shows the old one.
	Fresh []object.Pointer
	// Stored is set if the node was read from a revision.
	Stored *Stored
	// Takes has a nil of each Go type in which those functions want the object.
	Takes []client.Object
}

// HasDeleteHooks tells whether the node has hooks at any of the Delete points.
func (n *Node) HasDeleteHooks() bool {
	return slices.ContainsFunc(deletePoints, func(point hooks.Point) bool { return len(n.Hooks[point]) > 0 })
}

var deletePoints = []hooks.Point{hooks.ShouldDelete, hooks.BeforeDelete, hooks.AfterDelete}

// hasObjectOptions tells whether the node has an option that neither a group nor a step takes.
func (n *Node) hasObjectOptions() bool {
	return n.Handover != "" || len(n.Ignore)+len(n.IgnoreManagers)+len(n.Groups)+len(n.Generators) > 0 || n.Optional ||
		n.RecreateOnChange || n.Adopt || n.AllowDataLoss || n.NoWait || n.RollOnChange || n.Drain != nil || n.AllowDowntime ||
		n.ReadyWhen != nil || n.FailWhen != nil || n.Build != nil
}

// GraphHandle is the underlying type of the public graph.Graph. The engine
// converts to it to look inside, which users cannot.
type GraphHandle struct{ graph Graph }

// NodeHandle is the same for graph.Node.
type NodeHandle struct{ node Node }

// Model returns the graph inside the handle, or nil.
func (h *GraphHandle) Model() *Graph {
	if h == nil {
		return nil
	}
	return &h.graph
}

// Model returns the node inside the handle, or nil.
func (h *NodeHandle) Model() *Node {
	if h == nil {
		return nil
	}
	return &h.node
}

// Trait returns the first hook of type T in the chain that hook wraps. It is
// how the ready-made hooks tell the engine more than the Hook interface does.
func Trait[T any](hook hooks.Hook) (T, bool) {
	for {
		if trait, ok := hook.(T); ok {
			return trait, true
		}
		wrapper, ok := hook.(interface{ Unwrap() hooks.Hook })
		if !ok {
			var none T
			return none, false
		}
		hook = wrapper.Unwrap()
	}
}

// ObjectHook is the trait of a hook that creates an object.
type ObjectHook interface {
	Object() (*unstructured.Unstructured, error)
}
