package traffic

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// stopsPods tells whether Kubernetes stops some of the workload's pods, with no drain.
func (w Workload) stopsPods() bool {
	shrinks := w.Before != nil && w.replicas() < object.Size(w.Before)
	return w.Restarts || shrinks || w.Way == Replace || w.leavesOrdinals() > 0
}

// leavesOrdinals counts the pods that a StatefulSet stops because its ordinals move.
func (w Workload) leavesOrdinals() int64 {
	from, to := object.FirstOrdinal(w.Before), object.FirstOrdinal(w.After)
	if w.Before == nil || w.After == nil || from == to {
		return 0
	}
	staying := min(from+object.Size(w.Before), to+w.replicas()) - max(from, to)
	return object.Size(w.Before) - max(staying, 0)
}

// LeavesServices tells whether the workload's pods may leave a Service before others are there, so that it may have to wait first.
func (w Workload) LeavesServices() bool {
	if w.Before == nil && len(w.Detached) == 0 {
		return false
	}
	switch w.Way {
	case InPlace, Roll, Replace:
		relabels := !labels.Equals(object.PodLabels(w.Before), object.PodLabels(w.After))
		return relabels || w.Undecided || w.gap() != "" || w.replicas() == 0 || !slices.Equal(portNames(w.Before), portNames(w.After))
	case Removed:
		return w.Absent
	}
	return false
}

func (w Workload) stopsFirst() string {
	return w.Label() + " has to stop before the workload that takes over its volume or host port can start"
}

// gap says why the workload may have no ready pod for a while, or "".
func (w Workload) gap() string {
	isPod := w.ID.GroupKind() == object.Pod
	switch {
	case w.Way == Replace:
		return "the old pods of " + w.Label() + " stop before the new ones start: give its node another handover, or the Service a second workload"
	case w.leavesOrdinals() > 0 && w.leavesOrdinals() == object.Size(w.Before) && object.String(w.After, "spec", "podManagementPolicy") == "Parallel":
		return "the ordinals of " + w.Label() + " move past all its pods, which stop at once: move them in steps"
	case !w.Restarts:
		return ""
	case isPod || w.replicas() == 1 && (w.ID.GroupKind() == object.StatefulSet || w.Way == Roll):
		return "the one pod of " + w.Label() + " cannot run beside its replacement: run two replicas, if they need no single-writer volume in common"
	case w.ID.GroupKind() == object.DaemonSet && w.Before != nil && !reflect.DeepEqual(placement(w.Before), placement(w.After)):
		return "the pods of " + w.Label() + " stop at once on the nodes that it leaves, which may be all: give the new DaemonSet another name"
	case object.String(w.After, "spec", "strategy", "type") == "Recreate":
		return "the strategy Recreate of " + w.Label() + " stops every old pod before a new one starts: use RollingUpdate if its pods can run side by side"
	case mayStopAll(w.After, w.replicas()):
		return "the update strategy of " + w.Label() + " may stop every old pod before a new one is ready: lower maxUnavailable, or run more replicas"
	}
	return ""
}

