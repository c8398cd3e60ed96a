package cases

import (
	"errors"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestACustomResourceIsReadyOnlyOnceItsControllerSaysSo(t *testing.T) {
	t.Parallel()
	rules := map[string]func(*graph.Graph, *graph.Node){
		"by its own rule": func(_ *graph.Graph, widget *graph.Node) {
			widget.With(graph.ReadyWhen(func(u *unstructured.Unstructured) (bool, error) { return object.IsTrue(u, "Ready"), nil }))
		},
		"for a dependent": func(g *graph.Graph, widget *graph.Node) {
			g.Add(testkit.ConfigMap("next", "v"), graph.DependsOn(widget))
		},
	}
	// Before these waits the Widget may wait for its kind to be served.
	reasons := map[string]string{"by its own rule": "readyWhen does not hold", "for a dependent": "no status from its controller"}
	for name, rule := range rules {
		for _, second := range []string{`2`, `"2"`} {
			t.Run(name+" at generation "+second, func(t *testing.T) {
				s := start(t, "cr-not-reconciled")
				for _, step := range [][3]string{{before, "1", reasons[name]}, {after, second, "generation 2"}} {
					g, nodes := s.build(step[0])
					rule(g, nodes["Widget/one"])
					// The first run ends with the status untouched, so it cannot have been called ready in time.
					s.begin(g, defaults).waitsFor("one", step[2]).interrupt()
					if s.Live(s.objects(before)[1]) == nil {
						t.Fatal("the Widget was not created")
					}
					r := s.begin(g, defaults).waitsFor("one", step[2])
					status := `{"status":{"observedGeneration":` + step[1] + `,"conditions":[{"type":"Ready","status":"True"}]}}`
					s.Must(s.Client.Status().Patch(t.Context(), s.get(s.objects(before)[1]), client.RawPatch(types.MergePatchType, []byte(status))))
					s.wantPhase(r.succeeds(), "Widget", "one", engine.Ready)
				}
			})
		}
	}
}

func TestATerminatingObjectIsWaitedForAndThenCreated(t *testing.T) {
	s := start(t, "desired-but-terminating")
	held := configMap("held")
	s.Converge(s.load(before), defaults)
	old := s.UID(held)
	s.patchAs("kubectl-patch", held, hold)
	s.Must(s.Client.Delete(t.Context(), s.get(held)))

	r := s.begin(s.load(before), defaults).waitsFor("held", "example.com/hold")
	if r.saw("held", engine.Ready, "") {
		t.Error("it was called ready while it was being deleted")
	}
	s.patchAs("kubectl-patch", held, release)
	r.succeeds()
	s.wantReplaced(held, old)
}

func TestAnAddressIsWaitedForOnlyByADependent(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Service", "Ingress"} {
		t.Run(kind, func(t *testing.T) {
			s := start(t, "loadbalancer-no-address")
			build := func(depend bool) *graph.Graph {
				g := s.Graph()
				for _, u := range s.objects(before) {
					u.SetAnnotations(map[string]string{"sandbox.stateengine.dev/no-address": "true"})
					if node := g.Add(u); depend && u.GetKind() == kind {
						g.Add(testkit.ConfigMap("next", "v"), graph.DependsOn(node.With(graph.Timeout(brief))))
					}
				}
				return g
			}
			result := s.timeOut(build(true), defaults, kind, "no load balancer address")
			s.wantPhase(result, "ConfigMap", "keep", engine.Ready)
			s.wantField(configMap("keep"), "data", `{"k":"v"}`)
			s.wantGone(configMap("next"))

			s.Destroy(defaults)
			s.Converge(build(false), defaults)
			s.wantField(service, "status.loadBalancer", "{}")
		})
	}
}

func TestRolloutsThatAreHeldOnPurposeEndTheRun(t *testing.T) {
	s := start(t, "rollouts-held-on-purpose")
	s.Converge(s.load(before), defaults)
	last := pod("canary-2")
	old := s.UID(last)
	wantSame := s.pin(slices.DeleteFunc(s.pods(), func(p client.Object) bool { return p.GetUID() == old })...)

	result := s.Apply(s.load(after), defaults)
	if live := s.get(last); live.GetUID() == old || !object.IsTrue(live, "Ready") || imageOf(live) != "registry.example/app:2" {
		t.Errorf("the run did not wait for the new canary-2: %v", live)
	}
	s.wantPhase(result, "StatefulSet", "manual", engine.Held, "OnDelete")
	s.wantPhase(result, "StatefulSet", "canary", engine.Held, "partition")
	s.wantPhase(result, "Deployment", "paused", engine.Held, "paused")
	s.Apply(s.load(after), defaults)
	s.WantNoWrites()
	wantSame()
	wantEqual(s, "the number of pods", len(s.pods()), 7)
}

func TestOldPodsDoNotMakeAStuckRolloutReady(t *testing.T) {
	s := start(t, "stale-ready-status")
	// The first rollout must not meet the ten-second deadline on a slow machine.
	first := s.objects(before)[0]
	object.Set(first, int64(600), "spec", "progressDeadlineSeconds")
	s.Converge(s.Graph(first), defaults)

	r := s.begin(s.load(after), defaults)
	r.fails("progress deadline", "Unschedulable", "node affinity/selector")
	if errors.Is(r.err, engine.ErrTimeout) || r.saw("web", engine.Ready, "") {
		t.Errorf("the run ended with %v, after %+v", r.err, r.events)
	}
	wantEqual(s, "Available", object.IsTrue(s.get(deployment), "Available"), true)
}
