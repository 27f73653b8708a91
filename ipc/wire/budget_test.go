package wire

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func socketPair(t testing.TB) (near, far net.Conn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	var conns [2]net.Conn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conns[i], err = net.FileConn(file)
		require.NoError(t, err)
		require.NoError(t, file.Close())
		t.Cleanup(func() { _ = conns[i].Close() })
	}
	return conns[0], conns[1]
}

// spentBudget has lent all that it shares but so many bytes.
func spentBudget(dir string, left int) *Budget {
	b := NewBudget(dir)
	b.takeShared(sharedBytes - left)
	return b
}

func requireNothingLent(t *testing.T, b *Budget, left int) {
	require.EqualValues(t, sharedBytes-left, b.shared.Load())
	require.Nil(t, b.file.file)
	for _, turns := range b.turns {
		require.Empty(t, turns)
	}
}

func FuzzFramesReadTheSameWithinAnyBudget(f *testing.F) {
	lengths := []byte{0, 255, 1, 90, 3, 200, 200, 0, 40, 41, 130, 2, 2, 254, 60}
	for _, left := range []uint32{0, 20 << 10, 300 << 10, sharedBytes} {
		f.Add(lengths, left, uint16(3000), true)
		f.Add(lengths, left, uint16(65_000), false)
	}
	content := make([]byte, MaxFrame)
	_, _ = rand.Read(content)
	f.Fuzz(func(t *testing.T, lengths []byte, shared uint32, written uint16, hasDisk bool) {
		dir, left := t.TempDir(), int(min(shared, sharedBytes))
		if !hasDisk {
			dir = filepath.Join(dir, "absent")
		}
		var stream []byte
		var bodies [][]byte
		for i, n := range lengths[:min(len(lengths), 32)] {
			body := content[i:][:int(n)*int(n)*int(n)*MaxInline/(255*255*255)]
			stream, bodies = Append(stream, &Chunk{Data: body}), append(bodies, body)
		}
		near, far := socketPair(t)
		go func() {
			for part := range slices.Chunk(stream, int(written)+100) {
				_, _ = far.Write(part)
			}
			_ = far.Close()
		}()
		b := spentBudget(dir, left)
		r := NewReader(near).Within(b)
		for i, want := range bodies {
			got, err := r.Next()
			require.NoError(t, err)
			if i%3 == 0 {
				r.PassTurn()
			}
			require.True(t, bytes.Equal(want, got.(*Chunk).Data), "frame %d differs", i)
			if i%2 == 0 {
				r.Release()
			}
		}
		_, err := r.Next()
		require.Equal(t, io.EOF, err)
		r.Close()
		requireNothingLent(t, b, left)
	})
}

func TestAFrameThatIsCutShortCostsTheBudgetNothing(t *testing.T) {
	for _, left := range []int{0, sharedBytes} {
		near, far := socketPair(t)
		go func() {
			_, _ = far.Write(Append(nil, &Chunk{Data: make([]byte, 1<<20)})[:900<<10])
			_ = far.Close()
		}()
		b := spentBudget(t.TempDir(), left)
		r := NewReader(near).Within(b)
		_, err := r.Next()
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		r.Close()
		requireNothingLent(t, b, left)
	}
}

func TestAnIdleConnectionBorrowsNothing(t *testing.T) {
	near, far := socketPair(t)
	b := NewBudget(t.TempDir())
	r := NewReader(near).Within(b)
	_, err := far.Write(Append(nil, &Chunk{Data: make([]byte, 50<<10)}))
	require.NoError(t, err)
	_, err = r.Next()
	require.NoError(t, err)
	require.Positive(t, b.shared.Load())
	go func() { _, _ = r.Next() }()
	require.Eventually(t, func() bool { return b.shared.Load() == 0 }, time.Minute, time.Millisecond)
}

func TestNobodyWaitsBehindStalledOrLongerUploads(t *testing.T) {
	b := spentBudget(t.TempDir(), 0)
	const short, long = 100 << 10, 1 << 20
	for range cap(b.turns[classOf(long)]) {
		b.awaitTurn(long)
	}
	for range 2 * cap(b.turns[classOf(short)]) {
		stalled, feed := io.Pipe()
		t.Cleanup(func() { _ = feed.CloseWithError(net.ErrClosed) })
		go func() { _, _ = b.Gather(make([]byte, 0, OwnBuffer), stalled, short) }()
		_, err := feed.Write(make([]byte, short-1))
		require.NoError(t, err)
	}
	require.Empty(t, b.turns[classOf(short)])
	loan, err := b.Gather(make([]byte, 0, OwnBuffer), rand.Reader, short)
	require.NoError(t, err)
	require.Len(t, loan.Data, short)
}

func TestOneStalledUploadDoesNotKeepACrowdsDiskSpace(t *testing.T) {
	file := &spillFile{dir: t.TempDir()}
	crowd, stalled := spill{file: file}, spill{file: file}
	require.NoError(t, crowd.add(make([]byte, 16<<20)))
	require.NoError(t, stalled.add([]byte("stalled")))
	crowd.discard()
	require.Eventually(t, func() bool {
		var stat unix.Stat_t
		return unix.Fstat(int(file.file.Fd()), &stat) == nil && stat.Blocks*512 < 1<<20
	}, time.Minute, 10*time.Millisecond)
	kept := make([]byte, stalled.size)
	require.NoError(t, stalled.read(kept))
	require.Equal(t, "stalled", string(kept))
	stalled.discard()
}

func TestAWriterIsCongestedSoonerWithNoShareOfItsBudget(t *testing.T) {
	for left, congested := range map[int]bool{0: true, writerShare: false} {
		b := spentBudget(t.TempDir(), left)
		w := b.NewWriter()
		w.Send(&Chunk{Data: make([]byte, ChunkSize)})
		require.Equal(t, congested, w.backlog.Load())
		go func() { _ = w.Run(io.Discard) }()
		require.NoError(t, w.AwaitWritten(t.Context()))
		refunded := func() bool { return b.shared.Load() == int64(sharedBytes-left) }
		require.Eventually(t, refunded, time.Minute, time.Millisecond)
		w.Close()
	}
}

func TestStalledUploadGivesUpItsTurnWhenThereIsNoDisk(t *testing.T) {
	t.Parallel()
	b := spentBudget(filepath.Join(t.TempDir(), "absent"), 0)
	const size = 4 << 20
	stalled, feed := io.Pipe()
	gathered := make(chan *Loan)
	go func() {
		loan, _ := b.Gather(make([]byte, 0, OwnBuffer), stalled, size)
		gathered <- loan
	}()
	_, err := feed.Write(make([]byte, size-1))
	require.NoError(t, err)
	require.Eventually(t, func() bool { return len(b.turns[classOf(size)]) == 0 }, 20*time.Second, 10*time.Millisecond)

	_, err = feed.Write([]byte{1})
	require.NoError(t, err)
	loan := <-gathered
	require.Len(t, loan.Data, size)
	loan.Return()
	requireNothingLent(t, b, 0)
}
