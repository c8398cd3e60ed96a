package engine_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func TestANodeIsBuiltFromItsDependencyAndUnknownUntilThen(t *testing.T) {
	e := testkit.New(t)
	g := e.Graph()
	service := g.Add(testkit.Service("web", nil))
	g.Add(testkit.ConfigMap("x", resource.Unknown), graph.DependsOn(service), graph.Build(func(values graph.Values, cm *corev1.ConfigMap) error {
		var live corev1.Service
		if err := values.Live(service, &live); err != nil {
			return err
		}
		cm.Data["k"] = live.Spec.ClusterIP
		return nil
	}))
	if change := e.Plan(g, defaults).Changes[1]; change.Action != engine.Create || change.Unchecked == "" {
		t.Errorf("planned %+v", change)
	}
	var live corev1.Service
	e.Must(e.Converge(g, defaults).Live(service, &live))
	if live.Spec.ClusterIP == "" || valueOf(e, "x") != live.Spec.ClusterIP || e.Plan(g, defaults).HasChanges() {
		t.Errorf("the value is %q and the address %q", valueOf(e, "x"), live.Spec.ClusterIP)
	}
}

func TestANodeWhoseConditionTurnsFalseIsPruned(t *testing.T) {
	e := testkit.New(t)
	e.Create(testkit.ConfigMap("flag", "on"))
	g := e.Graph()
	flag := g.AddRef(testkit.ConfigMap("flag", ""))
	x := g.Add(frozen("1"), graph.DependsOn(flag), graph.When(func(values graph.Values) (bool, error) {
		var cm corev1.ConfigMap
		err := values.Live(flag, &cm)
		return cm.Data["k"] == "on", err
	}))
	g.Add(testkit.ConfigMap("after", "v"), graph.DependsOn(x))
	expect(e, g, engine.Create, "1")
	e.Patch(testkit.ConfigMap("flag", ""), `{"data":{"k":"off"}}`)
	expect(e, g, engine.Delete, "missing")
	g.Add(testkit.ConfigMap("reader", "v"), graph.DependsOn(x), graph.Build(func(values graph.Values, _ *corev1.ConfigMap) error {
		return values.Live(x, &corev1.ConfigMap{})
	}))
	e.Fail(g, defaults, "has left the graph")
}

func TestAWorkloadRollsWhenItsConfigChangesAndOnlyThen(t *testing.T) {
	e := testkit.New(t)
	version := func(config, secret string) *graph.Graph {
		web := testkit.Deployment("web", oldLabels, "app", 1)
		name := corev1.LocalObjectReference{Name: "x"}
		web.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: name}}, {SecretRef: &corev1.SecretEnvSource{LocalObjectReference: name}},
		}
		g := e.Graph(testkit.ConfigMap("x", config), testkit.Secret("x", secret))
		g.Add(web, graph.RollOnChange())
		return g
	}
	e.Converge(version("1", "first-value"), defaults)
	for _, g := range []*graph.Graph{version("2", "first-value"), version("2", "second-value")} {
		pods := uids(e, "Pod")
		if change := e.Plan(g, defaults).Changes[2]; change.Action != engine.Update || change.Unchecked != "" {
			t.Errorf("planned %+v", change)
		}
		if e.Converge(g, defaults); maps.Equal(pods, uids(e, "Pod")) {
			t.Error("the pods did not roll")
		}
	}
}

func TestNoOutputHoldsASecretOrATerminalEscape(t *testing.T) {
	e := testkit.New(t)
	var output strings.Builder
	opts := engine.Options{OnEvent: func(event engine.Event) { fmt.Fprintln(&output, event) }}
	run := func(password string, copyTo func(cm *corev1.ConfigMap, derived string)) {
		g := e.Graph(testkit.ConfigMap("escape", password+"\x1b[2J\u009b"))
		secret := g.Add(testkit.Secret("s", password))
		g.Add(testkit.ConfigMap("x", ""), graph.DependsOn(secret), graph.Build(func(values graph.Values, cm *corev1.ConfigMap) error {
			var live corev1.Secret
			err := values.Live(secret, &live)
			copyTo(cm, strings.ToLower(string(live.Data["k"])))
			return err
		}))
		plan, planErr := e.Engine(opts).Plan(t.Context(), g)
		result, err := e.Engine(opts).Apply(t.Context(), g)
		stored, _ := json.Marshal(e.Live(testkit.ConfigMap("stateengine.app", "")))
		fmt.Fprintln(&output, *plan, planErr, result.Nodes, err, string(stored))
	}
	asData := func(cm *corev1.ConfigMap, derived string) { cm.Data["k"] = derived }
	run("CANARY one", asData)
	run("CANARY two", asData)
	// The server echoes the invalid value.
	run("CANARY two", func(cm *corev1.ConfigMap, derived string) { cm.Labels = testkit.Labels{"l": derived} })
	e.WantWords(output.String(), "data.k", `Invalid value: "(redacted)"`, `\u001b[2J\u009b`)
	for _, leak := range []string{"CANARY", "canary", base64.StdEncoding.EncodeToString([]byte("CANARY")), "\x1b", "\u009b"} {
		if strings.Contains(output.String(), leak) {
			t.Errorf("%q is in:\n%s", leak, &output)
		}
	}
	if got := object.String(e.Live(frozen("")), "data", "k"); got != "canary two" {
		t.Errorf("the value is %q", got)
	}
}

