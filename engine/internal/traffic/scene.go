package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Way is how a run changes a workload's pods.
type Way int

// The ways. InPlace is an ordinary update, and the next three are the handovers.
const (
	Unchanged Way = iota
	InPlace
	Overlap
	Roll
	Replace
	Removed
)

// Workload is a workload as it is, and as the run would leave it.
type Workload struct {
	*model.Vertex
	// Before is nil for a workload that is missing, and After for one that is removed.
	Before, After *unstructured.Unstructured
	Way           Way
	// Restarts tells that an update or a roll replaces the pods.
	Restarts bool
	// MaxReplicas, unless it is 0, is that of the graph's HPA. The HPA may scale the workload down to it while its pods are replaced.
	MaxReplicas int64
	// Detached are the ReplicaSets and pods of an unfinished handover that have ready pods.
	Detached []*unstructured.Unstructured
	// Declared are the pod labels that the graph asks for, even if the run does not write them.
	Declared labels.Set
	// Unknown tells that the pods' labels are known only after apply, and Undecided that the way is.
	Unknown, Undecided bool
	// Neighbours are the labels of all the pods that its own selector finds, if its pods' labels change in place.
	Neighbours []labels.Set
	// Mark is the value of the labels by which its handover marks Services.
	Mark string
	// Gated tells that beforeSwitch hooks have to pass before its new pods get traffic.
	Gated bool
	// Untested are Before and the detached ReplicaSets, as far as they have such new pods from an earlier run.
	Untested []*unstructured.Unstructured
	// Absent tells a removal among the graph's own nodes, and First one that comes before its successor is written.
	Absent, First bool
	// Kept tells that it has left the graph, and stays in the cluster all the same.
	Kept  bool
	Drain time.Duration
}

// Service is a Service as it is, and as the run would leave it.
type Service struct {
	// Vertex is nil for a Service outside the graph.
	*model.Vertex
	// After is nil for a Service that is deleted, and the same as Before for one that is not written.
	Before, After *unstructured.Unstructured
	Recreated     bool
	// Declared is the selector that the graph asks for, even if the run does not write it.
	Declared labels.Set
	// Unknown tells that the selector is known only after apply.
	Unknown bool
	// Writable tells that the graph manages the selector, and that no veto or choice of nodes is in the way.
	Writable bool
	// Hooked tells that Before hooks have to pass before the Service is written.
	Hooked bool
}

// Scene is one namespace.
type Scene struct {
	Services  []Service
	Workloads []Workload
	// Routes are those that the run changes, or whose old backends still drain.
	Routes []Route
	Index  Index

	lookup lookup
	// newer, if set, stands in for the workload of the same id.
	newer *Workload
}

// NewScene returns the scene of a namespace's Services, workloads and routes, which must not change afterwards.
func NewScene(index Index, services []Service, workloads []Workload, routes ...Route) Scene {
	return Scene{Services: services, Workloads: workloads, Routes: routes, Index: index, lookup: newLookup(services, workloads, routes)}
}

func (s Scene) workload(place int) Workload {
	if s.newer != nil && s.newer.ID == s.Workloads[place].ID {
		return *s.newer
	}
	return s.Workloads[place]
}

// around returns, in order, the workloads that a Service selects or will select, and maybe a few more.
func (s Scene) around(service Service) (workloads []Workload) {
	always := s.lookup.unknown
	if s.newer != nil {
		if place, ok := s.lookup.places[s.newer.ID]; ok {
			always = append(slices.Clip(always), place)
		}
	}
	for _, place := range s.lookup.workloads.under(always, s.lookup.keys(service)...) {
		workloads = append(workloads, s.workload(place))
	}
	return workloads
}

// ServicesAround returns, in order, the Services that select pods with one of these sets of labels or will, and maybe a few more.
func (s Scene) ServicesAround(pods ...labels.Set) (services []Service) {
	for _, place := range s.lookup.services.under(nil, pods...) {
		services = append(services, s.Services[place])
	}
	return services
}

