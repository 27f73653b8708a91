package folders

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

var (
	ordealFiles = flag.Int("files", 300, "how many files cross from folder to folder")
	ordealKills = flag.Int("kills", 12, "how many kills they meet; at least 6, and at most a tenth of -files")
)

// A sample is one of the ordeal's files. All of it follows from its number.
type sample int

func (n sample) path() string { return fmt.Sprintf("till%d/day%d/%d.csv", n%3, n%7, n) }

func (n sample) mode() fs.FileMode { return []fs.FileMode{0o644, 0o600, 0o755, 0o444}[n%4] }

func (n sample) time() time.Time { return time.Unix(1_500_000_000+int64(n), int64(n)) }

func (n sample) content() string {
	size := int(n) * 37 % 3000
	if n%25 == 1 {
		size = 700_000 // of many chunks, so that kills find some half way
	}
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8), byte(n >> 16)}).Read(content) // which cannot fail
	return string(content)
}

// An ordeal is a watcher at A and a collector at B, with a program that takes each file away as it arrives.
type ordeal struct {
	t                  *testing.T
	a, b               harness.Manager
	out, in            string
	watcher, collector *service
	awaited            map[string]sample
	repeats            int // that the commands met, and said so
}

// The full size is -files 10000 -kills 240.
func TestFilesCrossOnceAndWholeThroughKills(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	o := &ordeal{t: t, out: t.TempDir(), in: t.TempDir(), awaited: map[string]sample{}}
	o.b = harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	o.a = harness.StartManager(t, harness.Sender(address)+"max_retry_pause = '100ms'\n")
	began := time.Now()
	o.startWatcher()
	o.startCollector()
	kills := []func(){
		o.killWatcher,
		o.killCollector,
		func() { o.a.KillRole(admin.RoleQmgr) },
		func() { o.b.KillRole(admin.RoleQmgr) },
		func() { killAndStart(o.a) },
		func() { killAndStart(o.b) },
	}
	written := 0
	underWay := 0
	for round := range *ordealKills {
		share := (round+1)**ordealFiles / *ordealKills - written
		for range share {
			o.write(sample(written))
			written++
		}
		o.takeUntil(share/2 + rand.N(share/2)) // so that each kill comes while files are on their way
		if len(o.awaited) > 0 {
			underWay++
		}
		kills[round%len(kills)]()
	}
	o.takeUntil(0)
	harness.Until(t, "the watcher to finish", func() bool { return len(claimed(t, o.out)) == 0 })
	require.Zero(t, o.watcher.end(syscall.SIGTERM))
	o.a.AwaitDepth("B", 0)
	o.b.AwaitDepth("Q", 0)
	require.Zero(t, o.collector.end(syscall.SIGTERM))

	require.Empty(t, visible(t, o.in), "a second copy")
	require.Empty(t, visible(t, o.out))
	require.Len(t, visible(t, filepath.Join(o.out, ".sent")), *ordealFiles)
	require.Len(t, visible(t, filepath.Join(o.in, ".barge-saved")), 2, "more than the lock and the ledger")
	require.Greater(t, underWay, *ordealKills/2, "too few kills found files on their way")
	o.countRepeats(o.watcher)
	o.countRepeats(o.collector)
	t.Logf("%d files arrived once and whole in %s, through %d kills, %d with files on their way; %d repeats were met",
		written, time.Since(began).Round(time.Second), *ordealKills, underWay, o.repeats)
}

func killAndStart(m harness.Manager) {
	m.KillOutright()
	m.MustStart()
}

func (o *ordeal) startWatcher() {
	o.watcher = startService(o.t, o.a.Command("put", "Q@B", "--watch", o.out, "--settle", "50ms"))
}

func (o *ordeal) startCollector() {
	o.collector = startService(o.t, o.b.Command("get", "Q", "--follow", "--save-to", o.in, "--by-origin"))
}

func (o *ordeal) killWatcher() {
	o.watcher.end(syscall.SIGKILL)
	o.countRepeats(o.watcher)
	o.startWatcher()
}

func (o *ordeal) killCollector() {
	o.collector.end(syscall.SIGKILL)
	o.countRepeats(o.collector)
	o.startCollector()
}

func (o *ordeal) countRepeats(s *service) { o.repeats += strings.Count(s.log(), " before\n") }

func (o *ordeal) write(n sample) {
	name := filepath.Join(o.out, n.path())
	draft := name + ".part"
	require.NoError(o.t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(o.t, os.WriteFile(draft, []byte(n.content()), 0o600))
	require.NoError(o.t, os.Chmod(draft, n.mode()))
	require.NoError(o.t, os.Chtimes(draft, n.time(), n.time()))
	require.NoError(o.t, os.Rename(draft, name))
	o.awaited["A/"+n.path()] = n
}

// takeUntil checks and removes the files that arrive, until at most some are still awaited.
func (o *ordeal) takeUntil(left int) {
	harness.Until(o.t, "files to arrive", func() bool {
		o.watcher.requireRunning()
		o.collector.requireRunning()
		for name, content := range visible(o.t, o.in) {
			o.take(name, content)
		}
		return len(o.awaited) <= left
	})
}

func (o *ordeal) take(name, content string) {
	n, isAwaited := o.awaited[name]
	require.True(o.t, isAwaited, "%s has come twice, or was never sent", name)
	delete(o.awaited, name)
	isWhole := content == n.content()
	require.True(o.t, isWhole, "%s is not as it was sent", name)
	info, err := os.Stat(filepath.Join(o.in, name))
	require.NoError(o.t, err)
	require.Equal(o.t, n.mode(), info.Mode(), name)
	require.WithinDuration(o.t, n.time(), info.ModTime(), 0, name)
	require.NoError(o.t, os.Remove(filepath.Join(o.in, name)))
}
