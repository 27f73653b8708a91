package main

import (
	"errors"
	"sync"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// trickleShare leaves a few messages in each part of a log, so that compaction has work.
const trickleShare = 1.0 / 500

// tail measures the slowest puts at half the top rate, while a consumer keeps up.
func tail(s *server, row stat.Row) error {
	_, top, err := w3.measure(s)
	if err != nil {
		return err
	}
	l, err := s.freshLoad(kiB)
	if err != nil {
		return err
	}
	unread, err := s.freshLoad(kiB)
	if err != nil {
		return err
	}
	rate, stopConsumers := top/2, l.consume(1)
	var wg sync.WaitGroup
	var trickleErr error
	wg.Go(func() { _, trickleErr = unread.pace(rate*trickleShare, *tailSpan) })
	sent, err := l.pace(rate, *tailSpan)
	wg.Wait()
	if err != nil || trickleErr != nil {
		return errors.Join(err, trickleErr, stopConsumers())
	}
	if _, err := l.finish(stopConsumers); err != nil {
		return err
	}
	row.Add("offered/s", rate)
	row.AddOps(sent.latencies, sent.took)
	row.Add("p99.9us", sent.latencies.Micros(.999))
	row.Add("max-us", sent.latencies.Micros(1))
	_, err = unread.drain()
	return err
}

// pace puts on a schedule that no slowness changes. Each latency counts from
// when its put was due, so a stall is charged to every put that it held up. So
// is the wait of those that fall due while an earlier one is being confirmed.
func (l *load) pace(perSecond float64, span time.Duration) (puts, error) {
	producer, err := l.driver.Producer(l.queue)
	if err != nil {
		return puts{}, err
	}
	defer producer.Close()
	total := int(perSecond*span.Seconds()) + 1
	confirmed := make(stat.Latencies, 0, total)
	bodies := l.newBodies(maxInFlight)
	start := time.Now()
	untilDue := func(put int) time.Duration {
		return time.Duration(float64(put)/perSecond*float64(time.Second)) - time.Since(start)
	}
	for sent := 0; err == nil && len(confirmed) < total; {
		switch unconfirmed := sent - len(confirmed); {
		case sent < total && unconfirmed < maxInFlight && untilDue(sent) <= 0:
			err = producer.Send(l.number(bodies, sent%maxInFlight))
			sent++
		case unconfirmed > 0:
			err = producer.Confirm()
			confirmed = append(confirmed, -untilDue(len(confirmed)))
		default:
			time.Sleep(untilDue(sent))
		}
	}
	return puts{confirmed, start, time.Since(start)}, err
}
