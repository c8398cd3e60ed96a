// Package engine brings a cluster to the state that a graph describes.
//
// Each node goes through one level-triggered step: observe, decide, act, judge
// readiness. The step needs no memory of an earlier one, so any run can finish
// what another began. The methods of [Engine] are its drivers:
//
//   - [Engine.Plan] takes the steps through a client that cannot write.
//   - [Engine.Apply] steps a node again whenever a watch concerns it, until all are done.
//   - [Engine.Reconcile] steps every node that can move, once, and says when to come back.
//
// Plans, results, events and errors never hold the value of a Secret.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/lease"
)

// The errors of a run wrap these where they apply.
var (
	// ErrEmpty is a graph with no objects, without [Options.AllowEmpty].
	ErrEmpty = errors.New("the graph has no objects")
	// ErrNotOwned is an object that someone else made.
	ErrNotOwned = errors.New("is not this graph's")
	// ErrImmutable is a change that needs a recreate, on a node that does not allow one.
	ErrImmutable = errors.New("cannot be changed in place")
	// ErrDataLoss is a recreate that would destroy data.
	ErrDataLoss = errors.New("would lose data")
	// ErrTimeout is a node that waited longer than its timeout.
	ErrTimeout = errors.New("timed out")
	// ErrLocked is a lock that another run holds, or has taken from this one.
	ErrLocked = lease.ErrLocked
	// ErrNoNamespace is a graph whose namespace is neither in the cluster nor among its nodes.
	ErrNoNamespace = errors.New("the graph's namespace does not exist")
)

// Engine runs graphs against one cluster. It is safe for concurrent use.
type Engine struct {
	writer    client.Client
	reader    client.Reader
	opts      Options
	informers *cluster.Informers
	logTail   func(ctx context.Context, namespace, pod, container string) (string, error)
	memories  memories

	mu        sync.Mutex
	hasStatus map[schema.GroupVersionKind]bool
}

// New returns an engine that works through c. Apply waits on watches if c is a
// [client.WithWatch], and polls otherwise.
func New(c client.Client, opts Options) (*Engine, error) {
	switch {
	case c == nil:
		return nil, errors.New("the client is nil")
	case opts.Timeout < 0 || opts.Parallelism < 0:
		return nil, errors.New("the timeout and the parallelism cannot be negative")
	}
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	opts.Parallelism = cmp.Or(opts.Parallelism, defaultParallelism)
	e := &Engine{writer: c, reader: c, opts: opts, hasStatus: map[schema.GroupVersionKind]bool{}}
	if opts.APIReader != nil {
		e.reader = opts.APIReader
	}
	if opts.Cache != nil {
		e.informers = &cluster.Informers{Reader: opts.Cache, Scheme: c.Scheme()}
	}
	return e, nil
}

// NewForConfig returns an engine with a client of its own, which also reports
// the server's warnings and the logs of failed hook Jobs. Unless config sets a
// rate limit there is none: [Options.Parallelism] and the server's own flow
// control bound the load.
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
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	// Left to itself the client would print a complaint that no global logger is set.
	c, err := client.NewWithWatch(config, client.Options{HTTPClient: httpClient, Log: logr.New(crlog.NullLogSink{})})
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	if opts.APIReader == nil {
		if opts.APIReader, err = cluster.NewLister(c, config, httpClient); err != nil {
			return nil, fmt.Errorf("making a client: %w", err)
		}
	}
	e, err := New(c, opts)
	if err != nil {
		return nil, err
	}
	e.logTail = func(ctx context.Context, namespace, pod, container string) (string, error) {
		options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(20)), LimitBytes: new(int64(16 << 10))}
		log, err := core.Pods(namespace).GetLogs(pod, options).DoRaw(ctx)
		return string(log), err
	}
	return e, nil
}

// serverWarnings hands a warning to the node in whose step the request was made.
type serverWarnings struct{}

type warnKey struct{}

func (serverWarnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if warn, ok := ctx.Value(warnKey{}).(func(string)); ok {
		warn(text)
	}
}
