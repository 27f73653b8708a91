package kernel

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func awaitFeeding(m harness.Manager, name string, waiting, fed int64) {
	m.T.Helper()
	m.AwaitQueue(name, func(q admin.QueueStatus) bool { return q.Kernel.Waiting == waiting && q.Kernel.Fed == fed })
}

func TestKernelQueueIsSharedWithPrograms(t *testing.T) {
	t.Parallel()
	harness.NeedProgram(t, "ipcs")
	m := harness.StartManager(t, harness.WithKernelQueue("mode = '0640'\nsize = 100"))
	k := m.KernelProgram("K")
	k.SendEach(5, "five")
	m.Barge("put", "K", "nine\x01", "--type", "9")
	k.SendEach(2, "two", "")
	require.Regexp(t, fmt.Sprintf(`%s +%d +\S+ +640 +12 +4 `, k.Info().Key, k.Queue),
		harness.Run(t, exec.Command("ipcs", "-q")).Stdout)
	require.Equal(t, 4, m.Depth("K"))
	require.Equal(t, "five\nnine\x01\ntwo\n\n", m.Barge("browse", "K", "--all", "--lines"))
	require.Equal(t, "two\n\nfive\n", m.Barge("browse", "K", "--all", "--lines", "--type", "-5"))

	require.NoError(t, m.Stop())
	k.Expect(9, "nine\x01")
	m.MustStart()
	m.KillOutright()
	m.MustStart()
	require.Equal(t, "two", m.Barge("get", "K", "--type", "-8"))
	require.Equal(t, "five\n\n", m.Barge("get", "K", "--all", "--lines"))
	harness.Run(t, m.Command("get", "K", "--wait", "20ms")).RequireFailure(t, 3, "no message")

	m.Barge("queue", "alter", "K", "--mode", "0666", "--size", "4", "--owner", "12345", "--group", "54321")
	info := k.Info()
	require.Equal(t, []int64{0o666, 4, 12345, 54321},
		[]int64{int64(info.Mode), info.Size, int64(info.Owner), int64(info.Group)})
}

func TestFullKernelQueueRefusesOrBlocks(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue("size = 4"))
	m.Barge("put", "K", "full")
	harness.Run(t, m.Command("put", "K", "x")).
		RequireFailure(t, 1, "kernel queue K is full, with 1 message and 4 of its 4 bytes")
	harness.Run(t, m.Command("put", "K", "never", "--wait", "2m")).RequireFailure(t, 1, "barge queue alter K --size 5")
	put := m.Command("put", "K", "--lines", "--wait", "2m", "aaa\nbbb\nccc")
	require.NoError(t, put.Start())
	m.KernelProgram("K").Expect(0, "full", "aaa", "bbb", "ccc")
	require.NoError(t, put.Wait())
}

func TestGetsFromAKernelQueueTakeOnlyWhatIsAskedFor(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue(""))
	ctx := harness.Context(t)
	conn := m.Dial()
	k := m.KernelProgram("K")
	r := conn.Receive("K", client.ReceiveOptions{}, client.OfType(7))
	k.SendEach(1, "other")
	k.SendEach(7, "a", "b", "c")
	got, err := r.Next(ctx)
	require.NoError(t, err)
	require.ErrorContains(t, conn.Begin().Ack(got), "forward")
	require.NoError(t, errors.Join(r.Ack(got), r.Flush(ctx)))
	require.EqualValues(t, 3, k.Info().Messages)

	// One that is not acknowledged goes back, though only to the tail.
	_, err = r.Next(ctx)
	require.NoError(t, errors.Join(err, r.Close(ctx)))
	_, err = conn.Begin().Get(ctx, "K", 0)
	require.ErrorContains(t, err, "give it `forward` to a local queue")
	k.Expect(0, "other", "c", "b")
}

