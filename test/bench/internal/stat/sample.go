package stat

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

// A Sample holds one value for each run.
type Sample []float64

// Median needs at least one value.
func (s Sample) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// String returns "median [min–max]", or a dash if there are no values.
func (s Sample) String() string {
	switch len(s) {
	case 0:
		return "–"
	case 1:
		return Number(s[0])
	}
	return fmt.Sprintf("%s [%s–%s]", Number(s.Median()), Number(slices.Min(s)), Number(slices.Max(s)))
}

// Number shows a value whole or, below 100, to three digits.
func Number(value float64) string {
	if value >= 100 {
		return humanize.Comma(int64(math.Round(value)))
	}
	return fmt.Sprintf("%.3g", value)
}
