package neighbourtest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/internal/testkit/scenario"
	"github.com/stateengine/stateengine/resource"
)

var web = testkit.Deployment("web", nil, "", 0)

// patchAs sends a merge patch, or a JSON patch if it is a list, as a field manager.
func patchAs(s *scenario.Scenario, manager string, obj client.Object, patch string) {
	s.T.Helper()
	kind := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		kind = types.JSONPatchType
	}
	s.Must(s.Client.Patch(s.T.Context(), s.Live(obj), client.RawPatch(kind, []byte(patch)), client.FieldOwner(manager)))
}

// wantLeftAlone checks that the plan has no change and one warning with the words, and that an apply writes nothing.
func wantLeftAlone(s *scenario.Scenario, g *graph.Graph, words ...string) {
	s.T.Helper()
	plan := s.Plan(g, defaults)
	var warnings []string
	for _, change := range plan.Changes {
		warnings = append(warnings, change.Warnings...)
	}
	if plan.HasChanges() || len(warnings) != 1 {
		s.T.Fatalf("the plan has the warnings %q:\n%s", warnings, plan)
	}
	s.WantWords(warnings[0], words...)
	s.Apply(g, defaults)
	s.WantNoWrites()
}

func wantReplicas(s *scenario.Scenario, want int64) {
	s.T.Helper()
	table.Equal(s.T, "the replicas", object.Size(s.Live(web)), want)
}

func TestAFilledPlaceholderStays(t *testing.T) {
	s := scenario.New(t, "placeholder-secret-filled")
	secret := s.Objects("before.yaml")[0]
	s.Converge(s.Load("before.yaml"), defaults)
	patchAs(s, "cert-rotator", secret, `{"data":{"tls.crt":"Y2VydA==","tls.key":"a2V5"}}`)
	wantLeftAlone(s, s.Load("before.yaml"), "cert-rotator", "tls.crt", "tls.key")

	s.Converge(s.Load("before.yaml", "name: serving-cert", "name: serving-cert\n  labels: {new: label}"), defaults)
	table.Equal(t, "the key after another change", object.String(s.Live(secret), "data", "tls.key"), "a2V5")
	s.Converge(s.Load("before.yaml", `tls.key: ""`, "tls.key: b3du"), defaults)
	table.Equal(t, "the data once a value is declared", object.Strings(s.Live(secret), "data"), map[string]string{"tls.crt": "Y2VydA==", "tls.key": "b3du"})
}

func TestAPlaceholderInAListThatHasOneOwnerOutlastsAChangeToTheList(t *testing.T) {
	s := scenario.New(t, "busy-object")
	s.Install("crd.yaml")
	load := func(port int) *graph.Graph {
		return s.Load("v1.yaml", "{v: 1}", fmt.Sprintf(`{servers: [{port: %d, certificate: ""}]}`, port))
	}
	busy := s.Objects("v1.yaml")[0]
	s.Converge(load(1), defaults)
	patchAs(s, "issuer", busy, `[{"op":"replace","path":"/spec/servers/0/certificate","value":"filled"}]`)
	s.Converge(load(2), defaults)
	table.Equal(t, "the server", object.Items(s.Live(busy), "spec", "servers")[0].Object, map[string]any{"port": int64(2), "certificate": "filled"})
	wantLeftAlone(s, load(2), "issuer", "/spec/servers/0/certificate")
}

func TestTheSelectorKeyOfArgoRolloutsStays(t *testing.T) {
	s := scenario.New(t, "rollouts-selector")
	service := s.Objects("app.yaml")[0]
	s.Converge(s.Load("app.yaml"), defaults)
	patchAs(s, "rollouts-controller", service, `{"spec":{"selector":{"rollouts-pod-template-hash":"abc"}}}`)
	wantLeftAlone(s, s.Load("app.yaml"), "rollouts-controller", "rollouts-pod-template-hash")

	s.Converge(s.Load("app.yaml", "port: 80", "port: 81"), defaults)
	table.Equal(t, "the selector", object.Strings(s.Live(service), "spec", "selector"), map[string]string{"app": "shop", "rollouts-pod-template-hash": "abc"})
	s.Converge(s.Load("app.yaml", "app: shop", "app: other"), defaults)
	table.Equal(t, "the selector for another workload", object.Strings(s.Live(service), "spec", "selector"), map[string]string{"app": "other"})
}

