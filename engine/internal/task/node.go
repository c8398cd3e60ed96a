package task

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Settings are a node's vertex, with the run's defaults filled in.
type Settings struct {
	*model.Vertex
	State          resource.State
	Timeout, Drain time.Duration
	// Leaving tells an object that has left the graph.
	Leaving bool
}

// Is tells whether the node's object is of a kind.
func (s *Settings) Is(kind schema.GroupKind) bool { return s.ID.GroupKind() == kind }

// Managed tells whether the graph keeps the object up to date.
func (s *Settings) Managed() bool {
	return s.State == resource.Present || s.State == resource.RecreateAware
}

// Snapshot is what may be known of a node at one moment. Nothing that it points to is ever changed.
type Snapshot struct {
	*Settings
	// Decision is that of the latest visit. It is never nil.
	Decision *Decision
	// Stages are the named ones of the plan, without their functions.
	Stages []stage.Stage
	// Traffic is the plan's verdict, or the zero Verdict if the change concerns no Service.
	Traffic traffic.Verdict

	Phase    stage.Phase
	Message  string
	Err      error
	Warnings []string
	// Losses are the warnings that tell of data which is deleted or stranded.
	Losses []string
	// Chores are set only while a plan is executed.
	Chores Chores
	// Done is the action that has been carried out.
	Done                       stage.Action
	Started, Written, Finished time.Time
	// Released is when the node reached each level.
	Released [schedule.Ready + 1]time.Time

	// Want and Live are the objects as last built and seen. Either may be nil.
	Want *desired.Object
	Live *unstructured.Unstructured
	// Outputs are those of a step.
	Outputs *desired.Outputs
	// Serving tells that the object is really ready: it is not held, not merely unawaited, and has no gate left to pass.
	Serving bool
	// HooksPassed tells that a Service's Before hooks have passed, so that a workload may move it.
	HooksPassed bool
	// Unwritten tells that a create or a change is decided on and not made.
	Unwritten bool

	// The rest is set only while a plan is made.

	// Pending tells that the node's write is only planned, or that its plan is not made yet.
	Pending bool
	// Unknown tells that Live is only the part that can be foreseen.
	Unknown bool
	// Blockers are the run's objects that stand behind a failed dry run. Refused is what refuses the node unless one of them changes.
	Blockers []resource.ID
	Refused  error
	// Rolling tells that a workload has old pods to replace in place, or will have.
	Rolling bool
}

// Chores are what the plan has for a node besides a write.
type Chores struct {
	Hooks int
	// Handover tells that an earlier run's handover is to be finished.
	Handover bool
}

// PlannedChores returns the chores of a snapshot from the planning round.
func (s Snapshot) PlannedChores() Chores {
	chores := Chores{Handover: s.Decision.Handover != nil && s.Decision.Action == stage.None}
	for _, planned := range s.Stages {
		if planned.Hook {
			chores.Hooks++
		}
	}
	return chores
}

// Node holds the snapshot of one vertex during one pass. It is safe for concurrent use.
type Node struct {
	Settings
	// Moved, if set, is called when the node changes in a way for which other nodes may be waiting.
	Moved func()

	mu       sync.Mutex
	snapshot Snapshot
}

var undecided = &Decision{Action: stage.None}

// NewNode returns a node that has not been visited.
func NewNode(v *model.Vertex, options Options, leaving bool) *Node {
	n := &Node{Settings: Settings{Vertex: v, State: cmp.Or(v.State, resource.Present), Timeout: cmp.Or(v.Timeout, options.Timeout), Leaving: leaving}}
	n.Drain = *cmp.Or(v.Drain, &options.Drain)
	if v.State == "" && options.Recreate && object.BuiltIn(v.ID.GroupKind()) {
		n.State = resource.RecreateAware
	}
	if n.Managed() && v.Stored != nil && v.Stored.MayRecreate {
		n.State = resource.RecreateAware
	}
	if n.Managed() && object.MarkedToLeaveAlone(v.Desired) != "" {
		n.State = resource.CreateOnly
	}
	for _, group := range v.Within {
		n.Timeout = cmp.Or(v.Timeout, group.Timeout, n.Timeout)
	}
	n.snapshot = Snapshot{Settings: &n.Settings, Decision: undecided, Phase: stage.Pending, Done: stage.None}
	return n
}

