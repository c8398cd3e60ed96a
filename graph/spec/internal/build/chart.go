package build

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec/internal/charts"
	"github.com/stateengine/stateengine/graph/spec/internal/document"
	"github.com/stateengine/stateengine/graph/spec/internal/expr"
	"github.com/stateengine/stateengine/graph/spec/internal/format"
	"github.com/stateengine/stateengine/graph/spec/internal/input"
	"github.com/stateengine/stateengine/graph/spec/internal/manifest"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/redact"
	helm "github.com/stateengine/stateengine/internal/release"
	"github.com/stateengine/stateengine/resource"
)

// Charts is what the Builder needs for charts, and what it has learnt of them.
type Charts struct {
	charts.Env
	// Adopt is the run's option.
	Adopt bool
	// Pinned has, by the source as it is written, the downloads of a saved plan. Downloads has those of this load.
	Pinned, Downloads map[string]Download
	// Notes are the NOTES.txt of the releases that are to be installed or upgraded.
	Notes []string

	opened map[string]helm.Chart
}

// Download identifies a chart that was downloaded.
type Download struct{ Version, Digest string }

// ChartUse is one release of a chart, as the user has asked for it.
type ChartUse struct {
	At      document.Position
	Source  helm.Source
	Release string
	Values  helm.Values
	// ValuesFiles are paths like the source's.
	ValuesFiles []string
	// ValuesFS, if set, holds the files of the values, in place of the Reader.
	ValuesFS   fs.FS
	Adopt      bool
	patches    string
	createOnly func(manifest.Object) bool
}

// chartObject is an object of a release.
type chartObject struct {
	release *charts.Release
	index   int
	// values is set if the chart's values read other nodes.
	values *lateValues
}

// lateValues are a chart's values with the part that the spec has, which is rendered again during the run.
type lateValues struct {
	template *expr.Template
	merge    func(map[string]any) (map[string]any, error)
}

// isLate tells whether the object is rendered again during the run. c may be nil.
func (c *chartObject) isLate() bool { return c != nil && c.values != nil }

// render returns the object for the nodes' values as they are now, also beside graph.ErrUnknown.
func (c *chartObject) render(scope expr.Scope) (map[string]any, error) {
	inline, unknown := inlineValues(c.values.template, scope)
	if unknown != nil && !errors.Is(unknown, graph.ErrUnknown) {
		return nil, unknown
	}
	values, err := c.values.merge(inline)
	if err != nil {
		return nil, err
	}
	u, err := c.release.Complete(c.index, values)
	if err != nil {
		return nil, err
	}
	return u.DeepCopy().Object, unknown
}

func inlineValues(t *expr.Template, scope expr.Scope) (map[string]any, error) {
	if t == nil {
		return nil, nil
	}
	value, err := t.Render(scope)
	values, isMap := value.(map[string]any)
	switch {
	case value == resource.Unknown:
		return nil, t.At.Errorf("a node can give a chart's values, but not their keys: write each key, with an expression as its value")
	case value != nil && !isMap:
		return nil, t.At.Errorf("values must be a map, not %s", document.Describe(value))
	}
	return values, err
}

// Chart adds a release that comes with no spec. It returns the nodes to wait for, and those of the objects.
func (b *Builder) Chart(id, namespace string, use ChartUse, options ...graph.Option) (handles []*graph.Node, objects map[resource.ID]*graph.Node) {
	in := instance{Builder: b, report: b.Report, namespace: namespace}
	u := &unit{id: id, at: use.At, fromFile: true}
	u.members = in.releaseMembers(u, use, nil)
	for _, m := range u.members {
		in.sketch(m)
		in.takeAnnotatedSettings(m)
		m.options = append(m.options, options...)
	}
	handles, _ = b.add(u)
	b.linkAnnotated()
	objects = map[resource.ID]*graph.Node{}
	for _, m := range slices.Concat(u.members, u.shared) {
		objects[b.identity(m.Object)] = m.node
	}
	return handles, objects
}

