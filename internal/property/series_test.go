package property

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

const (
	versionsPerSeed = 6
	unlimited       = int64(1000)
)

// Each version is applied on top of whatever the one before has left: a failed gate, pods that never get ready, or a refusal.
func TestASeriesOfReleasesLosesNoTrafficAndSendsNoneToRejectedPods(t *testing.T) {
	forEachSeed(t, func(e *testkit.Env, random dice) {
		s := &series{Env: e, log: newJournal(e.T), reaches: watchReaches(e), reconciles: !random.oneIn(3), rejected: map[string]bool{}}
		drain := pick(random, 0, 30*time.Millisecond, 200*time.Millisecond)
		s.opts = engine.Options{Recreate: true, NoDowntime: random.oneIn(2), Drain: &drain, Timeout: time.Minute, OnEvent: s.log.event}
		s.log.add("Reconcile: %t, NoDowntime: %t, drain %s", s.reconciles, s.opts.NoDowntime, drain)

		versions := []version{drawVersion(random)}
		s.finish(versions[0])
		for range versionsPerSeed {
			if random.oneIn(5) {
				last := versions[len(versions)-1]
				s.lose(pick[client.Object](random, last.service(seriesServices[0]), last.service(seriesServices[1]), last.workload()))
			}
			versions = append(versions, drawNext(random, versions))
			if s.opts.Only = nil; !s.reconciles && random.oneIn(5) {
				s.opts.Only = []string{pick(random, versions[len(versions)-1].nodes()...)}
			}
			s.writesLeft.Store(pick(random, unlimited, unlimited, 1+random.Int64N(12)))
			if _, _ = s.release(versions[len(versions)-1]); e.T.Failed() { // Any version may fail or be refused.
				return
			}
		}
		s.opts.NoDowntime, s.opts.Only = false, nil
		s.finish(s.corrected(versions[len(versions)-1]))
	})
}

type series struct {
	*testkit.Env
	log        *journal
	reaches    *reaches
	opts       engine.Options
	reconciles bool
	// admitted are the images that a graph has declared with no gate in their way.
	admitted []string
	// allowed are the Services that a graph has given allowDowntime.
	allowed []string
	// plans are those since a version was last done. A loss that one of them has announced may come in a later run.
	plans []*engine.Plan
	// writesLeft counts down to where a version's runs are cut short.
	writesLeft atomic.Int64

	mu sync.Mutex
	// rejected are the images that have failed the gate.
	rejected map[string]bool
}

