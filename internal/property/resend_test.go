package property

import (
	"net/http"
	"testing"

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
