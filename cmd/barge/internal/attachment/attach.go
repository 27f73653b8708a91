// Package attachment turns files into a message's attachments, and saves a message's attachments
// as files. On a terminal it shows their progress.
package attachment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/watchdog"
)

// FromFiles returns the files as attachments. It checks them all before any is sent.
// Reading them feeds dog, so that a long file is not taken for a silent manager.
func FromFiles(paths []string, dog *watchdog.Watchdog) ([]client.Attachment, error) {
	var attachments []client.Attachment
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("cannot attach %s: %w", path, errors.Unwrap(err))
		}
		if info.IsDir() {
			return nil, exit.Usagef("cannot attach %s: it is a directory: attach its files, or an archive of it", path)
		}
		attachments = append(attachments, fromFile(path, info, dog))
	}
	return attachments, nil
}

func fromFile(path string, info fs.FileInfo, dog *watchdog.Watchdog) client.Attachment {
	file := client.AttachFile(path)
	isPipe := !info.Mode().IsRegular()
	opened := false
	open := func(ctx context.Context) (io.ReadCloser, error) {
		if opened && isPipe {
			return nil, errors.New("the connection broke, and a pipe cannot be read twice: run the command again")
		}
		opened = true
		content, err := file.Open(ctx)
		if err != nil {
			return nil, err
		}
		if isPipe {
			return withProgress(untimedReader{content, dog}, file.Name, unknownSize, dog), nil
		}
		return withProgress(content, file.Name, info.Size(), dog), nil
	}
	return client.Attachment{Name: file.Name, Size: file.Size, Open: open}
}

// An untimedReader pauses the watchdog for each read, since a slow pipe is not the manager's fault.
type untimedReader struct {
	io.ReadCloser
	dog *watchdog.Watchdog
}

func (r untimedReader) Read(p []byte) (int, error) {
	r.dog.Pause()
	return r.ReadCloser.Read(p)
}
