package engine_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

var offline = engine.Env{Now: func() time.Time { return time.Unix(1_800_000_000, 0) }, Random: rand.Reader, Logger: zerolog.Nop()}

func written(t testing.TB, c *engine.Copy) (pieces []byte) {
	defer c.Close()
	require.NoError(t, c.Send("", func(item admin.Copied) error {
		pieces = append(pieces, item.Piece...)
		return nil
	}))
	return pieces
}

func restored(t *testing.T, c *engine.Copy) *et.Manager {
	disk := memfs.New(2 * et.DiskSize)
	contents, err := engine.Restore(disk, offline, bytes.NewReader(written(t, c)))
	require.NoError(t, err)
	require.Equal(t, c.Messages, contents.Messages)
	return et.Open(t, disk, 1)
}

func TestCopyIsOfOneMomentWhateverFollows(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, 1)
	for range 3 {
		for range 100 {
			w.step()
		}
		want, taken := w.model.durable(), w.Copy()
		for range 300 { // enough to empty and recycle its segments, if they were not held
			w.step()
			require.NoError(t, w.Maintain(et.Lock(func() {})))
		}
		m := restored(t, taken)
		require.Equal(t, want, found(m))
		require.Equal(t, w.Log().ID(), m.Log().ID())
	}
	w.Tidy()
	files, err := w.Disk.List()
	require.NoError(t, err)
	require.NotContains(t, files, "000000000000.log", "a closed copy still holds its segments")
}

func TestCopyKeepsAttachmentsAndRefusesToBeCutShort(t *testing.T) {
	t.Parallel()
	m, content := et.NewOn(t, 4*et.DiskSize, "QM", 1, "Q"), bytes.Repeat([]byte("cargo"), 30_000)
	c := m.Client(et.Admin)
	require.NoError(t, c.Ask(c.Attach(et.Put("Q", "body"), content)))
	again := restored(t, m.Copy())
	require.Equal(t, content, again.Cargo(again.Browse("Q")[0]))

	whole := written(t, m.Copy())
	for _, length := range []int{0, 1, len(whole) / 2, len(whole) - 3, len(whole) - 1} {
		_, err := engine.Restore(memfs.New(et.DiskSize), offline, bytes.NewReader(whole[:length]))
		require.ErrorContains(t, err, "cut short", length)
	}
}

// TestDamageIsHarmlessOrNamedAndSalvaged spoils a closed store in one way after another.
// Either it is still whole, or Verify says where it is not. Salvage then keeps every message
// that is left, on its own queue if it can, and invents none.
func TestDamageIsHarmlessOrNamedAndSalvaged(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, 2)
	w.run()
	w.endTx(true)
	w.put("A", 0, 10)
	w.settleUp()
	label, want := w.Log().Label(), w.model.durable()
	require.NoError(t, w.Log().Close())

	outcomes := map[string]int{}
	try := func(how, name string, spoil func(*memfs.FS)) {
		disk := w.Disk.AfterKill()
		spoil(disk)
		outcomes[checkDamaged(t, disk, label, want, w.model, how+" of "+name)]++
	}
	for _, name := range w.Disk.Names() {
		try("removal", name, func(disk *memfs.FS) { require.NoError(t, disk.Remove(name)) })
		try("truncation", name, func(disk *memfs.FS) { disk.Damage(name, func(data []byte) []byte { return data[:len(data)/40] }) })
		try("zeroing", name, func(disk *memfs.FS) { disk.Damage(name, func(data []byte) []byte { return make([]byte, len(data)) }) })
		try("removal from here on", name, func(disk *memfs.FS) {
			for _, later := range disk.Names() {
				if later >= name && later != "anchor" {
					require.NoError(t, disk.Remove(later))
				}
			}
		})
		for _, at := range interestingOffsets(w, name) {
			try(fmt.Sprint("a flip at ", at), name, func(disk *memfs.FS) {
				disk.Damage(name, func(data []byte) []byte { data[at] ^= 0x10; return data })
			})
		}
	}
	t.Log(outcomes)
	for _, outcome := range []string{"harmless", "all salvaged", "some doubtful", "some lost"} {
		require.Positive(t, outcomes[outcome], outcome)
	}
}

// interestingOffsets favours bytes that differ from their neighbours, since the bodies are long runs.
func interestingOffsets(w *workload, name string) []int {
	var edges []int
	w.Disk.AfterKill().Damage(name, func(data []byte) []byte {
		for i := 1; i < len(data); i++ {
			if data[i] != data[i-1] {
				edges = append(edges, i)
			}
		}
		return data
	})
	w.luck.Shuffle(len(edges), func(i, j int) { edges[i], edges[j] = edges[j], edges[i] })
	return edges[:min(len(edges), 6)]
}

