package test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/test/site"
)

// startClassic starts a manager whose classic callers may use Q and K, and not SECRET.
func startClassic(t *testing.T, listenerKeys string) (m manager, address string) {
	address = site.FreeAddress()
	return startManager(t, withKernelQueue(fmt.Sprintf(`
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

func frame(t *testing.T, op classic.Op, queue string, mtype int64, data string) string {
	encoded, err := classic.Frame{Op: op, Queue: queue, Type: mtype, Data: []byte(data)}.Encode()
	require.NoError(t, err)
	return string(encoded)
}

type classicCall struct {
	*net.TCPConn
	t *testing.T
}

func callClassic(t *testing.T, address, request string) classicCall {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(site.Patience)))
	_, err = io.WriteString(conn, request)
	require.NoError(t, err)
	return classicCall{conn.(*net.TCPConn), t}
}

// answer reads to the orderly close.
func (c classicCall) answer() string {
	answer, err := io.ReadAll(c)
	require.NoError(c.t, err)
	return string(answer)
}

func (c classicCall) finish() classicCall {
	if err := c.CloseWrite(); !errors.Is(err, syscall.ENOTCONN) { // reset already
		require.NoError(c.t, err)
	}
	return c
}

func (c classicCall) requireReset() {
	c.t.Helper()
	_, err := io.ReadAll(c)
	require.ErrorIs(c.t, err, syscall.ECONNRESET)
}

func TestClassicPutAndGet(t *testing.T) {
	t.Parallel()
	m, address := startClassic(t, "")
	for _, queue := range []string{"Q", "K"} {
		message := func(mtype int64, data string) string { return frame(t, classic.Put, queue, mtype, data) }
		get := func(mtype int64) classicCall { return callClassic(t, address, frame(t, classic.Get, queue, mtype, "")) }
		five, two, nine := message(5, "a\x00b"), message(2, ""), message(9, strings.Repeat("x", classic.MaxData))
		require.Empty(t, callClassic(t, address, five+two+nine+five).finish().answer())
		require.Equal(t, 4, m.depth(queue), "the close means stored")
		require.Equal(t, nine, get(9).answer())
		require.Equal(t, two+five+five, get(-5).answer())

		// A caller that has gone takes nothing, and one that waits outlasts qmgr.
		require.Empty(t, get(0).finish().answer())
		waiting := get(0)
		m.kill(admin.RoleQmgr)
		m.barge("put", queue, "", "--type", "2")
		require.Equal(t, two, waiting.answer())
	}
	require.Equal(t, "QM1", dial(t, "barge://"+address).Manager(), "the port serves both protocols")
}

func TestClassicPutWaitsWhileTheQueueIsFull(t *testing.T) {
	t.Parallel()
	m, address := startClassic(t, "")
	m.barge("queue", "alter", "K", "--size", "1")
	put := callClassic(t, address, frame(t, classic.Put, "K", 1, "1")+frame(t, classic.Put, "K", 1, "2")+frame(t, classic.Put, "K", 1, "3")).finish()
	m.program("K").expect(0, "1", "2", "3")
	require.Empty(t, put.answer())

	// Even a listener that is killed does not seem to say "stored".
	put = callClassic(t, address, strings.Repeat(frame(t, classic.Put, "K", 1, "x"), 2)).finish()
	m.awaitDepth("K", 1)
	m.kill(admin.RoleListener)
	put.requireReset()
}

func TestClassicFailuresResetAndStoreNothingOfTheFrame(t *testing.T) {
	t.Parallel()
	m, address := startClassic(t, "")
	good := frame(t, classic.Put, "Q", 1, "good")
	for _, bad := range []string{
		good[:len(good)-1], good[:10], "GET / HTTP/1.0\r\n\r\n", good[:24] + "\xff\xff\xff\xff" + good[28:],
		frame(t, classic.Put, "Q", 0, "type 0"), frame(t, classic.Put, "SECRET", 1, "x"), frame(t, classic.Put, "NONE", 1, "x"),
	} {
		callClassic(t, address, good+bad).finish().requireReset()
		callClassic(t, address, bad).finish().requireReset()
		require.Equal(t, "good", m.barge("get", "Q", "--all"))
	}
	callClassic(t, address, frame(t, classic.Get, "SECRET", 0, "")).requireReset()

	for _, unfit := range [][]string{{"Q", strings.Repeat("x", classic.MaxData+1)}, {"Q", "x", "--type", "2147483648"}, {"K", "x", "--type", "2147483648"}} {
		m.barge(append([]string{"put"}, unfit...)...)
		callClassic(t, address, frame(t, classic.Get, unfit[0], 0, "")).requireReset()
		require.Equal(t, unfit[1], m.barge("get", unfit[0], "--wait", "2m"), "what no frame can hold stays queued")
	}
}

func TestClassicCallerThatHasYetToSpeakIsResetByAStop(t *testing.T) {
	t.Parallel()
	m, address := startClassic(t, "")
	silent := callClassic(t, address, "")
	dial(t, "barge://"+address) // accepted after it
	require.NoError(t, m.Stop())
	silent.requireReset()
}

func TestClassicIsOffUnlessAskedFor(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := startManager(t, receiver(address, "127.0.0.1"))
	callClassic(t, address, frame(t, classic.Put, "Q", 1, "x")).finish().requireReset()
	b.awaitLog(`add \"classic\" to the listener's protocols`)

	_, address = startClassic(t, "allow = ['192.0.2.1']")
	callClassic(t, address, frame(t, classic.Put, "Q", 1, "x")).finish().requireReset()
}

func TestClassicClientsThatWriteTheirStruct(t *testing.T) {
	t.Parallel()
	_, address := startClassic(t, "")
	old := compile(t, "struct_client")
	_, port, _ := net.SplitHostPort(address)
	require.Zero(t, run(t, exec.Command(old, port, "K", "0", "from C")).status)
	require.Equal(t, frame(t, classic.Put, "K", 3, "from C"), run(t, exec.Command(old, port, "K", "1")).stdout)

	m, address := startClassic(t, "classic_layout = '32-bit-big-endian'")
	request := "0Q" + strings.Repeat("\x00", 22) + "\x00\x00\x00\x05\x00\x00\x00\x02SPARC" + strings.Repeat("?", classic.MaxData-5)
	require.Empty(t, callClassic(t, address, request).finish().answer())
	require.Equal(t, "SPARC", m.barge("get", "Q", "--type", "2"))
}

func TestClassicCommandAlsoAnswersToMqclient(t *testing.T) {
	t.Parallel()
	_, address := startClassic(t, "")
	dir := t.TempDir()
	mqclient, file := filepath.Join(dir, "mqclient"), filepath.Join(dir, "file")
	require.NoError(t, errors.Join(os.Symlink(filepath.Join(bin, "barge"), mqclient), os.WriteFile(file, []byte("a\x00"), 0o600)))
	require.Zero(t, run(t, exec.Command(mqclient, address, "Q", "0", file)).status)
	require.Zero(t, barge(t, "classic", address, "Q", "0", file, "--type", "4").status)
	require.Equal(t, "a\x00\n", barge(t, "classic", address, "Q", "1", "--type", "4", "--lines").stdout)
	require.Zero(t, run(t, exec.Command(mqclient, address, "Q", "1", file)).status)
	appended, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, "a\x00a\x00", string(appended))

	barge(t, "classic", address, "Q", "1", "--wait", "50ms").requireFailure(t, 3, "no message")
	barge(t, "classic", address, "SECRET", "0", file).requireFailure(t, 1, "refused the request")
	barge(t, "classic", address, "Q", "0", "/dev/zero").requireFailure(t, 2, "over 8192 bytes")
	barge(t, "classic", address, "Q", "2").requireFailure(t, 2, "neither 1")
	barge(t, "classic", site.FreeAddress(), "Q", "1").requireFailure(t, 4, "cannot reach")
}
