package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/bargemq/barge/ipc/terminal"
)

// note writes a line for the user, apart from the data.
func note(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(os.Stderr, inert(line))
	}
}

// inert escapes what could drive a terminal. Much of what we print came from
// files, programs or partners.
func inert(text string) string { return terminal.Line(text) }

// fitFor returns data byte for byte, unless out is a terminal.
func fitFor(out *os.File, data []byte) []byte {
	if term.IsTerminal(int(out.Fd())) {
		return terminal.Text(data)
	}
	return data
}

func printJSON[T any](value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := os.Stdout.Write(terminal.JSON(text.Bytes()))
	return err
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

// printObject prints an object's JSON or, for people, its fields one a line.
func printObject[T any](a *app, value T) error {
	if a.json {
		return printJSON(value)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var fields table
	if err := fields.addFields("", text); err != nil {
		return err
	}
	return fields.print()
}

func (t *table) addFields(prefix string, object json.RawMessage) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		name, _ := decoder.Token() // Decode meets the same error
		var raw json.RawMessage
		if err = decoder.Decode(&raw); bytes.HasPrefix(raw, []byte("{")) {
			err = t.addFields(fmt.Sprint(prefix, name, "."), raw)
			continue
		}
		if bytes.HasPrefix(raw, []byte("[{")) {
			var items []json.RawMessage
			err = json.Unmarshal(raw, &items)
			for i := 0; i < len(items) && err == nil; i++ {
				err = t.addFields(fmt.Sprint(prefix, name, ".", i+1, "."), items[i])
			}
			continue
		}
		shown := string(raw)
		_ = json.Unmarshal(raw, &shown) // a string loses its quotes
		t.add(fmt.Sprint(prefix, name), shown)
	}
	return err
}

func number[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// orDash shows a number that is meaningless when zero.
func orDash[T int | int64](n T) string {
	if n == 0 {
		return "-"
	}
	return number(n)
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
