package amqp

import (
	"bytes"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// browsePause is how often a browser that has reached the end of its queue looks for more.
const browsePause = time.Second

// A browser is a source of copies, which it asks for a page at a time.
type browser struct {
	*consumer
	next wire.Browse // whose Request is 0 unless it awaits its answer
	page []wire.Delivery

	// atEnd says that the last page was, and stale that the client has asked again since that page was.
	atEnd, stale bool
	passedDue    bool // the page has gone on to messages that are not due
	pausing      bool
}

func (k *consumer) browse(address, where string) error {
	h, err := k.c.openQueue(wire.OpenQueue{Queue: address, Access: wire.ToBrowse})
	if err != nil {
		return err
	}
	k.c.closeHandle(h.Request)
	k.presettles = true
	k.source = &browser{consumer: k, next: wire.Browse{Queue: address, Select: wire.Selection{Where: where}}}
	k.consumer = k
	return nil
}

func (b *browser) asked() {
	b.atEnd = false
	b.stale = true
}

func (b *browser) refill() {
	for b.credit > 0 && len(b.page) > 0 {
		d := b.page[0]
		b.page[0] = wire.Delivery{}
		b.page = b.page[1:]
		b.c.held -= len(d.Message)
		b.session.enqueue(b.consumer, &d)
	}
	if b.released || b.credit == 0 || b.outgoing > 0 || b.next.Request != 0 {
		return
	}
	if !b.atEnd {
		b.askForPage()
	} else if !b.drains && !b.pausing {
		b.pausing = true
		b.c.host.After(browsePause, b.lookAgain)
	}
}

func (b *browser) lookAgain() {
	b.pausing = false
	b.atEnd = false
	b.advance()
}

func (b *browser) askForPage() {
	c := b.c
	b.stale = false
	b.passedDue = false
	b.next.Request = c.number()
	c.consumers[b.next.Request] = b.consumer
	c.ask(&b.next, func(err error) {
		delete(c.consumers, b.next.Request)
		b.next.Request = 0
		if wire.ReasonOf(err) == wire.NoMessage || err == nil && b.passedDue {
			b.atEnd = !b.stale
		} else {
			b.fail(err)
		}
		b.advance()
	})
}

func (b *browser) delivered(d *wire.Delivery) {
	if d.Delay > 0 { // JMS hides these until they are due, and they come last
		b.passedDue = true
		return
	}
	b.next.After = d.Tag
	kept := *d
	kept.Message = bytes.Clone(d.Message)
	b.page = append(b.page, kept)
	b.fail(b.c.hold(len(kept.Message)))
}

func (b *browser) dry() bool { return b.atEnd && len(b.page) == 0 }

func (b *browser) close(bool) {
	for _, d := range b.page {
		b.c.held -= len(d.Message)
	}
	b.page = nil
	delete(b.c.consumers, b.next.Request)
	delete(b.c.asked, b.next.Request)
}
