package offline

import (
	"cmp"
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/object"
)

// A preset is the value that the server gives to an empty field, if the
// field's parent is there. Presets apply in order.
type preset struct {
	path string
	// value is a JSON value, or a func(parent part) any that gives nil for none.
	value any
}

type table = map[string]any

func when(key string, is, value any) func(part) any {
	return func(parent part) any {
		if parent.Object[key] == is {
			return value
		}
		return nil
	}
}

func copyOf(path string) func(part) any { return func(parent part) any { return at(parent, path) } }

func under(prefix string, presets ...preset) []preset {
	out := make([]preset, len(presets))
	for i, p := range presets {
		out[i] = preset{prefix + "." + p.path, p.value}
	}
	return out
}

func join(lists ...[]preset) (all []preset) {
	for _, list := range lists {
		all = append(all, list...)
	}
	return all
}

var (
	httpGet = []preset{{"httpGet.path", "/"}, {"httpGet.scheme", "HTTP"}}
	probe   = join(httpGet, []preset{
		{"timeoutSeconds", int64(1)}, {"periodSeconds", int64(10)}, {"successThreshold", int64(1)},
		{"failureThreshold", int64(3)}, {"grpc.service", ""},
	})
	container = join(
		under("livenessProbe", probe...), under("readinessProbe", probe...), under("startupProbe", probe...),
		under("lifecycle.postStart", httpGet...), under("lifecycle.preStop", httpGet...),
		[]preset{
			{"imagePullPolicy", pullPolicy}, {"terminationMessagePath", "/dev/termination-log"},
			{"terminationMessagePolicy", "File"}, {"ports.protocol", "TCP"}, {"env.valueFrom.fieldRef.apiVersion", "v1"},
		})
	volume = []preset{
		{"emptyDir", func(v part) any { return onlyIf(len(v.Object) == 1, table{}) }},
		{"secret.defaultMode", int64(0o644)}, {"configMap.defaultMode", int64(0o644)},
		{"downwardAPI.defaultMode", int64(0o644)}, {"downwardAPI.items.fieldRef.apiVersion", "v1"},
		{"projected.defaultMode", int64(0o644)}, {"projected.sources.downwardAPI.items.fieldRef.apiVersion", "v1"},
		{"projected.sources.serviceAccountToken.expirationSeconds", int64(3600)},
		{"hostPath.type", ""}, {"ephemeral.volumeClaimTemplate.spec.volumeMode", "Filesystem"},
	}
	podSpec = under("spec", join(under("containers", container...), under("initContainers", container...), under("volumes", volume...), []preset{
		{"dnsPolicy", "ClusterFirst"}, {"restartPolicy", "Always"}, {"securityContext", table{}},
		{"terminationGracePeriodSeconds", int64(30)}, {"schedulerName", "default-scheduler"},
		{"serviceAccountName", copyOf("serviceAccount")},
	})...)

	binding = []preset{
		{"roleRef.apiGroup", object.Role.Group},
		{"subjects.apiGroup", func(s part) any { return onlyIf(s.GetKind() != "ServiceAccount", object.Role.Group) }},
	}
	matching = []preset{{"matchPolicy", "Equivalent"}, {"namespaceSelector", table{}}, {"objectSelector", table{}}}
	webhooks = under("webhooks", join(matching, []preset{
		{"failurePolicy", "Fail"}, {"timeoutSeconds", int64(10)}, {"rules.scope", "*"}, {"clientConfig.service.port", int64(443)},
	})...)
	cpuMetric      = table{"type": "Resource", "resource": table{"name": "cpu", "target": table{"type": "Utilization", "averageUtilization": int64(80)}}}
	policyMatching = join(matching, []preset{{"resourceRules.scope", "*"}, {"excludeResourceRules.scope", "*"}})
)

