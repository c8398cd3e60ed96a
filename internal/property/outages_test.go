package property

import (
	"fmt"
	"slices"
	"sync"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

// outages follows the EndpointSlices of a namespace, and notes each Service that loses its last ready endpoint.
type outages struct {
	e *testkit.Env
	// served are the Services that had endpoints at the start.
	served []string

	mu sync.Mutex
	// ready counts the ready endpoints by Service and then by EndpointSlice.
	ready map[string]map[string]int
	dark  map[string]bool
	// seen has the resource versions so far.
	seen map[string]bool
}

// watchOutages waits until each of the Services has a ready endpoint. From then on it logs every change in their number.
func watchOutages(e *testkit.Env, served []string, log *journal) *outages {
	o := &outages{e: e, served: served, ready: map[string]map[string]int{}, dark: map[string]bool{}, seen: map[string]bool{}}
	var list discoveryv1.EndpointSliceList
	sandboxtest.Eventually(e.T, "the Services have endpoints", func() (bool, string) {
		e.Must(e.Client.List(e.T.Context(), &list, client.InNamespace(e.Namespace)))
		clear(o.ready)
		for i := range list.Items {
			o.note(&list.Items[i], false)
		}
		return !slices.ContainsFunc(served, func(service string) bool { return o.total(service) == 0 }), fmt.Sprint(o.ready)
	})
	events, err := e.Client.Watch(e.T.Context(), &discoveryv1.EndpointSliceList{}, since(e, &list))
	e.Must(err)
	e.T.Cleanup(events.Stop)
	go func() {
		for event := range events.ResultChan() {
			slice, ok := event.Object.(*discoveryv1.EndpointSlice)
			if !ok {
				continue
			}
			service, before, after := o.note(slice, event.Type == watch.Deleted)
			if before != after {
				log.add("ENDPOINTS of %s: %d -> %d", service, before, after)
			}
		}
	}()
	return o
}

// note records a version of an EndpointSlice, and returns how many ready endpoints its Service had and has.
func (o *outages) note(slice *discoveryv1.EndpointSlice, deleted bool) (service string, before, after int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	service = slice.Labels[discoveryv1.LabelServiceName]
	if o.ready[service] == nil {
		o.ready[service] = map[string]int{}
	}
	before = o.total(service)
	delete(o.ready[service], slice.Name)
	// A pod that lacks the Service's named port is listed as ready, in a slice that has no port and gets no traffic.
	if !deleted && len(slice.Ports) > 0 {
		for _, endpoint := range slice.Endpoints {
			if endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready {
				o.ready[service][slice.Name]++
			}
		}
	}
	after = o.total(service)
	o.dark[service] = o.dark[service] || before > 0 && after == 0
	o.seen[slice.ResourceVersion] = true
	return service, before, after
}

func (o *outages) total(service string) (sum int) {
	for _, count := range o.ready[service] {
		sum += count
	}
	return sum
}

// darkened returns the Services that had endpoints at the start, and have had none at some moment since.
func (o *outages) darkened() []string {
	var now discoveryv1.EndpointSliceList
	o.e.Must(o.e.Client.List(o.e.T.Context(), &now, client.InNamespace(o.e.Namespace)))
	sandboxtest.Eventually(o.e.T, "the watch has caught up", func() (bool, string) {
		o.mu.Lock()
		defer o.mu.Unlock()
		return !slices.ContainsFunc(now.Items, func(slice discoveryv1.EndpointSlice) bool { return !o.seen[slice.ResourceVersion] }), ""
	})
	// The controller may not have seen the run's last write yet, so the pods are asked too.
	pods, reaches := o.e.List("v1", "Pod"), map[string]bool{}
	for _, service := range o.e.List("v1", "Service") {
		reaches[service.GetName()] = slices.ContainsFunc(pods, func(pod unstructured.Unstructured) bool {
			return object.IsTrue(&pod, "Ready") && !object.Terminating(&pod) && object.Selects(object.ServiceSelector(&service), pod.GetLabels())
		})
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.served), func(service string) bool { return reaches[service] && !o.dark[service] })
}

// since returns the options of a watch that begins where a list has ended.
func since(e *testkit.Env, list client.ObjectList) *client.ListOptions {
	return &client.ListOptions{Namespace: e.Namespace, Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
}
