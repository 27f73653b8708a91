package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/sysv"
)

// putMany puts messages of 1 KiB, each with a correlation id of its own.
func (m manager) putMany(address string, count int, expiry func() time.Duration) {
	ctx, pipeline, body := m.t.Context(), m.dial().Pipeline(address), make([]byte, 1024)
	for n := 0; n < count || pipeline.Unconfirmed() > 0; n++ {
		if n < count {
			message := client.Message{Body: body, Type: int64(n%100 + 1), CorrelID: fmt.Append(nil, n), Expiry: expiry()}
			require.NoError(m.t, pipeline.Send(ctx, message))
		}
		if n >= count || pipeline.Unconfirmed() > 4096 {
			_, err := pipeline.Confirm(ctx)
			require.NoError(m.t, err)
		}
	}
}

func never() time.Duration { return 0 }

// longestPut returns the longest that a put to Q takes before ctx ends.
func longestPut(ctx context.Context, conn *client.Conn, p client.Persistence) (longest time.Duration, err error) {
	for pace := time.Tick(2 * time.Millisecond); err == nil && ctx.Err() == nil; <-pace {
		start := time.Now()
		_, err = conn.Put(context.WithoutCancel(ctx), "Q", client.Message{Persistence: p})
		longest = max(longest, time.Since(start))
	}
	return longest, err
}

func (m manager) reportHoldUp(b *testing.B, name string, work func()) {
	working, done := context.WithCancel(b.Context())
	var probes sync.WaitGroup
	var longest [2]time.Duration
	var failures [2]error
	for i, p := range []client.Persistence{client.NonPersistent, client.Persistent} {
		conn := m.dial()
		probes.Go(func() { longest[i], failures[i] = longestPut(working, conn, p) })
	}
	work()
	done()
	probes.Wait()
	require.NoError(b, errors.Join(failures[:]...))
	b.ReportMetric(longest[0].Seconds()*1000, name+"-ms")
	b.ReportMetric(longest[1].Seconds()*1000, name+"-synced-ms")
}

// awaitQuietDisk lets the disk get over a fill.
func (m manager) awaitQuietDisk() {
	conn := m.dial()
	eventually(m.t, func() error {
		ctx, cancel := context.WithTimeout(m.t.Context(), 5*time.Second)
		defer cancel()
		longest, err := longestPut(ctx, conn, client.Persistent)
		if longest > 20*time.Millisecond {
			return fmt.Errorf("a put takes %s with nothing else going on", longest)
		}
		return err
	})
}

// BenchmarkHoldUp measures the longest put to one queue, during each thing that is done to
// another of b.N messages, or to 10,000 definitions.
func BenchmarkHoldUp(b *testing.B) {
	var queues strings.Builder
	for n := range 10_000 {
		fmt.Fprintf(&queues, "[[queue]]\nname = 'Q.%d'\n", n)
	}
	m := startManager(b, oneQueue+queues.String())
	command := func(name string, status int, args ...string) {
		cmd := m.Command(append(args, "--timeout", "10m")...)
		cmd.Stdout = io.Discard
		cmd.Stdin = strings.NewReader("DISPLAY QLOCAL(*) ALL\nDISPLAY QSTATUS(*)\nDEFINE QLOCAL(NEW)\n")
		m.reportHoldUp(b, name, func() {
			o := run(b, cmd)
			require.Equal(b, status, o.status, o.stderr)
		})
	}
	m.barge("queue", "define", "DEEP")
	m.barge("queue", "define", "MOVED")
	m.putMany("DEEP", b.N, never)
	m.awaitQuietDisk()
	m.reportHoldUp(b, "idle", func() { <-time.After(30 * time.Second) })
	command("by-correl-id", 3, "browse", "DEEP", "--correl-id", "absent")
	command("by-id", 3, "get", "DEEP", "--id", strings.Repeat("ab", 24))
	command("by-type", 3, "get", "DEEP", "--type", "101")
	command("browse", 0, "browse", "DEEP", "--all")
	command("status", 0, "status")
	command("list", 0, "queue", "list")
	command("dump", 0, "dump")
	command("mqsc", 0, "mqsc")
	command("alter", 0, "queue", "alter", "DEEP", "--max-length", "1MiB")
	require.NoError(b, m.Define(oneQueue+strings.ReplaceAll(queues.String(), "name =", "max_depth = 5\nname =")))
	command("reload", 0, "reload")
	command("backup", 0, "backup", "-")
	command("move", 0, "queue", "move", "DEEP", "MOVED")
	command("clear", 0, "queue", "clear", "MOVED")

	m.putMany("DEEP", b.N, never)
	m.awaitQuietDisk()
	command("delete", 0, "queue", "delete", "DEEP", "--purge")

	due := time.Now().Add(time.Duration(b.N)*25*time.Microsecond + 5*time.Second)
	m.putMany("MOVED", b.N, func() time.Duration { return time.Until(due) })
	require.Equal(b, b.N, m.depth("MOVED"), "they were put too slowly")
	<-time.After(time.Until(due) - time.Second)
	m.reportHoldUp(b, "expiry", func() { m.awaitDepth("MOVED", 0) })
}

// BenchmarkShares has three channels, a forwarder and a waiting put compete for a queue of 100, from
// which b.N messages are taken. It gives the least and the most that one gets, as parts of an equal share.
func BenchmarkShares(b *testing.B) {
	for _, order := range []config.Order{config.ChannelOrder, config.QueueOrder} {
		b.Run(string(order), func(b *testing.B) {
			hq := startStation(b, "HQ", "[[queue]]\nname = 'K'"+kernelKeys()+"forward = 'Q1'\n[[queue]]\nname = 'Q1'\nmax_depth = 100")
			backlog := func(name string) string { return strings.Repeat(name+"\n", b.N+200) }
			hq.barge("put", "Q1", "--lines", strings.Repeat("first\n", 100))
			for _, name := range []string{"A", "B", "C"} {
				s := startStation(b, name, "")
				s.link(hq, "--order", string(order))
				put := s.Command("put", "Q1@HQ", "--lines")
				put.Stdin = strings.NewReader(backlog(name))
				require.NoError(b, put.Run())
			}
			kernel, local := hq.program("K"), hq.Command("put", "Q1", "--lines", "--wait", "1h")
			go func() {
				for err := error(nil); err == nil; {
					err = kernel.Send(b.Context(), sysv.NewMessage(1, []byte("K")))
				}
			}()
			local.Stdin = strings.NewReader(backlog("L"))
			require.NoError(b, local.Start())
			defer func() { require.NoError(b, local.Process.Kill()); _ = local.Wait() }()
			hq.awaitQueue("Q1", func(q admin.QueueStatus) bool { return q.WaitingForRoom == 5 })

			taken := hq.barge("get", "Q1", "--count", fmt.Sprint(b.N+100), "--wait", "1m")
			var shares []float64
			for _, name := range []string{"A", "B", "C", "K", "L"} {
				shares = append(shares, float64(strings.Count(taken, name))*5/float64(b.N))
			}
			b.Log(shares)
			b.ReportMetric(slices.Min(shares), "least-share")
			b.ReportMetric(slices.Max(shares), "most-share")
		})
	}
}
