package retain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// userKinds are the kinds that are searched for references. Pods of any other workload count as pods.
var userKinds = []schema.GroupKind{object.Pod, object.Deployment, object.StatefulSet, object.DaemonSet, object.ReplicaSet, object.Job, object.CronJob}

// Usage finds, in the cluster, the pods and workloads that refer to an object. It reads a
// namespace when it is first asked about it. It is safe for concurrent use.
type Usage struct {
	Objects Objects

	owners      finder
	mu          sync.Mutex
	byNamespace map[string]*census
}

// census is the pods and workloads of a namespace, or of the cluster, with nothing but their metadata.
type census struct {
	byID      map[resource.ID]*unstructured.Unstructured
	users     map[resource.ID][]user
	usedKinds map[schema.GroupKind]bool
	// children is nil until childrenIn has filled it.
	children map[types.UID][]resource.ID
	// unlisted are the kinds that the account may not list.
	unlisted []string
}

type user struct {
	*unstructured.Unstructured
	finished bool
}

// Outlook is what a run does to the pods and workloads that it finds.
type Outlook struct {
	// Goes tells whether the run deletes an object, of which only the metadata may be given.
	Goes func(context.Context, *unstructured.Unstructured) (bool, error)
	// Rewritten are the workloads whose live templates do not count, because the run has yet to write others.
	Rewritten map[resource.ID]bool
	// Restarted are the workloads whose present pods the run replaces.
	Restarted map[resource.ID]bool
}

func (u *Usage) censusOf(ctx context.Context, namespace string) (*census, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if c := u.byNamespace[namespace]; c != nil {
		return c, nil
	}
	c := &census{byID: map[resource.ID]*unstructured.Unstructured{}, users: map[resource.ID][]user{}, usedKinds: map[schema.GroupKind]bool{}}
	for _, kind := range userKinds {
		err := u.Objects.Each(ctx, kind.WithVersion("v1"), namespace, c.add)
		if apierror.IgnoreForbidden(err) != nil {
			return nil, err
		}
		if err != nil {
			c.unlisted = append(c.unlisted, strings.ToLower(kind.Kind)+"s")
		}
		if err != nil && kind == object.Pod {
			break // The check is not made at all.
		}
	}
	if u.byNamespace == nil {
		u.byNamespace = map[string]*census{}
	}
	u.byNamespace[namespace] = c
	return c, nil
}

func (c *census) add(live *unstructured.Unstructured) {
	id := object.IDOf(live)
	slim := object.Stub(live.GroupVersionKind(), id.Namespace, id.Name)
	slim.SetUID(live.GetUID())
	slim.SetLabels(live.GetLabels())
	slim.SetOwnerReferences(live.GetOwnerReferences())
	slim.SetDeletionTimestamp(live.GetDeletionTimestamp())
	c.byID[id] = slim
	isHistory := id.GroupKind() == object.ReplicaSet && object.Size(live) == 0 && len(live.GetOwnerReferences()) > 0
	if isHistory || object.Terminating(live) {
		return
	}
	for _, used := range object.References(live) {
		c.users[used] = append(c.users[used], user{slim, object.Finished(live)})
		c.usedKinds[used.GroupKind()] = true
	}
}

// Unchecked says what could not be searched for users of an object, or "". It makes no request.
func (u *Usage) Unchecked(id resource.ID) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	c := u.byNamespace[id.Namespace]
	if c == nil || len(c.unlisted) == 0 {
		return ""
	}
	where := "all namespaces"
	if id.Namespace != "" {
		where = "the namespace " + id.Namespace
	}
	if c.unlisted[0] == "pods" {
		return "whether it is in use was not checked, because the account may not list pods in " + where
	}
	return fmt.Sprintf("no pod uses it, but whether a workload does was not checked, because the account may not list %s in %s", strings.Join(c.unlisted, ", "), where)
}

// User says what refers to an object and outlasts the run, or returns "".
func (u *Usage) User(ctx context.Context, id resource.ID, outlook Outlook) (string, error) {
	return u.find(ctx, id, outlook, func(by user) bool { return !by.finished || holdsClaim(by, id) })
}

// holdsClaim tells whether Kubernetes keeps a PVC for a user's sake, which it does for a pod that has ended too.
func holdsClaim(by user, id resource.ID) bool {
	return id.GroupKind() == object.Claim && by.GetKind() == object.Pod.Kind
}

// Holder says what would keep a live PVC or PersistentVolume from going once it is deleted, or returns "".
func (u *Usage) Holder(ctx context.Context, live *unstructured.Unstructured, outlook Outlook) (string, error) {
	id := object.IDOf(live)
	if id.GroupKind() == object.Claim {
		return u.find(ctx, id, outlook, func(by user) bool { return holdsClaim(by, id) })
	}
	if id.GroupKind() != object.Volume || object.String(live, "status", "phase") != "Bound" {
		return "", nil
	}
	ref := object.Strings(live, "spec", "claimRef")
	claim, err := u.Objects.Find(ctx, object.Ref(object.Claim, ref["namespace"], ref["name"]))
	if claim == nil || object.Terminating(claim) {
		return "", apierror.IgnoreForbidden(err)
	}
	if goes, err := outlook.Goes(ctx, claim); goes || err != nil {
		return "", err
	}
	return object.IDOf(claim).String(), nil
}

