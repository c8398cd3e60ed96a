package operator_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
	"github.com/stateengine/stateengine/steps"
)

// orphan deletes the owner with orphan propagation, and waits for the garbage collector.
func (r *rig) orphan() {
	r.Helper()
	owner := r.owner.DeepCopy()
	r.check(r.admin.Delete(r.Context(), owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	r.eventually("the garbage collector is done", func() bool { return r.has(owner) && len(owner.Finalizers) == 1 })
}

func TestDetachedPodsStayIfTheirWorkloadWouldHave(t *testing.T) {
	for _, kept := range []bool{false, true} {
		t.Run(fmt.Sprint("kept, not orphaned: ", kept), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			version := func(track string) nodes {
				return func(g *graph.Graph) {
					g.Add(r.service(track))
					g.Step("login", credential{new([]string)}) // It keeps the inventory through an orphaning.
					if n := g.Add(r.deployment("app:1", track), graph.State(resource.RecreateAware)); kept {
						n.With(graph.Keep())
					}
				}
			}
			r.restartUntil(version("old"))
			before := len(r.pods(client.MatchingLabels{"track": "old"}))
			_, err := r.restarting(version("new"))
			r.check(err)
			r.eventually("the old Deployment is gone", func() bool { return !r.has(r.deployment("", "")) })
			if kept {
				r.check(r.admin.Delete(t.Context(), r.owner))
			} else {
				r.orphan()
			}
			r.restartUntil(version("new"), func() bool { return !r.has(r.owner) })
			if after := len(r.pods(client.MatchingLabels{"track": "old"})); after != before || before == 0 {
				t.Errorf("%d of %d old pods are left", after, before)
			}
			if !kept {
				r.owner.ObjectMeta = r.named(r.owner.Name)
				r.check(r.admin.Create(t.Context(), r.owner))
				r.restartUntil(version("new"))
				table.Equal(t, "the old pods under a new owner", len(r.pods(client.MatchingLabels{"track": "old"})), 0)
			}
		})
	}
}

func TestAPassThatIsUnderWayDoesNotUndoAnOrphaning(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	orphaning := hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		r.orphan()
		return hooks.Result{}, nil
	})
	version := func(value string) nodes {
		return func(g *graph.Graph) { g.Add(r.configMap("config", value), graph.On(hooks.BeforeUpdate, orphaning)) }
	}
	r.restartUntil(version("a"))
	r.restartUntil(version("b"), func() bool { return !r.has(r.owner) })
	if live := r.configMap("config", ""); !r.has(live) || len(live.OwnerReferences) > 0 {
		t.Errorf("the member is gone, or has the owners %v", live.OwnerReferences)
	}
}

// credential is a step with a sensitive output, which logs the outputs that Finalize gets.
type credential struct{ finalized *[]string }

func (credential) Ensure(context.Context, steps.Call) (steps.Result, error) {
	return steps.Result{SensitiveOutputs: map[string]string{"token": "a-long-token"}}, nil
}

func (c credential) Finalize(_ context.Context, call steps.Call) (steps.Result, error) {
	*c.finalized = append(*c.finalized, call.Outputs["token"])
	return steps.Result{}, nil
}

func TestAnAfterDeleteHookRunsBeforeItsObjectIsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var calls []string
	tokens, asked, mayEnd := map[string]bool{}, false, false
	note := hooks.Func(func(_ context.Context, call hooks.Call) (hooks.Result, error) {
		if call.Point == hooks.AfterDelete && !mayEnd {
			asked = true
			return hooks.Result{NotYet: "cleaning up"}, nil
		}
		calls, tokens[call.Change] = append(calls, fmt.Sprint(call.Point, " ", call.Live != nil)), true
		return hooks.Result{}, nil
	})
	version := func(state resource.State) nodes {
		return func(g *graph.Graph) {
			g.Add(r.configMap("a", "a"), graph.State(state), graph.On(hooks.AfterDelete, note), graph.On(hooks.AfterCreate, note))
		}
	}
	r.restartUntil(version(resource.Present))
	r.restartUntil(version(resource.Absent), func() bool { return asked })
	mayEnd = true
	r.restartUntil(version(resource.Present))
	table.Equal(t, "the calls", calls, []string{"afterCreate true", "afterDelete false", "afterCreate true"})
	table.Equal(t, "the tokens", len(tokens), 3)
}

