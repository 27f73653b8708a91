package engine

import (
	"container/list"
	"encoding/binary"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// Limits on one session.
const (
	// MaxUnsettled bounds held messages and uncommitted puts together, and so
	// the size of a transaction.
	MaxUnsettled = 50_000
	// MaxOpen bounds each of streams, transactions and failed pipelines.
	MaxOpen = 4096
)

// A Peer is the far end of a session.
type Peer interface {
	// Send delivers f, in order, once the commit at after is synced. It does not
	// block, and does not keep f.
	Send(f wire.Frame, after store.Index)
	// Congested asks for no more deliveries until Session.Drained.
	Congested() bool
}

// A Session is one connection's dealings with the engine.
type Session struct {
	e       *Engine
	peer    Peer
	caller  Caller
	member  *list.Element // nil once closed
	written store.Index   // the last commit that it made
	routes  map[string]route

	// A client's.
	streams   map[uint64]*stream
	txs       map[uint64]*transaction
	broken    map[uint64]bool // pipelines that have had a refusal
	unsettled int
	stored    wire.Stored
	delivery  wire.Delivery

	// A chanmgr's.
	channel *config.Channel
	link    link
}

// Connect starts a client's session.
func (e *Engine) Connect(caller Caller, peer Peer) (*Session, error) {
	if e.quiescing {
		return nil, errQuiescing
	}
	s := &Session{
		e: e, peer: peer, caller: caller, routes: map[string]route{},
		streams: map[uint64]*stream{}, txs: map[uint64]*transaction{}, broken: map[uint64]bool{},
	}
	s.member = e.sessions.PushBack(s)
	return s, nil
}

// Handle carries out one frame. After an error, which has been sent to the peer,
// the session is closed.
func (s *Session) Handle(f wire.Frame) (err error) {
	switch {
	case s.member == nil:
		return wire.Errorf(wire.ConnectionBroken, "the session has ended")
	case s.channel != nil:
		err = s.handleChannel(f)
	default:
		err = s.handleClient(f)
	}
	if err != nil {
		s.fail(err)
	}
	return err
}

func (s *Session) handleClient(f wire.Frame) error {
	switch f := f.(type) {
	case *wire.Put:
		return s.put(f)
	case *wire.Receive:
		return s.receive(f)
	case *wire.Credit:
		return s.credit(f)
	case *wire.Settle:
		return s.settle(f)
	case *wire.Close:
		s.closeStream(f.Stream, f.Seen)
		delete(s.broken, f.Stream)
		s.done(f.Request, nil)
	case *wire.End:
		s.endTx(f.Tx, f.Commit)
		s.done(f.Request, nil)
	case *wire.Flush:
		s.done(f.Request, nil)
	case *wire.Browse:
		s.done(f.Request, s.browse(f))
	default:
		return wire.Unexpected(f)
	}
	return nil
}

func (s *Session) commit() { s.written = max(s.written, s.e.commit()) }

// done answers a request once all that the session has done is synced.
func (s *Session) done(request uint64, err error) {
	s.commit()
	s.peer.Send(wire.Outcome(request, err), s.written)
}

func (s *Session) fail(cause error) {
	s.Close()
	s.done(0, cause)
}

// Close backs out whatever the session has not finished.
func (s *Session) Close() {
	if s.member == nil {
		return
	}
	s.e.sessions.Remove(s.member)
	s.member = nil
	for _, st := range s.sortedStreams() {
		st.ended = true // nobody is there to be told
		s.closeStream(st.request, st.delivered)
	}
	for _, tx := range inOrder(s.txs) {
		s.endTx(tx.id, false)
	}
	if s.link != nil {
		s.link.detach()
	}
	s.commit()
}

func (s *Session) put(f *wire.Put) error {
	err := s.store(f)
	if err == nil {
		s.stored = wire.Stored{Request: f.Request, ID: f.Message.ID}
		after := s.e.commit()
		s.written = max(s.written, after)
		s.peer.Send(&s.stored, after)
		return nil
	}
	s.done(f.Request, err)
	if f.Pipeline != 0 {
		s.broken[f.Pipeline] = true
	}
	if len(s.broken) > MaxOpen {
		return errTooManyOpen("failed pipelines")
	}
	return nil
}

func (s *Session) store(f *wire.Put) error {
	e := s.e
	switch {
	case s.broken[f.Pipeline]:
		return wire.Errorf(wire.EarlierFailed, "the message was not stored, because one before it was refused")
	case e.quiescing && s.unsettled == 0:
		return errQuiescing
	case f.Tx != 0 && s.unsettled >= MaxUnsettled:
		return errTooManyUnsettled
	}
	route, err := s.route(f.Address)
	if err != nil {
		return err
	}
	if err := s.stamp(&f.Message, route, f.Persistence); err != nil {
		return err
	}
	var tx *transaction
	if f.Tx != 0 {
		if tx, err = s.transaction(f.Tx); err != nil {
			return err
		}
	}
	p, err := e.stage(route.queue, &f.Message)
	switch {
	case err != nil:
		return err
	case tx == nil:
		e.publish(p)
	default:
		tx.puts = append(tx.puts, p)
		s.unsettled++
	}
	return nil
}

// stamp keeps what a producer may say of a message, and fills in the rest.
func (s *Session) stamp(m *wire.Message, route route, persistence wire.Persistence) error {
	e := s.e
	if persistence > wire.NonPersistent {
		return wire.Errorf(wire.BadMessage, "persistence %d is unknown", persistence)
	}
	*m = wire.Message{
		Body: m.Body, Type: m.Type, Priority: m.Priority, CorrelID: m.CorrelID, ReplyTo: m.ReplyTo, Properties: m.Properties,
		Persistent: persistence == wire.Persistent || persistence == wire.AsQueue && route.persistent,
		PutTime:    e.env.Now().UnixMicro(), User: s.caller.User, Origin: e.catalog.Manager.Name, Destination: route.destination,
	}
	// The id ends with the seq that stage will give, and so with the message's place.
	binary.BigEndian.PutUint64(m.ID[copy(m.ID[:], e.idPrefix[:]):], e.lastSeq+1)
	if m.ReplyTo != "" {
		replyTo, err := config.ParseAddress(m.ReplyTo)
		if err != nil {
			return wire.Errorf(wire.BadName, "reply-to: %v", err)
		}
		if replyTo.Manager == "" {
			m.ReplyTo += "@" + m.Origin
		}
	}
	return m.Check()
}

var errTooManyUnsettled = wire.Errorf(wire.TxTooLarge,
	"this connection has %d messages uncommitted or unacknowledged, which is the limit: commit or acknowledge sooner", MaxUnsettled)

func errTooManyOpen(what string) error {
	return wire.Errorf(wire.TooManyHandles, "this connection has %d %s open, which is the limit: end some", MaxOpen, what)
}

// A transaction is puts and gets that one commit record will hold.
type transaction struct {
	id         uint64
	puts, gets []place
}

func (s *Session) transaction(id uint64) (*transaction, error) {
	if s.txs[id] == nil {
		if len(s.txs) >= MaxOpen {
			return nil, errTooManyOpen("transactions")
		}
		s.txs[id] = &transaction{id: id}
	}
	return s.txs[id], nil
}

func (s *Session) endTx(id uint64, commit bool) {
	tx := s.txs[id]
	if tx == nil {
		return // it did nothing
	}
	delete(s.txs, id)
	s.unsettled -= len(tx.puts) + len(tx.gets)
	for _, p := range tx.puts {
		if commit {
			s.e.publish(p)
		} else {
			s.e.remove(p)
		}
	}
	for _, p := range tx.gets {
		if commit {
			s.e.remove(p)
		} else {
			s.e.giveBack(p, true)
		}
	}
}
