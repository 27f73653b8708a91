package tomlfile

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/textpos"
)

// A Finder says where the keys of one table stand.
type Finder struct {
	lines lineIndex
	table tableID
}

// Find returns the place of a key, or failing that of its table, or just the file. The key "" is the table's header.
func (f Finder) Find(key string) textpos.Position {
	return cmp.Or(
		f.lines.positions[keyID{f.table, names.CanonicalKey(key)}],
		f.lines.positions[keyID{f.table, ""}],
		f.lines.positions[keyID{key: names.CanonicalKey(f.table.kind)}],
		textpos.Position{Path: f.lines.path},
	)
}

// A lineIndex is needed because the TOML library remembers only the last line of a key that every [[queue]] repeats.
type lineIndex struct {
	path      string
	positions map[keyID]textpos.Position
}

// A tableID is the nth [[kind]] of a file. The zero tableID is the top level.
type tableID struct {
	kind string
	n    int
}

type keyID struct {
	table tableID
	key   string // empty for the table's header
}

var (
	headerLine = regexp.MustCompile(`^\s*\[\[?\s*["']?([\w-]+)["']?\s*[\].]`)
	keyLine    = regexp.MustCompile(`^\s*["']?([\w-]+)["']?\s*[=.]`)
)

func indexLines(path, text string) lineIndex {
	index := lineIndex{path: path, positions: map[keyID]textpos.Position{}}
	counts := map[string]int{}
	var current tableID
	for i, line := range strings.Split(text, "\n") {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		at := textpos.Position{Path: path, Line: i + 1, Column: indent + 1}
		header := headerLine.FindStringSubmatch(line)
		if header != nil {
			kind := header[1]
			current = tableID{kind, counts[kind]}
			counts[kind]++
			index.note(current, "", at)
			index.note(tableID{}, kind, at)
			continue
		}
		key := keyLine.FindStringSubmatch(line)
		if key != nil {
			index.note(current, key[1], at)
		}
	}
	return index
}

// note keeps the first place of each key.
func (index lineIndex) note(table tableID, key string, at textpos.Position) {
	id := keyID{table, names.CanonicalKey(key)}
	if _, ok := index.positions[id]; !ok {
		index.positions[id] = at
	}
}
