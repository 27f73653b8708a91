package engine

// A transaction is puts and gets that one commit record will hold.
type transaction struct {
	id         uint64
	puts, gets []place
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

func (s *Session) endTx(id uint64, commit bool) {
	tx := s.txs[id]
	if tx == nil {
		return // it did nothing
	}
	delete(s.txs, id)
	s.unsettled -= len(tx.puts) + len(tx.gets)
	for _, p := range tx.puts {
		if commit {
			s.e.publish(s.e.inFeedingOrder(p))
		} else {
			s.e.remove(p)
		}
	}
	for _, p := range tx.gets {
		if commit {
			s.e.remove(p)
		} else {
			s.e.giveBack(p, true)
		}
	}
}