func TestExistingQueuesAreAdoptedAndNeverRemoved(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "ftok")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	harness.NeedProgram(t, "perl")
	ftok, err := strconv.ParseInt(harness.Run(t,
		exec.Command("perl", "-MIPC::SysV", "-e", `print IPC::SysV::ftok($ARGV[0], 200)`, path)).Stdout, 10, 64)
	require.NoError(t, err)
	m := harness.StartManager(t, "")
	key := harness.FreeKey()
	private := harness.MakeQueue(t, sysv.Private)
	for p, flags := range map[harness.KernelProgram][]string{
		harness.MakeQueue(t, key):            {"--key", key.String()},
		harness.MakeQueue(t, sysv.Key(ftok)): {"--ftok-path", path, "--ftok-id", "200"},
		private:                              {"--id", fmt.Sprint(private.Queue)},
	} {
		p.SendEach(1, "was there", "stays")
		m.Barge(append([]string{"queue", "define", "K", "--type", "kernel"}, flags...)...)
		require.Equal(t, "was there", m.Barge("get", "K"))
		m.Barge("queue", "delete", "K")
		p.Expect(0, "stays")
	}
	harness.Run(t, m.Command("queue", "define", "K", "--type", "kernel", "--id", fmt.Sprint(1<<31-1))).
		RequireFailure(t, 1, "no System V queue with id")
	control, err := m.ControlQueue()
	require.NoError(t, err)
	harness.Run(t, m.Command("queue", "define", "K", "--type", "kernel", "--key",
		harness.KernelProgram{Queue: control, T: t}.Info().Key.String())).RequireFailure(t, 1, "is the control queue")
}

func TestQueueThatBargeMadeGoesOnlyWhenEmpty(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue(""))
	k := m.KernelProgram("K")
	k.SendEach(1, "x")
	require.NoError(t, errors.Join(m.Stop(), m.Define("")))
	m.MustStart()
	require.Contains(t, harness.Run(t, m.Command("status")).Stdout, "queue K is no longer defined, but is kept")
	harness.Run(t, m.Command("queue", "delete", "K")).RequireFailure(t, 1, "--purge")
	k.Expect(0, "x")
	m.Barge("reload")
	_, err := k.Stat()
	require.True(t, sysv.IsRemoved(err))
}

func TestKeyOfAnotherUser(t *testing.T) {
	t.Parallel()
	harness.NeedProgram(t, "perl")
	if os.Geteuid() != 0 {
		harness.Lacks(t, "root, to act as a second user")
	}
	key := harness.FreeKey()
	require.Zero(t, harness.Run(t,
		harness.AsOrdinaryUser(exec.Command("perl", "-e", `msgget(hex $ARGV[0], 01666) // die`, key.String()))).Status)
	theirs, err := sysv.Open(key)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, theirs.Remove()) })
	m := harness.StartManager(t, "")
	name := sysv.UserName(harness.Nobody)
	define := []string{"queue", "define", "K", "--type", "kernel", "--key", key.String()}
	harness.Run(t, m.Command(define...)).
		RequireFailure(t, 1, fmt.Sprintf("was made by user %s: if it is the right one, set owner = %q", name, name))
	m.Barge(append(define, "--owner", name)...)
	require.Equal(t, theirs, m.KernelStatus("K").ID)
}

func TestBargeWaitsForAProgramsOwnQueue(t *testing.T) {
	t.Parallel()
	key := harness.FreeKey()
	m := harness.StartManager(t, harness.OneQueue+fmt.Sprintf(
		"[[queue]]\nname = 'K'\ntype = 'kernel'\nkey = %s\ncreate = false\nforward = 'Q'\nforward_types = [1]", key))
	harness.Run(t, m.Command("put", "K", "x", "--type", "2")).RequireFailure(t, 1, "does not exist just now")
	for _, round := range []string{"first", "second"} {
		m.Barge("put", "K", round, "--type", "2", "--persistent")
		m.Barge("status")
		_, err := sysv.Open(key)
		require.ErrorIs(t, err, os.ErrNotExist)

		own := harness.MakeQueue(t, key)
		own.Expect(2, round)
		own.SendEach(1, "reply")
		require.Equal(t, "reply", m.Barge("get", "Q", "--wait", "2m"))
		awaitFeeding(m, "K", 0, 0)
		require.NoError(t, own.Remove())
	}
}

