package display

import (
	"encoding/json"
	"os"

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

// Render returns the bytes to write for m.
func (f MessageFormat) Render(m *client.Message) ([]byte, error) {
	switch {
	case f.JSON:
		text, err := json.Marshal(messagejson.Of(m))
		return append(terminal.JSON(text), '\n'), err
	case f.Lines:
		return SafeFor(os.Stdout, append(m.Body, '\n')), nil
	}
	return SafeFor(os.Stdout, m.Body), nil
}
