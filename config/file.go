package config

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/textpos"
	"github.com/bargemq/barge/ipc/home"
)

// A Format is a way of writing definitions.
type Format string

// The formats.
const (
	TOML     Format = "toml"
	Registry Format = "registry"
	// MQSC is left for package mqsc to make sense of.
	MQSC Format = "mqsc"
)

const maxIncludes = 100

// A Text is a file's content, which can be parsed at another machine.
type Text struct {
	Path    string `json:"path"`
	Format  Format `json:"format"`
	Content string `json:"content"`
}

// A File is some definitions: one file's, and those of the files that it includes.
type File struct {
	Texts []Text
	// Catalog is what the file declares. It has no implied queues, and an empty
	// manager name if the file gives none.
	Catalog *Catalog
	// Warnings are what is not taken as written.
	Warnings []string

	managerSettings []Setting
	includes        []include
	registries      []registryFile
	tomlOnly        *Catalog           // Catalog without the registries
	granted         map[string][]Grant // by the directives so far, for each object
	where           map[slot]locator
}

// An include is a file that another names.
type include struct {
	at   textpos.Position
	path string
}

// A locator finds one of a definition's keys.
type locator func(key string) textpos.Position

func allKeysAt(at textpos.Position) locator {
	return func(string) textpos.Position { return at }
}

var registryStart = regexp.MustCompile(`(?i)\A\s*(/\*|(user|group|queue|admin)(\s+[^\s=]|/\*))`)

var scriptStart = regexp.MustCompile(`(?i)\A\s*(\*|(def|define|alt|alter|set|sta|start|stop|dis|display|delete|clear|refresh)\s+[a-z+])`)

func readAs(path string, format Format) (Text, error) {
	content, err := ReadText(path)
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case format != "":
	case extension == ".mqsc" || extension != ".toml" && extension != ".registry" && scriptStart.MatchString(content):
		format = MQSC
	case extension == ".registry" || extension != ".toml" && registryStart.MatchString(content):
		format = Registry
	default:
		format = TOML
	}
	return Text{path, format, content}, err
}

// ReadFile reads path, and checks each definition in it. With no format, the
// name decides that or else the content. Whether the definitions agree with one
// another depends on the manager's other objects: see Check. Mistakes in the file
// come back as Problems.
func ReadFile(path string, format Format) (*File, error) {
	text, err := readAs(path, format)
	if err != nil {
		return nil, err
	}
	f := newFile()
	problems := f.add(text)
	for i, inc := range f.includes {
		if i == maxIncludes {
			problems = append(problems, problemAt(inc.at, "include: lists over %d files: join some", maxIncludes))
			break
		}
		if !filepath.IsAbs(inc.path) {
			inc.path = filepath.Join(filepath.Dir(path), inc.path)
		}
		included, err := readAs(inc.path, "")
		if err != nil {
			problems = append(problems, problemAt(inc.at, "include: %v", err))
			continue
		}
		problems = append(problems, f.add(included)...)
	}
	return f.finish(problems)
}

// Parse is ReadFile for the Texts of a File that was read elsewhere.
func Parse(texts []Text) (*File, error) {
	f := newFile()
	var problems Problems
	for _, text := range texts {
		problems = append(problems, f.add(text)...)
	}
	return f.finish(problems)
}

func newFile() *File {
	f := &File{tomlOnly: NewCatalog(), where: map[slot]locator{}, granted: map[string][]Grant{}}
	f.tomlOnly.Manager = NewManager("")
	return f
}

func (f *File) add(text Text) Problems {
	f.Texts = append(f.Texts, text)
	switch text.Format {
	case MQSC:
		return nil
	case Registry:
		return f.readRegistry(text)
	}
	return f.readTOML(text)
}

func (f *File) finish(problems Problems) (*File, error) {
	f.Catalog = f.tomlOnly.Clone()
	for _, r := range f.registries {
		f.declare(r)
	}
	alone := f.alone()
	v := validator{catalog: alone, part: alone, problems: problems}
	v.each(alone.predefinedQueues())
	if len(v.problems) > 0 {
		return nil, f.Locate(v.problems)
	}
	return f, nil
}

// Place notes the line of a script at which a queue, channel or listener is defined, for Locate.
func (f *File) Place(kind RecordKind, name, path string, line int) {
	if kind == ManagerRecord {
		kind, name = managerKind, ""
	}
	if kind == SubscriptionRecord {
		kind = subscriptionKind
	}
	s := slot{strings.ToLower(string(kind)), name}
	f.where[s] = allKeysAt(textpos.Position{Path: path, Line: line, Column: 1})
}

// Paths returns the files that f was read from and those that it names, for a manager in dir.
func (f *File) Paths(dir home.Dir) (paths []string) {
	for _, text := range f.Texts {
		paths = append(paths, text.Path)
	}
	return append(paths, f.Catalog.Paths(dir)...)
}

// Paths returns the files that the definitions name, for a manager in dir.
func (c *Catalog) Paths(dir home.Dir) (paths []string) {
	for _, c := range c.Secured() {
		paths = append(paths, c.Certificate.In(dir), c.PrivateKey.In(dir), c.CA.In(dir), c.CRL.In(dir))
	}
	for _, u := range c.Users {
		paths = append(paths, u.PasswordFile.In(dir))
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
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

// Locate adds places in the file to the Problems in err, and puts them in order.
func (f *File) Locate(err error) error {
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		return err
	}
	for i, p := range problems {
		if locate := f.where[slot{p.kind, p.name}]; locate != nil && p.key != "" && p.Path == "" {
			at := locate(p.key)
			problems[i].Path, problems[i].Line, problems[i].Column = at.Path, at.Line, at.Column
		}
	}
	order := func(p Problem) int { return slices.IndexFunc(f.Texts, func(t Text) bool { return t.Path == p.Path }) }
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return problems
}
