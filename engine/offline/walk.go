package offline

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
)

// part is an object, or a map somewhere inside one.
type part = *unstructured.Unstructured

// each visits the maps at a dotted path, going through every item of the
// lists on the way. The empty path is u itself.
func each(u part, path string, visit func(part)) {
	if u == nil {
		return
	}
	if path == "" {
		visit(u)
		return
	}
	key, rest, _ := strings.Cut(path, ".")
	if child, ok := u.Object[key].(map[string]any); ok {
		each(&unstructured.Unstructured{Object: child}, rest, visit)
	}
	for _, item := range object.Items(u, key) {
		each(item, rest, visit)
	}
}

// at returns the value at a dotted path, or nil.
func at(u part, path string) any { return object.Get(u, strings.Split(path, ".")...) }

// split parts a dotted path into its parent's path and its last key.
func split(path string) (parent, key string) {
	i := strings.LastIndex(path, ".")
	return path[:max(i, 0)], path[i+1:]
}

// drop removes the fields at dotted paths.
func drop(u part, paths ...string) {
	for _, path := range paths {
		parent, key := split(path)
		each(u, parent, func(p part) { delete(p.Object, key) })
	}
}
