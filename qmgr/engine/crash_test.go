package engine_test

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

// TestPowerCutAtEveryChangeToTheDisk runs a mixed workload beside a plain model.
// Before each write, sync, rename and removal it recovers from what a power cut
// could leave. That must be a state that the model passed through, and no older
// than the last one confirmed.
func TestPowerCutAtEveryChangeToTheDisk(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorkload(t, seed)
			cuts := map[memfs.Op]int{}
			checkpoints := 0
			w.Disk.Before = func(op memfs.Op, name string) error {
				if cuts[op]++; op == memfs.Write && name == "anchor" {
					checkpoints++
				}
				// Apart, so that a failure does not unwind through the store's locks.
				var check sync.WaitGroup
				check.Go(func() { w.checkRecovery(op == memfs.Sync && cuts[op]%8 == 0) })
				if check.Wait(); t.Failed() {
					return errors.New("a recovery went wrong")
				}
				return nil
			}
			w.run()

			for _, op := range []memfs.Op{memfs.Create, memfs.Write, memfs.Sync, memfs.Rename, memfs.Remove, memfs.SyncDir} {
				require.Positive(t, cuts[op], "the workload never reached a %s", op)
			}
			require.Greater(t, checkpoints/2, 2)
			files, err := w.Disk.List()
			require.NoError(t, err)
			require.NotContains(t, files, "000000000000.log", "the oldest message was never copied forward")
			t.Log("power cuts:", cuts)
		})
	}
}

type modelMessage struct {
	body                          string
	priority                      uint8
	backouts                      int
	persistent, uncommitted, held bool
}

// A model is each queue's messages in order of delivery.
type model map[string][]*modelMessage

func describe(queue, body string, priority uint8, backouts int) string {
	return fmt.Sprintf("%s %.6s %08x p%d b%d\n", queue, body, crc32.ChecksumIEEE([]byte(body)), priority, backouts)
}

// durable is what a restart should find.
func (m model) durable() string {
	var text strings.Builder
	for _, queue := range slices.Sorted(maps.Keys(m)) {
		text.WriteString(queue + "\n")
		for _, message := range m[queue] {
			if message.persistent && !message.uncommitted {
				text.WriteString(describe(queue, message.body, message.priority, message.backouts))
			}
		}
	}
	return text.String()
}

func (m model) remove(gone *modelMessage) {
	for queue := range m {
		m[queue] = slices.DeleteFunc(m[queue], func(other *modelMessage) bool { return other == gone })
	}
}

func found(m *et.Manager) string {
	var text strings.Builder
	for _, q := range m.Queues() {
		text.WriteString(q.Name + "\n")
		for _, message := range m.Browse(q.Name) {
			text.WriteString(describe(q.Name, string(message.Body), message.Priority, message.Backouts))
		}
	}
	return text.String()
}

type workload struct {
	*et.Manager
	t            *testing.T
	random, luck *rand.Rand
	conn         *et.Conn
	model        model
	puts         int
	txPuts       []*modelMessage
	txGets       []*modelMessage

	possible []string // the last confirmed state, and each since
}

func newWorkload(t *testing.T, seed uint64) *workload {
	w := &workload{
		Manager: et.New(t, "QM", seed, "A", "B", "OLD"), t: t, random: rand.New(rand.NewPCG(seed, 1)), luck: rand.New(rand.NewPCG(seed, 2)),
		model: model{"A": nil, "B": nil, "OLD": nil, config.DeadLetterQueue: nil},
	}
	w.conn = w.Client(et.Admin)
	w.expect()
	return w
}

// expect notes that the engine may from now on be in the model's state.
func (w *workload) expect() { w.possible = append(w.possible, w.model.durable()) }

func (w *workload) confirmed() { w.possible = w.possible[len(w.possible)-1:] }

func (w *workload) checkRecovery(thoroughly bool) {
	possible := w.possible
	check := func(disk *memfs.FS) {
		state := found(et.Open(w.t, disk, w.luck.Uint64()))
		if !slices.Contains(possible, state) {
			require.Equal(w.t, possible[0], state, "recovered a state that was never confirmed or is too old")
		}
	}
	check(w.Disk.AfterPowerCut(w.luck))
	if !thoroughly {
		return
	}
	// Now only the process dies, and the power goes during or after its recovery.
	killed := w.Disk.AfterKill()
	killed.Before = func(memfs.Op, string) error {
		check(killed.AfterPowerCut(w.luck))
		return nil
	}
	possible = []string{found(et.Open(w.t, killed, w.luck.Uint64()))}
	require.Contains(w.t, w.possible, possible[0])
	check(killed.AfterPowerCut(w.luck))
}

