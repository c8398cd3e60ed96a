// Package object holds the pure functions on one unstructured object: normal
// form, fingerprint, paths, diff, pod templates and readiness.
package object

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/jsonvalue"
	"github.com/stateengine/stateengine/resource"
)

// The marks that the engine leaves on objects. Clusters store them, so their
// names and meanings never change.
const (
	// FieldManager is the manager of every write.
	FieldManager = "stateengine"
	// PartOfLabel holds the ApplySet id of the graph that the object belongs to.
	PartOfLabel = "applyset.kubernetes.io/part-of"
	// GraphAnnotation names that graph for people, as namespace/name.
	GraphAnnotation = "stateengine.dev/graph"
	// FingerprintAnnotation holds the fingerprint of the desired object last written.
	FingerprintAnnotation = "stateengine.dev/fingerprint"
	// OwnerAnnotation names the graph's owner, as Kind.group/namespace/name.
	OwnerAnnotation = "stateengine.dev/owner"
	// ReleasedAnnotation is on an object that its graph has kept and no longer lists, so that no older inventory deletes it.
	ReleasedAnnotation = "stateengine.dev/released"
	// KeepAnnotation, with the value true, is how a manifest or a live object asks not to be deleted.
	KeepAnnotation = "stateengine.dev/keep"
	// HistoryLabel holds the ApplySet id of the graph whose revision a Secret stores.
	HistoryLabel = "stateengine.dev/history-of"
	// ConfigAnnotation, on a pod template, is a digest of the configuration that the pods use.
	ConfigAnnotation = "stateengine.dev/config"
	// DetachedLabel marks what a handover has to clean up.
	DetachedLabel = "stateengine.dev/detached"
	// UntestedLabel is on a detached ReplicaSet whose pods have not passed their beforeSwitch hooks.
	UntestedLabel = "stateengine.dev/untested"
	// BridgeLabel is on a Service while a roll has it select the old pods by their DetachedLabel.
	BridgeLabel = "stateengine.dev/bridge"
	// PinLabel is on a Service while an overlap has it select the pods of one ReplicaSet, by HashLabel.
	PinLabel = "stateengine.dev/pinned"
	// DrainingLabel is on a pod that has been taken out of its Services, and is about to be deleted.
	DrainingLabel = "stateengine.dev/draining"
	// HashLabel is how a Deployment tells the pods of its ReplicaSets apart.
	HashLabel = "pod-template-hash"
	// JobFinalizer holds a self-deleting Job until its result is recorded.
	JobFinalizer = "stateengine.dev/job-result"
	// TeardownFinalizer holds an owner until its graph is torn down, and meanwhile the records that the teardown needs.
	TeardownFinalizer = "stateengine.dev/teardown"
	// LastApplied is where client-side kubectl keeps a copy of the object.
	LastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// IDOf returns the identity of u.
func IDOf(u *unstructured.Unstructured) resource.ID {
	gvk := u.GroupVersionKind()
	return resource.ID{Group: gvk.Group, Kind: gvk.Kind, Namespace: u.GetNamespace(), Name: u.GetName()}
}

// Key writes an identity as Kind.group/namespace/name, the form in which clusters store it.
func Key(id resource.ID) string { return id.GroupKind().String() + "/" + id.Namespace + "/" + id.Name }

// ParseKey undoes Key.
func ParseKey(key string) resource.ID {
	kind, rest, _ := strings.Cut(key, "/")
	namespace, name, _ := strings.Cut(rest, "/")
	return Ref(schema.ParseGroupKind(kind), namespace, name)
}

// Fingerprint digests an object in normal form. Clusters store the result, so
// the method must not change: a new one would look like a change to every
// object and run every migration.
func Fingerprint(u *unstructured.Unstructured) string {
	// Normal form holds only JSON values, which always marshal, keys sorted.
	sum := sha256.New()
	_ = jsonvalue.Write(sum, u.Object)
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// Digest is a short hash of parts that is fit for a name or a label value.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// Get returns the value at path, without a copy, or nil.
func Get(u *unstructured.Unstructured, path ...string) any {
	if u == nil {
		return nil
	}
	v, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
	return v
}

// String returns the string at path, or "".
func String(u *unstructured.Unstructured, path ...string) string {
	s, _ := Get(u, path...).(string)
	return s
}

// Int returns the integer at path, or 0.
func Int(u *unstructured.Unstructured, path ...string) int64 {
	n, _ := Get(u, path...).(int64)
	return n
}

// Strings returns the map of strings at path, or nil.
func Strings(u *unstructured.Unstructured, path ...string) map[string]string {
	m, _ := Get(u, path...).(map[string]any)
	if len(m) == 0 {
		return nil
	}
	out := make(map[string]string, len(m))
	for k, v := range m {
		out[k], _ = v.(string)
	}
	return out
}

// Items returns the objects in the list at path, without a copy.
func Items(u *unstructured.Unstructured, path ...string) []*unstructured.Unstructured {
	list, _ := Get(u, path...).([]any)
	out := make([]*unstructured.Unstructured, 0, len(list))
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			out = append(out, &unstructured.Unstructured{Object: m})
		}
	}
	return out
}

