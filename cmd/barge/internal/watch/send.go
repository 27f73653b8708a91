package watch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/filelabel"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/watchdog"
	"github.com/bargemq/barge/ipc/terminal"
	"github.com/bargemq/barge/ipc/wire"
)

// A sender puts files, over a connection that it makes again after an outage.
type sender struct {
	Options
	mgr  *manager.Handle
	dog  *watchdog.Watchdog
	conn *client.Conn // or nil
	sent int
}

// newSender returns a sender whose puts end with ctx.
func newSender(ctx context.Context, mgr *manager.Handle, o Options) *sender {
	s := &sender{Options: o, mgr: mgr, dog: mgr.Watchdog(max(o.Wait, 0))}
	s.dog.Follow(ctx)
	return s
}

func (s *sender) connect() (err error) {
	if s.conn == nil {
		s.conn, err = s.mgr.Dial()
	}
	return err
}

func (s *sender) disconnect() {
	if s.conn != nil {
		_ = s.conn.Close()
	}
	s.conn = nil
}

// put sends a claim's file, and notes on the claim what is known of its fate.
// It fails with errOutdated if what has been stored is no longer what the file has.
func (s *sender) put(f *folder, c *claim) error {
	file, err := f.open(c)
	if err != nil {
		return fileError{cause(err)}
	}
	defer func() { _ = file.Close() }()
	var id client.ID
	duplicates, unheard := 0, 0
	err = s.dog.During(func(ctx context.Context) (err error) {
		id, err = s.conn.Put(ctx, s.Address, s.messageFor(c, file),
			client.WaitForRoom(s.Wait), client.CountDuplicates(&duplicates), client.CountUnheard(&unheard))
		return err
	})
	switch {
	case errors.Is(err, client.ErrKeyUsed):
		return errOutdated
	case isOutage(err):
		c.inDoubt = c.inDoubt || errors.Is(err, client.ErrOutcomeUnknown)
		s.disconnect()
		return err
	case err != nil:
		return err
	case unheard > 0 && !s.Message.Retain:
		return fileError{errUnheard}
	}
	s.sent++
	s.report(c, id, duplicates > 0)
	if checkComplete(file, c.stamp) != nil {
		return errOutdated
	}
	c.stored = true
	return nil
}

var errUnheard = errors.New("no subscription took it: see `barge subscription list`")

var errOutdated = errors.New("it changed after it was sent")

func (s *sender) messageFor(c *claim, file *os.File) client.Message {
	m := s.Message
	m.Properties = maps.Clone(m.Properties)
	m.Persistence = client.Persistent // since the file is about to go
	m.Key = fmt.Sprintf("watch %s %x", c.id, sha256.Sum256([]byte(c.path)))
	if m.Supersede != "" { // only an earlier file of the same path
		m.Supersede = fmt.Sprintf("%x", sha256.Sum256([]byte(m.Supersede+"\x00"+c.path)))
	}
	filelabel.Label{ID: c.id, Path: c.path, Mode: c.stamp.mode, Time: time.Unix(c.stamp.changed.Unix())}.Attach(&m)
	open := func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(&steadyReader{file: file, stamp: c.stamp, dog: s.dog}), nil
	}
	m.Attachments = []client.Attachment{{Name: c.name(), Size: c.stamp.size, Open: open}}
	return m
}

// A steadyReader fails, and so ends the put, if its file changes before all of it has been read.
type steadyReader struct {
	file  *os.File
	stamp stamp
	dog   *watchdog.Watchdog
	at    int64
}

func (r *steadyReader) Read(p []byte) (int, error) {
	r.dog.Pause() // a slow disk is not the manager's fault
	defer r.dog.Feed()
	n, err := r.file.ReadAt(p, r.at)
	r.at += int64(n)
	if err == nil && r.at <= r.stamp.size {
		return n, nil
	}
	if err == nil || errors.Is(err, io.EOF) {
		err = checkComplete(r.file, r.stamp)
	}
	if err != nil {
		return n, fileError{cause(err)}
	}
	return n, io.EOF
}

type sentReport struct {
	Path      string `json:"path"`
	Size      int64  `json:"size"`
	ID        string `json:"id"`
	Duplicate bool   `json:"duplicate,omitempty"` // it had been stored before
}

func (s *sender) report(c *claim, id client.ID, duplicate bool) {
	switch {
	case s.JSON:
		line, _ := json.Marshal(sentReport{c.path, c.stamp.size, id.String(), duplicate}) // which cannot fail
		if _, err := fmt.Printf("%s\n", terminal.JSON(line)); err != nil {
			display.Warnf("%v", err)
		}
	case duplicate:
		display.Notef("%s was sent before", c.path)
	case c.inDoubt:
		display.Notef("sent %s, of which the manager remembered no earlier try", c.path)
	default:
		display.Notef("sent %s", c.path)
	}
}

// A fileError is a failure to read one file.
type fileError struct{ error }

func (e fileError) Unwrap() error { return e.error }

// isFaultOfFile reports whether other files may be sent despite err.
func isFaultOfFile(err error) bool {
	_, unreadable := errors.AsType[fileError](err)
	return unreadable || errors.Is(err, client.ErrTooLong)
}

// isOutage reports whether err says that the manager is out of reach.
func isOutage(err error) bool {
	status := exit.StatusOf(err)
	return status == exit.Unreachable || status == exit.Unknown || hasReason(err, wire.TooManyConns)
}

// isFull reports whether err is a refusal that passes by itself, or that an operator has asked for.
func isFull(err error) bool {
	return hasReason(err, wire.QueueFull, wire.NoSpace, wire.TooManyHandles, wire.PutInhibited)
}

func hasReason(err error, reasons ...wire.Reason) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && slices.Contains(reasons, wire.Reason(refusal.Reason))
}
