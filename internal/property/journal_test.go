package property

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/testkit"
)

// journal is what a seed logs if it fails. It also knows when something last happened.
type journal struct {
	mu          sync.Mutex
	lines       []string
	began, last time.Time
}

func newJournal(t *testing.T) *journal {
	j := &journal{began: time.Now()}
	t.Cleanup(func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if t.Failed() {
			t.Log("\n" + strings.Join(j.lines, "\n"))
		}
	})
	return j
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last = time.Now()
	j.lines = append(j.lines, fmt.Sprintf("%5.2f ", j.last.Sub(j.began).Seconds())+fmt.Sprintf(format, args...))
}

func (j *journal) quietFor() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	return time.Since(j.last)
}

func (j *journal) cancelAtRest(ctx context.Context, cancel context.CancelFunc) {
	for j.quietFor() < restTime {
		select {
		case <-ctx.Done():
			return
		case <-time.After(restTime - j.quietFor()):
		}
	}
	cancel()
}

func (j *journal) event(event engine.Event) {
	if event.Phase != engine.Pending {
		j.add("%s %s %s %s", event.Node, event.Action, event.Phase, event.Message)
	}
}

// isOfTheGraph tells a write other than those to the lock and the inventory.
func isOfTheGraph(request testkit.Request) bool {
	return request.Write && !strings.Contains(request.Path, "/leases") && !strings.Contains(request.Path, "/configmaps")
}

// wrap logs those writes.
func (j *journal) wrap(next http.RoundTripper) http.RoundTripper {
	return testkit.Transport(func(r *http.Request) (*http.Response, error) {
		request := testkit.RequestOf(r)
		if isOfTheGraph(request) {
			_, inNamespace, _ := strings.Cut(request.Path, "/namespaces/")
			_, path, _ := strings.Cut(inNamespace, "/")
			j.add("  %s %s", request.Method, path)
		}
		return next.RoundTrip(r)
	})
}

func (j *journal) plan(plan *engine.Plan) {
	text := "plan:"
	for _, change := range plan.Changes {
		text += fmt.Sprintf("\n  %s %s (%s %s) %s", change.Action, change.Node, change.Object.Kind, change.Object.Name, change.Reason)
		for _, stage := range change.Stages {
			text += "\n    - " + stage.Name
		}
		if change.Traffic != nil {
			text += fmt.Sprintf("\n    %s: %s", change.Traffic.Verdict, change.Traffic.Reason)
		}
		if change.Error != "" {
			text += "\n    error: " + change.Error
		}
	}
	j.add("%s", text)
}
