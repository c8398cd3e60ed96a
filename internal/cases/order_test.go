package cases

import (
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

func TestACustomResourceComesInOneRunWithItsDefinition(t *testing.T) {
	s := start(t, "crd-and-cr-together")
	objects := s.objects(before)
	widget, definition := objects[0], objects[1]
	if change := s.wantAction(s.Plan(s.load(before), defaults), "Widget", "one", engine.Create); change.Unchecked == "" {
		t.Errorf("the Widget is not marked as unchecked: %+v", change)
	}
	s.wantGone(definition)
	s.Converge(s.load(before), defaults)

	change := s.wantAction(s.Plan(s.load(after), defaults), "Widget", "one", engine.Update)
	wantEqual(s, "the planned depth", s.fieldChange(change, "spec.depth").After, "2")
	s.Converge(s.load(after), defaults)
	s.wantField(widget, "spec", `{"depth":2,"size":1}`)
}

func TestANamespaceIsPlannedWithoutBeingCreatedAndThenComesFirst(t *testing.T) {
	s := start(t, "plan-new-namespace")
	objects := s.objects(before)
	data, namespace := objects[0], objects[1]
	plan := s.Plan(s.load(before), defaults)
	wantEqual(s, "the number of changes", len(plan.Changes), 2)
	s.wantAction(plan, "Namespace", namespace.GetName(), engine.Create)
	s.wantAction(plan, "ConfigMap", "data", engine.Create)
	s.wantGone(namespace)

	s.Apply(s.load(before), defaults)
	wantEqual(s, "the tries that the ConfigMap took", s.writes(anyMethod, "/configmaps/data"), 1)
	s.wantField(data, "data", `{"k":"v"}`)
}

func TestAWorkloadDoesNotWaitForAClaimThatWaitsForIt(t *testing.T) {
	s := start(t, "pvc-first-consumer")
	g, nodes := s.build(before)
	nodes["Deployment/web"].With(graph.DependsOn(nodes["PersistentVolumeClaim/data"]))
	s.Converge(g, defaults)
	s.wantField(claim("data"), "status.phase", `"Bound"`)
	s.wantPodsOf(deployment, 1)
}

func TestAWebhookThatIsNotUpYetIsWaitedFor(t *testing.T) {
	s := start(t, "webhook-not-ready")
	s.createAs(kubectlApply, other)
	sandboxtest.Eventually(t, "the webhook to be in force", func() (bool, string) {
		checked := s.objects(before)[0]
		checked.SetNamespace(s.Namespace)
		err := s.Client.Create(t.Context(), checked, client.DryRunAll)
		return apierrors.IsInternalError(err), fmt.Sprint(err)
	})

	began := time.Now()
	r := s.begin(s.load(before), defaults).waitsFor("checked", "failed calling webhook")
	const tries = 7
	sandboxtest.Eventually(t, "several tries", func() (bool, string) {
		return s.writes(anyMethod, "/configmaps/checked") >= tries, fmt.Sprint(s.Requests.Writes())
	})
	if took := time.Since(began); took < time.Second {
		t.Errorf("%d tries within %s is no back-off", tries, took)
	}
	s.deleteAll(other)
	r.succeeds()
	s.wantNoDelete()
	s.wantField(configMap("checked"), "data", `{"k":"v"}`)
}
