package engine

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/verdict"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// foreseeHandover completes the plan of a recreate with what it means for the pods, their claims and their neighbours.
func (p *pass) foreseeHandover(ctx context.Context, n *node, d decision) error {
	restarts := slices.ContainsFunc(verdict.Declared(d.body, d.live), func(diff object.Difference) bool {
		if len(diff.Path) < 2 || diff.Path[0].Key != "spec" {
			return false
		}
		field := diff.Path[1].Key
		return field == "template" || field == "serviceName" ||
			field == "volumeClaimTemplates" && len(object.Items(d.body, "spec", field)) > len(object.Items(d.live, "spec", field))
	})
	d.handover.Downtime = handover.Downtime(d.handover.Kind, d.live, d.body, restarts)
	if n.is(object.StatefulSet) && d.handover.Kind == resource.Roll {
		grown, kept, err := handover.ExpandClaims(ctx, p.cluster.DryRun(), d.body)
		if err != nil {
			return fmt.Errorf("checking its claims: %w", err)
		}
		if !restarts {
			d.handover.Steps = []string{d.handover.Steps[0], "create the new StatefulSet, which adopts them: no pod restarts"}
		}
		d.handover.Steps = append(grown, d.handover.Steps...)
		for _, warning := range kept {
			n.warn(warning)
		}
	}
	if !object.Serves(n.ID.GroupKind()) {
		return nil
	}
	for _, watcher := range []struct {
		kind     schema.GroupKind
		selector func(*unstructured.Unstructured) labels.Selector
	}{
		{object.NetworkPolicy, func(u *unstructured.Unstructured) labels.Selector { return object.Selector(u, "spec", "podSelector") }},
		{object.DisruptionBudget, func(u *unstructured.Unstructured) labels.Selector { return object.Selector(u, "spec", "selector") }},
	} {
		all, err := p.neighbours(ctx, cluster.V1(watcher.kind), n.ID.Namespace)
		if optional(err) != nil {
			return err
		}
		for _, live := range all {
			p.warnOfExposure(n, d, live, watcher.selector)
		}
	}
	return nil
}

// warnOfExposure warns if an object that selects the old pods will miss the old or the new ones.
func (p *pass) warnOfExposure(n *node, d decision, live *unstructured.Unstructured, selector func(*unstructured.Unstructured) labels.Selector) {
	id, old, coming := object.IDOf(live), object.PodLabels(d.live), object.PodLabels(d.body)
	v := p.graph.ByID[id]
	inGraph := v != nil && p.nodes[v.Index].managed()
	if !selector(live).Matches(old) {
		return
	}
	will := selector(live)
	if inGraph {
		will = selector(v.Desired)
	}
	switch {
	case v == nil && p.listed(id):
		// It has left the graph, and is about to be pruned.
	case !will.Matches(coming):
		n.warn(fmt.Sprintf("%s covers the old pods, and will not cover the new ones", id))
	case !will.Matches(old):
		n.warn(fmt.Sprintf("%s changes with the pods' labels, so it will not cover the old pods while they still serve", id))
	}
}

// startsRollout tells whether the decision replaces a workload's pods in place.
func (d decision) startsRollout() bool {
	return d.action == Update && !reflect.DeepEqual(object.Template(d.live), object.Template(d.after))
}

// warnOfRollout warns of an ordinary update whose own strategy may leave a Deployment with no pod.
func warnOfRollout(n *node, d decision) {
	size := int(object.Size(d.after))
	if !n.is(object.Deployment) || size == 0 || !d.startsRollout() {
		return
	}
	limit := intstr.Parse(fmt.Sprint(object.Get(d.after, "spec", "strategy", "rollingUpdate", "maxUnavailable")))
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(&limit, size, false) // With no limit, it is none.
	if unavailable >= size || object.String(d.after, "spec", "strategy", "type") == "Recreate" {
		n.warn("expect downtime: its own strategy may stop every old pod before a new one is ready")
	}
}

// warnOfClaims tells of the claims that outlive a StatefulSet. They are no members, so nothing else would.
func warnOfClaims(n *node, live *unstructured.Unstructured) {
	if !n.is(object.StatefulSet) || object.String(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete" {
		return
	}
	for _, template := range object.Items(live, "spec", "volumeClaimTemplates") {
		n.warn(fmt.Sprintf("its claims, %s*, are not deleted with it", handover.ClaimPrefix(live, template)))
	}
}

// warnOfOtherGraphs names the graphs whose inventories go with a Namespace.
func (p *pass) warnOfOtherGraphs(ctx context.Context, n *node) error {
	if !n.is(object.Namespace) {
		return nil
	}
	inventories, err := p.cluster.List(ctx, inventory.Kind, n.ID.Name, client.HasLabels{inventory.IDLabel})
	for _, other := range inventories {
		if name, ours := strings.CutPrefix(other.GetName(), model.InventoryPrefix); ours && object.IDOf(other) != p.inventoryID() {
			n.warn(fmt.Sprintf("the graph %q is in it, and is deleted with it", name))
		}
	}
	return optional(err)
}

// warnOfAdoptedSecret is for a chart that makes a new password each time that it is rendered.
func warnOfAdoptedSecret(n *node, d decision) {
	if n.is(object.Secret) && !reflect.DeepEqual(d.live.Object["data"], d.after.Object["data"]) {
		n.warn("adopting it changes its data: if that is generated, give the Secret the state create-only")
	}
}
