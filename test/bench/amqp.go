package main

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/Azure/go-amqp"
)

// overAMQP sends and receives by AMQP 1.0, in the same way whatever the server.
// The Driver within it starts the server, declares queues and reads their depth.
type overAMQP struct {
	Driver
	site   *Site
	prefix string // makes a queue's name into its address
}

func (a *overAMQP) dial(ctx context.Context) (*amqp.Conn, *amqp.Session, error) {
	socket, err := net.Dial("tcp", a.site.Addr())
	if err != nil {
		return nil, nil, err
	}
	// A deadline for each frame would be measured. The callers' contexts bound every wait.
	options := amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous(), IdleTimeout: -1, WriteTimeout: -1}
	conn, err := amqp.NewConn(ctx, newBatchingConn(socket), &options)
	if err != nil {
		return nil, nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, session, nil
}

// Consume accepts each message singly, as the client has no call for a range.
func (a *overAMQP) Consume(ctx context.Context, queue string, got func([]byte)) error {
	opening, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, session, err := a.dial(opening)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	receiver, err := session.NewReceiver(opening, a.prefix+queue, &amqp.ReceiverOptions{
		Credit:                    window,
		RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(),
	})
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		message, err := receiver.Receive(ctx, nil)
		if errors.Is(err, context.Canceled) {
			break
		}
		if err != nil {
			return err
		}
		if err := receiver.AcceptMessage(context.Background(), message); err != nil {
			return err
		}
		got(message.GetData())
	}
	closing, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return receiver.Close(closing)
}

func (a *overAMQP) Producer(queue string) (Producer, error) {
	// One deadline serves the whole burst: a timer for each put would be measured.
	ctx, cancel := context.WithTimeout(context.Background(), max(*span, *tailSpan, fillSpan)+patience)
	conn, session, err := a.dial(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	p := &amqpProducer{ctx: ctx, cancel: cancel, conn: conn}
	p.message = amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: make([][]byte, 1)}
	options := amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeUnsettled.Ptr()}
	p.sender, err = session.NewSender(ctx, a.prefix+queue, &options)
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

type amqpProducer struct {
	ctx         context.Context
	cancel      context.CancelFunc
	conn        *amqp.Conn
	sender      *amqp.Sender
	message     amqp.Message
	unconfirmed []amqp.SendReceipt
}

func (p *amqpProducer) Send(body []byte) error {
	p.message.Data[0] = body
	receipt, err := p.sender.SendWithReceipt(p.ctx, &p.message, nil)
	if err != nil {
		return err
	}
	p.unconfirmed = append(p.unconfirmed, receipt)
	return nil
}

func (p *amqpProducer) Confirm() error {
	outcome, err := p.unconfirmed[0].Wait(p.ctx)
	if err != nil {
		return err
	}
	p.unconfirmed = p.unconfirmed[1:]
	_, accepted := outcome.(*amqp.StateAccepted)
	if !accepted {
		return fmt.Errorf("a put was not accepted: %v", outcome)
	}
	return nil
}

func (p *amqpProducer) Close() {
	_ = p.conn.Close()
	p.cancel()
}