// Each kill lands while the forwarder is busy, beside a reader of the other type.
func TestForwardingIsExactlyOnceUnderKills(t *testing.T) {
	for _, types := range []string{"", "forward_types = [1, 2]", "forward_except = 9"} {
		t.Run(types, func(t *testing.T) {
			m := harness.StartManager(t, harness.WithKernelQueue("forward = 'Q'\n"+types))
			k := m.KernelProgram("K")
			ctx, stop := context.WithCancel(t.Context())
			var written atomic.Int64
			var programs sync.WaitGroup
			body := func(n int64) string { return strings.Repeat(fmt.Sprint(n, " "), 1+int(n%7)) }
			programs.Go(func() {
				for n := int64(0); k.Send(ctx, sysv.NewMessage(1+n%2, []byte(body(n)))) == nil; n = written.Add(1) {
					if types != "" {
						_ = k.Send(ctx, sysv.NewMessage(9, []byte("not forwarded")))
					}
				}
			})
			programs.Go(func() {
				for err := error(nil); err == nil; {
					_, err = k.Receive(ctx, make(sysv.Message, 64), sysv.Selector{Type: 9})
				}
			})
			for range 30 {
				qmgr := m.Process(admin.RoleQmgr)
				supervisor := m.Process(admin.RoleSupervisor)
				require.NoError(t, site.AwaitCount(t.Context(), &written, written.Load()+rand.Int64N(1000)))
				require.NoError(t, errors.Join(m.Kill(t.Context(), qmgr), m.Kill(t.Context(), supervisor)))
				m.MustStart()
			}
			stop()
			programs.Wait()

			r := m.Dial().Receive("Q", client.ReceiveOptions{})
			for patience, n := harness.Context(t), int64(0); n < written.Load(); n++ {
				got, err := r.Next(patience)
				require.NoError(t, err)
				require.Equal(t, body(n), string(got.Body))
				require.Equal(t, 1+n%2, got.Type)
				require.NoError(t, r.Ack(got))
			}
			m.AwaitDepth("Q", 0)
		})
	}
}

func TestFullDestinationLeavesMessagesInTheKernel(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue("forward = 'Q'\nsize = 3"))
	m.Barge("queue", "alter", "Q", "--max-depth", "2")
	k := m.KernelProgram("K")
	k.SendEach(1, "1", "2", "3", "4", "5")
	require.ErrorIs(t, k.TrySend(sysv.NewMessage(1, []byte("6"))), sysv.ErrFull)
	m.AwaitQueue("K", func(q admin.QueueStatus) bool { return strings.Contains(q.Kernel.Problem, "queue Q is full") })
	require.Equal(t, 3, m.Depth("K"))
	harness.Run(t, m.Command("get", "K")).RequireFailure(t, 1, "Barge must be their only reader")
	require.Equal(t, "12345", m.Barge("get", "Q", "--count", "5", "--wait", "2m"))

	m.Barge("queue", "alter", "Q", "--max-length", "1")
	k.SendEach(1, "big", "6")
	require.Equal(t, "6", m.Barge("get", "Q", "--wait", "2m"))
	require.Equal(t, "big", m.Barge("get", config.DeadLetterQueue))
}

