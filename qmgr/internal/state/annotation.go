package state

import (
	"maps"

	"github.com/google/btree"

	"github.com/bargemq/barge/qmgr/internal/index"
)

// annotations are what few messages have, and an entry has no room for. Each is by seq,
// and the expiries first by queue.
type annotations struct {
	expiries  map[index.QueueID]*btree.BTreeG[expiry] // trees, which a snapshot can share
	cargoOf   map[uint64]*Cargo
	blamed    map[uint64]SequenceID // whose forbidden message a dead letter is
	sightings map[uint64]Sighting
	parked    map[uint64]index.Place

	copies       *btree.BTreeG[copyMark] // nil if there are none
	destinations []Copy                  // only ever added to
	labels       *btree.BTreeG[labelled] // nil if there are none
}

type expiry struct {
	seq uint64
	at  int64 // microseconds since 1970, by the engine's clock
}

// treeDegree is high, since each node of a long queue's tree lengthens every garbage collection.
const treeDegree = 128

var spareExpiryNodes = btree.NewFreeListG[expiry](btree.DefaultFreeListSize)

func newAnnotations() annotations {
	return annotations{
		expiries:  map[index.QueueID]*btree.BTreeG[expiry]{},
		cargoOf:   map[uint64]*Cargo{},
		blamed:    map[uint64]SequenceID{},
		sightings: map[uint64]Sighting{},
		parked:    map[uint64]index.Place{},
	}
}

func (a *annotations) cloneAnnotations() annotations {
	clone := annotations{
		expiries:     maps.Clone(a.expiries),
		cargoOf:      maps.Clone(a.cargoOf),
		blamed:       maps.Clone(a.blamed),
		sightings:    maps.Clone(a.sightings),
		parked:       maps.Clone(a.parked),
		destinations: a.destinations,
	}
	if a.copies != nil {
		clone.copies = a.copies.Clone()
	}
	if a.labels != nil {
		clone.labels = a.labels.Clone()
	}
	for id, all := range clone.expiries {
		clone.expiries[id] = all.Clone()
	}
	return clone
}

// noneOn reports whether it is sure that no message on a queue has any.
func (a *annotations) noneOn(queue index.QueueID) bool {
	return a.expiries[queue] == nil && a.copies == nil && a.labels == nil &&
		len(a.cargoOf)+len(a.blamed)+len(a.sightings)+len(a.parked) == 0
}

func (a *annotations) putOf(p index.Place, m index.Entry) opPut {
	put := opPut{Place: p, entry: m, expiry: a.ExpiryOf(p), blamed: a.blamed[m.Seq], copyTo: a.copyOf(m.Seq)}
	if c := a.CargoOf(m.Seq); c != nil {
		put.cargo = c.ID
	}
	if a.labels != nil {
		put.label, _ = a.findLabel(m.Seq)
	}
	return put
}

// renumber has the annotations of the message at p follow it to another seq.
func (s *State) renumber(p index.Place, seq uint64) {
	if seq == p.Seq {
		return
	}
	s.LastSeq = max(s.LastSeq, seq)
	s.setExpiry(index.Place{Queue: p.Queue, Seq: seq}, s.ExpiryOf(p))
	s.setExpiry(p, 0)
	s.setCopy(seq, s.copyOf(p.Seq))
	s.setCopy(p.Seq, 0)
	if label, has := s.LabelOf(p.Seq); has {
		s.SetLabel(seq, label)
		s.SetLabel(p.Seq, Label{})
	}
	if c := s.cargoOf[p.Seq]; c != nil {
		c.detach(p.Seq)
		c.attach(seq, p.Queue)
	}
	rekey(s.cargoOf, p.Seq, seq)
	rekey(s.blamed, p.Seq, seq)
	rekey(s.sightings, p.Seq, seq)
}

func rekey[V *Cargo | SequenceID | Sighting](m map[uint64]V, from, to uint64) {
	if v, ok := m[from]; ok {
		delete(m, from)
		m[to] = v
	}
}

// ExpiryOf returns when the message at p expires, in microseconds since 1970, or 0.
func (a *annotations) ExpiryOf(p index.Place) int64 {
	if len(a.expiries) == 0 {
		return 0
	}
	return a.findExpiry(p)
}

func (a *annotations) findExpiry(p index.Place) int64 {
	all := a.expiries[p.Queue]
	if all == nil {
		return 0
	}
	found, _ := all.Get(expiry{seq: p.Seq})
	return found.at
}

// setExpiry takes 0 for none.
func (a *annotations) setExpiry(p index.Place, at int64) {
	all := a.expiries[p.Queue]
	switch {
	case at != 0:
		if all == nil {
			bySeq := func(a, b expiry) bool { return a.seq < b.seq }
			all = btree.NewWithFreeListG(treeDegree, bySeq, spareExpiryNodes)
			a.expiries[p.Queue] = all
		}
		all.ReplaceOrInsert(expiry{p.Seq, at})
	case all != nil:
		all.Delete(expiry{seq: p.Seq})
		if all.Len() == 0 {
			delete(a.expiries, p.Queue)
		}
	}
}

// CargoOf returns that of the message with a seq, or nil.
func (a *annotations) CargoOf(seq uint64) *Cargo {
	if len(a.cargoOf) == 0 {
		return nil
	}
	return a.cargoOf[seq]
}

// Blame says that a dead letter, which is yet to be published, is a partner's forbidden message.
func (a *annotations) Blame(seq uint64, partner SequenceID) { a.blamed[seq] = partner }

// Blamed returns whose forbidden message a dead letter is, or 0.
func (a *annotations) Blamed(seq uint64) SequenceID { return a.blamed[seq] }