// Duties are what a workload has to do for its Services, beyond keeping its old pods until no Service needs them.
type Duties struct {
	// Follow are the Services that have to select its old and its new pods alike, before its pods change.
	Follow []Move
	// Pin are the Services that have to be kept from its new pods until the switch.
	Pin []*model.Vertex
	// After are the nodes that have to be through before its pods change.
	After []*model.Vertex
	// Routes are those that have to leave its Services before its last pods stop.
	Routes []*model.Vertex
	// Blocked says why it must not change at all, and Refused why the run cannot succeed.
	Blocked, Refused string
	// Replicas is how many pods serve now in the workloads that it succeeds.
	Replicas int64
}

// Move is a selector that a Service is given for a workload's sake.
type Move struct {
	Service  *model.Vertex
	Selector labels.Set
}

// Loss is how much traffic a change may lose. Package engine documents the values for users.
type Loss string

// The losses, least first.
const (
	NoLoss   Loss = "no-loss"
	MayDrop  Loss = "may-drop-connections"
	Downtime Loss = "downtime"
)

// Verdict is a change's loss, and why.
type Verdict struct {
	Loss   Loss
	Reason string
	// Allowed tells that the user has asked for the loss, by allowDowntime or by a drain time of zero.
	Allowed bool
}

// Assessment is what the rules say of a Scene, by object.
type Assessment struct {
	Duties   map[resource.ID]Duties
	Verdicts map[resource.ID]Verdict
	Warnings map[resource.ID][]string
	// Outages has the Services that stay and may be left without an endpoint.
	Outages map[resource.ID]Outage
}

// Outage is a Service's downtime. Lasting tells that no new pods end it.
type Outage struct {
	Verdict
	Lasting bool
}

func newAssessment() Assessment {
	return Assessment{map[resource.ID]Duties{}, map[resource.ID]Verdict{}, map[resource.ID][]string{}, map[resource.ID]Outage{}}
}

// judge gives a change a verdict, unless it has a worse one. A loss that is not allowed is worse than any that is.
func (a Assessment) judge(id resource.ID, verdict Verdict) {
	weight := func(v Verdict) int {
		if v.Loss == NoLoss || v.Loss == "" {
			return 0
		}
		return map[Loss]int{MayDrop: 1, Downtime: 2}[v.Loss]
	}
	switch old := a.Verdicts[id]; {
	case weight(verdict) > weight(old) || old.Loss == "":
		verdict.Allowed = verdict.Allowed && (old.Allowed || weight(old) == 0)
		a.Verdicts[id] = verdict
	case weight(verdict) == weight(old) && weight(old) > 0 && old.Allowed && !verdict.Allowed:
		a.Verdicts[id] = verdict
	case verdict.Loss == Downtime && !strings.Contains(old.Reason, verdict.Reason):
		old.Reason += "; " + verdict.Reason
		a.Verdicts[id] = old
	}
}

func (a Assessment) warn(id resource.ID, format string, args ...any) {
	a.Warnings[id] = append(a.Warnings[id], fmt.Sprintf(format, args...))
}

func (a Assessment) assign(w Workload, edit func(*Duties)) {
	duties := a.Duties[w.ID]
	edit(&duties)
	a.Duties[w.ID] = duties
}

// Assess applies the rules to every Service that the run concerns.
func (s Scene) Assess() Assessment {
	a := newAssessment()
	changing := slices.DeleteFunc(slices.Clone(s.Workloads), func(w Workload) bool { return !w.changes() })
	for _, w := range changing {
		a.judge(w.ID, Verdict{Loss: NoLoss})
		if w.First && object.HasReadyPods(w.Before) && !slices.ContainsFunc(s.ServicesAround(w.allLabels()...), func(service Service) bool { return service.serves(w) }) {
			a.judge(w.ID, Verdict{Downtime, w.stopsFirst(), w.AllowDowntime})
		}
	}
	for _, w := range s.Workloads {
		if w.Kept {
			s.warnOfSharing(w, a)
		}
	}
	for _, service := range s.Services {
		if service.changes() || slices.ContainsFunc(s.around(service), func(w Workload) bool { return w.changes() && service.concerns(w) }) {
			s.assess(service, a)
		}
	}
	return a
}

