package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// idle measures a server's memory when it is new, and when a load has come and gone.
func idle(f *fleet, driver string, row stat.Row) error {
	s, err := f.alone(products[driver])
	if err != nil {
		return err
	}
	if err := weigh(s, *rest/5, row, stat.FreshMemory); err != nil {
		return err
	}
	if _, _, err := w3.measure(s); err != nil {
		return err
	}
	return weigh(s, *rest, row, stat.RestedMemory)
}

// weigh records the PSS of all a server's processes, after a pause.
func weigh(s *server, pause time.Duration, row stat.Row, metric string) error {
	time.Sleep(pause)
	size, err := pssMiB(s.site.Pids())
	if err == nil {
		row.Add(metric, size)
	}
	return err
}

// deep measures memory and recovery with a long queue.
func deep(f *fleet, driver string, row stat.Row) error {
	p := products[driver]
	s, err := f.alone(products[cmp.Or(p.filler, driver)])
	if err != nil {
		return err
	}
	l, err := fillDeep(s, *deepCount, row)
	if err != nil {
		return err
	}
	if err := crash(s, p, l, row); err != nil {
		return err
	}
	if p.filler != "" {
		// It syncs for each message, and would take many minutes to give them all up.
		return l.awaitDepth(l.outstanding())
	}
	_, err = l.drain()
	return err
}

// fillDeep leaves a new queue with depth messages, all on disk.
func fillDeep(s *server, depth int, row stat.Row) (*load, error) {
	l, err := s.freshLoad(kiB)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if err := l.fill(depth); err != nil {
		return nil, err
	}
	row.Add(stat.Queued, float64(depth))
	row.Add("fill-s", time.Since(start).Seconds())
	return l, errors.Join(flushDisk(), weigh(s, *rest/5, row, stat.FilledMemory))
}

// crash times from kill -9 of a server until it is back as p, has shown the
// load's depth unchanged, has confirmed a put and has made a delivery.
func crash(s *server, p product, l *load, row stat.Row) error {
	s.become(p)
	l.driver = s.Driver
	start := time.Now()
	if err := s.site.Kill(); err != nil {
		return err
	}
	if err := s.Start(); err != nil {
		return err
	}
	if err := l.awaitDepth(l.outstanding()); err != nil {
		return err
	}
	put, err := l.produce(burst{producers: 1, inFlight: 1, limit: int(l.sent.Load()) + 1, span: patience})
	if err != nil {
		return err
	}
	delivered, err := l.take(1)
	if err != nil {
		return err
	}
	row.Add("kill-to-put-s", put.start.Add(put.took).Sub(start).Seconds())
	row.Add(stat.Restart, delivered.Sub(start).Seconds())
	return weigh(s, *rest/5, row, "recovered-MiB")
}
