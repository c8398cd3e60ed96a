package engine

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

const (
	// resync is how often Watch applies with no event, for what its watches do not cover.
	resync = time.Minute
	// Repairs that follow each other within calmAfter are spaced ever wider, so
	// that a fight with another writer stays cheap.
	calmAfter = 10 * time.Second
)

// Watch applies the graph, and again whenever one of its objects changes, until
// ctx ends; then it returns nil. It hands each outcome to applied, which may be
// nil, and goes on after a failure. It returns an error only if it cannot start.
func (e *Engine) Watch(ctx context.Context, g *graph.Graph, applied func(*Result, error)) error {
	r, err := e.newRun(ctx, g, planning, false)
	if err == nil {
		err = r.checkNotEmpty()
	}
	if err != nil {
		return r.secrets.Error(err)
	}
	drift := &driftListener{stamps: map[resource.ID]string{}, signal: make(chan struct{}, 1)}
	watches := cluster.NewWatches(ctx, r.cluster, r.setID, drift)
	defer watches.Close()
	for streak, failures := 0, 0; ; streak++ {
		result, err := e.converge(ctx, g, false, r.attempt)
		if ctx.Err() != nil {
			return nil
		}
		if applied != nil {
			applied(result, err)
		}
		for _, v := range r.graph.Vertices {
			if !v.IsGroup {
				drift.expect(v.ID, result.live[v.Node])
				watches.Watch(cluster.Topic{GVK: v.GVK, Namespace: v.ID.Namespace, Members: v.State != resource.Absent && v.State != resource.Exists})
			}
		}
		pause := resync
		if failures++; err == nil {
			failures = 0
		} else {
			pause = min(time.Second<<min(failures, 6), resync)
		}
		idle := time.Now()
		select {
		case <-drift.signal:
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if time.Since(idle) > calmAfter {
			streak = 0
		}
		if cluster.Sleep(ctx, cluster.Backoff(streak, nil)) != nil {
			return nil
		}
	}
}

// driftListener signals changes to the graph's objects, other than to their status.
type driftListener struct {
	signal chan struct{}

	mu     sync.Mutex
	stamps map[resource.ID]string
}

func (l *driftListener) expect(id resource.ID, live *unstructured.Unstructured) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stamps[id] = stamp(live)
}

func (l *driftListener) Began(cluster.Topic, time.Time) { l.notify() }

func (l *driftListener) Changed(_ cluster.Topic, id resource.ID, member *unstructured.Unstructured) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, ours := l.stamps[id]; ours && (member == nil || object.Terminating(member) || stamp(member) != known) {
		l.notify()
	}
}

func (l *driftListener) notify() {
	select {
	case l.signal <- struct{}{}:
	default:
	}
}
