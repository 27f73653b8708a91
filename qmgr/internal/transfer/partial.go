package transfer

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A receiver keeps the cargo that has come ahead of its message as part of the
// sequence, so that a cut or a crash costs only what was on its way.

// A partial is such a cargo.
type partial struct {
	*state.Partial
	lastChunk time.Time
	queue     *queues.Live // where it had room, if a chunk has come in this run
	nextLook  time.Time    // for a standoff; zero unless it has been refused since its last chunk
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
			in.session.table.dropPartial(in.seq, p.Cargo)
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
	t := in.session.table
	seq := in.seq
	if unprepared := t.queues.Prepared(wire.ChunkSize); unprepared != nil {
		return unprepared, nil
	}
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
	n := queues.Need{Claimant: queues.Claimant{HadRoom: true, AtOnce: true}, Unwritten: int64(len(data))}
	if err := t.queues.RoomOnDisk(&n); err != nil { // another program has taken it, or the log has yet to be compacted
		d.intake.takeBack(err)
		return nil, t.log.Err()
	}
	t.queues.SpendDisk(&d.reservation, len(data))
	if err := in.storeChunk(f.Cargo, data, state.Arrival{Address: d.Address, Declared: d.CargoSize}); err != nil {
		return nil, err
	}
	seq.partials[f.Cargo].queue = d.reservation.Queue
	return nil, nil
}

func (in *inbound) storeChunk(theirs uint64, data []byte, arrival state.Arrival) error {
	t := in.session.table
	seq := in.seq
	var before *state.Cargo
	p := seq.partials[theirs]
	if p != nil {
		before = p.Cargo
	} else if len(seq.partials) >= wire.MaxDeclared {
		in.dropIdlePartials()
	}
	c, err := t.queues.AddChunk(before, data)
	if err != nil {
		return err
	}
	if met := seq.Standing; !seq.Met() {
		met.PartnerStore = in.sender
		t.state.SetStanding(met)
	}
	now := t.queues.Now()
	if p == nil || now.Sub(time.Unix(p.At, 0)) > sweepEvery {
		arrival.At = now.Unix()
		t.state.SetPartial(seq.ID, theirs, c, arrival)
		t.followPartial(seq, theirs)
		t.sweepLater(seq)
	}
	seq.partials[theirs].lastChunk = now
	seq.partials[theirs].nextLook = time.Time{}
	in.progressed()
	return nil
}

func (in *inbound) dropIdlePartials() {
	for _, p := range in.seq.describePartials() {
		if in.shipping[p.Cargo] == nil {
			in.session.table.dropPartial(in.seq, p.Cargo)
		}
	}
}

// limitIdlePartials is for when more cargo has been given room on q. A partial whose declaration
// has been withdrawn holds none, so such partials could otherwise pile up beyond q's limit.
func (in *inbound) limitIdlePartials(q *queues.Live) {
	t := in.session.table
	seq := in.seq
	limit := t.queues.CargoLimit(q, q.Def.Name == t.state.Catalog.Manager.DeadLetterQueue)
	if limit == 0 {
		return
	}
	var idle []uint64
	var bytes int64
	for theirs, p := range seq.partials {
		alike := p.queue == q || p.queue != nil && p.queue.SharesLimit() && q.SharesLimit()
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
		t.dropPartial(seq, theirs)
	}
	in.session.commit()
}

// abandon does not wait its turn, since it may be what ends a pause.
func (in *inbound) abandon(theirs uint64) {
	t := in.session.table
	in.discardParts(theirs)
	t.dropPartial(in.seq, theirs)
	in.crowded = false
	if len(in.waiting) == 0 {
		t.queues.LeaveLine(&in.Waiter)
		in.paused = ""
	} else {
		t.queues.TryAgain(&in.Waiter)
	}
	in.confirm()
}

// discardParts keeps the waiting parts of a cargo from being stored.
func (in *inbound) discardParts(theirs uint64) {
	const noChunk = math.MaxUint64
	in.waiting = slices.DeleteFunc(in.waiting, func(f wire.Frame) bool {
		part, isPart := f.(*wire.Part)
		switch {
		case !isPart || part.Cargo != theirs:
			return false
		case in.has(wire.Declarations):
			// It counts as taken in its turn, or the sender would let go of a non-persistent message ahead of it.
			part.Index = noChunk
			return false
		}
		in.taken += wire.Cost(part.Data) // it may be what the link is paused for
		return true
	})
}

