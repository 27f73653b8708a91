package amqp

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	. "github.com/bargemq/barge/listener/internal/amqp/codec/codectest" //nolint:revive // frames read better bare
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/engine/enginetest"
)

// A client talks to a connection that runs on the real engine, all on one goroutine. It is that connection's host.
type client struct {
	t       testing.TB
	c       *connection
	qmgr    *enginetest.Conn
	welcome wire.Welcome
	timers  []func()
	// lazy leaves qmgr's answers unheard until they are needed.
	lazy bool
	left bool

	heard        []heard
	nextDelivery uint32
}

// A heard is a frame from Barge.
type heard struct {
	channel      uint16
	performative codec.Value
	payload      []byte
}

func (h heard) String() string { return Show(h.performative) }

// field counts from 0.
func (h heard) field(at int) codec.Value {
	fields := h.performative.Fields()
	fields.Skip(at)
	return fields.Next()
}

func (h heard) is(d codec.Descriptor) bool { return h.performative.Fields().Of == d }

func (k *client) Connect(_, _ string) (string, error) { return k.welcome.Manager, nil }
func (k *client) Welcome() wire.Welcome               { return k.welcome }
func (k *client) Send(f wire.Frame)                   { require.NoError(k.t, k.qmgr.Do(f)) }
func (k *client) After(_ time.Duration, do func())    { k.timers = append(k.timers, do) }
func (k *client) Excuse()                             { k.Send(&wire.Forget{Secret: k.welcome.Ticket.Secret}) }

func (k *client) Await(done func() bool) error {
	for !done() {
		k.hear()
	}
	return nil
}

func (k *client) hear() { _ = k.c.Hear(k.qmgr.Next()) } // whose error Step returns too

func newManager(t testing.TB) *enginetest.Manager {
	return enginetest.NewOn(t, 16<<20, "QM1", 1, "Q", "R", "SYSTEM.DEAD.LETTER.QUEUE")
}

// greeted returns a client that has yet to send its open.
func greeted(t testing.TB, m *enginetest.Manager, who engine.Caller) *client {
	k := &client{t: t, qmgr: m.Client(who)}
	ticket, err := k.qmgr.Ticket()
	require.NoError(t, err)
	k.welcome = wire.Welcome{Manager: "QM1", Ticket: ticket, Features: k.qmgr.Agree(^wire.WaitsAside)}
	k.c = newConnection(k)
	require.NoError(t, k.c.Greet(struct {
		io.Reader
		io.Writer
	}{strings.NewReader(frame.AMQPHeader), io.Discard}))
	k.c.out.Reset()
	return k
}

// dial returns an administrator's client, with a session on channel 0.
func dial(t testing.TB, m *enginetest.Manager) *client { return dialAs(t, m, enginetest.Admin) }

func dialAs(t testing.TB, m *enginetest.Manager, who engine.Caller) *client {
	k := greeted(t, m, who)
	k.say(List(codec.Open, String("app")))
	k.say(begin(math.MaxInt32))
	k.expect("open", "begin")
	return k
}

func begin(window uint32) codec.Value { return List(codec.Begin, Null, Uint(0), Uint(window), Uint(0)) }

func frameOf(channel uint16, body ...codec.Value) []byte {
	whole := slices.Concat(body...)
	head := binary.BigEndian.AppendUint32(nil, uint32(8+len(whole)))
	return append(binary.BigEndian.AppendUint16(append(head, 2, 0), channel), whole...)
}

// say sends a frame on channel 0.
func (k *client) say(body ...codec.Value) { k.write(frameOf(0, body...)) }

func (k *client) write(data []byte) {
	for src := bytes.NewReader(data); src.Len() > 0 && !k.left; {
		require.NoError(k.t, k.c.Read(src))
		err := k.c.Step()
		if err != nil {
			k.leave(err, false)
		}
	}
	if !k.lazy {
		k.catchUp()
	}
}

func (k *client) leave(cause error, died bool) {
	if !k.left {
		k.left = true
		k.c.Leave(cause, died)
		k.qmgr.Hangup()
	}
}

// catchUp hears all that qmgr has to say, and reads all that Barge has.
func (k *client) catchUp() {
	for k.qmgr.Pending() > 0 && !k.left {
		k.hear()
	}
	output := k.c.Output()
	for data := bytes.Clone(*output); len(data) > 0; {
		size := binary.BigEndian.Uint32(data)
		require.LessOrEqual(k.t, int(size), k.c.out.Limit)
		performative, payload, err := codec.Split(data[8:size])
		require.True(k.t, err == nil || size == 8, err)
		k.heard = append(k.heard, heard{binary.BigEndian.Uint16(data[6:]), performative, payload})
		data = data[size:]
	}
	*output = nil
}

