package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/hookrun"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/engine/internal/preflight"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Propagation is how long after a write the API server's own caches, of schemas
// and of RBAC, may still refuse what that write allows.
const Propagation = 10 * time.Second

// visit is one call of Plan, and the stages that it yields. Those share it when they run.
type visit struct {
	Decision
	env    *Env
	node   *Node
	reader *cluster.Reader
	peers  Peers
	// member is the object's inventory entry when the visit began, if it is listed.
	member inventory.Member
	listed bool
	// current is the object as observed, and from its write on as written.
	current *unstructured.Unstructured
	// obstacle is why the stages could not run now, although a plan can show them.
	obstacle error
}

func newVisit(env *Env, n *Node, r *cluster.Reader, peers Peers) *visit {
	v := &visit{env: env, node: n, reader: r, peers: peers}
	v.member, v.listed = env.Inventory.Member(n.ID)
	v.Action, v.wasFromSecret = stage.None, v.member.FromSecret
	if record := v.member.Handover; record != nil {
		v.Handover = &Handover{Kind: record.Kind}
	}
	return v
}

// planned returns what Plan returns.
func (v *visit) planned(stages []stage.Stage, err error) (Decision, []stage.Stage, error) {
	if v.obstacle != nil {
		stages = append([]stage.Stage{stage.Fail(v.obstacle)}, stages...)
	}
	return v.Decision, stages, err
}

// see takes in the object as it is now.
func (v *visit) see(live *unstructured.Unstructured) {
	v.current = live
	v.node.Publish(func(s *Snapshot) { s.Live, s.Want = live, v.Want })
}

func (v *visit) now() *unstructured.Unstructured { return v.current }

func (v *visit) owns(live *unstructured.Unstructured) bool {
	return v.env.Ownership.Owns(live, v.listed)
}

func (v *visit) mayAdopt(live *unstructured.Unstructured) error {
	if namespace := v.namespace(); namespace != nil && v.node.Managed() && ownership.CameWithNamespace(live) {
		member, listed := v.env.Inventory.Member(namespace.ID)
		if listed && !member.Adopted || v.peers.Planned(namespace).Decision.Action == stage.Create {
			return nil
		}
	}
	warning, err := v.env.Ownership.MayAdopt(v.node.Vertex, live)
	v.node.Warn(warning)
	return err
}

// namespace returns the graph's node for the object's Namespace, or nil.
func (v *visit) namespace() *model.Vertex {
	return v.env.ByID[object.Ref(object.Namespace, "", v.node.ID.Namespace)]
}

// inputs are what the node's Build and When functions may read.
func (v *visit) inputs(ctx context.Context) desired.Inputs {
	dependency := func(other *model.Vertex) desired.Dependency {
		s := v.peers.Now(other)
		found := desired.Dependency{Live: s.Live, Outputs: s.Outputs, Unknown: s.Unknown, Excluded: s.Decision.Excluded, Secret: s.Is(object.Secret)}
		if s.Want != nil {
			found.Secret = found.Secret || s.Want.FromSecret
			if s.Want.UnknownAnywhere {
				found.Live = nil
			}
		}
		return found
	}
	config := func(id resource.ID) (*unstructured.Unstructured, bool, error) {
		if other := v.env.ByID[id]; other != nil {
			// The plan has visited that node already, since the workload has an edge to it.
			if s := v.peers.Now(other); s.Pending && s.Decision.Action.Writes() {
				// A Secret's digest covers its UID, which a new Secret does not have yet.
				hasUID := s.Decision.Action == stage.Update || s.Is(object.ConfigMap)
				return s.Live, hasUID && !s.Decision.Unknown && s.Want != nil && !s.Want.Unknown && !object.HasUnknown(s.Live), nil
			}
		}
		seen, err := v.reader.View.Get(ctx, cluster.V1(id.GroupKind()), id)
		if v.reader.LeavesUnknown(err) {
			return nil, false, nil
		}
		return seen.Object, true, err
	}
	return desired.Inputs{Graph: v.env.Compiled, Dependency: dependency, Config: config, Secrets: v.env.Secrets}
}

// neighbour returns the graph's version of an object that another one names, or else the cluster's, or nil.
func (v *visit) neighbour(ctx context.Context, id resource.ID) (*unstructured.Unstructured, error) {
	if other := v.env.ByID[id]; other != nil && !other.IsRef {
		return other.Desired, nil
	}
	return v.reader.View.Confirmed(ctx, cluster.V1(id.GroupKind()), id)
}

// refusal describes a failed write, and makes it transient while it may only be early.
func (v *visit) refusal(verb string, err error) error {
	described := preflight.Refusal(v.node.Vertex, verb, err, func(other *model.Vertex) bool {
		return time.Since(v.peers.Now(other).Written) < Propagation
	})
	if apierror.Refused(described) && v.awaitsBlocker(err) {
		return apierror.Later(described)
	}
	return described
}

