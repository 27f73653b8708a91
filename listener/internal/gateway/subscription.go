package gateway

import "github.com/bargemq/barge/ipc/wire"

// bytesAhead is what qmgr may send a subscription before that is written to
// the client. It is too little to congest qmgr, which would stop taking the
// frames of a client that sends before it reads.
const bytesAhead = 256 << 10

// A Mode is how a subscription's messages are settled.
type Mode int

// The modes.
const (
	Auto       Mode = iota // once the socket has taken them
	Cumulative             // by the client, each with all those before it
	Individual             // by the client, one at a time
)

// A Subscription is a stream of messages from a queue, or from some topics, to a client.
// Its exported fields do not change once it has been added.
type Subscription struct {
	// ID and Destination are the client's names for it and for its queue. Only the protocol reads them.
	ID, Destination string
	Mode            Mode
	// Prefetch is its credit: how many messages may be unsettled.
	Prefetch uint32
	// Where is its selector, if it has one.
	Where string
	// Topics is nil for a queue's.
	Topics *Topics

	handle    uint64   // which keeps the manager's subscription to its Topics
	stream    uint64   // 0 until it starts
	seen      uint64   // the last tag that was written to the client
	unsettled []uint64 // tags, in order
	// onDemand says that the next message is on its last chance, and so comes only when no other is unsettled.
	onDemand bool
}

// Add counts a subscription that has yet to start. It fails with a [LimitError].
func (r *Request) Add(sub *Subscription) error {
	s := r.session
	if err := s.allowed.check(len(s.subscriptions)); err != nil {
		return err
	}
	if s.selectorBytes+len(sub.Where) > s.allowed.selectorBytes {
		return &LimitError{Limit: s.allowed.selectorBytes, Rises: s.allowed == strangers, OfSelectors: true}
	}
	s.selectorBytes += len(sub.Where)
	s.subscriptions[sub] = struct{}{}
	return nil
}

// Start has a subscription that was added take from a queue. If qmgr refuses, the request fails.
func (r *Request) Start(sub *Subscription, queue string) {
	r.session.start(sub, queue, r.number())
	r.session.sendInOrder(&wire.Flush{Request: r.step}) // which answers, unless a refusal does first
}

func (s *Session) start(sub *Subscription, queue string, stream uint64) {
	sub.stream = stream
	s.streams[stream] = sub
	f := &wire.Receive{Request: stream, Queue: queue, Messages: sub.Prefetch, Bytes: bytesAhead, NoAttachments: true}
	if sub.Topics == nil { // or else the manager's subscription has selected already
		f.Select.Where = sub.Where
	}
	s.sendInOrder(f)
}

// Subscription returns the one whose deliveries have a stream's number as their Request, or nil.
func (r *Request) Subscription(stream uint64) *Subscription { return r.session.streams[stream] }

// Cancel ends a subscription, and reports whether that gave back any message that the client had.
// It is only for a request from [Session.DoBetweenDeliveries].
func (r *Request) Cancel(sub *Subscription) (gaveBack bool) {
	r.session.cancel(sub, orderly)
	return len(sub.unsettled) > 0
}

func (s *Session) cancel(sub *Subscription, how ending) {
	if _, added := s.subscriptions[sub]; added {
		s.selectorBytes -= len(sub.Where)
	}
	delete(s.subscriptions, sub)
	if sub.stream == 0 {
		return
	}
	delete(s.streams, sub.stream)
	delete(s.ended, sub.stream)
	s.sendInOrder(sub.closing(s.add(step{}), how))
	if sub.handle != 0 {
		s.sendInOrder(&wire.Close{Request: s.add(step{}), Stream: sub.handle})
	}
}

// closing returns the frame that gives back a subscription's unsettled messages.
//
// A client does not say which of those it has begun on. If it has died, any may have killed it, but
// an Auto subscription has only what could not be written. Otherwise the oldest counts a backout,
// and the rest are taken to have been fetched ahead.
func (sub *Subscription) closing(request uint64, how ending) *wire.Close {
	f := &wire.Close{Request: request, Stream: sub.stream, Declined: sub.seen}
	switch {
	case sub.Mode == Auto:
	case how == died:
		f.Seen = sub.seen
		f.Failed = true
	case len(sub.unsettled) > 0:
		f.Seen = sub.unsettled[0]
	}
	return f
}

// takeDemand reports, once, that the time has come for the message that qmgr is keeping back.
func (sub *Subscription) takeDemand() bool {
	if !sub.onDemand || len(sub.unsettled) > 0 {
		return false
	}
	sub.onDemand = false
	return true
}
