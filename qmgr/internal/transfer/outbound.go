package transfer

import (
	"cmp"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// batchBytes is small so that a slow link that keeps breaking still makes
// progress. Group commit joins batches up again on a fast one.
const batchBytes = 32 << 10

// An outbound is the sending end of one connection.
type outbound struct {
	session    *Session
	seq        *sequence
	queue      *transmission
	partner    string
	connection uint64
	features   uint64
	byQueue    bool
	resumed    bool
	ending     error // set once Finish has been sent
	pace
	declarations
	sidingsNext bool

	long *longMessage
	kept wire.Prefix // what the receiver had of one, until the first is sent
	// returnable is the non-persistent messages that the receiver has yet to take or return.
	returnable []returnable
	heldUpBy   []string
	tooOld     error // why the queue waits for a message that the receiver could not be given
	word

	// The batch being filled.
	batch    wire.Batch
	contents []byte
	offered  []index.Place // its persistent messages
}

type returnable struct {
	index.Place
	end uint64 // the Cost that had been sent with it
}

func (s *Session) attachOutbound(seq *sequence, f *wire.Attach) (err error) {
	out := &outbound{
		session: s, seq: seq, queue: s.table.transmissionOf(s.Def), partner: f.Partner,
		pace: newPace(f.MaxBandwidth),
		declarations: declarations{
			byRequest: map[uint64]*declaration{}, shipped: map[uint64]int64{},
			onTheirWay: map[sidingKey]uint64{}, questions: firstQuestions,
		},
	}
	s.link = out
	out.connection, err = s.table.queues.RandomID()
	if err != nil {
		return err
	}
	out.told = out.backlog()
	s.peer.Send(&wire.Open{Store: s.table.log.ID(), Offer: s.offer(f.Partner), Backlog: out.told}, 0)
	return nil
}

func (out *outbound) has(feature uint64) bool { return out.features&feature != 0 }

func (out *outbound) detach() {
	t := out.session.table
	if out.queue.outbound == out {
		out.queue.outbound = nil
		out.seq.fragile = out.ending == nil
		for _, s := range out.queue.sidings.list() {
			out.undeclare(s)
		}
	}
	out.abortLong()
	for _, r := range out.returnable { // they may have arrived, and travel at most once
		t.state.Remove(r.Place)
	}
	t.queues.Timers.Stop(&out.nextWord)
	t.disown(out.seq)
}

func (out *outbound) handle(f wire.Frame) (err error) {
	if opened, is := f.(*wire.Opened); is && !out.resumed {
		return out.resume(opened)
	}
	if confirm, is := f.(*wire.Confirm); is && out.resumed {
		return out.confirm(confirm)
	}
	if !out.resumed || !out.has(wire.Declarations) {
		return wire.Unexpected(f)
	}
	out.session.table.queues.WakeTakers(out.queue.Live)
	switch f := f.(type) {
	case *wire.Room:
		return out.hearRoom(f)
	case *wire.Return:
		return out.hearReturn(f)
	case *wire.Shortage:
		return out.hearShortage(f.Managers)
	}
	return wire.Unexpected(f)
}

func (out *outbound) resume(receiver *wire.Opened) error {
	s := out.session
	q := out.queue
	if receiver.Store == (wire.StoreID{}) {
		return wire.Errorf(wire.ProtocolError, "the receiver gave no store identity")
	}
	s.table.meet(s.Def.Name, out.partner, receiver.Store, receiver.Offer)
	depth := q.Depth()
	out.seq.fragile = out.seq.fragile || len(out.seq.Doubt) > 0 || receiver.Kept.Length > 0
	if err := s.table.reconcile(out.seq, q.Live, *receiver); err != nil {
		return err
	}
	if q.Depth() < depth || receiver.Progress > out.seq.progress.steps {
		q.MovedAt = s.table.queues.Now()
	}
	out.seq.progress.steps = receiver.Progress
	out.features = receiver.Offer.Features & wire.ChannelFeatures
	out.byQueue = s.agreeOrder(receiver.Offer, out.partner)
	if q.hadHeaders && !out.has(wire.Headers) {
		q.sidings = nil // whose messages have not been screened
	}
	q.hadHeaders = out.has(wire.Headers)
	out.kept = receiver.Kept
	for _, partial := range receiver.Partials {
		out.shipped[partial.Cargo] = int64(min(partial.Chunks, wire.MaxCargo/wire.ChunkSize)) * wire.ChunkSize
	}
	// A link may carry only a few declarations, so the sidings that could move last time go first.
	// Their order is otherwise kept, so that the first can finish what it has begun.
	slices.SortStableFunc(q.sidings.list(), func(a, b *siding) int { return cmp.Compare(a.refusals, b.refusals) })
	for _, siding := range q.sidings.list() {
		siding.ahead = 0
		siding.contended = siding.contended && out.byQueue
		if !out.has(wire.Declarations) {
			siding.refusal = nil
		}
	}
	s.commit()
	var resumed wire.Resumed
	if out.seq.Lost > 0 && out.has(wire.Recoveries) {
		resumed = wire.Resumed{Lost: out.seq.Lost, LostAt: out.seq.LostAt}
	}
	s.peer.Send(&resumed, 0)
	out.resumed = true
	q.outbound = out
	q.Disturb()
	s.begin(out.partner, out.features)
	return nil
}

func (out *outbound) confirm(f *wire.Confirm) error {
	s := out.session
	advances := out.seq.Doubts(f.Last)
	if !advances && f.Last != out.seq.Last || f.Taken < out.taken || f.Taken > out.sent {
		return wire.Errorf(wire.ProtocolError, "the receiver confirmed what it was not sent")
	}
	if advances {
		s.table.confirm(out.seq, f.Last, out.partner)
	}
	for len(out.returnable) > 0 && out.returnable[0].end <= f.Taken {
		s.table.state.Remove(out.returnable[0].Place)
		out.returnable = out.returnable[1:]
	}
	s.commit()
	now := s.table.queues.Now()
	if f.Progress > out.seq.progress.steps || f.Taken > out.taken && !out.has(wire.Backlogs) {
		out.seq.progress.steps = f.Progress
		out.queue.MovedAt = now
		out.queue.LastLeft = now
	}
	out.seq.flow.add(now, out.advance(now, f.Taken))
	s.table.queues.WakeTakers(out.queue.Live)
	switch {
	case f.Final:
		return out.finishWith()
	case f.Stopping:
		out.finish(wire.Errorf(wire.ChannelEnded, "channel %s is being stopped or restarted at %s",
			s.Def.Name, out.seq.Key.Partner))
	case out.has(wire.Declarations):
	case f.Crowded && out.ending == nil: // nothing may follow a Finish
		out.goSingleFile()
	case f.Paused != "" && out.heldUpBy == nil: // a released receiver does not say for what
		return out.hearShortage([]string{out.partner})
	case f.Paused == "":
		out.heldUpBy = nil
	}
	return nil
}

// hearReturn takes back all that is on its way, and goes on with the other addresses.
func (out *outbound) hearReturn(f *wire.Return) (err error) {
	s := out.session
	if !out.byQueue || f.Priority > wire.MaxPriority || len(f.Address) > wire.MaxLabel || out.taken == out.sent {
		return wire.Unexpected(f)
	}
	out.refused(out.queue.contend(sidingKey{f.Address, f.Priority}), f.Reason, f.Text)
	out.takeBack()
	out.withdrawReturned()
	for i := range out.marks {
		out.marks[i].messages = 0
	}
	// A position is given only once, or a restored sender could take another message's confirm for its own.
	out.connection, err = s.table.queues.RandomID()
	if err != nil {
		return err
	}
	s.commit()
	if out.ending == nil {
		s.peer.Send(&wire.Resumed{}, 0)
	}
	return nil
}

// takeBack is for when the receiver has said that it will take nothing that is on its way.
func (out *outbound) takeBack() {
	t := out.session.table
	if len(out.seq.Doubt) > 0 {
		t.state.SetStanding(out.seq.Standing)
	}
	for _, r := range out.returnable {
		t.queues.GiveBack(r.Place, queues.Unseen)
	}
	out.returnable = nil
	out.abortLong()
}

func (out *outbound) batchLimit() int { return min(batchBytes, int(out.window/2)) }

func (out *outbound) hasRoom() bool {
	return out.hasWindow() && out.long == nil &&
		len(out.contents) < out.batchLimit() && len(out.batch.Messages) < wire.MaxBatch
}

// send gives the queue and the sidings a turn each, while the window allows.
func (out *outbound) send() {
	if out.ending != nil {
		return
	}
	t := out.session.table
	q := out.queue
	if q.Def.InhibitGet || out.session.withheld {
		for _, s := range q.sidings.list() {
			out.withdraw(s)
		}
		out.report()
		return
	}
	out.declareAll()
	for moved := true; moved && out.hasWindow(); {
		out.batch.Now = t.queues.Now().UnixMicro()
		sent := out.sent
		moved = out.fill()
		out.offer()
		if out.sent > sent {
			out.lastRefusal = nil
		}
		t.tidySidings(q)
		moved = out.declareAll() || moved
	}
	out.report()
	if cap(out.contents) > 4*batchBytes {
		out.contents = nil
		out.batch.Messages = nil
	}
}

// declareAll reports whether that has made any message free to go.
func (out *outbound) declareAll() bool {
	if out.long != nil {
		return false // or the receiver would take that message for the one declared
	}
	before := out.lastRequest
	for i, s := range out.queue.sidings.movable() {
		out.declare(s, i)
	}
	return out.lastRequest > before && !out.has(wire.Declarations)
}

// fill sends one piece, or fills the batch, and reports whether it got anywhere.
func (out *outbound) fill() bool {
	if out.long != nil {
		return out.sendLong()
	}
	// Whichever came last before the window closed does not come first now.
	out.sidingsNext = !out.sidingsNext && out.queue.sidings != nil
	if out.sidingsNext {
		return out.fillFromSiding() || out.fillFromQueue()
	}
	return out.fillFromQueue() || out.fillFromSiding()
}

// fillFromQueue sorts the next messages into the batch and the sidings.
func (out *outbound) fillFromQueue() (moved bool) {
	t := out.session.table
	q := out.queue
	out.tooOld = nil
	for out.hasRoom() {
		p, m := q.nextUnsorted()
		if m == nil {
			q.sidings.stopExpecting()
			break
		}
		content, ok := t.queues.Content(m)
		if !ok {
			break
		}
		if out.screens() {
			switch out.screen(p, content) {
			case mustWait:
				return moved
			case keptBack:
				continue
			case mayCross:
			}
		}
		key, sided, waits := out.sort(p, content)
		switch {
		case waits: // what a siding expects may lie behind this message, and so never be found
			return q.sidings.stopExpecting() || moved
		case !sided:
			if !out.load(p, m, content) {
				return moved
			}
			q.sidings.pass(p)
		case t.queues.Spend(m.Size):
			out.shunt(p, key, t.state.CargoOf(p.Seq) != nil)
		default:
			t.queues.WorkLater(q.Live, t.queues.Now())
			return moved
		}
		moved = true
	}
	return moved
}

// sort says whether a message belongs on a siding, or must wait for there to be fewer.
func (out *outbound) sort(p index.Place, content []byte) (key sidingKey, sided, waits bool) {
	t := out.session.table
	all := out.queue.sidings
	hasCargo := t.state.CargoOf(p.Seq) != nil
	if all == nil && !hasCargo {
		return key, false, false
	}
	key = sidingKey{t.queues.Peek(content).Destination, p.Priority}
	if all != nil && all.byKey[key] != nil {
		return key, true, false
	}
	// A straggler may not wait, since every siding waits for it.
	return key, hasCargo, len(all.list()) >= maxSidings && !all.behind(p.Priority, p.Seq)
}

// load starts a message on its way, unless it must wait for the next batch.
func (out *outbound) load(p index.Place, m *index.Entry, content []byte) bool {
	switch limit := out.messageLimit(); {
	case len(out.contents) > 0 && (len(out.contents)+len(content) > limit || out.isAgain(p, m) != out.batch.Again):
		return false
	case len(content) > limit && out.has(wire.Fragments):
		out.beginLong(p, m, content)
	default:
		out.add(p, m, content)
	}
	return true
}

// isAgain reports whether a message is to arrive as redelivered.
func (out *outbound) isAgain(p index.Place, m *index.Entry) bool {
	return out.has(wire.Recoveries) && out.session.table.queues.Redelivered(out.queue.Live, p, m)
}

// hold takes a message for the channel, which disturbs no siding.
func (out *outbound) hold(p index.Place, m *index.Entry) {
	disturbed := out.queue.disturbed
	out.queue.Take(p.Priority, m)
	out.queue.disturbed = disturbed
}

// add puts a message, or the rest of one, in the batch. One that is not persistent keeps its room here until the
// receiver has taken it. If a new put had that room sooner, a full ring could use up its headroom.
func (out *outbound) add(p index.Place, m *index.Entry, content []byte) {
	if len(out.batch.Messages) == 0 {
		out.batch.Again = out.isAgain(p, m)
	}
	out.contents = append(out.contents, content...)
	out.batch.Messages = append(out.batch.Messages, out.contents[len(out.contents)-len(content):])
	out.sent += wire.Cost(content)
	out.hold(p, m)
	if m.Persistent {
		out.offered = append(out.offered, p)
		return
	}
	out.session.table.queues.Note(journal.Sent, p, out.partner)
	out.returnable = append(out.returnable, returnable{p, out.sent})
}

// offer sends the batch, if it has anything in it.
func (out *outbound) offer() {
	s := out.session
	seq := out.seq
	b := &out.batch
	if len(b.Messages) == 0 {
		return
	}
	b.Follows = seq.Last
	if len(seq.Doubt) > 0 {
		b.Follows = wire.Position{Number: seq.DoubtFrom.Number + uint64(len(seq.Doubt)) - 1, Connection: out.connection}
	}
	b.First = wire.Position{Number: max(b.Follows.Number, seq.Floor) + 1, Connection: out.connection}
	if len(out.offered) > 0 {
		s.table.state.Offer(seq.ID, b.First, out.offered)
	}
	// The positions must be synced before the receiver can learn of them.
	s.commit()
	out.mark(s.table.queues.Now(), len(b.Messages))
	s.peer.Send(b, max(s.written, out.queue.FilledBy()))
	b.Messages = b.Messages[:0]
	out.contents = out.contents[:0]
	out.offered = out.offered[:0]
	b.Continues = false
}
