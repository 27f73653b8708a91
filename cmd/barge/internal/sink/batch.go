package sink

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// To wait for a pipe's reader after each line costs more than all else that get does. So a swift reader
// is given a batch of lines at once. Each newline is a packet, which ends any read that meets it,
// so `head` still takes only the lines that it prints. The rest of a line is no packet, since a short
// read would discard what it left of one.

const (
	maxBatch = 64
	// slotsPerLine is how many of a pipe's buffers a line takes. Each counts as a page.
	slotsPerLine = 2
	// swift is the time in which a reader must take a batch, for the next to be larger.
	swift = 2 * time.Millisecond
)

// A batch gathers lines in a pipe of its own, from which they move in one call.
type batch struct {
	lines   pipe
	newline pipe // holds one packet. A written one would join the bytes before it, and a tee'd one does not.
	most    int
	ends    []int // of each line, in bytes from the start
}

type pipe struct{ read, write int }

func newPipe(flags int) (pipe, error) {
	var fds [2]int
	err := unix.Pipe2(fds[:], flags|unix.O_NONBLOCK|unix.O_CLOEXEC)
	return pipe{fds[0], fds[1]}, err
}

func (p pipe) close() {
	_ = unix.Close(p.read)
	_ = unix.Close(p.write)
}

// newBatch returns one that fits the pipe out.
func newBatch(out int) (*batch, error) {
	lines, err := newPipe(0)
	if err != nil {
		return nil, err
	}
	newline, err := newPipe(unix.O_DIRECT)
	if err != nil {
		lines.close()
		return nil, err
	}
	_, err = unix.Write(newline.write, []byte{'\n'})
	most := min(enlarge(lines.write), enlarge(out), maxBatch)
	return &batch{lines: lines, newline: newline, most: most}, err
}

// enlarge returns how many lines a pipe holds, once it is as near to holding maxBatch as its user's limits allow.
func enlarge(fd int) int {
	perLine := slotsPerLine * os.Getpagesize()
	size, _ := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
	if size < maxBatch*perLine {
		enlarged, _ := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, maxBatch*perLine)
		size = max(size, enlarged)
	}
	return size / perLine
}

func (b *batch) size() int {
	if len(b.ends) == 0 {
		return 0
	}
	return b.ends[len(b.ends)-1]
}

// add never finds the pipe full, since the batch has fewer lines than its most.
func (b *batch) add(line []byte) error {
	if _, err := unix.Write(b.lines.write, line[:len(line)-1]); err != nil {
		return os.NewSyscallError("write", err)
	}
	if _, err := unix.Tee(b.newline.read, b.lines.write, 1, 0); err != nil {
		return os.NewSyscallError("tee", err)
	}
	b.ends = append(b.ends, b.size()+len(line))
	return nil
}

// linesIn returns how many are whole within the first n bytes.
func (b *batch) linesIn(n int) int {
	lines, _ := slices.BinarySearch(b.ends, n+1)
	return lines
}

// Batches reports whether data is a line that may go to Gather, in place of Write.
func (s *Sink) Batches(data []byte) bool {
	return s.pace > 1 && len(data) > 0 && len(data) <= pipeAtom && data[len(data)-1] == '\n'
}

// Gather adds a line to the batch, and reports whether that is now full. Deliver must come before any Write.
// After an error from either, the batch is empty.
func (s *Sink) Gather(line []byte) (full bool, err error) {
	if err := s.batch.add(line); err != nil {
		s.dropBatch()
		return false, err
	}
	return len(s.batch.ends) >= s.pace, nil
}

// Deliver is Write for the batch. As the reader takes whole lines, it tells taken how many more.
func (s *Sink) Deliver(taken func(lines int)) error {
	b := s.batch
	told := 0
	err := s.handOver(b.size(), s.fillFromBatch, func(bytes int) {
		if lines := b.linesIn(bytes); lines > told {
			taken(lines - told)
			told = lines
		}
	})
	b.ends = b.ends[:0]
	if err != nil {
		s.dropBatch()
	}
	return err
}

// dropBatch discards what is gathered, and has lines go singly from now on.
func (s *Sink) dropBatch() {
	s.batch.lines.close()
	s.batch.newline.close()
	s.batch = nil
	s.pace = 1
}

func (s *Sink) fillFromBatch() (written int, err error) {
	for written < s.batch.size() && err == nil {
		var n int64
		n, err = unix.Splice(s.batch.lines.read, nil, s.fd, nil, s.batch.size()-written, unix.SPLICE_F_NONBLOCK)
		written += max(int(n), 0)
		if errors.Is(err, unix.EAGAIN) { // another writer has filled it
			err = s.await(pipeHasRoom, func(int) {})
		}
	}
	return written, err
}

// adjustPace sets the size of the next batch, by how long the reader took over the last.
func (s *Sink) adjustPace(took time.Duration) {
	s.handovers++
	if s.handovers == batchAfter && !s.isSocket {
		if b, err := newBatch(s.fd); err == nil { // or else lines go singly
			s.batch = b
		}
	}
	if s.batch == nil || took > swift {
		s.pace = 1
		return
	}
	s.pace = min(2*s.pace, s.batch.most)
}

// batchAfter is how many messages go singly at first, so that a short get makes no pipes and enlarges none.
const batchAfter = 16