func TestOneQueueServesBothDirectionsAndNothingLoops(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, strings.Replace(harness.Receiver(address, "127.0.0.1"), `name = "Q"`,
		`name = "OUT"`+"\n[[queue]]\nname = 'Q'\nforward = 'OUT'\nforward_types = [1, 3]"+harness.KernelKeys(), 1))
	a := harness.StartManager(t, harness.Sender(address))
	k := b.KernelProgram("Q")
	a.Barge("put", "Q@B", "would loop", "--type", "3")
	a.Barge("put", "Q@B", "inbound", "--type", "2")
	awaitFeeding(b, "Q", 0, 1)
	k.SendEach(1, "outbound")
	require.Equal(t, "outbound", b.Barge("get", "OUT", "--wait", "2m"))
	k.SendEach(3, "")
	require.Contains(t, b.Barge("get", "OUT", "--wait", "2m", "--json"), `"type":3`)
	require.Regexp(t, `"reason":9012,.*"body":"would loop"`, b.Barge("get", config.DeadLetterQueue, "--json"))

	harness.Run(t, b.Command("queue", "alter", "Q", "--forward-types", "2")).
		RequireFailure(t, 1, "let them pass before changing which types it forwards")
	harness.Run(t, b.Command("get", "Q", "--type", "-2")).RequireFailure(t, 1, "only reader")
	require.Equal(t, "inbound", b.Barge("get", "Q", "--type", "2"))
	require.Equal(t, 0, b.Depth("OUT"))
}

func TestSlowReaderBlocksNoLinkAndLosesNothing(t *testing.T) {
	t.Parallel()
	br := startBridge(t, false)
	br.b.Barge("queue", "alter", "Q", "--size", "2")
	br.a.Barge("put", "Q@B", "--lines", "1\n2\n3\n4\n5")
	br.a.AwaitDepth("B", 0)
	awaitFeeding(br.b, "Q", 3, 2)
	require.Contains(t, br.b.Barge("status"), "3 waiting to be fed")
	harness.Run(t, br.b.Command("put", "Q", "x")).RequireFailure(t, 1, "is full")

	k := br.b.KernelProgram("Q")
	k.Expect(0, "1")
	awaitFeeding(br.b, "Q", 2, 2)
	require.NoError(t, br.b.Stop())
	br.b.MustStart()
	k.Expect(0, "2", "3", "4", "5")
	awaitFeeding(br.b, "Q", 0, 0)
	require.Zero(t, k.Info().Messages)
	require.NotContains(t, br.b.Log(), "may be repeated")
}

func TestCrashWhileFeedingNamesTheOneMessageInDoubt(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue("size = 1\npersistent = true"))
	var ids []client.ID
	for _, body := range []string{"1", "2", "3"} {
		id, err := m.Dial().Put(harness.Context(t), "K", harness.Text(body))
		require.NoError(t, err)
		ids = append(ids, id)
	}
	qmgr := m.Process(admin.RoleQmgr)
	harness.Eventually(t, func() error { // until the feeder is inside msgsnd
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/syscall", qmgr.PID))
		for _, path := range threads {
			call, _ := os.ReadFile(path)
			if strings.HasPrefix(string(call), fmt.Sprintf("%d %#x ", syscall.SYS_MSGSND, m.KernelStatus("K").ID)) {
				return nil
			}
		}
		return errors.New("the feeder is not waiting")
	})
	m.KillRole(admin.RoleQmgr)
	m.KernelProgram("K").Expect(0, "1", "2", "3")
	m.AwaitLog("may be repeated")
	require.Equal(t, 1, strings.Count(m.Log(), "may be repeated"))
	require.Regexp(t, ids[1].String()+".*may be repeated", m.Log())
}

func TestTransactionIsFedWhenItCommits(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue(""))
	ctx := harness.Context(t)
	conn := m.Dial()
	k := m.KernelProgram("K")
	persistent := func(body string) client.Message {
		return client.Message{Body: []byte(body), Persistence: client.Persistent}
	}
	late, never := conn.Begin(), conn.Begin()
	_, lateErr := late.Put(ctx, "K", persistent("committed later"))
	_, neverErr := never.Put(ctx, "K", harness.Text("backed out"))
	_, err := conn.Put(ctx, "K", persistent("put alone"))
	require.NoError(t, errors.Join(lateErr, neverErr, err, never.Backout(ctx)))
	awaitFeeding(m, "K", 0, 1)
	require.NoError(t, late.Commit(ctx))
	awaitFeeding(m, "K", 0, 2)

	m.KillRole(admin.RoleQmgr)
	awaitFeeding(m, "K", 0, 2)
	require.Equal(t, 2, m.Depth("K"))
	k.Expect(0, "put alone", "committed later")
}

