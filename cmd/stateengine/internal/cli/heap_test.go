package cli

import "testing"

func TestTheHeapGrowsByItsHeadroomOrByAThird(t *testing.T) {
	for live, want := range map[uint64]int{0: 1200, 4 << 20: 1200, 24 << 20: 200, 96 << 20: 50, 1 << 40: 33} {
		if got := growthPercent(live); got != want {
			t.Errorf("a heap of %d bytes may grow by %d%%, want %d%%", live, got, want)
		}
	}
}
