// Package sink writes messages to a pipe, a socket or a file, and knows when they are safely there:
// when the reader has taken every byte, or the file has been synced.
package sink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// ErrStillReadable says that a write has failed, and its bytes could not be taken back from the pipe.
var ErrStillReadable = errors.New("but the reader may yet get it too")

// A Sink is where get puts messages.
type Sink struct {
	interrupted context.Context
	file        *os.File
	timeout     time.Duration // for a reader that takes nothing
	isPipe      bool          // or a socket
	isSocket    bool
	isFile      bool
	nameSynced  bool
	locked      bool
	turnBegan   time.Time
}

// New returns a sink that gives up on a reader who takes nothing for timeout, or for a second once interrupted.
func New(interrupted context.Context, file *os.File, timeout time.Duration) (*Sink, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return &Sink{
		interrupted: interrupted,
		file:        file,
		timeout:     timeout,
		isPipe:      info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0,
		isSocket:    info.Mode()&fs.ModeSocket != 0,
		isFile:      info.Mode().IsRegular(),
	}, nil
}

// NeedsSync reports whether what has been written is safe only after Sync.
func (s *Sink) NeedsSync() bool { return s.isFile }

// Write returns, for a pipe, once the reader has taken every byte. A pipe thus
// carries one message at a time, and `head -1` costs just one. Packets could keep
// several apart, but a read that comes back short from a pipe with more in it hangs an edge-triggered reader.
func (s *Sink) Write(data []byte) error {
	if s.isPipe {
		return s.writePipe(data)
	}
	_, err := s.file.Write(data)
	return err
}

// Sync makes what was written to a file durable, and the first time its name too.
func (s *Sink) Sync() error {
	if !s.isFile {
		return nil
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	if !s.nameSynced {
		s.nameSynced = true
		s.syncName()
	}
	return nil
}

// syncName ignores errors: the directory may be closed to us, and that is no reason to fail.
func (s *Sink) syncName() {
	path, _ := os.Readlink(s.procPath())
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return
	}
	_ = dir.Sync()
	_ = dir.Close()
}

func (s *Sink) procPath() string { return fmt.Sprint("/proc/self/fd/", s.file.Fd()) }
