package stomp

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// deafAfter is how often a session that holds a turn of the budget looks whether its client is reading.
const deafAfter = 50 * time.Millisecond

func (s *session) send(f *frame) error {
	put := &s.put
	if err := describe(put, f); err != nil {
		return err
	}
	s.body.Begin(s.parser, s.parser.left)
	defer s.body.Release()
	piece, last, err := s.nextPiece()
	if err != nil {
		return err
	}
	if err := s.address(put, f); err != nil {
		return err
	}
	if last {
		put.Message.Body = piece
	} else if err := s.upload(put, piece); err != nil {
		return err
	}
	err = s.queuePut(put)
	put.Message.Body = nil
	if len(piece) >= wire.OwnBuffer {
		s.awaitWritten()
	}
	return err
}

func (s *session) queuePut(put *wire.Put) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A put that takes effect at once must not overtake a COMMIT.
	if err := s.await(func() bool { return put.Tx != 0 || s.commits == 0 }); err != nil {
		return err
	}
	s.sendPut(put)
	return nil
}

// awaitWritten comes before a piece is released, so that the budget covers the writer's copy too.
func (s *session) awaitWritten() {
	_ = s.writer.AwaitWritten(context.Background()) // which ends with the session
}

func (s *session) nextPiece() (piece []byte, last bool, err error) {
	piece, last, err = s.body.Next()
	if s.body.HasTurn() {
		s.passTurnIfDeafSoon()
	}
	return piece, last, err
}

// passTurnIfDeafSoon keeps others from waiting for a client that does not read. Such a
// client holds up relay, and so qmgr, and so whatever this session has to send there.
func (s *session) passTurnIfDeafSoon() {
	if s.deafness != nil {
		s.deafness.Reset(deafAfter)
		return
	}
	s.deafness = time.AfterFunc(math.MaxInt64, func() {
		if !s.turn.TryLock() {
			s.body.PassTurn()
			return
		}
		s.turn.Unlock()
		if s.body.HasTurn() {
			s.deafness.Reset(deafAfter)
		}
	})
	s.deafness.Reset(deafAfter)
}

// address says where a put goes, where its replies do, and in which transaction.
func (s *session) address(put *wire.Put, f *frame) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return errClosing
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

// upload passes on a long body as it comes, starting with the piece that has been read.
func (s *session) upload(put *wire.Put, piece []byte) (err error) {
	m := &put.Message
	m.Cargo = put.Request
	for last := false; ; {
		m.LongBody += len(piece)
		if m.LongBody > wire.MaxBody {
			return errBodyTooLong
		}
		length := m.Length() + max(s.parser.left, 0)
		if !last {
			length++ // the byte that showed this
		}
		for chunk := range slices.Chunk(piece, wire.ChunkSize) {
			s.writer.Send(&wire.Upload{Request: put.Request, Address: put.Address, Length: length, Data: chunk})
		}
		if last {
			return nil
		}
		s.awaitWritten()
		s.body.Release()
		_ = s.writer.AwaitRoom(context.Background()) // which ends with the session
		piece, last, err = s.nextPiece()
		if err != nil {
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
