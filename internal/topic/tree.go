package topic

import (
	"slices"
	"strings"
)

// A Tree holds items under patterns. Finding those for a topic takes no longer for those that do not match.
// Its zero value is empty.
type Tree[T comparable] struct {
	items    []T
	children map[string]*Tree[T]
}

// Add puts an item under a pattern.
func (t *Tree[T]) Add(pattern string, item T) {
	for level := range strings.SplitSeq(pattern, separator) {
		if t.children == nil {
			t.children = map[string]*Tree[T]{}
		}
		if t.children[level] == nil {
			t.children[level] = new(Tree[T])
		}
		t = t.children[level]
	}
	t.items = append(t.items, item)
}

// Remove undoes Add.
func (t *Tree[T]) Remove(pattern string, item T) {
	level, rest, more := strings.Cut(pattern, separator)
	child := t.children[level]
	if more {
		child.Remove(rest, item)
	} else {
		at := slices.Index(child.items, item)
		child.items = slices.Delete(child.items, at, at+1)
	}
	if len(child.items)+len(child.children) == 0 {
		delete(t.children, level)
	}
}

// AppendMatches appends the items whose patterns match a topic. Their order depends only on what has been added.
func (t *Tree[T]) AppendMatches(found []T, name string) []T {
	found = t.appendRest(found)
	level, rest, more := strings.Cut(name, separator)
	for _, child := range [...]*Tree[T]{t.children[level], t.children[anyLevel]} {
		switch {
		case child == nil:
		case more:
			found = child.AppendMatches(found, rest)
		default:
			found = child.appendRest(append(found, child.items...))
		}
	}
	return found
}

// appendRest appends the items that match whatever follows t's level.
func (t *Tree[T]) appendRest(found []T) []T {
	if rest := t.children[anyLevels]; rest != nil {
		return append(found, rest.items...)
	}
	return found
}
