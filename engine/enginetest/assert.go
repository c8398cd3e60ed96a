package enginetest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/stateengine/stateengine/engine"
)

// Actions says what is to happen to nodes. A key is a node's id, or its object
// as "Kind name" or "Kind namespace/name".
type Actions map[string]engine.Action

// Expect fails the test unless the plan has these actions, and [engine.None]
// for every other node. With nil it expects that nothing changes.
func Expect(t testing.TB, plan *engine.Plan, want Actions) {
	t.Helper()
	if plan == nil {
		t.Error("there is no plan")
		return
	}
	var problems []string
	unused := maps.Clone(want)
	for _, change := range plan.Changes {
		wanted := engine.None
		for _, key := range []string{change.Object.Kind + " " + change.Object.Name, change.Object.String(), change.Node} {
			if action, ok := want[key]; ok {
				wanted = action
				delete(unused, key)
			}
		}
		if change.Action != wanted {
			problems = append(problems, fmt.Sprintf("%s: got %s, want %s", change.Node, change.Action, wanted))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(unused)) {
		problems = append(problems, fmt.Sprintf("%s: not in the plan, want %s", key, unused[key]))
	}
	if len(problems) > 0 {
		t.Errorf("%s\n\nThe plan is:\n%s", strings.Join(problems, "\n"), plan)
	}
}

// Golden fails the test unless the file at path holds the plan, as
// [engine.Plan.String] writes it. With go test -update it writes the file instead.
// That works whether or not the test's package has an -update flag of its own.
func Golden(t testing.TB, plan *engine.Plan, path string) {
	t.Helper()
	if plan == nil {
		t.Error("there is no plan")
		return
	}
	got := plan.String()
	if update.set {
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(got), 0o644)); err != nil {
			t.Errorf("updating the golden file: %v", err)
		}
		return
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Errorf("%v; write it with go test -update", err)
		return
	}
	// Git may have changed the line endings.
	want := strings.ReplaceAll(string(data), "\r\n", "\n")
	if diff := gocmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
		t.Errorf("the plan differs from %s (-file +plan); accept it with go test -update:\n%s", path, diff)
	}
}
