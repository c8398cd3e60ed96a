package engine

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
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
