package fields

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
)

// pooledPerKind bounds the search for an equal set.
const pooledPerKind = 8

// Pool lets objects of one shape share their field sets, which take about half
// of a small object's memory. The zero Pool is ready, and safe for concurrent use.
type Pool struct {
	mu     sync.Mutex
	recent map[string][]set
}

// Share replaces each field set of u with an equal one that it has seen lately.
// The sets must not be changed afterwards, other than in a deep copy.
func (p *Pool) Share(u *unstructured.Unstructured) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recent == nil {
		p.recent = map[string][]set{}
	}
	for _, item := range object.Items(u, "metadata", "managedFields") {
		fields, recent := child(item.Object, "fieldsV1"), p.recent[u.GetKind()]
		if i := slices.IndexFunc(recent, func(known set) bool { return equal(known, fields) }); i >= 0 {
			item.Object["fieldsV1"] = recent[i]
		} else if fields != nil {
			p.recent[u.GetKind()] = append(recent[max(len(recent)+1-pooledPerKind, 0):], fields)
		}
	}
}

// equal is false for anything that is not a tree of sets.
func equal(a, b set) bool {
	if a == nil || b == nil || len(a) != len(b) {
		return false
	}
	for key := range a {
		if !equal(child(a, key), child(b, key)) {
			return false
		}
	}
	return true
}
