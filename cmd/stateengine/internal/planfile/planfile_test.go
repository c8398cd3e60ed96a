package planfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/resource"
)

func reviewed() *engine.Plan {
	return &engine.Plan{Changes: []engine.Change{
		{Node: "web", Object: resource.ID{Group: "apps", Kind: "Deployment", Namespace: "prod", Name: "web"}, Action: engine.Recreate, Basis: "b1"},
		{Node: "db", Action: engine.None, Hooks: []string{"migrate"}},
	}}
}

func TestFormat1IsStillRead(t *testing.T) {
	got, err := Read("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := &File{
		Server: "https://cluster.example:6443",
		Input: Input{
			Files: []string{"shop.yaml"}, VarFiles: []string{"upgrade.yaml"},
			Name: "shop", Namespace: "prod", DefaultNamespace: "default", VarNames: []string{"tag"},
		},
		Options: Options{
			Destroy: true, CreateNamespace: true, Recreate: true, Adopt: true, AllowDataLoss: true,
			AllowEmpty: true, NoPrune: true, SkipHooks: true, Only: []string{"web"},
		},
		Digest:  "d1",
		Changes: Changes(reviewed()),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if err := got.Check(reviewed()); err != nil {
		t.Error(err)
	}
}

func TestADrainOfZeroIsNotTakenForTheDefault(t *testing.T) {
	got, err := Read("testdata/format1-traffic.json")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(Options{NoDowntime: true, Drain: &metav1.Duration{}}, got.Options); diff != "" {
		t.Error(diff)
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		`{"kind": "SavedPlan", "format": 2, "changes": "a new shape"}`:    "has format 2",
		`{"kind": "SavedPlan", "format": 1, "changes": 7}`:                "is damaged",
		`{"kind": "SavedPlan", "format": 1, "options": {"drain": "-1s"}}`: "is damaged",
		`{"kind": "Plan", "changes": []}`:                                 "not a saved plan",
		`kind: Graph`:                                                     "not a saved plan",
	} {
		path := filepath.Join(t.TempDir(), "plan")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestEveryDifferenceMakesAPlanStale(t *testing.T) {
	saved := File{Changes: Changes(reviewed())}
	extra := engine.Change{Object: resource.ID{Kind: "Secret", Name: "x"}, Action: engine.Delete}
	for want, change := range map[string]func(*engine.Plan){
		"was recreate, and is now update": func(p *engine.Plan) { p.Changes[0].Action = engine.Update },
		"Deployment prod/web has changed": func(p *engine.Plan) { p.Changes[0].Basis = "b2" },
		"node db has changed":             func(p *engine.Plan) { p.Changes[1].Hooks = nil },
		"node db is no longer part":       func(p *engine.Plan) { p.Changes = p.Changes[:1] },
		"Secret x was not in the plan":    func(p *engine.Plan) { p.Changes = append(p.Changes, extra) },
	} {
		plan := reviewed()
		change(plan)
		if err := saved.Check(plan); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPlanThatListsItsEffectsApprovesNoOthers(t *testing.T) {
	set := resource.ID{Group: "apps", Kind: "StatefulSet", Namespace: "prod", Name: "db"}
	planWith := func(kinds ...engine.EffectKind) *engine.Plan {
		change := engine.Change{Node: "db", Object: set, Action: engine.Update, Basis: "b1"}
		for _, kind := range kinds {
			change.Stages = append(change.Stages, engine.Stage{Name: "a stage", Effects: []engine.Effect{{Kind: kind, Object: set}}})
		}
		return &engine.Plan{Changes: []engine.Change{change}}
	}
	saved, err := Read("testdata/format1-effects.json")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(Changes(planWith(engine.EffectStopPods)), saved.Changes); diff != "" {
		t.Error(diff)
	}
	if err := errors.Join(saved.Check(planWith(engine.EffectStopPods)), saved.Check(planWith())); err != nil {
		t.Error(err)
	}
	if err := saved.Check(planWith(engine.EffectDelete)); err == nil || !strings.Contains(err.Error(), "now needs a stage that was not in the plan") {
		t.Errorf("got %v", err)
	}
	saved.ListsEffects = false
	if err := saved.Check(planWith(engine.EffectDelete)); err != nil {
		t.Errorf("a file that lists no effects: %v", err)
	}
}

func TestASavedPlanApprovesOnlyTheLossesThatItLists(t *testing.T) {
	saved, err := Read("testdata/format1-losses.json")
	table.Must(t, err)
	planWith := func(loss, downtime string) *engine.Plan {
		return &engine.Plan{Changes: []engine.Change{{
			Object: saved.Changes[0].Object, Action: engine.Update, Basis: "b1", Losses: []string{loss}, Traffic: &engine.Traffic{Verdict: engine.Downtime, Reason: downtime},
		}}}
	}
	const loss, downtime = "one PVC is deleted", "Service prod/db will lose its pods"
	table.Equal(t, "what is saved", Changes(planWith(loss, downtime)), saved.Changes)
	table.Must(t, saved.Check(planWith(loss, downtime)))
	table.Equal(t, "more data is refused", saved.Check(planWith("two PVCs are deleted", downtime)) != nil, true)
	table.Equal(t, "other downtime is refused", saved.Check(planWith(loss, "Service prod/other will lose its pods")) != nil, true)

	// The first release saved neither.
	saved.ListsEffects, saved.Changes[0].Losses, saved.Changes[0].Downtime = false, nil, ""
	table.Must(t, saved.Check(planWith(loss, downtime)))
}
