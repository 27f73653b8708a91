package codec_test

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
	. "github.com/bargemq/barge/listener/internal/amqp/codec/codectest" //nolint:revive // frames read better bare
)

func unhex(t testing.TB, digits string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	require.NoError(t, err)
	return data
}

var wellFormed = map[string]string{
	"40":                           "-",
	"56 01":                        "true",
	"43":                           "0",
	"80 0000000100000000":          "4294967296",
	"51 ff":                        "-1",
	"71 fffffffe":                  "-2",
	"b1 00000002 6869":             "hi",
	"45":                           "[]",
	"d0 00000007 00000002 41 5207": "[true 7]",
	"c1 06 02 a3016b 5405":         "{k: 5}",
	"00 53 24 45":                  "accepted[]",
	"e0 04 02 50 0102":             "<02500102>",
	"00 a30e 616d71703a6f70656e3a6c697374 45": "open[]",
}

func TestValuesReadAsTheStandardWritesThem(t *testing.T) {
	for digits, shown := range wellFormed {
		v, rest, err := codec.Split(append(unhex(t, digits), 0x40))
		require.NoError(t, err, digits)
		require.Equal(t, shown, Show(v))
		require.Equal(t, []byte{0x40}, rest)
	}
}

func TestWhatIsMalformedIsRefusedWhateverItClaims(t *testing.T) {
	nested := Null
	for range codec.MaxDepth + 1 {
		nested = Compound(codec.List32, nested)
	}
	for digits, reason := range map[string]string{
		"":                             "cut short",
		"b0 ffffffff 00":               "cut short",
		"d0 00000004 ffffffff":         "as many values",
		"f0 00000005 ffffffff 40":      "as many values",
		"c0 03 01 40 40":               "as many values",
		"c1 02 01 40":                  "as many values",
		"c0 02 02 40":                  "cut short",
		"c0 00":                        "cut short",
		"5f 00":                        "not the code of a type",
		"e0 02 01 01":                  "not the code of a type",
		strings.Repeat("00", 100_000):  "nested over 32 deep",
		strings.Repeat("0040", 10_000): "nested over 32 deep",
		hex.EncodeToString(nested):     "nested over 32 deep",
	} {
		_, _, err := codec.Split(unhex(t, digits))
		require.ErrorContains(t, err, reason, "%.40s", digits)
	}
}

func TestAListIsAsShortAsItCanBe(t *testing.T) {
	for length, code := range map[int]codec.Code{252: codec.List8, 253: codec.List32, 300: codec.List32} {
		text := strings.Repeat("x", length)
		list := Compound(codec.List8, String(text))
		_, rest, err := codec.Split(list)
		require.NoError(t, err)
		require.Empty(t, rest)
		require.Equal(t, code, list.Code())
		require.Equal(t, "["+text+"]", Show(list))
	}
}

func TestASymbolIsFoundAloneOrAmongOthers(t *testing.T) {
	for _, v := range []codec.Value{Symbol("b"), Symbols("a", "b"), Compound(codec.List8, Null, String("b"))} {
		require.True(t, v.Has("b"))
		require.False(t, v.Has("c"))
	}
}

func TestAFieldOfTheWrongTypeIsNamed(t *testing.T) {
	f := List(codec.Begin, Null, String("1")).Fields()
	require.Equal(t, uint32(7), f.Uint(7))
	f.Uint(0)
	require.EqualError(t, f.Err, "field 2 of amqp:begin:list has the wrong type")

	f = List(codec.Begin).Fields()
	f.Require().Uint(0)
	require.EqualError(t, f.Err, "amqp:begin:list lacks its field 1")
}

func FuzzWhateverIsSplitCanBeRead(f *testing.F) {
	for digits := range wellFormed {
		f.Add(unhex(f, digits))
	}
	f.Add([]byte(List(codec.Source, Symbols("a", "b"), Map(Symbol("k"), List(codec.Accepted)))))
	f.Fuzz(func(t *testing.T, data []byte) {
		outline, badOutline := codec.OutlineOf(data)
		v, rest, err := codec.Split(data)
		if err != nil {
			return
		}
		require.True(t, bytes.Equal(data, append(v, rest...)))
		require.NotPanics(t, func() { Show(v) })
		require.NotPanics(t, func() { v.Has("a") })
		if v.Code() == codec.Described {
			require.NoError(t, badOutline)
			require.Len(t, v, outline.End)
		}
		list := Compound(codec.List8, v, True).Fields()
		list.Skip(1)
		require.True(t, list.Bool(), "its end was found in another place")
	})
}
