package run

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/hookenv"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// contactPatience is how long a cluster that has never answered is tried. Once
// it has, faults are ridden out until the timeout.
const contactPatience = 4 * time.Second

// call is one call of a Client's methods.
type call struct {
	*Client
	destroying bool
	// checkCreates has creates tried by dry run also in a first install, which has nothing to break.
	checkCreates bool
	// repairing tells a run of Watch other than its first.
	repairing bool
	// once tells Reconcile, which visits each node once and never sleeps. Only Reconcile has a memory.
	once   bool
	memory *memory
	// confirmOwner is set by Reconcile, and asks the server whether the owner is still as the graph has it.
	confirmOwner func(context.Context) error
	// attempt tells the hook Jobs of this Apply from those of an earlier one.
	attempt string
	secrets *redact.Redactor
	events  *events
	// warnings are about the call as a whole.
	warnings []string

	graph     *task.Graph
	sources   model.Sources
	selection selection

	// account is set if the plan's permissions are going to be checked.
	account *cluster.Account

	// These are set by load.
	view      *cluster.Reader
	inventory *inventory.Inventory
	// loaded is the stamp of the inventory as it was read, or "" if there was none.
	loaded           string
	namespaceMissing bool
	// mayLose are the objects that Options.AllowDataLossOf names.
	mayLose map[resource.ID]bool
}

// compile checks g against the cluster, and makes it the call's graph.
func (c *call) compile(ctx context.Context, g *model.Graph) error {
	compiled, err := c.validate(ctx, g)
	if err != nil {
		return err
	}
	return c.setGraph(g, compiled)
}

// validate checks g against the cluster.
func (c *call) validate(ctx context.Context, g *model.Graph) (*model.Compiled, error) {
	if g == nil {
		return nil, errors.New("the graph is nil")
	}
	c.secrets.Follow(g.Derived)
	for _, n := range g.Nodes {
		c.secrets.Learn(n.Object)
	}
	namespaced := c.scopes(ctx)
	if _, err := namespaced(inventory.Kind); err != nil {
		_, invalid := model.Compile(g, model.Env{})
		return nil, model.Problems(invalid, err)
	}
	env := model.Env{Scheme: c.scheme, Namespaced: namespaced, Destroying: c.destroying, NodeByNode: c.once}
	if c.memory != nil {
		env.Forms = &c.memory.forms
	}
	compiled, err := model.Compile(g, env)
	if c.once && c.destroying && errors.Is(err, model.ErrInvalid) {
		// A mistake in the owner's spec must not keep the owner from going.
		c.warnings = append(c.warnings, "the graph is invalid, and is torn down as far as its nodes can be told apart: "+err.Error())
		env = model.Env{Scheme: c.scheme, Namespaced: namespaced, Destroying: true}
		compiled, err = model.Compile(model.Salvage(g, env), env)
	}
	return compiled, err
}

// setGraph indexes the compiled form of g for the tasks, and selects its nodes.
func (c *call) setGraph(g *model.Graph, compiled *model.Compiled) (err error) {
	for _, v := range compiled.Vertices {
		c.secrets.Learn(v.Desired)
	}
	rules := ownership.Rules{Graph: compiled, SetID: inventory.SetID(compiled.Name, compiled.Namespace), Adopt: c.opts.Adopt, AllowDataLoss: c.opts.AllowDataLoss}
	c.graph, c.sources, c.events.graph = task.NewGraph(rules, c.secrets), g.Sources, compiled.Name
	if c.destroying && len(c.opts.Only) > 0 {
		return errors.New("a destroy cannot be limited to some nodes: give them as absent instead")
	}
	c.selection, err = selectOnly(compiled, c.opts.Only)
	return err
}

