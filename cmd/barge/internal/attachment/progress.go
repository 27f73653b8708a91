package attachment

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/watchdog"
	"github.com/bargemq/barge/ipc/terminal"
)

// unknownSize has a progress bar count bytes, with no end.
const unknownSize = -1

// A progressReader shows its progress on a terminal, and feeds a watchdog.
type progressReader struct {
	io.ReadCloser
	dog *watchdog.Watchdog
	bar *progressbar.ProgressBar // or nil
}

func withProgress(content io.ReadCloser, name string, size int64, dog *watchdog.Watchdog) io.ReadCloser {
	r := &progressReader{ReadCloser: content, dog: dog}
	if display.IsTerminal(os.Stderr) && size != 0 {
		r.bar = progressbar.NewOptions64(size,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(terminal.Line(name)),
			progressbar.OptionShowBytes(true),
			progressbar.OptionUseIECUnits(true),
			progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionFullWidth())
	}
	return r
}

func (r *progressReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.dog.Feed()
	if r.bar != nil {
		_ = r.bar.Add(n) // a file may grow past its bar
	}
	return n, err
}

func (r *progressReader) Close() error {
	if r.bar != nil {
		_ = r.bar.Exit()
		display.Notef("")
	}
	return r.ReadCloser.Close()
}
