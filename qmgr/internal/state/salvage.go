package state

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// salvagedPrefix starts the names of the queues for messages whose own queue is not known.
const salvagedPrefix = "SALVAGED."

// A Salvager replays operations of which some are missing. Where it must choose,
// it keeps a message that may have been delivered, rather than drop one that may not.
type Salvager struct {
	*State
	placed  map[int64]bool  // blobs that an operation has accounted for
	removed map[uint64]bool // by seq
	offers  map[SequenceID][]offer
	spareID index.QueueID
	// numbered are the destinations, apart from the state's, which cannot have a gap either.
	numbered map[uint32]Copy
}

// An offer is remembered apart from its sequence, whose own list cannot have a gap.
type offer struct {
	wire.Position
	place index.Place
}

// NewSalvager returns one with an empty state.
func NewSalvager() *Salvager {
	return &Salvager{
		State:   New(),
		placed:  map[int64]bool{},
		removed: map[uint64]bool{},
		offers:  map[SequenceID][]offer{},
		spareID: 1 << 30,

		numbered: map[uint32]Copy{},
	}
}

// Replay is State.Replay, but passes over what does not fit.
func (s *Salvager) Replay(ops []byte) error { return s.eachOp(ops, s.apply) }

func (s *Salvager) apply(o op) error {
	switch o := o.(type) {
	case *opQueue:
		s.nameQueue(o.id, o.name)
		return nil
	case *opDestination:
		s.numbered[uint32(o.index+1)] = o.Copy
		return nil
	case *opPuts:
		return o.each(s.apply)
	case *opPut:
		if s.placed[o.entry.Pos] && s.Entry(o.Place) == nil {
			s.Uses |= UsesSharing
		}
		s.placed[o.entry.Pos] = true
		if s.removed[o.Seq] {
			return nil
		}
		if s.queueByID[o.Queue] == nil {
			s.queueByID[o.Queue] = nameless(o.Queue)
		}
		s.dropFromOtherLane(o)
		if o.copyTo != 0 {
			s.Uses |= UsesSharing
		}
		if o.cargo != 0 && s.cargo[o.cargo] == nil { // so that its loss is reported
			s.cargo[o.cargo] = &Cargo{ID: o.cargo}
		}
	case *opMove:
		s.placed[o.pos] = s.Entry(o.Place) != nil
	case *opChunk:
		s.placed[o.ref.Pos] = true
	case *opRemove:
		s.removed[o.Seq] = true
	case *opSequence:
		delete(s.offers, o.ID)
	case *opOffer:
		at := o.first
		for _, p := range o.places {
			s.offers[o.id] = append(s.offers[o.id], offer{at, p})
			at.Number++
		}
	case *opConfirm:
		s.confirm(o)
	}
	err := o.apply(s.State)
	s.DiscardScrap(math.MaxInt)
	if errors.Is(err, errInconsistent) {
		return nil
	}
	return err
}

// dropFromOtherLane is for a checkpoint's put, of a message whose change of lane may be lost.
func (s *Salvager) dropFromOtherLane(put *opPut) {
	other := put.Place
	other.Priority = index.DelayedLane
	if put.Priority == index.DelayedLane {
		_, other.Priority = put.entry.Due()
	}
	s.drop(other)
}

// NoteUses is for each message that is kept, since the operation that told of its fields may be lost.
func (s *Salvager) NoteUses(m *wire.Message) {
	if m.HasLaterFields() {
		s.Uses |= UsesHeaders
	}
	if m.Reports != 0 {
		s.Uses |= UsesReports
	}
}

func nameless(id index.QueueID) *Queue {
	q := NewQueue(config.Queue{})
	q.ID = id
	return q
}

// confirm drops what the partner is known to have, whichever other offers are lost.
func (s *Salvager) confirm(o *opConfirm) {
	s.offers[o.id] = slices.DeleteFunc(s.offers[o.id], func(sent offer) bool {
		arrived := sent.Connection == o.last.Connection && sent.Number <= o.last.Number
		switch a := s.archives[o.id]; {
		case !arrived:
		case a != nil && o.archivedAt != 0:
			a.add(sent.place, o.archivedAt) // in case it is sent again
		default:
			s.drop(sent.place)
			s.removed[sent.place.Seq] = true
		}
		return arrived
	})
	if seq := s.sequences[o.id]; seq != nil {
		seq.Floor = max(seq.Floor, o.last.Number)
	}
}

