package object

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Revert undoes one apply by going back to an old object, without undoing what had changed between the two.
type Revert struct {
	// NoDefaults tells a kind to which the server adds nothing. In any other, a live field
	// that the old object lacks is taken for a default, which comes back by itself.
	NoDefaults bool
}

// Of takes the old object, the one that was applied over it, and the live one from before that apply. It returns old, with the
// live values wherever applied differs from old.
// It changes none of the three, and the result shares parts with them.
func (r Revert) Of(old, applied, before any) any {
	if old == nil && !r.NoDefaults {
		return nil
	}
	oldMap, wasMap := old.(map[string]any)
	appliedMap, isMap := applied.(map[string]any)
	beforeMap, _ := before.(map[string]any)
	oldList, _ := old.([]any)
	appliedList, _ := applied.([]any)
	beforeList, _ := before.([]any)
	switch {
	case applied == nil && before == nil && r.NoDefaults:
		return nil
	case isScalar(before) && old != "" && (old == nil || isScalar(old)) && old != applied && !sameQuantity(old, before):
		return before
	case applied == nil || before == nil:
		return old
	case old == nil && holds(before, applied):
		return applied
	case isMap && (wasMap || old == nil):
		return r.maps(oldMap, appliedMap, beforeMap)
	case allNamed(oldList) && allNamed(appliedList):
		return r.lists(oldList, appliedList, beforeList)
	case len(oldList) > 0 && holds(before, applied) && (r.NoDefaults || !holds(before, old)):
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
		if r.NoDefaults && Twin(applied, i, old) == nil && holds(Twin(applied, i, before), item) {
			merged = append(merged, item)
		}
	}
	return merged
}

func isScalar(value any) bool {
	switch value.(type) {
	case nil, map[string]any, []any:
		return false
	}
	return true
}

// sameQuantity allows for the server's own spelling, such as 1 for 1000m.
func sameQuantity(a, b any) bool {
	first, err := resource.ParseQuantity(fmt.Sprint(a))
	second, otherErr := resource.ParseQuantity(fmt.Sprint(b))
	return err == nil && otherErr == nil && first.Equal(second)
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
