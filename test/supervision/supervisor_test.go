package supervision

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

var childRoles = []admin.Role{admin.RoleQmgr, admin.RoleListener, admin.RoleChanmgr}

func TestDeadOrFrozenChildAloneIsReplaced(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		for _, role := range childRoles {
			t.Run(fmt.Sprint(role, " ", signal), func(t *testing.T) {
				t.Parallel()
				address := site.FreeAddress()
				b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
				before := b.Running()
				victim := b.Process(role)
				require.NoError(t, b.Signal(victim, signal))
				require.NoError(t, site.AwaitGone(t.Context(), []admin.Process{victim}))

				for i, p := range b.Running() {
					if p.Role == role {
						require.Equal(t, 1, p.Restarts)
					} else {
						require.Equal(t, before[i].PID, p.PID)
					}
				}
				harness.StartManager(t, harness.Sender(address)).Barge("put", "Q@B", "through all three")
				require.Equal(t, "through all three", b.Barge("get", "Q", "--wait", "2m"))
			})
		}
	}
}

func TestCallersWaitWhileAChildRestarts(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	for range 5 { // far enough into the back-off for the child to be absent
		b.KillRole(admin.RoleListener)
		b.KillRole(admin.RoleQmgr)
		require.Equal(t, "B", harness.Dial(t, "barge://"+address).Manager())
	}
}

func TestKilledSupervisorLeavesNothing(t *testing.T) {
	t.Parallel()
	b := harness.StartManager(t, harness.Receiver(site.FreeAddress(), "127.0.0.1"))
	b.Barge("put", "Q", "kept")
	processes := b.Running()
	require.NoError(t, b.Signal(b.Process(admin.RoleListener), syscall.SIGSTOP))
	require.NoError(t, b.Kill(t.Context(), processes[0]))
	require.NoError(t, site.AwaitGone(t.Context(), processes))
	_, err := b.ControlQueue()
	require.ErrorIs(t, err, os.ErrNotExist)
	harness.Run(t, b.Command("status")).RequireFailure(t, 4, "no manager is running")

	b.MustStart()
	require.Equal(t, "kept", b.Barge("get", "Q"))
}

func TestControlQueueOfAKilledManagerIsClearedUp(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.KillOutright()
	left, err := m.ControlQueue()
	require.NoError(t, err)
	m.MustStart()
	_, err = left.Stat()
	require.Error(t, err)

	m.KillOutright()
	harness.Run(t, m.Command("stop")).RequireFailure(t, 4, "no manager is running")
	_, err = m.ControlQueue()
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestLeftoverQmgrIsEnded(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	supervisor := m.Process(admin.RoleSupervisor)
	qmgr := m.Process(admin.RoleQmgr)
	// Holding the supervisor's end of the lifeline keeps qmgr from seeing it go.
	pidfd, err := unix.PidfdOpen(supervisor.PID, 0)
	require.NoError(t, err)
	for fd := range 64 {
		copied, err := unix.PidfdGetfd(pidfd, fd, 0)
		if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
			harness.Lacks(t, "pidfd_getfd")
		} else if err == nil {
			peer, _ := unix.Getpeername(copied)
			if peer == nil {
				require.NoError(t, unix.Close(copied))
			} else {
				t.Cleanup(func() { require.NoError(t, unix.Close(copied)) })
			}
		}
	}
	require.NoError(t, errors.Join(unix.Close(pidfd), m.Kill(t.Context(), supervisor)))

	m.MustStart()
	require.NoError(t, site.AwaitGone(t.Context(), []admin.Process{qmgr}))
	m.AwaitLog("ended a qmgr that an earlier supervisor left")
}

func TestRemovedControlQueueIsMadeAgain(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	qmgr := m.Process(admin.RoleQmgr)
	queue, err := m.ControlQueue()
	require.NoError(t, err)
	info, err := queue.Stat()
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode)
	require.NoError(t, queue.Remove())
	m.AwaitLog("the control queue was removed")

	m.Barge("channel", "define", "C", "--type", "receiver", "--allow", "127.0.0.1")
	require.Equal(t, "C", m.Process(admin.RoleChanmgr).Name)
	require.Equal(t, qmgr.PID, m.Process(admin.RoleQmgr).PID)
	require.NoError(t, m.Stop())
	require.NotContains(t, m.Log(), "did not stop")
}

