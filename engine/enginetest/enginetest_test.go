package enginetest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/engine/enginetest"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
)

// failures collects what a test would have reported.
type failures struct {
	testing.TB
	text string
}

func (f *failures) Errorf(format string, args ...any) { f.text += fmt.Sprintf(format, args...) }

func TestExpectNamesEveryDifference(t *testing.T) {
	f := &failures{TB: t}
	enginetest.Expect(f, enginetest.Plan(t, shop("web:1", "blue")), enginetest.Actions{"Deployment shop/web": engine.Update, "db": engine.None})
	for _, want := range []string{"ConfigMap shop/settings: got create, want none", "web: got create, want update", "db: not in the plan"} {
		if !strings.Contains(f.text, want) {
			t.Errorf("%q is not in:\n%s", want, f.text)
		}
	}
}

func TestAnEarlierGraphIsAppliedWithItsValuesAndRulesButNoHooks(t *testing.T) {
	never := hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		t.Error("a hook ran")
		return hooks.Result{}, nil
	})
	build := func(value string, kept bool) *graph.Graph {
		g := graph.New("shop", graph.Namespace("shop"))
		first := g.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "first"}, Data: map[string]string{"a": value}})
		pods := g.Add(web("web:1", "blue"), graph.On(hooks.BeforeChange, never))
		g.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "copy"}}, graph.DependsOn(first, pods),
			graph.Build(func(values graph.Values, cm *corev1.ConfigMap) error {
				var live corev1.ConfigMap
				err := errors.Join(values.Live(first, &live), values.Live(pods, &appsv1.Deployment{}))
				cm.Data = live.Data
				return err
			}))
		if kept {
			g.Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, graph.Keep())
		}
		return g
	}
	enginetest.Expect(t, enginetest.Plan(t, build("1", false), enginetest.After(build("1", true))), enginetest.Actions{"Secret kept": engine.Keep})
	enginetest.Expect(t, enginetest.Plan(t, build("2", false), enginetest.After(build("1", false)), enginetest.After(build("2", false))), nil)
}

func TestEarlierGraphsCanRecreateAndPrune(t *testing.T) {
	first := shop("web:1", "blue")
	first.Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "old"}})
	last := shop("web:1", "green")
	enginetest.Expect(t, enginetest.Plan(t, last, enginetest.After(first), enginetest.After(last)), nil)
}

func TestAnOwnerNeedsNoUIDAndIsLeftAsItWas(t *testing.T) {
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "owner"}}
	owned := func(image string) *graph.Graph {
		g := graph.New("shop", graph.Owner(owner))
		g.Add(web(image, "blue"))
		return g
	}
	plan := enginetest.Plan(t, owned("web:2"), enginetest.After(owned("web:1")))
	if diff := plan.Changes[0].Diff; len(diff) != 1 || len(owner.Finalizers) > 0 {
		t.Errorf("the diff is %v, and the owner %+v", diff, owner.ObjectMeta)
	}
}

func TestASetupThatCannotWorkIsExplained(t *testing.T) {
	waits := shop("web:1", "blue")
	waits.AddRef(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "license"}})
	for want, options := range map[string][]enginetest.Option{
		"Secret shop/license": {enginetest.After(waits)},
		"is nil":              {enginetest.After(nil)},
		"Live and Fake":       {enginetest.Live(web("a", "b")), enginetest.Fake(fake.NewFakeClient())},
	} {
		if _, err := enginetest.TryPlan(t.Context(), shop("web:1", "blue"), options...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

const (
	goldenVariable  = "ENGINETEST_TEST_GOLDEN"
	ownFlagVariable = "ENGINETEST_TEST_OWN_FLAG"
)

// ownUpdate is declared as a user's test would, in some runs of the child process.
var ownUpdate = func() *bool {
	if os.Getenv(ownFlagVariable) == "" {
		return new(bool)
	}
	return flag.Bool("update", false, "")
}()

func TestUpdateWritesGoldenFilesWithOrWithoutTheTestsOwnFlag(t *testing.T) {
	if path := os.Getenv(goldenVariable); path != "" {
		fmt.Println("own flag:", *ownUpdate)
		enginetest.Golden(t, enginetest.Plan(t, shop("web:1", "blue")), path)
		return
	}
	for _, own := range []string{"", "yes"} {
		path := filepath.Join(t.TempDir(), "new", "plan.golden")
		run := func(wantPass bool, wantOutput string, args ...string) {
			t.Helper()
			child := exec.CommandContext(t.Context(), os.Args[0], append(args, "-test.run=^"+t.Name()+"$")...)
			child.Env = append(os.Environ(), goldenVariable+"="+path, ownFlagVariable+"="+own)
			if out, err := child.CombinedOutput(); (err == nil) != wantPass || !strings.Contains(string(out), wantOutput) {
				t.Fatalf("with %v: %v, and want %q in:\n%s", args, err, wantOutput, out)
			}
		}
		run(false, "write it with go test -update", "-update=false")
		run(true, fmt.Sprint("own flag: ", own != ""), "-update")
		run(true, "own flag: false")
		if err := os.WriteFile(path, []byte("none web\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		run(false, "the plan differs")
	}
}

func BenchmarkPlan(b *testing.B) {
	for name, against := range map[string]enginetest.Option{
		"live":    enginetest.Live(web("web:1", "blue")),
		"fake":    enginetest.Fake(fake.NewClientBuilder().WithObjects(web("web:1", "blue")).Build()),
		"earlier": enginetest.After(shop("web:1", "blue")),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				enginetest.Plan(b, shop("web:1", "green"), against)
			}
		})
	}
}
