package transfer

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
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

func compareSidingKeys(a, b sidingKey) int {
	return cmp.Or(cmp.Compare(a.destination, b.destination), cmp.Compare(a.priority, b.priority))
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
	stragglers *btree.BTreeG[index.Rank]
}

// sidingFor makes the siding if there is none.
func (q *transmission) sidingFor(key sidingKey) *siding {
	if q.sidings == nil {
		q.sidings = &sidings{byKey: map[sidingKey]*siding{},
			stragglers: btree.NewOrderedG[index.Rank](queues.BTreeDegree)}
	}
	all := q.sidings
	if all.byKey[key] == nil {
		all.byKey[key] = &siding{key: key, rest: btree.NewOrderedG[uint64](queues.BTreeDegree)}
		all.all = append(all.all, all.byKey[key])
	}
	return all.byKey[key]
}

// contend has the messages for an address ask for room, beginning with those that are being taken back.
func (q *transmission) contend(key sidingKey) *siding {
	s := q.sidingFor(key)
	s.contended = true
	s.expecting = true
	return s
}

// stopExpecting lets the sidings that are still empty be ended, and reports whether any expected a message.
func (all *sidings) stopExpecting() (expected bool) {
	for _, s := range all.list() {
		expected = expected || s.expecting
		s.expecting = false
	}
	return expected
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
func (q *transmission) nextUnsorted() (index.Place, *index.Entry) {
	all := q.sidings
	if all == nil {
		return q.Next()
	}
	for all.stragglers.Len() > 0 {
		first, _ := all.stragglers.Min()
		p := first.On(q.ID)
		if m := q.Lanes[p.Priority].Find(p.Seq); m != nil && m.State == index.Available {
			return p, m
		}
		all.pass(p)
	}
	for priority := range slices.Backward(q.Lanes[:]) {
		if m := q.Lanes[priority].FirstAvailableAfter(&all.passed[priority]); m != nil {
			return q.Place(uint8(priority), m.Seq), m
		}
	}
	return index.Place{}, nil
}

func (all *sidings) pass(p index.Place) {
	if all != nil {
		all.stragglers.Delete(index.RankOf(p.Priority, p.Seq))
		all.passed[p.Priority] = max(all.passed[p.Priority], p.Seq)
	}
}

// shunt puts a message on a siding.
func (out *outbound) shunt(p index.Place, key sidingKey, hasCargo bool) {
	s := out.queue.sidingFor(key)
	if last := len(s.declared) - 1; last >= 0 && p.Seq <= s.declared[last].seq {
		out.withdraw(s)
	}
	s.rest.ReplaceOrInsert(p.Seq)
	s.expecting = false
	if hasCargo {
		s.lastCargo = max(s.lastCargo, p.Seq)
	}
	out.queue.sidings.pass(p)
}

// firstOfRest returns the first message of s that is not declared, or nil. It drops those that have gone.
func (t *Table) firstOfRest(q *transmission, s *siding) (index.Place, *index.Entry) {
	for s.rest.Len() > 0 {
		seq, _ := s.rest.Min()
		p := q.Place(s.key.priority, seq)
		if m := t.state.Entry(p); m != nil && m.State == index.Available {
			return p, m
		}
		if !t.queues.Spend(0) {
			t.queues.WorkLater(q.Live, t.queues.Now())
			q.disturbed = true
			break
		}
		s.rest.DeleteMin()
	}
	return index.Place{}, nil
}

// tidySidings takes off them what has gone, and ends those that are empty.
func (t *Table) tidySidings(q *transmission) {
	out := q.outbound
	if q.disturbed {
		q.disturbed = false
		for _, s := range q.sidings.list() {
			gone := func(d *declaration) bool {
				m := t.state.Entry(q.Place(s.key.priority, d.seq))
				return m == nil || m.State != index.Available
			}
			if slices.ContainsFunc(s.declared, gone) {
				out.withdraw(s)
			}
			t.firstOfRest(q, s)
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
		empty := len(s.declared)+s.rest.Len() == 0 && (!s.expecting || q.Backlog() == 0)
		// It keeps its place while it may have to go on with a long message.
		empty = empty && (s.lastLong == 0 || t.state.Entry(q.Place(s.key.priority, s.lastLong)) == nil)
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
