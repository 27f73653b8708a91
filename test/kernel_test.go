package test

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
	"github.com/bargemq/barge/test/site"
)

// freeKey returns a key that no queue has.
func freeKey() sysv.Key {
	for {
		key := sysv.Key(rand.Int32() | 1)
		if _, err := sysv.Open(key); errors.Is(err, os.ErrNotExist) {
			return key
		}
	}
}

// kernelKeys makes the [[queue]] before it a kernel queue.
func kernelKeys() string { return fmt.Sprintf("\ntype = 'kernel'\nkey = %s\n", freeKey()) }

// withKernelQueue defines a local queue Q, and a kernel queue K with more keys.
func withKernelQueue(keys string) string {
	return oneQueue + "[[queue]]\nname = 'K'" + kernelKeys() + keys
}

func (m manager) kernel(name string) admin.KernelStatus {
	m.t.Helper()
	m.awaitQueue(name, func(q admin.QueueStatus) bool { return q.Kernel.Present })
	q, err := m.Queue(m.t.Context(), name)
	require.NoError(m.t, err)
	return *q.Kernel
}

func (m manager) awaitFeeding(name string, waiting, fed int64) {
	m.t.Helper()
	m.awaitQueue(name, func(q admin.QueueStatus) bool { return q.Kernel.Waiting == waiting && q.Kernel.Fed == fed })
}

// A program uses a System V queue with the kernel's own calls.
type program struct {
	sysv.Queue
	t testing.TB
}

func (m manager) program(name string) program { return program{m.kernel(name).ID, m.t} }

func makeQueue(t testing.TB, key sysv.Key) program {
	id, err := sysv.Create(key, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() { _ = id.Remove() }) // unless the test has
	return program{id, t}
}

func (p program) send(mtype int64, bodies ...string) {
	p.t.Helper()
	for _, body := range bodies {
		require.NoError(p.t, p.Send(patient(p.t), sysv.NewMessage(mtype, []byte(body))))
	}
}

func (p program) expect(mtype int64, bodies ...string) {
	p.t.Helper()
	for _, body := range bodies {
		m, err := p.Receive(patient(p.t), make(sysv.Message, 16<<10), sysv.Selector{Type: mtype})
		require.NoError(p.t, err)
		require.Equal(p.t, body, string(m.Data()))
	}
}

func (p program) info() sysv.Info {
	p.t.Helper()
	info, err := p.Stat()
	require.NoError(p.t, err)
	return info
}

func TestKernelQueueIsSharedWithPrograms(t *testing.T) {
	t.Parallel()
	needProgram(t, "ipcs")
	m := startManager(t, withKernelQueue("mode = '0640'\nsize = 100"))
	k := m.program("K")
	k.send(5, "five")
	m.barge("put", "K", "nine\x01", "--type", "9")
	k.send(2, "two", "")
	require.Regexp(t, fmt.Sprintf(`%s +%d +\S+ +640 +12 +4 `, k.info().Key, k.Queue), run(t, exec.Command("ipcs", "-q")).stdout)
	require.Equal(t, 4, m.depth("K"))
	require.Equal(t, "five\nnine\x01\ntwo\n\n", m.barge("browse", "K", "--all", "--lines"))
	require.Equal(t, "two\n\nfive\n", m.barge("browse", "K", "--all", "--lines", "--type", "-5"))

	require.NoError(t, m.Stop())
	k.expect(9, "nine\x01")
	m.start()
	m.killOutright()
	m.start()
	require.Equal(t, "two", m.barge("get", "K", "--type", "-8"))
	require.Equal(t, "five\n\n", m.barge("get", "K", "--all", "--lines"))
	run(t, m.Command("get", "K", "--wait", "20ms")).requireFailure(t, 3, "no message")

	m.barge("queue", "alter", "K", "--mode", "0666", "--size", "4", "--owner", "12345", "--group", "54321")
	info := k.info()
	require.Equal(t, []int64{0o666, 4, 12345, 54321}, []int64{int64(info.Mode), info.Size, int64(info.Owner), int64(info.Group)})
}

