package stat

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// A Table keeps figures in the order in which they first came. The zero value is empty.
type Table struct {
	Series []Series `json:"series"`
}

// A Key says what was measured.
type Key struct {
	Driver   string `json:"driver"`
	Workload string `json:"workload"`
	Metric   string `json:"metric"`
}

// A Series is one figure's values.
type Series struct {
	Key
	Values Sample `json:"values"`
}

// Sample returns a figure's values, if it has any.
func (t *Table) Sample(key Key) Sample {
	if i := t.index(key); i >= 0 {
		return t.Series[i].Values
	}
	return nil
}

func (t *Table) index(key Key) int {
	return slices.IndexFunc(t.Series, func(s Series) bool { return s.Key == key })
}

// A Row takes the figures of one workload on one driver.
type Row struct {
	table            *Table
	driver, workload string
}

// Row returns a row, which appears once it has a value.
func (t *Table) Row(driver, workload string) Row { return Row{t, driver, workload} }

// Part returns the row for a part of the workload.
func (r Row) Part(name string) Row { return Row{r.table, r.driver, r.workload + " " + name} }

// Add records one run's value.
func (r Row) Add(metric string, value float64) {
	key := Key{r.driver, r.workload, metric}
	if i := r.table.index(key); i >= 0 {
		r.table.Series[i].Values = append(r.table.Series[i].Values, value)
	} else {
		r.table.Series = append(r.table.Series, Series{key, Sample{value}})
	}
}

// Latest returns the last value of a metric, which must have one.
func (r Row) Latest(metric string) float64 {
	values := r.table.Sample(Key{r.driver, r.workload, metric})
	return values[len(values)-1]
}

// AddOps records the rate, p50 and p99 of one run.
func (r Row) AddOps(l Latencies, elapsed time.Duration) {
	r.Add("ops/s", l.Rate(elapsed))
	r.Add("p50us", l.Micros(.5))
	r.Add("p99us", l.Micros(.99))
}

// String returns one line for each row.
func (t *Table) String() string {
	var rows []string
	cells := map[string]string{}
	for _, s := range t.Series {
		row := s.Driver + " " + s.Workload
		if cells[row] == "" {
			rows = append(rows, row)
		}
		cells[row] += fmt.Sprintf("  %s=%s", s.Metric, s.Values)
	}
	var text strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&text, "%-28s%s\n", row, cells[row])
	}
	return text.String()
}

// Save writes the table as JSON.
func (t *Table) Save(path string) error {
	text, err := json.MarshalIndent(t, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o666)
}

// Load reads what Save wrote.
func Load(path string) (*Table, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var t Table
	if err := json.Unmarshal(text, &t); err != nil {
		return nil, fmt.Errorf("%s is not a file of results: %w", path, err)
	}
	if len(t.Series) == 0 {
		return nil, fmt.Errorf("%s holds no results", path)
	}
	return &t, nil
}
