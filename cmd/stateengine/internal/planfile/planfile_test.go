package planfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stateengine/stateengine/engine"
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
		Options: Options{true, true, true, true, true, true, true, true, []string{"web"}},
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

func TestOtherFilesAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		`{"kind": "SavedPlan", "format": 2, "changes": "a new shape"}`: "has format 2",
		`{"kind": "SavedPlan", "format": 1, "changes": 7}`:             "is damaged",
		`{"kind": "Plan", "changes": []}`:                              "not a saved plan",
		`kind: Graph`:                                                  "not a saved plan",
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
