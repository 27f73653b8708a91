package wire

import (
	"cmp"
	"iter"
	"slices"
)

// Holds is the deliveries of one stream that are not yet settled, by tag. Most are
// settled in the order that they came, which makes it far cheaper than a map.
type Holds[T any] struct {
	all  []hold[T] // in order of tag
	gone int       // how many at its front have been removed
}

type hold[T any] struct {
	value T
	tag   uint64
}

// Len returns how many are held.
func (h *Holds[T]) Len() int { return len(h.all) - h.gone }

func (h *Holds[T]) search(tag uint64) (at int, found bool) {
	switch {
	case h.Len() == 0 || h.all[len(h.all)-1].tag < tag:
		return len(h.all), false
	case h.all[h.gone].tag == tag:
		return h.gone, true
	}
	at, found = slices.BinarySearchFunc(h.all[h.gone:], tag, func(held hold[T], tag uint64) int { return cmp.Compare(held.tag, tag) })
	return h.gone + at, found
}

// Add holds a tag that is not held.
func (h *Holds[T]) Add(tag uint64, value T) {
	if h.gone > len(h.all)/2 {
		h.all, h.gone = append(h.all[:0], h.all[h.gone:]...), 0
	}
	if at, _ := h.search(tag); at < len(h.all) {
		h.all = slices.Insert(h.all, at, hold[T]{value, tag})
	} else {
		h.all = append(h.all, hold[T]{value, tag})
	}
}

// Get returns what is held with a tag.
func (h *Holds[T]) Get(tag uint64) (value T, found bool) {
	at, found := h.search(tag)
	if found {
		value = h.all[at].value
	}
	return value, found
}

// Remove reports whether the tag was held. It closes the gap from the nearer end.
func (h *Holds[T]) Remove(tag uint64) bool {
	at, found := h.search(tag)
	switch {
	case !found:
	case at-h.gone < h.Len()/2:
		copy(h.all[h.gone+1:], h.all[h.gone:at])
		h.gone++
	default:
		h.all = slices.Delete(h.all, at, at+1)
	}
	return found
}

// Drain removes and yields each in order of tag.
func (h *Holds[T]) Drain() iter.Seq2[uint64, T] {
	return func(yield func(uint64, T) bool) {
		for h.Len() > 0 {
			h.gone++
			if first := h.all[h.gone-1]; !yield(first.tag, first.value) {
				return
			}
		}
	}
}
