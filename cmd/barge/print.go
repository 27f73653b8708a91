package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// note writes a line for the user, apart from the data.
func note(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(os.Stderr, inert(line))
	}
}

// inert escapes what could drive a terminal. Much of what we print came from
// files, programs or partners.
func inert(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// A table lines up rows of cells.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t *table) String() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range *t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = inert(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a Builder does not fail
	var trimmed strings.Builder
	for line := range strings.Lines(out.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

func (t *table) print() error {
	_, err := os.Stdout.WriteString(t.String())
	return err
}

// printFields prints an object's JSON fields, one a line.
func printFields[T any](value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	var fields table
	for decoder.More() {
		name, err := decoder.Token()
		var raw json.RawMessage
		if err == nil {
			err = decoder.Decode(&raw)
		}
		if err != nil {
			return err
		}
		shown := string(raw)
		_ = json.Unmarshal(raw, &shown) // a string loses its quotes
		fields.add(fmt.Sprint(name), shown)
	}
	return fields.print()
}

func number[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// orDash shows a number that is meaningless when zero.
func orDash[T int | int64](n T) string {
	if n == 0 {
		return "-"
	}
	return number(n)
}
