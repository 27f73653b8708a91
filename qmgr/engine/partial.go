package engine

import (
	"maps"
	"slices"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A receiver keeps the cargo that has come ahead of its message as part of the
// sequence, so that a cut or a crash costs only the chunks that were on their way.

func (seq *sequence) describePartials() (all []wire.Partial) {
	for _, theirs := range slices.Sorted(maps.Keys(seq.partials)) {
		all = append(all, wire.Partial{Cargo: theirs, Chunks: uint64(len(seq.partials[theirs].chunks))})
	}
	return all
}

// takePart stores a chunk, unless it must wait.
func (in *inbound) takePart(f *wire.Part) (blocked, err error) {
	e, seq := in.session.e, in.seq
	before := seq.partials[f.Cargo]
	if before == nil && (f.Index != 0 || len(seq.partials) >= wire.MaxPartials) || before != nil && f.Index != uint64(len(before.chunks)) {
		return nil, wire.Errorf(wire.ProtocolError, "a chunk does not follow the last one received")
	}
	in.stillBlocked = nil
	c, err := e.addChunk(before, f.Data)
	switch {
	case mustWait(err):
		return err, nil
	case err != nil:
		return nil, err
	case before == nil:
		if state := seq.sequenceState; !seq.met() {
			state.partnerStore = in.sender
			e.do(&opSequence{state})
		}
		e.do(&opPartial{seq.id, f.Cargo, c.id})
	}
	in.taken += wire.Cost(f.Data)
	return nil, nil
}

func (in *inbound) partialsFillTheDisk() bool {
	var size int64
	for _, c := range in.seq.partials {
		size += c.size
	}
	used, _ := in.session.e.log.Usage()
	return len(in.seq.partials) > 1 && 2*size > used
}

// abandon does not wait its turn, since it may be what ends a pause.
func (in *inbound) abandon(theirs uint64) {
	in.waiting = slices.DeleteFunc(in.waiting, func(f wire.Frame) bool {
		part, isPart := f.(*wire.Part)
		if isPart && part.Cargo == theirs {
			in.taken += wire.Cost(part.Data)
		}
		return isPart && part.Cargo == theirs
	})
	in.dropPartial(theirs)
	in.crowded = false
	if in.session.e.eased = true; len(in.waiting) == 0 {
		in.session.e.unpause(in)
		in.paused = ""
	}
	in.confirm()
}

func (in *inbound) dropPartial(theirs uint64) {
	if in.seq.partials[theirs] != nil {
		in.session.e.do(&opPartial{in.seq.id, theirs, 0})
	}
}

// dropOrphanedPartials frees what was coming by channels that have been deleted.
func (e *Engine) dropOrphanedPartials() {
	for _, seq := range inOrder(e.sequences) {
		if _, defined := e.catalog.Channels[seq.key.channel]; !defined {
			for _, partial := range seq.describePartials() {
				e.do(&opPartial{seq.id, partial.Cargo, 0})
			}
		}
	}
}

// claimCargo has m name our copy of its cargo, and reports whether that is whole.
func (in *inbound) claimCargo(m *wire.Message) bool {
	if m.Cargo == 0 {
		return true
	}
	c := in.seq.partials[m.Cargo]
	if c == nil || c.size != m.CargoSize() {
		return false
	}
	m.Cargo = c.id
	return true
}

// opPartial has a receiver hold our copy of a sender's cargo or, with none, let it go.
type opPartial struct {
	id           sequenceID
	theirs, ours uint64
}

func (*opPartial) kind() opKind { return kindPartial }

func (o *opPartial) Fields(c *codec.Codec) {
	codec.Int(c, &o.id)
	codec.Int(c, &o.theirs)
	codec.Int(c, &o.ours)
}

func (o *opPartial) apply(e *Engine) error {
	seq, c := e.sequences[o.id], e.cargo[o.ours]
	if seq == nil || c == nil && o.ours != 0 {
		return errInconsistent
	}
	e.letGo(seq.partials[o.theirs])
	if delete(seq.partials, o.theirs); c != nil {
		seq.partials[o.theirs] = c
		c.holders++
	}
	return nil
}