// presets has the defaults of built-in kinds, but for those of pod templates.
var presets = map[schema.GroupKind][]preset{
	object.Deployment: under("spec", []preset{
		{"replicas", int64(1)}, {"revisionHistoryLimit", int64(10)}, {"progressDeadlineSeconds", int64(600)},
		{"strategy.type", "RollingUpdate"}, {"strategy.rollingUpdate", when("type", "RollingUpdate", table{})},
		{"strategy.rollingUpdate.maxSurge", "25%"}, {"strategy.rollingUpdate.maxUnavailable", "25%"},
	}...),
	object.ReplicaSet: {{"spec.replicas", int64(1)}},
	object.DaemonSet: under("spec", []preset{
		{"revisionHistoryLimit", int64(10)},
		{"updateStrategy.type", "RollingUpdate"}, {"updateStrategy.rollingUpdate", when("type", "RollingUpdate", table{})},
		{"updateStrategy.rollingUpdate.maxSurge", int64(0)}, {"updateStrategy.rollingUpdate.maxUnavailable", int64(1)},
	}...),
	object.StatefulSet: under("spec", []preset{
		{"replicas", int64(1)}, {"revisionHistoryLimit", int64(10)}, {"podManagementPolicy", "OrderedReady"},
		{"updateStrategy.rollingUpdate", when("type", nil, table{})}, {"updateStrategy.type", "RollingUpdate"},
		{"updateStrategy.rollingUpdate.partition", int64(0)},
		{"persistentVolumeClaimRetentionPolicy", table{}},
		{"persistentVolumeClaimRetentionPolicy.whenDeleted", "Retain"}, {"persistentVolumeClaimRetentionPolicy.whenScaled", "Retain"},
		{"volumeClaimTemplates.apiVersion", "v1"}, {"volumeClaimTemplates.kind", object.Claim.Kind},
		{"volumeClaimTemplates.spec.volumeMode", "Filesystem"}, {"volumeClaimTemplates.status.phase", "Pending"},
	}...),
	object.Job: under("spec", []preset{
		{"completions", when("parallelism", nil, int64(1))}, {"parallelism", int64(1)},
		{"backoffLimit", when("backoffLimitPerIndex", nil, int64(6))}, {"backoffLimit", int64(math.MaxInt32)},
		{"podReplacementPolicy", when("podFailurePolicy", nil, "TerminatingOrFailed")}, {"podReplacementPolicy", "Failed"},
		{"completionMode", "NonIndexed"}, {"suspend", false}, {"manualSelector", false},
		{"podFailurePolicy.rules.onPodConditions.status", "True"},
	}...),
	object.CronJob: under("spec", []preset{
		{"concurrencyPolicy", "Allow"}, {"suspend", false},
		{"successfulJobsHistoryLimit", int64(3)}, {"failedJobsHistoryLimit", int64(1)},
	}...),
	object.Pod: under("spec", []preset{
		{"enableServiceLinks", true}, {"serviceAccountName", "default"},
		{"containers.resources.requests", copyOf("limits")}, {"initContainers.resources.requests", copyOf("limits")},
	}...),
	object.Service: under("spec", []preset{
		{"type", "ClusterIP"}, {"sessionAffinity", "None"}, {"ports.protocol", "TCP"}, {"ports.targetPort", copyOf("port")},
		{"sessionAffinityConfig", when("sessionAffinity", "ClientIP", table{"clientIP": table{"timeoutSeconds": int64(10800)}})},
		{"internalTrafficPolicy", func(s part) any { return onlyIf(s.Object["type"] != "ExternalName", "Cluster") }},
		{"externalTrafficPolicy", func(s part) any { return onlyIf(external(s), "Cluster") }},
		{"allocateLoadBalancerNodePorts", when("type", "LoadBalancer", true)},
	}...),
	object.Secret:             {{"type", "Opaque"}},
	object.Claim:              {{"spec.volumeMode", "Filesystem"}},
	object.Volume:             {{"spec.volumeMode", "Filesystem"}, {"spec.persistentVolumeReclaimPolicy", "Retain"}, {"spec.hostPath.type", ""}},
	object.StorageClass:       {{"reclaimPolicy", "Delete"}, {"volumeBindingMode", "Immediate"}},
	object.PriorityClass:      {{"preemptionPolicy", "PreemptLowerPriority"}},
	object.RoleBinding:        binding,
	object.ClusterRoleBinding: binding,
	object.ValidatingWebhooks: webhooks,
	object.MutatingWebhooks:   join(webhooks, []preset{{"webhooks.reinvocationPolicy", "Never"}}),
	object.APIService:         {{"spec.service.port", int64(443)}},
	object.NetworkPolicy: under("spec", []preset{
		{"ingress.ports.protocol", "TCP"}, {"egress.ports.protocol", "TCP"},
		{"policyTypes", when("egress", nil, []any{"Ingress"})}, {"policyTypes", []any{"Ingress", "Egress"}},
	}...),
	object.CRD: under("spec", []preset{
		{"names.singular", func(n part) any { return strings.ToLower(n.GetKind()) }},
		{"names.listKind", func(n part) any { return n.GetKind() + "List" }},
		{"conversion", table{"strategy": "None"}}, {"conversion.webhook.clientConfig.service.port", int64(443)},
	}...),
	object.Autoscaler: under("spec", []preset{
		{"minReplicas", int64(1)},
		{"behavior.scaleUp", table{}}, {"behavior.scaleUp.selectPolicy", "Max"}, {"behavior.scaleUp.stabilizationWindowSeconds", int64(0)},
		{"behavior.scaleUp.policies", []any{scaling("Pods", 4), scaling("Percent", 100)}},
		{"behavior.scaleDown", table{}}, {"behavior.scaleDown.selectPolicy", "Max"},
		{"behavior.scaleDown.policies", []any{scaling("Percent", 100)}},
	}...),
	csiDriver: under("spec", []preset{
		{"attachRequired", true}, {"podInfoOnMount", false}, {"storageCapacity", false}, {"requiresRepublish", false},
		{"seLinuxMount", false}, {"fsGroupPolicy", "ReadWriteOnceWithFSType"}, {"volumeLifecycleModes", []any{"Persistent"}},
	}...),
	ingressClass:        {{"spec.parameters.scope", "Cluster"}},
	endpointSlice:       {{"ports.name", ""}, {"ports.protocol", "TCP"}},
	{Kind: "Endpoints"}: {{"subsets.ports.protocol", "TCP"}},
	{Kind: "LimitRange"}: under("spec.limits", []preset{
		{"default", func(l part) any { return onlyIf(l.Object["type"] == "Container", l.Object["max"]) }},
		{"defaultRequest", func(l part) any { return onlyIf(l.Object["type"] == "Container", l.Object["default"]) }},
	}...),
	{Group: object.ValidatingWebhooks.Group, Kind: "ValidatingAdmissionPolicy"}:        join(under("spec.matchConstraints", policyMatching...), []preset{{"spec.failurePolicy", "Fail"}}),
	{Group: object.ValidatingWebhooks.Group, Kind: "ValidatingAdmissionPolicyBinding"}: under("spec.matchResources", policyMatching...),
}

