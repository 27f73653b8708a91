package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	maxUnconfirmed = 1 << 16
	// maxKept bounds the copies of unanswered puts.
	maxKept = 16 << 20
	// pushAt is how much gathers for one write, counting putOverhead for each put. Less
	// takes more writes, and more keeps the manager waiting.
	pushAt      = 64 << 10
	putOverhead = 256
)

// A Pipeline puts messages to one address without waiting for each, so that many
// share a sync. They are stored in order, once each, and with no gap, even through
// a broken connection. Once Confirm fails for one, it does for the rest. Use a Pipeline from
// one goroutine.
type Pipeline struct {
	conn   *Conn
	call   *call
	put    putRequest
	failed bool
	closed bool

	// The puts that Confirm has yet to report on are these, and then these.
	answered   []outcome
	unanswered []sentPut
	// kept is the unanswered puts, encoded, to be sent again. The last few of them
	// have yet to be sent on call's link.
	kept                bytes.Buffer
	behind, behindBytes int
	unpushed            int // about how much is queued
}

type outcome struct {
	id  ID
	err error
}

type sentPut struct {
	link   *link
	number uint64
	size   int
	again  bool // see wire.Put
	keyed  bool
	// A put with a key is sent again whatever became of it. These say what did, on earlier links.
	stored, mayBeStored bool
}

var (
	errPipelineClosed = errors.New("the pipeline has been closed")
	errEarlierFailed  = public(wire.Errorf(wire.EarlierFailed, "the message was not stored, because one before it failed"))
)

// Pipeline starts a pipeline to an address.
func (c *Conn) Pipeline(address string, options ...PutOption) *Pipeline {
	return &Pipeline{conn: c, call: c.link.Load().open(), put: newPut(address, options)}
}

// Send starts a put, and waits only if the connection is congested, or if m has
// attachments or a body over 256 KiB. The caller may reuse m's memory at once.
// Behind unconfirmed puts, it may be held back for a millisecond to share a write.
// After an error, m is no part of the pipeline, which can go on without it.
func (p *Pipeline) Send(ctx context.Context, m Message) error {
	if p.closed {
		return errPipelineClosed
	}
	if p.Unconfirmed() == maxUnconfirmed {
		return fmt.Errorf("%d puts are unconfirmed, which is the limit: call Confirm", maxUnconfirmed)
	}
	if err := m.encodeInto(&p.put.Put); err != nil {
		return err
	}
	if err := p.call.link.checkPut(&p.put.Put); err != nil {
		return err
	}
	if len(p.unanswered) == 0 {
		p.call.link.seeBreak()
	}
	for err := error(nil); ; {
		switch alone := m.hasCargo() || p.failed; {
		case err != nil && !p.call.link.cutOff(err):
			return err
		case p.kept.Len() >= maxKept || p.put.Wait > 0 && p.kept.Len() >= maxWaiting || alone && len(p.unanswered) > 0:
			err = p.collect(ctx)
		case len(p.unanswered) > 0 && p.unanswered[0].keyed != (m.Key != ""): // see moveTo
			err = p.collect(ctx)
		case alone:
			return p.sendAlone(ctx, &m)
		case p.behind > 0 || p.call.link.broken() != nil:
			err = p.catchUp(ctx)
		default:
			if err = p.call.link.awaitRoom(ctx); err == nil {
				p.sendAndKeep()
				return nil
			}
		}
	}
}

func (p *Pipeline) sendAndKeep() {
	before := p.kept.Len()
	number := p.send(&p.put.Put, &p.kept)
	sent := sentPut{link: p.call.link, number: number, size: p.kept.Len() - before, keyed: p.put.Key != ""}
	p.unanswered = append(p.unanswered, sent)
}

func (p *Pipeline) send(put *wire.Put, kept *bytes.Buffer) (number uint64) {
	put.Request, put.Pipeline = p.call.request, p.call.request
	l := p.call.link
	l.queueNumbered(put, &put.Number, kept)
	p.unpushed += len(put.Message.Body) + putOverhead
	if len(p.unanswered) == 0 || p.unpushed >= pushAt {
		p.push()
	} else {
		l.pushSoon()
	}
	return put.Number
}

func (p *Pipeline) push() {
	if p.unpushed > 0 {
		p.unpushed = 0
		p.call.link.push()
	}
}

// sendAlone is for when no put is unanswered.
func (p *Pipeline) sendAlone(ctx context.Context, m *Message) error {
	o := outcome{err: errEarlierFailed}
	if !p.failed {
		alone := putRequest{wire.Put{Address: p.put.Address, Wait: p.put.Wait}, p.put.counters}
		o.id, o.err = p.conn.put(ctx, alone, m)
	}
	if _, isAnswer := errors.AsType[*Error](o.err); o.err != nil && !isAnswer {
		return o.err
	}
	p.answered, p.failed = append(p.answered, o), o.err != nil
	return nil
}

