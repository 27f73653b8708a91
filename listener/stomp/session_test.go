package stomp

import (
	"crypto/rand"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/upload"
)

func TestAStreamThatEndsBeforeItsReceiptAwaitsItsAcks(t *testing.T) {
	s := newSession(NewServer(t.Context(), new(control.Child), nil), nil, nil, caller.Caller{})
	sub := &subscription{seen: 1, holds: []uint64{1}}
	s.start(sub, "Q", s.add(step{receipt: "r"}))
	r, cause := relayer{session: s}, wire.Errorf(wire.HasAttachments, "laden")
	r.answer(sub.stream, cause)
	r.answer(sub.stream, nil)
	require.Equal(t, []step{{receipt: "r", answered: true}}, s.steps)
	sub.release(1)
	s.finishIfSpent()
	require.Equal(t, step{last: true, err: cause}, s.steps[1])
}

type faultyConn struct{ net.Conn }

func (faultyConn) Read([]byte) (int, error) { panic("a fault") }

func TestAPanicEndsOnlyItsSession(t *testing.T) {
	for _, faulty := range []string{"client", "qmgr"} {
		var log strings.Builder
		socket, client := net.Pipe()
		qmgr, far := net.Pipe()
		if faulty == "client" {
			socket = faultyConn{socket}
		} else {
			qmgr = faultyConn{qmgr}
		}
		s := newSession(NewServer(t.Context(), &control.Child{Log: zerolog.New(&log)}, nil), newStream(socket), socket, caller.Caller{})
		s.qmgr, s.in.deadline = qmgr, s.readDeadline
		_ = s.run()
		require.Contains(t, log.String(), `"panic":"a fault"`)
		for _, peer := range []net.Conn{client, far} {
			_, err := peer.Read(make([]byte, 1))
			require.ErrorIs(t, err, io.EOF)
		}
	}
}

func TestAClientThatDoesNotReadKeepsNoTurnOfTheBudget(t *testing.T) {
	server := NewServer(t.Context(), &control.Child{Dir: home.Dir(t.TempDir())}, nil)
	for hasTurn := false; !hasTurn; { // until the shared part has all been lent
		loan, err := server.Uploads.Gather(make([]byte, 0, wire.OwnBuffer), rand.Reader, upload.Piece)
		require.NoError(t, err)
		hasTurn = loan.HasTurn()
	}
	s := newSession(server, nil, nil, caller.Caller{})
	s.body.Begin(rand.Reader, -1)
	_, _, err := s.nextPiece()
	require.NoError(t, err)
	require.True(t, s.body.HasTurn())
	s.turn.Lock() // as relay does while it writes to the client
	require.Eventually(t, func() bool { return !s.body.HasTurn() }, time.Minute, time.Millisecond)
}