// warnOfSharing names the Services that will send traffic to a kept workload as well as to one of the graph.
func (s Scene) warnOfSharing(kept Workload, a Assessment) {
	for _, service := range s.ServicesAround(kept.allLabels()...) {
		shares := func(w Workload) bool { return !w.Kept && !w.Unknown && w.WillServe(service.After) }
		if kept.WillServe(service.After) && slices.ContainsFunc(s.around(service), shares) {
			a.warn(kept.ID, "its pods go on getting a share of the traffic of %s: scale it to 0 to end that", service.id())
		}
	}
}

// WithUntestedFor returns the workloads that have pods which have not passed their gate, and which a Service would reach without a pin.
func (s Scene) WithUntestedFor(service *unstructured.Unstructured) []Workload {
	return slices.DeleteFunc(s.around(Service{Before: service}), func(w Workload) bool { return !w.hasUntestedFor(service) })
}

// Idle returns the Services that send traffic to no workload now, which includes those that do not exist yet.
func (s Scene) Idle() (ids []resource.ID) {
	for _, service := range s.Services {
		if service.Before == nil || !slices.ContainsFunc(s.around(service), service.serves) {
			ids = append(ids, service.id())
		}
	}
	return ids
}

// DutiesOf is Assess for one workload, whose own outlook may be newer than the scene's.
func (s Scene) DutiesOf(w Workload) Duties {
	s.newer = &w
	a := newAssessment()
	for _, service := range s.ServicesAround(w.allLabels()...) {
		if service.concerns(w) || Reaches(service.After, w.After) {
			s.assess(service, a)
		}
	}
	duties := a.Duties[w.ID]
	if w.stopsAllPods() {
		for _, service := range s.ServicesAround(w.allLabels()...) {
			if service.serves(w) {
				duties.Routes = append(duties.Routes, s.RoutesLeaving(service.id())...)
			}
		}
	}
	if w.Before == nil && duties.Replicas == 0 {
		duties.Replicas = s.sizeOfNamesake(w)
	}
	return duties
}

// sizeOfNamesake is the size of the largest workload that the run removes and whose containers have the
// names of a new workload's. That finds a predecessor whose Service is renamed along with it.
func (s Scene) sizeOfNamesake(w Workload) (size int64) {
	for _, place := range s.lookup.removed {
		if other := s.Workloads[place]; slices.Equal(containerNames(other.Before), containerNames(w.After)) {
			size = max(size, object.Size(other.Before))
		}
	}
	return size
}

// MayMoveEarly tells whether a workload may have a live Service follow its pods before those are all ready.
func (s Scene) MayMoveEarly(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(s.around(Service{Before: live}), func(w Workload) bool {
		inStep := w.Way == InPlace || w.Way == Roll || w.Undecided
		return inStep && Service{Before: live}.serves(w)
	})
}

// FormerUsers returns the workloads and routes that use an object now, and that the run changes or deletes so that they no longer do.
func (s Scene) FormerUsers(id resource.ID) (users []*model.Vertex) {
	for _, w := range s.Workloads {
		if w.Kept || w.Way == Removed && !w.Absent {
			continue
		}
		uses := func(u *unstructured.Unstructured) bool { return slices.Contains(object.References(u), id) }
		// The old pods of an unfinished rollout may use anything.
		isMidway := w.ID.GroupKind() != object.ReplicaSet && HasOldPods(w.Before)
		if (isMidway || w.changes() && (uses(w.Before) || slices.ContainsFunc(w.Detached, uses))) && !uses(w.After) {
			users = append(users, w.Vertex)
		}
	}
	for _, route := range s.Routes {
		if (route.After != nil || route.State == resource.Absent) && namesCertificate(route.Before, id) && !namesCertificate(route.After, id) {
			users = append(users, route.Vertex)
		}
	}
	return users
}

