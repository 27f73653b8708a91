package engine

import (
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// A cargo is a message's long body and attachments, as blobs in the log.
//
// Each chunk is logged as it comes, and the end of a cargo is not: recovery
// keeps only those that a logged message or a channel holds.
type cargo struct {
	id      uint64
	chunks  []store.Ref
	size    int64
	holders int     // messages, and an upload or a channel's receiver
	on      queueID // where its latest message is
	// shippedFrom is the transmission queue whose receiver may have part of it, until all has crossed.
	shippedFrom *queue
}

// randomID returns a number that cannot be guessed, and is not 0.
func (e *Engine) randomID() (uint64, error) {
	var id [8]byte
	_, err := io.ReadFull(e.env.Random, id[:])
	return max(binary.BigEndian.Uint64(id[:]), 1), err
}

// addChunk extends c, or starts a cargo with no holder if c is nil. The caller has found the room.
func (e *Engine) addChunk(c *cargo, data []byte) (*cargo, error) {
	var o opChunk
	var err error
	switch {
	case len(data) == 0 || len(data) > wire.ChunkSize || c != nil && c.size%wire.ChunkSize != 0:
		err = wire.Errorf(wire.ProtocolError, "every chunk but the last must have %d bytes", wire.ChunkSize)
	case c == nil:
		o.cargo, err = e.randomID()
	case c.size >= wire.MaxCargo:
		err = wire.ErrCargoTooLarge
	default:
		o.cargo, o.index = c.id, len(c.chunks)
	}
	if err != nil {
		return c, err
	}
	o.ref = e.log.AppendBlob(data)
	e.do(&o)
	return e.cargo[o.cargo], nil
}

// holdCargo has a message hold a cargo, if id is not 0.
func (e *Engine) holdCargo(q *queue, seq, id uint64) {
	if id != 0 {
		c := e.cargo[id]
		e.cargoOf[seq], c.on, c.holders = c, q.id, c.holders+1
	}
}

// letGo gives up one hold on c, which may be nil.
func (e *Engine) letGo(c *cargo) {
	if c == nil {
		return
	}
	if c.holders--; c.holders == 0 && e.log != nil {
		delete(e.cargo, c.id)
		e.released = append(e.released, c.chunks...)
	}
}

// dropLooseCargo ends a replay, during which a cargo's holder may be yet to come.
func (e *Engine) dropLooseCargo() {
	maps.DeleteFunc(e.cargo, func(_ uint64, c *cargo) bool { return c.holders == 0 })
}

func (e *Engine) retainCargo() error {
	e.dropLooseCargo()
	for _, c := range inOrder(e.cargo) {
		for _, ref := range c.chunks {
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
	for _, ref := range e.cargo[m.Cargo].chunks {
		data, err := e.log.ReadBlob(ref)
		if err != nil {
			return err
		}
		body = append(body, data...)
	}
	m.Body, m.LongBody, m.Cargo = body, 0, 0
	return nil
}

func (e *Engine) snapshotCargo() (all []cargo) {
	for _, c := range inOrder(e.cargo) {
		all = append(all, cargo{id: c.id, chunks: slices.Clone(c.chunks)})
	}
	return all
}

func (e *Engine) compactCargo(lock sync.Locker, sparse store.Sparse) error {
	lock.Lock()
	all := e.snapshotCargo()
	lock.Unlock()
	for _, c := range all {
		for index, ref := range c.chunks {
			if !sparse.Holds(ref) {
				continue
			}
			if room, err := e.paced(lock, func() (bool, error) { return e.copyChunk(c.id, index) }); !room {
				return err
			}
		}
	}
	return nil
}

func (e *Engine) copyChunk(id uint64, index int) (room bool, err error) {
	c := e.cargo[id]
	if c == nil {
		return true, nil // it has gone meanwhile
	}
	moved, room, err := e.log.Copy(c.chunks[index])
	if room {
		e.released = append(e.released, c.chunks[index])
		e.do(&opChunk{id, index, moved})
		e.commit()
	}
	return room, err
}

// opChunk adds a chunk to a cargo, or says that one has been copied forward.
type opChunk struct {
	cargo uint64
	index int
	ref   store.Ref
}

func (*opChunk) kind() opKind { return kindChunk }

func (o *opChunk) Fields(c *codec.Codec) {
	codec.Int(c, &o.cargo)
	codec.Int(c, &o.index)
	codec.Int(c, &o.ref.Pos)
	codec.Int(c, &o.ref.Size)
}

func (o *opChunk) apply(e *Engine) error {
	if e.cargo[o.cargo] == nil {
		e.cargo[o.cargo] = &cargo{id: o.cargo}
	}
	switch c := e.cargo[o.cargo]; {
	case o.index < 0 || o.index > len(c.chunks):
		return errInconsistent
	case o.index == len(c.chunks):
		c.chunks, c.size = append(c.chunks, o.ref), c.size+int64(o.ref.Size)
	default:
		c.chunks[o.index] = o.ref
	}
	return nil
}

// checkShipped is for when a message that holds c has gone.
func (e *Engine) checkShipped(c *cargo) {
	if c.shippedFrom != nil {
		e.disturb(c.shippedFrom)
	}
}
