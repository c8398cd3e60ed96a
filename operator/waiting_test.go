package operator_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/operator"
)

// explainedAfter is a little more than the time after which the engine looks, once, for the cause of a wait.
const explainedAfter = 4200 * time.Millisecond

// held is an app that a teardown comes to only once the ConfigMap "held" is gone.
func (r *rig) held(g *graph.Graph) {
	web := g.Add(r.deployment("web:1", "blue", "config"))
	g.Add(r.configMap("config", "a"))
	g.Add(r.service("blue"))
	g.Add(r.configMap("held", "a"), graph.ID("held"), graph.DependsOn(web))
}

// holdTeardown deletes the owner, and makes passes until they wait for someone's finalizer on the ConfigMap "held".
func (r *rig) holdTeardown(e *operator.Engine, add nodes) {
	r.Helper()
	r.converge(e, add)
	r.patch(r.configMap("held", ""), `{"metadata":{"finalizers":["example.com/hold"]}}`)
	r.check(r.admin.Delete(r.Context(), r.owner))
	r.until(e, add, "the wait", func(result *engine.Result, _ error) bool {
		return strings.Contains(outcome(result), "example.com/hold") && !result.Changed()
	})
}

// quiet makes passes until one sends no request, and returns its result.
func (r *rig) quiet(e *operator.Engine, add nodes) *engine.Result {
	r.Helper()
	return r.until(e, add, "a pass with no request", func(_ *engine.Result, err error) bool { return len(r.sent()) == 0 && err == nil })
}

func (r *rig) release() {
	r.Helper()
	r.patch(r.configMap("held", ""), `{"metadata":{"finalizers":null}}`)
}

func (r *rig) finishTeardown(e *operator.Engine, add nodes) {
	r.Helper()
	r.converge(e, add)
	if r.has(r.owner) {
		r.Error("the owner is still there")
	}
}

func TestAWaitingTeardownSendsNoRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	e := r.newEngine(cache.Options{}, engine.Options{})
	r.holdTeardown(e, r.held)
	time.Sleep(explainedAfter)
	r.quiet(e, r.held)
	var result *engine.Result
	for range 20 {
		var err error
		if result, err = r.pass(e, r.held); err != nil || result.Done || result.Requeue.RequeueAfter <= 0 {
			t.Fatalf("%+v, %v", result, err)
		}
	}
	if sent := r.sent(); len(sent) > 0 {
		t.Errorf("waiting passes sent %v", sent)
	}
	visited, err := r.restarting(r.held)
	r.check(err)
	table.Equal(t, "the result", outcome(result), outcome(visited))
	// Without the change in the cache, the engine would not look again within the test's patience.
	r.release()
	r.finishTeardown(e, r.held)
}

func TestAWaitingTeardownEndsWhateverTheCache(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*rig) *operator.Engine{
		"stuck": func(r *rig) *operator.Engine { e, _ := r.freeze(r.held); return e },
		"filtered": func(r *rig) *operator.Engine {
			return r.newEngine(cache.Options{DefaultLabelSelector: labels.Set{"no": "such"}.AsSelector()}, engine.Options{})
		},
	}
	for name, newEngine := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			t.Parallel()
			r := newRig(t)
			e := newEngine(r)
			r.holdTeardown(e, r.held)
			for range 3 {
				_, err := r.pass(e, r.held)
				r.check(err)
			}
			r.release()
			result, err := r.pass(e, r.held)
			if r.check(err); phaseOf(result, "held") == engine.Waiting {
				t.Errorf("the next pass still waits: %s", outcome(result))
			}
			r.finishTeardown(e, r.held)
		})
	}
}

func TestAWaitingTeardownStillTimesOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	e := r.newEngine(cache.Options{}, engine.Options{})
	add := func(g *graph.Graph) { g.Add(r.configMap("held", "a"), graph.ID("held"), graph.Timeout(2*time.Second)) }
	r.holdTeardown(e, add)
	r.until(e, add, "the timeout", func(result *engine.Result, _ error) bool { return phaseOf(result, "held") == engine.Stalled })
	table.Equal(t, "the phase", phaseOf(r.quiet(e, add), "held"), engine.Stalled)
}

