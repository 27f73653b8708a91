package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// A File is the definitions in a barge.toml.
type File struct {
	// Catalog has no implied queues, and an empty manager name if the file gives none.
	Catalog *Catalog

	path  string
	lines lineIndex
	where map[[2]string]table // by kind and name
}

// ReadFile reads path and checks each definition in it. Whether they agree with
// one another depends on the manager's other objects: see Check. Mistakes in
// the file come back as Problems.
func ReadFile(path string) (*File, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	return parseTOML(path, text)
}

// Check validates the file as if the manager had no other objects, and returns
// the catalog that it would then have.
func (f *File) Check() (*Catalog, error) {
	c := f.alone()
	return c, f.Locate(c.Validate())
}

func (f *File) alone() *Catalog {
	c := NewCatalog()
	c.Manager.Name = DefaultManagerName
	c.Declare(f.Catalog)
	c.Imply()
	return c
}

// Locate adds lines of the file to the Problems in err.
func (f *File) Locate(err error) error {
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		return err
	}
	for i, p := range problems {
		if t, ok := f.where[[2]string{p.kind, p.name}]; ok && p.key != "" {
			problems[i].Path, problems[i].Line = f.path, f.lines.find(t, p.key)
		}
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return problems
}

const noBreakSpace = "\u00a0"

type tomlReader struct {
	*File
	meta     toml.MetaData
	problems Problems
}

type tomlTable map[string]toml.Primitive

func parseTOML(path, text string) (*File, error) {
	r := tomlReader{File: &File{Catalog: NewCatalog(), path: path, lines: indexLines(text), where: map[[2]string]table{{}: {}}}}
	var top tomlTable
	var err error
	if r.meta, err = toml.Decode(text, &top); err != nil {
		if strings.Contains(text, noBreakSpace) { // as in text pasted from a web page
			return parseTOML(path, strings.ReplaceAll(text, noBreakSpace, " "))
		}
		syntax, _ := errors.AsType[toml.ParseError](err)
		return nil, Problems{{Path: path, Line: syntax.Position.Line, Text: "this is not valid TOML: " + cmp.Or(syntax.Message, err.Error())}}
	}
	c := r.Catalog
	c.Manager = NewManager("")
	for _, key := range slices.Sorted(maps.Keys(top)) {
		switch strings.ToLower(key) {
		case queueKind:
			readTables(&r, key, top[key], NewQueue("", FromFile), c.Queues)
		case channelKind:
			readTables(&r, key, top[key], NewChannel("", FromFile), c.Channels)
		case listenerKind:
			readTables(&r, key, top[key], NewListener("", FromFile), c.Listeners)
		case grantKind:
			readTables(&r, key, top[key], Grant{Source: FromFile}, c.Grants)
		default:
			r.readManagerKey(key, top[key])
		}
	}
	v := validator{catalog: r.alone(), problems: r.problems}
	if v.each(); len(v.problems) > 0 {
		return nil, r.Locate(v.problems)
	}
	return r.File, nil
}

func (r *tomlReader) report(t table, key string, err error) {
	r.problems = append(r.problems, Problem{Path: r.path, Line: r.lines.find(t, key), Text: err.Error()})
}

func (r *tomlReader) readManagerKey(key string, value toml.Primitive) {
	if kind := r.meta.Type(key); kind == "Hash" || kind == "ArrayHash" {
		r.report(table{}, key, unknownWord("section", key, []string{listenerKind, queueKind, channelKind, grantKind}))
	} else {
		readKeys(r, table{}, &r.Catalog.Manager, tomlTable{key: value})
	}
	if canonicalKey(key) == "name" && r.Catalog.Manager.Name == "" {
		r.report(table{}, key, errors.New("name: is empty: name the manager, or leave the key out"))
	}
}

