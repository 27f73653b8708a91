package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// One workload stops early at these, so as not to crowd a manager that is in use.
const (
	benchMaxMessages = 2_000_000
	benchMaxBytes    = 200 << 20
	benchMaxInFlight = 16_384
)

type bench struct {
	*app
	size, inFlight int
	span           time.Duration
	persistent     bool

	queue string
	conn  *client.Conn
	body  []byte
}

type benchResult struct {
	Workload  string  `json:"workload"`
	Messages  int     `json:"messages"`
	PerSecond int64   `json:"per_second"`
	P50Micros float64 `json:"p50_us"`
	P99Micros float64 `json:"p99_us"`
	MaxMicros float64 `json:"max_us"`
}

func (a *app) benchCommand() *cobra.Command {
	b := &bench{app: a, queue: fmt.Sprint("SYSTEM.BENCH.", os.Getpid())}
	command := a.command("bench", "Measure a running manager's rates and latencies", func([]string) error {
		switch {
		case b.size < 0 || b.size > wire.MaxInline:
			return usageErrorf("--size must be from 0 to %d", wire.MaxInline)
		case b.inFlight < 1 || b.inFlight > benchMaxInFlight:
			return usageErrorf("--in-flight must be from 1 to %d", benchMaxInFlight)
		case b.span <= 0:
			return usageErrorf("--duration must be more than 0")
		}
		results, err := b.run()
		if err != nil {
			return err
		}
		return b.report(results)
	})
	command.Long = `Measure a running manager's rates and latencies, on a queue that is made for the purpose and then deleted.
Latency runs from a request to its confirm; for streamed gets, from one message to the next.`
	flags := command.Flags()
	flags.IntVar(&b.size, "size", 1024, "`bytes` in each message")
	flags.IntVar(&b.inFlight, "in-flight", 256, "unconfirmed puts, and prefetched messages, in the pipelined workloads")
	flags.DurationVar(&b.span, "duration", 2*time.Second, "how long each workload puts, at most")
	flags.BoolVar(&b.persistent, "persistent", true, "whether the messages are persistent")
	return command
}

func (b *bench) run() (results []benchResult, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	settings := []config.Setting{{Key: "persistent", Values: []string{strconv.FormatBool(b.persistent)}}}
	if _, err := ask[admin.Changed](b.app, home.ClientSocket, admin.Request{Verb: admin.DefineQueue, Name: b.queue, Settings: settings}); err != nil {
		return nil, err
	}
	defer func() {
		_, leftover := ask[admin.Changed](b.app, home.ClientSocket, admin.Request{Verb: admin.DeleteQueue, Name: b.queue, Purge: true})
		if leftover != nil {
			err = errors.Join(err, fmt.Errorf("queue %s is left behind: %w", b.queue, leftover))
		}
	}()
	if b.conn, err = b.dial(); err != nil {
		return nil, err
	}
	defer func() { _ = b.conn.Close() }()
	b.body = make([]byte, b.size)
	_, _ = rand.Read(b.body) // it never fails

	var last int // what the workload before has left on the queue
	for _, w := range []struct {
		name string
		run  func(context.Context) ([]time.Duration, error)
	}{
		{"put, one at a time", func(ctx context.Context) ([]time.Duration, error) { return b.put(ctx, 1) }},
		{"get, one at a time", func(ctx context.Context) ([]time.Duration, error) { return b.get(ctx, last) }},
		{"put, pipelined", func(ctx context.Context) ([]time.Duration, error) { return b.put(ctx, b.inFlight) }},
		{"get, streamed", func(ctx context.Context) ([]time.Duration, error) { return b.receive(ctx, b.conn, true) }},
		{"put and get together", b.together},
	} {
		limited, cancel := context.WithTimeoutCause(ctx, 10*b.span+b.timeout, b.errTimeout())
		start := time.Now()
		latencies, err := w.run(limited)
		took := time.Since(start)
		if cancel(); err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
		last, results = len(latencies), append(results, summarise(w.name, latencies, took))
	}
	return results, nil
}

