// Package filelabel is the agreement between put --watch and get --save-to. A file travels as a message's
// only attachment, and its label as properties of text, which every release of Barge carries.
package filelabel

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

// Prefix begins the name of each of a label's properties.
const Prefix = "barge_file_"

const (
	idProperty   = Prefix + "id"
	pathProperty = Prefix + "path"
	modeProperty = Prefix + "mode"
	timeProperty = Prefix + "time"
)

// The limits of a path.
const (
	MaxPath  = 1024 // bytes
	MaxDepth = 32   // names
)

// maxSeconds, either side of 1970, keeps a time within what Go can give a file: the years 1684 to 2255.
const maxSeconds = 9_000_000_000

// A Label describes a file that has been sent.
type Label struct {
	ID   string // the same for every try at sending the file
	Path string // within the folder
	Mode fs.FileMode
	Time time.Time // when it was last changed
}

// Attach puts the label on m.
func (l Label) Attach(m *client.Message) {
	m.SetProperty(idProperty, client.String(l.ID))
	m.SetProperty(pathProperty, client.String(l.Path))
	m.SetProperty(modeProperty, client.String(fmt.Sprintf("%04o", l.Mode.Perm())))
	m.SetProperty(timeProperty, client.String(l.Time.UTC().Format(time.RFC3339Nano)))
}

// IsOn reports whether m has a label, sound or not.
func IsOn(m *client.Message) bool { return m.Properties[idProperty] != "" && len(m.Attachments) == 1 }

// Of returns the label on m. Anyone may have written it, so it checks every part.
func Of(m *client.Message) (Label, error) {
	name := m.Properties[pathProperty]
	if err := CheckPath(name); err != nil {
		return Label{}, fmt.Errorf("its path %.100q is not valid: %w", name, err)
	}
	mode, err := strconv.ParseUint(m.Properties[modeProperty], 8, 32)
	if err != nil {
		return Label{}, fmt.Errorf("its mode %.40q is not in octal", m.Properties[modeProperty])
	}
	changed, err := time.Parse(time.RFC3339Nano, m.Properties[timeProperty])
	if err != nil {
		return Label{}, fmt.Errorf("its time %.40q is not as RFC 3339 has it", m.Properties[timeProperty])
	}
	changed = time.Unix(0, min(max(changed.Unix(), -maxSeconds), maxSeconds)*1e9+int64(changed.Nanosecond()))
	return Label{ID: m.Properties[idProperty], Path: name, Mode: fs.FileMode(mode).Perm(), Time: changed}, nil
}

// CheckPath refuses a path that leaves its folder or names something hidden, such as Barge's own records.
func CheckPath(name string) error {
	switch {
	case len(name) > MaxPath:
		return fmt.Errorf("a path may have at most %d bytes", MaxPath)
	case strings.Count(name, "/") >= MaxDepth:
		return fmt.Errorf("a path may have at most %d names", MaxDepth)
	case path.IsAbs(name):
		return errors.New("a path must not begin with /")
	}
	for part := range strings.SplitSeq(name, "/") {
		if strings.HasPrefix(part, ".") {
			return errors.New("no name in a path may begin with a dot")
		}
		if wire.CheckAttachments([]wire.Attachment{{Name: part}}) != nil {
			return fmt.Errorf("each name in a path must be 1 to %d bytes of UTF-8, with no control character",
				wire.MaxAttachmentName)
		}
	}
	return nil
}
