package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// appliers are the field managers of tools that apply whole manifests. Adoption
// takes over their fields, and leaves those of controllers and of edits by hand.
var appliers = []string{
	"kubectl", "kubectl-client-side-apply", "kubectl-last-applied", "kubectl-create", "kubectl-replace", "kubectl-expose", "kubectl-run",
	"before-first-apply", "helm", "helm-controller", "kustomize-controller", "argocd-controller", "argocd-application-controller",
	"kapp", "Terraform", "pulumi-kubernetes",
}

// owns tells whether a live object is the graph's. One that has the marks but
// no entry, such as one that was once kept, is taken back without a flag. That
// needs the annotation too, since controllers copy labels to their children.
func (p *pass) owns(n *node, live *unstructured.Unstructured) bool {
	if object.Label(live, object.PartOfLabel) != p.setID {
		return false
	}
	if _, listed := p.inventory.Member(n.ID); listed {
		return true
	}
	return object.Annotation(live, object.GraphAnnotation) != "" && (metav1.GetControllerOfNoCopy(live) == nil || p.graph.Controls(live))
}

const takenAwayBy = "no longer this graph's: it belongs to "

// takenAway tells whether a member that has left the graph has become someone else's.
func (p *pass) takenAway(n *node, live *unstructured.Unstructured) bool {
	return n.leaving && object.Label(live, object.PartOfLabel) != p.setID
}

func (p *pass) mayAdopt(n *node, live *unstructured.Unstructured) error {
	if !p.opts.Adopt && !n.Adopt && (!p.graph.Controls(live) || object.Label(live, object.PartOfLabel) != "") {
		return fmt.Errorf("%w: it belongs to %s; to take it over, set adopt on its node or pass --adopt", ErrNotOwned, ownerOf(live))
	}
	if release := object.Annotation(live, "meta.helm.sh/release-name"); release != "" {
		n.warn(fmt.Sprintf("helm uninstall %s would still delete it: delete the release's Secrets (owner=helm,name=%[1]s) instead", release))
	}
	return nil
}

// ownerOf names whoever made a live object, as well as it shows.
func ownerOf(live *unstructured.Unstructured) string {
	if controller := metav1.GetControllerOfNoCopy(live); controller != nil {
		return fmt.Sprintf("its controller, %s %q", controller.Kind, controller.Name)
	}
	if name := object.Annotation(live, object.GraphAnnotation); name != "" && object.Label(live, object.PartOfLabel) != "" {
		return fmt.Sprintf("the graph %q", name)
	}
	for _, mark := range [][2]string{
		{"helm.toolkit.fluxcd.io/name", "the Flux HelmRelease"},
		{"kustomize.toolkit.fluxcd.io/name", "the Flux Kustomization"},
		{"argocd.argoproj.io/tracking-id", "the Argo CD application"},
		{"argocd.argoproj.io/instance", "the Argo CD application"},
		{"meta.helm.sh/release-name", "the Helm release"},
		{"kapp.k14s.io/app", "the kapp app"},
		{"config.k8s.io/owning-inventory", "the cli-utils inventory"},
		{object.PartOfLabel, "the ApplySet"},
	} {
		if name, _, _ := strings.Cut(cmp.Or(object.Annotation(live, mark[0]), object.Label(live, mark[0])), ":"); name != "" {
			return fmt.Sprintf("%s %q", mark[1], name)
		}
	}
	var managers []string
	for _, entry := range fields.Entries(live) {
		managers = append(managers, entry.Manager)
	}
	if len(managers) == 0 {
		return "someone else"
	}
	slices.Sort(managers)
	return fmt.Sprintf("someone else (written by %s)", strings.Join(slices.Compact(managers), ", "))
}

// takeOver chooses the managers whose fields become those of the engine's apply:
// its own patches, and on adoption the earlier applier or the owner's earlier operator.
func (p *pass) takeOver(live *unstructured.Unstructured, adopting bool) func(fields.Entry) bool {
	controlled := p.graph.Controls(live)
	return func(e fields.Entry) bool {
		return e.Manager == object.FieldManager ||
			adopting && (slices.Contains(appliers, e.Manager) || controlled && e.Owns("metadata", "ownerReferences"))
	}
}

// enlist brings a node's entry up to date. It comes before the object is written.
func (p *pass) enlist(n *node, live *unstructured.Unstructured, creating bool) {
	if n.state == resource.Exists || n.state == resource.CreateOnly && !creating && !p.owns(n, live) {
		p.inventory.Drop(n.ID)
		return
	}
	p.inventory.Enlist(n.ID, func(m *inventory.Member) {
		m.Version, m.Node, m.Rank = n.GVK.Version, n.Name, n.Rank
		m.Keep, m.AllowDataLoss, m.CreateOnly = n.Keep, n.AllowDataLoss, n.state == resource.CreateOnly
		m.DeleteHooks = n.hasDeleteHooks()
		m.FromSecret = m.FromSecret || n.built != nil && n.built.hidden
		// Claims stay listed after their workload has left, since they do too.
		if claims := slices.Concat(m.Claims, p.index.claims[n.ID]); m.CreateOnly {
			slices.Sort(claims)
			m.Claims = slices.Compact(claims)
		} else {
			m.Claims = nil
		}
	})
}
