package engine

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/verdict"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// forgetAfter frees the memory of a graph whose owner went without a teardown.
const forgetAfter = 24 * time.Hour

// memory is what the server has already said about one graph. It only saves
// requests and counts time: no decision needs it.
type memory struct {
	// pass is held through a Reconcile, so that two of one graph take turns.
	pass  sync.Mutex
	cache *cluster.Cache
	used  time.Time // guarded by memories.mu

	mu    sync.Mutex
	notes map[string]note
}

// finding is what is known to hold for one pair of a desired and a live object.
type finding struct {
	basis   string
	inSync  bool
	verdict *verdict.Verdict
}

// note is the memory of one node.
type note struct {
	finding
	// since is when the node began to wait, after its last change.
	since    time.Time
	failures int
	seen     bool
}

func (m *memory) note(n *node) note {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notes[n.scope()]
}

func (m *memory) edit(n *node, edit func(*note)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.notes == nil {
		m.notes = map[string]note{}
	}
	edited := m.notes[n.scope()]
	edit(&edited)
	m.notes[n.scope()] = edited
}

func (m *memory) remember(n *node, found finding) {
	m.edit(n, func(edited *note) { edited.finding = found })
}

func (m *memory) forget(n *node) {
	m.cache.Forget(n.ID)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.notes, n.scope())
}

// stamp changes whenever an object's content does, and where the kind has a
// generation, not with its status.
func stamp(live *unstructured.Unstructured) string {
	if live == nil {
		return ""
	}
	if live.GetGeneration() == 0 {
		return string(live.GetUID()) + "@" + live.GetResourceVersion()
	}
	meta := func(field string) any { return object.Get(live, "metadata", field) }
	return object.Digest(fmt.Sprint(live.GetUID(), live.GetGeneration(), meta("labels"), meta("annotations"), meta("ownerReferences"), meta("finalizers")))
}

// memories holds the memory of each graph that Reconcile has seen.
type memories struct {
	mu      sync.Mutex
	byGraph map[resource.ID]*memory
	swept   time.Time
}

func (all *memories) of(inventory resource.ID, informers *cluster.Informers) *memory {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byGraph == nil {
		all.byGraph = map[resource.ID]*memory{}
	}
	if time.Since(all.swept) > time.Hour {
		all.swept = time.Now()
		maps.DeleteFunc(all.byGraph, func(_ resource.ID, m *memory) bool { return time.Since(m.used) > forgetAfter })
	}
	if all.byGraph[inventory] == nil {
		all.byGraph[inventory] = &memory{cache: cluster.NewCache(informers)}
	}
	all.byGraph[inventory].used = time.Now()
	return all.byGraph[inventory]
}

func (all *memories) drop(inventory resource.ID) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byGraph, inventory)
}
