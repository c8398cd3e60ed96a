package traffictest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// failingApp2 returns the options of a Deployment whose gate fails the image app:2, and no other.
func failingApp2() []graph.Option {
	return gated(func(_ context.Context, call hooks.Call) (hooks.Result, error) {
		if made, ok := call.Desired.(*appsv1.Deployment); !ok || made.Spec.Template.Spec.Containers[0].Image == "app:2" {
			return hooks.Result{}, errors.New("the smoke test failed")
		}
		return hooks.Result{}, nil
	})
}

// passing are the options of a Deployment whose gate has been mended.
var passing = gated(func(context.Context, hooks.Call) (hooks.Result, error) { return hooks.Result{}, nil })

// reconcileFailing makes passes, whatever their errors, until a condition holds.
func (s *scenario) reconcileFailing(what string, g *graph.Graph, opts engine.Options, holds func() bool) {
	s.T.Helper()
	sandboxtest.Eventually(s.T, what, func() (bool, string) {
		_, err := s.Engine(opts).Reconcile(s.T.Context(), g)
		return holds(), fmt.Sprint(err)
	})
}

// applyPastRejected applies a graph that has to finish, and checks that the Service other is not written while pods of an image are there.
func (s *scenario) applyPastRejected(g *graph.Graph, image string) {
	s.T.Helper()
	s.Must(s.applyWatched(g, defaults, func(write testkit.Request) {
		hasRejected := slices.ContainsFunc(s.pods(nil), func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Image == image })
		if strings.HasSuffix(write.Path, "/services/other") && hasRejected {
			s.T.Errorf("%s comes while there are pods of %s", write, image)
		}
	}))
}

func TestANewServiceWaitsUntilThePodsThatFailedTheirGateAreGone(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		labels  testkit.Labels
		options []graph.Option
	}{
		"the gate stays":                   {oldLabels, failingApp2()},
		"the gate is removed":              {oldLabels, nil},
		"the new pods have further labels": {testkit.Labels{"app": "old", "track": "new"}, failingApp2()},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			s := newScenario(t, "")
			s.Apply(s.release(oldLabels, "app:1", failingApp2()...), defaults)
			s.Fail(s.release(oldLabels, "app:2", failingApp2()...), defaults, "the smoke test failed")
			// No Service is left to tell the old pods from those that have failed.
			s.Must(s.Client.Delete(t.Context(), s.Live(service(front))))

			corrected := s.Graph(testkit.Service("other", oldLabels))
			corrected.Add(testkit.Deployment("web", tc.labels, "app:3", 2), tc.options...)
			s.applyPastRejected(corrected, "app:2")
			s.awaitImages("other", "app:3")
			s.WantNothingDetached()
		})
	}
}

func TestAGateHoldsForADeploymentThatHasNoReadyPods(t *testing.T) {
	t.Parallel()
	// Each is the name of the Deployment that the Service has before the one that never gets ready.
	cases := map[string]string{"nothing serves": "", "its predecessor serves": "earlier"}
	for name, predecessor := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			s, options := newScenario(t, ""), failingApp2()
			if predecessor != "" {
				s.Apply(s.Graph(testkit.Service(front, oldLabels), testkit.Deployment(predecessor, oldLabels, "app:1", 2)), defaults)
			}
			s.applyUntilBroken(s.release(oldLabels, "app:never-ready", options...), defaults)

			s.Fail(s.release(oldLabels, "app:2", options...), defaults, "the smoke test failed")
			for _, pod := range s.pods(testkit.Labels(object.ServiceSelector(s.Live(service(front))))) {
				if pod.Spec.Containers[0].Image == "app:2" {
					t.Errorf("the Service selects %s, which has failed its gate", pod.Name)
				}
			}
			if predecessor != "" {
				s.awaitImages(front, "app:1")
				defer s.keepsEndpoints(front, 2, 2)()
			}
			s.Converge(s.release(oldLabels, "app:3", options...), defaults)
			s.awaitImages(front, "app:3")
			s.wantServing(front, oldLabels, 2)
		})
	}
}

