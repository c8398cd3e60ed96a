package cases

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func TestAdoptionRemovesTheEarlierAppliersFieldsAndKeepsOthers(t *testing.T) {
	t.Parallel()
	for _, manager := range []string{kubectlApply, "helm"} {
		t.Run(manager, func(t *testing.T) {
			s := start(t, "adopt-client-side")
			settings := configMap("settings")
			s.createAs(manager, before)
			s.patchAs("kubectl-annotate", settings, `{"metadata":{"annotations":{"example.com/note":"keep"}}}`)
			wantSame := s.pin(settings)

			change := s.wantAction(s.Plan(s.load(after), adopting), "ConfigMap", "settings", engine.Update)
			wantEqual(s, "the diff", change.Diff, []resource.FieldChange{{Path: "data.legacy", Before: `"b"`, Manager: manager}})
			s.Converge(s.load(after), adopting)
			s.wantField(settings, "data", `{"mode":"a"}`)
			wantEqual(s, "the note", object.Annotation(s.get(settings), "example.com/note"), "keep")
			wantSame()
		})
	}
}

func TestAdoptingABoundVolumeKeepsItsBinding(t *testing.T) {
	s := start(t, "bound-volume-reapply")
	name := s.local("case-bound")
	data, volume := claim(name), ref("v1", "PersistentVolume", name)
	s.createAs(kubectlApply, before)
	s.awaitField(data, "status.phase", `"Bound"`)
	claims, volumes := s.follow(data), s.follow(volume)

	s.Converge(s.load(before), adopting)
	for _, u := range claims() {
		wantEqual(s, "the claim's volume", object.String(u, "spec", "volumeName"), name)
		wantEqual(s, "the claim's phase", object.String(u, "status", "phase"), "Bound")
	}
	for _, u := range volumes() {
		wantEqual(s, "the volume's claim", object.String(u, "spec", "claimRef", "uid"), string(s.UID(data)))
	}
}

func TestAnObjectCreatedAsCreateOnlyCanBeUpdatedLater(t *testing.T) {
	s := start(t, "create-then-update")
	s.Converge(s.with(before, "ConfigMap/settings", graph.State(resource.CreateOnly)), defaults)
	s.Converge(s.load(after), defaults)
	s.wantField(configMap("settings"), "data", `{"mode":"b"}`)
}

func TestAnObjectThatAnotherGraphAdoptedIsNotPruned(t *testing.T) {
	s := start(t, "moved-between-apps")
	s.Converge(s.load(before), defaults)
	wantSame := s.pin(configMap("shared"))
	second := graph.New("second", graph.Namespace(s.Namespace))
	second.Add(s.objects(other)[0])

	_, err := s.Fail(second, defaults, s.Namespace+"/app")
	s.wantError(err, engine.ErrNotOwned)
	s.WantNoWrites()

	s.Converge(second, adopting)
	s.Converge(s.load(after), defaults)
	s.wantListed("shared", false)
	wantSame()
	s.Apply(second, defaults)
	s.WantNoWrites()
}

func TestANodeCanChangeItsID(t *testing.T) {
	s := start(t, "node-renamed")
	s.Converge(s.with(before, "ConfigMap/settings", graph.ID("old")), defaults)
	wantSame := s.pin(configMap("settings"))
	result := s.Converge(s.with(before, "ConfigMap/settings", graph.ID("new")), defaults)
	if result.Changed() || len(result.Nodes) != 1 {
		t.Errorf("want one unchanged node, got %+v", result.Nodes)
	}
	wantSame()
}

func TestSomeoneElsesObjectIsNeitherChangedNorPruned(t *testing.T) {
	t.Parallel()
	for _, state := range []resource.State{resource.Present, resource.Exists, resource.CreateOnly} {
		t.Run(string(state), func(t *testing.T) {
			s := start(t, "preexisting-object")
			theirs := testkit.ConfigMap("theirs", "original")
			theirs.Namespace = s.Namespace
			s.Must(s.Client.Create(t.Context(), theirs, client.FieldOwner("kubectl-create")))

			if g := s.with(before, "ConfigMap/theirs", graph.State(state)); state == resource.Present {
				_, err := s.Fail(g, defaults, "theirs", "kubectl-create", "--adopt")
				s.wantError(err, engine.ErrNotOwned)
				s.WantNoWrites()
			} else {
				s.Converge(g, defaults)
			}
			s.Converge(s.load(after), defaults)
			s.wantField(theirs, "data", `{"k":"original"}`)
			wantEqual(s, "its version", s.get(theirs).GetResourceVersion(), theirs.ResourceVersion)
		})
	}
}

func TestAPlanShowsThatASecretChangesButNotItsValues(t *testing.T) {
	s := start(t, "secret-in-diff")
	s.createAs(kubectlApply, before)
	plan := s.Plan(s.load(after), adopting)
	if token := s.fieldChange(s.wantAction(plan, "Secret", "creds", engine.Update), "data.token"); !token.Sensitive || token.Before == "" || token.After == "" {
		t.Errorf("want a hidden change of value, got %+v", token)
	}
	r := s.begin(s.load(after), adopting)
	result := r.succeeds()
	s.wantField(credentials, "data", `{"token":"Q0FOQVJZLW5ldw=="}`)
	s.wantHidden([]string{"CANARY-old", "CANARY-new"}, plan, result, r.events, s.get(credentials).Object["metadata"], s.get(inventory))
}
