package main

import (
	"fmt"
	"regexp"
	"strings"
)

const (
	mainHeader = "cmqc.h"
	lineWidth  = 100
)

// Programs test MQ_64_BIT, and declare their callbacks with MQENTRY and MQPOINTER.
const preamble = `#if !defined(__LP64__)
#error "Barge's MQI is for 64-bit programs only"
#endif
#define MQ_64_BIT
#define MQENTRY
#define MQPOINTER *

/* Initialisers of an MQCHARV that names every property, or every one of the user's. */
#define MQPROP_INQUIRE_ALL (MQPTR)(char *)"%", 0, 0, 1, MQCCSI_APPL
#define MQPROP_INQUIRE_ALL_USR (MQPTR)(char *)"usr.%", 0, 0, 5, MQCCSI_APPL
`

// boundPattern matches a name that marks the end of a range, and is not a value's own.
var boundPattern = regexp.MustCompile(`_(FIRST|LAST|LAST_USED)$`)

func writeHeaders(out files, t *table) {
	for _, h := range t.headers {
		writeHeader(out.create(h.name), t, h)
	}
}

func writeHeader(f *file, t *table, h *header) {
	guard := strings.ToUpper(strings.TrimSuffix(h.name[1:], ".h")) + "_INCLUDED"
	f.linef("/* %s, for Barge's MQI library. Generated from client/mqi/table, which names its sources. */", h.name)
	f.linef("#ifndef %s\n#define %[1]s\n", guard)
	if h.name == mainHeader {
		f.linef("#include <stddef.h>\n\n%s", preamble)
	} else {
		f.linef("#include %q\n", mainHeader)
	}
	f.linef("#ifdef __cplusplus\nextern \"C\" {\n#endif\n")
	for _, c := range h.constants {
		writeConstant(f, c)
	}
	for _, a := range h.types {
		f.linef("\ntypedef %s %s%s;", a.base, a.name, dimension(a.count))
		writePointers(f, a.name)
	}
	for _, s := range h.structures {
		writeStructure(f, s)
	}
	for _, c := range h.calls {
		writeCall(f, c)
	}
	for _, family := range h.families {
		writeNames(f, t, family)
	}
	f.linef("\n#ifdef __cplusplus\n}\n#endif\n\n#endif")
}

func writeConstant(f *file, c constant) {
	// Programs define this one to choose the character set of their own strings.
	if c.name == "MQCCSI_APPL" {
		f.linef("#ifndef %s\n#define %[1]s %s\n#endif", c.name, cLiteral(c.value))
		return
	}
	f.linef("#define %s %s", c.name, cLiteral(c.value))
	if c.kind == text {
		writeList(f, c.name+"_ARRAY", cCharacters(c.bytes))
	}
}

// writeList defines a macro as a list, on as many lines as it needs.
func writeList(f *file, name string, items []string) {
	line := "#define " + name
	for _, word := range strings.SplitAfter(strings.Join(items, ", "), ", ") {
		word = strings.TrimSuffix(word, " ")
		if len(line)+len(word) > lineWidth {
			f.linef("%s \\", line)
			line = "   "
		}
		line += " " + word
	}
	f.linef("%s", line)
}

func cLiteral(v value) string {
	switch {
	case v.kind == character:
		return "'" + cEscape(v.bytes) + "'"
	case v.kind == text:
		return `"` + cEscape(v.bytes) + `"`
	case v.hex:
		return fmt.Sprintf("0x%08X", v.number)
	case v.number < 0:
		return fmt.Sprintf("(%d)", v.number)
	}
	return fmt.Sprint(v.number)
}

func cEscape(s string) string {
	var escaped strings.Builder
	for _, b := range []byte(s) {
		if plain(b) {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, `\%03o`, b)
		}
	}
	return escaped.String()
}

// plain says whether a byte stands for itself between the quotes of C and of COBOL.
func plain(b byte) bool {
	return b >= ' ' && b <= '~' && !strings.ContainsRune(`"'\?`, rune(b))
}

func cCharacters(s string) []string {
	characters := make([]string, len(s))
	for i := range characters {
		characters[i] = "'" + cEscape(s[i:i+1]) + "'"
	}
	return characters
}

func dimension(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("[%d]", count)
}

func writePointers(f *file, name string) {
	f.linef("typedef %s *P%[1]s;", name)
	if !strings.HasPrefix(name, "P") {
		f.linef("typedef P%s *PP%[1]s;", name)
	}
}

func writeStructure(f *file, s *structure) {
	f.linef("\ntypedef struct tag%s {", s.name)
	for _, member := range s.fields {
		f.linef("    %-10s %s%s;", member.typ, member.name, dimension(member.count))
	}
	f.linef("} %s;", s.name)
	writePointers(f, s.name)
	for _, initialiser := range s.initialisers() {
		var items []string
		for _, member := range initialiser.fields {
			items = append(items, cInitial(member))
		}
		writeList(f, initialiser.name+"_DEFAULT", items)
	}
}

func cInitial(f field) string {
	var items []string
	for _, v := range f.initial {
		switch {
		case v.kind == text && v.symbol != "":
			items = append(items, v.symbol+"_ARRAY")
		case v.kind == text:
			// C++ refuses a string that leaves no room for its NUL.
			items = append(items, cCharacters(v.bytes)...)
		case v.symbol != "":
			items = append(items, v.symbol)
		default:
			items = append(items, cLiteral(v))
		}
	}
	list := strings.Join(items, ", ")
	switch {
	case f.element.kind == record:
		return "{" + f.element.structure.name + "_DEFAULT}"
	case f.element.kind == pointer:
		return "NULL"
	case list == "":
		list = "0"
	}
	if f.count > 0 || f.element.size > f.element.align {
		return "{" + list + "}"
	}
	return list
}

func writeCall(f *file, c *call) {
	parameters := "\n    " + strings.Join(c.parameters, ",\n    ")
	f.linef("")
	if !c.callback {
		f.linef("void MQENTRY %s(%s);", c.name, parameters)
	}
	f.linef("typedef void MQENTRY %s(%s);", c.typeName(), parameters)
	f.linef("typedef %s *P%[1]s;", c.typeName())
}

// writeNames defines the function that names a family's values. It is weak, so that a program may include the header
// in many of its files, or in one and declare the function in the rest.
func writeNames(f *file, t *table, family string) {
	f.linef("\nchar *%s_STR(MQLONG value);", family)
	f.linef("__attribute__((weak)) char *%s_STR(MQLONG value)\n{\n    switch (value) {", family)
	named := map[int64]bool{}
	for _, h := range t.headers {
		for _, c := range h.constants {
			if !strings.HasPrefix(c.name, family+"_") || boundPattern.MatchString(c.name) || named[c.number] {
				continue
			}
			named[c.number] = true
			f.linef("    case %d: return (char *)%q;", c.number, c.name)
		}
	}
	f.linef("    default: return (char *)\"\";\n    }\n}")
}
