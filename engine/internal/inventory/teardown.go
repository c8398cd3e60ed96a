package inventory

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/internal/object"
)

// Fate is what becomes of the members when the graph's owner is deleted.
type Fate string

// The fates.
const (
	Deleted  Fate = "deleted"
	Orphaned Fate = "orphaned"
)

// Teardown is the part of an inventory that is about the deletion of the graph's owner.
type Teardown struct{ Of *Inventory }

// SetGuarded records whether a teardown has hooks or steps to run. If so, the ConfigMap has a finalizer,
// so that the record of what has run outlasts the deletion of its namespace, in which nothing can be created.
func (t Teardown) SetGuarded(guarded bool) {
	t.Of.editSummary(func(s *Summary) { s.Guarded = guarded })
}

// SetFate records how the owner was deleted, of which the signs do not last.
func (t Teardown) SetFate(fate Fate) { t.Of.editSummary(func(s *Summary) { s.Fate = fate }) }

// DeriveTokens has the token of each new change follow from the owner's UID, for a teardown that may be unable to store one.
func (t Teardown) DeriveTokens(owner types.UID) {
	t.Of.mu.Lock()
	defer t.Of.mu.Unlock()
	t.Of.seed = string(owner)
}

// Reference returns a reference to the inventory, or nil if that is not stored. The garbage collector deletes no object that
// still has an owner, so a member with this reference is left to the teardown when the graph's owner is deleted in the foreground.
func (t Teardown) Reference() *metav1.OwnerReference {
	t.Of.mu.Lock()
	defer t.Of.mu.Unlock()
	if t.Of.uid == "" {
		return nil
	}
	return &metav1.OwnerReference{APIVersion: Kind.Version, Kind: Kind.Kind, Name: t.Of.id.Name, UID: t.Of.uid}
}

// IsReference tells a reference to this inventory, or to one of its name that has been lost.
func (t Teardown) IsReference(ref metav1.OwnerReference) bool {
	return ref.Kind == Kind.Kind && ref.Name == t.Of.id.Name
}

// SetFinalizer gives u the engine's finalizer, or takes it away. An object that is being deleted can gain none.
func SetFinalizer(u *unstructured.Unstructured, wanted bool) {
	switch has := slices.Contains(u.GetFinalizers(), object.TeardownFinalizer); {
	case wanted && !has && !object.Terminating(u):
		u.SetFinalizers(append(u.GetFinalizers(), object.TeardownFinalizer))
	case has && !wanted:
		u.SetFinalizers(slices.DeleteFunc(u.GetFinalizers(), func(f string) bool { return f == object.TeardownFinalizer }))
	}
}
