package offline_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/engine/offline"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/resource"
)

func configMap(name string, keys ...string) *corev1.ConfigMap {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "shop"}, Data: map[string]string{}}
	for _, key := range keys {
		cm.Data[key] = "x"
	}
	return cm
}

func shop(objects ...client.Object) *graph.Graph {
	g := graph.New("shop", graph.Namespace("shop"))
	for _, obj := range objects {
		g.Add(obj)
	}
	return g
}

func expect(t *testing.T, c client.Client, g *graph.Graph, want map[string]engine.Action) {
	t.Helper()
	got := map[string]engine.Action{}
	for node, change := range byNode(t, c, g) {
		got[node] = change.Action
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLiveObjectsCountAsAppliedByTheGraph(t *testing.T) {
	g := shop(configMap("same", "a"), configMap("less", "a"), configMap("new"))
	live := []client.Object{configMap("same", "a"), configMap("less", "a", "b"), configMap("left")}
	store := fake.NewClientBuilder().WithObjects(live...).Build()
	for name, c := range map[string]client.Client{
		"given": must(offline.NewClient(g, live...)), "in the fake client": must(offline.Snapshot(t.Context(), g, store)),
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, c, g, map[string]engine.Action{
				"ConfigMap shop/same": engine.None, "ConfigMap shop/less": engine.Update,
				"ConfigMap shop/new": engine.Create, "ConfigMap shop/left": engine.Delete,
			})
			want := []resource.FieldChange{{Path: "data.b", Before: `"x"`}}
			if diff := cmp.Diff(want, byNode(t, c, g)["ConfigMap shop/less"].Diff); diff != "" {
				t.Error(diff)
			}
		})
	}
	if labels := live[0].GetLabels(); labels != nil {
		t.Errorf("the caller's object got the labels %v", labels)
	}
}

func TestObjectsOfOthersAreNeitherTakenNorPruned(t *testing.T) {
	for name, metadata := range map[string]string{
		"another graph":   "labels: {applyset.kubernetes.io/part-of: applyset-other-v1}",
		"Helm":            "annotations: {meta.helm.sh/release-name: shop}",
		"a controller":    "ownerReferences: [{apiVersion: v1, kind: Pod, name: a, uid: b, controller: true}]",
		"a field manager": `uid: a, managedFields: [{manager: kubectl-create, operation: Update, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {"f:data": {}}}]`,
	} {
		t.Run(name, func(t *testing.T) {
			theirs := parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, " + metadata + "}}")
			g := shop(configMap("b"))
			expect(t, must(offline.NewClient(g, theirs, configMap("kube-root-ca.crt"))), g, map[string]engine.Action{"ConfigMap shop/b": engine.Create})
			g = shop(configMap("a", "key"))
			if _, err := must(engine.New(must(offline.NewClient(g, theirs)), engine.Options{})).Plan(t.Context(), g); !errors.Is(err, engine.ErrNotOwned) {
				t.Errorf("got %v, want ErrNotOwned", err)
			}
		})
	}
}

func TestAnOwnersIdenticalObjectIsUnchanged(t *testing.T) {
	owner := configMap("owner")
	owner.UID = "1"
	g := graph.New("shop", graph.Owner(owner))
	g.Add(configMap("a"))
	g.Add(configMap("kept"), graph.Keep())
	expect(t, must(offline.NewClient(g, owner, configMap("a"), configMap("kept"))), g, map[string]engine.Action{
		"ConfigMap shop/a": engine.None, "ConfigMap shop/kept": engine.None,
	})
}

func TestTheGraphsOwnNamespaceIsCreatedUnlessSomethingIsInIt(t *testing.T) {
	g := shop(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, configMap("a"))
	expect(t, must(offline.NewClient(g)), g, map[string]engine.Action{"Namespace shop": engine.Create, "ConfigMap shop/a": engine.Create})
	expect(t, must(offline.NewClient(g, configMap("a"))), g, map[string]engine.Action{"Namespace shop": engine.None, "ConfigMap shop/a": engine.None})
}

