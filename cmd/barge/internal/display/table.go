package display

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/bargemq/barge/ipc/terminal"
)

// A Table lines up rows of cells.
type Table [][]string

// Add appends a row.
func (t *Table) Add(cells ...string) { *t = append(*t, cells) }

func (t Table) String() string {
	var padded strings.Builder
	w := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = terminal.Line(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a Builder does not fail
	var trimmed strings.Builder
	for line := range strings.Lines(padded.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// Print writes the table to standard output.
func (t Table) Print() error {
	_, err := os.Stdout.WriteString(t.String())
	return err
}

// Number returns the cell for n.
func Number[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// OrDash returns the cell for a number that is meaningless when zero.
func OrDash[T int | int64](n T) string {
	if n == 0 {
		return "-"
	}
	return Number(n)
}

// YesOrNo returns the cell for a truth value.
func YesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
