package offline

import (
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/stateengine/stateengine/internal/object"
)

// oldestMinor is the oldest Kubernetes 1.x that the tables here are held against.
const oldestMinor = 34

// builtIn has the Go types of Kubernetes itself. It is not client-go's global
// scheme, to which programs add their own types.
var builtIn = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(apiextensionsv1.AddToScheme(scheme))
	return scheme
})

// kinds is a static REST mapper. It serves every custom kind, so only the
// look-ups by kind are answered. It does not change once the client is built.
type kinds struct {
	meta.RESTMapper
	definitions map[schema.GroupKind]*unstructured.Unstructured
	// versions has the version in which each kind was given.
	versions map[schema.GroupKind]string
}

func newKinds() *kinds {
	return &kinds{
		RESTMapper:  meta.NewDefaultRESTMapper(nil),
		definitions: map[schema.GroupKind]*unstructured.Unstructured{},
		versions:    map[schema.GroupKind]string{},
	}
}

// learn notes an object's version and, for a CRD, the kind that it defines.
// The last word counts.
func (k *kinds) learn(u *unstructured.Unstructured) {
	gvk := u.GroupVersionKind()
	k.versions[gvk.GroupKind()] = gvk.Version
	if gvk.GroupKind() == object.CRD && object.Get(u, "spec") != nil {
		k.definitions[schema.GroupKind{Group: object.String(u, "spec", "group"), Kind: object.String(u, "spec", "names", "kind")}] = u
	}
}

func (k *kinds) namespaced(kind schema.GroupKind) bool {
	if crd := k.definitions[kind]; crd != nil {
		return object.String(crd, "spec", "scope") != "Cluster"
	}
	return !object.ClusterScoped(kind)
}

// definition returns the entry of a CRD's spec.versions for a kind, or nil.
func (k *kinds) definition(gvk schema.GroupVersionKind) *unstructured.Unstructured {
	for _, version := range object.Items(k.definitions[gvk.GroupKind()], "spec", "versions") {
		if object.String(version, "name") == gvk.Version {
			return version
		}
	}
	return nil
}

func (k *kinds) serves(gvk schema.GroupVersionKind) bool {
	switch kind := gvk.GroupKind(); {
	case k.definitions[kind] != nil:
		return k.definition(gvk) != nil
	case kind == object.APIService:
		return gvk.Version == "v1"
	case !object.BuiltIn(kind):
		return true
	}
	typed, err := builtIn().New(gvk)
	if old, ok := typed.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		_, minor := old.APILifecycleRemoved()
		return minor > oldestMinor
	}
	return err == nil
}

// candidates lists the versions that a kind may have, the preferred one first.
func (k *kinds) candidates(kind schema.GroupKind) []string {
	versions := []string{k.versions[kind]}
	for _, version := range object.Items(k.definitions[kind], "spec", "versions") {
		versions = append(versions, object.String(version, "name"))
	}
	if kind == object.Autoscaler {
		versions = append(versions, "v2")
	}
	return append(versions, "v1")
}

func (k *kinds) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	wanted := slices.DeleteFunc(slices.Clone(versions), func(version string) bool { return version == "" })
	if len(wanted) == 0 {
		wanted = k.candidates(kind)
	}
	for _, version := range wanted {
		if gvk := kind.WithVersion(version); version != "" && k.serves(gvk) {
			mapping := &meta.RESTMapping{GroupVersionKind: gvk, Resource: k.resource(gvk), Scope: meta.RESTScopeRoot}
			if k.namespaced(kind) {
				mapping.Scope = meta.RESTScopeNamespace
			}
			return mapping, nil
		}
	}
	return nil, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
}

func (k *kinds) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	mapping, err := k.RESTMapping(kind, versions...)
	if err != nil {
		return nil, err
	}
	return []*meta.RESTMapping{mapping}, nil
}

func (k *kinds) resource(gvk schema.GroupVersionKind) schema.GroupVersionResource {
	if plural := object.String(k.definitions[gvk.GroupKind()], "spec", "names", "plural"); plural != "" {
		return gvk.GroupVersion().WithResource(strings.ToLower(plural))
	}
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	return plural
}
