package engine

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// spare protects an object that stays from later runs, and from the deletion of the graph's owner.
func (p *pass) spare(ctx context.Context, n *node, live *unstructured.Unstructured, stay stay) error {
	if stay == letGo {
		p.remember(n, live)
	}
	if stay != letGo && !p.destroying {
		return nil
	}
	return p.disown(ctx, n, live)
}

// remember notes an object whose entry is being dropped in the entries of those
// that must not go while it exists: its Namespace, CRD and owners, what its pods use, and its passwords.
func (p *pass) remember(n *node, live *unstructured.Unstructured) {
	with := func(ids []resource.ID) []resource.ID {
		if slices.Contains(ids, n.ID) {
			return ids
		}
		return append(slices.Clip(ids), n.ID)
	}
	containers := []resource.ID{object.Ref(object.Namespace, "", n.ID.Namespace)}
	if mapping, err := p.writer.RESTMapper().RESTMapping(n.ID.GroupKind()); err == nil {
		containers = append(containers, object.Ref(object.CRD, "", mapping.Resource.GroupResource().String()))
	}
	for _, ref := range live.GetOwnerReferences() {
		group := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group
		for _, namespace := range []string{n.ID.Namespace, ""} {
			containers = append(containers, resource.ID{Group: group, Kind: ref.Kind, Namespace: namespace, Name: ref.Name})
		}
	}
	for _, id := range containers {
		p.inventory.Edit(id, func(m *inventory.Member) { m.Shelters = with(m.Shelters) })
	}
	for _, id := range needs(live) {
		p.inventory.Edit(id, func(m *inventory.Member) { m.Users = with(m.Users) })
	}
	object.EachString(live.Object["spec"], func(name string) {
		p.inventory.Edit(object.Ref(object.Secret, n.ID.Namespace, name), func(m *inventory.Member) {
			if m.CreateOnly {
				m.Users = with(m.Users)
			}
		})
	})
}

// disown removes the reference to the graph's owner, if live has one.
func (p *pass) disown(ctx context.Context, n *node, live *unstructured.Unstructured) error {
	if !p.graph.Controls(live) {
		return nil
	}
	p.memory.cache.Saw(n.ID, nil)
	p.view.Expire(n.ID, time.Now())
	_, err := p.cluster.Edit(ctx, live, func(u *unstructured.Unstructured) {
		u.SetOwnerReferences(slices.DeleteFunc(u.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == p.graph.Owner.GetUID() }))
	})
	return err
}

// disownIfSafer covers a member that is no longer written, and whose node has
// come to say that it must outlive the owner.
func (p *pass) disownIfSafer(ctx context.Context, n *node, live *unstructured.Unstructured) error {
	if n.managed() || object.Label(live, object.PartOfLabel) != p.setID || p.graph.Controls(n.Desired) ||
		n.state != resource.Exists && p.graph.Referable(n.Vertex, n.Desired, live, p.opts.AllowDataLoss) {
		return nil
	}
	return p.disown(ctx, n, live)
}
