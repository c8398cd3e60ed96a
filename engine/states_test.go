package engine_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// single returns a graph of obj and a bystander, so that it is not empty without obj.
func single(e *testkit.Env, obj client.Object, options ...graph.Option) *graph.Graph {
	g := e.Graph(testkit.ConfigMap("bystander", "v"))
	if obj != nil {
		g.Add(obj, options...)
	}
	return g
}

// valueOf returns the value of a ConfigMap, or "missing".
func valueOf(e *testkit.Env, name string) string {
	if live := e.Live(testkit.ConfigMap(name, "")); live != nil {
		return object.String(live, "data", "k")
	}
	return "missing"
}

// expect checks that the plan and the apply both take an action on the ConfigMap "x", and its value then.
func expect(e *testkit.Env, g *graph.Graph, action engine.Action, value string) {
	e.T.Helper()
	if got := testkit.ChangeOf(e.T, e.Plan(g, defaults), "ConfigMap", "x"); got.Action != action {
		e.T.Errorf("planned %+v, want %s", got, action)
	}
	if got := testkit.ResultOf(e.T, e.Converge(g, defaults), "ConfigMap", "x"); got.Action != action {
		e.T.Errorf("did %+v, want %s", got, action)
	}
	if got := valueOf(e, "x"); got != value {
		e.T.Errorf("the value is %q, want %q", got, value)
	}
}

func frozen(value string) *corev1.ConfigMap {
	cm := testkit.ConfigMap("x", value)
	cm.Immutable = new(true)
	return cm
}

func TestEachStateWhenMissingThereAndLeaving(t *testing.T) {
	for _, c := range []struct {
		state              resource.State
		onChange           engine.Action
		changed, afterward string
	}{
		{resource.Present, engine.Update, "2", "missing"},
		{resource.RecreateAware, engine.Update, "2", "missing"},
		{resource.CreateOnly, engine.None, "1", "missing"},
		{resource.Exists, engine.None, "1", "1"},
	} {
		for _, leaving := range []string{"pruned", "destroyed"} {
			t.Run(string(c.state)+" "+leaving, func(t *testing.T) {
				e := testkit.New(t)
				expect(e, single(e, testkit.ConfigMap("x", "1"), graph.State(c.state)), engine.Create, "1")
				uid := e.UID(frozen(""))
				expect(e, single(e, testkit.ConfigMap("x", "2"), graph.State(c.state)), c.onChange, c.changed)
				if e.UID(frozen("")) != uid {
					t.Error("the object was replaced")
				}
				if claimed := object.Label(e.Live(frozen("")), object.PartOfLabel) != ""; claimed == (c.state == resource.Exists) {
					t.Errorf("claimed is %t", claimed)
				}
				if leaving == "pruned" {
					e.Converge(single(e, nil), defaults)
				} else {
					e.Destroy(defaults)
				}
				if got := valueOf(e, "x"); got != c.afterward {
					t.Errorf("the value is %q, want %q", got, c.afterward)
				}
			})
		}
	}
}

func TestPresentRefusesAnImmutableChangeAndNamesTheWayOut(t *testing.T) {
	e := testkit.New(t)
	e.Apply(single(e, frozen("1")), defaults)
	_, err := e.Fail(single(e, frozen("2")), defaults, "data", "recreate-aware", "--recreate")
	if !errors.Is(err, engine.ErrImmutable) || valueOf(e, "x") != "1" {
		t.Errorf("got %v, and the value %q", err, valueOf(e, "x"))
	}
	e.WantNoWrites()
}

func TestRecreateAwareRecreatesOnAnImmutableChange(t *testing.T) {
	e := testkit.New(t)
	e.Apply(single(e, frozen("1")), defaults)
	expect(e, single(e, frozen("2"), graph.State(resource.RecreateAware)), engine.Recreate, "2")
}

func TestRecreateOnChangeRecreatesForAChangeButNotForDrift(t *testing.T) {
	e := testkit.New(t)
	with := func(value string) *graph.Graph {
		return single(e, testkit.ConfigMap("x", value), graph.State(resource.RecreateAware), graph.RecreateOnChange())
	}
	e.Apply(with("1"), defaults)
	expect(e, with("2"), engine.Recreate, "2")
	e.Patch(frozen(""), `{"data":{"k":"drift"}}`)
	expect(e, with("2"), engine.Update, "2")
}

func TestCreateOnlyAndExistsLeaveAForeignObjectAlone(t *testing.T) {
	for _, state := range []resource.State{resource.CreateOnly, resource.Exists} {
		t.Run(string(state), func(t *testing.T) {
			e := testkit.New(t)
			e.Create(testkit.ConfigMap("x", "theirs"))
			version := e.Live(frozen("")).GetResourceVersion()
			expect(e, single(e, testkit.ConfigMap("x", "ours"), graph.State(state)), engine.None, "theirs")
			e.Converge(single(e, nil), defaults)
			e.Destroy(defaults)
			if live := e.Live(frozen("")); live == nil || live.GetResourceVersion() != version {
				t.Errorf("the object was touched: %v", live)
			}
		})
	}
}

func TestAReferenceIsWaitedForAndHoldsItsDependents(t *testing.T) {
	e := testkit.New(t)
	g := e.Graph()
	g.Add(testkit.ConfigMap("next", "v"), graph.DependsOn(g.AddRef(testkit.ConfigMap("x", ""), graph.ID("ref"))))
	created := false
	e.Apply(g, engine.Options{OnEvent: func(event engine.Event) {
		if event.Node == "ref" && event.Phase == engine.Waiting && !created {
			if created = true; valueOf(e, "next") != "missing" {
				t.Error("the dependent did not wait")
			}
			e.Create(testkit.ConfigMap("x", "theirs"))
		}
	}})
	if valueOf(e, "x") != "theirs" || valueOf(e, "next") != "v" {
		t.Errorf("got %q and %q", valueOf(e, "x"), valueOf(e, "next"))
	}
}

func TestAbsentDeletesAndWaitsUntilGone(t *testing.T) {
	e := testkit.New(t)
	g := single(e, testkit.ConfigMap("x", ""), graph.State(resource.Absent))
	g.AddRef(testkit.YAML(t, "{apiVersion: unserved.example.com/v1, kind: Thing, metadata: {name: t}}"), graph.State(resource.Absent))
	expect(e, g, engine.None, "missing")
	e.Create(testkit.ConfigMap("x", "old"))
	expect(e, g, engine.Delete, "missing")

	e.Create(testkit.ConfigMap("x", "old"))
	e.Patch(frozen(""), `{"metadata":{"finalizers":["example.com/hold"]}}`)
	e.Apply(g, engine.Options{OnEvent: func(event engine.Event) {
		if event.Phase == engine.Waiting && strings.Contains(event.Message, "example.com/hold") {
			e.Patch(frozen(""), `{"metadata":{"finalizers":null}}`)
		}
	}})
	if got := valueOf(e, "x"); got != "missing" {
		t.Errorf("the value is %q", got)
	}
}
