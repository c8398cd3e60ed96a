package operator_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/operator"
	"github.com/stateengine/stateengine/resource"
)

func (r *rig) claim() *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: r.named("data"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: apiresource.MustParse("1Gi")}},
	}}
}

func (r *rig) tearDown(e *operator.Engine, add nodes) {
	r.Helper()
	r.check(r.admin.Delete(r.Context(), r.owner))
	r.until(e, add, "the teardown", func(result *engine.Result, err error) bool {
		if r.check(err); !result.Destroying {
			r.Fatalf("not destroying: %+v", result)
		}
		if !result.Done && !r.has(r.owner) {
			r.Fatalf("the owner went before its graph: %+v", result.Nodes)
		}
		return result.Done
	})
	if r.has(r.owner) {
		r.Errorf("the owner is still there, with the finalizers %v", r.owner.Finalizers)
	}
}

func TestControllerReferencesGoOnlyWhereTheyAreLegalAndSafe(t *testing.T) {
	r := newRig(t)
	elsewhere := r.configMap("elsewhere", "a")
	elsewhere.Namespace = sandboxtest.Namespace(t, r.admin)
	members := []struct {
		obj                  client.Object
		option               graph.Option
		controlled, survives bool
	}{
		{obj: r.configMap("plain", "a"), controlled: true},
		{obj: elsewhere},
		{obj: &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}}},
		{obj: r.claim(), survives: true},
		{obj: r.configMap("kept", "a"), option: graph.Keep(), survives: true},
		{obj: r.configMap("shared", "a"), option: graph.State(resource.Exists), survives: true},
		{obj: &corev1.Secret{ObjectMeta: r.named("password")}, option: graph.State(resource.CreateOnly)},
	}
	add := func(g *graph.Graph) {
		for _, m := range members {
			g.Add(m.obj, m.option)
		}
	}
	e := r.newEngine(cache.Options{}, engine.Options{})
	r.converge(e, add)
	for _, m := range members {
		live := m.obj.DeepCopyObject().(client.Object)
		if !r.has(live) || metav1.IsControlledBy(live, r.owner) != m.controlled || !m.controlled && len(live.GetOwnerReferences()) > 0 {
			t.Errorf("%s has the owners %v", live.GetName(), live.GetOwnerReferences())
		}
	}
	inventory := &corev1.ConfigMap{ObjectMeta: r.named("stateengine.app")}
	if !r.has(inventory) || len(inventory.OwnerReferences) > 0 {
		t.Errorf("the inventory is %+v", inventory.ObjectMeta)
	}

	r.tearDown(e, add)
	for _, m := range members {
		if live := m.obj.DeepCopyObject().(client.Object); (r.has(live) && live.GetDeletionTimestamp() == nil) != m.survives {
			t.Errorf("%s: want it to survive the teardown: %t", live.GetName(), m.survives)
		}
	}
}

func TestTeardownGoesInReverseAndTakesDetachedPods(t *testing.T) {
	r := newRig(t)
	var order []string
	version := func(image, track string) nodes {
		return func(g *graph.Graph) {
			note := func(name string, gone func() bool) graph.Option {
				return graph.On(hooks.BeforeDelete, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
					if order = append(order, name); !gone() {
						t.Errorf("%s is being deleted before its dependents are gone", name)
					}
					return hooks.Result{}, nil
				}))
			}
			base := g.Add(r.configMap("base", "a"), note("base", func() bool { return len(r.pods(nil)) == 0 }))
			web := g.Add(r.deployment(image, track), graph.State(resource.RecreateAware), graph.DependsOn(base),
				note("web", func() bool { return r.value("top") == "" }))
			g.Add(r.configMap("top", "a"), graph.DependsOn(web), note("top", func() bool { return true }))
		}
	}
	e := r.newEngine(cache.Options{}, engine.Options{})
	r.converge(e, version("web:1", "blue"))
	broken := version("never-ready", "green")
	r.until(e, broken, "old and new pods side by side", func(*engine.Result, error) bool { return len(r.pods(nil)) == 4 })

	r.tearDown(r.newEngine(cache.Options{}, engine.Options{}), broken)
	if order = slices.Compact(order); strings.Join(order, " ") != "top web base" {
		t.Errorf("deleted in the order %v", order)
	}
	var sets appsv1.ReplicaSetList
	r.check(r.admin.List(t.Context(), &sets, client.InNamespace(r.namespace)))
	if len(sets.Items) > 0 || r.value("base") != "" || r.has(r.configMap("stateengine.app", "")) {
		t.Errorf("left behind: %d ReplicaSets, or the base, or the inventory", len(sets.Items))
	}
}

func TestObjectsThatTheOwnerAlreadyControlsAreTakenOver(t *testing.T) {
	r := newRig(t)
	config, web := r.configMap("config", "old"), r.deployment("web:1", "blue", "config")
	config.Data["dropped"] = "by the new operator"
	for _, obj := range []client.Object{config, web} {
		r.check(controllerutil.SetControllerReference(r.owner, obj, r.admin.Scheme()))
		r.check(r.admin.Create(t.Context(), obj, client.FieldOwner("old-operator")))
	}
	r.check(r.admin.Create(t.Context(), r.configMap("foreign", "theirs")))
	uid := config.UID

	e := r.newEngine(cache.Options{}, engine.Options{})
	add := func(g *graph.Graph) {
		g.Add(r.configMap("config", "new"))
		g.Add(r.deployment("web:1", "blue", "config"))
	}
	r.converge(e, add)
	if config = r.configMap("config", ""); !r.has(config) || config.UID != uid || config.Data["key"] != "new" || len(config.Data) != 1 || len(config.OwnerReferences) != 1 {
		t.Errorf("the ConfigMap is %+v", config)
	}
	var sets appsv1.ReplicaSetList
	r.check(r.admin.List(t.Context(), &sets, client.InNamespace(r.namespace)))
	if len(sets.Items) != 1 {
		t.Errorf("the takeover rolled the pods: %d ReplicaSets", len(sets.Items))
	}

	_, err := r.pass(e, func(g *graph.Graph) { add(g); g.Add(r.configMap("foreign", "ours")) })
	if !errors.Is(err, engine.ErrNotOwned) || r.value("foreign") != "theirs" {
		t.Errorf("got %v, and the foreign object holds %q", err, r.value("foreign"))
	}
}

func TestRemovingTheOwnerReferenceStopsUpdatesWithUpdateOnlyIfOwned(t *testing.T) {
	r := newRig(t)
	version := func(value string) nodes {
		return func(g *graph.Graph) {
			g.Add(r.configMap("config", value), graph.On(hooks.ShouldUpdate, hooks.UpdateOnlyIfOwned()))
		}
	}
	e := r.newEngine(cache.Options{}, engine.Options{})
	r.converge(e, version("1"))
	r.converge(e, version("2"))
	r.patch(r.configMap("config", ""), `{"metadata":{"ownerReferences":null}}`)
	r.converge(e, version("3"))
	if got := r.value("config"); got != "2" {
		t.Errorf("the ConfigMap holds %q, want 2", got)
	}
}
