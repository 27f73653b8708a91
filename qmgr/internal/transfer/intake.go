package transfer

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// An intake is the messages that a sender has declared for one address and priority. They get
// room in order, so only the first that lacks it stands in line, and it holds up nothing else.
type intake struct {
	queues.Waiter
	in       *inbound
	key      sidingKey
	reserved []*declared
	asking   []*declared
	held     queues.Share // by reserved

	refusal error // the last that the sender was told
	since   time.Time
}

// A declared is a message that is yet to come.
type declared struct {
	wire.Declare
	intake      *intake
	reservation queues.Reservation
	hadRoom     bool
	prompt      bool  // it has not had to wait
	forbidden   bool  // its room is on the dead-letter queue, out of its partner's allowance
	overdue     error // or it is there because of dead_letter_after
}

// intakes are those of one connection.
type intakes struct {
	byKey           map[sidingKey]*intake
	inOrder         []*intake
	declaredCount   int
	shipping        map[uint64]*declared // those with room, by the sender's id for their cargo
	forbiddenComing queues.Share
	lapse           queues.Timer
	lapsed          bool // nothing has been taken since room was last taken back for that
}

func (in *inbound) takeDeclare(f *wire.Declare) error {
	if err := f.Check(); err != nil || (f.Cargo == 0) != (f.CargoSize == 0) || len(f.Address) > wire.MaxLabel {
		return wire.Errorf(wire.ProtocolError, "a declaration is malformed")
	}
	if in.declaredCount == wire.MaxDeclared {
		return errOverrun
	}
	in.declaredCount++
	it := in.intakeFor(sidingKey{f.Address, f.Priority})
	it.asking = append(it.asking, &declared{Declare: *f, intake: it, prompt: true})
	if len(it.asking) == 1 {
		it.proceed()
	}
	if last := len(it.asking) - 1; last >= 0 {
		it.asking[last].prompt = false
	}
	return nil
}

func (in *inbound) intakeFor(key sidingKey) *intake {
	if it := in.byKey[key]; it != nil {
		return it
	}
	if in.byKey == nil {
		in.byKey = map[sidingKey]*intake{}
		in.shipping = map[uint64]*declared{}
		in.lapse.Ring = in.lapseIfIdle
	}
	it := &intake{in: in, key: key}
	it.Waiter = queues.Waiter{
		Proceed: it.proceed, Partner: in.partner, Link: &in.Waiter,
		Priority: key.priority, Ticket: in.seq.takeTicket(key),
	}
	in.byKey[key] = it
	in.inOrder = append(in.inOrder, it)
	return it
}

func (it *intake) proceed() {
	in := it.in
	t := in.session.table
	if len(it.asking) == 0 {
		t.queues.LeaveLine(&it.Waiter)
		return
	}
	d := it.asking[0]
	n, err := it.findRoom(d)
	switch {
	case queues.IsUnprepared(err):
		t.queues.Wait(&it.Waiter, it.key.priority, err)
	case err != nil && in.heldBack[it.key] != nil:
		it.refuse(d, err)
		t.queues.StepOut(&it.Waiter) // in that line, it could stand ahead of the holdBack that it waits for
	case err != nil:
		it.refuse(d, err)
		t.queues.Wait(&it.Waiter, it.key.priority, err)
		it.endStandoff(&n, err)
	case in.couldNotUse(n.Queue):
		t.queues.StepOut(&it.Waiter)
		t.queues.StopSavingFor(&it.Waiter)
		t.queues.RetryAt(&it.Waiter, t.queues.Now().Add(queues.LookAgain))
	case n.Queue.HasItsShare(it.held):
		t.queues.StepOut(&it.Waiter) // until one of its messages has come
	default:
		t.queues.LeaveLine(&it.Waiter)
		it.giveRoom(d, &n)
		if len(it.asking) > 0 {
			t.queues.TryAgain(&it.Waiter)
		}
	}
}

