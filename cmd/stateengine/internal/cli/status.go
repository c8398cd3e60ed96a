package cli

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/engine"
)

func newStatus(g *globals) *cobra.Command {
	r := &request{globals: g, history: defaultHistory, readOnly: true}
	var detailed bool
	cmd := &cobra.Command{
		Use:   "status --name NAME",
		Short: "Show each node's readiness and drift",
		Long: `Status shows whether each object of a graph is ready, what an unfinished handover has detached, and
how the last run ended. It shows drift from the graph's files if it is given those, and else from the history.`,
		Example: `  # Readiness needs only the graph's name
  stateengine status --name shop -n shop

  # Exit with 2 if anything is unready or has drifted
  stateengine status -f shop.yaml --detailed-exitcode`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			loaded, err := r.loadOrName(cmd.Context())
			if err != nil {
				return err
			}
			e, err := r.connect(cmd.Context(), loaded.Graph, r.engineOptions())
			if err != nil {
				return err
			}
			status, err := e.Status(cmd.Context(), loaded.Graph)
			if err != nil {
				return err
			}
			if r.format.name == formatJSON {
				err = render.StatusJSON(os.Stdout, *status)
			} else {
				err = show(r.style(os.Stdout).Status(status))
			}
			for _, warning := range status.Warnings {
				complain(render.Yellow, "Warning:", warning)
			}
			failed := status.LastRun != nil && status.LastRun.Outcome == engine.OutcomeFailed
			if err == nil && detailed && (!status.Installed || status.Destroyed || failed || slices.ContainsFunc(status.Nodes, unwell)) {
				return errDiffers
			}
			return err
		},
	}
	r.bindInputWithoutExec(cmd)
	r.format.bind(cmd, formatText, formatJSON)
	cmd.Flags().BoolVar(&detailed, "detailed-exitcode", false, "Exit with 2 unless the graph is installed, ready and in sync, and its last run did not fail")
	return cmd
}

func unwell(n engine.NodeStatus) bool {
	return n.Phase != engine.Ready && n.Phase != engine.Held ||
		render.Acts(n.Action) && n.Action != engine.Keep || len(n.Drift)+len(n.Detached) > 0
}
