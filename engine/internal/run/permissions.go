package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/rbac"
	"github.com/stateengine/stateengine/resource"
)

// lack is a permission that the account does not have, and the first thing that needs it.
type lack struct {
	rbac.Permission
	purpose string
}

// lacksError lists missing permissions. It is Forbidden, as the failure that it forestalls would have been.
type lacksError []lack

func (e lacksError) Error() string {
	var b strings.Builder
	b.WriteString("forbidden: the account lacks RBAC permissions (stateengine rbac prints the roles that a graph needs):")
	for _, l := range e {
		fmt.Fprintf(&b, "\n  - it cannot %s, for %s", l.Permission, l.purpose)
	}
	return b.String()
}

func (e lacksError) Unwrap() error {
	return apierrors.NewForbidden(e[0].GroupResource, e[0].Name, errors.New("the account cannot "+e[0].String()))
}

// audit compares what a plan needs with what the account may do.
type audit struct {
	planned *round
	account *cluster.Account
	// granted has the permissions that need no review, and gains those that pass one.
	granted map[rbac.Permission]bool
	// earlier has those that the last pass of Reconcile found granted.
	earlier map[rbac.Permission]bool
	// grantors are the roles and bindings that the plan writes.
	grantors []*unstructured.Unstructured
}

func newAudit(planned *round, account *cluster.Account) *audit {
	a := &audit{planned: planned, account: account, granted: map[rbac.Permission]bool{}}
	for _, n := range planned.graph.nodes {
		if d := n.Snapshot().Decision; d.Action.Writes() && d.After != nil && object.IsRBAC(n.ID.GroupKind()) {
			a.grantors = append(a.grantors, d.After)
		}
	}
	return a
}

// checkPermissions returns an error that lists every permission for want of which an Apply would fail.
// If the plan was itself denied a request, it is made again by prediction, to see what would come after that.
func checkPermissions(ctx context.Context, planned *round) error {
	matters := func(n *node) bool { return n.Snapshot().Err != nil || hasWork(n.Snapshot()) }
	if !slices.ContainsFunc(planned.nodes(), matters) {
		return nil
	}
	// To refuse the whole run would leave a handover half done.
	if slices.ContainsFunc(planned.graph.nodes, func(n *node) bool { return n.Snapshot().Phase.Succeeded() && planned.inHandover(n.Vertex) }) {
		refuseUnpermitted(ctx, planned, nil)
		return nil
	}
	account := planned.account
	if slices.ContainsFunc(planned.failures(), rbac.IsDenied) {
		again := *planned.call
		again.Client, again.account = predicting(planned.Client), nil
		if predicted, err := again.plan(ctx); err == nil {
			planned = predicted
		}
	} else if !planned.complete() {
		return nil
	}
	a := newAudit(planned, account)
	var all []lack
	writes := false
	for _, n := range planned.nodes() {
		needed := needsOf(planned, n.Snapshot())
		writes = writes || len(needed) > 0
		// One object stands for all that lack a verb on a resource, which saves a review for each.
		needed = slices.DeleteFunc(append(needed, n.denied...), func(p rbac.Permission) bool {
			return slices.ContainsFunc(all, func(l lack) bool { return l.ForAnyName() == p.ForAnyName() })
		})
		all = append(all, a.lacksOf(ctx, n, needed)...)
	}
	if writes {
		all = append(all, a.lacks(ctx, needsOfRecords(planned), "the graph's lock and inventory")...)
	}
	return listOf(all)
}

// refuseUnpermitted fails the plan of each node that lacks a permission, for a run that goes on with other nodes.
// granted is what an earlier pass has returned, so that a pass which only waits makes no review.
func refuseUnpermitted(ctx context.Context, planned *round, granted map[rbac.Permission]bool) map[rbac.Permission]bool {
	if planned.opts.Offline {
		return nil
	}
	a := newAudit(planned, planned.reader.Account())
	a.earlier = granted
	for _, n := range planned.graph.nodes {
		s := n.Snapshot()
		// A handover that has begun goes as far as it can.
		if !s.Phase.Succeeded() || !hasWork(s) || planned.inHandover(n.Vertex) {
			continue
		}
		if err := listOf(a.lacksOf(ctx, n, needsOf(planned, s))); err != nil {
			refuse(n, err)
		}
	}
	return a.granted
}

func hasWork(s task.Snapshot) bool { return s.Decision.Action.Writes() || len(s.Stages) > 0 }

