package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/test/harness"
)

// feedNumbers puts persistent messages to K, taking the types from 1 up in turn.
func feedNumbers(m harness.Manager, count, types int) {
	ctx := harness.Context(m.T)
	p := m.Dial().Pipeline("K")
	for n := range count {
		message := harness.Text(strconv.Itoa(n))
		message.Type = int64(1 + n%types)
		message.Persistence = client.Persistent
		require.NoError(m.T, p.Send(ctx, message))
		for p.Unconfirmed() > min(1000, count-1-n) {
			_, err := p.Confirm(ctx)
			require.NoError(m.T, err)
		}
	}
}

func TestReadsAreSeenInADeepKernelQueue(t *testing.T) {
	t.Parallel()
	const count = 600
	for _, types := range []int{1, 3} {
		m := harness.StartManager(t, harness.WithKernelQueue(""))
		k := m.KernelProgram("K")
		feedNumbers(m, count, types)
		awaitFeeding(m, "K", 0, count)
		k.Expect(0, "0", "1")
		awaitFeeding(m, "K", 0, count-2)

		// A program's own message takes the place of one that is read, so the queue's size says nothing.
		require.NoError(t, m.Signal(m.Process(admin.RoleQmgr), syscall.SIGSTOP))
		k.Expect(int64(types), "2")
		k.SendEach(9, "x")
		require.NoError(t, m.SignalAll(syscall.SIGCONT))
		awaitFeeding(m, "K", 0, count-3)

		m.KillOutright()
		harness.RemoveKernelQueues(m.Dir)
		m.MustStart()
		m.KernelProgram("K").Expect(0, "3", "4")
		awaitFeeding(m, "K", 0, count-5)
	}
}

func TestMessageOverALoweredMsgmaxIsReportedAsThat(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	const cause = "a message of 5000 bytes cannot be copied, since kernel.msgmax has been lowered to 2000: " +
		"take it off the queue, or run `sysctl -w kernel.msgmax=5000`"
	long := strings.Repeat("x", 5000)
	m := harness.StartManager(t, harness.WithKernelQueue(""))
	k := m.KernelProgram("K")

	k.SendEach(1, "short", long)
	harness.SetLimit(t, "msgmax", 2000)
	require.Equal(t, "short", m.Barge("browse", "K"))
	browsed := harness.Run(t, m.Command("browse", "K", "--all"))
	browsed.RequireFailure(t, 1, cause)
	require.Equal(t, "short", browsed.Stdout)
	require.Equal(t, "short", m.Barge("get", "K"))
	harness.Run(t, m.Command("browse", "K")).RequireFailure(t, 1, cause)
	require.Equal(t, long, m.Barge("get", "K"))

	// The tracker does not take it for one that has left, and the feeder goes on.
	harness.SetLimit(t, "msgmax", 8192)
	m.Barge("put", "K", long, "--persistent")
	m.Barge("put", "K", "read", "--persistent", "--type", "2")
	awaitFeeding(m, "K", 0, 2)
	harness.SetLimit(t, "msgmax", 2000)
	k.Expect(2, "read")
	m.AwaitAttention("kernel queue K: it cannot see which fed messages have been read: " + cause)
	m.Barge("put", "K", "later", "--persistent")
	awaitFeeding(m, "K", 0, 3)
	harness.SetLimit(t, "msgmax", 8192)
	awaitFeeding(m, "K", 0, 2)
	m.AwaitCalm()
	k.Expect(0, long, "later")
	awaitFeeding(m, "K", 0, 0)

	k.SendEach(1, "before", long, "after")
	harness.SetLimit(t, "msgmax", 2000)
	m.Barge("queue", "alter", "K", "--forward", "Q", "--forward-types", "1")
	m.AwaitAttention("kernel queue K: it cannot forward to Q: " + cause)
	require.Equal(t, "before", m.Barge("get", "Q", "--wait", "2m"))
	m.Barge("put", "K", "the other way", "--type", "2")
	k.Expect(2, "the other way")
	harness.SetLimit(t, "msgmax", 8192)
	require.Equal(t, long+"after", m.Barge("get", "Q", "--count", "2", "--wait", "2m"))
	m.AwaitCalm()
}

// processorTime returns what a process's threads have used.
func processorTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		text, _ := os.ReadFile(thread)
		var used time.Duration
		_, _ = fmt.Sscan(string(text), &used)
		total += used
	}
	return total
}

// BenchmarkKernelBacklog gives qmgr's share of a core while 50,000 fed messages lie in the kernel, and
// a program reads some each second. It needs kernel.msgmnb of 1 MiB, or root's CAP_SYS_RESOURCE.
func BenchmarkKernelBacklog(b *testing.B) {
	const backlog = 50_000
	for _, c := range []struct{ types, perSecond int }{{1, 0}, {1, 100}, {4, 100}} {
		b.Run(fmt.Sprintf("types=%d/read=%d", c.types, c.perSecond), func(b *testing.B) {
			m := harness.StartManager(b, harness.WithKernelQueue("size = '1MiB'\nmax_depth = 100_000"))
			k := m.KernelProgram("K")
			qmgr := m.Process(admin.RoleQmgr)
			feedNumbers(m, backlog, c.types)
			awaitFeeding(m, "K", 0, backlog)
			before := processorTime(qmgr.PID)
			read := 0
			for b.Loop() {
				for range c.perSecond / 10 {
					k.Expect(0, strconv.Itoa(read))
					read++
				}
				time.Sleep(100 * time.Millisecond)
			}
			b.ReportMetric(100*(processorTime(qmgr.PID)-before).Seconds()/b.Elapsed().Seconds(), "%core")
			b.ReportMetric(float64(m.KernelStatus("K").Fed-int64(backlog-read)), "unnoticed")

			for ; read < backlog; read++ {
				_, err := k.TryReceive(make(sysv.Message, 64), sysv.Selector{})
				require.NoError(b, err)
			}
			awaitFeeding(m, "K", 0, 0)
		})
	}
}
