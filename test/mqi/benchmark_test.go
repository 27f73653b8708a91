//go:build system

package mqi

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

// A load is what each side does: one thread puts 1 KiB messages, and then gets them.
type load struct {
	name, queue  string
	count, batch int
}

type timing struct{ put, get time.Duration }

func (l load) inC(b *testing.B, m harness.Manager, rate string) (took timing) {
	printed := output(b, command(b, rate, at(m), l.queue, strconv.Itoa(l.count), strconv.Itoa(l.batch)))
	_, err := fmt.Sscan(printed, &took.put, &took.get)
	require.NoError(b, err)
	return took
}

func (l load) inGo(b *testing.B, conn *client.Conn) timing {
	ctx := b.Context()
	message := client.Message{Body: make([]byte, 1024)}
	timed := func(alone func() error, inUnit func(*client.Tx) error) time.Duration {
		start := time.Now()
		for range l.count / l.batch {
			if l.batch == 1 {
				require.NoError(b, alone())
				continue
			}
			tx := conn.Begin()
			for range l.batch {
				require.NoError(b, inUnit(tx))
			}
			require.NoError(b, tx.Commit(ctx))
		}
		return time.Since(start)
	}
	return timing{
		timed(func() error { return second(conn.Put(ctx, l.queue, message)) },
			func(tx *client.Tx) error { return second(tx.Put(ctx, l.queue, message)) }),
		timed(func() error { return second(conn.Get(ctx, l.queue, 0)) },
			func(tx *client.Tx) error { return second(tx.Get(ctx, l.queue, 0)) }),
	}
}

func second[T any](_ T, err error) error { return err }

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// BenchmarkAgainstGo has the two take turns, and reports medians.
func BenchmarkAgainstGo(b *testing.B) {
	rate := harness.BuildMQI(b, plain).Compile(b, "rate")
	m := harness.StartPlainManager(b, "queue = [{name = 'DISK'}, {name = 'MEMORY', persistent = false}]")
	conn := m.Dial()
	for _, l := range []load{{"memory", "MEMORY", 2000, 1}, {"disk", "DISK", 500, 1}, {"units", "DISK", 2000, 100}} {
		b.Run(l.name, func(b *testing.B) {
			figures := map[string][]float64{}
			note := func(unit string, value float64) { figures[unit] = append(figures[unit], value) }
			for b.Loop() {
				c := l.inC(b, m, rate)
				g := l.inGo(b, conn)
				note("puts/s", float64(l.count)/c.put.Seconds())
				note("gets/s", float64(l.count)/c.get.Seconds())
				note("put-ratio", g.put.Seconds()/c.put.Seconds())
				note("get-ratio", g.get.Seconds()/c.get.Seconds())
			}
			for unit, values := range figures {
				b.ReportMetric(median(values), unit)
			}
		})
	}
}
