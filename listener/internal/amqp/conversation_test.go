package amqp

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
	. "github.com/bargemq/barge/listener/internal/amqp/codec/codectest" //nolint:revive // frames read better bare
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/qmgr/engine/enginetest"
)

// A conversation is a client that keeps to the protocol, does all that it may in a random order, and hears
// qmgr at random moments. It checks that Barge keeps to the protocol too.
type conversation struct {
	*client
	*rand.Rand
	t *testing.T

	frames, windowEnd uint32 // Barge's transfers
	deliveries        uint32
	links             map[uint32]*receiving
	partial           []byte
	sending           uint32 // the handle that partial is for
	unsettled         map[uint32]delivered

	tx             codec.Value
	sent           int
	txPuts, txGets []string
	onQueue        map[string]bool
}

type receiving struct {
	count, limit uint32
	draining     bool
	detaching    bool
}

type delivered struct {
	handle uint32
	body   string
}

const producerHandle = 50

func TestRandomConversationsLoseAndDoubleNothing(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { converse(t, seed) })
	}
}

func FuzzConversations(f *testing.F) {
	f.Add(uint64(1037))
	f.Fuzz(converse)
}

func converse(t *testing.T, seed uint64) {
	m := newManager(t)
	v := &conversation{
		client: greeted(t, m, enginetest.Admin), Rand: rand.New(rand.NewPCG(seed, 0)), t: t,
		links: map[uint32]*receiving{}, unsettled: map[uint32]delivered{}, onQueue: map[string]bool{},
	}
	v.say(List(codec.Open, String("app"), Null, Uint(frame.MinSize<<v.IntN(8))))
	v.say(begin(0))
	v.expect("open", "begin")
	v.producer(producerHandle, "Q")
	v.coordinator()
	v.tx = v.declare()
	v.lazy = true
	steps := []func(){v.put, v.put, v.attachOrDetach, v.grant, v.grant, v.settleOne, v.settleOne, v.endTx, v.listen}
	for range 200 {
		steps[v.IntN(len(steps))]()
		for v.qmgr.Pending() > 0 && v.IntN(3) > 0 {
			v.hear()
		}
	}
	v.say(v.sessionFlow(1 << 20))
	v.listen()
	for handle, l := range v.links {
		require.False(t, l.draining, "the drain of link %d has had no answer", handle)
	}
	v.leave(nil, v.IntN(2) == 0)
	requireTidy(t, v.c)
	var left []string
	for _, message := range m.Browse("Q") {
		body := message.Body
		if message.LongBody > 0 {
			body = m.Cargo(message)
		}
		left = append(left, strings.TrimSpace(string(body)))
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(v.onQueue)), left)
}

func (v *conversation) put() {
	v.sent++
	body := fmt.Sprint(v.sent)
	state := Null
	if v.IntN(2) == 0 {
		state = within(v.tx, Null)
		v.txPuts = append(v.txPuts, body)
	} else {
		v.onQueue[body] = true
	}
	padding := v.IntN(2000)
	if v.IntN(25) == 0 {
		padding = v.IntN(2 * longestWhole)
	}
	v.send(producerHandle, state, text(body+strings.Repeat(" ", padding)))
}

func (v *conversation) attachOrDetach() {
	handle := v.Uint32N(3)
	switch {
	case v.links[handle] == nil:
		v.links[handle] = &receiving{}
		v.say(attach("in", handle, true, queue(codec.Source, "Q"), Null))
	case v.IntN(3) == 0:
		v.links[handle].detaching = true
		v.say(detach(handle, true))
		v.listen()
		delete(v.links, handle)
		maps.DeleteFunc(v.unsettled, func(_ uint32, d delivered) bool { return d.handle == handle })
	}
}

