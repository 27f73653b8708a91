package stomp

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

func TestAStreamThatEndsBeforeItsReceiptAwaitsItsAcks(t *testing.T) {
	s := newSession(nil, nil, nil, caller.Caller{})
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
