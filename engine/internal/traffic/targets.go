package traffic

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
)

// judgeTargets finds a port that leads to a container port now, and afterwards to none. Its endpoints stay ready, so nothing else shows that.
func (c *serviceCase) judgeTargets() {
	s := c.service
	if s.Unknown || len(c.coming) == 0 || slices.ContainsFunc(c.coming, func(w Workload) bool { return w.Unknown }) {
		return
	}
	var old []*unstructured.Unstructured
	var coming []string
	for _, w := range c.old {
		old = append(append(old, w.Before), w.Detached...)
	}
	for _, w := range c.coming {
		coming = append(coming, containerPorts(w.After)...)
	}
	for _, before := range object.Items(s.Before, "spec", "ports") {
		// Only the pods that have the port count. Those of a failed release may have the new ports already.
		had := containerPorts(slices.DeleteFunc(slices.Clone(old), func(u *unstructured.Unstructured) bool { return !slices.Contains(containerPorts(u), targetOf(before)) })...)
		gainsPort := slices.ContainsFunc(coming, func(port string) bool { return !slices.Contains(had, port) })
		for _, after := range object.Items(s.After, "spec", "ports") {
			was, target := targetOf(before), targetOf(after)
			// A container need not declare the number that it listens on, so only to drop the declaration changes nothing.
			mayStillListen := was == target && !gainsPort && object.String(after, "targetPort") == ""
			if !samePort(before, after) || !slices.Contains(had, was) || slices.Contains(coming, target) || mayStillListen {
				continue
			}
			cause := s.Vertex
			if i := slices.IndexFunc(c.old, Workload.changes); i >= 0 && (was == target && !s.changes() || cause == nil) {
				cause = c.old[i].Vertex
			}
			if cause != nil {
				c.outage(cause, true, fmt.Sprintf("port %d of %s will lead to port %s, which none of its pods will declare", object.Int(after, "port"), s.id(), target))
			}
		}
	}
}

// misleads tells whether a Service would send traffic to a workload's pods on a port that they do not declare.
func misleads(service, workload *unstructured.Unstructured) bool {
	return Reaches(service, workload) && !DeclaresTargets(workload, service)
}

// worksOn tells whether a Service, as it is, would work on a workload's new pods as well as on its old ones.
func worksOn(service *unstructured.Unstructured, w Workload) bool {
	had, has := containerPorts(append([]*unstructured.Unstructured{w.Before}, w.Detached...)...), containerPorts(w.After)
	return Reaches(service, w.After) && (len(has) == 0 || !slices.ContainsFunc(object.Items(service, "spec", "ports"), func(port *unstructured.Unstructured) bool {
		return slices.Contains(had, targetOf(port)) && !slices.Contains(has, targetOf(port))
	}))
}

// judgeSuccession finds a Service whose targetPort is a number that does not fit all the pods of a workload which is removed,
// and of its successor. It gets that number in this run, or loses the pin that has kept it from some of those pods.
func (c *serviceCase) judgeSuccession(w Workload) {
	s := c.service
	if w.Way != Removed || w.First || s.Unknown {
		return
	}
	isMisled := func(old *unstructured.Unstructured) bool { return misleads(s.After, old) }
	hasMisled := isMisled(w.Before) || slices.ContainsFunc(w.Detached, isMisled)
	switch isPinned := s.marked(w, object.PinLabel); {
	case isPinned && hasMisled && slices.ContainsFunc(c.coming, func(successor Workload) bool { return DeclaresTargets(successor.After, s.After) }):
		c.verdict(MayDrop, cmp.Or(s.Vertex, w.Vertex), fmt.Sprintf("%s loses its pin, and has one targetPort for all the pods of %s: first finish its handover, or go back", s.id(), w.Label()))
	case !renumbers(s.After, s.Before):
	case hasMisled || !isPinned && slices.ContainsFunc(c.coming, func(successor Workload) bool { return misleads(s.Before, successor.After) }):
		c.verdict(MayDrop, s.Vertex, fmt.Sprintf("%s has one targetPort for the pods of %s and those that take their place: "+
			"lead it to a named port first, or give the new pods other labels", s.id(), w.Label()))
	}
}

// judgeNewBackend finds a Service that is made for the new pods, and that also selects old pods which lack its port. It judges the routes that move to it.
func (c *serviceCase) judgeNewBackend() {
	s := c.service
	isMisled := func(old *unstructured.Unstructured) bool {
		return object.HasReadyPods(old) && misleads(s.After, old) && misleads(cmp.Or(s.Before, s.After), old)
	}
	hasOldPods := func(w Workload) bool {
		return w.changes() && !s.marked(w, object.PinLabel) && (isMisled(w.Before) || slices.ContainsFunc(w.Detached, isMisled))
	}
	hasPort := func(w Workload) bool { return w.WillServe(s.After) && DeclaresTargets(w.After, s.After) }
	if !slices.ContainsFunc(c.near, hasOldPods) || !slices.ContainsFunc(c.near, hasPort) {
		return
	}
	if s.Before == nil {
		c.warn(s.ID, "until the old pods are gone it selects those too, and they lack its targetPort: lead it to a named port, or add it in a later run")
	}
	for _, route := range c.Routes {
		if route.Before != nil && slices.Contains(Rerouted(route.After, route.Before), s.id()) {
			reason := fmt.Sprintf("%s has one targetPort for the old and the new pods: lead it to a named port, or move the route once the old pods are gone", s.id())
			c.judge(route.ID, Verdict{MayDrop, reason, route.AllowDowntime})
		}
	}
}

// DeclaresTargets tells whether a pod, or the pods of a workload, declare every port that a Service leads to.
func DeclaresTargets(workload, service *unstructured.Unstructured) bool {
	declared := containerPorts(workload)
	return !slices.ContainsFunc(object.Items(service, "spec", "ports"), func(port *unstructured.Unstructured) bool { return !slices.Contains(declared, targetOf(port)) })
}

// containerPorts returns the names and the numbers of the ports that the pods of some workloads declare. A workload may be nil.
func containerPorts(workloads ...*unstructured.Unstructured) (ports []string) {
	for _, workload := range workloads {
		for _, container := range object.Containers(object.Template(workload)) {
			for _, port := range object.Items(container, "ports") {
				ports = append(ports, object.String(port, "name"), fmt.Sprint(object.Int(port, "containerPort")))
			}
		}
	}
	return ports
}
