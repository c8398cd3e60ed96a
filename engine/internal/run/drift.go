package run

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/model"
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

// Watch applies the graph, and again whenever one of its objects changes, until ctx ends.
func (cl *Client) Watch(ctx context.Context, g *model.Graph, applied func(*Result, error)) error {
	c := cl.newCall(false)
	if err := c.compile(ctx, g); err != nil {
		return c.secrets.Error(err)
	}
	if err := c.checkNotEmpty(); err != nil {
		return err
	}
	drift := &driftListener{stamps: map[resource.ID]string{}, signal: make(chan struct{}, 1)}
	watches := cluster.NewWatches(ctx, cl.reader, c.graph.Ownership.SetID, drift)
	defer watches.Close()
	attempt, seen := inventory.NewToken(), &watched{}
	for streak, failures := 0, 0; ; streak++ {
		a := cl.newApplier(false, attempt)
		a.watch, a.repairing = seen, seen.ran
		result, err := a.applyAndUnlock(ctx, g)
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, ErrSuperseded) {
			return err
		}
		applied(result, err)
		drift.expect(c.graph.Compiled, result)
		for id, v := range c.graph.ByID {
			watches.Watch(cluster.Topic{GVK: v.GVK, Namespace: id.Namespace, Members: v.State != resource.Absent && v.State != resource.Exists})
		}
		if cl.opts.History > 0 {
			drift.expectNoChange(c.inventoryID())
			watches.Watch(cluster.Topic{GVK: inventory.Kind, Namespace: c.graph.Namespace})
		}
		pause := resync
		if err == nil {
			failures = 0
		} else {
			failures++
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
		if schedule.Sleep(ctx, schedule.Backoff(streak, 0)) != nil {
			return nil
		}
	}
}

// ErrSuperseded ends a Watch, whose input is no longer what is wanted.
var ErrSuperseded = errors.New("another run has recorded a newer revision")

// watched is what the runs of one Watch have seen. Its methods take nil for a run of no Watch.
type watched struct {
	// loaded tells that a run has read the inventory, and ran that one has executed.
	loaded, ran bool
	revision    int
	repairs     task.Repairs
}

func (w *watched) repeats() bool { return w != nil && w.ran }

// note follows a run's execution.
func (w *watched) note(c *call) {
	if w == nil {
		return
	}
	w.ran = true
	if last := c.inventory.Summary().Last; last != nil {
		w.revision = last.Number
	}
}

// checkCurrent follows each reading of the inventory.
func (w *watched) checkCurrent(c *call) error {
	if w == nil || c.inventory == nil || c.opts.History == 0 {
		return nil
	}
	first, number := !w.loaded, 0
	if last := c.inventory.Summary().Last; last != nil {
		number = last.Number
	}
	if !first && number > w.revision {
		return fmt.Errorf("%w, %d", ErrSuperseded, number)
	}
	w.loaded, w.revision = true, max(w.revision, number)
	return nil
}

// driftListener signals changes to the graph's objects, other than to their status.
type driftListener struct {
	signal chan struct{}

	mu     sync.Mutex
	stamps map[resource.ID]string
}

// expect takes the objects as a run has left them for no drift.
func (l *driftListener) expect(g *model.Compiled, result *Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range g.ByID {
		l.stamps[id] = ""
	}
	for _, n := range result.Nodes {
		if g.ByID[n.ID] != nil {
			l.stamps[n.ID] = task.Stamp(n.Live)
		}
	}
}

// expectNoChange has any change to an object signalled.
func (l *driftListener) expectNoChange(id resource.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stamps[id] = ""
}

func (l *driftListener) Began(cluster.Topic, time.Time) { l.notify() }

func (l *driftListener) Changed(_ cluster.Topic, id resource.ID, _ labels.Set, member *unstructured.Unstructured) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known, ours := l.stamps[id]
	if ours && (member == nil || object.Terminating(member) || task.Stamp(member) != known) {
		l.notify()
	}
}

func (l *driftListener) notify() {
	select {
	case l.signal <- struct{}{}:
	default:
	}
}
