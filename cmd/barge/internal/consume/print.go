package consume

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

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
	out      *sink.Sink
	printed  []*client.Message // and not yet acknowledged
	gathered []*client.Message // in the sink's batch, and not yet taken by its reader
	dropped  bool              // a batch has failed
	flushed  int               // how many had been taken at the last flush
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
	if errors.Is(err, client.ErrNoMessage) || errors.Is(err, errWaitOver) {
		err = nil
	}
	err = errors.Join(err, p.deliver(), p.acknowledge())
	end := p.receiver.Close
	if p.dropped { // so that a reader who stops early counts against no message of the batch
		end = p.receiver.Decline
	}
	if err := p.dog.During(end); err != nil {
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
	text, err := p.Format.Render(m)
	if err != nil {
		return p.errUnprinted(m, err)
	}
	// Only a message that can go back just as it came is gathered.
	if p.out.Batches(text) && len(m.Attachments) == 0 && !fromKernel(m) {
		return p.gather(m, text)
	}
	if err := p.deliver(); err != nil {
		return err
	}
	if _, err := p.Saver.Save(m, p.dog); err != nil {
		return p.errUnprinted(m, err)
	}
	if err := p.out.Write(text); err != nil {
		return p.errUnprinted(m, err)
	}
	p.printed = append(p.printed, m)
	if !p.out.NeedsSync() || len(p.printed) == syncEvery {
		return p.acknowledge()
	}
	return nil
}

func fromKernel(m *client.Message) bool { return m.PutTime.IsZero() }

func (p *printer) errUnprinted(m *client.Message, cause error) error {
	switch {
	case errors.Is(cause, sink.ErrStillReadable):
		return wire.Errorf(wire.OutcomeUnknown, "the message stays on %s, %v", p.Queue, cause)
	case fromKernel(m):
		return fmt.Errorf("the message goes back on %s, at the tail: %w", p.Queue, cause)
	}
	return fmt.Errorf("the message stays on %s: %w", p.Queue, cause)
}

func (p *printer) gather(m *client.Message, line []byte) error {
	p.gathered = append(p.gathered, m)
	if p.out.Gather(line) {
		return p.deliver()
	}
	return nil
}

// deliver gives the reader what has been gathered, and acknowledges each message once it is taken.
func (p *printer) deliver() error {
	if len(p.gathered) == 0 {
		return nil
	}
	var unacknowledged error
	err := p.out.Deliver(func(lines int) {
		p.printed = append(p.printed, p.gathered[:lines]...)
		p.gathered = slices.Delete(p.gathered, 0, lines)
		unacknowledged = cmp.Or(p.acknowledge(), unacknowledged)
	})
	if err != nil {
		err = p.errUnprinted(p.gathered[0], err)
		p.gathered = nil
		p.dropped = true
	}
	return errors.Join(err, unacknowledged)
}

// settle acknowledges what has been printed, before a wait for more.
func (p *printer) settle() error {
	if err := p.deliver(); err != nil {
		return err
	}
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
