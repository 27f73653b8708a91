package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/test/torture/check"
)

const (
	sharers = 3
	// retryPause keeps a client that is refused from spinning.
	retryPause = 10 * time.Millisecond
	longWait   = time.Minute
)

// A program is one client. It keeps its connection through every fault, even a loss of power.
type program struct {
	flows
	recorder
	// It has one of these.
	conn      *client.Conn
	foreigner *foreigner
}

// A recorder keeps the history.
type recorder interface {
	// number returns that of a flow's next message.
	number(*flow) int64
	invoke(check.Op) check.Op
	conclude(check.Op)
}

// A job is what a program does over and over.
type job struct {
	site    string
	network bool    // it goes through the listener
	feeds   []*flow // which pace a producer
	shares  bool
	// mortal is the flow of a program that may be killed. That is one whose work can be judged all the same: a
	// producer with keys, or a consumer that records a message before it removes it.
	mortal *flow
	// foreign starts the process that makes its calls, if the Go client does not.
	foreign func(context.Context, Assignment) (*foreigner, error)
	step    func(p program, ctx context.Context) error
}

func (all flows) jobs() []job {
	on := func(f *flow, step func(program, context.Context, *flow) error) func(program, context.Context) error {
		return func(p program, ctx context.Context) error { return step(p, ctx, f) }
	}
	receiver := func(f *flow, network bool) job {
		return job{site: f.At, network: network, mortal: f, step: on(f, program.receive)}
	}
	jobs := []job{
		{site: "A", feeds: []*flow{all.single}, step: program.putSingle},
		{site: "C", network: true, step: on(all.single, program.getSingle)},
		{site: "A", network: true, feeds: []*flow{all.work}, step: program.putPipeline},
		{site: "B", mortal: all.work, step: program.relay},
		receiver(all.done, false),
		{site: "C", network: true, feeds: []*flow{all.far, all.near}, step: program.putTransaction},
		receiver(all.far, true),
		{site: "C", step: on(all.near, program.getSingle)},
		{site: "B", network: true, feeds: []*flow{all.files}, step: program.putFiles},
		receiver(all.files, false),
		{site: "A", feeds: []*flow{all.kernel}, step: program.msgsnd},
		{site: "C", step: program.msgrcv},
	}
	for i, f := range all.keyed {
		producer := job{site: f.From, network: i == 0, feeds: []*flow{f}, mortal: f, step: on(f, program.putKeyed)}
		jobs = append(jobs, producer, receiver(f, i == 1))
	}
	spread := append([]*flow{all.fanned}, all.heard...)
	jobs = append(jobs, job{site: "B", feeds: spread, step: program.broadcast})
	for _, f := range spread {
		jobs = append(jobs, receiver(f, false))
	}
	for range sharers {
		jobs = append(jobs, job{site: "B", shares: true, step: program.share})
	}
	for _, f := range all.delayed {
		producer := job{site: f.From, feeds: []*flow{f}, step: on(f, program.putDelayed)}
		jobs = append(jobs, producer, receiver(f, false))
	}
	if all.mqi != nil {
		jobs = append(jobs, all.mqiJobs()...)
	}
	if all.amqp != nil {
		jobs = append(jobs, all.amqpJobs()...)
	}
	return jobs
}

func (j job) waitsItsTurn() bool { return j.feeds != nil || j.shares }

// finish records what docs/client.md says that err means, and returns it.
func (p program) finish(op check.Op, err error) error {
	switch {
	case err == nil:
		op.Outcome = check.Confirmed
	case errors.Is(err, client.ErrOutcomeUnknown):
		op.Outcome = check.Unknown
	default:
		op.Outcome = check.Failed
		op.Error = err.Error()
	}
	p.conclude(op)
	return err
}

