package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/internal/object"
)

// outlook is a Service or a workload as it is, and as the run would leave it. Either may be nil.
type outlook struct {
	node          *node // nil for an object outside the graph
	before, after *unstructured.Unstructured
	// unknown tells that after has gaps.
	unknown bool
}

func outlookOf(n *node) outlook {
	switch d, f := n.decision, n.facts(); {
	case d.action == Delete:
		return outlook{node: n, before: d.live}
	case d.action.writes():
		return outlook{n, d.live, d.after, f.gaps}
	default:
		return outlook{node: n, before: f.live, after: f.live}
	}
}

func (o outlook) changes() bool { return o.before != o.after && o.before != nil }

// warnOfLostTraffic looks at the rehearsed round as a whole, since a Service loses
// its pods by what happens to it and to all its workloads together.
func (o *round) warnOfLostTraffic(ctx context.Context) error {
	workloads, services := map[string][]outlook{}, map[string][]outlook{}
	for _, n := range o.nodes() {
		switch {
		case n.barrier || !n.leaving && o.prune.byID[n.ID] != nil:
		case object.Serves(n.ID.GroupKind()):
			workloads[n.ID.Namespace] = append(workloads[n.ID.Namespace], outlookOf(n))
		case n.is(object.Service):
			services[n.ID.Namespace] = append(services[n.ID.Namespace], outlookOf(n))
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(workloads)) {
		changing := slices.DeleteFunc(slices.Clone(workloads[namespace]), func(w outlook) bool { return !w.changes() })
		outside, err := o.outsideServices(ctx, namespace, changing)
		if err != nil {
			return err
		}
		for _, service := range slices.Concat(services[namespace], outside) {
			if service.changes() || slices.ContainsFunc(changing, func(w outlook) bool { return reaches(service.before, w.before) }) {
				warnOfService(service, workloads[namespace])
			}
		}
	}
	return nil
}

// outsideServices lists the Services that are not the graph's, if a change could take their pods.
func (o *round) outsideServices(ctx context.Context, namespace string, changing []outlook) (outside []outlook, err error) {
	if !slices.ContainsFunc(changing, func(w outlook) bool {
		return !maps.Equal(object.PodLabels(w.before), object.PodLabels(w.after)) || !slices.Equal(portNames(w.before), portNames(w.after))
	}) {
		return nil, nil
	}
	var all []*unstructured.Unstructured
	err = o.main.retry(ctx, func() (err error) {
		all, err = o.main.neighbours(ctx, handover.Services, namespace)
		return optional(err)
	})
	for _, live := range all {
		if id := object.IDOf(live); o.main.byID[id] == nil && o.prune.byID[id] == nil && object.Label(live, object.DetachedLabel) == "" {
			outside = append(outside, outlook{before: live, after: live})
		}
	}
	return outside, err
}

func warnOfService(service outlook, workloads []outlook) {
	if service.unknown || len(object.ServiceSelector(service.after)) == 0 {
		return
	}
	var old, coming []outlook
	for _, w := range workloads {
		if reaches(service.before, w.before) && object.Size(w.before) > 0 {
			old = append(old, w)
		}
		if w.unknown || reaches(service.after, w.after) {
			coming = append(coming, w)
		}
	}
	if len(old) == 0 {
		return
	}
	// The warning goes on a node that acts.
	id, cause := object.IDOf(service.before), old[0].node
	if service.changes() {
		cause = service.node
	}
	switch was, will := replacedSizes(old, coming); {
	case len(coming) == 0 && service.node == nil:
		cause.warn(fmt.Sprintf("%s is not managed by this graph, and will lose its pods: it reaches none of the new ones", id))
	case len(coming) == 0:
		cause.warn(fmt.Sprintf("expect downtime: %s will lose its pods, since no workload of the graph will have its labels and ports", id))
	case will > 0 && will < was:
		cause.warn(fmt.Sprintf("%s goes from %d pods to %d: a workload of another name does not inherit the size", id, was, will))
	case retargets(service.after, service.before) && slices.ContainsFunc(old, func(w outlook) bool { return w.node.facts().rolling && w.node.decision.action != Recreate }):
		cause.warn("its targetPort changes only once the rollout is done, so until then it may reach only the old pods: keep a port's name to change its number with no gap")
	}
}

// replacedSizes sums the sizes of the workloads that are deleted, and of those that are new.
func replacedSizes(old, coming []outlook) (was, will int64) {
	for _, w := range old {
		if w.after == nil {
			was += object.Size(w.before)
		}
	}
	for _, w := range coming {
		if w.before == nil && !w.unknown {
			will += object.Size(w.after)
		}
	}
	return was, will
}

// reaches tells whether a Service selects a workload's pods, and has a port that leads to them.
func reaches(service, workload *unstructured.Unstructured) bool {
	if service == nil || workload == nil || !object.Selects(object.ServiceSelector(service), object.PodLabels(workload)) {
		return false
	}
	ports := object.Items(service, "spec", "ports")
	return len(ports) == 0 || slices.ContainsFunc(ports, func(port *unstructured.Unstructured) bool {
		name := object.String(port, "targetPort")
		return name == "" || slices.Contains(portNames(workload), name)
	})
}

func portNames(workload *unstructured.Unstructured) (names []string) {
	for _, container := range object.Containers(object.Template(workload)) {
		for _, port := range object.Items(container, "ports") {
			names = append(names, object.String(port, "name"))
		}
	}
	return names
}
