package state

import (
	"math"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// A message's life is Stage, Publish, Take, and then Remove or GiveBack. Only what
// concerns a committed persistent message reaches the log.

// Find returns the message at p and its queue. Either may be nil. The entry is valid until its lane changes.
func (s *State) Find(p index.Place) (*Queue, *index.Entry) {
	q := s.queueByID[p.Queue]
	if q == nil || p.Priority > index.DelayedLane {
		return nil, nil
	}
	return q, q.Lane(p.Priority).Find(p.Seq)
}

// Entry returns the message at p, or nil.
func (s *State) Entry(p index.Place) *index.Entry {
	_, m := s.Find(p)
	return m
}

// Stage gives a message the next seq, and adds it to q uncommitted. Its expiry and the id of its cargo may be 0.
func (s *State) Stage(q *Queue, priority uint8, m index.Entry, expiry int64, cargo uint64) index.Place {
	m.Seq = s.LastSeq + 1
	m.State = index.Uncommitted
	s.insert(q, priority, &m, expiry, cargo)
	return q.Place(priority, m.Seq)
}

// SkipSeq uses up a seq, for a message that needs no entry.
func (s *State) SkipSeq() { s.LastSeq++ }

// Restage moves an uncommitted message to the tail of its lane.
func (s *State) Restage(q *Queue, p index.Place) index.Place {
	lane := q.Lane(p.Priority)
	m, _ := lane.Remove(p.Seq)
	m.Seq = s.LastSeq + 1
	lane.Insert(m)
	s.renumber(p, m.Seq)
	return q.Place(p.Priority, m.Seq)
}

// Publish makes a staged message available, and returns its queue. It returns nil if there is no such message.
func (s *State) Publish(p index.Place) *Queue {
	q, m := s.Find(p)
	if m == nil {
		return nil
	}
	if !m.Persistent {
		q.setState(p.Priority, m, index.AtRest(p.Priority))
		return q
	}
	s.scratch.put = s.putOf(p, *m)
	s.do(&s.scratch.put)
	return q
}

// Take puts m, which is available, in flight. A replay finds it available again.
func (q *Queue) Take(priority uint8, m *index.Entry) { q.setState(priority, m, index.InFlight) }

// GiveBack undoes Take.
func (q *Queue) GiveBack(priority uint8, m *index.Entry) {
	q.setState(priority, m, index.AtRest(priority))
}

// CountBackout counts a delivery that was not acknowledged.
func (s *State) CountBackout(p index.Place) { s.doIf(s.Entry(p).Logged(), &opBackout{p}) }

// Move says that a persistent message's blob has been copied to pos.
func (s *State) Move(p index.Place, pos int64) { s.doIf(s.Entry(p).Logged(), &opMove{p, pos}) }

// Remove deletes the message at p, if there is one, whatever its state.
func (s *State) Remove(p index.Place) {
	o := &s.scratch.remove
	o.Place = p
	if o.apply(s) == nil && o.wasLogged {
		s.pending = s.encode(s.pending, o)
	}
}

func (s *State) insert(q *Queue, priority uint8, m *index.Entry, expiry int64, cargo uint64) {
	if expiry != 0 {
		s.setExpiry(q.Place(priority, m.Seq), expiry)
	}
	if cargo != 0 {
		c := s.cargo[cargo]
		c.attach(m.Seq, q.ID)
		c.references++
		s.cargoOf[m.Seq] = c
	}
	q.Lane(priority).Insert(*m)
	s.LastSeq = max(s.LastSeq, m.Seq)
	q.Watcher.Joined(*m)
	q.enter(priority, m)
}

func (q *Queue) setState(priority uint8, m *index.Entry, to index.State) {
	q.leave(priority, m)
	m.State = to
	q.enter(priority, m)
}

// enter and leave keep the counts and the watcher in step with an entry's state.
func (q *Queue) enter(priority uint8, m *index.Entry) {
	q.Count[m.State]++
	if m.State == index.Available {
		q.stocked |= 1 << priority
		q.Lanes[priority].NoteAvailable(m.Seq)
	}
	if m.Free() {
		q.Watcher.BecameAvailable(priority, *m)
	}
}

func (q *Queue) leave(priority uint8, m *index.Entry) {
	q.Count[m.State]--
	if m.Free() {
		q.Watcher.BecameUnavailable(priority, *m)
	}
}

// drop takes the message at p, if there is one, off its queue and discards it.
func (s *State) drop(p index.Place) (m index.Entry, ok bool) {
	q := s.queueByID[p.Queue]
	if q == nil || p.Priority > index.DelayedLane {
		return m, false
	}
	m, ok = q.Lane(p.Priority).Remove(p.Seq)
	if !ok {
		return m, false
	}
	q.leave(p.Priority, &m)
	q.Watcher.Left(m)
	if len(s.expiries) > 0 {
		s.setExpiry(p, 0)
	}
	s.discard(&m)
	return m, true
}

// discard forgets an entry that is on no queue.
func (s *State) discard(m *index.Entry) {
	if len(s.sightings) > 0 {
		delete(s.sightings, m.Seq)
	}
	if s.Uses != 0 {
		s.setCopy(m.Seq, 0)
		s.SetLabel(m.Seq, Label{})
		delete(s.parked, m.Seq)
	}
	if len(s.cargoOf)+len(s.blamed) == 0 {
		s.Watcher.Discarded(*m, nil, 0)
		return
	}
	c := s.cargoOf[m.Seq]
	s.Watcher.Discarded(*m, c, s.blamed[m.Seq])
	delete(s.blamed, m.Seq)
	delete(s.cargoOf, m.Seq)
	if c != nil {
		c.detach(m.Seq)
	}
	s.UnrefCargo(c)
}

// opPut adds a message whose content is a blob earlier in the log.
type opPut struct {
	index.Place
	entry  index.Entry
	expiry int64
	cargo  uint64
	blamed SequenceID
	copyTo uint32 // see copyMark
	parked bool
	label  Label
}

func (*opPut) kind() kind { return kindPut }

func (o *opPut) Fields(c *codec.Codec) {
	o.Place.Fields(c)
	codec.Int(c, &o.entry.Pos)
	codec.Int(c, &o.entry.Size)
	codec.Int(c, &o.entry.Arrived)
	codec.Int(c, &o.entry.Backouts)
	codec.Int(c, &o.entry.ShortType)
	codec.Int(c, &o.expiry)
	codec.Int(c, &o.cargo)
	codec.Int(c, &o.blamed)
	hasLabel := o.label != Label{}
	if o.copyTo != 0 || o.parked || hasLabel || c.More(false) {
		codec.Int(c, &o.copyTo)
		c.Bool(&o.parked)
	}
	if c.More(hasLabel) {
		c.Array(o.label[:])
	} else if hasLabel {
		o.label = Label{}
	}
}

// apply stages the message too, unless that has been done.
func (o *opPut) apply(s *State) error {
	q, staged := s.Find(o.Place)
	switch {
	case staged != nil && staged.State == index.Uncommitted:
		q.setState(o.Priority, staged, index.AtRest(o.Priority))
		return nil
	case staged != nil && !staged.Persistent && o.parked:
		s.park(q, staged, o)
		return nil
	case q == nil || staged != nil || o.cargo != 0 && s.cargo[o.cargo] == nil:
		return errInconsistent
	}
	o.entry.Seq = o.Seq
	o.entry.State = index.AtRest(o.Priority)
	o.entry.Persistent = true
	if o.blamed != 0 {
		s.Blame(o.Seq, o.blamed)
	}
	if o.parked {
		s.parked[o.Seq] = o.Place
		s.Uses |= UsesParking // which only a salvage may lack
	}
	s.setCopy(o.Seq, o.copyTo)
	s.SetLabel(o.Seq, o.label)
	s.insert(q, o.Priority, &o.entry, o.expiry, o.cargo)
	return nil
}

// opPuts, in a checkpoint, stands for an opPut of each entry.
type opPuts struct {
	queue    index.QueueID
	priority uint8
	entries  index.Run
}

func (*opPuts) kind() kind { return kindPuts }

func (o *opPuts) Fields(c *codec.Codec) {
	codec.Int(c, &o.queue)
	codec.Int(c, &o.priority)
	c.Nested(&o.entries)
}

func (o *opPuts) apply(s *State) error {
	return o.each(func(put op) error { return put.apply(s) })
}

func (o *opPuts) each(use func(op) error) error {
	var put opPut
	for _, m := range o.entries {
		put = opPut{Place: index.Place{Queue: o.queue, Priority: o.priority, Seq: m.Seq}, entry: m}
		if err := use(&put); err != nil {
			return err
		}
	}
	return nil
}

// opPacked is an opPuts whose entries are encoded already. It is only ever written, and is read as that.
type opPacked struct {
	opPuts
	run []byte
}

func (o *opPacked) Fields(c *codec.Codec) {
	codec.Int(c, &o.queue)
	codec.Int(c, &o.priority)
	c.Bytes(&o.run)
}

// opRemove deletes a message.
type opRemove struct {
	index.Place
	wasLogged bool // set by apply
}

func (*opRemove) kind() kind { return kindRemove }

func (o *opRemove) apply(s *State) error {
	m, ok := s.drop(o.Place)
	if !ok {
		return errInconsistent
	}
	o.wasLogged = m.Logged()
	return nil
}

// opBackout counts a delivery that was not acknowledged.
type opBackout struct{ index.Place }

func (*opBackout) kind() kind { return kindBackout }

func (o *opBackout) apply(s *State) error {
	m := s.Entry(o.Place)
	if m == nil {
		return errInconsistent
	}
	if m.Backouts < math.MaxUint16 {
		m.Backouts++
	}
	return nil
}

// opMove says that a message's blob has been copied forward.
type opMove struct {
	index.Place
	pos int64
}

func (*opMove) kind() kind { return kindMove }

func (o *opMove) Fields(c *codec.Codec) {
	o.Place.Fields(c)
	codec.Int(c, &o.pos)
}

func (o *opMove) apply(s *State) error {
	m := s.Entry(o.Place)
	if m == nil {
		return errInconsistent
	}
	m.Pos = o.pos
	return nil
}

// opLastSeq, in a checkpoint, keeps a seq that has been logged from being used again.
type opLastSeq struct{ seq uint64 }

func (*opLastSeq) kind() kind              { return kindLastSeq }
func (o *opLastSeq) Fields(c *codec.Codec) { codec.Int(c, &o.seq) }

func (o *opLastSeq) apply(s *State) error {
	s.LastSeq = max(s.LastSeq, o.seq)
	return nil
}
