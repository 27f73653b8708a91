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
	usualRuns       = 300
	usualWorkflows  = 60
	usualBroadcasts = 30
)

var (
	runs       = flag.Uint64("runs", usualRuns, "how many seeds to run")
	workflows  = flag.Uint64("workflows", usualWorkflows, "how many seeds of workflows to run")
	broadcasts = flag.Uint64("broadcasts", usualBroadcasts, "how many seeds of fan-out and topics to run")
	first      = flag.Uint64("first", 1, "the first of each")
	only       = flag.Uint64("seed", 0, "the one seed to run, with a trace")

	traceFrames = flag.Bool("frames", false, "list every frame in that trace too")
)

func TestSimulation(t *testing.T) {
	if *only != 0 {
		w := newWorld(*only)
		w.logf = t.Logf
		require.NoError(t, w.run())
		return
	}
	runSeeds(t, *first, *runs, usualRuns, allEvents)
}

func TestSimulationWithoutFaultsNeverStandsStill(t *testing.T) {
	withFiles := 0
	for seed := range uint64(100) {
		w := newWorld(seed)
		w.faultless = true
		require.NoError(t, w.run(), "a promise is broken: seed %d stands still with no fault", seed)
		withFiles += w.events[largeFiles]
	}
	require.Positive(t, withFiles)
}

func TestWorkflows(t *testing.T) {
	runSeeds(t, workflowSeeds+*first, *workflows, usualWorkflows, workflowEvents)
}

func TestBroadcasts(t *testing.T) {
	runSeeds(t, broadcastSeeds+*first, *broadcasts, usualBroadcasts, broadcastEvents)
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
					t.Errorf("a promise is broken: %v\nsee it again with: go test ./test/sim -v -run TestSimulation -seed %d", err, w.seed)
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
	if t.Log(total); runs < usual || t.Failed() {
		return // too few to meet everything
	}
	for _, e := range events {
		require.Positive(t, total[e], "no run had a %s", e)
	}
}

// In these a site has spent its headroom, and the next message for it is for a queue of its own.
func TestRingDrainsThroughASiteWithNoHeadroomLeft(t *testing.T) {
	for _, seed := range []uint64{12883, 16659} {
		w := newWorld(seed)
		require.NoError(t, w.run(), "seed %d", seed)
		require.Positive(t, w.events[fullSites], "seed %d no longer builds a ring of full sites", seed)
	}
}

// In this one a full site has more segments to compact than its reserve can pay for.
func TestRingDrainsThroughASiteThatMustCompact(t *testing.T) {
	w := newWorld(281724)
	require.NoError(t, w.run())
	require.Positive(t, w.events[fullSites], "the seed no longer builds a ring of full sites")
}

// In this one two priorities for a full site each hold the room for which the other is returned.
func TestReturnedMessagesLetALinkRest(t *testing.T) {
	w := newWorld(98742)
	require.NoError(t, w.run())
	require.Positive(t, w.events[returned])
}

// In this one two files are half received, and each holds room that the other needs.
func TestHalfReceivedFilesDoNotBlockEachOther(t *testing.T) {
	w := newWorld(473507)
	require.NoError(t, w.run())
	require.Positive(t, w.events[largeFiles], "the seed no longer has files that fit one at a time")
}

// In this one the windows of a ring shrink while its memory is full, so a site takes more than its sender sends.
func TestRingWithFullMemoryKeepsItsHeadroom(t *testing.T) {
	w := newWorld(639436)
	require.NoError(t, w.run())
	require.Positive(t, w.events[fullMemory], "the seed no longer builds a ring with full memory")
}

// In this one the last calls of three dead runs of a manager come late.
func TestRestartsAreNotTakenForTwoManagers(t *testing.T) {
	require.NoError(t, newWorld(268934).run())
}

// In this one a message supersedes one of another priority, whose cargo is crossing.
func TestOutdatedMessageDoesNotReplaceTheLatest(t *testing.T) {
	require.NoError(t, newWorld(broadcastSeeds+1103).run())
}

// In this one a declaration has an older ticket than the message that is held back for it.
func TestPublicationsFlowAgainAfterAFullSubscriptionHasReturnedThem(t *testing.T) {
	w := newWorld(broadcastSeeds + 10194)
	require.NoError(t, w.run())
	require.Positive(t, w.events[returned])
}

// In this one qmgr is killed while a message at its backout_threshold waits for the disk, to be moved aside.
func TestMessageThatACrashKeepsFromBeingMovedAsideWaitsForItsRetry(t *testing.T) {
	require.NoError(t, newWorld(workflowSeeds+58862).run())
}

func TestSeedDecidesEveryFrame(t *testing.T) {
	digests := map[uint32]bool{}
	for _, seed := range []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, workflowSeeds, workflowSeeds + 1, broadcastSeeds} {
		once, again := newWorld(seed), newWorld(seed)
		require.NoError(t, once.run())
		require.NoError(t, again.run())
		require.Equal(t, once.digest, again.digest, "seed %d", seed)
		digests[once.digest] = true
	}
	require.Len(t, digests, 13)
}