func TestAFailurePolicyThatItsControllerHasRaisedStays(t *testing.T) {
	s := scenario.New(t, "webhook-policy-raised-by-controller")
	name := []string{"case-raised", s.Namespace}
	s.Converge(s.Load("before.yaml", name...), defaults)
	patchAs(s, "pilot-discovery", s.Objects("before.yaml", name...)[0], `[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Fail"}]`)
	wantLeftAlone(s, s.Load("before.yaml", name...), "pilot-discovery", "failurePolicy")
}

func TestReplicasStayUnderKEDA(t *testing.T) {
	s := scenario.New(t, "keda-autoscaler")
	s.Install("crd.yaml")
	s.Converge(s.Load("app.yaml"), defaults)
	scaled := s.Live(s.Objects("app.yaml")[1])
	hpa := testkit.YAML(t, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: keda-hpa-web},
  spec: {maxReplicas: 20, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	hpa.SetLabels(scaled.GetLabels())
	hpa.SetAnnotations(scaled.GetAnnotations())
	hpa.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(scaled, scaled.GroupVersionKind())})
	s.CreateAs(hpa, "keda")
	patchAs(s, "keda", web, `{"spec":{"replicas":12}}`)
	s.Converge(s.Load("app.yaml"), defaults)
	wantLeftAlone(s, s.Load("app.yaml"), "stays at 12")

	s.Must(s.Client.Delete(t.Context(), hpa))
	patchAs(s, "keda", web, `{"spec":{"replicas":0}}`)
	s.Converge(s.Load("app.yaml", "web:1", "web:2"), defaults)
	wantReplicas(s, 0)

	// A second owner keeps the garbage collector from the HPA, as if it were slow.
	holder := testkit.ConfigMap("holder", "a")
	s.Create(holder)
	hpa.SetOwnerReferences(append(hpa.GetOwnerReferences(), metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "holder", UID: s.UID(holder)}))
	s.CreateAs(hpa, "keda")
	workload, _, _ := strings.Cut(s.Read("app.yaml"), "---")
	s.Apply(s.LoadText("app", workload), engine.Options{Only: []string{"Deployment/web"}})
	wantReplicas(s, 0)
	s.Converge(s.LoadText("app", workload), defaults)
	wantReplicas(s, 2)
}

func TestZeroReplicasSwitchAWorkloadUnderAnHPAOffAndOn(t *testing.T) {
	s := scenario.New(t, "autoscaler-at-zero")
	for _, step := range []struct {
		file string
		want int64
	}{{"off.yaml", 0}, {"on.yaml", 3}, {"off.yaml", 0}} {
		s.Converge(s.Load(step.file), defaults)
		wantReplicas(s, step.want)
	}
	s.Apply(s.Load("on.yaml", "  replicas: 3\n", ""), defaults)
	if object.Size(s.Live(web)) == 0 {
		t.Error("with no replicas declared, the workload stays at zero, where its HPA does nothing")
	}
}

func TestOnlyAnAutoscalerThatTheRunLeavesInPlaceHoldsTheReplicas(t *testing.T) {
	s := scenario.New(t, "autoscaler-at-zero")
	build := func(wanted bool) *graph.Graph {
		g, objects := s.Graph(), s.Objects("on.yaml")
		g.Add(objects[0])
		settings := g.Add(testkit.ConfigMap("target", "web"))
		unstructured.RemoveNestedField(objects[1].Object, "spec", "scaleTargetRef", "name")
		g.Add(objects[1], graph.DependsOn(settings), graph.When(func(graph.Values) (bool, error) { return wanted, nil }),
			graph.Build(func(_ graph.Values, hpa *unstructured.Unstructured) error {
				object.Set(hpa, "web", "spec", "scaleTargetRef", "name")
				return nil
			}))
		return g
	}
	s.Converge(build(false), defaults)
	patchAs(s, "someone", web, `{"spec":{"replicas":5}}`)
	s.Converge(build(true), defaults)
	wantReplicas(s, 5)
	s.Converge(build(false), defaults)
	wantReplicas(s, 3)
}

