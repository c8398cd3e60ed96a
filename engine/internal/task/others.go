package task

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// others finds the fields of an object that are for others to set.
type others struct{ *objectVisit }

// certain returns those that follow from the graph and the live object alone, and what the plan says of them.
func (o others) certain(live *unstructured.Unstructured) (pointers []object.Pointer, note string) {
	adopting := o.Live != nil && !o.owns(o.Live)
	o.theirs = desired.TheirsOf(o.node.Vertex, o.Want, live, o.env.Ownership.TakeOver(live, adopting), o.member.SetBy)
	return append(desired.LeftAlone(o.node.Vertex, o.Want, live), o.theirs.Pointers()...), o.theirs.String()
}

// find sets the fields that the body takes from live.
func (o others) find(ctx context.Context, live *unstructured.Unstructured) error {
	guarding, err := o.guardingClaims(ctx, live)
	if err != nil {
		return err
	}
	pointers, note := o.certain(live)
	o.carried = slices.Concat(pointers, o.task.rules.leftAlone(o.objectVisit), o.laterPasswords(live), guarding)
	o.node.Warn(note)
	scaling := desired.ScalingOf(o.Want, live)
	// The graph has switched the workload off, and no longer says how many replicas it wants.
	switchesOn := scaling == desired.UndeclaredReplicas && object.Size(live) == 0 && fields.Ours(live).Owns(object.Replicas...)
	switch {
	case scaling == desired.SameReplicas || slices.ContainsFunc(pointers, func(p object.Pointer) bool { return p.Covers(object.Replicas) }):
		return nil
	case scaling == desired.UndeclaredReplicas && !switchesOn:
		o.carried = append(o.carried, object.Replicas)
		return nil
	case o.env.Unattended && retain.DeletesWhenScaled(o.Want.Content()) && object.Size(o.Want.Content()) < object.Size(live):
		o.node.Warn(fmt.Sprintf("spec.replicas stays at %d, because to scale it down would delete PVCs", object.Size(live)))
		o.carried = append(o.carried, object.Replicas)
		return nil
	}
	autoscaler, found, err := o.autoscaler(ctx, live)
	switch {
	case switchesOn && found && autoscaler.Least > 0:
		// The default of one replica is enough for the HPA to take over.
	case switchesOn:
		o.carried = append(o.carried, object.Replicas)
	case found && autoscaler.Sets(o.Want, live):
		o.carried, o.isAutoscaled = append(o.carried, object.Replicas), true
		if !o.NeedsScene || o.env.Scenes != nil {
			o.node.Warn(autoscaledNote(live))
		}
	}
	return err
}

// laterPasswords points, in a rollback, at the keys that later revisions have added to a Secret in which a chart generates the passwords for data.
func (o others) laterPasswords(live *unstructured.Unstructured) (pointers []object.Pointer) {
	if !o.env.RollingBack {
		return nil
	}
	for _, p := range passwordKeys(o.visit, live) {
		if object.Get(o.Want.Content(), p...) == nil && fields.Ours(live).Owns(p...) {
			pointers = append(pointers, p)
		}
	}
	if len(pointers) > 0 {
		o.node.Warn("it keeps " + keyNames(pointers, isData) + ", which a later revision added, since data that stays may need that")
	}
	return pointers
}

// guardingClaims points, in an unattended run, at the fields of a StatefulSet, other than its replicas, that would delete PVCs if they were put back.
func (o others) guardingClaims(ctx context.Context, live *unstructured.Unstructured) (pointers []object.Pointer, _ error) {
	start, want := object.Pointer{"spec", "ordinals", "start"}, o.Want.Content()
	if !o.env.Unattended || o.Resumed || !retain.DeletesWhenScaled(want) {
		return nil, nil
	}
	if object.FirstOrdinal(want) != object.FirstOrdinal(live) {
		o.node.Warn(fmt.Sprintf("spec.ordinals.start stays at %d, because to move it would delete PVCs", object.FirstOrdinal(live)))
		pointers = append(pointers, start)
	}
	// An autoscaler may hold the replicas where they are, whatever is declared.
	after := desired.Body(o.Want, live, []object.Pointer{start, object.Replicas})
	lingering, err := retain.Lingering(ctx, o.reader, live, after)
	if len(lingering) > 0 {
		o.node.Warn("whenScaled stays Retain, because Delete would delete the PVCs of the pods that are still going")
		pointers = append(pointers, object.Pointer{"spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"})
	}
	return pointers, err
}

