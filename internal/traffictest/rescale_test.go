package traffictest

import (
	"context"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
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
	for name, labels := range map[string]testkit.Labels{"an update": oldLabels, "an overlap": newLabels} {
		t.Run(name, func(t *testing.T) {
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