func TestIgnoreManagersOutlastsAnUpdateAndARecreate(t *testing.T) {
	s := scenario.New(t, "")
	build := func(app string, options ...graph.Option) *graph.Graph {
		g := s.Graph()
		g.Add(testkit.Deployment("web", testkit.Labels{"app": app}, "web:1", 1), graph.State(resource.RecreateAware)).With(options...)
		return g
	}
	image := func() string { return object.String(object.Containers(object.Template(s.Live(web)))[0], "image") }
	ignoring := graph.IgnoreManagers("image-*")
	s.Converge(build("a", ignoring), defaults)
	patchAs(s, "image-updater", web, `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"web:2"}]`)
	patchAs(s, "someone", web, `{"spec":{"replicas":2}}`)
	s.Converge(build("a", ignoring), defaults)
	wantReplicas(s, 1)
	s.Converge(build("b", ignoring), defaults)
	table.Equal(t, "the image after a recreate", image(), "web:2")
	wantLeftAlone(s, build("b", ignoring), "image-updater")
	s.Converge(build("b"), defaults)
	table.Equal(t, "the image once the manager is not ignored", image(), "web:1")
}

func TestAnnotationsGiveAPlainManifestItsSettings(t *testing.T) {
	s := scenario.New(t, "")
	const manifests = `
apiVersion: v1
kind: ConfigMap
metadata:
  name: a
  annotations:
    stateengine.dev/ignore: /data/ignored, /data/other
    stateengine.dev/ignore-managers: tuner
    stateengine.dev/keep: "true"
    stateengine.dev/ready-when: live.data.state == "up"
data: {ignored: "1", tuned: "1", repaired: "1", state: STATE}
`
	a := testkit.ConfigMap("a", "")
	s.Fail(s.LoadText("app", strings.Replace(manifests, "STATE", "down", 1)), briefly, `live.data.state == "up"`)
	patchAs(s, "someone", a, `{"data":{"ignored":"2","repaired":"2"}}`)
	patchAs(s, "tuner", a, `{"data":{"tuned":"2"}}`)
	s.Converge(s.LoadText("app", strings.Replace(manifests, "STATE", "up", 1)), defaults)
	s.Destroy(defaults)
	table.Equal(t, "the data", object.Strings(s.Live(a), "data"), map[string]string{"ignored": "2", "tuned": "2", "repaired": "1", "state": "up"})
}

func TestARuleForAKindYieldsToANodesOwn(t *testing.T) {
	s := scenario.New(t, "")
	g := s.LoadText("app", `
apiVersion: stateengine.dev/v1
kind: Graph
spec:
  readiness: [{kind: ConfigMap, readyWhen: live.data.k == "up", failWhen: live.data.k == "broken"}]
  nodes:
    - {id: own, readyWhen: live.data.k == "down", object: {apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {k: down}}}
    - {id: up, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: up}, data: {k: up}}}
    - {id: broken, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: broken}, data: {k: broken}}}
`)
	result, _ := s.Fail(g, defaults, `live.data.k == "broken"`)
	for name, want := range map[string]engine.Phase{"own": engine.Ready, "up": engine.Ready, "broken": engine.Failed} {
		table.Equal(t, name, testkit.ResultOf(t, result, "ConfigMap", name).Phase, want)
	}

	g = graph.New("go", graph.Namespace(s.Namespace), graph.Readiness(object.Deployment, func(d *appsv1.Deployment) (bool, error) { return d.Status.Replicas > 0, nil }, nil))
	g.Add(testkit.Deployment("web", testkit.Labels{"app": "web"}, "never-ready", 1))
	s.Converge(g, defaults)
}

func TestRepeatedRepairsNameTheOtherManager(t *testing.T) {
	s := scenario.New(t, "")
	settings := testkit.ConfigMap("settings", "ours")
	g, operator := s.Graph(settings), s.Engine(defaults)
	for repairs := range 4 {
		result, err := operator.Reconcile(t.Context(), g)
		s.Must(err)
		if warnings := result.Nodes[0].Warnings; repairs < 3 {
			table.Equal(t, "the warnings", len(warnings), 0)
		} else {
			s.WantWords(strings.Join(warnings, ""), "data.k", `"rival"`, "ignoreManagers")
		}
		patchAs(s, "rival", settings, `{"data":{"k":"theirs"}}`)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var warnings []string
	runs := 0
	s.Must(s.Engine(defaults).Watch(ctx, g, func(result *engine.Result, _ error) {
		if warnings, runs = result.Nodes[0].Warnings, runs+1; len(warnings) > 0 || runs > 20 {
			cancel()
		}
		patchAs(s, "rival", settings, `{"data":{"k":"theirs"}}`)
	}))
	s.WantWords(strings.Join(warnings, ""), `"rival"`)
}
