package index

import (
	"math"
	"slices"
	"sort"

	"github.com/bargemq/barge/ipc/codec"
)

// BlockSize is how many entries a block takes before the next is begun.
const BlockSize = 512

// A Block is some neighbours in a lane, and is never empty. Far from both ends of
// the lane it is packed to about a quarter of its size, until one of them is needed.
type Block struct {
	entries []Entry // nil while packed
	shared  bool    // with a snapshot: copy before changing an entry
	logged  bool    // it is packed, and every entry is Logged
	packed  []byte  // a Run, which is never changed
	last    uint64  // its last seq
}

func (b *Block) pack() {
	if b.entries == nil {
		return
	}
	packed := new(codec.Codec).Append(make([]byte, 0, 8*len(b.entries)), new(Run(b.entries)))
	logged := !slices.ContainsFunc(b.entries, func(m Entry) bool { return !m.Logged() })
	*b = Block{packed: slices.Clone(packed), last: b.lastSeq(), logged: logged}
}

// LoggedRun returns the encoding of a Run of the entries, if the block is packed and all are Logged.
// Otherwise it returns nil.
func (b *Block) LoggedRun() []byte {
	if !b.logged {
		return nil
	}
	return b.packed
}

// Read returns the entries, which must not be changed. It unpacks into spare.
func (b *Block) Read(spare *Run) []Entry {
	if b.entries != nil {
		return b.entries
	}
	entries := *spare                               // so that spare need not be on the heap
	_ = new(codec.Codec).Decode(b.packed, &entries) // pack encoded it
	*spare = entries
	return entries
}

// open unpacks the block.
func (b *Block) open() []Entry {
	if b.entries == nil {
		*b = Block{entries: b.Read(new(Run))}
	}
	return b.entries
}

// own returns the entries of an open block, to be changed.
func (b *Block) own() []Entry {
	if b.shared {
		b.entries = slices.Clone(b.entries)
		b.shared = false
	}
	return b.entries
}

func (b *Block) lastSeq() uint64 {
	if b.entries == nil {
		return b.last
	}
	return b.entries[len(b.entries)-1].Seq
}

// searchEntries returns the index of the first at or after seq, which the last is.
// Where no seq is missing after that, arithmetic finds it.
func searchEntries(entries []Entry, seq uint64) int {
	last := len(entries) - 1
	earliest := last - int(min(entries[last].Seq-seq, uint64(last)))
	if entries[earliest].Seq >= seq {
		return earliest
	}
	return sort.Search(last, func(i int) bool { return entries[i].Seq >= seq })
}

// A Run codes each entry by how it differs from the one before, which is little.
type Run []Entry

// Fields implements codec.Value.
func (r *Run) Fields(c *codec.Codec) {
	var before Entry
	codec.List(c, r, math.MaxInt32, func(c *codec.Codec, at *Entry) {
		m := *at
		difference(c, &m.Seq, before.Seq)
		difference(c, &m.Pos, before.Pos)
		difference(c, &m.Size, before.Size)
		difference(c, &m.Arrived, before.Arrived)
		difference(c, &m.ShortType, before.ShortType)
		codec.Int(c, &m.Backouts)
		codec.Int(c, &m.State)
		c.Bool(&m.Persistent)
		before = m
		if m != *at { // so that encoding only reads
			*at = m
		}
	})
}

func difference[T uint32 | uint64 | int64](c *codec.Codec, v *T, before T) {
	*v ^= before
	codec.Int(c, v)
	*v ^= before
}
