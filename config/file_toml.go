package config

import (
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/config/internal/textpos"
	"github.com/bargemq/barge/config/internal/tomlfile"
)

// A tomlReader adds the definitions in one TOML text to a File.
type tomlReader struct {
	*File
	doc      *tomlfile.Document
	defined  map[slot]tomlfile.Finder // in this text
	problems Problems
}

func (f *File) readTOML(text Text) Problems {
	doc, syntax := tomlfile.Parse(text.Path, text.Content)
	if syntax != nil {
		return Problems{newProblem(*syntax)}
	}
	r := &tomlReader{File: f, doc: doc, defined: map[slot]tomlfile.Finder{}}
	c := f.tomlOnly
	for _, key := range doc.Keys() {
		switch strings.ToLower(key) {
		case queueKind:
			readTables(r, key, NewQueue("", FromFile), c.Queues)
		case channelKind:
			readTables(r, key, NewChannel("", FromFile), c.Channels)
		case listenerKind:
			readTables(r, key, NewListener("", FromFile), c.Listeners)
		case userKind:
			readTables(r, key, User{Source: FromFile}, c.Users)
		case groupKind:
			readTables(r, key, Group{Source: FromFile}, c.Groups)
		case grantKind:
			readTables(r, key, Grant{Source: FromFile}, c.Grants)
		case subscriptionKind:
			readTables(r, key, Subscription{Source: FromFile}, c.Subscriptions)
		case processKind:
			readTables(r, key, Process{Source: FromFile}, c.Processes)
		case "include":
			r.readIncludes(key)
		default:
			r.readManagerKey(key)
		}
	}
	return r.problems
}

func (r *tomlReader) report(at textpos.Position, format string, args ...any) {
	r.problems = append(r.problems, problemAt(at, format, args...))
}

func (r *tomlReader) readIncludes(key string) {
	at := r.doc.Top().Find(key)
	paths := r.doc.Entry(key)
	switch {
	case len(r.Texts) > 1:
		r.report(at, "include: an included file can include no others: list them in the first")
	case !paths.Valid || paths.Number:
		r.report(at, `include: use a list of files, such as ["queues.registry"]`)
	default:
		for _, path := range paths.Texts {
			r.includes = append(r.includes, include{at, path})
		}
	}
}

func (r *tomlReader) readManagerKey(key string) {
	top := r.doc.Top()
	if r.doc.IsSection(key) {
		sections := []string{
			listenerKind, queueKind, channelKind, userKind, groupKind, grantKind, subscriptionKind, processKind,
		}
		r.report(top.Find(key), "%v", suggest.Unknown("section", key, sections))
		return
	}
	table := tomlfile.Table{Finder: top, Entries: []tomlfile.Entry{r.doc.Entry(key)}}
	r.managerSettings = append(r.managerSettings, readKeys(r, table, &r.tomlOnly.Manager)...)
	r.where[slot{kind: managerKind}] = top.Find
	if names.CanonicalKey(key) == "name" && r.tomlOnly.Manager.Name == "" {
		r.report(top.Find(key), "name: is empty: name the manager, or leave the key out")
	}
}

func readTables[T Named](r *tomlReader, key string, defaults T, into Objects[T]) {
	kind := strings.ToLower(key)
	tables, ok := r.doc.Tables(key)
	if !ok {
		r.report(r.doc.Top().Find(key), "each %s must start with [[%s]], in double brackets", kind, kind)
		return
	}
	for _, table := range tables {
		def := defaults
		readKeys(r, table, &def)
		s := slotOf(def)
		if grant, ok := object(def).(Grant); ok {
			r.tomlOnly.Grant(grant) // they add up
			r.where[s] = table.Find
			continue
		}
		if first, ok := r.defined[s]; ok {
			r.report(table.Find("name"), "%s %.100q is defined at line %d already: keep one",
				kind, s.key, first.Find("").Line)
			continue
		}
		if _, ok := into[s.key]; ok {
			r.Warnings = append(r.Warnings, warningAt(table.Find("name"),
				"%s %.100q replaces the one in %s: define it in one place", kind, s.key, r.where[s]("").Path))
		}
		into[s.key] = def
		r.defined[s] = table.Finder
		r.where[s] = table.Find
	}
}

func readKeys[T Definition](r *tomlReader, table tomlfile.Table, def *T) (settings []Setting) {
	for _, entry := range table.Entries {
		key := names.CanonicalKey(entry.Key)
		at := table.Find(key)
		switch {
		case slices.ContainsFunc(settings, func(s Setting) bool { return names.CanonicalKey(s.Key) == key }):
			r.report(at, "%.64s is set twice: keep one", key)
		case !entry.Valid:
			r.report(at, "%.64s: use text, a whole number, true or false, or a list of those. "+
				`A size or a time goes in quotes, such as "1.5MiB"`, entry.Key)
		case key == "password":
			r.report(at, "password: would be there for all who read this file: "+
				"use password_file, or `barge user password`")
		case key == "mode" && entry.Number: // 660 and 0o660 can no longer be told apart
			r.report(at, `mode: write it in quotes, such as "0660"`)
		default:
			settings = append(settings, Setting{entry.Key, entry.Texts})
		}
	}
	for i, err := range Set(def, settings) {
		if err != nil {
			r.report(table.Find(settings[i].Key), "%v", err)
		}
	}
	return settings
}
