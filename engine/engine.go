// Package engine brings a cluster to the state that a graph describes.
//
// Planning a node yields a list of stages. A plan shows that list, and a run
// executes it. The list is made anew from the cluster each time a node is
// visited, so any run can finish what another began.
//
//   - [Engine.Plan] makes each node's list, and writes nothing.
//   - [Engine.Apply] visits a node again whenever a watch concerns it, until all are done.
//   - [Engine.Reconcile] visits every node that can move, once, and says when to come back.
//
// Plans, results, events and errors never hold the value of a Secret.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/lease"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/run"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/login"
)

// The errors of a run wrap these where they apply.
var (
	// ErrEmpty is a graph with no objects, or a loaded file that has lost all of its objects, without [Options.AllowEmpty].
	ErrEmpty = run.ErrEmpty
	// ErrNotOwned is an object that someone else made.
	ErrNotOwned = ownership.ErrNotOwned
	// ErrImmutable is a change that needs a recreate, on a node that does not allow one.
	ErrImmutable = task.ErrImmutable
	// ErrDeletes is a plan that deletes or recreates an object, under [Options.NoDelete].
	ErrDeletes = run.ErrDeletes
	// ErrDataLoss is a change that would destroy or strand data.
	ErrDataLoss = retain.ErrDataLoss
	// ErrLost is a value that was generated once, and is no longer in its Secret.
	ErrLost = task.ErrLost
	// ErrDowntime is a change that would lose traffic, under [Options.NoDowntime].
	ErrDowntime = traffic.ErrDowntime
	// ErrNoRevision is a rollback that has nothing to go back to.
	ErrNoRevision = run.ErrNoRevision
	// ErrSuperseded ends a Watch once another run has recorded a newer revision.
	ErrSuperseded = run.ErrSuperseded
	// ErrTimeout is a node that waited longer than its timeout.
	ErrTimeout = run.ErrTimeout
	// ErrLocked is a lock that another run holds, or has taken from this one.
	ErrLocked = lease.ErrLocked
	// ErrNoNamespace is a graph whose namespace is neither in the cluster nor among its nodes.
	ErrNoNamespace = run.ErrNoNamespace
)

// Engine runs graphs against one cluster. It is safe for concurrent use.
type Engine struct {
	client  *run.Client
	options Options
	// offline and logTail come from the client, and not from the options.
	offline bool
	logTail func(ctx context.Context, namespace, pod, container string) (string, error)
}

// New returns an engine that works through c. Apply waits on watches if c is a
// [client.WithWatch], and polls otherwise.
func New(c client.Client, opts Options) (*Engine, error) { return newEngine(c, opts, nil) }

func newEngine(c client.Client, opts Options, logTail func(ctx context.Context, namespace, pod, container string) (string, error)) (*Engine, error) {
	if c == nil {
		return nil, errors.New("the client is nil")
	}
	e := &Engine{options: opts, logTail: logTail}
	_, e.offline = c.(interface{ HasNoCluster() })
	resolved, err := e.resolve()
	if err != nil {
		return nil, err
	}
	reader := opts.APIReader
	if reader == nil {
		reader = c
	}
	e.client = run.NewClient(c, reader, resolved)
	return e, nil
}

// With returns an engine whose options are this one's as edit leaves them, for a single call or for many. It is
// cheap: the two share their client, their Cache and APIReader, and what Reconcile remembers from pass to pass.
func (e *Engine) With(edit func(*Options)) (*Engine, error) {
	other := *e
	other.options.Only, other.options.AllowDataLossOf = slices.Clone(e.options.Only), slices.Clone(e.options.AllowDataLossOf)
	if edit != nil {
		edit(&other.options)
	}
	resolved, err := other.resolve()
	if err != nil {
		return nil, err
	}
	other.client = e.client.With(resolved)
	return &other, nil
}

// NewForConfig returns an engine with a client of its own, which also reports
// the server's warnings and the logs of failed hook Jobs. Unless config sets a
// rate limit there is none: [Options.Parallelism] and the server's own flow
// control bound the load. A request that gets a 401 is repeated with a renewed credential.
func NewForConfig(config *rest.Config, opts Options) (*Engine, error) {
	if config == nil {
		return nil, errors.New("the config is nil")
	}
	config = rest.CopyConfig(config)
	config.QPS = cmp.Or(config.QPS, -1)
	config.UserAgent = cmp.Or(config.UserAgent, "stateengine")
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		config.WarningHandlerWithContext = serverWarnings{}
	}
	httpClient, err := login.HTTPClient(config)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	mapper, err := cluster.NewMapper(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	// Left to itself the client would print a complaint that no global logger is set.
	c, err := client.NewWithWatch(config, client.Options{HTTPClient: httpClient, Mapper: mapper, Log: logr.New(crlog.NullLogSink{})})
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	return newEngine(cluster.NewJSONClient(c, config, httpClient), opts, func(ctx context.Context, namespace, pod, container string) (string, error) {
		options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(20)), LimitBytes: new(int64(16 << 10))}
		log, err := core.Pods(namespace).GetLogs(pod, options).DoRaw(ctx)
		return string(log), err
	})
}

// serverWarnings hands a warning to the node in whose visit the request was made.
type serverWarnings struct{}

func (serverWarnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	run.Warn(ctx, text)
}
