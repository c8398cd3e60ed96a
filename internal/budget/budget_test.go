package budget_test

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/budget"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }

var defaults = engine.Options{}

// wantAtMost checks the requests of the last run. It leaves out the renewals of
// the lock, which come every two seconds and so depend on the machine.
func wantAtMost(e *testkit.Env, work string, limit int) {
	e.T.Helper()
	requests := slices.DeleteFunc(e.Requests.All(), func(r testkit.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.Path, "/leases/")
	})
	e.T.Logf("%s: %d requests", work, len(requests))
	if len(requests) == 0 || len(requests) > limit {
		e.T.Errorf("%s made %d requests, and its budget is %d; the first are %v", work, len(requests), limit, requests[:min(len(requests), 50)])
	}
	if i := slices.IndexFunc(requests, func(r testkit.Request) bool { return strings.Contains(r.Query, "watch=true") }); i >= 0 {
		e.T.Errorf("%s had nothing to wait for, yet it watched: %s", work, requests[i])
	}
}

func wantActions(e *testkit.Env, result *engine.Result, action engine.Action, want int) {
	e.T.Helper()
	got := 0
	for _, node := range result.Nodes {
		if node.Action == action {
			got++
		}
	}
	if got != want {
		e.T.Errorf("%d nodes have the action %q, want %d", got, action, want)
	}
}

// One install serves every step, since it is what takes the time.
func TestAThousandObjectsStayWithinTheirBudgets(t *testing.T) {
	e := testkit.New(t)
	objects := budget.Objects(budget.Size)

	wantActions(e, e.Apply(e.Graph(objects...), defaults), engine.Create, budget.Size)
	wantAtMost(e, "the first apply", budget.FirstApply)

	wantActions(e, e.Apply(e.Graph(objects...), defaults), engine.None, budget.Size)
	wantAtMost(e, "an unchanged apply", budget.Unchanged)
	e.WantNoWrites()

	if plan := e.Plan(e.Graph(objects...), defaults); plan.HasChanges() {
		t.Error("the plan of an unchanged graph has changes")
	}
	wantAtMost(e, "an unchanged plan", budget.Unchanged)

	objects[0].(*corev1.ConfigMap).Data["level"] = "debug"
	wantActions(e, e.Apply(e.Graph(objects...), defaults), engine.Update, 1)
	wantAtMost(e, "an apply with one object changed", budget.OneChanged)

	drifts := []string{
		`{"data":{"level":"drifted"}}`,
		`{"data":{"password":"ZHJpZnRlZA=="}}`,
		`{"automountServiceAccountToken":null}`,
		`[{"op":"add","path":"/rules/0/verbs/-","value":"delete"}]`,
		`[{"op":"add","path":"/subjects/-","value":{"kind":"ServiceAccount","name":"other"}}]`,
	}
	drifted := objects[budget.Size/2:][:len(drifts)]
	for i, patch := range drifts {
		e.Patch(drifted[i], patch)
	}
	plan := e.Plan(e.Graph(objects...), defaults)
	wantAtMost(e, "a plan with drift in each kind", budget.Unchanged)
	for _, obj := range drifted {
		if change := testkit.ChangeOf(t, plan, obj.GetObjectKind().GroupVersionKind().Kind, obj.GetName()); change.Action != engine.Update || !change.Drift {
			t.Errorf("the drift was not seen: %+v", change)
		}
	}
}
