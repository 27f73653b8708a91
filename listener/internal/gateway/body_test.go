package gateway

import (
	"bytes"
	"crypto/rand"
	"io"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
)

func TestABodyIsCutIntoWholePieces(t *testing.T) {
	content := make([]byte, 3*pieceSize)
	_, _ = rand.Read(content)
	body := NewBody(wire.NewBudget(t.TempDir()))
	sizes := []int{0, 1, wire.OwnBuffer - 1, wire.OwnBuffer, pieceSize, pieceSize + 1, 2*pieceSize + 5, 3 * pieceSize}
	for _, size := range sizes {
		for _, declared := range []int{size, -1} {
			body.Begin(iotest.HalfReader(bytes.NewReader(content[:size])), declared)
			piece, last, err := body.Next()
			require.NoError(t, err)
			require.Equal(t, size <= pieceSize, last)
			require.Len(t, piece, min(size, pieceSize))
			whole := bytes.NewBuffer(nil)
			switch {
			case last:
				whole.Write(piece)
			case declared < 0:
				_, err = whole.ReadFrom(body.rest(piece))
			default:
				_, err = io.Copy(whole, body.rest(piece))
			}
			require.NoError(t, err)
			require.True(t, bytes.Equal(content[:size], whole.Bytes()), "a body of %d bytes differs", size)
		}
	}
}
