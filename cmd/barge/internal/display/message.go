package display

import (
	"encoding/json"
	"os"
	"sync"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/messagejson"
	"github.com/bargemq/barge/ipc/terminal"
)

// SafeFor returns data byte for byte, unless out is a terminal.
func SafeFor(out *os.File, data []byte) []byte {
	if IsTerminal(out) {
		return terminal.Text(data)
	}
	return data
}

// A MessageFormat says how a message is written to standard output. The zero value gives its body alone.
type MessageFormat struct {
	JSON  bool // the whole message, as a line of JSON
	Lines bool // a newline after the body
}

// Render returns the bytes to write for m, perhaps in spare, which may be nil.
func (f MessageFormat) Render(m *client.Message, spare []byte) ([]byte, error) {
	if f.JSON {
		text, err := json.Marshal(messagejson.Of(m))
		return append(terminal.JSON(text), '\n'), err
	}
	text := m.Body
	if f.Lines {
		text = append(append(spare[:0], text...), '\n')
	}
	if toTerminal() {
		return terminal.Text(text), nil
	}
	return text, nil
}

// toTerminal spares a system call for each message.
var toTerminal = sync.OnceValue(func() bool { return IsTerminal(os.Stdout) })
