package main

import (
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// growth compares a manager that holds a very long queue with an empty one.
// The fill takes minutes, so it makes all its runs after one.
func growth(f *fleet, driver string, row stat.Row) error {
	full, err := f.alone(products[driver])
	if err != nil {
		return err
	}
	long, err := fillDeep(full, *growthCount, row)
	if err != nil {
		return err
	}
	// Memory is read only while the second is not running, as they share their programs' pages.
	added, err := f.add(full.product, asUsual)
	if err != nil {
		return err
	}
	empty := added[0]
	for range *runs {
		if err := compareRates(full, empty, long, row); err != nil {
			return err
		}
	}
	empty.Close()
	if err := empty.site.Close(); err != nil {
		return err
	}
	if err := weigh(full, *rest, row, stat.RestedMemory); err != nil {
		return err
	}
	for range *runs {
		if err := crash(full, full.product, long, row); err != nil {
			return err
		}
	}
	start, left := time.Now(), long.outstanding()
	end, err := long.drain()
	if err == nil {
		row.Add("whole-drain/s", float64(left)/end.Sub(start).Seconds())
	}
	return err
}

// compareRates runs each workload once on each server.
func compareRates(full, empty *server, long *load, row stat.Row) error {
	slice := max(1, *growthCount/20)
	drain := func(s *server, row stat.Row) error {
		if s == full {
			return timeSlice(long, *growthCount, slice, row)
		}
		short, err := s.freshLoad(kiB)
		if err != nil {
			return err
		}
		if err := timeSlice(short, slice, slice, row); err != nil {
			return err
		}
		_, err = short.drain()
		return err
	}
	for _, w := range []struct {
		name string
		run  func(*server, stat.Row) error
	}{{"w1", serial}, {"w2", w2.run}, {"w3", w3.run}, {"drain", drain}} {
		part := row.Part(w.name)
		onFull, onEmpty := part.Part("full"), part.Part("empty")
		if err := w.run(full, onFull); err != nil {
			return err
		}
		if err := w.run(empty, onEmpty); err != nil {
			return err
		}
		part.Add("full/empty", onFull.Latest(stat.Rate)/onEmpty.Latest(stat.Rate))
	}
	return nil
}

// timeSlice tops a queue up to depth, and times the taking of n messages.
func timeSlice(l *load, depth, n int, row stat.Row) error {
	if err := l.fill(depth); err != nil {
		return err
	}
	start := time.Now()
	end, err := l.take(n)
	if err == nil {
		row.Add(stat.Rate, float64(n)/end.Sub(start).Seconds())
	}
	return err
}
