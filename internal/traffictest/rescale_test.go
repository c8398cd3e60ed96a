package traffictest

import (
	"context"
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

func autoscaler(kind, name string, least, most int32) *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: kind, Name: name}, MinReplicas: &least, MaxReplicas: most,
		},
	}
}

func TestAnHPAThatIsPrunedDoesNotUndoAScaleDown(t *testing.T) {
	t.Parallel()
	cases := map[string]testkit.Labels{"an update": oldLabels, "an overlap": newLabels}
	for name, labels := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			s := newScenario(t, "")
			s.Apply(s.Graph(testkit.Service(front, oldLabels), testkit.Deployment("web", oldLabels, "app:1", 4), autoscaler("Deployment", "web", 4, 8)), defaults)
			smaller := s.Graph(testkit.Service(front, labels), testkit.Deployment("web", labels, "app:2", 1))
			s.wantWarning(s.Plan(smaller, recreating), "deleted first")
			s.Converge(smaller, recreating)
			if size := object.Size(s.Live(deployment("web"))); size != 1 {
				t.Errorf("the Deployment has %d replicas, want 1", size)
			}
		})
	}
}

func deletingWhenScaled(replicas int32) *appsv1.StatefulSet {
	set := testkit.StatefulSet("db", oldLabels, "db:1", replicas)
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType}
	return set
}

func TestUndoingAFailedRunLowersNoMaximumThatWouldDeletePVCs(t *testing.T) {
	s, set := newScenario(t, ""), deletingWhenScaled(1)
	s.Apply(s.Graph(set, autoscaler("StatefulSet", "db", 1, 1)), engine.Options{History: 10})
	raised := autoscaler("StatefulSet", "db", 1, 3)
	g := s.Graph(set)
	g.Add(raised, graph.On(hooks.AfterUpdate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		s.Patch(set, `{"spec": {"replicas": 2}}`)
		sandboxtest.Eventually(t, "the second pod is there", func() (bool, string) { return len(s.pods(oldLabels)) == 2, "" })
		return hooks.Result{}, errors.New("the release is bad")
	})))
	s.Fail(g, engine.Options{History: 10, RollbackOnFailure: true}, "was rolled back")
	if most := object.Int(s.Live(raised), "spec", "maxReplicas"); most != 3 {
		t.Errorf("maxReplicas is %d, want 3", most)
	}
}

func TestALowerMaximumNamesThePVCsThatItsHPATakesAlong(t *testing.T) {
	s := newScenario(t, "")
	set, strict := deletingWhenScaled(3), engine.Options{NoDelete: true}
	s.Apply(s.Graph(set, autoscaler("StatefulSet", "db", 3, 8)), strict)
	s.Apply(s.Graph(set, autoscaler("StatefulSet", "db", 3, 3)), strict)

	lower := s.Graph(set, autoscaler("StatefulSet", "db", 1, 2))
	s.wantWarning(s.Plan(lower, defaults), "data-db-2")
	if _, err := s.Fail(lower, strict, "data-db-2"); !errors.Is(err, engine.ErrDeletes) {
		t.Errorf("got %v, want %q", err, engine.ErrDeletes)
	}
	s.WantNoWrites()
}

func TestARenamedHPADoesNotFightItsSuccessor(t *testing.T) {
	s, set := newScenario(t, ""), deletingWhenScaled(1)
	old, successor := autoscaler("StatefulSet", "db", 1, 1), autoscaler("StatefulSet", "db", 2, 3)
	successor.Name = "successor"
	s.Apply(s.Graph(set, old), defaults)

	g := s.Graph(set)
	g.Add(successor, graph.On(hooks.BeforeCreate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		s.wantGone(old)
		return hooks.Result{}, nil
	})))
	s.wantWarning(s.Plan(g, defaults), "deleted first")
	s.Apply(g, defaults)
	s.wantStays(successor)
}

func TestAMaximumOfOneBesideARolloutIsDowntime(t *testing.T) {
	s := newScenario(t, "")
	version := func(image string, least, most int32) *graph.Graph {
		return s.Graph(testkit.Service(front, oldLabels), statefulSet("db", oldLabels, image, 3), autoscaler("StatefulSet", "db", least, most))
	}
	s.Apply(version("db:1", 3, 5), defaults)
	s.wantNoVerdict(s.Plan(version("db:2", 2, 2), defaults), engine.Downtime)
	s.wantNoVerdict(s.Plan(version("db:1", 1, 1), defaults), engine.Downtime)
	s.wantVerdict(s.Plan(version("db:2", 1, 1), defaults), engine.Downtime, front)
}

