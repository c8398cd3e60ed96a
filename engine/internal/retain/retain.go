// Package retain decides which objects must not be deleted when they leave the
// graph, and what data a delete would destroy. One ordered table has the rules.
package retain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Terms are those on which an object that has left the graph stays in the cluster.
type Terms int

const (
	// Listed keeps the object's inventory entry, so that a run with the permission can still delete it.
	Listed Terms = iota
	// Released drops the entry.
	Released
	// Ceded drops the entry of an object that is someone else's now.
	Ceded
	// ForNow keeps the entry, and expects a later run to delete the object.
	ForNow
)

// DropsEntry tells whether the object leaves the inventory.
func (t Terms) DropsEntry() bool { return t == Released || t == Ceded }

// Objects answers questions about objects outside the graph. Rules ask only when
// something is about to be deleted.
type Objects interface {
	// Find returns an object, or nil if it is missing.
	Find(ctx context.Context, id resource.ID) (*unstructured.Unstructured, error)
	ListOnce(ctx context.Context, gvk schema.GroupVersionKind, namespace string) ([]*unstructured.Unstructured, error)
	// Each visits the objects of a kind, a page at a time. The namespace "" stands for all, here and below.
	Each(ctx context.Context, gvk schema.GroupVersionKind, namespace string, visit func(*unstructured.Unstructured)) error
	// Search returns the metadata of the objects of a kind that match a label selector.
	Search(ctx context.Context, kind schema.GroupKind, namespace, selector string) ([]metav1.PartialObjectMetadata, error)
}

// Candidate is a live object that has left the graph.
type Candidate struct {
	*model.Vertex
	Live   *unstructured.Unstructured
	Member inventory.Member
}

// Prune is what the rules know of one prune or destroy. It is safe for concurrent use.
type Prune struct {
	Graph *model.Compiled
	// SetID is the graph's ApplySet id.
	SetID                              string
	Destroying, RollingBack, SkipHooks bool
	// Uninstalling tells a destroy that someone has asked for. Like Helm's uninstall, it deletes the passwords that a chart has generated.
	Uninstalling bool
	// Orphaning tells that the owner was deleted with orphan propagation.
	Orphaning bool
	Objects   Objects
	Data      *Data
	Graphs    *Graphs
	Usage     *Usage
	// Added is nil unless the run undoes a failure, and then has what the failed runs created.
	Added map[resource.ID]bool
	// MayLose tells whether the data of an object may be destroyed.
	MayLose func(*model.Vertex) bool
	// TakenBy names whoever has come to own an object, or returns "".
	TakenBy func(Candidate) string
	// Read returns a leaving object, or nil if it is gone.
	Read func(context.Context, *model.Vertex) (*unstructured.Unstructured, error)
	// Wanted are the objects that stay in the graph, and Leaving those that do not, without their live objects.
	Wanted    []resource.ID
	Leaving   map[resource.ID]Candidate
	Workloads Workloads
	// Unready are the workloads and Services that end the run without their pods replaced.
	Unready []*model.Vertex
	// KeptByOwner maps an owner's UID to a kept object that garbage collection would delete with it.
	KeptByOwner func(context.Context) (map[types.UID]resource.ID, error)

	mu   sync.Mutex
	kept map[resource.ID]keptObject
	// usedBy maps what the pods of kept objects use to one of those objects.
	usedBy map[resource.ID]resource.ID
}

type keptObject struct {
	Candidate
	terms Terms
}

// rules are tried in order. The first that gives a reason keeps the object, on its terms. The table in
// docs/safety.md has a row for each, by its name. The rules that list much come last, so
// that an object which stays from run to run costs few requests.
var rules = []struct {
	name   string
	terms  Terms
	reason func(*Prune, context.Context, Candidate) (string, error)
}{
	{"Taken over", Ceded, (*Prune).takenOver},
	{"Only exists", Released, (*Prune).onlyExists},
	{"Marked to keep", Released, (*Prune).markedToKeep},
	{"Orphaned", Released, (*Prune).orphaned},
	{"Adopted since", Released, (*Prune).adoptedSince},
	{"Left by a rollback", Listed, (*Prune).leftByRollback},
	{"Delete hooks are missing", Listed, (*Prune).lacksDeleteHooks},
	{"Takes a kept object along", Listed, (*Prune).takesKeptObjects},
	{"Used by a kept workload", Listed, (*Prune).usedByKeptWorkload},
	{"Holds data", Listed, (*Prune).holdsData},
	{"Takes from another graph", Listed, (*Prune).takesFromOtherGraphs},
	{"Old pods may need it", ForNow, (*Prune).usedByOldPods},
	{"In use", ForNow, (*Prune).inUse},
}

// Decide says why an object must stay, and on what terms. The reason is "" if the object may be deleted.
func (p *Prune) Decide(ctx context.Context, c Candidate) (reason string, terms Terms, err error) {
	for _, rule := range rules {
		if reason, err = rule.reason(p, ctx, c); reason != "" || err != nil {
			return reason, rule.terms, err
		}
	}
	return "", Listed, nil
}

// Keep records that an object stays, so that what it needs stays too. Its Live may be nil.
func (p *Prune) Keep(c Candidate, terms Terms) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kept == nil {
		p.kept, p.usedBy = map[resource.ID]keptObject{}, map[resource.ID]resource.ID{}
	}
	p.kept[c.ID] = keptObject{c, terms}
	for _, id := range Needs(c.Live) {
		if other, taken := p.usedBy[id]; !taken || c.ID.Compare(other) < 0 {
			p.usedBy[id] = c.ID
		}
	}
}

func (p *Prune) isKept(id resource.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, kept := p.kept[id]
	return kept
}

// keptSoFar returns the kept objects in the order of deletion.
func (p *Prune) keptSoFar() []keptObject {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.kept), func(a, b keptObject) int { return cmp.Or(b.Rank-a.Rank, a.ID.Compare(b.ID)) })
}

// Needs returns what the future pods of a live object use. A Job has had its pods.
func Needs(live *unstructured.Unstructured) []resource.ID {
	if live == nil || object.Terminating(live) || object.IDOf(live).GroupKind() == object.Job {
		return nil
	}
	return slices.DeleteFunc(object.References(live), func(id resource.ID) bool { return id.GroupKind() == object.Service })
}
