package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A word is quoted, or has no spaces. No array or string is longer than 9,999.
var (
	wordPattern  = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
	arrayPattern = regexp.MustCompile(`^(\w+)\[([1-9]\d{0,3})\]$`)
	fillPattern  = regexp.MustCompile(`^(zeros|blanks)\(([1-9]\d{0,3})\)$`)
)

// parser reads the data files, each of which opens with its own syntax.
type parser struct {
	table  *table
	header *header
	member func(words []string) error // takes the indented lines
}

func load(source fs.FS) (*table, error) {
	p := newParser()
	// Each file uses what those before it define.
	for _, name := range []string{"constants.txt", "calls.txt", "structures.txt"} {
		content, err := fs.ReadFile(source, name)
		if err != nil {
			return nil, err
		}
		if err := p.parse(string(content)); err != nil {
			return nil, fmt.Errorf("%s:%w", name, err)
		}
	}
	return p.table, nil
}

func newParser() *parser {
	return &parser{table: &table{constants: map[string]value{}, shapes: machineTypes()}}
}

func (p *parser) parse(content string) error {
	for i, line := range strings.Split(content, "\n") {
		if err := p.line(line); err != nil {
			return fmt.Errorf("%d: %w", i+1, err)
		}
	}
	return nil
}

func (p *parser) line(line string) error {
	words := wordPattern.FindAllString(line, -1)
	switch {
	case len(words) == 0 || line[0] == '#':
		return nil
	case len(words) == 1:
		return errors.New("a line needs at least two words")
	case line[0] != ' ':
		p.member = nil
		return p.definition(words[0], words[1], words[2:])
	case p.member == nil:
		return errors.New("an indented line must follow a struct, variant, verb or callback")
	}
	return p.member(words)
}

func (p *parser) definition(first, name string, rest []string) error {
	if first == "header" {
		p.chooseHeader(name)
		return nil
	}
	if p.header == nil {
		return errors.New("a header line must come first")
	}
	switch first {
	case "type":
		return p.alias(name, strings.Join(rest, " "))
	case "struct":
		return p.structure(name, rest)
	}
	if len(rest) > 0 {
		return fmt.Errorf("%s is one word too many", rest[0])
	}
	switch first {
	case "variant":
		return p.variant(name)
	case "verb", "callback":
		p.call(&call{name: name, callback: first == "callback"})
	case "names":
		p.header.families = append(p.header.families, name)
	default:
		return p.constant(first, name)
	}
	return nil
}

func (p *parser) chooseHeader(name string) {
	i := slices.IndexFunc(p.table.headers, func(h *header) bool { return h.name == name })
	if i >= 0 {
		p.header = p.table.headers[i]
		return
	}
	p.header = &header{name: name}
	p.table.headers = append(p.table.headers, p.header)
}

func (p *parser) constant(name, word string) error {
	if _, defined := p.table.constants[name]; defined {
		return fmt.Errorf("%s is defined twice", name)
	}
	v, err := parseValue(word)
	if err != nil {
		return err
	}
	p.table.constants[name] = v
	p.header.constants = append(p.header.constants, constant{name, v})
	return nil
}

func parseValue(word string) (value, error) {
	if match := fillPattern.FindStringSubmatch(word); match != nil {
		count, _ := strconv.Atoi(match[2])
		if match[1] == "zeros" {
			return value{kind: text, bytes: strings.Repeat("\x00", count)}, nil
		}
		return value{kind: text, bytes: strings.Repeat(" ", count)}, nil
	}
	if unquoted, err := strconv.Unquote(word); err == nil {
		if word[0] == '\'' {
			return value{kind: character, bytes: unquoted}, nil
		}
		return value{kind: text, bytes: unquoted}, nil
	}
	n, err := strconv.ParseInt(word, 0, 33)
	if err != nil {
		return value{}, fmt.Errorf("%s is not a value", word)
	}
	return value{kind: number, number: n, hex: strings.HasPrefix(word, "0x")}, nil
}

