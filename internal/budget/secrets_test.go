package budget_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/stateengine/stateengine/internal/budget"
	"github.com/stateengine/stateengine/internal/testkit"
)

// responses keeps all that the server sends.
type responses struct {
	mu     sync.Mutex
	bodies []*bytes.Buffer
}

func (all *responses) wrap(next http.RoundTripper) http.RoundTripper {
	return testkit.Transport(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		body := &bytes.Buffer{}
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, body), response.Body}
		all.mu.Lock()
		defer all.mu.Unlock()
		all.bodies = append(all.bodies, body)
		return response, nil
	})
}

// hold looks for a Secret's value, which JSON has in base64 and protobuf as it is.
func (all *responses) hold(value string) bool {
	for _, body := range all.bodies {
		if bytes.Contains(body.Bytes(), []byte(value)) || bytes.Contains(body.Bytes(), []byte(base64.StdEncoding.EncodeToString([]byte(value)))) {
			return true
		}
	}
	return false
}

func TestNoForeignSecretsBodyIsFetched(t *testing.T) {
	// Among a few the engine lists names, and among many it reads its own one by one.
	for _, foreign := range []int{5, 150} {
		t.Run(fmt.Sprint("among ", foreign), func(t *testing.T) {
			const value = "not the graph's"
			e := testkit.New(t)
			for i := range foreign {
				e.Create(testkit.Secret(fmt.Sprint("foreign-", i), value))
			}
			var seen responses
			eng := e.Engine(defaults, seen.wrap)
			// An install, no change, more Secrets, and a prune.
			for _, size := range []int{20, 20, 35, 20} {
				g := e.Graph(budget.Objects(size)...)
				_, err := eng.Plan(t.Context(), g)
				e.Must(err)
				_, err = eng.Apply(t.Context(), g)
				e.Must(err)
				_, err = eng.Status(t.Context(), g)
				e.Must(err)
			}
			_, err := eng.Destroy(t.Context(), e.Graph())
			e.Must(err)

			if !seen.hold("password-of-app-0000") {
				t.Error("the search does not find the graph's own Secret, so it would miss others")
			}
			if seen.hold(value) {
				t.Error("a response holds a foreign Secret's value")
			}
		})
	}
}
