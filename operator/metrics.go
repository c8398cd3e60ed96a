package operator

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stateengine/stateengine/engine"
)

// No label holds the name of an owner or an object, so the number of series
// does not grow with the cluster.
var (
	passes = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "stateengine_passes_total",
		Help: "Passes over a graph, by the kind of its owner and the outcome.",
	}, []string{"owner_kind", "outcome"})
	passSeconds = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "stateengine_pass_duration_seconds",
		Help:    "How long a pass over a graph took.",
		Buckets: prometheus.ExponentialBuckets(0.0005, 3, 10),
	}, []string{"owner_kind"})
	changes = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "stateengine_changes_total",
		Help: "Objects created, updated, recreated and deleted, by their kind.",
	}, []string{"owner_kind", "kind", "action"})
)

var registerMetrics = sync.OnceValue(func() error {
	return errors.Join(metrics.Registry.Register(passes), metrics.Registry.Register(passSeconds), metrics.Registry.Register(changes))
})

func observe(owner schema.GroupKind, result *engine.Result, err error, took time.Duration) {
	kind := owner.String()
	passes.WithLabelValues(kind, strings.ToLower(summarize(result, err).reason)).Inc()
	passSeconds.WithLabelValues(kind).Observe(took.Seconds())
	for _, n := range result.Nodes {
		if reasons[n.Action] != "" {
			changes.WithLabelValues(kind, n.Object.GroupKind().String(), string(n.Action)).Inc()
		}
	}
}
