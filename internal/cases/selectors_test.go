package cases

import (
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestASelectorGainsALabelWithoutLosingAnEndpoint(t *testing.T) {
	s := start(t, "deployment-selector-added")
	s.Converge(s.load(before), defaults)
	fewest := s.WatchEndpoints("web", 2)
	old, oldPods, oldSet := s.UID(deployment), s.pods(), &s.List("apps/v1", "ReplicaSet")[0]
	wantSame := s.pin(append(s.pods(), deployment, service, oldSet)...)

	_, err := s.Fail(s.load(after), defaults, "spec.selector", "--recreate")
	s.wantError(err, engine.ErrImmutable)
	s.WantNoWrites()
	wantSame()

	bystander := testkit.ReplicaSet("bystander", testkit.Labels{"app": "bystander"}, "registry.example/app:1", 0)
	s.Create(bystander)
	wantSame = s.pin(service, bystander)
	s.Converge(s.load(after), recreating)
	if low := fewest(); low < 2 {
		t.Errorf("the Service fell to %d endpoints", low)
	}
	s.wantReplaced(deployment, old)
	s.wantGone(append(oldPods, oldSet)...)
	s.wantPodsOf(deployment, 2)
	wantSame()
	s.Must(s.Client.Delete(t.Context(), s.get(bystander)))
	s.WantNothingDetached()
}

func TestASelectorLosesALabelWithoutLosingTheCurrentPods(t *testing.T) {
	s := start(t, "deployment-selector-removed")
	s.Converge(s.load(before), defaults)
	s.Create(testkit.Service("web", testkit.Labels{"app": "web"}))
	fewest := s.WatchEndpoints("web", 2)
	old := s.UID(deployment)

	var mu sync.Mutex
	var kept []types.UID // the new Deployment's ReplicaSets, each time one is deleted
	s.begin(s.load(after), recreating, beforeDelete("/replicasets/", func() {
		var sets appsv1.ReplicaSetList
		if err := s.Client.List(t.Context(), &sets, client.InNamespace(s.Namespace)); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, set := range sets.Items {
			if owner := metav1.GetControllerOf(&set); owner != nil && owner.UID != old {
				kept = append(kept, set.UID)
			}
		}
	})).succeeds()
	s.wantReplaced(deployment, old)
	s.wantPodsOf(deployment, 2)
	s.WantNothingDetached()
	sets := s.List("apps/v1", "ReplicaSet")
	wantEqual(s, "the number of ReplicaSets", len(sets), 1)
	for _, uid := range kept {
		wantEqual(s, "the current ReplicaSet", sets[0].GetUID(), uid)
	}
	if low := fewest(); low < 2 {
		t.Errorf("the Service fell to %d endpoints", low)
	}
	s.Apply(s.load(after), recreating)
	s.WantNoWrites()
}

func TestOldPodsOutlastAReplacementThatIsNeverReady(t *testing.T) {
	s := start(t, "replacement-never-ready")
	s.Converge(s.load(before), defaults)
	oldPods, oldSet := s.pods(), &s.List("apps/v1", "ReplicaSet")[0]
	wantSame := s.pin(append(s.pods(), oldSet)...)

	s.begin(s.load(after), recreating).waitsFor("web", "Unschedulable").interrupt()
	s.timeOut(s.with(after, "Deployment/web", graph.Timeout(brief)), recreating, "Unschedulable")
	wantSame()
	for _, old := range oldPods {
		s.wantField(old, "status.phase", `"Running"`)
	}

	// Every run has a new engine, which knows only what the cluster tells it.
	mended := s.objects(after)[0]
	unstructured.RemoveNestedField(mended.Object, "spec", "template", "spec", "nodeSelector")
	s.Converge(s.Graph(mended), recreating)
	s.wantGone(append(oldPods, oldSet)...)
	s.wantPodsOf(deployment, 2)
	s.WantNothingDetached()
}
