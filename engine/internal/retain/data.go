package retain

import (
	"context"
	"errors"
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

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// ErrDataLoss is a change that would destroy or strand data.
var ErrDataLoss = errors.New("would lose data")

// Data finds the data that a delete would destroy. It is safe for concurrent use.
type Data struct {
	Objects Objects
	// SetID is the graph's ApplySet id.
	SetID string

	finder finder
	mu     sync.Mutex
	// owned maps each object that owns data of a kind in a namespace, directly or
	// through its children, to that data. Its keys have no name.
	owned map[resource.ID]map[types.UID][]resource.ID
}

// In says what data deleting a live object would destroy, or "".
func (d *Data) In(ctx context.Context, live *unstructured.Unstructured) (string, error) {
	kind := object.IDOf(live).GroupKind()
	switch {
	case kind == object.Namespace:
		return "deleting a Namespace deletes everything in it", nil
	case kind == object.CRD:
		return "deleting a CRD deletes every object of its kind", nil
	case object.HoldsData(kind):
		return "it holds data", nil
	case object.DeletesClaims(live):
		return "its claims are deleted with it", nil
	}
	switch data, err := d.ownedBy(ctx, live); {
	case len(data) > 0:
		return "it owns " + listed(data), nil
	case apierrors.IsForbidden(err) && object.BuiltIn(kind):
		return "", nil // A built-in kind owns a PVC only if someone went out of their way.
	case apierrors.IsForbidden(err):
		return "it may own data, which cannot be checked (" + err.Error() + ")", nil
	default:
		return "", err
	}
}

// ownedBy returns the data that live owns. Beside an error it returns what it has found so far.
func (d *Data) ownedBy(ctx context.Context, live *unstructured.Unstructured) (data []resource.ID, _ error) {
	kinds := []schema.GroupKind{object.Claim}
	if live.GetNamespace() == "" && !object.BuiltIn(object.IDOf(live).GroupKind()) {
		kinds = append(kinds, object.Namespace, object.Volume, object.CRD)
	}
	for _, kind := range kinds {
		owned, err := d.ownersOf(ctx, kind, live.GetNamespace())
		if err != nil {
			return data, err
		}
		data = append(data, owned[live.GetUID()]...)
	}
	return data, nil
}

func (d *Data) ownersOf(ctx context.Context, kind schema.GroupKind, namespace string) (map[types.UID][]resource.ID, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := object.Ref(kind, namespace, "")
	if owned, ok := d.owned[key]; ok {
		return owned, nil
	}
	items, err := d.Objects.Search(ctx, kind, namespace, "")
	if err != nil {
		return nil, err
	}
	// A pod's own PVC is an ephemeral volume, which is meant to go with the pod.
	isPod := func(ref metav1.OwnerReference) bool { return ref.Kind == object.Pod.Kind && ref.APIVersion == "v1" }
	owned := map[types.UID][]resource.ID{}
	for i := range items {
		data := object.Ref(kind, items[i].Namespace, items[i].Name)
		owners, err := d.finder.ancestors(ctx, d.Objects, &items[i], isPod)
		if err != nil {
			return nil, fmt.Errorf("finding the owners of %s: %w", data, err)
		}
		for _, uid := range owners {
			owned[uid] = append(owned[uid], data)
		}
	}
	if d.owned == nil {
		d.owned = map[resource.ID]map[types.UID][]resource.ID{}
	}
	d.owned[key] = owned
	return owned, nil
}

// ClaimsBySecret maps each Secret to the PVCs of the graph's workloads that use it, as in inventory.Member.
func ClaimsBySecret(workloads map[string][]*model.Vertex) map[resource.ID][]string {
	bySecret := map[resource.ID][]string{}
	for _, v := range slices.Concat(slices.Collect(maps.Values(workloads))...) {
		var claims []string
		for _, template := range object.Items(v.Desired, "spec", "volumeClaimTemplates") {
			claims = append(claims, object.ClaimPrefix(v.Desired, template))
		}
		uses := object.Uses(v.Desired)
		for _, id := range uses {
			if id.GroupKind() == object.Claim {
				claims = append(claims, id.Name)
			}
		}
		for _, id := range uses {
			if id.GroupKind() == object.Secret {
				bySecret[id] = append(bySecret[id], claims...)
			}
		}
	}
	return bySecret
}

// namesClaim tells whether a list made by ClaimsBySecret covers a PVC.
func namesClaim(names []string, claim string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		isPrefix := strings.HasSuffix(name, "-")
		return name == claim || isPrefix && object.Ordinal(claim, name) >= 0
	})
}

// LeftClaims warns of the PVCs that outlive a StatefulSet. They are not in the inventory, so nothing else would.
func LeftClaims(live *unstructured.Unstructured) (warnings []string) {
	if object.IDOf(live).GroupKind() != object.StatefulSet || object.DeletesClaims(live) {
		return nil
	}
	for _, template := range object.Items(live, "spec", "volumeClaimTemplates") {
		warnings = append(warnings, fmt.Sprintf("its claims, %s*, are not deleted with it, and only a StatefulSet of the same name uses them again", object.ClaimPrefix(live, template)))
	}
	return warnings
}

// MayIgnoreSecrets tells whether ignored fields could hold a Secret's values, which a recreate would have to store in the inventory.
func MayIgnoreSecrets(ignored []object.Pointer) bool {
	return slices.ContainsFunc(ignored, func(pointer object.Pointer) bool {
		if pointer[0] != "metadata" {
			return !slices.Equal(pointer, object.Replicas)
		}
		// Other tools keep a copy of the whole object in an annotation.
		harmlessKey := len(pointer) > 2 && !slices.Contains([]string{"*", object.LastApplied, "kapp.k14s.io/original"}, pointer[2])
		return pointer[1] == "annotations" && !harmlessKey
	})
}
