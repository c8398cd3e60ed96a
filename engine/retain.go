package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// stay is on what terms an object that has left the graph stays in the cluster.
type stay int

const (
	// stayListed keeps its entry, so that a run with the permission can still delete it.
	stayListed stay = iota
	// letGo drops its entry.
	letGo
	// forNow keeps its entry, and expects a later run to delete it.
	forNow
)

const allowDataLoss = ": to delete it, give it as absent, or pass --allow-data-loss"

// retain says why an object that has left the graph must not be deleted, or "".
func (p *pass) retain(ctx context.Context, n *node, live *unstructured.Unstructured) (string, stay, error) {
	member, _ := p.inventory.Member(n.ID)
	switch mark := object.MarkedToKeep(live); {
	case n.Keep:
		return "its node is marked keep", letGo, nil
	case mark != "":
		return "it is marked to be kept by " + mark, letGo, nil
	case p.destroying && member.Controlled && p.graph.Owner != nil && p.graph.Owner.GetDeletionTimestamp() != nil && !p.graph.Controls(live):
		return "its owner was deleted with orphan propagation", letGo, nil
	case member.DeleteHooks && !n.hasDeleteHooks() && !p.opts.SkipHooks:
		return "it had Delete hooks, which are not at hand: give it as absent, destroy with its graph, or pass --skip-hooks", stayListed, nil
	}
	if reason, err := p.shelters(ctx, n, live, member); reason != "" || err != nil {
		return reason, stayListed, err
	}
	if user, found, err := p.keptUser(ctx, n, member); found || err != nil {
		return fmt.Sprintf("%s, which stays, uses it", user), stayListed, err
	}
	if !p.allowsDataLoss(n) {
		data, err := p.dataIn(ctx, live)
		if data == "" && err == nil && member.CreateOnly && n.is(object.Secret) {
			data, err = p.unlocksData(ctx, member)
		}
		if data != "" || err != nil {
			return data + allowDataLoss, stayListed, err
		}
	}
	reason, err := p.stillInUse(ctx, n)
	return reason, forNow, err
}

// keptUser finds a workload that stays, and whose pods could not start again without the object.
func (p *pass) keptUser(ctx context.Context, n *node, member inventory.Member) (id resource.ID, found bool, err error) {
	p.keeping.Lock()
	id, found = p.needed[n.ID]
	p.keeping.Unlock()
	if found {
		return id, true, nil
	}
	for _, id := range member.Users {
		if live, err := p.find(ctx, id); slices.Contains(needs(live), n.ID) || err != nil {
			return id, err == nil, err
		}
	}
	return id, false, nil
}

// needs returns what the future pods of a live object use. A Job has had its pods.
func needs(live *unstructured.Unstructured) []resource.ID {
	if live == nil || object.Terminating(live) || object.IDOf(live).GroupKind() == object.Job {
		return nil
	}
	return object.Uses(live)
}

// unlocksData says which data that stays a create-only Secret may be the only key to, or "".
func (p *pass) unlocksData(ctx context.Context, secret inventory.Member) (string, error) {
	for _, kept := range p.keptNodes() {
		uses := false
		if live := kept.facts().live; live != nil && kept.ID.Namespace == secret.Namespace {
			object.EachString(live.Object["spec"], func(s string) { uses = uses || s == secret.Name })
		}
		if uses {
			return fmt.Sprintf("%s, which stays, uses it", kept.ID), nil
		}
	}
	if id, found, err := p.firstExisting(ctx, secret.Users); found || err != nil {
		return fmt.Sprintf("%s, which stays, uses it", id), err
	}
	if len(secret.Claims) == 0 {
		return "", nil
	}
	claims, err := p.neighbours(ctx, cluster.V1(object.Claim), secret.Namespace)
	for _, claim := range claims {
		if leaving := p.byID[object.IDOf(claim)]; object.Terminating(claim) || leaving != nil && leaving.decision.action != Keep {
			continue
		}
		if slices.ContainsFunc(secret.Claims, func(name string) bool {
			return name == claim.GetName() || strings.HasSuffix(name, "-") && handover.Ordinal(claim.GetName(), name) >= 0
		}) {
			return fmt.Sprintf("the workload that used it left its data in %s", object.IDOf(claim)), nil
		}
	}
	return "", err
}

