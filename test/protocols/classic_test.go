package protocols

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestClassicPutAndGet(t *testing.T) {
	t.Parallel()
	m, address := harness.StartClassic(t, "")
	for _, queue := range []string{"Q", "K"} {
		message := func(mtype int64, data string) string {
			return harness.ClassicFrame(t, classic.Put, queue, mtype, data)
		}
		get := func(mtype int64) harness.ClassicCall {
			return harness.CallClassic(t, address, harness.ClassicFrame(t, classic.Get, queue, mtype, ""))
		}
		five := message(5, "a\x00b")
		two := message(2, "")
		nine := message(9, strings.Repeat("x", classic.MaxData))
		require.Empty(t, harness.CallClassic(t, address, five+two+nine+five).Finish().Answer())
		require.Equal(t, 4, m.Depth(queue), "the close means stored")
		require.Equal(t, nine, get(9).Answer())
		require.Equal(t, two+five+five, get(-5).Answer())

		// A caller that has gone takes nothing, and one that waits outlasts qmgr.
		require.Empty(t, get(0).Finish().Answer())
		waiting := get(0)
		m.KillRole(admin.RoleQmgr)
		m.Barge("put", queue, "", "--type", "2")
		require.Equal(t, two, waiting.Answer())
	}
	require.Equal(t, "QM1", harness.Dial(t, "barge://"+address).Manager(), "the port serves both protocols")
}

func TestClassicPutWaitsWhileTheQueueIsFull(t *testing.T) {
	t.Parallel()
	m, address := harness.StartClassic(t, "")
	m.Barge("queue", "alter", "K", "--size", "1")
	put := harness.CallClassic(t, address, harness.ClassicFrame(t, classic.Put, "K", 1, "1")+
		harness.ClassicFrame(t, classic.Put, "K", 1, "2")+harness.ClassicFrame(t, classic.Put, "K", 1, "3")).Finish()
	m.KernelProgram("K").Expect(0, "1", "2", "3")
	require.Empty(t, put.Answer())

	// Even a listener that is killed does not seem to say "stored".
	put = harness.CallClassic(t, address, strings.Repeat(harness.ClassicFrame(t, classic.Put, "K", 1, "x"), 2)).Finish()
	m.AwaitDepth("K", 1)
	m.KillRole(admin.RoleListener)
	put.RequireReset()
}

func TestClassicFailuresResetAndStoreNothingOfTheFrame(t *testing.T) {
	t.Parallel()
	m, address := harness.StartClassic(t, "")
	good := harness.ClassicFrame(t, classic.Put, "Q", 1, "good")
	for _, bad := range []string{
		good[:len(good)-1], good[:10], "GET / HTTP/1.0\r\n\r\n", good[:24] + "\xff\xff\xff\xff" + good[28:],
		harness.ClassicFrame(t, classic.Put, "Q", 0, "type 0"), harness.ClassicFrame(t, classic.Put, "SECRET", 1, "x"),
		harness.ClassicFrame(t, classic.Put, "NONE", 1, "x"),
	} {
		harness.CallClassic(t, address, good+bad).Finish().RequireReset()
		harness.CallClassic(t, address, bad).Finish().RequireReset()
		require.Equal(t, "good", m.Barge("get", "Q", "--all"))
	}
	harness.CallClassic(t, address, harness.ClassicFrame(t, classic.Get, "SECRET", 0, "")).RequireReset()

	for _, unfit := range [][]string{
		{"Q", strings.Repeat("x", classic.MaxData+1)},
		{"Q", "x", "--type", "2147483648"},
		{"K", "x", "--type", "2147483648"},
	} {
		m.Barge(append([]string{"put"}, unfit...)...)
		harness.CallClassic(t, address, harness.ClassicFrame(t, classic.Get, unfit[0], 0, "")).RequireReset()
		require.Equal(t, unfit[1], m.Barge("get", unfit[0], "--wait", "2m"), "what no frame can hold stays queued")
	}
}

func TestClassicCallerThatHasYetToSpeakIsResetByAStop(t *testing.T) {
	t.Parallel()
	m, address := harness.StartClassic(t, "")
	silent := harness.CallClassic(t, address, "")
	harness.Dial(t, "barge://"+address) // accepted after it
	require.NoError(t, m.Stop())
	silent.RequireReset()
}

func TestClassicIsOffUnlessAskedFor(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	harness.CallClassic(t, address, harness.ClassicFrame(t, classic.Put, "Q", 1, "x")).Finish().RequireReset()
	b.AwaitLog(`add \"classic\" to the listener's protocols`)

	_, address = harness.StartClassic(t, "allow = ['192.0.2.1']")
	harness.CallClassic(t, address, harness.ClassicFrame(t, classic.Put, "Q", 1, "x")).Finish().RequireReset()
}

func TestClassicClientsThatWriteTheirStruct(t *testing.T) {
	t.Parallel()
	_, address := harness.StartClassic(t, "")
	old := harness.Compile(t, "struct_client")
	_, port, _ := net.SplitHostPort(address)
	require.Zero(t, harness.Run(t, exec.Command(old, port, "K", "0", "from C")).Status)
	require.Equal(t, harness.ClassicFrame(t, classic.Put, "K", 3, "from C"),
		harness.Run(t, exec.Command(old, port, "K", "1")).Stdout)

	m, address := harness.StartClassic(t, "classic_layout = '32-bit-big-endian'")
	request := "0Q" + strings.Repeat("\x00", 22) + "\x00\x00\x00\x05\x00\x00\x00\x02SPARC" +
		strings.Repeat("?", classic.MaxData-5)
	require.Empty(t, harness.CallClassic(t, address, request).Finish().Answer())
	require.Equal(t, "SPARC", m.Barge("get", "Q", "--type", "2"))
}

func TestClassicCommandAlsoAnswersToMqclient(t *testing.T) {
	t.Parallel()
	_, address := harness.StartClassic(t, "")
	dir := t.TempDir()
	mqclient := filepath.Join(dir, "mqclient")
	file := filepath.Join(dir, "file")
	require.NoError(t, errors.Join(os.Symlink(filepath.Join(harness.Bin(), "barge"), mqclient),
		os.WriteFile(file, []byte("a\x00"), 0o600)))
	require.Zero(t, harness.Run(t, exec.Command(mqclient, address, "Q", "0", file)).Status)
	require.Zero(t, harness.Barge(t, "classic", address, "Q", "0", file, "--type", "4").Status)
	require.Equal(t, "a\x00\n", harness.Barge(t, "classic", address, "Q", "1", "--type", "4", "--lines").Stdout)
	require.Zero(t, harness.Run(t, exec.Command(mqclient, address, "Q", "1", file)).Status)
	appended, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, "a\x00a\x00", string(appended))

	harness.Barge(t, "classic", address, "Q", "1", "--wait", "50ms").RequireFailure(t, 3, "no message")
	harness.Barge(t, "classic", address, "SECRET", "0", file).RequireFailure(t, 1, "refused the request")
	harness.Barge(t, "classic", address, "Q", "0", "/dev/zero").RequireFailure(t, 2, "over 8192 bytes")
	harness.Barge(t, "classic", address, "Q", "2").RequireFailure(t, 2, "neither 1")
	harness.Barge(t, "classic", site.FreeAddress(), "Q", "1").RequireFailure(t, 4, "cannot reach")
}