func TestFullKernelQueueRefusesOrBlocks(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue("size = 4"))
	m.barge("put", "K", "full")
	run(t, m.Command("put", "K", "x")).requireFailure(t, 1, "kernel queue K is full, with 1 message and 4 of its 4 bytes")
	run(t, m.Command("put", "K", "never", "--wait", "2m")).requireFailure(t, 1, "barge queue alter K --size 5")
	put := m.Command("put", "K", "--lines", "--wait", "2m", "aaa\nbbb\nccc")
	require.NoError(t, put.Start())
	m.program("K").expect(0, "full", "aaa", "bbb", "ccc")
	require.NoError(t, put.Wait())
}

func TestGetsFromAKernelQueueTakeOnlyWhatIsAskedFor(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue(""))
	ctx, conn, k := patient(t), m.dial(), m.program("K")
	r := conn.Receive("K", client.ReceiveOptions{}, client.OfType(7))
	k.send(1, "other")
	k.send(7, "a", "b", "c")
	got, err := r.Next(ctx)
	require.NoError(t, err)
	require.ErrorContains(t, conn.Begin().Ack(got), "forward")
	require.NoError(t, errors.Join(r.Ack(got), r.Flush(ctx)))
	require.EqualValues(t, 3, k.info().Messages)

	// One that is not acknowledged goes back, though only to the tail.
	_, err = r.Next(ctx)
	require.NoError(t, errors.Join(err, r.Close(ctx)))
	_, err = conn.Begin().Get(ctx, "K", 0)
	require.ErrorContains(t, err, "give it `forward` to a local queue")
	k.expect(0, "other", "c", "b")
}

func TestExistingQueuesAreAdoptedAndNeverRemoved(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "ftok")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	needProgram(t, "perl")
	ftok, err := strconv.ParseInt(run(t, exec.Command("perl", "-MIPC::SysV", "-e", `print IPC::SysV::ftok($ARGV[0], 200)`, path)).stdout, 10, 64)
	require.NoError(t, err)
	m := startManager(t, "")
	key, private := freeKey(), makeQueue(t, sysv.Private)
	for p, flags := range map[program][]string{
		makeQueue(t, key):            {"--key", key.String()},
		makeQueue(t, sysv.Key(ftok)): {"--ftok-path", path, "--ftok-id", "200"},
		private:                      {"--id", fmt.Sprint(private.Queue)},
	} {
		p.send(1, "was there", "stays")
		m.barge(append([]string{"queue", "define", "K", "--type", "kernel"}, flags...)...)
		require.Equal(t, "was there", m.barge("get", "K"))
		m.barge("queue", "delete", "K")
		p.expect(0, "stays")
	}
	run(t, m.Command("queue", "define", "K", "--type", "kernel", "--id", fmt.Sprint(1<<31-1))).requireFailure(t, 1, "no System V queue with id")
	control, err := m.ControlQueue()
	require.NoError(t, err)
	run(t, m.Command("queue", "define", "K", "--type", "kernel", "--key", program{control, t}.info().Key.String())).requireFailure(t, 1, "is the control queue")
}

func TestQueueThatBargeMadeGoesOnlyWhenEmpty(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue(""))
	k := m.program("K")
	k.send(1, "x")
	require.NoError(t, errors.Join(m.Stop(), m.Define("")))
	m.start()
	require.Contains(t, run(t, m.Command("status")).stdout, "queue K is no longer defined, but is kept")
	run(t, m.Command("queue", "delete", "K")).requireFailure(t, 1, "--purge")
	k.expect(0, "x")
	m.barge("reload")
	_, err := k.Stat()
	require.True(t, sysv.IsRemoved(err))
}