// feedSome leaves "unread" and the second "twin" in the kernel, and the rest seen to have left.
func feedSome(m harness.Manager) {
	for _, put := range [][]string{{"unread", "1"}, {"twin", "2"}, {"read", "3"}, {"twin", "2"}} {
		m.Barge("put", "K", put[0], "--type", put[1], "--persistent")
	}
	k := m.KernelProgram("K")
	awaitFeeding(m, "K", 0, 4)
	k.Expect(3, "read")
	k.Expect(2, "twin")
	awaitFeeding(m, "K", 0, 2)
}

func TestSystemIpcrmIsNoticedAndWorkGoesOn(t *testing.T) {
	t.Parallel()
	harness.NeedProgram(t, "ipcrm")
	m := harness.StartManager(t, harness.WithKernelQueue("forward = 'Q'\nforward_types = [8]\nmode = '0660'"))
	feedSome(m)
	old := m.KernelStatus("K")
	ctx := harness.Context(t)
	waiting := m.Dial().Receive("K", client.ReceiveOptions{}, client.OfType(7))
	require.NoError(t, waiting.Flush(ctx))
	control, err := m.ControlQueue()
	require.NoError(t, err)
	require.Zero(t, harness.Run(t, exec.Command("ipcrm", "-Q", old.Key.String(), "-q", fmt.Sprint(control))).Status)

	m.AwaitLog("the kernel queue was removed")
	m.AwaitLog("the control queue was removed")
	m.AwaitLog(`"messages":2,"ids":[`)
	k := m.KernelProgram("K")
	require.EqualValues(t, 0o660, k.Info().Mode)
	awaitFeeding(m, "K", 0, 2)
	k.Expect(0, "unread", "twin")
	k.SendEach(7, "for the waiting get")
	k.SendEach(8, "forwarded")
	got, err := waiting.Next(ctx)
	require.NoError(t, err)
	require.Equal(t, "for the waiting get", string(got.Body))
	require.Equal(t, "forwarded", m.Barge("get", "Q", "--wait", "2m"))
	require.Zero(t, m.Process(admin.RoleQmgr).Restarts)
}

func TestUnreadMessagesAreFedAgainAfterAReboot(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue(""))
	feedSome(m)
	m.Barge("put", "K", "not persistent")
	m.KillOutright()
	harness.RemoveKernelQueues(m.Dir)
	m.MustStart()
	awaitFeeding(m, "K", 0, 2)
	require.Equal(t, "unread\ntwin\n", m.Barge("get", "K", "--all", "--lines"))
	m.AwaitLog("after a reboot")
	require.Regexp(t, `"type":1,"length":6,"messages":2,.*after a reboot.*may be repeated`, m.Log())
}

func TestProgramThatChangesItsQueueCausesNoRepeats(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue(""))
	feedSome(m)
	k := m.KernelProgram("K")
	require.NoError(t, m.Stop())
	before := k.Info()
	harness.Eventually(t, func() error {
		require.NoError(t, k.Set(before))
		if k.Info().Changed == before.Changed {
			return errors.New("the second has not turned")
		}
		return nil
	})
	k.Expect(0, "unread")
	m.MustStart()
	awaitFeeding(m, "K", 0, 1)
	require.Equal(t, "twin", m.Barge("get", "K", "--all"))
}

