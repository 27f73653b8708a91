package gateway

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
)

func TestAStreamThatEndsBeforeItsReceiptAwaitsItsAcks(t *testing.T) {
	s := New(t.Context(), new(control.Child), nil).NewSession("test", nil, caller.Caller{})
	sub := &Subscription{seen: 1, unsettled: []uint64{1}}
	s.start(sub, "Q", s.add(step{receipt: "r"}))
	r := relayer{Session: s}
	cause := wire.Errorf(wire.HasAttachments, "laden")
	r.answer(sub.stream, cause)
	r.answer(sub.stream, nil)
	require.Equal(t, []step{{receipt: "r", answered: true}}, s.steps)
	sub.release(1)
	s.finishIfSpent()
	require.Equal(t, step{last: true, err: cause}, s.steps[1])
}

type faultyConn struct{ net.Conn }

func (faultyConn) Read([]byte) (int, error) { panic("a fault") }

// A muteClient reads until that fails, and writes nothing.
type muteClient struct {
	Translator
	in io.Reader
}

func (c muteClient) ReadRequests() (string, error) {
	_, err := c.in.Read(make([]byte, 1))
	return "", err
}

func (muteClient) Silence() error     { return nil }
func (muteClient) Fail(string, error) {}
func (muteClient) Flush()             {}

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
		s := New(t.Context(), &control.Child{Log: zerolog.New(&log)}, nil).NewSession("test", socket, caller.Caller{})
		s.qmgr = qmgr
		s.client = muteClient{in: s.Input(socket, func() time.Time { return time.Time{} })}
		_ = s.run()
		require.Contains(t, log.String(), `"panic":"a fault"`)
		for _, peer := range []net.Conn{client, far} {
			_, err := peer.Read(make([]byte, 1))
			require.ErrorIs(t, err, io.EOF)
		}
	}
}

func TestAClientThatDoesNotReadKeepsNoTurnOfTheBudget(t *testing.T) {
	g := New(t.Context(), &control.Child{Dir: home.Dir(t.TempDir())}, nil)
	for hasTurn := false; !hasTurn; { // until the shared part has all been lent
		loan, err := g.Uploads.Gather(make([]byte, 0, wire.OwnBuffer), rand.Reader, pieceSize)
		require.NoError(t, err)
		hasTurn = loan.HasTurn()
	}
	s := g.NewSession("test", nil, caller.Caller{})
	s.body.Begin(rand.Reader, -1)
	_, _, err := s.firstPiece()
	require.NoError(t, err)
	require.True(t, s.body.hasTurn())
	s.writing.Lock() // as relay does while it writes to the client
	require.Eventually(t, func() bool { return !s.body.hasTurn() }, time.Minute, time.Millisecond)
}
