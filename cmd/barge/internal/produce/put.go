// Package produce puts messages, for barge put and barge request: one from text, a file or standard
// input, one for each line of those, or a request whose reply it prints.
package produce

import (
	"context"
	"io"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/attachment"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/watchdog"
)

// Options say what to put, and where.
type Options struct {
	Address string
	Message client.Message // but for its body and attachments
	Source  Source
	Wait    time.Duration // for room in a put, and for the reply to a request
	JSON    bool
}

type putReport struct {
	Stored int    `json:"stored"`
	ID     string `json:"id,omitempty"` // of the last
}

// Put puts one message, and returns once it is stored.
func Put(mgr *manager.Handle, o Options) error {
	input, err := o.Source.Open()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	p := newPutter(mgr, o)
	err = p.connected(func() error { return p.putWhole(input) })
	p.report()
	return err
}

// A putter sends messages down one pipeline, and counts them.
type putter struct {
	Options
	mgr      *manager.Handle
	dog      *watchdog.Watchdog
	pipeline *client.Pipeline // once it has connected
	sent     int
	stored   int
	last     client.ID // to be stored
}

func newPutter(mgr *manager.Handle, o Options) *putter {
	return &putter{Options: o, mgr: mgr, dog: mgr.Watchdog(max(o.Wait, 0))}
}

// connected runs put with the pipeline open.
func (p *putter) connected(put func() error) error {
	attachments, err := attachment.FromFiles(p.Source.Attach, p.dog)
	if err != nil {
		return err
	}
	p.Message.Attachments = attachments
	conn, err := p.mgr.Dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	p.pipeline = conn.Pipeline(p.Address, client.WaitForRoom(p.Wait))
	return put()
}

func (p *putter) putWhole(input io.Reader) error {
	body, err := p.Source.readBody(input)
	if err != nil {
		return err
	}
	if err := p.send(body); err != nil {
		return err
	}
	return p.confirm(0)
}

func (p *putter) send(body []byte) error {
	p.Message.Body = body
	err := p.dog.During(func(ctx context.Context) error { return p.pipeline.Send(ctx, p.Message) })
	if err == nil {
		p.sent++
	}
	return err
}

// confirm waits until no more than keep puts are unconfirmed, or one fails.
func (p *putter) confirm(keep int) error {
	for p.pipeline.Unconfirmed() > keep {
		if err := p.dog.During(p.confirmNext); err != nil {
			return err
		}
	}
	return nil
}

func (p *putter) confirmNext(ctx context.Context) error {
	id, err := p.pipeline.Confirm(ctx)
	if err != nil {
		return err
	}
	p.stored++
	p.last = id
	return nil
}

// report only warns if it cannot print, since the exit status says whether the messages are stored.
func (p *putter) report() {
	if !p.JSON || p.pipeline == nil {
		return
	}
	report := putReport{Stored: p.stored}
	if p.stored > 0 {
		report.ID = p.last.String()
	}
	if err := display.JSON(report); err != nil {
		display.Warnf("%v", err)
	}
}
