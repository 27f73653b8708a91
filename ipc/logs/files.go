package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A full barge.log becomes barge.log.000001, the next barge.log.000002, and so
// on. A rotation is thus one rename, and a reader can always tell the order.
const (
	// FileSize is the most that one file holds.
	FileSize = 10 << 20
	// olderFiles are kept besides the one being written.
	olderFiles = 4
)

func olderName(path string, number int) string { return fmt.Sprintf("%s.%06d", path, number) }

// olderNumbers lists the rotated files, oldest first.
func olderNumbers(path string) (numbers []int, err error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		n, _ := strconv.Atoi(strings.TrimPrefix(filepath.Ext(entry.Name()), "."))
		if entry.Name() == olderName(filepath.Base(path), n) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// isAt reports whether path still names f.
func isAt(f *os.File, path string) bool {
	named, err := os.Stat(path)
	return err == nil && is(f, named)
}

func is(f *os.File, other fs.FileInfo) bool {
	info, err := f.Stat()
	return err == nil && os.SameFile(info, other)
}

// A rotor appends whole lines to a file, which it replaces when that is full.
type rotor struct {
	path   string
	limit  int64
	opened func(*os.File)
	file   *os.File
	full   bool
}

// roomToResume keeps a short line that fits in the file's last block from passing for a disk with room.
const roomToResume = 64 << 10

// Write takes whole lines, and on failure leaves no part of one.
func (r *rotor) Write(lines []byte) (written int, err error) {
	for written < len(lines) {
		size, err := r.prepare()
		if err != nil {
			return written, err
		}
		if r.full && errors.Is(unix.Fallocate(int(r.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, size, roomToResume), unix.ENOSPC) {
			return written, &fs.PathError{Op: "write", Path: r.path, Err: unix.ENOSPC}
		}
		rest := lines[written:]
		fitting := wholeLines(rest[:max(0, min(int64(len(rest)), r.limit-size))])
		if len(fitting) == 0 && size > 0 {
			if err := r.rotate(); err != nil {
				return written, err
			}
			continue
		} else if len(fitting) == 0 {
			fitting = rest
		}
		n, err := r.file.Write(fitting)
		whole := len(wholeLines(fitting[:n]))
		if written, r.full = written+whole, errors.Is(err, unix.ENOSPC); err != nil {
			_ = r.file.Truncate(size + int64(whole)) // or the next open ends the line
			return written, err
		}
	}
	return written, nil
}

func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }

// prepare opens the file, again if it has been moved or removed, and returns its size.
func (r *rotor) prepare() (size int64, err error) {
	if r.file == nil || !isAt(r.file, r.path) {
		f, err := os.OpenFile(r.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		if err == nil {
			_ = r.file.Close()
			r.file = f
			endLine(f)
			r.opened(f)
		} else if r.file == nil || !errors.Is(err, fs.ErrNotExist) { // if the directory has moved, the old file will do
			return 0, err
		}
	}
	info, err := r.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// endLine keeps a line that a power cut tore from spoiling the next.
func endLine(f *os.File) {
	last := []byte{'\n'}
	if info, err := f.Stat(); err == nil && info.Size() > 0 {
		_, _ = f.ReadAt(last, info.Size()-1)
	}
	if last[0] != '\n' {
		_, _ = f.WriteString("\n")
	}
}

func (r *rotor) rotate() error {
	numbers, err := olderNumbers(r.path)
	if err != nil {
		return err
	}
	next := slices.Max(append(numbers, 0)) + 1
	for _, number := range numbers[:max(0, len(numbers)+1-olderFiles)] {
		if err := os.Remove(olderName(r.path, number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Rename(r.path, olderName(r.path, next))
}
