package cli

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/stateengine/stateengine/internal/sandbox"
)

func newSandbox() *cobra.Command {
	options := &sandbox.Options{Progress: os.Stderr}
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a local control plane to try things on",
		Long: `The sandbox is a real Kubernetes control plane in local processes, with simulated nodes: no
container runs. It listens on loopback only, and your kubeconfig is neither read nor written.`,
		Example: `  export KUBECONFIG=$(stateengine sandbox up)
  stateengine apply -f shop.yaml
  stateengine sandbox down`,
	}
	onlySubcommands(cmd)
	up := &cobra.Command{
		Use:   "up",
		Short: "Start the sandbox in the background, and print its kubeconfig's path",
		Example: `  # Start it, or find the one that is running
  export KUBECONFIG=$(stateengine sandbox up)

  # A second one, whose pods are slow to start
  stateengine sandbox up --dir ./sandbox --pod-delay 3s`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			kubeconfig, err := sandbox.Up(cmd.Context(), *options, []string{
				"sandbox", "serve", "--dir=" + options.Dir, "--nodes=" + strconv.Itoa(options.Nodes), "--pod-delay=" + options.PodDelay.String(),
			})
			if err != nil {
				return err
			}
			fmt.Fprintln(os.Stderr, sandbox.Notice)
			return show(kubeconfig + "\n")
		},
	}
	serve := &cobra.Command{
		Use:    "serve",
		Short:  "Be the background process of up",
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return sandbox.Serve(cmd.Context(), *options) },
	}
	down := &cobra.Command{
		Use:     "down",
		Short:   "Stop the sandbox and remove its data",
		Example: "  stateengine sandbox down",
		RunE:    func(cmd *cobra.Command, _ []string) error { return sandbox.Down(cmd.Context(), options.Dir) },
	}
	for _, sub := range []*cobra.Command{up, serve, down} {
		sub.Args, sub.ValidArgsFunction = noArguments, cobra.NoFileCompletions
		sub.Flags().StringVar(&options.Dir, "dir", "", "The sandbox's folder (default stateengine/sandbox in your cache folder)")
		if sub != down {
			sub.Flags().IntVar(&options.Nodes, "nodes", 3, "How many nodes to simulate")
			sub.Flags().DurationVar(&options.PodDelay, "pod-delay", 100*time.Millisecond, "How long a pod takes to start")
		}
		cmd.AddCommand(sub)
	}
	return cmd
}
