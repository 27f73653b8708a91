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
	"github.com/bargemq/barge/ipc/admin"
)

// Options say what to put, and where.
type Options struct {
	Address string
	Message client.Message // but for its body and attachments
	Source  Source
	At      time.Time     // if not zero, when a put is due, in place of the message's Delay
	Wait    time.Duration // for room in a put, and for the reply to a request
	JSON    bool
}

type putReport struct {
	Stored     int    `json:"stored"`
	Duplicates int    `json:"duplicates,omitempty"` // which had been stored before
	Unheard    int    `json:"unheard,omitempty"`    // which were published, and taken by no subscription
	ID         string `json:"id,omitempty"`         // of the last
}

// Put puts one message, and returns once it is stored.
func Put(mgr *manager.Handle, o Options) error {
	input, err := o.Source.Open()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	p := newPutter(mgr, o)
	err = p.connected(func(conn *client.Conn) error { return p.putWhole(conn, input) })
	if p.duplicates > 0 {
		display.Notef("stored before, as message %s", p.last)
	}
	p.report()
	return err
}

// A sender makes puts to one address, with no wait for each.
type sender interface {
	Send(ctx context.Context, m client.Message) error
	Confirm(ctx context.Context) (client.ID, error)
	Unconfirmed() int
}

// A putter sends messages, and counts them.
type putter struct {
	Options
	mgr      *manager.Handle
	dog      *watchdog.Watchdog
	dialled  bool
	sender   sender
	schedule schedule
	tally
}

type tally struct {
	sent       int
	stored     int // now or before
	duplicates int
	unheard    int
	last       client.ID // to be stored
}

func newPutter(mgr *manager.Handle, o Options) *putter {
	return &putter{Options: o, mgr: mgr, dog: mgr.Watchdog(max(o.Wait, 0)), schedule: schedule{at: o.At}}
}

// connected runs put with a connection open.
func (p *putter) connected(put func(*client.Conn) error) error {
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
	p.dialled = true
	return put(conn)
}

func (p *putter) putOptions() []client.PutOption {
	return []client.PutOption{
		client.WaitForRoom(p.Wait), client.CountDuplicates(&p.duplicates), client.CountUnheard(&p.unheard),
	}
}

func (p *putter) usePipeline(conn *client.Conn) *client.Pipeline {
	pipeline := conn.Pipeline(p.Address, p.putOptions()...)
	p.sender = pipeline
	p.schedule.restart()
	return pipeline
}

func (p *putter) putWhole(conn *client.Conn, input io.Reader) error {
	p.usePipeline(conn)
	body, err := p.Source.readBody(input)
	if err != nil {
		return err
	}
	if err := p.send(p.Message, body); err != nil {
		return err
	}
	return p.confirm(0)
}

func (p *putter) send(m client.Message, body []byte) error {
	m.Body = body
	if !p.At.IsZero() {
		m.Delay = p.schedule.next()
	}
	err := p.dog.During(func(ctx context.Context) error { return p.sender.Send(ctx, m) })
	if err == nil {
		p.sent++
	}
	return err
}

// confirm waits until no more than keep puts are unconfirmed, or one fails.
func (p *putter) confirm(keep int) error {
	for p.sender.Unconfirmed() > keep {
		if err := p.dog.During(p.confirmNext); err != nil {
			return err
		}
	}
	return nil
}

func (p *putter) confirmNext(ctx context.Context) error {
	id, err := p.sender.Confirm(ctx)
	if err != nil {
		return err
	}
	p.stored++
	p.last = id
	if p.stored == p.sent {
		p.schedule.idle()
	}
	return nil
}

// report only warns if it cannot print, since the exit status says whether the messages are stored.
func (p *putter) report() {
	switch {
	case p.unheard == 0:
	case p.Message.Retain:
		display.Notef("no subscriber took %s: the latest is retained for later ones", admin.Messages(p.unheard))
	default:
		display.Warnf("no subscriber took %s: see `barge subscription list`", admin.Messages(p.unheard))
	}
	if !p.JSON || !p.dialled {
		return
	}
	report := putReport{Stored: max(p.stored-p.duplicates, 0), Duplicates: p.duplicates, Unheard: p.unheard}
	if p.stored > 0 {
		report.ID = p.last.String()
	}
	if err := display.JSON(report); err != nil {
		display.Warnf("%v", err)
	}
}
