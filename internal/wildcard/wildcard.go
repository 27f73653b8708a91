// Package wildcard matches names against patterns in which * stands for any text.
package wildcard

import "strings"

// Match reports whether name fits pattern.
func Match(pattern, name string) bool {
	return match(pattern, name, false)
}

// MatchOne is Match for a pattern in which ? also stands for any one byte.
func MatchOne(pattern, name string) bool {
	return match(pattern, name, true)
}

// MatchEnds is Match for a pattern in which only a first or a last * is wild. Any other is itself.
func MatchEnds(pattern, name string) bool {
	text, anyStart := strings.CutPrefix(pattern, "*")
	text, anyEnd := strings.CutSuffix(text, "*")
	switch {
	case anyStart && anyEnd:
		return strings.Contains(name, text)
	case anyStart:
		return strings.HasSuffix(name, text)
	case anyEnd:
		return strings.HasPrefix(name, text)
	}
	return name == text
}

// match goes back only to the last *, so it takes at most len(pattern) steps for each byte of name.
func match(pattern, name string, anyOne bool) bool {
	p, n := 0, 0
	afterStar, resume := -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			afterStar = p
			resume = n
		case p < len(pattern) && (pattern[p] == name[n] || anyOne && pattern[p] == '?'):
			p++
			n++
		case afterStar >= 0:
			resume++
			p = afterStar
			n = resume
		default:
			return false
		}
	}
	return strings.TrimLeft(pattern[p:], "*") == ""
}
