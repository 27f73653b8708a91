package client

import (
	"context"
)

// Abort withdraws the puts that have yet to be stored, such as those that wait for
// room, so that Confirm can report on each at once. The pipeline stores no more.
//
// It breaks the connection and makes it again, which ends the Conn's open
// transactions and temporary queues too.
func (p *Pipeline) Abort(ctx context.Context) error {
	old := p.call.link
	_ = old.close() // it is of no more use either way
	l, err := p.conn.live(ctx)
	if err != nil {
		return err
	}
	p.failed = true
	p.takeStock()
	for p.unanswered.len() > 0 && p.unanswered.first().stored {
		p.answer(p.repeatOldest(ctx, l))
	}
	p.moveTo(l)
	return nil
}

// repeatOldest learns the id of a put with a key that is known to be stored, which a repeat alone can tell.
func (p *Pipeline) repeatOldest(ctx context.Context, l *link) answer {
	put, err := p.keptPut(0, p.unanswered.first().size)
	if err != nil {
		return answer{err: outcomeUnknown(err)}
	}
	put.Pipeline = 0
	put.Wait = 0
	call := l.open()
	defer call.forget()
	if err := call.sendPut(ctx, put, new(Message)); err != nil {
		return answer{err: outcomeUnknown(err)}
	}
	a, err := call.next(ctx)
	if err != nil {
		return answer{err: outcomeUnknown(err)}
	}
	return a
}
