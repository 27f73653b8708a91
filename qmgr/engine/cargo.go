package engine

import (
	"encoding/binary"
	"io"
	"sync"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/store"
)

// randomID returns a number that cannot be guessed, and is not 0.
func (e *Engine) randomID() (uint64, error) {
	var id [8]byte
	_, err := io.ReadFull(e.env.Random, id[:])
	return max(binary.BigEndian.Uint64(id[:]), 1), err
}

// addChunk extends c, or starts a cargo to which nothing refers if c is nil. The caller has found the room.
func (e *Engine) addChunk(c *state.Cargo, data []byte) (*state.Cargo, error) {
	switch {
	case len(data) == 0 || len(data) > wire.ChunkSize || c != nil && c.Size%wire.ChunkSize != 0:
		return c, wire.Errorf(wire.ProtocolError, "every chunk but the last must have %d bytes", wire.ChunkSize)
	case c != nil && c.Size >= wire.MaxCargo:
		return c, wire.ErrCargoTooLarge
	case c != nil:
		return e.state.SetChunk(c.ID, len(c.Chunks), e.log.AppendBlob(data)), nil
	}
	id, err := e.randomID()
	if err != nil {
		return nil, err
	}
	return e.state.SetChunk(id, 0, e.log.AppendBlob(data)), nil
}

func (e *Engine) retainCargo() error {
	for _, c := range e.state.SnapshotCargo() {
		for _, ref := range c.Chunks {
			if err := e.log.Retain(ref); err != nil {
				return err
			}
		}
	}
	return nil
}

// inline moves a long body into its message.
func (e *Engine) inline(m *wire.Message) error {
	body := make([]byte, 0, m.LongBody)
	for _, ref := range e.state.Cargo(m.Cargo).Chunks {
		data, err := e.log.ReadBlob(ref)
		if err != nil {
			return err
		}
		body = append(body, data...)
	}
	m.Body, m.LongBody, m.Cargo = body, 0, 0
	return nil
}

func (e *Engine) compactCargo(lock sync.Locker, sparse store.Sparse) error {
	lock.Lock()
	all := e.state.SnapshotCargo()
	lock.Unlock()
	for _, c := range all {
		for index, ref := range c.Chunks {
			if !sparse.Holds(ref) {
				continue
			}
			if room, err := e.paced(lock, func() (bool, error) { return e.copyChunk(c.ID, index) }); !room {
				return err
			}
		}
	}
	return nil
}

func (e *Engine) copyChunk(id uint64, index int) (room bool, err error) {
	c := e.state.Cargo(id)
	if c == nil {
		return true, nil // it has gone meanwhile
	}
	moved, room, err := e.log.Copy(c.Chunks[index])
	if room {
		e.released = append(e.released, c.Chunks[index])
		e.state.SetChunk(id, index, moved)
		e.commit()
	}
	return room, err
}
