package amqp

import (
	"cmp"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/listener/internal/amqp/message"
)

var (
	errXA = frame.Errorf(frame.NotImplemented,
		"Barge has no XA or other distributed transactions: use a local one, and keys against repeats")
	errNoRequest = frame.Errorf(frame.DecodeError, "a coordinator takes only a declare or a discharge")
)

// A coordinator is a link on which a client begins and ends transactions. It answers in order.
type coordinator struct {
	producer *producer
	replies  []*reply
}

type reply struct {
	receipt
	state frame.State // which has no outcome until it is ready
}

func newCoordinator(p *producer, t frame.Terminus) (*coordinator, error) {
	for _, wanted := range []string{"amqp:distributed-transactions", "amqp:promotable-transactions"} {
		if t.Capabilities.Has(wanted) {
			return nil, errXA
		}
	}
	return &coordinator{producer: p}, nil
}

func (k *coordinator) take(d receipt, payload []byte) {
	r := &reply{receipt: d}
	k.replies = append(k.replies, r)
	answer := func(state frame.State) {
		r.state = state
		k.sendReplies()
	}
	request := message.ValueIn(payload).Fields()
	err := errNoRequest
	switch request.Of {
	case codec.Declare:
		err = k.declare(&request, answer)
	case codec.Discharge:
		err = k.discharge(&request, answer)
	}
	if err != nil {
		answer(frame.State{Outcome: codec.Rejected, Err: err})
	}
}

func (k *coordinator) sendReplies() {
	for len(k.replies) > 0 && k.replies[0].state.Outcome != codec.Unknown {
		r := k.replies[0]
		k.replies = k.replies[1:]
		r.tell(r.state)
	}
}

func (k *coordinator) declare(request *codec.Fields, answer func(frame.State)) error {
	c := k.producer.c
	if request.Next() != nil { // a global id
		return errXA
	}
	err := c.admit(len(c.transactions), c.allowed.open, "transactions")
	if err != nil {
		return err
	}
	tx := &transaction{c: c, id: c.number(), coordinator: k}
	c.transactions[tx.id] = tx
	answer(frame.State{Outcome: codec.Declared, Tx: tx.id})
	return nil
}

func (k *coordinator) discharge(request *codec.Fields, answer func(frame.State)) error {
	tx, err := k.producer.c.transactionOf(frame.ReadTx(request))
	fails := request.Bool()
	err = cmp.Or(frame.Malformed(request.Err), err)
	if err != nil {
		return err
	}
	tx.discharge(!fails, func(refusal error) {
		if refusal != nil {
			answer(frame.State{Outcome: codec.Rejected, Err: refusal})
		} else {
			answer(frame.State{Outcome: codec.Accepted})
		}
	})
	return nil
}

// rollBackAll is for the end of the link.
func (k *coordinator) rollBackAll() {
	for _, tx := range k.producer.c.transactions {
		if tx.coordinator == k {
			tx.discharge(false, func(error) {})
		}
	}
}

// A transaction may span a connection's sessions. qmgr hears of it at its first use.
type transaction struct {
	c           *connection
	id          uint64
	coordinator *coordinator
	used        bool
	unanswered  int   // puts
	doomed      error // why it cannot commit
	// returns are the messages that it does not accept, which qmgr is told of at its end.
	returns []settlement
	// toSettle are the deliveries that the client has left for Barge to settle.
	toSettle []settlement

	// These are set when it is discharged.
	commits bool
	ended   func(refusal error)
}

// transactionOf returns nil for the id 0.
func (c *connection) transactionOf(id uint64) (*transaction, error) {
	tx := c.transactions[id]
	if tx == nil && id != 0 {
		return nil, frame.Errorf(frame.UnknownTransaction, "this connection has no such transaction: declare one first")
	}
	return tx, nil
}

// doom keeps tx from committing without a part of its work, since JMS does not wait to hear of each part.
// Either may be nil.
func (tx *transaction) doom(cause error) {
	if tx != nil {
		tx.doomed = cmp.Or(tx.doomed, cause)
	}
}

func (tx *transaction) discharge(commit bool, ended func(refusal error)) {
	delete(tx.c.transactions, tx.id)
	tx.commits = commit
	tx.ended = ended
	tx.endIfDue()
}

// endIfDue waits, before a commit, to know that no put has been refused.
func (tx *transaction) endIfDue() {
	if tx.ended == nil || tx.commits && tx.unanswered > 0 {
		return
	}
	ended := tx.ended
	tx.ended = nil
	var refusal error
	if tx.commits && tx.doomed != nil {
		tx.commits = false
		refusal = tx.errRolledBack()
	}
	if endsConnection(tx.doomed) {
		refusal = tx.doomed
	}
	for _, s := range tx.returns {
		s.giveBack(tx.commits)
	}
	if !tx.used {
		ended(refusal)
		return
	}
	tx.c.ask(&wire.End{Request: tx.c.number(), Tx: tx.id, Commit: tx.commits}, func(err error) {
		for _, s := range tx.toSettle {
			s.confirm(tx.commits)
		}
		ended(cmp.Or(err, refusal))
	})
}

func (tx *transaction) errRolledBack() error {
	refusal := frame.ErrorOf(tx.doomed)
	refusal.Description = "the transaction is rolled back: " + refusal.Description
	if !tx.c.isQpidJMS { // which takes just this condition to mean that the outcome is unknown
		refusal.Condition = frame.RolledBack
	}
	return &refusal
}
