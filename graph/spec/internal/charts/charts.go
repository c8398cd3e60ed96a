// Package charts turns a chart and its values into objects that stay the same from run to run.
//
// Helm renders a new revision at every run, with new random values. Here a release keeps its
// revision for as long as the chart and the values do, and that revision is rendered again as it
// was: revision.go chooses it, trial.go finds which fields are generated, and keep.go gives those
// the values that they have in the cluster.
package charts

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/graph/spec/internal/document"
	"github.com/stateengine/stateengine/graph/spec/internal/input"
	"github.com/stateengine/stateengine/graph/spec/internal/manifest"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/release"
	"github.com/stateengine/stateengine/resource"
)

// Request asks for one release of a chart.
type Request struct {
	Chart           release.Chart
	Name, Namespace string
	// Values has resource.Unknown where a value comes from another node.
	Values map[string]any
	// Patches is a digest of what is done to the objects afterwards, a change of which is an upgrade too.
	Patches string
	// APIs are those that the graph's other nodes define.
	APIs []string
	// Adopt tells that the release may take over what others have made.
	Adopt bool
	// CreateOnly, if set, tells whether a spec gives an object that state.
	CreateOnly func(manifest.Object) bool
}

// Object is an object of a release.
type Object struct {
	manifest.Object
	// Generated points at the fields that have a random value or a time.
	Generated []object.Pointer
	// Fresh points at those of them whose values could not be read back from other objects.
	Fresh []object.Pointer
	// Static tells an object of crds/, which is no template, and Shared that someone else has installed it.
	Static, Shared bool
}

// Release is a chart that is rendered for a graph.
type Release struct {
	Objects []Object
	// Notes is the chart's NOTES.txt, for a revision that is not yet complete.
	Notes string

	env     *Env
	request Request
	model   *model.Release
	// record is the revision, and stored what the inventory has, which may be the zero Record.
	record, stored release.Record
	policy         policy
	capabilities   release.Capabilities
	crds           []Object
	// tape has the random values that are used where the cluster has none.
	tape *tape
	// loaded tells that the engine may have seen model, which must then stay as it is.
	loaded bool

	mu       sync.Mutex // guards the fields below, and tape once the release is loaded
	resolved string
	// completed has the objects for each set of values that Complete was given, by its digest.
	completed map[string][]Object
	latest    []Object
}

// Render renders the revision that the request calls for. It reports problems in the chart's output and warnings
// to the report, and returns any other error.
func (e *Env) Render(request Request, at document.Position, report *document.Report) (*Release, error) {
	r := &Release{env: e, request: request, tape: &tape{}, completed: map[string][]Object{}}
	if request.Chart.Info().Deprecated {
		report.Warnf(at, "the chart %s is deprecated", request.Chart.Info().Name)
	}
	e.learnValues(request.Values)
	if err := r.load(at, report); err != nil {
		return nil, e.secrets.Error(err)
	}
	r.loaded = true
	if r.model.Denial != nil {
		report.Warnf(at, "the chart is rendered as if what the account may not read were missing, which is only good for a plan: %v", r.model.Denial)
	}
	return r, nil
}

func (r *Release) load(at document.Position, report *document.Report) error {
	warn := func(format string, args ...any) { report.Warnf(at, format, args...) }
	if err := r.chooseRevision(warn); err != nil {
		return err
	}
	values, _ := r.standIns(r.request.Values, 0)
	if err := r.loadCRDs(values, report); err != nil {
		return err
	}
	first, err := r.renderRevision()
	if err != nil {
		return err
	}
	for _, warning := range first.warnings {
		report.Warn(warning)
	}
	if r.policy == renew && slices.ContainsFunc(first.objects, first.keepsRandomValues) {
		// A new password in the other objects would be one that this object never holds.
		r.policy, r.record.Renews = keepSecrets, false
	}
	objects, err := first.settle(r.policy)
	if err != nil {
		return err
	}
	if objects, err = r.markUnknown(first, objects, r.request.Values); err != nil {
		return err
	}
	r.Objects, r.latest = slices.Concat(r.crds, objects), objects
	if r.record.Pending {
		r.Notes = first.notes
	}
	return nil
}

// Model returns the release as the engine sees it.
func (r *Release) Model() *model.Release { return r.model }

// Install tells whether the templates saw .Release.IsInstall, in a revision that is not yet complete.
func (r *Release) Install() bool { return r.record.Install && r.record.Pending }

// Version changes with the release's objects and hooks, and not with their generated values.
func (r *Release) Version() string { return object.Digest(r.record.Input, r.record.Output) }

func (r *Release) currentRecord() release.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	record := r.record
	record.Resolved = cmp.Or(r.resolved, record.Resolved)
	return record
}

// loadCRDs reads crds/. Helm installs those before it renders, so the templates see their APIs.
func (r *Release) loadCRDs(values map[string]any, report *document.Report) (err error) {
	files, err := r.request.Chart.CRDs(values)
	if err != nil {
		return err
	}
	if r.capabilities, err = r.env.Renderer.Capabilities(r.env.Context); err != nil {
		return err
	}
	apis := slices.Concat(r.capabilities.APIs, r.request.APIs)
	decoder := manifest.Decoder{Parser: document.Parser{Report: report}, Limit: manifest.MaxObjects}
	for _, file := range files {
		objects, _ := decoder.Decode([]input.File{{Name: file.Name, Data: file.Data}})
		for _, o := range objects {
			shared, err := r.isShared(o)
			if err != nil {
				return err
			}
			r.crds, apis = append(r.crds, Object{Object: o, Static: true, Shared: shared}), append(apis, release.DefinedAPIs(o.Unstructured)...)
		}
	}
	slices.Sort(apis)
	r.capabilities.APIs = slices.Compact(apis)
	return nil
}

// isShared tells whether a CRD is left to whoever installed it, as by an earlier release of the same chart.
func (r *Release) isShared(crd manifest.Object) (bool, error) {
	if crd.Kind() != object.CRD || crd.GetName() == "" || slices.Contains(r.env.stored.Members, r.id(crd.Unstructured)) {
		return false, nil
	}
	live, err := r.newView().live(crd.Unstructured)
	if live == nil || r.env.owns(live) {
		return false, apierror.IgnoreForbidden(err)
	}
	return !r.request.Adopt || object.Label(live, object.PartOfLabel) != "", nil
}

// id is the identity that an object of the release has, as far as can be told from its kind.
func (r *Release) id(u *unstructured.Unstructured) resource.ID {
	return object.Ref(u.GroupVersionKind().GroupKind(), cmp.Or(u.GetNamespace(), r.request.Namespace), u.GetName())
}

// has tells whether ids has the identity of a live object. A custom kind may have turned out to have no namespace.
func has(ids map[resource.ID]bool, id resource.ID, namespace string) bool {
	if id.Namespace == "" && !ids[id] {
		id.Namespace = namespace
	}
	return ids[id]
}

func digest(values ...any) string {
	text, _ := json.Marshal(values) // They are decoded JSON.
	return object.Digest(string(text))
}