func TestAPlanClaimsNothingThatAnUnfinishedBuildLeftOut(t *testing.T) {
	fill := func(cm *corev1.ConfigMap, live *corev1.Service) {
		cm.Data = map[string]string{"k": "http://" + live.Spec.ClusterIP}
	}
	unknown := `"` + resource.Unknown + `"`
	for name, c := range map[string]struct {
		build func(cm *corev1.ConfigMap, live *corev1.Service, err error) error
		// first and later are in the plan of the ConfigMap, for an install and for a change of the Service's port.
		first, later string
	}{
		"it returns at once": {func(cm *corev1.ConfigMap, live *corev1.Service, err error) error {
			if err == nil {
				fill(cm, live)
			}
			return err
		}, `"default"`, unknown},
		"it builds from zero values": {func(cm *corev1.ConfigMap, live *corev1.Service, err error) error {
			fill(cm, live)
			return err
		}, unknown, ""},
		"it makes do with the known part": {func(cm *corev1.ConfigMap, live *corev1.Service, err error) error {
			if fill(cm, live); live.Spec.ClusterIP == "" {
				return err
			}
			return nil
		}, unknown, ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := testkit.New(t)
			version := func(port int32) *graph.Graph {
				g, db := e.Graph(), testkit.Service("db", nil)
				db.Spec.Ports[0].Port = port
				service := g.Add(db)
				g.Add(testkit.ConfigMap("x", "default"), graph.DependsOn(service), graph.Build(func(values graph.Values, cm *corev1.ConfigMap) error {
					var live corev1.Service
					return c.build(cm, &live, values.Live(service, &live))
				}))
				web := testkit.Deployment("web", oldLabels, "app", 1)
				web.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "x"}}}}
				g.Add(web, graph.RollOnChange())
				return g
			}
			after := func(plan *engine.Plan, kind, name string) (all string) {
				for _, field := range testkit.ChangeOf(t, plan, kind, name).Diff {
					all += field.After
				}
				return all
			}
			if plan := e.Plan(version(80), defaults); after(plan, "ConfigMap", "x") != c.first || !strings.Contains(after(plan, "Deployment", "web"), unknown) {
				t.Errorf("the first plan is\n%s", plan)
			}
			e.Apply(version(80), defaults)
			plan := e.Plan(version(81), defaults)
			if digest := after(plan, "Deployment", "web"); after(plan, "ConfigMap", "x") != c.later || digest != "" && digest != unknown {
				t.Errorf("the later plan is\n%s", plan)
			}
		})
	}
}

func TestAnObjectIsNotReadIntoTheTypeOfAnotherKind(t *testing.T) {
	e := testkit.New(t)
	g := e.Graph()
	source := g.Add(testkit.ConfigMap("source", "v"))
	result := e.Apply(g, defaults)
	e.Must(result.Live(source, &metav1.PartialObjectMetadata{}))
	const words = "a *v1.Service cannot hold the kind ConfigMap"
	e.WantWords(fmt.Sprint(result.Live(source, &corev1.Service{})), words)
	g.Add(testkit.ConfigMap("x", ""), graph.DependsOn(source), graph.Build(func(values graph.Values, _ *corev1.ConfigMap) error {
		return values.Live(source, &corev1.Service{})
	}))
	e.Fail(g, defaults, words)
	e.WantNoWrites()
}

func TestAValueThatWasBuiltFromASecretIsHiddenWhenItGoes(t *testing.T) {
	e := testkit.New(t)
	e.Create(testkit.Secret("s", "CANARY"))
	g := e.Graph()
	secret := g.AddRef(testkit.Secret("s", ""))
	g.Add(testkit.ConfigMap("x", ""), graph.DependsOn(secret), graph.Build(func(values graph.Values, cm *corev1.ConfigMap) error {
		var live corev1.Secret
		err := values.Live(secret, &live)
		cm.Data["k"] = "user:" + string(live.Data["k"])
		return err
	}))
	e.Converge(g, defaults)
	e.WantWords(e.Plan(e.Graph(testkit.ConfigMap("x", "plain")), defaults).String(), `"(redacted)" -> "plain"`)
	e.Converge(e.Graph(testkit.ConfigMap("x", "plain")), defaults)
	e.WantWords(e.Plan(e.Graph(testkit.ConfigMap("x", "next")), defaults).String(), `"plain" -> "next"`)
}

func TestAMisspeltFieldOfASecretIsHidden(t *testing.T) {
	e := testkit.New(t)
	plan, err := e.Engine(defaults).Plan(t.Context(), e.Graph(testkit.YAML(t, "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringdata: {p: CANARY}, date: CANARY}")))
	if out := fmt.Sprint(plan, err); strings.Contains(out, "CANARY") || !strings.Contains(out, "stringdata.p") {
		t.Errorf("got %s", out)
	}
}

func TestAdoptionWarnsBeforeItChangesASecret(t *testing.T) {
	e := testkit.New(t)
	e.Create(testkit.Secret("s", "first-value"))
	for value, warned := range map[string]bool{"first-value": false, "second-value": true} {
		if got := warnings(e.Plan(e.Graph(testkit.Secret("s", value)), engine.Options{Adopt: true})); strings.Contains(got, "create-only") != warned {
			t.Errorf("with the %s it warns of %q", value, got)
		}
	}
}
