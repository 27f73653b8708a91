package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
)

const bargeConfig = `name = %q

[[listener]]
name = "bench"
address = %q
user = "bench"
tls = %t
protocols = [%s]

[[grant]]
who = "bench"
queue = "*"
privileges = ["deliver", "fetch", "getprop"]
`

const transmissionQueue = `
[[queue]]
name = %q
usage = "transmission"
`

// The two managers of a link, and the channel between them.
const nearManager, farManager, bargeChannel = "NEAR", "FAR", "NEAR.FAR"

// A transport is how clients reach Barge.
type transport int

const (
	overTCP transport = iota
	overTLS
	overLocalSocket
)

// barge uses Barge as any program would: default settings, the Go client, and
// the barge command for definitions.
type barge struct {
	site       *Site
	persistent bool
	transport  transport
	amqp       bool // the listener speaks AMQP too

	target  string // for client.Dial
	inquiry *client.Conn
}

func (b *barge) Start() error {
	name := nearManager
	if b.site.Upstream != nil {
		name = farManager
	}
	protocols := `"barge"`
	if b.amqp {
		protocols += `, "amqp"`
	}
	config := fmt.Sprintf(bargeConfig, name, b.site.Addr(), b.transport == overTLS, protocols)
	if b.site.Forwards {
		config += fmt.Sprintf(transmissionQueue, farManager)
	}
	if err := b.site.Write("barge.toml", config); err != nil {
		return err
	}
	key, err := control.KeyOf(home.Dir(b.site.Dir))
	if err != nil {
		return err
	}
	b.site.StopsCleanly = true
	b.site.Sweep = func() { control.RemoveLeftover(key) }
	return b.site.Run(nil, "barge", "run", "-d", b.site.Dir)
}

func (b *barge) Declare(queue string) error {
	// The command does not go through the listener, which is the last to start.
	if err := b.connect(); err != nil {
		return err
	}
	if !b.site.Forwards {
		return b.define("queue", queue, fmt.Sprint("--persistent=", b.persistent))
	}
	return b.define("queue", queue, fmt.Sprint("--persistent=", b.persistent),
		"--type=remote", "--remote-queue="+queue, "--remote-manager="+farManager)
}

func (b *barge) Link(queue string) error {
	if err := b.Declare(queue); err != nil {
		return err
	}
	if err := b.define("channel", bargeChannel, "--type=receiver", "--allow="+loopback, "--user=bench"); err != nil {
		return err
	}
	near := barge{site: b.site.Upstream}
	return near.define("channel", bargeChannel, "--type=sender", "--partner="+farManager, "--address="+b.site.Addr())
}

// Depth includes messages that are delivered but not yet acknowledged.
func (b *barge) Depth(queue string) (int, error) {
	if err := b.connect(); err != nil {
		return 0, err
	}
	if b.site.Forwards {
		queue = farManager // the transmission queue
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	info, err := b.inquiry.Inquire(ctx, queue)
	return int(info.Depth), err
}

func (b *barge) Close() {
	if b.inquiry != nil {
		_ = b.inquiry.Close()
	}
}

// connect finds the manager and opens the connection for inquiries, once.
func (b *barge) connect() (err error) {
	if b.inquiry != nil {
		return nil
	}
	switch b.transport {
	case overTCP:
		b.target = "barge://" + b.site.Addr()
	case overLocalSocket:
		b.target = b.site.Dir
	case overTLS:
		pin, err := b.output("key")
		if err != nil {
			return err
		}
		b.target = fmt.Sprintf("barges://%s?pin=%s", b.site.Addr(), bytes.TrimSpace(pin))
	}
	b.inquiry, err = b.dial()
	return err
}

func (b *barge) define(kind, name string, flags ...string) error {
	_, err := b.output(append([]string{kind, "define", name}, flags...)...)
	return err
}

func (b *barge) command(args ...string) *exec.Cmd {
	return exec.Command("barge", append([]string{"-d", b.site.Dir}, args...)...)
}

func (b *barge) output(args ...string) ([]byte, error) {
	output, err := b.command(args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("barge %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(exit.Stderr))
	}
	return output, err
}

func (b *barge) dial() (*client.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return client.Dial(ctx, b.target)
}

func (b *barge) Consume(ctx context.Context, queue string, got func([]byte)) error {
	conn, err := b.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	receiver := conn.Receive(queue, client.ReceiveOptions{Prefetch: window})
	for {
		message, err := receiver.Next(ctx)
		if errors.Is(err, context.Canceled) {
			break
		}
		if err != nil {
			return err
		}
		if err := receiver.Ack(message); err != nil {
			return err
		}
		got(message.Body)
	}
	// ctx has ended, and Close has yet to wait for the last acknowledgements.
	closing, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return receiver.Close(closing)
}

func (b *barge) Producer(queue string) (Producer, error) {
	conn, err := b.dial()
	if err != nil {
		return nil, err
	}
	// One deadline serves the whole burst: a timer for each put would be measured.
	ctx, cancel := context.WithTimeout(context.Background(), max(*span, *tailSpan, fillSpan)+patience)
	return &bargeProducer{ctx: ctx, cancel: cancel, conn: conn, queue: queue}, nil
}

type bargeProducer struct {
	ctx      context.Context
	cancel   context.CancelFunc
	conn     *client.Conn
	queue    string
	pipeline *client.Pipeline // nil until a Send
}

func (p *bargeProducer) Put(body []byte) error {
	_, err := p.conn.Put(p.ctx, p.queue, client.Message{Body: body})
	return err
}

func (p *bargeProducer) Send(body []byte) error {
	if p.pipeline == nil {
		p.pipeline = p.conn.Pipeline(p.queue)
	}
	return p.pipeline.Send(p.ctx, client.Message{Body: body})
}

func (p *bargeProducer) Confirm() error {
	_, err := p.pipeline.Confirm(p.ctx)
	return err
}

func (p *bargeProducer) Close() {
	_ = p.conn.Close()
	p.cancel()
}
