package testkit

import (
	"os"
	"testing"
)

// Quick tells the run of make test, in which the largest tests try a sample of their cases. CI tries them all.
func Quick() bool { return os.Getenv("STATEENGINE_TEST_QUICK") != "" }

// SampleCell is for a test that crosses each row of a table with each of no more columns.
// In a quick run it skips all cells but a diagonal, which still has every row and every column.
func SampleCell(t *testing.T, row, column, columns int) {
	t.Helper()
	if Quick() && row%columns != column {
		t.Skip("not in the sample; make test FULL=1 runs it")
	}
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
