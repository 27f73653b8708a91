package classic

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
)

// name is a name field with rubbish after its NUL, as C's stack leaves it.
const name = "MQ2\x00rubbish............"

func text(data string) string { return data + strings.Repeat("#", MaxData-len(data)) }

func TestLayouts(t *testing.T) {
	for _, c := range []struct {
		layout config.Layout
		bytes  string
		want   Frame
	}{
		{"", "0" + name + "\x00\x00\x00\x06" + "\x00\x00\x00\x07" + "a\x00", Frame{Put, "MQ2", 7, []byte("a\x00")}},
		{"", "1" + name + "\x00\x00\x00\x04" + "\xff\xff\xff\xfd", Frame{Get, "MQ2", -3, []byte{}}},
		{"", "0" + strings.Repeat("N", 23) + "\x00\x00\x20\x04" + "\x00\x00\x00\x01" + text(""), Frame{Put, strings.Repeat("N", 23), 1, []byte(text(""))}},
		{"", "0" + name + "\x02\x00\x00\x00" + "pad." + "\x07\x00\x00\x00\x01\x00\x00\x00" + text("hi"), Frame{Put, "MQ2", 1<<32 + 7, []byte("hi")}},
		{"", "0" + name + "\x00\x20\x00\x00" + "pad." + "\x01\x00\x00\x00\x00\x00\x00\x00" + text(""), Frame{Put, "MQ2", 1, []byte(text(""))}},
		{"", "1" + name + "\x00\x00\x00\x00" + "pad." + "anything" + text(""), Frame{Get, "MQ2", 0, []byte{}}},
		{config.Layout32Little, "0" + name + "\x02\x00\x00\x00" + "\x07\x00\x00\x00" + text("hi"), Frame{Put, "MQ2", 7, []byte("hi")}},
		{config.Layout32Little, "0" + name + "\x00\x00\x00\x06" + "\x00\x00\x00\x07" + "hi", Frame{Put, "MQ2", 7, []byte("hi")}},
		{config.Layout32Big, "0" + name + "\x00\x00\x00\x06" + "\x00\x00\x00\x07" + text("sixish"), Frame{Put, "MQ2", 7, []byte("sixish")}},
		{config.Layout32Big, "1" + name + "\x00\x00\x00\x00" + "junk" + text(""), Frame{Get, "MQ2", 0, []byte{}}},
	} {
		twice := strings.NewReader(c.bytes + c.bytes)
		for range 2 {
			got, err := Read(twice, c.layout)
			require.NoError(t, err)
			require.Equal(t, c.want, got)
		}
		_, err := Read(twice, c.layout)
		require.Equal(t, io.EOF, err)

		for _, cut := range []int{1, 31, len(c.bytes) - 1} {
			_, err = Read(strings.NewReader(c.bytes[:cut]), c.layout)
			require.ErrorContains(t, err, "cut short")
		}
	}
}

func TestSpuriousFrames(t *testing.T) {
	for _, length := range []string{"\x00\x00\x00\x03", "\x00\x00\x20\x05", "\x01\x20\x00\x00", "\xff\xff\xff\xff"} {
		_, err := Read(strings.NewReader("0"+name+length+text("")+text("")), "")
		require.ErrorContains(t, err, "is not valid")
	}
	_, err := Read(strings.NewReader("2"+text("")), "")
	require.ErrorContains(t, err, "starts with '0' or '1'")
}

func TestEncode(t *testing.T) {
	frame, err := Frame{Get, "Q", -2, []byte("x")}.Encode()
	require.NoError(t, err)
	require.Equal(t, "1Q"+strings.Repeat("\x00", 22)+"\x00\x00\x00\x05\xff\xff\xff\xfex", string(frame))
	for _, tooBig := range []Frame{{Queue: strings.Repeat("N", 24)}, {Type: 1 << 31}, {Data: make([]byte, MaxData+1)}} {
		_, err := tooBig.Encode()
		require.Error(t, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("0" + name + "\x00\x00\x00\x06\x00\x00\x00\x07hi"))
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := Read(bytes.NewReader(data), config.Layout32Little)
		if err != nil {
			return
		}
		encoded, err := frame.Encode()
		require.NoError(t, err)
		again, err := Read(bytes.NewReader(encoded), "")
		require.NoError(t, err)
		require.Equal(t, frame, again)
	})
}
