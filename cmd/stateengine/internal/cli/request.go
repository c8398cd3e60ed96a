package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/planfile"
	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/resource"
)

// request is what a command was asked to do. A saved plan holds its input and options.
type request struct {
	*globals
	input   planfile.Input
	options planfile.Options
	vars    []string
	chartFlags
	format  format
	summary bool
	stdin   standardInput

	allowExec         bool
	timeout           time.Duration
	parallelism       int
	revision          string
	history           int
	rollbackOnFailure bool

	offline bool
	live    []string
	// liveRead has the objects of live, once they are read.
	liveRead []*unstructured.Unstructured
	// noCluster tells that the command must not ask a cluster, not even for a chart.
	noCluster bool
	// readOnly tells that the command writes nothing to the cluster.
	readOnly bool

	// saved is the plan of apply --plan.
	saved *planfile.File
}

func (r *request) bindInput(cmd *cobra.Command) {
	cmd.Args, cmd.ValidArgsFunction = noArguments, cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.SortFlags = false
	r.bindFiles(cmd)
	flags.StringVar(&r.input.Name, "name", "", "The graph's name, which plain manifests need; with --chart, the release's too")
	flags.StringArrayVar(&r.vars, "var", nil, "Set a variable of the spec, as name=value, or one key of a map, as name.key=value (repeatable)")
	flags.StringArrayVar(&r.input.VarFiles, "var-file", nil, "Set variables from a YAML file (repeatable)")
	r.bindChart(cmd)
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.RegisterFlagCompletionFunc("name", cobra.NoFileCompletions)
}

// bindInputWithoutExec is bindInput for a command that runs none of a spec's commands, and so accepts a spec that has them.
func (r *request) bindInputWithoutExec(cmd *cobra.Command) {
	r.bindInput(cmd)
	r.allowExec = true
	cmd.Flags().Bool("allow-exec", false, "Accepted so that the arguments of apply fit; none of the spec's commands runs")
}

// bindRemoval adds the flags that apply and destroy share.
func (r *request) bindRemoval(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.VarPF(dataLoss{&r.options}, "allow-data-loss", "", "Allow deleting or stranding data, such as PVCs, Namespaces and CRDs; with =Kind/name, for just that object (repeatable)").NoOptDefVal = "true"
	flags.BoolVar(&r.allowExec, "allow-exec", false, "Allow the spec's command hooks and steps to run on this machine")
	flags.BoolVar(&r.options.SkipHooks, "skip-hooks", false, "Run no hooks, not even those that could veto a change")
	flags.DurationVar(&r.timeout, "timeout", 5*time.Minute, "How long to wait for a node that sets no timeout, and for another run's lock")
	flags.IntVar(&r.parallelism, "parallelism", 32, "The most nodes to work on at once")
}

// bindOptions adds the flags that decide what an apply does.
func (r *request) bindOptions(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&r.options.CreateNamespace, "create-namespace", false, "Create the graph's namespace if it is missing; it is never deleted")
	flags.BoolVar(&r.options.ForgetHelm, "forget-helm", false, "Delete Helm's records of the charts' releases at the end of a run that succeeds")
	flags.BoolVar(&r.options.AllowEmpty, "allow-empty", false, "Allow a graph with no objects, or a file that has become empty, and prune what it had")
	flags.StringArrayVar(&r.options.Only, "only", nil, "Just this node (an id or Kind/name), with no waiting on others and no prune (repeatable)")
	r.bindChanges(cmd)
}

// bindChanges adds the flags that apply and rollback share.
func (r *request) bindChanges(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&r.options.Recreate, "recreate", false, "Treat built-in kinds with no state of their own as recreate-aware")
	flags.BoolVar(&r.options.Adopt, "adopt", false, "Take over objects that someone else made")
	flags.BoolVar(&r.options.NoPrune, "no-prune", false, "Leave the objects that have left the graph")
	flags.BoolVar(&r.options.NoDelete, "no-delete", false, "Fail, before any write, if the plan deletes or recreates anything")
	r.options.Drain = &metav1.Duration{}
	flags.DurationVar(&r.options.Drain.Duration, "drain", 5*time.Second, "How long a pod is out of every Service before it is stopped, unless its node says; 0 for no wait")
	flags.BoolVar(&r.options.NoDowntime, "no-downtime", false, "Replace a Deployment by an overlap if its rollout would lose connections, and refuse any other loss")
	r.bindRemoval(cmd)
}