// checked sorts the outcome of a dry run. A failure that the run itself may mend leaves the write unchecked.
func (v *visit) checked(verb string, err error) (unchecked string, refusal error) {
	if err == nil {
		return "", nil
	}
	pending := func(other *model.Vertex) bool { return v.peers.Now(other).Pending }
	unchecked = preflight.Unchecked(v.node.Vertex, err, pending)
	if unchecked == "" {
		refusal = v.refusal(verb, err)
	}
	blockers := Blockers(v.env, v.reader, v.node.ID, err)
	if len(blockers) == 0 || !v.node.Snapshot().Pending || refusal != nil && apierror.Transient(refusal) {
		return unchecked, refusal
	}
	// Whether they change is known once every node has its plan.
	v.node.Publish(func(s *Snapshot) { s.Blockers, s.Refused = blockers, refusal })
	return unchecked, nil
}

// change is the decision as hooks see it.
func (v *visit) change() hookrun.Change {
	c := hookrun.Change{Vertex: v.node.Vertex, Live: v.Live, Want: v.Want.Content(), Action: stage.None}
	if len(c.Hooks) == 0 {
		return c
	}
	c.Target = string(stage.Delete)
	if v.Want != nil {
		c.Target = v.Want.Target()
	}
	if v.Action.Writes() && !v.Resumed {
		c.Action, c.Changed, c.Install = v.Action, v.Changed, v.Action == stage.Create
	}
	if v.insteadOfRollout != "" {
		c.Action = stage.Update
	}
	return c
}

// askShould lets the Should hooks veto the decision.
func (v *visit) askShould(ctx context.Context) error {
	veto, undecided, err := v.env.Hooks.Should(ctx, v.reader, v.change())
	if veto != "" {
		v.veto(veto)
	}
	for _, warning := range undecided {
		v.node.Warn(warning.Error())
		v.obstacle = cmp.Or(v.obstacle, warning)
	}
	return err
}

// veto calls off the decision's action.
func (v *visit) veto(reason string) {
	v.Decision = Decision{Action: stage.None, Reason: reason, Want: v.Want, Live: v.Live, Vetoed: true, NeedsScene: v.NeedsScene, detached: v.detached}
	v.obstacle = nil
	if record := v.member.Handover; record != nil {
		v.Handover = &Handover{Kind: record.Kind}
	}
}

// writeEffects are the effects of creating or changing the node's own object.
func (v *visit) writeEffects() []cluster.Effect {
	if v.node.Is(object.Service) {
		return []cluster.Effect{{Kind: cluster.Route, Object: v.node.ID}}
	}
	var effects []cluster.Effect
	for _, id := range v.takes {
		effects = append(effects, cluster.Effect{Kind: cluster.Delete, Object: id})
	}
	return effects
}

// cleanUp returns the stages that end a handover, unpin Services, and drop its record.
func (v *visit) cleanUp(record inventory.Handover, pinned ...resource.ID) []stage.Stage {
	h := v.handover(record)
	return []stage.Stage{h.CleanUp(), handover.Router{Of: h}.Unpin(pinned), stage.Do(func() {
		v.env.Inventory.Handovers().End(v.node.ID)
		v.pause().End()
	})}
}

func (v *visit) handover(record inventory.Handover) *handover.Handover {
	return handover.New(v.reader, v.env.Ownership.SetID, v.node.ID, record)
}

func terminating(live *unstructured.Unstructured) string {
	if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
		return fmt.Sprintf("being deleted, and held by the finalizers %q", finalizers)
	}
	return "being deleted"
}

// Enlist brings a node's inventory entry up to date. It comes before the object is written.
// live is the object, or nil if it is about to be created.
func Enlist(env *Env, n *Settings, want *desired.Object, live *unstructured.Unstructured) {
	recorded, listed := env.Inventory.Member(n.ID)
	foreign := live != nil && !env.Ownership.Owns(live, listed)
	if n.State == resource.Exists || n.State == resource.CreateOnly && foreign {
		env.Inventory.Drop(n.ID)
		return
	}
	rank := n.Rank
	if n.Stored != nil && len(env.Inventory.Summary().Steps) > 0 {
		rank = max(rank, recorded.Rank) // A revision has no steps, and what reads one still has to go before it.
	}
	env.Inventory.Enlist(inventory.Member{
		ID: n.ID, Version: n.GVK.Version, Node: n.Name, Rank: rank,
		Keep: n.Keep, AllowDataLoss: n.AllowDataLoss, CreateOnly: n.State == resource.CreateOnly || n.HoldsPassword(), DeleteHooks: n.HasDeleteHooks() || n.Stored != nil && n.Stored.DeleteHooks,
		Adopted: live != nil && (foreign || !listed), AllowDowntime: n.AllowDowntime, Drain: n.Vertex.Drain, FromSecret: want != nil && want.FromSecret, Claims: env.claimsBySecret[n.ID],
		Random: n.Is(object.Secret) && slices.ContainsFunc(n.Generated, isData),
	})
}
