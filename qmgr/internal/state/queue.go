package state

import (
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/ordered"
)

// A Queue has the messages of a local queue, or those on their way into a kernel queue.
type Queue struct {
	ID    index.QueueID
	Def   config.Queue
	Lanes [wire.MaxPriority + 1]index.Lane
	// Delays is the DelayedLane.
	Delays index.Lane
	Marks  [index.DelayedLane + 1]Mark
	// Count is of the entries in each state.
	Count [index.Delayed + 1]int64
	// Forwarded is a kernel queue's last witness slot that is in the log.
	Forwarded uint64
	Watcher   QueueWatcher

	temporary bool   // the log does not know it
	stocked   uint16 // a bit for each priority that may have a message available
}

// NewQueue returns one that is yet to be added to a State, and that nobody watches.
func NewQueue(def config.Queue) *Queue { return &Queue{Def: def, Watcher: nobody{}} }

// Depth counts the messages, whatever their state.
func (q *Queue) Depth() int64 { return q.Free() + q.Held() }

// Free counts those that are at rest.
func (q *Queue) Free() int64 { return q.Count[index.Available] + q.Count[index.Delayed] }

// Held counts those that a program or a channel has.
func (q *Queue) Held() int64 { return q.Count[index.InFlight] + q.Count[index.Uncommitted] }

// Backlog counts those that are not delayed.
func (q *Queue) Backlog() int64 { return q.Count[index.Available] + q.Held() }

// Lane returns that of a priority, or the DelayedLane.
func (q *Queue) Lane(lane uint8) *index.Lane {
	if lane == index.DelayedLane {
		return &q.Delays
	}
	return &q.Lanes[lane]
}

// Place names a message of q.
func (q *Queue) Place(priority uint8, seq uint64) index.Place {
	return index.Place{Queue: q.ID, Priority: priority, Seq: seq}
}

// Next returns the message to deliver next, or nil.
func (q *Queue) Next() (index.Place, *index.Entry) {
	for q.stocked != 0 && q.Count[index.Available] > 0 {
		priority := uint8(bits.Len16(q.stocked) - 1)
		if m := q.Lane(priority).FirstAvailable(); m != nil {
			return q.Place(priority, m.Seq), m
		}
		q.stocked &^= 1 << priority
	}
	return index.Place{}, nil
}

// From yields the messages in order of delivery, and then the delayed ones, from a rank on.
// No lane may change meanwhile.
func (q *Queue) From(from index.Rank) iter.Seq2[index.Place, index.Entry] {
	return func(yield func(index.Place, index.Entry) bool) {
		for at := from; at.On(q.ID).Priority <= index.DelayedLane; at = at.NextLane() {
			start := at.On(q.ID)
			for m := range q.Lane(start.Priority).From(start.Seq) {
				if !yield(q.Place(start.Priority, m.Seq), m) {
					return
				}
			}
		}
	}
}

// Oldest returns when the oldest message that is due arrived, if there is one.
func (q *Queue) Oldest() (arrived uint32, ok bool) {
	for i := range q.Lanes {
		for m := range q.Lanes[i].From(0) {
			if !ok || m.Arrived < arrived {
				arrived = m.Arrived
				ok = true
			}
			break
		}
	}
	return arrived, ok
}

// Queue returns the one with a number, or nil.
func (s *State) Queue(id index.QueueID) *Queue { return s.queueByID[id] }

// QueueNamed returns the one with a name, or nil.
func (s *State) QueueNamed(name string) *Queue { return s.queues[name] }

// Queues yields every queue, in no order.
func (s *State) Queues() iter.Seq[*Queue] { return withoutArchives(maps.Values(s.queueByID)) }

// QueuesInOrder yields every queue, by number.
func (s *State) QueuesInOrder() iter.Seq[*Queue] {
	return withoutArchives(slices.Values(ordered.Values(s.queueByID)))
}

func withoutArchives(all iter.Seq[*Queue]) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		all(func(q *Queue) bool { return q.isArchive() || yield(q) })
	}
}

// AddQueue numbers the queue of a new definition.
func (s *State) AddQueue(q *Queue) { s.do(&opQueue{id: s.lastQueue + 1, name: q.Def.Name, made: q}) }

// AddTemporary adds a queue and its definition, neither of which is logged.
func (s *State) AddTemporary(q *Queue) {
	q.temporary = true
	q.ID = s.lastQueue + 1
	if last := len(s.spareIDs) - 1; last >= 0 {
		q.ID = s.spareIDs[last]
		s.spareIDs = s.spareIDs[:last]
	}
	if _, isSubscription := topic.SubscriptionIn(q.Def.Name); !isSubscription {
		s.Catalog.Queues[q.Def.Name] = q.Def
	}
	s.register(q)
}

// UndefineTemporary makes a change that removes q's definition. It keeps its number until DropTemporary.
func (s *State) UndefineTemporary(q *Queue, change config.Change) {
	s.Catalog.Apply(change)
	delete(s.queues, q.Def.Name)
}

// DropTemporary follows UndefineTemporary, once q is empty.
func (s *State) DropTemporary(q *Queue) {
	delete(s.queueByID, q.ID)
	s.spareIDs = append(s.spareIDs, q.ID)
}

func (s *State) register(q *Queue) {
	s.queues[q.Def.Name] = q
	s.queueByID[q.ID] = q
	s.lastQueue = max(s.lastQueue, q.ID)
}

// opQueue gives a queue the number by which other ops name it.
type opQueue struct {
	id   index.QueueID
	name string
	made *Queue // beforehand, or nil
}

func (*opQueue) kind() kind { return kindQueue }

func (o *opQueue) Fields(c *codec.Codec) {
	codec.Int(c, &o.id)
	c.String(&o.name)
}

func (o *opQueue) apply(s *State) error {
	q := o.made
	if q == nil {
		q = NewQueue(s.Definition(o.name))
	}
	if !q.Def.Holds() || s.queues[o.name] != nil || s.queueByID[o.id] != nil {
		return errInconsistent
	}
	q.ID = o.id
	s.register(q)
	s.countUndefined(o.name, +1)
	return nil
}

// SetForwarded changes q.Forwarded.
func (s *State) SetForwarded(q *Queue, slot uint64) { s.do(&opForwarded{q.ID, slot}) }

// opForwarded records the last witness slot of a kernel queue that has been stored.
type opForwarded struct {
	queue index.QueueID
	slot  uint64
}

func (*opForwarded) kind() kind { return kindForwarded }

func (o *opForwarded) Fields(c *codec.Codec) {
	codec.Int(c, &o.queue)
	codec.Int(c, &o.slot)
}

func (o *opForwarded) apply(s *State) error {
	q := s.queueByID[o.queue]
	if q == nil {
		return errInconsistent
	}
	q.Forwarded = o.slot
	return nil
}
