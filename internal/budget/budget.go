// Package budget has the most requests that a run may make, and the objects
// that they are counted on. Its tests hold the engine to them, and the
// benchmarks measure the same work.
package budget

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Size is the number of objects that the budgets are for.
const Size = 1000

// The most requests, discovery and the lock included.
const (
	FirstApply = 1060
	Unchanged  = 25
	OneChanged = 40
)

// Objects returns n small objects, of five kinds in turn. The first is a ConfigMap.
func Objects(n int) []client.Object {
	kind := func(apiVersion, kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
	}
	rbac := rbacv1.SchemeGroupVersion.String()
	var objects []client.Object
	for i := 0; len(objects) < n; i++ {
		name := fmt.Sprintf("app-%04d", i)
		meta := func() metav1.ObjectMeta {
			return metav1.ObjectMeta{Name: name, Labels: map[string]string{"app.kubernetes.io/name": name}}
		}
		objects = append(objects,
			&corev1.ConfigMap{
				TypeMeta: kind("v1", "ConfigMap"), ObjectMeta: meta(),
				Data: map[string]string{"level": "info", "url": "http://" + name + ":8080"},
			},
			&corev1.Secret{
				TypeMeta: kind("v1", "Secret"), ObjectMeta: meta(),
				Data: map[string][]byte{"password": []byte("password-of-" + name)},
			},
			&corev1.ServiceAccount{TypeMeta: kind("v1", "ServiceAccount"), ObjectMeta: meta(), AutomountServiceAccountToken: new(true)},
			&rbacv1.Role{
				TypeMeta: kind(rbac, "Role"), ObjectMeta: meta(),
				Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list"}}},
			},
			&rbacv1.RoleBinding{
				TypeMeta: kind(rbac, "RoleBinding"), ObjectMeta: meta(),
				RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
				Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name}},
			},
		)
	}
	return objects[:n]
}
