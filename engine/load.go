package engine

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// load reads the inventory, and starts a new view of the graph's objects.
func (r *run) load(ctx context.Context) error {
	r.view = cluster.NewView(r.cluster, r.memory.cache, r.secrets.Learn)
	var seen cluster.Sighting
	err := r.retry(ctx, func() (err error) {
		seen, err = r.view.Get(ctx, inventory.Kind, r.inventoryID())
		return err
	})
	if err != nil {
		return fmt.Errorf("reading the inventory, %s: %w", r.inventoryID(), err)
	}
	if r.inventory, err = inventory.Open(r.graph.Name, r.graph.Namespace, seen.Object); err != nil {
		return err
	}
	r.loaded, r.confirmed = stamp(seen.Object), false
	if err := r.checkOwner(ctx); err != nil {
		return err
	}
	var prefetching sync.WaitGroup
	defer prefetching.Wait()
	if r.memory.cache == nil {
		prefetching.Go(func() { r.view.Prefetch(ctx, r.wanted(), r.setID, seen.Object != nil, r.opts.Parallelism) })
	}
	if seen.Object == nil && !r.destroying {
		return r.checkHome(ctx)
	}
	return nil
}

func (r *run) checkHome(ctx context.Context) error {
	if r.graph.Owner != nil && r.graph.Owner.GetNamespace() == r.graph.Namespace {
		return nil
	}
	err := r.retry(ctx, func() error {
		home, err := r.view.Read(ctx, cluster.V1(object.Namespace), r.homeID())
		r.homeMissing = err == nil && home == nil
		return err
	})
	if err != nil && !apierrors.IsForbidden(err) { // Rights in one namespace do not include reading it.
		return fmt.Errorf("reading %s: %w", r.homeID(), err)
	}
	if home := r.graph.ByID[r.homeID()]; r.homeMissing && (home == nil || home.IsRef) {
		return fmt.Errorf("%w: create the Namespace %q, or add it to the graph", ErrNoNamespace, r.graph.Namespace)
	}
	return nil
}

// wanted is every object that the run will look at.
func (r *run) wanted() map[schema.GroupVersionKind][]resource.ID {
	wanted := map[schema.GroupVersionKind][]resource.ID{}
	for _, v := range r.graph.Vertices {
		if !v.IsGroup && !v.Unserved && !r.destroying {
			wanted[v.GVK] = append(wanted[v.GVK], v.ID)
		}
	}
	for _, m := range r.inventory.Members() {
		if gvk := m.GroupKind().WithVersion(m.Version); r.graph.ByID[m.ID] == nil || r.destroying {
			wanted[gvk] = append(wanted[gvk], m.ID)
		}
	}
	return wanted
}
