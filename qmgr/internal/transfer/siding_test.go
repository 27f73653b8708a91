package transfer_test

import (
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
