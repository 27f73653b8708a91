package engine

import "github.com/bargemq/barge/config"

// A transaction is puts and gets that one commit record will hold.
type transaction struct {
	id         uint64
	puts, gets []place
	freed      int64 // what its persistent gets take, less what its puts do
}

func (s *Session) transaction(id uint64) (*transaction, error) {
	if s.txs[id] == nil {
		if len(s.txs) >= MaxOpen {
			return nil, errTooManyOpen("transactions")
		}
		s.txs[id] = &transaction{id: id}
	}
	return s.txs[id], nil
}

// endTx gives its gets back with an outcome, unless it commits.
func (s *Session) endTx(id uint64, commit bool, how outcome) {
	tx := s.txs[id]
	if tx == nil {
		return // it did nothing
	}
	delete(s.txs, id)
	s.unsettled -= len(tx.puts) + len(tx.gets)
	for _, p := range tx.puts {
		if commit {
			s.e.publish(s.e.inArrivalOrder(p))
		} else {
			s.e.remove(p)
		}
	}
	for _, p := range tx.gets {
		if commit {
			s.e.remove(p)
		} else {
			s.e.giveBack(p, how)
		}
	}
}

// inArrivalOrder moves a put to the tail of a queue whose feeder or handles go
// by seq, and may have passed it while it was uncommitted.
func (e *Engine) inArrivalOrder(p place) place {
	q := e.queueByID[p.queue]
	if q.kernel == nil && q.def.DeliveryMode != config.Notice {
		return p
	}
	m, _ := e.extract(q, p)
	m.seq = e.lastSeq + 1
	moved := place{q.id, p.priority, m.seq}
	e.setExpiry(moved, e.expiryOf(p))
	e.setExpiry(p, 0)
	if c := e.cargoOf[p.seq]; c != nil {
		delete(e.cargoOf, p.seq)
		e.cargoOf[m.seq] = c
	}
	e.insert(q, p.priority, m)
	return moved
}
