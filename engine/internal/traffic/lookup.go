package traffic

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

type label struct{ key, value string }

// byLabel has, for each label, places in some list. It keeps a plan from trying every Service on every workload.
type byLabel map[label][]int

// add enters a place under each of its labels. Places are added in rising order.
func (x byLabel) add(place int, sets ...labels.Set) {
	for _, set := range sets {
		for key, value := range set {
			if have := x[label{key, value}]; len(have) == 0 || have[len(have)-1] != place {
				x[label{key, value}] = append(have, place)
			}
		}
	}
}

// rarest returns the one label of a selector that the fewest places have. Whatever the selector finds is among those.
func (x byLabel) rarest(selector labels.Set) (rarest labels.Set) {
	fewest := 0
	for key, value := range selector {
		if n := len(x[label{key, value}]); rarest == nil || n < fewest {
			rarest, fewest = labels.Set{key: value}, n
		}
	}
	return rarest
}

// under returns, in rising order, the given places and those that have any of the labels.
func (x byLabel) under(places []int, sets ...labels.Set) []int {
	places = slices.Clone(places)
	for _, set := range sets {
		for key, value := range set {
			places = append(places, x[label{key, value}]...)
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// lookup finds, in a Scene, the workloads that a Service may concern, and the other way round.
type lookup struct {
	workloads, services byLabel
	// deployments has the Deployments among the workloads, by a label of each of their selectors.
	deployments byLabel
	// unknown are the workloads that any Service may select.
	unknown []int
	// removed are the workloads that the run removes.
	removed []int
	places  map[resource.ID]int

	// managed has the graph's own Services, and breaking those of them that a write may break a route to.
	managed  map[resource.ID]Service
	breaking []Service
	// leaving has the routes that the run takes off each Service, and draining those that may have left any.
	leaving  map[resource.ID][]int
	draining []int
}

func newLookup(services []Service, workloads []Workload, routes []Route) lookup {
	l := lookup{workloads: byLabel{}, services: byLabel{}, deployments: byLabel{}, places: map[resource.ID]int{}}
	for i, w := range workloads {
		if l.workloads.add(i, w.allLabels()...); w.Unknown {
			l.unknown = append(l.unknown, i)
		}
		if l.places[w.ID] = i; w.Way == Removed && w.Before != nil {
			l.removed = append(l.removed, i)
		}
	}
	key := func(deployment *unstructured.Unstructured) labels.Set {
		return l.workloads.rarest(object.Strings(deployment, "spec", "selector", "matchLabels"))
	}
	for i, w := range workloads {
		if w.ID.GroupKind() == object.Deployment {
			l.deployments.add(i, key(w.Before), key(w.After))
		}
	}
	for i, s := range services {
		l.services.add(i, l.keys(s)...)
	}
	if len(routes) > 0 {
		l.addRoutes(services, routes)
	}
	return l
}

func (l *lookup) addRoutes(services []Service, routes []Route) {
	l.managed, l.leaving = map[resource.ID]Service{}, map[resource.ID][]int{}
	for _, s := range services {
		if s.Vertex != nil {
			l.managed[s.ID] = s
		}
		if s.BreaksRoutes() {
			l.breaking = append(l.breaking, s)
		}
	}
	for i, route := range routes {
		if route.Draining {
			l.draining = append(l.draining, i)
		}
		for _, id := range Rerouted(route.Before, route.After) {
			l.leaving[id] = append(l.leaving[id], i)
		}
	}
}

// keys are labels of which each workload that a Service concerns has one.
func (l lookup) keys(s Service) []labels.Set {
	keys := []labels.Set{l.workloads.rarest(Selector(s.Before)), l.workloads.rarest(Selector(s.After)), l.workloads.rarest(s.Declared)}
	if mark := object.Label(s.Before, object.BridgeLabel); mark != "" {
		keys = append(keys, labels.Set{object.BridgeLabel: mark})
	}
	return keys
}

// allLabels are those that its pods have or will have, and the one by which its handover marks a Service.
func (w Workload) allLabels() []labels.Set {
	sets := []labels.Set{object.PodLabels(w.Before), object.PodLabels(w.After), w.Declared, {object.BridgeLabel: w.Mark}}
	for _, u := range w.Detached {
		sets = append(sets, object.PodLabels(u))
	}
	return sets
}
