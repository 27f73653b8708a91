package engine

import (
	"cmp"
	"container/list"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A stream is a client's Receive. It lasts until the client closes it, so that
// messages can be settled after it has ended.
type stream struct {
	session   *clientSession
	request   uint64
	name      string // of the queue, as the client gave it
	queue     *queue
	limit     uint64
	noWait    bool
	selection wire.Selection
	selects   bool           // selection is not empty
	search    *queues.Search // if it has a Where
	searching bool           // its last look was unfinished
	maxBody   int
	bare      bool          // it takes no attachments
	member    *list.Element // in queue.streams

	messages, bytes        int64  // credit
	servedAt               uint64 // by its session's count of deliveries
	delivered              uint64
	holds                  wire.Holds[index.Place]
	turn                   *list.Element // in queue.waiting
	draining               bool          // see wire.Credit
	ended                  bool
	demanded, toldOnDemand bool

	fromKernel bool
	stopTaking func() // set while a message is being taken from the kernel
	retakes    bool   // that has been stopped only so that it may be begun again
}

func (s *clientSession) sortedStreams() []*stream { return ordered.Values(s.streams) }

func (s *clientSession) receive(f *wire.Receive) error {
	if s.streams[f.Request] != nil || s.handles[f.Request] != nil {
		return wire.Errorf(wire.ProtocolError, "stream %d is open already", f.Request)
	}
	q, err := s.source(f.Queue, config.Fetch, f.Select)
	switch {
	case err != nil:
	case s.e.quiescing:
		err = errQuiescing
	case len(s.streams) >= MaxOpen:
		err = errTooManyOpen("receivers")
	case !s.roomForSelector(f.Select):
		err = errTooManySelectors
	case f.ForTx && q.kernel != nil:
		err = errKernelTx(q)
	default:
		err = q.admitConsumer(s)
	}
	var search *queues.Search
	if err == nil && f.Select.Where != "" {
		search, err = s.e.queues.NewSearch(q.Live, f.Select)
	}
	if err != nil {
		s.done(f.Request, err)
		return nil
	}
	st := &stream{
		session: s, request: f.Request, name: f.Queue, queue: q, limit: f.Limit, noWait: f.NoWait,
		messages: int64(f.Messages), bytes: int64(f.Bytes),
		selection: f.Select, demanded: f.Limit == 1, maxBody: int(cmp.Or(f.MaxBody, wire.MaxBody)), fromKernel: q.kernel != nil,
		bare: f.NoAttachments, selects: f.Select != wire.Selection{},
	}
	if search != nil {
		st.search = search
		search.Watch()
		s.selecting += len(f.Select.Where)
	}
	if st.fromKernel {
		st.messages = min(st.messages, 1)
	}
	q.consumerComing()
	s.streams[f.Request], st.member = st, q.streams.PushBack(st)
	st.enlist()
	return nil
}

func (s *clientSession) credit(f *wire.Credit) {
	if h := s.handles[f.Stream]; h != nil && h.queue != nil {
		h.credit += int64(f.Messages)
		s.e.queues.WakeTakers(h.queue.Live)
	}
	st := s.streams[f.Stream]
	if st == nil {
		return // the client may not yet know that it was refused or ended
	}
	st.messages += int64(f.Messages)
	st.bytes += int64(f.Bytes)
	if f.Demand {
		st.demanded, st.toldOnDemand = true, false
	}
	began := f.Drain && !st.draining
	st.draining = f.Drain
	if began {
		st.stopWaiting()
	}
	st.enlist()
}

// stopWaiting has a stream that is waiting for a message look just once more.
func (st *stream) stopWaiting() {
	st.retakes = st.stopTaking != nil
	st.withdraw()
}

// impatient reports whether the stream is to be told when there is no message for it.
func (st *stream) impatient() bool { return st.noWait || st.draining }

func (st *stream) foundNothing() {
	if st.noWait {
		st.end(st.errNoMessage())
		return
	}
	st.withdraw()
	st.session.peer.Send(&wire.Drained{Request: st.request, Messages: uint32(st.messages)}, 0)
	st.messages = 0
	st.draining = false
}

func (s *clientSession) resumeDeliveries() {
	// Those that have waited longest go first, or the first few could fill every gap.
	streams := s.sortedStreams()
	slices.SortStableFunc(streams, func(a, b *stream) int { return cmp.Compare(a.servedAt, b.servedAt) })
	for _, st := range streams {
		st.enlist()
	}
	for _, h := range ordered.Values(s.handles) {
		if h.credit > 0 {
			s.e.queues.WakeTakers(h.queue.Live)
		}
	}
}

func (st *stream) hasCredit() bool { return !st.ended && st.messages > 0 && st.bytes > 0 }

// enlist has the stream wait its turn, if it can take a message.
func (st *stream) enlist() {
	if st.turn != nil || st.toldOnDemand || !st.hasCredit() {
		return
	}
	q := st.queue
	if st.fromKernel {
		st.takeFromKernel()
		return
	}
	st.turn = q.waiting.PushBack(st)
	if st.impatient() {
		q.impatient = append(q.impatient, st)
	}
	st.session.e.queues.WakeTakers(q.Live)
}

func (st *stream) withdraw() {
	if st.stopTaking != nil {
		st.stopTaking()
	}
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
	return errNoMessage(st.name)
}

func errNoMessage(queue string) error { return wire.Errorf(wire.NoMessage, "no message on %s", queue) }

// serveStreams deals q's messages to the waiting streams, one each in turn.
func (e *Engine) serveStreams(q *queue) {
	var outOfTime *list.Element
	for turn := q.waiting.Front(); turn != nil && q.Free() > 0; {
		st, next := turn.Value.(*stream), turn.Next()
		p, m := st.next()
		switch {
		case st.searching:
			outOfTime = cmp.Or(outOfTime, turn)
		case m == nil: // none that it selects, so it keeps its turn
		case st.session.unsettled >= MaxUnsettled:
			st.end(errTooManyUnsettled)
		case st.session.peer.Congested():
			st.withdraw()
		case q.LastChance(m) && !st.demanded:
			st.awaitDemand()
		default:
			if st.deliver(p, m); st.hasCredit() {
				q.waiting.MoveToBack(turn)
				next = cmp.Or(next, turn)
			} else {
				st.withdraw()
			}
		}
		turn = next
	}
	if outOfTime != nil { // the next slice is another's
		q.waiting.MoveToBack(outOfTime)
	}
	q.impatient = slices.DeleteFunc(q.impatient, func(st *stream) bool {
		if st.turn != nil && st.impatient() && (q.Free() == 0 || !st.searching) {
			st.foundNothing()
		}
		return st.turn == nil || !st.impatient()
	})
}

// next returns the message that the stream would take, or nil. It sets searching if it cannot yet tell.
func (st *stream) next() (index.Place, *index.Entry) {
	e := st.session.e
	if !st.selects {
		return st.queue.Next()
	}
	if st.search == nil {
		st.searching = !e.queues.Indexed(st.queue.Live, st.selection)
		if st.searching {
			return index.Place{}, nil
		}
		return e.queues.Next(st.queue.Live, st.selection)
	}
	p, finding := st.search.Next()
	st.searching = finding == queues.Unfinished
	if finding != queues.Match {
		return p, nil
	}
	return p, e.state.Entry(p)
}

func (st *stream) deliver(p index.Place, m *index.Entry) {
	s := st.session
	content, ok := s.e.queues.Content(m)
	if !ok {
		st.end(s.e.log.Err())
		return
	}
	if len(content) > st.maxBody || s.e.state.CargoOf(m.Seq) != nil || st.bare {
		if err := st.refuses(s.e.queues.Peek(content)); err != nil {
			st.end(err)
			return
		}
	}
	s.noteInvitation(content)
	s.e.queues.MarkShown(st.queue.Live, p, m, st.selects)
	s.deliveries++
	st.servedAt = s.deliveries
	st.delivered++
	st.messages--
	st.bytes -= int64(len(content))
	st.holds.Add(st.delivered, p)
	st.demanded = false
	s.unsettled++
	d := wire.Delivery{Request: st.request, Tag: st.delivered, Message: content, FromKernel: st.fromKernel,
		Lifetime: s.e.queues.Lifetime(p), Delay: s.e.queues.UntilDue(p, m)}
	if s.e.queues.Redelivered(st.queue.Live, p, m) {
		d.Redelivered = true
		d.Backouts = s.e.queues.BackoutsShown(st.queue.Live, p, m)
	}
	s.send(d, st.queue.AddedBy(p.Seq))
	st.queue.Take(p.Priority, m)
	if st.delivered == st.limit {
		st.end(st.errNoMessage())
	}
}

func (st *stream) refuses(m *wire.Message) error {
	switch {
	case m.BodyLength() > st.maxBody:
		return wire.Errorf(wire.TooLong, "the next message on %s is %d bytes, and this caller takes at most %d", st.name, m.BodyLength(), st.maxBody)
	case st.bare && len(m.Attachments) > 0:
		return wire.Errorf(wire.HasAttachments, "the next message on %s has attachments, which this get would lose: "+
			"use `barge get` with --save-to DIR or --skip-attachments, or in a program a Receiver or a transaction", st.name)
	}
	return nil
}

func (s *clientSession) send(d wire.Delivery, after store.Index) {
	s.delivery = d
	s.peer.Send(&s.delivery, after)
	s.delivery.Message = nil
}

func (s *clientSession) settle(f *wire.Settle) error {
	if err := s.settleOn(s.streams[f.Stream], f); err != nil {
		return err
	}
	s.record(f.Number)
	s.commit()
	return nil
}

// settleOn takes the stream that f names, which may be nil.
func (s *clientSession) settleOn(st *stream, f *wire.Settle) error {
	var p index.Place
	var isHeld bool
	if st != nil {
		p, isHeld = st.holds.Get(f.Tag)
	}
	if !isHeld {
		return wire.Errorf(wire.ProtocolError, "stream %d holds no delivery %d", f.Stream, f.Tag)
	}
	switch {
	case f.Tx != 0 && st.fromKernel:
		return errKernelTx(st.queue)
	case f.Tx != 0:
		tx, err := s.transaction(f.Tx)
		if err != nil {
			return err
		}
		s.enlistGet(p, tx)
	case f.Backout && f.Declined:
		st.giveBack(p, queues.Declined)
		s.unsettled--
	case f.Backout && f.Aside && !st.fromKernel:
		s.e.queues.Reject(st.queue.Live, p)
		s.unsettled--
	case f.Backout:
		st.giveBack(p, queues.Failed)
		s.unsettled--
	default:
		s.e.queues.Consume(p, s.caller.User)
		s.unsettled--
	}
	st.holds.Remove(f.Tag)
	st.released()
	return nil
}

func (s *clientSession) closeStream(f *wire.Close) {
	st := s.streams[f.Stream]
	if st == nil {
		return // it was refused, or this is the number of something else
	}
	st.end(st.errNoMessage())
	for tag, p := range st.holds.Drain() {
		st.giveBack(p, outcomeOf(f, tag))
		st.released()
		s.unsettled--
	}
	if st.search != nil {
		st.search.Close()
		s.selecting -= len(st.selection.Where)
	}
	delete(s.streams, f.Stream)
	st.queue.streams.Remove(st.member)
	st.queue.consumerLeft()
}

// outcomeOf says what came of a delivery that is unsettled when its stream is closed.
func outcomeOf(f *wire.Close, tag uint64) queues.Outcome {
	switch {
	case tag <= f.Seen && f.Failed:
		return queues.Failed
	case tag <= f.Seen:
		return queues.Returned
	case tag <= f.Declined && f.Lost:
		return queues.Lost
	case tag <= f.Declined:
		return queues.Declined
	}
	return queues.Unseen
}

func (st *stream) giveBack(p index.Place, how queues.Outcome) {
	if st.fromKernel {
		st.session.e.feedBack(p)
	} else {
		st.session.e.queues.GiveBack(p, how)
	}
}

func (st *stream) released() {
	if st.fromKernel {
		st.queue.taken--
	}
}

// awaitDemand keeps a message on its last chance from being fetched ahead. A
// consumer that dies backs out all that it was sent, and only a message that it
// asked for should pay.
func (st *stream) awaitDemand() {
	st.withdraw()
	st.toldOnDemand = true
	st.session.peer.Send(&wire.OnDemand{Request: st.request}, 0)
}
