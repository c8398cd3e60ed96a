package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stateengine/stateengine/engine/internal/run"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Covers returns nil if whoever approved p has thereby approved later, which is a
// plan of the same graph. If not, the error names every difference. The plans must
// agree in each node's action, basis and number of hooks, and later must have no
// effect, loss of data or downtime that p lacks. An [Options.Approve] function can use it to hold a run to a plan that was reviewed.
func (p *Plan) Covers(later *Plan) error {
	reviewed := map[string]Change{}
	for _, c := range p.Changes {
		reviewed[c.key()] = c
	}
	var problems []error
	for _, now := range later.Changes {
		then, found := reviewed[now.key()]
		delete(reviewed, now.key())
		switch {
		case !found:
			problems = append(problems, fmt.Errorf("%s was not in the plan, and its action is now %s", now.subject(), now.Action))
		case then.Action != now.Action:
			problems = append(problems, fmt.Errorf("the action for %s was %s, and is now %s", now.subject(), then.Action, now.Action))
		case then.Basis != now.Basis || len(then.Hooks) != len(now.Hooks):
			problems = append(problems, fmt.Errorf("%s has changed since it was planned", now.subject()))
		default:
			problems = append(problems, cmp.Or(then.checkLosses(now), then.checkEffects(now.subject(), now)))
		}
	}
	for _, c := range p.Changes {
		if _, left := reviewed[c.key()]; left {
			problems = append(problems, fmt.Errorf("%s is no longer part of the plan", c.subject()))
		}
	}
	whole := func(plan *Plan) Change { return Change{Stages: plan.Stages} }
	return model.Problems(append(problems, whole(p).checkEffects("the graph", whole(later)))...)
}

// checkLosses names the first loss of data or downtime of later that c does not tell of.
func (c Change) checkLosses(later Change) error {
	for _, lost := range later.Losses {
		// A plan that was stored as JSON has its losses only among its warnings.
		if !slices.Contains(c.Warnings, lost) {
			return fmt.Errorf("%s now has a loss that was not in the plan: %s", later.subject(), lost)
		}
	}
	for _, reason := range later.downtime() {
		if !slices.Contains(c.downtime(), reason) {
			return fmt.Errorf("%s now has downtime that was not in the plan: %s", later.subject(), reason)
		}
	}
	return nil
}

// downtime returns the reasons for the verdict Downtime, of which each Service may have its own.
func (c Change) downtime() []string {
	if c.Traffic == nil || c.Traffic.Verdict != Downtime {
		return nil
	}
	return strings.Split(c.Traffic.Reason, "; ")
}

// checkEffects names the first stage of later that has an effect which c lacks.
func (c Change) checkEffects(subject string, later Change) error {
	for _, s := range later.Stages {
		for _, effect := range s.Effects {
			if !slices.ContainsFunc(c.Stages, func(then Stage) bool { return slices.Contains(then.Effects, effect) }) {
				return fmt.Errorf("%s now needs a stage that was not in the plan: %s", subject, s.Name)
			}
		}
	}
	return nil
}

func (c Change) key() string {
	if c.Object == (resource.ID{}) {
		return c.Node
	}
	return "/" + object.Key(c.Object)
}

func (c Change) subject() string {
	if c.Object == (resource.ID{}) {
		return "node " + c.Node
	}
	return c.Object.String()
}

// approver returns what gives each run a function that asks approve, unless the plan that it last approved covers the new one.
func approver(approve func(context.Context, *Plan) error) func() func(context.Context, *run.Plan) error {
	if approve == nil {
		return nil
	}
	return func() func(context.Context, *run.Plan) error {
		var approved *Plan
		return func(ctx context.Context, planned *run.Plan) error {
			plan := newPlan(planned)
			if approved != nil && approved.Covers(plan) == nil {
				return nil
			}
			// The caller may change the plan that it is shown.
			approved = &Plan{Changes: slices.Clone(plan.Changes), Stages: plan.Stages}
			return approve(ctx, plan)
		}
	}
}
