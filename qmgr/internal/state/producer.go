package state

import (
	"iter"
	"slices"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/ordered"
)

// producerSize is one's usual share of a checkpoint.
const producerSize = 64

// A Producer is the record of what one client's connection has done. It is logged with the first
// of its requests that is.
type Producer struct {
	Number  uint64 // 0 until it has done anything
	Secret  [16]byte
	History wire.History

	logged bool
}

type producers struct {
	// LastProducer is the highest number that any has had.
	LastProducer uint64
	// Horizon is the highest that has been forgotten unasked.
	Horizon uint64

	byNumber map[uint64]*Producer // the logged ones
	owed     opProduced           // what Record has done, and has yet to add to what is pending; or zero
}

// Producers yields the logged ones, by number.
func (s *State) Producers() iter.Seq[*Producer] { return slices.Values(ordered.Values(s.byNumber)) }

// Record notes that a request of p's has taken effect. If anything is pending, so then is this. With keep,
// older requests are remembered beyond the usual number. It reports whether a checkpoint has grown.
func (s *State) Record(p *Producer, request uint64, keep bool) (grown bool) {
	if p.Number == 0 {
		s.LastProducer++
		p.Number = s.LastProducer
	}
	run := p.add(wire.Run{First: request, Last: request}, keep)
	switch {
	case len(s.pending) == 0:
		return false
	case p.logged: // the whole run, since some of it may not be
		s.owe(opProduced{p.Number, run, keep})
		return false
	}
	s.do(&opProducer{p})
	return true
}

// owe has one operation stand for all the requests of a run that are in one commit.
func (s *State) owe(o opProduced) {
	if s.owed.number != o.number || s.owed.run.First != o.run.First || s.owed.keep != o.keep {
		s.payOwed()
	}
	s.owed = o
}

func (s *State) payOwed() {
	if s.owed.number != 0 {
		s.pending = s.encode(s.pending, &s.owed)
		s.owed = opProduced{}
	}
}

// Forget ends p, as its client has asked.
func (s *State) Forget(p *Producer) { s.forget(p, s.Horizon) }

// Evict ends p, though its client may come back for it.
func (s *State) Evict(p *Producer) { s.forget(p, max(s.Horizon, p.Number)) }

func (s *State) forget(p *Producer, horizon uint64) {
	s.payOwed()
	s.doIf(p.logged, &opForget{p.Number, horizon})
}

// add joins a run to those that it touches, and returns the whole.
func (p *Producer) add(run wire.Run, keep bool) wire.Run {
	h := &p.History
	end := len(h.Runs)
	for end > 0 && h.Runs[end-1].First > run.Last+1 {
		end--
	}
	start := end
	for ; start > 0 && h.Runs[start-1].Last+1 >= run.First; start-- {
		run.First = min(run.First, h.Runs[start-1].First)
		run.Last = max(run.Last, h.Runs[start-1].Last)
	}
	if start == end-1 {
		h.Runs[start] = run
	} else {
		h.Runs = slices.Replace(h.Runs, start, end, run)
	}
	limit := wire.MaxRuns
	if keep {
		limit = wire.MaxRunsAside
	}
	if extra := len(h.Runs) - limit; extra > 0 {
		h.Forgotten = max(h.Forgotten, h.Runs[extra-1].Last)
		h.Runs = slices.Delete(h.Runs, 0, extra)
	}
	return run
}

func (all *producers) snapshotProducers() []op {
	ops := []op{&opForget{horizon: all.Horizon}}
	for _, p := range ordered.Values(all.byNumber) {
		copied := *p
		copied.History.Runs = slices.Clone(p.History.Runs)
		ops = append(ops, &opProducer{&copied})
	}
	return ops
}

// opProducer introduces a producer.
type opProducer struct{ *Producer }

func (*opProducer) kind() kind { return kindProducer }

func (o *opProducer) Fields(c *codec.Codec) {
	codec.Int(c, &o.Number)
	c.Array(o.Secret[:])
	c.Nested(&o.History)
}

func (o *opProducer) apply(s *State) error {
	if s.byNumber[o.Number] != nil {
		return errInconsistent
	}
	o.logged = true
	s.byNumber[o.Number] = o.Producer
	s.LastProducer = max(s.LastProducer, o.Number)
	return nil
}

// opProduced gives a producer's latest run.
type opProduced struct {
	number uint64
	run    wire.Run
	keep   bool // older runs, beyond the usual number
}

func (*opProduced) kind() kind { return kindProduced }

func (o *opProduced) Fields(c *codec.Codec) {
	codec.Int(c, &o.number)
	codec.Int(c, &o.run.First)
	codec.Int(c, &o.run.Last)
	if c.More(o.keep) {
		c.Bool(&o.keep)
	} else {
		o.keep = false
	}
}

func (o *opProduced) apply(s *State) error {
	p := s.byNumber[o.number]
	if p == nil {
		return errInconsistent
	}
	p.add(o.run, o.keep)
	return nil
}

// opForget ends a producer, if it names one, and sets the horizon.
type opForget struct{ number, horizon uint64 }

func (*opForget) kind() kind { return kindForget }

func (o *opForget) Fields(c *codec.Codec) {
	codec.Int(c, &o.number)
	codec.Int(c, &o.horizon)
}

func (o *opForget) apply(s *State) error {
	delete(s.byNumber, o.number)
	s.Horizon = o.horizon
	s.LastProducer = max(s.LastProducer, o.horizon)
	return nil
}
