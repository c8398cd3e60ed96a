package testkit

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"sync"
)

// Request is one request to the API server.
type Request struct {
	Method, Path, Query string
	// Write tells a request that may change something: no read and no dry run.
	Write bool
}

func (r Request) String() string { return r.Method + " " + r.Path }

// RequestOf describes an HTTP request.
func RequestOf(r *http.Request) Request {
	dryRun := r.URL.Query().Has("dryRun")
	if r.Method == http.MethodDelete && r.GetBody != nil {
		// A delete has its options in its body.
		if body, err := r.GetBody(); err == nil {
			options, _ := io.ReadAll(body)
			dryRun = dryRun || bytes.Contains(options, []byte(`"dryRun"`))
		}
	}
	return Request{r.Method, r.URL.Path, r.URL.RawQuery, r.Method != http.MethodGet && !dryRun}
}

// Transport makes a function an http.RoundTripper.
type Transport func(*http.Request) (*http.Response, error)

// RoundTrip calls t.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// Recorder records requests.
type Recorder struct {
	mu       sync.Mutex
	requests []Request
}

// Wrap records each request on its way to next.
func (rec *Recorder) Wrap(next http.RoundTripper) http.RoundTripper {
	return Transport(func(r *http.Request) (*http.Response, error) {
		rec.mu.Lock()
		rec.requests = append(rec.requests, RequestOf(r))
		rec.mu.Unlock()
		return next.RoundTrip(r)
	})
}

// Reset forgets the requests so far.
func (rec *Recorder) Reset() {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.requests = nil
}

// All returns the requests in order.
func (rec *Recorder) All() []Request {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.requests)
}

// Writes returns the writes in order.
func (rec *Recorder) Writes() []Request {
	return slices.DeleteFunc(rec.All(), func(r Request) bool { return !r.Write })
}
