package transfer_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// handleEach is handle for frames that come apart, so that each is acted on before the next is seen.
func (e *end) handleEach(frames []wire.Frame) (answers []wire.Frame) {
	for _, f := range frames {
		answers = append(answers, e.handle(f)...)
	}
	return answers
}

// Room that is given to one address may be why another is returned, which takes back the message that had the room.
func TestAddressesDoNotReturnEachOtherForEver(t *testing.T) {
	const priorities = 3
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		sender := newEnd(t, "A", "B", config.Sender)
		receiver := newEnd(t, "B", "A", config.Receiver)
		receiver.session.Def.Order = config.QueueOrder
		q := receiver.Named("Q")
		q.Def.MaxDepth = 0
		answers := receiver.handleEach(connect(sender, receiver))
		put := 0
		for range 1 + random.IntN(6) {
			for range random.IntN(6) {
				m := wire.Message{Priority: uint8(random.IntN(priorities)), Persistent: true, Destination: "Q@B"}
				require.NoError(t, sender.Put("B", m, queues.Claimant{}))
				put++
			}
			frames := append(sender.handle(), sender.handleEach(answers)...)
			q.Def.MaxDepth += random.Int64N(3)
			receiver.WakeLine(&q.Line)
			answers = append(receiver.handle(), receiver.handleEach(frames)...)
		}

		for trips := 0; len(answers) > 0; trips++ {
			require.Less(t, trips, 50, "seed %d: the link does not come to rest, with %d stored", seed, q.Depth())
			answers = receiver.handleEach(sender.handleEach(answers))
		}
		stored := min(put, int(q.Def.MaxDepth))
		require.Len(t, receiver.Bodies("Q"), stored, "seed %d", seed)
		require.EqualValues(t, put-stored, sender.table.ChannelStatus(sender.def()).Backlog, "seed %d", seed)
	}
}

// A return makes a siding for each address on its way, and an urgent message lies ahead of all that they expect.
func TestUrgentMessageDoesNotWaitForSidingsThatWaitForIt(t *testing.T) {
	const addresses = 1023 // with the one that is returned, as many as there may be sidings
	sender := newEnd(t, "A", "B", config.Sender)
	receiver := newEnd(t, "B", "A", config.Receiver)
	receiver.session.Def.Order = config.QueueOrder
	q := receiver.Named("Q")
	put := 0
	send := func(to string, priority uint8) {
		m := wire.Message{Priority: priority, Persistent: true, Destination: to}
		require.NoError(t, sender.Put("B", m, queues.Claimant{}))
		put++
	}
	comeToRest := func(answers []wire.Frame) {
		for range 5000 {
			frames := append(sender.handle(answers...), sender.handle()...)
			answers = append(receiver.handle(frames...), receiver.handle()...)
			if len(frames)+len(answers) == 0 {
				return
			}
		}
		t.Fatal("the link does not come to rest")
	}
	allow := func(more int64) {
		q.Def.MaxDepth = q.Depth() + more
		receiver.WakeLine(&q.Line)
	}

	allow(3000)
	comeToRest(receiver.handleEach(connect(sender, receiver)))
	for range 3000 { // which opens the window, and fills the queue
		send("W@B", 0)
	}
	comeToRest(nil)
	for i := range addresses {
		send(fmt.Sprintf("Q%d@B", i), 0)
		comeToRest(nil)
	}
	allow(addresses)
	var rooms []wire.Frame
	for range 20 {
		rooms = append(rooms, receiver.handle()...)
	}
	require.Len(t, rooms, addresses)

	send("RETURNED@B", 0)
	frames := append(sender.handle(), sender.handle(rooms...)...)
	send("URGENT@B", 9)
	answers := receiver.handle(append(frames, sender.handle()...)...)
	allow(int64(put))
	comeToRest(answers)
	require.EqualValues(t, put, q.Depth())
}