func TestFileIsAppliedAtStartAndReloadButNotWhenAChildRestarts(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	require.NoError(t, m.Define("[[queue]]\nname = 'NEW'\n"))
	m.KillRole(admin.RoleQmgr)
	require.NotContains(t, m.Barge("queue", "list"), "NEW")

	require.NoError(t, m.Signal(m.Process(admin.RoleSupervisor), syscall.SIGHUP))
	harness.Eventually(t, func() error {
		_, err := m.Queue(t.Context(), "NEW")
		return err
	})
}

func TestReloadMovesAListenerAndTouchesNothingElse(t *testing.T) {
	t.Parallel()
	first, second := site.FreeAddress(), site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(first, "127.0.0.1"))
	chanmgr := b.Process(admin.RoleChanmgr)
	for _, file := range []string{
		harness.Receiver(second, "127.0.0.1"),
		strings.Replace(harness.Receiver(second, "127.0.0.1"), "MAIN", "RENAMED", 1),
	} {
		require.NoError(t, b.Define(file))
		b.Barge("reload")
		require.Equal(t, "B", harness.Dial(t, "barge://"+second).Manager())
	}
	_, err := client.Dial(harness.Context(t), "barge://"+first)
	require.ErrorIs(t, err, client.ErrUnavailable)
	require.Equal(t, chanmgr.PID, b.Process(admin.RoleChanmgr).PID)
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, taken.Close()) }()
	complaint := fmt.Sprintf("listener MAIN cannot listen on %s: address already in use", taken.Addr())
	b := harness.NewManager(t, harness.Receiver(taken.Addr().String(), "127.0.0.1"))
	harness.Run(t, b.Command("start")).RequireFailure(t, 1, complaint)
	harness.Run(t, b.Command("status")).RequireFailure(t, 4, "no manager is running")

	free := site.FreeAddress()
	require.NoError(t, b.Define(harness.Receiver(free, "127.0.0.1")))
	b.MustStart()
	require.NoError(t, b.Define(harness.Receiver(taken.Addr().String(), "127.0.0.1")))
	harness.Run(t, b.Command("reload")).RequireFailure(t, 1, complaint)
	require.NoError(t, b.Define(harness.Receiver(strings.Replace(free, "127.0.0.1", "192.0.2.1", 1), "127.0.0.1")))
	harness.Run(t, b.Command("reload")).RequireFailure(t, 1, "cannot assign requested address")
	require.Equal(t, "B", harness.Dial(t, "barge://"+free).Manager())
}

func TestStopWaitsForAnOpenTransactionUnlessHurried(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	idle := m.Dial()
	tx := conn.Begin()
	_, err := tx.Put(ctx, "Q", harness.Text("finished"))
	require.NoError(t, err)
	stop := m.Command("stop")
	require.NoError(t, stop.Start())
	_, err = idle.Get(ctx, "Q", site.Patience)
	require.ErrorIs(t, err, client.ErrQuiescing)
	require.NoError(t, tx.Commit(ctx))
	require.NoError(t, stop.Wait())

	m.MustStart()
	_, err = m.Dial().Begin().Put(ctx, "Q", harness.Text("abandoned"))
	require.NoError(t, err)
	m.Barge("stop", "--now")
	require.NotContains(t, m.Log(), "still busy")
	m.MustStart()
	require.Equal(t, "finished", m.Barge("get", "Q", "--all"))
}

