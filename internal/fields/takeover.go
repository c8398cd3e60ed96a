package fields

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stateengine/stateengine/internal/object"
)

// Takeover returns the managedFields of live with the chosen entries folded
// into the engine's, or nil if none is chosen. Once that is stored, an apply
// removes the fields of those entries that it does not declare.
func Takeover(live *unstructured.Unstructured, chosen func(Entry) bool) []any {
	var others []any
	folded, found := set{}, false
	for _, item := range object.Items(live, "metadata", "managedFields") {
		switch entry := entryOf(item); {
		case entry.Ours():
			merge(folded, entry.fields)
		case object.String(item, "subresource") == "" && chosen(entry):
			merge(folded, entry.fields)
			found = true
		default:
			others = append(others, item.Object)
		}
	}
	if !found {
		return nil
	}
	foldStringData(folded)
	return append(others, set{
		"manager": object.FieldManager, "operation": "Apply", "apiVersion": live.GetAPIVersion(),
		"fieldsType": "FieldsV1", "fieldsV1": folded,
	})
}

// foldStringData credits an applier of a Secret's stringData with the data that it became.
func foldStringData(fields set) {
	if keys := child(fields, "f:stringData"); keys != nil {
		merge(fields, set{"f:data": keys})
		delete(fields, "f:stringData")
	}
}

func merge(into, from set) {
	for key := range from {
		if child(into, key) == nil {
			into[key] = set{}
		}
		merge(child(into, key), child(from, key))
	}
}

// Without returns u less the fields that only the chosen entries have: what an
// apply leaves after a Takeover, before the server fills defaults back in.
func Without(u *unstructured.Unstructured, chosen func(Entry) bool) *unstructured.Unstructured {
	drop, keep := set{}, set{"f:metadata": set{}}
	for _, entry := range Entries(u) {
		if !entry.Ours() && chosen(entry) {
			merge(drop, entry.fields)
		} else {
			merge(keep, entry.fields)
		}
	}
	foldStringData(drop)
	out := u.DeepCopy()
	remove(out.Object, drop, keep)
	return out
}

func remove(value any, drop, keep set) any {
	for key := range drop {
		switch v := value.(type) {
		case map[string]any:
			name, isField := strings.CutPrefix(key, "f:")
			if !isField || v[name] == nil {
				continue
			}
			if keep[key] == nil {
				delete(v, name)
			} else {
				v[name] = remove(v[name], child(drop, key), child(keep, key))
			}
		case []any:
			if at := find(v, key); at >= 0 && keep[key] == nil {
				value = slices.Delete(v, at, at+1)
			} else if at >= 0 {
				v[at] = remove(v[at], child(drop, key), child(keep, key))
			}
		}
	}
	return value
}

// Graft adds to an object one field or list item that another manager set.
type Graft func(u *unstructured.Unstructured)

// Foreign returns what live has from managers that are not chosen, and body lacks.
func Foreign(body, live *unstructured.Unstructured, chosen func(Entry) bool) []Graft {
	theirs := set{}
	for _, entry := range Entries(live) {
		if !entry.Ours() && !chosen(entry) {
			merge(theirs, entry.fields)
		}
	}
	var grafts []Graft
	collect(theirs, body.Object, live.Object, nil, &grafts)
	return grafts
}

func collect(fields set, body, live any, trail []string, grafts *[]Graft) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		here := append(slices.Clip(trail), key)
		switch mine, theirs := at(body, key), at(live, key); {
		case theirs == nil:
		case mine != nil:
			collect(child(fields, key), mine, theirs, here, grafts)
		default:
			value := part(child(fields, key), theirs)
			*grafts = append(*grafts, func(u *unstructured.Unstructured) { put(u.Object, here, runtime.DeepCopyJSONValue(value)) })
		}
	}
}

// part returns value less the map fields that the set does not name, unless it names the whole.
func part(fields set, value any) any {
	m, isMap := value.(map[string]any)
	if _, whole := fields["."]; !isMap || whole || len(fields) == 0 {
		return value
	}
	out := map[string]any{}
	for name := range m {
		if below := child(fields, "f:"+name); below != nil {
			out[name] = part(below, m[name])
		}
	}
	return out
}

func at(value any, key string) any {
	if m, ok := value.(map[string]any); ok && strings.HasPrefix(key, "f:") {
		return m[key[2:]]
	}
	if list, ok := value.([]any); ok {
		if i := find(list, key); i >= 0 {
			return list[i]
		}
	}
	return nil
}

func put(into any, trail []string, value any) any {
	if len(trail) > 1 {
		value = put(at(into, trail[0]), trail[1:], value)
	}
	switch into := into.(type) {
	case map[string]any:
		into[trail[0][2:]] = value
	case []any:
		if len(trail) == 1 {
			return append(into, value)
		}
	}
	return into
}
