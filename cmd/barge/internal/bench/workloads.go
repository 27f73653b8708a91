package bench

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bargemq/barge/client"
)

// The workloads run in this order, so that each get takes what the put before it has left.
// Each returns a latency for every message.
var workloads = []struct {
	name string
	run  func(*runner, context.Context) ([]time.Duration, error)
}{
	{"put, one at a time", (*runner).putSingly},
	{"get, one at a time", (*runner).getSingly},
	{"put, pipelined", (*runner).putPipelined},
	{"get, streamed", (*runner).getStreamed},
	{"put and get together", (*runner).together},
}

func (r *runner) putSingly(ctx context.Context) ([]time.Duration, error) { return r.put(ctx, 1) }

func (r *runner) putPipelined(ctx context.Context) ([]time.Duration, error) {
	return r.put(ctx, r.InFlight)
}

func (r *runner) put(ctx context.Context, inFlight int) (latencies []time.Duration, err error) {
	p := r.conn.Pipeline(r.queue)
	defer p.Close()
	limit := min(maxMessages, maxBytes/(r.Size+128))
	sentAt := make([]time.Time, inFlight)
	end := time.Now().Add(r.Duration)
	sent := 0
	for err == nil {
		now := time.Now()
		switch {
		case sent == 0 || p.Unconfirmed() < inFlight && sent < limit && now.Before(end):
			sentAt[sent%inFlight] = now
			err = p.Send(ctx, client.Message{Body: r.body})
			sent++
		case p.Unconfirmed() > 0:
			_, err = p.Confirm(ctx)
			latencies = append(latencies, time.Since(sentAt[len(latencies)%inFlight]))
		default:
			return latencies, nil
		}
	}
	return latencies, err
}

func (r *runner) getSingly(ctx context.Context) (latencies []time.Duration, err error) {
	for len(latencies) < r.last && err == nil {
		start := time.Now()
		_, err = r.conn.Get(ctx, r.queue, 0)
		latencies = append(latencies, time.Since(start))
	}
	return latencies, err
}

func (r *runner) getStreamed(ctx context.Context) ([]time.Duration, error) {
	return r.receive(ctx, r.conn, true)
}

var errProduced = errors.New("the producer has finished")

// receive takes messages until the queue is empty, or else until ctx ends. It returns the gaps between them.
func (r *runner) receive(ctx context.Context, conn *client.Conn, untilEmpty bool) (gaps []time.Duration, err error) {
	receiver := conn.Receive(r.queue, client.ReceiveOptions{Prefetch: r.InFlight, NoWait: untilEmpty})
	last := time.Now()
	for err == nil {
		var m *client.Message
		m, err = receiver.Next(ctx)
		if err != nil {
			break
		}
		now := time.Now()
		gaps = append(gaps, now.Sub(last))
		last = now
		err = receiver.Ack(m)
	}
	if errors.Is(err, client.ErrNoMessage) || errors.Is(err, errProduced) {
		err = nil
	}
	// It closes even after an interrupt, so that the queue can be deleted.
	closing, cancel := r.mgr.Context()
	defer cancel()
	return gaps, errors.Join(err, receiver.Close(closing))
}

// together runs a consumer beside the producer, and ends when the queue is empty.
func (r *runner) together(ctx context.Context) ([]time.Duration, error) {
	consumer, err := r.mgr.Dial()
	if err != nil {
		return nil, err
	}
	defer func() { _ = consumer.Close() }()
	producing, produced := context.WithCancelCause(ctx)
	var consuming sync.WaitGroup
	var consumerErr error
	consuming.Go(func() {
		_, consumerErr = r.receive(producing, consumer, false)
		if consumerErr == nil {
			_, consumerErr = r.receive(ctx, consumer, true)
		}
	})
	latencies, err := r.putPipelined(ctx)
	produced(errProduced)
	consuming.Wait()
	return latencies, errors.Join(err, consumerErr)
}
