package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

// The files in testdata/format1 are what format 1 left in a cluster. They are never edited.

// restore puts a fixture's objects into a namespace of its name.
func restore(t *testing.T, name string) *testkit.Env {
	t.Helper()
	e := testkit.New(t)
	e.Namespace = name
	e.Must(client.IgnoreAlreadyExists(e.Client.Create(t.Context(), namespace(name))))
	text, err := os.ReadFile(filepath.Join("testdata", "format1", name+".yaml"))
	e.Must(err)
	for document := range strings.SplitSeq(string(text), "---\n") {
		u := testkit.YAML(t, document)
		if object.Label(u, object.PartOfLabel) != "" {
			e.Must(e.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("stateengine")))
		} else {
			e.Create(u)
		}
	}
	return e
}

func installedGraph(e *testkit.Env, log *hookLog) *graph.Graph {
	web := testkit.Deployment("web", oldLabels, "app:1", 1)
	web.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "x"}}}}
	job := testkit.Job("once", "app:1")
	job.Spec.TTLSecondsAfterFinished = new(int32(0))
	g := e.Graph(testkit.Secret("s", "not-a-real-secret"), testkit.Service("web", oldLabels), job)
	g.Add(testkit.ConfigMap("x", "<1>"), graph.Keep())
	g.Add(web, graph.RollOnChange(), graph.Ignore("/spec/replicas"), graph.On(hooks.BeforeChange, log))
	return g
}

func TestAnInstallOfFormat1IsInSyncAndCanBeDestroyed(t *testing.T) {
	e := restore(t, "installed")
	var log hookLog
	e.Apply(installedGraph(e, &log), defaults)
	e.WantNoWrites()
	log.want(t, "an unchanged graph", "")
	status, err := e.Engine(defaults).Status(t.Context(), e.Graph())
	if e.Must(err); status.Revision != "r1" || len(status.Nodes) != 5 {
		t.Errorf("the status is %+v", status)
	}
	if e.Destroy(defaults); len(deleted(e)) < 3 || valueOf(e, "x") != "<1>" || len(uids(e, "Secret"))+len(uids(e, "Service")) > 0 {
		t.Errorf("deleted %v", deleted(e))
	}
}

func halfDoneGraph(e *testkit.Env, labels testkit.Labels, log *hookLog) *graph.Graph {
	g := e.Graph(testkit.Service("web", labels))
	web := testkit.Deployment("web", labels, "app:2", 3)
	if labels["tier"] != oldLabels["tier"] {
		web.Spec.Replicas = nil
	}
	g.Add(web, log.on(hooks.BeforeRecreate, hooks.AfterRecreate)...)
	return g
}

func TestAHalfDoneHandoverOfFormat1IsFinished(t *testing.T) {
	e := restore(t, "half-done")
	s := &served{Env: e, workload: workloads[0], lowest: e.WatchEndpoints("web", 3)}
	var log hookLog
	e.Converge(halfDoneGraph(e, newLabels, &log), defaults)
	s.wantEnd(newLabels, "app:2")
	log.want(t, "what was owed", "afterRecreate")
}

func TestAnInventoryThatCannotBeReadStopsTheRun(t *testing.T) {
	for patch, words := range map[string]string{
		`{"metadata":{"annotations":{"stateengine.dev/format":"2"}}}`: "upgrade stateengine",
		`{"data":{"inventory.json":"{"}}`:                             "damaged",
		`{"metadata":{"labels":null}}`:                                "not this graph's",
	} {
		t.Run(words, func(t *testing.T) {
			e := testkit.New(t)
			e.Apply(single(e, frozen("1")), defaults)
			e.Patch(testkit.ConfigMap("stateengine.app", ""), patch)
			e.Fail(single(e, nil), defaults, words)
			e.WantNoWrites()
		})
	}
}
