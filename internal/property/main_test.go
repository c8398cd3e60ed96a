package property

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

var (
	seeds     = flag.Uint64("seeds", 3, "how many seeds each property is tested with")
	firstSeed = flag.Uint64("first-seed", 1, "the first of them")
)

func TestMain(m *testing.M) {
	// The tests mostly wait out back-offs, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	if testkit.Quick() {
		*seeds = 1
	}
	os.Exit(sandboxtest.Main(m))
}

// forEachSeed runs a property in a namespace of its own for each seed.
func forEachSeed(t *testing.T, property func(e *testkit.Env, random dice)) {
	t.Helper()
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { property(testkit.New(t), newDice(seed)) })
	}
}

type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
