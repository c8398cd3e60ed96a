package engine

import (
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// propagation is how long after a write the API server's own caches, of schemas
// and of rights, may still refuse what that write allows.
const propagation = 10 * time.Second

// uncheckable says why a rehearsal cannot even try a dry run of the node, or "".
func (p *pass) uncheckable(n *node, want *desired) string {
	if !p.rehearsal {
		return ""
	}
	home := p.byID[object.Ref(object.Namespace, "", n.ID.Namespace)]
	switch {
	case want.unknown:
		return "it has values that are known after apply"
	case n.Unserved:
		return "its kind is not served yet"
	case home != nil && home.facts().planned == Create:
		return "its namespace does not exist yet"
	}
	return ""
}

// excuse sorts the failure of a dry run. In a rehearsal, one that the run
// itself may mend leaves the write to be checked just before it is made.
func (p *pass) excuse(n *node, d decision, verb string, err error) (decision, error) {
	switch {
	case err == nil:
		return d, nil
	case !p.rehearsal:
	case cluster.WebhookDown(err):
		d.unchecked = "a webhook did not answer: " + err.Error()
		return d, nil
	case !cluster.Transient(err):
		if needed := p.prerequisite(n, err, func(f facts) bool { return f.planned.writes() || !f.settled() }); needed != nil {
			d.unchecked = fmt.Sprintf("it needs %s, which this run changes first", needed.Label())
			return d, nil
		}
	}
	return d, p.refusal(n, verb, err)
}

// refusal describes a failed write, and makes it transient while it may only be early.
func (p *pass) refusal(n *node, verb string, err error) error {
	if cluster.Transient(err) || aborts(err) {
		return fmt.Errorf("%s: %w", verb, err)
	}
	if meta.IsNoMatchError(err) {
		return cluster.Later(fmt.Errorf("its kind is not served yet: %w", err))
	}
	described := fmt.Errorf("the server refuses to %s it: %w", verb, err)
	if !p.rehearsal && p.prerequisite(n, err, func(f facts) bool { return time.Since(f.written) < propagation }) != nil {
		return cluster.Later(described)
	}
	return described
}

// prerequisite returns a dependency that is pending, and whose change could end the refusal err.
func (p *pass) prerequisite(n *node, err error, pending func(facts) bool) *node {
	if n.leaving {
		return nil
	}
	for _, e := range n.Edges {
		for _, v := range append([]*model.Vertex{e.To}, e.To.Members...) {
			// Validation looks at the object alone, so only a new schema can change its mind.
			kind := v.ID.GroupKind()
			matters := v == n.Definition || len(cluster.Causes(err)) == 0 && !v.IsGroup && kind != object.ConfigMap && kind != object.Secret &&
				(apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || !e.Inferred)
			if matters && pending(p.nodes[v.Index].facts()) {
				return p.nodes[v.Index]
			}
		}
	}
	return nil
}

// holdBack marks the nodes that may not change because the rehearsal refused others.
//
// Under Reconcile those are the ones connected to a refused node. Under Apply
// it is all, and the pass is made only to finish handovers, which nothing blocks.
func (p *pass) holdBack(rehearsed *round) {
	links := p.links()
	for _, refused := range rehearsed.nodes() {
		if f := refused.facts(); f.settled() || refused.barrier {
			continue
		}
		var reach []*node
		if p.driver == applying {
			reach = p.nodes
		} else if !refused.leaving {
			reach = []*node{p.nodes[refused.at]}
		}
		for reach = slices.Clone(reach); len(reach) > 0; reach = reach[1:] {
			if n := reach[0]; n.heldBackBy == nil {
				n.heldBackBy, reach = refused, append(reach, links[n.at]...)
			}
		}
	}
	for _, n := range p.nodes {
		if n.heldBackBy != nil && p.inHandover(n) {
			n.heldBackBy = nil
		}
	}
}

// links joins nodes by their edges, and Services to the workloads that they
// select, both ways. Sharing a namespace or a kind connects nothing.
func (p *pass) links() [][]*node {
	links := make([][]*node, len(p.nodes))
	for _, n := range p.nodes {
		var others []*model.Vertex
		for _, e := range n.Edges {
			if kind := e.To.ID.GroupKind(); e.Inferred && (kind == object.Namespace || kind == object.CRD) {
				links[e.To.Index] = append(links[e.To.Index], n)
			} else {
				others = append(others, e.To)
			}
		}
		if n.is(object.Service) {
			others = append(others, p.backers(n.ID.Namespace, object.ServiceSelector(n.Desired))...)
		}
		for _, v := range others {
			links[n.at], links[v.Index] = append(links[n.at], p.nodes[v.Index]), append(links[v.Index], n)
		}
	}
	return links
}

// inHandover tells whether the node has a handover under way, or is a Service that one needs switched.
func (p *pass) inHandover(n *node) bool {
	candidates := []*model.Vertex{n.Vertex}
	if n.is(object.Service) {
		candidates = append(candidates, p.backers(n.ID.Namespace, object.ServiceSelector(n.Desired))...)
	}
	return slices.ContainsFunc(candidates, func(v *model.Vertex) bool {
		member, _ := p.inventory.Member(v.ID)
		return member.Handover != nil
	})
}

func (n *node) refused() bool { return n.rehearsed != nil && !n.rehearsed.facts().settled() }

// checkRefusal repeats what the rehearsal found wrong with the node. Its
// dependents go on: their changes are held back, and their drift is repaired.
func (p *pass) checkRefusal(n *node) (progress, error) {
	if !n.refused() {
		return progress{}, nil
	}
	f := n.rehearsed.facts()
	n.share(func(now *facts) { now.live = f.live })
	if f.err == nil {
		return progress{release: walk.Ready}, n.rehearsed.retrying
	}
	return progress{phase: Failed, release: walk.Ready}, f.err
}

// checkHeldBack stops a write that has to wait for a refused node.
func (p *pass) checkHeldBack(n *node, changed bool) progress {
	if n.heldBackBy == nil || !changed && p.driver == reconciling {
		return progress{}
	}
	return progress{phase: Skipped, message: "held back because of " + n.heldBackBy.Label(), release: walk.Ready}
}
