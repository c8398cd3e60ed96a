package cluster

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

const (
	// worthAList is the fewest objects for which a list is cheaper than reads.
	worthAList = 3
	// namesPerRead is how many names in a list cost about as much as one read.
	namesPerRead = 25
	// fewNamespaces is the most that are listed one by one, before trying all at once.
	fewNamespaces = 4
	// prefetchPatience rides out a brief fault, which would else cost a read per object.
	prefetchPatience = time.Second
)

// Prefetch fills the view with a list per kind. It fetches the bodies of the
// graph's members only. Whatever it cannot settle, for want of rights or
// because a list would be dearer, is left for Get to read.
//
// With installed false no member is expected, so only names are listed.
func (v *View) Prefetch(ctx context.Context, wanted map[schema.GroupVersionKind][]resource.ID, setID string, installed bool, parallelism int) {
	var lists errgroup.Group
	lists.SetLimit(parallelism)
	for gvk, ids := range wanted {
		byNamespace := map[string][]resource.ID{}
		for _, id := range ids {
			byNamespace[id.Namespace] = append(byNamespace[id.Namespace], id)
		}
		each := func() {
			for namespace, ids := range byNamespace {
				v.fetch(ctx, gvk, namespace, ids, setID, installed)
			}
		}
		lists.Go(func() error {
			if len(byNamespace) <= fewNamespaces || !v.fetch(ctx, gvk, "", ids, setID, installed) {
				each()
			}
			return nil
		})
	}
	_ = lists.Wait() // No list reports an error.
}

// fetch settles what it can of ids, and tells whether it was allowed to list.
func (v *View) fetch(ctx context.Context, gvk schema.GroupVersionKind, namespace string, ids []resource.ID, setID string, installed bool) bool {
	if len(ids) < worthAList {
		return true
	}
	open := make(map[resource.ID]bool, len(ids))
	for _, id := range ids {
		open[id] = true
	}
	asked := time.Now()
	if installed && Retry(ctx, prefetchPatience, func() error {
		members, err := v.client.List(ctx, gvk, namespace, client.MatchingLabels{object.PartOfLabel: setID})
		for _, u := range members {
			if id := object.IDOf(u); open[id] {
				v.Put(id, u, asked)
				delete(open, id)
			}
		}
		return err
	}) != nil {
		return false
	}
	if len(open) < worthAList {
		return true
	}
	return Retry(ctx, prefetchPatience, func() error {
		names, err := v.client.ListMetadata(ctx, gvk, namespace, client.Limit(len(ids)+namesPerRead*len(open)))
		if err != nil || names.Continue != "" {
			return err
		}
		for _, item := range names.Items {
			delete(open, resource.ID{Group: gvk.Group, Kind: gvk.Kind, Namespace: item.Namespace, Name: item.Name})
		}
		for id := range open {
			v.Put(id, nil, asked)
		}
		return nil
	}) == nil
}
