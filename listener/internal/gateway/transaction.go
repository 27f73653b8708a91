package gateway

import "github.com/bargemq/barge/ipc/wire"

// A Transaction is puts and settlements that take effect together. qmgr hears of it at its first use.
type Transaction struct {
	id       uint64
	used     bool
	backouts []wire.Settle // which wait for its end
}

// Begin starts a transaction. It fails with a [LimitError].
func (r *Request) Begin() (*Transaction, error) {
	s := r.session
	if err := s.allowed.check(len(s.transactions)); err != nil {
		return nil, err
	}
	s.lastTx++
	tx := &Transaction{id: s.lastTx}
	s.transactions[tx.id] = tx
	return tx, nil
}

// Enlist makes a put part of tx.
func (*Request) Enlist(put *wire.Put, tx *Transaction) {
	put.Tx = tx.id
	tx.used = true
}

// End commits tx, or backs it out.
func (r *Request) End(tx *Transaction, commit bool) { r.session.endTransaction(tx, commit, r.number()) }

func (s *Session) endTransaction(tx *Transaction, commit bool, request uint64) {
	delete(s.transactions, tx.id)
	for _, settle := range tx.backouts {
		if s.streams[settle.Stream] != nil { // or else the subscription's end has given it back
			settle.Aside = settle.Aside && commit
			s.sendInOrder(&settle)
		}
	}
	s.sendInOrder(&wire.End{Request: request, Tx: tx.id, Commit: commit})
}