// killRelease begins the release of app:3, and kills it once it has written an object of a resource.
func (s *scenario) killRelease(plural string, options []graph.Option) {
	s.T.Helper()
	how := testkit.Interruption{TakesEffect: true, At: func(write testkit.Request) bool { return strings.Contains(write.Path, "/"+plural+"/") }}
	if !s.Interrupt(how, defaults, func(ctx context.Context, eng *engine.Engine) {
		_, _ = eng.Apply(ctx, s.release(oldLabels, "app:3", options...)) // It is killed.
	}) {
		s.T.Fatalf("the run wrote none of the %s", plural)
	}
}

func TestARolloutDoesNotEmptyAServiceThatAKilledRunHasPinned(t *testing.T) {
	s, options := newScenario(t, ""), failingApp2()
	s.Apply(s.release(oldLabels, "app:1", options...), defaults)
	check := s.keepsEndpoints(front, 2, 2)
	s.killRelease("services", options)

	ungated := s.Graph()
	pods := ungated.Add(testkit.Deployment("web", oldLabels, "app:4", 2))
	ungated.Add(testkit.Service(front, oldLabels), graph.DependsOn(pods))
	s.Converge(ungated, defaults)
	s.awaitImages(front, "app:4")
	s.wantServing(front, oldLabels, 2)
	check()
}

func TestPodsThatFailedTheirGateMeetItAgainAfterACorrectionIsCalledOff(t *testing.T) {
	s, options := newScenario(t, ""), failingApp2()
	s.Apply(s.release(oldLabels, "app:1", options...), defaults)
	s.Fail(s.release(oldLabels, "app:2", options...), defaults, "the smoke test failed")
	s.killRelease("replicasets", options)

	s.Fail(s.release(oldLabels, "app:2", options...), defaults, "the smoke test failed")
	s.awaitImages(front, "app:1")
}

func TestNoLaterChangeSendsTrafficToPodsThatFailedTheirGate(t *testing.T) {
	s := newScenario(t, "")
	var verdict error
	options := gated(func(context.Context, hooks.Call) (hooks.Result, error) { return hooks.Result{}, verdict })
	s.Apply(s.release(oldLabels, "app:1", options...), defaults)
	verdict = errors.New("the smoke test failed")

	renamedService := s.Graph(testkit.Service("other", oldLabels))
	renamedService.Add(testkit.Deployment("web", oldLabels, "app:2", 2), options...)
	s.Fail(renamedService, defaults, "in a run of its own")

	furtherService := s.release(oldLabels, "app:2", options...)
	furtherService.Add(testkit.Service("other", oldLabels))
	for range 2 {
		s.Fail(furtherService, defaults, "the smoke test failed")
		s.wantGone(service("other"))
	}

	successor := testkit.Deployment("shop", oldLabels, "app:3", 2)
	for _, without := range []*graph.Graph{
		s.Graph(testkit.Service(front, oldLabels), successor),
		s.Graph(testkit.Service("other", oldLabels), successor),
		s.Graph(testkit.Service(front, oldLabels)),
	} {
		s.Fail(without, defaults, "have not passed their beforeSwitch hooks")
		s.wantReconcileRefused(without, defaults, "have not passed their beforeSwitch hooks")
		without.Add(deployment("web"), graph.State(resource.Absent))
		s.wantReconcileRefused(without, defaults, "have not passed their beforeSwitch hooks")
	}
	s.Fail(s.Graph(testkit.Service(front, oldLabels), successor), engine.Options{NoPrune: true}, "have not passed their beforeSwitch hooks")
	s.wantReconcileRefused(s.Graph(testkit.Service(front, oldLabels), successor), engine.Options{NoPrune: true}, "have not passed their beforeSwitch hooks")
	routed := s.Graph(s.ingress("shop", front, 80))
	routed.Add(testkit.Deployment("web", oldLabels, "app:2", 2), options...)
	s.Create(s.ingress("shop", front, 80))
	routed.Add(testkit.Service(front, oldLabels), graph.State(resource.Absent), graph.AllowDowntime())
	s.Fail(routed, engine.Options{NoDowntime: true, Adopt: true}, "still leads to")
	s.wantStays(service(front))

	s.awaitImages(front, "app:1")

	// The Service would reach none of the new pods, and only those that have failed.
	relabelled := s.release(newLabels, "app:3", options...)
	relabelled.Add(testkit.Service("other", oldLabels))
	s.Fail(relabelled, defaults, "the smoke test failed")
	s.wantGone(service("other"))

	verdict = nil
	s.Converge(furtherService, defaults)
	s.awaitImages("other", "app:2")
}

