package engine

import "slices"

// A snapshot is the logged state at one moment. Taking one is quick, and it
// stays as it is while the engine goes on.
type snapshot struct {
	catalog       *catalogVersion
	before, after []op
	cargoes       []cargo
	index         indexSnapshot
	annotations
}

func (e *Engine) snapshot() *snapshot {
	s := &snapshot{cargoes: e.snapshotCargo(), index: e.snapshotIndex(), annotations: e.cloneAnnotations()}
	s.catalog = e.catalogVersion()
	s.before, s.after = e.snapshotRest()
	return s
}

// ops yields the operations that rebuild the state. Each is valid until the next.
func (s *snapshot) ops(yield func(op) bool) {
	stops := func(o op) bool { return !yield(o) }
	if stops(&opCatalog{s.catalog.text()}) || slices.ContainsFunc(s.before, stops) {
		return
	}
	for _, c := range s.cargoes {
		for index, ref := range c.chunks {
			if stops(&opChunk{c.id, index, ref}) {
				return
			}
		}
	}
	var put opPut
	for p, m := range s.index.all {
		if put = s.putOf(p, m); m.logged() && stops(&put) {
			return
		}
		if seen := s.sightings[m.seq]; seen != 0 && m.logged() && stops(&opSighting{p, seen.afterRestart()}) {
			return
		}
	}
	for _, o := range s.after {
		if stops(o) {
			return
		}
	}
}

// compactOps is ops, with each run of plain puts as one.
func (s *snapshot) compactOps(yield func(op) bool) {
	var run opPuts
	flush := func() bool {
		more := len(run.entries) == 0 || yield(&run)
		run.entries = run.entries[:0]
		return more
	}
	for o := range s.ops {
		put, isPut := o.(*opPut)
		plain := isPut && put.expiry == 0 && put.cargo == 0 && put.blamed == 0
		if (!plain || put.queue != run.queue || put.priority != run.priority || len(run.entries) == chunkSize) && !flush() {
			return
		}
		if plain {
			run.queue, run.priority, run.entries = put.queue, put.priority, append(run.entries, put.entry)
		} else if !yield(o) {
			return
		}
	}
	flush()
}

// An indexSnapshot is every lane's chunks as they were. Nothing will change it.
type indexSnapshot []indexPart

type indexPart struct {
	queue    queueID
	priority uint8
	chunk
}

func (s indexSnapshot) all(yield func(place, entry) bool) {
	var spare entryRun
	for _, part := range s {
		for _, m := range part.read(&spare) {
			if !yield(place{part.queue, part.priority, m.seq}, m) {
				return
			}
		}
	}
}

func (e *Engine) snapshotIndex() (parts indexSnapshot) {
	for _, q := range inOrder(e.queueByID) {
		for priority := range q.lanes {
			for i := range q.lanes[priority].chunks {
				c := &q.lanes[priority].chunks[i]
				c.shared = true
				parts = append(parts, indexPart{q.id, uint8(priority), *c})
			}
		}
	}
	return parts
}

// snapshotRest returns the ops that come before the messages, and those that come after.
func (e *Engine) snapshotRest() (before, after []op) {
	before = append([]op{&opLastSeq{e.lastSeq}}, e.producers.snapshot()...)
	before = append(before, e.invitations.snapshot()...)
	if e.clock.offset != 0 {
		before = append(before, &opClock{e.clock.offset})
	}
	for _, q := range inOrder(e.queueByID) {
		if q.creator != nil {
			continue
		}
		after = append(after, q.marks()...)
		if before = append(before, &opQueue{q.id, q.def.Name}); q.forwarded > 0 {
			before = append(before, &opForwarded{q.id, q.forwarded})
		}
	}
	for _, seq := range inOrder(e.sequences) {
		if seq.met() {
			after = append(after, &opSequence{seq.sequenceState})
		}
		if len(seq.doubt) > 0 {
			after = append(after, &opOffer{seq.id, seq.doubtFrom, slices.Clone(seq.doubt)})
		}
		for _, partial := range seq.describePartials() {
			p := seq.partials[partial.Cargo]
			after = append(after, &opPartial{seq.id, partial.Cargo, p.id, p.partialState})
		}
	}
	return before, after
}
