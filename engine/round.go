package engine

import (
	"context"
	"slices"
	"time"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/resource"
)

// saveTimeout bounds the last write of the inventory in a run that was cancelled.
const saveTimeout = 5 * time.Second

// round is a pass over the graph and one over what has left it. A run makes a
// rehearsed round, and then, unless it only plans, a real one.
type round struct{ main, prune *pass }

func (o *round) nodes() []*node { return slices.Concat(o.main.nodes, o.prune.nodes) }

func (o *round) complete() bool { return o.main.complete() && o.prune.complete() }

func (o *round) failures() []error { return append(o.main.failures(), o.prune.failures()...) }

// each visits the nodes that are shown, in order.
func (o *round) each(visit func(p *pass, n *node)) {
	for _, p := range []*pass{o.main, o.prune} {
		for _, n := range p.nodes {
			if p.shown(n) && (n.leaving || o.prune.byID[n.ID] == nil) {
				visit(p, n)
			}
		}
	}
}

func (r *run) mainPass(rehearsed *round) *pass {
	p := &pass{run: r, rehearsal: rehearsed == nil, byID: make(map[resource.ID]*node, len(r.graph.ByID))}
	if r.destroying {
		return p
	}
	for i, v := range r.graph.Vertices {
		n := r.newNode(v, i)
		if rehearsed != nil {
			n.rehearsed = rehearsed.main.nodes[i]
		}
		if !v.IsGroup {
			p.byID[v.ID] = n
		}
		p.nodes, p.edges = append(p.nodes, n), append(p.edges, r.edgesOf(v, p.rehearsal))
	}
	return p
}

func (r *run) edgesOf(v *model.Vertex, rehearsal bool) []walk.Edge {
	if r.selected != nil && !r.selected[v.Index] {
		return nil
	}
	// Nothing blocks a handover: its dependencies were ready when this same change began.
	if member, _ := r.inventory.Member(v.ID); member.Handover != nil && !rehearsal && isStatic(v) && v.When == nil && member.Handover.Target == r.static(v).target() {
		return nil
	}
	edges := make([]walk.Edge, len(v.Edges))
	for i, e := range v.Edges {
		if edges[i] = (walk.Edge{To: e.To.Index, Needs: walk.Ready}); e.Inferred {
			edges[i].Needs = walk.Present
		}
	}
	return edges
}

// rehearse reads the cluster and takes every step short of acting.
func (r *run) rehearse(ctx context.Context) (*round, error) {
	if err := r.load(ctx); err != nil {
		return nil, err
	}
	o := &round{main: r.mainPass(nil)}
	if err := o.main.recoverMembers(ctx); err != nil {
		return nil, err
	}
	err := o.main.walk(ctx)
	if o.prune = r.prunePass(o.main); err == nil {
		err = o.prune.walk(ctx)
	}
	if err == nil && !r.destroying {
		err = o.warnOfLostTraffic(ctx)
	}
	return o, err
}

// enlist writes, in one go, the entries of all the objects that the run is about to write.
func (r *run) enlist(rehearsed *round) {
	p := rehearsed.main
	for _, n := range p.nodes {
		if f := n.facts(); p.shown(n) && f.settled() && !n.IsGroup && !f.left && !n.conditionUnknown && n.state != resource.Absent &&
			(n.decision.action.writes() || n.decision.live != nil && p.owns(n, n.decision.live)) {
			p.enlist(n, n.decision.live, n.decision.action == Create)
		}
	}
	if !r.destroying {
		r.inventory.EditSummary(func(s *inventory.Summary) { s.Owner, s.Destroyed = r.graph.OwnerName(), false })
	}
}

// shed frees the objects that a rehearsal foresaw. The real pass builds its own.
func (p *pass) shed() {
	for _, n := range p.nodes {
		if n.decision.body, n.decision.after = nil, nil; n.facts().settled() {
			n.share(func(f *facts) { f.live = nil })
		}
	}
}

// perform makes the real round. Its error is about the whole run; the nodes hold their own.
func (r *run) perform(ctx context.Context, rehearsed *round) (o *round, err error) {
	o = &round{main: r.mainPass(rehearsed)}
	r.writable = true
	refused := !rehearsed.complete()
	if refused {
		o.main.holdBack(rehearsed)
	}
	if !refused || r.driver == reconciling {
		r.enlist(rehearsed)
	}
	rehearsed.main.shed()
	if home := o.main.byID[r.homeID()]; home != nil && r.homeMade {
		home.shared.Action = Create
	}
	if err = r.retry(ctx, func() error { return r.flush(ctx) }); err == nil {
		err = o.main.walk(ctx)
	}
	o.prune = r.prunePass(o.main)
	for id, n := range o.prune.byID {
		if foreseen := rehearsed.prune.byID[id]; foreseen != nil {
			n.shared.Warnings = slices.Clone(foreseen.facts().Warnings)
		}
	}
	if err == nil && o.main.complete() && (!refused || r.driver == reconciling) {
		err = o.prune.walk(ctx)
	}
	if aborts(err) {
		return o, err
	}
	if saveErr := r.conclude(ctx, o, err == nil && o.complete() && !refused); err == nil {
		err = saveErr
	}
	return o, err
}

// conclude stores what the round has learnt, also if it was cancelled.
func (r *run) conclude(ctx context.Context, o *round, complete bool) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
		defer cancel()
	}
	o.main.closeChanges(complete)
	if complete && r.selected == nil && r.opts.Revision != "" && !r.destroying {
		r.inventory.EditSummary(func(s *inventory.Summary) { s.Revision = r.opts.Revision })
	}
	return r.retry(ctx, func() error {
		if complete && r.destroying {
			if err := r.dissolve(ctx); err != nil {
				return err
			}
		}
		return r.flush(ctx)
	})
}
