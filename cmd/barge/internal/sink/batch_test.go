package sink

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// batching returns a Sink that has gathered lines, and the other end of its pipe.
func batching(t *testing.T, timeout time.Duration, lines ...string) (*Sink, *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = writer.Close() })
	s, err := New(t.Context(), writer, timeout)
	require.NoError(t, err)
	s.batch, err = newBatch(s.fd)
	require.NoError(t, err)
	s.pace = s.batch.most
	for _, line := range lines {
		require.True(t, s.Batches([]byte(line)))
		require.False(t, s.Gather([]byte(line)))
	}
	return s, reader
}

func TestEachReadOfABatchEndsWithItsLine(t *testing.T) {
	t.Parallel()
	s, reader := batching(t, time.Minute, "one\n", "\n", "three\n", "four\n")
	reads := make(chan string, 4)
	go func() {
		defer close(reads)
		for _, size := range []int{100, 100, 100, 2} {
			buf := make([]byte, size)
			n, _ := reader.Read(buf)
			reads <- string(buf[:n])
		}
		_ = reader.Close()
	}()
	taken := 0
	require.ErrorIs(t, s.Deliver(func(lines int) { taken += lines }), errReaderGone)
	require.Equal(t, 3, taken)
	for _, want := range []string{"one\n", "\n", "three\n", "fo"} {
		require.Equal(t, want, <-reads)
	}
}

func TestWholeBatchIsTakenBackFromAReaderThatTakesNothing(t *testing.T) {
	t.Parallel()
	s, reader := batching(t, time.Millisecond, "one\n", "two\n", "three\n")
	err := s.Deliver(func(int) { t.Error("no line was read") })
	require.ErrorContains(t, err, "nothing has been read")
	require.NotErrorIs(t, err, ErrStillReadable)
	require.NoError(t, s.file.Close())
	n, _ := reader.Read(make([]byte, 100))
	require.Zero(t, n)
}
