package chanmgr

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
)

// FuzzCompressedStream has a partner go on with rubbish. What it sent before must still be read.
func FuzzCompressedStream(f *testing.F) {
	f.Add([]byte("a batch"), []byte(nil))
	f.Add(bytes.Repeat([]byte("again "), 100), []byte("rubbish"))
	f.Add([]byte(nil), []byte("\x28\xb5\x2f\xfd\x00\xf8\x01\x00\x00")) // claims a window of 2 TiB
	f.Fuzz(func(t *testing.T, sent, rubbish []byte) {
		var stream bytes.Buffer
		_, err := compress(&stream).Write(sent)
		require.NoError(t, err)
		stream.Write(rubbish)
		got, err := io.ReadAll(io.LimitReader(decompress(&stream), int64(len(sent)+compressionWindow)))
		require.True(t, bytes.HasPrefix(got, sent))
		if err != nil {
			require.Equal(t, wire.ProtocolError, wire.ReasonOf(err), "%v", err)
		}
	})
}
