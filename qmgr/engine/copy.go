package engine

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/qmgr/store"
)

// A Copy is a manager's logged state at one moment, to be written out.
//
// Written out, it is a run of parcels, each behind its length as a varint: a
// heading, the operations of a checkpoint with the blob that each refers to, and
// an empty one. It thus holds nothing dead, and every blob has passed its checksum.
type Copy struct {
	admin.Contents
	state *snapshot
	blobs *store.Reader
}

const copyVersion = 1

type heading struct {
	version uint32
	store   [16]byte
}

func (h *heading) Fields(c *codec.Codec) {
	codec.Int(c, &h.version)
	c.Array(h.store[:])
}

type parcel struct{ op, blob []byte }

func (p *parcel) Fields(c *codec.Codec) {
	c.Bytes(&p.op)
	c.Bytes(&p.blob)
}

// Copy takes a copy while the engine goes on. The caller syncs Written before it
// writes that out, and closes it.
func (e *Engine) Copy() *Copy { return e.copyFrom(e.log.Hold()) }

func (e *Engine) copyFrom(blobs *store.Reader) *Copy {
	return &Copy{admin.Contents{Manager: e.catalog.Manager.Name, Time: e.env.Now().UTC().Truncate(time.Millisecond)}, e.snapshot(), blobs}
}

// Close lets the store reuse the space of what has gone since the copy was taken.
func (c *Copy) Close() { c.blobs.Close() }

// Send writes the copy out in pieces, between two Contents. It stops at any damage.
func (c *Copy) Send(dir home.Dir, send func(admin.Copied) error) error {
	err := send(admin.Copied{Contents: &c.Contents, Paths: slices.Compact(slices.Sorted(slices.Values(c.state.catalog.catalog().Paths(dir))))})
	if err == nil {
		err = c.write(pieces(send))
	}
	if err != nil {
		return err
	}
	return send(admin.Copied{Contents: &c.Contents})
}

type pieces func(admin.Copied) error

func (send pieces) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, admin.MaxPiece) {
		if err := send(admin.Copied{Piece: piece}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (c *Copy) write(w io.Writer) error {
	var coder codec.Codec
	var encoded, framed []byte
	out := bufio.NewWriterSize(w, admin.MaxPiece/2)
	emit := func(v codec.Value) error {
		encoded = coder.Append(encoded[:0], v)
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(encoded)))) // the next write fails too
		_, err := out.Write(encoded)
		return err
	}
	if err := emit(&heading{copyVersion, c.blobs.ID()}); err != nil {
		return err
	}
	for o := range c.state.ops {
		framed = coder.Append(framed[:0], &framedOp{o})
		p := parcel{op: framed}
		var damage *store.DamageError
		switch o := o.(type) {
		case *opPut:
			p.blob, damage = c.blobs.ReadBlob(o.entry.ref())
			c.Messages++
		case *opChunk:
			p.blob, damage = c.blobs.ReadBlob(o.ref)
		}
		if damage != nil {
			return damage
		}
		if err := emit(&p); err != nil {
			return err
		}
	}
	_ = emit(&parcel{})
	return out.Flush()
}

// Restore makes a store in fs, which is empty, from a Copy that was written out.
// The store has the identity of the original.
func Restore(fs store.FS, env Env, from io.Reader) (contents admin.Contents, err error) {
	in := parcelReader{Reader: bufio.NewReaderSize(from, 1<<20)}
	var h heading
	if err := in.next(&h); err != nil {
		return contents, err
	}
	if h.version != copyVersion {
		return contents, fmt.Errorf("its messages have format version %d and this Barge reads version %d: %s", h.version, copyVersion, store.RunNewer)
	}
	if err := store.Create(fs, h.store, env.Random); err != nil {
		return contents, err
	}
	e := newEngine(env)
	log, err := store.Open(fs, env.Random, e.replay)
	if err != nil {
		return contents, err
	}
	if contents.Messages, err = e.unpack(&in, log); errors.Join(err, log.Close()) != nil {
		return contents, errors.Join(err, log.Err())
	}
	// Opening it shows that it is whole, and a checkpoint makes the next start quick.
	if e, err = Open(fs, env); err != nil {
		return contents, err
	}
	contents.Manager = e.catalog.Manager.Name
	return contents, errors.Join(e.checkpoint(new(sync.Mutex)), e.log.Close())
}

// unpack adds the parcels to log, each op with the new place of its blob.
func (e *Engine) unpack(in *parcelReader, log *store.Log) (messages int64, err error) {
	var p parcel
	for {
		if err := in.next(&p); err != nil || len(p.op) == 0 {
			return messages, err
		}
		if err := errors.Join(log.Reserve(len(p.op)+len(p.blob)), log.Pace()); err != nil {
			return 0, err
		}
		err := e.eachOp(p.op, func(o op) error {
			switch o := o.(type) {
			case *opPut:
				ref := log.AppendBlob(p.blob)
				o.entry.pos, o.entry.size = ref.Pos, ref.Size
				messages++
			case *opChunk:
				o.ref = log.AppendBlob(p.blob)
			}
			e.note(o)
			return nil
		})
		if err != nil {
			return 0, err
		}
		log.Commit(e.ops)
		e.ops = e.ops[:0]
	}
}

type parcelReader struct {
	*bufio.Reader
	codec codec.Codec
	buf   []byte
}

func (r *parcelReader) next(v codec.Value) error {
	length, err := binary.ReadUvarint(r)
	if err == nil && length > store.MaxOps {
		err = codec.ErrMalformed
	}
	if err == nil {
		r.buf = append(r.buf[:0], make([]byte, length)...)
		_, err = io.ReadFull(r, r.buf)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("its messages are cut short")
	} else if err != nil {
		return err
	}
	return r.codec.Decode(r.buf, v)
}