func splitArray(word string) (base string, count int) {
	match := arrayPattern.FindStringSubmatch(word)
	if match == nil {
		return word, 0
	}
	count, _ = strconv.Atoi(match[2])
	return match[1], count
}

func (p *parser) alias(name, declaration string) error {
	base, count := splitArray(declaration)
	s, err := p.table.shapeOf(base)
	if err != nil {
		return err
	}
	s.size *= max(count, 1)
	p.table.shapes[name] = s
	p.header.types = append(p.header.types, alias{name, base, count})
	return nil
}

func (p *parser) call(c *call) {
	p.header.calls = append(p.header.calls, c)
	p.member = func(words []string) error {
		if len(words) != 2 {
			return errors.New("a parameter is a name and a type")
		}
		c.parameters = append(c.parameters, words[1]+" "+words[0])
		return nil
	}
}

func (p *parser) structure(name string, options []string) error {
	s := &structure{name: name, group: name, copybook: "C" + name, align: 1}
	for _, option := range options {
		switch key, setting, _ := strings.Cut(option, "="); key {
		case "cobol":
			s.group = setting
		case "copybook":
			s.copybook = setting
		case "uninitialised":
			s.uninitialised = true
		default:
			return fmt.Errorf("%s is not an option of a struct", option)
		}
	}
	p.header.structures = append(p.header.structures, s)
	p.member = func(words []string) error { return p.field(s, words) }
	return nil
}

func (p *parser) field(s *structure, words []string) (err error) {
	f := field{name: words[0]}
	f.typ, f.count = splitArray(words[1])
	f.element, err = p.table.shapeOf(f.typ)
	if err != nil {
		return err
	}
	if f.element.structure == s {
		return fmt.Errorf("%s cannot contain itself", s.name)
	}
	if f.element.kind == record && len(words) == 3 {
		f.element.structure, err = f.element.structure.variant(words[2])
	} else {
		f.initial, err = p.initial(f, words[2:])
	}
	if err != nil {
		return err
	}
	s.add(f)
	p.table.shapes[s.name] = shape{kind: record, size: s.size(), align: s.align, structure: s}
	return nil
}

func (p *parser) variant(name string) error {
	if len(p.header.structures) == 0 {
		return errors.New("a variant must follow a struct")
	}
	s := p.header.structures[len(p.header.structures)-1]
	v := &structure{name: name, fields: slices.Clone(s.fields), end: s.end, align: s.align}
	s.variants = append(s.variants, v)
	p.member = func(words []string) (err error) {
		i := slices.IndexFunc(v.fields, func(f field) bool { return f.name == words[0] })
		if i < 0 {
			return fmt.Errorf("%s has no field %s", s.name, words[0])
		}
		v.fields[i].initial, err = p.initial(v.fields[i], words[1:])
		return err
	}
	return nil
}

// initial reads a field's initial value, or one for each number of an array.
func (p *parser) initial(f field, words []string) ([]value, error) {
	wanted := 1
	if f.element.kind == number {
		wanted = max(f.count, 1)
	}
	if len(words) != 0 && len(words) != wanted {
		return nil, fmt.Errorf("%s takes %d initial values", f.name, wanted)
	}
	var values []value
	for _, word := range words {
		v, err := p.valueOrConstant(word)
		if err != nil {
			return nil, err
		}
		if !f.holds(v) {
			return nil, fmt.Errorf("%s cannot hold %s", f.name, word)
		}
		values = append(values, v)
	}
	return values, nil
}

func (p *parser) valueOrConstant(word string) (value, error) {
	v, named := p.table.constants[word]
	if !named {
		return parseValue(word)
	}
	v.symbol = word
	return v, nil
}

func (f field) holds(v value) bool {
	if v.kind == number {
		return f.element.kind == number
	}
	return f.element.kind == text && v.bytes != "" && len(v.bytes) <= f.size()
}
