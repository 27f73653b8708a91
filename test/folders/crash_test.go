package folders

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

// maxSyncs is far more than one file takes.
const maxSyncs = 40

// killAtSync kills a command as it begins its nth fsync. It reports false if the command succeeded before that.
// A sync follows each step that changes a folder, so this can stop it between any two.
func killAtSync(t *testing.T, n int, cmd *exec.Cmd) bool {
	t.Helper()
	harness.NeedProgram(t, "strace")
	require.Less(t, n, maxSyncs)
	inject := fmt.Sprintf("inject=fsync:signal=KILL:when=%d", n)
	traced := exec.Command("strace", "-qq", "-o", os.DevNull, "-e", "trace=fsync", "-e", inject, cmd.Path)
	traced.Args = append(traced.Args, cmd.Args[1:]...)
	o := harness.Run(t, traced)
	require.Contains(t, []int{0, -1}, o.Status, o.Stderr)
	return o.Status != 0
}

// Each time, a new file has taken the name before the watcher is back.
func TestWatcherKilledAtEachStepSendsEachFileOnce(t *testing.T) { onEachDisk(t, crashWatcher) }

func crashWatcher(t *testing.T, d disk) {
	m := harness.StartManager(t, harness.OneQueue)
	n := 1
	for ; ; n++ {
		out := d.folderWith(files{"day/n.csv": "first"})
		killed := killAtSync(t, n, sendOnce(m, out))
		d.crash()
		want := files{"day/n.csv": "first"}
		if len(visible(t, out)) == 0 {
			write(t, out, files{"day/n.csv": "first"}) // the same in all but being another file
			want["day/n.2.csv"] = "first"
		}
		succeed(t, sendOnce(m, out))
		require.Equal(t, len(want), m.Depth("Q"), "killed at sync %d", n)
		require.Equal(t, want, visible(t, filepath.Join(out, ".sent")))
		left, err := os.ReadDir(filepath.Join(out, ".barge-watch"))
		require.NoError(t, err)
		require.Len(t, left, 1, "more than the lock")
		in := t.TempDir()
		succeed(t, collectAll(m, in))
		require.Equal(t, want, visible(t, filepath.Join(in, "QM1")))
		if !killed {
			break
		}
	}
	require.Greater(t, n, 8)
}

// Each time, a program has taken away whatever was saved before the collector is back.
func TestCollectorKilledAtEachStepSavesEachFileOnce(t *testing.T) { onEachDisk(t, crashCollector) }

func crashCollector(t *testing.T, d disk) {
	m := harness.StartManager(t, harness.OneQueue)
	out := t.TempDir()
	n := 1
	for ; ; n++ {
		write(t, out, files{"day/n.csv": "first"})
		succeed(t, sendOnce(m, out))
		in := d.folderWith(nil)
		killed := killAtSync(t, n, collectAll(m, in))
		d.crash()
		early := visible(t, in)
		if !killed {
			require.Equal(t, files{"QM1/day/n.csv": "first"}, early)
			break
		}
		require.NoError(t, os.RemoveAll(filepath.Join(in, "QM1")))
		m.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.Held == 0 })
		succeed(t, collectAll(m, in))
		late := visible(t, in)
		require.Equal(t, 1, len(early)+len(late), "killed at sync %d", n)
		maps.Copy(early, late)
		require.Equal(t, files{"QM1/day/n.csv": "first"}, early)
		require.Len(t, visible(t, filepath.Join(in, ".barge-saved")), 2, "more than the lock and the ledger")
	}
	require.Greater(t, n, 8)
}

// leaveInDoubt returns a folder whose n.csv has been stored, and is still claimed. It also returns where that is.
func leaveInDoubt(t *testing.T, m harness.Manager) (out, claim string) {
	t.Helper()
	for n := 1; ; n++ {
		out = t.TempDir()
		write(t, out, files{"n.csv": "first"})
		require.True(t, killAtSync(t, n, sendOnce(m, out)))
		names := slices.Collect(maps.Keys(claimed(t, out)))
		if len(names) == 0 {
			continue
		}
		// No sync lies between the put and the move, so the move is undone instead.
		claim = filepath.Join(out, ".barge-watch", names[0])
		succeed(t, sendOnce(m, out))
		require.NoError(t, os.Mkdir(filepath.Dir(claim), 0o700))
		require.NoError(t, os.Rename(filepath.Join(out, ".sent", "n.csv"), claim))
		return out, claim
	}
}

func TestFileInDoubtIsNotStoredAgain(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	out, _ := leaveInDoubt(t, m)

	// A refusal must not make a new file of it.
	m.Barge("queue", "alter", "Q", "--max-bytes", "1")
	harness.Run(t, sendOnce(m, out)).RequireFailure(t, 1, "could not be sent")
	require.Len(t, claimed(t, out), 1)
	m.Barge("queue", "alter", "Q", "--max-bytes", "1MiB")

	require.Contains(t, succeed(t, sendOnce(m, out)), "n.csv was sent before")
	require.Equal(t, 1, m.Depth("Q"))
	require.Equal(t, files{"n.csv": "first"}, visible(t, filepath.Join(out, ".sent")))
}

func TestFileThatChangedAfterItWasStoredIsSentAgain(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	out, claim := leaveInDoubt(t, m)
	write(t, filepath.Dir(claim), files{"n.csv": "first, and more"})
	require.Contains(t, succeed(t, sendOnce(m, out, "--delete")), "changed after it was sent")
	require.Equal(t, files{"n.csv": "first, and more"}, visible(t, out))
	succeed(t, sendOnce(m, out, "--delete"))
	in := t.TempDir()
	succeed(t, collectAll(m, in))
	require.Equal(t, files{"QM1/n.csv": "first", "QM1/n.2.csv": "first, and more"}, visible(t, in))
}

func TestFileInDoubtBeyondTheKeyWindowIsSavedOnce(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "key_window = '1s'\n"+harness.OneQueue)
	out, _ := leaveInDoubt(t, m)
	in := t.TempDir()
	succeed(t, collectAll(m, in))
	require.NoError(t, os.Remove(filepath.Join(in, "QM1", "n.csv")))
	m.Barge("put", "Q", "clock", "--key", "clock")
	harness.Until(t, "the keys to expire", func() bool {
		m.Barge("put", "Q", "clock", "--key", "clock")
		return m.Depth("Q") == 2
	})

	require.Contains(t, succeed(t, sendOnce(m, out)), "the manager remembered no earlier try")
	require.Equal(t, 3, m.Depth("Q"))
	require.Contains(t, succeed(t, collectAll(m, in)), "QM1/n.csv was saved before")
	require.Empty(t, visible(t, in))
}
