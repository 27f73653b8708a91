package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A receiver keeps the cargo that has come ahead of its message as part of the
// sequence, so that a cut or a crash costs only what was on its way.

// A partial is such a cargo.
type partial struct {
	*state.Partial
	lastChunk time.Time
	queue     *queue // where it had room, if a chunk has come in this run
}

// A partial expires when no chunk has come for a week or, if its room is wanted, for an hour.
const (
	partialLife       = 7 * 24 * time.Hour
	wantedPartialLife = time.Hour
	sweepEvery        = 10 * time.Minute
)

func (seq *sequence) describePartials() (all []wire.Partial) {
	for _, theirs := range slices.Sorted(maps.Keys(seq.partials)) {
		all = append(all, wire.Partial{Cargo: theirs, Chunks: uint64(len(seq.partials[theirs].Chunks))})
	}
	return all
}

// listPartials returns as many as an Opened holds, the largest first. A sender that
// declares is told of the others as it asks. A released one could not go on with them.
func (in *inbound) listPartials() []wire.Partial {
	all := in.seq.describePartials()
	if len(all) <= wire.MaxPartials {
		return all
	}
	slices.SortStableFunc(all, func(a, b wire.Partial) int { return cmp.Compare(b.Chunks, a.Chunks) })
	for _, p := range all[wire.MaxPartials:] {
		if !in.has(wire.Declarations) {
			in.session.e.dropPartial(in.seq, p.Cargo)
		}
	}
	return all[:wire.MaxPartials]
}

// storedOf returns how much of d's cargo is in the log.
func (in *inbound) storedOf(d *declared) int64 {
	if p := in.seq.partials[d.Cargo]; p != nil {
		return min(p.Size, d.CargoSize)
	}
	return 0
}

// takePart stores a chunk, unless it must wait.
func (in *inbound) takePart(f *wire.Part) (blocked, err error) {
	if !in.has(wire.Declarations) {
		return in.takeUndeclared(f)
	}
	e, seq := in.session.e, in.seq
	in.taken += wire.Cost(f.Data)
	d, data, err := in.fresh(f.Cargo, f.Index, f.Offset, f.Data)
	if d == nil {
		return nil, err
	}
	if seq.chunkOf == f.Cargo {
		data = append(seq.chunkStart, data...)
		seq.chunkStart = nil
		seq.chunkOf = 0
	}
	n := need{claimant: claimant{hadRoom: true}, unwritten: int64(len(data))}
	if err := e.roomOnDisk(&n); err != nil { // another program has taken it, or the log has yet to be compacted
		d.intake.takeBack(err)
		return nil, e.log.Err()
	}
	e.spendDisk(&d.reservation, len(data))
	if err := in.storeChunk(f.Cargo, data, state.Arrival{Address: d.Address, Declared: d.CargoSize}); err != nil {
		return nil, err
	}
	seq.partials[f.Cargo].queue = d.reservation.queue
	return nil, nil
}

func (in *inbound) storeChunk(theirs uint64, data []byte, arrival state.Arrival) error {
	e, seq := in.session.e, in.seq
	var before *state.Cargo
	p := seq.partials[theirs]
	if p != nil {
		before = p.Cargo
	} else if len(seq.partials) >= wire.MaxDeclared {
		in.dropIdlePartials()
	}
	c, err := e.addChunk(before, data)
	if err != nil {
		return err
	}
	if met := seq.Standing; !seq.Met() {
		met.PartnerStore = in.sender
		e.state.SetStanding(met)
	}
	now := e.now()
	if p == nil || now.Sub(time.Unix(p.At, 0)) > sweepEvery {
		arrival.At = now.Unix()
		e.state.SetPartial(seq.ID, theirs, c, arrival)
		e.followPartial(seq, theirs)
		e.sweepLater(seq)
	}
	seq.partials[theirs].lastChunk = now
	in.progressed()
	return nil
}

func (in *inbound) dropIdlePartials() {
	for _, p := range in.seq.describePartials() {
		if in.shipping[p.Cargo] == nil {
			in.session.e.dropPartial(in.seq, p.Cargo)
		}
	}
}

// limitIdlePartials is for when more cargo has been given room on q. A partial whose declaration
// has been withdrawn holds none, so such partials could otherwise pile up beyond q's limit.
func (in *inbound) limitIdlePartials(q *queue) {
	e, seq := in.session.e, in.seq
	limit := e.cargoLimit(q, q.Def.Name == e.state.Catalog.Manager.DeadLetterQueue)
	if limit == 0 {
		return
	}
	var idle []uint64
	var bytes int64
	for theirs, p := range seq.partials {
		alike := p.queue == q || p.queue != nil && p.queue.sharesLimit() && q.sharesLimit()
		if alike && in.shipping[theirs] == nil {
			idle = append(idle, theirs)
			bytes += p.Size
		}
	}
	if bytes <= limit {
		return
	}
	slices.Sort(idle)
	for _, theirs := range idle {
		e.dropPartial(seq, theirs)
	}
	in.session.commit()
}

