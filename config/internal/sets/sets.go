// Package sets has the set and the multimap from which the indexes of a catalog are made.
package sets

// A Set has a key for each item, and no false values.
type Set[T comparable] map[T]bool

// Mark puts an item in, or takes it out.
func (s Set[T]) Mark(item T, in bool) {
	if in {
		s[item] = true
	} else {
		delete(s, item)
	}
}

// A Multimap has no empty sets.
type Multimap[K, V comparable] map[K]Set[V]

// Add puts a value in a key's set.
func (m Multimap[K, V]) Add(key K, value V) {
	if m[key] == nil {
		m[key] = Set[V]{}
	}
	m[key][value] = true
}

// Remove takes a value from a key's set.
func (m Multimap[K, V]) Remove(key K, value V) {
	delete(m[key], value)
	if len(m[key]) == 0 {
		delete(m, key)
	}
}
