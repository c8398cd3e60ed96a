package desired

import (
	"encoding/base64"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// LeftAlone returns the fields of a live object that are for others to set, whoever has set them.
func LeftAlone(v *model.Vertex, want *Object, live *unstructured.Unstructured) []object.Pointer {
	kind, pointers := v.ID.GroupKind(), slices.Clip(v.Ignored)
	if kind == object.ClusterRole && want.Object["aggregationRule"] != nil {
		pointers = append(pointers, object.Pointer{"rules"})
	}
	if kind == object.Secret && v.Stored != nil && v.Stored.FromChart {
		pointers = append(pointers, RotatedKeys(live)...)
	}
	if bundle := caBundles[kind]; bundle != nil && injected(bundle, want, live) {
		pointers = append(pointers, bundle)
	}
	return pointers
}

// RotatedKeys returns the keys of a Secret that someone else has set. A chart would look those up and keep them,
// so a stored revision of the chart must not bring back a password that has been retired.
func RotatedKeys(live *unstructured.Unstructured) (pointers []object.Pointer) {
	for _, entry := range fields.Entries(live) {
		for key := range object.Strings(live, "data") {
			if entry.Manager != object.FieldManager && (entry.Owns("data", key) || entry.Owns("stringData", key)) {
				pointers = append(pointers, object.Pointer{"data", key})
			}
		}
	}
	return pointers
}

// Scaling is what applying an object would do to the live replicas.
type Scaling int

// The cases.
const (
	// SameReplicas is an object whose replicas stay, or that has none.
	SameReplicas Scaling = iota
	// UndeclaredReplicas would fall to the default of one, so the live value has to be carried over.
	UndeclaredReplicas
	// OtherReplicas are set to the declared value, unless an HPA sets them.
	OtherReplicas
)

// ScalingOf compares the declared replicas with the live ones.
func ScalingOf(want *Object, live *unstructured.Unstructured) Scaling {
	declared := object.Get(want.Unstructured, object.Replicas...)
	actual, hasReplicas := object.Get(live, object.Replicas...).(int64)
	switch {
	case !hasReplicas || declared == actual:
		return SameReplicas
	case declared == nil && object.Scalable(want.GroupVersionKind().GroupKind()):
		return UndeclaredReplicas
	}
	return OtherReplicas
}

// Body returns a copy of the desired object, with the fields that are left alone
// as they are in live, which may be nil. Leaving those fields out instead would
// remove the ones that the engine still owns.
func Body(want *Object, live *unstructured.Unstructured, leftAlone []object.Pointer) *unstructured.Unstructured {
	body := want.DeepCopy()
	if live != nil {
		for _, pointer := range leftAlone {
			pointer.Carry(body, live)
		}
		dropOldAccount(body, live)
	}
	return body
}

// dropOldAccount keeps the deprecated serviceAccount field, which the server
// fills in, from bringing back a serviceAccountName that is being removed.
func dropOldAccount(body, live *unstructured.Unstructured) {
	template := object.Template(body)
	if template == nil || object.Get(template, "spec", "serviceAccountName") != nil || object.Get(template, "spec", "serviceAccount") != nil {
		return
	}
	path, _ := object.TemplatePath(body.GroupVersionKind().GroupKind())
	if fields.Ours(live).Owns(append(path, "spec", "serviceAccountName")...) {
		object.Set(template, "", "spec", "serviceAccount")
	}
}

var caBundles = map[schema.GroupKind]object.Pointer{
	object.ValidatingWebhooks: {"webhooks", "*", "clientConfig", "caBundle"},
	object.MutatingWebhooks:   {"webhooks", "*", "clientConfig", "caBundle"},
	object.APIService:         {"spec", "caBundle"},
	object.CRD:                {"spec", "conversion", "webhook", "clientConfig", "caBundle"},
}

// injected tells whether a declared CA bundle is only a placeholder, or has
// been replaced by someone else while the desired object stayed the same.
func injected(bundle object.Pointer, want *Object, live *unstructured.Unstructured) bool {
	declared, genuine := false, false
	object.EachString(object.Extract(want.Unstructured, []object.Pointer{bundle}), func(value string) {
		text, _ := base64.StdEncoding.DecodeString(value) // What is not base64 is no certificate.
		declared, genuine = true, genuine || strings.Contains(string(text), "BEGIN CERTIFICATE")
	})
	if !genuine {
		return declared
	}
	return object.Annotation(live, object.FingerprintAnnotation) == want.Fingerprint &&
		slices.ContainsFunc(fields.Entries(live), func(e fields.Entry) bool { return !e.Ours() && e.Mentions("caBundle") })
}

// Drifters returns the field managers that set the values which applying would change from live to after.
func Drifters(live, after *unstructured.Unstructured) (managers []string) {
	for _, d := range object.Diff(live, after) {
		if manager := fields.Manager(live, d.Path); manager != "" && !slices.Contains(managers, manager) {
			managers = append(managers, manager)
		}
	}
	return managers
}

// OwnPart returns the desired object without the fields that are left alone, and without a map that had only such fields.
func OwnPart(want *Object, leftAlone []object.Pointer) *unstructured.Unstructured {
	own := Without(want.Content(), leftAlone)
	for _, pointer := range leftAlone {
		parent := pointer[:len(pointer)-1]
		if len(parent) > 0 && fields.IsEmpty(object.Get(own, parent...)) && !fields.IsEmpty(object.Get(want.Content(), parent...)) {
			parent.Remove(own)
		}
	}
	return own
}
