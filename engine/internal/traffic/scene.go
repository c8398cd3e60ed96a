package traffic

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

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
	for _, rival := range s.rivalsOf(w) {
		duties.Rivals = append(duties.Rivals, rival.selectors()...)
	}
	if w.Before == nil && duties.Replicas == 0 {
		duties.Replicas = s.sizeOfNamesake(w)
	}
	return duties
}

// rivalsOf returns the other Deployments whose selectors match pods of a Deployment that is recreated, or will.
func (s Scene) rivalsOf(w Workload) (rivals []Workload) {
	if w.ID.GroupKind() != object.Deployment || w.Way != Overlap && w.Way != Roll {
		return nil
	}
	pods := w.allLabels()
	matches := func(selector labels.Selector) bool {
		return slices.ContainsFunc(pods, func(pod labels.Set) bool { return len(pod) > 0 && selector.Matches(pod) })
	}
	for _, place := range s.lookup.deployments.under(nil, pods...) {
		if other := s.Workloads[place]; other.ID != w.ID && slices.ContainsFunc(other.selectors(), matches) {
			rivals = append(rivals, other)
		}
	}
	return rivals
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
