package compat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/fixture"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/steps"
)

// registration is a step that logs its calls.
type registration struct {
	Name  string
	calls *[]string
}

func (r registration) Ensure(context.Context, steps.Call) (steps.Result, error) {
	*r.calls = append(*r.calls, "ensure")
	return steps.Result{Outputs: map[string]string{"id": "7"}, SensitiveOutputs: map[string]string{"token": "not-a-real-token"}}, nil
}

func (r registration) Finalize(context.Context, steps.Call) (steps.Result, error) {
	*r.calls = append(*r.calls, "finalize")
	return steps.Result{}, nil
}

// createOwner creates the ConfigMap that stands for a custom resource.
func createOwner(e *testkit.Env) *corev1.ConfigMap {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner", Namespace: e.Namespace}}
	e.Must(e.Client.Create(e.T.Context(), owner))
	return owner
}

// reconcile makes passes over the graph that build fills, until it is done or its owner is gone.
func reconcile(e *testkit.Env, owner *corev1.ConfigMap, build func(*graph.Graph)) {
	e.T.Helper()
	eng := e.Engine(engine.Options{})
	sandboxtest.Eventually(e.T, "the graph is done", func() (bool, string) {
		if err := e.Client.Get(e.T.Context(), client.ObjectKeyFromObject(owner), owner); err != nil {
			e.Must(client.IgnoreNotFound(err))
			return true, ""
		}
		g := graph.New("app", graph.Owner(owner))
		build(g)
		result, err := eng.Reconcile(e.T.Context(), g)
		return err == nil && result.Done, fmt.Sprint(err, result.Nodes)
	})
}

// operatorRecords returns the fixture's inventory, Secret and marker, for an owner.
func operatorRecords(e *testkit.Env, owner *corev1.ConfigMap) (all []*unstructured.Unstructured) {
	text, err := os.ReadFile("testdata/format1-operator.yaml")
	e.Must(err)
	for document := range strings.SplitSeq(strings.ReplaceAll(string(text), "OWNER-UID", string(owner.UID)), "---\n") {
		all = append(all, testkit.YAML(e.T, document))
	}
	return all
}

func TestTheRecordsOfAnOperatorsStepAreWrittenAndReadAsFormat1(t *testing.T) {
	t.Parallel()
	// The fixture names its namespace, so it needs a cluster of its own.
	e := testkit.On(t, sandboxtest.Fresh(t).Config())
	e.Namespace = "shop"
	e.Must(e.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}}))
	var calls []string
	register := func(g *graph.Graph) *graph.Node { return g.Step("register", registration{"shop", &calls}) }
	onlyTheStep := func(g *graph.Graph) { register(g) }

	owner := createOwner(e)
	reconcile(e, owner, onlyTheStep)
	for _, stored := range operatorRecords(e, owner)[1:] {
		written := e.Live(stored)
		if written == nil {
			t.Fatalf("%s was not written", stored.GetName())
		}
		for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "managedFields"} {
			unstructured.RemoveNestedField(written.Object, "metadata", field)
		}
		fixture.WantSame(t, written, stored)
	}
	e.Must(e.Client.Delete(t.Context(), owner))
	reconcile(e, owner, onlyTheStep)
	table.Equal(t, "the calls for an owner that is created and deleted", calls, []string{"ensure", "finalize"})
	sandboxtest.Eventually(t, "the records are gone", func() (bool, string) {
		return !slices.ContainsFunc(operatorRecords(e, owner), func(u *unstructured.Unstructured) bool { return e.Live(u) != nil }), ""
	})

	calls, owner = nil, createOwner(e)
	for _, stored := range operatorRecords(e, owner) {
		e.Create(stored)
	}
	withOutputs := func(g *graph.Graph) {
		step := register(g)
		// A kept object has no owner reference, so only the marker shows how the owner is deleted.
		g.Add(testkit.ConfigMap("outputs", ""), graph.Keep(), graph.DependsOn(step), graph.Build(func(values graph.Values, outputs *corev1.ConfigMap) error {
			id, idErr := values.Output(step, "id")
			token, tokenErr := values.Output(step, "token")
			outputs.Data["k"] = id + " " + token
			return errors.Join(idErr, tokenErr)
		}))
	}
	reconcile(e, owner, withOutputs)
	table.Equal(t, "the stored outputs", object.String(e.Live(testkit.ConfigMap("outputs", "")), "data", "k"), "7 not-a-real-token")

	e.Must(e.Client.Delete(t.Context(), owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	sandboxtest.Eventually(t, "the garbage collector has orphaned the marker", func() (bool, string) {
		return !slices.Contains(e.Live(owner).GetFinalizers(), metav1.FinalizerOrphanDependents), ""
	})
	reconcile(e, owner, withOutputs)
	table.Equal(t, "the calls for a stored step whose owner is orphaned", calls, nil)
}
