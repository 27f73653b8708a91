// Package stat collects repeated measurements and reports median [min-max].
package stat

import (
	"slices"
	"time"
)

// Latencies holds one duration per operation.
type Latencies []time.Duration

// Quantile sorts l and returns its quantile q, from 0 to 1.
func (l Latencies) Quantile(q float64) time.Duration {
	if len(l) == 0 {
		return 0
	}
	slices.Sort(l)
	return l[int(q*float64(len(l)-1))]
}

// Micros is Quantile in microseconds.
func (l Latencies) Micros(q float64) float64 { return float64(l.Quantile(q)) / 1e3 }

// Rate returns operations a second, given the time that they took together.
func (l Latencies) Rate(elapsed time.Duration) float64 { return float64(len(l)) / elapsed.Seconds() }
