package testkit

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

const notInSample = "not in the sample; make test FULL=1 runs it"

// Quick tells the run of make test, in which the largest tests try a sample of their cases. CI tries them all.
func Quick() bool { return os.Getenv("STATEENGINE_TEST_QUICK") != "" }

// SampleCell is for a test that crosses each row of a table with each of no more columns.
// In a quick run it skips all cells but a diagonal, which still has every row and every column.
func SampleCell(t *testing.T, row, column, columns int) {
	t.Helper()
	if Quick() && row%columns != column {
		t.Skip(notInSample)
	}
}

// SampleRow is for a test that makes the same checks for each row of a table. In a quick run it skips
// every other row, from a start that depends on the test's name.
func SampleRow(t *testing.T, row int) {
	t.Helper()
	if test, _, _ := strings.Cut(t.Name(), "/"); Quick() && (row+len(test))%2 != 0 {
		t.Skip(notInSample)
	}
}

// SampleOf is SampleRow for the row of a map that has a name.
func SampleOf[Row any](t *testing.T, table map[string]Row, name string) {
	t.Helper()
	SampleRow(t, slices.Index(slices.Sorted(maps.Keys(table)), name))
}

// AtEveryWrite calls try for the first write, the second and so on, until a run ends before it is killed.
// In a quick run it takes longer steps, from a start that differs between tests.
func AtEveryWrite(t *testing.T, atLeast int, try func(nth int) (killedAt string)) {
	t.Helper()
	const atMost = 100
	stride := 1
	if Quick() {
		stride = 7
	}
	for nth := 1 + len(t.Name())%stride; nth <= atMost; nth += stride {
		switch killedAt := try(nth); {
		case t.Failed():
			t.Fatalf("after a kill at write %d, %s", nth, killedAt)
		case killedAt == "" && nth <= atLeast:
			t.Fatalf("the run made at most %d writes, want at least %d", nth-1, atLeast)
		case killedAt == "":
			return
		}
	}
	t.Errorf("the run has more than %d writes", atMost)
}
