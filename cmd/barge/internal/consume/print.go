package consume

import (
	"errors"
	"fmt"
	"os"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/sink"
	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/wire"
)

// syncEvery is how many messages may share one sync of the output file.
const syncEvery = 256

// A printer is a get that writes its messages to standard output.
type printer struct {
	*getter
	out     *sink.Sink
	spare   [16 << 10]byte
	printed []*client.Message // and not yet acknowledged
	flushed int               // how many had been taken at the last flush
}

func (g *getter) printAll() error {
	timeout := g.mgr.Timeout
	if g.Follow {
		timeout = forever
	}
	out, err := sink.New(g.interrupted, os.Stdout, timeout)
	if err != nil {
		return err
	}
	p := &printer{getter: g, out: out}
	return p.run()
}

func (p *printer) run() error {
	waiting := p.Wait > 0
	lastOutage := ""
	for {
		before := p.taken
		err := p.stream(waiting)
		switch {
		case p.Follow && isOutage(err) && p.interrupted.Err() == nil:
			if err.Error() != lastOutage {
				display.Notef("barge: %v; waiting", err)
			}
			lastOutage = err.Error()
			backoff.Sleep(p.interrupted, firstPause)
		case err != nil || p.reached(p.taken):
			return err
		case !waiting && (p.taken == before || p.Wait == 0):
			return nil
		}
		// Only the manager can say that the queue is empty, so a wait that has ended
		// is followed by a stream that does not wait.
		waiting = p.Follow || p.Wait > 0 && !waiting
	}
}

// stream takes all that is on the queue or, if waiting, all that comes in time.
func (p *printer) stream(waiting bool) error {
	remaining := 0
	if p.Limit > 0 {
		remaining = p.Limit - p.taken
	}
	p.receive(remaining, waiting)
	err := p.printEach(waiting)
	p.out.EndTurn()
	if errors.Is(err, client.ErrNoMessage) || errors.Is(err, errWaitOver) {
		err = nil
	}
	err = errors.Join(err, p.acknowledge())
	if err := p.dog.During(p.receiver.Close); err != nil {
		return errMayRepeat(err)
	}
	return err
}

// printEach returns the error that ends the stream.
func (p *printer) printEach(waiting bool) error {
	for {
		m, err := p.next(waiting, p.settle)
		if err != nil {
			return err
		}
		if err := p.print(m); err != nil {
			return err
		}
	}
}

func errMayRepeat(cause error) error {
	return exit.MayRepeat(fmt.Errorf("the last messages printed may be delivered again: %w", cause))
}

func (p *printer) print(m *client.Message) error {
	err := p.write(m)
	switch {
	case errors.Is(err, sink.ErrStillReadable):
		return wire.Errorf(wire.OutcomeUnknown, "the message stays on %s, %v", p.Queue, err)
	case err != nil && m.PutTime.IsZero(): // it came from a kernel queue
		return fmt.Errorf("the message goes back on %s, at the tail: %w", p.Queue, err)
	case err != nil:
		return fmt.Errorf("the message stays on %s: %w", p.Queue, err)
	}
	p.printed = append(p.printed, m)
	if !p.out.NeedsSync() || len(p.printed) == syncEvery {
		return p.acknowledge()
	}
	return nil
}

func (p *printer) write(m *client.Message) error {
	text, err := p.Format.Render(m, p.spare[:])
	if err != nil {
		return err
	}
	if len(m.Attachments) > 0 {
		p.out.EndTurn()
	}
	if _, err := p.Saver.Save(m, p.dog); err != nil {
		return err
	}
	return p.out.Write(text)
}

// settle acknowledges what has been printed, before a wait for more.
func (p *printer) settle() error {
	p.out.EndTurn()
	if err := p.acknowledge(); err != nil {
		return err
	}
	if p.Follow && p.flushed < p.taken { // so that a later crash casts no doubt on these
		p.flushed = p.taken
		if p.dog.During(p.receiver.Flush) != nil {
			display.Notef("barge: the last messages printed may be delivered again")
		}
	}
	return nil
}

// acknowledge syncs the output, and then removes the printed messages from their queue.
func (p *printer) acknowledge() error {
	if len(p.printed) == 0 {
		return nil
	}
	if err := p.out.Sync(); err != nil {
		p.printed = nil // a failed sync is never retried
		return fmt.Errorf("the last messages stay on %s: %w", p.Queue, err)
	}
	for _, m := range p.printed {
		if err := p.receiver.Ack(m); err != nil {
			p.printed = nil
			return errMayRepeat(err)
		}
	}
	p.taken += len(p.printed)
	p.printed = p.printed[:0]
	return nil
}