func checkDamaged(t *testing.T, disk *memfs.FS, label []byte, want string, before model, damage string) (outcome string) {
	disk.Before = func(op memfs.Op, name string) error { return fmt.Errorf("a %s of %s", op, name) }
	var losses []admin.Loss
	lost := func(loss admin.Loss) { losses = append(losses, loss) }
	_, err := engine.Verify(disk, offline, lost)
	if err == nil && len(losses) == 0 {
		require.Equal(t, want, found(et.Open(t, disk.AfterKill(), 1)), "%s went unnoticed", damage)
		return "harmless"
	} else if err != nil {
		require.ErrorAs(t, err, new(*store.DamageError), damage)
	}

	losses = nil
	salvaged, err := engine.Salvage(disk, home.StoreRecord{Label: label}, offline, lost)
	require.NoError(t, err, damage)
	m, queueOf := restored(t, salvaged), map[string]string{}
	for _, q := range m.Queues() {
		for _, body := range et.Bodies(m.Browse(q.Name)) {
			require.Regexp(t, fmt.Sprintf(`^\d{6}%c*$`, body[len(body)-1]), body, damage)
			queueOf[body] = q.Name
		}
	}
	outcome = "all salvaged"
	if salvaged.Unplaced > 0 {
		outcome = "some doubtful"
	}
	var missing int
	for queue, messages := range before {
		for _, message := range messages {
			switch at, kept := queueOf[message.body]; {
			case !message.persistent:
			case !kept:
				missing, outcome = missing+1, "some lost"
			case !strings.HasPrefix(at, "SALVAGED."):
				require.Equal(t, queue, at, damage)
			}
		}
	}
	if missing > 0 || strings.HasPrefix(damage, "removal") { // the rest may have hit only what is dead
		require.NotEmpty(t, losses, "%s was salvaged in silence", damage)
	}
	if strings.HasPrefix(damage, "a flip") || strings.HasSuffix(damage, "anchor") {
		require.LessOrEqual(t, missing, 1, "%s: %v", damage, losses)
	}
	return outcome
}

func TestSalvagedSenderForgetsWhatWasConfirmedAfterTheDamage(t *testing.T) {
	t.Parallel()
	m := everyObject(t)
	c, out := m.Client(et.Admin), attachSender(t, m)
	var taken uint64
	for n := range 10 {
		c.Put("R", fmt.Sprint("message ", n))
		var batch *wire.Batch
		for batch == nil {
			batch, _ = out.Next().(*wire.Batch)
		}
		taken += wire.Cost(batch.Messages[0])
		require.NoError(t, out.Do(&wire.Confirm{Last: batch.First, Taken: taken}))
	}
	require.NoError(t, m.Log().Close())
	m.Disk.Damage("000000000000.log", func(data []byte) []byte {
		clear(data[:400])                                    // the first definitions
		data[bytes.Index(data, []byte("message 3"))-20] ^= 1 // the commit that put and offered the one before
		return data
	})
	salvaged, err := engine.Salvage(m.Disk, home.StoreRecord{Manager: "HERE"}, offline, func(admin.Loss) {})
	require.NoError(t, err)
	again := restored(t, salvaged)
	require.Equal(t, "HERE", again.Catalog().Manager.Name)
	require.Empty(t, again.Browse("FAR"))
	require.Equal(t, []string{"message 2"}, et.Bodies(again.Browse("SALVAGED.1")))
}

func TestRestoreRefusesDefinitionsThatLackTheirQueues(t *testing.T) {
	t.Parallel()
	whole := string(written(t, everyObject(t).Copy()))
	for _, c := range []struct{ was, now, want string }{
		{`"type":"sender","partner":"FAR"`, `"type":"sender","partner":"FAX"`, "channel OUT has lost its queue FAX"},
		{`"name":"M","type":"model"`, `"name":"M","type":"local"`, "queue M is defined but not stored"},
	} {
		spoilt := strings.Replace(whole, c.was, c.now, 1)
		_, err := engine.Restore(memfs.New(et.DiskSize), offline, strings.NewReader(spoilt))
		require.ErrorContains(t, err, c.want)
	}
}

// A backup's checksum is known only at its end, so damage that looks like an end must not be believed.
func TestRestoreRefusesAnEndThatComesEarly(t *testing.T) {
	t.Parallel()
	m := et.New(t, "QM", 1, "Q")
	m.Client(et.Admin).Put("Q", "one", "two", "three")
	whole := written(t, m.Copy())
	var starts []int // of each record's content
	for at := 0; at < len(whole); {
		length, size := binary.Uvarint(whole[at:])
		starts = append(starts, at+size)
		at += size + int(length)
	}
	require.Greater(t, len(starts), 5)
	for _, start := range starts[1 : len(starts)-1] {
		spoilt := bytes.Clone(whole)
		clear(spoilt[start : start+2])
		_, err := engine.Restore(memfs.New(et.DiskSize), offline, bytes.NewReader(spoilt))
		require.ErrorContains(t, err, "damaged", start)
	}
}
