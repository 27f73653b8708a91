package produce

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/term"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/ipc/wire"
)

// A Source says where a message's body and attachments come from. The zero value is standard input.
type Source struct {
	Text   *string  // the body itself
	File   string   // that has the body; - is standard input
	Attach []string // the files to attach
}

// Open returns the input that has the body.
func (s Source) Open() (io.ReadCloser, error) {
	switch {
	case s.Text != nil && s.File != "":
		return nil, exit.Usagef("give the body as TEXT or with --file, not both")
	case s.Text != nil:
		return io.NopCloser(strings.NewReader(*s.Text)), nil
	case s.File != "" && s.File != "-":
		return os.Open(s.File)
	case s.File == "-" && s.attachesStandardInput():
		return nil, exit.Usagef("standard input cannot be both the body and an attachment: leave out --file -")
	case s.File == "" && len(s.Attach) > 0 && (term.IsTerminal(0) || s.attachesStandardInput()):
		return io.NopCloser(strings.NewReader("")), nil // the files are the message
	}
	return os.Stdin, nil
}

func (s Source) attachesStandardInput() bool { return slices.ContainsFunc(s.Attach, isStandardInput) }

// isStandardInput reports whether reading a body from standard input would use up the file at path.
func isStandardInput(path string) bool {
	if path == "/dev/stdin" {
		return true
	}
	file, fileErr := os.Stat(path)
	input, inputErr := os.Stdin.Stat()
	return fileErr == nil && inputErr == nil && os.SameFile(file, input) && !input.Mode().IsRegular()
}

var errTooLong = wire.Errorf(wire.TooLong,
	"the body is over %d MiB, the most that any queue takes: send it with --attach", wire.MaxBody>>20)

// readBody reads all of what Open returned.
func (s Source) readBody(input io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(input, wire.MaxBody+1))
	if len(body) > wire.MaxBody {
		return nil, errTooLong
	}
	// In a shell loop that reads the names of files to attach, this has just taken the rest of the names.
	if input == os.Stdin && s.File == "" && len(s.Attach) > 0 && len(body) > 0 {
		display.Notef("took the body, %s, from standard input: give '' as TEXT for no body, or --file - to mean this",
			english.Plural(len(body), "byte", ""))
	}
	return body, err
}
