package protocol_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// A beginning is a file, and how much of it crosses before its link is cut.
type beginning struct{ size, crossed int }

// newStandoff leaves files half received, fills more of the store, and connects their senders again.
// Ahead of them in line is one that has not begun. It returns the files by their senders' names.
func newStandoff(t *testing.T, parked int, a, c beginning) (*world, map[string][]byte) {
	w := newWorldWithSmallReceiver(t)
	contents := map[string][]byte{}
	var senders []*et.Manager
	for i, b := range []beginning{a, c} {
		name := []string{"A", "C"}[i]
		w.addSender(name)
		senders = append(senders, w.from)
		contents[name] = w.putWith("Q@B", name, 0, b.size)
		goal := w.to.Health().HalfReceivedBytes + int64(b.crossed)
		w.connect()
		w.stepUntil(func() bool { w.to.Tidy(); return w.to.Health().HalfReceivedBytes >= goal })
		w.cut()
		w.settle()
	}
	for range parked / (64 << 10) {
		w.to.Tidy()
		w.to.Client(et.Admin).Put("PRIVATE", strings.Repeat("x", 64<<10))
	}
	w.addSender("D")
	contents["D"] = w.putWith("Q@B", "D", 0, 4<<20)
	w.connect()
	w.settle()
	for _, w.from = range senders {
		w.connectAlso()
	}
	return w, contents
}

func (w *world) passSeconds(seconds int) {
	for range seconds {
		w.pass(time.Second)
	}
}

func TestOneOfTwoHalfReceivedFilesGivesWayIfNeitherCanFinish(t *testing.T) {
	w, contents := newStandoff(t, 1<<20, beginning{5 << 20, 5 << 19}, beginning{4 << 20, 2 << 20})
	w.passSeconds(50)
	require.EqualValues(t, 2, w.to.Health().HalfReceived)
	require.Zero(t, w.to.Depth("Q"))
	for len(contents) > 0 {
		w.await(func() bool { return w.to.Depth("Q") > 0 })
		m := w.to.Browse("Q")[0]
		require.Equal(t, contents[string(m.Body)], w.to.Cargo(m))
		delete(contents, string(m.Body))
		w.to.Client(et.Admin).Take("Q", 1)
	}
	require.Zero(t, w.to.Health().HalfReceived)
}

func TestHalfReceivedFilesAreKeptIfDroppingOneWouldNotHelp(t *testing.T) {
	w, _ := newStandoff(t, 4<<20, beginning{5 << 20, 1 << 19}, beginning{5 << 20, 1 << 19})
	w.passSeconds(180)
	require.EqualValues(t, 2, w.to.Health().HalfReceived)
	require.Zero(t, w.to.Depth("Q"))
}

func TestStandoffEndsThoughNoConnectionLastsAMinute(t *testing.T) {
	w, _ := newStandoff(t, 1<<20, beginning{5 << 20, 5 << 19}, beginning{4 << 20, 2 << 20})
	rivals := w.conns[len(w.conns)-2:]
	for range 2 {
		w.passSeconds(40)
		w.cut()
		w.settle()
		for _, c := range rivals {
			w.from = c.sender.manager
			w.connectAlso()
		}
	}
	w.settle()
	require.Positive(t, w.to.Depth("Q"))
}

func TestHalfReceivedFilesAreKeptWhileABackupHoldsTheirRoom(t *testing.T) {
	w, _ := newStandoff(t, 4<<20, beginning{3 << 20, 1 << 20}, beginning{3 << 20, 1 << 20})
	held := w.to.Health().HalfReceivedBytes
	backup := w.to.Log().Hold()
	w.to.Client(et.Admin).Take("PRIVATE", w.to.Depth("PRIVATE"))
	for range 180 {
		w.pass(time.Second)
		require.GreaterOrEqual(t, w.to.Health().HalfReceivedBytes, held)
	}
	require.Zero(t, w.to.Depth("Q"))
	backup.Close()
	w.await(func() bool { return w.to.Depth("Q") > 0 })
}
