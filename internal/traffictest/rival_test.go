package traffictest

import (
	"testing"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/testkit"
)

// A rival is another Deployment whose selector matches the pods of a handover. Kubernetes has it adopt any ReplicaSet of those that has no owner.

var strict = engine.Options{Recreate: true, NoDowntime: true}

func TestADeploymentThatTakesOverASelectorAdoptsNoOldPods(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.Graph(testkit.Service(front, oldLabels), testkit.Deployment("web", oldLabels, "app:1", 2)), defaults)
	check := s.keepsEndpoints(front, 2, 2)

	moved := testkit.Deployment("web", newLabels, "app:1", 2)
	s.applyUntilBroken(s.Graph(testkit.Service(front, oldLabels), moved, testkit.Deployment("next", oldLabels, "app:never-ready", 1)), strict)
	s.awaitImages(front, "app:1")
	s.Converge(s.Graph(testkit.Service(front, oldLabels), moved, testkit.Deployment("next", oldLabels, "app:2", 2)), strict)
	s.awaitImages(front, "app:2")
	s.WantNothingDetached()
	check()
}

func TestTwoDeploymentsSwapTheirLabels(t *testing.T) {
	s := newScenario(t, "")
	apply := func(ofWeb, ofShop testkit.Labels) {
		s.Converge(s.Graph(testkit.Service(front, oldLabels), testkit.Service("other", newLabels),
			slow(testkit.Deployment("web", ofWeb, "web:1", 2)), slow(testkit.Deployment("shop", ofShop, "shop:1", 2))), strict)
	}
	apply(oldLabels, newLabels)
	checkFront, checkOther := s.keepsEndpoints(front, 2, 2), s.keepsEndpoints("other", 2, 2)

	apply(newLabels, oldLabels)
	s.awaitImages(front, "shop:1")
	s.awaitImages("other", "web:1")
	s.WantNothingDetached()
	checkFront()
	checkOther()
}

func TestAReleaseKeepsItsOldPodsFromAPredecessorThatIsNotPrunedYet(t *testing.T) {
	s, options := newScenario(t, ""), failingApp2()
	s.Apply(s.Graph(testkit.Service(front, oldLabels), testkit.Deployment("earlier", oldLabels, "app:0", 2)), defaults)
	s.Apply(s.release(oldLabels, "app:1", options...), engine.Options{NoPrune: true})
	check := s.keepsEndpoints(front, 4, 2)

	s.Fail(s.release(oldLabels, "app:2", options...), strict, "the smoke test failed")
	s.awaitImages(front, "app:1")
	// To go back, the Deployment has to start pods of its own.
	s.Converge(s.release(oldLabels, "app:1", options...), strict)
	s.awaitImages(front, "app:1")
	s.wantServing(front, oldLabels, 2)
	s.wantGone(deployment("earlier"))
	check()
}
