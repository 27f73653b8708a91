package main

import (
	"fmt"
	"strings"
)

const pointerSize = 8

// table is all that the data files say.
type table struct {
	headers   []*header
	constants map[string]value
	shapes    map[string]shape
}

type header struct {
	name       string
	types      []alias
	constants  []constant
	structures []*structure
	calls      []*call
	families   []string // those with a function that names their values
}

type constant struct {
	name string
	value
}

type kind int

const (
	number kind = iota
	character
	text
	binary
	pointer
	record
)

// value is a constant's, or a field's initial one.
type value struct {
	kind   kind
	number int64
	hex    bool   // C takes such a number as unsigned if its top bit is set
	bytes  string // of a character or text
	symbol string // the constant that a field names, if any
}

// alias is an elementary type.
type alias struct {
	name, base string
	count      int // 0 unless it is an array
}

// shape is how a type lies in memory.
type shape struct {
	kind        kind
	size, align int
	structure   *structure // of a record
}

// machineTypes are C's own, on 64-bit Linux.
func machineTypes() map[string]shape {
	shapes := map[string]shape{
		"char":          {kind: text, size: 1, align: 1},
		"unsigned char": {kind: binary, size: 1, align: 1},
		"void *":        {kind: pointer, size: pointerSize, align: pointerSize},
	}
	for name, size := range map[string]int{
		"signed char": 1, "short": 2, "unsigned short": 2, "int": 4, "unsigned int": 4, "float": 4,
		"long": 8, "unsigned long": 8, "double": 8,
	} {
		shapes[name] = shape{kind: number, size: size, align: size}
	}
	return shapes
}

func (t *table) shapeOf(name string) (shape, error) {
	if s, known := t.shapes[name]; known {
		return s, nil
	}
	if _, known := t.shapes[strings.TrimPrefix(name, "P")]; known {
		return t.shapes["void *"], nil
	}
	return shape{}, fmt.Errorf("the type %s is not defined above", name)
}

type structure struct {
	name          string
	group         string // its name in COBOL, with which its fields' names start
	copybook      string // without the last letter
	uninitialised bool
	fields        []field
	variants      []*structure
	end, align    int
}

type field struct {
	name, typ string
	count     int // 0 unless it is declared as an array
	offset    int
	element   shape
	initial   []value
}

func (f field) size() int {
	return f.element.size * max(f.count, 1)
}

func (s *structure) add(f field) {
	f.offset = roundUp(s.end, f.element.align)
	s.end = f.offset + f.size()
	s.align = max(s.align, f.element.align)
	s.fields = append(s.fields, f)
}

func (s *structure) size() int {
	return roundUp(s.end, s.align)
}

// initialisers are the structure itself, if it has one, and its variants.
func (s *structure) initialisers() []*structure {
	if s.uninitialised {
		return nil
	}
	return append([]*structure{s}, s.variants...)
}

func (s *structure) variant(name string) (*structure, error) {
	for _, v := range s.variants {
		if v.name == name {
			return v, nil
		}
	}
	return nil, fmt.Errorf("%s has no variant %s", s.name, name)
}

func roundUp(n, unit int) int {
	return (n + unit - 1) / unit * unit
}

// call is a verb, or the type of a function that the library calls.
type call struct {
	name       string
	callback   bool
	parameters []string // as C declares them
}

// typeName is that of the function's type.
func (c *call) typeName() string {
	if c.callback {
		return c.name
	}
	return "MQ_" + strings.TrimPrefix(c.name, "MQ") + "_CALL"
}
