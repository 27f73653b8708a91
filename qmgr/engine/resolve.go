package engine

import (
	"slices"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// A Resolver ends a sender's hold, or its doubt about a partner that is gone. The messages
// concerned are sent again, at the risk of doubling them, or else dead-lettered.
type Resolver struct {
	e       *Engine
	channel string
	resend  bool
	seq     *sequence
	queue   *queue
	// rest is the messages that a hold of the whole queue is about, besides those in doubt.
	rest walk
	// Concerned counts the messages so far.
	Concerned int
}

// Resolve is a Resolver's every step. It returns how many messages were concerned.
func (e *Engine) Resolve(channel string, resend bool) (int, error) {
	r, err := e.BeginResolve(channel, resend)
	for more := err == nil; more; {
		more, err = r.Step()
	}
	if err != nil {
		return 0, err
	}
	return r.Concerned, nil
}

// BeginResolve deals with the messages in doubt.
func (e *Engine) BeginResolve(channel string, resend bool) (*Resolver, error) {
	def, ok := e.state.Catalog.Channels[channel]
	if !ok {
		return nil, Unknown(e, "channel", channel, e.state.Catalog.Channels)
	}
	seq := e.senderSequence(def)
	if seq == nil || seq.hold == nil && (len(seq.Doubt) == 0 || seq.owner != nil) {
		return nil, wire.Errorf(wire.Failed,
			"channel %s is not held, nor cut off with messages in doubt, so there is nothing to resolve", channel)
	}
	if seq.hold == nil {
		// If the partner does come back with more than this, the channel will hold.
		seq.hold = &hold{receiver: wire.Opened{Store: seq.PartnerStore, Last: seq.Last}}
	}
	r := &Resolver{e: e, channel: channel, resend: resend, seq: seq, queue: e.queueNamed(def.Serves())}
	r.rest = walk{last: e.state.LastSeq, done: !seq.hold.wholeQueue}
	// These go all together or not at all, since nothing would mark the rest as doubtful.
	if err := r.deal(slices.Clone(seq.Doubt)); err != nil {
		return nil, err
	}
	if r.rest.done {
		r.finish()
	}
	return r, nil
}

// Step deals with some more, and reports whether there are others. If it stops short, the channel still holds.
func (r *Resolver) Step() (more bool, err error) {
	e := r.e
	if r.rest.done || r.seq.hold == nil {
		return false, nil
	}
	e.spent = 0
	places := slices.DeleteFunc(r.rest.step(e, r.queue, !r.resend), func(p index.Place) bool { return !e.state.Entry(p).Persistent })
	if err := r.deal(places); err != nil {
		return false, err
	}
	if r.rest.done {
		r.finish()
	}
	return !r.rest.done, nil
}

func (r *Resolver) deal(places []index.Place) error {
	e, seq := r.e, r.seq
	if !r.resend {
		cause := wire.Errorf(wire.ChannelHeld, "an operator resolved channel %s: the message may or may not have reached %s",
			r.channel, seq.Key.Partner)
		copies, err := e.stageDeadLetters(places, cause)
		if err != nil {
			return err
		}
		if len(seq.Doubt) > 0 {
			e.state.SetStanding(seq.Standing)
		}
		for i, p := range places {
			e.state.Remove(p)
			e.publish(copies[i])
		}
		e.commit()
	}
	r.Concerned += len(places)
	return nil
}

func (r *Resolver) finish() {
	seq := r.seq
	r.e.adopt(seq, seq.hold.receiver)
	r.e.commit()
	seq.hold = nil
	if seq.owner != nil {
		seq.owner.fail(wire.Errorf(wire.Replaced, "the channel has been resolved"))
	}
}

// concerned lists the first of the messages that a hold is about, those in doubt first.
func (seq *sequence) concerned(q *queue, limit int) []index.Place {
	places := slices.Clone(seq.Doubt[:min(len(seq.Doubt), limit)])
	for p, m := range q.From(0) {
		if len(places) == limit || !seq.hold.wholeQueue {
			break
		}
		if m.State == index.Available && m.Persistent {
			places = append(places, p)
		}
	}
	return places
}

func (e *Engine) stageDeadLetters(originals []index.Place, cause error) (copies []index.Place, err error) {
	for _, p := range originals {
		var staged index.Place
		var message wire.Message
		if err = e.load(p, &message); err == nil {
			staged, err = e.stageDeadLetter(&message, cause, claimant{exchange: true})
		}
		if err != nil {
			for _, p := range copies {
				e.state.Remove(p)
			}
			e.commit()
			return nil, err
		}
		copies = append(copies, staged)
	}
	return copies, nil
}
