package engine

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// dataIn says what data deleting a live object would destroy, or "".
func (p *pass) dataIn(ctx context.Context, live *unstructured.Unstructured) (string, error) {
	switch kind := object.IDOf(live).GroupKind(); {
	case kind == object.Namespace:
		return "deleting a Namespace deletes everything in it", nil
	case kind == object.CRD:
		return "deleting a CRD deletes every object of its kind", nil
	case object.HoldsData(kind):
		return "it holds data", nil
	case object.DeletesClaims(live):
		return "its claims are deleted with it", nil
	}
	builtIn, kinds := object.BuiltIn(object.IDOf(live).GroupKind()), []schema.GroupKind{object.Claim}
	if live.GetNamespace() == "" && !builtIn {
		kinds = append(kinds, object.Namespace, object.Volume, object.CRD)
	}
	for _, kind := range kinds {
		owners, err := p.dataOwners(ctx, kind, live.GetNamespace())
		switch data, owns := owners[live.GetUID()]; {
		case owns:
			return fmt.Sprintf("it owns %s", data), nil
		case apierrors.IsForbidden(err) && builtIn:
			// A built-in kind owns a claim only if someone went out of their way.
		case apierrors.IsForbidden(err):
			return "it may own data, which cannot be checked (" + err.Error() + ")", nil
		case err != nil:
			return "", err
		}
	}
	return "", nil
}

// dataOwners maps each object that owns data of a kind in the namespace,
// directly or through its children, to one such piece of data.
func (p *pass) dataOwners(ctx context.Context, kind schema.GroupKind, namespace string) (map[types.UID]resource.ID, error) {
	p.lookups.mu.Lock()
	defer p.lookups.mu.Unlock()
	topic := cluster.Topic{GVK: cluster.V1(kind), Namespace: namespace}
	if owners, ok := p.lookups.dataOwners[topic]; ok {
		return owners, nil
	}
	list, err := p.cluster.ListMetadata(ctx, topic.GVK, namespace)
	if err != nil {
		return nil, fmt.Errorf("listing each %s: %w", kind.Kind, err)
	}
	owners := map[types.UID]resource.ID{}
	for i := range list.Items {
		data := object.Ref(kind, list.Items[i].Namespace, list.Items[i].Name)
		if err := p.addOwners(ctx, owners, &list.Items[i], data); err != nil {
			return nil, fmt.Errorf("finding the owners of %s: %w", data, err)
		}
	}
	if p.lookups.dataOwners == nil {
		p.lookups.dataOwners = map[cluster.Topic]map[types.UID]resource.ID{}
	}
	p.lookups.dataOwners[topic] = owners
	return owners, nil
}

func (p *pass) addOwners(ctx context.Context, owners map[types.UID]resource.ID, child metav1.Object, data resource.ID) error {
	for _, ref := range child.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
		// A pod's own claim is an ephemeral volume, which is meant to go with it.
		if _, seen := owners[ref.UID]; seen || kind == object.Pod {
			continue
		}
		owners[ref.UID] = data
		owner, err := p.find(ctx, resource.ID{Group: kind.Group, Kind: kind.Kind, Namespace: child.GetNamespace(), Name: ref.Name})
		if err == nil && owner != nil {
			err = p.addOwners(ctx, owners, owner, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
