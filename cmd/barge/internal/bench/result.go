package bench

import (
	"fmt"
	"slices"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/display"
)

type result struct {
	Workload  string  `json:"workload"`
	Messages  int     `json:"messages"`
	PerSecond int64   `json:"per_second"`
	P50Micros float64 `json:"p50_us"`
	P99Micros float64 `json:"p99_us"`
	MaxMicros float64 `json:"max_us"`
}

func summarise(workload string, latencies []time.Duration, took time.Duration) result {
	count := len(latencies)
	r := result{Workload: workload, Messages: count, PerSecond: int64(float64(count) / took.Seconds())}
	if count == 0 {
		return r
	}
	slices.Sort(latencies)
	percentile := func(percent int) float64 { return float64(latencies[(count-1)*percent/100]) / 1e3 }
	r.P50Micros = percentile(50)
	r.P99Micros = percentile(99)
	r.MaxMicros = percentile(100)
	return r
}

func tabulate(results []result) display.Table {
	millis := func(micros float64) string { return fmt.Sprintf("%.3f ms", micros/1e3) }
	t := display.Table{{"WORKLOAD", "MESSAGES", "PER SECOND", "MEDIAN", "99%", "WORST"}}
	for _, r := range results {
		t.Add(r.Workload, display.Number(r.Messages), display.Number(r.PerSecond),
			millis(r.P50Micros), millis(r.P99Micros), millis(r.MaxMicros))
	}
	return t
}
