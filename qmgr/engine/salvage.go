package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// salvagedPrefix starts the names of the queues for messages whose own queue is not known.
const salvagedPrefix = "SALVAGED."

// A salvager replays operations of which some are missing. Where it must choose,
// it keeps a message that may have been delivered, rather than drop one that may not.
type salvager struct {
	*Engine
	placed  map[int64]bool  // blobs that an operation has accounted for
	removed map[uint64]bool // by seq
	offers  map[sequenceID][]offer
	spareID queueID
}

// An offer is remembered apart from its sequence, whose own list cannot have a gap.
type offer struct {
	wire.Position
	place
}

// Salvage returns a Copy of what can be read of a damaged store, and passes lost
// what cannot. It changes nothing there. The record may be zero.
func Salvage(fs store.FS, record home.StoreRecord, env Env, lost func(admin.Loss)) (*Copy, error) {
	s := &salvager{Engine: newEngine(env), placed: map[int64]bool{}, removed: map[uint64]bool{}, offers: map[sequenceID][]offer{}, spareID: 1 << 30}
	remains, err := store.Salvage(fs, record.Label, func(ops []byte) error { return s.eachOp(ops, s.apply) })
	if err != nil {
		return nil, err
	}
	for _, gap := range remains.Gaps {
		lost(LossOf(gap))
	}
	if s.catalog.Manager.Name == "" && record.Manager != "" {
		s.catalog.Manager = config.NewManager(record.Manager)
	}
	made := s.nameQueues()
	known := map[wire.MessageID]bool{}
	s.dropUnreadable(remains.Reader, lost, func(m *wire.Message) {
		if len(remains.Exposed) > 0 {
			known[m.ID] = true
		}
	})
	s.gatherStrays(remains, known)
	made = append(made, s.nameQueues()...)
	s.distrustSenders(len(remains.Gaps) > 0)
	s.dropLooseCargo()

	salvaged := s.copyFrom(remains.Reader)
	for _, q := range made {
		salvaged.Unplaced += q.depth()
	}
	return salvaged, nil
}

func (s *salvager) apply(o op) error {
	switch o := o.(type) {
	case *opQueue:
		s.nameQueue(o.id, o.name)
		return nil
	case *opPuts:
		return o.each(s.apply)
	case *opPut:
		if s.placed[o.entry.pos] = true; s.removed[o.seq] {
			return nil
		}
		if s.queueByID[o.queue] == nil {
			s.queueByID[o.queue] = &queue{id: o.queue}
		}
		if o.cargo != 0 && s.cargo[o.cargo] == nil { // so that its loss is reported
			s.cargo[o.cargo] = &cargo{id: o.cargo}
		}
	case *opMove:
		s.placed[o.pos] = s.entryAt(o.place) != nil
	case *opChunk:
		s.placed[o.ref.Pos] = true
	case *opRemove:
		s.removed[o.seq] = true
	case *opSequence:
		delete(s.offers, o.id)
	case *opOffer:
		for i, p := range o.places {
			s.offers[o.id] = append(s.offers[o.id], offer{wire.Position{Number: o.first.Number + uint64(i), Connection: o.first.Connection}, p})
		}
	case *opConfirm:
		s.confirm(o)
	}
	if err := o.apply(s.Engine); !errors.Is(err, errInconsistent) {
		return err
	}
	return nil
}

// confirm drops what the partner is known to have, whichever other offers are lost.
func (s *salvager) confirm(o *opConfirm) {
	s.offers[o.id] = slices.DeleteFunc(s.offers[o.id], func(sent offer) bool {
		arrived := sent.Connection == o.last.Connection && sent.Number <= o.last.Number
		if arrived {
			s.drop(sent.place)
			s.removed[sent.seq] = true
		}
		return arrived
	})
	if seq := s.sequences[o.id]; seq != nil {
		seq.floor = max(seq.floor, o.last.Number)
	}
}

// nameQueue is opQueue, for when the ops that went before it are lost or are yet to come.
func (s *salvager) nameQueue(id queueID, name string) {
	q := s.queueByID[id]
	if q != nil && q.def.Name != "" && q.def.Name != name { // its deletion is lost, and its number used again
		s.spareID++
		q.id, s.queueByID[s.spareID], q = s.spareID, q, nil
	}
	if q == nil {
		q = &queue{id: id}
	}
	if !s.catalog.Queues[name].Holds() {
		s.catalog.Queues[name] = newSalvagedQueue(name)
	}
	q.def, s.queues[name], s.queueByID[id] = s.catalog.Queues[name], q, q
}

func newSalvagedQueue(name string) config.Queue {
	def := config.NewQueue(name, config.FromCommand)
	def.MaxLength = config.MaxLength
	return def
}

// nameQueues makes the catalog and the queues agree, and returns those that needed a new name.
func (s *salvager) nameQueues() (made []*queue) {
	s.catalog.DropTemporary()
	s.catalog.Imply()
	number := 0
	for _, q := range inOrder(s.queueByID) {
		if s.lastQueue = max(s.lastQueue, q.id); s.queues[q.def.Name] == q && s.catalog.Queues[q.def.Name].Holds() {
			continue
		}
		if s.queues[q.def.Name] == q {
			delete(s.queues, q.def.Name)
		}
		if q.depth() == 0 {
			delete(s.queueByID, q.id)
			continue
		}
		for q.def.Name = ""; q.def.Name == "" || s.catalog.Queues[q.def.Name].Name != ""; {
			number++
			q.def.Name = fmt.Sprint(salvagedPrefix, number)
		}
		s.nameQueue(q.id, q.def.Name)
		made = append(made, q)
	}
	for _, def := range s.catalog.Queues.Sorted() {
		if def.Holds() && s.queues[def.Name] == nil {
			s.lastQueue++
			s.nameQueue(s.lastQueue, def.Name)
		}
	}
	return made
}

// gatherStrays queues the messages whose puts may be among what is lost.
func (s *salvager) gatherStrays(remains *store.Remains, known map[wire.MessageID]bool) {
	var m wire.Message
	strays := s.lastQueue + 1
	for _, ref := range remains.Exposed {
		if s.placed[ref.Pos] || s.readWhole(remains.Reader, ref, &m) != nil || !m.Persistent || m.Check() != nil || known[m.ID] {
			continue
		}
		known[m.ID] = true
		entry := entry{pos: ref.Pos, size: ref.Size, arrived: uint32(m.PutTime / 1e6), shortType: shortType(m.Type)}
		s.lastSeq++
		delete(s.removed, s.lastSeq)
		_ = s.apply(&opPut{place: place{strays, m.Priority, s.lastSeq}, entry: entry, cargo: m.Cargo}) // which tolerates all that a put can lack
	}
}

// distrustSenders has a sender hold, as a restored one does, unless it knows what it has sent.
func (s *salvager) distrustSenders(gaps bool) {
	for _, seq := range inOrder(s.sequences) {
		state := seq.sequenceState
		if gaps && seq.key.sending {
			state.last = wire.Position{Number: state.floor, Connection: ^state.last.Connection}
		}
		if gaps || slices.ContainsFunc(seq.doubt, func(p place) bool { return s.entryAt(p) == nil }) {
			_ = (&opSequence{state}).apply(s.Engine) // which cannot fail
		}
	}
}
