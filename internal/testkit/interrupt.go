package testkit

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
)

// Interruption says at which write a run ends, and how.
type Interruption struct {
	// At is asked about each write other than the Lease's, until it returns true. Its calls never overlap.
	At func(Request) bool
	// TakesEffect lets that write reach the server. The engine never sees the answer.
	TakesEffect bool
	// Graceful only cancels the run's context, so the run can still save its
	// inventory. Otherwise every later write fails, as if the process were killed.
	Graceful bool
}

// Interrupt calls run with an engine and a context that end as how says. It
// returns false if the run ended by itself before that write.
func (e *Env) Interrupt(how Interruption, opts engine.Options, run func(context.Context, *engine.Engine), wrap ...func(http.RoundTripper) http.RoundTripper) bool {
	e.T.Helper()
	ctx, cancel := context.WithCancel(e.T.Context())
	defer cancel()
	i := &interrupter{Interruption: how, cancel: cancel}
	run(ctx, e.Engine(opts, append(wrap, i.wrap)...))
	// The Lease would expire by itself, which the tests of the lock show.
	e.Must(e.Client.DeleteAllOf(e.T.Context(), &coordinationv1.Lease{}, client.InNamespace(e.Namespace)))
	return ctx.Err() != nil
}

var errInterrupted = errors.New("the run was interrupted")

type interrupter struct {
	Interruption
	cancel context.CancelFunc

	mu     sync.Mutex
	struck bool
}

func (i *interrupter) wrap(next http.RoundTripper) http.RoundTripper {
	return Transport(func(r *http.Request) (*http.Response, error) {
		request := RequestOf(r)
		if !request.Write || strings.Contains(request.Path, "/leases") {
			return next.RoundTrip(r)
		}
		// Writes go one at a time, so that none is in flight when the run ends.
		i.mu.Lock()
		defer i.mu.Unlock()
		if i.struck && !i.Graceful {
			return nil, errInterrupted
		}
		if i.struck || !i.At(request) {
			return next.RoundTrip(r)
		}
		i.struck = true
		defer i.cancel()
		if i.TakesEffect {
			response, err := next.RoundTrip(r)
			if err != nil {
				return nil, err
			}
			response.Body.Close()
		}
		return nil, errInterrupted
	})
}
