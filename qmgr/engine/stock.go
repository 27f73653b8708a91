package engine

import "github.com/bargemq/barge/config"

// A stock is all that a queue knows of its entries besides its lanes.
type stock struct {
	count    [uncommitted + 1]int64 // of entries in each state
	bytes    int64                  // the weight of them all
	volatile int64                  // how many are not persistent
	inMemory int64                  // and what those take there
	outgoing map[int64]int          // its part of room.outgoing

	indexes  [fieldCount]*index // each nil until someone selects by it
	expiring *expiries          // the available messages that do, by time; or nil
}

// weight is what a message takes, cargo included.
func (e *Engine) weight(m *entry) int64 {
	if c := e.cargoOf[m.seq]; c != nil {
		return int64(m.size) + c.size
	}
	return int64(m.size)
}

// weigh counts an entry that joins q, or with a sign of -1 leaves it.
func (e *Engine) weigh(q *queue, m *entry, sign int64) {
	weight := e.weight(m)
	q.bytes += sign * weight
	if !m.persistent {
		q.volatile += sign
		q.inMemory += sign * int64(m.size)
	}
	if q.replies != nil {
		q.replies.bytes += sign * (weight + slotOverhead)
		e.replies.memory += sign * (int64(m.size) + slotOverhead)
	}
	if q.siblings != nil {
		q.siblings.bytes += sign * weight
	}
	if weight >= leastOutgoing && q.def.Usage == config.Transmission {
		if q.outgoing == nil {
			q.outgoing = map[int64]int{}
		}
		q.outgoing[roundUp(weight)] += int(sign)
		e.room.countOutgoing(roundUp(weight), int(sign))
	}
}

// dropStock is weigh for all of q's entries at once.
func (e *Engine) dropStock(q *queue) {
	if q.replies != nil {
		q.replies.bytes -= q.bytes + q.depth()*slotOverhead
		e.replies.memory -= q.inMemory + q.depth()*slotOverhead
	}
	if q.siblings != nil {
		q.siblings.bytes -= q.bytes
	}
	for size, n := range q.outgoing {
		e.room.countOutgoing(size, -n)
	}
	q.stock = stock{}
}

func (e *Engine) insert(q *queue, priority uint8, m entry) {
	q.lanes[priority].insert(m)
	e.lastSeq = max(e.lastSeq, m.seq)
	e.weigh(q, &m, +1)
	e.enter(q, priority, &m)
}

// extract undoes insert, if the message is there.
func (e *Engine) extract(q *queue, p place) (m entry, ok bool) {
	m, ok = q.lanes[p.priority].remove(p.seq)
	if ok {
		e.leave(q, p.priority, &m)
		e.weigh(q, &m, -1)
	}
	return m, ok
}

// setState changes the state of m, which is the entry at p on q.
func (e *Engine) setState(q *queue, p place, m *entry, to state) {
	e.leave(q, p.priority, m)
	m.state = to
	e.enter(q, p.priority, m)
}

// enter and leave keep the counts and indexes in step with an entry's state.
func (e *Engine) enter(q *queue, priority uint8, m *entry) {
	q.count[m.state]++
	if m.state != available {
		return
	}
	l := &q.lanes[priority]
	l.cursor = min(l.cursor, m.seq)
	for f, index := range &q.indexes {
		if index != nil {
			index.ReplaceOrInsert(e.indexKey(field(f), priority, m))
		}
	}
	if q.sidings.behind(priority, m.seq) {
		q.sidings.stragglers.ReplaceOrInsert(rankOf(priority, m.seq))
	}
	if len(e.expiries) > 0 {
		e.startExpiring(q, place{q.id, priority, m.seq})
	}
	e.stir(q)
}

func (e *Engine) leave(q *queue, priority uint8, m *entry) {
	q.count[m.state]--
	if m.state != available {
		return
	}
	for f, index := range &q.indexes {
		if index != nil {
			index.Delete(e.indexKey(field(f), priority, m))
		}
	}
	if q.sidings.behind(priority, m.seq) {
		e.disturb(q)
	}
	if q.expiring != nil {
		e.stopExpiring(q, place{q.id, priority, m.seq})
	}
}

// drop takes the message at p out of the index and gives up its content.
func (e *Engine) drop(p place) (m entry, ok bool) {
	q, l := e.laneOf(p)
	if l == nil {
		return m, false
	}
	m, ok = e.extract(q, p)
	if !ok {
		return m, false
	}
	if e.log != nil && m.state != uncommitted {
		q.left++
	}
	if len(e.expiries) > 0 {
		e.setExpiry(p, 0)
	}
	e.ease(&q.line)
	e.discard(&m)
	return m, true
}

// discard gives up the content of an entry that is on no queue.
func (e *Engine) discard(m *entry) {
	delete(e.sightings, m.seq)
	if partner, blamed := e.blamed[m.seq]; blamed {
		delete(e.blamed, m.seq)
		e.countForbidden(m, partner, -1)
		e.ease(&e.lines.definitions)
	}
	if c := e.cargoOf[m.seq]; c != nil {
		delete(e.cargoOf, m.seq)
		e.letGo(c)
		e.checkShipped(c)
	}
	switch {
	case !m.persistent:
		e.memory.free(m.pos)
		e.ease(&e.lines.memory)
	case e.log != nil:
		e.released = append(e.released, m.ref())
	}
}
