package object

import (
	"maps"
	"slices"
)

// Revert undoes one apply by going back to an old object, without undoing what had changed between the two.
type Revert struct {
	// Reapplied tells that another apply came between them. If none did, then a live field that
	// the old object lacks is a default or someone else's, and need not be declared to stay.
	Reapplied bool
}

// Of returns old with those values of applied that the live object had before the apply.
// It changes none of the three, and the result shares parts with them.
func (r Revert) Of(old, applied, before any) any {
	if old == nil && !r.Reapplied {
		return nil
	}
	oldMap, wasMap := old.(map[string]any)
	appliedMap, isMap := applied.(map[string]any)
	beforeMap, _ := before.(map[string]any)
	oldList, _ := old.([]any)
	appliedList, _ := applied.([]any)
	beforeList, _ := before.([]any)
	switch {
	case applied == nil && before == nil && r.Reapplied:
		return nil
	case applied == nil || before == nil:
		return old
	case holds(before, applied) && !wasMap && oldList == nil:
		return applied
	case isMap && (wasMap || old == nil):
		return r.maps(oldMap, appliedMap, beforeMap)
	case allNamed(oldList) && allNamed(appliedList):
		return r.lists(oldList, appliedList, beforeList)
	case len(oldList) > 0 && holds(before, applied) && (r.Reapplied || !holds(before, old)):
		return applied
	}
	return old
}

func (r Revert) maps(old, applied, before map[string]any) any {
	merged := map[string]any{}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(applied)) {
		value, declared := old[key]
		if declared && value == nil {
			merged[key] = nil
		} else if value = r.Of(value, applied[key], before[key]); value != nil {
			merged[key] = value
		}
	}
	if old == nil && len(merged) == 0 {
		return nil
	}
	return merged
}

func (r Revert) lists(old, applied, before []any) any {
	var merged []any
	for i, item := range old {
		if item = r.Of(item, Twin(old, i, applied), Twin(old, i, before)); item != nil {
			merged = append(merged, item)
		}
	}
	for i, item := range applied {
		if r.Reapplied && Twin(applied, i, old) == nil && holds(Twin(applied, i, before), item) {
			merged = append(merged, item)
		}
	}
	return merged
}

func allNamed(list []any) bool {
	_, named := names(list)
	return named && len(list) > 0
}

// holds tells whether live has every value that is declared.
func holds(live, declared any) bool {
	switch declared := declared.(type) {
	case map[string]any:
		fields, isMap := live.(map[string]any)
		for key, value := range declared {
			isMap = isMap && holds(fields[key], value)
		}
		return isMap
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, declared, holds)
	}
	return declared == live
}
