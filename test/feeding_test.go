package test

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
)

// feedNumbers puts persistent messages to K, taking the types from 1 up in turn.
func (m manager) feedNumbers(count, types int) {
	ctx, p := patient(m.t), m.dial().Pipeline("K")
	for n := range count {
		message := text(strconv.Itoa(n))
		message.Type = int64(1 + n%types)
		message.Persistence = client.Persistent
		require.NoError(m.t, p.Send(ctx, message))
		for p.Unconfirmed() > min(1000, count-1-n) {
			_, err := p.Confirm(ctx)
			require.NoError(m.t, err)
		}
	}
}

func TestReadsAreSeenInADeepKernelQueue(t *testing.T) {
	t.Parallel()
	const count = 600
	for _, types := range []int{1, 3} {
		m := startManager(t, withKernelQueue(""))
		k := m.program("K")
		m.feedNumbers(count, types)
		m.awaitFeeding("K", 0, count)
		k.expect(0, "0", "1")
		m.awaitFeeding("K", 0, count-2)

		// A program's own message takes the place of one that is read, so the queue's size says nothing.
		require.NoError(t, m.Signal(m.process(admin.RoleQmgr), syscall.SIGSTOP))
		k.expect(int64(types), "2")
		k.send(9, "x")
		require.NoError(t, m.SignalAll(syscall.SIGCONT))
		m.awaitFeeding("K", 0, count-3)

		m.killOutright()
		removeKernelQueues(m.Dir)
		m.start()
		m.program("K").expect(0, "3", "4")
		m.awaitFeeding("K", 0, count-5)
	}
}

func TestMessageOverALoweredMsgmaxIsReportedAsThat(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	const cause = "a message of 5000 bytes cannot be copied, since kernel.msgmax has been lowered to 2000: " +
		"take it off the queue, or run `sysctl -w kernel.msgmax=5000`"
	long := strings.Repeat("x", 5000)
	m := startManager(t, withKernelQueue(""))
	k := m.program("K")

	k.send(1, "short", long)
	setLimit(t, "msgmax", 2000)
	require.Equal(t, "short", m.barge("browse", "K"))
	browsed := run(t, m.Command("browse", "K", "--all"))
	browsed.requireFailure(t, 1, cause)
	require.Equal(t, "short", browsed.stdout)
	require.Equal(t, "short", m.barge("get", "K"))
	run(t, m.Command("browse", "K")).requireFailure(t, 1, cause)
	require.Equal(t, long, m.barge("get", "K"))

	// The tracker does not take it for one that has left, and the feeder goes on.
	setLimit(t, "msgmax", 8192)
	m.barge("put", "K", long, "--persistent")
	m.barge("put", "K", "read", "--persistent", "--type", "2")
	m.awaitFeeding("K", 0, 2)
	setLimit(t, "msgmax", 2000)
	k.expect(2, "read")
	m.awaitAttention("kernel queue K: it cannot see which fed messages have been read: " + cause)
	m.barge("put", "K", "later", "--persistent")
	m.awaitFeeding("K", 0, 3)
	setLimit(t, "msgmax", 8192)
	m.awaitFeeding("K", 0, 2)
	m.awaitCalm()
	k.expect(0, long, "later")
	m.awaitFeeding("K", 0, 0)

	k.send(1, "before", long, "after")
	setLimit(t, "msgmax", 2000)
	m.barge("queue", "alter", "K", "--forward", "Q", "--forward-types", "1")
	m.awaitAttention("kernel queue K: it cannot forward to Q: " + cause)
	require.Equal(t, "before", m.barge("get", "Q", "--wait", "2m"))
	m.barge("put", "K", "the other way", "--type", "2")
	k.expect(2, "the other way")
	setLimit(t, "msgmax", 8192)
	require.Equal(t, long+"after", m.barge("get", "Q", "--count", "2", "--wait", "2m"))
	m.awaitCalm()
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
			m := startManager(b, withKernelQueue("size = '1MiB'\nmax_depth = 100_000"))
			k, qmgr := m.program("K"), m.process(admin.RoleQmgr)
			m.feedNumbers(backlog, c.types)
			m.awaitFeeding("K", 0, backlog)
			before := processorTime(qmgr.PID)
			read := 0
			for b.Loop() {
				for range c.perSecond / 10 {
					k.expect(0, strconv.Itoa(read))
					read++
				}
				time.Sleep(100 * time.Millisecond)
			}
			b.ReportMetric(100*(processorTime(qmgr.PID)-before).Seconds()/b.Elapsed().Seconds(), "%core")
			b.ReportMetric(float64(m.kernel("K").Fed-int64(backlog-read)), "unnoticed")

			for ; read < backlog; read++ {
				_, err := k.TryReceive(make(sysv.Message, 64), sysv.Selector{})
				require.NoError(b, err)
			}
			m.awaitFeeding("K", 0, 0)
		})
	}
}
