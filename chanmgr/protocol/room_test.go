package protocol_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

const smallStore = 8 << 20

// newWorldWithSmallReceiver has senders with four times the room.
func newWorldWithSmallReceiver(t *testing.T) *world {
	w := newWorldOn(t, 1, smallStore)
	w.diskSize *= 4
	w.addSender("A")
	return w
}

func eachRelease(t *testing.T, test func(t *testing.T, w *world)) {
	for name, released := range map[string]bool{"current": false, "released": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWithSmallReceiver(t)
			w.released = released
			test(t, w)
		})
	}
}

// requireLocalRoom checks that the receiver's own programs can still put a sixteenth of its store.
func (w *world) requireLocalRoom() {
	w.t.Helper()
	c := w.to.Client(et.Admin)
	for range 8 {
		w.to.Tidy()
		c.Put("PRIVATE", strings.Repeat("x", smallStore/128))
	}
	c.Take("PRIVATE", 0)
}

// reconnect is for a link that the receiver may have ended.
func (w *world) reconnect() {
	for i, c := range w.conns {
		if c.sender.err != nil && c.receiver.qmgr == nil && !w.replaced(i) {
			w.from = c.sender.manager
			w.connectAlso()
		}
	}
}

func (w *world) replaced(i int) bool {
	for _, later := range w.conns[i+1:] {
		if later.sender.manager == w.conns[i].sender.manager {
			return true
		}
	}
	return false
}

func TestFilesFromSeveralPartnersThatFitOneAtATimeGoInTurn(t *testing.T) {
	eachRelease(t, func(t *testing.T, w *world) {
		contents := map[string][]byte{}
		for _, name := range []string{"A", "C", "D"} {
			w.addSender(name)
			contents[name] = w.putWith("Q@B", name, 0, 9<<19)
			w.connectAlso()
		}
		for len(contents) > 0 {
			w.await(func() bool { w.reconnect(); return w.to.Depth("Q") > 0 })
			w.requireLocalRoom()
			m := w.to.Browse("Q")[0]
			require.Equal(t, contents[string(m.Body)], w.to.Cargo(m))
			delete(contents, string(m.Body))
			w.to.Client(et.Admin).Take("Q", 1)
		}
		require.Zero(t, w.to.Health().HalfReceived)
	})
}

func TestWhatCannotBeTakenWaitsAtItsSenderAndHoldsUpOnlyItsAddress(t *testing.T) {
	for name, test := range map[string]struct {
		address, why string
		size         int
		edit         func(*config.Queue)
	}{
		"over the store":  {"Q2@B", "can never fit", 12 << 20, func(*config.Queue) {}},
		"over max_bytes":  {"Q2@B", "max_bytes", 2 << 20, func(q *config.Queue) { q.MaxBytes = 1 << 20 }},
		"over max_length": {"Q2@B", "max_length", 2 << 20, func(q *config.Queue) { q.MaxLength = 1 }},
		"forbidden":       {"PRIVATE@B", "no deliver privilege", 2 << 20, func(*config.Queue) {}},
		"forbidden, huge": {"TYPO@B", "no deliver privilege", 12 << 20, func(*config.Queue) {}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWithSmallReceiver(t)
			w.to.Alter("Q2", test.edit)
			w.putWith(test.address, "large", 0, test.size)
			w.putWith(test.address, "behind it", 0, 0)
			w.put("elsewhere")
			w.connect()
			w.pass(time.Second)
			require.Equal(t, []string{"elsewhere"}, w.arrived())
			require.Zero(t, w.parts())
			require.EqualValues(t, 2, w.sender().Backlog)
			require.EqualValues(t, 1, w.to.Health().Messages)
			for _, end := range []*et.Manager{w.from, w.to} {
				require.Regexp(t, `messages for "`+test.address+`" have waited .*`+test.why, attention(end))
			}
			require.Equal(t, test.address, w.sender().Waiting[0].Address)
			require.Equal(t, "A", w.receiver().Waiting[0].Partner)
		})
	}
}

func TestWaitingFileCrossesOnceItIsGranted(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	content := w.putWith("PRIVATE@B", "large", 0, 2<<20)
	w.putWith("PRIVATE@B", "behind it", 0, 0)
	w.connect()
	w.pass(time.Second)
	w.to.Change(func(c *config.Catalog) {
		c.Grant(config.Grant{Who: "branch", Queue: "PRIVATE", Privileges: []config.Privilege{config.Deliver}})
	})
	w.await(func() bool { return w.sender().Backlog == 0 })
	arrived := w.to.Browse("PRIVATE")
	require.Equal(t, []string{"large", "behind it"}, et.Bodies(arrived))
	require.Equal(t, content, w.to.Cargo(arrived[0]))
	require.Empty(t, attention(w.from)+attention(w.to))
}

