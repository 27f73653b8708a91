// Package suggest words the error for an unknown word, with what the writer probably meant.
package suggest

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxCompared bounds the work that one long word can cause.
const maxCompared = 255

// Nearest returns the candidate that word is most likely a slip for, or "".
func Nearest(word string, candidates iter.Seq[string]) string {
	word = strings.ToLower(word[:min(len(word), maxCompared)])
	best := ""
	bound := min(len(word)/3+1, len(word)-1) // a slip leaves something of the word
	for candidate := range candidates {
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if distance < bound || distance == bound && (best == "" || candidate < best) {
			best = candidate
			bound = distance
		}
	}
	return best
}

// Unknown returns the error for a word that is not among the known ones. What says which kind of word it is.
func Unknown(what, word string, known []string) error {
	if nearest := Nearest(word, slices.Values(known)); nearest != "" {
		return fmt.Errorf("unknown %s %.64q: did you mean %q?", what, word, nearest)
	}
	return fmt.Errorf("unknown %s %.64q: use one of %s", what, word, strings.Join(known, ", "))
}

// OneOf refuses a value that is not among the known ones.
func OneOf[T ~string](value T, known ...T) error {
	if slices.Contains(known, value) {
		return nil
	}
	words := make([]string, len(known))
	for i, word := range known {
		words[i] = string(word)
	}
	if value == "" {
		return fmt.Errorf("is missing: use one of %s", strings.Join(words, ", "))
	}
	return Unknown("value", string(value), words)
}
