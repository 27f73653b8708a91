package amqp

import (
	"cmp"

	"github.com/bargemq/barge/ipc/wire"
)

// A stream is a source that takes messages from a queue. It is a Receive, whose credit follows the client's.
type stream struct {
	*consumer
	request uint64

	granted  uint32 // the credit that qmgr has, as far as is known here
	passed   uint32 // bytes that have been passed on, for which it has yet to be given credit
	told     bool   // it has been asked to drain
	emptied  bool   // and has
	onDemand bool   // its next message is on its last try
	spent    bool   // the manager is stopping, and will send no more
	// wary has only one message fetched at a time. That is until the first has shown that it is not from the kernel.
	wary, fromKernel bool

	lastSent  uint64 // a tag
	unsettled int
	lastTx    *transaction // in which one of its messages was settled
}

func (k *consumer) receive(address, where string) error {
	c := k.c
	st := &stream{consumer: k, request: c.number(), wary: true}
	var refusal error
	c.ask(&wire.Receive{
		Request: st.request, Queue: address, Bytes: bytesAhead, Select: wire.Selection{Where: where},
		NoAttachments: true,
	}, func(err error) { refusal = err })
	err := c.catchUp()
	if err != nil || refusal != nil {
		c.closeHandle(st.request)
		return cmp.Or(err, refusal)
	}
	c.allowed = users
	c.asked[st.request] = st.ended
	c.consumers[st.request] = k
	k.source = st
	k.stream = st
	k.consumer = k
	return nil
}

// ended leaves a client time to finish with its messages, if the manager is stopping.
func (st *stream) ended(cause error) {
	if endsConnection(cause) {
		st.spent = true
		st.advance()
		return
	}
	st.fail(cause)
}

func (st *stream) asked() {
	st.told = false
	st.emptied = false
}

func (st *stream) refill() {
	wanted := min(st.credit, messagesAhead)
	if st.wary {
		wanted = min(wanted, 1)
	}
	idle := st.unsettled+st.outgoing == 0 || st.drains
	if st.fromKernel && !idle || st.emptied {
		wanted = 0
	}
	f := wire.Credit{Stream: st.request, Demand: st.onDemand && idle && st.credit > 0, Drain: st.drains}
	// Credit that was only held back by messagesAhead can wait to go in a lump.
	if wanted > st.granted && (wanted < messagesAhead || st.granted <= messagesAhead/2) {
		f.Messages = wanted - st.granted
	}
	if f.Messages == 0 && !f.Demand && st.passed < bytesAhead/4 && (!st.drains || st.told) {
		return
	}
	f.Bytes = st.passed
	st.passed = 0
	st.granted += f.Messages
	st.told = f.Drain
	st.onDemand = st.onDemand && !f.Demand
	st.c.host.Send(&f)
}

func (st *stream) drained(messages uint32) {
	st.granted -= messages
	st.emptied = st.drains && st.told && st.granted == 0
}

func (st *stream) dry() bool { return st.emptied || st.spent }

func (st *stream) delivered(d *wire.Delivery) {
	st.granted--
	st.fromKernel = d.FromKernel
	st.wary = d.FromKernel
	if st.credit > 0 {
		st.session.enqueue(st.consumer, d)
		return
	}
	// The client has taken its credit back.
	st.passed += uint32(len(d.Message))
	st.c.host.Send(&wire.Settle{Stream: st.request, Tag: d.Tag, Backout: true, Declined: true})
}

// close gives back the unsettled messages. A client does not say which it has begun on, so they are taken
// to have been fetched ahead, and lose no tries. If it has died, though, the oldest is blamed,
// unless it was at work in a transaction.
func (st *stream) close(died bool) {
	c := st.c
	f := wire.Close{Request: c.number(), Stream: st.request, Declined: st.lastSent, Failed: died, Lost: died}
	if died && (st.lastTx == nil || c.transactions[st.lastTx.id] == nil) {
		f.Seen = st.session.oldestTagOf(st.consumer)
	}
	delete(c.consumers, st.request)
	delete(c.asked, st.request)
	c.host.Send(&f)
}
