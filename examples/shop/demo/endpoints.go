package main

import (
	"context"
	"fmt"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
)

const (
	// replicas is the size of the Deployment web in shop.yaml.
	replicas = 3
	patience = 2 * time.Minute
)

// endpoints follows the EndpointSlices of one Service.
type endpoints struct {
	// pods holds the ready pods of each slice.
	pods            map[string][]string
	fewest, changes int
}

// observe runs upgrade, and returns what happened to a Service's endpoints
// from the time when all were ready until all had been replaced. One unbroken
// watch delivers every change, so no dip is too short to be seen.
func observe(ctx context.Context, slices discoveryclient.EndpointSliceInterface, service string, upgrade func() error) (*endpoints, error) {
	w, err := slices.Watch(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
	if err != nil {
		return nil, err
	}
	defer w.Stop()
	e := &endpoints{pods: map[string][]string{}}
	if err := e.follow(w, func() bool { return e.ready().Len() == replicas }); err != nil {
		return nil, fmt.Errorf("waiting for the first pods: %w", err)
	}
	old := e.ready().UnsortedList()
	e.fewest, e.changes = len(old), 0
	// The changes queue up in the watch meanwhile.
	if err := upgrade(); err != nil {
		return nil, err
	}
	if err := e.follow(w, func() bool { return e.ready().Len() == replicas && !e.ready().HasAny(old...) }); err != nil {
		return nil, fmt.Errorf("waiting for the new pods: %w", err)
	}
	return e, nil
}

func (e *endpoints) follow(w watch.Interface, done func() bool) error {
	timeout := time.After(patience)
	for !done() {
		select {
		case <-timeout:
			return fmt.Errorf("after %s the ready pods are %v", patience, sets.List(e.ready()))
		case event := <-w.ResultChan():
			slice, ok := event.Object.(*discoveryv1.EndpointSlice)
			if !ok {
				return fmt.Errorf("the watch ended: %v", event.Object)
			}
			e.record(event.Type, slice)
		}
	}
	return nil
}

func (e *endpoints) record(change watch.EventType, slice *discoveryv1.EndpointSlice) {
	delete(e.pods, slice.Name)
	for _, endpoint := range slice.Endpoints {
		ready := endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready
		if change != watch.Deleted && ready && endpoint.TargetRef != nil {
			e.pods[slice.Name] = append(e.pods[slice.Name], endpoint.TargetRef.Name)
		}
	}
	e.changes++
	e.fewest = min(e.fewest, e.ready().Len())
}

func (e *endpoints) ready() sets.Set[string] {
	all := sets.New[string]()
	for _, pods := range e.pods {
		all.Insert(pods...)
	}
	return all
}
