package codec

import (
	"encoding/binary"
	"math"
)

// An Encoder appends values to Bytes. Its zero value is ready.
type Encoder struct {
	Bytes []byte
	open  []compound
}

// A compound is a list or a map that has been begun.
type compound struct {
	start, count int
	shrinks      bool
}

// Reset empties e, and keeps its memory.
func (e *Encoder) Reset() {
	e.Bytes = e.Bytes[:0]
	e.open = e.open[:0]
}

func (e *Encoder) count() {
	if len(e.open) > 0 {
		e.open[len(e.open)-1].count++
	}
}

// Value adds one that is encoded already.
func (e *Encoder) Value(v Value) {
	if v == nil {
		e.Null()
		return
	}
	e.count()
	e.Bytes = append(e.Bytes, v...)
}

// Null adds that.
func (e *Encoder) Null() { e.Number(Null, 0) }

// Nulls adds several.
func (e *Encoder) Nulls(count int) {
	for range count {
		e.Null()
	}
}

// Bool adds a boolean.
func (e *Encoder) Bool(b bool) {
	if b {
		e.Number(True, 0)
	} else {
		e.Number(False, 0)
	}
}

// Uint adds one of 32 bits.
func (e *Encoder) Uint(n uint32) {
	switch {
	case n == 0:
		e.Number(Uint0, 0)
	case n <= math.MaxUint8:
		e.Number(SmallUint, uint64(n))
	default:
		e.Number(Uint, uint64(n))
	}
}

// Number adds as many of the low bits as a code has room for.
func (e *Encoder) Number(code Code, bits uint64) {
	e.count()
	e.Bytes = appendNumber(append(e.Bytes, byte(code)), code.Width(), bits)
}

func appendNumber(dst []byte, width int, bits uint64) []byte {
	for shift := 8 * (width - 1); shift >= 0; shift -= 8 {
		dst = append(dst, byte(bits>>shift))
	}
	return dst
}

// Start begins a value of a code and a length. The caller appends its payload to Bytes.
// A code of eight bits becomes the one of 32 if it must.
func (e *Encoder) Start(code Code, length int) {
	if code.sizeWidth() == 1 && length > math.MaxUint8 {
		code += Binary32 - Binary8
	}
	e.count()
	e.Bytes = appendNumber(append(e.Bytes, byte(code)), code.sizeWidth(), uint64(length))
}

// Text adds a string, a symbol or binary.
func (e *Encoder) Text(code Code, payload string) {
	e.Start(code, len(payload))
	e.Bytes = append(e.Bytes, payload...)
}

// Payload is Text for bytes, and for any code whose width they have.
func (e *Encoder) Payload(code Code, payload []byte) {
	e.Start(code, len(payload))
	e.Bytes = append(e.Bytes, payload...)
}

// String adds one.
func (e *Encoder) String(text string) { e.Text(String8, text) }

// Symbol adds one.
func (e *Encoder) Symbol(text string) { e.Text(Symbol8, text) }

// Symbols adds an array of a few short ones.
func (e *Encoder) Symbols(symbols ...string) {
	payload := []byte{byte(len(symbols)), byte(Symbol8)}
	for _, symbol := range symbols {
		payload = append(append(payload, byte(len(symbol))), symbol...)
	}
	e.Payload(Array8, payload)
}

// Describe says what the next value is. The descriptor is one of the standard's, which fit in a byte.
func (e *Encoder) Describe(d Descriptor) {
	e.Bytes = append(e.Bytes, byte(Described), byte(SmallUlong), byte(d))
}

// List begins a described list, which End ends.
func (e *Encoder) List(d Descriptor) {
	e.Describe(d)
	e.Compound(List8)
}

// Compound begins a list or a map, which End ends. A code of eight bits becomes the one of 32 if it must.
func (e *Encoder) Compound(code Code) {
	e.count()
	e.open = append(e.open, compound{start: len(e.Bytes), shrinks: code.sizeWidth() == 1})
	e.Bytes = append(e.Bytes, byte(code|(List32-List8)), 0, 0, 0, 0, 0, 0, 0, 0)
}

// End ends the list or the map that was begun last.
func (e *Encoder) End() {
	const short, long = 3, 9 // a code, a size and a count
	c := e.open[len(e.open)-1]
	e.open = e.open[:len(e.open)-1]
	v := e.Bytes[c.start:]
	elements := v[long:]
	if !c.shrinks || len(elements) >= math.MaxUint8 {
		binary.BigEndian.PutUint32(v[1:], uint32(len(elements)+4))
		binary.BigEndian.PutUint32(v[5:], uint32(c.count))
		return
	}
	v[0] -= byte(List32 - List8)
	v[1] = byte(len(elements) + 1)
	v[2] = byte(c.count)
	copy(v[short:], elements)
	e.Bytes = e.Bytes[:len(e.Bytes)-(long-short)]
}
