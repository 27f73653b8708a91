package protocol_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func (w *world) putWith(address, body string, priority uint8, size int) (content []byte) {
	content = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(w.random.Uint32())}).Read(content)
	c, put := w.from.Client(et.Admin), et.Put(address, body)
	if put.Message.Priority = priority; size > 0 {
		c.Attach(put, content)
	}
	require.NoError(w.t, c.Ask(put))
	return content
}

func (w *world) parts() (n int) {
	for _, c := range w.conns {
		n += c.sender.parts
	}
	return n
}

func TestCargoHoldsUpOnlyItsOwnQueueAndPriority(t *testing.T) {
	w := newWorldOn(t, 1, 16<<20)
	w.to.Alter("Q2", func(*config.Queue) {})
	content := w.putWith("Q@B", "large", 5, 4<<20)
	w.putWith("Q@B", "behind it", 5, 0)
	w.putWith("Q@B", "lower", 4, 0)
	w.putWith("Q2@B", "elsewhere", 5, 3*wire.ChunkSize)
	w.connect()
	w.stepUntil(func() bool { return w.to.Depth("Q") == 1 && w.to.Depth("Q2") == 1 })
	w.putWith("Q@B", "higher", 6, 0)
	w.stepUntil(func() bool { return w.to.Depth("Q") == 2 })
	require.Equal(t, []string{"higher", "lower"}, w.arrived())
	w.settle()
	require.Equal(t, []string{"higher", "large", "behind it", "lower"}, w.arrived())
	require.Equal(t, content, w.to.Cargo(w.to.Browse("Q")[1]))
}

func TestCargoResumesAfterEachFault(t *testing.T) {
	const chunks = 3 * wire.Window / wire.ChunkSize
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			w := newWorldOn(t, 1, 16<<20)
			content := w.putWith("Q@B", "large", 0, chunks*wire.ChunkSize)
			w.connect()
			w.stepUntil(func() bool { w.to.Tidy(); return w.parts() == chunks-1 })
			fault.strike(w)
			require.NoError(t, w.exchange())
			require.Equal(t, content, w.to.Cargo(w.to.Browse("Q")[0]))
			require.LessOrEqual(t, w.parts(), chunks+wire.Window/wire.ChunkSize, "more than a window was sent again")
		})
	}
}

func TestCargoCrossesOnceThroughRandomFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		w := newWorldOn(t, seed, 4<<20)
		var contents [][]byte
		for n := range 6 {
			contents = append(contents, w.putWith("Q@B", fmt.Sprint(n), 0, w.random.IntN(2)*w.random.IntN(3*wire.ChunkSize)))
		}
		for w.connect(); w.sender().Backlog > 0; w.step() {
			if w.random.IntN(40) == 0 {
				faults[w.random.IntN(len(faults))].strike(w)
				w.connect()
			}
		}
		require.Equal(t, []string{"0", "1", "2", "3", "4", "5"}, w.arrived(), "seed %d", seed)
		for n, m := range w.to.Browse("Q") {
			require.Equal(t, string(contents[n]), string(w.to.Cargo(m)), "seed %d", seed)
		}
	}
}

func TestMoreCargoesThanTheReceiverHoldsAtOnce(t *testing.T) {
	const count = 2 * wire.MaxPartials
	w := newWorldOn(t, 1, 32<<20)
	for n := range count {
		w.to.Alter(fmt.Sprint("Q", n), func(*config.Queue) {})
		w.putWith(fmt.Sprintf("Q%d@B", n), "", 0, wire.ChunkSize+1)
	}
	require.NoError(t, w.exchange())
	require.EqualValues(t, count, w.to.Health().Messages)
	require.Equal(t, 2*count, w.parts())
}

func TestMovingCargoThatTheReceiverHasNoRoomForEndsThePause(t *testing.T) {
	w := newWorldOn(t, 1, 16<<20)
	w.diskSize = et.DiskSize
	w.to = w.newReceiver()
	w.from.Alter("PARKED", func(*config.Queue) {})
	w.putWith("Q@B", "too large", 0, 4<<20)
	c := w.connect()
	w.settle()
	_, paused := c.sender.link.Status()
	require.Contains(t, paused, "is full")

	_, err := w.from.Client(et.Admin).Move("B", admin.Move{To: "PARKED"}).Step()
	require.NoError(t, err)
	w.put("next")
	w.settle()
	w.to.Tidy()
	w.settle()
	require.Equal(t, []string{"next"}, w.arrived())
}

func TestCargoesThatFitOnlyOneAtATimeCrossOneAtATime(t *testing.T) {
	w := newWorldOn(t, 1, 32<<20)
	w.diskSize = 8 << 20
	w.to = w.newReceiver()
	for priority := range uint8(2) {
		w.putWith("Q@B", "large", priority, 5<<20)
	}
	w.connect()
	for range 2 {
		w.until(func() bool { return w.to.Depth("Q") == 1 }, func() { w.to.Tidy(); w.step() })
		w.to.Client(et.Admin).Take("Q", 0)
	}
}

func TestReplayedDeadLetterKeepsItsCargoAndGainsNoRight(t *testing.T) {
	w := newWorldOn(t, 1, 4<<20)
	content := w.putWith("Q.LATER@B", "early", 0, wire.ChunkSize+1)
	w.putWith("PRIVATE@B", "forbidden", 0, 0)
	require.NoError(t, w.exchange())
	w.to.Alter("Q.LATER", func(*config.Queue) {})
	mover := w.to.Client(et.Admin).Move(config.DeadLetterQueue, admin.Move{})
	_, err := mover.Step()
	require.NoError(t, err)
	require.Contains(t, mover.Result.Problem, `user "branch" has no deliver privilege on PRIVATE`)
	require.NoError(t, w.to.Log().Flush())
	w.to.PowerCut()
	require.Equal(t, []string{"forbidden"}, et.Bodies(w.to.Browse(config.DeadLetterQueue)))
	replayed := w.to.Browse("Q.LATER")[0]
	require.Zero(t, replayed.DeadReason)
	require.Equal(t, content, w.to.Cargo(replayed))
}

func TestPersistentMessageForAMemoryOnlyQueueArrivesOnceAsNonPersistent(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Alter("Q", func(q *config.Queue) { q.MemoryOnly = true })
	w.leaveInDoubt(true, "once")
	require.NoError(t, w.exchange())
	require.Equal(t, []string{"once"}, w.arrived())
	require.False(t, w.to.Browse("Q")[0].Persistent)
}
