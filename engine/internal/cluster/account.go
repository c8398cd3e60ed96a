package cluster

import (
	"context"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/rbac"
)

// noNamespace is no valid name of a namespace. A review of rules needs one, and for this one it has only those of the whole cluster.
const noNamespace = "stateengine.dev"

// Account asks the server what the client may do. Whatever it cannot find out counts as allowed.
// It is not safe for concurrent use.
type Account struct {
	client client.Client
	// silent tells that a review has failed, after which no more are made.
	silent  bool
	rules   map[string][]rbacv1.PolicyRule
	answers map[rbac.Permission]bool
	user    *authenticationv1.UserInfo
}

// Account returns the account of the Reader's client. It has asked nothing yet.
func (r *Reader) Account() *Account {
	return &Account{client: r.client, rules: map[string][]rbacv1.PolicyRule{}, answers: map[rbac.Permission]bool{}}
}

// Allows is false only if the server has said no to this very permission. The account's rules settle most
// questions in one request, but they leave out authorizers other than RBAC.
func (a *Account) Allows(ctx context.Context, p rbac.Permission) bool {
	return p.GrantedBy(a.rulesIn(ctx, noNamespace)) || p.Namespace != "" && p.GrantedBy(a.rulesIn(ctx, p.Namespace)) ||
		a.ask(ctx, p.ForAnyName()) || a.ask(ctx, p)
}

// Prefetch makes the review with which Allows begins.
func (a *Account) Prefetch(ctx context.Context) { a.rulesIn(ctx, noNamespace) }

func (a *Account) rulesIn(ctx context.Context, namespace string) []rbacv1.PolicyRule {
	rules, asked := a.rules[namespace]
	if asked {
		return rules
	}
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	answered := a.review(ctx, authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectRulesReview"), review)
	// A real server would at least list the rule that allows the review.
	a.silent = !answered || len(review.Status.ResourceRules) == 0 && !review.Status.Incomplete
	for _, rule := range review.Status.ResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
	}
	a.rules[namespace] = rules
	return rules
}

func (a *Account) ask(ctx context.Context, p rbac.Permission) bool {
	allowed, asked := a.answers[p]
	if asked {
		return allowed
	}
	plural, subresource, _ := strings.Cut(p.Resource, "/")
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
		Verb: p.Verb, Group: p.Group, Resource: plural, Subresource: subresource, Namespace: p.Namespace, Name: p.Name,
	}}}
	a.silent = !a.review(ctx, authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"), review)
	a.answers[p] = a.silent || review.Status.Allowed || review.Status.EvaluationError != ""
	return a.answers[p]
}

// MayBe is false only if the account is certainly not this subject of a binding.
func (a *Account) MayBe(ctx context.Context, subject rbacv1.Subject) bool {
	if a.user == nil {
		review := &authenticationv1.SelfSubjectReview{}
		a.review(ctx, authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"), review)
		a.user = &review.Status.UserInfo
	}
	switch {
	case a.user.Username == "":
		return true
	case subject.Kind == rbacv1.GroupKind:
		return slices.Contains(a.user.Groups, subject.Name)
	case subject.Kind == rbacv1.ServiceAccountKind:
		return a.user.Username == "system:serviceaccount:"+subject.Namespace+":"+subject.Name
	}
	return a.user.Username == subject.Name
}

// review sends a review untyped, since the client's scheme may lack its type, and tells whether it was answered.
// A review stores nothing. It is sent as a dry run so that whatever watches for writes knows that too.
func (a *Account) review(ctx context.Context, gvk schema.GroupVersionKind, review client.Object) bool {
	u, err := object.From(review)
	if a.silent || err != nil {
		return false
	}
	u.SetGroupVersionKind(gvk)
	delete(u.Object, "status")
	return a.client.Create(ctx, u, client.DryRunAll) == nil && object.Into(u, review) == nil
}
