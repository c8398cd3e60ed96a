//go:build corpus

package corpus

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// watchEndpoints follows every Service of the namespace that selects a ready
// pod. The function that it returns lists those that have had no ready endpoint
// at some moment since.
func (c *cluster) watchEndpoints() (darkened func() []resource.ID) {
	c.T.Helper()
	fewest := map[resource.ID]func() int{}
	for _, service := range c.List("v1", "Service") {
		selector, ready := object.ServiceSelector(&service), 0
		if len(selector) == 0 {
			continue
		}
		for _, pod := range c.List("v1", "Pod", client.MatchingLabels(selector)) {
			if object.IsTrue(&pod, "Ready") && !object.Terminating(&pod) {
				ready++
			}
		}
		if ready > 0 {
			fewest[object.IDOf(&service)] = c.WatchEndpoints(service.GetName(), ready)
		}
	}
	if len(fewest) == 0 && len(c.recreates) > 0 {
		c.T.Fatal("no Service has endpoints to watch")
	}
	return func() (dark []resource.ID) {
		for id, low := range fewest {
			if low() == 0 {
				dark = append(dark, id)
			}
		}
		return dark
	}
}
