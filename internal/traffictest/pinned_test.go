package traffictest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// These tests delete, recreate or edit a Service while a failed gate has it pinned.

func TestReconcileRestoresADeletedServiceOnTheOldPodsAfterAFailedGate(t *testing.T) {
	s, options := newScenario(t, ""), failingApp2()
	s.reconcileUntil("the install ends", s.release(oldLabels, "app:1", options...), defaults, isDone)
	failing := s.release(oldLabels, "app:2", options...)
	s.reconcileFailing("the gate is reached", failing, defaults, func() bool { return len(s.List("v1", "Service")) == 2 })

	s.Must(s.Client.Delete(t.Context(), s.Live(service(front))))
	s.reconcileFailing("the Service is back", failing, defaults, func() bool { return s.Live(service(front)) != nil })
	s.awaitImages(front, "app:1")

	check := s.keepsEndpoints(front, 2, 2)
	s.reconcileUntil("the correction ends", s.release(oldLabels, "app:3", options...), defaults, isDone)
	s.awaitImages(front, "app:3")
	s.wantServing(front, oldLabels, 2)
	check()
}

func TestAPinnedServiceWhoseDeletionIsRefusedKeepsItsEndpoints(t *testing.T) {
	t.Parallel()
	for name, labels := range labelsOfTheNewPods {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, labelsOfTheNewPods, name)
			s, options := newScenario(t, ""), failingApp2()
			withOther := func(labels testkit.Labels, image string) *graph.Graph {
				g := s.release(labels, image, options...)
				g.Add(testkit.Service("other", labels))
				return g
			}
			s.Apply(withOther(oldLabels, "app:1"), defaults)
			s.Fail(withOther(labels, "app:2"), defaults, "the smoke test failed")
			check := s.keepsEndpoints("other", 2, 2)

			s.wantReconcileRefused(s.release(labels, "app:3", options...), strict, "would lose traffic")
			_, err := s.Engine(strict).Apply(t.Context(), s.release(labels, "app:2", passing...))
			s.WantWords(fmt.Sprint(err), "would lose traffic")
			s.awaitImages(front, "app:2")
			s.WatchEndpoints("other", 2)
			check()
		})
	}
}

func TestARestoredServiceLosesItsPinWhenTheDeploymentLeavesTheGraph(t *testing.T) {
	s, options := newScenario(t, ""), failingApp2()
	s.reconcileUntil("the install ends", s.release(oldLabels, "app:1", options...), defaults, isDone)
	failing := s.release(oldLabels, "app:2", options...)
	s.reconcileFailing("the gate is reached", failing, defaults, func() bool { return len(s.List("v1", "Service")) == 2 })
	s.Must(s.Client.Delete(t.Context(), s.Live(service(front))))
	s.reconcileFailing("the Service is back", failing, defaults, func() bool { return s.Live(service(front)) != nil })
	check := s.keepsEndpoints(front, 2, 2)

	s.applyUntilBroken(s.release(oldLabels, "app:never-ready"), defaults)
	s.Converge(s.Graph(testkit.Service(front, oldLabels), testkit.Deployment("shop", oldLabels, "app:3", 2)), defaults)
	s.awaitImages(front, "app:3")
	s.wantServing(front, oldLabels, 2)
	check()
}

func TestAPinnedServiceWhoseDeletionIsRefusedStaysOnThePodsThatHaveItsPort(t *testing.T) {
	s, opts := newScenario(t, ""), engine.Options{NoDowntime: true}
	s.Apply(s.onPort(front, 8080, "app:1", failingApp2()), defaults)
	s.Fail(s.onPort(front, 9090, "app:2", failingApp2()), defaults, "the smoke test failed")

	renamed := s.onPort("other", 9090, "app:2", passing)
	sandboxtest.Eventually(t, "the old pods are held", func() (bool, string) {
		result, _ := s.Engine(opts).Reconcile(t.Context(), renamed) // The deletion is refused in each pass.
		node := testkit.ResultOf(t, result, "Deployment", "web")
		return node.Phase == engine.Held || node.Phase == engine.Ready, node.Message
	})
	s.awaitImages(front, "app:1")

	s.Converge(renamed, defaults)
	s.awaitImages("other", "app:2")
	s.WantNothingDetached()
}