// AbsentMayWait tells whether an absent object can wait for its successors, which it cannot if one of those may be waiting for it.
func (s Scene) AbsentMayWait(namespace string) bool {
	isAbsent := func(v *model.Vertex) bool {
		kind := v.ID.GroupKind()
		return v.State == resource.Absent && (object.Serves(kind) || kind == object.Service)
	}
	return !dependsOnAny(slices.Concat(s.Index.Workloads[namespace], s.Index.Services[namespace], s.Index.Routes[namespace], s.Index.Custom[namespace]), isAbsent)
}

// dependsOnAny tells whether one of the vertices has a dependency, direct or not, that matches.
func dependsOnAny(vertices []*model.Vertex, matches func(*model.Vertex) bool) bool {
	seen := map[*model.Vertex]bool{}
	for open := slices.Clone(vertices); len(open) > 0; open = open[1:] {
		for _, e := range open[0].Edges {
			if matches(e.To) {
				return true
			}
			if !seen[e.To] {
				seen[e.To], open = true, append(open, e.To)
			}
		}
	}
	return false
}

// HasOldPods tells whether a live Deployment or StatefulSet is midway through a rollout.
func HasOldPods(workload *unstructured.Unstructured) bool {
	return object.Int(workload, "status", "updatedReplicas") < object.Int(workload, "status", "replicas")
}

func (w Workload) changes() bool { return w.Way != Unchanged || len(w.Detached) > 0 }

// WillServe tells whether the run leaves the workload with pods that a Service reaches, or may reach.
func (w Workload) WillServe(service *unstructured.Unstructured) bool {
	return w.replicas() > 0 && (w.Unknown || Reaches(service, w.After))
}

// hasUntestedFor tells whether a Service that is not pinned would reach pods of the workload which have not passed their gate.
func (w Workload) hasUntestedFor(service *unstructured.Unstructured) bool {
	return slices.ContainsFunc(w.Untested, func(u *unstructured.Unstructured) bool { return Reaches(service, u) })
}

// replicas is how many pods the workload will have. A DaemonSet's number is only in its status.
func (w Workload) replicas() int64 {
	switch {
	case w.After == nil:
		return 0
	case w.MaxReplicas > 0:
		return min(object.Size(w.After), w.MaxReplicas)
	case w.ID.GroupKind() != object.DaemonSet:
		return object.Size(w.After)
	case w.Before == nil:
		return 2 // It is not known, and there is likely more than one node.
	}
	return object.Size(w.Before)
}

func (s Service) id() resource.ID {
	if s.Vertex != nil {
		return s.ID
	}
	return object.IDOf(s.Before)
}

func (s Service) changes() bool { return s.Before != s.After }

// marked tells whether a workload's handover has put a label on the Service, or the Service is created with that.
func (s Service) marked(w Workload, label string) bool {
	return w.Mark != "" && object.Label(cmp.Or(s.Before, s.After), label) == w.Mark
}

func (s Service) servesDetached(w Workload) bool {
	return slices.ContainsFunc(w.Detached, func(u *unstructured.Unstructured) bool { return Reaches(s.Before, u) })
}

// concerns tells whether the Service sends traffic to a workload, or has to be kept from its new pods.
func (s Service) concerns(w Workload) bool {
	return s.serves(w) || w.Gated && Reaches(s.Before, w.After)
}

// serves tells whether the Service now sends traffic to a workload's pods.
func (s Service) serves(w Workload) bool { return s.servesOwn(w) || s.servesDetached(w) }

// servesOwn is serves for the pods that the workload controls, or is about to adopt.
func (s Service) servesOwn(w Workload) bool {
	return object.HasReadyPods(w.Before) && Reaches(s.Before, w.Before) || s.marked(w, object.BridgeLabel)
}
