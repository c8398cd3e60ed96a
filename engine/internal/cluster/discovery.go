package cluster

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// NewMapper is [apiutil.NewDynamicRESTMapper], except that a discovery takes one round trip and not two.
func NewMapper(config *rest.Config, httpClient *http.Client) (meta.RESTMapper, error) {
	paired := *httpClient
	paired.Transport = &pairedDiscovery{next: httpClient.Transport}
	return apiutil.NewDynamicRESTMapper(config, &paired)
}

// pairedDiscovery asks for /apis together with /api. client-go always wants both, but waits
// for the first before it asks for the second. The mapper makes one discovery at a time.
type pairedDiscovery struct {
	next http.RoundTripper
	// groups is the answer for /apis, until the next request.
	groups atomic.Pointer[http.Response]
}

func (t *pairedDiscovery) RoundTrip(request *http.Request) (*http.Response, error) {
	if groups := t.groups.Swap(nil); groups != nil && groups.Request.URL.Path == request.URL.Path {
		return groups, nil
	}
	if strings.HasSuffix(request.URL.Path, "/api") {
		second := request.Clone(request.Context())
		second.URL.Path, second.URL.RawPath = request.URL.Path+"s", ""
		var reading sync.WaitGroup
		defer reading.Wait()
		reading.Go(func() { t.readAhead(second) })
	}
	return t.next.RoundTrip(request)
}

// readAhead keeps nothing if the request fails, since client-go will then make it for itself.
func (t *pairedDiscovery) readAhead(request *http.Request) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return
	}
	// The request's context ends before the answer is asked for.
	body, err := io.ReadAll(response.Body)
	if errors.Join(err, response.Body.Close()) == nil {
		response.Body, response.Request = io.NopCloser(bytes.NewReader(body)), request
		t.groups.Store(response)
	}
}