// scopes asks discovery about each kind once.
func (c *call) scopes(ctx context.Context) func(schema.GroupVersionKind) (bool, error) {
	type answer struct {
		namespaced bool
		err        error
	}
	answers := map[schema.GroupVersionKind]answer{}
	return func(gvk schema.GroupVersionKind) (bool, error) {
		a, asked := answers[gvk]
		if asked {
			return a.namespaced, a.err
		}
		err := cluster.Retry(ctx, min(c.patience(), contactPatience), func() error {
			mapping, err := c.reader.Mapper().RESTMapping(gvk.GroupKind(), gvk.Version)
			a.namespaced = err == nil && mapping.Scope.Name() == meta.RESTScopeNameNamespace
			return err
		})
		switch {
		case gvk == inventory.Kind && err != nil:
			a.err = fmt.Errorf("cannot reach the cluster: %w", err)
		case meta.IsNoMatchError(err):
			a.err = model.ErrNotServed
		case apierror.KindUnavailable(gvk.GroupKind(), err):
			a.err = model.ErrUnavailable
		case err != nil:
			a.err = fmt.Errorf("asking the cluster about %s in %s: %w", gvk.Kind, gvk.GroupVersion(), err)
		}
		answers[gvk] = a
		return a.namespaced, a.err
	}
}

// patience is how long a request outside a visit is retried.
func (c *call) patience() time.Duration {
	if c.once {
		return 0
	}
	return c.opts.Timeout
}

func (c *call) retry(ctx context.Context, try func() error) error {
	failures := 0
	return cluster.Retry(ctx, c.patience(), func() error {
		err := try()
		if err != nil && apierror.Transient(err) {
			failures++
			c.events.retrying(failures, "retrying: "+err.Error())
		}
		return err
	})
}

func (c *call) checkNotEmpty() error {
	if c.destroying || c.opts.AllowEmpty || !c.graph.Empty() {
		return nil
	}
	return fmt.Errorf("%w, so applying it would prune everything: check what made its input; if it is meant to be empty, pass --allow-empty", ErrEmpty)
}

func (c *call) inventoryID() resource.ID { return inventory.ID(c.graph.Name, c.graph.Namespace) }

// newEnv returns what the tasks of one pass share, and the Reader for that pass.
func (c *call) newEnv() (*task.Env, *cluster.Reader) {
	reader, longestWait := c.view.Anew(), time.Duration(math.MaxInt64)
	if c.opts.Offline {
		longestWait = 0
	}
	setID, orphaning := c.graph.Ownership.SetID, c.once && c.destroying && c.inventory.Summary().Fate == inventory.Orphaned
	return &task.Env{
		Options: task.Options{
			Recreate: c.opts.Recreate, AllowDataLoss: c.opts.AllowDataLoss, MayLose: c.mayLose, NoPrune: c.opts.NoPrune || c.selection != nil, Destroying: c.destroying, Timeout: c.opts.Timeout,
			NoDowntime: c.opts.NoDowntime, Drain: c.opts.Drain, LongestWait: longestWait, Now: time.Now,
			RollingBack: c.opts.RollbackTo > 0, KeepData: c.opts.Undoing && c.destroying, Added: c.opts.Added, Unattended: c.opts.Undoing || c.repairing,
			CheckCreates: c.checkCreates || c.loaded != "", Reconciling: c.once, Orphaning: orphaning, InventoryOwns: teardownRunsCode(c), ConfirmOwner: c.confirmOwner,
		},
		Graph: c.graph, Inventory: c.inventory, NamespaceMissing: c.namespaceMissing,
		Data: &retain.Data{Objects: reader, SetID: setID}, Graphs: &retain.Graphs{Objects: reader, SetID: setID}, Usage: &retain.Usage{Objects: reader},
		Hooks: &hookrun.Runner{
			Graph: c.graph.Compiled, Inventory: c.inventory, Skip: c.opts.SkipHooks || orphaning, Destroying: c.destroying,
			CheckCreates: c.checkCreates || c.loaded != "", Ownership: c.graph.Ownership, Secrets: c.secrets, Warn: Warn,
			Env: hookenv.Env{SetID: setID, Attempt: c.attempt, LogTail: c.opts.LogTail},
		},
	}, reader
}
