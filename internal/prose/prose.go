// Package prose words what the messages of several packages have in common.
package prose

import (
	"fmt"
	"strings"
)

// List names the first few items and counts the rest, as in "a, b and 3 more".
func List[T any](items []T, most int) string {
	names := make([]string, min(len(items), most))
	for i := range names {
		names[i] = fmt.Sprint(items[i])
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-most)
	}
	return strings.Join(names, ", ")
}
