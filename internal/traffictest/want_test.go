package traffictest

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func verdicts(plan *engine.Plan) (text string) {
	for _, change := range plan.Changes {
		text += fmt.Sprintf("\n%s %s: %+v", change.Action, change.Object, change.Traffic)
	}
	return text
}

// reasons returns the reason of each change that has a verdict.
func reasons(plan *engine.Plan, verdict engine.Verdict) (all []string) {
	for _, change := range plan.Changes {
		if change.Traffic != nil && change.Traffic.Verdict == verdict {
			all = append(all, change.Traffic.Reason)
		}
	}
	return all
}

// wantVerdict checks that some change has a verdict whose reason names a Service.
func (s *scenario) wantVerdict(plan *engine.Plan, verdict engine.Verdict, service string) {
	s.T.Helper()
	if !slices.ContainsFunc(reasons(plan, verdict), func(reason string) bool { return testkit.Names(reason, service) }) {
		s.T.Errorf("no verdict %s names the Service %s:%s", verdict, service, verdicts(plan))
	}
}

func (s *scenario) wantNoVerdict(plan *engine.Plan, unwanted ...engine.Verdict) {
	s.T.Helper()
	for _, verdict := range unwanted {
		if len(reasons(plan, verdict)) > 0 {
			s.T.Errorf("a change has the verdict %s:%s", verdict, verdicts(plan))
		}
	}
}

// wantDowntimeOn checks that a Service's own change has an action, and the verdict Downtime with the Service's name.
func (s *scenario) wantDowntimeOn(plan *engine.Plan, action engine.Action, service string) {
	s.T.Helper()
	change := testkit.ChangeOf(s.T, plan, "Service", service)
	if change.Action != action {
		s.T.Errorf("the Service %s has the action %s, want %s", service, change.Action, action)
	}
	s.wantVerdict(&engine.Plan{Changes: []engine.Change{change}}, engine.Downtime, service)
}

func (s *scenario) wantWarning(plan *engine.Plan, word string) {
	s.T.Helper()
	var warnings []string
	for _, change := range plan.Changes {
		warnings = append(warnings, change.Warnings...)
	}
	s.WantWords(fmt.Sprintf("the warnings %q", warnings), word)
}

func (s *scenario) wantHandover(plan *engine.Plan, name string, want resource.Handover) {
	s.T.Helper()
	change := testkit.ChangeOf(s.T, plan, "Deployment", name)
	if change.Action != engine.Recreate || change.Handover == nil || change.Handover.Kind != want {
		s.T.Fatalf("the plan has %s with the handover %+v, want a recreate by %s", change.Action, change.Handover, want)
	}
}

// keepsEndpoints waits until a Service has start ready endpoints. The function
// that it returns checks that the Service has had no fewer than least since then.
func (s *scenario) keepsEndpoints(service string, start, least int) (check func()) {
	s.T.Helper()
	fewest := s.WatchEndpoints(service, start)
	return func() {
		s.T.Helper()
		if got := fewest(); got < least {
			s.T.Errorf("the Service %s went down to %d ready endpoints, want at least %d", service, got, least)
		}
	}
}

// wantServing checks that a Service has its selector and gets its endpoints, and that no handover has left anything.
func (s *scenario) wantServing(service string, labels testkit.Labels, endpoints int) {
	s.T.Helper()
	if !s.selects(service, labels) {
		s.T.Fatalf("the Service %s does not select %v", service, labels)
	}
	s.WatchEndpoints(service, endpoints)
	s.WantNothingDetached()
}

func (s *scenario) wantStays(obj client.Object) {
	s.T.Helper()
	if live := s.Live(obj); live == nil || object.Terminating(live) {
		s.T.Fatalf("%T %s was deleted", obj, obj.GetName())
	}
}

func (s *scenario) wantGone(obj client.Object) {
	s.T.Helper()
	if s.Live(obj) != nil {
		s.T.Errorf("%T %s is still there", obj, obj.GetName())
	}
}

// wantReconcileRefused checks that a pass of a new engine fails with the words, and writes no Deployment or Service.
func (s *scenario) wantReconcileRefused(g *graph.Graph, opts engine.Options, words ...string) {
	s.T.Helper()
	s.Requests.Reset()
	_, err := s.Engine(opts).Reconcile(s.T.Context(), g)
	s.WantWords(fmt.Sprint(err), words...)
	for _, r := range s.Requests.All() {
		if r.Write && (strings.Contains(r.Path, "/deployments") || strings.Contains(r.Path, "/services")) {
			s.T.Errorf("the pass has sent %s", r)
		}
	}
}
