package task

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/release"
	"github.com/stateengine/stateengine/resource"
)

// warnOfRegenerated warns of an update that replaces a password which a chart has generated.
func (d decider) warnOfRegenerated() {
	if !d.node.Is(object.Secret) {
		return
	}
	var keys []string
	for _, p := range d.node.Generated {
		if was := object.String(d.Live, p...); p[0] == "data" && was != "" && was != object.String(d.After, p...) {
			keys = append(keys, p[len(p)-1])
		}
	}
	if slices.Sort(keys); len(keys) > 0 {
		d.node.Warn("the chart generates " + strings.Join(keys, ", ") + " anew, as at a helm upgrade: to keep that, set it in the values or give the Secret the state create-only")
	}
}

// spareNewerSecrets keeps a chart from overwriting a value that it generates or looks up, if someone has set that since the chart
// was rendered. A run that is one of many leaves the Secret alone, and any other is refused.
func (d decider) spareNewerSecrets() error {
	r := d.node.Release
	if r == nil || !d.node.Is(object.Secret) {
		return nil
	}
	r.Secrets.Note(d.node.ID, d.Live)
	if !d.Action.Writes() || d.Want.Unknown {
		return nil
	}
	isLookedUp := slices.ContainsFunc(r.Lookups, func(q release.Query) bool { return q.Covers(d.node.ID) })
	wanted := object.Strings(d.Body, "data")
	var keys []string
	for key, value := range object.Strings(d.Live, "data") {
		isGenerated := slices.ContainsFunc(d.node.Generated, func(p object.Pointer) bool { return slices.Equal(p, object.Pointer{"data", key}) })
		if want, declared := wanted[key]; declared && want != value && (isGenerated || isLookedUp) && !r.Secrets.Had(d.node.ID, key, value) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	slices.Sort(keys)
	change := "someone has set " + strings.Join(keys, ", ") + " since its chart was rendered"
	if d.env.Repairs == nil {
		return errors.New(change + ": run again")
	}
	d.veto("left as it is until the chart is rendered again, because " + change)
	return nil
}

// withoutGenerated returns what a plan can foresee of an object. A generated value that is new will be another one when
// the plan is applied, so nothing may be built on it. The second result tells whether there is any.
func withoutGenerated(after, live *unstructured.Unstructured, generated []object.Pointer) (*unstructured.Unstructured, bool) {
	fresh := slices.DeleteFunc(slices.Clone(generated), func(p object.Pointer) bool {
		return live != nil && reflect.DeepEqual(object.Extract(after, []object.Pointer{p}), object.Extract(live, []object.Pointer{p}))
	})
	if len(fresh) == 0 {
		return after, false
	}
	unknown := &unstructured.Unstructured{Object: object.Extract(after, fresh)}
	markUnknown(unknown.Object)
	after = after.DeepCopy()
	for _, p := range fresh {
		p.Carry(after, unknown)
	}
	return after, true
}

// markUnknown replaces every scalar but the names by which the items of lists are found.
func markUnknown(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if _, isText := child.(string); isText && key != "name" {
				value[key] = resource.Unknown
			}
			markUnknown(child)
		}
	case []any:
		for _, item := range value {
			markUnknown(item)
		}
	}
}