// findRoom decides as deliver will, and returns what d needs there.
func (it *intake) findRoom(d *declared) (queues.Need, error) {
	in := it.in
	t := in.session.table
	n := queues.Need{
		Claimant: queues.Claimant{Waiter: &it.Waiter}, Priority: d.Priority,
		Size: int64(d.Size), Cargo: d.CargoSize, Unwritten: d.CargoSize - in.storedOf(d),
	}
	try := func(q *queues.Live) error {
		n.Queue = q
		n.Persistent = d.Persistent && !q.Def.MemoryOnly
		if err := q.Admits(queues.OutlineOfDeclared(&d.Declare)); err != nil {
			return err
		}
		return t.queues.FindRoom(&n)
	}
	d.forbidden = false
	d.overdue = nil
	r, cause := in.route(d.Address, min(d.Hops, math.MaxUint8-1)+1, d.Report && d.CargoSize == 0)
	if h := in.heldBack[it.key]; cause == nil && h != nil {
		cause = h.refusal
	}
	if cause == nil {
		cause = try(r.Queue)
	}
	key := blockageKey{r.Queue, it.key}
	var id wire.MessageID
	binary.BigEndian.PutUint64(id[:], d.Seq)
	switch {
	case cause == nil:
		delete(in.seq.blocked, key)
		return n, nil
	case queues.IsUnprepared(cause):
		return n, cause
	case queues.MustWait(cause) && !in.overdue(&it.Waiter, key, id, cause):
		in.noteShortage(r.Queue, cause)
		return n, cause
	case queues.MustWait(cause):
		d.overdue = cause
	case d.Cargo != 0 && wire.ReasonOf(cause) == wire.TooLong && !t.mayDeadLetterTooLong(&n):
		return n, cause
	case in.forbidden(d.Address, cause) || in.tooLongForLateReply(d):
		d.forbidden = true
		if err := in.withinAllowance(n.Bytes(), cause); err != nil {
			return n, err
		}
	}
	q, err := t.queues.DeadLetterQueue()
	if err == nil {
		err = cmp.Or(queues.PutAllowed(q.Def), try(q))
	}
	if wire.ReasonOf(err) == wire.NoSpace && !queues.HasLine(err) { // nothing will say that the disk has been freed
		t.queues.RetryAt(&it.Waiter, t.queues.Now().Add(5*queues.LookAgain))
	}
	if err != nil {
		return n, errStaysWithSender(cause, err)
	}
	return n, nil
}

// mayDeadLetterTooLong is true of a body that is over max_length, and is not large. Other cargo waits at its sender.
func (t *Table) mayDeadLetterTooLong(n *queues.Need) bool {
	limit := int64(n.Queue.Def.MaxBytes)
	return n.Bytes() <= t.queues.Allowance() && (limit == 0 || n.Bytes() <= limit)
}

func (it *intake) giveRoom(d *declared, n *queues.Need) {
	in := it.in
	t := in.session.table
	it.asking = it.asking[1:]
	it.reserved = append(it.reserved, d)
	d.reservation = t.queues.ReserveFor(n)
	d.hadRoom = true
	it.held.Add(d.reservation.Share, +1)
	if d.forbidden {
		in.forbiddenComing.Add(d.reservation.Share, +1)
	}
	if d.Cargo != 0 {
		in.shipping[d.Cargo] = d
		in.limitIdlePartials(n.Queue)
	}
	if d.prompt {
		it.refusal = nil
	}
	it.since = t.queues.Now()
	t.queues.Timers.Set(&in.lapse, t.queues.Now().Add(queues.ReservationLapse))
	in.sayRoom(d)
}

func (in *inbound) sayRoom(d *declared) {
	in.session.peer.Send(&wire.Room{Request: d.Request, Have: in.seq.have(d.Cargo), Prompt: d.prompt}, 0)
}

// refuse tells the sender only what is news.
func (it *intake) refuse(d *declared, why error) {
	in := it.in
	lasting := !queues.HasLine(why) && wire.ReasonOf(why) != wire.PutInhibited
	if lasting && in.storedOf(d) < d.CargoSize { // the message of a whole one may be on its way
		in.session.table.dropPartial(in.seq, d.Cargo)
		in.session.commit()
	}
	if it.refusal == nil {
		it.since = in.session.table.queues.Now()
	} else if it.refusal.Error() == why.Error() {
		return
	}
	it.refusal = why
	in.sayWhyNot(d, why)
}

func (in *inbound) sayWhyNot(d *declared, why error) {
	in.session.peer.Send(&wire.Room{Request: d.Request, Reason: wire.ReasonOf(why), Text: why.Error()}, 0)
}

func (it *intake) free(d *declared) {
	in := it.in
	it.held.Add(d.reservation.Share, -1)
	if d.forbidden {
		in.forbiddenComing.Add(d.reservation.Share, -1)
		in.session.table.queues.WakeLine(&in.session.table.queues.Lines.Definitions)
	}
	delete(in.shipping, d.Cargo)
	in.session.table.queues.Release(&d.reservation)
}

