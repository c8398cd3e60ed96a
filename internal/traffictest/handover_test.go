package traffictest

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestAnOverlapGetsPastAPolicyThatRequiresALabelOnReplicaSets(t *testing.T) {
	s := newScenario(t, "policy-on-replicasets")
	s.install("policy.yaml")
	s.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}, `{"metadata":{"labels":{"require-team":"yes"}}}`)
	sandboxtest.Eventually(t, "the policy is enforced", func() (bool, string) {
		unlabelled := testkit.ReplicaSet("unlabelled", oldLabels, "app", 0)
		unlabelled.Namespace = s.Namespace
		answer := fmt.Sprint(s.Client.Create(t.Context(), unlabelled, client.DryRunAll))
		return strings.Contains(answer, "the label team is required"), answer
	})
	s.Apply(s.load("old.yaml"), defaults)
	check := s.keepsEndpoints("web", 2, 2)

	s.Requests.Reset()
	_, err := s.Engine(recreating).Apply(t.Context(), s.load("new.yaml"))
	if err != nil {
		t.Log("the run was refused:", err)
		s.WantNoWrites()
	} else {
		s.wantServing("web", newLabels, 2)
	}
	check()
}

func TestARollLeavesAStatefulSetAloneIfItsServiceMayNotBeWritten(t *testing.T) {
	t.Parallel()
	veto := hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) { return hooks.Result{Veto: "not now"}, nil })
	for name, test := range map[string]struct {
		onService []graph.Option
		only      []string
		fails     bool
	}{
		"a veto":              {onService: []graph.Option{graph.On(hooks.ShouldUpdate, veto)}},
		"a Job that fails":    {onService: []graph.Option{graph.On(hooks.BeforeUpdate, hooks.Job(testkit.Job("check", "crash")))}, fails: true},
		"an ignored selector": {onService: []graph.Option{graph.Ignore("/spec/selector")}},
		"a run without it":    {only: []string{"StatefulSet/db"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, "")
			version := func(labels testkit.Labels) *graph.Graph {
				g := s.Graph(statefulSet("db", labels, "db:1", 2))
				g.Add(testkit.Service(front, labels), test.onService...)
				return g
			}
			s.Apply(version(oldLabels), defaults)
			set := statefulSet("db", nil, "", 0)
			uid, check := s.UID(set), s.keepsEndpoints(front, 2, 2)

			s.Requests.Reset()
			result, err := s.Engine(engine.Options{Recreate: true, Only: test.only}).Apply(t.Context(), version(newLabels))
			if (err != nil) != test.fails {
				t.Errorf("the run ended with the error %v", err)
			}
			if node := testkit.ResultOf(t, result, "StatefulSet", "db"); !test.fails && node.Phase != engine.Held {
				t.Errorf("the StatefulSet is %s (%s), want it held", node.Phase, node.Message)
			}
			for _, write := range s.Requests.Writes() {
				if strings.HasSuffix(write.Path, "/services/"+front) {
					t.Errorf("the Service was written: %s", write)
				}
			}
			if s.UID(set) != uid {
				t.Error("the StatefulSet was replaced")
			}
			check()
		})
	}
}

func TestAHeldSwitchAddsNoPortBeforeTheServicesHooksHaveRun(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.Graph(testkit.Service(front, oldLabels), testkit.Deployment("web", oldLabels, "app:1", 2)), defaults)

	var portsSeen []int
	count := hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		var live corev1.Service
		s.get(front, &live)
		portsSeen = append(portsSeen, len(live.Spec.Ports))
		return hooks.Result{}, nil
	})
	wider := testkit.Service(front, newLabels)
	wider.Spec.Ports = append(wider.Spec.Ports, corev1.ServicePort{Name: "metrics", Port: 9090})
	g := s.Graph(slow(testkit.Deployment("web", newLabels, "app:1", 2)))
	g.Add(wider, graph.On(hooks.BeforeUpdate, count))
	s.Converge(g, recreating)
	if len(portsSeen) == 0 || portsSeen[0] != 1 {
		t.Errorf("the hook's calls saw %v ports, want 1 at first", portsSeen)
	}
	s.wantServing(front, newLabels, 2)
}

