package engine

import (
	"cmp"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

const toTake = wire.ToFetch | wire.ToFetchAlone

// A handle is a client's OpenQueue.
type handle struct {
	session *clientSession
	request uint64
	name    string // of the queue, as the client gave it
	access  wire.Access
	queue   *queue // nil if it is at another manager
	made    bool   // it made the queue

	credit    int64         // for notices
	announced uint64        // the seq of the last
	returned  []index.Place // messages that were announced, taken and given back
}

func (h *handle) reads() bool { return h.access != wire.ToDeliver }

// privileges returns those that some access needs.
func privileges(access wire.Access) (needed []config.Privilege) {
	if access&wire.ToDeliver != 0 {
		needed = append(needed, config.Deliver)
	}
	if access&toTake != 0 {
		needed = append(needed, config.Fetch)
	}
	if access&wire.ToBrowse != 0 {
		needed = append(needed, config.Browse)
	}
	return needed
}

func (s *clientSession) openQueue(f *wire.OpenQueue) error {
	if s.handles[f.Request] != nil || s.streams[f.Request] != nil {
		return wire.Errorf(wire.ProtocolError, "stream %d is open already", f.Request)
	}
	h := &handle{session: s, request: f.Request, name: f.Queue, access: f.Access}
	if err := h.open(f); err != nil {
		s.done(f.Request, err)
		return nil
	}
	s.handles[f.Request] = h
	granted := wire.Handle{Request: f.Request, Queue: h.name}
	if q := h.queue; q != nil {
		if h.takes() {
			q.consumerComing()
		}
		if q.handles = append(q.handles, h); h.access&wire.ToFetchAlone != 0 {
			q.exclusive = h
		}
		granted.Temporary = q.creator == h || q.isTemporarySubscription()
		granted.Notices = h.notices()
	}
	s.commit()
	s.peer.Send(&granted, s.written)
	return nil
}

func (h *handle) open(f *wire.OpenQueue) (err error) {
	s := h.session
	switch {
	case s.e.quiescing:
		return errQuiescing
	case len(s.handles) >= MaxOpen:
		return errTooManyOpen("handles")
	case f.Access == 0 || f.Access&^wire.AnyAccess != 0:
		return wire.Errorf(wire.BadOption, "say what the handle is for: to deliver, fetch, fetch exclusively or browse")
	}
	if pattern, found := topic.In(f.Queue); found && f.Access != wire.ToDeliver && !f.ForReplies {
		err = h.subscribe(f, pattern)
	} else if _, found := topic.SubscriptionIn(f.Queue); !found {
		h.made, err = h.makeDynamic(f)
	}
	if h.made || err != nil {
		return err
	}
	if h.queue, err = h.resolve(); err != nil || h.access&toTake == 0 {
		return err
	}
	q := h.queue
	switch alone := h.access&wire.ToFetchAlone != 0; {
	case alone && (q.kernel != nil || q.Def.Usage == config.Transmission):
		return wire.Errorf(wire.WrongQueueType, "queue %s cannot be opened exclusively, since the kernel or a channel has it too: open it to fetch", q.Def.Name)
	case q.exclusive != nil:
		return q.errExclusive()
	case alone && q.fetchedFrom(s):
		return wire.Errorf(wire.InUse, "queue %s cannot be opened exclusively while others are fetching from it: try again when they have finished", q.Def.Name)
	case q.Def.OneConsumer && slices.ContainsFunc(q.handles, (*handle).takes):
		return q.errOneConsumer()
	}
	return q.admitConsumer(s)
}

// resolve authorises the handle and finds its queue. An inhibit is left for the put or get to meet.
func (h *handle) resolve() (q *queue, err error) {
	for _, privilege := range privileges(h.access) {
		if privilege != config.Deliver {
			q, err = h.session.source(h.name, privilege, wire.Selection{})
		} else if r, refusal := h.session.route(h.name); r.destination == "" && r.spread == nil {
			q, err = r.queue, refusal
		} else {
			err = refusal
		}
		if reason := wire.ReasonOf(err); err != nil && reason != wire.PutInhibited && reason != wire.GetInhibited {
			return nil, err
		}
	}
	return q, nil
}

func (q *queue) errExclusive() error {
	return wire.Errorf(wire.InUse, "a program has queue %s open exclusively: try again when it has finished", q.Def.Name)
}

// fetchedFrom reports whether q has a handle to fetch, or a stream that is not s's.
func (q *queue) fetchedFrom(s *clientSession) bool {
	for at := q.streams.Front(); at != nil; at = at.Next() {
		if st := at.Value.(*stream); st.session != s && st.consumes() {
			return true
		}
	}
	return slices.ContainsFunc(q.handles, (*handle).takes)
}

func (s *clientSession) closeHandle(request uint64, disposal wire.Disposal) error {
	h := s.handles[request]
	switch {
	case h == nil:
		return nil
	case disposal == wire.Keep || h.queue != nil && h.queue.creator == h && disposal == wire.PurgeAndDelete:
		h.release()
		return nil
	}
	if err := h.mayDelete(disposal); err != nil {
		return err
	}
	q := h.queue
	if h.release(); !q.deleted {
		s.e.deleteDynamic(q)
	}
	return nil
}

func (h *handle) release() {
	delete(h.session.handles, h.request)
	e, q := h.session.e, h.queue
	if q == nil {
		return
	}
	q.handles = slices.DeleteFunc(q.handles, func(other *handle) bool { return other == h })
	if h.takes() {
		q.consumerLeft()
	}
	if q.exclusive == h {
		q.exclusive = nil
	}
	if q.creator == h || len(q.handles) == 0 && q.isTemporarySubscription() {
		e.deleteDynamic(q)
	} else if len(q.handles) == 0 && q.Def.PurgeOnClose {
		e.queues.PurgeOnClose(q.Live)
	}
}

// end takes the handle away, and tells the client why.
func (h *handle) end(cause error) {
	if h.session.handles[h.request] == h {
		h.session.peer.Send(wire.Outcome(h.request, cause), 0)
		h.release()
	}
}

func (h *handle) recheck() {
	if h.queue != nil && h.queue.creator == h {
		return
	}
	if q, err := h.resolve(); err != nil || q != h.queue {
		h.end(cmp.Or(err, wire.Errorf(wire.Replaced, "queue %s has been redefined: open it again", h.name)))
	}
}

func (h *handle) notices() bool { return h.reads() && h.queue.Def.DeliveryMode == config.Notice }

// announce tells q's handles of the messages that they have yet to hear of, in
// order of arrival. A handle that falls behind costs only its place in that order.
func (e *Engine) announce(q *queue) {
	for _, h := range q.handles {
		for h.credit > 0 && h.notices() && !h.session.peer.Congested() {
			p, m, found := h.nextNotice()
			if !found {
				break
			}
			content, ok := e.queues.Content(&m)
			if !ok {
				return
			}
			description := e.queues.Peek(content)
			description.LongBody, description.Body, description.Cargo = description.BodyLength(), nil, 0
			e.encoded = e.codec.Append(e.encoded[:0], description)
			h.session.send(wire.Delivery{
				Request: h.request, Message: e.encoded, Lifetime: e.queues.Lifetime(p),
				Backouts: m.Backouts, Redelivered: e.queues.Redelivered(q.Live, p, &m),
			}, q.FilledBy())
			h.credit, h.announced = h.credit-1, max(h.announced, m.Seq)
		}
	}
}

func (h *handle) nextNotice() (index.Place, index.Entry, bool) {
	for len(h.returned) > 0 {
		p := h.returned[0]
		h.returned = h.returned[1:]
		if m := h.session.e.state.Entry(p); m != nil {
			return p, *m, true
		}
	}
	return h.queue.arrivalAfter(h.announced)
}

// GivenBack keeps a message that was given back from being stranded.
func (q *queue) GivenBack(p index.Place) {
	for _, h := range q.handles {
		if p.Seq <= h.announced && p.Priority != index.DelayedLane && !slices.Contains(h.returned, p) {
			h.returned = append(h.returned, p)
		}
	}
}

// arrivalAfter passes over uncommitted messages, which take a later seq when they commit.
func (q *queue) arrivalAfter(seq uint64) (p index.Place, first index.Entry, found bool) {
	for i := range q.Lanes {
		for m := range q.Lanes[i].From(seq + 1) {
			if m.State == index.Uncommitted {
				continue
			}
			if !found || m.Seq < first.Seq {
				p = q.Place(uint8(i), m.Seq)
				first, found = m, true
			}
			break
		}
	}
	return p, first, found
}
