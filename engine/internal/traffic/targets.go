package traffic

import (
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
	var had, coming []string
	for _, w := range c.old {
		had = append(had, containerPorts(append([]*unstructured.Unstructured{w.Before}, w.Detached...)...)...)
	}
	for _, w := range c.coming {
		coming = append(coming, containerPorts(w.After)...)
	}
	gainsPort := slices.ContainsFunc(coming, func(port string) bool { return !slices.Contains(had, port) })
	for _, before := range object.Items(s.Before, "spec", "ports") {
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
