package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// maxMessages is the most that one run can send.
const maxMessages = 4_000_000

// A load numbers the messages of one run and checks that each arrives once.
type load struct {
	driver   Driver
	queue    string
	bodySize int

	sent, received, bad atomic.Int64
	seen                []atomic.Bool // by message number
}

func newLoad(driver Driver, queue string, bodySize int) *load {
	return &load{driver: driver, queue: queue, bodySize: bodySize, seen: make([]atomic.Bool, maxMessages)}
}

// A burst says how to send. It ends at whichever of limit and span comes first.
type burst struct {
	producers int
	inFlight  int // unconfirmed puts for each producer
	limit     int // counts the load's earlier bursts too
	span      time.Duration
}

// puts is what a burst measured.
type puts struct {
	latencies stat.Latencies // from send to confirm
	start     time.Time
	took      time.Duration
}

// rateUntil returns messages a second, from the first put to end.
func (p puts) rateUntil(end time.Time) float64 { return p.latencies.Rate(end.Sub(p.start)) }

// produce connects its producers before it starts the clock.
func (l *load) produce(b burst) (puts, error) {
	producers := make([]Producer, b.producers)
	for i := range producers {
		producer, err := l.driver.Producer(l.queue)
		if err != nil {
			return puts{}, err
		}
		defer producer.Close()
		producers[i] = producer
	}
	var wg sync.WaitGroup
	latencies, errs := make([]stat.Latencies, b.producers), make([]error, b.producers)
	start := time.Now()
	for i, producer := range producers {
		wg.Go(func() { latencies[i], errs[i] = l.send(producer, b, start.Add(b.span)) })
	}
	wg.Wait()
	took := time.Since(start)
	return puts{slices.Concat(latencies...), start, took}, errors.Join(errs...)
}

// send keeps one producer's window full until end, then awaits its last confirms.
func (l *load) send(producer Producer, b burst, end time.Time) (confirmed stat.Latencies, err error) {
	bodies, sentAt := make([]byte, b.inFlight*l.bodySize), make([]time.Time, b.inFlight)
	rand.Read(bodies)
	for sent := 0; err == nil; {
		now, unconfirmed := time.Now(), sent-len(confirmed)
		switch {
		case unconfirmed < b.inFlight && now.Before(end) && l.sent.Load() < int64(b.limit):
			slot := sent % b.inFlight
			body := bodies[slot*l.bodySize:][:l.bodySize]
			binary.BigEndian.PutUint64(body, uint64(l.sent.Add(1)-1))
			sentAt[slot] = now
			err = producer.Send(body)
			sent++
		case unconfirmed > 0:
			err = producer.Confirm()
			confirmed = append(confirmed, time.Since(sentAt[len(confirmed)%b.inFlight]))
		default:
			return confirmed, nil
		}
	}
	return nil, err
}

// consume starts n consumers; stop waits for them to disconnect.
func (l *load) consume(n int) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		wg.Go(func() { errs[i] = l.driver.Consume(ctx, l.queue, l.count) })
	}
	return func() error {
		cancel()
		wg.Wait()
		return errors.Join(errs...)
	}
}

func (l *load) count(body []byte) {
	if len(body) == l.bodySize {
		if number := binary.BigEndian.Uint64(body); number < maxMessages && !l.seen[number].Swap(true) {
			l.received.Add(1)
			return
		}
	}
	l.bad.Add(1)
}

// finish waits until every message has arrived and the server holds none, and
// returns that moment.
func (l *load) finish(stopConsumers func() error) (time.Time, error) {
	err := l.awaitReceived()
	if err == nil {
		err = l.awaitEmpty()
	}
	end := time.Now()
	if err := errors.Join(err, stopConsumers()); err != nil {
		return end, err
	}
	// Unacknowledged messages would have come back by now.
	return end, errors.Join(l.awaitEmpty(), expect("duplicate or damaged", l.bad.Load(), 0))
}

// drain consumes what has been sent, and returns the moment when it is all gone.
func (l *load) drain() (time.Time, error) { return l.finish(l.consume(1)) }

func (l *load) awaitReceived() error {
	return until(context.Background(), func() error { return expect("received", l.received.Load(), l.sent.Load()) })
}

func (l *load) awaitEmpty() error {
	return until(context.Background(), func() error {
		depth, err := l.driver.Depth(l.queue)
		return errors.Join(err, expect("depth", int64(depth), 0))
	})
}

func expect(what string, got, want int64) error {
	if got != want {
		return fmt.Errorf("%s: %d, want %d", what, got, want)
	}
	return nil
}