// nameQueue is opQueue, for when the ops that went before it are lost or are yet to come.
func (s *Salvager) nameQueue(id index.QueueID, name string) {
	q := s.queueByID[id]
	if q != nil && q.Def.Name != "" && q.Def.Name != name { // its deletion is lost, and its number used again
		s.spareID++
		q.ID = s.spareID
		s.queueByID[s.spareID] = q
		q = nil
	}
	if q == nil {
		q = nameless(id)
	}
	if !s.Definition(name).Holds() && config.CheckQueueName(name) == nil {
		def := config.NewQueue(name, config.FromCommand)
		def.MaxLength = config.MaxLength
		s.Catalog.Queues[name] = def
	}
	q.Def = s.Definition(name)
	q.Def.Name = name // of a subscription whose definition is lost
	s.queues[name] = q
	s.queueByID[id] = q
}

// NameManager gives the manager a name, if its definition is lost.
func (s *Salvager) NameManager(name string) {
	if s.Catalog.Manager.Name == "" && name != "" {
		s.Catalog.Manager = config.NewManager(name)
	}
}

// NameQueues makes the catalog and the queues agree, and returns those that needed a new name.
func (s *Salvager) NameQueues() (made []*Queue) {
	for _, a := range s.Archives() { // which may have gaps, and have been delivered
		for p := range a.queue.From(0) {
			a.Order = append(a.Order, p)
		}
		s.dropArchive(a.Sequence)
	}
	s.Catalog.DropTemporary()
	s.Catalog.Imply()
	number := 0
	for _, q := range ordered.Values(s.queueByID) {
		s.lastQueue = max(s.lastQueue, q.ID)
		if s.queues[q.Def.Name] == q {
			if s.Definition(q.Def.Name).Holds() {
				continue
			}
			delete(s.queues, q.Def.Name)
		}
		if q.Depth() == 0 {
			delete(s.queueByID, q.ID)
			continue
		}
		for q.Def.Name = ""; q.Def.Name == "" || s.Catalog.Queues[q.Def.Name].Name != ""; {
			number++
			q.Def.Name = fmt.Sprint(salvagedPrefix, number)
		}
		s.nameQueue(q.ID, q.Def.Name)
		made = append(made, q)
	}
	for _, def := range s.Catalog.Queues.Sorted() {
		if def.Holds() && s.queues[def.Name] == nil {
			s.lastQueue++
			s.nameQueue(s.lastQueue, def.Name)
		}
	}
	return made
}

// NumberDestinations gives them new numbers, since some may be lost. A message that was to be sent to one of those
// could go astray. So it moves to a queue that awaits the next NameQueues, addressed to the manager that was next.
func (s *Salvager) NumberDestinations() {
	asides := map[index.QueueID]*Queue{}
	for p, m := range s.SnapshotMessages() {
		number := s.copyOf(p.Seq)
		if number == 0 {
			continue
		}
		c, known := s.numbered[number]
		if from := s.queueByID[p.Queue]; !known && from.Def.Usage == config.Transmission {
			if asides[p.Queue] == nil {
				s.lastQueue++
				asides[p.Queue] = nameless(s.lastQueue)
				s.queueByID[s.lastQueue] = asides[p.Queue]
			}
			s.transplant(p, asides[p.Queue], m.Arrived, m.Backouts)
			c = Copy{To: "@" + from.Def.Name, Whole: true}
		}
		s.MarkCopy(p.Seq, c)
	}
}

// Placed reports whether an operation has accounted for a blob.
func (s *Salvager) Placed(ref store.Ref) bool { return s.placed[ref.Pos] }

// AddStray queues a message whose put may be among what is lost. Its queue awaits the next NameQueues.
func (s *Salvager) AddStray(ref store.Ref, m *wire.Message) {
	s.NoteUses(m)
	s.LastSeq++
	delete(s.removed, s.LastSeq)
	_ = s.apply(&opPut{ // which tolerates all that a put can lack
		Place: index.Place{Queue: s.lastQueue + 1, Priority: m.Priority, Seq: s.LastSeq},
		entry: index.Entry{
			Pos: ref.Pos, Size: ref.Size, Arrived: uint32(m.PutTime / 1e6), ShortType: index.ShortType(m.Type),
		},
		cargo: m.Cargo,
	})
}

// DistrustSenders has a sender hold, as a restored one does, unless it knows what it has sent.
func (s *Salvager) DistrustSenders(gaps bool) {
	for _, seq := range ordered.Values(s.sequences) {
		standing := seq.Standing
		if gaps && seq.Key.Sending {
			standing.Last = wire.Position{Number: standing.Floor, Connection: ^standing.Last.Connection}
		}
		if gaps || slices.ContainsFunc(seq.Doubt, func(p index.Place) bool { return s.Entry(p) == nil }) {
			s.SetStanding(standing)
		}
	}
}
