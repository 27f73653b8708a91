package stomp

import (
	"context"
	"io"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

// keptBody is the most memory that a connection keeps between bodies.
const keptBody = 2 * wire.ChunkSize

func (s *session) send(f *frame) error {
	put := &s.put
	if err := describe(put, f); err != nil {
		return err
	}
	var ended bool
	var err error
	if s.body, ended, err = s.parser.body(s.body[:0], wire.LongBodyAt+1); err != nil {
		return err
	}
	if err := s.address(put, f); err != nil {
		return err
	}
	if ended {
		put.Message.Body = s.body
	} else if err := s.upload(put); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A put that takes effect at once must not overtake a COMMIT.
	if err := s.await(func() bool { return put.Tx != 0 || s.commits == 0 }); err != nil {
		return err
	}
	s.sendPut(put)
	if put.Message.Body = nil; cap(s.body) > keptBody {
		s.body = nil
	}
	return nil
}

// address says where a put goes, where its replies do, and in which transaction.
func (s *session) address(put *wire.Put, f *frame) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return io.EOF
	}
	if destination := f.get("destination"); s.temporaries[destination] != nil {
		put.Address = s.temporaries[destination].queue
	} else if isTemporary(destination) {
		return wire.Errorf(wire.UnknownObject, "this connection has no %.64q: answer a request at the reply-to that came with it", destination)
	} else if put.Address, err = addressOf(destination); err != nil {
		return err
	}
	tx, err := s.transactionOf(f)
	if err != nil {
		return err
	} else if tx != nil {
		put.Tx, tx.used = tx.id, true
	}
	put.Request = s.stepOf(f)
	if replyTo := f.get("reply-to"); isTemporary(replyTo) {
		put.Message.ReplyTo, err = s.replyQueue(replyTo, put)
	} else if replyTo != "" {
		put.Message.ReplyTo, err = addressOf(replyTo)
	}
	return err
}

// upload passes on a long body as it comes, starting with the part that has been read.
func (s *session) upload(put *wire.Put) (err error) {
	m := &put.Message
	for ended := false; ; {
		unsent := s.body
		for len(unsent) >= wire.ChunkSize || ended && len(unsent) > 0 {
			chunk := unsent[:min(len(unsent), wire.ChunkSize)]
			if unsent, m.LongBody = unsent[len(chunk):], m.LongBody+len(chunk); m.LongBody > wire.MaxBody {
				return errBodyTooLong
			}
			s.writer.Send(&wire.Upload{Request: put.Request, Address: put.Address, Length: m.Length() + max(s.parser.left, 0), Data: chunk})
		}
		if m.Cargo = put.Request; ended {
			return nil
		}
		_ = s.writer.AwaitRoom(context.Background()) // which ends with the session
		if s.body, ended, err = s.parser.body(append(s.body[:0], unsent...), wire.ChunkSize); err != nil {
			return err
		}
	}
}

// A temporary is a queue for replies, which the client knows by a name of its own.
type temporary struct {
	handle uint64
	queue  string
}

func isTemporary(destination string) bool { return strings.HasPrefix(destination, temporaryPrefix) }

// replyQueue makes a temporary queue at its first use. The right to do so comes
// with the right to send the request, so it cannot be made at SUBSCRIBE.
func (s *session) replyQueue(name string, request *wire.Put) (string, error) {
	if t := s.temporaries[name]; t != nil {
		return t.queue, nil
	} else if len(name) > maxLabel {
		return "", malformed("the name of the temporary queue is over %d bytes: use a shorter one", maxLabel)
	}
	name = strings.Clone(name)
	t := &temporary{handle: request.Request}
	s.opening = t
	s.writer.Send(&wire.OpenQueue{Request: t.handle, Queue: request.Address, Access: wire.ToFetch, ForReplies: true})
	if err := s.await(func() bool { return t.queue != "" }); err != nil {
		return "", err
	}
	s.temporaries[name] = t
	// ActiveMQ's users have subscribed already, and RabbitMQ's expect not to have to.
	subscribed := false
	for _, sub := range s.subscriptions {
		if sub.destination == name {
			s.start(sub, t.queue, s.newNumber())
			subscribed = true
		}
	}
	if !subscribed {
		sub := &subscription{id: name, destination: name, mode: auto, prefetch: usualPrefetch, implied: true}
		if err := s.enrol(sub); err != nil {
			return "", err
		}
		s.start(sub, t.queue, s.newNumber())
	}
	return t.queue, nil
}
