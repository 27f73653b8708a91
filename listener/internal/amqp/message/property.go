package message

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// verbatim stands, in a form, for the code of a value that has no text. It is kept as its whole encoding.
const verbatim = codec.Described

// Java's NaNs, which are most others' too.
const (
	floatNaN  = 0x7fc00000
	doubleNaN = 0x7ff8000000000000
)

// integerTypes has, for each code, the narrowest type that holds all its values.
var integerTypes = map[codec.Code]wire.ValueType{
	codec.Byte: wire.Int8Value, codec.Ubyte: wire.Int16Value, codec.Short: wire.Int16Value,
	codec.Ushort: wire.Int32Value, codec.SmallInt: wire.Int32Value, codec.Int: wire.Int32Value,
}

// propertyOf returns v as Barge keeps it, and the code with which encodeProperty gives the same bytes again.
func propertyOf(v codec.Value) (text string, t wire.ValueType, code codec.Code) {
	code = v.Code()
	n, isInteger := v.Integer()
	switch {
	case v.IsText():
		return string(v.Payload()), wire.TextValue, code
	case isInteger:
		t, narrow := integerTypes[code]
		if !narrow {
			t = wire.Int64Value
		}
		return strconv.FormatInt(n, 10), t, code
	case v.Kind() == codec.UnsignedKind:
		return strconv.FormatUint(v.Uint(), 10), wire.TextValue, code
	case v.Kind() == codec.BoolKind && v.Uint() <= 1:
		return strconv.FormatBool(v.Bool()), wire.BoolValue, code
	case v.Kind() == codec.BinaryKind:
		return hex.EncodeToString(v.Payload()), wire.BytesValue, code
	case code == codec.Null:
		return "", wire.NullValue, code
	case code == codec.UUID:
		return uuidText(v.Payload()), wire.TextValue, code
	case code == codec.Char && utf8.ValidRune(rune(v.Uint())):
		return string(rune(v.Uint())), wire.TextValue, code
	case code == codec.Float && (v.Uint() == floatNaN || !math.IsNaN(float32In(v))):
		return strconv.FormatFloat(float32In(v), 'g', -1, 32), wire.Float32Value, code
	case code == codec.Double && (v.Uint() == doubleNaN || !math.IsNaN(math.Float64frombits(v.Uint()))):
		return strconv.FormatFloat(math.Float64frombits(v.Uint()), 'g', -1, 64), wire.Float64Value, code
	}
	return hex.EncodeToString(v), wire.BytesValue, verbatim
}

func float32In(v codec.Value) float64 { return float64(math.Float32frombits(uint32(v.Uint()))) }

func uuidText(id []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// codeFor chooses one for a property that has come from another protocol.
func codeFor(t wire.ValueType, text string) codec.Code {
	_, err := t.Canonical(text)
	if err != nil {
		t = wire.TextValue
	}
	return [...]codec.Code{
		wire.TextValue: codec.String8, wire.BytesValue: codec.Binary8, wire.NullValue: codec.Null,
		wire.BoolValue: codec.True,
		wire.Int8Value: codec.Byte, wire.Int16Value: codec.Short, wire.Int32Value: codec.Int,
		wire.Int64Value: codec.Long, wire.Float32Value: codec.Float, wire.Float64Value: codec.Double,
	}[t]
}

// encodeProperty undoes propertyOf. Text that the code cannot stand for goes as a string.
func encodeProperty(e *codec.Encoder, code codec.Code, text string) {
	var err error
	kind := code.Kind()
	switch {
	case kind == codec.StringKind || kind == codec.SymbolKind:
		e.Text(code, text)
	case kind == codec.NullKind:
		e.Null()
	case kind == codec.BoolKind && code != codec.Boolean:
		e.Bool(strings.EqualFold(text, "true"))
	case kind == codec.BinaryKind || code == codec.UUID || code == verbatim:
		err = encodeHex(e, code, strings.ReplaceAll(text, "-", ""))
	default:
		var bits uint64
		bits, err = bitsOf(code, text)
		if err == nil {
			e.Number(code, bits)
		}
	}
	if err != nil {
		e.String(text)
	}
}

func encodeHex(e *codec.Encoder, code codec.Code, digits string) error {
	data, err := hex.DecodeString(digits)
	switch {
	case err != nil:
	case code == verbatim:
		data, _, err = codec.Split(data)
		if err == nil {
			e.Value(data)
		}
	case code == codec.UUID && len(data) != code.Width():
		return strconv.ErrRange
	default:
		e.Payload(code, data)
	}
	return err
}

func bitsOf(code codec.Code, text string) (uint64, error) {
	switch {
	case code.Kind() == codec.UnsignedKind:
		return strconv.ParseUint(text, 10, 64)
	case code.Kind() == codec.SignedKind:
		n, err := strconv.ParseInt(text, 10, 64)
		return uint64(n), err
	case code == codec.Boolean && text == "true":
		return 1, nil
	case code == codec.Boolean:
		return 0, nil
	case code == codec.Char:
		r, _ := utf8.DecodeRuneInString(text)
		return uint64(r), nil
	case code == codec.Float || code == codec.Double:
		return floatBitsOf(code, text)
	}
	return 0, strconv.ErrSyntax
}

func floatBitsOf(code codec.Code, text string) (uint64, error) {
	x, err := strconv.ParseFloat(text, 8*code.Width())
	switch {
	case code == codec.Float && math.IsNaN(x):
		return floatNaN, err
	case code == codec.Float:
		return uint64(math.Float32bits(float32(x))), err
	case math.IsNaN(x):
		return doubleNaN, err
	}
	return math.Float64bits(x), err
}
