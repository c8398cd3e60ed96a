// Package fields reads and edits managedFields: who set which field of a live object.
//
// It works on the decoded FieldsV1 tree as the object holds it. Parsing that
// into structured-merge-diff's sets would cost more than the whole comparison
// for which most objects need it, and walking values by those sets needs the
// kind's schema, which is a large download.
package fields

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stateengine/stateengine/internal/object"
)

// set is a FieldsV1 tree. Its keys are "f:" and a field's name, "k:" and the
// key fields of a list item, "v:" and a list item's value, or "." for the node itself.
type set = map[string]any

// Entry is one manager's share of an object.
type Entry struct {
	Manager string
	// Applied tells a server-side apply from an update.
	Applied bool
	raw     map[string]any
	fields  set
}

// Ours tells whether the entry is the engine's apply.
func (e Entry) Ours() bool { return e.Applied && e.Manager == object.FieldManager }

// Owns tells whether the entry has the field at a path of map keys, or a field below it.
func (e Entry) Owns(path ...string) bool {
	fields := e.fields
	for _, key := range path {
		if fields, _ = fields["f:"+key].(set); fields == nil {
			return false
		}
	}
	return true
}

// Declares tells whether the entry names the very field at path in live. A
// field inside an atomic value may be a default, so it does not count.
func (e Entry) Declares(live *unstructured.Unstructured, path object.Path) bool {
	return covers(e.fields, live.Object, path, false)
}

// Mentions tells whether the entry has a field of that name at any depth.
func (e Entry) Mentions(name string) bool { return mentions(e.fields, "f:"+name) }

func mentions(fields set, key string) bool {
	for k := range fields {
		if k == key || mentions(child(fields, k), key) {
			return true
		}
	}
	return false
}

// Time is when the entry's manager last changed the object.
func (e Entry) Time() time.Time {
	text, _ := e.raw["time"].(string)
	t, _ := time.Parse(time.RFC3339, text) // Without a time, the zero one is right.
	return t
}

// Entries returns the managers of u, less those of its status.
func Entries(u *unstructured.Unstructured) []Entry {
	var entries []Entry
	for _, item := range object.Items(u, "metadata", "managedFields") {
		if object.String(item, "subresource") != "status" {
			entries = append(entries, entryOf(item))
		}
	}
	return entries
}

func entryOf(item *unstructured.Unstructured) Entry {
	fields, _ := item.Object["fieldsV1"].(set)
	return Entry{object.String(item, "manager"), object.String(item, "operation") == "Apply", item.Object, fields}
}

// Ours returns the engine's own entry, which is empty if there is none.
func Ours(u *unstructured.Unstructured) Entry {
	entries := Entries(u)
	if i := slices.IndexFunc(entries, Entry.Ours); i >= 0 {
		return entries[i]
	}
	return Entry{}
}

// Manager names a manager other than the engine that set the field at path, or one below it.
func Manager(live *unstructured.Unstructured, path object.Path) string {
	for _, entry := range Entries(live) {
		if entry.Manager != object.FieldManager && covers(entry.fields, live.Object, path, true) {
			return entry.Manager
		}
	}
	return ""
}

func covers(fields set, value any, path object.Path, insideAtomic bool) bool {
	if len(path) == 0 || len(fields) == 0 {
		return fields != nil && (len(path) == 0 || insideAtomic)
	}
	step := path[0]
	if m, ok := value.(map[string]any); ok {
		return covers(child(fields, "f:"+step.Key), m[step.Key], path[1:], insideAtomic)
	}
	list, _ := value.([]any)
	for key := range fields {
		if at := find(list, key); at >= 0 && at == step.Index {
			return covers(child(fields, key), list[at], path[1:], insideAtomic)
		}
	}
	return false
}

func child(fields set, key string) set {
	c, _ := fields[key].(set)
	return c
}

// find returns the index of the list item that a "k:" or "v:" key names, or -1.
func find(list []any, key string) int {
	var named any
	if len(key) < 2 || key[0] == 'f' || utiljson.Unmarshal([]byte(key[2:]), &named) != nil {
		return -1
	}
	if strings.HasPrefix(key, "v:") {
		return slices.IndexFunc(list, func(item any) bool { return reflect.DeepEqual(item, named) })
	}
	keys, _ := named.(map[string]any)
	return slices.IndexFunc(list, func(item any) bool {
		m, _ := item.(map[string]any)
		for name, want := range keys {
			// The one key field that manifests leave to its default.
			if defaulted := name == "protocol" && m[name] == nil && want == "TCP"; !defaulted && !reflect.DeepEqual(m[name], want) {
				return false
			}
		}
		return true
	})
}