func TestFtokFileGoesOrIsReplaced(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "ftok")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	m := harness.StartManager(t,
		fmt.Sprintf("[[queue]]\nname = 'K'\ntype = 'kernel'\nftok_path = %q\nftok_id = 'B'", path))
	feedSome(m)
	old := m.KernelProgram("K")
	require.NoError(t, errors.Join(m.Stop(), os.Rename(path, path+".away")))
	m.MustStart()
	require.Contains(t, harness.Run(t, m.Command("status")).Stdout, "no such file")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	m.Barge("reload")
	require.Contains(t, harness.Run(t, m.Command("status")).Stdout, "has been replaced")
	old.Expect(0, "unread", "twin")

	m.Barge("reload")
	m.Barge("status")
	require.NotEqual(t, old.Queue, m.KernelStatus("K").ID)
	require.Equal(t, 0, m.Depth("K"))
	require.Contains(t, harness.Barge(t, "ipcs", "-i", fmt.Sprint(old.Queue)).Stdout, "orphan")
	require.NotContains(t, m.Log(), "may be repeated")
}

func TestMessageOfAFailedGetOutlivesAStop(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue("size = 8\npersistent = true"))
	m.Barge("put", "K", "--lines", "precious\nfills it")
	ctx := harness.Context(t)
	r := m.Dial().Receive("K", client.ReceiveOptions{})
	_, err := r.Next(ctx)
	require.NoError(t, err)
	awaitFeeding(m, "K", 0, 1)
	require.NoError(t, errors.Join(r.Close(ctx), m.Stop()))
	m.MustStart()
	m.KernelProgram("K").Expect(0, "fills it", "precious")
}

func TestForwardingFindsItsMessagesBehindAStoppedReadersBacklog(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue("forward = 'Q'\nforward_types = [2]"))
	k := m.KernelProgram("K")
	k.SendEach(1, slices.Repeat([]string{"wait"}, 2000)...)
	var want string
	for n := range 1000 {
		k.SendEach(2, fmt.Sprint(n))
		want += fmt.Sprint(n)
	}
	require.Equal(t, want, m.Barge("get", "Q", "--count", "1000", "--wait", "2m"))
	require.Equal(t, 2000, m.Depth("K"))
}

func TestOnlyOneManagerForwardsFromAQueue(t *testing.T) {
	t.Parallel()
	definitions := harness.WithKernelQueue("forward = 'Q'")
	harness.StartManager(t, definitions)
	harness.Run(t, harness.NewManager(t, definitions).Command("start")).RequireFailure(t, 1, "must be its only reader")
}

func TestOrdinaryUsersManagerKnowsWhatItMayNotDo(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		harness.Lacks(t, "root, to act as a second user")
	}
	parent := harness.PublicDir(t)
	claims := fmt.Sprint(os.Getenv(claim.DirVariable), "-nobody")
	require.NoError(t, os.Chmod(parent, 0o777))
	barge := func(args ...string) harness.Outcome {
		cmd := harness.AsOrdinaryUser(exec.Command("barge", append([]string{"-d", parent + "/qm"}, args...)...))
		cmd.Env = append(os.Environ(), claim.DirVariable+"="+claims)
		return harness.Run(t, cmd)
	}
	require.Zero(t, barge("start").Status)
	t.Cleanup(func() {
		harness.StopDetached(t, parent+"/qm")
		require.NoError(t, os.RemoveAll(claims))
	})
	roots := harness.MakeQueue(t, harness.FreeKey())
	info := roots.Info()
	info.Mode = 0o644
	require.NoError(t, roots.Set(info))
	adopt := []string{"queue", "define", "K", "--type", "kernel", "--key", info.Key.String(), "--owner", "root"}
	barge(adopt...).RequireFailure(t, 1, "may not read and write it")
	barge(append(adopt, "--mode", "0666")...).RequireFailure(t, 1, "only its creator root")
	barge("queue", "define", "K", "--type", "kernel", "--mode", "0060").RequireFailure(t, 1, "would shut Barge out")
	barge("ipcrm", "-Q", info.Key.String(), "--dry-run").RequireFailure(t, 1, "only its owner root")
}