func onlyIf(condition bool, value any) any {
	if condition {
		return value
	}
	return nil
}

func scaling(kind string, value int64) table {
	return table{"type": kind, "value": value, "periodSeconds": int64(15)}
}

// external tells whether a Service's spec lets traffic in from outside.
func external(spec part) bool {
	return hasNodePorts(spec) || spec.Object["externalIPs"] != nil
}

func hasNodePorts(spec part) bool {
	return spec.Object["type"] == "NodePort" || spec.Object["type"] == "LoadBalancer"
}

func pullPolicy(c part) any {
	image, digest, _ := strings.Cut(object.String(c, "image"), "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	if cmp.Or(tag, digest, "latest") == "latest" {
		return "Always"
	}
	return "IfNotPresent"
}

func fill(u part, presets []preset) {
	for _, p := range presets {
		parent, key := split(p.path)
		each(u, parent, func(parent part) {
			value := p.value
			if f, ok := value.(func(part) any); ok {
				value = f(parent)
			}
			// A field that its Go type always marshals is empty as "", or as a port's 0.
			if old := parent.Object[key]; value != nil && (old == nil || old == "" || key == "targetPort" && old == int64(0)) {
				parent.Object[key] = runtime.DeepCopyJSONValue(value)
			}
		})
	}
}

// fillFromSchema applies the defaults of a CRD's schema to a value.
func fillFromSchema(value any, schema part) {
	child := func(path ...string) part {
		m, _ := object.Get(schema, path...).(table)
		return &unstructured.Unstructured{Object: m}
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			fillFromSchema(item, child("items"))
		}
	case table:
		for key := range child("properties").Object {
			if preset := object.Get(schema, "properties", key, "default"); value[key] == nil && preset != nil {
				value[key] = runtime.DeepCopyJSONValue(preset)
			}
		}
		for key, field := range value {
			if property := child("properties", key); property.Object != nil {
				fillFromSchema(field, property)
			} else if property := child("additionalProperties"); property.Object != nil {
				fillFromSchema(field, property)
			}
		}
	}
}

// stored returns a copy of u as a server would store it: through its Go type,
// which spells quantities in one way and drops empty values, and with defaults.
func (k *kinds) stored(u part) (part, error) {
	gvk := u.GroupVersionKind()
	out := u.DeepCopy()
	if typed, err := builtIn().New(gvk); err == nil {
		if err := object.Into(u, typed); err != nil {
			return nil, err
		}
		if out, err = object.From(typed); err != nil {
			return nil, err
		}
	}
	fill(out, presets[gvk.GroupKind()])
	if gvk == object.Autoscaler.WithVersion("v2") {
		fill(out, []preset{{"spec.metrics", []any{cpuMetric}}})
	}
	template := object.Template(out)
	fill(template, podSpec)
	each(template, "spec", func(spec part) {
		if name := spec.Object["serviceAccountName"]; name != nil {
			spec.Object["serviceAccount"] = name
		}
	})
	each(k.definition(gvk), "schema.openAPIV3Schema", func(schema part) { fillFromSchema(out.Object, schema) })
	return out, nil
}
