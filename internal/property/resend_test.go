package property

import (
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/testkit"
)

// After a Retry-After, client-go sends a write again, which then conflicts with its own first sending.
func TestAWriteThatConflictsWithItselfIsStillReported(t *testing.T) {
	e := testkit.New(t)
	for _, step := range []struct {
		value  string
		action engine.Action
	}{{"1", engine.Create}, {"2", engine.Update}} {
		eng := e.Engine(engine.Options{}, func(next http.RoundTripper) http.RoundTripper {
			return testkit.Transport(func(r *http.Request) (*http.Response, error) {
				response, err := next.RoundTrip(r)
				if err == nil && response.StatusCode < http.StatusBadRequest && testkit.RequestOf(r).Write && slots[0].isAt(r.URL.Path) {
					response.StatusCode = http.StatusGatewayTimeout
					response.Header.Set("Retry-After", "0")
				}
				return response, err
			})
		})
		result, err := eng.Apply(t.Context(), e.Graph(slots[0].object(content{value: step.value})))
		e.Must(err)
		if got := result.Nodes[0].Action; got != step.action {
			t.Errorf("got the action %s, want %s", got, step.action)
		}
	}
}

func TestADeleteThatConflictsWithItselfIsStillReported(t *testing.T) {
	e := testkit.New(t)
	held := testkit.ConfigMap("one", "1")
	held.Finalizers = []string{"example.com/hold"}
	e.Apply(e.Graph(held), engine.Options{})
	held.Namespace = e.Namespace
	eng := e.Engine(engine.Options{}, func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			switch {
			case err != nil || !testkit.RequestOf(r).Write || !slots[0].isAt(r.URL.Path):
			case response.StatusCode == http.StatusConflict:
				// The object goes before the engine can look again.
				if err := e.Client.Patch(t.Context(), held, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))); err != nil {
					t.Error(err)
				}
			default:
				response.StatusCode = http.StatusGatewayTimeout
				response.Header.Set("Retry-After", "0")
			}
			return response, err
		})
	})
	result, err := eng.Destroy(t.Context(), e.Graph())
	e.Must(err)
	if got := result.Nodes[0].Action; got != engine.Delete {
		t.Errorf("got the action %s, want %s", got, engine.Delete)
	}
}