func TestKeyOfAnotherUser(t *testing.T) {
	t.Parallel()
	if needProgram(t, "perl"); os.Geteuid() != 0 {
		lacks(t, "root, to act as a second user")
	}
	key := freeKey()
	require.Zero(t, run(t, asOrdinaryUser(exec.Command("perl", "-e", `msgget(hex $ARGV[0], 01666) // die`, key.String()))).status)
	theirs, err := sysv.Open(key)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, theirs.Remove()) })
	m, name := startManager(t, ""), sysv.UserName(nobody)
	define := []string{"queue", "define", "K", "--type", "kernel", "--key", key.String()}
	run(t, m.Command(define...)).requireFailure(t, 1, fmt.Sprintf("was made by user %s: if it is the right one, set owner = %q", name, name))
	m.barge(append(define, "--owner", name)...)
	require.Equal(t, theirs, m.kernel("K").ID)
}

func TestBargeWaitsForAProgramsOwnQueue(t *testing.T) {
	t.Parallel()
	key := freeKey()
	m := startManager(t, oneQueue+fmt.Sprintf("[[queue]]\nname = 'K'\ntype = 'kernel'\nkey = %s\ncreate = false\nforward = 'Q'\nforward_types = [1]", key))
	run(t, m.Command("put", "K", "x", "--type", "2")).requireFailure(t, 1, "does not exist just now")
	for _, round := range []string{"first", "second"} {
		m.barge("put", "K", round, "--type", "2", "--persistent")
		m.barge("status")
		_, err := sysv.Open(key)
		require.ErrorIs(t, err, os.ErrNotExist)

		own := makeQueue(t, key)
		own.expect(2, round)
		own.send(1, "reply")
		require.Equal(t, "reply", m.barge("get", "Q", "--wait", "2m"))
		m.awaitFeeding("K", 0, 0)
		require.NoError(t, own.Remove())
	}
}

// Each kill lands while the forwarder is busy, beside a reader of the other type.
func TestForwardingIsExactlyOnceUnderKills(t *testing.T) {
	for _, types := range []string{"", "forward_types = [1, 2]", "forward_except = 9"} {
		t.Run(types, func(t *testing.T) {
			m := startManager(t, withKernelQueue("forward = 'Q'\n"+types))
			k := m.program("K")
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
				qmgr, supervisor := m.process(admin.RoleQmgr), m.process(admin.RoleSupervisor)
				require.NoError(t, site.AwaitCount(t.Context(), &written, written.Load()+rand.Int64N(1000)))
				require.NoError(t, errors.Join(m.Kill(t.Context(), qmgr), m.Kill(t.Context(), supervisor)))
				m.start()
			}
			stop()
			programs.Wait()

			r := m.dial().Receive("Q", client.ReceiveOptions{})
			for patience, n := patient(t), int64(0); n < written.Load(); n++ {
				got, err := r.Next(patience)
				require.NoError(t, err)
				require.Equal(t, body(n), string(got.Body))
				require.Equal(t, 1+n%2, got.Type)
				require.NoError(t, r.Ack(got))
			}
			m.awaitDepth("Q", 0)
		})
	}
}

func TestFullDestinationLeavesMessagesInTheKernel(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue("forward = 'Q'\nsize = 3"))
	m.barge("queue", "alter", "Q", "--max-depth", "2")
	k := m.program("K")
	k.send(1, "1", "2", "3", "4", "5")
	require.ErrorIs(t, k.TrySend(sysv.NewMessage(1, []byte("6"))), sysv.ErrFull)
	m.awaitQueue("K", func(q admin.QueueStatus) bool { return strings.Contains(q.Kernel.Problem, "queue Q is full") })
	require.Equal(t, 3, m.depth("K"))
	run(t, m.Command("get", "K")).requireFailure(t, 1, "Barge must be their only reader")
	require.Equal(t, "12345", m.barge("get", "Q", "--count", "5", "--wait", "2m"))

	m.barge("queue", "alter", "Q", "--max-length", "1")
	k.send(1, "big", "6")
	require.Equal(t, "6", m.barge("get", "Q", "--wait", "2m"))
	require.Equal(t, "big", m.barge("get", config.DeadLetterQueue))
}

