package retain

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// ClaimChanges are what a change of a StatefulSet means for the PVCs that it has made.
type ClaimChanges struct {
	// Stranded says which PVCs no pod will mount any more, since their template is gone, or is "".
	Stranded string
	// Deleted are the PVCs that Kubernetes deletes when the StatefulSet scales down.
	Deleted  []resource.ID
	Warnings []string
	// Losses are the warnings about PVCs that are deleted, or that no pod mounts any more.
	Losses []string
}

// fixedClaimFields are the fields of a volumeClaimTemplate that reach only the PVCs which are made later.
var fixedClaimFields = []struct{ field, title string }{
	{"storageClassName", "storage class"}, {"accessModes", "access modes"}, {"volumeMode", "volume mode"},
	{"selector", "selector"}, {"dataSource", "data source"}, {"volumeAttributesClassName", "attributes class"},
}

// ChangeClaims compares a live StatefulSet with what it is to become. It lists PVCs only if the change concerns them.
func ChangeClaims(ctx context.Context, objects Objects, live, after *unstructured.Unstructured) (changes ClaimChanges, _ error) {
	lingering, err := Lingering(ctx, objects, live, after)
	if err != nil {
		return changes, err
	}
	var stranded []resource.ID
	coming := object.Items(after, "spec", "volumeClaimTemplates")
	for _, template := range object.Items(live, "spec", "volumeClaimTemplates") {
		var successor *unstructured.Unstructured
		if i := slices.IndexFunc(coming, func(t *unstructured.Unstructured) bool { return t.GetName() == template.GetName() }); i >= 0 {
			successor = coming[i]
		}
		unused, fixed := unusedClaims(live, after, template), changedFields(template, successor)
		for _, ordinal := range lingering {
			unused = append(unused, fmt.Sprint(object.ClaimPrefix(live, template), ordinal))
		}
		if successor != nil && len(unused)+len(fixed) == 0 {
			continue
		}
		claims, err := claimsOf(ctx, objects, live, template)
		if err != nil {
			return changes, err
		}
		if successor == nil {
			stranded = append(stranded, claims...)
			continue
		}
		if len(fixed) > 0 && len(claims) > 0 {
			changes.Warnings = append(changes.Warnings, fmt.Sprintf("existing claims keep their %s, and only new PVCs follow the template: %s", strings.Join(fixed, " and "), listed(claims)))
		}
		changes.addUnused(after, slices.DeleteFunc(claims, func(id resource.ID) bool { return !slices.Contains(unused, id.Name) }))
	}
	if len(stranded) > 0 {
		changes.Stranded = fmt.Sprintf("a volumeClaimTemplate is renamed or removed, so its pods restart without the data in %s (%s)", count(len(stranded), "PVC"), listed(stranded))
	}
	return changes, nil
}

func (c *ClaimChanges) addUnused(after *unstructured.Unstructured, claims []resource.ID) {
	switch {
	case len(claims) == 0:
		return
	case DeletesWhenScaled(after):
		c.Deleted = append(c.Deleted, claims...)
		c.Warnings = append(c.Warnings, fmt.Sprintf("because of whenScaled: Delete, Kubernetes deletes %s with the pods that go: %s", count(len(claims), "PVC"), listed(claims)))
	default:
		c.Warnings = append(c.Warnings, fmt.Sprintf("its ordinals move, so no pod mounts %s any more: %s", count(len(claims), "PVC"), listed(claims)))
	}
	c.Losses = append(c.Losses, c.Warnings[len(c.Warnings)-1])
}

// DeletesWhenScaled tells whether Kubernetes deletes the PVCs of the pods that a StatefulSet loses in a scale-down.
func DeletesWhenScaled(set *unstructured.Unstructured) bool {
	return object.String(set, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete" && object.Get(set, "spec", "volumeClaimTemplates") != nil
}

// Lingering returns the ordinals of the pods that an unfinished scale-down has left, if a change to whenScaled: Delete has their PVCs go with them.
func Lingering(ctx context.Context, objects Objects, live, after *unstructured.Unstructured) (ordinals []int64, _ error) {
	if DeletesWhenScaled(live) || !DeletesWhenScaled(after) {
		return nil, nil
	}
	counts := func(set *unstructured.Unstructured, ordinal int64) bool {
		first := object.FirstOrdinal(set)
		return first <= ordinal && ordinal < first+object.Size(set)
	}
	pods, err := objects.Search(ctx, object.Pod, after.GetNamespace(), appsv1.StatefulSetPodNameLabel)
	for _, pod := range pods {
		if ordinal := object.Ordinal(pod.Name, after.GetName()+"-"); ordinal >= 0 && !counts(live, ordinal) && !counts(after, ordinal) {
			ordinals = append(ordinals, ordinal)
		}
	}
	return ordinals, apierror.IgnoreForbidden(err)
}

// unusedClaims names the PVCs of a template whose pods go, unless that is a scale-down which a scale-up undoes.
func unusedClaims(live, after, template *unstructured.Unstructured) []string {
	sameStart := object.FirstOrdinal(live) == object.FirstOrdinal(after)
	if sameStart && (!DeletesWhenScaled(after) || object.Size(after) >= object.Size(live)) {
		return nil
	}
	staying := object.ClaimsInUse(after, template)
	return slices.DeleteFunc(object.ClaimsInUse(live, template), func(name string) bool { return slices.Contains(staying, name) })
}

func changedFields(template, successor *unstructured.Unstructured) (titles []string) {
	for _, fixed := range fixedClaimFields {
		before, after := object.Get(template, "spec", fixed.field), object.Get(successor, "spec", fixed.field)
		isDefault := after == nil && before == "Filesystem"
		if successor != nil && !isDefault && !reflect.DeepEqual(before, after) {
			titles = append(titles, fixed.title)
		}
	}
	return titles
}

// claimsOf returns the PVCs that a StatefulSet has made from a template. If they cannot be listed, it takes each replica to have one.
func claimsOf(ctx context.Context, objects Objects, set, template *unstructured.Unstructured) (ids []resource.ID, _ error) {
	claims, err := objects.Search(ctx, object.Claim, set.GetNamespace(), "")
	if apierrors.IsForbidden(err) {
		for _, name := range object.ClaimsInUse(set, template) {
			ids = append(ids, object.Ref(object.Claim, set.GetNamespace(), name))
		}
		return ids, nil
	}
	for _, claim := range claims {
		if claim.DeletionTimestamp == nil && object.Ordinal(claim.Name, object.ClaimPrefix(set, template)) >= 0 {
			ids = append(ids, object.Ref(object.Claim, claim.Namespace, claim.Name))
		}
	}
	return ids, err
}
