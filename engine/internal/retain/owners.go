package retain

import (
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/prose"
	"github.com/stateengine/stateengine/resource"
)

// deepestOwner bounds the walk up an object's owners, whose references may form a loop.
const deepestOwner = 10

// finder is Objects.Find with a memory. It is safe for concurrent use.
type finder struct {
	mu    sync.Mutex
	found map[resource.ID]*unstructured.Unstructured
}

// owner returns the object to which a reference of child leads. It is nil if the object is missing.
func (f *finder) owner(ctx context.Context, objects Objects, child metav1.Object, ref metav1.OwnerReference) (*unstructured.Unstructured, error) {
	id := ownerID(child, ref)
	f.mu.Lock()
	defer f.mu.Unlock()
	owner, known := f.found[id]
	if known {
		return owner, nil
	}
	owner, err := objects.Find(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	if f.found == nil {
		f.found = map[resource.ID]*unstructured.Unstructured{}
	}
	f.found[id] = owner
	return owner, nil
}

func ownerID(child metav1.Object, ref metav1.OwnerReference) resource.ID {
	return object.Ref(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), child.GetNamespace(), ref.Name)
}

// ancestors returns the UIDs of all that own child, directly or through their children. It does not follow
// a reference that skip accepts. Beside an error it returns those that it has found so far.
func (f *finder) ancestors(ctx context.Context, objects Objects, child metav1.Object, skip func(metav1.OwnerReference) bool) (uids []types.UID, err error) {
	for open := []metav1.Object{child}; len(open) > 0; open = open[1:] {
		for _, ref := range open[0].GetOwnerReferences() {
			if slices.Contains(uids, ref.UID) || skip(ref) {
				continue
			}
			uids = append(uids, ref.UID)
			owner, err := f.owner(ctx, objects, open[0], ref)
			if err != nil {
				return uids, err
			}
			if owner != nil {
				open = append(open, owner)
			}
		}
	}
	return uids, nil
}

// decidingOwner returns the reference to the object whose deletion deletes u: its controller, or else its only owner.
func decidingOwner(u metav1.Object) *metav1.OwnerReference {
	if refs := u.GetOwnerReferences(); len(refs) == 1 {
		return &refs[0]
	}
	return metav1.GetControllerOf(u)
}

// listed writes the first few of some objects, and counts the rest.
func listed(ids []resource.ID) string { return prose.List(ids, 5) }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