func TestAServiceIsPinnedToThePodsThatServeItAfterAnAttemptWithOtherLabels(t *testing.T) {
	s := newScenario(t, "")
	verdict := errors.New("the smoke test failed")
	options := gated(func(context.Context, hooks.Call) (hooks.Result, error) { return hooks.Result{}, verdict })
	s.Apply(s.release(oldLabels, "app:1", options...), defaults)
	check := s.keepsEndpoints(front, 2, 2)

	s.Fail(s.release(newLabels, "app:2", options...), defaults, verdict.Error())
	s.Fail(s.release(oldLabels, "app:3", options...), defaults, verdict.Error())
	s.awaitImages(front, "app:1")
	s.Converge(s.release(oldLabels, "app:1", options...), defaults)
	s.wantImage(nil, "app:1", 2)
	check()
}

// onPort returns a release whose Service leads to the pods' one port by its number.
func (s *scenario) onPort(name string, port int32, image string, options []graph.Option) *graph.Graph {
	made, pods := testkit.Service(name, oldLabels), testkit.Deployment("web", oldLabels, image, 2)
	made.Spec.Ports[0].TargetPort = intstr.FromInt32(port)
	pods.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port}}
	g := s.Graph(made)
	g.Add(pods, options...)
	return g
}

func TestAServiceWithNoPodsDoesNotSwitchToThoseThatFailedTheirGate(t *testing.T) {
	s := newScenario(t, "")
	version := func(selector testkit.Labels, image string, options ...graph.Option) *graph.Graph {
		g := s.Graph(testkit.Service("other", selector))
		g.Add(slow(testkit.Deployment("web", oldLabels, image, 2)), options...)
		return g
	}
	s.Apply(version(newLabels, "app:1", failingApp2()...), defaults)
	s.Fail(version(newLabels, "app:2", failingApp2()...), defaults, "the smoke test failed")
	s.applyPastRejected(version(oldLabels, "app:3"), "app:2")
	s.awaitImages("other", "app:3")
}

func TestARunOfOnlyAServiceSendsNoTrafficToPodsThatFailedTheirGate(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.onPort(front, 8080, "app:1", failingApp2()), defaults)
	s.Fail(s.onPort(front, 9090, "app:2", failingApp2()), defaults, "the smoke test failed")

	for _, options := range [][]graph.Option{failingApp2(), nil} {
		g := s.onPort(front, 9090, "app:2", options)
		g.Add(testkit.Service("other", oldLabels))
		for _, name := range []string{front, "other"} {
			result, err := s.Engine(engine.Options{Only: []string{"Service/" + name}}).Apply(t.Context(), g)
			s.Must(err)
			s.WantWords(testkit.ResultOf(t, result, "Service", name).Message, "have not passed their beforeSwitch hooks")
		}
	}
	s.wantGone(service("other"))
	s.awaitImages(front, "app:1")
}

func TestARunOfOnlyTheDeploymentLeavesAPinnedServiceOnThePodsThatFitIt(t *testing.T) {
	s, options := newScenario(t, ""), failingApp2()
	s.Apply(s.release(oldLabels, "app:1", options...), defaults)
	s.Fail(s.release(oldLabels, "app:2", options...), defaults, "the smoke test failed")
	check := s.keepsEndpoints(front, 2, 2)

	corrected := s.release(newLabels, "app:3", options...)
	_, err := s.Engine(engine.Options{Only: []string{"Deployment/web"}}).Apply(t.Context(), corrected)
	s.Must(err)
	s.awaitImages(front, "app:1")
	s.Converge(corrected, defaults)
	s.wantServing(front, newLabels, 2)
	check()
}
