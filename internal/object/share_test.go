package object_test

import (
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"github.com/stateengine/stateengine/internal/object"
)

func TestSharingStringsChangesNoValue(t *testing.T) {
	answer := func() map[string]any {
		return map[string]any{"same": strings.Clone("text"), "other": "a", "list": []any{strings.Clone("item"), "b"}, "map": map[string]any{}, "word": "c"}
	}
	sent := map[string]any{"same": "text", "other": "z", "list": []any{"item", int64(1), "more"}, "map": []any{"y"}, "word": map[string]any{}, "gone": ""}
	got := answer()
	object.ShareStrings(got, sent)
	if !reflect.DeepEqual(got, answer()) {
		t.Errorf("got %v, want %v", got, answer())
	}
	shared, _ := got["same"].(string)
	if original, _ := sent["same"].(string); unsafe.StringData(shared) != unsafe.StringData(original) {
		t.Error("the equal string is still a copy")
	}
}

func TestOnlyEqualPartsAreShared(t *testing.T) {
	source := func() map[string]any {
		return map[string]any{"same": map[string]any{"k": []any{int64(1)}}, "list": []any{"a", "b"}, "null": nil}
	}
	for name, c := range map[string]struct {
		edit  func(map[string]any)
		equal bool
	}{
		"no change":        {func(map[string]any) {}, true},
		"a shorter list":   {func(m map[string]any) { m["list"] = []any{"a"} }, false},
		"a longer list":    {func(m map[string]any) { m["list"] = []any{"a", "b", "c"} }, false},
		"another item":     {func(m map[string]any) { m["list"] = []any{"a", "c"} }, false},
		"a word for it":    {func(m map[string]any) { m["list"] = "a" }, false},
		"a map for a null": {func(m map[string]any) { m["null"] = map[string]any{} }, false},
		"a missing key":    {func(m map[string]any) { delete(m, "null") }, false},
		"a renamed null":   {func(m map[string]any) { delete(m, "null"); m["other"] = nil }, false},
	} {
		got, want, other := source(), source(), source()
		c.edit(got)
		c.edit(want)
		if equal := object.ShareEqual(got, other); equal != c.equal || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v and %t, want %v and %t", name, got, equal, want, c.equal)
		}
		if reflect.ValueOf(got["same"]).UnsafePointer() != reflect.ValueOf(other["same"]).UnsafePointer() {
			t.Errorf("%s: the equal map is still a copy", name)
		}
	}
}
