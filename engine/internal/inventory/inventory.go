// Package inventory keeps a graph's record in the cluster: one ConfigMap that
// is an ApplySet parent, and holds no object bodies and no secret values.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// ErrStale reports that someone else wrote the inventory since it was read.
var ErrStale = errors.New("the inventory changed during the run")

// Kind is the kind of an inventory.
var Kind = cluster.V1(object.ConfigMap)

// Inventory is a graph's record. Edits are made in memory and stored by Flush.
// It is safe for concurrent use. Edits replace slices and maps, and never
// change them in place, since copies share them.
type Inventory struct {
	id    resource.ID
	setID string

	flushing sync.Mutex // held through a write; guards the next three
	stored   *unstructured.Unstructured
	known    map[string]bool // the stored payload, and those of writes whose answer was lost
	flushed  int

	mu         sync.Mutex // guards all below
	edits      int
	unstorable bool
	// uid is that of the ConfigMap, and seed what new tokens are derived from, if anything.
	uid     types.UID
	seed    string
	summary Summary
	members map[resource.ID]Member
	changes map[string]Change
	drains  map[string]time.Time
	// before and after are the copies of an entry that edit compares. As local variables they would escape to the heap at every edit.
	before, after Member
}

// Open reads a graph's inventory from its ConfigMap, which is nil if there is none yet.
func Open(graph, namespace string, stored *unstructured.Unstructured) (*Inventory, error) {
	inv := &Inventory{
		id: ID(graph, namespace), setID: SetID(graph, namespace), stored: stored, known: map[string]bool{payload(stored): true},
		members: map[resource.ID]Member{}, changes: map[string]Change{}, drains: map[string]time.Time{},
	}
	if stored == nil {
		return inv, nil
	}
	doc, err := decode(stored, inv.setID)
	if err != nil {
		return nil, fmt.Errorf("the inventory, %s: %w", inv.id, err)
	}
	inv.summary, inv.uid = doc.Summary, stored.GetUID()
	maps.Copy(inv.changes, doc.Changes)
	maps.Copy(inv.drains, doc.Drains)
	for _, m := range doc.Members {
		inv.members[m.ID] = m
	}
	return inv, nil
}

// SetStorable says whether the inventory can be stored. While its namespace is
// missing or being deleted it cannot, and Flush leaves the edits in memory.
func (inv *Inventory) SetStorable(storable bool) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.unstorable = !storable
}

// Outlive keeps the records of an inventory that is about to go with its namespace, to be stored anew once that can be done.
func (inv *Inventory) Outlive() {
	inv.flushing.Lock()
	defer inv.flushing.Unlock()
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.stored, inv.uid, inv.unstorable = nil, "", true
	inv.summary.Last, inv.summary.HasHistory = nil, false
	inv.edits++
}

// ID is the identity of the inventory's ConfigMap.
func (inv *Inventory) ID() resource.ID { return inv.id }

// Flush stores every edit made before the call. Callers that arrive during a
// write share the next one.
func (inv *Inventory) Flush(ctx context.Context, c *cluster.Writer) error {
	inv.mu.Lock()
	wanted, unstorable := inv.edits, inv.unstorable
	inv.mu.Unlock()
	if unstorable {
		return nil
	}
	inv.flushing.Lock()
	defer inv.flushing.Unlock()
	if inv.flushed >= wanted {
		return nil
	}
	inv.mu.Lock()
	edits, doc := inv.edits, document{inv.summary, inv.sorted(), maps.Clone(inv.changes), maps.Clone(inv.drains)}
	inv.mu.Unlock()
	if err := inv.write(ctx, c, doc); err != nil {
		return fmt.Errorf("writing the inventory, %s: %w", inv.id, err)
	}
	inv.flushed = edits
	return nil
}

func (inv *Inventory) write(ctx context.Context, c *cluster.Writer, doc document) error {
	body := object.Stub(Kind, inv.id.Namespace, inv.id.Name)
	if inv.stored != nil {
		body = inv.stored.DeepCopy()
		body.SetManagedFields(nil)
	}
	if err := encode(body, doc, inv.setID); err != nil {
		return err
	}
	inv.known[payload(body)] = true
	var err error
	if inv.stored == nil {
		body, err = c.Create(ctx, body)
	} else {
		body, err = c.Update(ctx, body, inv.stored)
	}
	if err == nil && object.Terminating(body) && len(body.GetFinalizers()) == 0 {
		// Someone had deleted it, and only the finalizer that this write took off held it. What it records is still needed.
		inv.stored = nil
		if err = inv.write(ctx, c, doc); apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
	switch {
	case err == nil:
		inv.stored, inv.known = body, map[string]bool{payload(body): true}
		inv.mu.Lock()
		defer inv.mu.Unlock()
		inv.uid = body.GetUID()
		return nil
	case apierror.Stale(err) || inv.stored != nil && apierrors.IsNotFound(err):
		return inv.catchUp(ctx, c, err)
	}
	return err
}

// catchUp makes the next write fit, if the one in its way was our own or left the content alone.
func (inv *Inventory) catchUp(ctx context.Context, c *cluster.Writer, conflict error) error {
	live, err := c.Get(ctx, Kind, inv.id)
	if err != nil {
		return err
	}
	if live != nil && !inv.known[payload(live)] {
		return ErrStale
	}
	inv.stored = live
	return apierror.Later(conflict)
}

// Delete removes the inventory from the cluster, and discards the edits.
func (inv *Inventory) Delete(ctx context.Context, c *cluster.Writer) error {
	inv.flushing.Lock()
	defer inv.flushing.Unlock()
	if inv.stored != nil {
		released, err := c.Edit(ctx, inv.stored, func(u *unstructured.Unstructured) { SetFinalizer(u, false) })
		if err == nil {
			inv.stored = released
			err = c.Delete(ctx, released, metav1.DeletePropagationBackground)
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting the inventory, %s: %w", inv.id, err)
		}
	}
	inv.forget()
	return nil
}

// Vanished discards the edits of an inventory that went with its namespace.
func (inv *Inventory) Vanished() {
	inv.flushing.Lock()
	defer inv.flushing.Unlock()
	inv.forget()
}

func (inv *Inventory) forget() {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	clear(inv.members)
	clear(inv.changes)
	clear(inv.drains)
	inv.stored, inv.summary, inv.flushed = nil, Summary{}, inv.edits
}

// Drains returns those records.
func (inv *Inventory) Drains() Drains { return Drains{inv} }
