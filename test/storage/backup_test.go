package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// TestBackupUnderLoadIsAStateThatTheManagerPassedThrough numbers its transactions. Each takes
// the head of IN and adds to the tails of IN and OUT, so the number alone says what both must hold.
func TestBackupUnderLoadIsAStateThatTheManagerPassedThrough(t *testing.T) {
	t.Parallel()
	const backlog, size = 1500, 4000
	const definitions = "[[queue]]\nname = 'IN'\n[[queue]]\nname = 'OUT'\n"
	m := harness.StartManager(t, definitions+harness.OneQueue)
	numbered := func(n int) client.Message { return harness.Text(fmt.Sprintf("%0*d", size, n)) }
	ctx := harness.Context(t)
	conn := m.Dial()
	fill := conn.Begin()
	for n := range backlog {
		_, err := fill.Put(ctx, "IN", numbered(n))
		require.NoError(t, err)
	}
	require.NoError(t, fill.Commit(ctx))

	var committed atomic.Int64
	var load errgroup.Group
	loading, stop := context.WithCancel(ctx)
	defer stop()
	load.Go(func() error {
		for n := 0; loading.Err() == nil; n++ {
			tx := conn.Begin()
			head, err := tx.Get(ctx, "IN", 0)
			if err != nil {
				return err
			}
			_, errOut := tx.Put(ctx, "OUT", harness.Text(string(bytes.TrimLeft(head.Body, "0"))))
			_, errIn := tx.Put(ctx, "IN", numbered(backlog+n))
			if err := errors.Join(errOut, errIn, tx.Commit(ctx)); err != nil {
				return err
			}
			committed.Add(1)
		}
		return nil
	})
	churn := m.Dial()
	load.Go(func() (err error) { // which has segments checkpointed, compacted and recycled meanwhile
		for body := make([]byte, 200_000); loading.Err() == nil && err == nil; {
			_, err = churn.Put(ctx, "Q", client.Message{Body: body})
			if err == nil {
				_, err = churn.Get(ctx, "Q", 0)
			}
		}
		return err
	})

	type backup struct {
		path     string
		from, to int64
	}
	var backups []backup
	for round := range int64(3) {
		harness.Until(t, "transactions", func() bool { return committed.Load() > 40*(round+1) })
		b := backup{path: filepath.Join(t.TempDir(), "backup"), from: committed.Load()}
		m.Barge("backup", b.path)
		b.to = committed.Load() + 1
		backups = append(backups, b)
	}
	stop()
	require.NoError(t, load.Wait())

	for _, b := range backups {
		again := harness.NewManager(t, definitions+harness.OneQueue)
		again.Barge("restore", b.path)
		again.MustStart()
		done := again.Depth("OUT")
		require.True(t, b.from <= int64(done) && int64(done) <= b.to, "%d transactions, and not %d to %d", done,
			b.from, b.to)
		for queue, first := range map[string]int{"OUT": 0, "IN": done} {
			for message, err := range again.Dial().Browse(ctx, queue) {
				require.NoError(t, err)
				n, _ := strconv.Atoi(string(message.Body))
				require.Equal(t, first, n, queue)
				first++
			}
		}
		require.Equal(t, backlog, again.Depth("IN"))
		require.Contains(t, again.Log(), "the store has been restored")
	}
}

func TestRestoreBringsFilesAndIdentityAndDestroysNothing(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	p.A.Barge("key")
	p.A.Barge("put", "Q@B", "first")
	p.B.AwaitDepth("Q", 1)
	p.A.Barge("channel", "stop", "LINK")
	p.A.Barge("put", "Q@B", "second")
	key := p.A.Barge("key")
	backup := filepath.Join(t.TempDir(), "backup")
	harness.Run(t, p.A.Command("verify")).RequireFailure(t, 1, "is running: stop it first")
	require.NoError(t, p.A.Stop())
	require.NoError(t, os.WriteFile(backup, []byte(p.A.Barge("backup", "-")), 0o600))

	harness.Run(t, p.A.Command("restore", backup)).RequireFailure(t, 1, "holds a store already")
	require.NoError(t, os.RemoveAll(string(p.A.Dir)))
	p.A.Barge("restore", backup)
	p.A.MustStart()
	harness.Run(t, p.A.Command("restore", backup, "--replace")).RequireFailure(t, 1, "is running: stop it first")
	require.Equal(t, key, p.A.Barge("key"))
	p.A.Barge("channel", "start", "LINK")
	p.A.AwaitDepth("B", 0)
	require.NoError(t, errors.Join(p.A.Stop(), p.A.Define("# edited\n"+harness.Sender(p.Address))))

	// What it has sent since is not sent again unasked.
	o := harness.Run(t, p.A.Command("restore", backup, "--replace"))
	require.Contains(t, o.Stderr, "the backup's is in barge.toml.restored")
	aside, err := filepath.Glob(p.A.Dir.Data() + "/replaced-*/anchor")
	require.NoError(t, err)
	require.Len(t, aside, 1)
	p.A.MustStart()
	p.A.Barge("channel", "start", "LINK")
	p.A.AwaitAttention("has been restored or cloned")
	require.Equal(t, "first\nsecond\n", p.B.Barge("get", "Q", "--all", "--lines"))
}

