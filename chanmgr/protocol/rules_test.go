package protocol_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/chanmgr/protocol"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

// One test for each rule in docs/architecture.md, under "Exactly once".

func requireReason(t *testing.T, want wire.Reason, err error) {
	t.Helper()
	require.Equal(t, want, wire.ReasonOf(err), "%v", err)
}

func (w *world) restore(m *et.Manager, backup *memfs.FS) { w.restart(m, func() { m.Restart(backup) }) }

// nextBatch steps until the sender's chanmgr has a batch to send.
func (w *world) nextBatch(c *conn) (batch *wire.Batch) {
	w.stepUntil(func() bool {
		for _, data := range c.sender.toPartner {
			if batch, _ = et.Decode(w.t, data).(*wire.Batch); batch != nil {
				return true
			}
		}
		return false
	})
	return batch
}

// attach speaks to the receiving qmgr as a chanmgr would.
func (w *world) attach() (*et.Conn, *wire.Opened) {
	c := w.to.Channel(channelName)
	require.NoError(w.t, c.Do(&wire.Attach{Partner: "A", Store: w.from.Log().ID()}))
	return c, c.Next().(*wire.Opened)
}

func batchOf(follows, first wire.Position, bodies ...string) *wire.Batch {
	b := &wire.Batch{Follows: follows, First: first}
	for _, body := range bodies {
		m := wire.Message{Body: []byte(body), Type: 1, Persistent: true, Destination: "Q@B"}
		b.Messages = append(b.Messages, new(codec.Codec).Append(nil, &m))
	}
	return b
}

// loseAllUnsynced is the harshest power cut.
type loseAllUnsynced struct{}

func (loseAllUnsynced) Uint64() uint64 { return 1 << 62 }

func (w *world) harshPowerCut(m *et.Manager) {
	w.restore(m, m.Disk.AfterPowerCut(rand.New(loseAllUnsynced{})))
}

func TestPositionIsSyncedBeforeItIsSent(t *testing.T) {
	w := newWorld(t, 1)
	w.put("1", "2")
	w.nextBatch(w.connect())
	w.harshPowerCut(w.from)
	require.EqualValues(t, 2, w.sender().InDoubt)
}

func TestMessageIsDeletedOnlyOnASyncedConfirm(t *testing.T) {
	w := newWorld(t, 1)
	w.put("1")
	c := w.connect()
	w.stepUntil(func() bool { return w.to.Depth("Q") == 1 && c.receiver.qmgr.Pending() == 0 })
	require.EqualValues(t, 1, w.sender().Backlog)
	w.stepUntil(func() bool { return w.sender().Backlog == 0 })
	w.harshPowerCut(w.to)
	require.Equal(t, []string{"1"}, w.arrived())
}

func TestSeveralBatchesAreInFlight(t *testing.T) {
	w := newWorld(t, 1)
	c := w.connect()
	w.settle()
	w.put("1", "2", "3")
	var follows wire.Position
	for number := range uint64(3) {
		b := c.sender.qmgr.Next().(*wire.Batch)
		require.Equal(t, follows, b.Follows)
		require.Equal(t, number+1, b.First.Number)
		follows = b.First
	}
}

func TestWindowBoundsWhatIsInFlight(t *testing.T) {
	w := newWorld(t, 1)
	w.from.Disk.SetCapacity(16 << 20)
	w.to.Disk.SetCapacity(16 << 20)
	w.put(slices.Repeat([]string{strings.Repeat("x", wire.Window/4)}, 8)...)
	c := w.connect()
	w.nextBatch(c)
	require.EqualValues(t, 1, w.sender().InDoubt, "nothing is known of the link yet")
	most := w.sender().InDoubt
	for w.step() {
		most = max(most, w.sender().InDoubt)
	}
	require.EqualValues(t, 4, most)
	require.Equal(t, 8, w.to.Depth("Q"))
}