func TestSmallForbiddenFilesAreDeadLetteredWithinAnAllowance(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	for range 20 {
		w.putWith("PRIVATE@B", "forbidden", 0, 100<<10)
	}
	w.put("allowed")
	w.connect()
	w.await(func() bool { return w.to.Depth("Q") == 1 })
	w.pass(time.Second)
	require.Equal(t, 4, w.to.Depth(config.DeadLetterQueue), "a sixteenth of the store")
	require.EqualValues(t, 16, w.sender().Backlog)
}

func TestReleasedSenderCannotFillTheStore(t *testing.T) {
	for name, granted := range map[string]bool{"no deliver privilege": false, "too old to declare": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWithSmallReceiver(t)
			w.released = true
			if !granted {
				w.to.Change(func(c *config.Catalog) { clear(c.Grants) })
			}
			w.putWith("Q@B", "large", 0, 12<<20)
			w.connect()
			w.awaitPause(name)
			require.LessOrEqual(t, w.to.Health().HalfReceivedBytes, int64(smallStore/16))
			w.requireLocalRoom()
		})
	}
}

// leaveHalfReceived cuts the link in the middle of a file, which it returns.
func (w *world) leaveHalfReceived() []byte {
	content := w.putWith("Q@B", "large", 0, 4<<20)
	w.connect()
	w.stepUntil(func() bool { w.to.Tidy(); return w.to.Health().HalfReceivedBytes >= 1<<20 })
	w.cut()
	w.settle()
	require.NoError(w.t, w.to.Log().Flush())
	return content
}

func TestHalfReceivedFileIsShownAndExpires(t *testing.T) {
	eachRelease(t, func(t *testing.T, w *world) {
		content := w.leaveHalfReceived()
		w.restart(w.to, w.to.Kill)
		w.pass(6 * 24 * time.Hour)
		require.Contains(t, attention(w.to), "of a message from A, and no more for 144h")
		half := w.receiver().HalfReceived[0]
		require.Equal(t, w.to.Health().HalfReceivedBytes, half.Bytes)
		if !w.released {
			require.Equal(t, "Q@B", half.Address)
			require.EqualValues(t, len(content), half.Size)
		}

		w.pass(25 * time.Hour)
		require.Zero(t, w.to.Health().HalfReceived)
		w.connect()
		w.await(func() bool { return w.to.Depth("Q") == 1 })
		require.Equal(t, content, w.to.Cargo(w.to.Browse("Q")[0]))
	})
}

func TestHalfReceivedFileGivesUpItsRoomWithinHoursIfAnotherWaits(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	w.leaveHalfReceived()
	w.addSender("C")
	w.putWith("Q@B", "larger", 0, 13<<19)
	w.connect()
	w.pass(50 * time.Minute)
	require.Contains(t, attention(w.from), "no space for a message of 6.5 MiB")
	w.pass(20 * time.Minute)
	w.await(func() bool { return w.to.Depth("Q") == 1 })
}

func TestHalfReceivedFileGoesWithItsChannel(t *testing.T) {
	eachRelease(t, func(t *testing.T, w *world) {
		w.leaveHalfReceived()
		w.to.Change(func(c *config.Catalog) { delete(c.Channels, channelName) })
		require.Zero(t, w.to.Health().HalfReceived)
		w.restart(w.to, w.to.PowerCut)
		require.Zero(t, w.to.Health().HalfReceived)
	})
}

func TestRoomIsTakenBackFromALinkThatBringsNothing(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	w.putWith("Q@B", "silent", 0, 5<<20)
	silent := w.connect()
	w.stepUntil(func() bool { return w.parts() > 0 })
	w.conns = nil // so that nothing more moves on it
	w.addSender("C")
	w.putWith("Q@B", "lively", 0, 5<<20)
	w.connect()
	w.await(func() bool { return w.to.Depth("Q") == 1 })
	require.Equal(t, []string{"lively"}, w.arrived())
	require.False(t, silent.receiver.qmgr.Ended())
}

func TestSenderThatSendsMoreThanItDeclaredIsRefused(t *testing.T) {
	w := newWorld(t, 1)
	c := w.to.Channel(channelName)
	require.NoError(t, c.Do(&wire.Attach{Partner: "A", Store: wire.StoreID{1}, Offer: wire.Offer{Features: wire.ChannelFeatures}}))
	require.NoError(t, c.Do(&wire.Part{Cargo: 2, Data: []byte("not declared")}))
	require.NoError(t, c.Do(&wire.Declare{Request: 1, Address: "Q@B", Type: 1, Cargo: 1, CargoSize: 3, Attachments: true}))
	require.ErrorContains(t, c.Do(&wire.Part{Cargo: 1, Data: []byte("four")}), "more cargo has come than was declared")
	require.Zero(t, w.to.Health().HalfReceivedBytes)
}

