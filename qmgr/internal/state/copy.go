package state

import (
	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/codec"
)

// A copy of a message shares its blob. If it is to differ from what the blob says, the log marks
// it as a copy, with where it is going. Those addresses are few, so it gives each a number.

// A copyMark's destination is 1 more than an index in annotations.destinations.
type copyMark struct {
	seq         uint64
	destination uint32
}

// A Copy is how one differs.
type Copy struct {
	To string // its destination, or "" for none
	// Whole says that nothing else does. An audit copy has no times, and causes nothing.
	Whole bool
}

// destinationSize is the most that one takes in a checkpoint, besides its address.
const destinationSize = 12

// MarkCopy says that a message, which is yet to be published, is a copy. It reports whether a checkpoint has grown.
func (s *State) MarkCopy(seq uint64, c Copy) (grown bool) {
	grown = s.destinationNumbers[c] == 0
	if grown {
		s.do(&opDestination{len(s.destinations), c})
	}
	s.setCopy(seq, s.destinationNumbers[c])
	return grown
}

// CopyOf returns how the message with a seq differs, if it is marked as a copy.
func (a *annotations) CopyOf(seq uint64) (c Copy, isCopy bool) {
	number := a.copyOf(seq)
	if number == 0 || int(number) > len(a.destinations) { // which only a salvage may lack
		return c, number != 0
	}
	return a.destinations[number-1], true
}

func (a *annotations) copyOf(seq uint64) uint32 {
	if a.copies == nil {
		return 0
	}
	found, _ := a.copies.Get(copyMark{seq: seq})
	return found.destination
}

// setCopy takes 0 for no mark.
func (a *annotations) setCopy(seq uint64, destination uint32) {
	switch {
	case destination != 0:
		if a.copies == nil {
			a.copies = btree.NewG(treeDegree, func(a, b copyMark) bool { return a.seq < b.seq })
		}
		a.copies.ReplaceOrInsert(copyMark{seq, destination})
	case a.copies != nil:
		a.copies.Delete(copyMark{seq: seq})
		if a.copies.Len() == 0 {
			a.copies = nil
		}
	}
}

// opDestination gives one its index.
type opDestination struct {
	index int
	Copy
}

func (*opDestination) kind() kind { return kindDestination }

func (o *opDestination) Fields(c *codec.Codec) {
	codec.Int(c, &o.index)
	c.String(&o.To)
	if c.More(o.Whole) {
		c.Bool(&o.Whole)
	}
}

func (o *opDestination) apply(s *State) error {
	if o.index != len(s.destinations) {
		return errInconsistent
	}
	s.destinations = append(s.destinations, o.Copy)
	s.destinationNumbers[o.Copy] = uint32(len(s.destinations))
	s.destinationsSize += destinationSize + len(o.To)
	return nil
}
