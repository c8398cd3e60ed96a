package run

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/rbac"
	"github.com/stateengine/stateengine/resource"
)

// forgetAfter frees the memory of a graph whose owner went without a teardown.
const forgetAfter = 24 * time.Hour

// memory is what Reconcile keeps of one graph from pass to pass. It only saves
// requests and counts time: no decision needs it.
type memory struct {
	// pass is held through a Reconcile, so that two of one graph take turns.
	pass     sync.Mutex
	cache    *cluster.Cache
	forms    model.NormalForms
	findings task.Findings
	repairs  task.Repairs
	// granted are the permissions that the last pass needed, and had.
	granted map[rbac.Permission]bool
	// These are the UIDs of the owner for which the marker is known to exist, and of the one whose graph is torn down.
	marked, tornDown types.UID
	// unstored is the inventory of a teardown whose namespace takes no new object.
	unstored *inventory.Inventory
	// idle is the last pass, if it had nothing to do.
	idle *idlePass
	// generation is that of the owner in the last pass.
	generation int64
	used       time.Time // guarded by memories.mu

	mu sync.Mutex
	// waits has an entry for each node that has been visited, by scope.
	waits map[string]longWait
}

// longWait is a wait that spans passes. The zero value is a node that is not waiting.
type longWait struct {
	since    time.Time
	failures int
	// target is what the node wanted when the wait began.
	target string
}

// follow starts every clock anew when the owner's spec has changed.
func (m *memory) follow(generation int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.generation != 0 && m.generation != generation {
		for scope := range m.waits {
			m.waits[scope] = longWait{}
		}
	}
	m.generation = generation
}

// resume sets a waiting node's timer from earlier passes. After a restart the
// time of the engine's last write stands in for the start of the wait.
func (m *memory) resume(n *node) {
	s, scope := n.Snapshot(), inventory.Scope(n.Vertex)
	m.mu.Lock()
	defer m.mu.Unlock()
	w, visited := m.waits[scope]
	if target := s.Decision.Target(); target != "" && target != w.target {
		w = longWait{target: target}
	}
	switch lastWrite := fields.Ours(s.Live).Time(); {
	case !s.Written.IsZero():
		w.since = s.Written
	case !w.since.IsZero():
	case !visited && !lastWrite.IsZero() && !s.Unwritten:
		w.since = lastWrite
	default:
		w.since = time.Now()
	}
	if n.retrying == nil {
		w.failures = 0
	} else {
		// A pass costs more than a visit, so the pauses start longer.
		const headStart = 3
		atLeast, _ := apierror.RetryAfter(n.retrying)
		w.failures++
		n.timer.SetFailures(w.failures+headStart, atLeast)
	}
	n.timer.Since, m.waits[scope] = w.since, w
}

// end forgets the wait of a node that has finished, or has only time to wait for.
func (m *memory) end(n *node) {
	scope := inventory.Scope(n.Vertex)
	succeeded := n.Snapshot().Phase.Succeeded()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waits[scope] = longWait{}
	if n.Leaving && succeeded {
		delete(m.waits, scope)
	}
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
		all.byGraph[inventory] = &memory{cache: cluster.NewCache(informers), waits: map[string]longWait{}}
	}
	all.byGraph[inventory].used = time.Now()
	return all.byGraph[inventory]
}

func (all *memories) drop(inventory resource.ID) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byGraph, inventory)
}