// expect takes all that Barge has said. Each pattern is a frame's start, and then any parts of it, between stars.
func (k *client) expect(patterns ...string) []heard {
	k.t.Helper()
	k.catchUp()
	all := k.heard
	k.heard = nil
	require.Len(k.t, all, len(patterns), "%.2000s", all)
	for i, pattern := range patterns {
		parts := strings.Split(pattern, "*")
		require.True(k.t, strings.HasPrefix(all[i].String(), parts[0]), "%s is not %s", all[i], pattern)
		for _, part := range parts[1:] {
			require.Contains(k.t, all[i].String(), part)
		}
	}
	return all
}

func attach(name string, handle uint32, receives bool, source, target codec.Value) codec.Value {
	return List(codec.Attach, String(name), Uint(handle), Bool(receives), Null, Null,
		source, target, Null, Null, Uint(0))
}

func queue(kind codec.Descriptor, address string) codec.Value {
	return frame.Terminus{Kind: kind, Address: address}.Encode()
}

func (k *client) producer(handle uint32, address string) {
	k.t.Helper()
	k.say(attach("out", handle, false, Null, queue(codec.Target, address)))
	k.expect("attach", "flow")
}

func (k *client) consumer(handle uint32, address string) {
	k.t.Helper()
	k.say(attach("in", handle, true, queue(codec.Source, address), Null))
	k.expect("attach[in*source")
}

// flow leaves the session's window wide open.
func flow(handle, count, credit uint32, drain bool) codec.Value {
	return List(codec.Flow, Uint(0), Uint(math.MaxInt32), Uint(0), Uint(0),
		Uint(handle), Uint(count), Uint(credit), Null, Bool(drain))
}

func text(body string) codec.Value { return Describe(codec.BodyValue, String(body)) }

func transfer(handle, id uint32, more bool, state codec.Value) codec.Value {
	return List(codec.Transfer, Uint(handle), Uint(id), Binary("t"), Uint(0), False, Bool(more), Null, state)
}

// send cuts a message into frames.
func (k *client) send(handle uint32, state codec.Value, sections ...codec.Value) {
	id := k.nextDelivery
	k.nextDelivery++
	for rest, more := slices.Concat(sections...), true; more; {
		piece := rest[:min(len(rest), 50_000)]
		rest = rest[len(piece):]
		more = len(rest) > 0
		k.say(transfer(handle, id, more, state), piece)
	}
}

func settle(first, last uint32, state codec.Value) codec.Value {
	return List(codec.Disposition, True, Uint(first), Uint(last), True, state)
}

var accepted = List(codec.Accepted)

func detach(handle uint32, closed bool) codec.Value {
	return List(codec.Detach, Uint(handle), Bool(closed))
}

// sectionOf returns one of a message's, as text.
func sectionOf(payload []byte, wanted codec.Descriptor) string {
	for len(payload) > 0 {
		section, rest, _ := codec.Split(payload)
		descriptor, described := section.Described()
		if descriptor == wanted {
			return Show(described)
		}
		payload = rest
	}
	return ""
}

func bodiesOf(frames []heard) (bodies []string) {
	for _, f := range frames {
		if f.is(codec.Transfer) {
			bodies = append(bodies, sectionOf(f.payload, codec.BodyValue))
		}
	}
	return bodies
}

const coordinatorHandle = 99

func (k *client) coordinator() {
	k.say(attach("tx", coordinatorHandle, false, Null, List(codec.Coordinator, Symbol("amqp:local-transactions"))))
	k.expect("attach*coordinator", "flow")
}

// declare returns the transaction's id.
func (k *client) declare() codec.Value {
	k.send(coordinatorHandle, Null, Describe(codec.BodyValue, List(codec.Declare)))
	declared := k.expect("disposition*declared")[0].field(4).Fields()
	return declared.Next()
}

func (k *client) discharge(tx codec.Value, fail bool) {
	k.send(coordinatorHandle, Null, Describe(codec.BodyValue, List(codec.Discharge, tx, Bool(fail))))
}

func within(tx, outcome codec.Value) codec.Value { return List(codec.TransactionalState, tx, outcome) }
