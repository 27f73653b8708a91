package stat

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Table keeps rows and their metrics in insertion order. The zero value is empty.
type Table struct {
	rows    []string
	metrics map[string][]string // by row
	values  map[cell][]float64  // one for each run
}

type cell struct{ row, metric string }

// Add records one run's value.
func (t *Table) Add(row, metric string, value float64) {
	if t.values == nil {
		t.metrics, t.values = map[string][]string{}, map[cell][]float64{}
	}
	if t.metrics[row] == nil {
		t.rows = append(t.rows, row)
	}
	c := cell{row, metric}
	if t.values[c] == nil {
		t.metrics[row] = append(t.metrics[row], metric)
	}
	t.values[c] = append(t.values[c], value)
}

// AddOps records the rate, p50 and p99 of one run.
func (t *Table) AddOps(row string, l Latencies, elapsed time.Duration) {
	t.Add(row, "ops/s", l.Rate(elapsed))
	t.Add(row, "p50us", l.Micros(.5))
	t.Add(row, "p99us", l.Micros(.99))
}

// String returns one line for each row.
func (t *Table) String() string {
	var text strings.Builder
	for _, row := range t.rows {
		fmt.Fprintf(&text, "%-28s", row)
		for _, metric := range t.metrics[row] {
			fmt.Fprintf(&text, "  %s=%s", metric, summary(t.values[cell{row, metric}]))
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func summary(values []float64) string {
	slices.Sort(values)
	median := number(values[len(values)/2])
	if len(values) == 1 {
		return median
	}
	return fmt.Sprintf("%s [%s-%s]", median, number(values[0]), number(values[len(values)-1]))
}

func number(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