func (p *pass) firstExisting(ctx context.Context, ids []resource.ID) (id resource.ID, found bool, err error) {
	for _, id := range ids {
		live, err := p.find(ctx, id)
		if live != nil || err != nil {
			return id, live != nil, err
		}
	}
	return id, false, nil
}

func (p *pass) keptNodes() []*node {
	p.keeping.Lock()
	defer p.keeping.Unlock()
	kept := slices.Clone(p.kept)
	slices.SortFunc(kept, func(a, b *node) int { return a.at - b.at })
	return kept
}

// contains tells whether deleting a Namespace or a CRD deletes the object id.
func contains(container *unstructured.Unstructured, id resource.ID) bool {
	if object.IDOf(container).GroupKind() == object.Namespace {
		return id.Namespace == container.GetName()
	}
	return id.GroupKind() == schema.GroupKind{Group: object.String(container, "spec", "group"), Kind: object.String(container, "spec", "names", "kind")}
}

// shelters names an object that has to stay and would go with live, or returns "".
func (p *pass) shelters(ctx context.Context, n *node, live *unstructured.Unstructured, member inventory.Member) (string, error) {
	const reason = "deleting it would also delete %s, which stays"
	dependents, err := p.keptDependents(ctx)
	if dependent, ok := dependents[live.GetUID()]; ok || err != nil {
		return fmt.Sprintf(reason, dependent), err
	}
	if id, found, err := p.firstExisting(ctx, member.Shelters); found || err != nil {
		return fmt.Sprintf(reason, id), err
	}
	if !n.is(object.Namespace) && !n.is(object.CRD) {
		return "", nil
	}
	if n.ID == p.homeID() && !p.destroying {
		return "it holds the graph's inventory", nil
	}
	staying := p.keptNodes()
	for _, wanted := range p.main.nodes {
		if !wanted.IsGroup && wanted.state != resource.Absent && !wanted.facts().left {
			staying = append(staying, wanted)
		}
	}
	for _, other := range staying {
		if contains(live, other.ID) {
			return fmt.Sprintf(reason, other.ID), nil
		}
		if n.ID == p.homeID() && other.staysListed {
			return fmt.Sprintf("it holds the graph's inventory, which still lists %s", other.ID), nil
		}
	}
	return "", nil
}

// stillInUse says why an object must wait for a workload that is held or not
// waited for, and whose old pods may therefore still run, or returns "".
func (p *pass) stillInUse(ctx context.Context, n *node) (string, error) {
	kind := n.ID.GroupKind()
	for _, other := range p.unsettled() {
		if n.ID.Namespace != "" && other.ID.Namespace != n.ID.Namespace {
			continue
		}
		reason := "old pods may still need it, since " + other.Label() + " is not ready"
		if object.IsRBAC(kind) || (object.Serves(kind) || kind == object.Service) && !other.is(object.Job) {
			return reason, nil
		}
		pods, err := p.neighbours(ctx, handover.Pods, other.ID.Namespace)
		if err != nil || slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool { return slices.Contains(object.Uses(pod), n.ID) }) {
			return reason, err
		}
	}
	return "", nil
}

// staysUnready tells whether a node ends, or in a rehearsal is going to end, without its pods replaced.
func (p *pass) staysUnready(n *node) bool {
	if _, hasPods := object.TemplatePath(n.ID.GroupKind()); !hasPods && !n.is(object.Service) || n.is(object.CronJob) {
		return false
	}
	f := n.facts()
	if n.is(object.Job) && !n.NoWait {
		return false // A suspended Job has no pods.
	}
	if n.decision.vetoed || f.Phase == Held || !p.rehearsal || n.is(object.Service) {
		return n.decision.vetoed && f.live != nil || f.Phase == Held
	}
	return n.NoWait && !f.serving || f.planned == Update && (object.Get(f.desired, "spec", "paused") == true ||
		object.String(f.desired, "spec", "updateStrategy", "type") == "OnDelete" ||
		object.Int(f.desired, "spec", "updateStrategy", "rollingUpdate", "partition") > 0)
}
