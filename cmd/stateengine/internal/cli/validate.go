package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/internal/model"
)

type validation struct {
	render.Header
	Valid     bool     `json:"valid"`
	Graph     string   `json:"graph,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Objects   int      `json:"objects"`
	Warnings  []string `json:"warnings,omitempty"`
	Error     string   `json:"error,omitempty"`
}

func newValidate(g *globals) *cobra.Command {
	r := &request{globals: g, noCluster: true}
	var schema bool
	cmd := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check the input, with no cluster",
		Long: `Validate reports every problem that can be found without a cluster, each with its file and line.
Whether the server accepts the objects is for plan to tell.`,
		Example: `  # Check a graph spec
  stateengine validate -f shop.yaml

  # Save the spec's JSON Schema for an editor
  stateengine validate --schema > graph.schema.json`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if schema {
				if err := refuseWith(cmd, "schema", "it only prints the schema", "filename"); err != nil {
					return err
				}
				return show(string(spec.Schema()))
			}
			v := validation{Header: render.Kind("Validation")}
			err := r.validate(cmd.Context(), &v)
			v.Valid, v.Error = err == nil, render.ErrorText(err)
			if r.format.name == formatJSON {
				return errors.Join(err, render.JSON(os.Stdout, v))
			}
			if err != nil {
				return err
			}
			return show(fmt.Sprintf("Graph %s/%s is valid: %s.\n", v.Namespace, v.Graph, render.Count(v.Objects, "object")))
		},
	}
	r.bindInputWithoutExec(cmd)
	r.format.bind(cmd, formatText, formatJSON)
	cmd.Flags().BoolVar(&r.options.AllowEmpty, "allow-empty", false, "Allow a graph with no objects")
	cmd.Flags().BoolVar(&schema, "schema", false, "Print the JSON Schema of a graph spec")
	return cmd
}

func (r *request) validate(ctx context.Context, v *validation) error {
	loaded, err := r.load(ctx)
	if err != nil {
		return err
	}
	compiled, err := model.Compile((*model.GraphHandle)(loaded.Graph).Model(), model.Env{})
	if err != nil {
		return err
	}
	v.Graph, v.Namespace = loaded.Graph.Name(), loaded.Graph.Namespace()
	v.Objects, v.Warnings = len(compiled.ByID), loaded.Warnings
	if compiled.Empty() && !r.options.AllowEmpty {
		return errors.New("the graph has no objects, so an apply would prune everything: pass --allow-empty if that is meant")
	}
	return nil
}
