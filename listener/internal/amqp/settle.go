package amqp

import (
	"cmp"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

// An unsettled is a message that a client has been sent, and that qmgr holds for it.
type unsettled struct {
	stream  *stream
	tag     uint64
	expires time.Time // zero if it does not
}

// A settlement is what a client has made of one.
type settlement struct {
	unsettled
	id    uint32
	state frame.State
}

func (s *session) disposition(fields *codec.Fields) error {
	d, err := frame.ReadDisposition(fields)
	if err != nil || !d.Receives { // Barge has settled whatever it has received
		s.c.transactions[d.State.Tx].doom(err)
		return err
	}
	if d.State.Outcome == codec.Unknown && !d.Settled {
		return nil
	}
	var toConfirm []settlement
	var found uint32
	s.eachUnsettled(d.First, d.Last, func(id uint32, held unsettled) {
		found++
		made := settlement{unsettled: held, id: id, state: d.State}
		if d.State.Outcome == codec.Unknown {
			made.state = held.stream.usual
			made.state.Outcome = cmp.Or(made.state.Outcome, codec.Released)
			made.state.Tx = d.State.Tx
		}
		err := made.carryOut(!d.Settled)
		held.stream.fail(err)
		if err == nil && !d.Settled && d.State.Tx == 0 {
			toConfirm = append(toConfirm, made)
		}
	})
	// A message that has been given back will come again, so the work that was done with it must not commit.
	if found <= d.Last-d.First && int32(d.First-s.recalled) < 0 {
		s.c.transactions[d.State.Tx].doom(errEnded)
	}
	if len(toConfirm) > 0 {
		s.confirmOnceSynced(toConfirm)
	}
	return nil
}

// eachUnsettled passes over deliveries that are settled, or have been given back. It takes no longer
// for a range that is wider than they are many.
func (s *session) eachUnsettled(first, last uint32, do func(id uint32, held unsettled)) {
	visit := func(id uint32) {
		held, found := s.unsettled[id]
		if found {
			do(id, held)
		}
	}
	width := last - first
	if uint64(width) < uint64(len(s.unsettled)) {
		for offset := range width + 1 {
			visit(first + offset)
		}
		return
	}
	var offsets []uint32
	for id := range s.unsettled {
		if id-first <= width {
			offsets = append(offsets, id-first)
		}
	}
	slices.Sort(offsets)
	for _, offset := range offsets {
		visit(first + offset)
	}
}

func (s *session) confirmOnceSynced(all []settlement) {
	s.c.ask(&wire.Flush{Request: s.c.number()}, func(error) {
		for _, made := range all {
			made.confirm(true)
		}
	})
}

// carryOut returns only an error that ends the link, which gives the message back.
func (made settlement) carryOut(toConfirm bool) error {
	st := made.stream
	tx, err := st.c.transactionOf(made.state.Tx)
	if err == nil {
		err = made.check()
	}
	if err != nil {
		tx.doom(err)
		return err
	}
	delete(st.session.unsettled, made.id)
	st.unsettled--
	switch {
	case made.state.Outcome == codec.Accepted:
		st.c.host.Send(&wire.Settle{Stream: st.request, Tag: made.tag, Tx: made.state.Tx})
	case tx == nil:
		made.giveBack(true)
	default:
		tx.returns = append(tx.returns, made)
	}
	if tx != nil {
		tx.used = true
		st.lastTx = tx
	}
	if tx != nil && toConfirm {
		tx.toSettle = append(tx.toSettle, made)
	}
	st.advance()
	return nil
}

func (made settlement) check() error {
	switch {
	case made.state.Annotated:
		return frame.Errorf(frame.NotImplemented,
			"a message that is given back cannot be changed: leave the annotations out of the outcome")
	case made.state.Tx != 0 && made.stream.fromKernel:
		return wire.Errorf(wire.WrongQueueType,
			"a message from a System V queue cannot be part of a transaction: acknowledge it outside one")
	}
	return nil
}

// giveBack tells qmgr of any outcome but accepted. One that does not stand has been rolled back.
func (made settlement) giveBack(stands bool) {
	st := made.stream
	if st.released { // which has given it back
		return
	}
	state := made.state
	// Barge cannot keep a message from just one link, so one that is undeliverable there is moved aside.
	// But JMS says the same of one that has expired in its hands, which is left to expire here.
	expired := !made.expires.IsZero() && !time.Now().Add(expiryDoubt).Before(made.expires)
	aside := state.Outcome == codec.Rejected || state.Undeliverable && !expired
	fails := aside || state.Failed && !state.Undeliverable || made.listenerThrew()
	st.c.host.Send(&wire.Settle{
		Stream: st.request, Tag: made.tag, Backout: true, Aside: aside, Declined: !fails || !stands,
	})
}

// listenerThrew tells apart Qpid JMS's two reasons to release a message, lest one that a listener cannot take
// come back for ever. It releases what it has fetched ahead only once it has stopped the link, or in a
// transacted session, where a listener's failure releases nothing.
func (made settlement) listenerThrew() bool {
	st := made.stream
	running := st.credit > 0 && !st.drains
	return st.c.isQpidJMS && made.state.Outcome == codec.Released && running && !st.session.transacted
}

// expiryDoubt allows for a client that counts a lifetime from its sending, and by another clock.
const expiryDoubt = time.Second

// confirm settles a delivery that the client has left unsettled, now that its outcome is synced or rolled back.
func (made settlement) confirm(stands bool) {
	st := made.stream
	state := made.state
	if !stands {
		state = frame.State{Outcome: codec.Modified, Failed: state.Outcome == codec.Accepted}
	}
	if st.audible() {
		st.c.out.settle(st.session.channel, false, made.id, state)
	}
}

// oldestTagOf returns 0 if a consumer has nothing unsettled.
func (s *session) oldestTagOf(k *consumer) (tag uint64) {
	for _, held := range s.unsettled {
		if held.stream.consumer == k && (tag == 0 || held.tag < tag) {
			tag = held.tag
		}
	}
	return tag
}
