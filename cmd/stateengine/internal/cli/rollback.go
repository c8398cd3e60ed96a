package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
)

// defaultHistory is how many revisions are kept, unless --history-max says otherwise.
const defaultHistory = 10

func (r *request) bindHistory(cmd *cobra.Command) {
	cmd.Flags().IntVar(&r.history, "history-max", defaultHistory, "How many revisions to keep, besides the last good one; with 0 the run is not recorded")
}

func newRollback(g *globals) *cobra.Command {
	r := &runner{request: &request{globals: g}}
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "rollback [N] --name NAME",
		Short: "Go back to an earlier revision",
		Long: `Rollback applies a stored revision: N, or else the last good one before the current one. It needs no files.
It has a plan and handovers, as apply does. It runs rollback hooks and no others, and leaves CRDs, PVCs and
create-only objects as they are. On a terminal it asks before a delete or a recreate.`,
		Example: `  # See what going back would do, and then do it
  stateengine rollback --name shop -n shop --dry-run
  stateengine rollback --name shop -n shop

  # Go to revision 4, and ask nothing
  stateengine rollback 4 --name shop -n shop --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			named, number, err := r.graphAndRevision(args)
			switch err = cmp.Or(err, r.check()); {
			case err != nil:
				return err
			case dryRun:
				return r.planRollback(cmd.Context(), named, number)
			case r.format.name == formatMarkdown:
				return errors.New("-o markdown is for plans: add --dry-run")
			}
			return r.rollback(cmd.Context(), named, number)
		},
	}
	r.bindName(cmd)
	r.format.bind(cmd, formatText, formatJSON, formatMarkdown)
	bindDryRun(cmd, &dryRun, "Show the plan, and write nothing")
	r.bindSummary(cmd)
	r.bindYes(cmd)
	r.bindHistory(cmd)
	r.bindChanges(cmd)
	return cmd
}

func (r *request) planRollback(ctx context.Context, g *graph.Graph, number int) error {
	e, err := r.connect(ctx, g, r.engineOptions())
	if err != nil {
		return err
	}
	plan, err := e.PlanRollback(ctx, g, number)
	if plan == nil {
		return err
	}
	return errors.Join(err, r.printPlan(g, plan, err))
}

func (r *runner) rollback(ctx context.Context, g *graph.Graph, number int) error {
	r.reporter = r.newReporter()
	options, ask := r.engineOptions(), r.approver()
	options.OnEvent = r.reporter.Event
	// The user has no files that would tell what the revision holds, so the plan is shown even if there is no question.
	options.Approve = func(ctx context.Context, plan *engine.Plan) (err error) {
		if ask != nil && slices.ContainsFunc(plan.Changes, render.Destroys) {
			return ask(ctx, plan)
		}
		if r.format.name == formatText {
			r.reporter.Aside(func() { err = show(r.planStyle(os.Stdout).Plan(plan) + "\n") })
		}
		return err
	}
	e, err := r.connect(ctx, g, options)
	if err != nil {
		return err
	}
	defer r.announceStop(ctx)()
	result, err := e.Rollback(ctx, g, number)
	r.report(result, err)
	return err
}
