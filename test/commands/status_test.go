package commands

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestQueuesNeedAttentionUntilTheyAreSeenTo(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "")
	for queue, c := range map[string]struct{ settings, attention string }{
		"DEEP":   {"--warn-depth=2", "holds 2 messages, and its warn_depth is 2: see to its consumer"},
		"OLD":    {"--warn-age=1s", "its warn_age is 1s: see to its consumer"},
		"FULL":   {"--max-depth=2", "is full at 2 messages: take some off it"},
		"KERNEL": {"--warn-depth=2 --type=kernel --key=" + harness.FreeKey().String(), "its warn_depth is 2"},
	} {
		m.Barge(append([]string{"queue", "define", queue}, strings.Fields(c.settings)...)...)
		m.Barge("put", queue, "--lines", "1\n2")
		m.AwaitAttention(c.attention)
		m.Barge("get", queue, "--count=2", "--wait=1m")
		m.AwaitCalm()
	}
	m.Barge("put", config.DeadLetterQueue, "lost")
	m.AwaitAttention("the dead-letter queue holds 1 message")
	m.Barge("queue", "clear", config.DeadLetterQueue)
	require.Contains(t, m.Barge("status", "--json"), `"attention": []`)
}

func TestBadReloadKeepsTheOldDefinitionsAndStatusSaysSo(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	good := harness.Receiver(address, "127.0.0.1")
	m := harness.StartManager(t, good)
	m.Barge("put", "Q", "kept")
	dump := m.Barge("dump")
	processes := m.Running()
	for bad, cause := range map[string]string{
		"[[queue]]\nname = 'NEW'\n[[queue]]\nname = 'R'\nmax_dpeth = 1\n": "barge.toml:5",
		"[[queue": "barge.toml:1",
		"[[listener]]\nname = 'L'\ncertificate = 'absent.pem'\naddress = '" + site.FreeAddress() + "'\n": "absent.pem",
	} {
		require.NoError(t, m.Define(bad))
		m.AwaitAttention("barge.toml has changed since it was applied: run `barge reload`")
		require.NoError(t, m.Signal(processes[0], syscall.SIGHUP))
		m.AwaitAttention("the last reload failed")
		m.AwaitAttention(cause)
		require.Equal(t, dump, m.Barge("dump"))
		for i, p := range m.Running() {
			require.Equal(t, processes[i].PID, p.PID)
		}
		require.Equal(t, "B", harness.Dial(t, "barge://"+address).Manager())
		require.NoError(t, m.Define(good))
		m.Barge("status")
		m.Barge("reload")
	}
	require.Equal(t, "kept", m.Barge("get", "Q"))
}

func TestEditToAnIncludedFileIsRememberedAcrossARestartOfQmgr(t *testing.T) {
	t.Parallel()
	included := harness.WriteFile(t, "more.toml", harness.OneQueue)
	m := harness.StartManager(t, fmt.Sprintf("include = [%q]", included))
	m.Barge("status")
	require.NoError(t, os.WriteFile(included, []byte(harness.OneQueue+"max_depth = 9\n"), 0o600))
	m.KillRole(admin.RoleQmgr)
	m.AwaitAttention(included + " has changed")
	m.Barge("reload")
	m.Barge("status")
}

func TestProcessThatKeepsRestartingNeedsAttention(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.Receiver(site.FreeAddress(), "127.0.0.1"))
	for range 3 {
		m.Running()
		m.Barge("status")
		m.KillRole(admin.RoleChanmgr)
	}
	m.AwaitAttention("chanmgr LINK keeps restarting, 3 times or more in 10 minutes, last for this: signal: killed: " +
		"see `barge logs --channel LINK`")
	m.Barge("channel", "restart", "LINK")
	m.AwaitCalm()
}

func TestStoreNearItsMaxDiskNeedsAttention(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "max_disk = '128MiB'\n"+harness.OneQueue)
	for conn, puts := m.Dial(), 0; puts < 80 || harness.Run(t, m.Command("status")).Status == 0; puts++ {
		_, err := conn.Put(harness.Context(t), "Q", client.Message{Body: make([]byte, 1<<20)})
		require.NoError(t, err)
	}
	m.AwaitAttention("and max_disk is 128 MiB: take messages off")
	m.Barge("queue", "clear", "Q")
	m.AwaitCalm()
}

func TestDiskNeedsAttentionBeforeAndWhenItIsFull(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	m := harness.NewManager(t, harness.OneQueue)
	disk := harness.MountSmallDisk(t, m.Dir.Data(), "32m")
	m.MustStart()
	m.Barge("put", "Q", "first")
	m.Barge("status")
	m.RequireFinding("disk", "ok", "free of 32 MiB")
	m.RequireFinding("disk", "attention", "which is memory")

	ballast := harness.FillDisk(t, disk, 3<<20)
	m.AwaitAttention("is nearly full")
	m.RequireFinding("disk", "attention", "is nearly full")
	for conn, err := m.Dial(), error(nil); err == nil; {
		_, err = conn.Put(harness.Context(t), "Q", client.Message{Body: make([]byte, 100<<10)})
	}
	m.AwaitAttention("is full: take messages off their queues, or free some space")
	require.NoError(t, os.Remove(ballast))
	m.AwaitCalm()
	require.NoError(t, m.Stop()) // before its disk is taken away
}
