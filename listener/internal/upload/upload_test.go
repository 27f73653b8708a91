package upload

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
	content := make([]byte, 3*Piece)
	_, _ = rand.Read(content)
	body := NewBody(wire.NewBudget(t.TempDir()))
	for _, size := range []int{0, 1, wire.OwnBuffer - 1, wire.OwnBuffer, Piece, Piece + 1, 2*Piece + 5, 3 * Piece} {
		for _, declared := range []int{size, -1} {
			body.Begin(iotest.HalfReader(bytes.NewReader(content[:size])), declared)
			piece, last, err := body.Next()
			require.NoError(t, err)
			require.Equal(t, size <= Piece, last)
			require.Len(t, piece, min(size, Piece))
			whole := bytes.NewBuffer(nil)
			switch {
			case last:
				whole.Write(piece)
			case declared < 0:
				_, err = whole.ReadFrom(body.Rest(piece))
			default:
				_, err = io.Copy(whole, body.Rest(piece))
			}
			require.NoError(t, err)
			require.True(t, bytes.Equal(content[:size], whole.Bytes()), "a body of %d bytes differs", size)
		}
	}
}
