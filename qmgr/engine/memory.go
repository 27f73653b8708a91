package engine

const (
	// maxMemory bounds the non-persistent messages of all queues together.
	maxMemory = 256 << 20
	// slotOverhead stands for a message's entry and its slot.
	slotOverhead = 64
	// maxSpare bounds the buffers that vacant slots keep, so that a steady flow makes no garbage.
	maxSpare = 512 << 10
)

// memory holds the non-persistent messages.
type memory struct {
	slots       [][]byte
	vacant      []int64
	used, spare int
}

func (m *memory) fits(size int) bool { return m.used+size+slotOverhead <= maxMemory }

func (m *memory) store(encoded []byte) (slot int64) {
	if last := len(m.vacant) - 1; last >= 0 {
		slot, m.vacant = m.vacant[last], m.vacant[:last]
	} else {
		slot, m.slots = int64(len(m.slots)), append(m.slots, nil)
	}
	buffer := m.slots[slot]
	if m.spare -= cap(buffer); cap(buffer) < len(encoded) || cap(buffer) > len(encoded)+len(encoded)/4 {
		buffer = nil
	}
	m.slots[slot] = append(buffer[:0], encoded...)
	m.used += len(encoded) + slotOverhead
	return slot
}

func (m *memory) free(slot int64) {
	buffer := m.slots[slot]
	m.used -= len(buffer) + slotOverhead
	if m.spare+cap(buffer) <= maxSpare {
		m.spare += cap(buffer)
	} else {
		m.slots[slot] = nil
	}
	m.vacant = append(m.vacant, slot)
	if m.used == 0 && len(m.slots) > maxSpare/slotOverhead { // a backlog has drained
		*m = memory{}
	}
}
