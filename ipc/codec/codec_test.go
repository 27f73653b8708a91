package codec_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/codec"
)

// older and newer are two versions of one value.
type older struct{ n int64 }

func (v *older) Fields(c *codec.Codec) { codec.Int(c, &v.n) }

type newer struct {
	older
	flag  bool
	text  string
	array [2]byte
	list  []uint8
}

func (v *newer) Fields(c *codec.Codec) {
	v.older.Fields(c)
	c.Bool(&v.flag)
	c.String(&v.text)
	c.Array(v.array[:])
	codec.List(c, &v.list, 3, codec.Int)
}

type outer struct {
	inner codec.Value
	after string
}

func (v *outer) Fields(c *codec.Codec) {
	c.Nested(v.inner)
	c.String(&v.after)
}

func TestNestedValueGrowsAtItsEnd(t *testing.T) {
	var c codec.Codec
	full := newer{older{math.MinInt64}, true, string(make([]byte, 300)), [2]byte{1, 2}, []uint8{255}}
	encoded := c.Append(nil, &outer{&full, "end"})

	same, old := outer{inner: &newer{}}, outer{inner: &older{}}
	require.NoError(t, c.Decode(encoded, &same))
	require.Equal(t, outer{&full, "end"}, same)
	require.NoError(t, c.Decode(encoded, &old))
	require.Equal(t, outer{&older{math.MinInt64}, "end"}, old)

	require.NoError(t, c.Decode(c.Append(nil, &outer{&older{7}, "end"}), &same))
	require.Equal(t, outer{&newer{older: older{7}, list: []uint8{}}, "end"}, same, "absent fields are zero, even in a reused value")
}

func TestMalformed(t *testing.T) {
	for name, data := range map[string]string{
		"endless number":       "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff",
		"cut number":           "\x80",
		"text beyond the end":  "\x01\x01\x05abc",
		"cut array":            "\x01\x01\x00\x01",
		"list over its limit":  "\x01\x01\x00ab\x04\x01\x01\x01\x01",
		"list beyond the end":  "\x01\x01\x00ab\x02\x01",
		"number over its type": "\x01\x01\x00ab\x01\x80\x02",
	} {
		require.ErrorIs(t, new(codec.Codec).Decode([]byte(data), &newer{}), codec.ErrMalformed, name)
	}
}
