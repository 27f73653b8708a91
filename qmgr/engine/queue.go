package engine

import (
	"container/list"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

type queueID uint32

// A queue holds the messages of a local queue, or those on their way into a kernel queue.
type queue struct {
	id    queueID
	def   config.Queue
	lanes [wire.MaxPriority + 1]lane
	count [uncommitted + 1]int64 // of entries in each state
	// filledBy is the last commit that added a message, so every delivery depends on it.
	filledBy store.Index

	waiting   list.List // of *stream with credit, served in turn
	impatient []*stream // those of them that will not wait
	rested    time.Time // when its on-demand channel last came to rest
	demands   string    // the on-demand channel that a message starts
	outbound  *outbound
	stirred   bool
	indexes   [fieldCount]*index // each nil until someone selects by it
	streams   list.List          // of every *stream

	handles   []*handle
	exclusive *handle
	creator   *handle // of a temporary queue
	deleted   bool

	arrived, left    int64
	expired, purged  int64 // of those that have left
	lastPut, lastGet time.Time
	getRun           int // deliveries since the last pause in them
	runEnd           timer

	kernel    KernelQueue // nil for a local queue
	feeding   bool        // the feeder has messages that it has yet to send
	taken     int64       // messages that clients have taken from the kernel and not settled
	forwarded uint64      // the last witness slot that is in the log
}

// A place names a message.
type place struct {
	queue    queueID
	priority uint8
	seq      uint64
}

func (p *place) Fields(c *codec.Codec) {
	codec.Int(c, &p.queue)
	codec.Int(c, &p.priority)
	codec.Int(c, &p.seq)
}

func (q *queue) depth() int64 { return q.count[available] + q.count[held] + q.count[uncommitted] }

func (q *queue) full() bool { return q.def.MaxDepth != config.NoLimit && q.depth() >= q.def.MaxDepth }

// next returns the message to deliver next, or nil.
func (q *queue) next() (place, *entry) {
	for priority := wire.MaxPriority; priority >= 0 && q.count[available] > 0; priority-- {
		if m := q.lanes[priority].firstAvailable(); m != nil {
			return place{q.id, uint8(priority), m.seq}, m
		}
	}
	return place{}, nil
}

// oldest returns when the oldest message arrived, if there is one.
func (q *queue) oldest() (arrived uint32, ok bool) {
	for i := range q.lanes {
		for m := range q.lanes[i].from(0) {
			if !ok || m.arrived < arrived {
				arrived, ok = m.arrived, true
			}
			break
		}
	}
	return arrived, ok
}

func (e *Engine) laneOf(p place) (*queue, *lane) {
	q := e.queueByID[p.queue]
	if q == nil || p.priority > wire.MaxPriority {
		return nil, nil
	}
	return q, &q.lanes[p.priority]
}

// entryAt returns the message at p, or nil.
func (e *Engine) entryAt(p place) *entry {
	if _, l := e.laneOf(p); l != nil {
		return l.find(p.seq)
	}
	return nil
}

func (e *Engine) insert(q *queue, priority uint8, m entry) {
	q.lanes[priority].insert(m)
	e.lastSeq = max(e.lastSeq, m.seq)
	e.enter(q, priority, &m)
}

// setState changes the state of m, which is the entry at p.
func (e *Engine) setState(p place, m *entry, to state) {
	q := e.queueByID[p.queue]
	e.leave(q, p.priority, m)
	m.state = to
	e.enter(q, p.priority, m)
}

// enter and leave keep the counts and indexes in step with an entry's state.
func (e *Engine) enter(q *queue, priority uint8, m *entry) {
	if q.count[m.state]++; m.state != available {
		return
	}
	l := &q.lanes[priority]
	l.cursor = min(l.cursor, m.seq)
	for f, index := range &q.indexes {
		if index != nil {
			index.ReplaceOrInsert(e.indexKey(field(f), priority, m))
		}
	}
	if at, expires := e.expiresAt[m.seq]; expires {
		e.expiring.ReplaceOrInsert(expiry{at, place{q.id, priority, m.seq}})
	}
	e.stir(q)
}

func (e *Engine) leave(q *queue, priority uint8, m *entry) {
	if q.count[m.state]--; m.state != available {
		return
	}
	for f, index := range &q.indexes {
		if index != nil {
			index.Delete(e.indexKey(field(f), priority, m))
		}
	}
	if at, expires := e.expiresAt[m.seq]; expires {
		e.expiring.Delete(expiry{at, place{q.id, priority, m.seq}})
	}
}

// drop takes the message at p out of the index and gives up its content.
func (e *Engine) drop(p place) (m entry, ok bool) {
	q, l := e.laneOf(p)
	if l == nil {
		return m, false
	}
	if m, ok = l.remove(p.seq); !ok {
		return m, false
	}
	e.leave(q, p.priority, &m)
	if e.log != nil && m.state != uncommitted {
		q.left++
	}
	delete(e.expiresAt, m.seq)
	delete(e.sightings, m.seq)
	if partner, blamed := e.blamed[m.seq]; blamed {
		delete(e.blamed, m.seq)
		e.forbidden[partner]--
	}
	if c := e.cargoOf[m.seq]; c != nil {
		delete(e.cargoOf, m.seq)
		e.letGo(c)
		e.stir(q) // a receiver may have part of it
	}
	e.eased = true
	switch {
	case !m.persistent:
		e.memory.free(m.pos)
	case e.log != nil:
		e.released = append(e.released, m.ref())
	}
	return m, true
}

// content returns m's encoded message, valid until the next call. If it cannot
// be read the log has failed, and qmgr is about to stop.
func (e *Engine) content(m *entry) (encoded []byte, ok bool) {
	if !m.persistent {
		return e.memory.slots[m.pos], true
	}
	encoded, err := e.log.ReadBlob(m.ref())
	return encoded, err == nil
}
