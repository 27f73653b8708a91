package test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/site"
)

func TestEveryProcessIsKilledAndNothingIsLostOrDoubled(t *testing.T) {
	branch, hq := startExamples(t)
	ordeal := &site.Ordeal{Branch: branch.Site, HQ: hq.Site, Messages: 100_000, Rounds: 6, Seed: 1}
	tally, err := ordeal.Run(t.Context())
	require.NoError(t, err)
	t.Logf("%+v", tally)
	require.True(t, tally.Sound())
	require.Equal(t, 100_000, tally.ConfirmedArrived)
	require.Equal(t, 60, tally.Kills)
}

func TestDemoLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	demo := exec.Command("demo", "-bin", bin, "-docs", "../docs", "-messages", "5000", "-pause", "0")
	demo.Env = append(os.Environ(), "TMPDIR="+scratch, claim.DirVariable+"=")
	o := run(t, demo)
	require.Zero(t, o.status, o.stderr)
	require.Contains(t, o.stdout, "confirmed 5000, arrived 5000, lost 0, doubled 0, out of order 0")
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
	branch, hq := examples(t)
	branch.start()
	branch.barge("put", "ORDERS", "--lines", "one\ntwo")
	branch.awaitChannel("BRANCH.HQ", admin.Retrying, "connection refused")
	status := run(t, branch.Command("status"))
	require.Equal(t, 6, status.status)
	require.Contains(t, status.stdout, "channel BRANCH.HQ is RETRYING: cannot reach HQ")

	require.NoError(t, branch.Stop())
	branch.start()
	branch.barge("put", "ORDERS", "three")
	branch.kill(admin.RoleSupervisor)
	branch.start()
	hq.start()
	require.Equal(t, "one\ntwo\nthree\n", hq.barge("get", "ORDERS", "--count", "3", "--lines", "--wait", "2m"))
}

func TestMessageCrossesWholeAndIsAnswered(t *testing.T) {
	t.Parallel()
	branch, hq := startExamples(t)
	ctx, atBranch, atHQ := patient(t), branch.dial(), hq.dial()
	largest := make([]byte, wire.MaxInline-len("till7"))
	_, _ = rand.NewChaCha8([32]byte{}).Read(largest)
	for _, sent := range []client.Message{
		{Type: 1, Persistence: client.Persistent, ReplyTo: "REPLIES"},
		{Body: []byte("\x00\xff\r\n"), Type: 1<<63 - 1, Priority: 9, Persistence: client.NonPersistent, CorrelID: []byte{0}, ReplyTo: "REPLIES"},
		{Body: largest, Type: 2, Persistence: client.Persistent, Properties: map[string]string{"till": "7"}, ReplyTo: "REPLIES"},
	} {
		id, err := atBranch.Put(ctx, "ORDERS", sent)
		require.NoError(t, err)
		got, err := atHQ.Get(ctx, "ORDERS", site.Patience)
		require.NoError(t, err)
		require.True(t, bytes.Equal(sent.Body, got.Body))
		require.Equal(t, []any{id, sent.Type, sent.Priority, sent.Persistence, sent.CorrelID, sent.Properties, "REPLIES@BRANCH", "BRANCH"},
			[]any{got.ID, got.Type, got.Priority, got.Persistence, got.CorrelID, got.Properties, got.ReplyTo, got.Origin})

		_, err = atHQ.Put(ctx, got.ReplyTo, client.Message{CorrelID: got.ID[:]})
		require.NoError(t, err)
		reply, err := atBranch.Get(ctx, "REPLIES", site.Patience)
		require.NoError(t, err)
		require.Equal(t, id[:], reply.CorrelID)
	}
}

// sender and receiver define managers A and B, which channel LINK joins.
func sender(address string) string {
	return fmt.Sprintf("name = 'A'\n[[channel]]\nname = 'LINK'\ntype = 'sender'\npartner = 'B'\naddress = %q\n", address)
}

func receiver(address, allow string) string {
	return fmt.Sprintf(`name = "B"
[[listener]]
name = "MAIN"
address = %q
[[queue]]
name = "Q"
[[grant]]
who = "a"
queue = "Q"
privileges = ["deliver"]
[[channel]]
name = "LINK"
type = "receiver"
user = "a"
allow = [%q]
`, address, allow)
}

func TestHeartbeatsKeepAnIdleLinkAndFindASilentOne(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := startManager(t, receiver(address, "127.0.0.1"))
	proxy := newProxy(t, address)
	a := startManager(t, sender(proxy.address)+"heartbeat = '1s'\n")
	eventually(t, func() error {
		if proxy.returned.Load() < 6 {
			return errors.New("too few heartbeats")
		}
		return nil
	})
	require.EqualValues(t, 1, proxy.connections.Load())

	proxy.era.Add(1)
	a.barge("put", "Q@B", "into the silence")
	require.Equal(t, "into the silence", b.barge("get", "Q", "--wait", "2m"))
	a.awaitLog("nothing has come from B for 2.5s")
	require.Equal(t, 0, b.depth("Q"))
}