// takeBack has the messages that had room ask for it again, at the back of the line.
func (it *intake) takeBack(why error) {
	if len(it.reserved) == 0 {
		return
	}
	t := it.in.session.table
	for i, d := range it.reserved {
		it.free(d)
		d.hadRoom = false
		d.prompt = false
		if i == 0 || d.Cargo != 0 { // the first may have been sent, and so be unknown to the sender
			it.in.sayWhyNot(d, why)
		}
	}
	it.asking = append(it.reserved, it.asking...)
	it.reserved = nil
	it.refusal = why
	t.queues.LeaveLine(&it.Waiter)
	t.queues.TryAgain(&it.Waiter)
}

// claimDeclared returns the declaration of a message that has come, or nil. Its room is then the message's to take.
func (in *inbound) claimDeclared(key sidingKey) (d *declared) {
	t := in.session.table
	it := in.byKey[key]
	switch {
	case it == nil:
		return nil
	case len(it.reserved) > 0:
		d = it.reserved[0]
		it.reserved = it.reserved[1:]
		it.free(d)
	default:
		d = it.asking[0]
		it.asking = it.asking[1:]
	}
	in.declaredCount--
	switch {
	case len(it.reserved)+len(it.asking) == 0:
		in.dropIntake(it)
	case len(it.asking) > 0 && (it.Line == nil || !d.hadRoom):
		t.queues.TryAgain(&it.Waiter)
	}
	return d
}

func (in *inbound) withdraw(key sidingKey) {
	if it := in.byKey[key]; it != nil {
		in.seq.keepTicket(key, it.Ticket)
		in.dropIntake(it)
	}
}

func (in *inbound) dropIntake(it *intake) {
	for _, d := range it.reserved {
		it.free(d)
	}
	in.declaredCount -= len(it.reserved) + len(it.asking)
	in.session.table.queues.LeaveLine(&it.Waiter)
	delete(in.byKey, it.key)
	in.inOrder = slices.DeleteFunc(in.inOrder, func(other *intake) bool { return other == it })
	if len(in.inOrder) == 0 {
		in.session.table.queues.Timers.Stop(&in.lapse)
	}
}

func (in *inbound) dropIntakes() {
	for len(in.inOrder) > 0 {
		in.dropIntake(in.inOrder[len(in.inOrder)-1])
	}
}

// A link that is paused can bring nothing. If it kept room that its own first message
// waits for, or that of another such link, both would wait for ever.

// couldNotUse reports whether the link should be given no room on q just now.
func (in *inbound) couldNotUse(q *queues.Live) bool {
	all := &in.session.table.queues.Lines
	return in.paused != "" && (in.lapsed || in.Line == &q.Line || in.Line == &all.Disk || in.Line == &all.Memory)
}

func (in *inbound) freeWhatItWaitsFor() {
	for _, it := range in.inOrder {
		if len(it.reserved) > 0 && in.couldNotUse(it.reserved[0].reservation.Queue) {
			it.takeBack(in.errPaused())
		}
	}
}

func (in *inbound) errPaused() error {
	return wire.Errorf(wire.NoSpace, "its room at %s has been taken back, since the channel has stopped bringing it",
		in.session.table.state.Catalog.Manager.Name)
}

func (in *inbound) lapseIfIdle() {
	t := in.session.table
	if due := in.seq.progress.at.Add(queues.ReservationLapse); due.After(t.queues.Now()) {
		t.queues.Timers.Set(&in.lapse, due)
		return
	}
	in.lapsed = true
	for _, it := range in.inOrder {
		it.takeBack(in.errPaused())
	}
}

// A link that keeps breaking would never reach the front of a line, so its places outlive it.

func (in *inbound) keepTickets() {
	in.seq.keepTicket(sidingKey{}, in.Ticket)
	for _, it := range in.inOrder {
		in.seq.keepTicket(it.key, it.Ticket)
	}
}

func (seq *sequence) keepTicket(key sidingKey, ticket uint64) {
	if ticket == 0 {
		return
	}
	if seq.tickets == nil || len(seq.tickets) > maxSidings {
		seq.tickets = map[sidingKey]uint64{}
	}
	seq.tickets[key] = ticket
}

func (seq *sequence) takeTicket(key sidingKey) uint64 {
	ticket := seq.tickets[key]
	delete(seq.tickets, key)
	return ticket
}

// recheckRoom takes back what the new definitions would not have given.
func (in *inbound) recheckRoom() {
	for _, it := range in.inOrder {
		if len(it.reserved) == 0 {
			continue
		}
		_, err := in.session.host.Route(it.key.destination)
		if wire.ReasonOf(err) == wire.NotAuthorised && !it.reserved[0].forbidden && !it.reserved[0].Report {
			it.takeBack(err)
		}
	}
}
