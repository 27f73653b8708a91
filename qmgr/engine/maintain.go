package engine

import (
	"slices"
	"sync"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/store"
)

// snapshotRecord is about how much of a checkpoint shares a sync with clients' work.
const snapshotRecord = 512 << 10

// Maintain takes a checkpoint, compacts and reclaims space, as far as each is
// due. lock is what serialises calls to the engine. Maintain holds it only in
// short spells, so it may run beside other work.
func (e *Engine) Maintain(lock sync.Locker) error {
	if e.log.CheckpointDue() {
		if err := e.checkpoint(lock); err != nil {
			return err
		}
	}
	if err := e.log.Tidy(); err != nil {
		return err
	}
	if sparse, due := e.log.CompactionDue(); due {
		if err := e.compact(lock, sparse); err != nil {
			return err
		}
		if err := e.log.Tidy(); err != nil {
			return err
		}
	}
	lock.Lock()
	defer lock.Unlock()
	e.eased = true
	return nil
}

// An indexPart is a chunk of a lane as it was. Nothing will change it.
type indexPart struct {
	queue    queueID
	priority uint8
	entries  []entry
}

func (part indexPart) place(m entry) place { return place{part.queue, part.priority, m.seq} }

func (e *Engine) snapshotIndex() (parts []indexPart) {
	for _, q := range inOrder(e.queueByID) {
		for priority := range q.lanes {
			for i := range q.lanes[priority].chunks {
				c := &q.lanes[priority].chunks[i]
				c.shared = true
				parts = append(parts, indexPart{q.id, uint8(priority), c.entries})
			}
		}
	}
	return parts
}

// snapshotRest returns the ops that come before the messages, and those that come after.
func (e *Engine) snapshotRest() (before, after []op) {
	before = append([]op{&opCatalog{wholeCatalog(e.catalog)}, &opLastSeq{e.lastSeq}}, e.producers.snapshot()...)
	for _, q := range inOrder(e.queueByID) {
		if q.creator != nil {
			continue
		}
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
			after = append(after, &opPartial{seq.id, partial.Cargo, seq.partials[partial.Cargo].id})
		}
	}
	return before, after
}

func (e *Engine) checkpoint(lock sync.Locker) error {
	lock.Lock()
	w := snapshotWriter{checkpoint: e.log.BeginCheckpoint()}
	parts, cargoes, annotations := e.snapshotIndex(), e.snapshotCargo(), e.cloneAnnotations()
	before, after := e.snapshotRest()
	lock.Unlock()

	w.add(before...)
	for _, c := range cargoes {
		for index, ref := range c.chunks {
			w.add(&opChunk{c.id, index, ref})
		}
	}
	var put opPut
	for _, part := range parts {
		for _, m := range part.entries {
			if m.logged() {
				put = annotations.putOf(part.place(m), m)
				w.add(&put)
			}
		}
	}
	w.add(after...)
	if w.flush(); w.err != nil {
		return w.err
	}
	return w.checkpoint.Finish()
}

type snapshotWriter struct {
	checkpoint *store.Checkpoint
	codec      codec.Codec
	framed     framedOp
	ops        []byte
	err        error
}

func (w *snapshotWriter) add(ops ...op) {
	for _, w.framed.op = range ops {
		if w.ops = w.codec.Append(w.ops, &w.framed); len(w.ops) >= snapshotRecord {
			w.flush()
		}
	}
}

func (w *snapshotWriter) flush() {
	if w.err == nil {
		w.err = w.checkpoint.Write(w.ops)
	}
	w.ops = w.ops[:0]
}

// compact copies the few live messages out of segments that are mostly dead.
func (e *Engine) compact(lock sync.Locker, sparse store.Sparse) error {
	lock.Lock()
	parts := e.snapshotIndex()
	lock.Unlock()
	for _, part := range parts {
		for _, m := range part.entries {
			if !m.persistent || !sparse.Holds(m.ref()) {
				continue
			}
			if room, err := e.paced(lock, func() (bool, error) { return e.copyForward(part.place(m)) }); !room {
				return err
			}
		}
	}
	return e.compactCargo(lock, sparse)
}

// paced copies one blob, and then lets the disk catch up.
func (e *Engine) paced(lock sync.Locker, copyOne func() (room bool, err error)) (room bool, err error) {
	lock.Lock()
	room, err = copyOne()
	lock.Unlock()
	if err == nil {
		err = e.log.Pace()
	}
	return room && err == nil, err
}

func (e *Engine) copyForward(p place) (room bool, err error) {
	m := e.entryAt(p)
	if m == nil {
		return true, nil // it has gone meanwhile
	}
	moved, room, err := e.log.Copy(m.ref())
	if !room {
		return false, err
	}
	e.released = append(e.released, m.ref())
	if m.pos = moved.Pos; m.logged() {
		e.note(&opMove{p, moved.Pos})
	}
	e.commit()
	return true, nil
}
