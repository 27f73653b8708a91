package harness

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// This file is AMQP 1.0's type system, written apart from the listener's so that they share no mistake.
// A value is nil, a bool, a sized number, a string, a []byte, a time.Time, or one of the types below.
// Input that it cannot read is a panic, which fails the test.

// An AMQPSymbol is a name that the protocol or an extension defines.
type AMQPSymbol string

// An AMQPMap has strings or symbols as its keys.
type AMQPMap map[any]any

// An amqpList is a list, or an array that has been read.
type amqpList []any

// An amqpDescribed is a value that a numeric descriptor gives a meaning.
type amqpDescribed struct {
	code  uint64
	value any
}

// composite returns a described list.
func composite(code uint64, fields ...any) amqpDescribed {
	return amqpDescribed{code, amqpList(fields)}
}

// field returns one of a described list's, or the zero value if it is null or left out.
func field[T any](d amqpDescribed, i int) (value T) {
	fields, _ := d.value.(amqpList)
	if i >= len(fields) || fields[i] == nil {
		return value
	}
	return fields[i].(T)
}

// orNull leaves out a field that has its zero value.
func orNull[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

// appendAMQP always uses a type's widest encoding.
func appendAMQP(to []byte, value any) []byte {
	order := binary.BigEndian
	switch v := value.(type) {
	case nil:
		return append(to, 0x40)
	case bool:
		return append(to, map[bool]byte{true: 0x41, false: 0x42}[v])
	case uint8:
		return append(to, 0x50, v)
	case uint32:
		return order.AppendUint32(append(to, 0x70), v)
	case uint64:
		return order.AppendUint64(append(to, 0x80), v)
	case int8:
		return append(to, 0x51, byte(v))
	case int32:
		return order.AppendUint32(append(to, 0x71), uint32(v))
	case int64:
		return order.AppendUint64(append(to, 0x81), uint64(v))
	case float64:
		return order.AppendUint64(append(to, 0x82), math.Float64bits(v))
	case []byte:
		return appendSized(to, 0xb0, v)
	case string:
		return appendSized(to, 0xb1, []byte(v))
	case AMQPSymbol:
		return appendSized(to, 0xb3, []byte(v))
	case amqpList:
		return appendCompound(to, 0xd0, v)
	case AMQPMap:
		var items amqpList
		for key, item := range v {
			items = append(items, key, item)
		}
		return appendCompound(to, 0xd1, items)
	case amqpDescribed:
		return appendAMQP(appendAMQP(append(to, 0), v.code), v.value)
	}
	panic(fmt.Sprintf("the harness cannot write a %T in AMQP", value))
}

func appendSized(to []byte, constructor byte, content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(to, constructor), uint32(len(content))), content...)
}

func appendCompound(to []byte, constructor byte, items amqpList) []byte {
	content := binary.BigEndian.AppendUint32(nil, uint32(len(items)))
	for _, item := range items {
		content = appendAMQP(content, item)
	}
	return appendSized(to, constructor, content)
}

// An amqpReader is the bytes that have yet to be read.
type amqpReader []byte

func (r *amqpReader) take(n int) []byte {
	if n > len(*r) {
		panic("an AMQP value is cut short")
	}
	taken := (*r)[:n]
	*r = (*r)[n:]
	return taken
}

func (r *amqpReader) number(width int) (n uint64) {
	for _, b := range r.take(width) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *amqpReader) value() any {
	constructor := r.take(1)[0]
	if constructor == 0 {
		code := r.value().(uint64)
		return amqpDescribed{code, r.value()}
	}
	return r.valueOf(constructor)
}

// amqpWidths has, by a constructor's first hex digit, the bytes in its value or else in its size.
var amqpWidths = map[byte]int{4: 0, 5: 1, 6: 2, 7: 4, 8: 8, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

func (r *amqpReader) valueOf(constructor byte) any {
	width := amqpWidths[constructor>>4]
	n := r.number(width)
	if constructor < 0xa0 {
		return amqpScalar(constructor, n)
	}
	content := amqpReader(r.take(int(n)))
	switch constructor {
	case 0xa0, 0xb0:
		return []byte(content)
	case 0xa1, 0xb1:
		return string(content)
	case 0xa3, 0xb3:
		return AMQPSymbol(content)
	}
	items := make(amqpList, content.number(width))
	next := content.value
	if constructor >= 0xe0 { // an array's items share one constructor
		shared := content.take(1)[0]
		next = func() any { return content.valueOf(shared) }
	}
	for i := range items {
		items[i] = next()
	}
	if len(content) > 0 {
		panic("an AMQP value has bytes beyond its items")
	}
	if constructor != 0xc1 && constructor != 0xd1 {
		return items
	}
	pairs := AMQPMap{}
	for i := 0; i < len(items); i += 2 {
		pairs[items[i]] = items[i+1]
	}
	return pairs
}

func amqpScalar(constructor byte, n uint64) any {
	switch constructor {
	case 0x40:
		return nil
	case 0x41, 0x42, 0x56:
		return constructor == 0x41 || n == 1
	case 0x45:
		return amqpList{}
	case 0x50:
		return uint8(n)
	case 0x60:
		return uint16(n)
	case 0x43, 0x52, 0x70:
		return uint32(n)
	case 0x44, 0x53, 0x80:
		return n
	case 0x51:
		return int8(n)
	case 0x54:
		return int32(int8(n))
	case 0x71:
		return int32(n)
	case 0x55:
		return int64(int8(n))
	case 0x81:
		return int64(n)
	case 0x82:
		return math.Float64frombits(n)
	case 0x83:
		return time.UnixMilli(int64(n))
	}
	panic(fmt.Sprintf("the harness cannot read AMQP's constructor %#x", constructor))
}