// awaitPause reconnects until the sender is paused for some cause.
func (w *world) awaitPause(cause string) {
	w.await(func() bool {
		w.reconnect()
		_, paused := w.conns[len(w.conns)-1].sender.link.Status()
		return strings.Contains(paused, cause)
	})
}

// useStore leaves the receiver empty, with its log at another point of a segment.
func (w *world) useStore(bytes int) {
	c := w.to.Client(et.Admin)
	c.Put("PRIVATE", strings.Repeat("x", bytes))
	c.Take("PRIVATE", 0)
	w.to.Tidy()
}

func TestEmptyStoreTakesAFileOrSaysNever(t *testing.T) {
	var arrived, refused int
	for size := 6900 << 10; size < 7700<<10; size += 100 << 10 {
		w := newWorldWithSmallReceiver(t)
		w.useStore(100 << 10)
		w.putWith("Q@B", "large", 0, size)
		w.connect()
		w.await(func() bool { return w.to.Depth("Q") == 1 || strings.Contains(attention(w.from), "can never fit") })
		arrived += w.to.Depth("Q")
		refused += 1 - w.to.Depth("Q")
	}
	require.Positive(t, arrived)
	require.Positive(t, refused)
}

func TestReleasedSendersOversizedFileIsDroppedFromAUsedStore(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	w.released = true
	w.useStore(100 << 10)
	w.to.Client(et.Admin).Put("PRIVATE", strings.Repeat("x", 200<<10))
	w.putWith("Q@B", "large", 0, 12<<20)
	w.connect()
	w.awaitPause("too old to declare")
	require.Zero(t, w.to.Health().HalfReceivedBytes)
}

func TestReleasedSendersForbiddenFileWaitsThereUntilItIsGranted(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	w.released = true
	content := w.putWith("PRIVATE@B", "large", 0, 3<<20)
	w.connect()
	w.await(func() bool { return w.conns[0].sender.err != nil })
	w.awaitPause("no deliver privilege on PRIVATE")
	require.Zero(t, w.to.Health().HalfReceivedBytes)
	require.Zero(t, w.sender().InDoubt)

	w.to.Change(func(c *config.Catalog) {
		c.Grant(config.Grant{Who: "branch", Queue: "PRIVATE", Privileges: []config.Privilege{config.Deliver}})
	})
	w.await(func() bool { return w.to.Depth("PRIVATE") == 1 })
	require.Equal(t, content, w.to.Cargo(w.to.Browse("PRIVATE")[0]))
}

// beginSlowFile has room given to a file, and then moves nothing more of it.
func (w *world) beginSlowFile(size int) {
	w.putWith("Q@B", "slow", 0, size)
	w.connect()
	w.stepUntil(func() bool { return w.parts() > 0 })
	w.conns = nil
}

func TestStatusSaysWhenPutsAreRefusedForRoomThatIsKept(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	w.beginSlowFile(6 << 20)
	require.Empty(t, attention(w.to))
	c := w.to.Client(et.Admin)
	for c.Ask(et.Put("PRIVATE", strings.Repeat("x", 10<<10))) == nil {
		w.to.Tidy()
	}
	require.Contains(t, attention(w.to), "of the store is kept for some that are on their way")
}

func TestQueueThatIsTakingAFileIsNotCountedAsIdle(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	alterChannel(w.to, func(def *config.Channel) { def.DeadLetterAfter = config.Duration(5 * time.Second) })
	w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 1 })
	w.beginSlowFile(2 << 20)
	require.Contains(t, attention(w.to), "queue Q is full at 1 message, counting messages that are on their way")
	w.addSender("C")
	w.put("patient")
	w.connect()
	w.await(func() bool { return w.to.Depth("Q")+w.to.Depth(config.DeadLetterQueue) > 0 })
	require.Equal(t, []string{"patient"}, w.arrived())
}

func TestQueueIsNotFullForLongAfterOneLargePutIsRefused(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Alter("Q", func(q *config.Queue) { q.MaxBytes = 10 << 10 })
	c := w.to.Client(et.Admin)
	c.Put("Q", strings.Repeat("x", 1000))
	require.Equal(t, wire.QueueFull, wire.ReasonOf(c.Ask(et.Put("Q", strings.Repeat("x", 9500)))))
	require.Contains(t, attention(w.to), "queue Q is full at 10 KiB")
	w.pass(time.Minute)
	require.Empty(t, attention(w.to))
}

func TestMoveFromATransmissionQueueMustNameAnotherQueue(t *testing.T) {
	w := newWorld(t, 1)
	w.put("1")
	move := w.from.Client(et.Admin).Move("B", admin.Move{})
	_, err := move.Step()
	require.NoError(t, err)
	require.Zero(t, move.Result.Moved)
	require.Contains(t, move.Result.Problem, "on its way to Q@B already: name a queue")
}
