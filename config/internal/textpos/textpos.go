// Package textpos is how the reader of a file says where something stands, and what is wrong there.
package textpos

import "fmt"

// MaxShown is how many of a file's problems are shown. A reader need not take trouble over the rest.
const MaxShown = 100

// A Position is a place in a file. Lines and columns count from 1, and line 0 is the whole file.
type Position struct {
	Path         string
	Line, Column int
}

// A Problem is a mistake in a file.
type Problem struct {
	Position
	Text string
}

// Problemf returns a problem at p.
func (p Position) Problemf(format string, args ...any) Problem {
	return Problem{p, fmt.Sprintf(format, args...)}
}
