package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is the least that the heap may grow between collections.
const headroom = 48 << 20

// paceCollector lets the heap grow by headroom, or by a third if that is more.
// The default doubles it, so a small run collects many times over and a large
// one holds twice its data. GOGC turns this off.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
}

func pace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(growthPercent(live[0].Value.Uint64()))
	// The next collection finds this garbage, and so calls again.
	runtime.AddCleanup(new([64]byte), pace, struct{}{})
}

func growthPercent(live uint64) int {
	const smallestHeap = 4 << 20 // The runtime takes the percentage of at least this.
	return max(int(100*headroom/max(live, smallestHeap)), 33)
}
