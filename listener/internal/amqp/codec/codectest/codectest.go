// Package codectest builds AMQP values for tests, and shows them as text.
package codectest

import (
	"fmt"
	"strings"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// Values with no payload.
var (
	Null  = codec.Value{byte(codec.Null)}
	True  = codec.Value{byte(codec.True)}
	False = codec.Value{byte(codec.False)}
)

func build(write func(*codec.Encoder)) codec.Value {
	var e codec.Encoder
	write(&e)
	return e.Bytes
}

// Bool returns one.
func Bool(b bool) codec.Value { return build(func(e *codec.Encoder) { e.Bool(b) }) }

// Uint returns one.
func Uint(n uint32) codec.Value { return build(func(e *codec.Encoder) { e.Uint(n) }) }

// Number returns one of any code.
func Number(code codec.Code, bits uint64) codec.Value {
	return build(func(e *codec.Encoder) { e.Number(code, bits) })
}

// Text returns a value of any code that has a payload.
func Text(code codec.Code, text string) codec.Value {
	return build(func(e *codec.Encoder) { e.Text(code, text) })
}

// String returns one.
func String(text string) codec.Value { return Text(codec.String8, text) }

// Symbol returns one.
func Symbol(text string) codec.Value { return Text(codec.Symbol8, text) }

// Binary returns one.
func Binary(text string) codec.Value { return Text(codec.Binary8, text) }

// Symbols returns an array.
func Symbols(all ...string) codec.Value { return build(func(e *codec.Encoder) { e.Symbols(all...) }) }

// Compound returns a list or a map.
func Compound(code codec.Code, elements ...codec.Value) codec.Value {
	return build(func(e *codec.Encoder) {
		e.Compound(code)
		for _, v := range elements {
			e.Value(v)
		}
		e.End()
	})
}

// Map takes keys and values in turn.
func Map(elements ...codec.Value) codec.Value { return Compound(codec.Map8, elements...) }

// Describe returns a described value.
func Describe(d codec.Descriptor, v codec.Value) codec.Value {
	return append(append(codec.Value{byte(codec.Described)}, Number(codec.Ulong, uint64(d))...), v...)
}

// List returns a described list.
func List(d codec.Descriptor, fields ...codec.Value) codec.Value {
	return Describe(d, Compound(codec.List8, fields...))
}

// Show returns a value as text, such as accepted[] or {key: 5}.
func Show(v codec.Value) string {
	descriptor, described := v.Described()
	switch {
	case v.Code() == codec.Described:
		name := strings.Split(descriptor.String()+":", ":")[1]
		return name + Show(described)
	case v.IsText():
		return string(v.Payload())
	}
	var parts []string
	switch v.Kind() {
	case codec.ListKind:
		for fields := v.Fields(); fields.More(); {
			parts = append(parts, Show(fields.Next()))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case codec.MapKind:
		for key, value := range v.Pairs() {
			parts = append(parts, Show(key)+": "+Show(value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case codec.NullKind:
		return "-"
	case codec.BoolKind:
		return fmt.Sprint(v.Bool())
	case codec.UnsignedKind:
		return fmt.Sprint(v.Uint())
	case codec.SignedKind:
		return fmt.Sprint(v.Int())
	}
	return fmt.Sprintf("<%x>", v.Payload())
}