func TestUndoingAFailedRunMovesNoOrdinalsIfThatWouldDeletePVCs(t *testing.T) {
	s, moved := newScenario(t, ""), deletingWhenScaled(1)
	s.Apply(s.Graph(deletingWhenScaled(1)), engine.Options{History: 10})
	moved.Spec.Ordinals, moved.Labels = &appsv1.StatefulSetOrdinals{Start: 1}, map[string]string{"release": "bad"}
	g := s.Graph()
	g.Add(moved, graph.On(hooks.AfterUpdate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		return hooks.Result{}, errors.New("the release is bad")
	})))
	s.Fail(g, engine.Options{History: 10, RollbackOnFailure: true}, "was rolled back", "the release is bad")
	if live := s.Live(moved); object.Int(live, "spec", "ordinals", "start") != 1 || object.Label(live, "release") != "" {
		t.Errorf("want all but the ordinals to be undone: %v", live)
	}
	s.wantStays(testkit.Claim("data-db-1", "1Gi"))
}

func TestPodsThatNeverServedDoNotCountTowardsTheReplicasOfAnOverlap(t *testing.T) {
	s := newScenario(t, "")
	hpa, lastLabels := autoscaler("Deployment", "web", 2, 8), testkit.Labels{"app": "last"}
	s.Apply(s.Graph(testkit.Service(front, oldLabels), testkit.Deployment("web", oldLabels, "app:1", 2), hpa), defaults)
	unswitched := s.Graph(testkit.Deployment("web", newLabels, "app:2", 2), hpa)
	unswitched.Add(testkit.Service(front, newLabels), graph.On(hooks.BeforeUpdate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		sandboxtest.Eventually(t, "the second set of pods is there", func() (bool, string) { return len(s.pods(newLabels)) == 2, "" })
		return hooks.Result{}, errors.New("not now")
	})))
	s.Fail(unswitched, recreating, "not now")

	s.Apply(s.Graph(testkit.Service(front, lastLabels), testkit.Deployment("web", lastLabels, "app:3", 2), hpa), recreating)
	if size := object.Size(s.Live(deployment("web"))); size != 2 {
		t.Errorf("the Deployment has %d replicas, want 2", size)
	}
}

func TestAPrunedHPAGoesFirstWhereverTheGraphDeclaresTheReplicas(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.Graph(deletingWhenScaled(1), autoscaler("StatefulSet", "db", 1, 3)), defaults)
	s.wantWarning(s.Plan(s.Graph(deletingWhenScaled(1)), defaults), "deleted first")

	undeclared := deletingWhenScaled(1)
	undeclared.Spec.Replicas = nil
	if warnings := testkit.ChangeOf(t, s.Plan(s.Graph(undeclared), defaults), "HorizontalPodAutoscaler", "db").Warnings; len(warnings) > 0 {
		t.Errorf("with no declared replicas it warns: %q", warnings)
	}
}

func TestARunDeletesNoPVCsThatCameAfterItsPlan(t *testing.T) {
	s, set := newScenario(t, ""), deletingWhenScaled(1)
	s.Apply(s.Graph(set), defaults)
	g := s.Graph()
	first := g.Add(testkit.ConfigMap("first", "a"), graph.On(hooks.AfterCreate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		s.Patch(set, `{"spec": {"replicas": 2}}`)
		sandboxtest.Eventually(t, "the second pod is there", func() (bool, string) { return len(s.pods(oldLabels)) == 2, "" })
		return hooks.Result{}, nil
	})))
	changed := deletingWhenScaled(1)
	changed.Spec.Template.Spec.Containers[0].Image = "db:2"
	g.Add(changed, graph.DependsOn(first))
	s.Fail(g, defaults, "data-db-1", "plan again")
	if size := object.Size(s.Live(set)); size != 2 {
		t.Errorf("the StatefulSet has %d replicas, want 2", size)
	}
}

