package graph_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/resource"
)

func config(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &u.Object); err != nil {
		t.Fatal(err)
	}
	return u
}

// build makes a graph of a line such as "a>b c", in which a depends on b.
func build(line string) *graph.Graph {
	g, nodes := graph.New("app"), map[string]*graph.Node{}
	node := func(id string) *graph.Node {
		if nodes[id] == nil {
			nodes[id] = g.Add(config(id), graph.ID(id))
		}
		return nodes[id]
	}
	for edge := range strings.FieldsSeq(line) {
		from, to, linked := strings.Cut(edge, ">")
		if n := node(from); linked {
			n.With(graph.DependsOn(node(to)))
		}
	}
	return g
}

// edges writes a graph as such a line, in order, with "~" for an inferred edge.
func edges(t *testing.T, g *graph.Graph) string {
	t.Helper()
	vertices, err := g.Vertices()
	if err != nil {
		t.Fatal(err)
	}
	name := func(v graph.Vertex) string { return v.Node[strings.LastIndexAny(v.Node, " /")+1:] }
	var parts []string
	for _, v := range vertices {
		part := name(v)
		for _, e := range v.Edges {
			part += map[bool]string{false: ">", true: "~"}[e.Inferred] + name(vertices[e.To])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func TestTheOrderIsAsWrittenWithDependenciesPulledAhead(t *testing.T) {
	for line, want := range map[string]string{"c b a": "c b a", "a>b c b>d": "d b>d a>b c", "a>b a>b": "b a>b"} {
		if got := edges(t, build(line)); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestACycleIsPrintedAsItsPath(t *testing.T) {
	for line, want := range map[string]string{"a>a": "a -> a", "x>a a>b b>c c>a": ": a -> b -> c -> a", "a>b b>a c>d d>c": "2 problems"} {
		if err := build(line).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func TestEdgesAreInferredFromWhatObjectsName(t *testing.T) {
	g := graph.New("app", graph.Namespace("ns"))
	for line := range strings.Lines(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: hook}, webhooks: [{clientConfig: {service: {namespace: other, name: svc}}}]}
{apiVersion: v1, kind: Service, metadata: {name: svc, namespace: other}, spec: {selector: {app: web}}}
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: other}, spec: {template: {metadata: {labels: {app: web}}, spec: {serviceAccountName: sa, priorityClassName: high, containers: [{envFrom: [{secretRef: {name: secret}}]}], volumes: [{configMap: {name: cm}}, {persistentVolumeClaim: {claimName: pvc}}]}}}}
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: binding}, roleRef: {kind: ClusterRole, name: role}, subjects: [{kind: ServiceAccount, name: sa, namespace: other}]}
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: role}}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: sa, namespace: other}}
{apiVersion: v1, kind: Secret, metadata: {name: secret, namespace: other}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: cm, namespace: other}}
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: pvc, namespace: other}, spec: {storageClassName: fast}}
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}}
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}}
{apiVersion: example.com/v1, kind: Widget, metadata: {name: widget}}
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crd}, spec: {group: example.com, names: {kind: Widget}}}
{apiVersion: v1, kind: Namespace, metadata: {name: ns}}`) {
		g.Add(parse(t, line))
	}
	const want = "svc cm fast pvc~fast secret sa high role binding~role web~cm~pvc~secret~sa~high~binding hook~svc~web ns crd widget~ns~crd"
	if got := edges(t, g); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestAnInferredEdgeThatWouldCloseACycleIsDropped(t *testing.T) {
	g := graph.New("app")
	pod := g.Add(parse(t, "{apiVersion: v1, kind: Pod, metadata: {name: pod}, spec: {volumes: [{configMap: {name: a}}, {configMap: {name: b}}]}}"))
	g.Add(config("a"), graph.DependsOn(pod))
	g.Add(config("b"))
	if got := edges(t, g); got != "b pod~b a>pod" {
		t.Errorf("got %s", got)
	}
}

func TestAGroupStandsForItsMembersAndAFalseConditionDropsEdges(t *testing.T) {
	g := graph.New("app")
	off := g.Add(config("a"), graph.When(func(graph.Values) (bool, error) { return false, nil }))
	group := g.Group("group", graph.DependsOn(g.Add(config("a")), off))
	g.Add(config("last"), graph.DependsOn(group))
	g.Add(config("member"), graph.In(group))
	if got := edges(t, g); got != "a member>a group>a>member last>group" {
		t.Errorf("got %s", got)
	}
}

func TestEveryMistakeIsReportedAtOnceWithItsSource(t *testing.T) {
	g := graph.New("Bad Name")
	var missing *corev1.Secret
	g.Add(config("again"), graph.Source("first:1"))
	mistakes := map[string]*graph.Node{
		"the object is nil":         g.Add(missing),
		"needs metadata.name":       g.Add(config("")),
		"twice, first at first:1":   g.Add(config("again")),
		"needs apiVersion and kind": g.Add(parse(t, "{metadata: {name: a}}")),
		"must be a string":          g.Add(parse(t, "{apiVersion: v1, kind: Secret, metadata: {name: b, labels: {big: 1}}}")),
		"unknown state":             g.Add(config("c"), graph.State("gone")),
		"another graph":             g.Add(config("d"), graph.DependsOn(graph.New("other").Add(config("d")))),
		"not a JSON pointer":        g.Add(config("e"), graph.Ignore("spec.replicas")),
		"overlap is for":            g.Add(config("f"), graph.Handover(resource.Overlap)),
		"unknown hook point":        g.Add(config("g"), graph.On("beforeLunch", hooks.UpdateOnlyIfOwned())),
		"hook is nil":               g.Add(config("h"), graph.On(hooks.AfterCreate, nil)),
		"afterDelete hook is nil":   g.Add(config("l"), graph.On(hooks.AfterDelete, hooks.Func(nil))),
		"afterUpdate hook is nil":   g.Add(config("m"), graph.On(hooks.AfterUpdate, hooks.If(nil, hooks.UpdateOnlyIfOwned()))),
		"afterChange hook is nil":   g.Add(config("n"), graph.On(hooks.AfterChange, hooks.EvenInSync(hooks.Typed[*corev1.ConfigMap](nil)))),
		"*v1.Secret cannot hold":    g.Add(config("o"), graph.Build(func(graph.Values, *corev1.Secret) error { return nil })),
		"*v1.Pod cannot hold":       g.Add(config("p"), graph.ReadyWhen(func(*corev1.Pod) (bool, error) { return true, nil })),
		"a reference can be":        g.AddRef(config("i"), graph.State(resource.Present)),
		"a group takes only":        g.Group("j", graph.Keep()),
		"after its deletion":        g.Add(parse(t, "{apiVersion: v1, kind: Namespace, metadata: {name: default}}"), graph.On(hooks.AfterDelete, hooks.UpdateOnlyIfOwned())),
		"needs the state":           g.Add(config("k"), graph.RecreateOnChange()),
	}
	for words, n := range mistakes {
		n.With(graph.Source(fmt.Sprintf("%x:7", words)))
	}
	err := g.Validate()
	if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprint(len(mistakes)+1, " problems")) {
		t.Fatalf("got %v", err)
	}
	for words := range mistakes {
		_, rest, _ := strings.Cut(err.Error(), fmt.Sprintf("%x:7: ", words))
		if line, _, _ := strings.Cut(rest, "\n"); !strings.Contains(line, words) {
			t.Errorf("%q is missing from %q", words, line)
		}
	}
}

func TestAddCopiesTheObjectAndTakesAnyGoValues(t *testing.T) {
	u := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "a", "labels": map[string]string{"k": "v"}},
		"stringData": map[string]string{"k": "v"}, "size": 3,
	}}
	before := fmt.Sprint(u)
	g := graph.New("app")
	g.Add(u)
	if err := g.Validate(); err != nil || fmt.Sprint(u) != before {
		t.Errorf("got %v, and the object became %v", err, u)
	}
}
