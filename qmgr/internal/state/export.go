package state

import (
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A blob that several messages share is exported with the first of them. The importer knows
// the others by the position that it had.

// An Exported is one operation, for another store. It is valid until the next.
type Exported struct {
	Op []byte
	// Blob, unless it is nil, must go with it.
	Blob      *store.Ref
	IsMessage bool
}

// Export yields the snapshot's operations. It leaves out the archives, since a restored sender cannot know
// what it has sent since.
func (snap *Snapshot) Export(yield func(Exported) bool) {
	var c codec.Codec
	var framed framedOp
	var ref store.Ref
	var e Exported
	exported := map[int64]bool{}
	onlyArchived := map[uint64]bool{}
	for _, cargo := range snap.cargoes {
		onlyArchived[cargo.ID] = cargo.onlyArchived
	}
	for framed.op = range snap.ops(false) {
		switch o := framed.op.(type) {
		case *opArchive:
			continue
		case *opPut:
			if snap.archives[o.Queue] {
				continue
			}
		case *opSighting:
			if snap.archives[o.Queue] {
				continue
			}
		case *opChunk:
			if onlyArchived[o.cargo] {
				continue
			}
		}
		e = Exported{Op: c.Append(e.Op[:0], &framed)}
		switch o := framed.op.(type) {
		case *opPut:
			e.IsMessage = true
			ref = o.entry.Ref()
			if !exported[ref.Pos] {
				e.Blob = &ref
			}
			if snap.uses&UsesSharing != 0 {
				exported[ref.Pos] = true
			}
		case *opChunk:
			e.Blob = &o.ref
		}
		if !yield(e) {
			return
		}
	}
}

// An Importer fills an empty log with what was exported.
type Importer struct {
	// Messages counts those that it has added.
	Messages int64

	log   *store.Log
	state *State // which only codes the operations
	uses  Uses
	moved map[int64]store.Ref // by where each blob was, if they may be shared
}

// NewImporter returns one for a log.
func NewImporter(log *store.Log) *Importer {
	return &Importer{log: log, state: New(), moved: map[int64]store.Ref{}}
}

// Import commits an operation, with the new place of its blob.
func (im *Importer) Import(ops, blob []byte) error {
	s := im.state
	err := s.eachOp(ops, func(o op) (err error) {
		switch o := o.(type) {
		case *opUses:
			im.uses |= o.uses
		case *opPut:
			err = im.place(o, blob)
		case *opChunk:
			o.ref = im.log.AppendBlob(blob)
		}
		s.pending = s.encode(s.pending, o)
		return err
	})
	if err != nil {
		return err
	}
	im.log.Commit(s.Pending())
	s.Committed()
	return nil
}

func (im *Importer) place(put *opPut, blob []byte) error {
	ref, shared := im.moved[put.entry.Pos]
	switch {
	case len(blob) > 0:
		ref = im.log.AppendBlob(blob)
	case shared:
		im.log.Share(+1)
	default:
		return errInconsistent
	}
	if im.uses&UsesSharing != 0 {
		im.moved[put.entry.Pos] = ref
	}
	put.entry.Pos = ref.Pos
	put.entry.Size = ref.Size
	im.Messages++
	return nil
}
