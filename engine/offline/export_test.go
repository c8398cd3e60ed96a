package offline

import "strings"

// ImmutableFields lists the table, as "Kind path".
func ImmutableFields() (all []string) {
	for _, row := range immutable {
		for path := range strings.FieldsSeq(row.paths) {
			all = append(all, row.kind.Kind+" "+path)
		}
	}
	return all
}
