package engine

import (
	"container/list"
	"maps"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// A stream is a client's Receive. It lasts until the client closes it, so that
// messages can be settled after it has ended.
type stream struct {
	session *Session
	request uint64
	name    string // of the queue, as the client gave it
	queue   *queue
	limit   uint64
	noWait  bool

	messages, bytes int64 // credit
	delivered       uint64
	holds           map[uint64]place // by tag
	turn            *list.Element    // in queue.waiting
	ended           bool
}

func (s *Session) sortedStreams() []*stream { return inOrder(s.streams) }

func (s *Session) receive(f *wire.Receive) error {
	if s.streams[f.Request] != nil {
		return wire.Errorf(wire.ProtocolError, "stream %d is open already", f.Request)
	}
	q, err := s.source(f.Queue, config.Fetch)
	switch {
	case err != nil:
	case s.e.quiescing:
		err = errQuiescing
	case len(s.streams) >= MaxOpen:
		err = errTooManyOpen("receivers")
	}
	if err != nil {
		s.done(f.Request, err)
		return nil
	}
	st := &stream{
		session: s, request: f.Request, name: f.Queue, queue: q, limit: f.Limit, noWait: f.NoWait,
		messages: int64(f.Messages), bytes: int64(f.Bytes), holds: map[uint64]place{},
	}
	s.streams[f.Request] = st
	st.enlist()
	return nil
}

func (s *Session) credit(f *wire.Credit) error {
	st := s.streams[f.Stream]
	if st == nil {
		return wire.Errorf(wire.ProtocolError, "stream %d is not open", f.Stream)
	}
	st.messages += int64(f.Messages)
	st.bytes += int64(f.Bytes)
	st.enlist()
	return nil
}

// Drained says that the peer is no longer congested.
func (s *Session) Drained() {
	for _, st := range s.sortedStreams() {
		st.enlist()
	}
}

func (st *stream) hasCredit() bool { return !st.ended && st.messages > 0 && st.bytes > 0 }

// enlist has the stream wait its turn, if it can take a message.
func (st *stream) enlist() {
	if st.turn != nil || !st.hasCredit() {
		return
	}
	q := st.queue
	if st.turn = q.waiting.PushBack(st); st.noWait {
		q.impatient = append(q.impatient, st)
	}
	st.session.e.stir(q)
}

func (st *stream) withdraw() {
	if st.turn != nil {
		st.queue.waiting.Remove(st.turn)
		st.turn = nil
	}
}

// end stops the deliveries and tells the client why.
func (st *stream) end(cause error) {
	st.withdraw()
	if !st.ended {
		st.ended = true
		st.session.peer.Send(wire.Outcome(st.request, cause), 0)
	}
}

func (st *stream) errNoMessage() error {
	return wire.Errorf(wire.NoMessage, "no message on %s", st.name)
}

// serveStreams deals q's messages to the waiting streams, one each in turn.
func (e *Engine) serveStreams(q *queue) {
	for q.waiting.Len() > 0 && q.count[available] > 0 {
		st := q.waiting.Front().Value.(*stream)
		switch {
		case st.session.unsettled >= MaxUnsettled:
			st.end(errTooManyUnsettled)
		case st.session.peer.Congested():
			st.withdraw()
		case !st.deliver():
			return
		case st.delivered == st.limit:
			st.end(st.errNoMessage())
		case st.hasCredit():
			q.waiting.MoveToBack(st.turn)
		default:
			st.withdraw()
		}
	}
	for _, st := range q.impatient {
		if st.turn != nil {
			st.end(st.errNoMessage())
		}
	}
	q.impatient = nil
}

func (st *stream) deliver() (ok bool) {
	s := st.session
	p, m := st.queue.next()
	content, ok := s.e.content(m)
	if !ok {
		return false
	}
	s.e.setState(p, m, held)
	s.unsettled++
	st.delivered++
	st.messages--
	st.bytes -= int64(len(content))
	st.holds[st.delivered] = p
	s.sendMessage(st.request, st.delivered, st.queue, m.backouts, content)
	return true
}

func (s *Session) sendMessage(request, tag uint64, q *queue, backouts uint16, content []byte) {
	s.delivery = wire.Delivery{Request: request, Tag: tag, Backouts: backouts, Message: content}
	s.peer.Send(&s.delivery, q.filledBy)
	s.delivery.Message = nil
}

func (s *Session) settle(f *wire.Settle) error {
	var p place
	var isHeld bool
	st := s.streams[f.Stream]
	if st != nil {
		p, isHeld = st.holds[f.Tag]
	}
	if !isHeld {
		return wire.Errorf(wire.ProtocolError, "stream %d holds no delivery %d", f.Stream, f.Tag)
	}
	switch {
	case f.Tx != 0:
		tx, err := s.transaction(f.Tx)
		if err != nil {
			return err
		}
		tx.gets = append(tx.gets, p)
	case f.Backout:
		s.e.giveBack(p, true)
		s.unsettled--
	default:
		s.e.remove(p)
		s.unsettled--
	}
	delete(st.holds, f.Tag)
	s.commit()
	return nil
}

func (s *Session) closeStream(request, seen uint64) {
	st := s.streams[request]
	if st == nil {
		return // it was refused, or this is a pipeline's number
	}
	st.end(st.errNoMessage())
	for _, tag := range slices.Sorted(maps.Keys(st.holds)) {
		s.e.giveBack(st.holds[tag], tag <= seen)
	}
	s.unsettled -= len(st.holds)
	delete(s.streams, request)
}

// What one Browse returns, at most. The last message may overdraw the bytes.
const (
	browseMessages = 256
	browseBytes    = 256 << 10
)

// A browse cursor is how many priorities lie above a message's, then its seq.
const cursorShift = 60

func (s *Session) browse(f *wire.Browse) error {
	q, err := s.source(f.Queue, config.Browse)
	if err != nil {
		return err
	}
	messages, bytes := 0, 0
	from := f.After&(1<<cursorShift-1) + 1
	for above := f.After >> cursorShift; above <= wire.MaxPriority; above, from = above+1, 0 {
		for m := range q.lanes[wire.MaxPriority-above].from(from) {
			if m.state == uncommitted {
				continue
			}
			content, ok := s.e.content(&m)
			if !ok {
				return s.e.log.Err()
			}
			s.sendMessage(f.Request, above<<cursorShift|m.seq, q, m.backouts, content)
			if messages, bytes = messages+1, bytes+len(content); messages == browseMessages || bytes >= browseBytes || s.peer.Congested() {
				return nil
			}
		}
	}
	return wire.Errorf(wire.NoMessage, "no message on %s", f.Queue)
}
