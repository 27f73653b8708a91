// Package inbox saves the files that messages bring, each once, under a name that nothing else has.
//
// DIR/.barge-saved has a folder of records for each site. A file goes through these steps, each synced before the next:
//
//  1. It is written there, and named by its id once it is whole. It is then staged.
//  2. The site's ledger gets its id, and the path that it is about to take.
//  3. It is renamed to that path. Only then may its message be removed.
//
// So a file that is in the ledger and not staged has been saved, even if a program has since taken it away.
package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/filelabel"
	"github.com/bargemq/barge/cmd/barge/internal/tree"
	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	recordsFolder = ".barge-saved"
	// lockPatience is how long another get may spend on one message from the same site.
	lockPatience = time.Hour
)

// An Inbox is a folder, and the rules for saving in it.
type Inbox struct {
	Dir       string
	ByOrigin  bool // each site has a folder of its own
	Overwrite bool // a file replaces another of its name
	Refill    bool // a file that was saved before is saved again if it has gone, since a command needs it
	// Fetch writes an attachment's content, and fails unless that is whole.
	Fetch func(client.Attachment, io.Writer) error
}

// An arrival is a file to save.
type arrival struct {
	client.Attachment
	id    string
	path  string           // that it wants, within Dir
	label *filelabel.Label // or nil
}

// Save returns once some of m's attachments are synced under their names. It returns their paths within Dir.
func (in Inbox) Save(m *client.Message, attachments []client.Attachment) ([]string, error) {
	if err := wire.CheckAttachments(namesOf(attachments)); err != nil {
		return nil, err
	}
	top, err := tree.Open(in.Dir)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	records, err := openRecords(top, siteFolder(m.Origin))
	if err != nil {
		return nil, fmt.Errorf("cannot keep records in %s: %w", in.Dir, err)
	}
	defer records.Close()
	lock, err := awaitLock(records)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	s := saver{Inbox: in, top: top, records: records}
	var paths []string
	for _, a := range attachments {
		file := in.arrivalOf(m, a)
		saved, err := s.save(file)
		if err != nil {
			return nil, fmt.Errorf("cannot save %s in %s: %w", file.path, in.Dir, err)
		}
		paths = append(paths, saved)
	}
	return paths, nil
}

func namesOf(attachments []client.Attachment) []wire.Attachment {
	var names []wire.Attachment
	for _, a := range attachments {
		names = append(names, wire.Attachment{Name: a.Name})
	}
	return names
}

func openRecords(top *tree.Dir, site string) (*tree.Dir, error) {
	all, err := top.Make(recordsFolder, 0o777)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	return all.Make(site, 0o777)
}

func awaitLock(records *tree.Dir) (*os.File, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	pause := backoff.Pause{First: time.Millisecond, Longest: 50 * time.Millisecond}
	for {
		lock, err := records.Lock()
		if !errors.Is(err, tree.ErrLocked) {
			return lock, err
		}
		if !backoff.Sleep(ctx, pause.NextJittered()) {
			return nil, fmt.Errorf("another get has had %s locked for %s: end it", records.Name(), lockPatience)
		}
	}
}

// arrivalOf never fails: a message that could not be saved would stop all those behind it.
func (in Inbox) arrivalOf(m *client.Message, a client.Attachment) arrival {
	file := arrival{Attachment: a, path: a.Name}
	sending := m.ID.String()
	if filelabel.IsOn(m) {
		label, err := filelabel.Of(m)
		if err != nil {
			display.Warnf("%s from %s is saved as a plain attachment, since %v", a.Name, m.Origin, err)
		} else {
			file.label = &label
			file.path = label.Path
			sending = label.ID // which outlasts the sender's key_window, as a message's id does not
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %x", sending, file.path, a.SHA256))
	file.id = hex.EncodeToString(sum[:16])
	if in.ByOrigin {
		file.path = path.Join(siteFolder(m.Origin), file.path)
	}
	return file
}
