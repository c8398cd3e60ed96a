package cases

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func TestAggregatedRulesAreNeverEmptied(t *testing.T) {
	s := start(t, "aggregated-clusterrole")
	role := ref("rbac.authorization.k8s.io/v1", "ClusterRole", s.local("case-aggregate"))
	s.Apply(s.load(before), defaults)
	s.awaitField(role, "rules", `[{"apiGroups":[""],"resources":["configmaps"],"verbs":["get"]}]`)
	versions := s.follow(role)
	s.Apply(s.load(before), defaults)
	s.WantNoWrites()

	// A real change of the role must not empty them either.
	g, objects := s.Graph(), s.objects(before)
	objects[1].SetLabels(testkit.Labels{"changed": "yes"})
	g.Add(objects[0])
	g.Add(objects[1])
	s.Converge(g, defaults)
	for _, u := range versions() {
		wantEqual(s, "the number of rules", len(object.Items(u, "rules")), 1)
	}
}

func TestAnInjectedCABundleIsLeftAlone(t *testing.T) {
	s := start(t, "cabundle-injected")
	webhooks := s.objects(before)[0]
	s.Converge(s.load(before), defaults)
	s.patchAs("ca-injector", webhooks, `[{"op":"replace","path":"/webhooks/0/clientConfig/caBundle","value":"aW5qZWN0ZWQ="}]`)
	s.Apply(s.load(before), defaults)
	s.WantNoWrites()
	wantEqual(s, "the bundle", object.String(object.Items(s.get(webhooks), "webhooks")[0], "clientConfig", "caBundle"), "aW5qZWN0ZWQ=")
}

func TestWhatTheServerRespellsOrFillsInIsNoChange(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"empty-null-and-status", "quantities-and-defaults", "large-object"} {
		t.Run(name, func(t *testing.T) {
			s := start(t, name)
			s.Apply(s.load(before), defaults)
			if plan := s.Plan(s.load(before), defaults); plan.HasChanges() {
				t.Errorf("the second plan has changes: %+v", plan.Changes)
			}
			// Controllers may still move the resourceVersion, but with no write the engine cannot.
			s.Apply(s.load(before), defaults)
			s.WantNoWrites()
		})
	}
}

func TestNoAnnotationHoldsACopyOfALargeObject(t *testing.T) {
	s := start(t, "large-object")
	s.Converge(s.load(before), defaults)
	live := s.get(configMap("large"))
	if size := len(s.json(live.Object["data"])); size <= 256<<10 {
		t.Errorf("the data has only %d bytes", size)
	}
	if notes := s.json([]any{live.GetAnnotations(), s.get(inventory).Object}); len(notes) > 8<<10 || strings.Contains(notes, "xxxxxxxx") {
		t.Errorf("the annotations and the inventory have %d bytes: %.2000s", len(notes), notes)
	}
}

func TestAKeyRemovedFromStringDataLeavesTheSecret(t *testing.T) {
	s := start(t, "secret-key-removed")
	s.Converge(s.load(before), defaults)
	s.Converge(s.load(after), defaults)
	s.wantField(credentials, "data", `{"token":"Q0FOQVJZLW5ldw==","user":"YXBw"}`)
}

func TestAnAutoscalersSizeOutlastsAnUpdate(t *testing.T) {
	s := start(t, "replicas-fight-hpa")
	s.Apply(s.load(before), defaults)
	s.awaitField(deployment, "spec.replicas", "3")
	versions := s.follow(deployment)

	change := s.wantAction(s.Plan(s.load(after), defaults), "Deployment", "web", engine.Update)
	s.WantWords(strings.Join(change.Warnings, "\n"), "spec.replicas", "autoscaler")
	s.Converge(s.load(after), defaults)
	wantEqual(s, "the image", imageOf(s.get(deployment)), "registry.example/app:2")
	for _, u := range versions() {
		wantEqual(s, "the size", object.Size(u), 3)
	}
}

func TestASizeHandedToAnAutoscalerNeverFalls(t *testing.T) {
	s := start(t, "replicas-handed-to-hpa")
	s.Converge(s.load(before), defaults)
	versions := s.follow(deployment)
	s.Converge(s.load(after), defaults)
	for _, u := range versions() {
		wantEqual(s, "the size", object.Size(u), 4)
	}
}

func imageOf(u *unstructured.Unstructured) string {
	return object.String(object.Containers(object.Template(u))[0], "image")
}

func TestAProbeHandlerIsSwappedInPlace(t *testing.T) {
	t.Parallel()
	for _, manager := range []string{"", "kubectl-patch"} {
		t.Run("edited by "+cmp.Or(manager, "nobody"), func(t *testing.T) {
			s := start(t, "probe-handler-swap")
			s.Converge(s.load(before), recreating)
			if manager != "" {
				s.patchAs(manager, deployment, `[{"op":"replace","path":"/spec/template/spec/containers/0/livenessProbe/httpGet/path","value":"/alive"}]`)
			}
			wantSame := s.pin(deployment)

			change := s.wantAction(s.Plan(s.load(after), recreating), "Deployment", "web", engine.Update)
			if !slices.ContainsFunc(change.Diff, func(field resource.FieldChange) bool {
				return strings.Contains(field.Path, "httpGet") && field.After == "" && field.Manager == manager
			}) {
				t.Errorf("the plan does not show httpGet going, with the owner %q: %+v", manager, change.Diff)
			}
			s.Converge(s.load(after), recreating)
			wantSame()
			container := object.Containers(object.Template(s.get(deployment)))[0]
			wantEqual(s, "httpGet", s.json(object.Get(container, "livenessProbe", "httpGet")), "null")
			wantEqual(s, "tcpSocket", s.json(object.Get(container, "livenessProbe", "tcpSocket")), `{"port":8080}`)
		})
	}
}

func TestAStrategyChangesToRecreateInPlace(t *testing.T) {
	s := start(t, "strategy-to-recreate")
	s.Converge(s.load(before), recreating)
	wantSame := s.pin(append(s.pods(), deployment)...)
	s.Converge(s.load(after), recreating)
	s.wantField(deployment, "spec.strategy", `{"type":"Recreate"}`)
	wantSame()
}
