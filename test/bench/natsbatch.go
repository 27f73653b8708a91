package main

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// natsBatch publishes each window as one atomic batch, which the server syncs
// as a whole. Plain publishes are synced one by one.
type natsBatch struct{ natsStream }

func (n *natsBatch) Declare(queue string) error {
	return n.create(jetstream.StreamConfig{Name: queue, Subjects: []string{queue}, AllowAtomicPublish: true})
}

func (n *natsBatch) Producer(queue string) (Producer, error) {
	js, err := n.dial()
	if err != nil {
		return nil, err
	}
	return &batchProducer{conn: js.Conn(), subject: queue}, nil
}

type batchProducer struct {
	conn      *nats.Conn
	subject   string
	unsent    [][]byte
	confirmed int // by the server, and not yet reported by Confirm
}

func (p *batchProducer) Send(body []byte) error {
	p.unsent = append(p.unsent, body)
	return nil
}

func (p *batchProducer) Confirm() error {
	if p.confirmed == 0 {
		batch := p.unsent[:min(len(p.unsent), window)]
		if err := p.commit(batch); err != nil {
			return err
		}
		p.confirmed, p.unsent = len(batch), p.unsent[len(batch):]
	}
	p.confirmed--
	return nil
}

func (p *batchProducer) commit(batch [][]byte) error {
	id := p.conn.NewInbox()
	message := func(i int) *nats.Msg {
		return &nats.Msg{Subject: p.subject, Data: batch[i],
			Header: nats.Header{"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}}
	}
	for i := range len(batch) - 1 {
		if err := p.conn.PublishMsg(message(i)); err != nil {
			return err
		}
	}
	last := message(len(batch) - 1)
	last.Header.Set("Nats-Batch-Commit", "1")
	reply, err := p.conn.RequestMsg(last, patience)
	if err != nil {
		return err
	}
	var ack struct{ Count int }
	if json.Unmarshal(reply.Data, &ack) != nil || ack.Count != len(batch) {
		return fmt.Errorf("a batch was refused: %s", reply.Data)
	}
	return nil
}

func (p *batchProducer) Close() { p.conn.Close() }
