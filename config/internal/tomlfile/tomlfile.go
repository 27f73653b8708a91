// Package tomlfile reads TOML as keys and [[tables]] whose values are the text that the user typed, and says
// where in the file each stands. Package config says what the keys mean.
package tomlfile

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/bargemq/barge/config/internal/textpos"
)

const noBreakSpace = "\u00a0"

// A Document is a file whose syntax is right.
type Document struct {
	top   map[string]toml.Primitive
	meta  toml.MetaData
	lines lineIndex
}

// Parse returns a document or the first mistake in the syntax.
func Parse(path, text string) (*Document, *textpos.Problem) {
	var top map[string]toml.Primitive
	meta, err := toml.Decode(text, &top)
	if err == nil {
		return &Document{top: top, meta: meta, lines: indexLines(path, text)}, nil
	}
	if strings.Contains(text, noBreakSpace) { // as in text pasted from a web page
		return Parse(path, strings.ReplaceAll(text, noBreakSpace, " "))
	}
	syntax, _ := errors.AsType[toml.ParseError](err)
	at := textpos.Position{Path: path, Line: syntax.Position.Line, Column: syntax.Position.Col}
	problem := at.Problemf("this is not valid TOML: %s", cmp.Or(syntax.Message, err.Error()))
	return nil, &problem
}

// Keys returns in order the keys of the top level, those of sections among them.
func (d *Document) Keys() []string { return slices.Sorted(maps.Keys(d.top)) }

// IsSection reports whether a key of the top level is a [table] or [[tables]].
func (d *Document) IsSection(key string) bool {
	kind := d.meta.Type(key)
	return kind == "Hash" || kind == "ArrayHash"
}

// Top finds the keys of the top level.
func (d *Document) Top() Finder { return Finder{lines: d.lines} }

// Entry returns a key of the top level with its value.
func (d *Document) Entry(key string) Entry { return d.entry(key, d.top[key]) }

// A Table is one [[table]].
type Table struct {
	Finder
	Entries []Entry // in order of key
}

// Tables returns the [[tables]] under a key of the top level, or false if it has some other value.
func (d *Document) Tables(key string) ([]Table, bool) {
	var all []map[string]toml.Primitive
	if d.meta.PrimitiveDecode(d.top[key], &all) != nil {
		return nil, false
	}
	tables := make([]Table, len(all))
	for i, values := range all {
		tables[i].Finder = Finder{lines: d.lines, table: tableID{key, i}}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			tables[i].Entries = append(tables[i].Entries, d.entry(name, values[name]))
		}
	}
	return tables, true
}

// An Entry is a key and its value.
type Entry struct {
	Key string
	// Valid says that the value is text, a whole number, true or false, or a list of those.
	Valid bool
	// Texts has the value, or each item of a list.
	Texts []string
	// Number says that some text was a number, and so may have been typed in another base.
	Number bool
}

func (d *Document) entry(key string, primitive toml.Primitive) Entry {
	var v value
	err := d.meta.PrimitiveDecode(primitive, &v)
	return Entry{Key: key, Valid: err == nil, Texts: v.texts, Number: v.number}
}

type value struct {
	texts  []string
	number bool
}

// UnmarshalTOML implements toml.Unmarshaler.
func (v *value) UnmarshalTOML(decoded any) error {
	switch decoded := decoded.(type) {
	case string:
		v.texts = append(v.texts, decoded)
	case int64:
		v.texts = append(v.texts, strconv.FormatInt(decoded, 10))
		v.number = true
	case bool:
		v.texts = append(v.texts, strconv.FormatBool(decoded))
	case []any:
		for _, item := range decoded {
			if err := v.UnmarshalTOML(item); err != nil {
				return err
			}
		}
	default:
		return errors.ErrUnsupported
	}
	return nil
}