// sessionFlow never narrows the window, so that a frame beyond it is Barge's fault.
func (v *conversation) sessionFlow(window uint32, link ...codec.Value) codec.Value {
	v.windowEnd = max(v.windowEnd, v.frames+window)
	fields := []codec.Value{Uint(v.frames), Uint(v.windowEnd - v.frames), Uint(0), Uint(0)}
	return List(codec.Flow, append(fields, link...)...)
}

func (v *conversation) grant() {
	window := v.Uint32N(1 << v.IntN(10))
	handle := v.Uint32N(3)
	l := v.links[handle]
	if l == nil || l.draining {
		v.say(v.sessionFlow(window))
		return
	}
	credit := v.Uint32N(8)
	l.limit = max(l.limit, l.count+credit)
	l.draining = v.IntN(3) == 0
	v.say(v.sessionFlow(window, Uint(handle), Uint(l.count), Uint(credit), Null, Bool(l.draining)))
}

func (v *conversation) settleOne() {
	v.listen()
	ids := slices.Sorted(maps.Keys(v.unsettled))
	if len(ids) == 0 {
		return
	}
	id := ids[v.IntN(len(ids))]
	body := v.unsettled[id].body
	delete(v.unsettled, id)
	state := [...]codec.Value{List(codec.Released), List(codec.Modified, True), accepted}[v.IntN(3)]
	removes := slices.Equal(state, accepted)
	if v.IntN(2) == 0 {
		state = within(v.tx, state)
		if removes {
			v.txGets = append(v.txGets, body)
		}
	} else if removes {
		delete(v.onQueue, body)
	}
	v.say(settle(id, id, state))
}

func (v *conversation) endTx() {
	commits := v.IntN(2) == 0
	if commits {
		for _, body := range v.txPuts {
			v.onQueue[body] = true
		}
		for _, body := range v.txGets {
			delete(v.onQueue, body)
		}
	}
	v.txPuts = nil
	v.txGets = nil
	v.discharge(v.tx, !commits)
	v.send(coordinatorHandle, Null, Describe(codec.BodyValue, List(codec.Declare)))
	v.listen()
}

func (v *conversation) listen() {
	v.catchUp()
	for _, h := range v.heard {
		require.NotContains(v.t, h.String(), "error[")
		state := h.field(4).Fields()
		switch {
		case h.is(codec.Transfer):
			v.heardTransfer(h)
		case h.is(codec.Flow) && h.field(8).Bool():
			l := v.links[uint32(h.field(4).Uint())]
			require.GreaterOrEqual(v.t, uint32(h.field(5).Uint()), l.count)
			l.count = uint32(h.field(5).Uint())
			l.limit = l.count
			l.draining = false
		case h.is(codec.Detach) && v.partial != nil && v.sending == uint32(h.field(0).Uint()):
			v.partial = nil
			v.deliveries++
		case state.Of == codec.Declared:
			v.tx = state.Next()
		}
	}
	v.heard = nil
}

func (v *conversation) heardTransfer(h heard) {
	v.frames++
	require.LessOrEqual(v.t, v.frames, v.windowEnd, "it is beyond the window")
	d := delivered{handle: uint32(h.field(0).Uint())}
	if v.partial != nil && v.sending != d.handle { // another's may come before the answer to a detach
		require.True(v.t, v.links[v.sending].detaching, "a message of link %d is unfinished", v.sending)
		v.partial = nil
		v.deliveries++
	}
	require.Equal(v.t, v.deliveries, uint32(h.field(1).Uint()))
	if v.partial == nil {
		l := v.links[d.handle]
		l.count++
		require.LessOrEqual(v.t, l.count, l.limit, "it is beyond the credit")
	}
	v.partial = append(v.partial, h.payload...)
	if h.field(5).Bool() {
		v.sending = d.handle
		return
	}
	d.body = strings.TrimSpace(sectionOf(v.partial, codec.BodyValue))
	require.True(v.t, v.onQueue[d.body], "message %s is not on the queue", d.body)
	require.NotContains(v.t, v.txGets, d.body)
	v.unsettled[v.deliveries] = d
	v.partial = nil
	v.deliveries++
}
