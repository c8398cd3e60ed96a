package retain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// foreignMember is an object of another graph.
type foreignMember struct {
	id    resource.ID
	graph string
	// owners are the UIDs of the objects whose deletion would take it along.
	owners []types.UID
}

// Graphs finds what a delete would take from other graphs. It is safe for concurrent use.
type Graphs struct {
	Objects Objects
	// SetID is the ApplySet id of the graph that deletes.
	SetID string

	owners      finder
	mu          sync.Mutex
	byNamespace map[string][]foreignMember
}

// In says what of another graph deleting a live object would destroy, or "".
func (g *Graphs) In(ctx context.Context, live *unstructured.Unstructured) (string, error) {
	id := object.IDOf(live)
	switch id.GroupKind() {
	case object.ConfigMap:
		if name, isInventory := g.inventoryOf(live); isInventory {
			return describeInventory(name, live), nil
		}
	case object.Namespace:
		return g.inNamespace(ctx, id.Name)
	case object.CRD:
		// The kind may be unreadable, as when its conversion webhook is gone, and that must not keep the CRD for ever.
		members, _ := g.search(ctx, definedKind(live), "")
		return describeMembers(members), nil
	}
	members, err := g.membersIn(ctx, id.Namespace)
	return describeMembers(slices.DeleteFunc(slices.Clone(members), func(m foreignMember) bool { return !slices.Contains(m.owners, live.GetUID()) })), err
}

func (g *Graphs) inventoryOf(configMap metav1.Object) (graph string, ok bool) {
	graph, ok = strings.CutPrefix(configMap.GetName(), model.InventoryPrefix)
	setID := configMap.GetLabels()[inventory.IDLabel]
	return graph, ok && setID != "" && setID != g.SetID
}

func describeInventory(name string, live *unstructured.Unstructured) string {
	text := fmt.Sprintf("it is the inventory of the graph %q", name)
	opened, err := inventory.Open(name, live.GetNamespace(), live)
	if err != nil {
		return text
	}
	var ids []resource.ID
	for _, m := range opened.Members() {
		ids = append(ids, m.ID)
	}
	return fmt.Sprintf("%s, which would lose track of %s (%s)", text, count(len(ids), "object"), listed(ids))
}

func describeMembers(members []foreignMember) string {
	byGraph := map[string][]resource.ID{}
	for _, m := range members {
		byGraph[m.graph] = append(byGraph[m.graph], m.id)
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byGraph)) {
		parts = append(parts, fmt.Sprintf("deleting it would also delete %s of the graph %q (%s)", count(len(byGraph[name]), "object"), name, listed(byGraph[name])))
	}
	return strings.Join(parts, "; ")
}

func (g *Graphs) inNamespace(ctx context.Context, namespace string) (string, error) {
	inventories, err := g.Objects.Search(ctx, object.ConfigMap, namespace, inventory.IDLabel)
	if apierror.IgnoreForbidden(err) != nil {
		return "", err
	}
	var parts []string
	for i := range inventories {
		if name, isInventory := g.inventoryOf(&inventories[i]); isInventory {
			parts = append(parts, fmt.Sprintf("the graph %q is in it", name))
		}
	}
	members, err := g.membersIn(ctx, namespace)
	if len(members) > 0 {
		parts = append(parts, describeMembers(members))
	}
	return strings.Join(parts, "; "), err
}

// membersIn returns the members of other graphs in a namespace, or in the whole cluster if it is "".
// The annotations of those graphs' inventories tell which kinds to list.
func (g *Graphs) membersIn(ctx context.Context, namespace string) (members []foreignMember, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if known, ok := g.byNamespace[namespace]; ok {
		return known, nil
	}
	inventories, err := g.Objects.Search(ctx, object.ConfigMap, "", inventory.IDLabel)
	if apierrors.IsForbidden(err) && namespace != "" {
		inventories, err = g.Objects.Search(ctx, object.ConfigMap, namespace, inventory.IDLabel)
	}
	if apierror.IgnoreForbidden(err) != nil {
		return nil, err
	}
	var kinds []string
	for i := range inventories {
		if _, isInventory := g.inventoryOf(&inventories[i]); isInventory {
			kinds = append(kinds, inventory.KindsIn(&inventories[i], namespace)...)
		}
	}
	slices.Sort(kinds)
	for _, text := range slices.Compact(kinds) {
		kind := schema.ParseGroupKind(text)
		found, err := g.search(ctx, kind, namespace)
		// Another team's custom kind may be unreadable for long, and must not stop this graph's runs.
		if apierror.IgnoreForbidden(err) != nil && object.BuiltIn(kind) {
			return nil, err
		}
		members = append(members, found...)
	}
	if g.byNamespace == nil {
		g.byNamespace = map[string][]foreignMember{}
	}
	g.byNamespace[namespace] = members
	return members, nil
}

func (g *Graphs) search(ctx context.Context, kind schema.GroupKind, namespace string) (members []foreignMember, _ error) {
	items, err := g.Objects.Search(ctx, kind, namespace, fmt.Sprintf("%s,%[1]s!=%s", object.PartOfLabel, g.SetID))
	if err != nil {
		return nil, err
	}
	for i := range items {
		item := &items[i]
		graph := item.Annotations[object.GraphAnnotation]
		if graph == "" || item.DeletionTimestamp != nil {
			continue
		}
		// An operator's graph is meant to go with its owner.
		owner := object.ParseKey(item.Annotations[object.OwnerAnnotation])
		owners, err := g.owners.ancestors(ctx, g.Objects, item, func(ref metav1.OwnerReference) bool { return ref.Kind == owner.Kind && ref.Name == owner.Name })
		if apierror.IgnoreForbidden(err) != nil {
			return nil, err
		}
		members = append(members, foreignMember{object.Ref(kind, item.Namespace, item.Name), graph, owners})
	}
	return members, nil
}

// Claims names the PVCs of a namespace that other graphs account for, in the form of [inventory.Member.Claims]: those of their
// StatefulSets, and those for which they keep a password. What the account may not read is left out.
func (g *Graphs) Claims(ctx context.Context, namespace string) (names []string, _ error) {
	// A graph lists its PVCs before it deletes their StatefulSet, so in this order none is missed.
	sets, err := g.Objects.ListOnce(ctx, object.StatefulSet.WithVersion("v1"), namespace)
	if apierror.IgnoreForbidden(err) != nil {
		return nil, err
	}
	for _, set := range sets {
		if setID := object.Label(set, object.PartOfLabel); setID != "" && setID != g.SetID {
			for _, template := range object.Items(set, "spec", "volumeClaimTemplates") {
				names = append(names, object.ClaimPrefix(set, template))
			}
		}
	}
	inventories, err := g.Objects.Search(ctx, object.ConfigMap, namespace, inventory.IDLabel)
	if apierror.IgnoreForbidden(err) != nil {
		return nil, err
	}
	for i := range inventories {
		name, isInventory := g.inventoryOf(&inventories[i])
		if !isInventory {
			continue
		}
		live, err := g.Objects.Find(ctx, inventory.ID(name, namespace))
		if apierror.IgnoreForbidden(err) != nil {
			return nil, err
		}
		// One that is damaged accounts for nothing.
		if other, err := inventory.Open(name, namespace, live); err == nil {
			for _, m := range other.Matching(func(m inventory.Member) bool { return m.Namespace == namespace }) {
				names = append(names, m.Claims...)
			}
		}
	}
	return names, nil
}

// definedKind is the kind that a CRD defines.
func definedKind(crd *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: object.String(crd, "spec", "group"), Kind: object.String(crd, "spec", "names", "kind")}
}