// chartMembers renders the chart of a node of the spec.
func (in instance) chartMembers(n *format.Node, u *unit) []*member {
	c, before := n.Chart, in.report.Count()
	text := func(v *format.Value[string]) string { return Name(v, in.scope, in.report) }
	// A login may stand in a URL, so those may be sensitive.
	location, _ := c.Source.Get(in.scope, in.report)
	repo, _ := c.Repo.Get(in.scope, in.report)
	use := ChartUse{
		At: c.At, Source: helm.Source{Location: location, Version: text(c.Version), Repo: repo, Dir: in.Dir},
		Release:     cmp.Or(text(c.Release), strings.NewReplacer("[", "-", "]", "").Replace(u.id)),
		ValuesFiles: format.All(c.ValuesFiles, in.scope, in.report), patches: in.patchesDigest(n), createOnly: in.createOnly(n),
	}
	if use.Source.MayBePath() {
		use.Source.FS = in.Reader.FS()
	}
	use.Adopt, _ = n.Adopt.Get(in.scope, in.report)
	var err error
	if use.Values.Map, err = inlineValues(c.Values, in.scope); !errors.Is(err, graph.ErrUnknown) {
		in.report.Add(err)
	}
	if location == "" && in.report.Count() == before {
		in.report.Addf(c.At, "source: must be a string, not null")
	}
	if in.Secrets.Sensitive(use.Release) {
		in.report.Addf(c.At, "a release's name %s", nameIsShown)
	}
	if in.report.Count() > before {
		return nil
	}
	return in.releaseMembers(u, use, c.Values)
}

// createOnly returns the function that tells whether a node, or one of its overrides, gives an object that state.
func (in instance) createOnly(n *format.Node) func(manifest.Object) bool {
	// Mistakes are reported when the settings are applied.
	in.report = &document.Report{}
	return func(o manifest.Object) bool {
		state, _ := n.State.Get(in.scope, in.report)
		for _, override := range n.Overrides {
			if given, ok := override.State.Get(in.scope, in.report); ok && len(in.matching(override, []*member{{Object: o}})) > 0 {
				state = given
			}
		}
		return state == resource.CreateOnly
	}
}

// patchesDigest changes with the node's patches, as far as variables decide them.
func (in instance) patchesDigest(n *format.Node) string {
	patches := []*expr.Template{n.Patch}
	for _, override := range n.Overrides {
		patches = append(patches, override.Patch)
	}
	var rendered []any
	for _, patch := range patches {
		if patch != nil {
			value, _ := patch.Render(in.scope) // Its mistakes are reported when it is used.
			rendered = append(rendered, value)
		}
	}
	return object.Fingerprint(&unstructured.Unstructured{Object: map[string]any{"patches": rendered}})
}

// releaseMembers renders a release for a unit. inline is the template of use.Values.Map, if that has one.
func (in instance) releaseMembers(u *unit, use ChartUse, inline *expr.Template) (members []*member) {
	rendered, merge, err := in.render(use)
	if err != nil {
		subject := "chart " + use.Source.String()
		if use.At.File != "" {
			subject = use.At.String() + ": " + subject
		}
		text, gap := strings.TrimSpace(err.Error()), " "
		// A chart's own message often has several lines, which are shown as such only below a colon.
		if first, _, several := strings.Cut(text, "\n"); several && !strings.HasSuffix(first, ":") {
			gap = "\n"
		}
		in.report.Add(fmt.Errorf("%s:%s%s", redact.Printable(subject), gap, redact.Printable(text)))
		return nil
	}
	for i, o := range rendered.Objects {
		m := &member{Object: o.Object, recipe: recipe{base: o.Unstructured, chart: &chartObject{release: rendered, index: i}}, generated: o.Generated, fresh: o.Fresh}
		if len(reads(inline)) > 0 && !o.Static {
			m.chart.values = &lateValues{inline, merge}
		}
		if o.Shared {
			m.state = resource.Exists
			in.report.Warnf(use.At, "the chart %s leaves CRDs as they are that someone else has installed: --adopt takes over those of no other graph", use.Source)
		}
		members = append(members, m)
	}
	if !u.off {
		u.release = rendered
		in.register(rendered, use, len(members) > 0)
	}
	return members
}

// waitForValues has a chart's objects depend on the nodes that its values read.
func (u *unit) waitForValues(members []*member, values *expr.Template) {
	u.dependencies = append(slices.Clip(u.dependencies), reads(values)...)
	for _, m := range members {
		m.dependencies = append(m.dependencies, reads(values)...)
	}
}

// markRelease tells the nodes that a chart's unit has added, from an index on, which release they are of.
func (b *Builder) markRelease(u *unit, from int) {
	for _, n := range b.model().Nodes[from:] {
		if u.release != nil {
			n.Release = u.release.Model()
		}
	}
}

func modelOf(n *graph.Node) *model.Node { return (*model.NodeHandle)(n).Model() }

func (in instance) register(rendered *charts.Release, use ChartUse, hasObjects bool) {
	g, key := in.model(), rendered.Model().Record().Key()
	if slices.ContainsFunc(g.Releases, func(other *model.Release) bool { return other.Record().Key() == key }) {
		in.report.Addf(use.At, "the graph has the release %s twice: give each a name of its own", key)
	}
	g.Releases = append(g.Releases, rendered.Model())
	in.Decoder.Sources.Add(model.Source{Name: "release " + key, Path: "the chart " + use.Source.String()}, hasObjects)
	in.Reader.Note([]byte(rendered.Model().Record().Input))
	if rendered.Notes != "" {
		in.Charts.Notes = append(in.Charts.Notes, rendered.Notes)
	}
}