func TestACustomKindIsNamespacedUnlessACRDSaysOtherwise(t *testing.T) {
	crd := parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: zones.a.example},
  spec: {group: a.example, scope: Cluster, names: {kind: Zone, plural: zones}, versions: [{name: v1}]}}`)
	zone := parse("{apiVersion: a.example/v1, kind: Zone, metadata: {name: a}}")
	expect(t, must(offline.NewClient(shop(zone))), shop(zone), map[string]engine.Action{"Zone shop/a": engine.Create})
	expect(t, must(offline.NewClient(shop(zone), zone, crd)), shop(zone), map[string]engine.Action{"Zone a": engine.None})
	expect(t, must(offline.NewClient(shop(zone, crd))), shop(zone, crd), map[string]engine.Action{
		"Zone a": engine.Create, "CustomResourceDefinition zones.a.example": engine.Create,
	})
}

func TestWhatNoClusterServesIsAnError(t *testing.T) {
	for _, kind := range []string{"apiVersion: apps/v1, kind: Deploymnt", "apiVersion: policy/v1beta1, kind: PodDisruptionBudget"} {
		g := shop(parse("{" + kind + ", metadata: {name: a}}"))
		if _, err := must(engine.New(must(offline.NewClient(g)), engine.Options{})).Plan(t.Context(), g); err == nil {
			t.Errorf("%s was planned", kind)
		}
	}
}

func TestBadLiveObjectsAreExplained(t *testing.T) {
	for want, live := range map[string][]client.Object{
		"is nil":              {(*appsv1.Deployment)(nil)},
		"apiVersion and kind": {&unstructured.Unstructured{}},
		"needs a name":        {&corev1.Secret{}},
		"given twice":         {configMap("a"), configMap("a")},
		"Deployment shop/a":   {parse("{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: many}}")},
		"ConfigMap shop/a":    {parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: [1]}")},
	} {
		if _, err := offline.NewClient(shop(configMap("b")), live...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if _, err := offline.NewClient(nil); err == nil {
		t.Error("a nil graph was accepted")
	}
}

func TestAnOwnerIsReconciledAndTornDownInMemory(t *testing.T) {
	owner := configMap("owner")
	owner.UID = "1"
	g := graph.New("shop", graph.Owner(owner))
	g.Add(configMap("a"))
	c := must(offline.NewClient(g))
	e := must(engine.New(c, engine.Options{}))
	converge := func() {
		t.Helper()
		for range 5 {
			if err := c.Get(t.Context(), client.ObjectKeyFromObject(owner), owner); err != nil {
				t.Fatal(err)
			}
			if must(e.Reconcile(t.Context(), g)).Done {
				return
			}
		}
		t.Fatal("five passes were not enough")
	}
	converge()
	member := configMap("a")
	if err := c.Get(t.Context(), client.ObjectKeyFromObject(member), member); err != nil || !metav1.IsControlledBy(member, owner) {
		t.Fatalf("the member is %v: %v", member, err)
	}
	if err := c.Delete(t.Context(), owner); err != nil {
		t.Fatal(err)
	}
	converge()
	for _, obj := range []client.Object{owner, member} {
		if err := c.Get(t.Context(), client.ObjectKeyFromObject(obj), obj); !apierrors.IsNotFound(err) {
			t.Errorf("%s is still there: %v", obj.GetName(), err)
		}
	}
}

func TestAnOwnerThatWasBuiltByHandIsReconciled(t *testing.T) {
	custom := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Shop", "metadata": map[string]any{"name": "owner", "namespace": "shop", "uid": "1"},
	}}
	for _, owner := range []client.Object{configMap("owner"), custom} {
		g := graph.New("shop", graph.Owner(owner))
		g.Add(configMap("a"))
		result := must(must(engine.New(must(offline.NewClient(g)), engine.Options{})).Reconcile(t.Context(), g))
		if !result.Done || !result.Changed() || len(owner.GetFinalizers()) != 1 {
			t.Errorf("for the owner %v the result is %+v", owner, result)
		}
	}
}
