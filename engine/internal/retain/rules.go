package retain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

const (
	usedByKept = "%s, which stays, uses it"
	takesKept  = "deleting it would also delete %s, which stays"
)

func (p *Prune) takenOver(_ context.Context, c Candidate) (string, error) {
	if taker := p.TakenBy(c); taker != "" {
		return "no longer this graph's: it belongs to " + taker, nil
	}
	return "", nil
}

func (*Prune) onlyExists(_ context.Context, c Candidate) (string, error) {
	if c.State == resource.Exists {
		return "its state is exists, so the graph never deletes it", nil
	}
	return "", nil
}

func (*Prune) markedToKeep(_ context.Context, c Candidate) (string, error) {
	if c.Keep {
		return "its node is marked keep", nil
	}
	if annotation := object.MarkedToKeep(c.Live); annotation != "" {
		return "it is marked to be kept by " + annotation, nil
	}
	if object.Annotation(c.Live, object.ReleasedAnnotation) != "" {
		return "an earlier run kept it, as its annotation " + object.ReleasedAnnotation + " shows", nil
	}
	return "", nil
}

func (p *Prune) orphaned(_ context.Context, c Candidate) (string, error) {
	ownerIsGoing := p.Destroying && p.Graph.Owner != nil && p.Graph.Owner.GetDeletionTimestamp() != nil
	// A foreground deletion takes the reference from an object that the inventory owns too.
	isAnchored := slices.ContainsFunc(c.Live.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.Name == model.InventoryPrefix+p.Graph.Name })
	if p.Orphaning || ownerIsGoing && c.Member.Controlled && !p.Graph.Controls(c.Live) && !isAnchored {
		return "its owner was deleted with orphan propagation", nil
	}
	return "", nil
}

// adoptedSince lets go of an object that the graph has adopted since the revision that it goes back to, so that no later run prunes it.
func (p *Prune) adoptedSince(_ context.Context, c Candidate) (string, error) {
	if p.RollingBack && c.Member.Adopted {
		return "it was there before the graph adopted it, so a rollback lets it go, without restoring what it held then", nil
	}
	return "", nil
}

func (p *Prune) leftByRollback(_ context.Context, c Candidate) (string, error) {
	switch kind := c.ID.GroupKind(); {
	case !p.RollingBack:
	case kind == object.CRD || kind == object.Claim || c.Member.CreateOnly:
		return "a rollback leaves CRDs, PVCs and create-only objects as they are", nil
	case p.Added != nil && !p.Added[c.ID]:
		return "it was there before the failed run", nil
	}
	return "", nil
}

func (p *Prune) lacksDeleteHooks(_ context.Context, c Candidate) (string, error) {
	if c.Member.DeleteHooks && !c.HasDeleteHooks() && !p.SkipHooks {
		return "it had Delete hooks, which left the graph with it and so cannot run: to run them, add it back with the state absent, or destroy with a graph that still has it", nil
	}
	return "", nil
}

// takesKeptObjects keeps an owner, Namespace or CRD whose deletion would take along an object that has to stay.
func (p *Prune) takesKeptObjects(ctx context.Context, c Candidate) (string, error) {
	keptByOwner, err := p.KeptByOwner(ctx)
	if err != nil {
		return "", err
	}
	if dependent, ok := keptByOwner[c.Live.GetUID()]; ok {
		return fmt.Sprintf(takesKept, dependent), nil
	}
	if reason, err := p.firstExisting(ctx, takesKept, c.Member.Contents); reason != "" || err != nil {
		return reason, err
	}
	if kind := c.ID.GroupKind(); kind != object.Namespace && kind != object.CRD {
		return "", nil
	}
	holdsInventory := c.ID == p.Graph.NamespaceID()
	if holdsInventory && !p.Destroying {
		return "it holds the graph's inventory", nil
	}
	for _, kept := range p.keptSoFar() {
		if contains(c.Live, kept.ID) {
			return fmt.Sprintf(takesKept, kept.ID), nil
		}
		if holdsInventory && !kept.terms.DropsEntry() {
			return fmt.Sprintf("it holds the graph's inventory, which still lists %s", kept.ID), nil
		}
	}
	for _, id := range p.Wanted {
		if contains(c.Live, id) {
			return fmt.Sprintf(takesKept, id), nil
		}
	}
	return "", nil
}

// contains tells whether deleting a Namespace or a CRD deletes the object id.
func contains(container *unstructured.Unstructured, id resource.ID) bool {
	if object.IDOf(container).GroupKind() == object.Namespace {
		return id.Namespace == container.GetName()
	}
	return id.GroupKind() == definedKind(container)
}

// firstExisting puts the first of the objects that exists into a reason, or returns "".
func (p *Prune) firstExisting(ctx context.Context, reason string, ids []resource.ID) (string, error) {
	for _, id := range ids {
		live, err := p.Objects.Find(ctx, id)
		if err != nil {
			return "", err
		}
		if live != nil {
			return fmt.Sprintf(reason, id), nil
		}
	}
	return "", nil
}

