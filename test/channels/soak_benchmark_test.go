package channels

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// BenchmarkSoak has two sites move messages as fast as they can, for as many seconds as it has iterations,
// while programs come and go and one message at each site stays unread. Nothing may grow: the most of each
// resource in the last third must be within a quarter of the most in the first.
func BenchmarkSoak(b *testing.B) {
	address := site.FreeAddress()
	const more = "[[queue]]\nname = 'UNREAD'\n[[queue]]\nname = 'SIDE'\n"
	to := harness.StartManager(b,
		strings.Replace(harness.Receiver(address, "127.0.0.1"), `name = "Q"`, "name = 'Q'\nmax_depth = 50_000", 1)+more)
	from := harness.StartManager(b, harness.Sender(address)+more)
	sites := []harness.Manager{from, to}
	for _, m := range sites {
		m.Barge("put", "UNREAD", "still here")
	}
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	load, ctx := errgroup.WithContext(ctx)
	var arrived, visits atomic.Int64
	pipeline := from.Dial().Pipeline("Q@B")
	receiver := to.Dial().Receive("Q", client.ReceiveOptions{})
	load.Go(func() error { return flood(ctx, pipeline, &arrived) })
	load.Go(func() error { return drainInOrder(ctx, receiver, &arrived) })
	load.Go(func() (err error) {
		for err == nil {
			err = shortLife(ctx, sites[visits.Add(1)%2])
		}
		return err
	})

	samples := map[string][]int64{}
	for b.Loop() {
		time.Sleep(time.Second)
		if ctx.Err() != nil {
			require.NoError(b, load.Wait())
		}
		for _, m := range sites {
			sampleUsage(m, samples)
		}
	}
	stop()
	_ = load.Wait() // as they were told to
	b.ReportMetric(float64(arrived.Load())/b.Elapsed().Seconds(), "messages/s")
	b.ReportMetric(float64(visits.Load()), "connections")
	for resource, values := range samples {
		third := max(len(values)/3, 1)
		early := slices.Max(values[:third])
		late := slices.Max(values[len(values)-third:])
		b.ReportMetric(float64(early), resource+"-early")
		b.ReportMetric(float64(late), resource+"-late")
		if late > early+early/4 {
			b.Errorf("%s grew from %d to %d", resource, early, late)
		}
	}
	for _, m := range sites {
		require.Equal(b, "still here", m.Barge("get", "UNREAD"))
		require.False(b, slices.ContainsFunc(m.Running(), func(p admin.Process) bool { return p.Restarts > 0 }),
			"a process was restarted")
	}
}

// flood keeps ahead of the consumer by a bounded backlog, which the disk must then hold.
func flood(ctx context.Context, p *client.Pipeline, arrived *atomic.Int64) (err error) {
	const backlog = 20_000
	for n, body := int64(0), make([]byte, 1024); err == nil; {
		switch {
		case p.Unconfirmed() == 256:
			_, err = p.Confirm(ctx)
		case n-arrived.Load() > backlog:
			err = site.AwaitCount(ctx, arrived, n-backlog+1000)
		default:
			binary.BigEndian.PutUint64(body, uint64(n))
			n++
			err = p.Send(ctx, client.Message{Body: body})
		}
	}
	return err
}

func drainInOrder(ctx context.Context, r *client.Receiver, arrived *atomic.Int64) error {
	for {
		m, err := r.Next(ctx)
		if err != nil {
			return err
		}
		n := int64(binary.BigEndian.Uint64(m.Body))
		want := arrived.Add(1) - 1
		if n != want {
			return fmt.Errorf("message %d came in place of %d", n, want)
		}
		if err := r.Ack(m); err != nil {
			return err
		}
	}
}

// shortLife is a program's: a transaction, an attachment, and a handle and a put that it abandons.
func shortLife(ctx context.Context, m harness.Manager) error {
	conn, err := client.Dial(ctx, string(m.Dir))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_, errOpen := conn.Open(ctx, "SIDE", client.ToBrowse)
	_, errAbandoned := conn.Begin().Put(ctx, "SIDE", harness.Text("abandoned"))
	_, errPut := conn.Put(ctx, "SIDE",
		client.Message{Expiry: time.Hour, CorrelID: []byte("id"), Attachments: []client.Attachment{{
			Name: "file", Open: func(context.Context) (io.ReadCloser, error) {
				return io.NopCloser(bytes.NewReader(make([]byte, 100_000))), nil
			},
		}}})
	tx := conn.Begin()
	_, errGet := tx.Get(ctx, "SIDE", 0, client.WithCorrelID([]byte("id")))
	return errors.Join(errOpen, errAbandoned, errPut, errGet, tx.Commit(ctx))
}

// sampleUsage adds what the whole manager uses now.
func sampleUsage(m harness.Manager, samples map[string][]int64) {
	used := map[string]int64{}
	processes := m.Running()
	for _, p := range processes {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID))
		require.NoError(m.T, err)
		used["KiB"] += p.MemoryBytes >> 10
		used["goroutines"] += int64(p.Goroutines)
		used["descriptors"] += int64(len(open))
	}
	files, err := filepath.Glob(m.Dir.Data() + "/*")
	require.NoError(m.T, err)
	for _, file := range files {
		if info, err := os.Stat(file); err == nil { // or it has just been recycled
			used["disk-KiB"] += info.Size() >> 10
		}
	}
	for resource, value := range used {
		key := processes[0].Name + "-" + resource
		samples[key] = append(samples[key], value)
	}
}
