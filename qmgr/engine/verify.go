package engine

import (
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// Inspect returns a Copy of a store that is not in use, and changes nothing in it.
func Inspect(fs store.FS, env Env) (*Copy, error) {
	e := newEngine(env)
	blobs, err := store.Inspect(fs, e.replay)
	if err != nil {
		return nil, err
	}
	e.dropLooseCargo()
	return e.copyFrom(blobs), nil
}

// Verify reads all that a manager would ever read of a store, and changes nothing.
// It returns the damage that would keep the manager from starting, and passes lost the rest.
func Verify(fs store.FS, env Env, lost func(admin.Loss)) (admin.Contents, error) {
	e := newEngine(env)
	blobs, err := store.Inspect(fs, e.replay)
	if err != nil {
		return admin.Contents{}, err
	}
	defer blobs.Close()
	contents := e.copyFrom(blobs).Contents
	e.dropUnreadable(blobs, lost, func(*wire.Message) { contents.Messages++ })
	return contents, nil
}

// LossOf describes damage.
func LossOf(damage *store.DamageError) admin.Loss {
	return admin.Loss{File: damage.Path, Offset: damage.Offset, Problem: damage.Problem}
}

// dropUnreadable reads every message, and keeps those that are whole. The engine has no log.
func (e *Engine) dropUnreadable(blobs *store.Reader, lost func(admin.Loss), kept func(*wire.Message)) {
	var message wire.Message
	for p, m := range e.snapshotIndex().all {
		damage := e.readWhole(blobs, m.ref(), &message)
		if damage == nil {
			kept(&message)
			continue
		}
		loss := LossOf(damage)
		loss.Queue, loss.Arrived = e.queueByID[p.queue].def.Name, time.Unix(int64(m.arrived), 0).UTC()
		lost(loss)
		e.drop(p)
	}
	for _, seq := range inOrder(e.sequences) {
		for _, partial := range seq.describePartials() {
			if damage := readCargo(blobs, seq.partials[partial.Cargo].cargo); damage != nil {
				damage.Problem = "part of a message that is still arriving by channel " + seq.key.channel + " is damaged, and would be sent again after a salvage"
				lost(LossOf(damage))
				_ = (&opPartial{id: seq.id, theirs: partial.Cargo}).apply(e) // the sequence is in hand
			}
		}
	}
}

// readWhole decodes the message at ref, and checks its cargo.
func (e *Engine) readWhole(blobs *store.Reader, ref store.Ref, message *wire.Message) *store.DamageError {
	content, damage := blobs.ReadBlob(ref)
	if damage != nil {
		return damage
	}
	if e.codec.Decode(content, message) != nil {
		return blobs.Damage(ref, "a message is malformed")
	}
	if message.Cargo == 0 {
		return nil
	}
	if c := e.cargo[message.Cargo]; c != nil && c.size == message.CargoSize() {
		return readCargo(blobs, c)
	}
	return blobs.Damage(ref, "a message has lost part of its body or attachments")
}

func readCargo(blobs *store.Reader, c *cargo) *store.DamageError {
	for _, ref := range c.chunks {
		if _, damage := blobs.ReadBlob(ref); damage != nil {
			return damage
		}
	}
	return nil
}
