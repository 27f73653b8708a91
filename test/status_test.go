package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

// awaitCalm waits until nothing needs attention.
func (m manager) awaitCalm() {
	m.t.Helper()
	eventually(m.t, func() error {
		if o := run(m.t, m.Command("status")); o.status != 0 {
			return fmt.Errorf("status exits %d:\n%s", o.status, o.stdout)
		}
		return nil
	})
}

// mountSmallDisk is for a test that is inOwnNamespace.
func mountSmallDisk(t *testing.T, dir, size string) string {
	require.NoError(t, syscall.Mount("small", dir, "tmpfs", 0, "mode=0700,size="+size))
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// fillDisk returns a file that takes all but some bytes of a small disk.
func fillDisk(t *testing.T, dir string, leave int) string {
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(dir, &disk))
	ballast := filepath.Join(dir, "ballast")
	require.NoError(t, os.WriteFile(ballast, make([]byte, int(disk.Bavail)*int(disk.Bsize)-leave), 0o600))
	return ballast
}

func TestQueuesNeedAttentionUntilTheyAreSeenTo(t *testing.T) {
	t.Parallel()
	m := startManager(t, "")
	for queue, c := range map[string]struct{ settings, attention string }{
		"DEEP":   {"--warn-depth=2", "holds 2 messages, and its warn_depth is 2: see to its consumer"},
		"OLD":    {"--warn-age=1s", "its warn_age is 1s: see to its consumer"},
		"FULL":   {"--max-depth=2", "is full at 2 messages: take some off it"},
		"KERNEL": {"--warn-depth=2 --type=kernel --key=" + freeKey().String(), "its warn_depth is 2"},
	} {
		m.barge(append([]string{"queue", "define", queue}, strings.Fields(c.settings)...)...)
		m.barge("put", queue, "--lines", "1\n2")
		m.awaitAttention(c.attention)
		m.barge("get", queue, "--count=2", "--wait=1m")
		m.awaitCalm()
	}
	m.barge("put", config.DeadLetterQueue, "lost")
	m.awaitAttention("the dead-letter queue holds 1 message")
	m.barge("queue", "clear", config.DeadLetterQueue)
	require.Contains(t, m.barge("status", "--json"), `"attention": []`)
}

func TestBadReloadKeepsTheOldDefinitionsAndStatusSaysSo(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	good := receiver(address, "127.0.0.1")
	m := startManager(t, good)
	m.barge("put", "Q", "kept")
	dump, processes := m.barge("dump"), m.running()
	for bad, cause := range map[string]string{
		"[[queue]]\nname = 'NEW'\n[[queue]]\nname = 'R'\nmax_dpeth = 1\n": "barge.toml:5",
		"[[queue": "barge.toml:1",
		"[[listener]]\nname = 'L'\ncertificate = 'absent.pem'\naddress = '" + site.FreeAddress() + "'\n": "absent.pem",
	} {
		require.NoError(t, m.Define(bad))
		m.awaitAttention("barge.toml has changed since it was applied: run `barge reload`")
		require.NoError(t, m.Signal(processes[0], syscall.SIGHUP))
		m.awaitAttention("the last reload failed")
		m.awaitAttention(cause)
		require.Equal(t, dump, m.barge("dump"))
		for i, p := range m.running() {
			require.Equal(t, processes[i].PID, p.PID)
		}
		require.Equal(t, "B", dial(t, "barge://"+address).Manager())
		require.NoError(t, m.Define(good))
		m.barge("status")
		m.barge("reload")
	}
	require.Equal(t, "kept", m.barge("get", "Q"))
}

func TestEditToAnIncludedFileIsRememberedAcrossARestartOfQmgr(t *testing.T) {
	t.Parallel()
	included := writeFile(t, "more.toml", oneQueue)
	m := startManager(t, fmt.Sprintf("include = [%q]", included))
	m.barge("status")
	require.NoError(t, os.WriteFile(included, []byte(oneQueue+"max_depth = 9\n"), 0o600))
	m.kill(admin.RoleQmgr)
	m.awaitAttention(included + " has changed")
	m.barge("reload")
	m.barge("status")
}

func TestProcessThatKeepsRestartingNeedsAttention(t *testing.T) {
	t.Parallel()
	m := startManager(t, receiver(site.FreeAddress(), "127.0.0.1"))
	for range 3 {
		m.running()
		m.barge("status")
		m.kill(admin.RoleChanmgr)
	}
	m.awaitAttention("chanmgr LINK keeps restarting, 3 times or more in 10 minutes, last for this: signal: killed: see `barge logs --channel LINK`")
	m.barge("channel", "restart", "LINK")
	m.awaitCalm()
}

func TestStoreNearItsMaxDiskNeedsAttention(t *testing.T) {
	t.Parallel()
	m := startManager(t, "max_disk = '128MiB'\n"+oneQueue)
	for conn, puts := m.dial(), 0; puts < 80 || run(t, m.Command("status")).status == 0; puts++ {
		_, err := conn.Put(patient(t), "Q", client.Message{Body: make([]byte, 1<<20)})
		require.NoError(t, err)
	}
	m.awaitAttention("and max_disk is 128 MiB: take messages off")
	m.barge("queue", "clear", "Q")
	m.awaitCalm()
}

func TestDiskNeedsAttentionBeforeAndWhenItIsFull(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	m := newManager(t, oneQueue)
	disk := mountSmallDisk(t, m.Dir.Data(), "32m")
	m.start()
	m.barge("put", "Q", "first")
	m.barge("status")
	m.requireFinding("disk", "ok", "free of 32 MiB")
	m.requireFinding("disk", "attention", "which is memory")

	ballast := fillDisk(t, disk, 3<<20)
	m.awaitAttention("is nearly full")
	m.requireFinding("disk", "attention", "is nearly full")
	for conn, err := m.dial(), error(nil); err == nil; {
		_, err = conn.Put(patient(t), "Q", client.Message{Body: make([]byte, 100<<10)})
	}
	m.awaitAttention("is full: take messages off their queues, or free some space")
	require.NoError(t, os.Remove(ballast))
	m.awaitCalm()
	require.NoError(t, m.Stop()) // before its disk is taken away
}
