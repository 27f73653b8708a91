package sim

import (
	"flag"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	usualRuns = 200
	usualHubs = 12
)

var (
	runs  = flag.Uint64("runs", usualRuns, "how many seeds to run")
	hubs  = flag.Uint64("hubs", usualHubs, "how many seeds of fan-out and topics to run")
	first = flag.Uint64("first", 1, "the first of each")
	only  = flag.Uint64("seed", 0, "the one seed to run, with a trace")
)

func TestGroups(t *testing.T) {
	if *only != 0 {
		w := newWorld(*only)
		w.logf = t.Logf
		require.NoError(t, w.run())
		return
	}
	runSeeds(t, *first, *runs, usualRuns, allEvents)
}

func TestHubs(t *testing.T) {
	runSeeds(t, hubSeeds+*first, *hubs, usualHubs, []event{elected, deposed, doubtSettled, delivered})
}

// runSeeds wants to have met each of the events, if it runs as many as usual.
func runSeeds(t *testing.T, first, runs, usual uint64, events []event) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // a run leaves little but garbage
	var taken atomic.Uint64
	var workers sync.WaitGroup
	var mu sync.Mutex
	total := map[event]int{}
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= runs && !t.Failed(); n = taken.Add(1) {
				w := newWorld(first + n - 1)
				if err := w.run(); err != nil {
					t.Errorf("a promise is broken: %v\nsee it again with: "+
						"go test ./qmgr/internal/replica/sim -v -run TestGroups -seed %d", err, w.seed)
				}
				mu.Lock()
				for e, count := range w.events {
					total[e] += count
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Log(total)
	if runs < usual || t.Failed() {
		return // too few to meet everything
	}
	for _, e := range events {
		require.Positive(t, total[e], "no run had a %s", e)
	}
}

// These once left a group with no leader or no progress, or seemed to.
func TestRareSeeds(t *testing.T) {
	for _, seed := range []uint64{9161, 29277, 44230, 69966, 86041} {
		require.NoError(t, newWorld(seed).run())
	}
}

func TestSeedDecidesEveryMessage(t *testing.T) {
	digests := map[uint32]bool{}
	for seed := range uint64(6) {
		once, again := newWorld(seed), newWorld(seed)
		require.NoError(t, once.run())
		require.NoError(t, again.run())
		require.Equal(t, once.digest, again.digest, "seed %d", seed)
		digests[once.digest] = true
	}
	require.Len(t, digests, 6)
}