// listOf returns the error for lacks, with a line for each verb on a resource, or nil for none.
func listOf(lacks []lack) error {
	if len(lacks) == 0 {
		return nil
	}
	slices.SortStableFunc(lacks, func(a, b lack) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	return lacksError(slices.CompactFunc(lacks, func(a, b lack) bool { return a.ForAnyName() == b.ForAnyName() }))
}

func (a *audit) lacksOf(ctx context.Context, n *node, needed []rbac.Permission) []lack {
	if len(needed) == 0 {
		return nil
	}
	lacks, s := a.lacks(ctx, needed, n.Label()), n.Snapshot()
	if d := s.Decision; d.Action.Writes() && d.Action != stage.Delete && d.After != nil && !d.Want.Unknown && isCertain(a.planned, s) {
		lacks = append(lacks, a.lacksToGrant(ctx, d.After, n.Label())...)
	}
	return lacks
}

func (a *audit) lacks(ctx context.Context, needed []rbac.Permission, purpose string) (lacks []lack) {
	for _, p := range needed {
		if !a.allows(ctx, p) && !a.mayGain(ctx, p) {
			lacks = append(lacks, lack{p, purpose})
		}
	}
	return lacks
}

func (a *audit) allows(ctx context.Context, p rbac.Permission) bool {
	allowed := a.granted[p] || a.earlier[p] || a.account.Allows(ctx, p)
	if allowed {
		a.granted[p] = true
	}
	return allowed
}

// lacksToGrant returns what the account lacks of the permissions that a role or a binding grants. The server lets
// nobody grant more than they have, unless they may escalate or bind.
func (a *audit) lacksToGrant(ctx context.Context, u *unstructured.Unstructured, label string) []lack {
	id, role := object.IDOf(u), u
	var waiver rbac.Permission
	switch kind := id.GroupKind(); {
	case rbac.IsRole(kind):
		waiver = rbac.Escalate(id)
	case rbac.IsBinding(kind):
		waiver = rbac.Bind(u)
		if role = a.plannedRole(rbac.RoleOf(u)); role == nil && !a.allows(ctx, waiver) {
			// Whether the account has what an unreadable role grants shows only in the run.
			seen, _ := a.planned.view.View.Get(ctx, cluster.V1(rbac.RoleOf(u).GroupKind()), rbac.RoleOf(u))
			role = seen.Object
		}
	default:
		return nil
	}
	if a.earlier[waiver] {
		a.granted[waiver] = true
		return nil
	}
	var lacks []lack
	for _, p := range rbac.Granted(rbac.RulesOf(role), id.Namespace) {
		lacks = append(lacks, a.lacks(ctx, []rbac.Permission{p}, label+", which grants that")...)
		if len(lacks) == 1 && a.allows(ctx, waiver) {
			return nil
		}
	}
	return lacks
}

// plannedRole returns a role as the run leaves it, or nil if the plan does not tell.
func (a *audit) plannedRole(id resource.ID) *unstructured.Unstructured {
	n := a.planned.graph.byID[id]
	if n == nil {
		return nil
	}
	s := n.Snapshot()
	if s.Want == nil || s.Want.Unknown || object.Get(s.Live, "aggregationRule") != nil {
		return nil
	}
	return s.Live
}

// mayGain tells whether the run may give the account a permission, through a role or a binding that it writes.
func (a *audit) mayGain(ctx context.Context, p rbac.Permission) bool {
	return slices.ContainsFunc(a.grantors, func(u *unstructured.Unstructured) bool {
		id := object.IDOf(u)
		if id.Namespace != "" && id.Namespace != p.Namespace {
			return false
		}
		roleID := id
		if rbac.IsBinding(id.GroupKind()) {
			roleID = rbac.RoleOf(u)
		}
		if role := a.plannedRole(roleID); role != nil && !p.GrantedBy(rbac.RulesOf(role)) {
			return false
		}
		if rbac.IsRole(id.GroupKind()) {
			return a.allows(ctx, rbac.Escalate(id))
		}
		isAccount := func(subject *unstructured.Unstructured) bool {
			namespace := cmp.Or(object.String(subject, "namespace"), id.Namespace)
			return object.HasUnknown(subject) || a.account.MayBe(ctx, rbacv1.Subject{Kind: object.String(subject, "kind"), Name: object.String(subject, "name"), Namespace: namespace})
		}
		return slices.ContainsFunc(object.Items(u, "subjects"), isAccount) && a.allows(ctx, rbac.Bind(u))
	})
}
