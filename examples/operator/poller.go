package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
)

const (
	configFetched = "ConfigFetched"
	fetchTimeout  = 10 * time.Second
	// maxConfig keeps well within the 1 MiB that a ConfigMap can hold.
	maxConfig = 512 << 10
)

// fetched is what is known of a configuration.
type fetched struct {
	// body is the last good configuration, if good is set.
	body string
	good bool
	// tried tells that the current URL has been asked, and problem why that last failed.
	tried   bool
	problem string
}

func (f fetched) condition(generation int64) metav1.Condition {
	c := metav1.Condition{Type: configFetched, Status: metav1.ConditionTrue, Reason: "Fetched", ObservedGeneration: generation}
	if !f.tried {
		c.Status, c.Reason = metav1.ConditionUnknown, "Fetching"
	} else if f.problem != "" {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, "FetchFailed", f.problem
	}
	return c
}

// poller fetches each service's configuration in a goroutine of its own, so
// that a slow URL holds up neither Reconcile nor the other services.
type poller struct {
	every time.Duration
	http  *http.Client
	// changes names each service whose configuration, or problem, has changed.
	changes chan event.GenericEvent
	running sync.WaitGroup

	mu      sync.Mutex // guards what follows, and each target's state
	targets map[client.ObjectKey]*target
	stopped bool
}

type target struct {
	url   string
	stop  context.CancelFunc
	state fetched
}

func newPoller(every time.Duration) *poller {
	return &poller{
		every:   every,
		http:    &http.Client{Timeout: fetchTimeout},
		changes: make(chan event.GenericEvent),
		targets: map[client.ObjectKey]*target{},
	}
}

// Start ends all polling when the manager stops.
func (p *poller) Start(ctx context.Context) error {
	<-ctx.Done()
	p.mu.Lock()
	p.stopped = true
	for _, t := range p.targets {
		t.stop()
	}
	p.mu.Unlock()
	p.running.Wait()
	return nil
}

// follow has a service's URL polled, and returns what is known so far.
func (p *poller) follow(key client.ObjectKey, address string) fetched {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.targets[key]
	if old != nil && old.url == address {
		return old.state
	}
	if old != nil {
		old.stop()
	}
	if !p.stopped {
		ctx, stop := context.WithCancel(context.Background())
		t := &target{url: address, stop: stop}
		p.targets[key] = t
		p.running.Go(func() { p.poll(ctx, key, t) })
	}
	return fetched{}
}

func (p *poller) forget(key client.ObjectKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.targets[key]; t != nil {
		t.stop()
		delete(p.targets, key)
	}
}

func (p *poller) poll(ctx context.Context, key client.ObjectKey, t *target) {
	changed := event.GenericEvent{Object: &MonitoredService{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}}
	for ctx.Err() == nil {
		if body, err := p.fetch(ctx, t.url); ctx.Err() == nil && p.note(t, body, err) {
			select {
			case p.changes <- changed:
			case <-ctx.Done():
			}
		}
		select {
		case <-time.After(p.every):
		case <-ctx.Done():
		}
	}
}

// note records the outcome of a fetch, and tells whether it is news.
func (p *poller) note(t *target, body string, err error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := t.state
	if err != nil {
		t.state.tried, t.state.problem = true, describe(err)
	} else {
		t.state = fetched{body: body, good: true, tried: true}
	}
	return t.state != before
}

// describe leaves out the URL, which may hold a token, and the local port,
// which would change the status with every try.
func describe(err error) string {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Err.Error()
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err.Error()
	}
	return err.Error()
}

func (p *poller) fetch(ctx context.Context, address string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	response, err := p.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	switch body, err := io.ReadAll(io.LimitReader(response.Body, maxConfig+1)); {
	case err != nil:
		return "", err
	case len(body) > maxConfig:
		return "", fmt.Errorf("the configuration is larger than %d KiB", maxConfig>>10)
	case !utf8.Valid(body):
		return "", errors.New("the configuration is not UTF-8 text")
	default:
		return string(body), nil
	}
}