// warnOfDropped names the fields that other managers have added to the live object, and that its replacement will lack.
func (o others) warnOfDropped() {
	// Kubernetes' own controllers set theirs again.
	grafts := fields.Foreign(o.Body, o.Live, func(e fields.Entry) bool {
		return o.takeOver(e) || ownership.IsRestorer(e) || e.Manager == "kube-controller-manager"
	})
	if len(grafts) == 0 {
		return
	}
	whole := o.Body.DeepCopy()
	for _, graft := range grafts {
		graft(whole)
	}
	var paths []string
	for _, d := range object.Diff(o.Body, whole) {
		paths = append(paths, d.Path.String())
	}
	if len(paths) > 0 {
		o.node.Warn("the new object will lack what others have added to the old one (" + strings.Join(paths[:min(len(paths), 10)], ", ") +
			"): to keep a field, declare it or list it in ignore")
	}
}

func autoscaledNote(live *unstructured.Unstructured) string {
	return fmt.Sprintf("spec.replicas stays at %d, because an autoscaler sets it", object.Size(live))
}

// autoscaler returns the one that targets the object once the run is over.
func (o others) autoscaler(ctx context.Context, live *unstructured.Unstructured) (_ desired.Autoscaler, found bool, _ error) {
	id := o.node.ID
	if declared, found := declaredAutoscaler(o.visit, id); found || id.Namespace == "" {
		return declared, found, nil
	}
	scaledBy := fields.Manager(live, object.Path{}.Keys(object.Replicas...))
	kinds := []schema.GroupVersionKind{object.Autoscaler.WithVersion("v2")}
	if scaledBy != "" || o.Resumed {
		kinds = append(kinds, desired.ScaledObjects)
	}
	var best desired.Autoscaler
	for _, kind := range kinds {
		all, err := o.reader.ListOnce(ctx, kind, id.Namespace)
		switch {
		case apierrors.IsForbidden(err) && strings.HasPrefix(scaledBy, "keda"):
			return desired.Autoscaler{}, true, nil
		case apierrors.IsForbidden(err) && scaledBy == "kube-controller-manager" && !found:
			best, found = desired.Autoscaler{Least: 1}, true
		case err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
			return best, false, err
		}
		for _, u := range all {
			a, _ := desired.AutoscalerOf(u)
			if a.Target != id || o.isSuperseded(u) {
				continue
			}
			// Whatever controls an HPA, as KEDA does, also scales to zero and back.
			if a.Least == 0 || metav1.GetControllerOfNoCopy(u) != nil && !o.env.Controls(u) {
				return desired.Autoscaler{}, true, nil
			}
			best, found = a, true
		}
	}
	return best, found, nil
}

// isSuperseded tells whether the graph has the last word on a live autoscaler, or on its controller: the run
// prunes it or gives it another target. Labels cannot tell, since KEDA copies them to the HPA that it makes.
func (o others) isSuperseded(autoscaler *unstructured.Unstructured) bool {
	ids := []resource.ID{object.IDOf(autoscaler)}
	if controller := metav1.GetControllerOfNoCopy(autoscaler); controller != nil {
		kind := schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).GroupKind()
		ids = append(ids, object.Ref(kind, autoscaler.GetNamespace(), controller.Name))
	}
	return object.Terminating(autoscaler) || slices.ContainsFunc(ids, func(id resource.ID) bool {
		member, listed := o.env.Inventory.Member(id)
		isPruned := listed && !member.Keep && !o.env.NoPrune && object.MarkedToKeep(autoscaler) == ""
		// One that was deleted first is no longer listed, but the garbage collector may not have come to its HPA yet.
		isPruned = isPruned || o.peers.PlannedLeaving(id).Decision.First
		node := o.env.ByID[id]
		if node == nil {
			return isPruned
		}
		planned := o.peers.Planned(node)
		wanted, isOne := desired.AutoscalerOf(planned.Decision.Want.Content())
		if planned.Decision.Want == nil && desired.IsStatic(node) {
			wanted, isOne = desired.AutoscalerOf(node.Desired)
		}
		retargeted := planned.Managed() && isOne && wanted.Target != o.node.ID && !object.IsUnknown(object.Key(wanted.Target))
		return node.State == resource.Absent || planned.Decision.Excluded && isPruned || retargeted
	})
}
