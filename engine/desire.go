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
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// desired is a node's object, complete and in normal form.
type desired struct {
	object *unstructured.Unstructured
	// fingerprint leaves out ignored fields and the work of Mutate hooks, so
	// that following the live object never counts as a change.
	fingerprint string
	// key is the fingerprint with the work of Mutate hooks.
	key string
	// unknown tells, in a rehearsal, that object has gaps.
	unknown bool
	// unmarked tells that the build did not mark its gaps, so any field may be one.
	unmarked bool
	// built are the paths of the fields that the build set. They are found only if it is unmarked or hidden.
	built []string
	// hidden tells that those were built from a Secret.
	hidden bool
}

func newDesired(v *model.Vertex, u *unstructured.Unstructured) *desired {
	fingerprint := object.Fingerprint(without(u, v.Ignored))
	return &desired{object: u, fingerprint: fingerprint, key: fingerprint}
}

func without(u *unstructured.Unstructured, pointers []object.Pointer) *unstructured.Unstructured {
	if len(pointers) > 0 {
		u = u.DeepCopy()
	}
	for _, pointer := range pointers {
		pointer.Remove(u)
	}
	return u
}

// target is what the inventory records in place of the fingerprint.
func (d *desired) target() string { return object.Digest(d.fingerprint) }

func isStatic(v *model.Vertex) bool { return v.Build == nil && !v.RollOnChange }

// static returns the registered object as a desired one.
func (r *run) static(v *model.Vertex) *desired {
	if cached := r.statics[v.Index].Load(); cached != nil {
		return cached
	}
	made := newDesired(v, v.Desired)
	r.statics[v.Index].Store(made)
	return made
}

func (p *pass) desire(ctx context.Context, n *node, live *unstructured.Unstructured) (*desired, error) {
	if n.built == nil {
		var err error
		if n.built, err = p.build(ctx, n); err != nil {
			return nil, err
		}
	}
	if len(n.Hooks[hooks.Mutate]) == 0 || n.built.unknown || n.IsRef {
		return n.built, nil
	}
	call, err := p.call(n, hooks.Mutate, live, n.built.object)
	if err != nil {
		return nil, err
	}
	for _, hook := range n.Hooks[hooks.Mutate] {
		if result, err := hook.Run(ctx, call); err != nil {
			return nil, fmt.Errorf("%s hook: %w", hooks.Mutate, err)
		} else if result.NotYet != "" {
			return nil, cluster.Later(fmt.Errorf("%s hook: %s", hooks.Mutate, result.NotYet))
		}
	}
	mutated := *n.built
	if mutated.object, err = object.From(call.Desired); err == nil {
		err = p.normalize(n, mutated.object)
	}
	if err != nil {
		return nil, fmt.Errorf("after its %s hooks: %w", hooks.Mutate, err)
	}
	mutated.key = mutated.fingerprint + object.Fingerprint(mutated.object)
	return &mutated, nil
}

// normalize takes in an object that user code has edited.
func (p *pass) normalize(n *node, u *unstructured.Unstructured) error {
	if u.GetKind() == "" {
		u.SetGroupVersionKind(n.GVK)
	}
	if u.GetNamespace() == "" || n.ID.Namespace == "" {
		u.SetNamespace(n.ID.Namespace)
	}
	p.secrets.Learn(u)
	if object.IDOf(u) != n.ID || u.GroupVersionKind() != n.GVK {
		return errors.New("the object's apiVersion, kind, namespace and name must stay as they were registered")
	}
	return object.Normalize(u)
}

func (p *pass) build(ctx context.Context, n *node) (*desired, error) {
	if isStatic(n.Vertex) {
		return p.static(n.Vertex), nil
	}
	u, unknown := n.Desired.DeepCopy(), false
	var read reading
	if n.Build != nil {
		var err error
		u, err = n.Build(p.values(n, &read), u)
		if unknown = p.rehearsal && errors.Is(err, graph.ErrUnknown); unknown || err == nil {
			err = p.normalize(n, u)
		}
		if err != nil {
			return nil, fmt.Errorf("building the object: %w", err)
		}
	}
	// A build that went on with the known part may have copied a gap from it.
	unknown = unknown || read.partial && object.HasUnknown(u)
	unmarked := unknown && !object.HasUnknown(u)
	var built []string
	if read.secret || unmarked {
		for _, d := range object.Diff(n.Desired, u) {
			if built = append(built, d.Path.String()); read.secret {
				object.EachString(d.After, p.secrets.Add)
			}
		}
	}
	n.share(func(f *facts) { f.secret, f.unmarked = f.secret || read.secret, unmarked })
	if template := object.Template(u); n.RollOnChange && template != nil {
		digest, err := p.configDigest(ctx, u)
		if err != nil {
			return nil, err
		}
		object.Set(template, digest, "metadata", "annotations", object.ConfigAnnotation)
		unknown = unknown || object.IsUnknown(digest)
	}
	want := newDesired(n.Vertex, u)
	want.unknown, want.unmarked, want.built, want.hidden = unknown, unmarked, built, read.secret
	return want, nil
}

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
