package testkit

import (
	"context"
	"fmt"
	"sync"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

// WatchEndpoints waits until a Service has start ready endpoints, and then
// follows every change to its EndpointSlices. The function that it returns
// gives the fewest ready endpoints up to the moment of its call.
func (e *Env) WatchEndpoints(service string, start int) (fewest func() int) {
	e.T.Helper()
	ctx, cancel := context.WithCancel(e.T.Context())
	e.T.Cleanup(cancel)
	only := []client.ListOption{client.InNamespace(e.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service}}
	var list discoveryv1.EndpointSliceList
	counts := map[string]int{}
	total := func() (sum int) {
		for _, n := range counts {
			sum += n
		}
		return sum
	}
	sandboxtest.Eventually(e.T, "the Service has its endpoints", func() (bool, string) {
		e.Must(e.Client.List(ctx, &list, only...))
		clear(counts)
		for i := range list.Items {
			counts[list.Items[i].Name] = readyEndpoints(&list.Items[i])
		}
		return total() == start, fmt.Sprint(total(), " ready")
	})
	from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}}
	events, err := e.Client.Watch(ctx, &discoveryv1.EndpointSliceList{}, append(only, from)...)
	e.Must(err)

	var mu sync.Mutex
	low, ended, versions := start, false, map[string]bool{}
	for _, slice := range list.Items {
		versions[slice.ResourceVersion] = true
	}
	go func() {
		defer events.Stop()
		for event := range events.ResultChan() {
			if slice, ok := event.Object.(*discoveryv1.EndpointSlice); ok {
				mu.Lock()
				if counts[slice.Name] = readyEndpoints(slice); event.Type == watch.Deleted {
					delete(counts, slice.Name)
				}
				low, versions[slice.ResourceVersion] = min(low, total()), true
				mu.Unlock()
			}
		}
		mu.Lock()
		defer mu.Unlock()
		ended = true
	}()
	return func() int {
		e.T.Helper()
		var now discoveryv1.EndpointSliceList
		e.Must(e.Client.List(ctx, &now, only...))
		sandboxtest.Eventually(e.T, "the watch has caught up", func() (bool, string) {
			mu.Lock()
			defer mu.Unlock()
			for _, slice := range now.Items {
				if !versions[slice.ResourceVersion] {
					return false, fmt.Sprintf("it has not seen %s (ended: %t)", slice.Name, ended)
				}
			}
			return true, ""
		})
		if len(now.Items) == 0 {
			return 0
		}
		mu.Lock()
		defer mu.Unlock()
		return low
	}
}

func readyEndpoints(slice *discoveryv1.EndpointSlice) (ready int) {
	for _, endpoint := range slice.Endpoints {
		if endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready {
			ready++
		}
	}
	return ready
}

// WantNothingDetached checks that no handover has left anything behind: nothing
// with its marks, and no pod, ReplicaSet or revision without a controller, other than the graph's own.
func (e *Env) WantNothingDetached() {
	e.T.Helper()
	for _, kind := range [][2]string{{"v1", "Pod"}, {"apps/v1", "ReplicaSet"}, {"apps/v1", "ControllerRevision"}, {"v1", "Service"}} {
		for _, u := range e.List(kind[0], kind[1]) {
			marked := object.Label(&u, object.DetachedLabel) != "" || object.Label(&u, "stateengine.dev/bridge") != ""
			stray := kind[1] != "Service" && metav1.GetControllerOf(&u) == nil && object.Label(&u, object.PartOfLabel) == ""
			if marked || stray {
				e.T.Errorf("%s is left over, with labels %v", object.IDOf(&u), u.GetLabels())
			}
		}
	}
}
