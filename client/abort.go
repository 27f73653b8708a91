package client

import "context"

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
	p.moveTo(l)
	return nil
}
