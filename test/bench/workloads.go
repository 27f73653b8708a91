package main

import (
	"errors"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

const kiB = 1024

// A workload makes one run and adds its figures to a row of the table. It fails
// unless every message arrives exactly once and the queue ends empty.
type workload func(s *server, table *stat.Table, row string) error

var workloads = map[string]workload{
	"w1":    serial,
	"w2":    concurrent{producers: 16, inFlight: 1, consumers: 4, bodySize: kiB}.run,
	"w3":    concurrent{producers: 1, inFlight: window, consumers: 1, bodySize: kiB}.run,
	"w4":    concurrent{producers: 1, inFlight: window, consumers: 1, bodySize: 256}.run, // for the -mem drivers
	"fsync": proveSync,
}

// serial times one put at a time with no consumer, then drains the queue.
func serial(s *server, table *stat.Table, row string) error {
	l, err := s.freshLoad(kiB)
	if err != nil {
		return err
	}
	sent, err := l.produce(burst{producers: 1, inFlight: 1, limit: maxMessages, span: *span})
	if err != nil {
		return err
	}
	table.AddOps(row, sent.latencies, sent.took)
	start := time.Now()
	end, err := l.drain()
	if err != nil {
		return err
	}
	table.Add(row, "drain/s", sent.latencies.Rate(end.Sub(start)))
	return probeDisk(s.site, table, row)
}

// concurrent times from the first put until the last message is acknowledged.
type concurrent struct{ producers, inFlight, consumers, bodySize int }

func (c concurrent) run(s *server, table *stat.Table, row string) error {
	l, err := s.freshLoad(c.bodySize)
	if err != nil {
		return err
	}
	stopConsumers := l.consume(c.consumers)
	time.Sleep(100 * time.Millisecond) // for them to connect
	// Producers race for the last numbers, so each may pass the limit by one.
	sent, err := l.produce(burst{producers: c.producers, inFlight: c.inFlight, limit: maxMessages - c.producers, span: *span})
	if err != nil {
		return errors.Join(err, stopConsumers())
	}
	table.AddOps(row+" put", sent.latencies, sent.took)
	end, err := l.finish(stopConsumers)
	if err != nil {
		return err
	}
	table.Add(row, "msgs/s", sent.rateUntil(end))
	return probeDisk(s.site, table, row)
}