func TestAnotherControllerThatUndoesEachWriteDoesNotPutOffTheTimeout(t *testing.T) {
	s, web := newScenario(t, ""), testkit.Deployment("web", oldLabels, "never-ready", 1)
	const patience = 1000
	undone := 0
	r := s.start(s.Graph(web), engine.Options{Timeout: 3 * time.Second})
	r.await("the run times out", func() bool {
		if live := s.Live(web); live != nil && object.Size(live) == 1 && undone < patience {
			undone++
			s.Patch(web, `{"spec": {"replicas": 2}}`)
		}
		return r.saw(func(e engine.Event) bool { return e.Phase == engine.Failed })
	})
	if undone == 0 || undone == patience {
		t.Errorf("the run's write was undone %d times", undone)
	}
}

func TestThePVCsOfAnUnfinishedScaleDownAreNotDeletedUnannounced(t *testing.T) {
	s, retaining := newScenario(t, ""), deletingWhenScaled(1)
	retaining.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled = appsv1.RetainPersistentVolumeClaimRetentionPolicyType
	s.Apply(s.Graph(deletingWhenScaled(2)), engine.Options{History: 10})
	slowToEnd := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db-1"}}
	s.Patch(slowToEnd, `{"metadata": {"finalizers": ["example.com/slow"]}}`)

	g := s.Graph()
	g.Add(retaining, graph.NoWait())
	s.Apply(g, defaults)
	s.wantWarning(s.Plan(s.Graph(deletingWhenScaled(1)), defaults), "data-db-1")
	if _, err := s.Fail(s.Graph(deletingWhenScaled(1)), engine.Options{NoDelete: true}, "data-db-1"); !errors.Is(err, engine.ErrDeletes) {
		t.Errorf("got %v, want %q", err, engine.ErrDeletes)
	}
}

func TestUndoingAFailedRunKeepsRetainWhilePodsAreStillGoing(t *testing.T) {
	s, retaining := newScenario(t, ""), deletingWhenScaled(1)
	retaining.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled = appsv1.RetainPersistentVolumeClaimRetentionPolicyType
	good := s.Graph()
	good.Add(deletingWhenScaled(1), graph.NoWait())
	s.Apply(good, engine.Options{History: 10})
	s.Patch(retaining.DeepCopy(), `{"spec": {"replicas": 2}}`)
	sandboxtest.Eventually(t, "the second pod is there", func() (bool, string) { return len(s.pods(oldLabels)) == 2, "" })
	s.Patch(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db-1"}}, `{"metadata": {"finalizers": ["example.com/slow"]}}`)

	s.Fail(s.Graph(retaining), engine.Options{History: 10, RollbackOnFailure: true, Timeout: 2 * time.Second}, "timed out")
	if policy := object.String(s.Live(retaining), "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"); policy != "Retain" {
		t.Errorf("whenScaled is %s", policy)
	}
}

func TestMovingTheOrdinalsHasAVerdictAndIsWaitedFor(t *testing.T) {
	s := newScenario(t, "")
	from := func(start int32) *graph.Graph {
		set := statefulSet("db", oldLabels, "db:1", 2)
		set.Spec.PodManagementPolicy, set.Spec.Ordinals = appsv1.ParallelPodManagement, &appsv1.StatefulSetOrdinals{Start: start}
		set.Spec.Template.Annotations = map[string]string{"sandbox.stateengine.dev/delay": "1s"}
		return s.Graph(testkit.Service(front, oldLabels), set)
	}
	s.Apply(from(1), defaults)
	s.wantVerdict(s.Plan(from(0), defaults), engine.MayDrop, front)
	s.wantVerdict(s.Plan(from(2), defaults), engine.MayDrop, front)
	s.wantVerdict(s.Plan(from(3), defaults), engine.Downtime, front)

	s.Apply(from(3), defaults)
	for _, name := range []string{"db-3", "db-4"} {
		if pod := s.Live(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}); pod == nil || !object.PodServes(pod) {
			t.Errorf("the run has ended before %s is ready", name)
		}
	}
}

func TestScalingAwayThePodOnWhichARolloutIsStuckIsDowntime(t *testing.T) {
	s := newScenario(t, "")
	version := func(image string, replicas int32) *graph.Graph {
		return s.Graph(testkit.Service(front, oldLabels), statefulSet("db", oldLabels, image, replicas))
	}
	s.Apply(version("db:1", 2), defaults)
	s.wantNoVerdict(s.Plan(version("db:1", 1), defaults), engine.Downtime)
	s.applyUntilBroken(version("never-ready", 2), defaults)
	s.wantVerdict(s.Plan(version("never-ready", 1), defaults), engine.Downtime, front)
}
