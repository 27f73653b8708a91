package listener

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

const twoRecords = "\x17\x03\x03\x00\x03abc\x17\x03\x03\x00\x01d"

func TestAReadEndsWithItsRecord(t *testing.T) {
	r, buf := &recordReader{src: bytes.NewBufferString(twoRecords)}, make([]byte, 100)
	for _, want := range []int{5, 3, 5, 1} {
		n, err := r.Read(buf)
		require.NoError(t, err)
		require.Equal(t, want, n)
	}
}

func FuzzRecordsPassUnchanged(f *testing.F) {
	f.Add([]byte(twoRecords + "\x17\x03\x03\x00\x00\x17\x03"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, src := range []io.Reader{bytes.NewReader(data), iotest.OneByteReader(bytes.NewReader(data))} {
			got, err := io.ReadAll(&recordReader{src: src})
			require.NoError(t, err)
			require.Equal(t, string(data), string(got))
		}
	})
}
