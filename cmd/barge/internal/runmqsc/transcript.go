package runmqsc

import (
	"cmp"
	"fmt"

	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/terminal"
)

// noChannelStatus is the code of the one failure that is printed with no line number.
const noChannelStatus = "AMQ8420I"

// transcribe runs the statements, and prints each with its results.
func (s *session) transcribe(statements []mqsc.Statement) error {
	each := func(r mqsc.Result, first bool) {
		if first {
			s.tally.count(r)
		}
		if first && !s.NoEcho {
			s.linef("%6d : %.4096s", s.tally.read, statements[r.Index].Text)
		}
		s.printResult(r)
	}
	if s.Verify {
		mqsc.Verify(statements, func(r mqsc.Result) { each(r, true) })
		return s.out.Flush()
	}
	err := runScript(s.mgr, statements, false, each)
	return cmp.Or(err, s.out.Flush())
}

func (s *session) printResult(r mqsc.Result) {
	switch {
	case s.JSON:
		printResponse(r)
	case s.Verify && r.Outcome == mqsc.Applied:
	case r.Outcome == mqsc.Applied || r.Code == noChannelStatus:
		s.linef("%s: %s", r.Code, r.Text)
	default:
		s.linef("%s: %s (line %d).", r.Code, r.Text, r.Line)
	}
	for _, line := range r.Columns() {
		s.linef("%s", line)
	}
	for _, warning := range r.Warnings {
		s.linef("   warning: %s", warning)
	}
}

func (s *session) summarise() {
	if len(s.tally.ignored) > 0 {
		s.linef("Note: %s.", mqsc.IgnoredSummary(s.tally.ignored))
	}
	s.printCount(s.tally.read,
		"No MQSC commands read.",
		"One MQSC command read.",
		"MQSC commands read.")
	s.printCount(s.tally.syntaxErrors,
		"No commands have a syntax error.",
		"One command has a syntax error.",
		"commands have a syntax error.")
	if s.Verify && s.tally.failed == 0 {
		return // none was processed
	}
	s.printCount(s.tally.failed,
		"All valid MQSC commands were processed.",
		"One valid MQSC command could not be processed.",
		"valid MQSC commands could not be processed.")
}

func (s *session) printCount(n int, none, one, many string) {
	switch n {
	case 0:
		s.linef("%s", none)
	case 1:
		s.linef("%s", one)
	default:
		s.linef("%d %s", n, many)
	}
}

func (s *session) linef(format string, args ...any) {
	_, _ = s.out.WriteString(terminal.Line(fmt.Sprintf(format, args...)) + "\n") // Flush reports any error
}
