package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
	"github.com/stateengine/stateengine/steps"
)

// outside is another system, which logs its calls.
type outside struct {
	calls, tokens []string
	failure       error
}

func (o *outside) wantCalls(t *testing.T, want ...string) {
	t.Helper()
	table.Equal(t, "the calls", o.calls, want)
	o.calls = nil
}

type account struct {
	Name string
	in   *outside
}

const accountsToken = "a-token-that-no-output-may-show"

func (a account) Ensure(_ context.Context, call steps.Call) (steps.Result, error) {
	a.in.calls, a.in.tokens = append(a.in.calls, fmt.Sprintf("ensure %s after %q", a.Name, call.Outputs["id"])), append(a.in.tokens, call.Change)
	return steps.Result{Outputs: map[string]string{"id": "id-" + a.Name}, SensitiveOutputs: map[string]string{"token": accountsToken}}, a.in.failure
}

func (a account) Finalize(_ context.Context, call steps.Call) (steps.Result, error) {
	a.in.calls = append(a.in.calls, "finalize "+call.Outputs["id"]+" with "+call.Outputs["token"])
	return steps.Result{}, nil
}

func reading(step *graph.Node, key string) graph.Option {
	return graph.Build(func(values graph.Values, cm *corev1.ConfigMap) (err error) {
		cm.Data["k"], err = values.Output(step, key)
		return err
	})
}

func TestAStepRunsOnceForEachChangeAndItsOutputsAreStored(t *testing.T) {
	e, system := testkit.New(t), &outside{}
	build := func(name string) *graph.Graph {
		g := e.Graph()
		source := g.Add(testkit.ConfigMap("name", name))
		step := g.Step("account", account{in: system}, graph.DependsOn(source), graph.Inputs(func(values graph.Values, a account) (account, error) {
			var live corev1.ConfigMap
			err := values.Live(source, &live)
			a.Name = live.Data["k"]
			return a, err
		}))
		g.Add(testkit.ConfigMap("id", ""), graph.DependsOn(step), reading(step, "id"))
		g.Add(testkit.ConfigMap("token", ""), graph.DependsOn(step), reading(step, "token"))
		return g
	}
	e.WantWords(e.Plan(build("a"), defaults).String(), "create account", resource.Unknown)
	e.Converge(build("a"), defaults)
	system.wantCalls(t, `ensure a after ""`)
	table.Equal(t, "the values", valueOf(e, "id")+" "+valueOf(e, "token"), "id-a "+accountsToken)

	e.Patch(testkit.ConfigMap("token", ""), `{"data":{"k":"drifted"}}`)
	if shown := e.Plan(build("a"), defaults).Text() + fmt.Sprint(e.Live(testkit.ConfigMap("stateengine.app", ""))); strings.Contains(shown, accountsToken) {
		t.Errorf("a sensitive output shows in: %s", shown)
	}

	system.failure = errors.New("it is down")
	_, err := e.Fail(build("b"), defaults, "account", "it is down")
	table.Equal(t, "the problem", engine.Problems(err)[0].Reason, "StepFailed")
	system.failure = nil
	e.Converge(build("b"), defaults)
	system.wantCalls(t, `ensure b after "id-a"`, `ensure b after "id-a"`)
	if tokens := system.tokens; tokens[0] == tokens[1] || tokens[1] != tokens[2] {
		t.Errorf("the tokens are %v", tokens)
	}

	_, err = e.Engine(defaults).Destroy(t.Context(), build("b"))
	e.Must(err)
	system.wantCalls(t, "finalize id-b with "+accountsToken)
	table.Equal(t, "what is left", len(e.List("v1", "Secret"))+len(e.List("v1", "ConfigMap")), 1) // That is kube-root-ca.crt.
}

func TestAStepIsFinalizedInReverseOrderOrStaysListed(t *testing.T) {
	e, system := testkit.New(t), &outside{}
	build := func(options ...graph.Option) *graph.Graph {
		g := e.Graph(testkit.ConfigMap("anchor", "v"))
		first := g.Step("first", account{"first", system}, options...)
		g.Step("second", account{"second", system}, graph.DependsOn(first)).With(options...)
		return g
	}
	finalized := []string{"finalize id-second with " + accountsToken, "finalize id-first with " + accountsToken}
	for _, off := range []graph.Option{graph.State(resource.Absent), graph.When(func(graph.Values) (bool, error) { return false, nil })} {
		e.Converge(build(), defaults)
		system.calls = nil
		e.Fail(build(off), engine.Options{NoDelete: true}, "--no-delete")
		e.Converge(build(off), defaults)
		system.wantCalls(t, finalized...)
	}

	e.Converge(build(), defaults)
	system.calls = nil
	for _, result := range []*engine.Result{e.Apply(e.Graph(testkit.ConfigMap("anchor", "v")), defaults), e.Destroy(defaults)} {
		left := testkit.ResultOf(t, result, "Step", "first")
		e.WantWords(fmt.Sprint(left.Action, left.Reason, left.Warnings), "keep", "Kept", "without being finalized")
	}
	e.Converge(build(graph.State(resource.Absent)), defaults)
	system.wantCalls(t, finalized...)
}