func TestEqualNumberFromAnotherConnectionIsNoMatch(t *testing.T) {
	w := newWorld(t, 1)
	w.deliver("1")
	backup := w.from.Disk.AfterKill()
	w.leaveInDoubt(false, "from the original")
	original := w.from.Disk.AfterKill()
	w.restore(w.from, backup)
	w.deliver("from the clone") // also as number 2

	w.restore(w.from, original)
	requireReason(t, wire.ChannelHeld, w.exchange())
	require.Equal(t, []string{"from the original"}, et.Bodies(w.from.Browse("B")))
}

func TestBatchMustFollowTheReceiversLast(t *testing.T) {
	w := newWorld(t, 1)
	w.deliver("1")
	for _, wrong := range []func(last wire.Position) wire.Position{
		func(wire.Position) wire.Position { return wire.Position{} },
		func(last wire.Position) wire.Position { last.Number++; return last },
		func(last wire.Position) wire.Position { last.Connection++; return last },
	} {
		c, opened := w.attach()
		requireReason(t, wire.ProtocolError, c.Do(batchOf(wrong(opened.Last), wire.Position{Number: 9, Connection: 9}, "stray")))
	}
	require.Equal(t, []string{"1"}, w.arrived())
}

func TestPrefixIsCommittedWithItsPosition(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 2 })
	w.put("1", "2", "3")
	c := w.connect()
	w.settle()
	_, paused := c.sender.link.Status()
	require.Contains(t, paused, "queue Q is full")
	require.EqualValues(t, 1, w.sender().InDoubt)

	w.harshPowerCut(w.to)
	_, opened := w.attach()
	require.EqualValues(t, 2, opened.Last.Number)
	require.NoError(t, w.exchange())
	require.Equal(t, []string{"1", "2"}, et.Bodies(w.to.Client(et.Admin).Take("Q", 0)))
	w.settle()
	require.Equal(t, []string{"3"}, w.arrived())
	_, paused = w.conns[len(w.conns)-1].sender.link.Status()
	require.Empty(t, paused)
}

func TestConnectingFencesTheReceiversEarlierConnection(t *testing.T) {
	w := newWorld(t, 1)
	old, _ := w.attach()
	w.attach()
	require.Error(t, old.Do(batchOf(wire.Position{}, wire.Position{Number: 1, Connection: 1}, "late")))
	requireReason(t, wire.Replaced, old.Next().(*wire.Done).Err())
	require.Empty(t, w.arrived())
}

func TestConnectingFencesTheSendersEarlierConnection(t *testing.T) {
	w := newWorld(t, 1)
	old := w.from.Channel(channelName)
	require.NoError(t, old.Do(&wire.Attach{Partner: "B"}))
	_, stale := w.attach()
	w.leaveInDoubt(true, "1")
	require.Error(t, old.Do(stale), "a stale answer would have put the message back")
	require.NoError(t, w.exchange())
	require.Equal(t, []string{"1"}, w.arrived())
}

func TestConnectingReportsOnlyASyncedPosition(t *testing.T) {
	w := newWorld(t, 1)
	old, _ := w.attach()
	require.NoError(t, old.Do(batchOf(wire.Position{}, wire.Position{Number: 1, Connection: 1}, "unsynced")))
	_, opened := w.attach()
	require.EqualValues(t, 1, opened.Last.Number)
	w.harshPowerCut(w.to)
	require.Equal(t, []string{"unsynced"}, w.arrived())
}

func TestConnectingSettlesWhatWasInDoubt(t *testing.T) {
	for _, arrived := range []bool{false, true} {
		w := newWorld(t, 1)
		w.leaveInDoubt(arrived, "1", "2")
		w.deliver("3")
		require.Equal(t, []string{"1", "2", "3"}, w.arrived())
		require.Zero(t, w.sender().Backlog)
	}
}