func (b *bench) put(ctx context.Context, inFlight int) (latencies []time.Duration, err error) {
	p := b.conn.Pipeline(b.queue)
	defer p.Close()
	limit := min(benchMaxMessages, benchMaxBytes/(b.size+128))
	sentAt, end := make([]time.Time, inFlight), time.Now().Add(b.span)
	for sent := 0; err == nil; {
		if now := time.Now(); sent == 0 || p.Unconfirmed() < inFlight && sent < limit && now.Before(end) {
			sentAt[sent%inFlight] = now
			err = p.Send(ctx, client.Message{Body: b.body})
			sent++
		} else if p.Unconfirmed() > 0 {
			_, err = p.Confirm(ctx)
			latencies = append(latencies, time.Since(sentAt[len(latencies)%inFlight]))
		} else {
			break
		}
	}
	return latencies, err
}

func (b *bench) get(ctx context.Context, count int) (latencies []time.Duration, err error) {
	for len(latencies) < count && err == nil {
		start := time.Now()
		_, err = b.conn.Get(ctx, b.queue, 0)
		latencies = append(latencies, time.Since(start))
	}
	return latencies, err
}

// receive takes messages until the queue is empty, or else until ctx ends.
func (b *bench) receive(ctx context.Context, conn *client.Conn, untilEmpty bool) (gaps []time.Duration, err error) {
	r := conn.Receive(b.queue, client.ReceiveOptions{Prefetch: b.inFlight, NoWait: untilEmpty})
	for last := time.Now(); err == nil; {
		var m *client.Message
		if m, err = r.Next(ctx); err == nil {
			now := time.Now()
			gaps, last, err = append(gaps, now.Sub(last)), now, r.Ack(m)
		}
	}
	if errors.Is(err, client.ErrNoMessage) || errors.Is(err, errProduced) {
		err = nil
	}
	// Even after an interrupt, so that the queue can be deleted.
	closing, cancel := b.patience()
	defer cancel()
	return gaps, errors.Join(err, r.Close(closing))
}

var errProduced = errors.New("the producer has finished")

// together runs a consumer beside the producer, and ends when the queue is empty.
func (b *bench) together(ctx context.Context) ([]time.Duration, error) {
	consumer, err := b.dial()
	if err != nil {
		return nil, err
	}
	defer func() { _ = consumer.Close() }()
	producing, produced := context.WithCancelCause(ctx)
	var consuming sync.WaitGroup
	var consumerErr error
	consuming.Go(func() {
		if _, consumerErr = b.receive(producing, consumer, false); consumerErr == nil {
			_, consumerErr = b.receive(ctx, consumer, true)
		}
	})
	latencies, err := b.put(ctx, b.inFlight)
	produced(errProduced)
	consuming.Wait()
	return latencies, errors.Join(err, consumerErr)
}

func summarise(workload string, latencies []time.Duration, took time.Duration) benchResult {
	result := benchResult{Workload: workload, Messages: len(latencies), PerSecond: int64(float64(len(latencies)) / took.Seconds())}
	if slices.Sort(latencies); len(latencies) > 0 {
		at := func(percent int) float64 { return float64(latencies[(len(latencies)-1)*percent/100]) / 1e3 }
		result.P50Micros, result.P99Micros, result.MaxMicros = at(50), at(99), at(100)
	}
	return result
}

func (b *bench) report(results []benchResult) error {
	if b.json {
		return printJSON(results)
	}
	note("manager %s: messages of %d bytes, persistent %t, %d in flight", b.conn.Manager(), b.size, b.persistent, b.inFlight)
	millis := func(micros float64) string { return fmt.Sprintf("%.3f ms", micros/1e3) }
	t := table{{"WORKLOAD", "MESSAGES", "PER SECOND", "MEDIAN", "99%", "WORST"}}
	for _, r := range results {
		t.add(r.Workload, number(r.Messages), number(r.PerSecond), millis(r.P50Micros), millis(r.P99Micros), millis(r.MaxMicros))
	}
	return t.print()
}