func TestMessageExpiresWhileWaitingToBeFed(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue("size = 1\npersistent = true"))
	m.Barge("put", "K", "1")
	m.Barge("put", "K", "--lines", "x\ny", "--expiry", "200ms")
	m.Barge("put", "K", "2")
	m.AwaitQueue("K", func(q admin.QueueStatus) bool { return q.Expired == 2 })
	m.KernelProgram("K").Expect(0, "1", "2")
}

func TestInhibitedGetsPauseForwarding(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.WithKernelQueue("forward = 'Q'\ninhibit_get = true"))
	m.KernelProgram("K").SendEach(1, "waits")
	m.AwaitQueue("K", func(q admin.QueueStatus) bool { return strings.Contains(q.Kernel.Problem, "are inhibited") })
	m.Barge("queue", "alter", "K", "--inhibit-get=false")
	require.Equal(t, "waits", m.Barge("get", "Q", "--wait", "2m"))
}

func TestKernelLimitsAreNamedWithTheirFix(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	br := startBridge(t, false)
	b := br.b
	large := strings.Repeat("x", 8193)
	harness.Run(t, b.Command("put", "Q", large)).RequireFailure(t, 1,
		"kernel.msgmax allows 8192 on kernel queue Q: send less, or raise it with `sysctl -w kernel.msgmax=8193`")
	harness.Run(t, b.Command("put", "Q", "x", "--type", "0")).RequireFailure(t, 2, "use 1 or more")
	harness.Run(t, b.Command("queue", "alter", "Q", "--size", "16385")).
		RequireFailure(t, 1, "over kernel.msgmnb, which is 16384: raise it with `sysctl -w kernel.msgmnb=16385`")
	br.a.Barge("put", "Q@B", "--lines", large+"\nnext")
	require.Equal(t, "next", b.Barge("get", "Q", "--wait", "2m"))
	require.Regexp(t, `kernel.msgmax allows 8192.*"body":"`+large+`"`, b.Barge("get", config.DeadLetterQueue, "--json"))

	harness.SetLimit(t, "msgmni", 4)
	harness.Run(t, b.Command("queue", "define", "MORE", "--type", "kernel")).
		RequireFailure(t, 1, "only 4 System V queues (kernel.msgmni)")
	require.NotContains(t, b.Barge("queue", "list"), "MORE")
	harness.Run(t, harness.NewManager(t, "").Command("start")).RequireFailure(t, 1, "sysctl -w kernel.msgmni=")

	// Raised limits count at once, even past the witness's usual size.
	harness.SetLimit(t, "msgmax", 1<<20)
	harness.SetLimit(t, "msgmnb", 1<<20)
	br.a.Barge("queue", "alter", "OUT", "--size", "1MiB")
	b.Barge("queue", "alter", "Q", "--size", "1MiB")
	huge := strings.Repeat("y", 1<<20)
	br.a.KernelProgram("OUT").SendEach(1, huge)
	require.Len(t, b.Barge("get", "Q", "--wait", "2m"), len(huge))
	awaitFeeding(b, "Q", 0, 0)

	// A waiting message that a lowered limit shuts out is dead-lettered whole.
	br.a.KernelProgram("OUT").SendEach(1, "stays")
	awaitFeeding(b, "Q", 0, 1)
	b.Barge("queue", "alter", "Q", "--size", "8")
	br.a.KernelProgram("OUT").SendEach(1, "shut out", "fits")
	awaitFeeding(b, "Q", 2, 1)
	b.Barge("queue", "alter", "Q", "--size", "5")
	require.Equal(t, "staysfits", b.Barge("get", "Q", "--count", "2", "--wait", "2m"))
	require.Equal(t, "shut out", b.Barge("get", config.DeadLetterQueue))
}
