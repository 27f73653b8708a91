package engine

import (
	"container/list"
	"errors"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/internal/transfer"
)

// A Peer is the far end of a session.
type Peer interface {
	// Send delivers f, in order, once the commit at after is synced. It does not
	// block, and does not keep f.
	Send(f wire.Frame, after store.Index)
	// Congested asks for no more deliveries until Session.Drained.
	Congested() bool
}

// A Session is one connection's dealings with the engine: who the caller is, and what it may reach.
// Its frames all go to one of client and channel.
type Session struct {
	e          *Engine
	peer       Peer
	fence      *fence // which is peer, in a replicated manager
	caller     Caller
	admin      bool // unlimited
	commanding bool
	orderly    bool          // its end is not that of a program that has died
	member     *list.Element // nil once closed
	written    store.Index   // the last commit that it made
	routes     map[string]*route
	routing    uint64 // the engine's, when routes was last cleared
	producing  map[*queue]bool
	members    int // of the last frame, if that was a bundle

	client  *clientSession
	channel *transfer.Session
}

// Connect starts a client's session.
func (e *Engine) Connect(caller Caller, peer Peer) (*Session, error) {
	s, err := e.admit(caller, peer)
	if err != nil {
		return nil, err
	}
	s.client = newClientSession(s)
	return s, nil
}

func (e *Engine) admit(caller Caller, peer Peer) (*Session, error) {
	if e.quiescing {
		return nil, errQuiescing
	}
	if caller.Lapsed != nil {
		if err := caller.Lapsed(e.state.Catalog); err != nil {
			return nil, err
		}
	}
	s := &Session{e: e, peer: peer, caller: caller, routes: map[string]*route{}}
	if e.env.Lead != nil {
		s.fence = &fence{Peer: peer}
		s.peer = s.fence
	}
	s.assess()
	s.member = e.sessions.PushBack(s)
	return s, nil
}

// ConnectListener starts a session for one of a listener's callers, as the listener's user.
func (e *Engine) ConnectListener(name string, peer Peer) (*Session, error) {
	def, defined := e.state.Catalog.Listeners[name]
	if !defined {
		return nil, wire.Errorf(wire.UnknownObject, "listener %.64q is no longer defined", name)
	}
	return e.Connect(Caller{User: def.User, From: "listener " + name}, peer)
}

// Agree takes the features that a client offers, and returns those that the session will use.
func (s *Session) Agree(offered uint64) uint64 {
	if s.client == nil {
		return 0
	}
	s.client.features = offered & wire.ClientFeatures
	return s.client.features
}

// Ticket makes a client's session a producer, so that it may number its requests.
func (s *Session) Ticket() (wire.Ticket, error) {
	if s.client == nil {
		return wire.Ticket{}, nil
	}
	return s.client.issueTicket()
}

// Drained says that the peer is no longer congested.
func (s *Session) Drained() {
	if s.client != nil {
		s.client.resumeDeliveries()
	}
}

// Blocked returns nil if the session can take another frame. Otherwise too much of its own
// waits for room, and the channel is closed when that has changed.
func (s *Session) Blocked() <-chan struct{} {
	if s.client == nil {
		return nil
	}
	return s.client.whenUnblocked()
}

// ErrNoRoomYet is never returned: a session keeps a put that waits, and answers it later.
//
// Deprecated: see Session.Blocked.
var ErrNoRoomYet = errors.New("no room yet")

// Handle carries out one frame, or keeps it until there is room. After an
// error the session is closed, and the peer has been told why.
func (s *Session) Handle(f wire.Frame) (err error) {
	s.members = 0
	if s.fence != nil && reads(f) {
		s.proveLead()
	}
	switch {
	case s.member == nil:
		return errSessionEnded
	case s.channel != nil:
		err = s.channel.Handle(f)
	default:
		err = s.client.handle(f)
	}
	if err != nil && !errors.Is(err, errSessionEnded) {
		s.fail(err)
	}
	return err
}

// LastRequests returns how many the last frame stood for.
func (s *Session) LastRequests() int { return max(s.members, 1) }

var errSessionEnded = wire.Errorf(wire.ConnectionBroken, "the session has ended")

// Ended reports whether the session has been closed.
func (s *Session) Ended() bool { return s.member == nil }

func (s *Session) commit() { s.written = max(s.written, s.e.queues.Commit()) }

// done answers a request once all that the session has done is synced.
func (s *Session) done(request uint64, err error) {
	s.commit()
	s.peer.Send(wire.Outcome(request, err), s.written)
}

// fail ends the session from this side, which is no fault of the messages that it holds.
func (s *Session) fail(cause error) {
	s.orderly = true
	s.Close()
	s.done(0, cause)
}

// Excuse says that the session's end is not that of a program that has died.
func (s *Session) Excuse() { s.orderly = true }

// Close backs out whatever the session has not finished.
func (s *Session) Close() {
	if s.member == nil {
		return
	}
	s.e.sessions.Remove(s.member)
	s.member = nil
	s.stopProducing()
	if s.client != nil {
		s.client.close()
	}
	if s.channel != nil {
		s.written = max(s.written, s.channel.Close())
	}
	s.commit()
}
