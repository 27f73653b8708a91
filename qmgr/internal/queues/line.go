package queues

import (
	"errors"
	"time"

	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/wire"
)

// Channels, forwarders and puts that find no room stand in a line: that of the queue,
// the disk or the memory. They are served by priority and then in turn, one message each.
// Nothing polls. Whatever frees room wakes its line, and Dispatch then has the waiters try again.

// A Waiter has a message to store, and may stand in one line.
type Waiter struct {
	// Proceed tries the next message. It must end with Wait, TryAgain or LeaveLine.
	Proceed func()
	// If the message comes by a channel, these are the partner and the waiter for its whole link.
	Partner string
	Link    *Waiter

	Line     *Line
	Priority uint8
	// Ticket is its place in any line, and lasts until it is served. It is 0 before its first refusal.
	Ticket uint64
	retry  Timer
	wants  int64 // see Set.wants
}

// precedes reports whether w is served before a message of some priority and ticket.
func (w *Waiter) precedes(priority uint8, ticket uint64) bool {
	if w.Priority != priority {
		return w.Priority > priority
	}
	return ticket == 0 || w.Ticket < ticket
}

// A Line is waiters in order. Its zero value is empty.
type Line struct {
	waiters *btree.BTreeG[*Waiter]
	// Shared says that each waiter may take what those ahead of it cannot use. Otherwise none may pass.
	Shared bool
	woken  bool
}

// Len returns how many are waiting.
func (l *Line) Len() int {
	if l.waiters == nil {
		return 0
	}
	return l.waiters.Len()
}

// First returns nil if the line is empty.
func (l *Line) First() *Waiter {
	if l.Len() == 0 {
		return nil
	}
	w, _ := l.waiters.Min()
	return w
}

func (l *Line) add(w *Waiter) {
	if l.waiters == nil {
		l.waiters = btree.NewG(BTreeDegree, func(a, b *Waiter) bool { return a.precedes(b.Priority, b.Ticket) })
	}
	l.waiters.ReplaceOrInsert(w)
	w.Line = l
}

// Lines are those that are not a queue's.
type Lines struct {
	Disk, Memory Line
	// Definitions is for whatever only a new definition, or a dead letter's removal, can let in.
	Definitions Line
	// Preparation is for those whom the store has put off while it makes segments.
	Preparation Line
	// ready is those who are to try again in this Dispatch.
	ready Line

	All        map[*Waiter]struct{}
	woken      []*Line
	lastTicket uint64
	more       Timer // for a Dispatch that has left some ready
}

func newLines() Lines {
	return Lines{
		Disk: Line{Shared: true}, Memory: Line{Shared: true}, Definitions: Line{Shared: true},
		Preparation: Line{Shared: true}, All: map[*Waiter]struct{}{}, more: Timer{Ring: func() {}},
	}
}

// A noRoom is a refusal that waiting in a line may end.
type noRoom struct {
	error
	line  *Line
	wants int64
	deep  bool // even the headroom was open to the message
}

// NoRoom returns a refusal that waiting in l may end.
func NoRoom(l *Line, refusal error) error { return &noRoom{error: refusal, line: l} }

// HasLine reports whether a refusal is one of those.
func HasLine(refusal error) bool {
	_, has := errors.AsType[*noRoom](refusal)
	return has
}

// HeadroomSpent reports whether a message was refused though it might have taken the headroom.
func HeadroomSpent(refusal error) bool {
	full, ok := errors.AsType[*noRoom](refusal)
	return ok && full.deep
}

func (n *noRoom) Unwrap() error { return n.error }

// MustWait reports whether a refusal is one that a channel or a forwarder waits out.
func MustWait(err error) bool {
	switch wire.ReasonOf(err) {
	case wire.QueueFull:
		return !errors.Is(err, errRepliesUnread)
	case wire.NoSpace, wire.NoMemory, wire.KernelAbsent, wire.PutInhibited:
		return true
	default:
		return false
	}
}