func (u *Usage) find(ctx context.Context, id resource.ID, outlook Outlook, counts func(user) bool) (string, error) {
	c, err := u.censusOf(ctx, id.Namespace)
	if err != nil {
		return "", err
	}
	for _, by := range c.users[id] {
		if !counts(by) || outlook.Rewritten[object.IDOf(by.Unstructured)] {
			continue
		}
		line, err := u.lineage(ctx, c, by.Unstructured)
		if err != nil {
			return "", err
		}
		stays, err := outlook.spares(ctx, line)
		if err != nil {
			return "", err
		}
		if stays {
			return describe(by, line), nil
		}
	}
	return "", nil
}

// describe names a user by its topmost owner, since the names of pods change from plan to plan.
func describe(by user, line []*unstructured.Unstructured) string {
	// An inventory may be the only owner of a workload, and is no name for it.
	isInventory := func(u *unstructured.Unstructured) bool {
		return u.GetKind() == inventory.Kind.Kind && object.Label(u, inventory.IDLabel) != ""
	}
	if i := slices.IndexFunc(line, isInventory); i > 0 {
		line = line[:i]
	}
	root := line[len(line)-1]
	name := object.IDOf(root).String()
	switch {
	case by.finished:
		return "the finished " + object.IDOf(by.Unstructured).String()
	case root != by.Unstructured && by.GetKind() == object.Pod.Kind && root.GetKind() != "Node":
		return "a pod of " + name
	}
	return object.IDOf(by.Unstructured).String()
}

// spares tells whether the run leaves the first object of a lineage as it is.
func (o Outlook) spares(ctx context.Context, line []*unstructured.Unstructured) (bool, error) {
	for i, u := range line {
		if object.Terminating(u) || i > 0 && o.Restarted[object.IDOf(u)] {
			return false, nil
		}
		if goes, err := o.Goes(ctx, u); goes || err != nil {
			return false, err
		}
	}
	return true, nil
}

// lineage returns an object and then its owners, the nearest first. Of an owner that cannot be read it has what the reference tells.
func (u *Usage) lineage(ctx context.Context, c *census, child *unstructured.Unstructured) (line []*unstructured.Unstructured, err error) {
	line = append(line, child)
	for ref := decidingOwner(child); ref != nil && len(line) < deepestOwner; ref = decidingOwner(child) {
		owner := c.byID[ownerID(child, *ref)]
		if owner == nil {
			if owner, err = u.owners.owner(ctx, u.Objects, child, *ref); apierror.IgnoreForbidden(err) != nil {
				return nil, err
			}
		}
		if owner == nil {
			owner = presumedOwner(child, *ref)
		}
		line, child = append(line, owner), owner
	}
	return line, nil
}

// presumedOwner stands for an owner that cannot be read. A Deployment names each ReplicaSet after itself and the pods' hash.
func presumedOwner(child *unstructured.Unstructured, ref metav1.OwnerReference) *unstructured.Unstructured {
	owner := object.Stub(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), ownerID(child, ref).Namespace, ref.Name)
	owner.SetUID(ref.UID)
	name, hasHash := strings.CutSuffix(ref.Name, "-"+object.Label(child, object.HashLabel))
	if hasHash && ref.Kind == object.ReplicaSet.Kind {
		owner.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: ref.APIVersion, Kind: object.Deployment.Kind, Name: name}})
	}
	return owner
}

// UsedChild says which Secret, ConfigMap or PVC that is in use would be deleted along with owner, or returns "".
func (u *Usage) UsedChild(ctx context.Context, owner *unstructured.Unstructured, outlook Outlook) (string, error) {
	// To look for those in the whole cluster is worth it only for a custom resource.
	if owner.GetNamespace() == "" && object.BuiltIn(object.IDOf(owner).GroupKind()) {
		return "", nil
	}
	children, err := u.childrenIn(ctx, owner.GetNamespace())
	if err != nil {
		return "", err
	}
	for _, id := range children[owner.GetUID()] {
		if by, err := u.User(ctx, id, outlook); by != "" || err != nil {
			return fmt.Sprintf("deleting it would also delete %s, which %s uses", id, by), err
		}
	}
	return "", nil
}

// childrenIn maps each owner to the Secrets, ConfigMaps and PVCs of a namespace that go with it.
func (u *Usage) childrenIn(ctx context.Context, namespace string) (map[types.UID][]resource.ID, error) {
	c, err := u.censusOf(ctx, namespace)
	if err != nil {
		return nil, err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if c.children != nil {
		return c.children, nil
	}
	children := map[types.UID][]resource.ID{}
	for _, kind := range []schema.GroupKind{object.Secret, object.ConfigMap, object.Claim} {
		if !c.usedKinds[kind] {
			continue
		}
		items, err := u.Objects.Search(ctx, kind, namespace, "")
		if apierror.IgnoreForbidden(err) != nil {
			return nil, err
		}
		for i := range items {
			if ref := decidingOwner(&items[i]); ref != nil {
				children[ref.UID] = append(children[ref.UID], object.Ref(kind, items[i].Namespace, items[i].Name))
			}
		}
	}
	c.children = children
	return children, nil
}
