package task

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/desired"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/release"
	"github.com/stateengine/stateengine/resource"
)

// keyNames returns, for a message, the sorted names of the keys of a Secret that chosen accepts.
func keyNames(keys []object.Pointer, chosen func(object.Pointer) bool) string {
	var names []string
	for _, p := range keys {
		if chosen(p) {
			names = append(names, p[len(p)-1])
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func isData(p object.Pointer) bool { return p[0] == "data" }

// replaces tells whether the update changes the value of a key.
func (d decider) replaces(p object.Pointer) bool {
	return object.String(d.Live, p...) != object.String(d.After, p...)
}

// warnOfRegenerated warns of an update that replaces a password which a chart has generated.
func (d decider) warnOfRegenerated() {
	if !d.node.Is(object.Secret) {
		return
	}
	isLost := func(p object.Pointer) bool { return isData(p) && object.String(d.Live, p...) != "" && d.replaces(p) }
	if keys := keyNames(d.node.Generated, isLost); keys != "" {
		d.node.Warn("the chart generates " + keys + " anew, as at a helm upgrade: to keep that, set it in the values or give the Secret the state create-only")
	}
}

// warnOfLostPassword warns of a create that may give another password to a chart's Secret which has been deleted.
func (d decider) warnOfLostPassword() {
	if stored := d.node.Stored; stored != nil && stored.FromChart && d.node.Is(object.Secret) {
		d.node.Warn("it comes back with the values of that revision: if a password in it was changed since, set that again")
	}
	r := d.node.Release
	// A run lists its objects before it creates them, so only an entry from a finished install shows that there was a Secret.
	if r == nil || !d.node.Is(object.Secret) || !d.listed || r.Begun.Load() || r.Stored.Install && r.Stored.Pending {
		return
	}
	if _, existed := r.Secrets.Newer(d.node.ID); existed {
		return // It comes back as this rendering has had it all along.
	}
	if keys := keyNames(d.node.Fresh, isData); keys != "" {
		d.node.Warn("it was deleted, so the chart generates " + keys + " anew, which will not fit existing data: to keep the old value, restore the Secret first")
	}
}

// warnOfOverwritten warns of an update that replaces a value of a chart's Secret which someone else has set.
func (d decider) warnOfOverwritten() {
	if d.node.Release == nil || !d.node.Is(object.Secret) {
		return
	}
	if keys := keyNames(desired.RotatedKeys(d.Live), d.replaces); keys != "" {
		d.node.Warn("it overwrites " + keys + ", which someone else has set: a later rollback may not bring that value back")
	}
}

// warnOfDroppedKeys warns of an update that removes keys from a Secret in which a chart generates the passwords for data.
func (d decider) warnOfDroppedKeys() {
	if keys := keyNames(d.RemovedKeys(), isData); keys != "" && len(passwordKeys(d.visit, d.Live)) > 0 {
		d.node.WarnOfLoss("it loses " + keys + ", which the data of its workloads may still need: save that first")
	}
}

// warnOfEmptiedKeys warns of an update that empties a value of a Secret, which the redacted diff does not show.
func (d decider) warnOfEmptiedKeys() {
	if !d.node.Is(object.Secret) {
		return
	}
	isEmptied := func(p object.Pointer) bool { return d.replaces(p) && object.Get(d.After, p...) == "" }
	if keys := keyNames(dataKeys(d.Live), isEmptied); keys != "" {
		d.node.WarnOfLoss("it empties " + keys + ": to keep that value, list the key in ignore")
	}
}

// passwordKeys returns the keys of a live Secret in which a chart generates the passwords for data, and nothing for any other object.
func passwordKeys(v *visit, live *unstructured.Unstructured) []object.Pointer {
	if !v.member.Random || len(v.member.Claims) == 0 {
		return nil
	}
	return dataKeys(live)
}

func dataKeys(secret *unstructured.Unstructured) (keys []object.Pointer) {
	for _, key := range slices.Sorted(maps.Keys(object.Strings(secret, "data"))) {
		keys = append(keys, object.Pointer{"data", key})
	}
	return keys
}

// warnOfRotated warns of a prune that deletes a Secret in which someone else has set a value.
func warnOfRotated(v *visit) {
	if !v.node.Is(object.Secret) || v.env.Destroying {
		return
	}
	if keys := keyNames(desired.RotatedKeys(v.Live), isData); keys != "" {
		v.node.Warn("someone else has set " + keys + " in it: a later rollback may not bring that value back")
	}
}

// warnOfLastPassword warns of a destroy that deletes the password which a chart has generated for data.
func warnOfLastPassword(v *visit) {
	if v.env.uninstalls() && len(passwordKeys(v, v.Live)) > 0 {
		v.node.Warn("its chart has generated a value in it: save that first if you keep the PVCs of the workloads that use it")
	}
}

// spareNewerSecrets keeps a chart from overwriting a value that it generates or looks up, if someone has set that since the chart
// was rendered, and from creating such a Secret again with the older value. A run that is one of many leaves the Secret alone,
// and any other fails.
func (d decider) spareNewerSecrets() error {
	r := d.node.Release
	if r == nil || !d.node.Is(object.Secret) {
		return nil
	}
	r.Secrets.Note(d.node.ID, d.Live)
	if d.Live != nil {
		r.Secrets.SetNewer(d.node.ID, d.newerKeys(r))
	}
	keys, _ := r.Secrets.Newer(d.node.ID)
	if len(keys) == 0 || !d.Action.Writes() {
		return nil
	}
	change := "someone has set " + strings.Join(keys, ", ") + " since its chart was rendered"
	if d.env.Repairs == nil {
		return errors.New(change + ": run again")
	}
	d.veto("left as it is until the chart is rendered again, because " + change)
	return nil
}

// newerKeys returns the generated or looked-up keys of a live Secret whose values the rendering does not know, and would replace.
func (d decider) newerKeys(r *model.Release) (keys []string) {
	if d.Want.Unknown {
		return nil
	}
	isLookedUp := slices.ContainsFunc(r.Lookups, func(q release.Query) bool { return q.Covers(d.node.ID) })
	// A Secret that is not written now, such as a create-only one, would still be created from the rendering.
	wanted := object.Strings(cmp.Or(d.Body, d.Want.Content()), "data")
	for key, value := range object.Strings(d.Live, "data") {
		isGenerated := slices.ContainsFunc(d.node.Generated, func(p object.Pointer) bool { return slices.Equal(p, object.Pointer{"data", key}) })
		if want, declared := wanted[key]; declared && want != value && (isGenerated || isLookedUp) && !r.Secrets.Had(d.node.ID, key, value) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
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
