package wiretest

import (
	"context"
	"errors"
	"maps"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/yaml"

	"github.com/stateengine/stateengine/chart"
	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestNoConnectionFailsInARollbackAcrossASelectorChange(t *testing.T) {
	recording := engine.Options{Drain: draining.Drain, History: 10}
	first := deployment("web", blue, oldImage)
	cases := map[string]func(*site){
		"by hand": func(s *site) {
			s.Apply(s.graph(deployment("web", green, newImage, recreateAware)), recording)
			_, err := s.Engine(recording).Rollback(s.T.Context(), s.Graph(), 0)
			s.Must(err)
		},
		"of a chart": func(s *site) {
			recreating := engine.Options{Drain: recording.Drain, History: 10, Recreate: true}
			s.Apply(s.chart(first), recreating)
			s.Apply(s.chart(deployment("web", green, newImage)), recreating)
			_, err := s.Engine(recording).Rollback(s.T.Context(), s.Graph(), 0)
			s.Must(err)
			if s.Plan(s.chart(first), recording).HasChanges() {
				s.T.Error("the old chart has changes")
			}
		},
		"after a failure": func(s *site) {
			fails := hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
				return hooks.Result{}, errors.New("the check failed")
			})
			g, atomic := s.graph(deployment("web", green, newImage, recreateAware)), recording
			atomic.RollbackOnFailure = true
			g.Add(testkit.ConfigMap("added", "v"), graph.On(hooks.AfterCreate, s.onceSwitchedTo(green), fails))
			s.Fail(g, atomic, "the check failed", "rolled back to revision 1")
		},
	}
	for name, goBack := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			repeat(t, first, func(s *site) {
				s.Apply(s.graph(first), recording)
				goBack(s)
				if s.Plan(s.graph(first), recording).HasChanges() {
					s.T.Error("the old input has changes")
				}
				s.finishWith(first, recording)
			})
		})
	}
}

// chart returns the objects of a release as the graph of a Helm chart.
func (s *site) chart(r release) *graph.Graph {
	compiled, err := model.Compile((*model.GraphHandle)(s.graph(r)).Model(), model.Env{})
	s.Must(err)
	files := fstest.MapFS{"Chart.yaml": {Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")}}
	for _, v := range compiled.Vertices {
		text, err := yaml.Marshal(v.Desired)
		s.Must(err)
		files["templates/"+v.ID.Kind+".yaml"] = &fstest.MapFile{Data: text}
	}
	options := spec.Options{Name: "app", Namespace: s.Namespace, Charts: spec.ChartOptions{Renderer: chart.New(chart.Options{Config: s.Config})}}
	loaded, err := spec.LoadChart(s.T.Context(), spec.Chart{FS: files}, options)
	s.Must(err)
	return loaded.Graph
}

// onceSwitchedTo is a hook that passes once the Service has a selector.
func (s *site) onceSwitchedTo(labels testkit.Labels) hooks.Hook {
	return hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		if !maps.Equal(object.Strings(s.Live(testkit.Service("web", nil)), "spec", "selector"), labels) {
			return hooks.Result{NotYet: "the Service has not switched"}, nil
		}
		return hooks.Result{}, nil
	})
}
