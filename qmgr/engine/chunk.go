package engine

import (
	"math"
	"slices"
	"sort"

	"github.com/bargemq/barge/ipc/codec"
)

const chunkSize = 512

// A chunk is some neighbours in a lane, and is never empty. Far from both ends of
// the lane it is packed to about a quarter of its size, until one of them is needed.
type chunk struct {
	entries []entry // nil while packed
	shared  bool    // with a snapshot: copy before changing an entry
	packed  []byte  // an entryRun, which is never changed
	last    uint64  // its last seq
}

func (c *chunk) pack() {
	if c.entries != nil {
		packed := new(codec.Codec).Append(make([]byte, 0, 8*len(c.entries)), new(entryRun(c.entries)))
		*c = chunk{packed: slices.Clone(packed), last: c.lastSeq()}
	}
}

// read returns the entries, which must not be changed. It unpacks into spare.
func (c *chunk) read(spare *entryRun) []entry {
	if c.entries != nil {
		return c.entries
	}
	entries := *spare                               // so that spare need not be on the heap
	_ = new(codec.Codec).Decode(c.packed, &entries) // pack encoded it
	*spare = entries
	return entries
}

// open unpacks the chunk.
func (c *chunk) open() []entry {
	if c.entries == nil {
		*c = chunk{entries: c.read(new(entryRun))}
	}
	return c.entries
}

// own returns the entries of an open chunk, to be changed.
func (c *chunk) own() []entry {
	if c.shared {
		c.entries, c.shared = slices.Clone(c.entries), false
	}
	return c.entries
}

func (c *chunk) lastSeq() uint64 {
	if c.entries == nil {
		return c.last
	}
	return c.entries[len(c.entries)-1].seq
}

// searchEntries returns the index of the first at or after seq, which the last is.
// Where no seq is missing after that, arithmetic finds it.
func searchEntries(entries []entry, seq uint64) int {
	last := len(entries) - 1
	if earliest := last - int(min(entries[last].seq-seq, uint64(last))); entries[earliest].seq >= seq {
		return earliest
	}
	return sort.Search(last, func(i int) bool { return entries[i].seq >= seq })
}

// An entryRun codes each entry by how it differs from the one before, which is little.
type entryRun []entry

func (r *entryRun) Fields(c *codec.Codec) {
	var before entry
	codec.List(c, r, math.MaxInt32, func(c *codec.Codec, at *entry) {
		m := *at
		difference(c, &m.seq, before.seq)
		difference(c, &m.pos, before.pos)
		difference(c, &m.size, before.size)
		difference(c, &m.arrived, before.arrived)
		difference(c, &m.shortType, before.shortType)
		codec.Int(c, &m.backouts)
		codec.Int(c, &m.state)
		c.Bool(&m.persistent)
		if before = m; m != *at { // so that encoding only reads
			*at = m
		}
	})
}

func difference[T uint32 | uint64 | int64](c *codec.Codec, v *T, before T) {
	*v ^= before
	codec.Int(c, v)
	*v ^= before
}
