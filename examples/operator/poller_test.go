package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// configServer serves a configuration on loopback. The empty one is an outage.
type configServer struct {
	*httptest.Server
	body atomic.Pointer[string]
}

func serveConfig(t *testing.T, body string) *configServer {
	s := &configServer{}
	s.body.Store(&body)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		body := *s.body.Load()
		if body == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(s.Close)
	return s
}

func TestThePollerReportsChangesAndKeepsTheLastGoodConfiguration(t *testing.T) {
	server, p := serveConfig(t, "good"), newPoller(time.Millisecond)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- p.Start(ctx) }()
	defer func() { stop(); <-stopped }()

	key := client.ObjectKey{Namespace: "shop", Name: "web"}
	p.follow(key, server.URL)
	for _, step := range []struct{ served, body, problem string }{
		{"good", "good", ""},
		{"", "good", "the server answered 503 Service Unavailable"},
		{strings.Repeat("x", maxConfig+1), "good", "the configuration is larger than 512 KiB"},
		{"\xff", "good", "the configuration is not UTF-8 text"},
		{"better", "better", ""},
	} {
		server.body.Store(&step.served)
		if got := client.ObjectKeyFromObject((<-p.changes).Object); got != key {
			t.Errorf("the change is for %s", got)
		}
		if got, want := p.follow(key, server.URL), (fetched{body: step.body, good: true, tried: true, problem: step.problem}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	p.forget(key)
	p.running.Wait()
}
