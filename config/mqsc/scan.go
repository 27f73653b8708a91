// Package mqsc reads IBM MQ's command language, carries it out on a catalog, and
// writes a catalog in it. What each attribute means is data, in attributes.go.
package mqsc

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/bargemq/barge/config"
)

// The limits of a script.
const (
	MaxCommandLength = 512 << 10
	MaxCommands      = 100_000
)

// A Statement is one command's text, with its continuations joined.
type Statement struct {
	Line int    `json:"line"`
	Text string `json:"text"`
	// Cut says that the input ended where more was promised.
	Cut bool `json:"cut,omitempty"`
}

// A Scanner joins lines into statements.
type Scanner struct {
	// Ended says that END, EXIT or QUIT has been read.
	Ended bool

	line, start int
	text        strings.Builder
	continuing  byte // + or -, if the last line ended in one
	quoted      bool
}

// Continuing reports whether a statement is unfinished.
func (s *Scanner) Continuing() bool { return s.continuing != 0 }

// Scan takes the next line, and returns the statements that it completes.
func (s *Scanner) Scan(line string) (statements []Statement) {
	s.line++
	line = strings.TrimRightFunc(line, unicode.IsSpace)
	if s.continuing != '-' && !strings.HasPrefix(line, "*") {
		if line = strings.TrimLeftFunc(line, unicode.IsSpace); s.Continuing() && strings.HasPrefix(line, "*") {
			return s.take(line) // a value, since it is not in the first column
		}
	}
	if line == "" || line[0] == '*' || s.Ended {
		return nil
	}
	return s.take(line)
}

func (s *Scanner) take(line string) (statements []Statement) {
	if !s.Continuing() {
		s.start = s.line
	}
	s.continuing = 0
	if last := line[len(line)-1]; last == '+' || last == '-' {
		s.continuing, line = last, line[:len(line)-1]
	}
	for i := range len(line) {
		if line[i] == '\'' {
			s.quoted = !s.quoted
		}
		if line[i] != ';' || s.quoted {
			s.text.WriteByte(line[i])
			continue
		}
		statements, s.start = s.finish(statements), s.line
		if rest := strings.TrimSpace(line[i+1:]); s.Ended || strings.HasPrefix(rest, "*") {
			s.continuing = 0
			return statements
		}
	}
	if s.Continuing() {
		return statements
	}
	return s.finish(statements)
}

func (s *Scanner) finish(statements []Statement) []Statement {
	text := strings.TrimSpace(s.text.String())
	s.text.Reset()
	s.quoted = false
	if s.Ended = slices.Contains([]string{"END", "EXIT", "QUIT"}, strings.ToUpper(text)); s.Ended || text == "" {
		return statements
	}
	return append(statements, Statement{Line: s.start, Text: text})
}

// Split returns a script's statements.
func Split(script config.Text) (statements []Statement, err error) {
	var s Scanner
	for line := range strings.SplitSeq(script.Content, "\n") {
		if statements = append(statements, s.Scan(line)...); len(statements) > MaxCommands {
			return nil, config.Problems{{Path: script.Path, Text: fmt.Sprintf("the script has over %d commands: run it in parts", MaxCommands)}}
		}
	}
	if s.Continuing() && s.text.Len() > 0 {
		statements = append(statements, Statement{s.start, s.text.String(), true})
	}
	return statements, nil
}
