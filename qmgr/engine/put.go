package engine

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/keys"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

func (s *clientSession) put(f *wire.Put, w *queues.Waiter) error {
	priority, err := s.attempt(f, w)
	return s.conclude(f, w, priority, err)
}

// attempt leaves in s.stored what would confirm the put.
func (s *clientSession) attempt(f *wire.Put, w *queues.Waiter) (priority uint8, err error) {
	// Storing makes another message, since a put that waits is tried again.
	err = s.store(f, &s.message, claimantFor(w, f.Wait))
	s.stored = wire.Stored{Request: f.Request, ID: s.message.ID, Persistent: s.message.Persistent, Unheard: s.unheard}
	s.unheard = false
	priority = s.message.Priority
	s.message = wire.Message{} // which stamp counts on
	return priority, err
}

// conclude takes what came of an attempt.
func (s *clientSession) conclude(f *wire.Put, w *queues.Waiter, priority uint8, err error) error {
	if send, direct := err.(*directSend); direct { //nolint:errorlint // it is never wrapped, and this is a hot path
		return s.sendErrand(f, send)
	}
	return s.answerPut(f, w, priority, err)
}

// answerPut confirms s.stored, unless the put was refused.
func (s *clientSession) answerPut(f *wire.Put, w *queues.Waiter, priority uint8, err error) error {
	if why := s.postpone(w, err, priority, f.Wait); why != nil {
		return why
	}
	if f.Message.Cargo != 0 {
		s.endUpload(f.Message.Cargo)
	}
	if err != nil && errors.Is(err, errDuplicate) {
		s.record(f.Number)
		s.stored.Duplicate = true
		s.written = s.e.queues.Written // since the original may not be synced yet
		s.peer.Send(&s.stored, s.written)
		return nil
	}
	if err == nil {
		s.record(f.Number)
		after := s.e.queues.Commit()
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

// routePut leads a message that a kernel queue would only forward straight on, and a
// reply that has come too late to the dead-letter queue.
func (s *clientSession) routePut(address string, m *queues.Outline) (r *route, late, err error) {
	r, late, err = s.routeEvenIfLate(address)
	if err == nil && late == nil && r.queue.Def.Forward != "" && r.queue.Def.Forwards(m.Mtype) && !m.Attachments {
		onward, err := s.e.shortcut(r.queue, m.BodyLength)
		onward.address = r.address
		return &onward, nil, err
	}
	return r, late, err
}

var errMayHaveGone = wire.Errorf(wire.OutcomeUnknown, "the outcome is unknown: the manager restarted, and keeps no record of non-persistent messages")

func (s *clientSession) store(f *wire.Put, m *wire.Message, by queues.Claimant) error {
	e := s.e
	switch {
	case s.broken[f.Pipeline] && f.Again:
		return errMayHaveGone
	case s.broken[f.Pipeline]:
		return wire.Errorf(wire.EarlierFailed, "the message was not stored, because one before it was refused")
	case e.quiescing && s.unsettled == 0:
		return errQuiescing
	case f.Tx != 0 && s.unsettled >= MaxUnsettled:
		return errTooManyUnsettled
	}
	route, late, err := s.routePut(f.Address, queues.OutlineOf(&f.Message))
	if late != nil && !f.Forgiving {
		return late
	}
	if err == nil {
		err = s.stamp(f, m, route)
	}
	if err != nil {
		return err
	}
	var key keys.Record
	if f.Key != "" {
		key, err = s.admitKey(f, m, route, by)
		if err != nil {
			return err
		}
	}
	if q := route.queue; q.kernel != nil && late == nil && needsNoRecord(f, m) {
		if err := e.tryDirect(q, m); err != nil {
			return err
		}
	}
	var tx *transaction
	if f.Tx != 0 {
		if tx, err = s.transaction(f.Tx); err != nil {
			return err
		}
	}
	by.HadRoom = f.Message.Cargo != 0 && s.takeReserved(f.Message.Cargo, route.queue, m.Length())
	by.AtOnce = by.HadRoom // or it would lose that room
	by.Exchange = tx != nil && int64(m.Length()) < tx.freed
	var p index.Place
	switch {
	case route.spread != nil:
		p, err = s.stageSpread(route.spread, m, by)
	case late == nil:
		p, err = e.queues.Stage(route.queue.Live, m, by)
	default:
		p, err = s.stageLateReply(route.queue, m, late, by)
	}
	keyed := err == nil && f.Key != "" && s.noteKey(p, f.Key)
	switch {
	case err != nil:
		return err
	case tx == nil:
		e.queues.Publish(p)
		if keyed {
			e.rememberKey(key)
		}
	default:
		s.enlist(p, tx)
		if keyed {
			e.openKey(key, tx)
		}
	}
	return nil
}

func (s *clientSession) stageSpread(spread queues.Spread, m *wire.Message, by queues.Claimant) (index.Place, error) {
	p, err := spread.Stage(m, by)
	if _, isFanOut := spread.(*fanOut); err != nil || isFanOut {
		return p, err
	}
	s.unheard = !s.e.topics.Heard
	logged := func(p index.Place) bool { return s.e.state.Entry(p).Persistent }
	if s.fence != nil && m.Persistent && !slices.ContainsFunc(s.e.queues.Staged(p), logged) {
		s.proveLead() // since a later leader may have a subscription that this engine has not heard of
	}
	return p, nil
}

func (s *clientSession) stageLateReply(q *queue, m *wire.Message, late error, by queues.Claimant) (index.Place, error) {
	p, err := s.e.queues.StageDeadLetterOn(q.Live, m, late, by)
	if err != nil {
		err = queues.ErrNotDeadLettered(late, err)
	}
	return p, err
}

// noteKey reports whether the key is used up, which it is not by a publication that nothing has stored.
// It ties that to the last arrival, since the journal is searched only a few events back.
func (s *clientSession) noteKey(p index.Place, key string) (used bool) {
	staged := s.e.queues.Staged(p)
	if len(staged) > 0 {
		p = staged[len(staged)-1]
	}
	s.e.queues.Note(journal.Keyed, p, key)
	return len(staged) > 0
}

// needsNoRecord reports whether nothing more is to be done for a message once the kernel has it.
func needsNoRecord(f *wire.Put, m *wire.Message) bool {
	return f.Tx == 0 && !m.Persistent && f.Lifetime != wire.Lapsed && f.Key == "" && m.Due == 0 && m.Reports == 0 &&
		m.SupersedeKey() == nil
}

// stamp gives m, which is empty, what a producer may say of a message, and fills in the rest.
func (s *clientSession) stamp(f *wire.Put, m *wire.Message, route *route) error {
	cargo, err := s.uploaded(&f.Message)
	memoryOnly := route.queue.Def.MemoryOnly
	switch {
	case err != nil:
		return err
	case f.Lifetime < 0:
		return wire.Errorf(wire.BadMessage, "an expiry of %s is not valid: use a positive time, or 0 for none", f.Lifetime)
	case f.Persistence > wire.NonPersistent:
		return wire.Errorf(wire.BadMessage, "persistence %d is unknown", f.Persistence)
	case f.Persistence == wire.Persistent && memoryOnly && (!f.Forgiving || route.queue.creator == nil):
		return route.queue.ErrMemoryOnly()
	}
	from := &f.Message
	m.Body = from.Body
	m.Type = from.Type
	m.Priority = from.Priority
	m.CorrelID = from.CorrelID
	m.ReplyTo = from.ReplyTo
	m.Properties = from.Properties
	m.LongBody = from.LongBody
	m.Attachments = from.Attachments
	m.Header = from.Header
	m.Reports = from.Reports
	m.Cargo = cargo
	m.Persistent = f.Persistence == wire.Persistent || f.Persistence == wire.AsQueue && route.persistent && !memoryOnly
	m.User = s.caller.User
	m.Destination = route.destination
	if m.Priority == 0 && !f.ExactPriority {
		m.Priority = route.priority
	}
	if f.Again && !m.Persistent && f.Key == "" {
		return errMayHaveGone
	}
	if s.e.originate(m); f.Number != 0 {
		m.ID = s.ticket.IDOf(f.Number)
	}
	if f.Lifetime > 0 {
		m.Expiry = s.e.queues.Now().UnixMicro() + f.Lifetime.Microseconds()
	}
	if m.ReplyTo != "" {
		replyTo, err := config.ParseAddress(m.ReplyTo)
		if err != nil {
			return wire.Errorf(wire.BadName, "reply-to: %v", err)
		}
		if m.InvitesReply = s.owns(replyTo); replyTo.Manager == "" {
			m.ReplyTo += "@" + m.Origin
		}
	}
	if f.Delay != 0 || m.HasLaterFields() {
		if err := s.stampLaterFields(f, m, route); err != nil {
			return err
		}
	}
	return m.Check()
}

func (s *clientSession) stampLaterFields(f *wire.Put, m *wire.Message, route *route) error {
	_, publishes := route.spread.(*publisher)
	switch retain := m.Publication().Retain; {
	case retain && f.Delay != 0:
		return wire.Errorf(wire.BadOption, "a retained message replaces the last at once, so it cannot be delayed: "+
			"publish it when it is due")
	case retain && !publishes:
		return wire.Errorf(wire.BadOption, "only a topic retains a message: publish it, or leave that out")
	case f.Delay < 0 || f.Delay > wire.MaxDelay:
		return wire.Errorf(wire.BadMessage, "a delay of %s is not valid: use from 0 to 10 years", f.Delay)
	case f.Lifetime > wire.Lapsed && f.Lifetime <= f.Delay:
		return wire.Errorf(wire.BadMessage, "the message would expire after %s, and is not due for %s: "+
			"an expiry counts from the put, so make it the longer", f.Lifetime, f.Delay)
	case f.Delay > 0:
		m.Due = s.e.queues.Now().Add(f.Delay).UnixMicro() + 1 // which rounds up
	}
	if !s.admin { // since programs trust the user that the MQI shows them
		m.DropStatedUser()
	}
	if err := m.CheckHeader(); err != nil || m.Reports == 0 {
		return err
	}
	return s.checkReports(m)
}

// originate marks a message as starting here and now. Its id ends with the seq
// that stage will give.
func (e *Engine) originate(m *wire.Message) {
	m.PutTime, m.Origin = e.env.Now().UnixMicro(), e.state.Catalog.Manager.Name
	binary.BigEndian.PutUint64(m.ID[copy(m.ID[:], e.idPrefix[:]):], e.state.LastSeq+1)
}
