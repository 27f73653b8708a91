package channels

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestEveryProcessIsKilledAndNothingIsLostOrDoubled(t *testing.T) {
	branch, hq := harness.StartExamples(t)
	ordeal := &site.Ordeal{Branch: branch.Site, HQ: hq.Site, Messages: 100_000, Rounds: 6, Seed: 1}
	tally, err := ordeal.Run(t.Context())
	require.NoError(t, err)
	t.Logf("%+v", tally)
	require.True(t, tally.Sound())
	require.Equal(t, 100_000, tally.ConfirmedArrived)
	require.Equal(t, 60, tally.Kills)
}

// brokenPipes answers a command's output with the signal that it gets from writing to a killed manager's socket.
type brokenPipes struct {
	of   *exec.Cmd
	text strings.Builder
}

func (b *brokenPipes) Write(p []byte) (int, error) {
	_ = b.of.Process.Signal(syscall.SIGPIPE) // it may have ended
	return b.text.Write(p)
}

func TestDemoLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	demo := exec.Command("demo", "-bin", harness.Bin(), "-docs", harness.Checkout+"/docs", "-messages", "5000",
		"-pause", "0")
	demo.Env = append(os.Environ(), "TMPDIR="+scratch, claim.DirVariable+"=")
	output := &brokenPipes{of: demo}
	demo.Stdout = output
	o := harness.Run(t, demo)
	require.Zero(t, o.Status, o.Stderr)
	const sound = "confirmed 5000, arrived 5000, lost 0, doubled 0, out of order 0"
	require.Regexp(t, "(?s)"+sound+".*losing the leader's machine.*"+sound, output.text.String())
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	require.Empty(t, left)
	claims, err := filepath.Glob("/dev/shm/barge-[0-9]*/*.json")
	require.NoError(t, err)
	for _, path := range claims {
		text, _ := os.ReadFile(path)
		require.NotContains(t, string(text), scratch)
	}
}

func TestBacklogWaitsThroughARestartForThePartner(t *testing.T) {
	t.Parallel()
	branch, hq := harness.Examples(t)
	branch.MustStart()
	branch.Barge("put", "ORDERS", "--lines", "one\ntwo")
	branch.AwaitChannel("BRANCH.HQ", admin.Retrying, "connection refused")
	status := harness.Run(t, branch.Command("status"))
	require.Equal(t, 6, status.Status)
	require.Contains(t, status.Stdout, "channel BRANCH.HQ is RETRYING: cannot reach HQ")

	require.NoError(t, branch.Stop())
	branch.MustStart()
	branch.Barge("put", "ORDERS", "three")
	branch.KillRole(admin.RoleSupervisor)
	branch.MustStart()
	hq.MustStart()
	require.Equal(t, "one\ntwo\nthree\n", hq.Barge("get", "ORDERS", "--count", "3", "--lines", "--wait", "2m"))
}

func TestMessageCrossesWholeAndIsAnswered(t *testing.T) {
	t.Parallel()
	branch, hq := harness.StartExamples(t)
	ctx := harness.Context(t)
	atBranch := branch.Dial()
	atHQ := hq.Dial()
	largest := make([]byte, wire.MaxInline-len("till7"))
	_, _ = rand.NewChaCha8([32]byte{}).Read(largest)
	for _, sent := range []client.Message{
		{Type: 1, Persistence: client.Persistent, ReplyTo: "REPLIES"},
		{
			Body:        []byte("\x00\xff\r\n"),
			Type:        1<<63 - 1,
			Priority:    9,
			Persistence: client.NonPersistent,
			CorrelID:    []byte{0},
			ReplyTo:     "REPLIES",
		},
		{
			Body:        largest,
			Type:        2,
			Persistence: client.Persistent,
			Properties:  map[string]string{"till": "7"},
			ReplyTo:     "REPLIES",
		},
	} {
		id, err := atBranch.Put(ctx, "ORDERS", sent)
		require.NoError(t, err)
		got, err := atHQ.Get(ctx, "ORDERS", site.Patience)
		require.NoError(t, err)
		require.True(t, bytes.Equal(sent.Body, got.Body))
		want := []any{
			id, sent.Type, sent.Priority, sent.Persistence, sent.CorrelID, sent.Properties, "REPLIES@BRANCH", "BRANCH",
		}
		require.Equal(t, want,
			[]any{
				got.ID, got.Type, got.Priority, got.Persistence, got.CorrelID, got.Properties, got.ReplyTo, got.Origin,
			})

		_, err = atHQ.Put(ctx, got.ReplyTo, client.Message{CorrelID: got.ID[:]})
		require.NoError(t, err)
		reply, err := atBranch.Get(ctx, "REPLIES", site.Patience)
		require.NoError(t, err)
		require.Equal(t, id[:], reply.CorrelID)
	}
}

func TestHeartbeatsKeepAnIdleLinkAndFindASilentOne(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	proxy := harness.NewProxy(t, address)
	a := harness.StartManager(t, harness.Sender(proxy.Address)+"heartbeat = '1s'\n")
	harness.Eventually(t, func() error {
		if proxy.Returned.Load() < 6 {
			return errors.New("too few heartbeats")
		}
		return nil
	})
	require.EqualValues(t, 1, proxy.Connections.Load())

	proxy.Era.Add(1)
	a.Barge("put", "Q@B", "into the silence")
	require.Equal(t, "into the silence", b.Barge("get", "Q", "--wait", "2m"))
	a.AwaitLog("nothing has come from B for 2.5s")
	require.Equal(t, 0, b.Depth("Q"))
}

