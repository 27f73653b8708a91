package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/sysv"
)

// A witness is shared memory that outlives qmgr, and says how far each crossing
// between the kernel and the log had got.
//
// The forwarder has the kernel copy a message straight into a slot. Taking it from
// the queue and having it in the witness are thus one step, which no signal can
// split, provided that the copy cannot fault: hence tmpfs, touched and locked.
// The length that msgrcv returns would die with the process, so it is written first.
//
// The file is a header page and then the slots, each padded to eight bytes:
//
//	room u32 | length u32 | type i64, 0 until the kernel fills it | data
type witness struct {
	file   *os.File
	header *witnessHeader
	page   []byte
	slots  []byte
	used   int // bytes of slots
	last   int // where the last slot starts
	isNew  bool
}

type witnessHeader struct {
	version atomic.Uint64
	// first is the number of the first slot, and count how many are in use.
	first, count checked
	// fed is the seq of the last persistent message that was sent to the kernel.
	// sending, if above it, is that of one that may have been.
	fed, sending checked
}

func (h *witnessHeader) sound() bool {
	return h.first.sound() && h.count.sound() && h.fed.sound() && h.sending.sound()
}

// A checked is a number of 56 bits, and a byte that makes all eight XOR to zero. They
// are stored in one step, so a kill cannot part them, and damage to any one byte shows.
type checked struct{ word atomic.Uint64 }

func xorOfBytes(x uint64) uint64 {
	x ^= x >> 32
	x ^= x >> 16
	return (x ^ x>>8) & 0xff
}

func (c *checked) Store(n uint64) { c.word.Store(n<<8 | xorOfBytes(n<<8)) }
func (c *checked) Load() uint64   { return c.word.Load() >> 8 }
func (c *checked) sound() bool    { return xorOfBytes(c.word.Load()) == 0 }

const (
	witnessVersion = 1
	headerSpace    = 64 << 10 // a whole page on any machine; only the first is touched
	slotHeaderSize = 8
	slotSpace      = 256 << 10
)

func openWitness(path string) (_ *witness, err error) {
	w := new(witness)
	if w.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			w.close()
			err = fmt.Errorf("witness %s: %w", path, err)
		}
	}()
	info, err := w.file.Stat()
	if err != nil {
		return nil, err
	}
	if w.page, err = w.mapping(0, os.Getpagesize()); err != nil {
		return nil, err
	}
	w.header = (*witnessHeader)(unsafe.Pointer(&w.page[0]))
	if w.isNew = w.header.version.CompareAndSwap(0, witnessVersion); w.header.version.Load() != witnessVersion {
		return nil, errors.New("it is damaged, or a newer Barge wrote it: run that one, or stop the manager and remove the file")
	}
	if info.Size() > headerSpace {
		w.slots, err = w.mapping(headerSpace, int(info.Size()-headerSpace))
	}
	if err == nil && (!w.header.sound() || !w.slotsFit()) {
		err = errors.New("it is damaged, and messages that were being forwarded may be lost: stop the manager and remove the file")
	}
	return w, err
}

// slotsFit reports whether the slots in use lie within the file.
func (w *witness) slotsFit() bool {
	rest := w.slots
	for range w.header.count.Load() {
		if len(rest) < slotHeaderSize {
			return false
		}
		room, length := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:])
		if length > room || slotSize(int(room)) > len(rest) {
			return false
		}
		rest = rest[slotSize(int(room)):]
	}
	return true
}

func (w *witness) mapping(offset int64, size int) ([]byte, error) {
	fd := int(w.file.Fd())
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fallocate(fd, 0, offset, int64(size))
	}
	if err != nil {
		return nil, os.NewSyscallError("fallocate", err)
	}
	memory, err := unix.Mmap(fd, offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	_ = unix.Mlock(memory) // past RLIMIT_MEMLOCK, prepare's own writes must do
	return memory, nil
}

func (w *witness) close() {
	_, _, _ = unix.Munmap(w.page), unix.Munmap(w.slots), w.file.Close()
}

func slotSize(length int) int { return slotHeaderSize + sysv.TypeSize + (length+7)&^7 }

// reset empties the slots, and gives the next one a number.
func (w *witness) reset(first uint64) {
	w.header.count.Store(0)
	w.header.first.Store(first)
	w.used = 0
}

// fits reports whether there is room for one more slot.
func (w *witness) fits(length int) bool { return w.used+slotSize(length) <= len(w.slots) }

// grow makes room for at least one slot. The slots are empty.
func (w *witness) grow(length int) error {
	if w.fits(length) {
		return nil
	}
	slots, err := w.mapping(headerSpace, max(slotSpace, slotSize(length)))
	if err == nil {
		_ = unix.Munmap(w.slots)
		w.slots = slots
	}
	return err
}

// prepare adds a slot for a message of a length, and returns where the kernel is
// to put it. Clearing it also brings in its pages.
func (w *witness) prepare(length int) sysv.Message {
	slot := w.slots[w.used:][:slotSize(length)]
	clear(slot)
	binary.NativeEndian.PutUint32(slot, uint32(length))
	binary.NativeEndian.PutUint32(slot[4:], uint32(length))
	w.last, w.used = w.used, w.used+len(slot)
	w.header.count.Store(w.header.count.Load() + 1)
	return slot[slotHeaderSize:][:sysv.TypeSize+length]
}

// shorten corrects the last slot, if another reader took the message it was for.
func (w *witness) shorten(length int) {
	binary.NativeEndian.PutUint32(w.slots[w.last+4:], uint32(length))
}

// messages returns the first slot's number and what is in each, nil for none.
func (w *witness) messages() (first uint64, messages []sysv.Message) {
	rest := w.slots
	for range w.header.count.Load() {
		room, length := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:])
		m := sysv.Message(rest[slotHeaderSize:][:sysv.TypeSize+length])
		if m.Type() == 0 {
			m = nil
		}
		messages, rest = append(messages, m), rest[slotSize(int(room)):]
	}
	return w.header.first.Load(), messages
}
