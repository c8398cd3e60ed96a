package charts

import (
	"context"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/rbac"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/internal/release"
)

// Env is what the releases of one graph share.
type Env struct {
	// Context also serves the renderings during a run, for values that come from other nodes.
	Context  context.Context
	Renderer release.Renderer
	// Graph and Namespace are the graph's.
	Graph, Namespace string
	// Now is the time of a new revision.
	Now time.Time
	// ForgetHelm has Helm's records of the releases deleted.
	ForgetHelm bool
	// OnSecret is told of each value that must not be shown, until the graph is loaded.
	OnSecret func(string)

	stored  *release.Stored
	secrets redact.Redactor
}

// readInventory reads, once, what the graph's earlier runs have stored.
func (e *Env) readInventory() error {
	if e.stored != nil {
		return nil
	}
	// A name that cannot be asked for is reported when the graph is validated.
	if len(validation.IsDNS1123Subdomain(e.Graph))+len(validation.IsDNS1123Label(e.Namespace)) > 0 {
		e.stored = &release.Stored{}
		return nil
	}
	found, err := e.Renderer.Read(e.Context, release.Query{APIVersion: "v1", Kind: "ConfigMap", Namespace: e.Namespace, Name: model.InventoryPrefix + e.Graph})
	if err != nil {
		return fmt.Errorf("reading the graph's inventory: %w", err)
	}
	if e.stored = (&release.Stored{}); len(found) > 0 {
		*e.stored = release.ReadStored(found[0])
	}
	return nil
}

func (e *Env) owns(live *unstructured.Unstructured) bool {
	return object.Annotation(live, object.GraphAnnotation) == e.Namespace+"/"+e.Graph
}

func (e *Env) learn(secret string) {
	if e.secrets.Add(secret); e.OnSecret != nil {
		e.OnSecret(secret)
	}
}

var (
	secretKey = regexp.MustCompile(`(?i)(password|passwd|passphrase|token|secret|credentials?|(api|access|secret|private|license|encryption)[_-]?key)s?$`)
	// nameKey is a key that ends like a secretKey, but has the name of a Secret or of a key in one.
	nameKey = regexp.MustCompile(`(?i)^(existing|extra|env)|(pull|tls|cert|ca|from)secrets?$|^secrets$`)
)

// learnValues takes for secret each value whose key says so.
func (e *Env) learnValues(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if text, ok := child.(string); ok && secretKey.MatchString(key) && !nameKey.MatchString(key) {
				e.learn(text)
			}
			e.learnValues(child)
		}
	case []any:
		for _, item := range value {
			e.learnValues(item)
		}
	}
}

// view reads the cluster, and gives the same answer each time that it is asked the same.
type view struct {
	*Release
	answers map[release.Query][]*unstructured.Unstructured
}

func (r *Release) newView() *view { return &view{r, map[release.Query][]*unstructured.Unstructured{}} }

func (v *view) read(q release.Query) ([]*unstructured.Unstructured, error) {
	if found, asked := v.answers[q]; asked {
		return found, nil
	}
	found, err := v.env.Renderer.Read(v.env.Context, q)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 && q.Name != "" && q.Kind == object.Secret.Kind {
		v.model.Secrets.Note(object.Ref(object.Secret, q.Namespace, q.Name), nil)
	}
	for _, u := range found {
		if u.GroupVersionKind().GroupKind() != object.Secret || release.IsHelmRecord(u) {
			continue
		}
		v.model.Secrets.Note(object.IDOf(u), u)
		// A list may be of all the cluster's Secrets, whose values would leave little of a plan readable.
		if v.env.secrets.Learn(u); q.Name != "" && !v.owned(u) {
			for _, plain := range plainData(u) {
				object.EachString(plain, v.env.learn)
			}
		}
	}
	v.answers[q] = found
	return found, nil
}

// lookup is read for the chart's templates.
func (v *view) lookup(q release.Query) ([]*unstructured.Unstructured, error) {
	if !v.loaded && !slices.Contains(v.model.Lookups, q) {
		v.model.Lookups = append(v.model.Lookups, q)
	}
	found, err := v.read(q)
	if v.goesOnWithout(err) {
		return nil, nil
	}
	return found, err
}

// goesOnWithout tells whether err is the lack of a permission, and marks the release so that the engine only plans it.
func (r *Release) goesOnWithout(err error) bool {
	if !rbac.IsDenied(err) {
		return false
	}
	if !r.loaded && r.model.Denial == nil {
		r.model.Denial = err
	}
	return r.model.Denial != nil
}

// live returns what the cluster has in the place of an object of the release, or nil.
func (v *view) live(u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	id := v.id(u)
	if id.Name == "" || len(content.IsPathSegmentName(id.Name)) > 0 {
		return nil, nil
	}
	found, err := v.read(release.Query{APIVersion: u.GetAPIVersion(), Kind: id.Kind, Namespace: id.Namespace, Name: id.Name})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return found[0], nil
}

// owned tells whether a live object is the graph's, or that of the Helm release of this name.
func (r *Release) owned(live *unstructured.Unstructured) bool {
	return r.env.owns(live) || release.HelmKey(live) == r.record.Key()
}

// plainData returns a Secret's data as stringData would have it.
func plainData(secret *unstructured.Unstructured) map[string]any {
	plain := map[string]any{}
	for key, encoded := range object.Strings(secret, "data") {
		if text, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			plain[key] = string(text)
		}
	}
	return plain
}
