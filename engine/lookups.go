package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// lookups are the lists of objects outside the graph that a pass has made.
type lookups struct {
	mu         sync.Mutex
	lists      map[cluster.Topic][]*unstructured.Unstructured
	dataOwners map[cluster.Topic]map[types.UID]resource.ID
}

// neighbours lists a kind in a namespace, once per pass.
func (p *pass) neighbours(ctx context.Context, gvk schema.GroupVersionKind, namespace string) ([]*unstructured.Unstructured, error) {
	p.lookups.mu.Lock()
	defer p.lookups.mu.Unlock()
	topic := cluster.Topic{GVK: gvk, Namespace: namespace}
	if list, ok := p.lookups.lists[topic]; ok {
		return list, nil
	}
	list, err := p.cluster.List(ctx, gvk, namespace)
	if err != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("listing each %s: %w", gvk.Kind, err)
	}
	if p.lookups.lists == nil {
		p.lookups.lists = map[cluster.Topic][]*unstructured.Unstructured{}
	}
	p.lookups.lists[topic] = list
	return list, nil
}

// optional forgives the lack of a right that the engine can do without.
func optional(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// autoscaled tells whether an autoscaler that is not the graph's own targets
// the workload. One that is, and is not wanted any more, is about to be pruned.
func (p *pass) autoscaled(ctx context.Context, workload resource.ID) (bool, error) {
	if workload.Namespace == "" {
		return false, nil
	}
	all, err := p.neighbours(ctx, object.Autoscaler.WithVersion("v2"), workload.Namespace)
	return slices.ContainsFunc(all, func(u *unstructured.Unstructured) bool {
		return object.ScaleTarget(u) == workload && object.Label(u, object.PartOfLabel) != p.setID
	}), optional(err)
}

// find reads an object in any served version, or returns nil.
func (r *run) find(ctx context.Context, id resource.ID) (*unstructured.Unstructured, error) {
	mapping, err := r.writer.RESTMapper().RESTMapping(id.GroupKind())
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return r.cluster.Get(ctx, mapping.GroupVersionKind, id)
}

// neighbour returns the graph's version of an object that another one names, or else the cluster's, or nil.
func (p *pass) neighbour(ctx context.Context, id resource.ID) (*unstructured.Unstructured, error) {
	if v := p.graph.ByID[id]; v != nil && !v.IsRef {
		return v.Desired, nil
	}
	return p.view.Confirmed(ctx, cluster.V1(id.GroupKind()), id)
}
