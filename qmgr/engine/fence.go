package engine

import (
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A replicated manager's engine may have been replaced without knowing it. It can then commit nothing,
// but it could still answer from what it has: that a put was not stored, or that a queue is empty.
// So a request that only reads is answered behind a new commit, which shows that the engine still led.

// A fence is a Peer that sends nothing ahead of a commit.
type fence struct {
	Peer
	commit store.Index
}

func (f *fence) Send(frame wire.Frame, after store.Index) { f.Peer.Send(frame, max(after, f.commit)) }

// reads reports whether the answer to f may be acted on, and yet wait for no commit of its own.
func reads(f wire.Frame) bool {
	switch f := f.(type) {
	case *wire.Recall, *wire.Attach, *wire.Browse, *wire.OpenQueue:
		return true
	case *wire.Receive:
		return f.NoWait
	case *wire.Credit:
		return f.Drain
	}
	return false
}

func (s *Session) proveLead() {
	s.fence.commit = s.e.log.Commit(nil)
	s.e.queues.Written = s.fence.commit
}
