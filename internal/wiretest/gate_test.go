package wiretest

import (
	"context"
	"errors"
	"testing"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/sandbox/wire"
	"github.com/stateengine/stateengine/internal/testkit"
)

const brokenImage = "app:broken"

var errBroken = errors.New("the gate found the broken image")

// A gate is a BeforeSwitch hook that connects to the new pods, and fails if they run the broken image.
type gate struct {
	site  *site
	image string
	calls int
}

func (g *gate) Run(ctx context.Context, call hooks.Call) (hooks.Result, error) {
	g.calls++
	meter, err := wire.Measure(ctx, call.Address)
	if err != nil {
		return hooks.Result{}, err
	}
	// This also gives kube-proxy the time to follow a Service that was switched too early.
	_, _ = meter.Next(wire.Settle) // Stop reports the same error.
	reading, err := meter.Stop()
	if err != nil {
		return hooks.Result{}, err
	}
	if !reading.Only(g.image) {
		g.site.T.Errorf("want answers from %s only at the hook's address, but %s", g.image, reading)
	}
	if g.image != oldImage {
		g.site.wantNoAnswerFrom(g.image, g.site.meter.Reading())
	}
	if g.image == brokenImage {
		return hooks.Result{}, errBroken
	}
	return hooks.Result{}, nil
}

func (g *gate) wantCalled() {
	g.site.T.Helper()
	if g.calls == 0 {
		g.site.T.Errorf("the gate of %s did not run", g.image)
	}
}

// gated returns a release that has a gate, and that is recreated on every change.
func (s *site) gated(labels testkit.Labels, image string) (release, *gate) {
	g := &gate{site: s, image: image}
	return deployment("web", labels, image, recreateAware, graph.RecreateOnChange(), graph.On(hooks.BeforeSwitch, g)), g
}

// failAtTheGate applies the broken image, and checks that the old pods go on serving alone.
func (s *site) failAtTheGate(labels testkit.Labels) {
	s.T.Helper()
	broken, _ := s.gated(labels, brokenImage)
	s.Fail(s.graph(broken), draining, errBroken.Error())
	s.wantOnly(oldImage)
}

// forEachSelector runs a scenario with new pods that keep the old labels, and with new pods that have others.
func forEachSelector(t *testing.T, scenario func(s *site, newLabels testkit.Labels)) {
	t.Parallel()
	cases := map[string]testkit.Labels{"the same selector": blue, "a changed selector": green}
	for name, labels := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			repeat(t, deployment("web", blue, oldImage), func(s *site) { scenario(s, labels) })
		})
	}
}

func TestAGateReachesOnlyTheNewPodsBeforeTheServiceDoes(t *testing.T) {
	forEachSelector(t, func(s *site, newLabels testkit.Labels) {
		next, gate := s.gated(newLabels, newImage)
		s.finishWith(next, draining)
		gate.wantCalled()
	})
}

func TestAMendedGraphFinishesAfterAFailedGate(t *testing.T) {
	forEachSelector(t, func(s *site, newLabels testkit.Labels) {
		s.failAtTheGate(newLabels)
		mended, gate := s.gated(newLabels, newImage)
		s.wantNoAnswerFrom(brokenImage, s.finishWith(mended, draining))
		gate.wantCalled()
	})
}

func TestARevertedGraphFinishesAfterAFailedGate(t *testing.T) {
	forEachSelector(t, func(s *site, newLabels testkit.Labels) {
		s.failAtTheGate(newLabels)
		reverted, _ := s.gated(blue, oldImage)
		s.wantNoAnswerFrom(brokenImage, s.finishWith(reverted, draining))
	})
}
