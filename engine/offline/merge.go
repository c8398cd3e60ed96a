package offline

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/stateengine/stateengine/internal/object"
)

var builtInTypes = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(builtIn()) })

// fieldManager returns the API server's own merge for a kind.
func (k *kinds) fieldManager(gvk schema.GroupVersionKind) (*managedfields.FieldManager, error) {
	types := managedfields.NewDeducedTypeConverter()
	if crd := k.definitions[gvk.GroupKind()]; crd != nil {
		var err error
		if types, err = customTypes(crd, gvk.GroupKind()); err != nil {
			return nil, fmt.Errorf("the schema of %s: %w", object.IDOf(crd), err)
		}
	} else if builtIn().Recognizes(gvk) && gvk.GroupKind() != object.CRD {
		types = builtInTypes()
	}
	return managedfields.NewDefaultCRDFieldManager(types, untyped{}, untyped{}, untyped{}, gvk, gvk.GroupVersion(), "", nil)
}

// customTypes reads from a CRD how the lists of its kind merge.
func customTypes(crd part, kind schema.GroupKind) (managedfields.TypeConverter, error) {
	text := table{"type": "string"}
	open := func() table { return table{"type": "object", "x-kubernetes-preserve-unknown-fields": true} }
	metadata := open()
	metadata["properties"] = table{
		"finalizers": table{"type": "array", "items": text, "x-kubernetes-list-type": "set"},
		"ownerReferences": table{
			"type": "array", "items": open(), "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": []any{"uid"},
		},
	}
	schemas := map[string]*spec.Schema{}
	for _, version := range object.Items(crd, "spec", "versions") {
		name := object.String(version, "name")
		root := &unstructured.Unstructured{Object: open()}
		each(version, "schema.openAPIV3Schema", func(given part) { root = given.DeepCopy() })
		object.Set(root, text, "properties", "apiVersion")
		object.Set(root, text, "properties", "kind")
		object.Set(root, metadata, "properties", "metadata")
		root.Object["x-kubernetes-group-version-kind"] = []any{table{"group": kind.Group, "version": name, "kind": kind.Kind}}
		data, err := json.Marshal(root.Object)
		if err != nil {
			return nil, err
		}
		schemas[name] = &spec.Schema{}
		if err := json.Unmarshal(data, schemas[name]); err != nil {
			return nil, err
		}
	}
	return managedfields.NewTypeConverter(schemas, true)
}

// untyped lets the field manager work on unstructured objects.
type untyped struct{}

func (untyped) Default(runtime.Object) {}

func (untyped) New(gvk schema.GroupVersionKind) (runtime.Object, error) { return blank(gvk), nil }

// ConvertToVersion takes the versions of a custom kind to have the same
// fields. Those of a built-in kind differ, and the field manager forgets the
// managers of a version that is "not registered".
func (untyped) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	from := in.GetObjectKind().GroupVersionKind()
	to, ok := target.KindForGroupVersionKinds([]schema.GroupVersionKind{from})
	if !ok || to != from && object.BuiltIn(from.GroupKind()) {
		return nil, runtime.NewNotRegisteredErrForKind("offline", to)
	}
	if to != from {
		in = in.DeepCopyObject()
		in.GetObjectKind().SetGroupVersionKind(to)
	}
	return in, nil
}

func (untyped) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (untyped) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}

func blank(gvk schema.GroupVersionKind) part {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(gvk)
	return u
}

// merge applies a configuration to a copy of live, which may be nil.
func (k *kinds) merge(live, configuration part, manager string, force bool) (part, error) {
	fields, err := k.fieldManager(configuration.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	if live == nil {
		live = blank(configuration.GroupVersionKind())
	}
	merged, err := fields.Apply(live.DeepCopy(), configuration.DeepCopy(), manager, force)
	if err != nil {
		return nil, err
	}
	return object.From(merged)
}
