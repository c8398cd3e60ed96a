package task

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// NewPrune gathers what the rules on what stays need to know, once the graph's own nodes have been visited.
func NewPrune(env *Env, r *cluster.Reader, peers Peers, leaving []*model.Vertex) *retain.Prune {
	prune := &retain.Prune{
		Graph: env.Compiled, SetID: env.Ownership.SetID, Destroying: env.Destroying, Uninstalling: env.uninstalls(), RollingBack: env.RollingBack, Added: env.Added, SkipHooks: env.Hooks.Skip, Orphaning: env.Orphaning, MayLose: env.mayLose,
		Objects: r, Data: env.Data, Graphs: env.Graphs, Usage: env.Usage, Leaving: map[resource.ID]retain.Candidate{}, Workloads: workloadsOf(env, peers),
		TakenBy: func(c retain.Candidate) string {
			if c.Member.IsStillHelms(c.Live) {
				return ""
			}
			return env.Ownership.TakenBy(c.Live, c.Member.Inherited)
		},
		Read: func(ctx context.Context, v *model.Vertex) (*unstructured.Unstructured, error) {
			return findAnyVersion(ctx, r, v)
		},
	}
	var wanted []Snapshot
	for s := range peers.All() {
		if s.NoObject {
			continue
		}
		if s.State != resource.Absent && !s.Decision.Excluded {
			prune.Wanted, wanted = append(prune.Wanted, s.ID), append(wanted, s)
		}
		// What the plan has kept for a workload stays, even if the workload has turned out ready.
		if s.keepsOldPods() || peers.Planned(s.Vertex).keepsOldPods() {
			prune.Unready = append(prune.Unready, s.Vertex)
		}
	}
	for _, v := range leaving {
		member, _ := env.Inventory.Member(v.ID)
		prune.Leaving[v.ID] = retain.Candidate{Vertex: v, Member: member}
	}
	var mu sync.Mutex
	var owners map[types.UID]resource.ID
	prune.KeptByOwner = func(ctx context.Context) (_ map[types.UID]resource.ID, err error) {
		mu.Lock()
		defer mu.Unlock()
		if owners == nil {
			owners, err = keptByOwner(ctx, r, wanted, leaving)
		}
		return owners, err
	}
	return prune
}

// keptByOwner maps an owner's UID to a wanted or kept object that garbage collection would delete with it.
func keptByOwner(ctx context.Context, r *cluster.Reader, wanted []Snapshot, leaving []*model.Vertex) (map[types.UID]resource.ID, error) {
	owners := map[types.UID]resource.ID{}
	note := func(id resource.ID, live *unstructured.Unstructured) {
		for _, ref := range live.GetOwnerReferences() {
			owners[ref.UID] = id
		}
	}
	for _, s := range wanted {
		if s.Live != nil {
			note(s.ID, s.Live)
		}
	}
	for _, v := range leaving {
		live := r.View.Peek(v.ID)
		if live == nil {
			var err error
			if live, err = findAnyVersion(ctx, r, v); err != nil && !r.LeavesUnknown(err) {
				return nil, fmt.Errorf("reading %s, which it may own: %w", v.ID, err)
			}
		}
		if live != nil && (v.Keep || v.State == resource.Exists || object.MarkedToKeep(live) != "") {
			note(v.ID, live)
		}
	}
	return owners, nil
}

// workloadsOf tells how the run leaves the graph's own workloads. While the plan is made that is
// foreseen. Once they have been visited for real, the pods in the cluster speak for themselves.
func workloadsOf(env *Env, peers Peers) retain.Workloads {
	w := retain.Workloads{
		Users: map[resource.ID]resource.ID{}, Detached: map[string]resource.ID{},
		Rewritten: map[resource.ID]bool{}, Restarted: map[resource.ID]bool{}, Absent: map[resource.ID]bool{},
	}
	for _, m := range env.Inventory.Matching(func(m inventory.Member) bool { return m.Handover != nil }) {
		w.Detached[handover.Mark(env.Ownership.SetID, m.ID)] = m.ID
	}
	for s := range peers.All() {
		d := s.Decision
		if s.State == resource.Absent {
			w.Absent[s.ID] = d.Action == stage.Delete || s.Live == nil
			continue
		}
		if s.NoObject || d.Excluded || object.Template(s.Live) == nil {
			continue
		}
		rolls := s.Rolling && !s.Is(object.ReplicaSet)
		w.Rewritten[s.ID] = s.Pending
		w.Restarted[s.ID] = (rolls || d.Handover != nil) && !s.keepsOldPods()
		if object.Finished(s.Live) {
			continue
		}
		for _, id := range object.References(s.Live) {
			w.Users[id] = s.ID
		}
	}
	return w
}
