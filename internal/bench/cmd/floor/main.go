// Command floor does the least that an apply can: one list of names per kind,
// and one write per missing object, 32 at a time. It has no discovery, order,
// inventory or lock, and sees neither changes nor drift.
package main

import (
	"context"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"github.com/stateengine/stateengine/internal/bench/peer"
)

const parallelism = 32

func main() { peer.Main(apply) }

func resourceOf(u *unstructured.Unstructured) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(u.GroupVersionKind())
	return plural
}

func apply(ctx context.Context, w peer.Work) error {
	existing, err := listNames(ctx, w)
	if err != nil {
		return err
	}
	c, err := dynamic.NewForConfig(w.Config)
	if err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(parallelism)
	for _, u := range w.Objects {
		if resource := resourceOf(u); !existing[resource][u.GetName()] {
			writes.Go(func() error {
				_, err := c.Resource(resource).Namespace(w.Namespace).Apply(ctx, u.GetName(), u, metav1.ApplyOptions{FieldManager: "floor"})
				return err
			})
		}
	}
	return writes.Wait()
}

func listNames(ctx context.Context, w peer.Work) (map[schema.GroupVersionResource]map[string]bool, error) {
	c, err := metadata.NewForConfig(w.Config)
	if err != nil {
		return nil, err
	}
	existing := map[schema.GroupVersionResource]map[string]bool{}
	var lists errgroup.Group
	for _, u := range w.Objects {
		resource := resourceOf(u)
		if existing[resource] != nil {
			continue
		}
		names := map[string]bool{}
		existing[resource] = names
		lists.Go(func() error {
			list, err := c.Resource(resource).Namespace(w.Namespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			for _, item := range list.Items {
				names[item.Name] = true
			}
			return nil
		})
	}
	return existing, lists.Wait()
}