func TestFullQueuePausesTheChannelAndSaysSo(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	a := harness.StartManager(t, harness.Sender(address))
	b.Barge("queue", "alter", "Q", "--max-depth", "2")
	a.Barge("put", "Q@B", "--lines", "1\n2\n3\n4\n5\n")
	a.AwaitChannel("LINK", admin.Paused, "queue Q is full")
	b.AwaitChannel("LINK", admin.Paused, "queue Q is full")
	require.Equal(t, "12345", b.Barge("get", "Q", "--count", "5", "--wait", "2m"))
	a.AwaitChannel("LINK", admin.Running, "")
}

func TestRefusedChannelSaysWhyAndKeepsItsMessages(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(address, "192.0.2.1"))
	a := harness.StartManager(t, harness.Sender(address))
	a.Barge("put", "Q@B", "kept")
	a.AwaitChannel("LINK", admin.Retrying, "does not allow 127.0.0.1")
	b.AwaitChannel("LINK", admin.Inactive, "does not allow 127.0.0.1")
	require.Contains(t, harness.Run(t, b.Command("status")).Stdout, "channel LINK was dialled, but did not start")

	b.Barge("channel", "alter", "LINK", "--allow", "127.0.0.0/8", "--partner", "Z")
	a.AwaitChannel("LINK", admin.Retrying, "expects partner Z, but has met A")
	b.Barge("channel", "delete", "LINK")
	a.AwaitChannel("LINK", admin.Retrying, `B has no channel "LINK"`)
	require.Equal(t, 0, b.Depth("Q"))

	b.Barge("channel", "define", "LINK", "--type", "receiver", "--allow", "127.0.0.1", "--user", "a")
	require.Equal(t, "kept", b.Barge("get", "Q", "--wait", "2m"))
}

func TestRestoredSenderHoldsUntilResolved(t *testing.T) {
	t.Parallel()
	a, b := harness.RestoreSender(t)
	b.AwaitChannel("LINK", admin.Inactive, "A has been restored or cloned")
	a.Barge("channel", "resolve", "LINK", "--dead-letter")
	a.Barge("put", "Q@B", "next")
	require.Equal(t, "next", b.Barge("get", "Q", "--wait", "2m"))
	require.Equal(t, "once", a.Barge("get", "SYSTEM.DEAD.LETTER.QUEUE"))
}

func TestLossAtARebuiltPartnerNeedsAttentionUntilAccepted(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	a := harness.StartManager(t, harness.Sender(address))
	a.Barge("put", "Q@B", "--lines", "1\n2")
	a.AwaitDepth("B", 0)
	require.NoError(t, errors.Join(b.Stop(), os.RemoveAll(b.Dir.Data()), os.Remove(b.Dir.StoreID())))
	b.MustStart()
	a.AwaitLog("lacks messages that it had confirmed")
	a.AwaitChannel("LINK", admin.Running, "")
	require.Contains(t, harness.Run(t, a.Command("status")).Stdout,
		"B has been rebuilt or restored, and lacks 2 messages")
	a.Barge("channel", "resolve", "LINK", "--accept-loss")
	a.Barge("status")
}

func TestRubbishOnThePortHarmsNobody(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	b.Barge("put", "Q", "safe")
	before := b.Running()
	greeting := func(hello wire.Hello) string { return string(wire.Append([]byte(wire.Magic), &hello)) }
	asClient := greeting(wire.Hello{Version: wire.Version})
	asSender := greeting(wire.Hello{
		Version: wire.Version, Role: wire.RoleSender, Name: "LINK", Manager: "A", Heartbeat: time.Hour,
	})
	for rubbish, want := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":         "does not speak HTTP",
		"x":                              "does not speak Barge's protocol",
		strings.Repeat("\xff", 100_000):  "does not speak Barge's protocol",
		wire.Magic + "\xff\xff\xff\xff":  "does not speak Barge's protocol",
		greeting(wire.Hello{Version: 2}): "protocol version 2",
		greeting(wire.Hello{Version: wire.Version, Role: wire.RoleChannel, Name: "LINK"}): "only clients and channels",
		asClient + "\xff\xff\xff\xff":             "a frame claims 4294967295 bytes",
		asClient + "\x00\x00\x00\x01\xee":         "frame kind 238 is unknown",
		asClient + "\x00\x00\x00\x03\x0a\x01\x7f": "is malformed",
		asSender + "\x7f\xff\xff\xff":             "a frame claims 2147483647 bytes",
		asSender + "\x00\x00\x00\x01\x2c":         "out of place",
	} {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(site.Patience)))
		_, err = conn.Write([]byte(rubbish))
		require.NoError(t, err)
		answer, err := io.ReadAll(conn)
		require.NoError(t, errors.Join(err, conn.Close()))
		require.Contains(t, string(answer), want)
	}
	b.AwaitLog("refused a caller")
	for i, p := range b.Running() {
		require.Equal(t, before[i].PID, p.PID)
	}
	require.Equal(t, "safe", b.Barge("get", "Q", "--all"))
}
