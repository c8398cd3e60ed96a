package offline

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/object"
)

// assigned has the fields whose values the cluster picks. Unlike defaults they
// cannot be told from the rest of the object.
var assigned = map[schema.GroupKind][]string{
	object.Service: {
		"spec.clusterIP", "spec.clusterIPs", "spec.ipFamilies", "spec.ipFamilyPolicy", "spec.ports.nodePort", "spec.healthCheckNodePort",
	},
	object.Claim:          {"spec.volumeName", "spec.storageClassName"},
	object.Volume:         {"spec.claimRef"},
	object.Namespace:      {"spec.finalizers"},
	object.Job:            {"spec.selector"},
	object.Pod:            {"spec.nodeName", "spec.priority", "spec.preemptionPolicy", "spec.tolerations", "spec.imagePullSecrets"},
	object.ServiceAccount: {"secrets"},
}

// newerPresets are the defaults of only some releases. A live object that has one shows that its server does.
var newerPresets = map[schema.GroupKind]preset{
	object.StatefulSet: {"spec.updateStrategy.rollingUpdate.maxUnavailable", int64(1)},
	csiDriver:          {"spec.preventPodSchedulingIfMissing", false},
}

// assignedKeys are the beginnings of the labels and annotations that the
// cluster and kubectl put on objects and pod templates.
var assignedKeys = []string{
	"kubernetes.io/metadata.name", "kubectl.kubernetes.io/restartedAt",
	"deployment.kubernetes.io/", "pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner",
	"batch.kubernetes.io/", "controller-uid", "job-name", "topology.kubernetes.io/",
}

// authored returns the part of a live object that someone can be taken to have written.
func authored(live part) part {
	u := object.Content(live)
	kind := u.GroupVersionKind().GroupKind()
	drop(u, assigned[kind]...)
	drop(u, "metadata.finalizers", "metadata.ownerReferences")
	if kind == object.ClusterRole && u.Object["aggregationRule"] != nil {
		drop(u, "rules")
	}
	for _, holder := range []part{u, object.Template(u)} {
		for _, path := range []string{"metadata.labels", "metadata.annotations"} {
			each(holder, path, func(m part) {
				maps.DeleteFunc(m.Object, func(key string, _ any) bool {
					return slices.ContainsFunc(assignedKeys, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
				})
			})
		}
		// To own an empty map is to remove it later, with all that was assigned in it.
		for _, path := range []string{"metadata.labels", "metadata.annotations", "metadata", "spec"} {
			if m, ok := at(holder, path).(table); ok && len(m) == 0 {
				drop(holder, path)
			}
		}
	}
	if kind == object.Pod {
		dropTokenVolume(u)
	}
	return u
}

// dropTokenVolume removes the volume that admission adds to every Pod.
func dropTokenVolume(pod part) {
	for _, path := range []string{"spec.volumes", "spec.containers.volumeMounts", "spec.initContainers.volumeMounts"} {
		parent, key := split(path)
		each(pod, parent, func(p part) {
			list, _ := p.Object[key].([]any)
			list = slices.DeleteFunc(list, func(item any) bool {
				m, _ := item.(table)
				name, _ := m["name"].(string)
				return strings.HasPrefix(name, "kube-api-access-")
			})
			if p.Object[key] = list; len(list) == 0 {
				delete(p.Object, key)
			}
		})
	}
}

// keepAddresses does what the server does on a Service's update: addresses and
// node ports that are left out stay, and those that a new type has no use for go.
func keepAddresses(old, next part) {
	each(next, "spec", func(spec part) {
		retyped := at(old, "spec.type") != spec.Object["type"]
		for _, key := range []string{"clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"} {
			if was := at(old, "spec."+key); spec.Object["type"] == "ExternalName" {
				delete(spec.Object, key)
			} else if spec.Object[key] == nil && was != nil {
				spec.Object[key] = was
			}
		}
		for _, port := range object.Items(spec, "ports") {
			for _, was := range object.Items(old, "spec", "ports") {
				if at(port, "nodePort") == nil && at(was, "nodePort") != nil && at(was, "name") == at(port, "name") {
					port.Object["nodePort"] = at(was, "nodePort")
				}
			}
		}
		if retyped && !hasNodePorts(spec) {
			drop(spec, "ports.nodePort")
		}
		if retyped && !external(spec) {
			drop(spec, "externalTrafficPolicy")
		}
		if retyped && spec.Object["type"] != "LoadBalancer" {
			drop(spec, "allocateLoadBalancerNodePorts", "healthCheckNodePort", "loadBalancerClass")
		}
		if spec.Object["type"] == "ExternalName" {
			drop(spec, "internalTrafficPolicy")
		}
		if spec.Object["sessionAffinity"] == "None" {
			drop(spec, "sessionAffinityConfig")
		}
	})
}
