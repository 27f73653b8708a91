package engine

import (
	"slices"

	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/keys"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// A transaction is puts and gets that one commit record will hold.
type transaction struct {
	id         uint64
	puts, gets []index.Place
	reports    []index.Place // of the delivery of its gets
	freed      int64         // what its persistent gets take, less what its puts do
	followers  int           // of its puts
	keys       []keys.Record
}

func (s *clientSession) transaction(id uint64) (*transaction, error) {
	if s.txs[id] == nil {
		if len(s.txs) >= MaxOpen {
			return nil, errTooManyOpen("transactions")
		}
		s.txs[id] = &transaction{id: id}
	}
	return s.txs[id], nil
}

// endTx gives its gets back with an outcome, unless it commits.
func (s *clientSession) endTx(id uint64, commit bool, how queues.Outcome) {
	tx := s.txs[id]
	if tx == nil {
		return // it did nothing
	}
	delete(s.txs, id)
	s.unsettled -= len(tx.puts) + tx.followers + len(tx.gets)
	staged := slices.Concat(tx.puts, tx.reports)
	if commit {
		s.e.queues.PublishLate(staged)
	} else {
		for _, p := range staged {
			s.e.queues.Unstage(p)
		}
	}
	s.e.closeKeys(tx, commit)
	for _, p := range tx.gets {
		if commit {
			s.e.queues.Note(journal.Delivered, p, s.caller.User)
			s.e.state.Remove(p)
		} else {
			s.e.queues.GiveBack(p, how)
		}
	}
}

// enlist makes a message that has just been staged part of tx.
func (s *clientSession) enlist(p index.Place, tx *transaction) {
	followers := s.e.queues.Followers(p)
	tx.puts = append(tx.puts, p)
	tx.followers += followers
	tx.freed -= s.e.queues.StagedSize()
	s.unsettled += 1 + followers
}

// enlistGet makes a message that has been delivered part of tx. Its report is staged now, or else
// the commit would have to read every message under the lock.
func (s *clientSession) enlistGet(p index.Place, tx *transaction) {
	tx.gets = append(tx.gets, p)
	if m := s.e.state.Entry(p); m.Persistent {
		tx.freed += int64(m.Size)
	}
	if report, ok := s.e.queues.StageDeliveryReport(p); ok {
		tx.reports = append(tx.reports, report)
	}
}
