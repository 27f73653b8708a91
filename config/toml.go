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

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
)

const noBreakSpace = "\u00a0"

type tomlReader struct {
	*File
	lines    lineIndex
	meta     toml.MetaData
	defined  map[[2]string]table // in this text, by kind and name
	problems Problems
}

type tomlTable map[string]toml.Primitive

func (f *File) readTOML(text Text) Problems {
	r := &tomlReader{File: f, lines: indexLines(text), defined: map[[2]string]table{}}
	var top tomlTable
	var err error
	if r.meta, err = toml.Decode(text.Content, &top); err != nil {
		if strings.Contains(text.Content, noBreakSpace) { // as in text pasted from a web page
			text.Content = strings.ReplaceAll(text.Content, noBreakSpace, " ")
			return f.readTOML(text)
		}
		syntax, _ := errors.AsType[toml.ParseError](err)
		return Problems{spot{text.Path, syntax.Position.Line, syntax.Position.Col}.problem("this is not valid TOML: %s", cmp.Or(syntax.Message, err.Error()))}
	}
	c := f.tomlOnly
	for _, key := range slices.Sorted(maps.Keys(top)) {
		switch strings.ToLower(key) {
		case queueKind:
			readTables(r, key, top[key], NewQueue("", FromFile), c.Queues)
		case channelKind:
			readTables(r, key, top[key], NewChannel("", FromFile), c.Channels)
		case listenerKind:
			readTables(r, key, top[key], NewListener("", FromFile), c.Listeners)
		case userKind:
			readTables(r, key, top[key], User{Source: FromFile}, c.Users)
		case groupKind:
			readTables(r, key, top[key], Group{Source: FromFile}, c.Groups)
		case grantKind:
			readTables(r, key, top[key], Grant{Source: FromFile}, c.Grants)
		case "include":
			r.readIncludes(key, top[key])
		default:
			r.readManagerKey(key, top[key])
		}
	}
	return r.problems
}

func (r *tomlReader) report(t table, key string, err error) {
	r.problems = append(r.problems, r.lines.find(t, key).problem("%v", err))
}

func (r *tomlReader) readIncludes(key string, value toml.Primitive) {
	var paths typedValue
	switch {
	case len(r.Texts) > 1:
		r.report(table{}, key, errors.New("include: an included file can include no others: list them in the first"))
	case r.meta.PrimitiveDecode(value, &paths) != nil || paths.number:
		r.report(table{}, key, errors.New(`include: use a list of files, such as ["queues.registry"]`))
	default:
		for _, path := range paths.texts {
			r.includes = append(r.includes, located[string]{r.lines.find(table{}, key), path})
		}
	}
}

func (r *tomlReader) readManagerKey(key string, value toml.Primitive) {
	if kind := r.meta.Type(key); kind == "Hash" || kind == "ArrayHash" {
		r.report(table{}, key, suggest.Unknown("section", key, []string{listenerKind, queueKind, channelKind, userKind, groupKind, grantKind}))
		return
	}
	r.managerSettings = append(r.managerSettings, readKeys(r, table{}, &r.tomlOnly.Manager, tomlTable{key: value})...)
	r.where[[2]string{}] = r.lines.locator(table{})
	if names.CanonicalKey(key) == "name" && r.tomlOnly.Manager.Name == "" {
		r.report(table{}, key, errors.New("name: is empty: name the manager, or leave the key out"))
	}
}

func readTables[T Named](r *tomlReader, key string, value toml.Primitive, defaults T, into Objects[T]) {
	kind := strings.ToLower(key)
	var tables []tomlTable
	if r.meta.PrimitiveDecode(value, &tables) != nil {
		r.report(table{}, key, fmt.Errorf("each %s must start with [[%s]], in double brackets", kind, kind))
		return
	}
	for i, keys := range tables {
		def, t := defaults, table{key, i}
		readKeys(r, t, &def, keys)
		id := [2]string{kind, def.key()}
		if grant, isGrant := object(def).(Grant); isGrant {
			r.tomlOnly.Grant(grant) // they add up
		} else if first, taken := r.defined[id]; taken {
			r.report(t, "name", fmt.Errorf("%s %.100q is defined at line %d already: keep one", kind, def.key(), r.lines.find(first, "").line))
			continue
		} else {
			if _, declared := into[def.key()]; declared {
				warning := r.lines.find(t, "name").problem("%s %.100q replaces the one in %s: define it in one place",
					kind, def.key(), r.where[id]("").path)
				r.Warnings = append(r.Warnings, warning.String())
			}
			into[def.key()] = def
		}
		r.defined[id], r.where[id] = t, r.lines.locator(t)
	}
}

func readKeys[T Definition](r *tomlReader, t table, def *T, keys tomlTable) (settings []Setting) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		var value typedValue
		switch {
		case slices.ContainsFunc(settings, func(s Setting) bool { return names.CanonicalKey(s.Key) == names.CanonicalKey(key) }):
			r.report(t, key, fmt.Errorf("%.64s is set twice: keep one", names.CanonicalKey(key)))
		case r.meta.PrimitiveDecode(keys[key], &value) != nil:
			r.report(t, key, fmt.Errorf("%.64s: use text, a whole number, true or false, or a list of those", key))
		case names.CanonicalKey(key) == "password":
			r.report(t, key, errors.New("password: would be there for all who read this file: use password_file, or `barge user password`"))
		case names.CanonicalKey(key) == "mode" && value.number: // 660 and 0o660 can no longer be told apart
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
	return settings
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
type lineIndex struct {
	path  string
	spots map[keyIn]spot
}

type keyIn struct {
	table
	key string // empty for the table's header
}

var (
	headerLine = regexp.MustCompile(`^\s*\[\[?\s*["']?([\w-]+)["']?\s*[\].]`)
	keyLine    = regexp.MustCompile(`^\s*["']?([\w-]+)["']?\s*[=.]`)
)

func indexLines(text Text) lineIndex {
	index, counts, current := lineIndex{text.Path, map[keyIn]spot{}}, map[string]int{}, table{}
	for i, line := range strings.Split(text.Content, "\n") {
		note := func(t table, key string) {
			if at := (keyIn{t, names.CanonicalKey(key)}); index.spots[at].line == 0 {
				index.spots[at] = spot{text.Path, i + 1, 1 + len(line) - len(strings.TrimLeft(line, " \t"))}
			}
		}
		if match := headerLine.FindStringSubmatch(line); match != nil {
			current = table{match[1], counts[match[1]]}
			counts[current.kind]++
			note(current, "")
			note(table{}, current.kind)
		} else if match := keyLine.FindStringSubmatch(line); match != nil {
			note(current, match[1])
		}
	}
	return index
}

// find returns the place of a key, or failing that of its table, or just the file.
func (index lineIndex) find(t table, key string) spot {
	return cmp.Or(index.spots[keyIn{t, names.CanonicalKey(key)}], index.spots[keyIn{t, ""}], index.spots[keyIn{key: names.CanonicalKey(t.kind)}], spot{path: index.path})
}

func (index lineIndex) locator(t table) locator {
	return func(key string) spot { return index.find(t, key) }
}