func TestFullQueuePausesTheChannelAndSaysSo(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b, a := startManager(t, receiver(address, "127.0.0.1")), startManager(t, sender(address))
	b.barge("queue", "alter", "Q", "--max-depth", "2")
	a.barge("put", "Q@B", "--lines", "1\n2\n3\n4\n5\n")
	a.awaitChannel("LINK", admin.Paused, "queue Q is full")
	b.awaitChannel("LINK", admin.Paused, "queue Q is full")
	require.Equal(t, "12345", b.barge("get", "Q", "--count", "5", "--wait", "2m"))
	a.awaitChannel("LINK", admin.Running, "")
}

func TestRefusedChannelSaysWhyAndKeepsItsMessages(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b, a := startManager(t, receiver(address, "192.0.2.1")), startManager(t, sender(address))
	a.barge("put", "Q@B", "kept")
	a.awaitChannel("LINK", admin.Retrying, "does not allow 127.0.0.1")
	b.awaitChannel("LINK", admin.Inactive, "does not allow 127.0.0.1")
	require.Contains(t, run(t, b.Command("status")).stdout, "channel LINK was dialled, but did not start")

	b.barge("channel", "alter", "LINK", "--allow", "127.0.0.0/8", "--partner", "Z")
	a.awaitChannel("LINK", admin.Retrying, "expects partner Z, but has met A")
	b.barge("channel", "delete", "LINK")
	a.awaitChannel("LINK", admin.Retrying, `B has no channel "LINK"`)
	require.Equal(t, 0, b.depth("Q"))

	b.barge("channel", "define", "LINK", "--type", "receiver", "--allow", "127.0.0.1", "--user", "a")
	require.Equal(t, "kept", b.barge("get", "Q", "--wait", "2m"))
}

// restoreSender leaves a holding its channel, with a message "once" that b has had already.
func restoreSender(t *testing.T) (a, b manager) {
	address := site.FreeAddress()
	a, b = startManager(t, sender(address)), newManager(t, receiver(address, "127.0.0.1"))
	a.barge("put", "Q@B", "once")
	require.NoError(t, a.Stop())
	backup := t.TempDir() + "/data"
	require.NoError(t, os.CopyFS(backup, os.DirFS(a.Dir.Data())))
	b.start()
	a.start()
	require.Equal(t, "once", b.barge("get", "Q", "--wait", "2m"))

	require.NoError(t, errors.Join(a.Stop(), os.RemoveAll(a.Dir.Data()), os.Rename(backup, a.Dir.Data())))
	a.start()
	a.awaitChannel("LINK", admin.Retrying, "barge channel resolve LINK")
	return a, b
}

func TestRestoredSenderHoldsUntilResolved(t *testing.T) {
	t.Parallel()
	a, b := restoreSender(t)
	b.awaitChannel("LINK", admin.Inactive, "A has been restored or cloned")
	a.barge("channel", "resolve", "LINK", "--dead-letter")
	a.barge("put", "Q@B", "next")
	require.Equal(t, "next", b.barge("get", "Q", "--wait", "2m"))
	require.Equal(t, "once", a.barge("get", "SYSTEM.DEAD.LETTER.QUEUE"))
}

func TestLossAtARebuiltPartnerNeedsAttentionUntilAccepted(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b, a := startManager(t, receiver(address, "127.0.0.1")), startManager(t, sender(address))
	a.barge("put", "Q@B", "--lines", "1\n2")
	a.awaitDepth("B", 0)
	require.NoError(t, errors.Join(b.Stop(), os.RemoveAll(b.Dir.Data()), os.Remove(b.Dir.StoreID())))
	b.start()
	a.awaitLog("lacks messages that it had confirmed")
	a.awaitChannel("LINK", admin.Running, "")
	require.Contains(t, run(t, a.Command("status")).stdout, "B has been rebuilt or restored, and lacks 2 messages")
	a.barge("channel", "resolve", "LINK", "--accept-loss")
	a.barge("status")
}

func TestRubbishOnThePortHarmsNobody(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := startManager(t, receiver(address, "127.0.0.1"))
	b.barge("put", "Q", "safe")
	before := b.running()
	greeting := func(hello wire.Hello) string { return string(wire.Append([]byte(wire.Magic), &hello)) }
	asClient := greeting(wire.Hello{Version: wire.Version})
	asSender := greeting(wire.Hello{Version: wire.Version, Role: wire.RoleSender, Name: "LINK", Manager: "A", Heartbeat: time.Hour})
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
	b.awaitLog("refused a caller")
	for i, p := range b.running() {
		require.Equal(t, before[i].PID, p.PID)
	}
	require.Equal(t, "safe", b.barge("get", "Q", "--all"))
}
