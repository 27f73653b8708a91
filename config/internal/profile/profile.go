// Package profile matches queues against IBM MQ's generic profiles, such as SHOP.**, and says which of two
// generic names is the more specific.
package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/internal/wildcard"
)

// A Profile is a pattern of parts between dots. In a part, ? is one character and * is any text.
// The part ** is any number of parts.
type Profile struct {
	text  string
	parts []string // without the **; nil if nothing is wild
	gap   int      // where the ** stood, or -1
}

// Check refuses text that is no profile.
func Check(text string) error {
	example := strings.NewReplacer("*", "x", "?", "x").Replace(text)
	if names.CheckQueue(example) != nil || strings.Count(text, "**") > 1 {
		return fmt.Errorf("%.100q is not a profile such as ORDERS, SHOP.* or SHOP.**", text)
	}
	return nil
}

// Parse takes any text. It does not Check it.
func Parse(text string) Profile {
	if !strings.ContainsAny(text, "*?") {
		return Profile{text: text}
	}
	parts := strings.Split(text, ".")
	gap := slices.Index(parts, "**")
	if gap >= 0 {
		parts = slices.Delete(parts, gap, gap+1)
	}
	return Profile{text: text, parts: parts, gap: gap}
}

// Fits reports whether the profile is about a queue.
func (p Profile) Fits(queue string) bool {
	if p.parts == nil {
		return p.text == queue
	}
	parts := strings.Split(queue, ".")
	extra := len(parts) - len(p.parts)
	if p.gap >= 0 && extra > 0 {
		parts = slices.Delete(parts, p.gap, p.gap+extra)
	}
	return slices.EqualFunc(p.parts, parts, wildcard.MatchOne)
}

// BySpecificity orders generic names, the most specific first. The leftmost place at which two differ decides.
func BySpecificity(a, b string) int {
	return cmp.Or(slices.Compare(ranks(a), ranks(b)), cmp.Compare(a, b))
}

// A rank says how much one place in a generic name leaves open.
type rank uint8

const (
	literal rank = iota
	end
	anyCharacter
	anyText
	anyParts
	endAfterStar // so that A* comes after A*B
)

func ranks(pattern string) []rank {
	const doubleStar = '\x00'
	var all []rank
	for _, r := range strings.ReplaceAll(pattern, "**", string(doubleStar)) {
		switch r {
		case '?':
			all = append(all, anyCharacter)
		case '*':
			all = append(all, anyText)
		case doubleStar:
			all = append(all, anyParts)
		default:
			all = append(all, literal)
		}
	}
	if strings.HasSuffix(pattern, "*") {
		return append(all, endAfterStar)
	}
	return append(all, end)
}
