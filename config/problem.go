package config

import (
	"fmt"
	"strings"

	"github.com/bargemq/barge/config/internal/textpos"
)

// A Problem is one thing wrong with the definitions.
type Problem struct {
	Path         string // of the file, if the problem lies in one
	Line, Column int
	Text         string

	kind, name, key string
}

func (p Problem) String() string {
	switch {
	case p.Path == "":
		return p.Text
	case p.Line == 0:
		return p.Path + ": " + p.Text
	}
	return fmt.Sprintf("%s:%d:%d: %s", p.Path, p.Line, p.Column, p.Text)
}

// Problems is the error for bad definitions: all that is wrong, one a line.
type Problems []Problem

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), textpos.MaxShown)] {
		lines = append(lines, p.String())
	}
	more := len(ps) - textpos.MaxShown
	if more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

func newProblem(p textpos.Problem) Problem {
	return Problem{Path: p.Path, Line: p.Line, Column: p.Column, Text: p.Text}
}

func problemAt(at textpos.Position, format string, args ...any) Problem {
	return newProblem(at.Problemf(format, args...))
}

func warningAt(at textpos.Position, format string, args ...any) string {
	return problemAt(at, format, args...).String()
}
