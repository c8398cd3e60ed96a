// Package inventory keeps a graph's record in the cluster: one ConfigMap that
// is an ApplySet parent, and holds no object bodies and no secret values.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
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

	mu      sync.Mutex // guards all below
	edits   int
	summary Summary
	members map[resource.ID]Member
	changes map[string]Change
}

// Open reads a graph's inventory from its ConfigMap, which is nil if there is none yet.
func Open(graph, namespace string, stored *unstructured.Unstructured) (*Inventory, error) {
	inv := &Inventory{
		id: ID(graph, namespace), setID: SetID(graph, namespace), stored: stored, known: map[string]bool{payload(stored): true},
		members: map[resource.ID]Member{}, changes: map[string]Change{},
	}
	if stored == nil {
		return inv, nil
	}
	doc, err := decode(stored, inv.setID)
	if err != nil {
		return nil, fmt.Errorf("the inventory, %s: %w", inv.id, err)
	}
	inv.summary = doc.Summary
	maps.Copy(inv.changes, doc.Changes)
	for _, m := range doc.Members {
		inv.members[m.ID] = m
	}
	return inv, nil
}

// Stored returns the ConfigMap as it was last read or written, or nil.
func (inv *Inventory) Stored() *unstructured.Unstructured {
	inv.flushing.Lock()
	defer inv.flushing.Unlock()
	return inv.stored
}

// Summary returns what is known about the graph as a whole.
func (inv *Inventory) Summary() Summary {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.summary
}

// EditSummary changes the summary.
func (inv *Inventory) EditSummary(edit func(*Summary)) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	before := inv.summary
	if edit(&inv.summary); !reflect.DeepEqual(before, inv.summary) {
		inv.edits++
	}
}

// Member returns an object's entry, and whether it has one.
func (inv *Inventory) Member(id resource.ID) (Member, bool) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	m, ok := inv.members[id]
	return m, ok
}

// Members returns every entry, sorted.
func (inv *Inventory) Members() []Member {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.sorted()
}

func (inv *Inventory) sorted() []Member {
	members := slices.AppendSeq(make([]Member, 0, len(inv.members)), maps.Values(inv.members))
	slices.SortFunc(members, func(a, b Member) int { return a.Compare(b.ID) })
	return members
}

// Enlist changes an object's entry, and makes it if there is none.
func (inv *Inventory) Enlist(id resource.ID, edit func(*Member)) { inv.edit(id, true, edit) }

// Edit changes an object's entry, if it has one.
func (inv *Inventory) Edit(id resource.ID, edit func(*Member)) { inv.edit(id, false, edit) }

func (inv *Inventory) edit(id resource.ID, create bool, edit func(*Member)) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	before, ok := inv.members[id]
	if !ok && !create {
		return
	}
	after := before
	after.ID = id
	if edit(&after); !reflect.DeepEqual(before, after) {
		inv.members[id] = after
		inv.edits++
	}
}

// Drop removes an object's entry.
func (inv *Inventory) Drop(id resource.ID) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if _, ok := inv.members[id]; ok {
		delete(inv.members, id)
		inv.edits++
	}
}

// Change returns the progress of a scope's hooks. Its Token is empty if no change is under way.
func (inv *Inventory) Change(scope string) Change {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.changes[scope]
}

// Scopes returns those that have a change under way.
func (inv *Inventory) Scopes() []string {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return slices.Sorted(maps.Keys(inv.changes))
}

// SetChange records the progress of a scope's hooks. The zero Change ends it.
func (inv *Inventory) SetChange(scope string, change Change) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if reflect.DeepEqual(inv.changes[scope], change) {
		return
	}
	inv.edits++
	if inv.changes[scope] = change; change.Token == "" {
		delete(inv.changes, scope)
	}
}

// Dirty tells whether there are edits to store.
func (inv *Inventory) Dirty() bool {
	inv.flushing.Lock()
	defer inv.flushing.Unlock()
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.edits > inv.flushed
}

// Flush stores every edit made before the call. Callers that arrive during a
// write share the next one.
func (inv *Inventory) Flush(ctx context.Context, c *cluster.Client) error {
	inv.mu.Lock()
	wanted := inv.edits
	inv.mu.Unlock()
	inv.flushing.Lock()
	defer inv.flushing.Unlock()
	if inv.flushed >= wanted {
		return nil
	}
	inv.mu.Lock()
	edits, doc := inv.edits, document{inv.summary, inv.sorted(), maps.Clone(inv.changes)}
	inv.mu.Unlock()
	if err := inv.write(ctx, c, doc); err != nil {
		return fmt.Errorf("writing the inventory, %s: %w", inv.id, err)
	}
	inv.flushed = edits
	return nil
}

func (inv *Inventory) write(ctx context.Context, c *cluster.Client, doc document) error {
	body := cluster.Stub(Kind, inv.id.Namespace, inv.id.Name)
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
	switch {
	case err == nil:
		inv.stored, inv.known = body, map[string]bool{payload(body): true}
		return nil
	case cluster.Stale(err) || inv.stored != nil && apierrors.IsNotFound(err):
		return inv.catchUp(ctx, c, err)
	}
	return err
}

// catchUp makes the next write fit, if the one in its way was our own or left the content alone.
func (inv *Inventory) catchUp(ctx context.Context, c *cluster.Client, conflict error) error {
	live, err := c.Get(ctx, Kind, inv.id)
	if err != nil {
		return err
	}
	if live != nil && !inv.known[payload(live)] {
		return ErrStale
	}
	inv.stored = live
	return cluster.Later(conflict)
}

// Delete removes the inventory from the cluster, and discards the edits.
func (inv *Inventory) Delete(ctx context.Context, c *cluster.Client) error {
	inv.flushing.Lock()
	defer inv.flushing.Unlock()
	if inv.stored != nil {
		if err := c.Delete(ctx, inv.stored, metav1.DeletePropagationBackground); err != nil {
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
	inv.stored, inv.summary, inv.flushed = nil, Summary{}, inv.edits
}
