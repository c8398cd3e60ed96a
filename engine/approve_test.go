package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/resource"
)

func TestAPlanCoversOnlyWhatWasReviewed(t *testing.T) {
	web := resource.ID{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
	settings := resource.ID{Kind: "ConfigMap", Namespace: "shop", Name: "settings"}
	deletes, stops := engine.Effect{Kind: engine.EffectDelete, Object: web}, engine.Effect{Kind: engine.EffectStopPods, Object: web}
	reviewed := func() *engine.Plan {
		return &engine.Plan{Changes: []engine.Change{
			{Node: "web", Object: web, Action: engine.Recreate, Basis: "a", Stages: []engine.Stage{{Name: "detach", Effects: []engine.Effect{deletes}}}},
			{Node: "settings", Object: settings, Action: engine.None, Basis: "b"},
			{Node: "release", Action: engine.None, Hooks: []string{"afterChange hook"}},
			{Node: "db", Action: engine.Delete, Warnings: []string{"one PVC"}, Losses: []string{"one PVC"}, Traffic: &engine.Traffic{Verdict: engine.Downtime, Reason: "a is down; b is down"}},
		}}
	}
	for name, c := range map[string]struct {
		edit func(later *engine.Plan)
		want []string
	}{
		"the same plan":            {func(*engine.Plan) {}, nil},
		"another order":            {func(p *engine.Plan) { slices.Reverse(p.Changes) }, nil},
		"another id for an object": {func(p *engine.Plan) { p.Changes[0].Node = "front" }, nil},
		"other wording":            {func(p *engine.Plan) { p.Changes[0].Reason, p.Changes[0].Stages[0].Name = "why", "let go" }, nil},
		"fewer effects":            {func(p *engine.Plan) { p.Changes[0].Stages = nil }, nil},
		"fewer losses":             {func(p *engine.Plan) { p.Changes[3].Losses, p.Changes[3].Traffic.Reason = nil, "b is down" }, nil},
		"more data": {
			func(p *engine.Plan) { p.Changes[3].Losses = []string{"two PVCs"} },
			[]string{"node db now has a loss that was not in the plan: two PVCs"},
		},
		"downtime": {
			func(p *engine.Plan) {
				p.Changes[0].Traffic = &engine.Traffic{Verdict: engine.Downtime, Reason: "a is down"}
			},
			[]string{"Deployment shop/web now has downtime that was not in the plan: a is down"},
		},
		"downtime of a further Service": {
			func(p *engine.Plan) { p.Changes[3].Traffic.Reason += "; c is down" },
			[]string{"node db now has downtime that was not in the plan: c is down"},
		},
		"another action": {
			func(p *engine.Plan) { p.Changes[1].Action = engine.Update },
			[]string{"the action for ConfigMap shop/settings was none, and is now update"},
		},
		"another basis": {
			func(p *engine.Plan) { p.Changes[0].Basis = "c" },
			[]string{"Deployment shop/web has changed since it was planned"},
		},
		"a further hook": {
			func(p *engine.Plan) { p.Changes[2].Hooks = append(p.Changes[2].Hooks, "beforeChange hook") },
			[]string{"node release has changed since it was planned"},
		},
		"a further effect": {
			func(p *engine.Plan) { p.Changes[0].Stages[0].Effects = []engine.Effect{deletes, stops} },
			[]string{"Deployment shop/web now needs a stage that was not in the plan: detach"},
		},
		"an effect that only another node had": {
			func(p *engine.Plan) { p.Changes[1].Stages = p.Changes[0].Stages },
			[]string{"ConfigMap shop/settings now needs a stage"},
		},
		"a further effect on the graph as a whole": {
			func(p *engine.Plan) {
				inventory := resource.ID{Kind: "ConfigMap", Namespace: "shop", Name: "stateengine.app"}
				p.Stages = []engine.Stage{{Name: "delete the inventory", Effects: []engine.Effect{{Kind: engine.EffectDelete, Object: inventory}}}}
			},
			[]string{"delete the inventory"},
		},
		"a renamed object": {
			func(p *engine.Plan) { p.Changes[1].Object.Name = "other" },
			[]string{"ConfigMap shop/other was not in the plan", "ConfigMap shop/settings is no longer part of the plan"},
		},
	} {
		later := reviewed()
		c.edit(later)
		err := reviewed().Covers(later)
		if err != nil && c.want == nil {
			t.Errorf("%s: got %v, want no error", name, err)
		}
		for _, want := range c.want {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want an error with %q", name, err, want)
			}
		}
	}
}

func TestWhichPlansHaveChanges(t *testing.T) {
	inSync := engine.Stage{Name: "afterUpdate hook", InSync: true}
	for name, c := range map[string]struct {
		change engine.Change
		want   bool
	}{
		"nothing to do":              {engine.Change{Action: engine.None}, false},
		"an object that is kept":     {engine.Change{Action: engine.Keep, Warnings: []string{"it stays"}}, false},
		"a create":                   {engine.Change{Action: engine.Create}, true},
		"an update":                  {engine.Change{Action: engine.Update}, true},
		"a recreate":                 {engine.Change{Action: engine.Recreate}, true},
		"a delete":                   {engine.Change{Action: engine.Delete}, true},
		"a stuck pod":                {engine.Change{Action: engine.None, Stages: []engine.Stage{{Name: "delete pod db-0"}}}, true},
		"an unfinished handover":     {engine.Change{Action: engine.None, Handover: &engine.HandoverPlan{Kind: resource.Overlap}}, true},
		"a hook that is still due":   {engine.Change{Action: engine.None, Hooks: []string{"afterChange hook"}}, true},
		"a hook that runs in sync":   {engine.Change{Action: engine.None, Hooks: []string{inSync.Name}, Stages: []engine.Stage{inSync}}, false},
		"that hook, and a stuck pod": {engine.Change{Action: engine.None, Hooks: []string{inSync.Name}, Stages: []engine.Stage{inSync, {Name: "delete pod db-0"}}}, true},
	} {
		plan := &engine.Plan{Changes: []engine.Change{{Action: engine.None}, c.change}}
		if plan.HasChanges() != c.want {
			t.Errorf("%s: got %t, want %t", name, !c.want, c.want)
		}
	}
}
