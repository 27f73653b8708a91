package folders

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

const openToNobody = harness.OneQueue + "[[grant]]\nwho = 'nobody'\nqueue = 'Q'\nprivileges = ['deliver']\n"

func startWatcher(t *testing.T, m harness.Manager, dir string, more ...string) *service {
	return startService(t, m.Command(append([]string{"put", "Q", "--watch", dir, "--settle", "0"}, more...)...))
}

func requireCollected(t *testing.T, m harness.Manager, want files) {
	t.Helper()
	in := t.TempDir()
	succeed(t, collectAll(m, in))
	require.Equal(t, want, visible(t, filepath.Join(in, "QM1")))
}

func TestFileIsLeftWhileItIsOpenForWriting(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	out := t.TempDir()
	slow, err := os.Create(filepath.Join(out, "slow.csv"))
	require.NoError(t, err)
	watcher := startWatcher(t, m, out)
	watcher.awaitLog("slow.csv for now: a program has it open for writing")
	write(t, out, files{"quick.csv": "quick"})
	watcher.awaitLog("sent quick.csv")
	require.Equal(t, 1, m.Depth("Q"))

	_, err = slow.WriteString("at last")
	require.NoError(t, err)
	require.NoError(t, slow.Close())
	watcher.awaitLog("sent slow.csv")
	requireCollected(t, m, files{"quick.csv": "quick", "slow.csv": "at last"})
}

func TestFileIsLeftUntilItHasSettled(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	out := t.TempDir()
	write(t, out, files{"growing.csv": "", "still.csv": "still"})
	watcher := startService(t, m.Command("put", "Q", "--watch", out, "--settle", "2s"))
	growing := ""
	harness.Until(t, "the file that is still to be sent", func() bool {
		growing += "line\n"
		require.NoError(t, os.WriteFile(filepath.Join(out, "growing.csv"), []byte(growing), 0o644))
		return strings.Contains(watcher.log(), "sent still.csv")
	})
	watcher.awaitLog("sent growing.csv")
	requireCollected(t, m, files{"growing.csv": growing, "still.csv": "still"})
}

func TestFileThatChangesWhileItWaitsForRoomIsSentOnlyAsItEnds(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue+"max_depth = 1\n")
	m.Barge("put", "Q", "in the way")
	out := t.TempDir()
	write(t, out, files{"n.csv": "first"})
	otherName := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Link(filepath.Join(out, "n.csv"), otherName))
	watcher := startWatcher(t, m, out, "--wait", "2m", "--delete")
	m.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.WaitingForRoom > 0 })
	require.NoError(t, os.WriteFile(otherName, []byte("second"), 0o644))
	m.Barge("get", "Q")
	watcher.awaitLog("sent n.csv")
	require.Zero(t, watcher.end(syscall.SIGTERM))
	require.Empty(t, visible(t, out))
	requireCollected(t, m, files{"n.csv": "second"})
}

func TestWatcherWaitsOutAManagerThatIsDownOrFull(t *testing.T) {
	t.Parallel()
	m := harness.NewManager(t, harness.OneQueue+"max_depth = 1\n")
	out := t.TempDir()
	all := files{"1.csv": "one", "2.csv": "two"}
	write(t, out, all)
	watcher := startWatcher(t, m, out, "--delete")
	watcher.awaitLog("; waiting")
	require.Equal(t, all, visible(t, out))
	harness.Run(t, sendOnce(m, out)).RequireFailure(t, 1, "another barge put is watching "+out)

	m.MustStart()
	watcher.awaitLog("queue Q is full")
	require.NoError(t, m.Stop())
	m.MustStart()
	in := t.TempDir()
	m.Barge("get", "Q", "--count", "2", "--wait", "2m", "--save-to", in)
	require.Equal(t, all, visible(t, in))
	require.Zero(t, watcher.end(syscall.SIGTERM))
	require.Empty(t, visible(t, out))
}

func TestFileThatDoesNotFitHoldsUpNoSmallerOne(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue+"max_bytes = '100KiB'\n")
	m.Barge("put", "Q", strings.Repeat("x", 60<<10))
	out := t.TempDir()
	large := files{"never.bin": strings.Repeat("n", 200<<10), "later.bin": strings.Repeat("l", 50<<10)}
	write(t, out, large)
	write(t, out, files{"small.csv": "small"})
	watcher := startWatcher(t, m, out)
	watcher.awaitLog("sent small.csv")
	m.Barge("get", "Q")
	watcher.awaitLog("sent later.bin")
	watcher.awaitLog("never.bin: the message takes")
	m.Barge("queue", "alter", "Q", "--max-bytes", "1MiB")
	watcher.awaitLog("sent never.bin")
	require.Equal(t, 1, strings.Count(watcher.log(), "cannot send"), watcher.log())
}

func TestUnreadableFilesHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, openToNobody)
	m.AdmitSystemUsers(t)
	out := harness.PublicDir(t)
	write(t, out, files{"a.csv": "secret", "closed/b.csv": "b", "fixed/c.csv": "c", "z.csv": "z"})
	require.NoError(t, os.Chown(out, harness.Nobody, harness.Nobody))
	require.NoError(t, os.Chmod(filepath.Join(out, "a.csv"), 0o600))
	require.NoError(t, os.Chmod(filepath.Join(out, "closed"), 0o700))
	o := harness.Run(t, harness.AsOrdinaryUser(sendOnce(m, out)))
	o.RequireFailure(t, 1, "3 items in "+out+" could not be sent")
	require.Contains(t, o.Stderr, "a.csv: permission denied")
	require.Contains(t, o.Stderr, "closed: permission denied")
	require.Contains(t, o.Stderr, "c.csv: it cannot be moved out of its folder: permission denied")
	require.Equal(t, files{"a.csv": "secret", "closed/b.csv": "b", "fixed/c.csv": "c"}, visible(t, out))
	requireCollected(t, m, files{"z.csv": "z"})
}

func TestFileThatCannotBePutAwayIsNotSentAgain(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, openToNobody)
	m.AdmitSystemUsers(t)
	out := harness.PublicDir(t)
	done := harness.PublicDir(t)
	write(t, out, files{"n.csv": "n"})
	require.NoError(t, os.Chown(out, harness.Nobody, harness.Nobody))
	o := harness.Run(t, harness.AsOrdinaryUser(sendOnce(m, out, "--move-to", done)))
	o.RequireFailure(t, 1, "n.csv has been sent, but cannot be put away")
	require.Empty(t, succeed(t, sendOnce(m, out, "--move-to", done))) // by another user, who has other keys
	require.Equal(t, files{"n.csv": "n"}, visible(t, done))
	require.Equal(t, 1, m.Depth("Q"))
}

func TestWatcherEndsIfItsFolderIsReplaced(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	out := filepath.Join(t.TempDir(), "out")
	write(t, out, files{"n.csv": "n"})
	watcher := startWatcher(t, m, out)
	watcher.awaitLog("sent n.csv")
	require.NoError(t, os.Rename(out, out+".old"))
	require.NoError(t, os.Mkdir(out, 0o755))
	harness.Until(t, "the watcher to end", watcher.hasExited)
	require.Equal(t, 1, watcher.cmd.ProcessState.ExitCode())
	require.Contains(t, watcher.log(), out+" has been removed or replaced")
}
