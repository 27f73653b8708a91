package transfer

import (
	"maps"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A declaration is a message on a siding for which the receiver has been asked for room. A
// released receiver cannot be asked, so it is taken to have room for one cargo of each siding.
type declaration struct {
	siding  *siding
	seq     uint64
	request uint64
	cargo   *state.Cargo
	bytes   int64
	hasRoom bool
	// lastPiece is the Cost that had been sent with the last of its cargo.
	lastPiece uint64
}

const (
	// A siding starts by declaring firstAhead messages at once, and one more for each that gets room.
	firstAhead = 4
	maxAhead   = 1024
	// allAhead leaves room in MaxDeclared for the first message of every siding.
	allAhead = wire.MaxDeclared - maxSidings - 1
	// bytesAhead keeps the link full while the next declaration is answered.
	bytesAhead = 2 * wire.Window
	// firstQuestions is how many sidings may ask before any is answered, on a link that may carry little.
	firstQuestions = 16
	// maxShipping is how many sidings take turns with a released receiver.
	maxShipping = 32
)

// declarations are those of one connection.
type declarations struct {
	byRequest   map[uint64]*declaration
	lastRequest uint64
	questions   int // how many more sidings may ask
	turn        int // the siding that is next to send
	singleFile  bool
	// shipped is how much the receiver has, or has been sent, of each cargo.
	shipped map[uint64]int64
	// onTheirWay has a Cost that is not taken before each siding's declared messages are.
	onTheirWay map[sidingKey]uint64
}

// mustDeclare reports whether the message with a seq needs room before it is sent.
func (out *outbound) mustDeclare(s *siding, seq uint64) bool {
	if !out.has(wire.Declarations) {
		return out.session.table.state.CargoOf(seq) != nil
	}
	return s.contended || seq <= s.lastCargo
}

func (out *outbound) mayDeclare(s *siding, index int) bool {
	all := out.queue.sidings.all
	switch {
	case !out.has(wire.Declarations):
		return len(s.declared) == 0 && (index == 0 || index < maxShipping && !out.singleFile)
	case len(s.declared) == 0:
		return out.questions > 0 && len(out.byRequest) < wire.MaxDeclared
	case len(s.declared) >= min(firstAhead+s.ahead, max(allAhead/len(all), 1)) || len(out.byRequest) >= allAhead:
		return false
	}
	unsent := s.declaredBytes
	if c := s.declared[0].cargo; c != nil && s.declared[0].hasRoom {
		unsent -= out.shipped[c.ID]
	}
	return unsent < bytesAhead
}

// declare asks for room for as many of the messages of s as it may.
func (out *outbound) declare(s *siding, index int) {
	t := out.session.table
	q := out.queue
	for s.rest.Len() > 0 && out.mayDeclare(s, index) {
		p, m := t.firstOfRest(q, s)
		if m == nil || !out.mustDeclare(s, p.Seq) {
			return
		}
		// A receiver gives a cargo to one message, so a copy that shares it waits until that has crossed.
		if c := t.state.CargoOf(p.Seq); c != nil && c.IsAhead(p) {
			return
		}
		content, ok := t.queues.Content(m)
		if !ok {
			return
		}
		s.rest.DeleteMin()
		out.lastRequest++
		d := &declaration{siding: s, seq: p.Seq, request: out.lastRequest, cargo: t.state.CargoOf(p.Seq),
			bytes: t.queues.Weight(m)}
		d.hasRoom = !out.has(wire.Declarations)
		if !d.hasRoom {
			out.ask(d, content)
		}
		s.declared = append(s.declared, d)
		s.declaredBytes += d.bytes
		out.byRequest[d.request] = d
	}
}

func (out *outbound) ask(d *declaration, content []byte) {
	if len(d.siding.declared) == 0 {
		out.questions--
	}
	f := out.session.table.queues.Peek(content).Declaration(len(content))
	f.Request = d.request
	f.Seq = d.seq
	out.session.peer.Send(&f, 0)
}

func (out *outbound) hearRoom(f *wire.Room) error {
	out.questions += 2
	d := out.byRequest[f.Request]
	if d == nil {
		return nil // it has been withdrawn or sent
	}
	s := d.siding
	if f.Reason != 0 {
		out.refused(s, f.Reason, f.Text)
		for _, later := range s.declared[slices.Index(s.declared, d):] {
			later.hasRoom = false
		}
		return nil
	}
	if d.cargo != nil {
		if f.Have < 0 || f.Have > d.cargo.Size {
			return wire.Errorf(wire.ProtocolError, "the receiver has more cargo than was declared")
		}
		out.shipped[d.cargo.ID] = f.Have
	}
	d.hasRoom = true
	s.refusals = 0
	s.ahead = min(s.ahead+1, maxAhead-firstAhead)
	s.since = out.session.table.queues.Now()
	if f.Prompt {
		s.refusal = nil
		s.contended = s.contended && s.rest.Len() > 0
	}
	return nil
}

// maxRefusalText bounds what a partner has chosen.
const maxRefusalText = 1024

func (out *outbound) refused(s *siding, reason wire.Reason, text string) {
	if s.refusal == nil {
		s.since = out.session.table.queues.Now()
	}
	s.refusal = &wire.Error{Reason: reason, Text: text[:min(len(text), maxRefusalText)]}
	s.refusals++
	out.lastRefusal = s.refusal
}

// withdraw takes back the declarations of s. What the receiver has of their cargo still counts.
func (out *outbound) withdraw(s *siding) {
	if len(s.declared) > 0 && out.has(wire.Declarations) && out.ending == nil {
		out.session.peer.Send(&wire.Withdraw{Address: s.key.destination, Priority: s.key.priority}, 0)
	}
	out.undeclare(s)
}

func (out *outbound) undeclare(s *siding) {
	for _, d := range s.declared {
		s.rest.ReplaceOrInsert(d.seq)
		delete(out.byRequest, d.request)
	}
	s.declared = nil
	s.declaredBytes = 0
}

// fillFromSiding gives the next siding that can move its turn, and reports whether any could.
func (out *outbound) fillFromSiding() bool {
	all := out.queue.sidings.movable()
	for range all {
		out.turn %= len(all)
		s := all[out.turn]
		batched := out.batchFrom(s)
		shipped := false
		midChunk := false
		if !batched {
			shipped, midChunk = out.shipFrom(s)
		}
		if !midChunk { // the receiver keeps only one that is unfinished
			out.turn++
		}
		if batched || shipped {
			return true
		}
	}
	return false
}

// batchFrom adds to the batch the messages of s that are free to go.
func (out *outbound) batchFrom(s *siding) (some bool) {
	t := out.session.table
	for out.hasRoom() {
		p, m := out.nextFree(s)
		if m == nil {
			break
		}
		content, ok := t.queues.Content(m)
		if !ok || !out.load(p, m, content) {
			break
		}
		if out.long != nil {
			s.lastLong = p.Seq
		}
		out.unshunt(s)
		some = true
	}
	return some
}

func (out *outbound) nextFree(s *siding) (index.Place, *index.Entry) {
	t := out.session.table
	q := out.queue
	if len(s.declared) > 0 {
		p := q.Place(s.key.priority, s.declared[0].seq)
		if !out.isFree(s.declared[0]) {
			return p, nil
		}
		return p, t.state.Entry(p)
	}
	p, m := t.firstOfRest(q, s)
	if m == nil || out.mustDeclare(s, p.Seq) {
		return p, nil
	}
	return p, m
}

// isFree waits for the confirm of a declared cargo, since the receiver may yet take its room back.
func (out *outbound) isFree(d *declaration) bool {
	if !d.hasRoom || d.cargo == nil {
		return d.hasRoom
	}
	return out.shipped[d.cargo.ID] >= d.cargo.Size && (out.taken >= d.lastPiece || !out.has(wire.Declarations))
}

func (out *outbound) unshunt(s *siding) {
	if len(s.declared) == 0 {
		s.rest.DeleteMin()
		return
	}
	d := s.declared[0]
	s.declared[0] = nil
	s.declared = s.declared[1:]
	s.declaredBytes -= d.bytes
	delete(out.byRequest, d.request)
	if out.byQueue {
		out.noteOnItsWay(s.key)
	}
	if d.cargo != nil {
		delete(out.shipped, d.cargo.ID)
		out.singleFile = out.singleFile && len(out.queue.sidings.all) > 1
	}
}

// shipFrom sends the next piece of the cargo of s that has room.
func (out *outbound) shipFrom(s *siding) (shipped, midChunk bool) {
	for _, d := range s.declared {
		if !d.hasRoom {
			break
		}
		if d.cargo != nil && out.shipped[d.cargo.ID] < d.cargo.Size {
			shipped = out.ship(d)
			at := out.shipped[d.cargo.ID]
			return shipped, shipped && at%wire.ChunkSize != 0 && at < d.cargo.Size
		}
	}
	return false, false
}

// ship returns false if the log has failed.
func (out *outbound) ship(d *declaration) bool {
	c := d.cargo
	at, begun := out.shipped[c.ID]
	if !begun && len(out.shipped) == wire.MaxPartials {
		out.abandon(out.idlePartial())
	}
	index := uint64(at / wire.ChunkSize)
	offset := int(at % wire.ChunkSize)
	chunk, err := out.session.table.log.ReadBlob(c.Chunks[index])
	if err != nil {
		return false
	}
	data := chunk[offset:]
	if limit := out.frameLimit(); len(data) > limit && out.has(wire.Declarations) {
		data = data[:limit]
		out.sendPiece(&wire.Fragment{Cargo: c.ID, Index: index, Offset: offset, Data: data}, data)
	} else {
		out.sendPiece(&wire.Part{Cargo: c.ID, Index: index, Offset: offset, Data: data}, data)
	}
	out.shipped[c.ID] = at + int64(len(data))
	d.lastPiece = out.sent
	return true
}

// idlePartial returns a cargo that a released receiver has some of, and that is not being shipped.
func (out *outbound) idlePartial() uint64 {
	idle := maps.Clone(out.shipped)
	for _, d := range out.byRequest {
		delete(idle, d.cargo.ID)
	}
	return slices.Min(slices.Collect(maps.Keys(idle)))
}

// goSingleFile gives up every cargo but the furthest on, since together they have
// filled a released receiver's disk and none could finish.
func (out *outbound) goSingleFile() {
	var kept uint64
	all := out.queue.sidings.list()
	for i, s := range all {
		if len(s.declared) > 0 && out.shipped[s.declared[0].cargo.ID] > out.shipped[kept] {
			kept = s.declared[0].cargo.ID
			all[0], all[i] = s, all[0]
		}
		out.undeclare(s)
	}
	for _, id := range slices.Sorted(maps.Keys(out.shipped)) {
		if id != kept {
			out.abandon(id)
		}
	}
	out.singleFile = true
}

func (out *outbound) abandon(id uint64) {
	delete(out.shipped, id)
	if out.ending == nil { // nothing may follow a Finish
		out.session.peer.Send(&wire.Part{Cargo: id}, 0)
	}
}

// abandonGone frees the receiver of cargo whose message is no longer here.
func (out *outbound) abandonGone() {
	for _, id := range slices.Sorted(maps.Keys(out.shipped)) {
		c := out.session.table.state.Cargo(id)
		if c == nil || !c.IsOn(func(q index.QueueID) bool { return q == out.queue.ID }) {
			out.abandon(id)
		}
	}
}

func (out *outbound) noteOnItsWay(key sidingKey) {
	if len(out.onTheirWay) >= 2*wire.MaxDeclared {
		maps.DeleteFunc(out.onTheirWay, func(_ sidingKey, end uint64) bool { return end <= out.taken })
	}
	out.onTheirWay[key] = out.sent
	if out.long != nil {
		out.onTheirWay[key] += 2 * wire.Cost(out.long.content) // more than its fragments will
	}
}

// withdrawReturned is for after a Return. The receiver still expects the declared messages that it has dropped.
// They must ask again, or two addresses could take turns for ever to be returned for the room that the other holds.
func (out *outbound) withdrawReturned() {
	for _, key := range slices.SortedFunc(maps.Keys(out.onTheirWay), compareSidingKeys) {
		if out.onTheirWay[key] <= out.taken || out.ending != nil {
			continue
		}
		out.session.peer.Send(&wire.Withdraw{Address: key.destination, Priority: key.priority}, 0)
		out.undeclare(out.queue.contend(key))
	}
	clear(out.onTheirWay)
}
