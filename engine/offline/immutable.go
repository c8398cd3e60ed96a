package offline

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/stateengine/stateengine/internal/object"
)

var (
	csiDriver     = schema.GroupKind{Group: object.StorageClass.Group, Kind: "CSIDriver"}
	ingressClass  = schema.GroupKind{Group: object.Ingress.Group, Kind: "IngressClass"}
	endpointSlice = schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"}
	runtimeClass  = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	resourceQuota = schema.GroupKind{Kind: "ResourceQuota"}
)

// fixed is a row of the table of immutable fields.
type fixed struct {
	kind schema.GroupKind
	// paths are dotted, and parted by spaces.
	paths string
	// unless tells when a change to the field at path is allowed after all.
	unless func(old, next part, path string) bool
}

var immutable = []fixed{
	{object.Deployment, "spec.selector", nil},
	{object.ReplicaSet, "spec.selector", nil},
	{object.DaemonSet, "spec.selector", nil},
	{object.StatefulSet, "spec.selector spec.serviceName spec.podManagementPolicy spec.volumeClaimTemplates", nil},
	{object.Job, "spec.selector spec.completionMode spec.podFailurePolicy spec.backoffLimitPerIndex spec.managedBy spec.successPolicy", nil},
	{object.Job, "spec.completions", elastic},
	{object.Job, "spec.template", onlyRescheduled},
	{object.Pod, "spec", onlyLiveSettings},
	{object.Service, "spec.clusterIP", func(old, next part, _ string) bool {
		return at(old, "spec.type") == "ExternalName" || at(next, "spec.type") == "ExternalName"
	}},
	{object.Service, "spec.loadBalancerClass", func(old, next part, _ string) bool { return at(old, "spec.type") != at(next, "spec.type") }},
	{object.ConfigMap, "data binaryData immutable", notSealed},
	{object.Secret, "data immutable", notSealed},
	{object.Secret, "type", nil},
	{object.Claim, "spec.accessModes spec.volumeMode spec.selector", nil},
	{object.Claim, "spec.storageClassName spec.volumeName", wasUnset},
	{object.Claim, "spec.resources.requests.storage", expands},
	{object.Volume, "spec.volumeMode spec.csi spec.nfs spec.local spec.hostPath", nil},
	{object.RoleBinding, "roleRef", nil},
	{object.ClusterRoleBinding, "roleRef", nil},
	{object.StorageClass, "provisioner parameters reclaimPolicy volumeBindingMode", nil},
	{object.PriorityClass, "value preemptionPolicy", nil},
	{object.CRD, "spec.scope spec.names.kind", nil},
	{csiDriver, "spec.attachRequired spec.volumeLifecycleModes", nil},
	{ingressClass, "spec.controller", nil},
	{endpointSlice, "addressType", nil},
	{runtimeClass, "handler", nil},
	{resourceQuota, "spec.scopes", nil},
}

// immutableChanges lists the changes from old to next that no update can make.
func immutableChanges(old, next part) (errs field.ErrorList) {
	for _, row := range immutable {
		if row.kind != old.GroupVersionKind().GroupKind() {
			continue
		}
		for path := range strings.FieldsSeq(row.paths) {
			if !reflect.DeepEqual(at(old, path), at(next, path)) && (row.unless == nil || !row.unless(old, next, path)) {
				errs = append(errs, field.Invalid(field.NewPath(path), field.OmitValueType{}, "field is immutable"))
			}
		}
	}
	return errs
}

func notSealed(old, _ part, _ string) bool { return at(old, "immutable") != true }

func wasUnset(old, _ part, path string) bool { return at(old, path) == nil }

func elastic(_, next part, _ string) bool {
	return at(next, "spec.completionMode") == "Indexed" && at(next, "spec.completions") == at(next, "spec.parallelism")
}

// expands takes a claim with no status to be bound, at the size that it asks for.
func expands(old, next part, path string) bool {
	size := func(u part, path string) *resource.Quantity {
		text, _ := at(u, path).(string)
		quantity, _ := resource.ParseQuantity(text) // what is missing counts as 0
		return &quantity
	}
	capacity := size(old, "status.capacity.storage")
	if capacity.IsZero() {
		capacity = size(old, path)
	}
	wanted := size(next, path)
	return at(old, "status.phase") != "Pending" && (wanted.Cmp(*size(old, path)) > 0 || wanted.Cmp(*capacity) > 0)
}

// onlyRescheduled allows a Job that has never run to be pointed at other nodes.
func onlyRescheduled(old, next part, _ string) bool {
	return at(old, "spec.suspend") == true && at(old, "status.startTime") == nil &&
		sameBut(object.Template(old), object.Template(next), "metadata", "spec.nodeSelector", "spec.tolerations",
			"spec.schedulingGates", "spec.affinity")
}

func onlyLiveSettings(old, next part, _ string) bool {
	return sameBut(old, next, "metadata", "status", "spec.containers.image", "spec.initContainers.image",
		"spec.activeDeadlineSeconds", "spec.tolerations", "spec.schedulingGates")
}

func sameBut(a, b part, paths ...string) bool {
	a, b = a.DeepCopy(), b.DeepCopy()
	drop(a, paths...)
	drop(b, paths...)
	return reflect.DeepEqual(a, b)
}

// mistakes is the little validation that decides between a recreate, a mend in
// place and an error.
func mistakes(u part) (errs field.ErrorList) {
	kind, spec := u.GroupVersionKind().GroupKind(), field.NewPath("spec")
	if !object.Scalable(kind) && kind != object.DaemonSet {
		return nil
	}
	if replicas := object.Int(u, "spec", "replicas"); replicas < 0 {
		errs = append(errs, field.Invalid(spec.Child("replicas"), replicas, "must be greater than or equal to 0"))
	}
	if at(u, "spec.selector") == nil {
		errs = append(errs, field.Required(spec.Child("selector"), ""))
	} else if labels := object.PodLabels(u); !object.Selector(u, "spec", "selector").Matches(labels) {
		errs = append(errs, field.Invalid(spec.Child("template", "metadata", "labels"), labels.String(), "`selector` does not match template `labels`"))
	}
	if at(u, "spec.strategy.type") == "Recreate" && at(u, "spec.strategy.rollingUpdate") != nil {
		errs = append(errs, field.Forbidden(spec.Child("strategy", "rollingUpdate"), "may not be specified when strategy `type` is 'Recreate'"))
	}
	if kind == object.StatefulSet && at(u, "spec.updateStrategy.type") == "OnDelete" && at(u, "spec.updateStrategy.rollingUpdate") != nil {
		errs = append(errs, field.Forbidden(spec.Child("updateStrategy", "rollingUpdate"), "only allowed for updateStrategy 'RollingUpdate'"))
	}
	return errs
}
