package engine

import (
	"slices"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// A queue's consumers are its streams, and its handles to fetch. Its producers are the
// sessions that have put to it, or opened it to.

func (st *stream) consumes() bool { return !st.ended || st.holds.Len() > 0 }

func (h *handle) takes() bool { return h.access&toTake != 0 }

// consumers does not count a handle beside its session's stream.
func (q *queue) consumers() (n int) {
	streaming := map[*clientSession]bool{}
	for at := q.streams.Front(); at != nil; at = at.Next() {
		if st := at.Value.(*stream); st.consumes() {
			streaming[st.session] = true
			n++
		}
	}
	for _, h := range q.handles {
		if h.takes() && !streaming[h.session] {
			n++
		}
	}
	return n
}

// admitConsumer refuses a stream or a handle of s's, if the queue has one_consumer and has that already.
func (q *queue) admitConsumer(s *clientSession) error {
	if !q.Def.OneConsumer {
		return nil
	}
	// One whose transaction has yet to end is still at work, though its stream has.
	busy := q.lastConsumer != nil && q.lastConsumer != s && !q.lastConsumer.Ended() && q.Count[index.InFlight] > 0
	if busy || q.firstStream() != nil ||
		slices.ContainsFunc(q.handles, func(h *handle) bool { return h.takes() && h.session != s }) {
		return q.errOneConsumer()
	}
	q.lastConsumer = s
	return nil
}

// firstStream returns the oldest that is consuming, or nil.
func (q *queue) firstStream() *stream {
	for at := q.streams.Front(); at != nil; at = at.Next() {
		if st := at.Value.(*stream); st.consumes() {
			return st
		}
	}
	return nil
}

func (q *queue) errOneConsumer() error {
	return wire.Errorf(wire.InUse, "queue %s has one_consumer, and has a consumer: try again when that has finished",
		q.Def.Name)
}

func (s *Session) countAsProducer(q *queue) {
	if s.member == nil || s.producing[q] || q == s.e.standIn {
		return
	}
	if s.producing == nil {
		s.producing = map[*queue]bool{}
	}
	if q.producers == nil {
		q.producers = map[*Session]bool{}
	}
	s.producing[q] = true
	q.producers[s] = true
}

func (s *Session) stopProducing() {
	for q := range s.producing {
		delete(q.producers, s)
	}
	s.producing = nil
}

func (q *queue) dropProducers() {
	for s := range q.producers {
		delete(s.producing, q)
	}
	q.producers = nil
}
