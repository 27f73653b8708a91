package trigger

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var sample = Message{
	Queue: "Q", Process: "P", Data: "d", ApplicationType: Unix, Command: "c", EnvironmentData: "e", UserData: "u",
}

func TestLayoutsAreIBMs(t *testing.T) {
	number := func(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }
	const fields = "%-48s%-48s%-64s%4s%-256s%-128s%-128s"
	want := fmt.Sprintf("TM  %s"+fields, number(1), "Q", "P", "d", number(6), "c", "e", "u")
	require.Len(t, want, 684)
	require.Equal(t, want, string(sample.Encode()))

	want = fmt.Sprintf("TMC    2"+fields+"%-48s", "Q", "P", "d", "", "c", "e", "u", "QM")
	require.Len(t, want, 732)
	require.Equal(t, want, sample.Argument("QM"))
}

func TestEitherByteOrderIsRead(t *testing.T) {
	body := sample.Encode()
	for range 2 {
		slices.Reverse(body[4:8])
		slices.Reverse(body[168:172])
		got, err := Decode(body)
		require.NoError(t, err)
		require.Equal(t, sample, got)
	}
	_, err := Decode(body[:Length-1])
	require.Error(t, err)
}

func FuzzDecode(f *testing.F) {
	f.Add(sample.Encode())
	f.Add([]byte("TM  "))
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := Decode(body)
		if err != nil {
			return
		}
		again, err := Decode(m.Encode())
		require.NoError(t, err)
		require.Equal(t, m, again)
		require.NotContains(t, m.Argument("QM"), "\x00", "which no argument can have")
	})
}
