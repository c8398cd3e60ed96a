package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

func serviceTo(labels testkit.Labels, port string) *corev1.Service {
	service := testkit.Service("web", labels)
	service.Spec.Ports[0].TargetPort = intstr.Parse(port)
	return service
}

func podsWith(name string, labels testkit.Labels, port, image string, size int32) *appsv1.Deployment {
	web := testkit.Deployment(name, labels, image, size)
	web.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: port, ContainerPort: 8080}}
	return web
}

func warnings(plan *engine.Plan) (all string) {
	for _, change := range plan.Changes {
		all += strings.Join(change.Warnings, "\n")
	}
	return all
}

func TestAPlanWarnsOfEachWayInWhichAServiceLosesItsPods(t *testing.T) {
	e := testkit.New(t)
	service, pods := serviceTo(oldLabels, "http"), podsWith("web", oldLabels, "http", "app", 2)
	pods.Spec.Selector.MatchLabels = testkit.Labels{"app": "web"}
	relabelled := pods.DeepCopy()
	relabelled.Spec.Template.Labels = newLabels
	e.Apply(e.Graph(service, pods), defaults)

	const lost = "web will lose its pods"
	moved := serviceTo(newLabels, "http")
	for _, c := range []struct {
		name, warning string
		objects       []client.Object
	}{
		{"a recreate that forgets the Service", lost, []client.Object{service, podsWith("web", newLabels, "http", "app", 2)}},
		{"an update that forgets it", lost, []client.Object{service, relabelled}},
		{"a rename that forgets it", lost, []client.Object{service, podsWith("other", newLabels, "http", "app", 2)}},
		{"a mistyped selector", lost, []client.Object{serviceTo(testkit.Labels{"app": "wbe"}, "http"), pods}},
		{"a mistyped port", lost, []client.Object{serviceTo(oldLabels, "htp"), pods}},
		{"a pruned workload", lost, []client.Object{service}},
		{"a smaller successor", "from 2 pods to 1", []client.Object{moved, podsWith("other", newLabels, "http", "app", 1)}},
		{"a whole rename", "", []client.Object{moved, podsWith("other", newLabels, "http", "app", 2)}},
		{"a whole recreate", "", []client.Object{moved, podsWith("web", newLabels, "http", "app", 2)}},
		{"a whole update", "", []client.Object{moved, relabelled}},
		{"a prune of both", "", []client.Object{testkit.ConfigMap("x", "v")}},
		{"no change", "", []client.Object{service, pods}},
	} {
		if got := warnings(e.Plan(e.Graph(c.objects...), recreating)); !strings.Contains(got, c.warning) || (got == "") != (c.warning == "") {
			t.Errorf("%s warns of %q, want %q", c.name, got, c.warning)
		}
	}

	e.Create(testkit.Service("theirs", oldLabels))
	result := e.Apply(e.Graph(moved, podsWith("other", newLabels, "http", "app", 2)), defaults)
	e.WantWords(fmt.Sprint(testkit.ResultOf(t, result, "Deployment", "web").Warnings), "theirs is not managed by this graph, and will lose its pods")
}

func TestATargetPortWaitsForTheRolloutThatBringsIt(t *testing.T) {
	e := testkit.New(t)
	version := func(port, image string, options ...graph.Option) *graph.Graph {
		g := e.Graph(serviceTo(oldLabels, port))
		g.Add(podsWith("web", oldLabels, port, image, 2), options...)
		return g
	}
	wantPort := func(want string) {
		t.Helper()
		if got := object.String(object.Items(e.Live(testkit.Service("web", nil)), "spec", "ports")[0], "targetPort"); got != want {
			t.Fatalf("the Service leads to %q, want %q", got, want)
		}
	}
	e.Apply(version("http", "app:1"), defaults)
	e.WantWords(warnings(e.Plan(version("web", "app:2"), defaults)), "targetPort changes only once the rollout is done")

	e.Fail(version("web", "app:2", graph.On(hooks.BeforeChange, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		return hooks.Result{}, errors.New("broken")
	}))), defaults, "broken")
	wantPort("http")
	for range 2 { // The second run finds the rollout under way.
		e.Fail(version("web", "bad-name", graph.Timeout(time.Minute)), defaults, "InvalidImageName")
		wantPort("http")
	}
	e.Converge(version("web", "app:2"), defaults)
	wantPort("web")
}
