package engine_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

// applyUntil applies g until a node waits with a message that has words, and then cancels the run.
func applyUntil(e *testkit.Env, g *graph.Graph, opts engine.Options, words string) {
	e.T.Helper()
	ctx, cancel := context.WithCancel(e.T.Context())
	defer cancel()
	opts.OnEvent = func(event engine.Event) {
		if event.Phase == engine.Waiting && strings.Contains(event.Message, words) {
			cancel()
		}
	}
	result, err := e.Engine(opts).Apply(ctx, g)
	if ctx.Err() == nil || result.Done {
		e.T.Fatalf("the run never waited for %q: %v, %+v", words, err, result.Nodes)
	}
	e.WantWords(err.Error(), "pending")
}

func TestAReplacementThatNeverGetsReadyLeavesEveryWayOutOpen(t *testing.T) {
	third := testkit.Labels{"app": "web", "tier": "third"}
	waysOut := map[string]func(s *served){
		"mend": func(s *served) {
			s.Converge(s.version(newLabels, "app:2"), defaults)
			s.wantEnd(newLabels, "app:2")
		},
		"go back": func(s *served) {
			s.Converge(s.version(oldLabels, "app:1"), defaults)
			s.wantEnd(oldLabels, "app:1")
		},
		"change the selector again": func(s *served) {
			s.Converge(s.version(third, "app:3"), recreating)
			s.wantEnd(third, "app:3")
		},
		"prune": func(s *served) {
			s.Converge(single(s.Env, nil), engine.Options{AllowDataLoss: true})
			wantNoPods(s.Env)
		},
		"destroy": func(s *served) {
			s.Destroy(engine.Options{AllowDataLoss: true})
			wantNoPods(s.Env)
		},
	}
	for row, w := range workloads {
		for column, name := range slices.Sorted(maps.Keys(waysOut)) {
			t.Run(w.name+": "+name, func(t *testing.T) {
				testkit.SampleCell(t, row, column, len(waysOut))
				s := serve(testkit.New(t), w)
				applyUntil(s.Env, s.version(newLabels, "pull-error"), recreating, "Pull")
				if got := s.lowest(); got < w.fewest {
					t.Fatalf("ready endpoints fell to %d", got)
				}
				waysOut[name](s)
			})
		}
	}
}

func wantNoPods(e *testkit.Env) {
	e.T.Helper()
	e.WantNothingDetached()
	if pods := e.List("v1", "Pod"); len(pods) > 0 {
		e.T.Errorf("%d pods are left", len(pods))
	}
}

func TestDetachedPodsHealThemselvesAndShowInTheStatus(t *testing.T) {
	for _, w := range workloads[:2] {
		t.Run(w.name, func(t *testing.T) {
			s := serve(testkit.New(t), w)
			old := s.List("v1", "Pod")[0]
			applyUntil(s.Env, s.version(newLabels, "pull-error"), recreating, "Pull")
			s.Must(s.Client.Delete(t.Context(), &old))
			sandboxtest.Eventually(t, "the lost pod is replaced", func() (bool, string) {
				ready := 0
				for _, pod := range s.List("v1", "Pod") {
					if object.IsTrue(&pod, "Ready") && pod.GetUID() != old.GetUID() {
						ready++
					}
				}
				return ready == 3, ""
			})
			status, err := s.Engine(defaults).Status(t.Context(), s.Graph())
			s.Must(err)
			for _, node := range status.Nodes {
				if node.Object.Kind == w.name && (len(node.Detached) != 1 || node.Phase != engine.Waiting || !strings.Contains(node.Message, "Pull")) {
					t.Errorf("the status is %+v", node)
				}
			}
		})
	}
}

func TestGoingBackNeedsNoSpareQuotaAndRestartsNothing(t *testing.T) {
	s := serve(testkit.New(t), workloads[0])
	pods := uids(s.Env, "Pod")
	quota(s.Env, "pods", "3")
	applyUntil(s.Env, s.version(newLabels, "app:2"), recreating, "exceeded quota")
	s.Converge(s.version(oldLabels, "app:1"), defaults)
	s.wantEnd(oldLabels, "app:1")
	if got := uids(s.Env, "Pod"); !maps.Equal(got, pods) {
		t.Errorf("the pods were %v and are %v", pods, got)
	}
}

// quota limits a resource, and waits until that is enforced.
func quota(e *testkit.Env, name corev1.ResourceName, hard string) {
	q := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "quota"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: apiresource.MustParse(hard)}},
	}
	e.Create(q)
	sandboxtest.Eventually(e.T, "the quota is counted", func() (bool, string) {
		return object.Strings(e.Live(q), "status", "used")[string(name)] != "", ""
	})
}

func TestAnImageThatCanNeverBePulledFailsWithoutWaiting(t *testing.T) {
	e := testkit.New(t)
	_, err := e.Fail(e.Graph(testkit.Deployment("web", oldLabels, "bad-name", 1)), defaults, "cannot start", "InvalidImageName")
	if errors.Is(err, engine.ErrTimeout) {
		t.Errorf("got %v", err)
	}
	e.Converge(e.Graph(testkit.Deployment("web", oldLabels, "app", 1)), defaults)
}

func TestATimeoutNamesTheNodeTheWaitAndThePodsReason(t *testing.T) {
	e := testkit.New(t)
	web := testkit.Deployment("web", oldLabels, "app:1", 1)
	web.Spec.Template.Spec.NodeSelector = testkit.Labels{"pool": "none"}
	applyUntil(e, e.Graph(web), defaults, "Unschedulable")
	g := e.Graph()
	g.Add(testkit.ConfigMap("next", "v"), graph.DependsOn(g.Add(web, graph.Timeout(time.Millisecond), graph.Source("web.yaml:3"))))
	result, err := e.Fail(g, defaults, "web.yaml:3: Deployment", "0 of 1 pods available", "Unschedulable", "didn't match")
	if next := testkit.ResultOf(t, result, "ConfigMap", "next"); !errors.Is(err, engine.ErrTimeout) || next.Phase != engine.Skipped {
		t.Errorf("got %v and %+v", err, next)
	}
}

func TestAPlanWarnsOfAFailedJobThatItLeavesAsItIs(t *testing.T) {
	e := testkit.New(t)
	job := testkit.Job("once", "crash")
	job.Spec.BackoffLimit = new(int32(0))
	e.Fail(e.Graph(job), defaults, "failed")
	e.WantWords(warnings(e.Plan(e.Graph(job), defaults)), "an apply fails until")
}