func (t *Table) dropPartial(seq *sequence, theirs uint64) {
	if theirs == 0 {
		return
	}
	if seq.partials[theirs] != nil {
		t.state.DropPartial(seq.ID, theirs)
		t.followPartial(seq, theirs)
	}
	if seq.chunkOf == theirs {
		seq.chunkStart = nil
		seq.chunkOf = 0
	}
}

// evict drops partials, and ends the link whose sender may count on them.
func (t *Table) evict(seq *sequence, why string, chosen func(*partial) bool) {
	evicted := false
	for _, listed := range seq.describePartials() {
		p := seq.partials[listed.Cargo]
		if !chosen(p) {
			continue
		}
		t.warnOfDropped(seq, p.Size, why)
		t.dropPartial(seq, listed.Cargo)
		evicted = true
	}
	t.queues.Commit()
	if !evicted {
		return
	}
	t.queues.WakeLine(&t.queues.Lines.Disk)
	if seq.owner != nil {
		seq.owner.host.Fail(wire.Errorf(wire.Replaced, "%s has dropped a half-received message: %s",
			t.state.Catalog.Manager.Name, why))
	}
}

func (t *Table) warnOfDropped(seq *sequence, bytes int64, why string) {
	t.queues.PurgeLog.Warn().Str("channel", seq.Key.Channel).Str("partner", seq.Key.Partner).Int64("bytes", bytes).
		Str("reason", why).Msg("dropped a half-received message, which its sender still has")
}

func everyPartial(*partial) bool { return true }

func (t *Table) sweepLater(seq *sequence) {
	if seq.sweep.Ring == nil {
		seq.sweep.Ring = func() { t.sweep(seq) }
	}
	t.queues.Timers.Set(&seq.sweep, t.queues.Now().Add(sweepEvery))
}

// sweep expires what a partner has left half done.
func (t *Table) sweep(seq *sequence) {
	now := t.queues.Now()
	life := partialLife
	others := t.queues.Lines.Disk.Len()
	if seq.owner != nil {
		others-- // it may be waiting itself
	}
	if _, full := t.log.Usage(); full != nil || others > 0 {
		life = wantedPartialLife
	}
	t.evict(seq, "it has expired", func(p *partial) bool {
		return now.Sub(p.lastChunk) >= life &&
			(seq.owner == nil || now.Sub(seq.progress.at) >= life || life == partialLife)
	})
	if seq.owner == nil && now.Sub(seq.progress.at) >= partialLife {
		t.forgetLeftovers(seq)
	}
	if len(seq.partials) > 0 || seq.kept > 0 || seq.unsent > 0 && seq.owner == nil {
		t.sweepLater(seq)
	}
}

func (t *Table) forgetLeftovers(seq *sequence) {
	t.resumeKept(seq)
	seq.unfinished = unfinished{}
	seq.unsent = 0
	seq.tickets = nil
	t.disown(seq)
}

// DropOrphanedPartials frees what was coming from partners that can no longer connect.
func (t *Table) DropOrphanedPartials() {
	for _, seq := range ordered.Values(t.sequences) {
		if seq.Key.Sending || len(seq.partials)+seq.kept == 0 && seq.unsent == 0 || t.admits(seq.Key) {
			continue
		}
		if seq.owner != nil {
			seq.owner.host.Fail(wire.Errorf(wire.Replaced, "channel %s has been redefined at %s",
				seq.Key.Channel, t.state.Catalog.Manager.Name))
		}
		t.evict(seq, "its channel has been deleted, or its site revoked", everyPartial)
		t.forgetLeftovers(seq)
	}
}

// admits reports whether the definitions still have a way in for a sequence's partner.
func (t *Table) admits(key state.SequenceKey) bool {
	def := t.state.Catalog.Channels[key.Channel]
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
func (t *Table) followPartial(seq *sequence, theirs uint64) {
	logged := seq.Partials[theirs]
	delete(seq.partials, theirs)
	if logged != nil {
		seq.partials[theirs] = &partial{Partial: logged}
	}
	if logged != nil && logged.Declared == 0 {
		t.undeclared[seq.ID] = seq
	} else if len(seq.partials) == 0 {
		delete(t.undeclared, seq.ID)
	}
}
