package cli

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The heap may grow by these percentages of what is live before the next collection.
const (
	// usualGrowth keeps a run of 10,000 objects under 300 MB. Go's default of 100 leaves it no margin.
	usualGrowth = 50
	// leastGrowth is for a heap that is nearly all text, which the collector does not have to scan.
	leastGrowth = 10
	// leastHeadroom, in bytes, keeps collections of such a heap rare.
	leastHeadroom = 16 << 20
	// smallHeap, in bytes, is what the heap may always grow to. A short run then spends next to no CPU time on collections.
	smallHeap = 96 << 20
	// goLeastHeap is the size, in bytes, below which Go does not collect at a percentage of 100. It scales with the percentage.
	goLeastHeap = 4 << 20
)

// paceGC sets the collector's percentage, and does so again after each collection. limit is the user's limit on memory.
func paceGC(limit int64) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	percent := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64())
	debug.SetGCPercent(percent)
	debug.SetMemoryLimit(min(limit, memoryLimit(percent)))
	// The next collection finds this value unreachable. It has a pointer, so it shares its memory with no other value.
	runtime.AddCleanup(new(*byte), paceGC, limit)
}

// memoryLimit keeps the high percentage of a small heap from being applied to a large one, since a busy process may call paceGC late.
func memoryLimit(percent int) int64 {
	if percent > usualGrowth {
		return smallHeap * 3 / 2
	}
	return math.MaxInt64
}

// gcPercent gives the heap room in proportion to the cost of a collection, which is that of scanning
// the bytes that may hold pointers. Large ConfigMaps then do not take half their size again in garbage.
func gcPercent(live, scannable uint64) int {
	live = max(live, goLeastHeap)
	headroom := max(scannable, leastHeadroom)
	untilNotSmall := 100 * (max(smallHeap, live) - live) / live
	return int(max(min(100*headroom/live, usualGrowth), leastGrowth, untilNotSmall))
}
