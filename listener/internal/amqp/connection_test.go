package amqp

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
	. "github.com/bargemq/barge/listener/internal/amqp/codec/codectest" //nolint:revive // frames read better bare
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/engine/enginetest"
)

func TestAClientIDIsSoleAmongOneUsersConnections(t *testing.T) {
	m := newManager(t)
	claim := func(who engine.Caller) *client {
		k := greeted(t, m, who)
		fields := append([]codec.Value{String("till")}, make([]codec.Value, 7)...)
		k.say(List(codec.Open, append(fields, Symbols(soleConnection))...))
		return k
	}
	first := claim(enginetest.Admin)
	claim(enginetest.Admin).expect("open*establishment-failed: true", "close*amqp:invalid-field*: container-id")
	claim(engine.Caller{User: "other"}).expect("open")
	first.leave(nil, true)
	claim(enginetest.Admin).expect("open")
}

// mistakes are made by a client that has a producer with handle 0 and a consumer with handle 1, on channel 0.
var mistakes = []struct {
	sent   []byte
	answer string
}{
	{frameOf(0, transfer(0, 0, false, Null), String("bare")), "disposition*amqp:decode-error"},
	{frameOf(0, transfer(0, 0, false, within(Binary("x"), Null)), text("a")), "disposition*transaction:unknown-id"},

	{frameOf(0, transfer(1, 0, false, Null), text("a")), "detach[1*amqp:illegal-state"},
	{frameOf(0, List(codec.Transfer, Uint(0)), text("a")), "detach[0*no delivery-id"},
	{frameOf(0, List(codec.Transfer, Uint(0), Uint(0), Null, Uint(7))), "detach[0*message-format"},
	{
		slices.Concat(frameOf(0, transfer(0, 0, true, Null)), frameOf(0, transfer(0, 1, true, Null))),
		"detach[0*before 0",
	},
	{frameOf(0, attach("x", 2, true, queue(codec.Source, "NONE"), Null)), "detach[2*amqp:not-found"},
	{frameOf(0, attach("x", 2, true, queue(codec.Source, ""), Null)), "detach[2*no address"},
	{frameOf(0, attach("x", 2, false, Null, Null)), "detach[2*no target"},
	{frameOf(0, attach("x", 2, false, Null, queue(codec.Target, "a b"))), "detach[2*amqp:invalid-field"},
	{
		frameOf(0, attach("x", 2, true, filtered(Describe(codec.SelectorFilter, String("a ="))), Null)),
		"detach[2*column",
	},
	{frameOf(0, attach("x", 2, true, filtered(Describe(7, Null)), Null)), "detach[2*amqp:not-implemented"},

	{frameOf(0, attach("x", 0, false, Null, Null)), "end*amqp:session:handle-in-use"},
	{frameOf(0, attach(strings.Repeat("x", 2000), 2, false, Null, Null)), "end*at most 1024"},
	{frameOf(0, flow(7, 0, 1, false)), "end*amqp:session:unattached-handle"},
	{frameOf(0, List(codec.Detach, String("0"))), "end*field 1 of amqp:detach:list has the wrong type"},

	{frameOf(7, flow(0, 0, 1, false)), "close*channel 7 has no session"},
	{frameOf(0, begin(1)), "close*has a session already"},
	{frameOf(0, List(codec.Open, String("again"))), "close*only once"},
	{frameOf(0, accepted), "close*no performative"},
	{frameOf(0, codec.Value{0xd0, 0xff, 0xff, 0xff, 0xff}), "close*amqp:decode-error"},
	{[]byte{0xff, 0xff, 0xff, 0xff, 2, 0, 0, 0}, "close*amqp:connection:framing-error*at most 65536"},
	{[]byte{0, 0, 0, 8, 1, 0, 0, 0}, "close*amqp:connection:framing-error"},
}

func filtered(filter codec.Value) codec.Value {
	return frame.Terminus{Kind: codec.Source, Address: "Q", Filters: Map(Symbol("f"), filter)}.Encode()
}

func TestAMistakeEndsTheLeastThatItCan(t *testing.T) {
	m := newManager(t)
	for _, c := range mistakes {
		k := dial(t, m)
		k.producer(0, "Q")
		k.consumer(1, "Q")
		k.write(c.sent)
		k.heard = slices.DeleteFunc(k.heard, func(h heard) bool { return h.is(codec.Attach) })
		k.expect(c.answer)
		require.Equal(t, strings.HasPrefix(c.answer, "close"), k.left, c.answer)
	}
}

