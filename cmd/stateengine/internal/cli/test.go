package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/progress"
)

func newTest(g *globals) *cobra.Command {
	r := &request{globals: g, parallelism: 1}
	cmd := &cobra.Command{
		Use:   "test -f FILE",
		Short: "Run the test hooks of a chart or manifests that have been applied",
		Long: `Test runs the hooks that are annotated helm.sh/hook: test, as helm test does: one after another,
by weight and then by name, until one fails. Give it the same input as apply.`,
		Example: `  # Test the charts of a spec
  stateengine test -f platform.yaml

  # Test plain manifests, and give each test two minutes
  stateengine test -f manifests/ --name shop -n shop --timeout 2m`,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.test(cmd.Context()) },
	}
	r.bindInputWithoutExec(cmd)
	r.format.bind(cmd, formatText, formatJSON)
	cmd.Flags().DurationVar(&r.timeout, "timeout", 5*time.Minute, "How long to wait for each test, and for another run's lock")
	cmd.Flags().BoolVar(&r.options.Adopt, "adopt", false, "Take over the objects of tests that Helm has left")
	return cmd
}

func (r *request) test(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	loaded, err := r.load(ctx)
	if err != nil {
		return err
	}
	reporter := progress.Tests(os.Stdout, r.style(os.Stdout))
	if r.format.name == formatJSON {
		reporter = progress.JSON(os.Stdout)
	}
	options := r.engineOptions()
	options.OnEvent = reporter.Event
	e, err := r.connect(ctx, loaded.Graph, options)
	if err != nil {
		return err
	}
	result, err := e.Test(ctx, loaded.Graph)
	reporter.Done(result, err)
	return err
}
