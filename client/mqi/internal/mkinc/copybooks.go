package main

import (
	"fmt"
	"strings"
)

// Fixed format has code from the eighth column to the 72nd.
const (
	margin     = "       "
	lastColumn = 72
)

// copybook writes data items. Its numbers are COMP-5, which is in the machine's byte order whatever the compiler has
// been told about BINARY.
type copybook struct {
	*file
	values bool // false for the LINKAGE SECTION
}

func writeCopybooks(out files, t *table) {
	constants := map[string]string{"cmqc.h": "CMQV", "cmqxc.h": "CMQXV", "cmqcfc.h": "CMQCFV"}
	for _, h := range t.headers {
		if name := constants[h.name]; name != "" {
			newCopybook(out, name, true).constants(h.constants)
		}
		for _, s := range h.structures {
			newCopybook(out, s.copybook+"V", true).structure(10, s.group, s)
			newCopybook(out, s.copybook+"L", false).structure(10, s.group, s)
		}
	}
}

func newCopybook(out files, name string, values bool) copybook {
	f := out.create(name + ".cpy")
	f.linef("      * %s, for Barge's MQI library.", name)
	f.linef("      * Generated from client/mqi/table, which names its sources.")
	return copybook{f, values}
}

func cobolName(name string) string {
	return strings.ToUpper(strings.ReplaceAll(name, "_", "-"))
}

func (b copybook) constants(constants []constant) {
	for _, c := range constants {
		picture := textPicture(len(c.bytes))
		if c.kind == number {
			picture = numberPicture(4)
		}
		if strings.HasPrefix(c.name, "MQHM_") { // programs pass these as message handles
			picture = numberPicture(8)
		}
		b.item(10, cobolName(c.name), picture, cobolLiteral(c.value))
	}
}

func (b copybook) structure(level int, name string, s *structure) {
	b.entry(level, name)
	level += 5
	end := 0
	for _, f := range s.fields {
		b.pad(level, f.offset-end)
		b.field(level, name+"-"+cobolName(f.name), f)
		end = f.offset + f.size()
	}
	b.pad(level, s.size()-end)
}

// pad leaves the gap that a C compiler would.
func (b copybook) pad(level, size int) {
	if size > 0 {
		b.item(level, "FILLER", textPicture(size), "LOW-VALUES")
	}
}

func (b copybook) field(level int, name string, f field) {
	switch {
	case f.element.kind == record:
		b.structure(level, name, f.element.structure)
	case f.element.kind == pointer:
		b.item(level, name, "POINTER", "NULL")
	case f.element.kind == binary:
		b.item(level, name, textPicture(f.size()), "LOW-VALUES")
	case f.element.kind == text:
		b.item(level, name, textPicture(f.size()), cobolInitial(f, 0, "SPACES"))
	case f.count == 0:
		b.item(level, name, numberPicture(f.element.size), cobolInitial(f, 0, "0"))
	default:
		b.array(level, name, f)
	}
}

// array lays a table over separate items, since a table's own elements cannot have different values.
func (b copybook) array(level int, name string, f field) {
	picture := numberPicture(f.element.size)
	b.entry(level, name+"-V")
	for i := range f.count {
		b.item(level+5, "FILLER", picture, cobolInitial(f, i, "0"))
	}
	b.entry(level, "FILLER", "REDEFINES "+name+"-V")
	b.entry(level+5, name, picture, fmt.Sprintf("OCCURS %d", f.count))
}

func (b copybook) item(level int, name, picture, literal string) {
	if b.values {
		b.entry(level, name, picture, "VALUE "+literal)
	} else {
		b.entry(level, name, picture)
	}
}

// entry writes a data item, and folds it between its clauses.
func (b copybook) entry(level int, clauses ...string) {
	line := fmt.Sprintf("%s%*d", margin, level/5*2, level)
	for _, clause := range clauses {
		if len(line)+len(" .")+len(clause) > lastColumn {
			b.linef("%s", line)
			line = margin + "          "
		}
		line += " " + clause
	}
	b.linef("%s.", line)
}

func textPicture(size int) string {
	return fmt.Sprintf("PIC X(%d)", size)
}

func numberPicture(size int) string {
	if size == 8 {
		return "PIC S9(18) COMP-5"
	}
	return "PIC S9(9) COMP-5"
}

func cobolInitial(f field, i int, otherwise string) string {
	if f.initial == nil {
		return otherwise
	}
	return cobolLiteral(f.initial[i])
}

func cobolLiteral(v value) string {
	switch {
	case v.kind == number:
		return fmt.Sprint(int32(v.number))
	case strings.Trim(v.bytes, " ") == "":
		return "SPACES"
	case strings.Trim(v.bytes, "\x00") == "":
		return "LOW-VALUES"
	case cEscape(v.bytes) != v.bytes:
		return fmt.Sprintf("X'%X'", v.bytes)
	}
	return "'" + v.bytes + "'"
}