// Set puts value at path, making the maps on the way.
func Set(u *unstructured.Unstructured, value any, path ...string) {
	m := u.Object
	for _, key := range path[:len(path)-1] {
		next, ok := m[key].(map[string]any)
		if !ok {
			next = map[string]any{}
			m[key] = next
		}
		m = next
	}
	m[path[len(path)-1]] = value
}

// Label returns the value of one label, or "".
func Label(u *unstructured.Unstructured, key string) string {
	return String(u, "metadata", "labels", key)
}

// Annotation returns the value of one annotation, or "".
func Annotation(u *unstructured.Unstructured, key string) string {
	return String(u, "metadata", "annotations", key)
}

// Terminating tells whether u is being deleted.
func Terminating(u *unstructured.Unstructured) bool {
	return Get(u, "metadata", "deletionTimestamp") != nil
}

// Into fills a typed or unstructured object with a copy of u.
func Into(u *unstructured.Unstructured, into runtime.Object) error {
	if target, ok := into.(*unstructured.Unstructured); ok {
		target.Object = u.DeepCopy().Object
		return nil
	}
	value := reflect.ValueOf(into)
	if value.Kind() != reflect.Pointer || value.IsNil() {
		return fmt.Errorf("cannot read %s into a nil %T", IDOf(u), into)
	}
	value.Elem().SetZero()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, into); err != nil {
		return fmt.Errorf("reading %s into %T: %w", IDOf(u), into, err)
	}
	return nil
}

// As returns a copy of u in the Go type of like, which may be a nil pointer.
// A nil like stands for unstructured, and a nil u gives nil.
func As(u *unstructured.Unstructured, like client.Object) (client.Object, error) {
	if u == nil {
		return nil, nil
	}
	t := reflect.TypeOf(like)
	if t == nil || t.Kind() != reflect.Pointer {
		return u.DeepCopy(), nil
	}
	out, _ := reflect.New(t.Elem()).Interface().(client.Object)
	return out, Into(u, out)
}

// From returns an unstructured copy of a typed or unstructured object.
func From(obj runtime.Object) (*unstructured.Unstructured, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		content, err := jsonValue(u.Object)
		if err != nil {
			return nil, err
		}
		m, _ := content.(map[string]any)
		return &unstructured.Unstructured{Object: m}, nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	dropGoNulls(content, reflect.TypeOf(obj))
	return &unstructured.Unstructured{Object: content}, err
}

// Stub returns an object that has only its identity.
func Stub(gvk schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(gvk)
	u.SetNamespace(namespace)
	u.SetName(name)
	return u
}
