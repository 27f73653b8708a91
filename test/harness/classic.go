package harness

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/test/site"
)

// StartClassic starts a manager whose classic callers may use Q and K, and not SECRET.
func StartClassic(t *testing.T, listenerKeys string) (m Manager, address string) {
	address = site.FreeAddress()
	return StartManager(t, WithKernelQueue(fmt.Sprintf(`
[[queue]]
name = "SECRET"
[[grant]]
who = "legacy"
queue = "Q"
privileges = ["deliver", "fetch"]
[[grant]]
who = "legacy"
queue = "K"
privileges = ["deliver", "fetch"]
[[listener]]
name = "OLD"
address = %q
protocols = ["classic", "barge"]
user = "legacy"
`, address)+listenerKeys)), address
}

// ClassicFrame encodes a request of the classic protocol.
func ClassicFrame(t *testing.T, op classic.Op, queue string, mtype int64, data string) string {
	encoded, err := classic.Frame{Op: op, Queue: queue, Type: mtype, Data: []byte(data)}.Encode()
	require.NoError(t, err)
	return string(encoded)
}

// A ClassicCall is one connection in the classic protocol.
type ClassicCall struct {
	*net.TCPConn
	t *testing.T
}

// CallClassic connects, and sends a request.
func CallClassic(t *testing.T, address, request string) ClassicCall {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(site.Patience)))
	_, err = io.WriteString(conn, request)
	require.NoError(t, err)
	return ClassicCall{conn.(*net.TCPConn), t}
}

// Answer reads to the orderly close.
func (c ClassicCall) Answer() string {
	answer, err := io.ReadAll(c)
	require.NoError(c.t, err)
	return string(answer)
}

// Finish closes the caller's half of the connection.
func (c ClassicCall) Finish() ClassicCall {
	err := c.CloseWrite()
	if !errors.Is(err, syscall.ENOTCONN) { // reset already
		require.NoError(c.t, err)
	}
	return c
}

// RequireReset checks that the listener resets the connection.
func (c ClassicCall) RequireReset() {
	c.t.Helper()
	_, err := io.ReadAll(c)
	require.ErrorIs(c.t, err, syscall.ECONNRESET)
}
