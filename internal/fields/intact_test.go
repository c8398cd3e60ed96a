package fields

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The server turns a map into null when another applier withdraws its last key,
// and leaves it ours.
func TestAnEmptyValueOfACustomResourceIsNotIntactAsNull(t *testing.T) {
	parse := func(value string) *unstructured.Unstructured {
		u := &unstructured.Unstructured{}
		if err := u.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"example.com/v1","kind":"Widget","spec":{"v":%s}}`, value)); err != nil {
			t.Fatal(err)
		}
		return u
	}
	for _, want := range []string{"{}", "[]"} {
		for _, got := range []string{want, "null"} {
			live := parse(got)
			live.Object["metadata"] = map[string]any{"managedFields": []any{set{
				"manager": "stateengine", "operation": "Apply", "fieldsV1": set{"f:spec": set{"f:v": set{}}},
			}}}
			if intact := Intact(parse(want), live); intact != (got == want) {
				t.Errorf("%s stored as %s: intact is %t", want, got, intact)
			}
		}
	}
}
