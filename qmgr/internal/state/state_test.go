package state

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A tally watches a state, and counts what it is told.
type tally struct {
	*State
	depth, available, discarded int64
}

func (c *tally) Joined(index.Entry)                        { c.depth++ }
func (c *tally) BecameAvailable(uint8, index.Entry)        { c.available++ }
func (c *tally) BecameUnavailable(uint8, index.Entry)      { c.available-- }
func (c *tally) Left(index.Entry)                          { c.depth-- }
func (c *tally) Discarded(index.Entry, *Cargo, SequenceID) { c.discarded++ }
func (c *tally) CargoUnused(unused *Cargo)                 { c.FreeCargo(unused) }

func (c *tally) Purged(messages int64) {
	c.depth -= messages
	c.available -= messages
}

// A worker makes random changes to a state with one queue, one channel and one client.
type worker struct {
	*tally
	random   *rand.Rand
	queue    *Queue
	sequence *Sequence
	producer Producer
	requests uint64
	staged   []index.Place
	puts     int64
}

func newWorker(seed uint64) *worker {
	w := &worker{tally: &tally{State: New()}, random: rand.New(rand.NewPCG(seed, 0))}
	w.Watcher = w.tally
	var change config.Change
	change.Queues.Set = []config.Queue{config.NewQueue("Q", config.FromFile)}
	w.Redefine(NewChange(change), nil)
	w.queue = NewQueue(w.Catalog.Queues["Q"])
	w.queue.Watcher = w.tally
	w.AddQueue(w.queue)
	w.sequence = w.AddSequence(SequenceKey{"C", "B", true})
	standing := w.sequence.Standing
	standing.PartnerStore[0] = 1
	w.SetStanding(standing)
	return w
}

func (w *worker) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *worker) stage() {
	w.puts++
	var expiry int64
	var cargo uint64
	if w.oneIn(5) {
		expiry = w.puts
	}
	if w.oneIn(5) {
		cargo = w.SetChunk(uint64(w.puts), 0, store.Ref{Pos: -w.puts, Size: 1}).ID
	}
	m := index.Entry{Pos: w.puts, Size: 10, Persistent: !w.oneIn(4)}
	w.staged = append(w.staged, w.Stage(w.queue, uint8(w.random.IntN(3)), m, expiry, cargo))
}

func (w *worker) endTransaction() {
	for _, p := range w.staged {
		switch {
		case w.oneIn(5):
			w.Remove(p)
		case w.oneIn(4):
			w.Publish(w.Restage(w.queue, p))
		default:
			w.Publish(p)
		}
	}
	w.staged = nil
	w.requests++
	w.Record(&w.producer, w.requests, false)
}

func (w *worker) deliver() {
	p, m := w.queue.Next()
	switch seq := w.sequence; {
	case m == nil:
	case m.Persistent && w.oneIn(2):
		w.Offer(seq.ID, wire.Position{Number: seq.Floor + uint64(len(seq.Doubt)) + 1}, []index.Place{p})
	case w.oneIn(2):
		w.queue.Take(p.Priority, m)
		w.queue.GiveBack(p.Priority, m)
		w.CountBackout(p)
	case m.Persistent && w.oneIn(3):
		w.Move(p, m.Pos+1_000_000)
		w.SetSighting(p, Selected)
	default:
		w.SetShown(p)
		w.Remove(p)
	}
}

func (w *worker) step() {
	switch choice := w.random.IntN(100); {
	case choice < 45:
		w.stage()
	case choice < 60:
		w.endTransaction()
	case choice < 88:
		w.deliver()
	case choice < 96 && len(w.sequence.Doubt) > 0:
		w.Confirm(w.sequence.ID, w.sequence.DoubtFrom)
	case choice < 98:
		w.SetStanding(w.sequence.Standing)
	case choice < 99:
		w.Purge(w.queue)
	default:
		w.Invite(Invitation{byte(w.puts)})
	}
}

func checkpointOf(t *testing.T, s *State) (all []byte) {
	require.NoError(t, s.Snapshot().Checkpoint(func(ops []byte) error {
		all = append(all, ops...)
		return nil
	}))
	return all
}

// restarted describes the messages that a state has after replaying ops.
func restarted(t *testing.T, ops []byte) (messages []string) {
	s := New()
	require.NoError(t, s.Replay(ops))
	s.Restart()
	for p, m := range s.SnapshotMessages() {
		messages = append(messages, fmt.Sprint(s.putOf(p, m), s.SightingOf(p.Seq), s.Queue(p.Queue).Marks))
	}
	for seq := range s.Sequences() {
		messages = append(messages, fmt.Sprint(seq.Standing, seq.Doubt))
	}
	return append(messages, fmt.Sprint(s.SnapshotCargo()))
}

