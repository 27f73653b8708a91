package wire

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	spillBlock = OwnBuffer
	// maxSpilled bounds the file. Nor does it take more than half of what its disk has free.
	maxSpilled = 1 << 30
	// keptFor is how long unused blocks may keep their space on disk. To give it back is slow.
	keptFor = 2 * time.Second

	punchHole = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
)

var errNoSpillRoom = errors.New("no more may be spilled")

// A spillFile lends blocks of one file, which is open only while some are lent.
// One descriptor serves all, since the rest are counted out to connections.
type spillFile struct {
	dir string

	mu       sync.Mutex
	file     *os.File
	end      int64
	lent     int64   // bytes
	kept     []int64 // the offsets of unused blocks
	holes    []int64 // and of those whose space has been given back
	trimming bool    // a trim is due
}

func (f *spillFile) lend() (file *os.File, offset int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.kept) == 0 {
		if err := f.grow(); err != nil {
			return nil, 0, err
		}
	}
	offset, f.kept = f.kept[len(f.kept)-1], f.kept[:len(f.kept)-1]
	f.lent += spillBlock
	return f.file, offset, nil
}

// grow adds a block to kept.
func (f *spillFile) grow() error {
	var disk unix.Statfs_t
	if err := unix.Statfs(f.dir, &disk); err != nil {
		return err
	}
	if f.lent >= min(maxSpilled, int64(disk.Bavail)*int64(disk.Bsize)) { //nolint:unconvert // Bsize differs by platform
		return errNoSpillRoom
	}
	if f.file == nil {
		fd, err := unix.Open(f.dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		f.file = os.NewFile(uintptr(fd), "uploads")
	}
	if last := len(f.holes) - 1; last >= 0 {
		f.kept, f.holes = append(f.kept, f.holes[last]), f.holes[:last]
		return nil
	}
	f.kept = append(f.kept, f.end)
	f.end += spillBlock
	return nil
}

func (f *spillFile) takeBack(blocks []block) {
	if len(blocks) == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lent -= int64(len(blocks)) * spillBlock
	if f.lent == 0 {
		_ = f.file.Close() // nothing in it is wanted
		f.file, f.end, f.kept, f.holes = nil, 0, nil, nil
		return
	}
	for _, b := range blocks {
		f.kept = append(f.kept, b.offset)
	}
	if !f.trimming {
		f.trimming = true
		time.AfterFunc(keptFor, f.trim)
	}
}

// trim keeps one stalled upload from holding the space that a crowd once took.
func (f *spillFile) trim() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trimming = false
	if int64(len(f.kept))*spillBlock < 4*f.lent {
		return // the crowd is still here, and its blocks lie between these
	}
	slices.Sort(f.kept)
	for run := f.kept; len(run) > 0; {
		n := 1
		for n < len(run) && run[n] == run[n-1]+spillBlock {
			n++
		}
		// If this fails, the space comes back when the file closes.
		_ = unix.Fallocate(int(f.file.Fd()), punchHole, run[0], int64(n)*spillBlock)
		run = run[n:]
	}
	f.holes, f.kept = append(f.holes, f.kept...), nil
}

// A spill is the start of one upload, in a spillFile.
type spill struct {
	file   *spillFile
	blocks []block
	size   int
}

type block struct {
	file   *os.File
	offset int64
	size   int
}

// add appends all of data, or none.
func (s *spill) add(data []byte) error {
	before := len(s.blocks)
	for part := range slices.Chunk(data, spillBlock) {
		file, offset, err := s.file.lend()
		if err == nil {
			s.blocks = append(s.blocks, block{file, offset, len(part)})
			_, err = file.WriteAt(part, offset)
		}
		if err != nil {
			s.file.takeBack(s.blocks[before:])
			s.blocks = s.blocks[:before]
			return err
		}
	}
	s.size += len(data)
	return nil
}

func (s *spill) read(into []byte) error {
	for _, b := range s.blocks {
		if _, err := b.file.ReadAt(into[:b.size], b.offset); err != nil {
			return fmt.Errorf("cannot read back the start of an upload: %w", err)
		}
		into = into[b.size:]
	}
	return nil
}

func (s *spill) discard() { s.file.takeBack(s.blocks) }