func TestOneQueueServesBothDirectionsAndNothingLoops(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := startManager(t, strings.Replace(receiver(address, "127.0.0.1"), `name = "Q"`,
		`name = "OUT"`+"\n[[queue]]\nname = 'Q'\nforward = 'OUT'\nforward_types = [1, 3]"+kernelKeys(), 1))
	a, k := startManager(t, sender(address)), b.program("Q")
	a.barge("put", "Q@B", "would loop", "--type", "3")
	a.barge("put", "Q@B", "inbound", "--type", "2")
	b.awaitFeeding("Q", 0, 1)
	k.send(1, "outbound")
	require.Equal(t, "outbound", b.barge("get", "OUT", "--wait", "2m"))
	k.send(3, "")
	require.Contains(t, b.barge("get", "OUT", "--wait", "2m", "--json"), `"type":3`)
	require.Regexp(t, `"reason":9012,.*"body":"would loop"`, b.barge("get", config.DeadLetterQueue, "--json"))

	run(t, b.Command("queue", "alter", "Q", "--forward-types", "2")).requireFailure(t, 1, "let them pass before changing which types it forwards")
	run(t, b.Command("get", "Q", "--type", "-2")).requireFailure(t, 1, "only reader")
	require.Equal(t, "inbound", b.barge("get", "Q", "--type", "2"))
	require.Equal(t, 0, b.depth("OUT"))
}

func TestSlowReaderBlocksNoLinkAndLosesNothing(t *testing.T) {
	t.Parallel()
	br := startBridge(t, false)
	br.b.barge("queue", "alter", "Q", "--size", "2")
	br.a.barge("put", "Q@B", "--lines", "1\n2\n3\n4\n5")
	br.a.awaitDepth("B", 0)
	br.b.awaitFeeding("Q", 3, 2)
	require.Contains(t, br.b.barge("status"), "3 waiting to be fed")
	run(t, br.b.Command("put", "Q", "x")).requireFailure(t, 1, "is full")

	k := br.b.program("Q")
	k.expect(0, "1")
	br.b.awaitFeeding("Q", 2, 2)
	require.NoError(t, br.b.Stop())
	br.b.start()
	k.expect(0, "2", "3", "4", "5")
	br.b.awaitFeeding("Q", 0, 0)
	require.Zero(t, k.info().Messages)
	require.NotContains(t, br.b.Log(), "may be repeated")
}

func TestCrashWhileFeedingNamesTheOneMessageInDoubt(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue("size = 1\npersistent = true"))
	var ids []client.ID
	for _, body := range []string{"1", "2", "3"} {
		id, err := m.dial().Put(patient(t), "K", text(body))
		require.NoError(t, err)
		ids = append(ids, id)
	}
	qmgr := m.process(admin.RoleQmgr)
	eventually(t, func() error { // until the feeder is inside msgsnd
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/syscall", qmgr.PID))
		for _, path := range threads {
			if call, _ := os.ReadFile(path); strings.HasPrefix(string(call), fmt.Sprintf("%d %#x ", syscall.SYS_MSGSND, m.kernel("K").ID)) {
				return nil
			}
		}
		return errors.New("the feeder is not waiting")
	})
	m.kill(admin.RoleQmgr)
	m.program("K").expect(0, "1", "2", "3")
	m.awaitLog("may be repeated")
	require.Equal(t, 1, strings.Count(m.Log(), "may be repeated"))
	require.Regexp(t, ids[1].String()+".*may be repeated", m.Log())
}

