package journal

import "encoding/binary"

// A decoder reads one block. After any fault it has nothing left.
type decoder struct {
	rest   []byte
	failed bool
	last   [kinds]Event
}

// decode passes each event to yield, which must not keep it, and reports whether that wanted them all.
func decode(block []byte, yield func(*Event) bool) bool {
	d := decoder{rest: block}
	for len(d.rest) > 0 {
		if e := d.event(); !d.failed && !yield(e) {
			return false
		}
	}
	return true
}

func (d *decoder) event() *Event {
	head := d.take(2)
	if d.failed || Kind(head[0]) >= kinds {
		d.fail()
		return nil
	}
	e, mask := &d.last[head[0]], head[1]
	e.Kind = Kind(head[0])
	e.Seq += uint64(d.signed())
	if mask&changedAt != 0 {
		e.At += d.signed()
	}
	d.text(mask&changedWho, &e.Who)
	if mask&changedNumber != 0 {
		e.Number = d.unsigned()
	}
	if e.Kind != Arrived && e.Kind != Skipped {
		return e
	}
	d.text(mask&changedQueue, &e.Queue)
	d.text(mask&changedDestination, &e.Destination)
	d.text(mask&changedCorrelID, &e.CorrelID)
	d.text(mask&changedText, &e.Text)
	if e.Kind == Skipped {
		return e
	}
	same := min(d.unsigned(), uint64(len(e.ID)))
	copy(e.ID[same:], d.take(uint64(len(e.ID))-same))
	return e
}

func (d *decoder) fail() {
	d.rest = nil
	d.failed = true
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) unsigned() uint64 {
	x, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return x
}

func (d *decoder) signed() int64 {
	x := d.unsigned()
	return int64(x>>1) ^ -int64(x&1)
}

func (d *decoder) text(changed byte, text *string) {
	if changed != 0 {
		*text = string(d.take(d.unsigned()))
	}
}
