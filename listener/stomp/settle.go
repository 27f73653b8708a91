package stomp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

// deliveryID names one delivery, and never another: not of the same message, nor on another connection.
func (s *session) deliveryID(stream, tag uint64) string {
	return s.id + "-" + strconv.FormatUint(stream, 10) + "-" + strconv.FormatUint(tag, 10)
}

func (s *session) namedDelivery(f *frame) string {
	if s.parser.version == v12 {
		return cmp.Or(f.get("id"), f.get("message-id"))
	}
	return cmp.Or(f.get("message-id"), f.get("id"))
}

// deliveryIn returns the delivery that an ACK names. Its subscription is nil if that is not open here.
func (s *session) deliveryIn(f *frame) (sub *subscription, tag uint64, err error) {
	id := s.namedDelivery(f)
	session, numbers, _ := strings.Cut(id, "-")
	streamText, tagText, _ := strings.Cut(numbers, "-")
	stream, badStream := strconv.ParseUint(streamText, 10, 64)
	tag, badTag := strconv.ParseUint(tagText, 10, 64)
	if badStream != nil || badTag != nil {
		return nil, 0, malformed("the %s names %.64q, which is no delivery: give the message's ack header as id, or before 1.2 its message-id", f.command, id)
	} else if session != s.id {
		return nil, 0, nil
	}
	return s.streams[stream], tag, nil
}

// acknowledge is for ACK and NACK.
func (s *session) acknowledge(f *frame) error {
	sub, tag, badID := s.deliveryIn(f)
	tx, badTx := s.transactionOf(f)
	how, badOption := settlementOf(f)
	if err := cmp.Or(badID, badTx, badOption); err != nil {
		return err
	}
	var tags []uint64
	if sub != nil {
		tags = sub.release(tag)
	}
	if len(tags) == 0 {
		if sub == nil && s.gaveBack && f.command == "ACK" && strings.HasPrefix(s.namedDelivery(f), s.id) {
			s.ackDropped = true
		}
		return stale(f, sub, tx)
	}
	for _, tag := range tags {
		settle := how
		settle.Stream, settle.Tag = sub.stream, tag
		switch {
		case tx == nil:
			s.sendInTurn(&settle)
		case settle.Backout:
			tx.used, tx.refused = true, append(tx.refused, settle)
		default:
			tx.used, settle.Tx = true, tx.id
			s.sendInTurn(&settle)
		}
	}
	s.sendInTurn(&wire.Credit{Stream: sub.stream, Messages: uint32(len(tags)), Demand: sub.demands()})
	return nil
}

func settlementOf(f *frame) (wire.Settle, error) {
	if f.command == "ACK" {
		return wire.Settle{}, nil
	}
	requeue, given, err := f.flag("requeue")
	return wire.Settle{Backout: true, Aside: given && !requeue}, err
}

// stale answers for a delivery that is held no longer. That is harmless, unless
// a receipt or a commit would then say that something had been done.
func stale(f *frame, sub *subscription, tx *transaction) error {
	if tx == nil && (f.get("receipt") == "" || sub != nil && sub.mode == auto && f.command == "ACK") {
		return nil
	}
	return wire.Errorf(wire.NoMessage, "the %s is for a delivery that has been settled or given back already, or came on another connection: it has changed nothing", f.command)
}

// release returns the tags that an ACK or a NACK of one covers, and forgets them.
func (sub *subscription) release(tag uint64) (tags []uint64) {
	at, held := slices.BinarySearch(sub.holds, tag)
	switch {
	case !held:
	case sub.mode == cumulative || at == 0:
		tags, sub.holds = sub.holds[:at+1], sub.holds[at+1:]
	default:
		tags, sub.holds = []uint64{tag}, slices.Delete(sub.holds, at, at+1)
	}
	return tags
}

// demands reports, once, that the time has come for the message that qmgr is keeping back.
func (sub *subscription) demands() bool {
	due := sub.asked && len(sub.holds) == 0
	sub.asked = sub.asked && !due
	return due
}

type transaction struct {
	id      uint64
	used    bool
	refused []wire.Settle // its NACKs, which wait for its end
}

// transactionOf returns nil for a frame that names none.
func (s *session) transactionOf(f *frame) (*transaction, error) {
	name, given := f.lookup("transaction")
	if given && s.transactions[name] == nil {
		return nil, malformed("this connection has no transaction %.64q: send BEGIN first", name)
	}
	return s.transactions[name], nil
}

var errNoTransaction = malformed("the frame names no transaction: give it a transaction header")

func (s *session) begin(f *frame) error {
	switch name := f.get("transaction"); {
	case name == "":
		return errNoTransaction
	case s.transactions[name] != nil:
		return malformed("transaction %.64q has begun already: end it, or choose another name", name)
	case len(s.transactions) == s.allowed.open:
		return s.allowed.errTooMany("transactions open", "end some")
	default:
		s.lastTx++
		s.transactions[strings.Clone(name)] = &transaction{id: s.lastTx}
		return nil
	}
}

// end is for COMMIT and ABORT.
func (s *session) end(f *frame) error {
	tx, err := s.transactionOf(f)
	if tx == nil {
		return cmp.Or(err, errNoTransaction)
	}
	s.endTransaction(f.get("transaction"), f.command == "COMMIT", s.stepOf(f))
	return nil
}

func (s *session) endTransaction(name string, commit bool, request uint64) {
	tx := s.transactions[name]
	delete(s.transactions, name)
	for _, settle := range tx.refused {
		if s.streams[settle.Stream] != nil { // or else UNSUBSCRIBE has given it back
			settle.Aside = settle.Aside && commit
			s.sendInTurn(&settle)
		}
	}
	s.sendInTurn(&wire.End{Request: request, Tx: tx.id, Commit: commit})
}