func readTables[T interface {
	Definition
	object
}](r *tomlReader, key string, value toml.Primitive, defaults T, into Objects[T]) {
	kind := strings.ToLower(key)
	var tables []tomlTable
	if r.meta.PrimitiveDecode(value, &tables) != nil {
		r.report(table{}, key, fmt.Errorf("each %s must start with [[%s]], in double brackets", kind, kind))
		return
	}
	for i, keys := range tables {
		def, t := defaults, table{key, i}
		readKeys(r, t, &def, keys)
		if grant, ok := any(&def).(*Grant); ok { // grants add up
			grant.Privileges = append(r.Catalog.Grants[grant.key()].Privileges, grant.Privileges...)
		} else if first, taken := r.where[[2]string{kind, def.key()}]; taken {
			r.report(t, "name", fmt.Errorf("%s %.100q is defined at line %d already: keep one", kind, def.key(), r.lines.find(first, "")))
			continue
		}
		into[def.key()], r.where[[2]string{kind, def.key()}] = def, t
	}
}

func readKeys[T Definition](r *tomlReader, t table, def *T, keys tomlTable) {
	var settings []Setting
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		var value typedValue
		switch {
		case slices.ContainsFunc(settings, func(s Setting) bool { return canonicalKey(s.Key) == canonicalKey(key) }):
			r.report(t, key, fmt.Errorf("%.64s is set twice: keep one", canonicalKey(key)))
		case r.meta.PrimitiveDecode(keys[key], &value) != nil:
			r.report(t, key, fmt.Errorf("%.64s: use text, a whole number, true or false, or a list of those", key))
		case canonicalKey(key) == "mode" && value.number: // 660 and 0o660 can no longer be told apart
			r.report(t, key, errors.New(`mode: write it in quotes, such as "0660"`))
		default:
			settings = append(settings, Setting{key, value.texts})
		}
	}
	for i, err := range Set(def, settings) {
		if err != nil {
			r.report(t, settings[i].Key, err)
		}
	}
}

// A typedValue is a TOML value turned back into what the user typed.
type typedValue struct {
	texts  []string
	number bool
}

func (t *typedValue) UnmarshalTOML(value any) error {
	switch v := value.(type) {
	case string:
		t.texts = append(t.texts, v)
	case int64:
		t.texts, t.number = append(t.texts, strconv.FormatInt(v, 10)), true
	case bool:
		t.texts = append(t.texts, strconv.FormatBool(v))
	case []any:
		for _, item := range v {
			if err := t.UnmarshalTOML(item); err != nil {
				return err
			}
		}
	default:
		return errors.ErrUnsupported
	}
	return nil
}

// A table is the nth [[kind]] of a file. The zero table is the file's top level.
type table struct {
	kind string
	n    int
}

// A lineIndex says where keys stand. The TOML library remembers only the last
// line of a key that every [[queue]] repeats.
type lineIndex map[keyIn]int

type keyIn struct {
	table
	key string // empty for the table's header
}

var (
	headerLine = regexp.MustCompile(`^\s*\[\[?\s*["']?([\w-]+)["']?\s*[\].]`)
	keyLine    = regexp.MustCompile(`^\s*["']?([\w-]+)["']?\s*[=.]`)
)

func indexLines(text string) lineIndex {
	index, counts, current := lineIndex{}, map[string]int{}, table{}
	note := func(t table, key string, line int) {
		if at := (keyIn{t, canonicalKey(key)}); index[at] == 0 {
			index[at] = line
		}
	}
	for i, line := range strings.Split(text, "\n") {
		if match := headerLine.FindStringSubmatch(line); match != nil {
			current = table{match[1], counts[match[1]]}
			counts[current.kind]++
			note(current, "", i+1)
			note(table{}, current.kind, i+1)
		} else if match := keyLine.FindStringSubmatch(line); match != nil {
			note(current, match[1], i+1)
		}
	}
	return index
}

// find returns the line of a key, or failing that of its table, or 0.
func (index lineIndex) find(t table, key string) int {
	return cmp.Or(index[keyIn{t, canonicalKey(key)}], index[keyIn{t, ""}], index[keyIn{key: canonicalKey(t.kind)}])
}
