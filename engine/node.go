package engine

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// node is a vertex during one pass.
type node struct {
	*model.Vertex
	// at is the node's place in its pass.
	at      int
	state   resource.State
	timeout time.Duration
	// leaving tells an object that has left the graph, and barrier a node that only orders those.
	leaving, barrier bool
	// rehearsed is the node in the rehearsal of this pass, if there was one.
	rehearsed *node
	// heldBackBy is the node whose refusal keeps this one from changing.
	heldBackBy *node

	// Only the node's own steps use these, and others once the pass is over.
	built            *desired
	decision         decision
	readiness        object.Readiness
	conditionUnknown bool
	calledInSync     bool
	staysListed      bool
	attempted        Action    // a write whose answer may have been lost
	job              types.UID // the Job whose result is awaited
	since            time.Time // the first step, or the last change
	explained        time.Time
	trouble          string
	failures         int
	retrying         error
	retryIn          time.Duration
	rereadAt         time.Time // when a step no longer trusts that a watch would have told it

	// hooking is held while a group's hooks run, and guards lastHook.
	hooking  sync.Mutex
	lastHook hookAnswer

	mu     sync.Mutex
	shared facts
}

// facts are what other nodes may know of a node.
type facts struct {
	NodeResult
	err error
	// desired and live are the objects as last built and seen.
	desired, live *unstructured.Unstructured
	// gaps tells, in a rehearsal, that desired has values that are not known yet.
	gaps bool
	// unmarked tells that nothing shows where those are.
	unmarked bool
	// rolling tells, in a rehearsal, that an update of a workload has old pods to replace, or will have.
	rolling bool
	// planned is the action that a rehearsal decided on.
	planned Action
	// unknown tells, in a rehearsal, that live is only the part that can be foreseen.
	unknown bool
	// secret tells that the object is a Secret, or was built from one.
	secret bool
	// left tells that the node's condition is false.
	left bool
	// serving tells that the object is really ready: not held, and not just unawaited.
	serving bool
	// owing tells that a change is decided on and not written.
	owing   bool
	written time.Time
	// released is when the node reached each level.
	released [walk.Ready + 1]time.Time
}

func (r *run) newNode(v *model.Vertex, at int) *node {
	n := &node{Vertex: v, at: at, state: cmp.Or(v.State, resource.Present), timeout: cmp.Or(v.Timeout, r.opts.Timeout)}
	if v.State == "" && r.opts.Recreate && object.BuiltIn(v.ID.GroupKind()) {
		n.state = resource.RecreateAware
	}
	for _, group := range v.Within {
		n.timeout = cmp.Or(v.Timeout, group.Timeout, n.timeout)
	}
	n.shared.NodeResult = NodeResult{Node: v.Label(), Object: v.ID, Action: None, Phase: Pending}
	n.shared.secret = n.is(object.Secret)
	return n
}

func (n *node) facts() facts {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.shared
}

func (n *node) share(edit func(*facts)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit(&n.shared)
}

func (n *node) warn(text string) {
	n.share(func(f *facts) {
		if !slices.Contains(f.Warnings, text) {
			f.Warnings = append(slices.Clip(f.Warnings), text)
		}
	})
}

func (n *node) hasDeleteHooks() bool {
	return len(n.Hooks[hooks.ShouldDelete])+len(n.Hooks[hooks.BeforeDelete])+len(n.Hooks[hooks.AfterDelete]) > 0
}

func (n *node) is(kind schema.GroupKind) bool { return n.ID.GroupKind() == kind }

// managed tells whether the graph keeps the object up to date.
func (n *node) managed() bool {
	return n.state == resource.Present || n.state == resource.RecreateAware
}

// scope is the key of the node's hooks in the inventory. It outlasts a change of an object's id.
func (n *node) scope() string {
	if n.IsGroup {
		return "group/" + n.Name
	}
	return object.Key(n.ID)
}

func (f facts) settled() bool { return f.Phase == Ready || f.Phase == Held }

func (f facts) finished() bool { return f.settled() || f.Phase == Failed || f.Phase == Skipped }

// progress is where a step left a node. Waiting is a result, never an error.
type progress struct {
	phase   Phase
	message string
	release walk.Level
	// on is a kind, in the node's namespace, whose changes may end the wait.
	on schema.GroupVersionKind
	// polled tells that no watch will end the wait.
	polled bool
	// patient tells that the wait is for other nodes, which have their own timeouts.
	patient bool
}

func done(message string) progress {
	return progress{phase: Ready, message: message, release: walk.Ready}
}

func held(message string) progress {
	return progress{phase: Held, message: message, release: walk.Ready}
}

func waiting(message string, release walk.Level) progress {
	return progress{phase: Waiting, message: message, release: release}
}

// stops tells a progress that ends the step from the zero one, which lets it go on.
func (p progress) stops() bool { return p.phase != "" }