func TestTransactionIsFedWhenItCommits(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue(""))
	ctx, conn, k := patient(t), m.dial(), m.program("K")
	persistent := func(body string) client.Message {
		return client.Message{Body: []byte(body), Persistence: client.Persistent}
	}
	late, never := conn.Begin(), conn.Begin()
	_, lateErr := late.Put(ctx, "K", persistent("committed later"))
	_, neverErr := never.Put(ctx, "K", text("backed out"))
	_, err := conn.Put(ctx, "K", persistent("put alone"))
	require.NoError(t, errors.Join(lateErr, neverErr, err, never.Backout(ctx)))
	m.awaitFeeding("K", 0, 1)
	require.NoError(t, late.Commit(ctx))
	m.awaitFeeding("K", 0, 2)

	m.kill(admin.RoleQmgr)
	m.awaitFeeding("K", 0, 2)
	require.Equal(t, 2, m.depth("K"))
	k.expect(0, "put alone", "committed later")
}

// feedSome leaves "unread" and the second "twin" in the kernel, and the rest seen to have left.
func feedSome(m manager) {
	for _, put := range [][]string{{"unread", "1"}, {"twin", "2"}, {"read", "3"}, {"twin", "2"}} {
		m.barge("put", "K", put[0], "--type", put[1], "--persistent")
	}
	k := m.program("K")
	m.awaitFeeding("K", 0, 4)
	k.expect(3, "read")
	k.expect(2, "twin")
	m.awaitFeeding("K", 0, 2)
}

func TestSystemIpcrmIsNoticedAndWorkGoesOn(t *testing.T) {
	t.Parallel()
	needProgram(t, "ipcrm")
	m := startManager(t, withKernelQueue("forward = 'Q'\nforward_types = [8]\nmode = '0660'"))
	feedSome(m)
	old := m.kernel("K")
	ctx := patient(t)
	waiting := m.dial().Receive("K", client.ReceiveOptions{}, client.OfType(7))
	require.NoError(t, waiting.Flush(ctx))
	control, err := m.ControlQueue()
	require.NoError(t, err)
	require.Zero(t, run(t, exec.Command("ipcrm", "-Q", old.Key.String(), "-q", fmt.Sprint(control))).status)

	m.awaitLog("the kernel queue was removed")
	m.awaitLog("the control queue was removed")
	m.awaitLog(`"messages":2,"ids":[`)
	k := m.program("K")
	require.EqualValues(t, 0o660, k.info().Mode)
	m.awaitFeeding("K", 0, 2)
	k.expect(0, "unread", "twin")
	k.send(7, "for the waiting get")
	k.send(8, "forwarded")
	got, err := waiting.Next(ctx)
	require.NoError(t, err)
	require.Equal(t, "for the waiting get", string(got.Body))
	require.Equal(t, "forwarded", m.barge("get", "Q", "--wait", "2m"))
	require.Zero(t, m.process(admin.RoleQmgr).Restarts)
}

func TestUnreadMessagesAreFedAgainAfterAReboot(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue(""))
	feedSome(m)
	m.barge("put", "K", "not persistent")
	m.killOutright()
	removeKernelQueues(m.Dir)
	m.start()
	m.awaitFeeding("K", 0, 2)
	require.Equal(t, "unread\ntwin\n", m.barge("get", "K", "--all", "--lines"))
	m.awaitLog("after a reboot")
	require.Regexp(t, `"type":1,"length":6,"messages":2,.*after a reboot.*may be repeated`, m.Log())
}

func TestProgramThatChangesItsQueueCausesNoRepeats(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue(""))
	feedSome(m)
	k := m.program("K")
	require.NoError(t, m.Stop())
	before := k.info()
	eventually(t, func() error {
		if require.NoError(t, k.Set(before)); k.info().Changed == before.Changed {
			return errors.New("the second has not turned")
		}
		return nil
	})
	k.expect(0, "unread")
	m.start()
	m.awaitFeeding("K", 0, 1)
	require.Equal(t, "twin", m.barge("get", "K", "--all"))
}

