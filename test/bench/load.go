package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// unlimited is the limit of a burst that only its span ends.
const unlimited = math.MaxInt

// fillSpan is the longest burst of a fill.
const fillSpan = 10 * time.Second

// A load numbers the messages of one run and checks that each arrives once.
type load struct {
	driver   Driver
	queue    string
	bodySize int

	sent, received, bad atomic.Int64
	seen                numberSet
}

func newLoad(driver Driver, queue string, bodySize int) *load {
	return &load{driver: driver, queue: queue, bodySize: bodySize}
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

// produce connects its producers, and makes their bodies, before it starts the clock.
func (l *load) produce(b burst) (puts, error) {
	producers, bodies := make([]Producer, b.producers), make([][]byte, b.producers)
	for i := range producers {
		producer, err := l.driver.Producer(l.queue)
		if err != nil {
			return puts{}, err
		}
		defer producer.Close()
		producers[i], bodies[i] = producer, l.newBodies(b.inFlight)
	}
	var wg sync.WaitGroup
	latencies, errs := make([]stat.Latencies, b.producers), make([]error, b.producers)
	start := time.Now()
	for i, producer := range producers {
		wg.Go(func() { latencies[i], errs[i] = l.send(producer, bodies[i], b, start.Add(b.span)) })
	}
	wg.Wait()
	took := time.Since(start)
	return puts{slices.Concat(latencies...), start, took}, errors.Join(errs...)
}

// send keeps one producer's window full until end, then awaits its last confirms.
func (l *load) send(producer Producer, bodies []byte, b burst, end time.Time) (confirmed stat.Latencies, err error) {
	if putter, ok := producer.(Putter); ok && b.inFlight == 1 {
		producer = oneAtATime{putter}
	}
	sentAt := make([]time.Time, b.inFlight)
	for sent := 0; err == nil; {
		now, unconfirmed := time.Now(), sent-len(confirmed)
		switch {
		case unconfirmed < b.inFlight && now.Before(end) && l.sent.Load() < int64(b.limit):
			slot := sent % b.inFlight
			sentAt[slot] = now
			err = producer.Send(l.number(bodies, slot))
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

// newBodies returns n random bodies, end to end.
func (l *load) newBodies(n int) []byte {
	bodies := make([]byte, n*l.bodySize)
	rand.Read(bodies)
	return bodies
}

// number makes one of some bodies into the next message.
func (l *load) number(bodies []byte, slot int) []byte {
	body := bodies[slot*l.bodySize:][:l.bodySize]
	binary.BigEndian.PutUint64(body, uint64(l.sent.Add(1)-1))
	return body
}

// fill sends until the queue should hold depth messages.
func (l *load) fill(depth int) error {
	for l.outstanding() < int64(depth) {
		limit := int(l.received.Load()) + depth
		if _, err := l.produce(burst{producers: 1, inFlight: window, limit: limit, span: fillSpan}); err != nil {
			return err
		}
	}
	return nil
}

func (l *load) outstanding() int64 { return l.sent.Load() - l.received.Load() }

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
	if len(body) != l.bodySize {
		l.bad.Add(1)
		return
	}
	l.countNumber(binary.BigEndian.Uint64(body))
}

func (l *load) countNumber(number uint64) {
	if number < uint64(l.sent.Load()) && l.seen.add(number) {
		l.received.Add(1)
	} else {
		l.bad.Add(1)
	}
}

// finish waits until every message has arrived and the server holds none, and
// returns that moment.
func (l *load) finish(stopConsumers func() error) (time.Time, error) {
	err := l.awaitReceived(l.sent.Load())
	if err == nil {
		err = l.awaitDepth(0)
	}
	end := time.Now()
	if err := errors.Join(err, stopConsumers()); err != nil {
		return end, err
	}
	// Unacknowledged messages would have come back by now.
	return end, errors.Join(l.awaitDepth(0), l.checkIntact())
}

// drain consumes what has been sent, and returns the moment when it is all gone.
func (l *load) drain() (time.Time, error) { return l.finish(l.consume(1)) }

// take consumes at least n messages and leaves the rest. It returns the moment
// when the nth arrived.
func (l *load) take(n int) (time.Time, error) {
	want := l.received.Load() + int64(n)
	stop := l.consume(1)
	err := l.awaitReceived(want)
	end := time.Now()
	return end, errors.Join(err, stop(), l.checkIntact())
}

func (l *load) checkIntact() error { return expect("duplicate or damaged", l.bad.Load(), 0) }

func (l *load) awaitReceived(want int64) error {
	return untilCount("received", want, func() (int64, error) { return min(l.received.Load(), want), nil })
}

func (l *load) awaitDepth(want int64) error { return awaitDepth(l.driver, l.queue, want) }

func awaitDepth(driver Driver, queue string, want int64) error {
	return untilCount("depth", want, func() (int64, error) {
		depth, err := driver.Depth(queue)
		return int64(depth), err
	})
}

func expect(what string, got, want int64) error {
	if got != want {
		return fmt.Errorf("%s: %d, want %d", what, got, want)
	}
	return nil
}
