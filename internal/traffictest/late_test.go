package traffictest

import (
	"context"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestOldPodsStayForAServiceThatThePlanDidNotKnow(t *testing.T) {
	for name, change := range map[string]func(*scenario){
		"created": func(s *scenario) { s.Create(testkit.Service("late", oldLabels)) },
		"edited":  func(s *scenario) { s.Patch(service("other"), `{"spec":{"selector":{"app":"old"}}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, "")
			s.Create(testkit.Service("other", testkit.Labels{"app": "none"}))
			meanwhile := hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
				change(s)
				return hooks.Result{}, nil
			})
			version := func(labels testkit.Labels) *graph.Graph {
				g := s.Graph(testkit.Service(front, labels))
				g.Add(testkit.Deployment("web", labels, "app:1", 2), graph.On(hooks.BeforeRecreate, meanwhile))
				return g
			}
			s.Apply(version(oldLabels), defaults)
			web := testkit.ResultOf(t, s.Apply(version(newLabels), recreating), "Deployment", "web")
			if web.Phase != engine.Held || !strings.Contains(web.Message, "since the plan") || len(s.pods(oldLabels)) != 2 {
				t.Errorf("%d old pods are left, and the result is %+v", len(s.pods(oldLabels)), web)
			}
			// The next plan knows of it, and announces the loss.
			change := testkit.ChangeOf(t, s.Plan(version(newLabels), recreating), "Deployment", "web")
			table.Equal(t, "the verdict", change.Traffic.Verdict, engine.Downtime)
			s.Fail(version(newLabels), engine.Options{Recreate: true, NoDowntime: true}, "would lose traffic")
			table.Equal(t, "the old pods", len(s.pods(oldLabels)), 2)
			s.Apply(version(newLabels), recreating)
			s.WantNothingDetached()
		})
	}
}

func TestAServiceWaitsForPodsThatALooseReadyWhenDoesNotWaitFor(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.Graph(testkit.Service(front, oldLabels), testkit.Deployment("web", oldLabels, "app:1", 2)), defaults)
	check := s.keepsEndpoints(front, 2, 1)
	g := s.Graph(testkit.Service(front, newLabels))
	g.Add(slow(testkit.Deployment("web", newLabels, "app:2", 2)), graph.ReadyWhen(func(*unstructured.Unstructured) (bool, error) { return true, nil }))
	s.Apply(g, recreating)
	s.wantServing(front, newLabels, 2)
	check()
}

func TestUndoingAFailedRunTakesARelabelledWorkloadBackWithItsService(t *testing.T) {
	s := newScenario(t, "")
	version := func(labels testkit.Labels) *graph.Graph {
		return s.Graph(testkit.Service(front, labels), testkit.Deployment("web", labels, "app:1", 2))
	}
	opts := engine.Options{History: 10, Recreate: true}
	s.Apply(version(oldLabels), opts)
	check := s.keepsEndpoints(front, 2, 1)
	opts.Only = []string{"Deployment/web"}
	s.Apply(version(newLabels), opts)

	bad := version(newLabels)
	bad.Add(testkit.Deployment("worker", testkit.Labels{"app": "worker"}, "bad-name", 1))
	opts.Only, opts.RollbackOnFailure = nil, true
	s.Fail(bad, opts, "was rolled back")
	s.wantServing(front, oldLabels, 2)
	check()
}
