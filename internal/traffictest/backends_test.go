package traffictest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func (s *scenario) ingress(name, backend string, port int) *unstructured.Unstructured {
	const text = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s}, spec: {defaultBackend: {service: {name: %s, port: {number: %d}}}}}`
	return testkit.YAML(s.T, fmt.Sprintf(text, name, backend, port))
}

func (s *scenario) wantBackend(want string) {
	s.T.Helper()
	if got := object.String(s.Live(s.ingress("shop", "any", 80)), "spec", "defaultBackend", "service", "name"); got != want {
		s.T.Errorf("the Ingress leads to %s, want %s", got, want)
	}
}

// blueGreen returns a graph with a route, two Deployments and a Service for each. Green has one pod.
func (s *scenario) blueGreen(route *unstructured.Unstructured, blue int32) *graph.Graph {
	g := s.Graph(route)
	for name, replicas := range map[string]int32{"blue": blue, "green": 1} {
		g.Add(testkit.Deployment(name, testkit.Labels{"app": name}, "app:1", replicas))
		g.Add(testkit.Service(name, testkit.Labels{"app": name}))
	}
	return g
}

func TestARouteThatIsSwitchedToABackendWithNoEndpointsHasTheVerdictOfDowntime(t *testing.T) {
	s, only := newScenario(t, ""), engine.Options{Only: []string{"Ingress/shop"}}
	toBlue, toGreen := s.ingress("shop", "blue", 80), s.ingress("shop", "green", 80)
	want := func(reason string, route *unstructured.Unstructured, blue int32, opts engine.Options) {
		t.Helper()
		var got string
		if verdict := testkit.ChangeOf(t, s.Plan(s.blueGreen(route, blue), opts), "Ingress", route.GetName()).Traffic; verdict != nil && verdict.Verdict == engine.Downtime {
			got = verdict.Reason
		}
		if !strings.Contains(got, reason) || reason == "" && got != "" {
			t.Errorf("for %v and %d blue pods the downtime is %q, want %q", route.Object, blue, got, reason)
		}
	}
	s.Apply(s.blueGreen(toGreen, 0), defaults)
	want("no endpoints", toBlue, 0, defaults)
	want("", toBlue, 1, defaults)
	want("no endpoints", toBlue, 1, only)
	want("has no port 81", s.ingress("shop", "green", 81), 0, defaults)
	want("does not exist", s.ingress("shop", "geren", 80), 0, defaults)
	want("no endpoints", s.ingress("renamed", "blue", 80), 0, defaults)
	want("", s.ingress("renamed", "green", 80), 0, defaults)
	s.Fail(s.blueGreen(toBlue, 0), engine.Options{NoDowntime: true}, "would lose traffic", "no endpoints")
	s.WantNoWrites()

	s.Apply(s.blueGreen(toGreen, 1), defaults)
	want("", toBlue, 1, only)
	want("no endpoints", toBlue, 0, defaults)
	scaledDown := s.Plan(s.Graph(s.ingress("renamed", "blue", 80), testkit.Service("green", testkit.Labels{"app": "green"}),
		testkit.Deployment("green", testkit.Labels{"app": "green"}, "app:1", 0)), defaults)
	s.WantWords(testkit.ChangeOf(t, scaledDown, "Ingress", "shop").Traffic.Reason, "pruned only at the end")
	pruning := s.Plan(s.Graph(toGreen), defaults)
	s.WantWords(testkit.ChangeOf(t, pruning, "Ingress", "shop").Traffic.Reason, "still leads to", "green, which is deleted")
	s.Create(testkit.Service("theirs", testkit.Labels{"app": "blue"}))
	want("", s.ingress("shop", "theirs", 80), 1, defaults)
}

func TestARouteHasDowntimeIfItsNewBackendSelectsOnlyPodsThatTheRunDeletes(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.Graph(s.ingress("shop", front, 80), testkit.Service(front, oldLabels), testkit.Deployment("web", oldLabels, "app:1", 1)), defaults)
	for _, name := range []string{"web", "renamed"} {
		g := s.Graph(s.ingress("shop", "stale", 80), testkit.Service("stale", oldLabels), testkit.Service(front, newLabels), testkit.Deployment(name, newLabels, "app:2", 1))
		if verdict := testkit.ChangeOf(t, s.Plan(g, recreating), "Ingress", "shop").Traffic; verdict == nil || verdict.Verdict != engine.Downtime {
			t.Errorf("with the Deployment %s the verdict is %+v", name, verdict)
		}
	}
}

func TestReconcileDoesNotEmptyAServiceThatItMayNotPrune(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.release(oldLabels, "app:1"), defaults)
	opts := engine.Options{NoDowntime: true, Recreate: true}
	s.wantReconcileRefused(s.Graph(testkit.Service("other", newLabels), testkit.Deployment("web", newLabels, "app:2", 2)), opts, "would lose traffic")

	// A successor of another name does no harm, but the old workload has to stay.
	renamed := s.Graph(testkit.Service("other", newLabels), testkit.Deployment("shop", newLabels, "app:2", 1))
	s.Apply(renamed, engine.Options{NoPrune: true})
	s.wantReconcileRefused(renamed, opts, "would lose traffic")
	renamed.Add(deployment("web"), graph.State(resource.Absent))
	s.wantReconcileRefused(renamed, opts, "would lose traffic")
}

func TestReconcileDeletesNoBackendOfARouteThatIsRefused(t *testing.T) {
	s, web := newScenario(t, ""), testkit.Deployment("web", oldLabels, "app:1", 1)
	s.Apply(s.Graph(s.ingress("shop", front, 80), testkit.Service(front, oldLabels), web), defaults)
	g := s.Graph(s.ingress("shop", front, 80), web)
	g.Add(service(front), graph.State(resource.Absent), graph.AllowDowntime())
	s.wantReconcileRefused(g, engine.Options{NoDowntime: true}, "still leads to")
}

func TestAFailedRunIsNotUndoneToABackendWithNoEndpoints(t *testing.T) {
	s := newScenario(t, "")
	failing := func(blue int32, value string) *graph.Graph {
		g := s.blueGreen(s.ingress("shop", "green", 80), blue)
		g.Add(testkit.ConfigMap("check", value), graph.FailWhen(func(*corev1.ConfigMap) (bool, error) { return true, nil }))
		// A Service that is gone already has no part in the outcome.
		g.Add(service("gone"), graph.State(resource.Absent))
		return g
	}
	s.Apply(s.blueGreen(s.ingress("shop", "blue", 80), 1), engine.Options{History: 10})
	s.Fail(failing(1, "1"), engine.Options{History: 10})
	s.Patch(deployment("blue"), `{"spec": {"replicas": 0}}`)

	last := failing(0, "2")
	last.Add(testkit.Service("new", oldLabels))
	s.Fail(last, engine.Options{History: 10, RollbackOnFailure: true}, "was not rolled back", "no endpoints")
	s.wantBackend("green")
}

func TestUndoingFailedRunsLeavesARouteWhatItWasSwitchedTo(t *testing.T) {
	for name, tc := range map[string]struct {
		backend string
		port    int32
		outcome string
	}{
		"a Service that an earlier one added": {"new", 80, "was rolled back"},
		"a port that an earlier one changed":  {"old", 8080, "still leads to the port 8080"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, "")
			version := func(route *unstructured.Unstructured, port int32) *graph.Graph {
				old := testkit.Service("old", oldLabels)
				old.Spec.Ports[0].Port = port
				return s.Graph(route, old, testkit.Deployment("web", oldLabels, "app:1", 1))
			}
			failing := func(route *unstructured.Unstructured, value string) *graph.Graph {
				g := version(route, tc.port)
				g.Add(testkit.Service("new", oldLabels))
				g.Add(testkit.ConfigMap("check", value), graph.FailWhen(func(*corev1.ConfigMap) (bool, error) { return true, nil }))
				return g
			}
			first, switched := s.ingress("shop", "old", 80), s.ingress("shop", tc.backend, int(tc.port))
			s.Apply(version(first, 80), engine.Options{History: 10})
			s.Fail(failing(first, "1"), engine.Options{History: 10})
			s.Patch(first, fmt.Sprintf(`{"spec": {"defaultBackend": {"service": {"name": %q, "port": {"number": %d}}}}}`, tc.backend, tc.port))

			s.Fail(failing(switched, "2"), engine.Options{History: 10, RollbackOnFailure: true}, tc.outcome)
			s.wantBackend(tc.backend)
			var backend corev1.Service
			if s.get(tc.backend, &backend); backend.Spec.Ports[0].Port != tc.port {
				t.Errorf("the backend has the ports %v", backend.Spec.Ports)
			}
		})
	}
}

func TestUndoingFailedRunsKeepsWhatAnEarlierOneAddedOnlyIfItMayServe(t *testing.T) {
	for backend, stays := range map[string]bool{"green": true, "blue": false} {
		t.Run(backend, func(t *testing.T) {
			s := newScenario(t, "")
			added := s.ingress("added", backend, 80)
			failing := func(value string) *graph.Graph {
				g := s.blueGreen(s.ingress("shop", "green", 80), 0)
				g.Add(testkit.ConfigMap("check", value), graph.DependsOn(g.Add(added)), graph.FailWhen(func(*corev1.ConfigMap) (bool, error) { return true, nil }))
				return g
			}
			s.Apply(s.blueGreen(s.ingress("shop", "green", 80), 0), engine.Options{History: 10})
			s.Fail(failing("1"), engine.Options{History: 10})
			s.Fail(failing("2"), engine.Options{History: 10, RollbackOnFailure: true}, "was rolled back")
			if got := s.Live(added) != nil; got != stays {
				t.Errorf("the added Ingress stays: %t, want %t", got, stays)
			}
		})
	}
}

func TestAnOldBackendIsNotRetiredBeforeItsRouteHasSwitched(t *testing.T) {
	blue, green := testkit.Labels{"app": "blue"}, testkit.Labels{"app": "green"}
	cases := map[string]struct {
		service, workload resource.State
		replicas          int32
		edit              func(*corev1.ServiceSpec)
	}{
		"an absent Service":  {resource.Absent, resource.Present, 1, nil},
		"an absent workload": {resource.Present, resource.Absent, 1, nil},
		"both absent":        {resource.Absent, resource.Absent, 1, nil},
		"scaled to 0":        {resource.Present, resource.Present, 0, nil},
		"another port":       {resource.Present, resource.Present, 1, func(spec *corev1.ServiceSpec) { spec.Ports[0].Port = 81 }},
		"an alias": {resource.Present, resource.Present, 1, func(spec *corev1.ServiceSpec) {
			spec.Type, spec.ExternalName, spec.Selector = corev1.ServiceTypeExternalName, "green.test", nil
		}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			s := newScenario(t, "")
			next := func(image string) *graph.Graph {
				g := s.Graph(s.ingress("shop", "green", 80), testkit.Service("green", green), testkit.Deployment("green", green, image, 1))
				old := testkit.Service("blue", blue)
				if tc.edit != nil {
					tc.edit(&old.Spec)
				}
				g.Add(old, graph.State(tc.service))
				g.Add(testkit.Deployment("blue", blue, "app:1", tc.replicas), graph.State(tc.workload))
				return g
			}
			s.Apply(s.Graph(s.ingress("shop", "blue", 80), testkit.Service("blue", blue), testkit.Deployment("blue", blue, "app:1", 1)), defaults)
			check := s.keepsEndpoints("blue", 1, 1)
			s.applyUntilBroken(next("app:never-ready"), defaults)
			s.wantBackend("blue")
			check()
			var old corev1.Service
			if s.get("blue", &old); old.Spec.Ports[0].Port != 80 || old.Spec.ClusterIP == "" {
				t.Errorf("the old backend has changed: %+v", old.Spec)
			}

			s.Converge(next("app:2"), defaults)
			s.wantBackend("green")
		})
	}
}

func TestAHostMovesToAnotherRouteOnlyOnceThatHasAReadyBackend(t *testing.T) {
	blue, green := testkit.Labels{"app": "blue"}, testkit.Labels{"app": "green"}
	cases := map[string]struct {
		route, backend resource.State
		host           string
	}{
		"the old route is absent":         {resource.Absent, resource.Present, "a.test"},
		"its backend is absent too":       {resource.Absent, resource.Absent, "a.test"},
		"the old route gets another host": {resource.Present, resource.Present, "b.test"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			s := newScenario(t, "")
			route := func(name, backend, host string) *unstructured.Unstructured {
				u := s.ingress(name, backend, 80)
				object.Set(u, []any{map[string]any{"host": host}}, "spec", "rules")
				return u
			}
			next := func(image string) *graph.Graph {
				g := s.Graph(route("next", "green", "a.test"), testkit.Service("green", green), testkit.Deployment("green", green, image, 1))
				g.Add(route("shop", "blue", tc.host), graph.State(tc.route))
				g.Add(testkit.Service("blue", blue), graph.State(tc.backend))
				g.Add(testkit.Deployment("blue", blue, "app:1", 1), graph.State(tc.backend))
				return g
			}
			old := route("shop", "blue", "a.test")
			s.Apply(s.Graph(old, testkit.Service("blue", blue), testkit.Deployment("blue", blue, "app:1", 1)), defaults)
			check := s.keepsEndpoints("blue", 1, 1)
			s.Fail(next("app:2"), engine.Options{NoDowntime: true, Only: []string{"Ingress/shop"}}, "gives up a host", "next")
			s.applyUntilBroken(next("app:never-ready"), defaults)
			if live := s.Live(old); live == nil || live.GetGeneration() != 1 || s.Live(route("next", "green", "a.test")) != nil {
				t.Errorf("the host has left the old route, or the new one is there too soon: %v", live)
			}
			check()

			s.Converge(next("app:2"), defaults)
			s.UID(route("next", "green", "a.test"))
		})
	}
}

func TestARouteThatIgnoresItsBackendIsNotLeftWithoutItUnderNoDowntime(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.blueGreen(s.ingress("shop", "blue", 80), 1), defaults)
	g := s.Graph(testkit.Service("green", testkit.Labels{"app": "green"}), testkit.Deployment("green", testkit.Labels{"app": "green"}, "app:1", 1))
	g.Add(s.ingress("shop", "green", 80), graph.Ignore("/spec/defaultBackend"))
	g.Add(service("blue"), graph.State(resource.Absent), graph.AllowDowntime())
	s.Fail(g, engine.Options{NoDowntime: true}, "still leads to", "blue, which is deleted")
	s.WantNoWrites()
}

func TestARouteHasDowntimeIfItsServiceIsRenamedWhileThePodsOutgrowIt(t *testing.T) {
	s := newScenario(t, "")
	version := func(name string, port int32, image string) *graph.Graph {
		web, backend := testkit.Deployment("web", oldLabels, image, 1), testkit.Service(name, oldLabels)
		web.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port}}
		backend.Spec.Ports[0].TargetPort = intstr.FromInt32(port)
		return s.Graph(s.ingress("shop", name, 80), web, backend)
	}
	s.Apply(version("a", 80, "app:1"), defaults)
	for port, want := range map[int32]bool{80: false, 8080: true} {
		verdict := testkit.ChangeOf(t, s.Plan(version("b", port, "app:2"), defaults), "Ingress", "shop").Traffic
		if got := verdict != nil && verdict.Verdict == engine.Downtime; got != want {
			t.Errorf("with port %d the verdict is %+v", port, verdict)
		}
	}
}

func TestWhatDependsOnARouteOrIsTakenOutOfItWaitsForItsSwitch(t *testing.T) {
	s, blue, green := newScenario(t, ""), testkit.Labels{"app": "blue"}, testkit.Labels{"app": "green"}
	certificate, check, first := testkit.Secret("tls", "certificate"), testkit.ConfigMap("check", "v"), s.ingress("shop", "blue", 80)
	object.Set(first, []any{map[string]any{"secretName": "tls"}}, "spec", "tls")
	next := func(image string) *graph.Graph {
		g := s.Graph(testkit.Service("green", green), testkit.Deployment("green", green, image, 1))
		g.Add(check, graph.DependsOn(g.Add(s.ingress("shop", "green", 80))))
		g.Add(certificate, graph.State(resource.Absent))
		return g
	}
	s.Apply(s.Graph(first, certificate, testkit.Service("blue", blue), testkit.Deployment("blue", blue, "app:1", 1)), defaults)
	s.applyUntilBroken(next("app:never-ready"), defaults)
	if s.Live(check) != nil || s.Live(certificate) == nil {
		t.Error("the dependent was created, or the TLS Secret deleted, before the switch")
	}
	s.Converge(next("app:2"), defaults)
	s.wantGone(certificate)
	s.UID(check)
}

func TestAWorkloadDoesNotWaitForARouteThatDependsOnIt(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.blueGreen(s.ingress("shop", "blue", 80), 1), defaults)
	g := s.Graph(testkit.Service("blue", testkit.Labels{"app": "blue"}), testkit.Service("green", testkit.Labels{"app": "green"}),
		testkit.Deployment("green", testkit.Labels{"app": "green"}, "app:1", 1))
	g.Add(s.ingress("shop", "green", 80), graph.DependsOn(g.Add(testkit.Deployment("blue", testkit.Labels{"app": "blue"}, "app:1", 0))))
	if plan := s.Plan(g, defaults); testkit.ChangeOf(t, plan, "Ingress", "shop").Traffic == nil {
		t.Errorf("the plan has no downtime:\n%s", plan)
	}
	s.Converge(g, defaults)
	s.wantBackend("green")
}

func TestAServiceThatSwitchesAndLosesAPortLetsItsOldRouteDrain(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.Graph(s.ingress("shop", front, 80), testkit.Service(front, oldLabels), testkit.Deployment("web", oldLabels, "app:1", 2)), defaults)

	moved := testkit.Service(front, newLabels)
	moved.Spec.Ports[0].Port = 81
	g := s.Graph(s.ingress("shop", "other", 80), moved, testkit.Service("other", newLabels), testkit.Deployment("web", newLabels, "app:2", 2))
	s.reconcileUntil("the change ends", g, engine.Options{Recreate: true, Drain: new(50 * time.Millisecond)}, isDone)
	s.wantBackend("other")
	s.wantServing(front, newLabels, 2)
}

func TestARouteThatSwitchesAgainWhileItDrainsBeginsANewDrain(t *testing.T) {
	s := newScenario(t, "")
	version := func(name string) *graph.Graph {
		labels := testkit.Labels{"app": name}
		return s.Graph(s.ingress("shop", name, 80), testkit.Service(name, labels), testkit.Deployment(name, labels, "app:1", 1))
	}
	s.Apply(version("first"), defaults)
	s.reconcileUntil("the first drain", version("second"), engine.Options{Drain: new(time.Hour)}, waitsFor("draining its old backends"))
	// A drain that has just begun always takes another pass, however short it is.
	s.reconcileUntil("the second drain", version("third"), engine.Options{Drain: new(time.Millisecond)}, waitsFor("draining its old backends"))
	s.wantBackend("third")
	s.wantStays(service("second"))
}

func TestARouteKeepsABackendThatSomeoneHasDeletedAndThatComesBack(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.Graph(s.ingress("shop", front, 80), testkit.Service(front, oldLabels), testkit.Deployment("web", oldLabels, "app:1", 1)), defaults)
	s.Must(s.Client.Delete(t.Context(), s.Live(service(front))))

	g := s.Graph(s.ingress("shop", "next", 80), testkit.Deployment("web", oldLabels, "app:1", 1), testkit.Service("next", newLabels))
	// The dependency keeps the Service missing for as long as the route waits.
	g.Add(testkit.Service(front, oldLabels), graph.DependsOn(g.Add(testkit.Deployment("next", newLabels, "app:never-ready", 1))))
	s.applyUntilBroken(g, defaults)
	s.wantBackend(front)
}
