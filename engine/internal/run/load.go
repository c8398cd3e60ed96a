package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// errNameTaken tells that the inventory under the graph's name is another graph's.
var errNameTaken = errors.New("give this graph another name")

// load reads the inventory, and starts a new view of the graph's objects.
// anyOwner lets a graph with no owner read the inventory of an operator's graph.
func (c *call) load(ctx context.Context, anyOwner bool) error {
	if err := checkCharts(c); err != nil {
		return err
	}
	err := c.loadInventory(ctx)
	if err != nil {
		return err
	}
	if c.mayLose, err = permittedLosses(c); err != nil {
		return err
	}
	if !anyOwner {
		if err := c.checkOwner(ctx); err != nil {
			return err
		}
	}
	releases{c}.inherit()
	// A destroy finds no members without the inventory, so it must not finalize the steps that they use.
	if c.loaded == "" && (c.once || !c.destroying) {
		env, reader := c.newEnv()
		if err := c.retry(ctx, func() error { return task.RecoverOutputs(ctx, env, reader) }); err != nil {
			return err
		}
	}
	var prefetching sync.WaitGroup
	defer prefetching.Wait()
	if c.memory == nil || c.memory.cache == nil {
		prefetching.Go(func() {
			c.view.View.Prefetch(ctx, c.wanted(), c.graph.Ownership.SetID, c.loaded != "", c.opts.Parallelism)
		})
	}
	if c.account != nil && c.loaded == "" && !c.destroying {
		// A first install is sure to write.
		prefetching.Go(func() { c.account.Prefetch(ctx) })
	}
	switch own := c.graph.ByID[c.graph.NamespaceID()]; {
	case c.destroying:
	case c.loaded == "":
		return c.checkNamespace(ctx)
	case own != nil && !own.IsRef:
		prefetching.Wait()
		// A failure to read the Namespace is for its node to report.
		if seen, _ := c.view.View.Get(ctx, own.GVK, own.ID); object.Terminating(seen.Object) {
			c.loaded, c.namespaceMissing = "", true
			c.inventory.Outlive()
		}
	}
	return nil
}

func (c *call) loadInventory(ctx context.Context) error {
	var cache *cluster.Cache
	if c.memory != nil {
		cache = c.memory.cache
	}
	c.view, c.namespaceMissing = c.reader.WithView(cache, c.secrets.Learn), false
	var seen cluster.Sighting
	err := c.retry(ctx, func() (err error) {
		seen, err = c.view.View.Get(ctx, inventory.Kind, c.inventoryID())
		return err
	})
	if err != nil {
		return fmt.Errorf("reading the inventory, %s: %w", c.inventoryID(), err)
	}
	if c.inventory, err = inventory.Open(c.graph.Name, c.graph.Namespace, seen.Object); err != nil {
		return err
	}
	c.loaded = task.Stamp(seen.Object)
	return nil
}

// checkNamespace looks at the graph's Namespace before a first install.
func (c *call) checkNamespace(ctx context.Context) error {
	if c.graph.Owner != nil && c.graph.Owner.GetNamespace() == c.graph.Namespace {
		return nil
	}
	id := c.graph.NamespaceID()
	var live *unstructured.Unstructured
	err := c.retry(ctx, func() (err error) {
		live, err = c.view.View.Read(ctx, cluster.V1(object.Namespace), id)
		return err
	})
	v := c.graph.ByID[id]
	if object.Terminating(live) && v != nil && !v.IsRef {
		live = nil // Its node waits until it is gone.
	}
	switch {
	case apierrors.IsForbidden(err):
		// RBAC for one namespace does not include reading that Namespace.
	case err != nil:
		return fmt.Errorf("reading %s: %w", id, err)
	case live == nil && (v == nil || v.IsRef):
		return fmt.Errorf("%w: create the Namespace %q, or add it to the graph", ErrNoNamespace, c.graph.Namespace)
	case live == nil:
		c.namespaceMissing = true
		c.inventory.SetStorable(false)
	case v != nil && c.graph.Ownership.Owns(live, false):
		// A run created the Namespace, and ended before it could record in there which hooks were due.
		env, _ := c.newEnv()
		env.Hooks.AssumeCreated(v, c.graph.RegisteredTarget(v))
	}
	return nil
}

// wanted is every object that the run will look at.
func (c *call) wanted() map[schema.GroupVersionKind][]resource.ID {
	wanted := map[schema.GroupVersionKind][]resource.ID{}
	for _, v := range c.graph.Vertices {
		if !v.NoObject && !v.Unserved && !c.destroying {
			wanted[v.GVK] = append(wanted[v.GVK], v.ID)
		}
	}
	for _, m := range c.inventory.Matching(func(m inventory.Member) bool { return c.graph.ByID[m.ID] == nil || c.destroying }) {
		gvk := m.GroupKind().WithVersion(m.Version)
		wanted[gvk] = append(wanted[gvk], m.ID)
	}
	return wanted
}

// checkOwner keeps graphs that share a name, but not their owner, from pruning each other's objects.
func (c *call) checkOwner(ctx context.Context) error {
	recorded := c.inventory.Summary().Owner
	// A teardown never adopts: the owner that is going has no claim to another's objects.
	adopts := c.opts.Adopt && (!c.destroying || !c.once)
	switch {
	case c.loaded == "" || recorded == c.graph.OwnerName() || adopts:
		return nil
	case c.destroying && c.graph.Owner == nil:
		return c.checkAbandoned(ctx, recorded)
	}
	return fmt.Errorf("the inventory, %s, %w: it belongs to %s; %w", c.inventoryID(), ownership.ErrNotOwned, cmp.Or(recorded, "a graph with no owner"), errNameTaken)
}

// checkAbandoned lets a destroy clear away an operator's graph only once its owner is gone or going.
func (c *call) checkAbandoned(ctx context.Context, recorded string) error {
	var owner *unstructured.Unstructured
	err := c.retry(ctx, func() (err error) {
		owner, err = c.reader.Find(ctx, object.ParseKey(recorded))
		return err
	})
	if err != nil {
		return fmt.Errorf("reading the graph's owner, %s: %w", recorded, err)
	}
	if owner != nil && !object.Terminating(owner) {
		return fmt.Errorf("the inventory, %s, %w: it belongs to %s, which still exists; delete that instead", c.inventoryID(), ownership.ErrNotOwned, recorded)
	}
	return nil
}

// plan reads the cluster, and makes the planning round.
func (c *call) plan(ctx context.Context) (*round, error) {
	if err := c.load(ctx, false); err != nil {
		return nil, err
	}
	if err := (releases{c}).check(); err != nil {
		return nil, err
	}
	return planner{c}.round(ctx)
}
