package property

import (
	"encoding/base64"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

// content is all that varies in an object: a value that an update can change,
// and a shape, a or b, that only a recreate can.
type content struct{ value, shape string }

// slot is a name in the cluster that a graph, or someone else, may fill.
type slot struct {
	kind, plural, name string
	build              func(name string, c content) client.Object
	read               func(live *unstructured.Unstructured) content
	// shapeless tells that every change can be made in place.
	shapeless bool
}

func (s *slot) String() string { return s.kind + " " + s.name }

func (s *slot) object(c content) client.Object { return s.build(s.name, c) }

func (s *slot) stub() client.Object { return s.object(content{"1", "a"}) }

func (s *slot) isAt(path string) bool { return strings.HasSuffix(path, "/"+s.plural+"/"+s.name) }

func labelled(obj client.Object, c content) client.Object {
	obj.SetLabels(testkit.Labels{"value": c.value})
	return obj
}

func image(u *unstructured.Unstructured) string {
	return strings.TrimPrefix(object.String(object.Containers(object.Template(u))[0], "image"), "app:")
}

func readWorkload(u *unstructured.Unstructured) content {
	return content{image(u), object.String(u, "spec", "selector", "matchLabels", "shape")}
}

func configMapSlot(name string) *slot {
	return &slot{
		kind: "ConfigMap", plural: "configmaps", name: name, shapeless: true,
		build: func(name string, c content) client.Object { return testkit.ConfigMap(name, c.value) },
		read:  func(u *unstructured.Unstructured) content { return content{object.String(u, "data", "k"), "a"} },
	}
}

var slots = []*slot{
	configMapSlot("one"),
	configMapSlot("two"),
	configMapSlot("three"),
	{
		kind: "ConfigMap", plural: "configmaps", name: "frozen",
		build: func(name string, c content) client.Object {
			frozen := testkit.ConfigMap(name, c.shape)
			frozen.Immutable = new(true)
			return labelled(frozen, c)
		},
		read: func(u *unstructured.Unstructured) content {
			return content{object.Label(u, "value"), object.String(u, "data", "k")}
		},
	},
	{
		kind: "Secret", plural: "secrets", name: "one", shapeless: true,
		build: func(name string, c content) client.Object { return testkit.Secret(name, "password-"+c.value) },
		read: func(u *unstructured.Unstructured) content {
			value, _ := base64.StdEncoding.DecodeString(object.String(u, "data", "k"))
			return content{strings.TrimPrefix(string(value), "password-"), "a"}
		},
	},
	{
		kind: "Service", plural: "services", name: "web",
		build: func(name string, c content) client.Object {
			service := testkit.Service(name, testkit.Labels{"app": "web"})
			if c.shape == "b" {
				service.Spec.ClusterIP = corev1.ClusterIPNone
			}
			return labelled(service, c)
		},
		read: func(u *unstructured.Unstructured) content {
			if object.String(u, "spec", "clusterIP") == corev1.ClusterIPNone {
				return content{object.Label(u, "value"), "b"}
			}
			return content{object.Label(u, "value"), "a"}
		},
	},
	{
		kind: "RoleBinding", plural: "rolebindings", name: "odd:name",
		build: func(name string, c content) client.Object {
			return labelled(&rbacv1.RoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: c.shape},
			}, c)
		},
		read: func(u *unstructured.Unstructured) content {
			return content{object.Label(u, "value"), object.String(u, "roleRef", "name")}
		},
	},
	{
		kind: "Deployment", plural: "deployments", name: "web", read: readWorkload,
		build: func(name string, c content) client.Object {
			return testkit.Deployment(name, testkit.Labels{"app": name, "shape": c.shape}, "app:"+c.value, 1)
		},
	},
	{
		kind: "StatefulSet", plural: "statefulsets", name: "db", read: readWorkload,
		build: func(name string, c content) client.Object {
			set := testkit.StatefulSet(name, testkit.Labels{"app": name, "shape": c.shape}, "app:"+c.value, 1)
			set.Spec.VolumeClaimTemplates = nil
			return set
		},
	},
}

// isReady is the test's own rule, so that it does not rest on the engine's.
func isReady(u *unstructured.Unstructured) bool {
	if object.Template(u) == nil {
		return true
	}
	count := func(field string) int64 { return object.Int(u, "status", field) }
	return count("observedGeneration") == u.GetGeneration() && count("replicas") == 1 && count("updatedReplicas") == 1 && count("availableReplicas") == 1
}
