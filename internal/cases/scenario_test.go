package cases

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/internal/testkit"
)

// The files of a case: the first and second input, and what someone else applies.
const (
	before = "before.yaml"
	after  = "after.yaml"
	other  = "other.yaml"
)

// brief is the timeout of a node that can never be done. No node that has to succeed gets it.
const brief = time.Second

var (
	defaults   = engine.Options{}
	adopting   = engine.Options{Adopt: true}
	recreating = engine.Options{Recreate: true}
)

// scenario is one case in a namespace of its own.
type scenario struct {
	*testkit.Env
	dir string
}

// start runs a case on the shared sandbox, in parallel with the others.
func start(t *testing.T, name string) *scenario {
	t.Helper()
	return startOn(testkit.New(t), name)
}

func startOn(e *testkit.Env, name string) *scenario {
	e.T.Helper()
	s := &scenario{e, e.T.TempDir()}
	files, err := os.ReadDir(filepath.Join("testdata", name))
	s.Must(err)
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join("testdata", name, file.Name()))
		s.Must(err)
		s.Must(os.WriteFile(s.path(file.Name()), []byte(s.local(string(text))), 0o600))
	}
	return s
}

// local makes the cluster-wide names in text the test's own, so that a case can run twice on one cluster.
func (s *scenario) local(text string) string {
	return strings.NewReplacer(
		"case-", s.Namespace+"-",
		".example.com", "."+s.Namespace+".example.com",
		"namespace: default", "namespace: "+s.Namespace,
	).Replace(text)
}

func (s *scenario) path(file string) string { return filepath.Join(s.dir, file) }

// load reads a file as the CLI does, into the graph "app".
func (s *scenario) load(file string) *graph.Graph {
	s.T.Helper()
	loaded, err := spec.Load([]string{s.path(file)}, spec.Options{Name: "app", Namespace: s.Namespace})
	s.Must(err)
	return loaded.Graph
}

func (s *scenario) objects(file string) []*unstructured.Unstructured {
	s.T.Helper()
	objects, err := spec.ReadObjects([]string{s.path(file)}, nil)
	s.Must(err)
	return objects
}

// nodes are a graph's nodes by "Kind/name".
type nodes map[string]*graph.Node

// build is load for a case that sets options on nodes.
func (s *scenario) build(file string) (*graph.Graph, nodes) {
	s.T.Helper()
	g, all := s.Graph(), nodes{}
	for _, u := range s.objects(file) {
		all[u.GetKind()+"/"+u.GetName()] = g.Add(u)
	}
	return g, all
}

// with returns a file's graph with options on the node "Kind/name".
func (s *scenario) with(file, node string, options ...graph.Option) *graph.Graph {
	s.T.Helper()
	g, all := s.build(file)
	all[node].With(options...)
	return g
}

// timeOut applies g, which must time out with each of the words.
func (s *scenario) timeOut(g *graph.Graph, opts engine.Options, words ...string) *engine.Result {
	s.T.Helper()
	result, err := s.Fail(g, opts, words...)
	s.wantError(err, engine.ErrTimeout)
	return result
}

func (s *scenario) wantError(err, want error) {
	s.T.Helper()
	if !errors.Is(err, want) {
		s.T.Errorf("got the error %v, want %q", err, want)
	}
}

// failAtOnce is Fail for a run that must not wait for its timeout.
func (s *scenario) failAtOnce(g *graph.Graph, opts engine.Options, words ...string) (*engine.Result, error) {
	s.T.Helper()
	result, err := s.Fail(g, opts, words...)
	if errors.Is(err, engine.ErrTimeout) {
		s.T.Errorf("the run waited for its timeout: %v", err)
	}
	return result, err
}

// run is an apply in the background.
type run struct {
	s      *scenario
	cancel context.CancelFunc
	ended  chan struct{}
	result *engine.Result
	err    error

	mu     sync.Mutex
	events []engine.Event
	more   chan struct{}
}

func (s *scenario) begin(g *graph.Graph, opts engine.Options, wrap ...func(http.RoundTripper) http.RoundTripper) *run {
	s.T.Helper()
	ctx, cancel := context.WithCancel(s.T.Context())
	r := &run{s: s, cancel: cancel, ended: make(chan struct{}), more: make(chan struct{}, 1)}
	opts.OnEvent = func(event engine.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, event)
		select {
		case r.more <- struct{}{}:
		default:
		}
	}
	s.Requests.Reset()
	eng := s.Engine(opts, wrap...)
	go func() {
		defer close(r.ended)
		r.result, r.err = eng.Apply(ctx, g)
	}()
	s.T.Cleanup(func() { <-r.ended })
	return r
}

func (r *run) saw(name string, phase engine.Phase, word string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, event := range r.events {
		if event.Object.Name == name && event.Phase == phase && strings.Contains(event.Message, word) {
			return true
		}
	}
	return false
}

// waitsFor returns once the run says that the object of a name waits, for a reason that has word in it.
func (r *run) waitsFor(name, word string) *run {
	r.s.T.Helper()
	for !r.saw(name, engine.Waiting, word) {
		select {
		case <-r.more:
		case <-r.ended:
			r.s.T.Fatalf("the run ended (%v) before %q waited for %q: %+v", r.err, name, word, r.events)
		}
	}
	return r
}

// interrupt cancels a run that must still be waiting.
func (r *run) interrupt() {
	r.s.T.Helper()
	r.cancel()
	<-r.ended
	r.s.wantError(r.err, context.Canceled)
}

func (r *run) succeeds() *engine.Result {
	r.s.T.Helper()
	<-r.ended
	r.s.Must(r.err)
	return r.result
}

func (r *run) fails(words ...string) {
	r.s.T.Helper()
	if <-r.ended; r.err == nil {
		r.s.T.Fatalf("the apply succeeded: %+v", r.result.Nodes)
	}
	r.s.WantWords(r.err.Error(), words...)
}

// beforeDelete calls check just before a real delete whose path has part in it.
func beforeDelete(part string, check func()) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodDelete && testkit.RequestOf(r).Write && strings.Contains(r.URL.Path, part) {
				check()
			}
			return next.RoundTrip(r)
		})
	}
}
