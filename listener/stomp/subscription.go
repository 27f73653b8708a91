package stomp

import (
	"cmp"
	"math"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	usualPrefetch, maxPrefetch = 256, 16_384
	// bytesAhead is what qmgr may send a subscription before that is written to
	// the client. It is too little to congest qmgr, which would stop taking the
	// frames of a client that sends before it reads.
	bytesAhead = 256 << 10
)

// A mode is how a subscription's messages are acknowledged.
type mode string

const (
	auto       mode = "auto"
	cumulative mode = "client"
	individual mode = "client-individual"
)

type subscription struct {
	id, destination string
	mode            mode
	prefetch        int64
	implied         bool // by a reply-to

	stream uint64   // 0 while its temporary queue is yet to be made
	seen   uint64   // the last tag that was written to the client
	holds  []uint64 // the tags that await an ACK, in order
	// asked says that the next message is on its last chance, and so comes only when the client holds no other.
	asked bool
}

// subscriptionID allows for 1.0, in which a subscription need have none.
func subscriptionID(f *frame) string { return cmp.Or(f.get("id"), f.get("destination")) }

func subscriptionOf(f *frame) (*subscription, error) {
	sub := &subscription{id: strings.Clone(subscriptionID(f)), destination: strings.Clone(f.get("destination")), mode: mode(strings.Clone(cmp.Or(f.get("ack"), string(auto))))}
	prefetch, badSize := f.number("activemq.prefetchSize", usualPrefetch, 0, math.MaxInt64)
	prefetch, badCount := f.number("prefetch-count", max(prefetch, 1), 0, math.MaxInt64)
	sub.prefetch = min(cmp.Or(prefetch, maxPrefetch), maxPrefetch)
	browses, _, badBrowser := f.flag("browser")
	switch {
	case max(len(sub.id), len(sub.destination)) > maxLabel:
		return nil, malformed("the subscription's id or destination is over %d bytes: use a shorter one", maxLabel)
	case sub.mode != auto && sub.mode != cumulative && sub.mode != individual:
		return nil, wire.Errorf(wire.BadOption, "ack %.32q is not valid: use auto, client or client-individual", sub.mode)
	// To ignore these two would take messages that the client meant to leave.
	case f.get("selector") != "":
		return nil, wire.Errorf(wire.BadOption, "Barge has no selectors: give each kind of message a queue of its own")
	case browses:
		return nil, wire.Errorf(wire.BadOption, "a subscription cannot browse: use `barge browse`, or HTTP")
	}
	for _, name := range [...]string{"activemq.exclusive", "exclusive", "x-single-active-consumer"} {
		if alone, _, err := f.flag(name); alone || err != nil {
			return nil, cmp.Or(err, wire.Errorf(wire.BadOption, "a subscription cannot have a queue to itself: leave out %s, and run one consumer", name))
		}
	}
	return sub, cmp.Or(badSize, badCount, badBrowser)
}

func (s *session) subscribe(f *frame) error {
	sub, err := subscriptionOf(f)
	if err != nil {
		return err
	}
	var queue string
	if t := s.temporaries[sub.destination]; t != nil {
		if queue = t.queue; s.subscriptions[sub.destination] != nil && s.subscriptions[sub.destination].implied {
			s.cancel(s.subscriptions[sub.destination], orderly)
		}
	} else if !isTemporary(sub.destination) {
		queue, err = addressOf(sub.destination)
	}
	if err == nil {
		err = s.enrol(sub)
	}
	if err == nil && queue != "" {
		s.start(sub, queue, s.stepOf(f))
		s.sendInTurn(&wire.Flush{Request: s.step}) // unless a refusal answers first
	}
	return err
}

func (s *session) enrol(sub *subscription) error {
	if s.subscriptions[sub.id] != nil {
		return malformed("this connection has a subscription %.64q already: give each its own id", sub.id)
	} else if len(s.subscriptions) == s.allowed.open {
		return s.allowed.errTooMany("subscriptions and temporary queues", "unsubscribe from some")
	}
	s.subscriptions[sub.id] = sub
	return nil
}

func (s *session) start(sub *subscription, queue string, stream uint64) {
	sub.stream, s.streams[stream] = stream, sub
	s.sendInTurn(&wire.Receive{Request: stream, Queue: queue, Messages: uint32(sub.prefetch), Bytes: bytesAhead, NoAttachments: true})
}

func (s *session) unsubscribe(f *frame) error {
	sub := s.subscriptions[subscriptionID(f)]
	if sub == nil && f.get("id") == "" { // 1.0 may name it by its destination, even if it has an id
		sub = s.subscriptionTo(f.get("destination"))
	}
	if sub == nil {
		return malformed("this connection has no subscription %.64q: give the id that SUBSCRIBE did", subscriptionID(f))
	}
	s.cancel(sub, orderly)
	if t := s.temporaries[sub.destination]; t != nil && s.subscriptionTo(sub.destination) == nil {
		delete(s.temporaries, sub.destination)
		s.sendInTurn(&wire.Close{Request: s.add(step{}), Stream: t.handle})
	}
	return nil
}

func (s *session) subscriptionTo(destination string) *subscription {
	for _, sub := range s.subscriptions {
		if sub.destination == destination {
			return sub
		}
	}
	return nil
}

// cancel gives back what a subscription holds. The caller has the turn, so no message of its is half written.
func (s *session) cancel(sub *subscription, how ending) {
	if delete(s.subscriptions, sub.id); sub.stream != 0 {
		delete(s.streams, sub.stream)
		delete(s.ended, sub.stream)
		s.gaveBack = s.gaveBack || len(sub.holds) > 0
		s.sendInTurn(sub.closing(s.add(step{}), how))
	}
}

// finishIfSpent tells the client that a stream has ended, which ends the
// connection, once it has finished with the messages that it was given.
func (s *session) finishIfSpent() {
	var cause error
	for stream, err := range s.ended {
		if cause = err; len(s.streams[stream].holds) > 0 {
			return
		}
	}
	if cause == nil || s.closing {
		return
	}
	for _, tx := range s.transactions {
		if tx.used {
			return
		}
	}
	s.finish(step{last: true, err: cause})
}
