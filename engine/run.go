package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/lease"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// contactPatience is how long a cluster that has never answered is tried. Once
// it has, faults are ridden out until the timeout.
const contactPatience = 4 * time.Second

// noticeableFailures is how many in a row take about a second.
const noticeableFailures = 5

// driver is what a run is for.
type driver int

const (
	planning driver = iota
	applying
	reconciling
)

// run is one call of a driver.
type run struct {
	*Engine
	driver     driver
	destroying bool
	inspecting bool // the run is a Status
	graph      *model.Compiled
	index      index
	setID      string
	attempt    string
	memory     *memory
	secrets    redact.Redactor
	// selected tells, by vertex, what Options.Only covers. It is nil for all.
	selected []bool
	// statics caches, by vertex, the desired objects that need no cluster.
	statics []atomic.Pointer[desired]

	// cluster writes when guard allows; unguarded is for the lock itself.
	cluster, unguarded *cluster.Client

	// These change only between passes.
	view        *cluster.View
	inventory   *inventory.Inventory
	loaded      string // the stamp of the inventory as it was read
	homeMissing bool   // the graph's namespace does not exist yet
	unrecorded  bool   // the inventory is gone, and cannot be written again
	homeMade    bool   // this run has created it
	writable    bool   // the pass under way is no rehearsal
	lease       *lease.Lease
	approved    map[resource.ID]Change

	confirming sync.Mutex // guards confirmed
	confirmed  bool

	emitting sync.Mutex
}

func newToken() string { return strings.ToLower(rand.Text()[:12]) }

func modelOf(g *graph.Graph) *model.Graph { return (*model.GraphHandle)(g).Model() }

// newRun compiles g against the cluster. The run is never nil, so that it can redact the error.
func (e *Engine) newRun(ctx context.Context, g *graph.Graph, d driver, destroying bool) (*run, error) {
	r := &run{Engine: e, driver: d, destroying: destroying, memory: &memory{}}
	if g == nil {
		return r, errors.New("the graph is nil")
	}
	for _, n := range modelOf(g).Nodes {
		r.secrets.Learn(n.Object)
	}
	if d != reconciling {
		r.attempt = newToken()
	}
	r.cluster = cluster.New(e.writer, e.reader, r.guard)
	r.unguarded = cluster.New(e.writer, e.reader, func(context.Context) error { return nil })
	namespaced := r.scopes(ctx)
	if _, err := namespaced(inventory.Kind); err != nil {
		return r, model.Problems(g.Validate(), err)
	}
	var err error
	r.graph, err = model.Compile(modelOf(g), model.Env{Scheme: e.writer.Scheme(), Namespaced: namespaced, Destroying: destroying})
	if err != nil {
		return r, err
	}
	for _, v := range r.graph.Vertices {
		r.secrets.Learn(v.Desired)
	}
	r.setID = inventory.SetID(r.graph.Name, r.graph.Namespace)
	r.index = newIndex(r.graph)
	r.statics = make([]atomic.Pointer[desired], len(r.graph.Vertices))
	return r, r.selectOnly()
}

// scopes asks discovery about each kind once.
func (r *run) scopes(ctx context.Context) func(schema.GroupVersionKind) (bool, error) {
	type answer struct {
		namespaced bool
		err        error
	}
	answers := map[schema.GroupVersionKind]answer{}
	return func(gvk schema.GroupVersionKind) (bool, error) {
		a, asked := answers[gvk]
		if asked {
			return a.namespaced, a.err
		}
		err := cluster.Retry(ctx, min(r.patience(), contactPatience), func() error {
			mapping, err := r.writer.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
			a.namespaced = err == nil && mapping.Scope.Name() == meta.RESTScopeNameNamespace
			return err
		})
		switch {
		case gvk == inventory.Kind && err != nil:
			a.err = fmt.Errorf("cannot reach the cluster: %w", err)
		case meta.IsNoMatchError(err):
			a.err = model.ErrNotServed
		case err != nil:
			a.err = fmt.Errorf("asking the cluster about %s in %s: %w", gvk.Kind, gvk.GroupVersion(), err)
		}
		answers[gvk] = a
		return a.namespaced, a.err
	}
}

// patience is how long a request outside a step is retried. Reconcile never sleeps.
func (r *run) patience() time.Duration {
	if r.driver == reconciling {
		return 0
	}
	return r.opts.Timeout
}

func (r *run) retry(ctx context.Context, try func() error) error {
	failures := 0
	return cluster.Retry(ctx, r.patience(), func() error {
		err := try()
		if err != nil && cluster.Transient(err) {
			failures++
			r.noteRetry(failures, "retrying: "+err.Error())
		}
		return err
	})
}

// noteRetry tells of a fault that no node reports, once it has lasted long enough to look like a hang.
func (r *run) noteRetry(failures int, message string) {
	if failures == noticeableFailures {
		r.emit(Event{Phase: Waiting, Message: message})
	}
}

func (r *run) checkNotEmpty() error {
	hasObject := func(v *model.Vertex) bool { return !v.IsGroup && (v.ID != r.homeID() || v.State != resource.Exists) }
	if r.destroying || r.opts.AllowEmpty || len(r.graph.Excluded) > 0 || slices.ContainsFunc(r.graph.Vertices, hasObject) {
		return nil
	}
	return fmt.Errorf("%w, so applying it would prune everything: if that is meant, set AllowEmpty or pass --allow-empty", ErrEmpty)
}

func (r *run) homeID() resource.ID { return object.Ref(object.Namespace, "", r.graph.Namespace) }

func (r *run) inventoryID() resource.ID { return inventory.ID(r.graph.Name, r.graph.Namespace) }

// flush stores the inventory's edits.
func (r *run) flush(ctx context.Context) error {
	if r.homeMissing || r.unrecorded || !r.inventory.Dirty() {
		return nil
	}
	r.memory.cache.Saw(r.inventoryID(), nil)
	if err := r.inventory.Flush(ctx, r.cluster); err != nil {
		return err
	}
	r.memory.cache.Saw(r.inventoryID(), r.inventory.Stored())
	return nil
}

func (r *run) emit(event Event) {
	log := r.opts.Logger.V(1)
	if r.opts.OnEvent == nil && !log.Enabled() {
		return
	}
	event.Time, event.Graph = time.Now(), r.graph.Name
	event.Node, event.Message = redact.Printable(event.Node), r.secrets.Text(event.Message)
	r.emitting.Lock()
	defer r.emitting.Unlock()
	log.Info(string(event.Phase), "graph", event.Graph, "node", event.Node, "action", event.Action, "message", event.Message)
	if r.opts.OnEvent != nil {
		r.opts.OnEvent(event)
	}
}