func (r *request) bindOffline(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&r.offline, "offline", false, "Plan with no cluster, as if it held only the objects of --live")
	cmd.Flags().StringArrayVar(&r.live, "live", nil, "With --offline: live objects, as kubectl get -o yaml prints them (repeatable)")
}

// refuseWith is an error if any of the flags was given beside another one.
func refuseWith(cmd *cobra.Command, given, why string, flags ...string) error {
	for _, name := range flags {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s cannot go with --%s: %s", name, given, why)
		}
	}
	return nil
}

// load reads the graph from the files or the chart.
func (r *request) load(ctx context.Context) (*spec.Loaded, error) {
	if err := r.checkChartFlags(); err != nil {
		return nil, err
	}
	if !r.hasInput() {
		return nil, errors.New("no input: give a graph spec or manifests with -f, or a chart with --chart")
	}
	r.resolveNamespace()
	loaded, err := await(ctx, func() (*spec.Loaded, error) {
		return r.loadInput(ctx, spec.Options{
			Name: r.input.Name, Namespace: r.input.Namespace, DefaultNamespace: r.input.DefaultNamespace,
			Vars: r.vars, VarFiles: r.input.VarFiles, Environ: os.Environ(),
			Stdin: &r.stdin, AllowExec: r.allowExec, CheckContexts: r.checkContext,
		})
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range loaded.Warnings {
		complain(render.Yellow, "Warning:", warning)
	}
	if r.options.CreateNamespace {
		err = addNamespace(loaded.Graph, r.options.AllowEmpty)
	}
	return loaded, err
}

// loadOrName is load for the commands to which a graph's name is enough.
func (r *request) loadOrName(ctx context.Context) (*spec.Loaded, error) {
	switch {
	case r.hasInput() || r.checkChartFlags() != nil:
		return r.load(ctx)
	case r.input.Name == "":
		return nil, errors.New("which graph? Give --name and -n, or its files with -f")
	case len(r.vars)+len(r.input.VarFiles) > 0:
		return nil, errors.New("variables need a graph spec: give it with -f")
	}
	r.resolveNamespace()
	g := graph.New(r.input.Name, graph.Namespace(cmp.Or(r.input.Namespace, r.input.DefaultNamespace)))
	return &spec.Loaded{Graph: g}, g.Validate()
}

// loadForRun reads what an apply or a destroy needs.
func (r *request) loadForRun(ctx context.Context) (*spec.Loaded, error) {
	if r.options.Destroy {
		return r.loadOrName(ctx)
	}
	return r.load(ctx)
}

func (r *request) resolveNamespace() {
	if r.saved != nil {
		return
	}
	r.input.Namespace = *r.kube.Namespace
	// A faulty kubeconfig is reported by the commands that connect.
	r.input.DefaultNamespace, _, _ = r.kube.ToRawKubeConfigLoader().Namespace()
}

func addNamespace(g *graph.Graph, allowEmpty bool) error {
	vertices, err := g.Vertices()
	if err != nil {
		return err
	}
	home := resource.ID{Kind: "Namespace", Name: g.Namespace()}
	// An empty graph stays empty, so that it is still refused.
	if (allowEmpty || countObjects(vertices) > 0) && !slices.ContainsFunc(vertices, func(v graph.Vertex) bool { return v.Object == home }) {
		g.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: home.Name}}, graph.State(resource.Exists), graph.Source("--create-namespace"))
	}
	return nil
}

func countObjects(vertices []graph.Vertex) (objects int) {
	for _, v := range vertices {
		if v.Object != (resource.ID{}) {
			objects++
		}
	}
	return objects
}

func (r *request) varNames() (names []string) {
	for _, assignment := range r.vars {
		name, _, _ := strings.Cut(assignment, "=")
		names = append(names, name)
	}
	return names
}
