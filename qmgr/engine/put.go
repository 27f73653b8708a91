package engine

import (
	"encoding/binary"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

func (s *Session) put(f *wire.Put) error {
	err := s.store(f)
	if err == nil {
		s.stored = wire.Stored{Request: f.Request, ID: f.Message.ID}
		after := s.e.commit()
		s.written = max(s.written, after)
		s.peer.Send(&s.stored, after)
		return nil
	}
	if f.Wait > 0 && mustWait(err) && wire.ReasonOf(err) != wire.PutInhibited {
		return ErrNoRoomYet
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
	if err == nil && route.queue.def.Forwards(f.Message.Type) {
		route, err = e.shortcut(route.queue, len(f.Message.Body))
	}
	if err != nil {
		return err
	}
	if err := s.stamp(&f.Message, route, f.Persistence, f.Lifetime); err != nil {
		return err
	}
	if q := route.queue; q.kernel != nil && f.Tx == 0 && !f.Message.Persistent {
		if sent, err := e.sendDirect(q, &f.Message); sent || err != nil {
			return err
		}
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
func (s *Session) stamp(m *wire.Message, route route, persistence wire.Persistence, lifetime time.Duration) error {
	e := s.e
	if lifetime < 0 {
		return wire.Errorf(wire.BadMessage, "an expiry of %s is not valid: use a positive time, or 0 for none", lifetime)
	}
	if persistence > wire.NonPersistent {
		return wire.Errorf(wire.BadMessage, "persistence %d is unknown", persistence)
	}
	*m = wire.Message{
		Body: m.Body, Type: m.Type, Priority: m.Priority, CorrelID: m.CorrelID, ReplyTo: m.ReplyTo, Properties: m.Properties,
		Persistent: persistence == wire.Persistent || persistence == wire.AsQueue && route.persistent,
		User:       s.caller.User, Destination: route.destination,
	}
	if e.originate(m); lifetime > 0 {
		m.Expiry = m.PutTime + lifetime.Microseconds()
	}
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

// originate marks a message as starting here and now. Its id ends with the seq
// that stage will give, and so with its place.
func (e *Engine) originate(m *wire.Message) {
	m.PutTime, m.Origin = e.env.Now().UnixMicro(), e.catalog.Manager.Name
	binary.BigEndian.PutUint64(m.ID[copy(m.ID[:], e.idPrefix[:]):], e.lastSeq+1)
}
