package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// Package operator tests Reconcile under a manager. These are the cases that need no cache.

// reconcile makes passes until one is done, each with a new graph.
func reconcile(e *testkit.Env, opts engine.Options, build func() *graph.Graph) {
	e.T.Helper()
	eng := e.Engine(opts)
	sandboxtest.Eventually(e.T, "a pass is done", func() (bool, string) {
		result, err := eng.Reconcile(e.T.Context(), build())
		e.Must(err)
		return result.Done, fmt.Sprint(result.Nodes)
	})
}

// owned returns an empty graph that belongs to the ConfigMap "owner".
func owned(e *testkit.Env) *graph.Graph {
	if e.Live(testkit.ConfigMap("owner", "")) == nil {
		e.Create(testkit.ConfigMap("owner", "v"))
	}
	return graph.New("app", graph.Owner(e.Live(testkit.ConfigMap("owner", ""))))
}

func TestARecreatedJobThatDeletesItselfRunsOnce(t *testing.T) {
	e := testkit.New(t)
	version := func(image string) func() *graph.Graph {
		job := testkit.Job("once", image)
		job.Spec.TTLSecondsAfterFinished = new(int32(0))
		return func() *graph.Graph { return e.Graph(job) }
	}
	eng := e.Engine(recreating)
	pass := func(image string) *engine.Result {
		result, err := eng.Reconcile(t.Context(), version(image)())
		e.Must(err)
		return result
	}
	pass("never-ready")
	sandboxtest.Eventually(t, "the Job is replaced", func() (bool, string) {
		pass("app")
		live := e.Live(testkit.Job("once", ""))
		return live != nil && strings.Contains(fmt.Sprint(object.Template(live)), "image:app"), ""
	})
	sandboxtest.Eventually(t, "it has finished unseen", func() (bool, string) {
		live := e.Live(testkit.Job("once", ""))
		return live == nil || object.Terminating(live), ""
	})
	e.Requests.Reset()
	reconcile(e, recreating, version("app"))
	for _, write := range e.Requests.Writes() {
		if strings.Contains(write.Path, "/jobs/") && strings.Contains(write.Query, "force") {
			t.Fatalf("it was created again: %v", e.Requests.Writes())
		}
	}
}

func TestALostObjectIsPutBackBesideARefusedChange(t *testing.T) {
	e := testkit.New(t)
	version := func(replicas int32) *graph.Graph {
		return e.Graph(testkit.Service("web", oldLabels), testkit.Deployment("web", oldLabels, "app", replicas))
	}
	reconcile(e, defaults, func() *graph.Graph { return version(0) })
	e.Must(e.Client.Delete(t.Context(), e.Live(testkit.Service("web", nil))))
	if _, err := e.Engine(defaults).Reconcile(t.Context(), version(-1)); err == nil || e.Live(testkit.Service("web", nil)) == nil {
		t.Errorf("got %v, and the Service %v", err, e.Live(testkit.Service("web", nil)))
	}
}

func TestAMemberThatTurnsToExistsLosesItsOwnerReference(t *testing.T) {
	e := testkit.New(t)
	for _, state := range []resource.State{resource.Present, resource.Exists} {
		reconcile(e, defaults, func() *graph.Graph {
			g := owned(e)
			g.Add(frozen("1"), graph.State(state))
			return g
		})
		if refs := e.Live(frozen("")).GetOwnerReferences(); (len(refs) == 1) != (state == resource.Present) {
			t.Errorf("as %s it has the references %v", state, refs)
		}
	}
}

func TestATeardownWithNoInventoryStillRemovesMembersElsewhere(t *testing.T) {
	e := testkit.New(t)
	outside := testkit.ConfigMap("outside", "v")
	outside.Namespace = sandboxtest.Namespace(t, e.Client)
	theirs := &corev1.ConfigMap{ObjectMeta: *outside.ObjectMeta.DeepCopy()}
	theirs.Name = "theirs"
	e.Create(theirs)
	build := func() *graph.Graph {
		g := owned(e)
		g.Add(outside)
		g.Add(theirs, graph.State(resource.CreateOnly))
		return g
	}
	reconcile(e, defaults, build)
	for _, name := range []string{"stateengine.app", "owner"} {
		e.Must(e.Client.Delete(t.Context(), e.Live(testkit.ConfigMap(name, ""))))
	}
	if reconcile(e, defaults, build); e.Live(outside) != nil || e.Live(theirs) == nil || valueOf(e, "owner") != "missing" {
		t.Errorf("left are %v, %v and the owner %q", e.Live(outside), e.Live(theirs), valueOf(e, "owner"))
	}
}