// backingUp has a delete hook that asks to be called again after retryAfter, and passes then.
func (r *rig) backingUp(retryAfter time.Duration) nodes {
	var first time.Time
	return func(g *graph.Graph) {
		g.Add(r.configMap("a", "a"), graph.On(hooks.BeforeDelete, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
			if first.IsZero() {
				first = time.Now()
			}
			if time.Since(first) < retryAfter {
				return hooks.Result{NotYet: "backing up", RetryAfter: retryAfter}, nil
			}
			return hooks.Result{}, nil
		})))
	}
}

func TestAWaitingDeleteHookCostsNoRequest(t *testing.T) {
	t.Parallel()
	const retryAfter = 3 * time.Minute
	r := newRig(t)
	e, add := r.newEngine(cache.Options{}, engine.Options{}), r.backingUp(retryAfter)
	r.settle(e, add)
	r.check(r.admin.Delete(t.Context(), r.owner))
	if result := r.quiet(e, add); result.Done || result.Requeue.RequeueAfter <= 0 || result.Requeue.RequeueAfter >= retryAfter {
		t.Errorf("while the hook waits: %+v", result)
	}
}

func TestAWaitingDeleteHookIsCalledWhenItHasAskedToBe(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	e, add := r.newEngine(cache.Options{}, engine.Options{}), r.backingUp(3*time.Second)
	r.settle(e, add)
	r.check(r.admin.Delete(t.Context(), r.owner))
	r.finishTeardown(e, add)
}

// failing fails each PATCH whose path and body have these texts.
type failing struct {
	path, body string
	next       http.RoundTripper
}

func (f failing) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPatch && strings.Contains(request.URL.Path, f.path) {
		body, _ := request.GetBody()
		if text, _ := io.ReadAll(body); strings.Contains(string(text), f.body) {
			return nil, errors.New("the request was lost")
		}
	}
	return f.next.RoundTrip(request)
}

func TestARestartAtTheEndOfATeardownRunsNothingAgain(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"finalizers", "torn-down"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			var calls []string
			note := hooks.Func(func(_ context.Context, call hooks.Call) (hooks.Result, error) {
				calls = append(calls, string(call.Point))
				return hooks.Result{}, nil
			})
			add := func(g *graph.Graph) {
				g.Add(r.configMap("a", "a"), graph.DependsOn(g.Step("step", record{"a", &calls})), graph.On(hooks.BeforeDelete, note), graph.On(hooks.AfterDelete, note))
			}
			r.restartUntil(add)
			r.check(r.admin.Delete(t.Context(), r.owner))

			config := rest.CopyConfig(r.config)
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return failing{"/serviceaccounts/", lost, next} })
			e, err := engine.New(sandboxtest.Client(t, config), engine.Options{})
			r.check(err)
			r.has(r.owner)
			before := r.owner.DeepCopy()
			sandboxtest.Eventually(t, "the lost request", func() (bool, string) {
				g := graph.New("app", graph.Owner(r.owner))
				add(g)
				_, err := e.Reconcile(t.Context(), g)
				return err != nil && strings.Contains(err.Error(), "the request was lost"), fmt.Sprint(err)
			})
			table.Equal(t, "the inventory is there", r.has(r.configMap("stateengine.app", "")), lost == "torn-down")

			// The new engine's first owner is from a cache that lags.
			e, err = engine.New(r.admin, engine.Options{})
			r.check(err)
			g := graph.New("app", graph.Owner(before))
			add(g)
			_, err = e.Reconcile(t.Context(), g)
			r.check(err)
			table.Equal(t, "the owner is there", r.has(r.owner), false)
			table.Equal(t, "the calls", calls, []string{"ensure a", "beforeDelete", "afterDelete", "finalize"})
		})
	}
}

func TestTheWarningsOfATeardownAreLogged(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	e := r.newEngine(cache.Options{}, engine.Options{})
	r.converge(e, func(g *graph.Graph) { g.Step("forgotten", record{"a", new([]string)}) })
	r.check(r.admin.Delete(t.Context(), r.owner))
	r.has(r.owner)
	var log strings.Builder
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{}))
	g := graph.New("app", graph.Owner(r.owner))
	g.Add(r.configMap("", "no name"))
	_, err := e.Reconcile(ctx, g)
	r.check(err)
	for _, want := range []string{"the graph is invalid", "without being finalized", `"node"="forgotten"`} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q: %s", want, &log)
		}
	}
}