func TestADeletedServiceIsNotRestoredOnOldPodsThatLackItsNewPort(t *testing.T) {
	s := newScenario(t, "")
	s.reconcileUntil("the install ends", s.onPort(front, 8080, "app:1", failingApp2()), defaults, isDone)
	failing := s.onPort(front, 9090, "app:2", failingApp2())
	s.reconcileFailing("the gate is reached", failing, defaults, func() bool { return len(s.List("v1", "Service")) == 2 })
	s.Must(s.Client.Delete(t.Context(), s.Live(service(front))))

	sandboxtest.Eventually(t, "a pass leaves the Service out", func() (bool, string) {
		result, _ := s.Engine(defaults).Reconcile(t.Context(), failing) // The gate fails in each pass.
		message := testkit.ResultOf(t, result, "Service", front).Message
		return strings.Contains(message, "not created") || s.Live(service(front)) != nil, message
	})
	s.wantGone(service(front))
}

func TestAPinnedServiceIsRecreatedOnlyOnceTheFailedPodsAreGone(t *testing.T) {
	s := newScenario(t, "")
	version := func(clusterIP, image string) *graph.Graph {
		made, g := testkit.Service("other", oldLabels), s.Graph()
		made.Spec.ClusterIP = clusterIP
		g.Add(made, graph.State(resource.RecreateAware))
		g.Add(testkit.Deployment("web", oldLabels, image, 2), failingApp2()...)
		return g
	}
	s.Apply(version("", "app:1"), defaults)
	s.Fail(version("", "app:2"), defaults, "the smoke test failed")
	s.Fail(version("None", "app:2"), defaults, "the smoke test failed")
	s.awaitImages("other", "app:1")

	s.applyPastRejected(version("None", "app:3"), "app:2")
	s.awaitImages("other", "app:3")
	s.wantServing("other", oldLabels, 2)
}

func TestAServiceThatHasLostItsPinIsPinnedToTheOldPodsAgain(t *testing.T) {
	s, options := newScenario(t, ""), failingApp2()
	s.Apply(s.release(oldLabels, "app:1", options...), defaults)
	more := s.Graph(testkit.Service(front, oldLabels))
	more.Add(testkit.Deployment("web", oldLabels, "app:2", 3), options...)
	s.Fail(more, defaults, "the smoke test failed")
	s.Patch(service(front), `{"metadata": {"labels": {"stateengine.dev/pinned": null}}, "spec": {"selector": {"pod-template-hash": null}}}`)

	s.applyUntilBroken(s.release(oldLabels, "app:never-ready", options...), defaults)
	s.awaitImages(front, "app:1")
}

func TestADeletedServiceIsRestoredOnTheReleaseThatServedAndNotOnAnEarlierOne(t *testing.T) {
	s, options := newScenario(t, ""), failingApp2()
	s.reconcileUntil("the install ends", s.onPort(front, 8080, "app:0", options), defaults, isDone)
	endless := graph.On(hooks.AfterRecreate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		return hooks.Result{NotYet: "the earlier pods are to stay"}, nil
	}))
	s.reconcileUntil("the Service has switched", s.onPort(front, 9090, "app:1", append(failingApp2(), endless)), defaults, func(result *engine.Result) bool {
		return testkit.ResultOf(t, result, "Service", front).Phase == engine.Ready
	})
	failing := s.onPort(front, 9090, "app:2", options)
	s.Fail(failing, engine.Options{Only: []string{"Deployment/web"}}, "the smoke test failed")
	if pods := s.pods(nil); len(pods) != 6 {
		t.Fatalf("there are %d pods, want two of each release", len(pods))
	}

	s.Must(s.Client.Delete(t.Context(), s.Live(service(front))))
	s.reconcileFailing("the Service is back", failing, defaults, func() bool { return s.Live(service(front)) != nil })
	s.awaitImages(front, "app:1")
}
