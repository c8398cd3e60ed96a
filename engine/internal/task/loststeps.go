package task

import (
	"context"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
)

// The Secret of a step outlasts an inventory that is lost, and shows that the step has run. Whoever may not read Secrets has stored none.

// RecoverOutputs lists, in an inventory that is not stored, each step of the graph that has a Secret.
func RecoverOutputs(ctx context.Context, env *Env, r *cluster.Reader) error {
	for _, v := range env.Steps() {
		secret, err := r.View.Confirmed(ctx, cluster.V1(object.Secret), hookrun.SecretOutputsOf(env.Hooks, v.Name).ID)
		if apierror.IgnoreForbidden(err) != nil {
			return v.Blame(err)
		}
		if secret != nil {
			inventory.Steps{Of: env.Inventory}.Edit(v.Name, func(record *inventory.Step) { record.Rank, record.HasSecret = v.Rank, true })
		}
	}
	return nil
}

// RecoverSteps lists what may have run under an inventory that is known to be lost: every step of the graph, and any other that has a Secret.
func RecoverSteps(ctx context.Context, env *Env, r *cluster.Reader) error {
	records := inventory.Steps{Of: env.Inventory}
	for _, v := range env.Steps() {
		if v.Step.Value != nil {
			records.Edit(v.Name, func(record *inventory.Step) { record.Rank = v.Rank })
		}
	}
	names, err := hookrun.StepsWithSecrets(ctx, r, env.Namespace, env.Ownership.SetID)
	for _, name := range names {
		records.Edit(name, func(record *inventory.Step) { record.HasSecret = true })
	}
	return apierror.IgnoreForbidden(err)
}
