package mqsc

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// An Outcome is how a command ended.
type Outcome string

// The outcomes.
const (
	Applied     Outcome = "applied"
	SyntaxError Outcome = "syntax_error"
	Unsupported Outcome = "unsupported"
	Failed      Outcome = "failed"
)

// A Result answers a statement. A DISPLAY has one for each object.
type Result struct {
	Index   int     `json:"index"` // of the statement
	Line    int     `json:"line"`
	Outcome Outcome `json:"outcome"`
	Code    string  `json:"code"` // such as AMQ8006I
	Text    string  `json:"text"`
	// Shown is what a DISPLAY shows, each as KEY(value).
	Shown []string `json:"shown,omitempty"`
	// Ignored names what was accepted, and has no meaning here.
	Ignored  []string `json:"ignored,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Revision is that of the set of processes that the command calls for.
	Revision uint64 `json:"revision,omitempty"`
}

// done takes a code and its text.
func done(message string) Result {
	code, text, _ := strings.Cut(message, ": ")
	return Result{Outcome: Applied, Code: code, Text: text}
}

// A failure is an error that knows its code.
type failure struct {
	outcome    Outcome
	code, text string
}

func (f failure) Error() string { return f.text }

func syntaxError(format string, args ...any) error {
	return failure{SyntaxError, "AMQ8405I", "Syntax error: " + fmt.Sprintf(format, args...)}
}

func unsupported(format string, args ...any) error {
	return failure{Unsupported, "AMQ8425E", "Unsupported: Barge has no " + fmt.Sprintf(format, args...)}
}

// The codes for what does not exist. A channel has its own, except in a DISPLAY.
const (
	codeNotFound  = "AMQ8147E"
	codeNoChannel = "AMQ8227E"
)

func (r Result) isNotFound() bool { return r.Code == codeNotFound || r.Code == codeNoChannel }

func noChannel(name string) error {
	return failure{Failed, codeNoChannel, fmt.Sprintf("Channel %s not found: "+
		"check its name, which is folded to upper case unless it is in quotes", name)}
}

func notFound(name string) error {
	return failure{Failed, codeNotFound, fmt.Sprintf("Object %.100s not found: "+
		"check its name, which is folded to upper case unless it is in quotes", name)}
}

var reasonCodes = map[wire.Reason]string{
	wire.NotAuthorised: "AMQ8135E", wire.NotEmpty: "AMQ8143E", wire.UnknownObject: codeNotFound,
	wire.InUse: "AMQ8148E", wire.AlreadyExists: "AMQ8150E", wire.WrongQueueType: "AMQ8151E",
}

func failed(err error) Result {
	f, known := errors.AsType[failure](err)
	if !known {
		f = failure{Failed, "AMQ8101E", err.Error()}
		if _, invalid := errors.AsType[config.Problems](err); invalid {
			f.code = "AMQ8425E"
		} else if code := reasonCodes[wire.ReasonOf(err)]; code != "" {
			f.code = code
		}
	}
	return Result{Outcome: f.outcome, Code: f.code, Text: fmt.Sprintf("%.1000s", strings.ReplaceAll(f.text, "\n", "; "))}
}

// Refused returns what takes the place of r for a caller who may not see it.
func (r Result) Refused(cause error) Result {
	refusal := failed(cause)
	refusal.Index, refusal.Line = r.Index, r.Line
	return refusal
}

// A Response is a Result for programs to read.
type Response struct {
	Index      int               `json:"index"`
	Line       int               `json:"line"`
	Outcome    Outcome           `json:"outcome"`
	Code       string            `json:"code"`
	Text       string            `json:"text"`
	Attributes config.Attributes `json:"attributes,omitempty"`
	Ignored    []string          `json:"ignored,omitempty"`
	Warnings   []string          `json:"warnings,omitempty"`
}

// Response gives what is shown by name. A flag's value is empty.
func (r Result) Response() Response {
	attributes := config.Attributes{}
	for _, item := range r.Shown {
		name, value, _ := strings.Cut(item, "(")
		attributes[name] = strings.TrimSpace(strings.TrimSuffix(value, ")"))
	}
	return Response{r.Index, r.Line, r.Outcome, r.Code, r.Text, attributes, r.Ignored, r.Warnings}
}

// Columns lays Shown out as runmqsc does.
func (r Result) Columns() (lines []string) {
	const width = 40
	for rest := r.Shown; len(rest) > 0; rest = rest[1:] {
		line := rest[0]
		if len(rest) > 1 && len(line) < width-1 && len(rest[1]) < width-2 {
			line, rest = fmt.Sprintf("%-*s%s", width, line, rest[1]), rest[1:]
		}
		lines = append(lines, "   "+line)
	}
	return lines
}
