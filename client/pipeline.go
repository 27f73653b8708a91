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
	conn    *Conn
	call    *call
	put     *putRequest
	bundle  wire.Puts
	encoder wire.Encoder
	failed  bool
	closed  bool

	// The puts that Confirm has yet to report on are these, and then these.
	answered   fifo[outcome]
	unanswered fifo[sentPut]
	// kept is the unanswered puts, as a bundle's members, to be sent again. The last few of them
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
	p := &Pipeline{conn: c, call: c.link.Load().open(), put: newPut(address, options)}
	p.bundle = wire.Puts{Address: p.put.Address, Wait: p.put.Wait}
	return p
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
	if p.unanswered.len() == 0 {
		p.call.link.seeBreak()
	}
	for err := error(nil); ; {
		switch alone := m.hasCargo() || p.failed; {
		case err != nil && !p.call.link.cutOff(err):
			return err
		case p.kept.Len() >= maxKept || p.put.Wait > 0 && p.kept.Len() >= maxWaiting || alone && p.unanswered.len() > 0:
			err = p.collect(ctx)
		case p.unanswered.len() > 0 && p.unanswered.first().keyed != (m.Key != ""): // see moveTo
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
	put := &p.put.Put
	p.kept.Grow(len(put.Message.Body) + putOverhead) // so that it is most likely encoded in place
	member := p.encoder.AppendMember(p.kept.AvailableBuffer(), put)
	p.kept.Write(member)
	sent := sentPut{link: p.call.link, size: len(member), keyed: put.Key != ""}
	if sent.link.lacks(wire.Bundles) {
		sent.number = p.sendSingly(put)
	} else {
		sent.number = p.sendBundled(member)
	}
	p.unanswered.push(sent)
}

func (p *Pipeline) sendBundled(member []byte) (number uint64) {
	p.bundle.Pipeline = p.call.request
	p.call.link.queueMember(&p.bundle, member)
	p.pushIfDue(len(member))
	return p.bundle.Number
}

func (p *Pipeline) sendSingly(put *wire.Put) (number uint64) {
	put.Request = p.call.request
	put.Pipeline = p.call.request
	p.call.link.queueNumbered(put, &put.Number)
	p.pushIfDue(len(put.Message.Body))
	return put.Number
}

// pushIfDue follows the queuing of a put.
func (p *Pipeline) pushIfDue(size int) {
	p.unpushed += size + putOverhead
	if p.unanswered.len() == 0 || p.unpushed >= pushAt {
		p.push()
	} else {
		p.call.link.pushSoon()
	}
}

// keptPut returns the put that has so many bytes of kept, from an offset.
func (p *Pipeline) keptPut(offset, size int) (*wire.Put, error) {
	alone := p.bundle
	alone.Members = p.kept.Bytes()[offset:][:size]
	return alone.First()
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
		alone := &putRequest{wire.Put{Address: p.put.Address, Wait: p.put.Wait}, p.put.counters}
		o.id, o.err = p.conn.put(ctx, alone, m)
	}
	if _, isAnswer := errors.AsType[*Error](o.err); o.err != nil && !isAnswer {
		return o.err
	}
	p.answered.push(o)
	p.failed = o.err != nil
	return nil
}

// collect waits until the oldest unanswered put has been answered.
func (p *Pipeline) collect(ctx context.Context) error {
	for before := p.unanswered.len(); p.unanswered.len() == before; {
		if a, ok := p.call.take(); ok {
			p.answerAll(a)
		} else if p.behind > 0 || p.call.link.broken() != nil {
			if err := p.catchUp(ctx); err != nil {
				return err
			}
		} else if a, err := p.nextAnswer(ctx); err == nil {
			p.answerAll(a)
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

// answerAll takes an answer that may be for several.
func (p *Pipeline) answerAll(a answer) {
	for range min(1+int(a.more), p.unanswered.len()) {
		p.answer(a)
		a.id = ID(wire.MessageID(a.id).Next())
	}
}

func (p *Pipeline) answer(a answer) {
	sent := p.unanswered.pop()
	id := a.id
	err := a.err
	if err != nil && sent.mayBeStored && !errors.Is(err, ErrOutcomeUnknown) {
		err = outcomeUnknown(err)
	}
	a.countIn(p.put.counters)
	p.kept.Next(sent.size)
	p.answered.push(outcome{id, err})
	p.failed = p.failed || err != nil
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
			sent := &p.unanswered.all()[p.unanswered.len()-p.behind]
			put, err := p.keptPut(p.kept.Len()-p.behindBytes, sent.size)
			if err != nil {
				return err
			}
			if err := l.checkPut(put); err != nil {
				return err
			}
			put.Again = sent.mayHaveGone()
			sent.again = put.Again
			sent.link = l
			sent.number = p.sendSingly(put)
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
		p.answerAll(a)
	}
	all := p.unanswered.all()
	for i := range all {
		if all[i].keyed {
			all[i].recall()
		}
	}
}

// moveTo answers the puts that the old link stored, which are the oldest, and
// those that follow a failure. The rest are then behind. So are puts with keys, since
// only an answer tells their ids. They are therefore never unanswered together with others.
func (p *Pipeline) moveTo(l *link) {
	p.takeStock()
	for p.unanswered.len() > 0 {
		sent := p.unanswered.first()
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
	p.call, p.behind, p.behindBytes = l.open(), p.unanswered.len(), p.kept.Len()
}

// Unconfirmed returns how many puts Confirm has yet to report on.
func (p *Pipeline) Unconfirmed() int { return p.answered.len() + p.unanswered.len() }

// Confirm waits for the outcome of the oldest unconfirmed put. If ctx ends first,
// or the manager does not come back, it returns [ErrOutcomeUnknown] and that put
// stays the oldest.
func (p *Pipeline) Confirm(ctx context.Context) (ID, error) {
	switch {
	case p.closed:
		return ID{}, errPipelineClosed
	case p.Unconfirmed() == 0:
		return ID{}, errors.New("no put is waiting to be confirmed")
	case p.answered.len() == 0:
		if err := p.collect(ctx); err != nil && p.answered.len() == 0 {
			return ID{}, outcomeUnknown(err)
		}
	}
	oldest := p.answered.pop()
	return oldest.id, oldest.err
}

// Close lets go of the pipeline. Puts that are unconfirmed may yet be stored.
func (p *Pipeline) Close() {
	p.closed = true
	p.call.abandon()
}