// Snapshot returns the node as it is now.
func (n *Node) Snapshot() Snapshot {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.snapshot
}

// Publish changes the node's snapshot.
func (n *Node) Publish(edit func(*Snapshot)) {
	n.mu.Lock()
	s := &n.snapshot
	finished, serving, passed, released := s.Phase.Finished(), s.Serving, s.HooksPassed, s.Released
	edit(s)
	moved := finished != s.Phase.Finished() || serving != s.Serving || passed != s.HooksPassed || released != s.Released
	n.mu.Unlock()
	if moved && n.Moved != nil {
		n.Moved()
	}
}

// Warn adds a warning, unless the node has it already or the text is empty.
func (n *Node) Warn(text string) {
	if text == "" {
		return
	}
	n.Publish(func(s *Snapshot) {
		if !slices.Contains(s.Warnings, text) {
			s.Warnings = append(slices.Clip(s.Warnings), text)
		}
	})
}

// WarnOfLoss is [Node.Warn] for data that the node's change deletes or strands.
func (n *Node) WarnOfLoss(text string) {
	n.Warn(text)
	n.Publish(func(s *Snapshot) {
		if text != "" && !slices.Contains(s.Losses, text) {
			s.Losses = append(slices.Clip(s.Losses), text)
		}
	})
}

// did records an action. The first one stands, since a later repair is part of it.
func (n *Node) did(action stage.Action) {
	n.Publish(func(s *Snapshot) {
		if s.Done == stage.None || action.Destroys() {
			s.Done = action
		}
		s.Written, s.Unwritten = time.Now(), false
	})
}

// Foresee publishes what other nodes can know of the object if its decision is only planned.
func (n *Node) Foresee() {
	n.Publish(func(s *Snapshot) {
		d, live := s.Decision, s.Live
		s.Pending, s.Unknown = d.Action.Writes(), false
		if d.Want == nil {
			s.Unknown = s.Step != nil && s.Pending && s.Step.Assumed == nil
			return
		}
		if d.Action.Writes() {
			s.Live = object.Content(d.After)
		}
		if d.Action == stage.Update {
			s.Live.SetUID(live.GetUID())
		}
		s.Rolling = object.Serves(s.ID.GroupKind()) && live != nil && (d.StartsRollout() || object.HasOldPods(live))
		s.Serving = d.Readiness.Status == object.Ready
		s.Unknown = !s.Serving && d.Readiness.Status != object.Held && !d.Vetoed
		if d.Action.Writes() {
			var generates bool
			s.Live, generates = withoutGenerated(s.Live, live, s.Generated)
			s.Unknown = s.Unknown || generates
		}
	})
}

// keepsOldPods tells whether a node ends, or is planned to end, without its pods replaced.
func (s Snapshot) keepsOldPods() bool {
	_, hasPods := object.TemplatePath(s.ID.GroupKind())
	routes := s.Is(object.Service) || traffic.IsRoute(s.ID.GroupKind())
	if want := s.Decision.Want; want != nil && !object.BuiltIn(s.ID.GroupKind()) {
		hasPods = object.IsCustomWorkload(want.Content())
	}
	switch d := s.Decision; {
	case d.Want == nil, s.Is(object.CronJob), !hasPods && !routes:
		return false
	case s.Is(object.Job) && !s.NoWait:
		return false // A suspended Job has no pods.
	case s.Phase == stage.Held:
		return true
	case d.Vetoed:
		return s.Live != nil
	case routes:
		return false
	case s.NoWait && !s.Serving:
		return true
	default:
		return s.Pending && d.Action == stage.Update && holdsRollouts(d.Want.Content())
	}
}

// holdsRollouts tells whether a workload's own settings leave old pods running.
func holdsRollouts(workload *unstructured.Unstructured) bool {
	return object.Get(workload, "spec", "paused") == true ||
		object.String(workload, "spec", "updateStrategy", "type") == "OnDelete" ||
		object.Int(workload, "spec", "updateStrategy", "rollingUpdate", "partition") > 0
}
