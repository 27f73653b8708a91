package engine

import (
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
		e.repack(lock)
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
		e.repack(lock)
		if err := e.log.Tidy(); err != nil {
			return err
		}
	}
	lock.Lock()
	defer lock.Unlock()
	e.room.swap = -1 // the disk may have changed
	e.ease(&e.lines.disk)
	return nil
}

// repackSpell is how many chunks are packed under one hold of the lock.
const repackSpell = 16

func (e *Engine) repack(lock sync.Locker) {
	var long []*lane
	lock.Lock()
	for _, q := range e.queueByID {
		for i := range q.lanes {
			if q.depth() > 0 && len(q.lanes[i].chunks) > openChunks {
				long = append(long, &q.lanes[i])
			}
		}
	}
	lock.Unlock()
	for _, l := range long {
		for packed := repackSpell; packed == repackSpell; {
			lock.Lock()
			packed = l.repack(repackSpell)
			lock.Unlock()
		}
	}
}

func (e *Engine) checkpoint(lock sync.Locker) error {
	lock.Lock()
	checkpoint, state := e.log.BeginCheckpoint(), e.snapshot()
	lock.Unlock()

	var c codec.Codec
	var framed framedOp
	var ops []byte
	for framed.op = range state.compactOps {
		if ops = c.Append(ops, &framed); len(ops) >= snapshotRecord {
			if err := checkpoint.Write(ops); err != nil {
				return err
			}
			ops = ops[:0]
		}
	}
	if err := checkpoint.Write(ops); err != nil {
		return err
	}
	return checkpoint.Finish()
}

// compact copies the few live messages out of segments that are mostly dead.
func (e *Engine) compact(lock sync.Locker, sparse store.Sparse) error {
	lock.Lock()
	index := e.snapshotIndex()
	lock.Unlock()
	for p, m := range index.all {
		if !m.persistent || !sparse.Holds(m.ref()) {
			continue
		}
		if room, err := e.paced(lock, func() (bool, error) { return e.copyForward(p) }); !room {
			return err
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
