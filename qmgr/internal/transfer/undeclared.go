package transfer

import (
	"cmp"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/queues"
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
func (t *Table) mostUndeclared() int64 { return t.queues.SureRoom() / 4 * 3 }

// stillUnwanted returns why a cargo that was dropped may not come again yet, or nil.
func (in *inbound) stillUnwanted(theirs uint64) error {
	u := in.seq.unwanted
	most := in.session.table.mostUndeclared()
	switch {
	case u.theirs != theirs:
		return nil
	case u.forbidden == "" && u.size > most:
		return in.errUndeclared(most)
	case u.forbidden == "":
		return nil
	}
	if _, cause := in.route(u.forbidden, 1, false); isForbidden(cause) {
		return in.withinAllowance(u.size, cause)
	}
	return nil
}

// dropForbidden is for a message that must wait. If that is for a grant, its cargo may not
// wait here too. It then returns the error that ends the link, whose sender counts on the cargo.
func (in *inbound) dropForbidden(m *wire.Message, theirs uint64, refusal error) error {
	t := in.session.table
	if in.has(wire.Declarations) || !isForbidden(refusal) || m.CargoSize() <= t.queues.Allowance() {
		return nil
	}
	in.seq.unwanted = unwanted{theirs, m.CargoSize(), m.Destination}
	t.dropPartial(in.seq, theirs)
	t.queues.WakeLine(&t.queues.Lines.Disk)
	return wire.Errorf(wire.Replaced, "%v", refusal)
}

func (in *inbound) takeUndeclared(f *wire.Part) (blocked, err error) {
	t := in.session.table
	seq := in.seq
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
		unknown := &queues.Live{Queue: new(state.Queue), Stock: queues.Stock{Bytes: seq.halfReceived()}}
		n := queues.Need{Claimant: queues.Claimant{Waiter: &in.Waiter}, Queue: unknown, Unwritten: int64(len(f.Data))}
		blocked = t.queues.RoomOnDisk(&n)
	}
	if blocked != nil || err != nil {
		return blocked, cmp.Or(err, t.log.Err())
	}
	t.queues.LeaveLine(&in.Waiter)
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
	t := in.session.table
	seq := in.seq
	t.queues.Survey()
	own := seq.halfReceived() + int64(len(f.Data))
	small := max(t.queues.Allowance(), wire.ChunkSize)
	free, capacity := t.queues.DiskRoom()
	most := t.mostUndeclared()
	if why := in.stillUnwanted(f.Cargo); why != nil {
		return why, nil
	}
	switch {
	case own <= small && free > capacity/2:
		return nil, nil
	case own > small && !in.mayDeliverAnywhere():
		return wire.Errorf(wire.NotAuthorised,
			"%s has no deliver privilege on any queue at %s, and is sending over %s: "+
				"grant it one, or take the message off the transmission queue at %s",
			in.session.host.Caller(), t.state.Catalog.Manager.Name, queues.SizeText(small), in.partner), nil
	case own > max(most, small) && len(seq.partials) == 1:
		seq.unwanted = unwanted{theirs: f.Cargo, size: own}
		t.dropPartial(seq, f.Cargo)
		t.queues.WakeLine(&t.queues.Lines.Disk)
		return nil, wire.Errorf(wire.Replaced, "%v", in.errUndeclared(most))
	}

	return in.takeTurnUndeclared(own, free-t.queues.Room.Headroom-t.queues.Room.Promised, own <= small), nil
}

// takeTurnUndeclared lets the partner that is furthest on finish first.
func (in *inbound) takeTurnUndeclared(own, free int64, small bool) error {
	t := in.session.table
	var larger, smaller int64
	var behind []*sequence
	for _, other := range ordered.Values(t.undeclared) {
		switch theirs := other.halfReceived(); {
		case other == in.seq:
		case theirs < own:
			smaller += theirs
			behind = append(behind, other)
		case other.owner != nil && t.queues.Now().Sub(other.progress.at) < queues.ReservationLapse:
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
		t.evict(other, "it and a larger one do not fit together, and will come in turn", everyPartial)
	}
	return nil
}

// mayDeliverAnywhere counts a reply, which needs no grant.
func (in *inbound) mayDeliverAnywhere() bool {
	s := in.session
	invited := func(way string) bool { return s.table.queues.Named(way).Invites }
	return s.host.MayDeliverAnywhere() || in.anyWayBack(invited)
}

func (in *inbound) errUndeclared(most int64) error {
	return wire.Errorf(wire.NoSpace, "a message from %s is over the %s that %s takes from a Barge too old to declare "+
		"its size: "+
		"upgrade %[1]s, take the message off the transmission queue, or %[4]s",
		in.partner, queues.SizeText(most), in.session.table.state.Catalog.Manager.Name,
		in.session.table.queues.MoreRoom())
}

func (in *inbound) errAwaitsTurn() error {
	t := in.session.table
	return queues.NoRoom(&t.queues.Lines.Disk, wire.Errorf(wire.NoSpace,
		"no space for more of a large message: the store of %s is too full, or another's is coming first: "+
			"take messages off their queues, or %s", t.state.Catalog.Manager.Name, t.queues.MoreRoom()))
}
