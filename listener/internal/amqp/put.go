package amqp

import (
	"bytes"
	"cmp"
	"time"

	"github.com/bargemq/barge/internal/chunks"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/listener/internal/amqp/message"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// A pendingPut awaits qmgr's answer.
type pendingPut struct {
	receipt
	tx *transaction // or nil
}

// take carries out a delivery that is in memory whole.
func (d receipt) take(payload []byte) {
	if d.producer.coordinator != nil {
		d.producer.coordinator.take(d, payload)
		return
	}
	r := &d.producer.c.reader
	rest, err := d.readHead(r, payload)
	if err == nil {
		m := &r.Put.Message
		err = r.ReadBody(rest, true, func(piece []byte) { m.Body = join(m.Body, piece) })
	}
	if err == nil {
		err = d.put(r)
	}
	if err != nil {
		d.conclude(err)
	}
}

// join copies nothing for a body of one piece.
func join(body, piece []byte) []byte {
	if body == nil {
		return piece[:len(piece):len(piece)]
	}
	return append(body, piece...)
}

func (d receipt) readHead(r *message.Reader, data []byte) (rest []byte, err error) {
	p := d.producer
	rest, err = r.ReadHead(data, time.Now(), &p.c.requests)
	r.Put.Address = cmp.Or(p.address, r.Put.Address)
	if err == nil && r.Put.Address == "" {
		err = wire.Errorf(wire.BadName, "neither the message nor its link has an address: set the message's `to`")
	}
	return rest, err
}

// put sends qmgr a message that has been read to its end.
func (d receipt) put(r *message.Reader) error {
	c := d.producer.c
	err := r.Finish()
	if err != nil {
		return err
	}
	tx, err := c.transactionOf(d.txID)
	if err != nil {
		return err
	}
	if tx != nil {
		tx.used = true
		tx.unanswered++
	}
	r.Put.Request = c.number()
	r.Put.Tx = d.txID
	if c.lastNumber > 0 {
		c.lastNumber++
		r.Put.Number = c.lastNumber
	}
	c.puts[r.Put.Request] = pendingPut{receipt: d, tx: tx}
	c.host.Send(&r.Put)
	return nil
}

// answerPut does nothing for a request that was no put.
func (c *connection) answerPut(request uint64, refusal error) {
	put, waits := c.puts[request]
	if !waits {
		return
	}
	delete(c.puts, request)
	put.tx.doom(refusal)
	put.conclude(refusal)
	if put.tx != nil {
		put.tx.unanswered--
		put.tx.endIfDue()
	}
}

// An incoming is a message of several frames. One that turns out to be long is passed on as cargo while it comes.
type incoming struct {
	receipt
	gathered []byte
	reader   *message.Reader // nil until it is known to be long
	cargo    chunks.Uploader
	refusal  error // for which the rest is being discarded
}

func (p *producer) beginIncoming(d receipt, payload []byte) error {
	c := p.c
	err := c.admit(c.unfinished, c.allowed.unfinished, "messages half sent")
	if err != nil {
		return err
	}
	c.unfinished++
	p.unfinished = &incoming{receipt: d, gathered: bytes.Clone(payload)}
	return nil
}

func (in *incoming) add(t frame.Transfer, payload []byte) {
	in.settled = in.settled || t.Settled
	in.txID = cmp.Or(in.txID, t.Tx)
	if t.Aborted {
		in.end()
		in.producer.answered()
		return
	}
	if in.refusal == nil {
		in.refusal = in.read(payload, !t.More)
	}
	if t.More {
		return
	}
	if in.refusal == nil && in.reader != nil {
		in.refusal = in.putLong()
	}
	in.end()
	if in.refusal != nil {
		in.conclude(in.refusal)
	} else if in.reader == nil {
		in.take(in.gathered)
	}
}

func (in *incoming) read(payload []byte, final bool) (err error) {
	if in.reader == nil {
		in.gathered = append(in.gathered, payload...)
		if final || len(in.gathered) <= longestWhole {
			return nil
		}
		payload, err = in.beginUpload()
		if err != nil {
			return err
		}
	}
	return cmp.Or(in.reader.ReadBody(payload, final, in.upload), in.refusal)
}

// beginUpload returns what has come of the body.
func (in *incoming) beginUpload() ([]byte, error) {
	c := in.producer.c
	if in.producer.coordinator != nil {
		return nil, errNoRequest
	}
	in.reader = new(message.Reader)
	rest, err := in.readHead(in.reader, in.gathered)
	if err != nil {
		return nil, err
	}
	if len(rest) == 0 {
		return nil, wire.Errorf(wire.BadMessage,
			"the message has over %d KiB before its body: send less", longestWhole>>10)
	}
	in.cargo.Frame = wire.Upload{Request: c.number(), Address: in.reader.Put.Address}
	in.cargo.Send = func(f *wire.Upload) error {
		c.host.Send(f)
		return nil
	}
	c.asked[in.cargo.Frame.Request] = func(refusal error) { in.refusal = cmp.Or(in.refusal, refusal) }
	return rest, nil
}

func (in *incoming) upload(piece []byte) {
	m := &in.reader.Put.Message
	m.LongBody += len(piece)
	if m.LongBody+in.reader.Promised() > wire.MaxBody {
		in.refusal = gateway.ErrBodyTooLong
		return
	}
	in.cargo.Frame.Length = m.Length() + in.reader.Promised()
	_, _ = in.cargo.Write(piece) // whose Send does not fail
}

func (in *incoming) putLong() error {
	_ = in.cargo.Finish(nil)
	m := &in.reader.Put.Message
	if m.LongBody > 0 {
		m.Cargo = in.cargo.Frame.Request
	}
	return in.put(in.reader)
}

// abandon is for a message that the client believes that it is still sending.
func (in *incoming) abandon() {
	in.producer.c.transactions[in.txID].doom(frame.Errorf(frame.IllegalState, "a link ended within a message"))
	in.end()
}

// end has qmgr drop any cargo that no put has claimed.
func (in *incoming) end() {
	c := in.producer.c
	in.producer.unfinished = nil
	c.unfinished--
	upload := in.cargo.Frame.Request
	if upload != 0 {
		delete(c.asked, upload)
		c.closeHandle(upload)
	}
}
