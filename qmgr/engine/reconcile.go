package engine

import (
	"fmt"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// A hold is a sender's refusal to guess whether some messages have arrived.
type hold struct {
	receiver wire.Opened
	// wholeQueue says that any message on the transmission queue may have been
	// sent before, not only those in doubt.
	wholeQueue bool
	err        error
}

// reconcile settles what is in doubt from where the receiver says it stands, or
// holds the channel if that could lose or double a message.
func (e *Engine) reconcile(seq *sequence, q *queue, receiver wire.Opened) error {
	partner, here := seq.Key.Partner, e.state.Catalog.Manager.Name
	rebuilt := seq.Met() && receiver.Store != seq.PartnerStore
	seq.hold = nil
	switch {
	case !rebuilt && seq.Doubts(receiver.Last):
		e.state.Confirm(seq.ID, receiver.Last)

	case !rebuilt && receiver.Last == seq.Last:
		// Nothing in doubt arrived.

	case !seq.Met() && receiver.Sender != e.log.ID():
		// This sender was made afresh, and none of its messages has left.

	case rebuilt || receiver.Last.Number < seq.Floor:
		if len(seq.Doubt) > 0 {
			return seq.setHold(receiver, false, fmt.Sprintf("%s has been rebuilt or restored, and cannot say whether it had the %d messages in doubt",
				partner, len(seq.Doubt)))
		}

	case q.Depth() > 0 && receiver.Sender != e.log.ID() && receiver.Sender != (wire.StoreID{}):
		return seq.setHold(receiver, true, fmt.Sprintf("%s has had messages from another manager named %s, so two managers are using that name "+
			"or this one has been replaced, and the %d on its transmission queue may have been delivered already", partner, here, q.Depth()))

	case q.Depth() > 0:
		return seq.setHold(receiver, true, fmt.Sprintf("%s has had messages that %s does not remember sending, so %[2]s has been restored or cloned, "+
			"and the %d on its transmission queue may have been delivered already", partner, here, q.Depth()))
	}
	e.adopt(seq, receiver)
	return nil
}

func (seq *sequence) setHold(receiver wire.Opened, wholeQueue bool, why string) error {
	seq.hold = &hold{receiver, wholeQueue, wire.Errorf(wire.ChannelHeld,
		"%s: at the sending end, `barge channel show %s` lists them; run `barge channel resolve %[2]s` with --resend or --dead-letter", why, seq.Key.Channel)}
	return seq.hold.err
}

// adopt carries on from the receiver's position. What is still in doubt rejoins the queue.
func (e *Engine) adopt(seq *sequence, receiver wire.Opened) {
	next := seq.Standing
	next.PartnerStore, next.Last, next.Floor = receiver.Store, receiver.Last, max(seq.Floor, receiver.Last.Number)
	if next != seq.Standing && receiver.Last.Number < seq.Floor {
		next.Lost = seq.Floor - receiver.Last.Number
		e.env.Logger.Warn().Str("channel", seq.Key.Channel).Str("partner", seq.Key.Partner).Uint64("lost", next.Lost).
			Msg("the partner has been rebuilt or restored, and lacks messages that it had confirmed")
	}
	if next != seq.Standing || len(seq.Doubt) > 0 {
		e.state.SetStanding(next)
	}
}

// AcceptLoss forgets the messages that a sender's partner was found to lack, and
// returns how many they were.
func (e *Engine) AcceptLoss(channel string) (uint64, error) {
	def, ok := e.state.Catalog.Channels[channel]
	if !ok {
		return 0, Unknown(e, "channel", channel, e.state.Catalog.Channels)
	}
	seq := e.senderSequence(def)
	if seq == nil || seq.Lost == 0 {
		return 0, wire.Errorf(wire.Failed, "the partner of channel %s is not known to have lost anything", channel)
	}
	lost, doubt, doubtFrom := seq.Lost, seq.Doubt, seq.DoubtFrom
	standing := seq.Standing
	standing.Lost = 0
	e.state.SetStanding(standing)
	e.state.Offer(seq.ID, doubtFrom, doubt) // which stays as it was
	e.commit()
	return lost, nil
}

// load reads the message at p, first letting the disk catch up.
func (e *Engine) load(p index.Place, message *wire.Message) error {
	if err := e.log.Pace(); err != nil {
		return err
	}
	content, ok := e.content(e.state.Entry(p))
	if !ok {
		return e.log.Err()
	}
	return e.codec.Decode(slices.Clone(content), message)
}
