package prose

import "testing"

func TestAListCountsWhatItDoesNotName(t *testing.T) {
	for want, items := range map[string][]int{"": nil, "1": {1}, "1, 2": {1, 2}, "1, 2 and 1 more": {1, 2, 3}, "1, 2 and 2 more": {1, 2, 3, 4}} {
		if got := List(items, 2); got != want {
			t.Errorf("%v is listed as %q, want %q", items, got, want)
		}
	}
}
