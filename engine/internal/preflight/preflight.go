// Package preflight decides what a refusal by the server means for a run: whether
// another of the run's changes may end it, and which nodes must not change meanwhile.
package preflight

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// Prerequisite returns a dependency of v that is pending and whose change could end the refusal err, or nil.
func Prerequisite(v *model.Vertex, err error, pending func(*model.Vertex) bool) *model.Vertex {
	for _, e := range v.Edges {
		for _, other := range append([]*model.Vertex{e.To}, e.To.Members...) {
			mayEndIt := other == v.Definition || mayEnd(other, e.Inferred, err)
			if mayEndIt && pending(other) {
				return other
			}
		}
	}
	return nil
}

// mayEnd tells whether a change to a dependency, other than a CRD, could end a refusal.
func mayEnd(dependency *model.Vertex, inferred bool, err error) bool {
	// Validation looks at the object alone, so only a new schema can change its answer.
	if len(apierror.Causes(err)) > 0 || dependency.NoObject {
		return false
	}
	if kind := dependency.ID.GroupKind(); kind == object.ConfigMap || kind == object.Secret {
		return false
	}
	return !inferred || apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

// Unchecked says why a failed dry run of v does not refuse the run, or returns "" if it does.
// pending tells whether the run has yet to change a node.
func Unchecked(v *model.Vertex, err error, pending func(*model.Vertex) bool) string {
	if apierror.WebhookDown(err) {
		return "a webhook did not answer: " + err.Error()
	}
	if apierror.Transient(err) {
		return ""
	}
	if needed := Prerequisite(v, err, pending); needed != nil {
		return fmt.Sprintf("it needs %s, which this run changes first", needed.Label())
	}
	return ""
}

// Refusal describes a failed write of v. justWritten tells whether a node was written
// so recently that the API server's own caches may not know yet, which makes the error transient.
func Refusal(v *model.Vertex, verb string, err error, justWritten func(*model.Vertex) bool) error {
	if meta.IsNoMatchError(err) {
		return apierror.Later(fmt.Errorf("its kind is not served yet: %w", err))
	}
	if !apierror.Refused(err) {
		return fmt.Errorf("%s: %w", verb, err)
	}
	described := fmt.Errorf("the server refuses to %s it: %w", verb, err)
	if Prerequisite(v, err, justWritten) != nil {
		return apierror.Later(described)
	}
	return described
}

// MayAllowDelete tells whether writing an object of a kind could make the server accept a delete that it refuses now.
func MayAllowDelete(kind schema.GroupKind) bool {
	return object.IsAdmission(kind) || object.IsRBAC(kind)
}

// Connected maps each vertex that is connected to a refused one, by edges, by
// a Service's selector or as one of the pairs, to the first such refused vertex. Sharing a namespace or a kind connects nothing.
func Connected(g *model.Compiled, refused []*model.Vertex, selected func(service *model.Vertex) []*model.Vertex, pairs ...[2]*model.Vertex) map[*model.Vertex]*model.Vertex {
	links := map[*model.Vertex][]*model.Vertex{}
	join := func(a, b *model.Vertex) { links[a], links[b] = append(links[a], b), append(links[b], a) }
	for _, v := range g.Vertices {
		for _, e := range v.Edges {
			if kind := e.To.ID.GroupKind(); e.Inferred && (kind == object.Namespace || kind == object.CRD) {
				links[e.To] = append(links[e.To], v)
			} else {
				join(v, e.To)
			}
		}
		if v.ID.GroupKind() == object.Service {
			for _, workload := range selected(v) {
				join(v, workload)
			}
		}
	}
	for _, pair := range pairs {
		join(pair[0], pair[1])
	}
	causes := map[*model.Vertex]*model.Vertex{}
	for _, cause := range refused {
		for reached := []*model.Vertex{cause}; len(reached) > 0; reached = reached[1:] {
			if v := reached[0]; causes[v] == nil {
				causes[v], reached = cause, append(reached, links[v]...)
			}
		}
	}
	return causes
}
