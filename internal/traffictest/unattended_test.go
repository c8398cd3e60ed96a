package traffictest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestUndoingAFailedRunHasNoDowntimeThatItsPlanDidNotHave(t *testing.T) {
	web := func(image string, replicas int32, strategy appsv1.DeploymentStrategyType) *appsv1.Deployment {
		made := testkit.Deployment("web", oldLabels, image, replicas)
		made.Spec.Strategy.Type = strategy
		return made
	}
	const recreate, rolling = appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType
	cases := map[string]struct {
		good, bad *appsv1.Deployment
		options   []graph.Option
		undone    bool
	}{
		"only the way back has downtime": {good: web("app:1", 1, recreate), bad: web("app:2", 1, rolling)},
		"its node allows downtime":       {web("app:1", 1, recreate), web("app:2", 1, rolling), []graph.Option{graph.AllowDowntime()}, true},
		"both ways have downtime":        {good: web("app:1", 1, recreate), bad: web("app:2", 1, recreate), undone: true},
		"the Service had no pods before": {good: web("app:1", 0, rolling), bad: web("app:2", 1, rolling), undone: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			s := newScenario(t, "")
			good, bad := s.Graph(testkit.Service(front, oldLabels)), s.Graph(testkit.Service(front, oldLabels))
			good.Add(tc.good, tc.options...)
			bad.Add(tc.bad, append(tc.options, graph.On(hooks.AfterUpdate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
				return hooks.Result{}, errors.New("the release is bad")
			})))...)
			s.Apply(good, engine.Options{History: 10})

			words, want := "was not rolled back (going back would cause downtime", "app:2"
			if tc.undone {
				words, want = "was rolled back", "app:1"
			}
			result, _ := s.Fail(bad, engine.Options{History: 10, RollbackOnFailure: true}, words, "the release is bad")
			image := object.String(object.Containers(object.Template(s.Live(tc.good)))[0], "image")
			if image != want || (result.Rollback != nil) != tc.undone {
				t.Errorf("the image is %s, want %s; the rollback is %+v", image, want, result.Rollback)
			}
		})
	}
}

func TestUndoingAFailedRunKeepsThePortsOfAHotfix(t *testing.T) {
	cases := map[string]struct{ podField, serviceField, podValue, serviceValue, declared string }{
		"another name, which the graph has too": {"name", "targetPort", `"web"`, `"web"`, "web"},
		"another name":                          {"name", "targetPort", `"web"`, `"web"`, "http"},
		"other numbers":                         {"containerPort", "port", "9090", "6432", "http"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			s := newScenario(t, "")
			version := func(port, image string) *graph.Graph {
				service, set := testkit.Service(front, oldLabels), statefulSet("db", oldLabels, image, 1)
				service.Spec.Ports[0].Name, service.Spec.Ports[0].TargetPort = "http", intstr.FromString(port)
				set.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: port, ContainerPort: 80}}
				return s.Graph(service, set)
			}
			s.Apply(version("http", "db:1"), engine.Options{History: 10})
			service, set := testkit.Service(front, nil), statefulSet("db", oldLabels, "db:1", 1)
			replace := func(obj client.Object, path, value string) {
				s.Must(s.Client.Patch(t.Context(), s.Live(obj), client.RawPatch(types.JSONPatchType, []byte(`[{"op": "replace", "path": "`+path+`", "value": `+value+`}]`))))
			}
			replace(set, "/spec/template/spec/containers/0/ports/0/"+tc.podField, tc.podValue)
			replace(service, "/spec/ports/0/"+tc.serviceField, tc.serviceValue)
			state := func() string {
				return fmt.Sprint(object.Get(s.Live(service), "spec", "ports"), object.Get(s.Live(set), "spec", "template", "spec", "containers"))
			}
			before := state()

			s.Fail(version(tc.declared, "db:bad-name"), engine.Options{History: 10, RollbackOnFailure: true}, "was rolled back")
			table.Equal(t, "the ports and the containers", state(), before)
		})
	}
}

func TestANewStatefulSetNamesThePVCsOfTheOrphanedPodsThatItScalesDown(t *testing.T) {
	s, set := newScenario(t, ""), deletingWhenScaled(2)
	s.Apply(s.Graph(set), engine.Options{NoDelete: true})
	s.Must(s.Client.Delete(t.Context(), s.Live(set), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	sandboxtest.Eventually(t, "the StatefulSet is gone", func() (bool, string) { return s.Live(set) == nil, "" })

	smaller := s.Graph(deletingWhenScaled(1))
	s.wantWarning(s.Plan(smaller, defaults), "data-db-1")
	if _, err := s.Fail(smaller, engine.Options{NoDelete: true}, "data-db-1"); !errors.Is(err, engine.ErrDeletes) {
		t.Errorf("got %v, want %q", err, engine.ErrDeletes)
	}
	s.Apply(s.Graph(set), engine.Options{NoDelete: true})
	s.wantStays(testkit.Claim("data-db-1", "1Gi"))
}

func TestWatchRepairsAllButAScaleUpWhosePVCsWouldBeDeleted(t *testing.T) {
	s, set := newScenario(t, ""), deletingWhenScaled(1)
	set.Labels = map[string]string{"tier": "data"}
	ctx, stop := context.WithCancel(t.Context())
	runs, ended := make(chan *engine.Result, 100), make(chan error)
	go func() {
		ended <- s.Engine(defaults).Watch(ctx, s.Graph(set), func(result *engine.Result, _ error) { runs <- result })
	}()
	defer func() {
		stop()
		s.Must(<-ended)
	}()
	<-runs

	s.Patch(set.DeepCopy(), `{"metadata": {"labels": {"tier": "edited"}}, "spec": {"replicas": 2}}`)
	sandboxtest.Eventually(t, "the label is repaired", func() (bool, string) { return object.Label(s.Live(set), "tier") == "data", "" })
	if size := object.Size(s.Live(set)); size != 2 {
		t.Errorf("the StatefulSet has %d replicas, want 2", size)
	}
}

func TestUndoingAFailedRunLowersNoMaximumThatTheHPAMayBeAboutToUse(t *testing.T) {
	s, set, raised := newScenario(t, ""), deletingWhenScaled(1), autoscaler("StatefulSet", "db", 1, 3)
	s.Apply(s.Graph(set, autoscaler("StatefulSet", "db", 1, 1)), engine.Options{History: 10})
	bad := s.Graph(set)
	bad.Add(raised, graph.On(hooks.AfterUpdate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		return hooks.Result{}, errors.New("the release is bad")
	})))
	s.Fail(bad, engine.Options{History: 10, RollbackOnFailure: true}, "was rolled back")
	table.Equal(t, "maxReplicas", object.Int(s.Live(raised), "spec", "maxReplicas"), 3)
}
