package traffic

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
)

// pin keeps a Service from an overlap's new pods while those have yet to pass a gate, or need another port than the old pods.
func (c *serviceCase) pin(w Workload) {
	s := c.service
	if s.marked(w, object.PinLabel) && w.Way != Removed {
		// A Service that the run does not write, or whose deletion may yet be refused, follows only if it fits the new pods as it is.
		if s.Writable || worksOn(s.Before, w) {
			c.assign(w, func(d *Duties) { d.Pin = append(d.Pin, s.Vertex) })
		}
		return
	}
	selectsNew := w.Unknown || object.Selects(Selector(s.Before), object.PodLabels(w.After))
	mixesPorts := renumbers(s.After, s.Before) && (selectsNew || object.Selects(Selector(s.After), object.PodLabels(w.Before)))
	gates := w.Gated && selectsNew
	swaps := c.swapsSlices(w)
	if !swaps && (w.Way != Overlap || !gates && !mixesPorts) {
		return
	}
	switch {
	case c.mayPin(w):
		c.assign(w, func(d *Duties) { d.Pin = append(d.Pin, s.Vertex) })
	case swaps && !gates:
		c.verdict(Downtime, s.Vertex, fmt.Sprintf("%s may have no endpoint for a moment, as it moves to a port of another name: keep the port's name", s.id()))
	case gates && s.Vertex == nil:
		c.warn(w.ID, "%s is not managed by this graph, so it sends traffic to the new pods before the beforeSwitch hooks have passed", s.id())
	case gates:
		c.assign(w, func(d *Duties) {
			d.Refused = fmt.Sprintf("%s would send traffic to the new pods before the beforeSwitch hooks have passed. It can be kept on the old pods only "+
				"if it selects one Deployment and this run may write its selector; otherwise give the new pods a label that it does not select", s.id())
		})
	default:
		c.verdict(MayDrop, w.Vertex, fmt.Sprintf("%s has one targetPort for the old and the new pods: lead it to a named port", s.id()))
	}
}

// mayPin tells whether a pin can keep the Service on some of the pods that it has, without keeping it from a workload that stays.
func (c *serviceCase) mayPin(w Workload) bool {
	isDeployment := func(other Workload) bool { return other.ID.GroupKind() == object.Deployment }
	isShared := len(c.coming) > 1 || slices.ContainsFunc(c.old, func(old Workload) bool { return old.ID != w.ID && old.Way != Removed })
	return w.Way == Overlap && c.service.Writable && isDeployment(w) && !isShared && (len(c.old) == 0 || slices.ContainsFunc(c.old, isDeployment))
}

// pinIdle is pin for the workloads that have no ready pods in the Service. Their new pods would get its traffic all the same.
func (c *serviceCase) pinIdle() {
	for _, w := range c.near {
		if !c.service.serves(w) && (c.service.marked(w, object.PinLabel) || w.Gated && w.Way == Overlap && !c.service.Unknown && Reaches(c.service.Before, w.After)) {
			c.pin(w)
		}
	}
}

// guardGates refuses the runs in which no pin can keep the Service from pods that have not passed their gate.
func (c *serviceCase) guardGates() {
	s, id := c.service, c.service.id()
	for _, w := range c.near {
		var reason string
		switch {
		case (s.After == nil || s.Recreated) && w.Way == Overlap && w.Gated && !s.marked(w, object.PinLabel) && Reaches(s.Before, w.After):
			reason = fmt.Sprintf("%s would send traffic to the new pods before the beforeSwitch hooks have passed: delete or recreate it in a run of its own", id)
		case w.Way == Removed && w.hasUntestedFor(s.After) && c.opensTo(w):
			reason = fmt.Sprintf("%s would send traffic to its pods, which have not passed their beforeSwitch hooks: first finish that release, or apply the earlier graph", id)
		default:
			continue
		}
		c.assign(w, func(d *Duties) { d.Refused = reason })
	}
}

// opensTo tells whether it is this run that opens the Service to the untested pods of a workload which it removes:
// the Service is new, gets another selector or loses its pin, or the workload has a successor behind it.
func (c *serviceCase) opensTo(w Workload) bool {
	s := c.service
	hasSuccessor := slices.ContainsFunc(c.near, func(other Workload) bool { return other.ID != w.ID && Reaches(s.After, other.After) })
	return s.Writable && (!w.hasUntestedFor(s.Before) || s.marked(w, object.PinLabel)) || hasSuccessor && s.serves(w)
}

// swapsSlices tells whether the Service moves to a port of another name while it selects old and new pods, both before and after.
// Those are then in two EndpointSlices, of which one has no port, and the controller rewrites the two in any order.
func (c *serviceCase) swapsSlices(w Workload) bool {
	s := c.service
	selectsNew := func(other Workload) bool { return object.Selects(Selector(s.Before), object.PodLabels(other.After)) }
	selectsOld := func(old *unstructured.Unstructured) bool {
		return old != nil && (s.Unknown || object.Selects(Selector(s.After), object.PodLabels(old))) && !hasPortFor(s.After, old)
	}
	outlastsSwitch := (w.Way == Overlap || w.Way == Removed) && selectsOld(w.Before) || selectsOld(w.After) || slices.ContainsFunc(w.Detached, selectsOld)
	return outlastsSwitch && Retargets(s.After, s.Before) && slices.ContainsFunc(c.coming, func(other Workload) bool {
		return selectsNew(other) && !hasPortFor(s.Before, other.After)
	})
}