// usedByKeptWorkload keeps an object without which the pods of a workload that stays could not start again.
func (p *Prune) usedByKeptWorkload(ctx context.Context, c Candidate) (string, error) {
	p.mu.Lock()
	user, used := p.usedBy[c.ID]
	p.mu.Unlock()
	if used {
		return fmt.Sprintf(usedByKept, user), nil
	}
	for _, id := range c.Member.Users {
		live, err := p.Objects.Find(ctx, id)
		if err != nil {
			return "", err
		}
		if slices.Contains(Needs(live), c.ID) {
			return fmt.Sprintf(usedByKept, id), nil
		}
	}
	return "", nil
}

func (p *Prune) holdsData(ctx context.Context, c Candidate) (string, error) {
	if p.MayLose(c.Vertex) {
		return "", nil
	}
	data, err := p.Data.In(ctx, c.Live)
	isPassword := (c.Member.CreateOnly || c.State == resource.CreateOnly || c.Member.Random && !p.Uninstalling) && c.ID.GroupKind() == object.Secret
	if data == "" && err == nil && isPassword {
		data, err = p.unlocksData(ctx, c.Member)
	}
	if data == "" || err != nil {
		return "", err
	}
	flag := Flag(c.ID, p.Graph.Namespace)
	if IsShared(c.ID.GroupKind()) {
		return data + ", whoever made it: a plan with " + flag + " lists what would go", nil
	}
	return data + ": to delete it, give it as absent, or pass " + flag, nil
}

func (p *Prune) takesFromOtherGraphs(ctx context.Context, c Candidate) (string, error) {
	if p.MayLose(c.Vertex) {
		return "", nil
	}
	taken, err := p.Graphs.In(ctx, c.Live)
	if taken == "" || err != nil {
		return "", err
	}
	return taken + ": it stays until that is gone, or its node has allowDataLoss", nil
}

// unlocksData says which data that stays a create-only or generated Secret may be the only key to, or "".
func (p *Prune) unlocksData(ctx context.Context, secret inventory.Member) (string, error) {
	staying := map[resource.ID]bool{}
	for _, kept := range p.keptSoFar() {
		staying[kept.ID] = true
		if kept.ID.Namespace == secret.Namespace && slices.Contains(SpecStrings(kept.Live), secret.Name) {
			return fmt.Sprintf(usedByKept, kept.ID), nil
		}
	}
	if reason, err := p.firstExisting(ctx, usedByKept, secret.Users); reason != "" || err != nil || len(secret.Claims) == 0 && !secret.Adopted {
		return reason, err
	}
	var doubtful []resource.ID
	claims, err := p.Objects.ListOnce(ctx, object.Claim.WithVersion("v1"), secret.Namespace)
	for _, claim := range claims {
		id := object.IDOf(claim)
		_, leaves := p.Leaving[id]
		pruned := leaves && !staying[id]
		switch {
		case pruned || object.Terminating(claim):
		case namesClaim(secret.Claims, id.Name):
			return fmt.Sprintf("the workload that used it left its data in %s", id), nil
		case secret.Adopted:
			doubtful = append(doubtful, id)
		}
	}
	if len(secret.Claims) == 0 {
		err = apierror.IgnoreForbidden(err) // Only a graph with PVCs has to be allowed to list them.
	}
	if err != nil || len(doubtful) == 0 {
		return "", err
	}
	theirs, err := p.Graphs.Claims(ctx, secret.Namespace)
	if doubtful = slices.DeleteFunc(doubtful, func(id resource.ID) bool { return namesClaim(theirs, id.Name) }); err != nil || len(doubtful) == 0 {
		return "", err
	}
	return fmt.Sprintf("it is older than its entry in the inventory, so a workload that used it before may have left its data in %s", doubtful[0]), nil
}

// SpecStrings returns every string in the spec of live. A custom resource may name a Secret in any field.
func SpecStrings(live *unstructured.Unstructured) (all []string) {
	object.EachString(object.Get(live, "spec"), func(s string) { all = append(all, s) })
	return all
}

// usedByOldPods keeps an object for a workload that is held or not waited for, and whose old pods may therefore still run.
func (p *Prune) usedByOldPods(ctx context.Context, c Candidate) (string, error) {
	kind := c.ID.GroupKind()
	for _, unready := range p.Unready {
		if c.ID.Namespace != "" && unready.ID.Namespace != c.ID.Namespace {
			continue
		}
		reason := "old pods may still need it, since " + unready.Label() + " is not ready"
		servesMeanwhile := (object.Serves(kind) || kind == object.Service) && unready.ID.GroupKind() != object.Job
		// The controller of a custom workload may start old pods again, as when it aborts a canary or scales up from zero.
		mayRestart := !object.BuiltIn(unready.ID.GroupKind()) && !strings.HasSuffix(unready.ID.Kind, "Route")
		isConfig := kind == object.ConfigMap || kind == object.Secret || kind == object.ServiceAccount
		if servesMeanwhile || object.IsRBAC(kind) || mayRestart && isConfig {
			return reason, nil
		}
		pods, err := p.Objects.ListOnce(ctx, object.Pod.WithVersion("v1"), unready.ID.Namespace)
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool { return slices.Contains(object.References(pod), c.ID) }) {
			return reason, nil
		}
	}
	return "", nil
}
