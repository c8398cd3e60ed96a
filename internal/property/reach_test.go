package property

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

// reach has, by the name of a Service or an Ingress, the images of the ready pods that get its traffic.
type reach map[string][]string

// wrongPort stands in for the image of a pod that gets traffic on a port which it does not have.
const wrongPort = "(wrong port)"

// reaches follows the pods, EndpointSlices and Ingresses of a namespace from its beginning.
type reaches struct {
	e *testkit.Env

	mu sync.Mutex
	// events have not been replayed yet, and seen has the resource versions of all events.
	events []watch.Event
	seen   map[string]bool

	// The other fields are the namespace as of the last replayed event.
	containers map[string]corev1.Container
	slices     map[string]*discoveryv1.EndpointSlice
	backends   map[string]string
}

func followedLists() []client.ObjectList {
	return []client.ObjectList{&corev1.PodList{}, &discoveryv1.EndpointSliceList{}, &networkingv1.IngressList{}}
}

func watchReaches(e *testkit.Env) *reaches {
	r := &reaches{e: e, seen: map[string]bool{}, containers: map[string]corev1.Container{}, slices: map[string]*discoveryv1.EndpointSlice{}, backends: map[string]string{}}
	for _, list := range followedLists() {
		e.Must(e.Client.List(e.T.Context(), list, client.InNamespace(e.Namespace)))
		events, err := e.Client.Watch(e.T.Context(), list, since(e, list))
		e.Must(err)
		e.T.Cleanup(events.Stop)
		go func() {
			for event := range events.ResultChan() {
				if obj, ok := event.Object.(client.Object); ok {
					r.mu.Lock()
					r.events, r.seen[obj.GetResourceVersion()] = append(r.events, event), true
					r.mu.Unlock()
				}
			}
		}()
	}
	return r
}

// replay waits until the endpoints have followed the pods and Services. It returns each state since the last replay, and last the present one.
func (r *reaches) replay() (states []reach) {
	sandboxtest.Eventually(r.e.T, "the endpoints are current", func() (bool, string) {
		if !r.hasCaughtUp() {
			return false, "a watch is behind"
		}
		r.mu.Lock()
		events := r.events
		r.events = nil
		r.mu.Unlock()
		// The sandbox has one etcd, so resource versions order the events of all kinds.
		slices.SortStableFunc(events, func(a, b watch.Event) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
		for _, event := range events {
			r.note(event)
			states = append(states, r.state())
		}
		listed, selected := r.state(), r.selected()
		delete(listed, routeName)
		return maps.EqualFunc(listed, selected, slices.Equal), fmt.Sprint(listed, " are listed, and selected are ", selected)
	})
	return append(states, r.state())
}

func revisionOf(event watch.Event) int {
	obj, _ := meta.Accessor(event.Object)
	revision, _ := strconv.Atoi(obj.GetResourceVersion())
	return revision
}

func (r *reaches) hasCaughtUp() bool {
	caughtUp := true
	for _, list := range followedLists() {
		r.e.Must(r.e.Client.List(r.e.T.Context(), list, client.InNamespace(r.e.Namespace)))
		r.e.Must(meta.EachListItem(list, func(item runtime.Object) error {
			obj, err := meta.Accessor(item)
			r.mu.Lock()
			defer r.mu.Unlock()
			caughtUp = caughtUp && err == nil && r.seen[obj.GetResourceVersion()]
			return err
		}))
	}
	return caughtUp
}

func (r *reaches) note(event watch.Event) {
	switch obj := event.Object.(type) {
	case *corev1.Pod:
		r.containers[obj.Name] = obj.Spec.Containers[0]
	case *networkingv1.Ingress:
		r.backends[obj.Name] = obj.Spec.DefaultBackend.Service.Name
	case *discoveryv1.EndpointSlice:
		if r.slices[obj.Name] = obj; event.Type == watch.Deleted || obj.Labels[object.DetachedLabel] != "" {
			delete(r.slices, obj.Name)
		}
	}
}

func (r *reaches) state() reach {
	state := reach{}
	for _, slice := range r.slices {
		for _, endpoint := range slice.Endpoints {
			if container := r.containers[endpoint.TargetRef.Name]; *endpoint.Conditions.Ready && len(slice.Ports) > 0 && len(container.Ports) > 0 {
				state.add(slice.Labels[discoveryv1.LabelServiceName], container.Image, container.Ports[0].ContainerPort == *slice.Ports[0].Port)
			}
		}
	}
	for route, backend := range r.backends {
		if len(state[backend]) > 0 {
			state[route] = state[backend]
		}
	}
	return state
}

// selected is what the EndpointSlices are going to say. The engine's temporary Services do not count.
func (r *reaches) selected() reach {
	state, pods := reach{}, r.e.List("v1", "Pod")
	for _, service := range r.e.List("v1", "Service") {
		if object.Label(&service, object.DetachedLabel) != "" {
			continue
		}
		for _, pod := range pods {
			container, port := object.Containers(&pod)[0], object.Items(&service, "spec", "ports")[0]
			name, declared := object.String(port, "targetPort"), object.Items(container, "ports")[0]
			hasPort := name != "" || object.Int(port, "targetPort") == object.Int(declared, "containerPort")
			// A pod that lacks a named port gets no traffic.
			if (name == "" || name == object.String(declared, "name")) && object.PodServes(&pod) && object.Selects(object.ServiceSelector(&service), pod.GetLabels()) {
				state.add(service.GetName(), object.String(container, "image"), hasPort)
			}
		}
	}
	return state
}

// fails tells whether a connection to a Service or an Ingress may fail.
func (r reach) fails(name string) bool {
	return len(r[name]) == 0 || slices.Contains(r[name], wrongPort)
}

func (r reach) add(service, image string, hasPort bool) {
	if !hasPort {
		image = wrongPort
	}
	r[service] = append(r[service], image)
	slices.Sort(r[service])
}
