package gateway

import (
	"context"
	"io"
	"math"
	"time"

	"github.com/bargemq/barge/internal/chunks"
	"github.com/bargemq/barge/ipc/wire"
)

// deafAfter is how often a session that has a turn of the budget looks whether its client is reading.
const deafAfter = 50 * time.Millisecond

// ErrBodyTooLong refuses a body of over wire.MaxBody.
var ErrBodyTooLong = wire.Errorf(wire.TooLong,
	"the body is over %d MiB, which is the most that any queue takes: send it in parts", wire.MaxBody>>20)

// Put is [Session.Do] for a message, whose body it reads within the budget. The length is negative
// if it is not known. Once the body's first piece has come, address says where the put goes,
// where its replies do, and in which transaction.
func (s *Session) Put(receipt string, put *wire.Put, body io.Reader, length int, address func(*Request) error) error {
	s.body.Begin(body, length)
	defer s.body.Release()
	piece, last, err := s.firstPiece()
	if err != nil {
		return err
	}
	if err := s.beginPut(receipt, put, address); err != nil {
		return err
	}
	if last {
		put.Message.Body = piece
	} else if err := s.upload(put, piece, length); err != nil {
		return err
	}
	err = s.queuePut(put)
	put.Message.Body = nil
	if len(piece) >= wire.OwnBuffer {
		s.awaitWritten()
	}
	return err
}

func (s *Session) firstPiece() (piece []byte, last bool, err error) {
	piece, last, err = s.body.Next()
	s.passTurnIfDeafSoon()
	return piece, last, err
}

func (s *Session) beginPut(receipt string, put *wire.Put, address func(*Request) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return errClosing
	}
	s.request.receipt = receipt
	if err := address(&s.request); err != nil {
		return err
	}
	put.Request = s.request.number()
	return nil
}

// upload passes on a long body as it comes, starting with the piece that has been read.
func (s *Session) upload(put *wire.Put, first []byte, length int) error {
	m := &put.Message
	m.Cargo = put.Request
	cargo := chunks.Uploader{Frame: wire.Upload{Request: put.Request, Address: put.Address}, Send: s.sendChunk}
	return s.body.eachPiece(first, false, func(piece []byte, last bool) error {
		s.passTurnIfDeafSoon()
		m.LongBody += len(piece)
		if m.LongBody > wire.MaxBody {
			return ErrBodyTooLong
		}
		cargo.Frame.Length = m.Length()
		if last {
			return cargo.Finish(piece)
		}
		cargo.Frame.Length += max(length-m.LongBody, 1) // at least so much is to come
		if _, err := cargo.Write(piece); err != nil {
			return err
		}
		s.awaitWritten()
		s.body.Release()
		_ = s.writer.AwaitRoom(context.Background()) // which ends with the session
		return nil
	})
}

func (s *Session) sendChunk(f *wire.Upload) error {
	s.writer.Send(f)
	return nil
}

func (s *Session) queuePut(put *wire.Put) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.await(func() bool { return s.mayPut(put) }); err != nil {
		return err
	}
	s.sendPut(put)
	s.request.step = 0
	return nil
}

// awaitWritten comes before a piece is released, so that the budget covers the writer's copy too.
func (s *Session) awaitWritten() {
	_ = s.writer.AwaitWritten(context.Background()) // which ends with the session
}

// passTurnIfDeafSoon keeps others from waiting for the turn of a client that does not read.
// Such a client blocks relay, and so qmgr, and so whatever this session has to send there.
func (s *Session) passTurnIfDeafSoon() {
	if !s.body.hasTurn() {
		return
	}
	if s.deafness == nil { // it starts stopped, since its function reads this field
		s.deafness = time.AfterFunc(math.MaxInt64, s.passTurnIfDeaf)
	}
	s.deafness.Reset(deafAfter)
}

func (s *Session) passTurnIfDeaf() {
	if !s.writing.TryLock() {
		s.body.passTurn()
		return
	}
	s.writing.Unlock()
	if s.body.hasTurn() {
		s.deafness.Reset(deafAfter)
	}
}