func TestLogAndCheckpointRebuildTheSameState(t *testing.T) {
	for seed := range uint64(50) {
		w := newWorker(seed)
		for range 400 {
			w.step()
		}
		fromLog := restarted(t, w.Pending())
		require.Equal(t, fromLog, restarted(t, checkpointOf(t, w.State)), "seed %d", seed)

		logged := 0
		for _, m := range w.SnapshotMessages() {
			if m.Logged() {
				logged++
			}
		}
		require.Len(t, fromLog, logged+2, "seed %d", seed)
	}
}

func TestWatcherIsToldOfEveryChange(t *testing.T) {
	w := newWorker(1)
	for range 5000 {
		w.step()
		require.Equal(t, w.queue.Depth(), w.depth)
		require.Equal(t, w.queue.Count[index.Available], w.available)
	}
	w.DiscardScrap(math.MaxInt)
	require.Equal(t, w.puts, w.depth+w.discarded)
}

func TestSnapshotStaysAsItWas(t *testing.T) {
	w := newWorker(2)
	for range 300 {
		w.step()
	}
	want := checkpointOf(t, w.State)
	snapshot := w.Snapshot()
	for range 300 {
		w.step()
	}
	require.NotEqual(t, want, checkpointOf(t, w.State))
	require.NoError(t, snapshot.Checkpoint(func(ops []byte) error {
		require.Equal(t, want, ops)
		return nil
	}))
}

func TestWhatIsNotPersistentOrNotCommittedIsNotLogged(t *testing.T) {
	w := newWorker(3)
	w.Committed()
	w.Remove(w.Stage(w.queue, 0, index.Entry{Persistent: true}, 0, 0))
	p := w.Stage(w.queue, 0, index.Entry{}, 0, 0)
	w.Publish(p)
	w.CountBackout(p)
	require.EqualValues(t, 1, w.Entry(p).Backouts)
	w.Remove(p)
	require.Empty(t, w.Pending())
}

func TestReplayRefusesWhatDoesNotFit(t *testing.T) {
	w := newWorker(4)
	definitions := slices.Clone(w.Pending())
	w.Committed()
	p := w.Stage(w.queue, 0, index.Entry{Persistent: true}, 0, 0)
	w.Publish(p)
	put := slices.Clone(w.Pending())
	w.Committed()
	w.Remove(p)
	remove := w.Pending()

	require.NoError(t, New().Replay(slices.Concat(definitions, put, remove)))
	require.ErrorIs(t, New().Replay(put), errInconsistent, "its queue is not known")
	require.ErrorIs(t, New().Replay(slices.Concat(definitions, put, put)), errInconsistent)
	require.ErrorIs(t, New().Replay(slices.Concat(definitions, remove)), errInconsistent)
	require.ErrorContains(t, New().Replay([]byte{255, 0}), store.RunNewer)
}

func TestCheckpointOfALongQueueHasJustWhatIsLogged(t *testing.T) {
	const count = 20 * index.BlockSize
	const odd = 12*index.BlockSize + 7 // which is in a packed block
	for name, change := range map[string]func(*worker, index.Place){
		"plain":       func(w *worker, p index.Place) { w.Publish(p) },
		"uncommitted": func(*worker, index.Place) {},
		"volatile":    func(w *worker, p index.Place) { w.Entry(p).Persistent = false; w.Publish(p) },
		"in flight":   func(w *worker, p index.Place) { w.Publish(p).Take(0, w.Entry(p)) },
		"expiring":    func(w *worker, p index.Place) { w.setExpiry(p, 5); w.Publish(p) },
		"blamed":      func(w *worker, p index.Place) { w.Blame(p.Seq, w.sequence.ID); w.Publish(p) },
		"labelled":    func(w *worker, p index.Place) { w.SetLabel(p.Seq, Label{1}); w.Publish(p) },
		"sighted":     func(w *worker, p index.Place) { w.Publish(p); w.SetSighting(p, Selected) },
	} {
		w := newWorker(1)
		for n := range int64(count) {
			p := w.Stage(w.queue, 0, index.Entry{Pos: 100 * n, Size: 80, Persistent: true}, 0, 0)
			if n == odd {
				change(w, p)
			} else {
				w.Publish(p)
			}
		}
		require.NotNil(t, w.snapshotLanes()[0].blocks[13].LoggedRun())
		require.Equal(t, restarted(t, w.Pending()), restarted(t, checkpointOf(t, w.State)), name)
	}
}
