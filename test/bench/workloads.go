package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

const kiB = 1024

// A workload fails unless every message arrives exactly once and the queue ends empty.
type workload struct {
	run   runner
	once  bool              // it runs in the first round only
	suits func(Driver) bool // nil if it suits all
	needs []program
}

// A runner makes one run, and adds its figures to a row of the table.
type runner func(f *fleet, driver string, row stat.Row) error

var (
	w2 = concurrent{producers: 16, inFlight: 1, consumers: 4, bodySize: kiB}
	w3 = concurrent{producers: 1, inFlight: window, consumers: 1, bodySize: kiB}
)

var workloads = map[string]workload{
	"w1":           {run: onAnyServer(serial)},
	"w2":           {run: onAnyServer(w2.run)},
	"w3":           {run: onAnyServer(w3.run)},
	"w3-64k":       {run: onAnyServer(w3.withBodies(64 * kiB).run)},
	"w4":           {run: onAnyServer(w3.withBodies(256).run)}, // for the -mem drivers
	"w5":           {run: siteToSite, suits: is[Linker]},
	"topic":        {run: onAnyServer(broadcast), suits: is[Broadcaster]},
	"idle":         {run: idle},
	"deep":         {run: deep},
	"growth":       {run: growth, once: true, suits: is[*barge]},
	"tail":         {run: onAnyServer(tail)},
	"slow-w2":      {run: w2.onSlowDisk},
	"slow-w3":      {run: w3.onSlowDisk},
	"lines":        {run: onAnyServer(lines), suits: is[*barge]},
	stat.SyncCheck: {run: onAnyServer(proveSync), once: true, needs: needsStrace},
}

func is[T any](driver Driver) bool {
	_, ok := driver.(T)
	return ok
}

// onAnyServer is for a workload that does not mind what its server did before.
func onAnyServer(run func(*server, stat.Row) error) runner {
	return func(f *fleet, driver string, row stat.Row) error {
		s, err := f.reuse(driver)
		if err != nil {
			return err
		}
		if err := run(s, row); err != nil {
			return err
		}
		return probeDisk(s.site, row)
	}
}

// serial times one put at a time with no consumer, then drains the queue.
func serial(s *server, row stat.Row) error {
	l, err := s.freshLoad(kiB)
	if err != nil {
		return err
	}
	sent, err := l.produce(burst{producers: 1, inFlight: 1, limit: unlimited, span: *span})
	if err != nil {
		return err
	}
	start := time.Now()
	end, err := l.drain()
	if err != nil {
		return err
	}
	row.Part("put").AddOps(sent.latencies, sent.took)
	row.Add(stat.Rate, sent.latencies.Rate(sent.took))
	row.Add("drain/s", sent.latencies.Rate(end.Sub(start)))
	return nil
}

// concurrent times from the first put until the last message is acknowledged.
type concurrent struct{ producers, inFlight, consumers, bodySize int }

func (c concurrent) withBodies(size int) concurrent {
	c.bodySize = size
	return c
}

func (c concurrent) run(s *server, row stat.Row) error {
	sent, rate, err := c.measure(s)
	if err != nil {
		return err
	}
	row.Part("put").AddOps(sent.latencies, sent.took)
	row.Add(stat.Rate, rate)
	return nil
}

func (c concurrent) measure(s *server) (sent puts, rate float64, err error) {
	l, err := s.freshLoad(c.bodySize)
	if err != nil {
		return puts{}, 0, err
	}
	stopConsumers := l.consume(c.consumers)
	time.Sleep(100 * time.Millisecond) // for them to connect
	sent, err = l.produce(burst{producers: c.producers, inFlight: c.inFlight, limit: cmp.Or(s.product.burst, unlimited), span: *span})
	if err != nil {
		return puts{}, 0, errors.Join(err, stopConsumers())
	}
	end, err := l.finish(stopConsumers)
	return sent, sent.rateUntil(end), err
}