func TestAStrangerIsAllowedLittle(t *testing.T) {
	k := dialAs(t, newManager(t), engine.Caller{User: "nobody"})
	k.say(attach("temp", 0, false, Null, frame.Terminus{Kind: codec.Target, Dynamic: true}.Encode()))
	k.say(detach(0, true))
	k.expect("attach", "detach*amqp:unauthorized-access*barge grant nobody")

	for handle := range uint32(strangers.open) {
		k.producer(handle, "")
	}
	k.say(attach("out", 1000, false, Null, queue(codec.Target, "")))
	k.expect("attach", "detach*256 links, which is the limit")
	for handle := range uint32(strangers.unfinished + 1) {
		k.say(transfer(handle, handle, true, Null))
	}
	k.expect("detach*4 messages half sent")

	for channel := uint16(1); !k.left; channel++ {
		k.write(frameOf(channel, begin(1)))
		require.LessOrEqual(t, len(k.c.sessions), 2*strangers.open)
	}
	require.Contains(t, k.heard[strangers.open].String(), "256 sessions, which is the limit")
}

func saslFrame(body codec.Value) string {
	f := frameOf(0, body)
	f[5] = byte(frame.SASL)
	return string(f)
}

var greetings = map[string]string{
	saslFrame(List(codec.SASLInit, Symbol(plain), Binary("\x00ann\x00secret"))):                                "",
	saslFrame(List(codec.SASLInit, Symbol(anonymous))):                                                         "",
	saslFrame(List(codec.SASLInit, Symbol(plain))) + saslFrame(List(codec.SASLResponse, Binary("\x00a\x00b"))): "",

	saslFrame(List(codec.SASLInit, Symbol(plain), Binary("root\x00ann\x00secret"))): "asked to act as",
	saslFrame(List(codec.SASLInit, Symbol(plain), Binary("ann"))):                   "takes a user and a password",
	saslFrame(List(codec.SASLInit, Symbol(external))):                               "was not offered",
	string(frameOf(0, List(codec.Open))):                                            "amqp:sasl-init:list was due",
	"\x00\x00\x20\x00\x02\x01\x00\x00":                                              "at most 4096",
}

func greet(k *client, sent string) (said string, err error) {
	var out bytes.Buffer
	c := newConnection(k)
	err = c.Greet(struct {
		io.Reader
		io.Writer
	}{strings.NewReader(sent), &out})
	return out.String() + string(c.out.Bytes), err
}

func TestSASL(t *testing.T) {
	k := greeted(t, newManager(t), enginetest.Admin)
	for sent, refusal := range greetings {
		said, err := greet(k, frame.SASLHeader+sent)
		if refusal == "" {
			require.NoError(t, err)
			require.Equal(t, byte(frame.Admitted), said[len(said)-1])
		} else {
			require.ErrorContains(t, err, refusal)
			require.Equal(t, byte(frame.BadCredentials), said[len(said)-1])
		}
	}
	said, err := greet(k, "AMQP\x00\x00\x09\x01")
	require.ErrorContains(t, err, "0-9-1")
	require.Equal(t, frame.SASLHeader, said)
}

func FuzzGreeting(f *testing.F) {
	for sent := range greetings {
		f.Add(frame.SASLHeader + sent)
	}
	k := greeted(f, newManager(f), enginetest.Admin)
	f.Fuzz(func(t *testing.T, sent string) {
		said, err := greet(k, sent)
		require.True(t, err != nil || strings.HasPrefix(said, sent[:len(frame.SASLHeader)]))
	})
}

// requireTidy checks a connection that has been left.
func requireTidy(t *testing.T, c *connection) {
	require.Zero(t, c.unfinished)
	require.Zero(t, c.held)
	require.Empty(t, c.transactions)
	require.Empty(t, c.puts)
	require.Empty(t, c.consumers)
	require.Empty(t, c.asked)
}

// The client also requires that qmgr is never sent a frame out of place, and that what Barge writes can be read.
func FuzzAnyFramesLeaveNothingBehind(f *testing.F) {
	for _, c := range mistakes {
		f.Add(c.sent)
	}
	declare := slices.Concat(
		frameOf(0, attach("tx", 2, false, Null, List(codec.Coordinator))),
		frameOf(0, transfer(2, 0, false, Null), Describe(codec.BodyValue, List(codec.Declare))))
	f.Add(slices.Concat(declare, frameOf(0, flow(1, 0, 5, true)), frameOf(0, settle(0, 1, accepted))))
	f.Add(slices.Concat(frameOf(0, attach("s|2", 2, true, topicSource("a", true, shared), Null)),
		frameOf(0, detach(2, true))))
	f.Fuzz(func(t *testing.T, sent []byte) {
		m := newManager(t)
		fill(m, "a", "b")
		k := dial(t, m)
		k.producer(0, "Q")
		k.consumer(1, "Q")
		k.say(flow(1, 0, 1, false))
		k.write(sent)
		k.leave(nil, true)
		requireTidy(t, k.c)
	})
}
