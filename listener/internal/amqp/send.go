package amqp

import (
	"bytes"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/listener/internal/amqp/message"
)

// An outgoing is a message on its way to a consumer. A session sends one at a time.
type outgoing struct {
	consumer *consumer
	delivery wire.Delivery
	arrived  time.Time // only if the message expires
	held     int       // bytes

	id      uint32
	begun   bool   // its first frame has gone
	encoded bool   // at least its start
	unsent  []byte // of what is
	// These are for a long body, which is downloaded a chunk at a time as the client takes it.
	cargo       uint64
	length, at  int
	body        message.Body
	downloading uint64 // the request
}

// hold counts bytes that wait for the client.
func (c *connection) hold(size int) error {
	c.held += size
	if c.held <= maxHeld {
		return nil
	}
	return frame.Errorf(frame.LimitExceeded, "over %d MiB of messages wait for this connection: "+
		"widen its sessions' incoming windows, or use fewer links", maxHeld>>20)
}

// enqueue sends a message as soon as it can, and keeps a copy if that is not at once.
func (s *session) enqueue(k *consumer, d *wire.Delivery) {
	k.deliveries++
	k.credit--
	k.outgoing++
	out := &outgoing{consumer: k, delivery: *d}
	if d.Lifetime > 0 {
		out.arrived = time.Now()
	}
	if len(s.outgoing) == 0 && s.sendAtOnce(out) {
		return
	}
	out.delivery.Message = bytes.Clone(d.Message)
	out.held = len(d.Message)
	s.outgoing = append(s.outgoing, out)
	k.fail(s.c.hold(out.held))
	s.send()
}

// sendAtOnce reports whether it has sent the whole message, which is then not kept.
func (s *session) sendAtOnce(out *outgoing) bool {
	c := s.c
	if s.window == 0 || s.decode(out) != nil || c.message.LongBody > 0 {
		return false
	}
	buffer, _ := c.writer.Begin(wire.SpareBuffer(), &out.delivery, &c.message, c.message.Body)
	defer wire.Recycle(buffer)
	out.encoded = true
	out.unsent = buffer
	if s.sendFrames(out) {
		return true
	}
	out.unsent = bytes.Clone(out.unsent)
	return false
}

func (s *session) decode(out *outgoing) error {
	return s.c.decoder.Decode(out.delivery.Message, &s.c.message)
}

// send goes on with the waiting messages, as far as the client's window allows.
func (s *session) send() {
	for len(s.outgoing) > 0 && s.window > 0 {
		out := s.outgoing[0]
		if len(out.unsent) == 0 && !s.encodeMore(out) {
			return
		}
		if s.sendFrames(out) {
			s.outgoing[0] = nil
			s.outgoing = s.outgoing[1:]
			s.c.held -= out.held
			out.consumer.advance()
		}
	}
}

// encodeMore reports whether it has, or else is waiting for a chunk.
func (s *session) encodeMore(out *outgoing) bool {
	c := s.c
	if !out.encoded && out.cargo == 0 {
		err := s.decode(out)
		if err != nil {
			c.fail(err)
			return false
		}
		if c.message.LongBody == 0 {
			out.encoded = true
			out.unsent, _ = c.writer.Begin(nil, &out.delivery, &c.message, c.message.Body)
			return true
		}
		out.cargo = c.message.Cargo
		out.length = c.message.LongBody
	}
	if out.downloading == 0 {
		out.downloading = c.number()
		request := wire.Download{Request: out.downloading, Cargo: out.cargo, Index: uint64(out.at / wire.ChunkSize)}
		c.ask(&request, func(refusal error) { s.downloaded(out, refusal) })
	}
	return false
}

func (s *session) downloaded(out *outgoing, refusal error) {
	c := s.c
	out.downloading = 0
	if refusal != nil {
		s.abort(out, refusal)
		return
	}
	piece := c.chunk[:min(len(c.chunk), out.length-out.at)] // attachments may follow
	out.at += len(piece)
	if out.encoded {
		out.unsent = out.body.Append(nil, piece)
	} else {
		_ = s.decode(out) // as it was before
		out.encoded = true
		out.unsent, out.body = c.writer.Begin(nil, &out.delivery, &c.message, piece)
	}
	s.send()
}

// abort is for a message whose body cannot be had. A browser's has probably just been taken by someone else.
func (s *session) abort(out *outgoing, cause error) {
	k := out.consumer
	if k.stream != nil || endsConnection(cause) {
		k.fail(cause)
		return
	}
	out.encoded = true
	out.length = -1
	out.unsent = []byte{0}
	s.send()
}

// sendFrames reports whether it has sent the message's last.
func (s *session) sendFrames(out *outgoing) (finished bool) {
	k := out.consumer
	if !out.begun {
		s.begin(out)
	}
	t := frame.Transfer{
		Handle: k.handle, ID: out.id, Settled: k.presettles, More: out.at < out.length, Aborted: out.length < 0,
	}
	for len(out.unsent) > 0 && s.window > 0 {
		out.unsent = s.c.out.writeTransfer(s.channel, t, out.unsent)
		s.window--
		s.nextOutgoing++
	}
	if len(out.unsent) > 0 || t.More {
		return false
	}
	k.outgoing--
	if k.stream != nil {
		k.stream.sent(out)
	}
	return true
}

func (s *session) begin(out *outgoing) {
	out.begun = true
	out.id = s.nextDelivery
	s.nextDelivery++
}

// sent takes a message whose last frame has gone. Only now may the client settle it.
func (st *stream) sent(out *outgoing) {
	d := &out.delivery
	st.lastSent = d.Tag
	st.passed += uint32(len(d.Message))
	if st.presettles {
		st.c.host.Send(&wire.Settle{Stream: st.request, Tag: d.Tag})
		return
	}
	held := unsettled{stream: st, tag: d.Tag}
	if d.Lifetime > 0 {
		held.expires = out.arrived.Add(d.Lifetime)
	}
	st.unsettled++
	st.session.unsettled[out.id] = held
}

// forget drops the messages of a consumer that has given them back.
func (s *session) forget(k *consumer) {
	s.outgoing = slices.DeleteFunc(s.outgoing, func(out *outgoing) bool {
		if out.consumer == k {
			s.c.held -= out.held
			delete(s.c.asked, out.downloading)
		}
		return out.consumer == k
	})
	for id, held := range s.unsettled {
		if held.stream.consumer == k {
			delete(s.unsettled, id)
			s.recalled = s.nextDelivery
		}
	}
}