func TestASelectorThatIsPutBackAsTheOldPodsGoIsSwitchedAgainOrReported(t *testing.T) {
	s := newScenario(t, "")
	version := func(labels testkit.Labels) *graph.Graph {
		return s.Graph(testkit.Service(front, labels), testkit.Deployment("web", labels, "app:1", 2))
	}
	s.Apply(version(oldLabels), defaults)
	live, reverted := s.Live(service(front)), false
	revert := client.RawPatch(client.Merge.Type(), []byte(`{"spec":{"selector":{"app":"old"}}}`))

	err := s.applyWatched(version(newLabels), recreating, func(write testkit.Request) {
		stopsPods := write.Method == http.MethodDelete && strings.Contains(write.Path, "/replicasets/")
		if reverted || !stopsPods {
			return
		}
		reverted = true
		if err := s.Client.Patch(t.Context(), live, revert, client.FieldOwner("someone")); err != nil {
			t.Error(err)
		}
	})
	switch {
	case !reverted:
		t.Fatalf("the run deleted no ReplicaSet, and ended with the error %v", err)
	case err == nil:
		s.wantServing(front, newLabels, 2)
	case !testkit.Names(err.Error(), front):
		t.Errorf("the error does not name the Service: %v", err)
	case strings.Contains(err.Error(), "old pods stay") && len(s.pods(oldLabels)) == 0:
		t.Errorf("the old pods are gone, and the error says: %v", err)
	}
	s.Converge(version(newLabels), recreating)
	s.wantServing(front, newLabels, 2)
}

func TestAServiceWhoseSelectorIsReadFromItsWorkloadFollowsARoll(t *testing.T) {
	t.Parallel()
	cases := map[string][]string{
		"StatefulSet": nil,
		"DaemonSet":   {"StatefulSet", "DaemonSet", "          replicas: 3\n", ""},
	}
	for kind, edits := range cases {
		t.Run(kind, func(t *testing.T) {
			testkit.SampleOf(t, cases, kind)
			s := newScenario(t, "service-reads-node")
			s.Apply(s.load("graph.yaml", edits...), defaults)
			check := s.keepsEndpoints(front, 3, 2)

			g := s.load("graph.yaml", slices.Concat(edits, []string{"app: old", "app: new"})...)
			s.wantNoVerdict(s.Plan(g, recreating), engine.Downtime)
			s.Converge(g, recreating)
			check()
			s.wantServing(front, newLabels, 3)
		})
	}
}

func TestABrokenRollDoesNotTakeASharedServiceFromOtherWorkloads(t *testing.T) {
	t.Parallel()
	cases := map[string]func(g *graph.Graph, labels testkit.Labels, image string, first *graph.Node){
		"a Deployment": func(g *graph.Graph, labels testkit.Labels, image string, _ *graph.Node) {
			g.Add(testkit.Deployment("other", labels, image, 6))
		},
		"a StatefulSet that depends on it": func(g *graph.Graph, labels testkit.Labels, image string, first *graph.Node) {
			g.Add(statefulSet("other", labels, image, 6), graph.DependsOn(first))
		},
	}
	for name, addOther := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			s := newScenario(t, "")
			version := func(tier, image string) *graph.Graph {
				g := s.Graph(testkit.Service(front, testkit.Labels{"tier": tier}))
				first := g.Add(statefulSet("first", testkit.Labels{"app": "first", "tier": tier}, image, 1))
				addOther(g, testkit.Labels{"app": "other", "tier": tier}, image, first)
				return g
			}
			s.Apply(version("old", "app:1"), defaults)
			allOld, some := s.keepsEndpoints(front, 7, 6), s.keepsEndpoints(front, 7, 1)

			s.applyUntilBroken(version("new", "app:never-ready"), recreating)
			allOld()

			s.Converge(version("new", "app:2"), recreating)
			s.wantServing(front, testkit.Labels{"tier": "new"}, 7)
			some()
		})
	}
}
