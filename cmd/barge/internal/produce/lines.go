package produce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/interrupt"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/ipc/wire"
)

// MaxLinesKey leaves room in a key for a line's number.
const MaxLinesKey = 1000

// linesInFlight is enough to keep the disk busy.
const linesInFlight = 1024

// PutLines puts a message for each line of the source. If it stops early, its error says at which line to resume.
func PutLines(mgr *manager.Handle, o Options) error {
	input, err := o.Source.Open()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	l := &linePutter{putter: newPutter(mgr, o), input: input}
	err = l.connected(l.putAll)
	l.reportLines(err)
	return l.withResumePoint(l.explainRefusal(err))
}

type linePutter struct {
	*putter
	pipeline *client.Pipeline
	input    io.Reader
	signals  *interrupt.Signals
	refusal  error // the first that a confirm gave
}

func (l *linePutter) putAll(conn *client.Conn) error {
	l.pipeline = l.usePipeline(conn)
	l.signals = interrupt.Catch()
	l.dog.Follow(l.signals.AfterGrace)
	err := l.sendAll()
	if l.refusal == nil {
		l.refusal = l.confirm(0)
	}
	if interrupt.Caused(l.refusal) && l.pipeline.Unconfirmed() > 0 {
		l.refusal = l.withdrawRest()
	}
	return cmp.Or(l.refusal, err)
}

func (l *linePutter) sendAll() error {
	confirm := func(keep int) error {
		l.refusal = l.confirm(keep)
		return l.refusal
	}
	lines := lineReader{input: l.input, signals: l.signals, beforeWait: func() error { return confirm(0) }}
	return lines.each(func(line []byte) error {
		if err := l.sendLine(line); err != nil {
			return err
		}
		return confirm(linesInFlight)
	})
}

// sendLine gives the line its own key, and its own place in a group.
func (p *putter) sendLine(line []byte) error {
	m := p.Message
	if m.Key != "" {
		// No argument can have a NUL, so this is no key that a user has given.
		m.Key += "\x00" + strconv.Itoa(p.sent+1)
	}
	if m.Group != nil && m.Group.Seq != 0 {
		m.Group = &client.Group{ID: m.Group.ID, Seq: m.Group.Seq + uint32(p.sent)}
	}
	return p.send(m, line)
}

// explainRefusal words a line's refusal for a user who knows nothing of its own key.
func (p *putter) explainRefusal(err error) error {
	if errors.Is(err, client.ErrKeyUsed) {
		return wire.Errorf(wire.KeyUsed, "another line of that number was stored under key %.200q: "+
			"give the same input again, or give this one a key of its own", p.Message.Key)
	}
	return err
}

// reportLines says what the exit status does not.
func (p *putter) reportLines(err error) {
	switch {
	case p.duplicates > 0:
		lines := english.Plural(max(p.stored-p.duplicates, 0), "line", "")
		display.Notef("stored %s; %d had been stored before", lines, p.duplicates)
	case err == nil && p.stored == 0:
		display.Warnf("the input has no lines, so nothing was stored")
	}
	p.report()
}

// withdrawRest settles the lines that an interrupt has left unanswered, and returns why the first is not stored.
func (l *linePutter) withdrawRest() error {
	l.dog = l.mgr.Watchdog(0) // which does not allow for --wait
	l.dog.Follow(l.signals.Second)
	if l.dog.During(l.pipeline.Abort) != nil {
		return l.refusal
	}
	if err := l.confirm(0); errors.Is(err, client.ErrOutcomeUnknown) {
		return err
	}
	return context.Cause(l.signals.First)
}

// withResumePoint adds to err, which may be nil, the line at which the user should resume.
func (l *linePutter) withResumePoint(err error) error {
	next := l.stored + 1
	switch {
	case err == nil:
		return nil
	case wire.ReasonOf(err) == wire.KeyUsed:
		return fmt.Errorf("line %d: %w\nlines stored before it: %d; this run stored none after it", next, err, l.stored)
	case l.sent == 0 && wire.ReasonOf(err) == wire.Unsupported:
		return err
	case l.mayHaveLostLines(err):
		return fmt.Errorf("line %d: %w\nlines confirmed before it: %d, of %d sent\n"+
			"they are not persistent, so a restart of the manager has lost any still queued: look at the queue first",
			next, err, l.stored, l.sent)
	case l.Message.Key != "":
		return fmt.Errorf("line %d: %w\nlines confirmed in this run: %d\n"+
			"to store the rest, run it again with the same key and the whole input", next, err, l.stored)
	case errors.Is(err, client.ErrOutcomeUnknown):
		return fmt.Errorf("lines %d to %d: %w\nlines stored for certain: %d\n"+
			"resume at line %d, which may repeat those, or look at the queue first", next, l.sent, err, l.stored, next)
	}
	return fmt.Errorf("line %d: %w\nlines stored before it: %d; none after it\n"+
		"resume at line %d, as with `tail -n +%[4]d`", next, err, l.stored, next)
}

// mayHaveLostLines reports whether err could mean a restart, which confirmed lines would not outlast.
func (l *linePutter) mayHaveLostLines(err error) bool {
	status := exit.StatusOf(err)
	managerLost := status == exit.Unreachable || status == exit.Unknown
	return managerLost && l.stored > 0 && l.Message.Persistence == client.NonPersistent
}