// render also returns the function that puts other inline values in the place of use.Values.Map.
func (in instance) render(use ChartUse) (_ *charts.Release, merge func(map[string]any) (map[string]any, error), err error) {
	if in.Charts.Renderer == nil {
		return nil, nil, errors.New("this program cannot render charts: it has to set Options.Charts.Renderer to chart.New")
	}
	in.Charts.Graph, in.Charts.Namespace, in.Charts.OnSecret = in.Graph.Name(), in.Graph.Namespace(), in.Secrets.Add
	in.model().Derived = in.Secrets
	loaded, err := in.Charts.open(use.Source)
	if err != nil {
		return nil, nil, err
	}
	if merge, err = in.readValues(use); err != nil {
		return nil, nil, err
	}
	request := charts.Request{
		Chart: loaded, Name: use.Release, Namespace: cmp.Or(in.namespace, in.Graph.Namespace()),
		Patches: use.patches, CreateOnly: use.createOnly, Adopt: use.Adopt || in.Charts.Adopt,
	}
	if request.Values, err = merge(use.Values.Map); err != nil {
		return nil, nil, err
	}
	for _, n := range in.model().Nodes {
		if n.Object != nil && n.When == nil && n.State != resource.Absent {
			request.APIs = append(request.APIs, helm.DefinedAPIs(n.Object)...)
		}
	}
	rendered, err := in.Charts.Render(request, use.At, in.report)
	return rendered, merge, err
}

func (in instance) readValues(use ChartUse) (merge func(map[string]any) (map[string]any, error), err error) {
	read := func(path string) ([]byte, error) {
		if use.ValuesFS != nil {
			return fs.ReadFile(use.ValuesFS, path)
		}
		if path != input.Stdin && !filepath.IsAbs(path) {
			path = filepath.Join(use.Source.Dir, path)
		}
		file, err := in.Reader.File(path)
		return file.Data, err
	}
	given := use.Values
	given.ReadFile = read
	for _, path := range use.ValuesFiles {
		data, err := read(path)
		if err != nil {
			return nil, err
		}
		given.Files = append(given.Files, helm.File{Name: path, Data: document.ToUTF8(data)})
	}
	renderer := in.Charts.Renderer
	return func(inline map[string]any) (map[string]any, error) {
		given := given
		given.Map = inline
		return renderer.Values(given)
	}, nil
}

// open loads a chart once, however many releases it has.
func (c *Charts) open(source helm.Source) (helm.Chart, error) {
	key := strings.TrimSpace(source.String() + " " + source.Version)
	if loaded := c.opened[key]; loaded != nil {
		return loaded, nil
	}
	if pinned, ok := c.Pinned[key]; ok {
		source.Digest = pinned.Digest
		if hasTag := strings.HasPrefix(source.Location, "oci://") && strings.Contains(path.Base(source.Location), ":"); !hasTag {
			source.Version = pinned.Version
		}
	}
	loaded, err := c.Renderer.Open(c.Context, source)
	if err != nil {
		return nil, err
	}
	if c.opened == nil {
		c.opened, c.Downloads = map[string]helm.Chart{}, map[string]Download{}
	}
	if c.opened[key] = loaded; loaded.Info().Download != "" {
		c.Downloads[key] = Download{loaded.Info().Version, loaded.Info().Download}
	}
	return loaded, nil
}

// dependenciesFirst moves the nodes that a chart waits for before it. The chart then sees
// the APIs that those define, and an object that it shares with one of them is theirs.
func dependenciesFirst(nodes []*format.Node, scope expr.Scope) (ordered []*format.Node) {
	byID, seen := map[string]*format.Node{}, map[*format.Node]bool{}
	for _, n := range nodes {
		byID[n.ID] = n
	}
	var visit func(n *format.Node, forChart bool)
	visit = func(n *format.Node, forChart bool) {
		if n == nil || seen[n] {
			return
		}
		if seen[n] = true; forChart || n.Chart != nil {
			ids := format.All(n.DependsOn, scope, &document.Report{})
			templates := []*expr.Template{n.When, n.Patch, n.Object}
			if n.Chart != nil {
				templates = append(templates, n.Chart.Values)
			}
			for _, reference := range reads(templates...) {
				ids = append(ids, reference.ID)
			}
			for _, id := range ids {
				id, _, _ = strings.Cut(id, "[")
				visit(byID[id], true)
			}
		}
		ordered = append(ordered, n)
	}
	for _, n := range nodes {
		visit(n, false)
	}
	return ordered
}
