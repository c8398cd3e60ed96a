package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/redact"
)

// namedPending is how many unfinished nodes the error of a cancelled run names.
const namedPending = 5

// result reports a run's last round, which is nil if it had none. err is about the whole run.
func (r *run) result(ctx context.Context, o *round, err error) (*Result, error) {
	result := &Result{Nodes: []NodeResult{}, Destroying: r.destroying, graph: r.graph, live: map[*model.Node]*unstructured.Unstructured{}}
	if o == nil {
		return result, r.secrets.Error(err)
	}
	var pending []string
	o.each(func(p *pass, n *node) {
		f := n.facts()
		if p.rehearsal && f.err == nil {
			// Nothing of a rehearsal has happened.
			f.NodeResult, f.live = NodeResult{Node: f.Node, Object: f.Object, Action: None, Phase: Pending}, nil
		}
		if n.rehearsed != nil {
			f.Warnings = slices.Concat(n.rehearsed.facts().Warnings, f.Warnings)
			slices.Sort(f.Warnings)
		}
		f.Node, f.Message, f.Warnings = redact.Printable(f.Node), r.secrets.Text(f.Message), r.texts(slices.Compact(f.Warnings))
		result.Nodes, result.live[n.Node] = append(result.Nodes, f.NodeResult), f.live
		if !f.finished() {
			pending = append(pending, f.Node)
		}
	})
	result.CriticalPath = o.main.criticalPath()
	result.Done = err == nil && o.complete()
	errs := o.failures()
	if ctx.Err() != nil && err != nil {
		if len(pending) > namedPending {
			pending = append(pending[:namedPending], fmt.Sprintf("and %d more", len(pending)-namedPending))
		}
		err = fmt.Errorf("stopped (%w); pending: %s", ctx.Err(), cmp.Or(strings.Join(pending, ", "), "nothing"))
	}
	if err != nil && !errors.Is(err, errRefused) {
		errs = append(errs, err)
	}
	return result, r.secrets.Error(model.Problems(errs...))
}

// criticalPath follows, back from the node that finished last, the dependency that let each one start.
func (p *pass) criticalPath() (path []string) {
	if p.rehearsal {
		return nil
	}
	var last *node
	for _, n := range p.nodes {
		if last == nil || n.facts().Finished.After(last.facts().Finished) {
			last = n
		}
	}
	for last != nil {
		if p.shown(last) {
			path = append(path, redact.Printable(last.Label()))
		}
		edges := p.edges[last.at]
		last = nil
		var newest time.Time
		for _, e := range edges {
			if at := p.nodes[e.To].facts().released[e.Needs]; at.After(newest) {
				last, newest = p.nodes[e.To], at
			}
		}
	}
	slices.Reverse(path)
	return path
}
