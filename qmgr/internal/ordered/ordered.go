// Package ordered goes through maps in order of key. Go's own order is random, and the engine is deterministic.
package ordered

import (
	"cmp"
	"maps"
	"slices"
)

// Values returns m's.
func Values[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
