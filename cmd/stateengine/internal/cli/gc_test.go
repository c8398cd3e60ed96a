package cli

import "testing"

func TestASmallHeapIsCollectedRarelyAndALargeOneOfTextOften(t *testing.T) {
	for _, c := range []struct {
		name            string
		live, scannable uint64
		want            int
	}{
		{"before the first collection", 0, 0, 2300},
		{"a small heap", 20 << 20, 1 << 20, 380},
		{"one that is nearly past that", 80 << 20, 60 << 20, 50},
		{"many small objects", 120 << 20, 80 << 20, 50},
		{"large ConfigMaps", 100 << 20, 5 << 20, 16},
		{"very many of them", 500 << 20, 5 << 20, 10},
	} {
		if got := gcPercent(c.live, c.scannable); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
		if isLimited, isSmall := memoryLimit(c.want) < 150<<20, c.live < 64<<20; isLimited != isSmall {
			t.Errorf("%s: a limit on memory: got %t, want %t", c.name, isLimited, isSmall)
		}
	}
}
