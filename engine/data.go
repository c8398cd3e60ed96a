package engine

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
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
	owners, err := p.claimOwners(ctx, live.GetNamespace())
	if apierrors.IsForbidden(err) {
		// A built-in kind owns a claim only if someone went out of their way.
		if object.BuiltIn(object.IDOf(live).GroupKind()) {
			return "", nil
		}
		return "it may own claims, which cannot be checked (" + err.Error() + ")", nil
	}
	if claim, owns := owners[live.GetUID()]; owns {
		return fmt.Sprintf("it owns %s", claim), nil
	}
	return "", err
}

// claimOwners maps each object that owns a claim in the namespace, directly or
// through its children, to one such claim.
func (p *pass) claimOwners(ctx context.Context, namespace string) (map[types.UID]resource.ID, error) {
	claims, err := p.neighbours(ctx, cluster.V1(object.Claim), namespace)
	if err != nil {
		return nil, err
	}
	p.lookups.mu.Lock()
	defer p.lookups.mu.Unlock()
	if owners, ok := p.lookups.claimOwners[namespace]; ok {
		return owners, nil
	}
	owners := map[types.UID]resource.ID{}
	for _, claim := range claims {
		if err := p.addOwners(ctx, owners, claim, object.IDOf(claim)); err != nil {
			return nil, fmt.Errorf("finding the owners of %s: %w", object.IDOf(claim), err)
		}
	}
	if p.lookups.claimOwners == nil {
		p.lookups.claimOwners = map[string]map[types.UID]resource.ID{}
	}
	p.lookups.claimOwners[namespace] = owners
	return owners, nil
}

func (p *pass) addOwners(ctx context.Context, owners map[types.UID]resource.ID, child *unstructured.Unstructured, claim resource.ID) error {
	for _, ref := range child.GetOwnerReferences() {
		gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
		// A pod's own claim is an ephemeral volume, which is meant to go with it.
		if _, seen := owners[ref.UID]; seen || gvk.GroupKind() == object.Pod {
			continue
		}
		owners[ref.UID] = claim
		mapping, err := p.writer.RESTMapper().RESTMapping(gvk.GroupKind())
		if meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return err
		}
		owner, err := p.cluster.Get(ctx, mapping.GroupVersionKind, resource.ID{Namespace: child.GetNamespace(), Name: ref.Name})
		if err == nil && owner != nil {
			err = p.addOwners(ctx, owners, owner, claim)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
