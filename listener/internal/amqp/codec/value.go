package codec

import (
	"fmt"
	"iter"
	"math"
)

// A Value is the encoding of one that [Split] has checked, or of a part of that. Nil stands for null.
type Value []byte

// cut is Split for what has been checked.
func cut(data []byte) (v Value, rest []byte) {
	end := 0
	for left := 1; left > 0; {
		code := Code(data[end])
		end++
		if code == Described {
			left++
			continue
		}
		_, length, _ := bounds(code, data[end:])
		end += length
		left--
	}
	return data[:end:end], data[end:]
}

// Code returns the one that v begins with.
func (v Value) Code() Code {
	if len(v) == 0 {
		return Null
	}
	return Code(v[0])
}

// Kind returns v's.
func (v Value) Kind() Kind { return v.Code().Kind() }

// Payload returns what follows v's code and size. A described value has none.
func (v Value) Payload() []byte {
	if len(v) == 0 || v.Code() == Described {
		return nil
	}
	return v[1+v.Code().sizeWidth():]
}

// Uint reads an unsigned number, or the bits of any other of up to eight bytes.
func (v Value) Uint() uint64 { return number(v.Payload()) }

// Int reads a signed number.
func (v Value) Int() int64 {
	unused := 64 - 8*min(v.Code().Width(), 8)
	return int64(v.Uint()<<unused) >> unused
}

// Integer reads a number of either sign.
func (v Value) Integer() (n int64, ok bool) {
	if v.Kind() == UnsignedKind {
		return int64(v.Uint()), v.Uint() <= math.MaxInt64
	}
	return v.Int(), v.Kind() == SignedKind
}

// Bool reads a boolean.
func (v Value) Bool() bool { return v.Code() == True || v.Code() == Boolean && v.Uint() != 0 }

// IsText reports whether v is a string or a symbol. Clients mistake one for the other, so both always serve.
func (v Value) IsText() bool { return v.Kind() == StringKind || v.Kind() == SymbolKind }

// Is reports whether v is some text.
func (v Value) Is(text string) bool { return v.IsText() && string(v.Payload()) == text }

// Has reports whether v is a symbol, or an array or a list that has it.
func (v Value) Has(symbol string) bool {
	if v.Kind() != ArrayKind {
		for rest := v.elements(); len(rest) > 0; {
			var element Value
			element, rest = cut(rest)
			if element.Is(symbol) {
				return true
			}
		}
		return v.Is(symbol)
	}
	rest := v.elements()
	if len(rest) == 0 || !Value(rest).IsText() {
		return false
	}
	code := Code(rest[0])
	for rest = rest[1:]; len(rest) > 0; {
		start, end, _ := bounds(code, rest)
		if string(rest[start:end]) == symbol {
			return true
		}
		rest = rest[end:]
	}
	return false
}

// Described returns a described value's two parts. Any other is Unknown.
func (v Value) Described() (Descriptor, Value) {
	if v.Code() != Described {
		return Unknown, v
	}
	descriptor, described := cut(v[1:])
	return descriptorOf(descriptor), described
}

// elements returns those of a list, a map or an array, end to end.
func (v Value) elements() []byte {
	if v.Code() < List8 {
		return nil
	}
	return v.Payload()[v.Code().sizeWidth():]
}

// Pairs yields a map's keys and values. Anything else has none.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if v.Kind() != MapKind {
			return
		}
		for rest := v.elements(); len(rest) > 0; {
			var key, value Value
			key, rest = cut(rest)
			value, rest = cut(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

// Lookup returns what a map has under some text, or nil.
func (v Value) Lookup(name string) Value {
	for key, value := range v.Pairs() {
		if key.Is(name) {
			return value
		}
	}
	return nil
}

// Fields reads those of a described list in turn. Any that it lacks are null.
type Fields struct {
	Of Descriptor
	// Err is the first mistake.
	Err error

	rest []byte
	read int
}

// Fields begins on v, which may be null.
func (v Value) Fields() Fields {
	descriptor, list := v.Described()
	if list.Kind() == ListKind || list.Kind() == NullKind {
		return Fields{Of: descriptor, rest: list.elements()}
	}
	return Fields{Of: descriptor, Err: fmt.Errorf("%s is not a list", descriptor)}
}

// More reports whether any fields are left.
func (f *Fields) More() bool { return len(f.rest) > 0 }

// Next returns the next field, whatever its kind, or nil if it is null.
func (f *Fields) Next() (v Value) {
	f.read++
	if f.More() {
		v, f.rest = cut(f.rest)
	}
	if v.Code() == Null {
		return nil
	}
	return v
}

// Skip passes over some fields.
func (f *Fields) Skip(count int) {
	for range count {
		f.Next()
	}
}

// Require makes it a mistake for the next field to be null.
func (f *Fields) Require() *Fields {
	if f.Err == nil && Value(f.rest).Code() == Null {
		f.Err = fmt.Errorf("%s lacks its field %d", f.Of, f.read+1)
	}
	return f
}

// As is Next for a field of some kind.
func (f *Fields) As(kind Kind) Value {
	v := f.Next()
	return f.unless(v != nil && v.Kind() != kind, v)
}

func (f *Fields) unless(wrong bool, v Value) Value {
	if !wrong {
		return v
	}
	if f.Err == nil {
		f.Err = fmt.Errorf("field %d of %s has the wrong type", f.read, f.Of)
	}
	return nil
}

// Bool reads a field that is false if it is null.
func (f *Fields) Bool() bool { return f.As(BoolKind).Bool() }

// Optional reads an unsigned number of up to 32 bits, and reports whether it is there.
func (f *Fields) Optional() (n uint32, given bool) {
	v := f.As(UnsignedKind)
	v = f.unless(v.Uint() > math.MaxUint32, v)
	return uint32(v.Uint()), v != nil
}

// Uint is Optional for a field that has a default.
func (f *Fields) Uint(otherwise uint32) uint32 {
	n, given := f.Optional()
	if !given {
		return otherwise
	}
	return n
}

// Text reads a string or a symbol.
func (f *Fields) Text() []byte {
	v := f.Next()
	return f.unless(v != nil && !v.IsText(), v).Payload()
}