// collect waits until the oldest unanswered put has been answered.
func (p *Pipeline) collect(ctx context.Context) error {
	for before := len(p.unanswered); len(p.unanswered) == before; {
		if a, ok := p.call.take(); ok {
			p.answer(a)
		} else if p.behind > 0 || p.call.link.broken() != nil {
			if err := p.catchUp(ctx); err != nil {
				return err
			}
		} else if a, err := p.nextAnswer(ctx); err == nil {
			p.answer(a)
		} else if !p.call.link.cutOff(err) {
			return err
		}
	}
	return nil
}

func (p *Pipeline) nextAnswer(ctx context.Context) (answer, error) {
	p.push()
	return p.call.next(ctx)
}

func (p *Pipeline) answer(a answer) {
	id := a.id
	err := a.err
	if err != nil && p.unanswered[0].mayBeStored && !errors.Is(err, ErrOutcomeUnknown) {
		err = outcomeUnknown(err)
	}
	a.countIn(p.put.counters)
	p.kept.Next(p.unanswered[0].size)
	p.unanswered, p.answered, p.failed = p.unanswered[1:], append(p.answered, outcome{id, err}), p.failed || err != nil
}

// catchUp sends again, on a live link, the puts that a broken one did not store.
func (p *Pipeline) catchUp(ctx context.Context) error {
	return p.conn.retry(ctx, func(l *link) error {
		if l != p.call.link {
			p.moveTo(l)
		}
		for ; p.behind > 0; p.behind-- {
			if err := l.awaitRoom(ctx); err != nil {
				return err
			}
			sent := &p.unanswered[len(p.unanswered)-p.behind]
			f, err := wire.Decode(p.kept.Bytes()[p.kept.Len()-p.behindBytes:][:sent.size])
			if err != nil {
				return err
			}
			put := f.(*wire.Put)
			if err := l.checkPut(put); err != nil {
				return err
			}
			put.Again = sent.mayHaveGone()
			sent.again = put.Again
			sent.link = l
			sent.number = p.send(put, nil)
			p.behindBytes -= sent.size
		}
		return nil
	})
}

func (s *sentPut) mayHaveGone() bool { return s.again || s.link.recalled.Restarted }

// recall notes what became of a put on its link, which has been replaced.
func (s *sentPut) recall() {
	fate := s.link.fate(s.number)
	s.stored = s.stored || fate == nil
	s.mayBeStored = s.mayBeStored || !s.link.cutOff(fate)
}

// takeStock learns all that can be known of the puts on a link that has been replaced.
func (p *Pipeline) takeStock() {
	for a, ok := p.call.take(); ok; a, ok = p.call.take() {
		p.answer(a)
	}
	for i := range p.unanswered {
		if p.unanswered[i].keyed {
			p.unanswered[i].recall()
		}
	}
}

// moveTo answers the puts that the old link stored, which are the oldest, and
// those that follow a failure. The rest are then behind. So are puts with keys, since
// only an answer tells their ids. They are therefore never unanswered together with others.
func (p *Pipeline) moveTo(l *link) {
	p.takeStock()
	for len(p.unanswered) > 0 {
		sent := &p.unanswered[0]
		var id ID
		err := sent.link.fate(sent.number)
		undone := sent.link.cutOff(err)
		if (undone || sent.keyed) && !p.failed {
			break
		}
		switch {
		case err == nil && sent.keyed:
			err = errEarlierFailed // which answer puts in doubt
		case err == nil:
			id = ID(sent.link.welcome.Ticket.IDOf(sent.number))
		case undone && sent.mayHaveGone():
			err = outcomeUnknown(errNoRecord)
		case undone:
			err = errEarlierFailed
		}
		p.answer(answer{id: id, err: err})
	}
	p.call, p.behind, p.behindBytes = l.open(), len(p.unanswered), p.kept.Len()
}

// Unconfirmed returns how many puts Confirm has yet to report on.
func (p *Pipeline) Unconfirmed() int { return len(p.answered) + len(p.unanswered) }

// Confirm waits for the outcome of the oldest unconfirmed put. If ctx ends first,
// or the manager does not come back, it returns [ErrOutcomeUnknown] and that put
// stays the oldest.
func (p *Pipeline) Confirm(ctx context.Context) (ID, error) {
	switch {
	case p.closed:
		return ID{}, errPipelineClosed
	case p.Unconfirmed() == 0:
		return ID{}, errors.New("no put is waiting to be confirmed")
	case len(p.answered) == 0:
		if err := p.collect(ctx); err != nil && len(p.answered) == 0 {
			return ID{}, outcomeUnknown(err)
		}
	}
	oldest := p.answered[0]
	if len(p.answered) == 1 {
		p.answered = p.answered[:0] // which keeps its memory
	} else {
		p.answered = p.answered[1:]
	}
	return oldest.id, oldest.err
}

// Close lets go of the pipeline. Puts that are unconfirmed may yet be stored.
func (p *Pipeline) Close() {
	p.closed = true
	p.call.abandon()
}
