package manifest

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stateengine/stateengine/graph/spec/internal/document"
	"github.com/stateengine/stateengine/internal/object"
)

const boundByController = "pv.kubernetes.io/bound-by-controller"

var (
	controllerAnnotations = []string{
		boundByController, "pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node",
		"volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner",
		"deprecated.daemonset.template.generation", "batch.kubernetes.io/job-tracking",
		"kubernetes.io/service-account.uid", "kubectl.kubernetes.io/restartedAt",
	}
	jobLabels = []string{"controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"}
)

// isExport tells whether u was read from a cluster. Generators write
// "creationTimestamp: null", which is no sign of that.
func isExport(u *unstructured.Unstructured) bool {
	return u.GetUID() != "" || u.GetResourceVersion() != "" && object.String(u, "metadata", "creationTimestamp") != ""
}

// CleanExports takes out of exported objects, in place, what belongs to the
// cluster that they came from. It leaves out those whose controller is there too.
func CleanExports(objects []Object, report *document.Report) []Object {
	exported := map[types.UID]bool{}
	for _, o := range objects {
		if uid := o.GetUID(); uid != "" {
			exported[uid] = true
		}
	}
	return slices.DeleteFunc(objects, func(o Object) bool {
		if !isExport(o.Unstructured) {
			return false
		}
		if owner := metav1.GetControllerOf(o); owner != nil && exported[owner.UID] {
			report.Warnf(o.At, "%s is left out: %s %s makes it", o, owner.Kind, owner.Name)
			return true
		}
		cleanExport(o)
		return false
	})
}

func cleanExport(o Object) {
	u := o.Unstructured
	// What kubectl last applied tells a chosen value from an allocated one.
	applied := &unstructured.Unstructured{}
	if utiljson.Unmarshal([]byte(object.Annotation(u, object.LastApplied)), &applied.Object) != nil {
		applied = nil
	}
	drop := func(path ...string) {
		if object.Get(applied, path...) == nil {
			remove(u.Object, path)
		}
	}
	switch o.Kind() {
	case object.Service:
		cleanService(u, applied, drop)
	case object.Job:
		if object.Get(u, "spec", "manualSelector") != true {
			drop("spec", "selector")
			for _, label := range jobLabels {
				drop("metadata", "labels", label)
				drop("spec", "template", "metadata", "labels", label)
			}
		}
	case object.Claim:
		if object.Annotation(u, boundByController) != "" {
			drop("spec", "volumeName")
		}
	case object.Volume:
		remove(u.Object, []string{"spec", "claimRef", "uid"})
		remove(u.Object, []string{"spec", "claimRef", "resourceVersion"})
	case object.Namespace:
		drop("spec", "finalizers")
		drop("metadata", "labels", "kubernetes.io/metadata.name")
	case object.ServiceAccount:
		removeNamed(u, o.GetName()+"-token-", "secrets")
	case object.Secret:
		if object.String(u, "type") == "kubernetes.io/service-account-token" {
			drop("data")
		}
	case object.Pod:
		drop("spec", "nodeName")
		drop("spec", "priority")
		drop("spec", "ephemeralContainers")
		removeNamed(u, "kube-api-access-", "spec", "volumes")
		for _, container := range object.Containers(u) {
			removeNamed(container, "kube-api-access-", "volumeMounts")
		}
	}
	for _, annotation := range controllerAnnotations {
		drop("metadata", "annotations", annotation)
		drop("spec", "template", "metadata", "annotations", annotation)
	}
	drop("metadata", "finalizers")
	remove(u.Object, []string{"metadata", "ownerReferences"})
	if u.GetName() != "" {
		drop("metadata", "generateName")
	}
}

func cleanService(u, applied *unstructured.Unstructured, drop func(...string)) {
	if object.String(u, "spec", "clusterIP") != "None" {
		drop("spec", "clusterIP")
	}
	drop("spec", "clusterIPs")
	drop("spec", "ipFamilies")
	drop("spec", "healthCheckNodePort")
	// With nothing to tell by, a NodePort Service keeps its ports: clients know them.
	if applied == nil && object.String(u, "spec", "type") == "NodePort" {
		return
	}
	for _, port := range object.Items(u, "spec", "ports") {
		if !slices.ContainsFunc(object.Items(applied, "spec", "ports"), func(chosen *unstructured.Unstructured) bool {
			return object.Int(chosen, "nodePort") == object.Int(port, "nodePort")
		}) {
			delete(port.Object, "nodePort")
		}
	}
}

// remove deletes the field at path, and the maps that this leaves empty.
func remove(m map[string]any, path []string) {
	if len(path) == 1 {
		delete(m, path[0])
	} else if child, _ := m[path[0]].(map[string]any); len(child) > 0 {
		if remove(child, path[1:]); len(child) == 0 {
			delete(m, path[0])
		}
	}
}

// removeNamed deletes the items of the list at path whose name has the prefix.
func removeNamed(u *unstructured.Unstructured, prefix string, path ...string) {
	var kept []any
	for _, item := range object.Items(u, path...) {
		if !strings.HasPrefix(object.String(item, "name"), prefix) {
			kept = append(kept, item.Object)
		}
	}
	if len(kept) == 0 {
		remove(u.Object, path)
	} else {
		object.Set(u, kept, path...)
	}
}
