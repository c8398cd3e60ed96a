package wiretest

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/sandbox/wire"
	"github.com/stateengine/stateengine/internal/testkit"
)

type change struct{ from, to release }

func wantNoFailures(t *testing.T, opts engine.Options, changes map[string]change) {
	t.Parallel()
	for name, c := range changes {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, changes, name)
			repeat(t, c.from, func(s *site) { s.finishWith(c.to, opts) })
		})
	}
}

func TestNoConnectionFailsWhenTheEngineStopsThePods(t *testing.T) {
	first := deployment("web", blue, oldImage)
	wantNoFailures(t, draining, map[string]change{
		"a changed selector":               {first, deployment("web", green, newImage, recreateAware)},
		"RecreateOnChange":                 {first, deployment("web", blue, newImage, recreateAware, graph.RecreateOnChange())},
		"a rename with new labels":         {first, deployment("renamed", green, newImage)},
		"a rename with the same template":  {first, deployment("renamed", blue, oldImage)},
		"a StatefulSet for the Deployment": {first, statefulSet("web", blue, newImage)},
	})
}

func TestNoConnectionFailsUnderNoDowntime(t *testing.T) {
	stopsItsOnlyPodFirst := func(image string) release {
		d := testkit.Deployment("web", blue, image, 1)
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(1))}
		return releaseOf(d, port)
	}
	first := deployment("web", blue, oldImage)
	wantNoFailures(t, noDowntime, map[string]change{
		"a new image":                       {first, deployment("web", blue, newImage)},
		"one replica with maxUnavailable 1": {stopsItsOnlyPodFirst(oldImage), stopsItsOnlyPodFirst(newImage)},
		"a changed targetPort":              {first, releaseOf(testkit.Deployment("web", blue, newImage, replicas), port+1)},
	})
}

func TestNoConnectionFailsGoingBackFromAReplacementThatNeverGetsReady(t *testing.T) {
	const neverReady = "app:never-ready"
	first := deployment("web", blue, oldImage, recreateAware)
	repeat(t, first, func(s *site) {
		broken := deployment("web", green, neverReady, recreateAware, graph.Timeout(10*time.Second))
		_, err := s.Fail(s.graph(broken), draining)
		if !errors.Is(err, engine.ErrTimeout) {
			s.T.Fatalf("got %v, want a timeout", err)
		}
		if pods := len(s.List("v1", "Pod")); pods != 2*replicas {
			s.T.Fatalf("there are %d pods, want the old and the new ones", pods)
		}
		s.wantNoAnswerFrom(neverReady, s.finishWith(first, draining))
	})
}

func TestNoConnectionFailsWhenARunIsKilledDuringTheDrain(t *testing.T) {
	repeat(t, deployment("web", blue, oldImage), func(s *site) {
		next := deployment("web", green, newImage, recreateAware)
		if !s.killDuringTheDrain(next) {
			s.T.Error("the run ended without a drain")
		}
		s.finishWith(next, draining)
	})
}

// killDuringTheDrain applies r, and ends the run as soon as a node says that it
// is draining. The run can write nothing after that, as if its process had died.
func (s *site) killDuringTheDrain(r release) bool {
	var killed atomic.Bool
	var kill context.CancelFunc
	opts := draining
	opts.OnEvent = func(event engine.Event) {
		if event.Phase == engine.Waiting && strings.Contains(event.Message, "draining") {
			killed.Store(true)
			kill()
		}
	}
	afterTheKill := testkit.Interruption{At: func(testkit.Request) bool { return killed.Load() }}
	s.Interrupt(afterTheKill, opts, func(ctx context.Context, eng *engine.Engine) {
		ctx, kill = context.WithCancel(ctx)
		defer kill()
		_, err := eng.Apply(ctx, s.graph(r))
		if !killed.Load() {
			s.Must(err)
		}
	})
	return killed.Load()
}

// This shows that the other tests could fail. A single change loses nothing if
// kube-proxy happens to sync just after the switch, so the change is repeated.
// It runs alone, since a machine that is slow to stop the old pods drains them by accident.
func TestConnectionsFailWithoutADrain(t *testing.T) {
	const attempts = 20
	releases := []release{deployment("web", blue, oldImage, recreateAware), deployment("web", green, newImage, recreateAware)}
	s := newSite(t, releases[0])
	for attempt := 1; attempt <= attempts; attempt++ {
		next := releases[attempt%2]
		s.Apply(s.graph(next), engine.Options{Drain: new(time.Duration(0))})
		s.awaitPodsOf(next)
		// The extra connections keep the changes from falling into step with the syncs.
		_, err := s.meter.Next(wire.Settle + rand.IntN(wire.Rate))
		s.Must(err)
		if reading := s.meter.Reading(); reading.Failed > 0 {
			s.T.Logf("after change %d, %s", attempt, reading)
			return
		}
	}
	s.T.Errorf("no connection failed in %d changes: %s", attempts, s.meter.Reading())
}