func TestStopConfirmsTheAcknowledgementThatItWaitedFor(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue+"persistent = false\n") // so that no answer waits for the disk
	m.Barge("put", "Q", "job")
	ctx := harness.Context(t)
	busy := m.Dial()
	idle := m.Dial()
	r := busy.Receive("Q", client.ReceiveOptions{})
	job, err := r.Next(ctx)
	require.NoError(t, err)
	stop := m.Command("stop")
	require.NoError(t, stop.Start())
	_, err = idle.Get(ctx, "Q", site.Patience)
	require.ErrorIs(t, err, client.ErrQuiescing)

	// The put is answered only after the acknowledgement, so the flush cannot arrive with that.
	require.NoError(t, r.Ack(job))
	_, err = busy.Put(ctx, "Q", harness.Text("new work"))
	require.ErrorIs(t, err, client.ErrQuiescing)
	require.NoError(t, r.Flush(ctx))
	require.NoError(t, stop.Wait())
	require.NotContains(t, m.Log(), "still busy")
}

func TestDamagedStoreStopsTheManagerAndNamesThePlace(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "precious")
	m.Barge("put", "Q", "later")
	segment := filepath.Join(m.Dir.Data(), "000000000000.log")
	data, err := os.ReadFile(segment)
	require.NoError(t, err)
	f, err := os.OpenFile(segment, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = f.WriteAt([]byte("P"), int64(strings.Index(string(data), "precious")))
	require.NoError(t, errors.Join(err, f.Close()))

	require.Empty(t, harness.Run(t, m.Command("get", "Q")).Stdout)
	status, err := m.Exit()
	require.NoError(t, err)
	require.Equal(t, 1, status)
	require.Contains(t, m.Log(), segment+": a message fails its checksum (offset ")
	harness.Run(t, m.Command("start")).
		RequireFailure(t, 1, segment+": a record that had been synced is damaged (offset ")
}

func TestRunningManagerKeepsItsOwnPrograms(t *testing.T) {
	t.Parallel()
	installed := t.TempDir()
	require.Zero(t, harness.Run(t, exec.Command("sh", "-c", `cp "$0"/barge* "$1"`, harness.Bin(), installed)).Status)
	s, err := site.New(installed, t.TempDir(), harness.OneQueue)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	m := harness.Manager{Site: s, T: t}
	m.MustStart()

	upgraded := filepath.Join(installed, "barge-qmgr")
	require.NoError(t, errors.Join(os.Remove(upgraded), os.WriteFile(upgraded, []byte("#!/bin/false\n"), 0o755)))
	m.KillRole(admin.RoleQmgr)
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", m.Process(admin.RoleQmgr).PID))
	require.NoError(t, err)
	require.Equal(t, "barge-qmgr\n", string(name))
}

func TestLogIsJSONThatNamesEachProcessAndChannel(t *testing.T) {
	t.Parallel()
	branch, _ := harness.StartExamples(t)
	branch.AwaitChannel("BRANCH.HQ", admin.Running, "")
	require.NoError(t, branch.Stop())
	seen := map[string]bool{}
	for line := range strings.Lines(branch.Log()) {
		var entry struct{ Process, Channel string }
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		require.True(t, entry.Process != "chanmgr" || entry.Channel != "", line)
		seen[entry.Process] = true
	}
	require.Equal(t, map[string]bool{"supervisor": true, "qmgr": true, "listener": true, "chanmgr": true}, seen)
}

// BenchmarkRestart times from SIGKILL until the replacement has done its work.
// The kills come one after another, so the worst case includes the back-off.
func BenchmarkRestart(b *testing.B) {
	for _, role := range childRoles {
		b.Run(string(role), func(b *testing.B) {
			address := site.FreeAddress()
			m := harness.StartManager(b, harness.Receiver(address, "127.0.0.1"))
			var times []time.Duration
			for b.Loop() {
				victim := m.Process(role)
				start := time.Now()
				require.NoError(b, m.Kill(b.Context(), victim))
				conn, err := net.Dial("tcp", address)
				require.NoError(b, err)
				hello := wire.Hello{}
				if role == admin.RoleChanmgr {
					hello = wire.Hello{Role: wire.RoleSender, Name: "LINK", Manager: "A"}
				}
				_, err = wire.Greet(b.Context(), conn, hello)
				times = append(times, time.Since(start))
				require.NoError(b, errors.Join(err, conn.Close()))
			}
			b.ReportMetric(times[0].Seconds()*1e3, "first-ms")
			b.ReportMetric(slices.Max(times).Seconds()*1e3, "worst-ms")
		})
	}
}