// LookAgain is how often a waiter tries if nothing will say that there is room.
// Another program may free some of the disk, for one.
const LookAgain = time.Second

// Wait has w stand in the line that a refusal calls for.
func (set *Set) Wait(w *Waiter, priority uint8, refusal error) {
	to := &set.Lines.Definitions
	wants := int64(0)
	if full, ok := errors.AsType[*noRoom](refusal); ok {
		to = full.line
		wants = full.wants
	}
	if unprepared, ok := errors.AsType[*Unprepared](refusal); ok {
		to = &set.Lines.Preparation
		set.prepareLater(unprepared)
	}
	if w.Line != to || w.Priority != priority {
		set.StepOut(w)
		w.Priority = priority
		set.join(to, w)
	}
	w.wants = wants
	switch {
	case to == &set.Lines.Disk:
		set.watchDisk(w)
	case to == &set.Lines.Definitions && wire.ReasonOf(refusal) == wire.NoSpace:
		set.RetryAt(w, set.Now().Add(5*LookAgain))
	}
}

func (set *Set) join(l *Line, w *Waiter) {
	if w.Ticket == 0 {
		set.Lines.lastTicket++
		w.Ticket = set.Lines.lastTicket
	}
	l.add(w)
	set.Lines.All[w] = struct{}{}
}

// StepOut takes w out of its line, and lets it keep its ticket.
func (set *Set) StepOut(w *Waiter) {
	l := w.Line
	if l == nil {
		return
	}
	l.waiters.Delete(w)
	w.Line = nil
	delete(set.Lines.All, w)
	if !l.Shared && l != &set.Lines.ready {
		set.WakeLine(l)
	}
}

// LeaveLine is for a waiter that has been served, or has gone.
func (set *Set) LeaveLine(w *Waiter) {
	if w.Ticket == 0 && w.retry.At.IsZero() {
		return
	}
	set.StepOut(w)
	set.Timers.Stop(&w.retry)
	set.StopSavingFor(w)
	w.Ticket = 0
	w.wants = 0
}

// TryAgain has w try in this Dispatch, in its turn.
func (set *Set) TryAgain(w *Waiter) {
	set.StepOut(w)
	set.join(&set.Lines.ready, w)
}

// RetryAt has w try again at a time, unless it has left the line by then.
func (set *Set) RetryAt(w *Waiter, at time.Time) {
	if w.retry.Ring == nil {
		w.retry.Ring = func() { set.TryAgain(w) }
	}
	set.Timers.Set(&w.retry, at)
}

// WakeLine says that there may be room for l's waiters.
func (set *Set) WakeLine(l *Line) {
	if l.Len() > 0 && !l.woken {
		l.woken = true
		set.Lines.woken = append(set.Lines.woken, l)
	}
}

// WakeAllLines is for a change that may send any waiter elsewhere.
func (set *Set) WakeAllLines() {
	for w := range set.Lines.All { // whose tickets put them in order
		w.Line.waiters.Delete(w)
		set.Lines.ready.add(w)
	}
}

// serveLines lets waiters proceed, as many as one Dispatch has time for.
func (set *Set) serveLines() {
	all := &set.Lines
	for turns := 0; all.ready.Len() > 0 || len(all.woken) > 0; turns++ {
		if turns == 2*slice {
			set.Timers.Set(&all.more, set.Now())
			break
		}
		if w := all.ready.First(); w != nil {
			set.StepOut(w)
			w.Proceed()
			continue
		}
		l := all.woken[0]
		all.woken = all.woken[1:]
		l.woken = false
		set.serve(l)
	}
}

func (set *Set) serve(l *Line) {
	if l == &set.Lines.Disk {
		set.Survey()
		set.chooseWhomToSaveFor()
	}
	if !l.Shared && l.Len() > 0 {
		l.First().Proceed()
	}
	for l.Shared && l.Len() > 0 {
		set.TryAgain(l.First())
	}
}
