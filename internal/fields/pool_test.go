package fields_test

import (
	"fmt"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
)

func TestAPoolSharesEqualFieldSetsAndChangesNoObject(t *testing.T) {
	var pool fields.Pool
	share := func(set string) (address string) {
		u := &unstructured.Unstructured{}
		if err := u.UnmarshalJSON([]byte(`{"kind":"ConfigMap","metadata":{"managedFields":[{"fieldsV1":` + set + `},{}]}}`)); err != nil {
			t.Fatal(err)
		}
		before := u.DeepCopy()
		if pool.Share(u); !reflect.DeepEqual(u, before) {
			t.Errorf("%v became %v", before, u)
		}
		return fmt.Sprintf("%p", object.Items(u, "metadata", "managedFields")[0].Object["fieldsV1"])
	}
	first := share(`{"f:data":{"f:a":{}}}`)
	for _, other := range []string{`{"f:data":{"f:b":{}}}`, `{"f:data":{}}`, `{"f:data":{"f:a":{},"f:b":{}}}`, `{"f:data":{"f:a":1}}`, `{}`, `null`} {
		share(other)
	}
	if share(`{"f:data":{"f:a":{}}}`) != first {
		t.Error("an equal set is not shared")
	}
	pool.Share(nil)
}
