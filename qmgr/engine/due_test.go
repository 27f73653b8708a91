package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// A dueSender plays A, whose clock agrees with B's. It has a new connection for each message.
type dueSender struct {
	t    *testing.T
	b    *et.Manager
	last wire.Position
	life time.Duration // for which a message lasts once it is due, if not 0
}

// send has a message come after some time in transit. Meanwhile is how long B has gone without a turn.
func (s *dueSender) send(body string, due time.Time, transit, meanwhile time.Duration) {
	in := s.b.Channel("IN")
	require.NoError(s.t, in.Do(&wire.Attach{Partner: "A", Store: wire.StoreID{1}}))
	s.b.Now = s.b.Now.Add(meanwhile)
	m := wire.Message{Type: 1, Body: []byte(body), Persistent: true, Destination: "Q", Due: due.UnixMicro()}
	if s.life != 0 {
		m.Expiry = due.Add(s.life).UnixMicro()
	}
	batch := &wire.Batch{
		Follows: s.last, First: wire.Position{Number: s.last.Number + 1},
		Now: s.b.Now.Add(-transit).UnixMicro(), Messages: [][]byte{new(codec.Codec).Append(nil, &m)},
	}
	s.last = batch.First
	require.NoError(s.t, in.Do(batch))
	require.NoError(s.t, s.b.Log().Flush())
	in.Hangup()
}

func TestDelayedMessagesKeepTheirOrderHoweverLongEachTookToCross(t *testing.T) {
	_, b := twoSites(t)
	a := dueSender{t: t, b: b}
	start := b.Now
	bodies := []string{"a", "b", "c", "d", "e", "f"}
	for n, transit := range []int{40, 30, 0, 50, 10, 0} {
		due := start.Add(time.Hour + time.Duration(n)*3*time.Second)
		a.send(bodies[n], due, time.Duration(transit)*time.Second, 0)
		a.send("much later", due.Add(24*time.Hour), 0, 0)
		b.PowerCut()
	}
	a.send("in good time", start.Add(time.Hour+2*time.Minute), 0, 0)
	b.Advance(time.Hour + 2*time.Minute + tick)
	require.Equal(t, append(bodies, "in good time"), et.Bodies(currentClient(b).Take("Q", 0)))
}

func TestMessageThatComesOverdueDoesNotPassOneThatIsJustDue(t *testing.T) {
	_, b := twoSites(t)
	a := dueSender{t: t, b: b}
	due := b.Now.Add(time.Second)
	a.send("first", due, 0, 0)
	a.send("second", due, 0, time.Second+tick)
	b.Advance(tick)
	require.Equal(t, []string{"first", "second"}, et.Bodies(currentClient(b).Take("Q", 0)))
}

func TestMessageThatIsHeldBackForOrderHasItsWholeLife(t *testing.T) {
	_, b := twoSites(t)
	a := dueSender{t: t, b: b, life: time.Second}
	due := b.Now.Add(time.Minute)
	a.send("slow", due, 5*time.Second, 0)
	a.send("quick", due, 0, 0)
	b.Advance(time.Minute + 5*time.Second + tick)
	require.Equal(t, []string{"slow", "quick"}, et.Bodies(b.Browse("Q")))
	b.Advance(time.Second)
	require.Empty(t, b.Browse("Q"))
}

func TestRoomIsKeptForTheDueTimesThatAReceiverRemembers(t *testing.T) {
	_, b := twoSites(t)
	a := dueSender{t: t, b: b}
	b.Kill() // so that the catalog's size is exact
	for n := range 40 {
		a.send("x", b.Now.Add(time.Duration(n+1)*time.Hour), 0, 0)
		room := b.Log().SureRoom()
		b.Kill()
		require.Equal(t, b.Log().SureRoom(), room, "a restart counts them afresh")
	}
}
