package engine

import (
	"sync"

	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/store"
)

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
	e.wakeLine(&e.lines.disk)
	return nil
}

// repackSpell is how many blocks are packed under one hold of the lock.
const repackSpell = 16

func (e *Engine) repack(lock sync.Locker) {
	var long []*index.Lane
	lock.Lock()
	for q := range e.eachQueue {
		for i := range q.Lanes {
			if q.Depth() > 0 && q.Lanes[i].Long() {
				long = append(long, &q.Lanes[i])
			}
		}
	}
	lock.Unlock()
	for _, l := range long {
		for packed := repackSpell; packed == repackSpell; {
			lock.Lock()
			packed = l.Repack(repackSpell)
			lock.Unlock()
		}
	}
}

func (e *Engine) checkpoint(lock sync.Locker) error {
	lock.Lock()
	checkpoint := e.log.BeginCheckpoint()
	snapshot := e.state.Snapshot()
	lock.Unlock()
	if err := snapshot.Checkpoint(checkpoint.Write); err != nil {
		return err
	}
	return checkpoint.Finish()
}

// compact copies the few live messages out of segments that are mostly dead.
func (e *Engine) compact(lock sync.Locker, sparse store.Sparse) error {
	lock.Lock()
	messages := e.state.SnapshotMessages()
	lock.Unlock()
	for p, m := range messages {
		if !m.Persistent || !sparse.Holds(m.Ref()) {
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

func (e *Engine) copyForward(p index.Place) (room bool, err error) {
	m := e.state.Entry(p)
	if m == nil {
		return true, nil // it has gone meanwhile
	}
	moved, room, err := e.log.Copy(m.Ref())
	if !room {
		return false, err
	}
	e.released = append(e.released, m.Ref())
	e.state.Move(p, moved.Pos)
	e.commit()
	return true, nil
}
