package engine

import (
	"cmp"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A released sender declares nothing: its chunks just come. Each such partner has a small
// allowance. Beyond that they go one partner at a time, and together leave one part
// in undeclaredShare of the room for everyone else.
const undeclaredShare = 5

// unwanted is a cargo that was dropped for taking more than it may. When it starts
// again it waits at its first chunk, where it takes no room.
type unwanted struct {
	theirs uint64
	size   int64
	// forbidden is its message's address, if that has come and was the trouble.
	forbidden string
}

// mostUndeclared is a little under the share that a cargo may take of an empty store,
// so that one that can never finish is dropped before it would come to wait.
func (e *Engine) mostUndeclared() int64 { return e.sureRoom() / 4 * 3 }

// stillUnwanted returns why a cargo that was dropped may not come again yet, or nil.
func (in *inbound) stillUnwanted(theirs uint64) error {
	u, most := in.seq.unwanted, in.session.e.mostUndeclared()
	switch {
	case u.theirs != theirs:
		return nil
	case u.forbidden == "" && u.size > most:
		return in.errUndeclared(most)
	case u.forbidden == "":
		return nil
	}
	if _, cause := in.route(u.forbidden, 1); isForbidden(cause) {
		return in.withinAllowance(u.size, cause)
	}
	return nil
}

// dropForbidden is for a message that must wait. If that is for a grant, its cargo may not
// wait here too. It then returns the error that ends the link, whose sender counts on the cargo.
func (in *inbound) dropForbidden(m *wire.Message, theirs uint64, refusal error) error {
	e := in.session.e
	if in.has(wire.Declarations) || !isForbidden(refusal) || m.CargoSize() <= e.allowance() {
		return nil
	}
	in.seq.unwanted = unwanted{theirs, m.CargoSize(), m.Destination}
	e.dropPartial(in.seq, theirs)
	e.wakeLine(&e.lines.disk)
	return wire.Errorf(wire.Replaced, "%v", refusal)
}

func (in *inbound) takeUndeclared(f *wire.Part) (blocked, err error) {
	e, seq := in.session.e, in.seq
	before := seq.partials[f.Cargo]
	follows := before != nil && f.Index == uint64(len(before.Chunks))
	begins := before == nil && f.Index == 0 && len(seq.partials) < wire.MaxPartials
	if !follows && !begins || f.Offset != 0 {
		return nil, wire.Errorf(wire.ProtocolError, "a chunk does not follow the last one received")
	}
	in.message.Priority = 0 // which is the place of the chunk in line
	blocked, err = in.allowUndeclared(f)
	if blocked == nil && err == nil {
		// Its queue is not known, and counts as short while the cargo is.
		unknown := &queue{Queue: new(state.Queue), stock: stock{bytes: seq.halfReceived()}}
		blocked = e.roomOnDisk(&need{claimant: claimant{waiter: &in.waiter}, queue: unknown, unwritten: int64(len(f.Data))})
	}
	if blocked != nil || err != nil {
		return blocked, cmp.Or(err, e.log.Err())
	}
	e.leaveLine(&in.waiter)
	in.taken += wire.Cost(f.Data)
	return nil, in.storeChunk(f.Cargo, f.Data, state.Arrival{})
}

func (seq *sequence) halfReceived() (bytes int64) {
	for _, p := range seq.partials {
		bytes += p.Size
	}
	return bytes
}

func (in *inbound) allowUndeclared(f *wire.Part) (blocked, err error) {
	e, seq := in.session.e, in.seq
	e.log.Survey()
	own, small := seq.halfReceived()+int64(len(f.Data)), max(e.allowance(), wire.ChunkSize)
	free, capacity := e.log.Room()
	most := e.mostUndeclared()
	if why := in.stillUnwanted(f.Cargo); why != nil {
		return why, nil
	}
	switch {
	case own <= small && free > capacity/2:
		return nil, nil
	case own > small && !in.mayDeliverAnywhere():
		return wire.Errorf(wire.NotAuthorised, "%s has no deliver privilege on any queue at %s, and is sending over %s: "+
			"grant it one, or take the message off the transmission queue at %s",
			in.session.caller, e.state.Catalog.Manager.Name, sizeText(small), in.partner), nil
	case own > max(most, small) && len(seq.partials) == 1:
		seq.unwanted = unwanted{theirs: f.Cargo, size: own}
		e.dropPartial(seq, f.Cargo)
		e.wakeLine(&e.lines.disk)
		return nil, wire.Errorf(wire.Replaced, "%v", in.errUndeclared(most))
	}

	return in.takeTurnUndeclared(own, free-e.room.headroom-e.room.promised, own <= small), nil
}

// takeTurnUndeclared lets the partner that is furthest on finish first.
func (in *inbound) takeTurnUndeclared(own, free int64, small bool) error {
	e := in.session.e
	var larger, smaller int64
	var behind []*sequence
	for _, other := range inOrder(e.undeclared) {
		switch theirs := other.halfReceived(); {
		case other == in.seq:
		case theirs < own:
			smaller += theirs
			behind = append(behind, other)
		case other.owner != nil && e.now().Sub(other.progress.at) < reservationLapse:
			return in.errAwaitsTurn()
		default:
			larger += theirs
		}
	}
	leavesEnough := func(held, free int64) bool { return held <= (undeclaredShare-1)*free }
	if small || leavesEnough(own+larger+smaller, free) {
		return nil
	}
	if !leavesEnough(own+larger, free+smaller) {
		return in.errAwaitsTurn()
	}
	for _, other := range behind {
		e.evict(other, "it and a larger one do not fit together, and will come in turn", everyPartial)
	}
	return nil
}

// mayDeliverAnywhere counts a reply, which needs no grant.
func (in *inbound) mayDeliverAnywhere() bool {
	s := in.session
	delivers := func(g config.Grant) bool { return slices.Contains(g.Privileges, config.Deliver) }
	invited := func(way string) bool { return s.e.queueNamed(way).invites }
	return s.caller.AnyQueue || s.e.Rights().Any(s.caller.User, nil, delivers) || in.anyWayBack(invited)
}

func (in *inbound) errUndeclared(most int64) error {
	return wire.Errorf(wire.NoSpace, "a message from %s is over the %s that %s takes from a Barge too old to declare its size: "+
		"upgrade %[1]s, take the message off the transmission queue, or %[4]s",
		in.partner, sizeText(most), in.session.e.state.Catalog.Manager.Name, in.session.e.moreRoom())
}

func (in *inbound) errAwaitsTurn() error {
	e := in.session.e
	return &noRoom{line: &e.lines.disk, error: wire.Errorf(wire.NoSpace,
		"no space for more of a large message: the store of %s is too full, or another's is coming first: "+
			"take messages off their queues, or %s", e.state.Catalog.Manager.Name, e.moreRoom())}
}