func TestBadBackupRestoresNothing(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "precious")
	whole := []byte(m.Barge("backup", "-"))
	flipped := bytes.Clone(whole)
	flipped[len(flipped)-1] ^= 1
	for problem, contents := range map[string][][]byte{
		"it is not a backup":         {nil, []byte("name = 'QM1'\n")},
		"it is damaged or cut short": {whole[:len(whole)/2], whole[:len(whole)-1], flipped},
	} {
		for _, content := range contents {
			dir := filepath.Join(t.TempDir(), "new")
			restore := m.Command("restore", "-", "-d", dir)
			restore.Stdin = bytes.NewReader(content)
			harness.Run(t, restore).RequireFailure(t, 1, problem)
			require.NoDirExists(t, dir)
		}
	}
	harness.Run(t, m.Command("backup", "/dev/null")).RequireFailure(t, 2, "not an ordinary file")
	harness.Run(t, m.Command("backup", "/no/such/place")).RequireFailure(t, 1, "cannot write in /no/such")
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	backup := m.Command("backup", "-")
	backup.Stdout = full
	harness.Run(t, backup).RequireFailure(t, 1, "no space left")
	require.NoError(t, full.Close())
}

func TestRootRestoresForTheDirectorysOwner(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		harness.Lacks(t, "root")
	}
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("key")
	dir, err := os.MkdirTemp("", "barge-owned-")
	require.NoError(t, errors.Join(err, os.Chown(dir, 65534, 65534)))
	defer func() { require.NoError(t, os.RemoveAll(dir)) }()
	restore := m.Command("restore", "-", "-d", dir)
	restore.Stdin = strings.NewReader(m.Barge("backup", "-"))
	o := harness.Run(t, restore)
	require.Zero(t, o.Status, o.Stderr)
	require.FileExists(t, dir+"/keys/manager.pem")
	require.NoError(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		require.EqualValues(t, 65534, info.Sys().(*syscall.Stat_t).Uid, path)
		return err
	}))
}

func TestVerifyNamesDamageAndSalvageKeepsTheRest(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	for _, body := range []string{"before", "precious", "after"} {
		m.Barge("put", "Q", body)
	}
	require.NoError(t, m.Stop())
	require.Contains(t, harness.Run(t, m.Command("verify")).Stderr, "is sound, and holds 3 messages")
	segment := filepath.Join(m.Dir.Data(), "000000000000.log")
	data, err := os.ReadFile(segment)
	require.NoError(t, err)
	data = bytes.Replace(data, []byte("precious"), []byte("Precious"), 1)
	require.NoError(t, errors.Join(os.WriteFile(segment, data, 0o600), os.Remove(m.Dir.Data()+"/anchor")))

	o := harness.Run(t, m.Command("verify"))
	o.RequireFailure(t, 6, "barge salvage")
	require.Contains(t, o.Stdout, "anchor, offset 0: the file is missing")
	salvaged := filepath.Join(t.TempDir(), "salvaged")
	harness.Run(t, m.Command("backup", salvaged)).RequireFailure(t, 1, "barge salvage")
	require.NoFileExists(t, salvaged)

	o = harness.Run(t, m.Command("salvage", salvaged, "--json"))
	require.Equal(t, 6, o.Status, o.Stderr)
	var report struct {
		Messages int
		Losses   []admin.Loss
	}
	require.NoError(t, json.Unmarshal([]byte(o.Stdout), &report))
	require.Equal(t, 2, report.Messages)
	require.Len(t, report.Losses, 2)
	require.Equal(t, []string{segment, "Q"}, []string{report.Losses[1].File, report.Losses[1].Queue})
	unchanged, err := os.ReadFile(segment)
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, unchanged))

	m.Barge("restore", salvaged, "--replace")
	m.MustStart()
	require.Equal(t, "before\nafter\n", m.Barge("get", "Q", "--all", "--lines"))
}

