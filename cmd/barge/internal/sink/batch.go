package sink

import (
	"cmp"
	"errors"
	"io"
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
	// maxBatch is modest, since all of a user's pipes share one limit of pages.
	maxBatch = 40
	// slotsPerLine is the most of a pipe's buffers that a line takes. Each counts as a page.
	slotsPerLine = 3
	// batchAfter is how many messages in a row a reader must take swiftly, before any pipe is made or enlarged.
	batchAfter = 16
	// swift is the time in which a reader must take a batch, for the next to be larger.
	swift = 2 * time.Millisecond
)

// A batch is laid out in a pipe of its own, from which it moves in one call.
type batch struct {
	text []byte // without the newlines
	ends []int  // of each line, in bytes from the start as the reader counts them
	most int

	texts   pipe // takes text in one write, so that lines share pages
	newline pipe // holds one packet. A written one would join the bytes before it, and a tee'd one does not.
	lines   pipe
}

type pipe struct{ read, write int }

func (p *pipe) open(flags int) error {
	fds := []int{-1, -1}
	err := unix.Pipe2(fds, flags|unix.O_NONBLOCK|unix.O_CLOEXEC)
	*p = pipe{fds[0], fds[1]}
	return err
}

// newBatch returns one that fits the pipe out.
func newBatch(out int) (*batch, error) {
	b := new(batch)
	err := errors.Join(b.texts.open(0), b.newline.open(unix.O_DIRECT), b.lines.open(0))
	if err == nil {
		_, err = unix.Write(b.newline.write, []byte{'\n'})
	}
	if err != nil {
		b.close()
		return nil, err
	}
	b.most = min(enlarge(b.texts.write, 1), enlarge(b.lines.write, slotsPerLine), enlarge(out, slotsPerLine), maxBatch)
	return b, nil
}

func (b *batch) close() {
	for _, p := range []pipe{b.texts, b.newline, b.lines} {
		_ = unix.Close(p.read)
		_ = unix.Close(p.write)
	}
}

// enlarge returns how many lines a pipe holds, once it is as near to holding maxBatch as its user's limits allow.
func enlarge(fd, slots int) int {
	perLine := slots * os.Getpagesize()
	size, _ := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
	if size < maxBatch*perLine {
		enlarged, _ := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, maxBatch*perLine)
		size = max(size, enlarged)
	}
	return size / perLine
}

func (b *batch) size() int { return len(b.text) + len(b.ends) }

// layOut never finds a pipe full, since the batch has no more lines than its most.
func (b *batch) layOut() error {
	if n, err := unix.Write(b.texts.write, b.text); n < len(b.text) {
		return os.NewSyscallError("write", cmp.Or(err, io.ErrShortWrite))
	}
	start := 0
	for _, end := range b.ends {
		length := end - start - 1
		if n, err := unix.Splice(b.texts.read, nil, b.lines.write, nil, length, 0); int(n) < length {
			return os.NewSyscallError("splice", cmp.Or(err, io.ErrShortWrite))
		}
		if _, err := unix.Tee(b.newline.read, b.lines.write, 1, 0); err != nil {
			return os.NewSyscallError("tee", err)
		}
		start = end
	}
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
func (s *Sink) Gather(line []byte) (full bool) {
	b := s.batch
	b.text = append(b.text, line[:len(line)-1]...)
	b.ends = append(b.ends, b.size()+1)
	return len(b.ends) >= s.pace
}

// Deliver is Write for the batch. As the reader takes whole lines, it tells taken how many more.
// After an error the rest are discarded.
func (s *Sink) Deliver(taken func(lines int)) error {
	b := s.batch
	told := 0
	err := b.layOut()
	if err == nil {
		err = s.handOver(b.size(), s.fillFromBatch, func(bytes int) {
			if lines := b.linesIn(bytes); lines > told {
				taken(lines - told)
				told = lines
			}
		})
	}
	b.text = b.text[:0]
	b.ends = b.ends[:0]
	if err != nil {
		b.close()
		s.batch = nil
		s.pace = 1
	}
	return err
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
	if took > swift {
		s.pace = 1
		s.swiftRun = 0
		return
	}
	s.swiftRun++
	switch {
	case s.batch != nil:
		s.pace = min(2*s.pace, s.batch.most)
	case s.swiftRun == batchAfter && !s.isSocket:
		s.batch, _ = newBatch(s.fd) // without one, lines go singly
	}
}
