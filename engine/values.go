package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// reading is what a node has met among the objects of its dependencies.
type reading struct{ secret, partial bool }

// values gives n the objects of its dependencies.
func (p *pass) values(n *node, read *reading) model.Values {
	return func(dependency *model.Node, into client.Object) error {
		v := p.graph.ByNode[dependency]
		switch {
		case v == nil || v.IsGroup:
			return errors.New("values come from a node of the same graph that has an object")
		case v.Index < 0:
			return fmt.Errorf("%s has left the graph, so it has no values", v.Label())
		case !slices.ContainsFunc(n.Edges, func(e model.Edge) bool {
			return !e.Inferred && (e.To == v || slices.Contains(v.Within, e.To))
		}):
			return fmt.Errorf("the node reads %s without depending on it", v.Label())
		}
		if err := p.graph.CheckType(into, v.GVK); err != nil {
			return fmt.Errorf("reading %s: %w", v.Label(), err)
		}
		from := p.nodes[v.Index].facts()
		read.secret = read.secret || from.secret
		switch {
		case from.left:
			return fmt.Errorf("%s has left the graph, so it has no values", v.Label())
		case p.rehearsal && (from.unknown || !from.settled()):
			// A gap need not fit its field's type, and then nothing is known.
			if read.partial = true; from.live == nil || from.unmarked || object.Into(from.live, into) != nil {
				_ = object.Into(cluster.Stub(v.GVK, v.ID.Namespace, v.ID.Name), into)
			}
			return fmt.Errorf("the values of %s are %w", v.Label(), graph.ErrUnknown)
		case from.live == nil:
			return fmt.Errorf("%s has no live object, so it has no values", v.Label())
		}
		return object.Into(from.live, into)
	}
}

// configDigest digests the ConfigMaps and Secrets that a workload's pods use.
// Clusters store the result in pod templates, so a new method would restart pods.
func (p *pass) configDigest(ctx context.Context, workload *unstructured.Unstructured) (string, error) {
	var parts []string
	for _, id := range object.Uses(workload) {
		if kind := id.GroupKind(); kind != object.ConfigMap && kind != object.Secret {
			continue
		}
		config, known, err := p.config(ctx, id)
		if err != nil || !known {
			return resource.Unknown, err
		}
		content := &unstructured.Unstructured{Object: map[string]any{"data": object.Strings(config, "data"), "binaryData": object.Strings(config, "binaryData")}}
		parts = append(parts, id.Kind, id.Name, object.Fingerprint(content))
		if config != nil && id.Kind == object.Secret.Kind {
			// Whoever can read only the workload must not be able to test guesses at the Secret.
			parts = append(parts, string(config.GetUID()))
		}
	}
	return object.Digest(parts...), nil
}

func (p *pass) config(ctx context.Context, id resource.ID) (config *unstructured.Unstructured, known bool, err error) {
	if n := p.byID[id]; n != nil && p.rehearsal && n.facts().planned.writes() {
		// The rehearsal has stepped it already, since the workload has an edge to it.
		f := n.facts()
		return f.live, f.live != nil && !f.gaps && (f.planned == Update || n.is(object.ConfigMap)), nil
	}
	seen, err := p.view.Get(ctx, cluster.V1(id.GroupKind()), id)
	if err != nil {
		return nil, false, fmt.Errorf("reading %s, which it rolls on: %w", id, err)
	}
	return seen.Object, true, nil
}
