package state

import (
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// A Mark says which of a lane's messages a program may have seen.
type Mark struct {
	ShownTo uint64 // those up to this seq
	LostTo  uint64 // as it was when the last run ended
}

// A Sighting is what is known of one message's earlier deliveries, besides its backouts and its lane's Mark.
type Sighting uint8

// The sightings. Their numbers are in the log.
const (
	Selected Sighting = iota + 1 // this run has delivered it out of its order
	Declined                     // a program was offered it, and did nothing with it
	Lost                         // an earlier run may have delivered it, or its consumer has vanished
)

// SetShown sets the ShownTo of p's lane to p's seq.
func (s *State) SetShown(p index.Place) {
	s.scratch.shown.Place = p
	s.do(&s.scratch.shown)
}

// SightingOf returns that of the message with a seq, or 0.
func (s *State) SightingOf(seq uint64) Sighting {
	if len(s.sightings) == 0 {
		return 0
	}
	return s.sightings[seq]
}

// SetSighting is for a logged message.
func (s *State) SetSighting(p index.Place, sighting Sighting) { s.do(&opSighting{p, sighting}) }

// Decline sets a sighting that need not be logged while the lane's mark covers the message.
func (s *State) Decline(p index.Place) {
	if s.sightings[p.Seq] != Lost {
		s.doIf(false, &opSighting{p, Declined})
	}
}

// Lose is Decline for a message whose consumer may have acted on it.
func (s *State) Lose(p index.Place) { s.doIf(false, &opSighting{p, Lost}) }

// loseSight is for a restart, after which nobody knows what came of what was shown.
func (s *State) loseSight() {
	for _, q := range s.queueByID {
		for i := range q.Marks {
			mark := &q.Marks[i]
			mark.LostTo = mark.ShownTo
			s.LastSeq = max(s.LastSeq, mark.ShownTo) // or a later message could come under the mark
		}
	}
	for seq, sighting := range s.sightings {
		if sighting == Selected {
			s.sightings[seq] = Lost
		}
	}
}

// opShown says that a lane's messages up to a seq, and no others, may have been delivered.
type opShown struct{ index.Place }

func (*opShown) kind() kind { return kindShown }

func (o *opShown) apply(s *State) error {
	q := s.queueByID[o.Queue]
	if q == nil || int(o.Priority) >= len(q.Marks) {
		return errInconsistent
	}
	q.Marks[o.Priority].ShownTo = o.Seq
	return nil
}

// opSighting marks one message.
type opSighting struct {
	index.Place
	sighting Sighting
}

func (*opSighting) kind() kind { return kindSighting }

func (o *opSighting) Fields(c *codec.Codec) {
	o.Place.Fields(c)
	codec.Int(c, &o.sighting)
}

func (o *opSighting) apply(s *State) error {
	if s.Entry(o.Place) == nil {
		return errInconsistent
	}
	s.sightings[o.Seq] = o.sighting
	return nil
}