func TestMessageInDoubtCannotBeTouched(t *testing.T) {
	w := newWorld(t, 1)
	w.leaveInDoubt(false, "in doubt")
	w.put(slices.Repeat([]string{strings.Repeat("x", 10_000)}, 20)...)
	cleared, err := w.from.Clear("B")
	require.NoError(t, err)
	require.EqualValues(t, 20, cleared)
	w.from.Tidy() // the doubt must survive a checkpoint too
	w.restart(w.from, w.from.PowerCut)
	require.Empty(t, w.from.Client(et.Admin).Take("B", 0))

	_, err = w.from.Define(func(c *config.Catalog) error {
		def := senderDefinition()
		def.Partner = "C"
		c.Channels[channelName] = def
		return nil
	})
	requireReason(t, wire.InUse, err)
	w.from.Change(func(c *config.Catalog) { delete(c.Channels, channelName) })
	require.Equal(t, config.Kept, w.sender().Source)
	require.NoError(t, w.exchange())
	require.Equal(t, []string{"in doubt"}, w.arrived())
}

func TestNonPersistentMessageTakesNoPositionAndTravelsAtMostOnce(t *testing.T) {
	w := newWorld(t, 1)
	put := func(body string) {
		f := et.Put("Q@B", body)
		f.Persistence = wire.NonPersistent
		require.NoError(t, w.from.Client(et.Admin).Ask(f))
	}
	put("lost")
	w.nextBatch(w.connect())
	require.EqualValues(t, 1, w.sender().Backlog, "it keeps its room until the receiver has taken it")
	w.cut()
	w.settle()
	require.Zero(t, w.sender().Backlog)
	put("arrives")
	require.NoError(t, w.exchange())
	require.Equal(t, []string{"arrives"}, w.arrived())
	_, opened := w.attach()
	require.Zero(t, opened.Last)
}

func TestStateIsKeptForEachPartner(t *testing.T) {
	w := newWorld(t, 1)
	a, c := w.from, w.newSender("C")
	w.leaveInDoubt(true, "a1")
	w.from = c
	w.put("c1", "c2")
	w.connect()
	w.from = a
	w.put("a2")
	w.connectAlso()
	w.settle()
	require.ElementsMatch(t, []string{"a1", "a2", "c1", "c2"}, w.arrived())
}

func TestStateSurvivesRedefinition(t *testing.T) {
	w := newWorld(t, 1)
	w.leaveInDoubt(true, "1")
	def := endOf(w.to).Channel
	w.to.Change(func(c *config.Catalog) { delete(c.Channels, channelName) })
	w.to.Change(func(c *config.Catalog) { c.Channels[channelName] = def })
	require.NoError(t, w.exchange())

	w.from.Change(func(c *config.Catalog) { delete(c.Channels, channelName) })
	w.from.Change(func(c *config.Catalog) { c.Channels[channelName] = senderDefinition() })
	w.deliver("2")
	require.Equal(t, []string{"1", "2"}, w.arrived())
	_, opened := w.attach()
	require.EqualValues(t, 2, opened.Last.Number)
}

func TestRecreatedSenderCarriesOn(t *testing.T) {
	w := newWorld(t, 1)
	w.deliver("1", "2")
	w.from = w.newSender("A")
	w.leaveInDoubt(false, "3")
	w.deliver("4")
	require.Equal(t, []string{"1", "2", "3", "4"}, w.arrived())
}

// lostReceivers are the ways in which a receiver comes to lack "2" and "3".
var lostReceivers = []struct {
	name    string
	replace func(w *world, backup *memfs.FS)
	has     []string
}{
	{"rebuilt", func(w *world, _ *memfs.FS) { w.to = w.newReceiver() }, nil},
	{"restored", func(w *world, backup *memfs.FS) { w.restore(w.to, backup) }, []string{"1"}},
}

func TestNewOrBehindReceiverIsReportedAndNumbersNeverFall(t *testing.T) {
	for _, c := range lostReceivers {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, 1)
			w.deliver("1")
			backup := w.to.Disk.AfterKill()
			w.deliver("2", "3")
			c.replace(w, backup)
			w.put("4")
			require.EqualValues(t, 4, w.nextBatch(w.connect()).First.Number)
			require.NoError(t, w.exchange())
			require.Equal(t, append(c.has, "4"), w.arrived())
			require.EqualValues(t, 3-len(c.has), w.sender().LostByPartner)
		})
	}
}

