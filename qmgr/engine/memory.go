package engine

import "github.com/bargemq/barge/ipc/wire"

const (
	// maxMemory bounds the non-persistent messages of all queues together.
	maxMemory = 256 << 20
	// Arrivals may take one part in memoryHeadroomShare more: see room.go.
	memoryHeadroomShare = 32
	// slotOverhead stands for a message's entry and its slot.
	slotOverhead = 64
	// maxSpare bounds the buffers that are kept for reuse, so that a steady flow makes no garbage.
	maxSpare = 512 << 10
)

// memory holds the non-persistent messages.
type memory struct {
	slots    [][]byte
	vacant   []int64
	used     int64
	promised int64 // to messages that have been given room
	limit    int64

	spares    [][]byte
	spareSize int
}

func (m *memory) errFull() error {
	return wire.Errorf(wire.NoMemory, "non-persistent messages have filled their %s: take some off their queues, or put persistent ones",
		sizeText(m.limit))
}

func (m *memory) store(encoded []byte) (slot int64) {
	if last := len(m.vacant) - 1; last >= 0 {
		slot, m.vacant = m.vacant[last], m.vacant[:last]
	} else {
		slot, m.slots = int64(len(m.slots)), append(m.slots, nil)
	}
	m.slots[slot] = append(m.bufferFor(len(encoded)), encoded...)
	m.used += int64(len(encoded)) + slotOverhead
	return slot
}

// bufferFor returns the last spare if that is about the right size, and otherwise drops it.
func (m *memory) bufferFor(size int) (buffer []byte) {
	if last := len(m.spares) - 1; last >= 0 {
		buffer, m.spares[last], m.spares = m.spares[last], nil, m.spares[:last]
		m.spareSize -= cap(buffer)
	}
	if cap(buffer) < size || cap(buffer) > size+size/4 {
		return nil
	}
	return buffer[:0]
}

func (m *memory) free(slot int64) {
	buffer := m.slots[slot]
	if m.spareSize+cap(buffer) <= maxSpare {
		m.spares, m.spareSize = append(m.spares, buffer), m.spareSize+cap(buffer)
	}
	m.slots[slot], m.vacant = nil, append(m.vacant, slot)
	if m.used -= int64(len(buffer)) + slotOverhead; m.used == 0 && len(m.slots) > maxSpare/slotOverhead {
		m.slots, m.vacant = nil, nil // a backlog has drained
	}
}
