package engine

import (
	"errors"
	"time"

	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/wire"
)

// Channels, forwarders and puts that find no room stand in a line: that of the queue,
// the disk or the memory. They are served by priority and then in turn, one message each.
// Nothing polls. Whatever frees room eases its line, and Dispatch then has the waiters try again.

// A waiter has a message to store, and may stand in one line.
type waiter struct {
	// proceed tries the next message. It must end with wait, again or leaveLine.
	proceed func()
	from    *inbound // if the message comes by a channel

	line     *line
	priority uint8
	// ticket is its place in any line, and lasts until it is served. It is 0 before its first refusal.
	ticket uint64
	retry  timer
	wants  int64 // see Engine.wants
}

// precedes reports whether w is served before a message of some priority and ticket.
func (w *waiter) precedes(priority uint8, ticket uint64) bool {
	if w.priority != priority {
		return w.priority > priority
	}
	return ticket == 0 || w.ticket < ticket
}

// A line's zero value is empty.
type line struct {
	waiters *btree.BTreeG[*waiter]
	// shared says that each waiter may take what those ahead of it cannot use. Otherwise none may pass.
	shared bool
	woken  bool
}

func (l *line) len() int {
	if l.waiters == nil {
		return 0
	}
	return l.waiters.Len()
}

// first returns nil if the line is empty.
func (l *line) first() *waiter {
	if l.len() == 0 {
		return nil
	}
	w, _ := l.waiters.Min()
	return w
}

func (l *line) add(w *waiter) {
	if l.waiters == nil {
		l.waiters = btree.NewG(btreeDegree, func(a, b *waiter) bool { return a.precedes(b.priority, b.ticket) })
	}
	l.waiters.ReplaceOrInsert(w)
	w.line = l
}

// lines are those that are not a queue's.
type lines struct {
	disk, memory line
	// definitions is for whatever only a new definition, or a dead letter's removal, can let in.
	definitions line
	// ready is those who are to try again in this Dispatch.
	ready line

	all        map[*waiter]struct{}
	woken      []*line
	lastTicket uint64
	more       timer // for a Dispatch that has left some ready
}

func newLines() lines {
	return lines{
		disk: line{shared: true}, memory: line{shared: true}, definitions: line{shared: true},
		all: map[*waiter]struct{}{}, more: timer{ring: func() {}},
	}
}

// A noRoom is a refusal that waiting in a line may end.
type noRoom struct {
	error
	line  *line
	wants int64
}

func (n *noRoom) Unwrap() error { return n.error }

// mustWait reports whether a refusal is one that a channel or a forwarder waits out.
func mustWait(err error) bool {
	switch wire.ReasonOf(err) {
	case wire.QueueFull:
		return !errors.Is(err, errRepliesUnread)
	case wire.NoSpace, wire.NoMemory, wire.KernelAbsent, wire.PutInhibited:
		return true
	default:
		return false
	}
}

// lookAgain is how often a waiter tries if nothing will say that there is room.
// Another program may free some of the disk, for one.
const lookAgain = time.Second

// wait has w stand in the line that a refusal calls for.
func (e *Engine) wait(w *waiter, priority uint8, refusal error) {
	to, wants := &e.lines.definitions, int64(0)
	if full, ok := errors.AsType[*noRoom](refusal); ok {
		to, wants = full.line, full.wants
	}
	if w.line != to || w.priority != priority {
		e.stepOut(w)
		w.priority = priority
		e.join(to, w)
	}
	w.wants = wants
	switch {
	case to == &e.lines.disk:
		e.watchDisk(w)
	case to == &e.lines.definitions && wire.ReasonOf(refusal) == wire.NoSpace:
		e.retryAt(w, e.now().Add(5*lookAgain))
	}
}

func (e *Engine) join(l *line, w *waiter) {
	if w.ticket == 0 {
		e.lines.lastTicket++
		w.ticket = e.lines.lastTicket
	}
	l.add(w)
	e.lines.all[w] = struct{}{}
}

// stepOut takes w out of its line, and lets it keep its ticket.
func (e *Engine) stepOut(w *waiter) {
	l := w.line
	if l == nil {
		return
	}
	l.waiters.Delete(w)
	w.line = nil
	delete(e.lines.all, w)
	if !l.shared && l != &e.lines.ready {
		e.wakeLine(l)
	}
}

// leaveLine is for a waiter that has been served, or has gone.
func (e *Engine) leaveLine(w *waiter) {
	if w.ticket == 0 && w.retry.at.IsZero() {
		return
	}
	e.stepOut(w)
	e.timers.stop(&w.retry)
	e.stopSavingFor(w)
	w.ticket = 0
	w.wants = 0
}

// again has w try in this Dispatch, in its turn.
func (e *Engine) again(w *waiter) {
	e.stepOut(w)
	e.join(&e.lines.ready, w)
}

// retryAt has w try again at a time, unless it has left the line by then.
func (e *Engine) retryAt(w *waiter, at time.Time) {
	if w.retry.ring == nil {
		w.retry.ring = func() { e.again(w) }
	}
	e.timers.set(&w.retry, at)
}

// ease says that there may be room for l's waiters.
func (e *Engine) wakeLine(l *line) {
	if l.len() > 0 && !l.woken {
		l.woken = true
		e.lines.woken = append(e.lines.woken, l)
	}
}

// easeAll is for a change that may send any waiter elsewhere.
func (e *Engine) wakeAllLines() {
	for w := range e.lines.all { // whose tickets put them in order
		w.line.waiters.Delete(w)
		e.lines.ready.add(w)
	}
}

// serveLines lets waiters proceed, as many as one Dispatch has time for.
func (e *Engine) serveLines() {
	all := &e.lines
	for turns := 0; all.ready.len() > 0 || len(all.woken) > 0; turns++ {
		if turns == 2*slice {
			e.timers.set(&all.more, e.now())
			break
		}
		if w := all.ready.first(); w != nil {
			e.stepOut(w)
			w.proceed()
			continue
		}
		l := all.woken[0]
		all.woken = all.woken[1:]
		l.woken = false
		e.serve(l)
	}
	e.confirmAll()
}

func (e *Engine) serve(l *line) {
	if l == &e.lines.disk {
		e.log.Survey()
		e.chooseWhomToSaveFor()
	}
	if !l.shared && l.len() > 0 {
		l.first().proceed()
	}
	for l.shared && l.len() > 0 {
		e.again(l.first())
	}
}
