package sink

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestTurnPassesToWhoeverIsNext(t *testing.T) {
	from, to, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = to.Close() }()
	go func() {
		_, _ = io.Copy(io.Discard, from)
		_ = from.Close()
	}()
	// A lock of the open file stands for another process's.
	other := func(kind int16, offset int64) error {
		return unix.FcntlFlock(to.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
	}
	s, err := New(t.Context(), to, time.Minute)
	require.NoError(t, err)
	require.NoError(t, s.Write([]byte("first\n")))
	require.NoError(t, other(unix.F_WRLCK, nextByte))
	require.ErrorIs(t, other(unix.F_WRLCK, turnByte), unix.EAGAIN)

	s.turnBegan = s.turnBegan.Add(-longestTurn)
	s.timeout = time.Millisecond
	require.ErrorContains(t, s.Write([]byte("out of turn\n")), "another get has kept the pipe")
	require.NoError(t, other(unix.F_WRLCK, turnByte))

	require.NoError(t, other(unix.F_UNLCK, turnByte))
	require.NoError(t, other(unix.F_UNLCK, nextByte))
	s.timeout = time.Minute
	require.NoError(t, s.Write([]byte("second\n")))
	s.EndTurn()
	require.NoError(t, other(unix.F_WRLCK, turnByte))
}
