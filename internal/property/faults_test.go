package property

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/stateengine/stateengine/internal/testkit"
)

// faults fails one request in five, before or after the server has acted on it.
type faults struct {
	mu     sync.Mutex
	random dice
	count  int
}

// reset stands for a lost connection among the status codes.
const reset = 0

type fault struct {
	code int
	late bool
	// retryAfter has client-go send the request again without telling the engine.
	retryAfter bool
}

func (f *faults) next() (_ fault, strikes bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.random.oneIn(5) {
		return fault{}, false
	}
	f.count++
	code := pick(f.random, reset, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout)
	return fault{code, f.random.oneIn(2), f.random.oneIn(3)}, true
}

func (f *faults) struck() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count
}

func (f *faults) wrap(next http.RoundTripper) http.RoundTripper {
	return testkit.Transport(func(r *http.Request) (*http.Response, error) {
		fault, strikes := f.next()
		if !strikes {
			return next.RoundTrip(r)
		}
		if fault.late {
			response, err := next.RoundTrip(r)
			if err != nil {
				return nil, err
			}
			response.Body.Close()
		}
		if fault.code == reset {
			return nil, &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
		}
		response := &http.Response{
			StatusCode: fault.code, Request: r, Header: http.Header{"Content-Type": {"text/plain"}},
			Body: io.NopCloser(strings.NewReader("an injected fault")),
		}
		if fault.retryAfter {
			response.Header.Set("Retry-After", "0")
		}
		return response, nil
	})
}