// abandon does not wait its turn, since it may be what ends a pause.
func (in *inbound) abandon(theirs uint64) {
	e := in.session.e
	in.waiting = slices.DeleteFunc(in.waiting, func(f wire.Frame) bool {
		part, isPart := f.(*wire.Part)
		if isPart && part.Cargo == theirs {
			in.taken += wire.Cost(part.Data)
		}
		return isPart && part.Cargo == theirs
	})
	e.dropPartial(in.seq, theirs)
	in.crowded = false
	if len(in.waiting) == 0 {
		e.leaveLine(&in.waiter)
		in.paused = ""
	} else {
		e.again(&in.waiter)
	}
	in.confirm()
}

func (e *Engine) dropPartial(seq *sequence, theirs uint64) {
	if theirs == 0 {
		return
	}
	if seq.partials[theirs] != nil {
		e.state.DropPartial(seq.ID, theirs)
		e.followPartial(seq, theirs)
	}
	if seq.chunkOf == theirs {
		seq.chunkStart = nil
		seq.chunkOf = 0
	}
}

// evict drops partials, and ends the link whose sender may count on them.
func (e *Engine) evict(seq *sequence, why string, chosen func(*partial) bool) {
	evicted := false
	for _, listed := range seq.describePartials() {
		p := seq.partials[listed.Cargo]
		if !chosen(p) {
			continue
		}
		e.purgeLog.Warn().Str("channel", seq.Key.Channel).Str("partner", seq.Key.Partner).Int64("bytes", p.Size).
			Str("reason", why).Msg("dropped a half-received message, which its sender still has")
		e.dropPartial(seq, listed.Cargo)
		evicted = true
	}
	e.commit()
	if !evicted {
		return
	}
	e.wakeLine(&e.lines.disk)
	if seq.owner != nil {
		seq.owner.fail(wire.Errorf(wire.Replaced, "%s has dropped a half-received message: %s", e.state.Catalog.Manager.Name, why))
	}
}

func everyPartial(*partial) bool { return true }

func (e *Engine) sweepLater(seq *sequence) {
	if seq.sweep.ring == nil {
		seq.sweep.ring = func() { e.sweep(seq) }
	}
	e.timers.set(&seq.sweep, e.now().Add(sweepEvery))
}

// sweep expires what a partner has left half done.
func (e *Engine) sweep(seq *sequence) {
	now, life := e.now(), partialLife
	others := e.lines.disk.len()
	if seq.owner != nil {
		others-- // it may be waiting itself
	}
	if _, full := e.log.Usage(); full != nil || others > 0 {
		life = wantedPartialLife
	}
	e.evict(seq, "it has expired", func(p *partial) bool {
		return now.Sub(p.lastChunk) >= life && (seq.owner == nil || now.Sub(seq.progress.at) >= life || life == partialLife)
	})
	if seq.owner == nil && now.Sub(seq.progress.at) >= partialLife {
		e.forgetLeftovers(seq)
	}
	if len(seq.partials) > 0 || seq.kept > 0 || seq.unsent > 0 && seq.owner == nil {
		e.sweepLater(seq)
	}
}

func (e *Engine) forgetLeftovers(seq *sequence) {
	e.resumeKept(seq)
	seq.unfinished = unfinished{}
	seq.unsent = 0
	seq.tickets = nil
	e.disown(seq)
}

// dropOrphanedPartials frees what was coming from partners that can no longer connect.
func (e *Engine) dropOrphanedPartials() {
	for _, seq := range inOrder(e.sequences) {
		if seq.Key.Sending || len(seq.partials)+seq.kept == 0 && seq.unsent == 0 || e.admits(seq.Key) {
			continue
		}
		if seq.owner != nil {
			seq.owner.fail(wire.Errorf(wire.Replaced, "channel %s has been redefined at %s", seq.Key.Channel, e.state.Catalog.Manager.Name))
		}
		e.evict(seq, "its channel has been deleted, or its site revoked", everyPartial)
		e.forgetLeftovers(seq)
	}
}

// admits reports whether the definitions still have a way in for a sequence's partner.
func (e *Engine) admits(key state.SequenceKey) bool {
	def := e.state.Catalog.Channels[key.Channel]
	revoked := len(def.Revoked) > 0 && len(def.Peers) == 0 && def.CA == ""
	return def.Type == config.Receiver && !revoked && cmp.Or(def.Partner, key.Partner) == key.Partner
}

// claimCargo has m name our copy of its cargo, and reports whether that is whole.
func (in *inbound) claimCargo(m *wire.Message) bool {
	if m.Cargo == 0 {
		return true
	}
	p := in.seq.partials[m.Cargo]
	if p == nil || p.Size != m.CargoSize() {
		return false
	}
	m.Cargo = p.ID
	return true
}

// followPartial is for each change that the state has had to one.
func (e *Engine) followPartial(seq *sequence, theirs uint64) {
	logged := seq.Partials[theirs]
	delete(seq.partials, theirs)
	if logged != nil {
		seq.partials[theirs] = &partial{Partial: logged}
	}
	if logged != nil && logged.Declared == 0 {
		e.undeclared[seq.ID] = seq
	} else if len(seq.partials) == 0 {
		delete(e.undeclared, seq.ID)
	}
}