func TestFtokFileGoesOrIsReplaced(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "ftok")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	m := startManager(t, fmt.Sprintf("[[queue]]\nname = 'K'\ntype = 'kernel'\nftok_path = %q\nftok_id = 'B'", path))
	feedSome(m)
	old := m.program("K")
	require.NoError(t, errors.Join(m.Stop(), os.Rename(path, path+".away")))
	m.start()
	require.Contains(t, run(t, m.Command("status")).stdout, "no such file")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	m.barge("reload")
	require.Contains(t, run(t, m.Command("status")).stdout, "has been replaced")
	old.expect(0, "unread", "twin")

	m.barge("reload")
	m.barge("status")
	require.NotEqual(t, old.Queue, m.kernel("K").ID)
	require.Equal(t, 0, m.depth("K"))
	require.Contains(t, barge(t, "ipcs", "-i", fmt.Sprint(old.Queue)).stdout, "orphan")
	require.NotContains(t, m.Log(), "may be repeated")
}

func TestMessageOfAFailedGetOutlivesAStop(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue("size = 8\npersistent = true"))
	m.barge("put", "K", "--lines", "precious\nfills it")
	ctx := patient(t)
	r := m.dial().Receive("K", client.ReceiveOptions{})
	_, err := r.Next(ctx)
	require.NoError(t, err)
	m.awaitFeeding("K", 0, 1)
	require.NoError(t, errors.Join(r.Close(ctx), m.Stop()))
	m.start()
	m.program("K").expect(0, "fills it", "precious")
}

func TestForwardingFindsItsMessagesBehindAStoppedReadersBacklog(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue("forward = 'Q'\nforward_types = [2]"))
	k := m.program("K")
	k.send(1, slices.Repeat([]string{"wait"}, 2000)...)
	var want string
	for n := range 1000 {
		k.send(2, fmt.Sprint(n))
		want += fmt.Sprint(n)
	}
	require.Equal(t, want, m.barge("get", "Q", "--count", "1000", "--wait", "2m"))
	require.Equal(t, 2000, m.depth("K"))
}

func TestOnlyOneManagerForwardsFromAQueue(t *testing.T) {
	t.Parallel()
	definitions := withKernelQueue("forward = 'Q'")
	startManager(t, definitions)
	run(t, newManager(t, definitions).Command("start")).requireFailure(t, 1, "must be its only reader")
}

func TestOrdinaryUsersManagerKnowsWhatItMayNotDo(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		lacks(t, "root, to act as a second user")
	}
	parent, claims := publicDir(t), fmt.Sprint(os.Getenv(claim.DirVariable), "-nobody")
	require.NoError(t, os.Chmod(parent, 0o777))
	barge := func(args ...string) outcome {
		cmd := asOrdinaryUser(exec.Command("barge", append([]string{"-d", parent + "/qm"}, args...)...))
		cmd.Env = append(os.Environ(), claim.DirVariable+"="+claims)
		return run(t, cmd)
	}
	require.Zero(t, barge("start").status)
	t.Cleanup(func() {
		stopDetached(t, parent+"/qm")
		require.NoError(t, os.RemoveAll(claims))
	})
	roots := makeQueue(t, freeKey())
	info := roots.info()
	info.Mode = 0o644
	require.NoError(t, roots.Set(info))
	adopt := []string{"queue", "define", "K", "--type", "kernel", "--key", info.Key.String(), "--owner", "root"}
	barge(adopt...).requireFailure(t, 1, "may not read and write it")
	barge(append(adopt, "--mode", "0666")...).requireFailure(t, 1, "only its creator root")
	barge("queue", "define", "K", "--type", "kernel", "--mode", "0060").requireFailure(t, 1, "would shut Barge out")
	barge("ipcrm", "-Q", info.Key.String(), "--dry-run").requireFailure(t, 1, "only its owner root")
}

