package engine

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// body is what is sent for a node: the desired object with the graph's marks,
// and the fields that are left alone as they are in live. Leaving those out
// instead would remove the ones that the engine still owns.
func (p *pass) body(n *node, want *desired, live *unstructured.Unstructured, leftAlone []object.Pointer) *unstructured.Unstructured {
	body := want.object.DeepCopy()
	if live != nil {
		for _, pointer := range leftAlone {
			pointer.Carry(body, live)
		}
		dropOldAccount(body, live)
	}
	if n.state == resource.Exists {
		return body
	}
	object.Set(body, p.setID, "metadata", "labels", object.PartOfLabel)
	object.Set(body, p.graph.Namespace+"/"+p.graph.Name, "metadata", "annotations", object.GraphAnnotation)
	object.Set(body, want.fingerprint, "metadata", "annotations", object.FingerprintAnnotation)
	p.markOwner(n, body, live)
	return body
}

// dropOldAccount keeps the deprecated serviceAccount field, which the server
// fills in, from bringing back a serviceAccountName that is being removed.
func dropOldAccount(body, live *unstructured.Unstructured) {
	path, _ := object.TemplatePath(body.GroupVersionKind().GroupKind())
	template := object.Template(body)
	if template != nil && object.Get(template, "spec", "serviceAccountName") == nil && object.Get(template, "spec", "serviceAccount") == nil &&
		fields.Ours(live).Owns(append(path, "spec", "serviceAccountName")...) {
		object.Set(template, "", "spec", "serviceAccount")
	}
}

// leftAlone returns the fields of a live object that are not the graph's to set, and need no request to tell.
func (p *pass) leftAlone(n *node, want *desired, live *unstructured.Unstructured) []object.Pointer {
	pointers := slices.Clip(n.Ignored)
	if p.index.autoscaled[n.ID] {
		pointers = append(pointers, object.Replicas)
	}
	if n.is(object.ClusterRole) && object.Get(want.object, "aggregationRule") != nil {
		pointers = append(pointers, object.Pointer{"rules"})
	}
	if bundle := caBundles[n.ID.GroupKind()]; bundle != nil && injected(bundle, want, live) {
		pointers = append(pointers, bundle)
	}
	return pointers
}

// carried is leftAlone and the size, if the node leaves that to others. It tells whether an autoscaler does.
func (p *pass) carried(ctx context.Context, n *node, want *desired, live *unstructured.Unstructured) (pointers []object.Pointer, autoscaled bool, err error) {
	pointers = p.leftAlone(n, want, live)
	declared, actual := object.Get(want.object, object.Replicas...), object.Get(live, object.Replicas...)
	size, sized := actual.(int64)
	switch {
	case !sized || declared == size:
		return pointers, false, nil
	case declared == nil && object.Scalable(n.ID.GroupKind()):
		// A size that is no longer declared stays, rather than fall to the default of one.
		return append(pointers, object.Replicas), false, nil
	case p.index.autoscaled[n.ID]:
		return pointers, true, nil
	}
	if autoscaled, err = p.autoscaled(ctx, n.ID); autoscaled {
		pointers = append(pointers, object.Replicas)
	}
	return pointers, autoscaled, err
}

var caBundles = map[schema.GroupKind]object.Pointer{
	object.ValidatingWebhooks: {"webhooks", "*", "clientConfig", "caBundle"},
	object.MutatingWebhooks:   {"webhooks", "*", "clientConfig", "caBundle"},
	object.APIService:         {"spec", "caBundle"},
	object.CRD:                {"spec", "conversion", "webhook", "clientConfig", "caBundle"},
}

// injected tells whether a declared CA bundle is only a placeholder, or has
// been replaced by someone else while the desired object stayed the same.
func injected(bundle object.Pointer, want *desired, live *unstructured.Unstructured) bool {
	declared, genuine := false, false
	object.EachString(object.Extract(want.object, []object.Pointer{bundle}), func(value string) {
		text, _ := base64.StdEncoding.DecodeString(value) // What is not base64 is no certificate.
		declared, genuine = true, genuine || strings.Contains(string(text), "BEGIN CERTIFICATE")
	})
	if !genuine {
		return declared
	}
	return object.Annotation(live, object.FingerprintAnnotation) == want.fingerprint &&
		slices.ContainsFunc(fields.Entries(live), func(e fields.Entry) bool { return !e.Ours() && e.Mentions("caBundle") })
}
