package engine

import (
	"iter"
	"slices"
	"sort"

	"github.com/bargemq/barge/qmgr/store"
)

// An entry is all that memory holds of a persistent message: 32 bytes at most, with no
// pointer for the collector to follow.
type entry struct {
	seq        uint64 // the order of arrival at this manager
	pos        int64  // in the log or, if not persistent, a slot of memory
	size       uint32
	arrived    uint32 // seconds since 1970
	shortType  uint32 // the message's type, or 0 if that needs more bits
	backouts   uint16
	state      state
	persistent bool
}

type state uint8

const (
	available   state = iota
	held              // by a client, or in doubt on a channel
	uncommitted       // put by a transaction that is still open
)

func (m *entry) ref() store.Ref { return store.Ref{Pos: m.pos, Size: m.size} }

// logged reports whether replay would find the message.
func (m *entry) logged() bool { return m.persistent && m.state != uncommitted }

// openChunks is how many at the head of a lane are not worth packing.
const openChunks = 8

// A lane is the messages of one priority on one queue, in order of seq. They are
// kept in chunks, so that any one is cheap to find or remove, and so that a
// snapshot can share them.
type lane struct {
	chunks []chunk
	cursor uint64 // no available entry has a lower seq
	// The log says that messages up to shownTo may have been delivered. Really this run has
	// gone as far as givenTo, and earlier ones as far as lostTo.
	shownTo, givenTo, lostTo uint64
}

// chunkOf returns the first chunk that ends at or after seq, or len(l.chunks).
func (l *lane) chunkOf(seq uint64) int {
	// Most work is at one end or the other.
	switch last := len(l.chunks) - 1; {
	case last < 0 || seq <= l.chunks[0].lastSeq():
		return 0
	case seq > l.chunks[last].lastSeq():
		return last + 1
	case seq > l.chunks[last-1].lastSeq():
		return last
	}
	return sort.Search(len(l.chunks), func(c int) bool { return l.chunks[c].lastSeq() >= seq })
}

// search returns the place of the first entry at or after seq, and opens its
// chunk. If there is none, c is len(l.chunks).
func (l *lane) search(seq uint64) (c, i int) {
	if c = l.chunkOf(seq); c < len(l.chunks) {
		i = searchEntries(l.chunks[c].open(), seq)
	}
	return c, i
}

// find returns the entry with seq, or nil. It may be changed until the lane is.
func (l *lane) find(seq uint64) *entry {
	c, i := l.search(seq)
	if c == len(l.chunks) || l.chunks[c].entries[i].seq != seq {
		return nil
	}
	return &l.chunks[c].own()[i]
}

// endsBefore reports whether seq is later than every entry.
func (l *lane) endsBefore(seq uint64) bool {
	return len(l.chunks) == 0 || l.chunks[len(l.chunks)-1].lastSeq() < seq
}

// insert adds m. Only replay does so out of order, when transactions committed
// in another order than they put.
func (l *lane) insert(m entry) {
	last := len(l.chunks) - 1
	switch {
	case !l.endsBefore(m.seq):
		c, i := l.search(m.seq)
		l.chunks[c].entries = slices.Insert(l.chunks[c].own(), i, m)
	case last < 0:
		l.chunks = append(l.chunks, chunk{entries: []entry{m}})
	case len(l.chunks[last].open()) < chunkSize:
		l.chunks[last].entries = append(l.chunks[last].entries, m)
	default:
		l.chunks = append(l.chunks, chunk{entries: append(make([]entry, 0, chunkSize), m)})
		if last > openChunks {
			l.chunks[last-1].pack()
		}
	}
}

// remove takes out the entry with seq, if it is there.
func (l *lane) remove(seq uint64) (m entry, ok bool) {
	c, i := l.search(seq)
	if c == len(l.chunks) || l.chunks[c].entries[i].seq != seq {
		return m, false
	}
	chunk := &l.chunks[c]
	m = chunk.entries[i]
	switch {
	case len(chunk.entries) == 1 && c == 0:
		chunk.entries, l.chunks = nil, l.chunks[1:]
	case len(chunk.entries) == 1:
		l.chunks = slices.Delete(l.chunks, c, c+1)
	case i == 0:
		chunk.entries = chunk.entries[1:]
	default:
		chunk.entries = slices.Delete(chunk.own(), i, i+1)
		if len(chunk.entries) < cap(chunk.entries)/4 {
			chunk.entries = slices.Clone(chunk.entries)
		}
	}
	return m, true
}

// from yields the entries at or after seq. The lane must not change meanwhile. Only
// the first chunk is opened, since a caller that takes a few will be back for more.
func (l *lane) from(seq uint64) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		var spare entryRun
		for c, i := l.search(seq); c < len(l.chunks); c, i = c+1, 0 {
			for _, m := range l.chunks[c].read(&spare)[i:] {
				if !yield(m) {
					return
				}
			}
		}
	}
}

// repack packs up to limit of the chunks that have been opened in the middle, and returns how many.
func (l *lane) repack(limit int) (packed int) {
	for c := openChunks; c < len(l.chunks)-2 && packed < limit; c++ {
		if l.chunks[c].entries != nil {
			l.chunks[c].pack()
			packed++
		}
	}
	return packed
}

// firstAvailable returns the next entry to deliver, or nil.
func (l *lane) firstAvailable() *entry {
	for c, i := l.search(l.cursor); c < len(l.chunks); c, i = c+1, 0 {
		for ; i < len(l.chunks[c].open()); i++ {
			m := &l.chunks[c].entries[i]
			if l.cursor = m.seq; m.state == available {
				return &l.chunks[c].own()[i]
			}
		}
	}
	return nil
}

// firstAvailableAfter is firstAvailable for the entries after a seq, which it moves past those that are not.
func (l *lane) firstAvailableAfter(passed *uint64) *entry {
	for c, i := l.search(max(l.cursor, *passed+1)); c < len(l.chunks); c, i = c+1, 0 {
		for ; i < len(l.chunks[c].open()); i++ {
			m := &l.chunks[c].entries[i]
			if m.state == available {
				return &l.chunks[c].own()[i]
			}
			*passed = m.seq
		}
	}
	return nil
}