func TestWithoutItsInventoryAStepIsFinalizedOnlyAfterAnApply(t *testing.T) {
	e, system := testkit.New(t), &outside{}
	g := e.Graph()
	step := g.Step("account", account{"a", system})
	g.Add(testkit.ConfigMap("token", ""), graph.DependsOn(step), reading(step, "token"))
	e.Converge(g, defaults)
	system.wantCalls(t, `ensure a after ""`)
	e.Must(e.Client.Delete(t.Context(), e.Live(testkit.ConfigMap("stateengine.app", ""))))

	_, err := e.Engine(defaults).Destroy(t.Context(), g)
	e.Must(err)
	system.wantCalls(t)
	table.Equal(t, "the token", valueOf(e, "token"), accountsToken)

	e.Converge(g, defaults)
	_, err = e.Engine(defaults).Destroy(t.Context(), g)
	e.Must(err)
	system.wantCalls(t, `ensure a after ""`, "finalize id-a with "+accountsToken)
}

func TestAGeneratedValueStaysAndItsLossIsAnError(t *testing.T) {
	e := testkit.New(t)
	secret := testkit.Secret("db", "")
	build := func(user string, keys ...string) *graph.Graph {
		g := e.Graph()
		n := g.Add(testkit.Secret("db", user))
		for _, key := range keys {
			n.With(graph.Generate(key, nil))
		}
		return g
	}
	stored := func(key string) string { return object.String(e.Live(secret), "data", key) }
	e.WantWords(e.Plan(build("a", "password"), defaults).String(), "data.password: \""+resource.Unknown)
	e.Converge(build("a", "password"), defaults)
	first := stored("password")
	e.Converge(build("b", "password", "second"), defaults)
	if first == "" || stored("password") != first || stored("second") == "" || stored("second") == first {
		t.Errorf("the password was %q, and the data is %v", first, e.Live(secret).Object["data"])
	}

	e.Patch(secret, `{"data":{"second":null}}`)
	e.Fail(build("b", "password", "second"), defaults, `"second"`, "restore the Secret")
	e.Must(e.Client.Delete(t.Context(), e.Live(secret)))
	if _, err := e.Fail(build("b", "password"), engine.Options{AllowDataLoss: true}); !errors.Is(err, engine.ErrLost) {
		t.Errorf("got %v", err)
	}
	e.WantNoWrites()
	e.Converge(build("b", "password"), engine.Options{AllowDataLossOf: []string{"Secret/db"}})
}

func TestTheHooksOfAGroupGetItsLiveAndDesiredObjects(t *testing.T) {
	e := testkit.New(t)
	var seen []string
	build := func(value string) *graph.Graph {
		note := hooks.Func(func(_ context.Context, call hooks.Call) (hooks.Result, error) {
			from := "nothing"
			if live, exists := call.LiveMembers[0].(*corev1.ConfigMap); exists {
				from = live.Data["k"]
			}
			seen = append(seen, from+" to "+call.DesiredMembers[0].(*corev1.ConfigMap).Data["k"])
			return hooks.Result{}, nil
		})
		g := e.Graph()
		g.Add(testkit.ConfigMap("c", value), graph.In(g.Group("all", graph.On(hooks.BeforeChange, note), graph.On(hooks.AfterChange, note))))
		return g
	}
	e.Apply(build("1"), defaults)
	e.Apply(build("2"), defaults)
	table.Equal(t, "the calls", seen, []string{"nothing to 1", "1 to 1", "1 to 2", "2 to 2"})
}

func TestEventsBeginWithEachNodeAlsoWhenTheNamespaceIsNew(t *testing.T) {
	e := testkit.New(t)
	home := testkit.YAML(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+e.Namespace+"-home}}")
	g := graph.New("app", graph.Namespace(home.GetName()))
	g.Add(home)
	g.Add(testkit.ConfigMap("c", ""))
	var phases []engine.Phase
	e.Apply(g, engine.Options{OnEvent: func(event engine.Event) { phases = append(phases, event.Phase) }})
	table.Equal(t, "the first events", phases[:2], []engine.Phase{engine.Pending, engine.Pending})
}
