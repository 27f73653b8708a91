package amqp

import (
	"cmp"
	"math"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

var (
	errReceives = frame.Errorf(frame.IllegalState, "a message was sent on a link that receives: attach one that sends")
	errEnded    = frame.Errorf(frame.IllegalState, "some of its work was on a link that had ended: attach another")
)

// A session has links, and numbers their frames and deliveries. Barge uses the client's own
// channel for it, and the client's own handles.
type session struct {
	c       *connection
	channel uint16
	links   map[uint32]*link
	// ended says that Barge has sent its end, and is discarding frames until the client's.
	ended bool
	// transacted says that it has had a link to a coordinator.
	transacted bool

	nextIncoming, nextOutgoing uint32 // frames
	window                     uint32 // how many more the client will take

	nextDelivery uint32
	outgoing     []*outgoing // in the order that they will be sent
	unsettled    map[uint32]unsettled
	// recalled is what nextDelivery was when a link's end last gave back its unsettled deliveries.
	recalled uint32
}

func (c *connection) begin(f *frame.Frame) error {
	b, err := frame.ReadBegin(&f.Fields)
	if err != nil {
		return err
	}
	if c.sessions[f.Channel] != nil {
		return frame.Errorf(frame.IllegalState, "channel %d has a session already: use another", f.Channel)
	}
	err = c.admit(len(c.sessions), c.allowed.open, "sessions")
	if len(c.sessions) >= 2*c.allowed.open { // it is not ending those that it is refused
		return err
	}
	s := &session{
		c: c, channel: f.Channel, links: map[uint32]*link{}, unsettled: map[uint32]unsettled{},
		nextIncoming: b.NextOutgoingID, window: b.IncomingWindow,
	}
	c.sessions[f.Channel] = s
	s.write(frame.Begin{Channel: f.Channel, HandleMax: math.MaxUint32})
	s.fail(err)
	return nil
}

func (s *session) write(p frame.Performative) { s.c.write(s.channel, p) }

// carryOut returns only an error that ends the connection.
func (s *session) carryOut(f *frame.Frame) error {
	if f.Fields.Of == codec.End {
		return s.end()
	}
	if s.ended {
		s.discard(&f.Fields)
		return nil
	}
	var err error
	switch f.Fields.Of {
	case codec.Attach:
		err = s.attach(&f.Fields)
	case codec.Detach:
		err = s.detach(&f.Fields)
	case codec.Flow:
		err = s.flow(&f.Fields)
	case codec.Transfer:
		err = s.transfer(f)
	case codec.Disposition:
		err = s.disposition(&f.Fields)
	}
	if endsConnection(err) {
		return err
	}
	s.fail(err)
	return nil
}

// discard is for a frame that the client sent before it saw Barge's end.
func (s *session) discard(fields *codec.Fields) {
	switch fields.Of {
	case codec.Transfer:
		t, _ := frame.ReadTransfer(fields) // whose error would end what has ended
		s.c.transactions[t.Tx].doom(errEnded)
	case codec.Disposition:
		d, _ := frame.ReadDisposition(fields)
		s.c.transactions[d.State.Tx].doom(errEnded)
	}
}

// fail ends the session, unless there is no cause.
func (s *session) fail(cause error) {
	if cause != nil {
		s.releaseLinks(false)
		s.writeEnd(cause)
	}
}

// end answers the client's once all that it did has been answered and synced.
func (s *session) end() error {
	s.releaseLinks(false)
	err := s.c.catchUp()
	if err != nil {
		return err
	}
	s.writeEnd(nil)
	delete(s.c.sessions, s.channel)
	return nil
}

func (s *session) writeEnd(cause error) {
	if s.ended {
		return
	}
	s.ended = true
	s.c.links -= len(s.links)
	s.links = nil
	s.write(frame.End{Err: cause})
}

func (s *session) releaseLinks(died bool) {
	s.window = 0 // so that none sends while another is released
	// Consumers go first, since they ask what their transactions hold.
	for _, l := range s.links {
		if l.consumer != nil {
			l.release(died)
		}
	}
	for _, l := range s.links {
		l.release(died)
	}
}

// linkAt returns nil, and no error, for one that Barge has detached.
func (s *session) linkAt(handle uint32) (*link, error) {
	l := s.links[handle]
	if l == nil {
		return nil, frame.Errorf(frame.UnattachedHandle, "no link has handle %d: attach one first", handle)
	}
	if l.released {
		return nil, nil
	}
	return l, nil
}

func (s *session) flow(fields *codec.Fields) error {
	f, err := frame.ReadFlow(fields)
	if err != nil {
		return err
	}
	s.window = remaining(f.IncomingWindow, f.NextIncomingID, s.nextOutgoing)
	var l *link
	if f.OfLink {
		l, err = s.linkAt(f.Handle)
	}
	switch {
	case l != nil && l.consumer != nil:
		l.consumer.flow(f)
	case l != nil:
		l.producer.flow(f)
	case f.Echo && !f.OfLink:
		s.writeFlow(frame.Flow{})
	}
	s.send()
	return err
}

// remaining returns what is left of a grant that was made at one count, now that the count is another.
// Counts wrap around.
func remaining(grant, then, now uint32) uint32 { return grant - min(grant, now-then) }

func (s *session) writeFlow(f frame.Flow) {
	f.NextIncomingID = s.nextIncoming
	f.NextOutgoingID = s.nextOutgoing
	s.write(f)
}

func (s *session) transfer(f *frame.Frame) error {
	s.nextIncoming++
	t, err := frame.ReadTransfer(&f.Fields)
	var l *link
	if err == nil {
		l, err = s.linkAt(t.Handle)
	}
	if l == nil {
		s.c.transactions[t.Tx].doom(cmp.Or(err, errEnded))
		return err
	}
	refusal := errReceives
	if l.producer != nil {
		refusal = l.producer.transfer(t, f.Payload)
	}
	if refusal != nil {
		s.c.transactions[t.Tx].doom(refusal)
		l.fail(refusal)
	}
	return nil
}
