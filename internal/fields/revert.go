package fields

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Revert returns the object that undoes an apply. It takes the object that was declared earlier, the one that was
// applied over it, and the live one from before that apply. Each field that either declares gets the value that it had
// then, whoever had set it. If nobody had changed anything, that is the old object.
func Revert(old, applied, before *unstructured.Unstructured) *unstructured.Unstructured {
	all := set{}
	for _, entry := range Entries(before) {
		merge(all, entry.fields)
	}
	foldStringData(all)
	content := owners{all, Ours(before).fields}.revertMap(old.Object, applied.Object, before.Object)
	return (&unstructured.Unstructured{Object: content}).DeepCopy()
}

// owners are the fields of a value that any manager has set, and those that the engine has. What nobody has set is a default.
type owners struct{ all, ours set }

func (o owners) below(key string) owners { return owners{child(o.all, key), child(o.ours, key)} }

// revert returns nil for a value that is not to be declared.
func (o owners) revert(old, applied, before any) any {
	oldMap, _ := old.(map[string]any)
	appliedMap, _ := applied.(map[string]any)
	oldList, _ := old.([]any)
	appliedList, _ := applied.([]any)
	beforeMap, isMap := before.(map[string]any)
	beforeList, isList := before.([]any)
	isAtomic := o.all != nil && len(o.all) == 0
	switch {
	case old == nil && o.all == nil:
		return nil
	case old == "":
		return old // It is a placeholder for someone else to fill in.
	case isMap && !isAtomic:
		if reverted := o.revertMap(oldMap, appliedMap, beforeMap); len(reverted) > 0 || old != nil {
			return reverted
		}
		return nil
	case isList && len(o.all) > 0:
		if reverted := o.revertItems(oldList, appliedList, beforeList); len(reverted) > 0 {
			return reverted
		}
		return nil
	case (isMap || isList) && isAtomic && o.ours == nil && !IsEmpty(old):
		return before // What someone has added to it would look like a default.
	case old != nil && Stored(old, before):
		return old
	}
	return before
}

func (o owners) revertMap(old, applied, before map[string]any) map[string]any {
	reverted := map[string]any{}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(applied)) {
		if value, declared := old[key]; declared && value == nil {
			reverted[key] = nil
		} else if value = o.below("f:"+key).revert(value, applied[key], before[key]); value != nil {
			reverted[key] = value
		}
	}
	return reverted
}

// revertItems leaves out the items that only others have declared, since an apply does not touch those,
// unless they stood in for a declared one, as a port with another number does.
func (o owners) revertItems(old, applied, before []any) []any {
	itemOf := func(list []any, key string) any {
		if i := find(list, key); i >= 0 {
			return list[i]
		}
		return nil
	}
	keys := slices.Collect(maps.Keys(o.all))
	lostItem := len(old) > len(slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return find(old, key) < 0 || find(before, key) < 0 }))
	reverted := make([]any, len(before))
	for _, key := range keys {
		i, was, became := find(before, key), itemOf(old, key), itemOf(applied, key)
		if i < 0 {
			continue
		}
		if item, isMap := before[i].(map[string]any); isMap && was == nil && became == nil && (lostItem || hasNamesake(applied, item)) {
			became = item
		}
		if was != nil || became != nil {
			reverted[i] = o.below(key).revert(was, became, before[i])
		}
	}
	return slices.DeleteFunc(reverted, func(item any) bool { return item == nil })
}

func hasNamesake(list []any, item map[string]any) bool {
	name, isNamed := item["name"].(string)
	return isNamed && slices.ContainsFunc(list, func(other any) bool {
		m, _ := other.(map[string]any)
		return m["name"] == name
	})
}
