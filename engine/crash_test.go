package engine_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

// killAt applies g, and ends the run for good at its nth write, before or after
// that takes effect. It returns the write, or "" if the run made fewer.
func killAt(e *testkit.Env, g *graph.Graph, nth int, takesEffect bool) (killedAt string) {
	e.T.Helper()
	ctx, cancel := context.WithCancel(e.T.Context())
	defer cancel()
	var mu sync.Mutex
	writes := 0
	killer := func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			request := testkit.RequestOf(r)
			if !request.Write || strings.Contains(request.Path, "/leases") {
				return next.RoundTrip(r)
			}
			mu.Lock()
			defer mu.Unlock()
			if writes++; writes < nth {
				return next.RoundTrip(r)
			}
			if writes == nth {
				killedAt = request.String()
				if takesEffect {
					if response, err := next.RoundTrip(r); err == nil {
						_ = response.Body.Close()
					}
				}
				cancel()
			}
			return nil, errors.New("killed")
		})
	}
	if _, err := e.Engine(recreating, killer).Apply(ctx, g); killedAt == "" {
		e.Must(err)
	}
	// The Lease would expire by itself, which the tests of the lock show.
	e.Must(e.Client.DeleteAllOf(e.T.Context(), &coordinationv1.Lease{}, client.InNamespace(e.Namespace)))
	return killedAt
}

func TestANewEngineFinishesAHandoverThatWasKilledAtAnyWrite(t *testing.T) {
	for row, w := range workloads {
		for column, takesEffect := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, write took effect: %t", w.name, takesEffect), func(t *testing.T) {
				testkit.SampleRow(t, row)
				testkit.SampleCell(t, row/2, column, 2)
				s := serve(testkit.New(t), w)
				testkit.AtEveryWrite(t, 6, func(nth int) string {
					labels, image := testkit.Labels{"app": "web", "tier": fmt.Sprint("t", nth)}, fmt.Sprint("app:", nth+1)
					killedAt := killAt(s.Env, s.version(labels, image), nth, takesEffect)
					s.Converge(s.version(labels, image), recreating)
					s.wantEnd(labels, image)
					return killedAt
				})
			})
		}
	}
}

func TestTheOldGraphGoesBackFromAHandoverThatWasKilledAtAnyWrite(t *testing.T) {
	for row, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			testkit.SampleRow(t, row)
			s := serve(testkit.New(t), w)
			testkit.AtEveryWrite(t, 6, func(nth int) string {
				killedAt := killAt(s.Env, s.version(newLabels, "app:2"), nth, true)
				s.Converge(s.version(oldLabels, "app:1"), recreating)
				s.wantEnd(oldLabels, "app:1")
				return killedAt
			})
		})
	}
}

func TestADestroyLeavesNothingOfAHandoverThatWasKilledAtAnyWrite(t *testing.T) {
	for row, w := range workloads[:3] {
		t.Run(w.name, func(t *testing.T) {
			testkit.SampleRow(t, row)
			s := &served{Env: testkit.New(t), workload: w, port: hostPort()}
			testkit.AtEveryWrite(t, 6, func(nth int) string {
				s.Apply(s.version(oldLabels, "app:1"), defaults)
				killedAt := killAt(s.Env, s.version(newLabels, "app:2"), nth, true)
				s.Destroy(defaults)
				sandboxtest.Eventually(t, "no pod is left", func() (bool, string) { return len(s.List("v1", "Pod")) == 0, killedAt })
				s.WantNothingDetached()
				return killedAt
			})
		})
	}
}

func TestANewEngineFinishesAReplaceThatWasKilledAtAnyWriteAndRunsItsHooks(t *testing.T) {
	for _, takesEffect := range []bool{false, true} {
		t.Run(fmt.Sprint("write took effect: ", takesEffect), func(t *testing.T) {
			e := testkit.New(t)
			var log hookLog
			version := func(n int) *graph.Graph {
				config := frozen(fmt.Sprint(n))
				config.Data["tuned"] = "default"
				job := testkit.Job("once", fmt.Sprint("app:", n))
				job.Spec.TTLSecondsAfterFinished = new(int32(0))
				g := e.Graph(job)
				g.Add(config, graph.Ignore("/data/tuned")).With(log.on(hooks.AfterRecreate, hooks.BeforeCreate)...)
				return g
			}
			first := frozen("0")
			first.Data["tuned"] = "by hand"
			e.Create(first)
			e.Apply(version(0), engine.Options{Adopt: true})
			testkit.AtEveryWrite(t, 5, func(nth int) string {
				log.take()
				killedAt := killAt(e, version(nth), nth, takesEffect)
				e.Converge(version(nth), recreating)
				live := e.Live(first)
				if got := object.Strings(live, "data"); got["k"] != fmt.Sprint(nth) || got["tuned"] != "by hand" {
					t.Errorf("the data is %v", got)
				}
				if calls := log.take(); !strings.Contains(calls, "afterRecreate") || strings.Contains(calls, "beforeCreate") {
					t.Errorf("the hooks called were %q", calls)
				}
				return killedAt
			})
		})
	}
}