// impatiently sometimes gives a call too little time, so that there are outcomes that nobody knows.
func impatiently(ctx context.Context, call func(context.Context) error) error {
	if rand.IntN(8) > 0 {
		return call(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, rand.N(2*time.Millisecond))
	defer cancel()
	return call(ctx)
}

func (p program) put(ctx context.Context, f *flow, m client.Message, described check.Message) error {
	return p.putAs(ctx, f.address(), m, described)
}

// putAs records one put as a message on each of the queues that it is to reach.
func (p program) putAs(ctx context.Context, address string, m client.Message, described ...check.Message) error {
	op := p.invoke(check.Op{Puts: described})
	_, err := p.conn.Put(ctx, address, m)
	return p.finish(op, err)
}

func (p program) get(ctx context.Context, f *flow, wait time.Duration) (empty bool, err error) {
	op := p.invoke(check.Op{Asked: f.Name})
	m, err := p.conn.Get(ctx, f.Name, wait)
	if m != nil {
		op.Gets = []check.Message{describe(f, m.Body)}
	} else if empty = errors.Is(err, client.ErrNoMessage); empty {
		err = nil
	}
	return empty, p.finish(op, err)
}

func (p program) getAll(ctx context.Context, f *flow) (err error) {
	for empty := false; !empty && err == nil; {
		empty, err = p.get(ctx, f, 0)
	}
	return err
}

func (p program) putSingle(ctx context.Context) error {
	m, described := p.compose(p.single, smallSize())
	return impatiently(ctx, func(ctx context.Context) error { return p.put(ctx, p.single, m, described) })
}

func (p program) getSingle(ctx context.Context, f *flow) error {
	_, err := p.get(ctx, f, longWait)
	return err
}

func (p program) putFiles(ctx context.Context) error {
	m, described := p.compose(p.files, smallSize())
	addAttachments(&m, &described)
	return p.put(ctx, p.files, m, described)
}

func (p program) putPipeline(ctx context.Context) (err error) {
	pipeline := p.conn.Pipeline(p.work.address())
	defer pipeline.Close()
	var sent []check.Op
	for n := 1 + rand.IntN(8); n > 0 && err == nil; n-- {
		m, described := p.compose(p.work, smallSize())
		op := p.invoke(check.Op{Puts: []check.Message{described}})
		if err = pipeline.Send(ctx, m); err == nil {
			sent = append(sent, op)
		} else {
			_ = p.finish(op, err)
		}
	}
	for i, op := range sent {
		// A put that Confirm gave up on stays the oldest, and nothing is known of those behind it.
		if pipeline.Unconfirmed() == len(sent)-i {
			_, err = pipeline.Confirm(ctx)
		}
		_ = p.finish(op, err)
	}
	return err
}

var errChangedMind = errors.New("the client backed out")

// end commits a transaction, unless building it failed or the client changes its mind.
func (p program) end(ctx context.Context, tx *client.Tx, op check.Op, err error) error {
	defer func() { _ = tx.Backout(ctx) }() // if that fails, so has the connection
	if len(op.Puts)+len(op.Gets) == 0 {
		return err
	}
	if op = p.invoke(op); err == nil && rand.IntN(16) == 0 {
		err = errChangedMind
	} else if err == nil {
		err = impatiently(ctx, tx.Commit)
	}
	return p.finish(op, err)
}

func (p program) putWithin(ctx context.Context, tx *client.Tx, op *check.Op, f *flow) error {
	m, described := p.compose(f, smallSize())
	op.Puts = append(op.Puts, described)
	_, err := tx.Put(ctx, f.address(), m)
	return err
}

// putTransaction puts to a queue here and to one at another site.
func (p program) putTransaction(ctx context.Context) (err error) {
	tx, op := p.conn.Begin(), check.Op{}
	for _, f := range []*flow{p.far, p.near, p.far}[:2+rand.IntN(2)] {
		if err == nil {
			err = p.putWithin(ctx, tx, &op, f)
		}
	}
	return p.end(ctx, tx, op, err)
}

// relay takes a few messages and puts a result for them, together.
func (p program) relay(ctx context.Context) error {
	tx, op := p.conn.Begin(), check.Op{}
	m, err := tx.Get(ctx, p.work.Name, longWait)
	for ; err == nil; m, err = tx.Get(ctx, p.work.Name, 0) {
		if op.Gets = append(op.Gets, describe(p.work, m.Body)); rand.IntN(4) == 0 {
			break
		}
	}
	if len(op.Gets) > 0 && (err == nil || errors.Is(err, client.ErrNoMessage)) {
		err = p.putWithin(ctx, tx, &op, p.done)
	}
	return p.end(ctx, tx, op, err)
}

// receive acknowledges each message in a transaction. It starts afresh after any
// that may not have committed, since those fetched ahead would come before it.
func (p program) receive(ctx context.Context, f *flow) error {
	receiver := p.conn.Receive(f.Name, client.ReceiveOptions{Prefetch: 4})
	defer func() { _ = receiver.Close(ctx) }() // it has acknowledged nothing itself
	for {
		m, err := receiver.Next(ctx)
		if err != nil {
			return err
		}
		tx := p.conn.Begin()
		described, err := read(ctx, f, m)
		if err := p.end(ctx, tx, check.Op{Gets: []check.Message{described}}, cmp.Or(err, tx.Ack(m))); err != nil {
			return err
		}
	}
}

// share leaves the queue empty, which lets the checker take its history in parts.
func (p program) share(ctx context.Context) error {
	for range 1 + rand.IntN(2) {
		m, described := p.compose(p.shared, smallSize())
		_ = p.put(ctx, p.shared, m, described) // the history has the outcome
	}
	for p.getAll(ctx, p.shared) != nil && ctx.Err() == nil {
		time.Sleep(retryPause)
	}
	return nil
}

// msgsnd and msgrcv know nothing of Barge.
func (p program) msgsnd(ctx context.Context) error {
	queue, err := sysv.Open(writerKey)
	if err != nil {
		return err
	}
	m, described := p.compose(p.kernel, smallSize())
	op := p.invoke(check.Op{Puts: []check.Message{described}})
	return p.finish(op, queue.Send(ctx, sysv.NewMessage(described.Number, m.Body)))
}

func (p program) msgrcv(ctx context.Context) error {
	queue, err := sysv.Open(readerKey)
	if err != nil {
		return err
	}
	op := p.invoke(check.Op{Asked: p.kernel.Name})
	m, err := queue.Receive(ctx, make(sysv.Message, 1024), sysv.Selector{})
	if err == nil {
		op.Gets = []check.Message{{Key: check.Key{Queue: p.kernel.Name, Number: m.Type()}, Body: digest(m.Data())}}
	}
	return p.finish(op, err)
}

// A ballast is a queue for the faults' own messages, which are checked like any others.
type ballast struct {
	program
	flow *flow
}

func (b *ballast) put(ctx context.Context, size int) error {
	m, described := b.compose(b.flow, size)
	return b.program.put(ctx, b.flow, m, described)
}

func (b *ballast) empty(ctx context.Context) error { return b.getAll(ctx, b.flow) }
