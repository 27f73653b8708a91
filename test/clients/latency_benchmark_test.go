package clients

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

// putMany puts messages of 1 KiB, each with a correlation id of its own.
func putMany(m harness.Manager, address string, count int, expiry func() time.Duration) {
	ctx := m.T.Context()
	pipeline := m.Dial().Pipeline(address)
	body := make([]byte, 1024)
	for n := 0; n < count || pipeline.Unconfirmed() > 0; n++ {
		if n < count {
			message := client.Message{
				Body: body, Type: int64(n%100 + 1), CorrelID: fmt.Append(nil, n), Expiry: expiry(),
			}
			require.NoError(m.T, pipeline.Send(ctx, message))
		}
		if n >= count || pipeline.Unconfirmed() > 4096 {
			_, err := pipeline.Confirm(ctx)
			require.NoError(m.T, err)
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

func reportHoldUp(b *testing.B, m harness.Manager, name string, work func()) {
	working, done := context.WithCancel(b.Context())
	var probes sync.WaitGroup
	var longest [2]time.Duration
	var failures [2]error
	for i, p := range []client.Persistence{client.NonPersistent, client.Persistent} {
		conn := m.Dial()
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
func awaitQuietDisk(m harness.Manager) {
	conn := m.Dial()
	harness.Eventually(m.T, func() error {
		ctx, cancel := context.WithTimeout(m.T.Context(), 5*time.Second)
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
	m := harness.StartManager(b, harness.OneQueue+queues.String())
	command := func(name string, status int, args ...string) {
		cmd := m.Command(append(args, "--timeout", "10m")...)
		cmd.Stdout = io.Discard
		cmd.Stdin = strings.NewReader("DISPLAY QLOCAL(*) ALL\nDISPLAY QSTATUS(*)\nDEFINE QLOCAL(NEW)\n")
		reportHoldUp(b, m, name, func() {
			o := harness.Run(b, cmd)
			require.Equal(b, status, o.Status, o.Stderr)
		})
	}
	m.Barge("queue", "define", "DEEP")
	m.Barge("queue", "define", "MOVED")
	putMany(m, "DEEP", b.N, never)
	awaitQuietDisk(m)
	reportHoldUp(b, m, "idle", func() { <-time.After(30 * time.Second) })
	command("by-correl-id", 3, "browse", "DEEP", "--correl-id", "absent")
	command("by-id", 3, "get", "DEEP", "--id", strings.Repeat("ab", 24))
	command("by-type", 3, "get", "DEEP", "--type", "101")
	command("browse", 0, "browse", "DEEP", "--all")
	command("status", 0, "status")
	command("list", 0, "queue", "list")
	command("dump", 0, "dump")
	command("mqsc", 0, "mqsc")
	command("alter", 0, "queue", "alter", "DEEP", "--max-length", "1MiB")
	require.NoError(b,
		m.Define(harness.OneQueue+strings.ReplaceAll(queues.String(), "name =", "max_depth = 5\nname =")))
	command("reload", 0, "reload")
	command("backup", 0, "backup", "-")
	command("move", 0, "queue", "move", "DEEP", "MOVED")
	command("clear", 0, "queue", "clear", "MOVED")

	putMany(m, "DEEP", b.N, never)
	awaitQuietDisk(m)
	command("delete", 0, "queue", "delete", "DEEP", "--purge")

	due := time.Now().Add(time.Duration(b.N)*25*time.Microsecond + 5*time.Second)
	putMany(m, "MOVED", b.N, func() time.Duration { return time.Until(due) })
	require.Equal(b, b.N, m.Depth("MOVED"), "they were put too slowly")
	<-time.After(time.Until(due) - time.Second)
	reportHoldUp(b, m, "expiry", func() { m.AwaitDepth("MOVED", 0) })
}