// placement is what chooses a workload's nodes.
func placement(workload *unstructured.Unstructured) []any {
	pod := object.Template(workload)
	return []any{object.Get(pod, "spec", "nodeSelector"), object.Get(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")}
}

// mayStopAll tells whether a workload's own strategy may stop every old pod before a new one is ready.
func mayStopAll(workload *unstructured.Unstructured, replicas int64) bool {
	field, fallback := "updateStrategy", intstr.FromInt32(1)
	isDeployment := workload.GetKind() == object.Deployment.Kind
	if isDeployment {
		field, fallback = "strategy", intstr.FromString("25%")
	}
	scaled := func(name string, limit intstr.IntOrString, roundUp bool) int64 {
		if value := object.Get(workload, "spec", field, "rollingUpdate", name); value != nil {
			limit = intstr.Parse(fmt.Sprint(value))
		}
		n, _ := intstr.GetScaledValueFromIntOrPercent(&limit, int(replicas), roundUp) // The server has checked it.
		return int64(n)
	}
	switch object.String(workload, "spec", field, "type") {
	case "Recreate":
		return true
	case "OnDelete":
		return false
	}
	// A Deployment rounds maxUnavailable down, and the other kinds round it up.
	unavailable := scaled("maxUnavailable", fallback, !isDeployment)
	if isDeployment && scaled("maxSurge", fallback, true) == 0 {
		unavailable = max(unavailable, 1)
	}
	return unavailable >= replicas && object.Int(workload, "spec", field, "rollingUpdate", "partition") == 0
}

// RolloutWarning warns of a Deployment whose own strategy may leave it with no pod during a rollout, or returns "".
func RolloutWarning(workload *unstructured.Unstructured) string {
	if replicas := object.Size(workload); workload.GetKind() == object.Deployment.Kind && replicas > 0 && mayStopAll(workload, replicas) {
		return "expect downtime: its own strategy may stop every old pod before a new one is ready"
	}
	return ""
}

// RolloutLoses tells whether an ordinary rollout of a Deployment would lose connections of a Service. want is that Service as it will be.
func RolloutLoses(service, want, before, after *unstructured.Unstructured) bool {
	if !object.HasReadyPods(before) || !Reaches(service, before) || object.Size(after) == 0 {
		return false
	}
	return !hasPreStop(before) || mayStopAll(after, object.Size(after)) || !Reaches(service, after) || Retargets(want, service)
}

// servingContainers are those that declare ports, or all of them if none does.
func servingContainers(workload *unstructured.Unstructured) []*unstructured.Unstructured {
	all := object.Items(object.Template(workload), "spec", "containers")
	listening := slices.DeleteFunc(slices.Clone(all), func(c *unstructured.Unstructured) bool { return len(object.Items(c, "ports")) == 0 })
	if len(listening) == 0 {
		return all
	}
	return listening
}

func containerNames(workload *unstructured.Unstructured) (names []string) {
	for _, container := range object.Items(object.Template(workload), "spec", "containers") {
		names = append(names, object.String(container, "name"))
	}
	return names
}

func hasPreStop(workload *unstructured.Unstructured) bool {
	return !slices.ContainsFunc(servingContainers(workload), func(c *unstructured.Unstructured) bool { return object.Get(c, "lifecycle", "preStop") == nil })
}

var sleepCommand = regexp.MustCompile(`^(?:\S*sh -c )?(?:\S*/)?sleep (\d+)s?(?:$|\s*(?:;|&&)\s*)`)

// preStopSleep is how long a workload's pods certainly go on serving once they are deleted.
func preStopSleep(workload *unstructured.Unstructured) time.Duration {
	least, set := object.Get(object.Template(workload), "spec", "terminationGracePeriodSeconds").(int64)
	if !set {
		least = 30
	}
	for _, container := range servingContainers(workload) {
		seconds := object.Int(container, "lifecycle", "preStop", "sleep", "seconds")
		var words []string
		object.EachString(object.Get(container, "lifecycle", "preStop", "exec", "command"), func(word string) { words = append(words, word) })
		if match := sleepCommand.FindStringSubmatch(strings.Join(words, " ")); match != nil {
			seconds, _ = strconv.ParseInt(match[1], 10, 32) // What is too large is the largest number.
		}
		least = min(least, seconds)
	}
	return time.Duration(least) * time.Second
}

func isLocalBalancer(service *unstructured.Unstructured) bool {
	return object.String(service, "spec", "externalTrafficPolicy") == "Local"
}

// NeedsDrain tells whether a pod, or the pods of a workload, must be taken out of the Services before they are stopped.
func NeedsDrain(pods *unstructured.Unstructured, drain time.Duration, services []*unstructured.Unstructured) bool {
	// Under externalTrafficPolicy Local, kube-proxy needs the endpoints of terminating pods, so any preStop hook serves better.
	needsTerminating := hasPreStop(pods) && slices.ContainsFunc(services, func(service *unstructured.Unstructured) bool {
		return isLocalBalancer(service) && object.Selects(object.ServiceSelector(service), object.PodLabels(pods))
	})
	return drain > 0 && preStopSleep(pods) < drain && !needsTerminating
}

// Unselected returns a pod's labels, changed so that none of the Services selects the pod. It changes
// as few as it can, and changes values rather than remove keys, which a policy may require.
func Unselected(pod labels.Set, services []*unstructured.Unstructured, value string) labels.Set {
	changed := labels.Merge(pod, nil)
	for _, service := range services {
		if selector := object.ServiceSelector(service); object.Selects(selector, changed) {
			changed[slices.Max(slices.Collect(maps.Keys(selector)))] = value
		}
	}
	return changed
}

// Displaces tells whether a new workload cannot start while an old one runs. shared tells whether pods on several nodes can mount a PVC.
func Displaces(successor, old *unstructured.Unstructured, shared func(claim resource.ID) bool) bool {
	if successor.GetNamespace() != old.GetNamespace() {
		return false
	}
	if successor.GetKind() == object.DaemonSet.Kind && old.GetKind() == object.DaemonSet.Kind {
		taken := hostPorts(old)
		if slices.ContainsFunc(hostPorts(successor), func(port int64) bool { return slices.Contains(taken, port) }) {
			return true
		}
	}
	used := object.Uses(old)
	return slices.ContainsFunc(object.Uses(successor), func(id resource.ID) bool {
		return id.GroupKind() == object.Claim && slices.Contains(used, id) && !shared(id)
	})
}

func hostPorts(workload *unstructured.Unstructured) (ports []int64) {
	pod := object.Template(workload)
	for _, container := range object.Containers(pod) {
		for _, port := range object.Items(container, "ports") {
			if object.Get(pod, "spec", "hostNetwork") == true {
				ports = append(ports, object.Int(port, "containerPort"))
			} else if number := object.Int(port, "hostPort"); number != 0 {
				ports = append(ports, number)
			}
		}
	}
	return ports
}
