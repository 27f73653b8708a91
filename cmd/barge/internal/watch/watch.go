// Package watch sends the files that appear in a folder, for barge put --watch.
//
// A file that is complete is first claimed: it is renamed to DIR/.barge-watch/ID/PATH, and that is synced. The ID is
// new for each claim, and is the key of its put. Once the put is stored, the file is moved away or deleted.
// So whatever a crash leaves in a claim can simply be put again, and a new file of the same name is never taken for it.
package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/interrupt"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/internal/backoff"
)

const (
	// The folder is read as often as Settle says, within these bounds.
	shortestInterval = 50 * time.Millisecond
	longestInterval  = time.Second
	// longestPause is between tries at a manager that is down or full.
	longestPause = 5 * time.Second
	// longestRetry is between tries at one file that cannot be sent.
	longestRetry = time.Minute
)

// Options say what to watch, and where its files go.
type Options struct {
	Dir     string
	Address string
	Message client.Message // the fields that every file's message has
	Wait    time.Duration  // for room, in each put
	Settle  time.Duration  // how long a file must stay unchanged
	MoveTo  string         // where a file goes once it is sent, if not to .sent in Dir
	Delete  bool           // it goes nowhere
	Once    bool           // send what is there, and end
	JSON    bool
}

type watcher struct {
	Options
	folder  *folder
	scanner *scanner
	sender  *sender
	stopped context.Context

	claims     []*claim // that are neither finished nor given back, oldest first
	lastOutage string
}

// Run sends files until it is interrupted, or meets a fault that waiting would not mend.
func Run(mgr *manager.Handle, o Options) error {
	f, err := openFolder(o)
	if err != nil {
		return err
	}
	defer f.close()
	claims, err := f.earlierClaims()
	if err != nil {
		return err
	}
	signals := interrupt.Catch()
	context.AfterFunc(signals.Second, func() { interrupt.Resend(context.Cause(signals.First)) })
	w := &watcher{Options: o, folder: f, scanner: newScanner(f, o.Settle), stopped: signals.First, claims: claims}
	w.sender = newSender(signals.AfterGrace, mgr, o)
	defer w.sender.disconnect()
	if o.Once {
		return w.once()
	}
	return w.untilStopped()
}

func (w *watcher) untilStopped() error {
	pause := backoff.Pause{First: shortestInterval, Longest: longestPause}
	for {
		sentBefore := w.sender.sent
		err := w.round()
		if w.sender.sent > sentBefore {
			pause.Reset()
		}
		wait := min(max(w.Settle, shortestInterval), longestInterval)
		switch {
		case err == nil:
			pause.Reset()
			w.lastOutage = ""
		case interrupt.Caused(err):
			return nil
		case isOutage(err) || isFull(err):
			w.noteOutage(err)
			wait = pause.Next()
		default:
			return err
		}
		if !backoff.Sleep(w.stopped, wait) {
			return nil
		}
	}
}

func (w *watcher) noteOutage(err error) {
	if err.Error() != w.lastOutage {
		display.Notef("barge: %v; waiting", err)
	}
	w.lastOutage = err.Error()
}

// once looks twice, since only that shows which files have settled.
func (w *watcher) once() error {
	if _, err := w.scanner.scan(); err != nil {
		return err
	}
	if len(w.scanner.entries) > 0 && !backoff.Sleep(w.stopped, w.Settle) {
		return context.Cause(w.stopped)
	}
	if err := w.round(); err != nil {
		return err
	}
	failures := w.scanner.failures() + len(w.claims)
	if failures > 0 {
		return fmt.Errorf("%s in %s could not be sent", english.Plural(failures, "item", ""), w.Dir)
	}
	return nil
}

// A round is one pass over the claims and the files that are ready.
type round struct {
	// Once a file has found no room, only smaller ones are tried.
	smallestRefused int64
	refusal         error
}

func (w *watcher) round() error {
	ready, err := w.scanner.scan()
	if err != nil {
		return err
	}
	if err := w.sender.connect(); err != nil { // so that files stay in sight while the manager is down
		return err
	}
	r := &round{smallestRefused: math.MaxInt64}
	claims := w.claims
	w.claims = nil
	for i, c := range claims {
		if err := w.resume(r, c); err != nil {
			w.claims = append(w.claims, claims[i+1:]...)
			return err
		}
	}
	for _, e := range ready {
		if err := w.offer(r, e); err != nil {
			return err
		}
	}
	return r.refusal
}

// resume tries again with a claim from an earlier round or run.
func (w *watcher) resume(r *round, c *claim) error {
	if w.stopped.Err() != nil || !c.trouble.due() {
		w.claims = append(w.claims, c)
		return context.Cause(w.stopped)
	}
	return w.send(r, c, &c.trouble)
}

// offer claims and sends a file, if it is still ready.
func (w *watcher) offer(r *round, e *entry) error {
	if w.stopped.Err() != nil || e.stamp.size >= r.smallestRefused {
		return context.Cause(w.stopped)
	}
	if len(w.claims) >= maxClaims {
		return fmt.Errorf("%s has %d files that cannot be sent, which is the limit: move them away",
			w.folder.claims.Name(), maxClaims)
	}
	c, err := w.folder.claim(e.path, e.stamp)
	if c == nil {
		e.trouble.note(w.folder.show(e.path), err)
		return nil
	}
	if err != nil {
		return err
	}
	return w.send(r, c, &e.trouble)
}

// send puts a claim's file, and then finishes the claim, gives it back or keeps it.
func (w *watcher) send(r *round, c *claim, t *trouble) error {
	var failure error
	if !c.stored {
		failure = w.sender.put(w.folder, c)
	}
	if errors.Is(failure, errOutdated) {
		display.Warnf("%s changed after it was sent, so it will be sent again", w.folder.show(c.path))
		w.scanner.forget(c.path)
		return w.folder.giveBackAsNew(c)
	}
	if c.stored {
		w.scanner.forget(c.path)
		return w.folder.finish(c)
	}
	if isFaultOfFile(failure) && errors.Is(failure, fs.ErrNotExist) {
		display.Warnf("%s has been taken away, and may not have been sent", w.folder.showClaimed(c))
		w.folder.removeFolders(c)
		return nil
	}
	where := w.folder.show(c.path)
	// A refusal says nothing of an earlier try, so a claim in doubt must keep its key.
	if c.inDoubt || w.folder.giveBack(c) != nil {
		w.claims = append(w.claims, c)
		where = w.folder.showClaimed(c)
	}
	switch {
	case isFull(failure):
		r.smallestRefused = min(r.smallestRefused, c.stamp.size)
		r.refusal = failure
	case isFaultOfFile(failure):
		t.note(where, failure)
	default:
		return failure
	}
	return nil
}