func TestNewOrBehindReceiverHoldsWhatIsInDoubt(t *testing.T) {
	for _, c := range lostReceivers {
		for _, resend := range []bool{false, true} {
			w := newWorld(t, 1)
			w.deliver("1")
			backup := w.to.Disk.AfterKill()
			w.deliver("2", "3")
			w.leaveInDoubt(true, "doubtful")
			w.put("new")
			c.replace(w, backup)

			err := w.exchange()
			requireReason(t, wire.ChannelHeld, err)
			require.ErrorContains(t, err, "barge channel resolve LINK")
			require.ErrorContains(t, w.conns[len(w.conns)-1].receiver.err, "A says: B has been rebuilt or restored")
			require.Equal(t, c.has, w.arrived())

			w.resolve(resend, "doubtful")
			if resend {
				require.Equal(t, append(c.has, "doubtful", "new"), w.arrived())
			} else {
				require.Equal(t, append(c.has, "new"), w.arrived())
			}
		}
	}
}

func TestRebuiltReceiverIsKnownEvenIfNothingWasEverConfirmed(t *testing.T) {
	w := newWorld(t, 1)
	w.leaveInDoubt(true, "perhaps consumed")
	w.to = w.newReceiver()
	requireReason(t, wire.ChannelHeld, w.exchange())
}

func (w *world) resolve(resend bool, concerned ...string) {
	n, err := w.from.Resolve(channelName, resend)
	require.NoError(w.t, err)
	require.Len(w.t, concerned, n)
	require.NoError(w.t, w.from.Log().Flush())
	w.restart(w.from, w.from.PowerCut)
	require.NoError(w.t, w.exchange())
	if resend {
		concerned = nil
	}
	require.Equal(w.t, concerned, et.Bodies(w.from.Browse(config.DeadLetterQueue)))
}

func TestDoubtAboutAPartnerThatIsGoneCanBeResolved(t *testing.T) {
	w := newWorld(t, 1)
	w.leaveInDoubt(true, "doubtful")
	n, err := w.from.Resolve(channelName, false)
	require.NoError(t, err)
	require.Equal(t, 1, n)
	require.Zero(t, w.sender().Backlog)
	require.Equal(t, []string{"doubtful"}, et.Bodies(w.from.Browse(config.DeadLetterQueue)))

	require.NoError(t, w.exchange(), "it comes back after all")
	w.deliver("next")
	require.Equal(t, []string{"doubtful", "next"}, w.arrived())
}

func TestRestoredSenderHoldsUnlessItsQueueIsEmpty(t *testing.T) {
	for _, hadMet := range []bool{false, true} {
		for _, resend := range []bool{false, true} {
			w := newWorld(t, 1)
			if hadMet {
				w.deliver("0")
				w.to.Client(et.Admin).Take("Q", 0)
			}
			empty := w.from.Disk.AfterKill()
			w.put("1")
			loaded := w.from.Disk.AfterKill()
			w.deliver("2")

			w.restore(w.from, loaded)
			requireReason(t, wire.ChannelHeld, w.exchange())
			want := []string{"1", "2"}
			require.Equal(t, want, w.arrived())
			if w.resolve(resend, "1"); resend {
				want = append(want, "1")
			}

			w.restore(w.from, empty)
			require.NoError(t, w.exchange())
			w.deliver("3")
			require.Equal(t, append(want, "3"), w.arrived())
		}
	}
}