func TestASecondDeleteTurnsATeardownIntoAnOrphaning(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var finalized []string
	asked, mayEnd := false, false
	backup := hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		if asked = true; !mayEnd {
			return hooks.Result{NotYet: "backing up"}, nil
		}
		return hooks.Result{}, nil
	})
	add := func(g *graph.Graph) {
		g.Add(r.configMap("a", "a"), graph.DependsOn(g.Step("login", credential{&finalized})), graph.On(hooks.BeforeDelete, backup))
	}
	r.restartUntil(add)
	r.check(r.admin.Delete(t.Context(), r.owner))
	r.restartUntil(add, func() bool { return asked })
	r.orphan()
	mayEnd = true
	r.restartUntil(add, func() bool { return !r.has(r.owner) })
	if live := r.configMap("a", ""); !r.has(live) || len(live.OwnerReferences) > 0 {
		t.Errorf("the member is gone, or has the owners %v", live.OwnerReferences)
	}
	table.Equal(t, "the steps that were finalized", len(finalized), 0)

	r.owner.ObjectMeta = r.named(r.owner.Name)
	r.check(r.admin.Create(t.Context(), r.owner))
	r.restartUntil(add)
	table.Equal(t, "the member under a new owner", r.value("a"), "a")
}

// counter is a step that counts how often it has been made.
type counter struct{ made *int }

func (c counter) Ensure(_ context.Context, call steps.Call) (steps.Result, error) {
	if call.Outputs["id"] == "" {
		*c.made++
	}
	return steps.Result{Outputs: map[string]string{"id": "1"}}, nil
}

func (counter) Finalize(context.Context, steps.Call) (steps.Result, error) {
	return steps.Result{}, nil
}

func TestAStepThatIsHeldBackIsNotBlamedForItsOutputs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := r.restarting(func(g *graph.Graph) {
		registered := g.Step("register", counter{new(int)})
		settings := g.Add(r.configMap("settings", ""), graph.DependsOn(registered), graph.Build(func(values graph.Values, c *corev1.ConfigMap) (err error) {
			c.Data["id"], err = values.Output(registered, "id")
			return err
		}))
		invalid := g.Add(r.configMap("invalid", ""), graph.Build(func(graph.Values, *corev1.ConfigMap) error { return errors.New("no good") }))
		g.Add(r.configMap("both", ""), graph.DependsOn(settings, invalid))
	})
	if problems := engine.Problems(err); len(problems) != 1 || !strings.Contains(err.Error(), "no good") {
		t.Errorf("want only the failure of the invalid node, got %v", err)
	}
}

func TestFinalizeIsNeverRepeatedWithoutItsSensitiveOutputs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var finalized []string
	add := func(g *graph.Graph) { g.Step("login", credential{&finalized}) }
	r.restartUntil(add)
	r.check(r.admin.Delete(t.Context(), r.owner))

	// The operator dies as soon as the step's Secret is deleted.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config := rest.CopyConfig(r.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(request *http.Request) (*http.Response, error) {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			if request.Method == http.MethodDelete && strings.Contains(request.URL.Path, "/secrets/") {
				defer cancel()
			}
			return next.RoundTrip(request)
		})
	})
	e, err := engine.New(sandboxtest.Client(t, config), engine.Options{})
	r.check(err)
	r.has(r.owner)
	g := graph.New("app", graph.Owner(r.owner))
	add(g)
	if _, err := e.Reconcile(ctx, g); err == nil || ctx.Err() == nil {
		t.Fatalf("the pass was not interrupted: %v", err)
	}
	r.restartUntil(add, func() bool { return !r.has(r.owner) })
	table.Equal(t, "the tokens that Finalize got", finalized, []string{"a-long-token"})
}

// unyielding is a step whose Finalize fails.
type unyielding struct{ credential }

func (unyielding) Finalize(context.Context, steps.Call) (steps.Result, error) {
	return steps.Result{}, errors.New("the other system refuses")
}

func TestAStepThatIsNoLongerKeptStaysListedUntilItIsFinalized(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var finalized []string
	with := func(add nodes) nodes {
		return func(g *graph.Graph) {
			g.Add(r.configMap("a", "a"))
			add(g)
		}
	}
	r.restartUntil(with(func(g *graph.Graph) { g.Step("login", unyielding{}, graph.Keep()) }))
	if _, err := r.restarting(with(func(g *graph.Graph) { g.Step("login", unyielding{}, graph.State(resource.Absent)) })); err == nil {
		t.Fatal("Finalize has succeeded")
	}
	_, err := r.restarting(with(func(*graph.Graph) {}))
	r.check(err)
	r.restartUntil(with(func(g *graph.Graph) { g.Step("login", credential{&finalized}, graph.State(resource.Absent)) }))
	table.Equal(t, "the tokens that Finalize got", finalized, []string{"a-long-token"})
}
