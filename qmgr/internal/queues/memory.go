package queues

import "github.com/bargemq/barge/ipc/wire"

const (
	// maxMemory bounds the non-persistent messages of all queues together.
	maxMemory = 256 << 20
	// MemoryHeadroomShare says that arrivals may take one part in so many more: see room.go.
	MemoryHeadroomShare = 32
	// slotOverhead stands for a message's entry and its slot.
	slotOverhead = 64
	// maxSpare bounds the buffers that are kept for reuse, so that a steady flow makes no garbage.
	maxSpare = 512 << 10
)

// Memory holds the non-persistent messages.
type Memory struct {
	slots    [][]byte
	vacant   []int64
	Used     int64
	promised int64 // to messages that have been given room
	Limit    int64

	spares    [][]byte
	spareSize int
}

// ErrFull is the refusal of a message that would not fit.
func (m *Memory) ErrFull() error {
	return wire.Errorf(wire.NoMemory, "non-persistent messages have filled their %s: take some off their queues, "+
		"or put persistent ones",
		SizeText(m.Limit))
}

func (m *Memory) store(encoded []byte) (slot int64) {
	if last := len(m.vacant) - 1; last >= 0 {
		slot = m.vacant[last]
		m.vacant = m.vacant[:last]
	} else {
		slot = int64(len(m.slots))
		m.slots = append(m.slots, nil)
	}
	m.slots[slot] = append(m.bufferFor(len(encoded)), encoded...)
	m.Used += int64(len(encoded)) + slotOverhead
	return slot
}

// bufferFor returns the last spare if that is about the right size, and otherwise drops it.
func (m *Memory) bufferFor(size int) (buffer []byte) {
	if last := len(m.spares) - 1; last >= 0 {
		buffer = m.spares[last]
		m.spares[last] = nil
		m.spares = m.spares[:last]
		m.spareSize -= cap(buffer)
	}
	if cap(buffer) < size || cap(buffer) > size+size/4 {
		return nil
	}
	return buffer[:0]
}

func (m *Memory) free(slot int64) {
	buffer := m.slots[slot]
	if m.spareSize+cap(buffer) <= maxSpare {
		m.spares = append(m.spares, buffer)
		m.spareSize += cap(buffer)
	}
	m.slots[slot] = nil
	m.vacant = append(m.vacant, slot)
	m.Used -= int64(len(buffer)) + slotOverhead
	if m.Used == 0 && len(m.slots) > maxSpare/slotOverhead {
		m.slots = nil
		m.vacant = nil // a backlog has drained
	}
}

// Messages returns how many it has.
func (m *Memory) Messages() int { return len(m.slots) - len(m.vacant) }
