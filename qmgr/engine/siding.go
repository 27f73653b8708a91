package engine

import (
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/wire"
)

// A siding lists a message that cannot simply go in the next batch, because it has cargo or its
// receiver has returned it, and the later messages that must not pass it. All other traffic flows by.
//
// The messages stay available on their queue, where they can expire or be cleared. Sidings
// outlive a connection, or a link that keeps breaking would never get past them.
type siding struct {
	key      sidingKey
	declared []*declaration // the first of its messages
	rest     *btree.BTreeG[uint64]

	lastLong      uint64 // the seq of the last that was sent in fragments
	lastCargo     uint64 // messages up to this seq are to be declared
	contended     bool   // and so are all others, until room comes promptly again
	expecting     bool   // it was made for a message that has yet to be found
	ahead         int    // how many more than at first may be declared at once
	declaredBytes int64

	refusal  error // the receiver's last, until room comes promptly again
	since    time.Time
	refusals int // since it last had room
}

type sidingKey struct {
	destination string
	priority    uint8
}

// maxSidings is how many addresses can wait. At any more, the whole channel does.
const maxSidings = 1024

// sidings are those of one transmission queue.
type sidings struct {
	all   []*siding // the oldest first
	byKey map[sidingKey]*siding
	// passed is how far each lane has been sorted into batches and sidings.
	passed [wire.MaxPriority + 1]uint64
	// stragglers have become available behind that point. No siding moves until they are sorted.
	stragglers *btree.BTreeG[rank]
}

// sidingFor makes the siding if there is none.
func (q *queue) sidingFor(key sidingKey) *siding {
	if q.sidings == nil {
		q.sidings = &sidings{byKey: map[sidingKey]*siding{}, stragglers: btree.NewOrderedG[rank](btreeDegree)}
	}
	all := q.sidings
	if all.byKey[key] == nil {
		all.byKey[key] = &siding{key: key, rest: btree.NewOrderedG[uint64](btreeDegree)}
		all.all = append(all.all, all.byKey[key])
	}
	return all.byKey[key]
}

// list returns the sidings of a queue that may have none.
func (all *sidings) list() []*siding {
	if all == nil {
		return nil
	}
	return all.all
}

// movable is list, unless a straggler may belong ahead of any of them.
func (all *sidings) movable() []*siding {
	if all == nil || all.stragglers.Len() > 0 {
		return nil
	}
	return all.all
}

// behind reports whether a message lies where the sidings have been sorted already.
func (all *sidings) behind(priority uint8, seq uint64) bool {
	return all != nil && seq <= all.passed[priority]
}

// nextUnsorted returns the next message that is on no siding, or nil. Stragglers, which are few, come first.
func (q *queue) nextUnsorted() (place, *entry) {
	all := q.sidings
	if all == nil {
		return q.next()
	}
	for all.stragglers.Len() > 0 {
		first, _ := all.stragglers.Min()
		p := first.on(q)
		if m := q.lanes[p.priority].find(p.seq); m != nil && m.state == available {
			return p, m
		}
		all.pass(p)
	}
	for priority := range slices.Backward(q.lanes[:]) {
		if m := q.lanes[priority].firstAvailableAfter(&all.passed[priority]); m != nil {
			return place{q.id, uint8(priority), m.seq}, m
		}
	}
	return place{}, nil
}

func (all *sidings) pass(p place) {
	if all != nil {
		all.stragglers.Delete(rankOf(p.priority, p.seq))
		all.passed[p.priority] = max(all.passed[p.priority], p.seq)
	}
}

// shunt puts a message on a siding.
func (out *outbound) shunt(p place, key sidingKey, hasCargo bool) {
	s := out.queue.sidingFor(key)
	if last := len(s.declared) - 1; last >= 0 && p.seq <= s.declared[last].seq {
		out.withdraw(s)
	}
	s.rest.ReplaceOrInsert(p.seq)
	s.expecting = false
	if hasCargo {
		s.lastCargo = max(s.lastCargo, p.seq)
	}
	out.queue.sidings.pass(p)
}

// firstOfRest returns the first message of s that is not declared, or nil. It drops those that have gone.
func (e *Engine) firstOfRest(q *queue, s *siding) (place, *entry) {
	for s.rest.Len() > 0 {
		seq, _ := s.rest.Min()
		p := place{q.id, s.key.priority, seq}
		if m := e.entryAt(p); m != nil && m.state == available {
			return p, m
		}
		if !e.spend(0) {
			e.workLater(q, e.now())
			q.disturbed = true
			break
		}
		s.rest.DeleteMin()
	}
	return place{}, nil
}

// disturb says that messages have left q otherwise than by its channel.
func (e *Engine) disturb(q *queue) {
	if q.sidings != nil || q.outbound != nil {
		q.disturbed = true
		e.stir(q)
	}
}

// tidySidings takes off them what has gone, and ends those that are empty.
func (e *Engine) tidySidings(q *queue) {
	out := q.outbound
	if q.disturbed {
		q.disturbed = false
		for _, s := range q.sidings.list() {
			gone := func(d *declaration) bool {
				m := e.entryAt(place{q.id, s.key.priority, d.seq})
				return m == nil || m.state != available
			}
			if slices.ContainsFunc(s.declared, gone) {
				out.withdraw(s)
			}
			e.firstOfRest(q, s)
		}
		if out != nil {
			out.abandonGone()
		}
	}
	all := q.sidings
	if all == nil {
		return
	}
	all.all = slices.DeleteFunc(all.all, func(s *siding) bool {
		empty := len(s.declared)+s.rest.Len() == 0 && (!s.expecting || q.depth() == 0)
		// It keeps its place while it may have to go on with a long message.
		empty = empty && (s.lastLong == 0 || e.entryAt(place{q.id, s.key.priority, s.lastLong}) == nil)
		if empty {
			delete(all.byKey, s.key)
		}
		return empty
	})
	if len(all.all) == 0 {
		q.sidings = nil
	}
}

// waits reports whether the receiver has no room for any of s.
func (s *siding) waits() bool {
	return s.refusal != nil && (len(s.declared) == 0 || !s.declared[0].hasRoom)
}