func TestMessageExpiresWhileWaitingToBeFed(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue("size = 1\npersistent = true"))
	m.barge("put", "K", "1")
	m.barge("put", "K", "--lines", "x\ny", "--expiry", "200ms")
	m.barge("put", "K", "2")
	m.awaitQueue("K", func(q admin.QueueStatus) bool { return q.Expired == 2 })
	m.program("K").expect(0, "1", "2")
}

func TestInhibitedGetsPauseForwarding(t *testing.T) {
	t.Parallel()
	m := startManager(t, withKernelQueue("forward = 'Q'\ninhibit_get = true"))
	m.program("K").send(1, "waits")
	m.awaitQueue("K", func(q admin.QueueStatus) bool { return strings.Contains(q.Kernel.Problem, "are inhibited") })
	m.barge("queue", "alter", "K", "--inhibit-get=false")
	require.Equal(t, "waits", m.barge("get", "Q", "--wait", "2m"))
}

func setLimit(t *testing.T, name string, value int) {
	if err := os.WriteFile("/proc/sys/kernel/"+name, fmt.Append(nil, value), 0); err != nil {
		lacks(t, fmt.Sprint("to set limits in its own namespace: ", err))
	}
}

func TestKernelLimitsAreNamedWithTheirFix(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	br := startBridge(t, false)
	b, large := br.b, strings.Repeat("x", 8193)
	run(t, b.Command("put", "Q", large)).requireFailure(t, 1, "kernel.msgmax allows 8192 on kernel queue Q: send less, or raise it with `sysctl -w kernel.msgmax=8193`")
	run(t, b.Command("put", "Q", "x", "--type", "0")).requireFailure(t, 2, "use 1 or more")
	run(t, b.Command("queue", "alter", "Q", "--size", "16385")).requireFailure(t, 1, "over kernel.msgmnb, which is 16384: raise it with `sysctl -w kernel.msgmnb=16385`")
	br.a.barge("put", "Q@B", "--lines", large+"\nnext")
	require.Equal(t, "next", b.barge("get", "Q", "--wait", "2m"))
	require.Regexp(t, `kernel.msgmax allows 8192.*"body":"`+large+`"`, b.barge("get", config.DeadLetterQueue, "--json"))

	setLimit(t, "msgmni", 4)
	run(t, b.Command("queue", "define", "MORE", "--type", "kernel")).requireFailure(t, 1, "only 4 System V queues (kernel.msgmni)")
	require.NotContains(t, b.barge("queue", "list"), "MORE")
	run(t, newManager(t, "").Command("start")).requireFailure(t, 1, "sysctl -w kernel.msgmni=")

	// Raised limits count at once, even past the witness's usual size.
	setLimit(t, "msgmax", 1<<20)
	setLimit(t, "msgmnb", 1<<20)
	br.a.barge("queue", "alter", "OUT", "--size", "1MiB")
	b.barge("queue", "alter", "Q", "--size", "1MiB")
	huge := strings.Repeat("y", 1<<20)
	br.a.program("OUT").send(1, huge)
	require.Len(t, b.barge("get", "Q", "--wait", "2m"), len(huge))
	b.awaitFeeding("Q", 0, 0)

	// A waiting message that a lowered limit shuts out is dead-lettered whole.
	br.a.program("OUT").send(1, "stays")
	b.awaitFeeding("Q", 0, 1)
	b.barge("queue", "alter", "Q", "--size", "8")
	br.a.program("OUT").send(1, "shut out", "fits")
	b.awaitFeeding("Q", 2, 1)
	b.barge("queue", "alter", "Q", "--size", "5")
	require.Equal(t, "staysfits", b.barge("get", "Q", "--count", "2", "--wait", "2m"))
	require.Equal(t, "shut out", b.barge("get", config.DeadLetterQueue))
}
