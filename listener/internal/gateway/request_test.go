package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

func idleSession(t *testing.T) *Session {
	return New(t.Context(), &control.Child{Dir: home.Dir(t.TempDir())}, nil).NewSession("test", nil, caller.Caller{})
}

// eachFrameSent ends the session's writing, and shows what it had for qmgr.
func eachFrameSent(t *testing.T, s *Session, visit func(wire.Frame)) {
	var sent bytes.Buffer
	s.writer.Close()
	require.ErrorIs(t, s.writer.Run(&sent), net.ErrClosed)
	reader := wire.NewReader(&sent)
	for {
		f, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(t, err)
		visit(f)
	}
}

func TestACommitWaitsUntilThePutBeforeItIsStored(t *testing.T) {
	for stored, want := range map[bool][]string{false: {"*wire.Put"}, true: {"*wire.Put", "*wire.End"}} {
		s := idleSession(t)
		var tx *Transaction
		require.NoError(t, s.Do("", func(r *Request) (err error) {
			tx, err = r.Begin()
			return err
		}))
		put := new(wire.Put)
		require.NoError(t, s.Put("", put, bytes.NewBufferString("body"), -1, func(r *Request) error {
			r.Enlist(put, tx)
			return nil
		}))
		require.NoError(t, s.Do("commit", func(r *Request) error {
			r.End(tx, true)
			return nil
		}))
		if stored {
			require.NoError(t, (&relayer{Session: s}).note(&wire.Stored{Request: put.Request}))
		}
		var kinds []string
		eachFrameSent(t, s, func(f wire.Frame) { kinds = append(kinds, fmt.Sprintf("%T", f)) })
		require.Equal(t, want, kinds)
	}
}

func TestAnUploadSaysHowLongItsBodyIsAtLeast(t *testing.T) {
	const size = pieceSize + 100
	for declared, atFirst := range map[int]int{size: size, -1: pieceSize + 1} {
		s := idleSession(t)
		body := bytes.NewReader(make([]byte, size))
		require.NoError(t, s.Put("", new(wire.Put), body, declared, func(*Request) error { return nil }))
		var lengths []int
		eachFrameSent(t, s, func(f wire.Frame) {
			if upload, ok := f.(*wire.Upload); ok {
				lengths = append(lengths, upload.Length)
			}
		})
		require.Equal(t, []int{atFirst, atFirst, atFirst, atFirst, size}, lengths)
	}
}
