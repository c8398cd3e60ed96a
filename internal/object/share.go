package object

// ShareStrings replaces each string in value with the equal one at the same place in other, if there
// is one. The server's answer to a write then takes little memory beside the object that was sent.
func ShareStrings(value, other any) {
	switch value := value.(type) {
	case map[string]any:
		twins, _ := other.(map[string]any)
		for key, twin := range twins {
			if isSameString(value[key], twin) {
				value[key] = twin
			} else {
				ShareStrings(value[key], twin)
			}
		}
	case []any:
		twins, _ := other.([]any)
		for i, twin := range twins[:min(len(twins), len(value))] {
			if isSameString(value[i], twin) {
				value[i] = twin
			} else {
				ShareStrings(value[i], twin)
			}
		}
	}
}

func isSameString(a, b any) bool {
	text, isString := a.(string)
	return isString && b == text
}

// ShareEqual replaces each map or list in value with the equal one at the same place in other, and tells whether
// the two are equal altogether. An object then takes little memory beside its source. Neither may be changed afterwards.
func ShareEqual(value, other any) (equal bool) {
	switch value := value.(type) {
	case map[string]any:
		twins, isMap := other.(map[string]any)
		equal = isMap && len(twins) == len(value)
		for key, child := range value {
			if twin, found := twins[key]; found && ShareEqual(child, twin) {
				value[key] = twin
			} else {
				equal = false
			}
		}
	case []any:
		twins, isList := other.([]any)
		equal = isList && len(twins) == len(value)
		for i, twin := range twins[:min(len(twins), len(value))] {
			if ShareEqual(value[i], twin) {
				value[i] = twin
			} else {
				equal = false
			}
		}
	default:
		return value == other
	}
	return equal
}
