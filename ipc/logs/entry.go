// Package logs is a manager's log: lines of JSON, which the supervisor gathers
// from every process and keeps in a few files, and which `barge logs` reads.
package logs

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/terminal"
)

// NewLogger returns a logger for the lines of one process.
func NewLogger(out io.Writer, role admin.Role, pid int) zerolog.Logger {
	return zerolog.New(out).With().Timestamp().Str("process", string(role)).Int("pid", pid).Logger()
}

func init() { zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00" }

// An Entry is a line of the log, and the fields by which it may be chosen.
type Entry struct {
	Time     time.Time     `json:"time"`
	Level    zerolog.Level `json:"level"`
	Process  admin.Role    `json:"process"`
	Child    admin.Role    `json:"child"` // that a line of the supervisor's is about
	Channel  string        `json:"channel"`
	Listener string        `json:"listener"`
	Message  string        `json:"message"`

	line []byte
}

// parse takes what is not an entry for the trace of the supervisor's own crash,
// which nobody was left to wrap. That happened at about the time given.
func parse(line []byte, about time.Time) Entry {
	e := Entry{line: line}
	if json.Unmarshal(line, &e) != nil || e.Process == "" {
		return remark(about, zerolog.ErrorLevel, plain(line))
	}
	return e
}

func remark(at time.Time, level zerolog.Level, message string) Entry {
	var line bytes.Buffer
	log := zerolog.New(&line)
	log.WithLevel(level).Str("process", string(admin.RoleSupervisor)).Time(zerolog.TimestampFieldName, at).Msg(message)
	return Entry{Time: at, Level: level, Process: admin.RoleSupervisor, Message: message, line: line.Bytes()}
}

// plain returns a line of a trace as a message.
func plain(line []byte) string {
	return strings.ReplaceAll(strings.TrimSuffix(string(line), "\n"), "\t", "    ")
}

// JSON returns the entry as a line of JSON.
func (e Entry) JSON() []byte { return terminal.JSON(e.line) }

var colours = map[zerolog.Level]string{zerolog.WarnLevel: "\x1b[33m", zerolog.ErrorLevel: "\x1b[31m"}

// Readable returns the entry as a line for people.
func (e Entry) Readable(coloured bool) []byte {
	var text bytes.Buffer
	_, _ = zerolog.ConsoleWriter{
		Out: &text, TimeFormat: time.DateTime, NoColor: true,
		PartsOrder:    []string{zerolog.TimestampFieldName, zerolog.LevelFieldName, "process", zerolog.MessageFieldName},
		FieldsExclude: []string{"process", "pid"},
	}.Write(e.line) // which has been parsed once already
	line := terminal.Line(strings.TrimSuffix(text.String(), "\n"))
	if colour := colours[e.Level]; coloured && colour != "" {
		line = colour + line + "\x1b[0m"
	}
	return []byte(line + "\n")
}

// Coloured reports whether lines for out are to be.
func Coloured(out *os.File) bool {
	return term.IsTerminal(int(out.Fd())) && os.Getenv("NO_COLOR") == ""
}
