package build

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec/internal/expr"
	"github.com/stateengine/stateengine/graph/spec/internal/manifest"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// member is one object on its way into the graph.
type member struct {
	// Object is what is known of it before a run.
	manifest.Object
	recipe
	marks manifest.Marks

	// placed tells that the object's namespace is its node's.
	placed bool
	// generated and fresh are as in model.Node.
	generated, fresh []object.Pointer

	isRef, off                      bool
	state                           resource.State
	handover                        resource.Handover
	keep, adopt, allowDataLoss      bool
	noWait, rollOnChange            bool
	recreateOnChange, allowDowntime bool
	// drain is nil for the run's default.
	drain        *time.Duration
	options      []graph.Option
	dependencies []expr.Reference
	// readyWhen and failWhen are the stored forms of two of the options.
	readyWhen, failWhen *model.Condition
	// conditions are those that read nodes.
	conditions []*expr.Template

	node *graph.Node
}

// takeAnnotatedSettings lets the object's annotations replace the settings so far.
func (b *Builder) takeAnnotatedSettings(m *member) {
	m.state = cmp.Or(m.marks.State, m.state)
	m.drain = cmp.Or(m.marks.Drain, m.drain)
	m.allowDowntime = *cmp.Or(m.marks.AllowDowntime, &m.allowDowntime)
	m.recreateOnChange = *cmp.Or(m.marks.RecreateOnChange, &m.recreateOnChange)
	m.keep = *cmp.Or(m.marks.Keep, &m.keep)
	if len(m.marks.Ignore)+len(m.marks.IgnoreManagers) > 0 {
		m.options = append(m.options, graph.Ignore(m.marks.Ignore...), graph.IgnoreManagers(m.marks.IgnoreManagers...))
	}
	if holds, stored := b.annotatedCondition(m, manifest.ReadyWhenAnnotation, m.marks.ReadyWhen); holds != nil {
		m.options, m.readyWhen = append(m.options, graph.ReadyWhen(holds)), stored
	}
	if holds, stored := b.annotatedCondition(m, manifest.FailWhenAnnotation, m.marks.FailWhen); holds != nil {
		m.options, m.failWhen = append(m.options, graph.FailWhen(holds)), stored
	}
}

// recipe makes an object: from a template, a manifest or a chart, and then patches.
type recipe struct {
	template *expr.Template
	base     *unstructured.Unstructured
	chart    *chartObject
	patches  []*expr.Template
}

func (r recipe) reads() []expr.Reference {
	references := append(reads(r.patches...), reads(r.template)...)
	if r.chart.isLate() {
		references = append(references, r.chart.values.template.Reads...)
	}
	return references
}

// render returns the object, also beside graph.ErrUnknown.
func (r recipe) render(scope expr.Scope) (any, error) {
	var unknown error
	render := func(t *expr.Template) (any, error) {
		value, err := t.Render(scope)
		if errors.Is(err, graph.ErrUnknown) {
			unknown, err = err, nil
		}
		return value, err
	}
	var content map[string]any
	if r.chart.isLate() && scope[expr.Nodes] != nil {
		if content, unknown = r.chart.render(scope); content == nil {
			return nil, unknown
		}
	} else if r.template == nil {
		content = r.base.Object
	} else if value, err := render(r.template); err != nil {
		return nil, err
	} else if content, _ = value.(map[string]any); content == nil {
		return value, unknown
	}
	for _, t := range r.patches {
		patch, err := render(t)
		if err != nil {
			return nil, err
		}
		// A patch with gaps may not fit yet. It is judged once they are filled.
		if patched, err := manifest.Patch(content, patch); err == nil {
			content = patched
		} else if unknown == nil {
			return nil, t.At.Errorf("patching %s: %v", manifest.Object{Unstructured: &unstructured.Unstructured{Object: content}}, err)
		} else {
			content = (&unstructured.Unstructured{Object: content}).DeepCopy().Object
		}
	}
	if unknown != nil {
		markUnknownMaps(&unstructured.Unstructured{Object: content})
	}
	return content, unknown
}

// markUnknownMaps keeps the shape of the fields that must be maps even in a plan.
func markUnknownMaps(u *unstructured.Unstructured) {
	for _, path := range [][]string{{"metadata", "labels"}, {"metadata", "annotations"}, {"data"}, {"stringData"}} {
		if object.String(u, path...) == resource.Unknown {
			object.Set(u, map[string]any{resource.Unknown: resource.Unknown}, path...)
		}
	}
}

// addMember adds m to the graph with all its own settings.
func (b *Builder) addMember(m *member, scope expr.Scope) {
	// The graph takes a copy, and must not keep the original alive as well.
	handle := &unstructured.Unstructured{Object: m.Object.Object}
	if m.isRef {
		m.node = b.Graph.AddRef(handle)
	} else {
		m.node = b.Graph.Add(handle)
	}
	handle.Object = nil
	b.members = append(b.members, m)
	modelOf(m.node).Generated, modelOf(m.node).Fresh = m.generated, m.fresh

	m.node.With(graph.Source(m.At.String()), graph.Handover(m.handover)).With(m.options...)
	modelOf(m.node).ReadyCondition, modelOf(m.node).FailCondition = m.readyWhen, m.failWhen
	if m.state != "" {
		m.node.With(graph.State(m.state))
	}
	if m.drain != nil {
		m.node.With(graph.Drain(*m.drain))
	}
	for _, flag := range []struct {
		set    bool
		option func() graph.Option
	}{
		{m.keep, graph.Keep}, {m.adopt, graph.Adopt}, {m.allowDataLoss, graph.AllowDataLoss}, {m.allowDowntime, graph.AllowDowntime},
		{m.noWait, graph.NoWait}, {m.rollOnChange, graph.RollOnChange}, {m.recreateOnChange, graph.RecreateOnChange},
	} {
		if flag.set {
			m.node.With(flag.option())
		}
	}
	if m.off {
		// With no dependencies, the graph knows the answer without a cluster.
		m.node.With(graph.When(func(graph.Values) (bool, error) { return false, nil }))
		return
	}
	b.dependOn(m.node, slices.Concat(m.dependencies, reads(m.template)))
	if len(m.conditions) > 0 {
		m.node.With(graph.When(condition(m.conditions, scope, b.outlines)))
	}
	if len(m.reads()) > 0 {
		m.node.With(graph.Build(completion(m.recipe, scope, b.outlines)))
	}
}