// Run is the gate.
func (s *series) Run(_ context.Context, call hooks.Call) (hooks.Result, error) {
	u, err := object.From(call.Desired)
	if err != nil {
		return hooks.Result{}, err
	}
	image := object.String(object.Containers(object.Template(u))[0], "image")
	if !strings.HasSuffix(image, rejectedSuffix) {
		return hooks.Result{}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rejected[image] = true
	return hooks.Result{}, errors.New("the gate rejects " + image)
}

// lose deletes an object and its dependents behind the engine's back.
func (s *series) lose(obj client.Object) {
	if live := s.Live(obj); live != nil {
		s.log.add("SOMEONE DELETES %s", object.IDOf(live))
		s.Must(client.IgnoreNotFound(s.Client.Delete(s.T.Context(), live, client.PropagationPolicy(metav1.DeletePropagationForeground))))
		sandboxtest.Eventually(s.T, "the object is gone", func() (bool, string) { return s.Live(obj) == nil, "" })
	}
}

// release runs a version for as long as the engine has anything to do, and checks what became of the traffic meanwhile.
func (s *series) release(v version) (done bool, err error) {
	s.log.add("VERSION %+v", v)
	earlier := s.reaches.replay()
	ctx, cancel := context.WithCancel(s.T.Context())
	defer cancel()
	before, g, eng := earlier[len(earlier)-1], v.graph(s.Env, s), s.Engine(s.opts, s.log.wrap, s.cutting(cancel))
	plan, err := eng.Plan(s.T.Context(), g)
	if plan == nil {
		s.T.Fatal(err)
	}
	s.log.plan(plan)
	s.plans = append(s.plans, plan)
	for _, name := range seriesServices {
		if v.namesTheOld && v.allowsDowntime && !slices.Contains(v.services, name) {
			s.allowed = append(s.allowed, name)
		}
	}
	// A gate runs only in an overlap.
	skipsGate := func(c engine.Change) bool {
		return c.Object.Kind == v.kind && (c.Action == engine.Create || c.Handover != nil && c.Handover.Kind != resource.Overlap)
	}
	if !v.gated || v.kind != "Deployment" || slices.ContainsFunc(plan.Changes, skipsGate) {
		s.admitted = append(s.admitted, v.image)
	}
	if s.reconciles {
		done, err = s.reconcile(ctx, eng, g)
	} else {
		done, err = s.apply(ctx, eng, g, v)
	}
	s.log.add("done: %t, with the error %v", done, err)

	during := slices.CompactFunc(s.reaches.replay(), func(a, b reach) bool { return maps.EqualFunc(a, b, slices.Equal) })
	s.log.add("the traffic went from %v through %v", before, during)
	for name := range before {
		isExcused := (!s.opts.NoDowntime || slices.Contains(s.allowed, name)) && slices.ContainsFunc(s.plans, func(plan *engine.Plan) bool { return saysDowntime(plan, name) || saysPortGap(plan) })
		if !isExcused && !before.fails(name) && slices.ContainsFunc(during, func(state reach) bool { return state.fails(name) }) {
			s.T.Errorf("%s was left with no ready endpoint or with a wrong one, and no plan allowed that", name)
		}
	}
	s.wantNoTrafficForRejected(slices.Concat(earlier, during))
	if done {
		s.plans = nil
	}
	return done, err
}

// saysPortGap tells the one verdict short of downtime under which a Service may lead to a port that no pod has.
func saysPortGap(plan *engine.Plan) bool {
	return slices.ContainsFunc(plan.Changes, func(c engine.Change) bool {
		return c.Traffic != nil && c.Traffic.Verdict != engine.NoLoss && (strings.Contains(c.Traffic.Reason, "targetPort") || strings.Contains(c.Traffic.Reason, "old port"))
	})
}

func saysDowntime(plan *engine.Plan, name string) bool {
	if name != routeName {
		return testkit.SaysDowntime(plan, name)
	}
	// Where a route's Service loses its pods, the verdict is on the workload or on that Service. The deletion of one that it has left does not count.
	return slices.ContainsFunc(plan.Changes, func(c engine.Change) bool {
		return (c.Object.Kind != "Service" || c.Action != engine.Delete) && c.Traffic != nil && c.Traffic.Verdict == engine.Downtime
	})
}

func (s *series) wantNoTrafficForRejected(states []reach) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for image := range s.rejected {
		for _, service := range seriesServices {
			if !slices.Contains(s.admitted, image) && slices.ContainsFunc(states, func(state reach) bool { return slices.Contains(state[service], image) }) {
				s.T.Errorf("%s sent traffic to %s, which has failed its gate", service, image)
			}
		}
	}
}

// corrected returns a version with a good image and no gate that deletes no Service. If its plan
// is refused, it takes the name of the Deployment whose release has to be finished first.
func (s *series) corrected(v version) version {
	v.image, v.gated, v.services = "app:last", false, seriesServices
	for _, name := range seriesDeployments {
		if _, err := s.Engine(s.opts).Plan(s.T.Context(), v.graph(s.Env, s)); err != nil {
			v.name, v.kind = name, "Deployment"
		}
	}
	return v
}

// finish releases a version that nothing should keep from becoming all that there is.
func (s *series) finish(v version) {
	s.writesLeft.Store(unlimited)
	if done, err := s.release(v); !done || err != nil {
		s.T.Fatalf("a good version was not finished: %v", err)
	}
	s.WantNothingDetached()
	states := s.reaches.replay()
	for _, service := range v.services {
		if images := states[len(states)-1][service]; !slices.Contains(images, v.image) || slices.ContainsFunc(images, func(image string) bool { return image != v.image }) {
			s.T.Errorf("%s reaches %v, want only %s", service, images, v.image)
		}
	}
}
