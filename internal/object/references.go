package object

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/resource"
)

// The kinds that pods can refer to, besides those for which the engine has other rules.
var (
	endpoints             = schema.GroupKind{Kind: "Endpoints"}
	runtimeClass          = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	resourceClaim         = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaim"}
	resourceClaimTemplate = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}
	trustBundle           = schema.GroupKind{Group: "certificates.k8s.io", Kind: "ClusterTrustBundle"}
	csiDriver             = schema.GroupKind{Group: "storage.k8s.io", Kind: "CSIDriver"}
	attributesClass       = schema.GroupKind{Group: "storage.k8s.io", Kind: "VolumeAttributesClass"}
	volumeSnapshot        = schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"}
)

// mostOrdinals bounds the PVCs that are worked out for one StatefulSet, whose replicas may be a typo.
const mostOrdinals = 10_000

// MayBeUsed tells whether pods can need a live object. They need a Service only for the DNS names that a headless one gives them.
func MayBeUsed(live *unstructured.Unstructured) bool {
	switch live.GroupVersionKind().GroupKind() {
	case ConfigMap, Secret, ServiceAccount, Claim, PriorityClass, StorageClass,
		endpoints, runtimeClass, resourceClaim, resourceClaimTemplate, trustBundle, csiDriver, attributesClass, volumeSnapshot:
		return true
	case Service:
		return String(live, "spec", "clusterIP") == "None"
	}
	return false
}

// References returns, sorted, every object that the pods of u refer to in any way. [Uses] has
// only the common ways, and cannot grow: the digests in pod templates are made from its result.
func References(u *unstructured.Unstructured) []resource.ID {
	pod := Template(u)
	if pod == nil {
		return nil
	}
	r := references{namespace: u.GetNamespace(), ids: Uses(u)}
	if String(pod, "spec", "serviceAccountName")+String(pod, "spec", "serviceAccount") == "" {
		r.add(ServiceAccount, "default")
	}
	r.add(runtimeClass, String(pod, "spec", "runtimeClassName"))
	r.add(Service, String(pod, "spec", "subdomain"))
	r.add(Service, String(u, "spec", "serviceName"))
	for _, claim := range Items(pod, "spec", "resourceClaims") {
		r.add(resourceClaim, String(claim, "resourceClaimName"))
		r.add(resourceClaimTemplate, String(claim, "resourceClaimTemplateName"))
	}
	for _, container := range Items(pod, "spec", "ephemeralContainers") {
		eachConfigOf(container, r.add)
	}
	for _, volume := range Items(pod, "spec", "volumes") {
		r.addVolume(volume)
	}
	for _, template := range Items(u, "spec", "volumeClaimTemplates") {
		r.addClaimTemplate(template)
		for _, name := range ClaimsInUse(u, template) {
			r.add(Claim, name)
		}
	}
	slices.SortFunc(r.ids, resource.ID.Compare)
	return slices.Compact(r.ids)
}

// FirstOrdinal is the number of a StatefulSet's first pod. It is 0 for nil, and for any other kind.
func FirstOrdinal(set *unstructured.Unstructured) int64 { return Int(set, "spec", "ordinals", "start") }

// ClaimsInUse returns the names of the PVCs that a StatefulSet's present replicas get from a template.
func ClaimsInUse(set, template *unstructured.Unstructured) (names []string) {
	prefix, first := ClaimPrefix(set, template), FirstOrdinal(set)
	for i := range min(Size(set), mostOrdinals) {
		names = append(names, prefix+strconv.FormatInt(first+i, 10))
	}
	return names
}

type references struct {
	namespace string
	ids       []resource.ID
}

func (r *references) add(kind schema.GroupKind, name string) {
	if name != "" {
		r.ids = append(r.ids, Ref(kind, r.namespace, name))
	}
}

func (r *references) addVolume(volume *unstructured.Unstructured) {
	for _, plugin := range []string{"cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"} {
		r.add(Secret, String(volume, plugin, "secretRef", "name"))
	}
	r.add(Secret, String(volume, "azureFile", "secretName"))
	r.add(endpoints, String(volume, "glusterfs", "endpoints"))
	r.add(csiDriver, String(volume, "csi", "driver"))
	for _, source := range Items(volume, "projected", "sources") {
		r.add(trustBundle, String(source, "clusterTrustBundle", "name"))
	}
	if template, ok := Get(volume, "ephemeral", "volumeClaimTemplate").(map[string]any); ok {
		r.addClaimTemplate(&unstructured.Unstructured{Object: template})
	}
}

func (r *references) addClaimTemplate(template *unstructured.Unstructured) {
	r.add(StorageClass, String(template, "spec", "storageClassName"))
	r.add(attributesClass, String(template, "spec", "volumeAttributesClassName"))
	for _, field := range []string{"dataSource", "dataSourceRef"} {
		source := Strings(template, "spec", field)
		r.add(schema.GroupKind{Group: source["apiGroup"], Kind: source["kind"]}, source["name"])
	}
}

// eachConfigOf names the ConfigMaps and Secrets from which a container gets its environment. A name may be "".
func eachConfigOf(container *unstructured.Unstructured, visit func(kind schema.GroupKind, name string)) {
	for _, env := range Items(container, "env") {
		visit(ConfigMap, String(env, "valueFrom", "configMapKeyRef", "name"))
		visit(Secret, String(env, "valueFrom", "secretKeyRef", "name"))
	}
	for _, from := range Items(container, "envFrom") {
		visit(ConfigMap, String(from, "configMapRef", "name"))
		visit(Secret, String(from, "secretRef", "name"))
	}
}

// Finished tells whether u is a Pod or a Job that has ended, and so starts no more containers.
func Finished(u *unstructured.Unstructured) bool {
	switch u.GroupVersionKind().GroupKind() {
	case Pod:
		phase := String(u, "status", "phase")
		return phase == "Succeeded" || phase == "Failed"
	case Job:
		return IsTrue(u, "Complete") || IsTrue(u, "Failed")
	}
	return false
}