func TestUndeliverableMessageIsDeadLetteredOnceAndTheRestFlowOn(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Alter("Q", func(q *config.Queue) { q.MaxLength = 5 })
	c := w.from.Client(et.Admin)
	c.Put("QX@B", "unknown")
	c.Put("PRIVATE@B", "forbidden")
	w.deliver("too long", "fine")
	require.NoError(t, w.exchange())
	require.Equal(t, []string{"fine"}, w.arrived())

	type letter struct {
		body, destination string
		reason            wire.Reason
	}
	var dead []letter
	for _, m := range w.to.Browse(config.DeadLetterQueue) {
		dead = append(dead, letter{string(m.Body), m.Destination, m.DeadReason})
	}
	require.Equal(t, []letter{{"unknown", "QX@B", wire.UnknownObject}, {"forbidden", "PRIVATE@B", wire.NotAuthorised}, {"too long", "Q@B", wire.TooLong}}, dead)
}

func TestWithNoDeadLetterQueueTheMessageStaysWithTheSender(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Change(func(c *config.Catalog) { c.Manager.DeadLetterQueue = "" })
	w.from.Client(et.Admin).Put("QX@B", "waits")
	c := w.connect()
	w.settle()
	_, paused := c.sender.link.Status()
	require.Contains(t, paused, "cannot be dead-lettered")
	require.EqualValues(t, 1, w.sender().Backlog)

	w.to.Alter("QX", func(*config.Queue) {})
	w.settle()
	require.Equal(t, []string{"waits"}, et.Bodies(w.to.Browse("QX")))
}

func TestExpiryCrossesAsTimeRemainingAndSparesWhatIsInDoubt(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Now = w.to.Now.Add(24 * time.Hour) // its clock is wrong
	put := func(body string) {
		f := et.Put("Q@B", body)
		f.Lifetime = time.Hour
		require.NoError(t, w.from.Client(et.Admin).Ask(f))
	}
	put("crosses")
	w.from.Now = w.from.Now.Add(20 * time.Minute)
	w.deliver()
	next, _ := w.to.NextAlarm()
	require.Equal(t, 40*time.Minute, next.Sub(w.to.Now))

	put("in doubt")
	w.nextBatch(w.connect())
	w.cut()
	w.from.Now = w.from.Now.Add(2 * time.Hour)
	w.from.Dispatch()
	require.EqualValues(t, 1, w.sender().Backlog)
	w.deliver()
	require.Zero(t, w.sender().Backlog)
	require.Equal(t, []string{"crosses"}, w.arrived())
}

func TestInhibitsAtEitherEndPauseTheChannelInOrder(t *testing.T) {
	w := newWorld(t, 1)
	w.from.Alter("B", func(q *config.Queue) { q.InhibitGet = true })
	w.to.Alter("Q", func(q *config.Queue) { q.InhibitPut = true })
	w.put("1", "2")
	c := w.connect()
	w.settle()
	require.Zero(t, w.sender().InDoubt)

	w.from.Alter("B", func(q *config.Queue) { q.InhibitGet = false })
	w.settle()
	_, paused := c.sender.link.Status()
	require.Contains(t, paused, "puts to queue Q are inhibited")
	w.to.Alter("Q", func(q *config.Queue) { q.InhibitPut = false })
	require.Equal(t, []string{"1", "2"}, w.arrived())
}

func TestWrongPartnersAreRefused(t *testing.T) {
	w := newWorld(t, 1)
	sender, receiver := endOf(w.from), endOf(w.to)
	_, _, err := sender.Admit(sender.Hello())
	require.ErrorContains(t, err, "sender at both ends")
	_, err = sender.Welcomed(wire.Welcome{Manager: "C"})
	require.ErrorContains(t, err, "expects partner B, but has met C")

	hello := sender.Hello()
	hello.Heartbeat = time.Second
	terms, _, err := receiver.Admit(hello)
	require.NoError(t, err)
	require.Equal(t, protocol.Terms{Partner: "A", Heartbeat: time.Second}, terms)

	for _, outOfTurn := range []wire.Frame{&wire.Batch{}, &wire.Confirm{}, &wire.Opened{}, &wire.Attach{}, et.Put("Q", "x"), &wire.Command{}} {
		link, _ := receiver.Start(terms)
		effects := link.Step(protocol.Partner, outOfTurn)
		requireReason(t, wire.ProtocolError, effects.Err)
		require.Nil(t, effects.ToQmgr)
	}
}
