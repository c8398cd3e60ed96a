package traffictest

import (
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestAnExternalNameServiceGetsASelectorInPlace(t *testing.T) {
	s := newScenario(t, "externalname-to-selector")
	s.Apply(s.load("before.yaml"), defaults)
	uid := s.UID(service("db"))

	s.Converge(s.load("after.yaml"), defaults)
	var live corev1.Service
	s.get("db", &live)
	if live.UID != uid || net.ParseIP(live.Spec.ClusterIP) == nil {
		t.Errorf("the Service has the UID %s and the cluster IP %q, want %s and an address", live.UID, live.Spec.ClusterIP, uid)
	}
	s.wantServing("db", testkit.Labels{"app": "db"}, 1)
	if plan := s.Plan(s.load("after.yaml"), defaults); plan.HasChanges() {
		t.Errorf("a second plan has changes:\n%s", plan)
	}
}

func TestAnIngressAndAnHTTPRouteKeepTheirBackendUntilTheNewOneIsReady(t *testing.T) {
	s := newScenario(t, "ingress-switched-early")
	s.install("crd.yaml")
	route := func(backend string) *unstructured.Unstructured {
		return testkit.YAML(t, `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: shop},
			spec: {rules: [{backendRefs: [{name: `+backend+`, port: 80}]}]}}`)
	}
	version := func(backend, file string, edits ...string) *graph.Graph {
		g := s.load(file, edits...)
		g.Add(route(backend))
		return g
	}
	wantBackend := func(want string) {
		t.Helper()
		var ingress networkingv1.Ingress
		s.get("shop", &ingress)
		ofIngress := ingress.Spec.Rules[0].HTTP.Paths[0].Backend.Service.Name
		rule := object.Items(s.Live(route("")), "spec", "rules")[0]
		ofRoute := object.String(object.Items(rule, "backendRefs")[0], "name")
		if ofIngress != want || ofRoute != want {
			t.Errorf("the Ingress leads to %s and the HTTPRoute to %s, want %s", ofIngress, ofRoute, want)
		}
	}
	s.Apply(version("web", "v1.yaml"), defaults)
	check := s.keepsEndpoints("web", 3, 3)

	s.applyUntilBroken(version("storefront", "v2.yaml"), defaults)
	wantBackend("web")
	check()

	s.Converge(version("storefront", "v2.yaml", "-never-ready", ""), defaults)
	wantBackend("storefront")
	s.wantGone(service("web"))
}

func TestAKeptWorkloadThatStillGetsTrafficIsWarnedOf(t *testing.T) {
	s := newScenario(t, "")
	version := func(name string, labels testkit.Labels) *graph.Graph {
		g := s.Graph(testkit.Service(front, labels))
		g.Add(testkit.Deployment(name, labels, "app:1", 1), graph.Keep())
		return g
	}
	warnings := func(g *graph.Graph) string {
		return strings.Join(testkit.ChangeOf(t, s.Plan(g, defaults), "Deployment", "old").Warnings, "\n")
	}
	s.Apply(version("old", oldLabels), defaults)
	s.WantWords(warnings(version("new", oldLabels)), "a share of the traffic", front)
	if text := warnings(version("new", newLabels)); text != "" {
		t.Errorf("with other labels it warns: %s", text)
	}
}

// admitted returns the values of the label app that the NetworkPolicy db admits. Any goroutine may call it.
func (s *scenario) admitted() (apps []string) {
	var policy networkingv1.NetworkPolicy
	s.get("db", &policy)
	for _, rule := range policy.Spec.Ingress {
		for _, peer := range rule.From {
			apps = append(apps, peer.PodSelector.MatchLabels["app"])
		}
	}
	return apps
}

func TestANetworkPolicyAdmitsOldAndNewPodsUntilTheOldOnesAreGone(t *testing.T) {
	s := newScenario(t, "netpol-peer")
	s.Apply(s.load("old.yaml", "4s", "1s"), defaults)
	check := s.keepsEndpoints("web", 2, 2)

	s.Must(s.applyWatched(s.load("new.yaml", "4s", "1s"), recreating, func(write testkit.Request) {
		apps := s.admitted()
		if !slices.Contains(apps, "old") && len(s.pods(oldLabels)) > 0 {
			t.Errorf("before %s the old pods run, and the policy admits only %q", write, apps)
		}
		if !slices.Contains(apps, "new") && s.selects("web", newLabels) {
			t.Errorf("before %s the new pods serve, and the policy admits only %q", write, apps)
		}
	}))
	if apps := s.admitted(); !slices.Equal(apps, []string{"new"}) {
		t.Errorf("in the end the policy admits %q, want only the new pods", apps)
	}
	s.wantServing("web", newLabels, 2)
	check()
}

func TestAPlanWarnsOfSomeoneElsesNetworkPolicyThatAdmitsOnlyTheOldPods(t *testing.T) {
	s := newScenario(t, "netpol-peer")
	s.Apply(s.load("old.yaml", "4s", "0s"), defaults)
	s.Create(testkit.YAML(t, `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: theirs},
		spec: {podSelector: {matchLabels: {app: cache}}, ingress: [{from: [{podSelector: {matchLabels: {app: old}}}]}]}}`))
	s.wantWarning(s.Plan(s.load("new.yaml", "4s", "0s"), recreating), "theirs")
}
