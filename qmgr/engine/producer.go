package engine

import (
	"container/list"
	"io"
	"math"
	"slices"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	// maxAbsent is how many producers are remembered after their connections have broken.
	maxAbsent = 16_384
	// producerSnapshotSize is the usual share of a checkpoint.
	producerSnapshotSize = 64
)

// A producer is the record of what one client's connection has done.
type producer struct {
	number  uint64 // 0 until it has done anything
	secret  [16]byte
	history wire.History
	logged  bool

	session *Session      // until that ends
	absence *list.Element // and then in producers.absent
}

type producers struct {
	bySecret map[[16]byte]*producer
	byNumber map[uint64]*producer // the logged ones
	absent   list.List            // of *producer, the longest gone first
	last     uint64
	horizon  uint64 // the highest number that has been forgotten unasked
}

// Ticket makes the session a producer, so that it may number its requests.
func (s *Session) Ticket() (wire.Ticket, error) {
	e := s.e
	var random [32]byte
	if _, err := io.ReadFull(e.env.Random, random[:]); err != nil {
		return wire.Ticket{}, err
	}
	s.ticket = wire.Ticket{Secret: [16]byte(random[:16]), Prefix: [16]byte(random[16:]), Run: e.run, Since: e.producers.last}
	s.producer = &producer{secret: s.ticket.Secret, session: s}
	e.producers.bySecret[s.ticket.Secret] = s.producer
	return s.ticket, nil
}

func numberOf(f wire.Frame) uint64 {
	switch f := f.(type) {
	case *wire.Put:
		return f.Number
	case *wire.Settle:
		return f.Number
	case *wire.End:
		return f.Number
	}
	return 0
}

func (s *Session) checkNumber(number uint64) error {
	if number != 0 && (s.producer == nil || number <= s.lastNumber) {
		return wire.Errorf(wire.ProtocolError, "request number %d is out of order", number)
	}
	return nil
}

// record notes that a request has taken effect. If it has added to the commit,
// so does this.
func (s *Session) record(number uint64) {
	if number == 0 {
		return
	}
	e, p := s.e, s.producer
	if p.number == 0 {
		e.producers.last++
		p.number = e.producers.last
	}
	// Whether a put that waits aside has taken effect must not be forgotten.
	keep := len(s.delays) > 0 && s.has(wire.WaitsAside)
	run := p.add(wire.Run{First: number, Last: number}, keep)
	s.lastNumber = max(s.lastNumber, number)
	switch {
	case len(e.ops) == 0:
	case p.logged:
		e.op.produced = opProduced{p.number, run, keep}
		e.note(&e.op.produced)
	default:
		p.logged, e.producers.byNumber[p.number] = true, p
		e.note(p.asOp())
		e.setLimits(e.catalog, e.catalogSize)
	}
}

// add joins a run to those that it touches, and returns the whole.
func (p *producer) add(run wire.Run, keep bool) wire.Run {
	h := &p.history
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

func (s *Session) recall(f *wire.Recall) {
	e := s.e
	if p := e.producers.bySecret[f.Ticket.Secret]; p != nil && p.session != nil && p.session != s {
		p.session.fail(wire.Errorf(wire.Replaced, "the client has connected again"))
	}
	answer := wire.Recalled{Request: f.Request, Restarted: f.Ticket.Run != e.run}
	if p := e.producers.bySecret[f.Ticket.Secret]; p != nil {
		answer.History = p.history
	} else if e.producers.horizon > f.Ticket.Since {
		answer.History.Forgotten = math.MaxUint64
	}
	s.peer.Send(&answer, e.written)
}

func (s *Session) forget(f *wire.Forget) {
	p := s.e.producers.bySecret[f.Secret]
	if p == nil || p.session != nil && p.session != s {
		return
	}
	if p == s.producer {
		s.producer = nil
		s.orderly = s.has(wire.OrderlyClose)
	}
	s.e.forgetProducer(p)
	s.e.commit()
}

// retire keeps the session's record for its client to come back for.
func (s *Session) retire() {
	all, p := &s.e.producers, s.producer
	switch {
	case p == nil:
	case p.number == 0:
		s.e.forgetProducer(p)
	default:
		p.session, p.absence = nil, all.absent.PushBack(p)
	}
	for all.absent.Len() > maxAbsent {
		oldest := all.absent.Front().Value.(*producer)
		all.horizon = max(all.horizon, oldest.number)
		s.e.forgetProducer(oldest)
	}
}

func (e *Engine) forgetProducer(p *producer) {
	if e.producers.remove(p); p.logged {
		e.note(&opForget{p.number, e.producers.horizon})
	}
}

func (all *producers) remove(p *producer) {
	delete(all.bySecret, p.secret)
	if delete(all.byNumber, p.number); p.absence != nil {
		all.absent.Remove(p.absence)
	}
}

func (all *producers) snapshot() []op {
	ops := []op{&opForget{horizon: all.horizon}}
	for _, p := range inOrder(all.byNumber) {
		ops = append(ops, p.asOp())
	}
	return ops
}

// opProducer introduces a producer.
type opProducer struct {
	number  uint64
	secret  [16]byte
	history wire.History
}

func (p *producer) asOp() *opProducer {
	return &opProducer{p.number, p.secret, wire.History{Runs: slices.Clone(p.history.Runs), Forgotten: p.history.Forgotten}}
}

func (*opProducer) kind() opKind { return kindProducer }

func (o *opProducer) Fields(c *codec.Codec) {
	codec.Int(c, &o.number)
	c.Array(o.secret[:])
	c.Nested(&o.history)
}

func (o *opProducer) apply(e *Engine) error {
	all, p := &e.producers, &producer{number: o.number, secret: o.secret, history: o.history, logged: true}
	if all.byNumber[p.number] != nil {
		return errInconsistent
	}
	all.bySecret[p.secret], all.byNumber[p.number], p.absence = p, p, all.absent.PushBack(p)
	all.last = max(all.last, p.number)
	return nil
}

// opProduced gives a producer's latest run.
type opProduced struct {
	number uint64
	run    wire.Run
	keep   bool // older runs, beyond the usual number
}

func (*opProduced) kind() opKind { return kindProduced }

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

func (o *opProduced) apply(e *Engine) error {
	p := e.producers.byNumber[o.number]
	if p == nil {
		return errInconsistent
	}
	p.add(o.run, o.keep)
	return nil
}

// opForget ends a producer, if it names one, and sets the horizon.
type opForget struct{ number, horizon uint64 }

func (*opForget) kind() opKind { return kindForget }

func (o *opForget) Fields(c *codec.Codec) {
	codec.Int(c, &o.number)
	codec.Int(c, &o.horizon)
}

func (o *opForget) apply(e *Engine) error {
	all := &e.producers
	if p := all.byNumber[o.number]; p != nil {
		all.remove(p)
	}
	all.horizon, all.last = o.horizon, max(all.last, o.horizon)
	return nil
}