func TestVanishedDataStopsConfirmsAndTheManager(t *testing.T) {
	t.Parallel()
	for name, vanish := range map[string]func(data string) error{
		"removed": os.RemoveAll,
		"moved":   func(data string) error { return os.Rename(data, data+".old") },
		"replaced": func(data string) error {
			return errors.Join(os.Rename(data, data+".old"), os.CopyFS(data, os.DirFS(data+".old")))
		},
		"idle": os.RemoveAll,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := harness.StartManager(t, harness.OneQueue)
			m.Barge("put", "Q", "precious")
			require.NoError(t, vanish(m.Dir.Data()))
			if name != "idle" {
				require.NotZero(t, harness.Run(t, m.Command("put", "Q", "doomed", "--timeout", "1s")).Status)
			}
			status, err := m.Exit()
			require.NoError(t, err)
			require.NotZero(t, status)
			require.Regexp(t, "removed, moved or replaced while in use|the store in .* has gone", m.Log())
			if name == "replaced" {
				return
			}
			harness.Run(t, m.Command("start")).RequireFailure(t, 1, "has gone: mount its disk")
			harness.Run(t, m.Command("verify")).RequireFailure(t, 1, "has gone: mount its disk")
			m.RequireFinding("disk", "attention", "has gone")
			require.NoError(t, os.Remove(m.Dir.StoreID()))
			m.MustStart()
			require.Zero(t, m.Depth("Q"))
		})
	}
}

func TestStopFinishesBatchesAtEitherEnd(t *testing.T) {
	t.Parallel()
	const count = 2000
	p := harness.StartPair(t, "", "")
	p.Delay.Store(int64(30 * time.Millisecond))
	p.Rate.Store(500_000)
	p.Send(count, 1000)
	for _, m := range []harness.Manager{p.B, p.A} {
		arrived := p.B.Depth("Q")
		harness.Until(t, "messages to flow", func() bool { return p.B.Depth("Q") > arrived })
		p.Down.Store(true) // for new connections, which would settle any doubt
		require.NoError(t, m.Stop())
		m.MustStart()
		stopped := p.A.ChannelStatus("LINK")
		require.Equal(t, []int{0, count}, []int{int(stopped.InDoubt), int(stopped.Backlog) + p.B.Depth("Q")})
		require.Positive(t, stopped.Backlog)
		p.Down.Store(false)
	}
	p.Rate.Store(0)
	p.RequireArrived(count)
}

func TestStopLetsARelayedClientFinish(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	m := harness.StartManager(t, harness.OneQueue+"[[listener]]\nname = 'L'\naddress = '"+address+
		"'\ntls = true\n[[grant]]\nwho = 'ANONYMOUS'\nqueue = 'Q'\nprivileges = ['all']\n")
	ctx := harness.Context(t)
	idle := m.Dial()
	tx := harness.Dial(t, "barges://"+address+"?pin="+strings.TrimSpace(m.Barge("key"))).Begin()
	_, err := tx.Put(ctx, "Q", harness.Text("finished"))
	require.NoError(t, err)
	stop := m.Command("stop")
	require.NoError(t, stop.Start())
	_, err = idle.Get(ctx, "Q", site.Patience)
	require.ErrorIs(t, err, client.ErrQuiescing)
	require.NoError(t, errors.Join(tx.Commit(ctx), stop.Wait()))
	m.MustStart()
	require.Equal(t, "finished", m.Barge("get", "Q"))
}

func TestRestoreInPlaceFeedsAKernelQueueAgain(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "[[queue]]\nname = 'K'\nsize = 10"+harness.KernelKeys())
	m.Barge("put", "K", "--lines", "--persistent", "message 1\nmessage 2\nmessage 3")
	backup := filepath.Join(t.TempDir(), "backup")
	m.Barge("backup", backup)
	m.Barge("queue", "clear", "K")
	m.Barge("put", "K", "--persistent", "later")
	m.Barge("get", "K", "--wait", "1m")
	require.NoError(t, m.Stop())
	m.Barge("restore", backup, "--replace")
	m.MustStart()
	require.Equal(t, "message 1message 2message 3", m.Barge("get", "K", "--count", "3", "--wait", "20s"))
}

func TestBackupAndRestoreSpareWhatIsNotTheirs(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	other := harness.StartManager(t, "name = 'OTHER'")
	require.NoError(t, os.Rename(harness.NewAuthority(t, "CA").Issue("site.pem", "site", time.Hour),
		filepath.Join(string(m.Dir), "site.pem")))
	m.Barge("listener", "define", "L", "--address", site.FreeAddress(), "--certificate",
		filepath.Join(string(m.Dir), "site.pem"))
	require.NoError(t, errors.Join(m.Stop(), other.Stop()))
	backup := filepath.Join(t.TempDir(), "backup")
	m.Barge("backup", backup)
	m.Barge("backup", backup)
	harness.Run(t, m.Command("salvage", backup)).RequireFailure(t, 2, "salvage makes a new file")
	harness.Run(t, m.Command("backup", m.Dir.Config())).RequireFailure(t, 2, "is not a backup")
	harness.Run(t, m.Command("backup", m.Dir.Data()+"/anchor")).RequireFailure(t, 2, "for the store alone")
	harness.Run(t, other.Command("restore", backup, "--replace")).RequireFailure(t, 1, "it is of manager QM1")
	require.NoFileExists(t, filepath.Join(string(other.Dir), "site.pem"))

	dir := filepath.Join(t.TempDir(), "new")
	m.Barge("restore", backup, "-d", dir)
	require.FileExists(t, dir+"/site.pem")
}
