package engine

import (
	"fmt"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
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
	partner, here := seq.key.partner, e.catalog.Manager.Name
	rebuilt := seq.met() && receiver.Store != seq.partnerStore
	seq.hold = nil
	switch {
	case !rebuilt && seq.doubts(receiver.Last):
		e.do(&opConfirm{seq.id, receiver.Last})

	case !rebuilt && receiver.Last == seq.last:
		// Nothing in doubt arrived.

	case !seq.met() && receiver.Sender != e.log.ID():
		// This sender was made afresh, and none of its messages has left.

	case rebuilt || receiver.Last.Number < seq.floor:
		if len(seq.doubt) > 0 {
			return seq.setHold(receiver, false, fmt.Sprintf("%s has been rebuilt or restored, and cannot say whether it had the %d messages in doubt",
				partner, len(seq.doubt)))
		}

	case q.depth() > 0:
		return seq.setHold(receiver, true, fmt.Sprintf("%s has had messages that %s does not remember sending, so %[2]s has been restored or cloned, "+
			"and the %d on its transmission queue may have been delivered already", partner, here, q.depth()))
	}
	e.adopt(seq, receiver)
	return nil
}

func (seq *sequence) setHold(receiver wire.Opened, wholeQueue bool, why string) error {
	seq.hold = &hold{receiver, wholeQueue, wire.Errorf(wire.ChannelHeld,
		"%s: at the sending end, `barge channel show %s` lists them; run `barge channel resolve %[2]s` with --resend or --dead-letter", why, seq.key.channel)}
	return seq.hold.err
}

// adopt carries on from the receiver's position. What is still in doubt rejoins the queue.
func (e *Engine) adopt(seq *sequence, receiver wire.Opened) {
	next := seq.sequenceState
	next.partnerStore, next.last, next.floor = receiver.Store, receiver.Last, max(seq.floor, receiver.Last.Number)
	if next != seq.sequenceState && receiver.Last.Number < seq.floor {
		next.lost = seq.floor - receiver.Last.Number
		e.env.Logger.Warn().Str("channel", seq.key.channel).Str("partner", seq.key.partner).Uint64("lost", next.lost).
			Msg("the partner has been rebuilt or restored, and lacks messages that it had confirmed")
	}
	if next != seq.sequenceState || len(seq.doubt) > 0 {
		e.do(&opSequence{next})
	}
}

// AcceptLoss forgets the messages that a sender's partner was found to lack, and
// returns how many they were.
func (e *Engine) AcceptLoss(channel string) (uint64, error) {
	def, ok := e.catalog.Channels[channel]
	if !ok {
		return 0, Unknown(e, "channel", channel, e.catalog.Channels)
	}
	seq := e.senderSequence(def)
	if seq == nil || seq.lost == 0 {
		return 0, wire.Errorf(wire.Failed, "the partner of channel %s is not known to have lost anything", channel)
	}
	state, doubt := seq.sequenceState, opOffer{seq.id, seq.doubtFrom, seq.doubt}
	lost := state.lost
	state.lost = 0
	e.do(&opSequence{state})
	e.do(&doubt) // which stays as it was
	e.commit()
	return lost, nil
}

// Resolve ends a sender's hold, or its doubt about a partner that is gone. The messages concerned are sent again, at the
// risk of doubling them, or else dead-lettered. It returns how many they were.
func (e *Engine) Resolve(channel string, resend bool) (int, error) {
	def, ok := e.catalog.Channels[channel]
	if !ok {
		return 0, Unknown(e, "channel", channel, e.catalog.Channels)
	}
	seq := e.senderSequence(def)
	if seq == nil || seq.hold == nil && (len(seq.doubt) == 0 || seq.owner != nil) {
		return 0, wire.Errorf(wire.Failed, "channel %s is not held, nor cut off with messages in doubt, so there is nothing to resolve", channel)
	}
	if seq.hold == nil {
		// If the partner does come back with more than this, the channel will hold.
		seq.hold = &hold{receiver: wire.Opened{Store: seq.partnerStore, Last: seq.last}}
	}
	concerned := e.concerned(seq, e.queues[def.Serves()])
	if !resend {
		if err := e.deadLetterHeld(seq, concerned); err != nil {
			return 0, err
		}
	}
	e.adopt(seq, seq.hold.receiver)
	e.commit()
	if seq.hold = nil; seq.owner != nil {
		seq.owner.fail(wire.Errorf(wire.Replaced, "the channel has been resolved"))
	}
	return len(concerned), nil
}

// concerned lists the messages that a hold is about, those in doubt first.
func (e *Engine) concerned(seq *sequence, q *queue) []place {
	places := slices.Clone(seq.doubt)
	for priority := wire.MaxPriority; priority >= 0 && seq.hold.wholeQueue; priority-- {
		for m := range q.lanes[priority].from(0) {
			if m.state == available && m.persistent {
				places = append(places, place{q.id, uint8(priority), m.seq})
			}
		}
	}
	return places
}

// deadLetterHeld moves messages to the dead-letter queue. Those in doubt go
// all together or not at all, since nothing would mark the rest as doubtful.
// After them it may stop anywhere, and the channel still holds.
func (e *Engine) deadLetterHeld(seq *sequence, places []place) error {
	cause := wire.Errorf(wire.ChannelHeld, "an operator resolved channel %s: the message may or may not have reached %s", seq.key.channel, seq.key.partner)
	for len(places) > 0 {
		group := places[:min(len(places), max(len(seq.doubt), bulkGroup))]
		places = places[len(group):]
		copies, err := e.stageDeadLetters(group, cause)
		if err != nil {
			return err
		}
		if len(seq.doubt) > 0 {
			e.do(&opSequence{seq.sequenceState})
		}
		for i, p := range group {
			e.remove(p)
			e.publish(copies[i])
		}
		e.commit()
	}
	return nil
}

func (e *Engine) stageDeadLetters(originals []place, cause error) (copies []place, err error) {
	for _, p := range originals {
		var staged place
		var message wire.Message
		if err = e.load(p, &message); err == nil {
			staged, err = e.stageDeadLetter(&message, cause)
		}
		if err != nil {
			for _, p := range copies {
				e.remove(p)
			}
			e.commit()
			return nil, err
		}
		copies = append(copies, staged)
	}
	return copies, nil
}

// load reads the message at p, first letting the disk catch up.
func (e *Engine) load(p place, message *wire.Message) error {
	if err := e.log.Pace(); err != nil {
		return err
	}
	content, ok := e.content(e.entryAt(p))
	if !ok {
		return e.log.Err()
	}
	return e.codec.Decode(slices.Clone(content), message)
}
