package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/bargemq/barge/client"
)

const bargeConfig = `[[listener]]
name = "bench"
address = %q
user = "bench"

[[grant]]
who = "bench"
queue = "*"
privileges = ["deliver", "fetch"]
`

// barge uses Barge as any program would: default settings, the Go client over
// TCP, and the barge command for administration.
type barge struct {
	site       *Site
	persistent bool
}

func (b *barge) Start() error {
	config := fmt.Appendf(nil, bargeConfig, b.site.Addr())
	if err := os.WriteFile(b.site.Path("barge.toml"), config, 0o600); err != nil {
		return err
	}
	return b.site.Run("barge", "run", "-d", b.site.Dir)
}

func (b *barge) Declare(queue string) error {
	// The command does not go through the listener, which is the last to start.
	conn, err := b.dial()
	if err != nil {
		return err
	}
	_, err = b.command("queue", "define", queue, fmt.Sprint("--persistent=", b.persistent))
	return errors.Join(err, conn.Close())
}

// Depth includes messages that are delivered but not yet acknowledged.
func (b *barge) Depth(queue string) (int, error) {
	output, err := b.command("queue", "show", queue, "--json")
	if err != nil {
		return 0, err
	}
	var status struct {
		Depth *int `json:"depth"`
	}
	if err := json.Unmarshal(output, &status); err != nil {
		return 0, err
	}
	if status.Depth == nil {
		return 0, fmt.Errorf("barge queue show gave no depth: %s", output)
	}
	return *status.Depth, nil
}

func (b *barge) command(args ...string) ([]byte, error) {
	output, err := exec.Command("barge", append([]string{"-d", b.site.Dir}, args...)...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("barge %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(exit.Stderr))
	}
	return output, err
}

func (b *barge) dial() (*client.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return client.Dial(ctx, "barge://"+b.site.Addr())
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
	// One deadline serves the whole run: a timer for each put would be measured.
	ctx, cancel := context.WithTimeout(context.Background(), *span+patience)
	return &bargeProducer{ctx: ctx, cancel: cancel, conn: conn, pipeline: conn.Pipeline(queue)}, nil
}

type bargeProducer struct {
	ctx      context.Context
	cancel   context.CancelFunc
	conn     *client.Conn
	pipeline *client.Pipeline
}

func (p *bargeProducer) Send(body []byte) error {
	return p.pipeline.Send(p.ctx, client.Message{Body: body})
}

func (p *bargeProducer) Confirm() error {
	_, err := p.pipeline.Confirm(p.ctx)
	return err
}

func (p *bargeProducer) Close() {
	p.pipeline.Close()
	_ = p.conn.Close()
	p.cancel()
}
