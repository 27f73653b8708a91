package channels

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

const spokes = 200

// A hub has a receiver and a queue for each spoke. One other manager stands for all of those.
type hub struct {
	harness.Manager
	spokes harness.Manager
	b      *testing.B
}

func startHub(b *testing.B) hub {
	address := site.FreeAddress()
	ca := harness.NewAuthority(b, "CA")
	atHub := fmt.Sprintf("name = 'HUB'\n[[listener]]\nname = 'L'\naddress = %q\n"+
		"[[grant]]\nwho = 'ANONYMOUS'\nqueue = '*'\nprivileges = 'deliver'\n", address)
	atSpokes := "name = 'SPOKES'\n"
	tls := fmt.Sprintf("certificate = %q\nca = %q\npeers = 'O=Shop'\n", ca.Issue("both", "both", harness.Year), ca.CA)
	for n := range spokes {
		atHub += fmt.Sprintf("[[queue]]\nname = 'Q%d'\n"+
			"[[channel]]\nname = 'C%[1]d'\ntype = 'receiver'\npartner = 'SPOKES'\n", n) + tls
		atSpokes += fmt.Sprintf("[[queue]]\nname = 'Q%d'\ntype = 'remote'\nremote_queue = 'Q%[1]d'\n"+
			"remote_manager = 'HUB'\ntransmission_queue = 'X%[1]d'\n"+
			"[[queue]]\nname = 'X%[1]d'\nusage = 'transmission'\nmax_depth = 2000\n"+
			"[[channel]]\nname = 'C%[1]d'\ntype = 'sender'\npartner = 'HUB'\ntransmission_queue = 'X%[1]d'\n"+
			"address = %q\n", n, address) + tls
	}
	h := hub{harness.StartManager(b, atHub), harness.StartManager(b, atSpokes), b}
	h.awaitAllRunning()
	return h
}

func (h hub) awaitAllRunning() {
	harness.Until(h.b, "every channel to run", func() bool {
		time.Sleep(100 * time.Millisecond) // looking is work too
		return strings.Count(h.Barge("channel", "list"), string(admin.Running)) == spokes
	})
}

// cpu returns the time that the hub's processes have run for.
func (h hub) cpu(processes []admin.Process) (total time.Duration) {
	for _, p := range processes {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID))
		require.NoError(h.b, err)
		for _, thread := range threads {
			text, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/schedstat", p.PID, thread.Name()))
			require.NoError(h.b, err)
			ns, err := strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)
			require.NoError(h.b, err)
			total += time.Duration(ns)
		}
	}
	return total
}

func (h hub) mebibytes() (total float64) {
	for _, p := range h.Running() {
		total += float64(p.MemoryBytes) / (1 << 20)
	}
	return total
}

// load moves 1 KiB persistent messages on every channel from first on, as fast as
// they go. It returns their rate, and the hub's most memory.
func (h hub) load(first int, d time.Duration) (rate, memory float64) {
	ctx, cancel := context.WithCancel(h.b.Context())
	var arrived [spokes]atomic.Int64
	var all sync.WaitGroup
	for n := first; n < spokes; n++ {
		queue := fmt.Sprint("Q", n)
		onTheWay := make(chan struct{}, 128)
		producer, consumer := h.spokes.Dial(), h.Dial()
		all.Go(func() {
			p := producer.Pipeline(queue)
			body := make([]byte, 1024)
			defer func() { _ = producer.Close() }()
			for p.Send(ctx, client.Message{Body: body}) == nil {
				if p.Unconfirmed() > cap(onTheWay) {
					_, _ = p.Confirm(ctx) // a failure shows as a channel that moves nothing
				}
				select {
				case onTheWay <- struct{}{}:
				case <-ctx.Done():
				}
			}
		})
		all.Go(func() {
			r := consumer.Receive(queue, client.ReceiveOptions{})
			defer func() { _ = consumer.Close() }()
			for m, err := r.Next(ctx); err == nil && r.Ack(m) == nil; m, err = r.Next(ctx) {
				arrived[n].Add(1)
				select {
				case <-onTheWay:
				default:
				}
			}
		})
	}
	start := time.Now()
	for range 3 {
		time.Sleep(d / 3)
		memory = max(memory, h.mebibytes())
	}
	var counts []int64
	for n := first; n < spokes; n++ {
		counts = append(counts, arrived[n].Load())
		rate += float64(arrived[n].Load()) / time.Since(start).Seconds()
	}
	cancel()
	all.Wait()
	require.Greater(h.b, slices.Min(counts), int64(128), "a channel has not kept moving")
	return rate, memory
}

func BenchmarkHub(b *testing.B) {
	// Go collects garbage every two minutes, even when idle.
	const idleTime, loadTime, outage = 125 * time.Second, 6 * time.Second, 25 * time.Second
	h := startHub(b)
	for b.Loop() {
		processes := h.Running()
		before := h.cpu(processes)
		time.Sleep(idleTime)
		b.ReportMetric(100*(h.cpu(processes)-before).Seconds()/idleTime.Seconds(), "idle-cpu-%")

		rate, memory := h.load(2, loadTime)
		b.ReportMetric(rate, "msgs/s")
		// One channel is paused at a full queue, and another's partner is frozen with a backlog.
		h.Barge("queue", "alter", "Q0", "--max-depth", "0")
		frozen := processes[0]
		frozen.PID = h.spokes.ChannelStatus("C1").PID
		require.NoError(b, h.spokes.Signal(frozen, syscall.SIGSTOP))
		for _, queue := range []string{"Q0", "Q1"} {
			h.spokes.Barge("put", queue, "--lines", strings.Repeat("x\n", 1000))
		}
		rate, _ = h.load(2, loadTime)
		b.ReportMetric(rate, "msgs/s-beside-stuck")
		_ = h.spokes.Signal(frozen, syscall.SIGCONT) // unless it has been replaced
		h.Barge("queue", "alter", "Q0", "--max-depth", "-1")
		h.awaitAllRunning()
		_, everyChannel := h.load(0, loadTime)
		b.ReportMetric(max(memory, everyChannel), "PSS-MiB")

		require.NoError(b, h.Stop())
		time.Sleep(outage) // so that every spoke has backed off in full
		start := time.Now()
		h.MustStart()
		h.awaitAllRunning()
		b.ReportMetric(time.Since(start).Seconds(), "s-to-all-running")
	}
}