func (w *workload) run() {
	w.put("OLD", 0, 100)
	w.settleUp()
	for round := range 260 {
		w.step()
		if round == 60 { // a backlog, whose segments later become surplus
			for range 14 {
				w.put("A", 0, 20_000)
			}
			w.settleUp()
		}
		select {
		case <-w.Log().Untidy():
			require.NoError(w.t, w.Maintain(et.Lock(w.step)))
		default:
		}
	}
}

func (w *workload) step() {
	queue := []string{"A", "B"}[w.random.IntN(2)]
	switch choice := w.random.IntN(100); {
	case choice < 35:
		for range 1 + w.random.IntN(4) {
			w.put(queue, 0, w.random.IntN(4000))
		}
		w.settleUp()
	case choice < 40:
		w.put("OLD", 0, 50)
		w.settleUp()
	case choice < 50:
		w.put(queue, 1, w.random.IntN(4000))
		w.conn.Next()
	case choice < 85:
		w.get(queue)
	case choice < 95:
		w.endTx(choice < 92)
	case choice < 98:
		w.toggleQueue()
	default:
		w.model[queue] = slices.DeleteFunc(w.model[queue], func(m *modelMessage) bool { return !m.held && !m.uncommitted })
		w.expect()
		_, err := w.Clear(queue)
		require.NoError(w.t, err)
		require.NoError(w.t, w.Log().Sync(w.Written()))
		w.confirmed()
	}
}

func (w *workload) put(queue string, tx uint64, size int) {
	w.puts++
	m := &modelMessage{
		body:     fmt.Sprintf("%06d", w.puts) + strings.Repeat(string(rune('a'+w.puts%26)), size),
		priority: uint8(w.random.IntN(2)), persistent: queue == "OLD" || w.random.IntN(6) > 0, uncommitted: tx != 0,
	}
	w.model[queue] = append(w.model[queue], m)
	slices.SortStableFunc(w.model[queue], func(a, b *modelMessage) int { return cmp.Compare(b.priority, a.priority) })
	w.expect()
	put := et.Put(queue, m.body)
	if put.Tx, put.Message.Priority = tx, m.priority; !m.persistent {
		put.Persistence = wire.NonPersistent
	}
	if tx != 0 {
		w.txPuts = append(w.txPuts, m)
	}
	require.NoError(w.t, w.conn.Do(put))
}

// settleUp reads the answers to puts. Nothing else makes the log sync for them.
func (w *workload) settleUp() {
	for w.conn.Pending() > 0 {
		require.IsType(w.t, &wire.Stored{}, w.conn.Next())
	}
	w.confirmed()
}

func (w *workload) get(queue string) {
	limit := 1 + w.random.IntN(6)
	want := slices.DeleteFunc(slices.Clone(w.model[queue]), func(m *modelMessage) bool { return m.held || m.uncommitted })
	got := w.conn.Hold(queue, limit)
	require.Len(w.t, got, min(limit, len(want)))
	if len(got) == 0 {
		return
	}
	for i, message := range got {
		require.Equal(w.t, want[i].body, string(message.Body))
		settle := &wire.Settle{Stream: message.Stream, Tag: message.Tag}
		switch w.random.IntN(8) {
		case 0:
			settle.Backout = true
			want[i].backouts++
		case 1:
			settle.Tx, want[i].held, w.txGets = 1, true, append(w.txGets, want[i])
		default:
			w.model.remove(want[i])
		}
		w.expect()
		require.NoError(w.t, w.conn.Do(settle))
	}
	require.NoError(w.t, w.conn.Ask(&wire.Close{Request: 1, Stream: got[0].Stream}))
	w.confirmed()
}

func (w *workload) endTx(commit bool) {
	for _, m := range w.txPuts {
		if m.uncommitted = false; !commit {
			w.model.remove(m)
		}
	}
	for _, m := range w.txGets {
		if m.held, m.backouts = false, m.backouts+1; commit {
			w.model.remove(m)
		}
	}
	w.txPuts, w.txGets = nil, nil
	w.expect()
	require.NoError(w.t, w.conn.Ask(&wire.End{Request: 1, Tx: 1, Commit: commit}))
	w.confirmed()
}

func (w *workload) toggleQueue() {
	_, defined := w.model["C"]
	if delete(w.model, "C"); !defined {
		w.model["C"] = nil
	}
	w.expect()
	w.Change(func(c *config.Catalog) {
		if delete(c.Queues, "C"); !defined {
			c.Queues["C"] = config.NewQueue("C", config.FromCommand)
		}
	})
	w.confirmed()
}