func TestAnOwnerLeavesAnotherGraphOfItsNameAlone(t *testing.T) {
	for first, setting := range map[string]func(*testkit.Env) graph.Setting{
		"a graph with no owner": func(e *testkit.Env) graph.Setting { return graph.Namespace(e.Namespace) },
		"/first": func(e *testkit.Env) graph.Setting {
			e.Create(testkit.ConfigMap("first", "v"))
			return graph.Owner(e.Live(testkit.ConfigMap("first", "")))
		},
	} {
		t.Run(first, func(t *testing.T) {
			e := testkit.New(t)
			theirs := graph.New("app", setting(e))
			theirs.Add(testkit.ConfigMap("theirs", "v"))
			e.Apply(theirs, defaults)
			build := func() *graph.Graph {
				g := owned(e)
				g.Add(testkit.ConfigMap("ours", "v"))
				return g
			}
			if _, err := e.Engine(defaults).Reconcile(t.Context(), build()); !errors.Is(err, engine.ErrNotOwned) || !strings.Contains(err.Error(), first) {
				t.Errorf("got %v", err)
			}
			e.Must(e.Client.Delete(t.Context(), e.Live(testkit.ConfigMap("owner", ""))))
			reconcile(e, engine.Options{Adopt: true}, build)
			for name, want := range map[string]string{"theirs": "v", "ours": "missing", "owner": "missing"} {
				if got := valueOf(e, name); got != want {
					t.Errorf("%s is %q, want %q", name, got, want)
				}
			}
			e.Requests.Reset()
			e.Apply(theirs, defaults)
			e.WantNoWrites()
		})
	}
}

func TestAnOwnerAdoptsAGraphThatHadNone(t *testing.T) {
	e := testkit.New(t)
	before := graph.New("app", graph.Namespace(e.Namespace))
	before.Add(testkit.ConfigMap("member", "v"))
	e.Apply(before, defaults)
	for _, opts := range []engine.Options{{Adopt: true}, defaults} {
		reconcile(e, opts, func() *graph.Graph {
			g := owned(e)
			g.Add(testkit.ConfigMap("member", "v"))
			return g
		})
	}
	if refs := e.Live(testkit.ConfigMap("member", "")).GetOwnerReferences(); len(refs) != 1 || refs[0].Name != "owner" {
		t.Errorf("the member has the references %v", refs)
	}
	e.Fail(before, defaults, "give this graph another name")
}

func TestAnOperatorsGraphIsDestroyedByNameOnlyOnceItsOwnerIsGoing(t *testing.T) {
	e := testkit.New(t)
	reconcile(e, defaults, func() *graph.Graph {
		g := owned(e)
		g.Add(testkit.ConfigMap("member", "v"))
		return g
	})
	eng := e.Engine(defaults)
	_, planErr := eng.PlanDestroy(t.Context(), e.Graph())
	_, err := eng.Destroy(t.Context(), e.Graph())
	for _, err := range []error{planErr, err} {
		e.WantWords(fmt.Sprint(err), "/owner, which still exists")
	}
	status, err := eng.Status(t.Context(), e.Graph())
	if e.Must(err); len(status.Nodes) != 1 || valueOf(e, "member") != "v" {
		t.Errorf("the status is %+v, and the member %q", status, valueOf(e, "member"))
	}
	e.Must(e.Client.Delete(t.Context(), e.Live(testkit.ConfigMap("owner", ""))))
	if e.Destroy(defaults); valueOf(e, "member") != "missing" {
		t.Error("the member is still there")
	}
}

func TestPassesReportEachWriteOnce(t *testing.T) {
	e := testkit.New(t)
	eng := e.Engine(engine.Options{Recreate: true, AllowEmpty: true})
	actions := map[engine.Action]int{}
	pass := func(objects ...client.Object) bool {
		result, err := eng.Reconcile(t.Context(), e.Graph(objects...))
		e.Must(err)
		for _, n := range result.Nodes {
			actions[n.Action]++
		}
		return result.Done
	}
	pass(frozen("1"))
	for _, next := range [][]client.Object{{frozen("2")}, nil} {
		// The finalizer makes the deletion last for several passes.
		e.Patch(frozen(""), `{"metadata":{"finalizers":["example.com/slow"]}}`)
		for range 3 {
			pass(next...)
		}
		e.Patch(frozen(""), `{"metadata":{"finalizers":null}}`)
		sandboxtest.Eventually(t, "a pass is done", func() (bool, string) { return pass(next...), "" })
	}
	if actions[engine.Recreate] != 1 || actions[engine.Delete] != 1 {
		t.Errorf("reported %v", actions)
	}
}
