package inbox

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"github.com/bargemq/barge/cmd/barge/internal/tree"
)

// A ledger says where a site's latest files were saved. An entry is a newline, an id, a space and a path.
// The newline comes first, so that an entry which a crash has torn cannot spoil the next.
type ledger struct {
	records *tree.Dir
	text    []byte
}

const (
	ledgerName = "ledger"
	// remembered is how many entries stay when a ledger has grown to twice that.
	remembered = 10_000
)

func readLedger(records *tree.Dir) (*ledger, error) {
	text, err := records.ReadFile(ledgerName)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return &ledger{records, text}, err
}

// find returns the path in a file's latest entry.
func (l *ledger) find(id string) (path string, found bool) {
	start := []byte("\n" + id + " ")
	for _, rest, more := bytes.Cut(l.text, start); more; _, rest, more = bytes.Cut(rest, start) {
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		path = string(line)
		found = true
	}
	return path, found
}

// add returns once the entry is synced.
func (l *ledger) add(id, path string) error {
	entry := []byte("\n" + id + " " + path)
	isNew := len(l.text) == 0
	l.text = append(l.text, entry...)
	entries := bytes.Count(l.text, []byte("\n"))
	if !isNew && entries <= 2*remembered {
		return l.write(ledgerName, os.O_APPEND, entry)
	}
	for range entries - remembered {
		l.text = l.text[1+bytes.IndexByte(l.text[1:], '\n'):]
	}
	const draft = ledgerName + ".new"
	if err := l.write(draft, os.O_CREATE|os.O_TRUNC, l.text); err != nil {
		return err
	}
	if err := l.records.Rename(draft, ledgerName); err != nil {
		return err
	}
	return l.records.Sync()
}

func (l *ledger) write(name string, flags int, text []byte) error {
	file, err := l.records.OpenFile(name, os.O_WRONLY|flags, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close())
}
