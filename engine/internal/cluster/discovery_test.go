package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// discoveryServer serves aggregated discovery, and answers for /api only once it has been asked for /apis.
type discoveryServer struct {
	groupsAsked          chan struct{}
	coreFails, hasWidget atomic.Bool
	requests             atomic.Int32
}

func (s *discoveryServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	group := ""
	switch r.URL.Path {
	case "/prefix/apis":
		if group = "other.example"; s.hasWidget.Load() {
			group = "widgets.example"
		}
		s.groupsAsked <- struct{}{}
	case "/prefix/api":
		select {
		case <-s.groupsAsked:
		case <-r.Context().Done():
		}
		if s.coreFails.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
	}
	w.Header().Set("Content-Type", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
	_, _ = fmt.Fprintf(w, `{"items": [{"metadata": {"name": %q}, "versions": [{"version": "v1", "resources": [
		{"resource": "widgets", "scope": "Namespaced", "responseKind": {"kind": "Widget"}}]}]}]}`, group)
}

func TestDiscoveryAsksForBothListsAtOnceAndKeepsNoOldAnswer(t *testing.T) {
	s := &discoveryServer{groupsAsked: make(chan struct{}, 8)}
	server := httptest.NewServer(s)
	defer server.Close()
	mapper, err := NewMapper(&rest.Config{Host: server.URL + "/prefix", Timeout: time.Minute}, server.Client())
	if err != nil {
		t.Fatal(err)
	}
	widget := schema.GroupKind{Group: "widgets.example", Kind: "Widget"}

	s.coreFails.Store(true)
	if _, err := mapper.RESTMapping(widget, "v1"); err == nil || meta.IsNoMatchError(err) {
		t.Fatalf("a failure of /api gave %v", err)
	}

	s.coreFails.Store(false)
	s.hasWidget.Store(true)
	if _, err := mapper.RESTMapping(widget, "v1"); err != nil {
		t.Fatal(err)
	}
	if got := s.requests.Load(); got != 4 {
		t.Errorf("two discoveries made %d requests", got)
	}
}
