package retain

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/prose"
)

// Unmounted warns of the PVCs that a workload's containers mount now and will not mount afterwards, or returns "".
// The PVCs of a volumeClaimTemplate that is removed are not among them, since [ChangeClaims] reports those.
func Unmounted(live, after *unstructured.Unstructured) string {
	lost := mountedClaims(live)
	if len(lost) == 0 {
		return ""
	}
	for claim := range mountedClaims(after) {
		if object.IsUnknown(claim) {
			return ""
		}
		delete(lost, claim)
	}
	staying := slices.Collect(maps.Values(templateClaims(after)))
	for _, claim := range templateClaims(live) {
		if !slices.Contains(staying, claim) {
			delete(lost, claim)
		}
	}
	if len(lost) == 0 {
		return ""
	}
	return fmt.Sprintf("its new pods run without the data in a PVC that they no longer mount: %s", prose.List(slices.Sorted(maps.Keys(lost)), 5))
}

// templateClaims maps the name of each volumeClaimTemplate to a pattern for the names of its PVCs.
func templateClaims(set *unstructured.Unstructured) map[string]string {
	claims := map[string]string{}
	for _, template := range object.Items(set, "spec", "volumeClaimTemplates") {
		claims[template.GetName()] = object.ClaimPrefix(set, template) + "*"
	}
	return claims
}

// mountedClaims returns the names of the PVCs that a workload's containers use as a folder or a device.
func mountedClaims(workload *unstructured.Unstructured) map[string]bool {
	pod, byVolume := object.Template(workload), templateClaims(workload)
	for _, volume := range object.Items(pod, "spec", "volumes") {
		// A volumeClaimTemplate takes the place of a volume of the same name.
		if name := object.String(volume, "name"); byVolume[name] == "" {
			byVolume[name] = object.String(volume, "persistentVolumeClaim", "claimName")
		}
	}
	mounted := map[string]bool{}
	for _, container := range object.Containers(pod) {
		for _, mount := range append(object.Items(container, "volumeMounts"), object.Items(container, "volumeDevices")...) {
			if claim := byVolume[object.String(mount, "name")]; claim != "" {
				mounted[claim] = true
			}
		}
	}
	return mounted
}
