package engine_test

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

// The server answers each of these with a 500.
func TestAValueThatDoesNotFitItsTypeIsRefusedAndNotRetried(t *testing.T) {
	t.Parallel()
	config := sandboxtest.Shared(t).Config()
	namespace := sandboxtest.Namespace(t, sandboxtest.Client(t, config))
	eng, err := engine.NewForConfig(config, engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, body := range []string{
		`"kind": "Secret", "data": {"password": "not base64"}`,
		`"kind": "ResourceQuota", "spec": {"hard": {"cpu": "1core"}}`,
		`"kind": "Service", "spec": {"ports": [{"port": 80.5}]}`,
	} {
		var u unstructured.Unstructured
		if err := u.UnmarshalJSON([]byte(`{"apiVersion": "v1", "metadata": {"name": "x"}, ` + body + `}`)); err != nil {
			t.Fatal(err)
		}
		g := graph.New("app", graph.Namespace(namespace))
		g.Add(&u)
		plan, err := eng.Plan(t.Context(), g)
		if err == nil || errors.Is(err, engine.ErrTimeout) || plan == nil || plan.Changes[0].Error == "" {
			t.Errorf("%s: planned %+v, with the error %v", body, plan, err)
		}
	}
}
