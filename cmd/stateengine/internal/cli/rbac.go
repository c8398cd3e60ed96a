package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/rbac"
)

func newRBAC(g *globals) *cobra.Command {
	r := &request{globals: g}
	var purpose string
	var historyMax int
	var discover bool
	cmd := &cobra.Command{
		Use:   "rbac -f FILE",
		Short: "Print the least roles that an account needs for a graph",
		Long: `Rbac prints a Role for each namespace that the graph uses, and a ClusterRole if it needs one. Bind
them to the account that plans or applies. It needs no cluster.`,
		Example: `  # What an account needs to apply and destroy a graph
  stateengine rbac -f shop.yaml

  # What it needs to plan, which is only to read
  stateengine rbac -f shop.yaml --for plan`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case purpose != "plan" && purpose != "apply":
				return fmt.Errorf("--for must be plan or apply, not %q", purpose)
			case historyMax < 0:
				return errors.New("--history-max cannot be negative")
			}
			r.noCluster = !discover
			return r.showRoles(cmd.Context(), purpose, rbac.Options{Apply: purpose == "apply", History: historyMax > 0})
		},
	}
	r.bindInputWithoutExec(cmd)
	flags := cmd.Flags()
	flags.StringVar(&purpose, "for", "apply", "What the account does: plan, or apply, which includes plan and destroy")
	flags.IntVar(&historyMax, "history-max", 10, "As for apply; with 0 the account needs no Secrets for the history")
	flags.BoolVar(&r.options.CreateNamespace, "create-namespace", false, "As for apply: the account creates the graph's namespace")
	flags.BoolVar(&discover, "discover", false, "Ask the cluster about custom kinds whose CRDs are not in the graph, and render charts against it")
	_ = cmd.RegisterFlagCompletionFunc("for", cobra.FixedCompletions([]string{"plan", "apply"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (r *request) showRoles(ctx context.Context, purpose string, options rbac.Options) error {
	loaded, err := r.load(ctx)
	if err != nil {
		return err
	}
	compiled, err := model.Compile((*model.GraphHandle)(loaded.Graph).Model(), model.Env{})
	if err != nil {
		return err
	}
	if !r.noCluster {
		if options.Mapper, err = r.mapper(); err != nil {
			return err
		}
	}
	roles := rbac.For(compiled, options)
	for _, warning := range roles.Warnings {
		complain(render.Yellow, "Warning:", warning)
	}
	var documents []string
	for _, namespace := range slices.Sorted(maps.Keys(roles.Rules)) {
		role := rbacv1.Role{
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: object.Role.Kind},
			ObjectMeta: metav1.ObjectMeta{Name: "stateengine-" + compiled.Name + "-" + purpose, Namespace: namespace},
			Rules:      roles.Rules[namespace],
		}
		if namespace != compiled.Namespace {
			role.Name = "stateengine-" + compiled.Namespace + "-" + compiled.Name + "-" + purpose // Graphs of other namespaces may have the same name.
		}
		if namespace == "" {
			role.Kind = object.ClusterRole.Kind
		}
		text, err := yaml.Marshal(role)
		if err != nil {
			return err
		}
		documents = append(documents, string(text))
	}
	return show(strings.Join(documents, "---\n"))
}

// mapper returns the cluster's kinds, once the cluster has answered.
func (g *globals) mapper() (meta.RESTMapper, error) {
	config, err := g.config()
	if err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	mapper, err := apiutil.NewDynamicRESTMapper(config, httpClient)
	if err == nil {
		_, err = mapper.RESTMapping(object.ConfigMap, "v1")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the cluster: %w", err)
	}
	return mapper, nil
}

// checkKnown refuses to save a plan that has a guess, which no run could be held to.
func checkKnown(plan *engine.Plan) error {
	for _, c := range plan.Changes {
		if c.Unknown && plan.Predicted {
			return fmt.Errorf("a plan with unknown objects cannot be saved, and the account may not read %s: stateengine rbac --for plan prints the roles that it needs", c.Node)
		}
	}
	return nil
}
