package history

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// Graph returns the graph that a revision holds, with no hook but its Helm delete hooks. It fails if the revision is not sound.
func (r *Revision) Graph(name, namespace string) (*model.Graph, error) {
	g := &model.Graph{Name: name, Namespace: namespace, Derived: &redact.Redactor{}, Nodes: make([]*model.Node, len(r.Nodes))}
	g.Derived.Restore(r.Sensitive)
	for i := range g.Nodes {
		g.Nodes[i] = &model.Node{Graph: g}
	}
	for i, stored := range r.Nodes {
		if err := stored.fill(g.Nodes[i]); err != nil {
			return nil, fmt.Errorf("revision %d is damaged: node %d: %w", r.Number, i, err)
		}
	}
	return g, nil
}

func (s Node) fill(n *model.Node) (err error) {
	named := func(places []int) (nodes []*model.Node) {
		for _, place := range places {
			if place < 0 || place >= len(n.Graph.Nodes) {
				err = errors.New("it names a node that the revision lacks")
				return nil
			}
			nodes = append(nodes, n.Graph.Nodes[place])
		}
		return nodes
	}
	*n = model.Node{
		Graph: n.Graph, Name: s.Name, NoObject: s.Object == nil, IsRef: s.IsRef, Groups: named(s.Groups), DependsOn: named(s.DependsOn), Follows: named(s.Follows),
		State: s.State, Handover: s.Handover, RecreateOnChange: s.RecreateOnChange, Ignore: s.Ignore, IgnoreManagers: s.IgnoreManagers, Timeout: s.Timeout, Drain: s.Drain,
		Keep: s.Keep, Adopt: s.Adopt, AllowDataLoss: s.AllowDataLoss, AllowDowntime: s.AllowDowntime, NoWait: s.NoWait,
		Readiness: model.Readiness{ReadyCondition: s.ReadyWhen, FailCondition: s.FailWhen},
		Stored:    &model.Stored{State: s.State, DeleteHooks: s.DeleteHooks, FromChart: s.FromChart, FromSecret: s.FromSecret, SecretPaths: s.SecretPaths},
	}
	if s.Object != nil {
		n.Object, n.Like = s.Object, &unstructured.Unstructured{}
	}
	if s.Unbuilt {
		n.Stored.Untouched, n.Stored.Reason = true, "left as it is, because the revision does not hold it"
	}
	if s.Hooks != nil {
		n.HookSet = s.Hooks.set()
	}
	if err == nil {
		n.ReadyWhen, err = compile(s.ReadyWhen)
	}
	if err == nil {
		n.FailWhen, err = compile(s.FailWhen)
	}
	return err
}

func compile(condition *model.Condition) (func(*unstructured.Unstructured) (bool, error), error) {
	if condition == nil || model.CompileCondition == nil {
		return nil, nil
	}
	return model.CompileCondition(*condition)
}

func (h *Hooks) set() *model.HookSet {
	set := &model.HookSet{Digest: h.Digest, Install: new(false), RollbackHooks: h.RollbackHooks}
	set.PreDelete, set.PostDelete = slices.Clone(h.PreDelete), slices.Clone(h.PostDelete)
	versions := h.Versions
	for _, manifests := range [][]model.Manifest{set.PreDelete, set.PostDelete} {
		for i := 0; i < len(manifests) && len(versions) > 0; i++ {
			manifests[i].Lasting, versions = versions[0], versions[1:]
		}
	}
	return set
}

// ForRollback changes the graph of revision number into one that goes back to it. madeIn tells in which revision a member was last made anew.
func ForRollback(g *model.Graph, number int, madeIn func(resource.ID) int) error {
	// If a later run has created such an object again, the prune decides on it as on any that was added.
	Remove(g, func(n *model.Node) bool { return !n.NoObject && n.State == resource.Absent })
	for _, n := range g.Nodes {
		if n.HookSet != nil {
			if err := addRollbackHooks(n); err != nil {
				return fmt.Errorf("revision %d is damaged: %w", number, err)
			}
		}
		if n.NoObject || n.State == resource.Exists || n.Stored.Untouched {
			continue
		}
		switch id := object.IDOf(n.Object); {
		case id.GroupKind() == object.Job:
			n.Stored.HasRun = true
		case n.State == resource.CreateOnly:
			n.Stored.Reason = "a rollback leaves create-only objects as they are"
		case id.GroupKind() == object.CRD || id.GroupKind() == object.Claim:
			n.Stored.Reason = "a rollback leaves CRDs and PVCs as they are"
			n.State, n.RecreateOnChange, n.Handover = resource.CreateOnly, false, ""
		case madeIn(id) > number:
			n.Stored.MayRecreate = true
		}
	}
	return nil
}

// Remove takes the chosen nodes out of the graph of a revision, with the edges that lead to them.
func Remove(g *model.Graph, chosen func(*model.Node) bool) {
	removed := map[*model.Node]bool{}
	for _, n := range g.Nodes {
		removed[n] = chosen(n)
	}
	isRemoved := func(n *model.Node) bool { return removed[n] }
	g.Nodes = slices.DeleteFunc(g.Nodes, isRemoved)
	for _, n := range g.Nodes {
		n.DependsOn, n.Follows = slices.DeleteFunc(n.DependsOn, isRemoved), slices.DeleteFunc(n.Follows, isRemoved)
	}
}

func addRollbackHooks(group *model.Node) error {
	group.Hooks = map[hooks.Point][]hooks.Hook{}
	for point, manifests := range map[hooks.Point][]model.Manifest{hooks.BeforeChange: group.HookSet.PreRollback, hooks.AfterChange: group.HookSet.PostRollback} {
		for _, m := range manifests {
			hook, err := m.Hook()
			if err != nil {
				return err
			}
			group.Hooks[point] = append(group.Hooks[point], hook)
		}
	}
	return nil
}
