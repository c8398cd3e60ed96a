package crd

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/prose"
	"github.com/stateengine/stateengine/resource"
)

// Upgrade checks live objects against the change of their CRD.
type Upgrade struct {
	before, after *Definition
	// Dropped tells whether the run itself takes a field from an object, so that the field is no loss. It may be nil.
	Dropped func(live *unstructured.Unstructured, field object.Path) bool

	losses, violations findings
}

// findings are the objects with one sort of trouble. Only the first few are described.
type findings struct {
	objects   map[resource.ID]bool
	described []string
}

func (f *findings) add(id resource.ID, details []string) {
	const shownObjects, shownDetails = 10, 3
	if len(details) == 0 || f.objects[id] {
		return
	}
	if f.objects == nil {
		f.objects = map[resource.ID]bool{}
	}
	f.objects[id] = true
	if len(f.described) < shownObjects {
		f.described = append(f.described, fmt.Sprintf("%s (%s)", id, prose.List(details, shownDetails)))
	}
}

func (f *findings) describe(trouble string) string {
	text := strings.Join(f.described, ", ")
	switch n := len(f.objects); {
	case n == 0:
		return ""
	case n == 1:
		return "1 live object " + trouble + ": " + text
	case n > len(f.described):
		text += fmt.Sprintf(" and %d more", n-len(f.described))
	}
	return fmt.Sprintf("%d live objects %s: %s", len(f.objects), trouble, text)
}

// NewUpgrade returns the check of a change from a live CRD to after.
func NewUpgrade(live, after *Definition) *Upgrade { return &Upgrade{before: live, after: after} }

// Readings returns the versions in which the live objects have to be read. There are none if the change cannot affect them.
func (u *Upgrade) Readings() (kinds []schema.GroupVersionKind) {
	served, changed := u.before.having("served"), u.changedVersions()
	if len(changed) == 0 || len(served) == 0 {
		return nil
	}
	if u.before.converts() || u.after.converts() {
		// Only the webhook knows an object's fields in another version.
		for _, version := range changed {
			if slices.Contains(served, version) {
				kinds = append(kinds, u.before.Kind().WithVersion(version))
			}
		}
		return kinds
	}
	version := served[0]
	if storage := u.before.having("storage"); len(storage) > 0 && slices.Contains(served, storage[0]) {
		version = storage[0]
	}
	return append(kinds, u.before.Kind().WithVersion(version))
}

// changedVersions are those in which objects are or will be stored, and which prune or validate them anew.
func (u *Upgrade) changedVersions() []string {
	return slices.DeleteFunc(union(u.before.stored(), u.after.having("storage")), func(name string) bool {
		before, after := u.before.version(name), u.after.version(name)
		sameSchema := reflect.DeepEqual(object.Get(before, "schema"), object.Get(after, "schema"))
		return after == nil || sameSchema && !u.becomesStorage(name)
	})
}

func (u *Upgrade) becomesStorage(version string) bool {
	return slices.Contains(u.after.having("storage"), version) && !slices.Contains(u.before.having("storage"), version)
}

// Check takes in one live object, read in a version of Readings.
func (u *Upgrade) Check(live *unstructured.Unstructured) error {
	versions := []string{live.GroupVersionKind().Version}
	if !u.before.converts() && !u.after.converts() {
		versions = u.changedVersions()
	}
	for _, version := range versions {
		// What is new is measured against the version in which the object has been kept so far.
		earlier := version
		if u.becomesStorage(version) {
			earlier = live.GroupVersionKind().Version
		}
		before, beforeErr := u.before.Schema(earlier)
		after, afterErr := u.after.Schema(version)
		if err := cmp.Or(beforeErr, afterErr); err != nil {
			return err
		}
		u.losses.add(object.IDOf(live), u.lostFields(live, before, after))
		u.violations.add(object.IDOf(live), newViolations(live, before, after))
	}
	return nil
}

func (u *Upgrade) lostFields(live *unstructured.Unstructured, before, after *Schema) (paths []string) {
	if len(after.Unknown(live)) == 0 {
		return nil
	}
	for _, field := range after.Unknown(before.Prune(live)) {
		isMeant := u.Dropped != nil && u.Dropped(live, field.Path)
		if !isMeant && !before.isDefault(field) {
			paths = append(paths, field.Path.String())
		}
	}
	return paths
}

func newViolations(live *unstructured.Unstructured, before, after *Schema) (messages []string) {
	violations := after.Violations(live)
	if len(violations) == 0 {
		return nil
	}
	known := before.Violations(live)
	for _, v := range violations {
		if !slices.Contains(known, v) {
			messages = append(messages, v.Message)
		}
	}
	return messages
}

// Losses names the objects that would lose a field, or returns "".
func (u *Upgrade) Losses() string { return u.losses.describe("would lose fields") }

// Violations names the objects that would no longer validate, or returns "".
func (u *Upgrade) Violations() string { return u.violations.describe("would no longer validate") }

// NewRules counts the rules in CEL that the change adds, and that Check does not evaluate.
func (u *Upgrade) NewRules() int {
	added := map[string]bool{}
	for _, version := range u.changedVersions() {
		if after, _ := u.after.Schema(version); after != nil { // Check has reported any error.
			maps.Copy(added, after.rules())
		}
	}
	for _, version := range u.before.stored() {
		if before, _ := u.before.Schema(version); before != nil && len(added) > 0 {
			for rule := range before.rules() {
				delete(added, rule)
			}
		}
	}
	return len(added)
}
