package engine

import (
	"maps"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	// maxShipping is how many sidings take turns. Any more wait for one to clear.
	maxShipping = 32
	// maxShunted bounds the messages that are read, only to be set aside, for one batch.
	maxShunted = 1024
)

// A siding holds a message while its cargo crosses, and the later messages that
// must not pass it. All other traffic flows by.
type siding struct {
	key    sidingKey
	places []place
}

type sidingKey struct {
	destination string
	priority    uint8
}

// sidings are those of one connection.
type sidings struct {
	byKey       map[sidingKey]*siding
	turns       []*siding
	sidingsNext bool
	singleFile  bool // the receiver has room for only one cargo at a time
	// shipped counts the chunks that the receiver has, or has been sent, of each cargo.
	shipped map[uint64]uint64
}

// shunt sets a message aside if it has cargo, or is behind one that has.
func (out *outbound) shunt(p place, m *entry, content []byte) bool {
	e := out.session.e
	hasCargo := e.cargoOf[p.seq] != nil
	if !hasCargo && len(out.turns) == 0 {
		return false
	}
	key := sidingKey{e.peek(content).Destination, p.priority}
	if out.byKey[key] == nil {
		if !hasCargo {
			return false
		}
		out.byKey[key] = &siding{key: key}
		out.turns = append(out.turns, out.byKey[key])
	}
	e.setState(p, m, held)
	out.byKey[key].places = append(out.byKey[key].places, p)
	return true
}

// advanceSiding gives the next siding its turn: it sends a chunk, or adds to the
// batch the messages that are free to go.
func (out *outbound) advanceSiding() (ok bool) {
	if len(out.turns) == 0 {
		return true
	}
	e, s := out.session.e, out.turns[0]
	for ; len(s.places) > 0 && out.hasRoom(); s.places = s.places[1:] {
		p := s.places[0]
		if at, expires := e.expiresAt[p.seq]; expires && at <= out.batch.Now {
			out.queue.expired++
			e.remove(p)
			continue
		}
		c := e.cargoOf[p.seq]
		if c != nil && out.shipped[c.id] < uint64(len(c.chunks)) {
			// A part must not overtake the batch, whose messages free the receiver's partials.
			if len(out.batch.Messages) == 0 && !out.ship(c) {
				return false
			}
			break
		}
		m := e.entryAt(p)
		content, ok := e.content(m)
		if !ok {
			return false
		}
		if c != nil {
			delete(out.shipped, c.id)
		}
		out.add(p, m, content)
	}
	if len(s.places) == 0 {
		delete(out.byKey, s.key)
		out.turns, out.singleFile = out.turns[1:], out.singleFile && len(out.turns) > 1
	} else {
		active := out.shipping()
		active[copy(active, active[1:])] = s
	}
	return true
}

func (s *sidings) shipping() []*siding {
	if s.singleFile {
		return s.turns[:min(len(s.turns), 1)]
	}
	return s.turns[:min(len(s.turns), maxShipping)]
}

// goSingleFile gives up every cargo but the furthest on, since together they have
// filled the receiver's disk and none could finish.
func (out *outbound) goSingleFile() {
	var kept uint64
	for i, s := range out.shipping() {
		if c := out.session.e.cargoOf[s.places[0].seq]; c != nil && out.shipped[c.id] > out.shipped[kept] {
			kept, out.turns[0], out.turns[i] = c.id, s, out.turns[0]
		}
	}
	for _, id := range slices.Sorted(maps.Keys(out.shipped)) {
		if id != kept {
			out.abandon(id)
		}
	}
	out.singleFile = true
}

func (out *outbound) ship(c *cargo) (ok bool) {
	index, begun := out.shipped[c.id]
	if !begun && len(out.shipped) == wire.MaxPartials {
		out.abandon(out.idlePartial())
	}
	data, err := out.session.e.log.ReadBlob(c.chunks[index])
	if err != nil {
		return false
	}
	out.shipped[c.id] = index + 1
	out.sent += wire.Cost(data)
	out.mark(out.session.e.now(), 0)
	out.session.peer.Send(&wire.Part{Cargo: c.id, Index: index, Data: data}, out.queue.filledBy)
	return true
}

// idlePartial returns a cargo that was begun, and that no siding is now shipping.
func (out *outbound) idlePartial() uint64 {
	idle := maps.Clone(out.shipped)
	for _, s := range out.shipping() {
		if c := out.session.e.cargoOf[s.places[0].seq]; c != nil {
			delete(idle, c.id)
		}
	}
	return slices.Min(slices.Collect(maps.Keys(idle)))
}

func (out *outbound) abandon(id uint64) {
	delete(out.shipped, id)
	out.session.peer.Send(&wire.Part{Cargo: id}, 0)
}

// abandonGone frees the receiver of cargo whose message is no longer here.
func (out *outbound) abandonGone() {
	if len(out.shipped) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(out.shipped)) {
		if c := out.session.e.cargo[id]; c == nil || c.on != out.queue.id {
			out.abandon(id)
		}
	}
}

// clearSidings returns their messages to the queue. What was shipped still counts.
func (out *outbound) clearSidings() {
	for _, s := range out.turns {
		for _, p := range s.places {
			out.session.e.giveBack(p, unseen)
		}
	}
	out.turns = nil
	clear(out.byKey)
}
