package transfer

import (
	"slices"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// An inbound is the receiving end of one connection.
type inbound struct {
	queues.Waiter   // for the first of waiting
	session         *Session
	seq             *sequence
	partner         string
	sender          wire.StoreID
	features        uint64
	byQueue         bool
	received, taken uint64 // in units of wire.Cost
	skew            int64  // our clock less the sender's, in microseconds

	// While the channel is paused, what has come waits here, in order.
	waiting []wire.Frame
	paused  string
	crowded bool
	// next is the declaration of the first message that has yet to be taken, once that has come.
	next *declared
	// prepaid is how much of that message came in fragments.
	prepaid uint64
	again   bool // as the batch in hand says

	intakes
	heldBack                 map[sidingKey]*holdBack
	shortage                 shortage
	returning                bool // batches are dropped until the sender has seen the Return
	resumed, stopping, final bool
	finishDue                bool // the sender's Finish has come, and is yet to be answered

	told       news
	confirmDue bool

	believed map[string]bool // by origin
	message  wire.Message
}

// news is what a Confirm is sent for.
type news struct {
	taken   uint64
	paused  string
	crowded bool
}

func (s *Session) attachInbound(seq *sequence, f *wire.Attach) error {
	t := s.table
	in := &inbound{
		session: s, seq: seq, partner: f.Partner, sender: f.Store, believed: map[string]bool{},
		features: f.Offer.Features & wire.ChannelFeatures,
	}
	in.Waiter = queues.Waiter{Proceed: in.proceed, Partner: in.partner, Link: &in.Waiter}
	in.byQueue = s.agreeOrder(f.Offer, f.Partner)
	s.link = in
	t.resumeKept(seq)
	if f.Store == (wire.StoreID{}) {
		return wire.Errorf(wire.ProtocolError, "the sender gave no store identity")
	}
	in.hear(&f.Backlog)
	t.meet(seq.Key.Channel, f.Partner, f.Store, f.Offer)
	opened := &wire.Opened{
		Store: t.log.ID(), Last: seq.Last, Sender: seq.PartnerStore, Partials: in.listPartials(),
		Offer: s.offer(f.Partner), Kept: wire.PrefixOf(seq.fragments), Progress: seq.progress.steps,
		Recovery: in.recovery(),
	}
	// The sender will delete messages on this word, so it must be synced.
	t.queues.Commit()
	s.peer.Send(opened, t.queues.Written)
	return nil
}

func (in *inbound) has(feature uint64) bool { return in.features&feature != 0 }

func (in *inbound) detach() {
	t := in.session.table
	in.countLost()
	in.dropWaiting()
	t.queues.Timers.Stop(&in.shortage.Timer)
	in.confirmDue = false
	t.keepForNextLink(in.seq)
	t.disown(in.seq)
}

// countLost reports the non-persistent messages that are waiting, which the sender will not send again.
func (in *inbound) countLost() {
	t := in.session.table
	lost := 0
	for _, f := range in.waiting {
		b, isBatch := f.(*wire.Batch)
		if !isBatch {
			continue
		}
		for i, content := range b.Messages {
			if (i > 0 || !b.Continues) && !t.queues.Peek(content).Persistent {
				lost++
			}
		}
	}
	if lost > 0 {
		t.queues.Purged += int64(lost)
		t.queues.PurgeLog.Warn().Str("channel", in.seq.Key.Channel).Str("partner", in.partner).Int("messages", lost).
			Msg("dropped non-persistent messages that were waiting for room when their link ended")
	}
}

func (in *inbound) dropWaiting() {
	in.waiting = nil
	in.keepTickets()
	in.dropIntakes()
	in.releaseAll()
	in.session.table.queues.LeaveLine(&in.Waiter)
}

// maxWaitingFrames is more than a window of the smallest messages, each declared and withdrawn.
const maxWaitingFrames = wire.Window/256 + 3*wire.MaxDeclared

func (in *inbound) handle(f wire.Frame) (err error) {
	if in.final || in.finishDue || !in.has(featureOf(f)) && featureOf(f) != 0 {
		return wire.Unexpected(f)
	}
	switch f := f.(type) {
	case *wire.Resumed:
		if !in.resumed {
			in.hearLoss(f)
		}
		in.resumed = true
		if in.returning {
			in.dropReturned()
		}
		if in.stopping {
			in.confirm()
		}
		in.session.begin(in.partner, in.features)
		return nil
	case *wire.Finish:
		in.finishDue = true
		in.finishIfDue()
		return nil
	case *wire.Backlog:
		in.hear(f)
		return nil
	case *wire.Batch:
		in.skew = in.session.table.queues.Now().UnixMicro() - f.Now
		err = in.count(f.Messages...)
	case *wire.Part:
		if len(f.Data) == 0 {
			in.abandon(f.Cargo)
			return nil
		}
		err = in.count(f.Data)
	case *wire.Fragment:
		err = in.count(f.Data)
	case *wire.Declare, *wire.Withdraw:
		if len(in.waiting) >= maxWaitingFrames {
			err = errOverrun
		}
	default:
		err = wire.Unexpected(f)
	}
	if err != nil {
		return err
	}
	if len(in.waiting) == 0 {
		whole, err := in.take(f, wire.MaxBatch)
		in.confirmNews()
		if whole || err != nil {
			return err
		}
	}
	copied, _ := wire.Decode(wire.Append(nil, f)) // it has been decoded once
	in.waiting = append(in.waiting, copied)
	return nil
}

// featureOf returns the feature without which a sender may not send f, or 0.
func featureOf(f wire.Frame) uint64 {
	switch f := f.(type) {
	case *wire.Declare, *wire.Withdraw:
		return wire.Declarations
	case *wire.Backlog:
		return wire.Backlogs
	case *wire.Fragment:
		if f.Cargo != 0 {
			return wire.Declarations
		}
		return wire.Fragments
	}
	return 0
}

var errOverrun = wire.Errorf(wire.ProtocolError, "the sender has overrun its window")

// count charges what has come to the window.
func (in *inbound) count(contents ...[]byte) error {
	if len(contents) == 0 {
		return wire.Errorf(wire.ProtocolError, "a batch is empty")
	}
	for _, content := range contents {
		if in.received-in.taken >= wire.Window {
			return errOverrun
		}
		in.received += wire.Cost(content)
	}
	return nil
}

// take commits a frame, or up to limit of a batch's messages, and reports whether that was all of it.
// If one must wait, the channel is then paused.
func (in *inbound) take(f wire.Frame, limit int) (whole bool, err error) {
	var blocked error
	in.paused = ""
	whole = true
	switch f := f.(type) {
	case *wire.Batch:
		blocked, err = in.takeInCommits(f, limit)
		if blocked != nil && in.byQueue && !queues.IsUnprepared(blocked) {
			in.sendBack(f, blocked)
			blocked = nil
		}
		whole = len(f.Messages) == 0
	case *wire.Part:
		blocked, err = in.takePart(f)
	case *wire.Fragment:
		err = in.takeFragment(f)
	case *wire.Declare:
		err = in.takeDeclare(f)
	case *wire.Withdraw:
		in.withdraw(sidingKey{f.Address, f.Priority})
	}
	in.session.commit()
	if queues.IsUnprepared(blocked) {
		in.session.table.queues.Wait(&in.Waiter, in.message.Priority, blocked)
		return false, err
	}
	in.crowded = wire.ReasonOf(blocked) == wire.NoSpace && !in.has(wire.Declarations) && len(in.seq.partials) > 1
	if blocked != nil {
		in.pause(blocked)
	}
	return whole && blocked == nil, err
}

func (in *inbound) pause(refusal error) {
	t := in.session.table
	in.paused = refusal.Error()
	if reason := wire.ReasonOf(refusal); reason == wire.QueueFull || reason == wire.PutInhibited {
		in.paused += in.orderAdvice()
	}
	if in.Ticket == 0 {
		in.Ticket = in.seq.takeTicket(sidingKey{})
	}
	t.queues.Wait(&in.Waiter, in.message.Priority, refusal)
	in.freeWhatItWaitsFor()
}

func (in *inbound) orderAdvice() string {
	if !in.has(wire.Declarations) {
		return `; other queues' messages wait too, and order = "queue" on the channel needs a newer Barge at ` +
			in.partner
	}
	return `; other queues' messages wait too, unless the channel has order = "queue"`
}

// sendBack has the sender keep the message that must wait, and go on with those for other addresses.
func (in *inbound) sendBack(b *wire.Batch, refusal error) {
	in.session.table.queues.LeaveLine(&in.Waiter)
	in.confirm()
	in.session.peer.Send(&wire.Return{
		Address: in.message.Destination, Priority: in.message.Priority,
		Reason: wire.ReasonOf(refusal), Text: refusal.Error(),
	}, 0)
	if r, _ := in.session.host.Route(in.message.Destination); r.Spread != nil && len(in.heldBack) < maxSidings {
		in.holdBack(sidingKey{in.message.Destination, in.message.Priority}, refusal)
	}
	in.returning = true
	in.next = nil
	in.dropBatch(b)
}

// dropReturned is for when the sender has seen a Return. What it sent before that may still be waiting.
func (in *inbound) dropReturned() {
	in.waiting = slices.DeleteFunc(in.waiting, func(f wire.Frame) bool {
		switch f := f.(type) {
		case *wire.Batch:
			in.dropBatch(f)
			return true
		case *wire.Fragment:
			if f.Cargo == 0 {
				in.taken += wire.Cost(f.Data)
			}
			return f.Cargo == 0
		}
		return false
	})
	in.returning = false
}

// dropBatch counts the messages of a batch as taken, which the sender knows that they are not.
func (in *inbound) dropBatch(b *wire.Batch) {
	for len(b.Messages) > 0 {
		in.pass(b)
	}
}

// pass goes on to the next message of a batch.
func (in *inbound) pass(b *wire.Batch) {
	in.taken += wire.Cost(b.Messages[0]) - in.prepaid
	in.prepaid = 0
	b.Continues = false
	b.Messages = b.Messages[1:]
}

// proceed takes what was waiting. If anyone else waits for anything, it takes one message a turn.
func (in *inbound) proceed() {
	t := in.session.table
	defer in.confirmSoon()
	defer in.finishIfDue()
	limit := wire.MaxBatch
	if others := len(t.queues.Lines.All); others > 1 || others == 1 && in.Line == nil {
		limit = 1
	}
	for len(in.waiting) > 0 {
		f := in.waiting[0]
		whole, err := in.take(f, limit)
		if err != nil {
			in.session.host.Fail(err)
			return
		}
		if in.paused != "" || !whole && in.Line == &t.queues.Lines.Preparation {
			return
		}
		if whole {
			in.waiting[0] = nil
			in.waiting = in.waiting[1:]
		}
		if _, isBatch := f.(*wire.Batch); isBatch && limit == 1 && len(in.waiting) > 0 {
			t.queues.TryAgain(&in.Waiter)
			return
		}
	}
	t.queues.LeaveLine(&in.Waiter)
}

// confirmSoon lets the turns of one Dispatch share a Confirm.
func (in *inbound) confirmSoon() {
	if t := in.session.table; !in.confirmDue && !in.session.ended {
		in.confirmDue = true
		t.toConfirm = append(t.toConfirm, in)
	}
}

// ConfirmAll sends the confirms that the turns of a Dispatch have made due.
func (t *Table) ConfirmAll() {
	for _, in := range t.toConfirm {
		if in.confirmDue {
			in.confirmDue = false
			in.confirmNews()
		}
	}
	clear(t.toConfirm)
	t.toConfirm = t.toConfirm[:0]
}

func (in *inbound) confirmNews() {
	if in.told != (news{in.taken, in.paused, in.crowded}) {
		in.confirm()
	}
}

func (in *inbound) confirm() {
	s := in.session
	s.commit()
	in.told = news{in.taken, in.paused, in.crowded}
	s.peer.Send(&wire.Confirm{
		Last: in.seq.Last, Taken: in.taken, Paused: in.paused, Crowded: in.crowded, Progress: in.seq.progress.steps,
		Stopping: in.stopping, Final: in.final}, s.written)
}

// takeInCommits is takeBatch, in as many commits as that needs. It leaves the last one open.
func (in *inbound) takeInCommits(b *wire.Batch, limit int) (blocked, err error) {
	stays := max(len(b.Messages)-limit, 0)
	for {
		blocked, err = in.takeBatch(b, len(b.Messages)-stays)
		if blocked != nil || err != nil || len(b.Messages) <= stays {
			return blocked, err
		}
		in.session.commit()
	}
}

// takeBatch adds messages to the commit, with the last one's position, and leaves the rest in b.
func (in *inbound) takeBatch(b *wire.Batch, limit int) (blocked, err error) {
	t := in.session.table
	state := in.seq.Standing
	if in.returning {
		in.dropBatch(b)
		return nil, nil
	}
	if b.Follows != state.Last || b.First.Number <= state.Last.Number {
		return nil, wire.Errorf(wire.ProtocolError, "a batch does not follow the last one received")
	}
	if err := in.joinFragments(b); err != nil {
		return nil, err
	}
	count := 0
	skipped := in.skipped(b)
	in.again = b.Again
	for ; len(b.Messages) > 0 && count < limit && !t.queues.CommitIsLong(); count++ {
		var positioned bool
		positioned, blocked, err = in.takeMessage(b.Messages[0])
		if blocked != nil || err != nil {
			break
		}
		if in.prepaid > 0 {
			in.seq.fragments = nil
		}
		in.pass(b)
		if positioned {
			b.Follows = b.First
			b.First.Number++
		}
	}
	if count > 0 {
		in.seq.flow.add(t.queues.Now(), count)
		in.progressed()
	}
	if b.Follows != state.Last {
		state.Lost += skipped
		state.Last = b.Follows
		state.PartnerStore = in.sender
		t.state.SetStanding(state)
		t.logSpans(in.seq)
	}
	return blocked, err
}

// declaredSlack is more than a message's encoding can grow between its declaration and its sending.
const declaredSlack = 256

func (in *inbound) takeMessage(content []byte) (positioned bool, blocked, err error) {
	t := in.session.table
	m := &in.message
	malformed := t.codec.Decode(content, (*wire.Relayed)(m)) != nil || m.Check() != nil
	positioned = m.Persistent
	theirCargo := m.Cargo
	if malformed || !in.claimCargo(m) {
		return false, nil, wire.Errorf(wire.ProtocolError, "a message in a batch is malformed")
	}
	if in.next == nil && len(in.byKey) > 0 {
		in.next = in.claimDeclared(sidingKey{m.Destination, m.Priority})
	}
	if d := in.next; d != nil && (len(content) > d.Size+declaredSlack || m.CargoSize() > d.CargoSize) {
		d.hadRoom = false // for this
	}
	blocked = in.deliver(m)
	if queues.IsUnprepared(blocked) {
		return false, blocked, nil
	}
	if blocked != nil {
		if err := in.dropForbidden(m, theirCargo, blocked); err != nil {
			return false, nil, err
		}
		return false, blocked, nil
	}
	in.next = nil
	t.queues.LeaveLine(&in.Waiter)
	t.dropPartial(in.seq, theirCargo)
	return positioned, nil, nil
}
