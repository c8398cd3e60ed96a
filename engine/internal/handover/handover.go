// Package handover replaces an object whose change no update can make. It
// makes these stages, between which the caller creates the replacement and waits for it:
//
//	Detach   mark what must outlive the old object, and delete that object
//	Prepare  once it is gone, arrange what it left for its replacement
//	CleanUp  once the replacement is ready and Services have switched, delete what is left
//
// Every stage is level-triggered: it reads the cluster, makes what writes it can,
// and says what it waits for. All that it needs beyond the cluster is the
// inventory's record, so any run can finish what another began.
package handover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// The kinds that a handover reads besides the object's own.
var (
	Pods        = cluster.V1(object.Pod)
	ReplicaSets = cluster.V1(object.ReplicaSet)
	Services    = cluster.V1(object.Service)
	Slices      = cluster.V1(schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"})
	revisions   = cluster.V1(object.ControllerRevision)
)

// Handover is the handover of one object.
type Handover struct {
	inventory.Handover
	// Rivals are the selectors of other Deployments, from which an overlap hides its ReplicaSets.
	Rivals []labels.Selector
	// client can only read and make dry runs, until a stage is run with a Writer.
	client *cluster.Writer
	id     resource.ID
	// mark is the value of the detached label. It is the same for every
	// handover of an object, so that a later one inherits what an earlier one left.
	mark string
}

// New returns the handover of an object of the graph with that ApplySet id.
func New(r *cluster.Reader, setID string, id resource.ID, record inventory.Handover) *Handover {
	return &Handover{Handover: record, client: r.DryRun(), id: id, mark: Mark(setID, id)}
}

// detach deletes the old object, and leaves its pods running unless the handover is Replace.
func (h *Handover) detach(ctx context.Context, old *unstructured.Unstructured) error {
	if h.Kind == resource.Replace {
		return h.client.Delete(ctx, old, cluster.Propagation(h.id.GroupKind()))
	}
	if h.id.GroupKind() == object.ReplicaSet {
		if err := h.hold(ctx, old, nil); err != nil {
			return err
		}
	} else if err := h.markChildren(ctx); err != nil {
		return err
	}
	return h.client.Delete(ctx, old, metav1.DeletePropagationOrphan)
}

// prepare runs once the old object is gone, and until it no longer waits. Then body may be created.
func (h *Handover) prepare(ctx context.Context, body *unstructured.Unstructured, services map[string]labels.Set) (stage.Progress, error) {
	if h.Kind == resource.Replace {
		return stage.Progress{}, nil
	}
	// The old controller may have made another child between the marking and its deletion.
	if err := h.markChildren(ctx); err != nil {
		return stage.Progress{}, err
	}
	if h.id.GroupKind() == object.ReplicaSet {
		if wait, err := h.settleHolders(ctx); wait.Stops() || err != nil {
			return wait, err
		}
	}
	if wait, err := h.dropRejected(ctx); wait.Stops() || err != nil {
		return wait, err
	}
	switch {
	case h.Kind == resource.Roll:
		return h.prepareRoll(ctx, body, services)
	case h.id.GroupKind() == object.ReplicaSet:
		return stage.Progress{}, nil
	}
	return stage.Progress{}, h.prepareOverlap(ctx, body)
}

// children are the kinds that the workload controls directly.
func (h *Handover) children() []schema.GroupVersionKind {
	switch h.id.GroupKind() {
	case object.Deployment:
		return []schema.GroupVersionKind{ReplicaSets}
	case object.StatefulSet, object.DaemonSet:
		return []schema.GroupVersionKind{Pods, revisions}
	}
	return nil
}

// markChildren marks what the old workload controls, or has orphaned.
func (h *Handover) markChildren(ctx context.Context) error {
	selector, err := labels.Parse(h.Selector)
	if err != nil || selector.Empty() {
		return errors.Join(fmt.Errorf("the handover's record has no usable selector: %q", h.Selector), err)
	}
	for _, kind := range h.children() {
		children, err := h.list(ctx, kind, selector)
		if err != nil {
			return err
		}
		for _, child := range children {
			owner := metav1.GetControllerOfNoCopy(child)
			controlled, orphaned := owner != nil && owner.UID == h.From, owner == nil && h.cameFromWorkload(child)
			if !controlled && !orphaned {
				continue
			}
			marked := h.marked(child.GetLabels())
			// What has the mark already is not the attempt's own: it has adopted that from an earlier workload.
			if h.Rejected && kind == ReplicaSets && object.Label(child, object.DetachedLabel) == "" {
				marked[object.UntestedLabel] = h.mark
			}
			// A rival adopts a ReplicaSet as soon as that has no owner, so this cannot wait until the old workload is gone.
			if err := h.client.Relabel(ctx, child, h.hiddenFromRivals(marked)); err != nil {
				return err
			}
		}
	}
	return nil
}

// cameFromWorkload tells whether an ownerless object that matches the old selector came
// from the workload, rather than from a person, another graph or another handover.
func (h *Handover) cameFromWorkload(u *unstructured.Unstructured) bool {
	if object.Label(u, object.DetachedLabel) != "" || object.Label(u, object.PartOfLabel) != "" {
		return false
	}
	prefix := h.id.Name + "-"
	switch {
	case u.GetKind() != Pods.Kind:
		return strings.HasPrefix(u.GetName(), prefix[:min(len(prefix), maxBase)]) && (u.GetKind() == revisions.Kind || object.Label(u, object.HashLabel) != "")
	case h.id.GroupKind() == object.StatefulSet:
		return object.Ordinal(u.GetName(), prefix) >= 0
	}
	return strings.HasPrefix(u.GetGenerateName(), prefix[:min(len(prefix), maxBase)])
}

func (h *Handover) marked(set labels.Set) labels.Set {
	return labels.Merge(set, labels.Set{object.DetachedLabel: h.mark})
}

func (h *Handover) list(ctx context.Context, kind schema.GroupVersionKind, selector labels.Selector) ([]*unstructured.Unstructured, error) {
	return h.client.List(ctx, kind, h.id.Namespace, client.MatchingLabelsSelector{Selector: selector})
}

func (h *Handover) listMarked(ctx context.Context, kind schema.GroupVersionKind) ([]*unstructured.Unstructured, error) {
	return h.list(ctx, kind, h.marked(nil).AsSelector())
}

// detachedKinds are the kinds that the handover of a workload can leave behind.
var detachedKinds = map[schema.GroupKind][]schema.GroupVersionKind{
	object.Deployment:  {ReplicaSets, Pods, Services},
	object.ReplicaSet:  {ReplicaSets, Pods, Services},
	object.StatefulSet: {Pods, revisions, Services},
	object.DaemonSet:   {Pods, revisions, Services},
}

// Detached returns everything that carries the handover's mark.
func (h *Handover) Detached(ctx context.Context) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for _, kind := range detachedKinds[h.id.GroupKind()] {
		found, err := h.listMarked(ctx, kind)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// cleanUp deletes what is still detached, and unmarks what a controller has
// adopted, which may by now be the live pods. It waits until all is gone.
func (h *Handover) cleanUp(ctx context.Context) (stage.Progress, error) {
	detached, err := h.Detached(ctx)
	if err != nil {
		return stage.Progress{}, err
	}
	var wait stage.Progress
	var terminating []*unstructured.Unstructured
	for _, u := range detached {
		switch {
		case metav1.GetControllerOfNoCopy(u) != nil && object.Label(u, object.DrainingLabel) == "":
			unmarked := u.GetLabels()
			maps.DeleteFunc(unmarked, func(key, _ string) bool { return key == object.DetachedLabel || key == object.UntestedLabel })
			err = h.client.Relabel(ctx, u, unmarked)
		case !object.Terminating(u):
			err = h.client.DeleteUnchanged(ctx, u, cluster.Propagation(object.IDOf(u).GroupKind()))
			fallthrough
		default:
			if kind := u.GroupVersionKind(); kind == ReplicaSets || kind == Pods {
				wait, terminating = stage.WaitOn(kind, "removing the detached pods"), append(terminating, u)
			}
		}
		if err != nil {
			return stage.Progress{}, err
		}
	}
	wait.Message += Holdup(ctx, h.client.Reader, terminating...)
	return wait, nil
}

// OldPods are the pods that a handover or a removal is going to stop.
type OldPods struct {
	// Pods are the active ones.
	Pods []*unstructured.Unstructured
	// controllers would replace a pod that loses its labels. A Deployment comes before its ReplicaSets.
	controllers []*unstructured.Unstructured
}

// Old finds the pods that are detached or draining, and the pods of workload, which may be nil.
func (h *Handover) Old(ctx context.Context, workload *unstructured.Unstructured) (old OldPods, err error) {
	detached, err := h.Detached(ctx)
	if err != nil {
		return old, err
	}
	var open []*unstructured.Unstructured
	if workload != nil {
		open = append(open, workload)
	}
	for _, u := range detached {
		if metav1.GetControllerOfNoCopy(u) == nil || object.Label(u, object.DrainingLabel) != "" {
			open = append(open, u)
		}
	}
	seen := map[types.UID]bool{}
	for ; len(open) > 0; open = open[1:] {
		u, childKind := open[0], Pods
		switch kind := object.IDOf(u).GroupKind(); {
		case seen[u.GetUID()] || !object.Serves(kind):
			continue
		case kind == object.Pod:
			seen[u.GetUID()] = true
			if object.PodIsActive(u) {
				old.Pods = append(old.Pods, u)
			}
			continue
		case kind == object.Deployment:
			childKind = ReplicaSets
		}
		seen[u.GetUID()], old.controllers = true, append(old.controllers, u)
		children, err := h.list(ctx, childKind, object.Selector(u, "spec", "selector"))
		if err != nil {
			return old, err
		}
		open = append(open, slices.DeleteFunc(children, func(child *unstructured.Unstructured) bool {
			return !metav1.IsControlledBy(child, u) || childKind == ReplicaSets && object.Size(child) == 0
		})...)
	}
	return old, nil
}

// Serving returns the pods that are ready.
func (o OldPods) Serving() []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(o.Pods), func(pod *unstructured.Unstructured) bool { return !object.PodServes(pod) })
}
