package main

import (
	"fmt"
	"strings"
)

// Each line that a probe prints is one fact: its kind, its name, and what the compiler made of it.
const probeMacros = `#include <stddef.h>
#include <stdio.h>

static void dump(const char *fact, const void *start, size_t size)
{
    const unsigned char *next = start;
    printf("%s ", fact);
    while (size--)
        printf("%02x", *next++);
    printf("\n");
}

#define SAME(a, b) __builtin_types_compatible_p(a, b)
#define NUMBER(n) printf("value %s %lld %zu\n", #n, (long long)(n), sizeof(n));
#define TEXT(n) { static const char a[] = {n##_ARRAY}; \
    dump("value " #n, n, sizeof n); dump("array " #n, a, sizeof a); }
#define TYPE(t, base) printf("type %s %zu %d\n", #t, sizeof(t), SAME(t, base));
#define STRUCT(s) printf("struct %s %zu %zu %d\n", #s, sizeof(s), _Alignof(s), SAME(P##s, struct tag##s *));
#define FIELD(s, f, t) printf("field %s.%s %zu %zu %d\n", #s, #f, offsetof(s, f), sizeof(t), \
    SAME(__typeof__(((s *)0)->f), t));
#define DEFAULT(s, n) { static const s v = {n##_DEFAULT}; dump("default " #n, &v, sizeof v); }
#define CALL(f, t) printf("call %s %d\n", #f, SAME(__typeof__(f), t));
#define ALL(n) { MQCHARV v = {n}; printf("value %s %s %d %d %d %d\n", #n, (char *)v.VSPtr, \
    v.VSOffset, v.VSBufSize, v.VSLength, v.VSCCSID); }
`

// writeProbes writes a C program for each header, and a COBOL program for all the copybooks.
func writeProbes(out files, t *table) {
	for _, h := range t.headers {
		if len(h.constants) > 0 {
			writeCProbe(out.create(strings.TrimSuffix(h.name, ".h")+".c"), h)
		}
	}
	writeInitialisers(out.create("initialisers.c"), t)
	writeCOBOLProbe(out.create("copybooks.cob"), t)
}

func writeCProbe(f *file, h *header) {
	f.linef("%s\n#include <%s>\n#include <%s>\n\nint main(void)\n{", probeMacros, mainHeader, h.name)
	if h.name == mainHeader {
		f.linef("ALL(MQPROP_INQUIRE_ALL)\nALL(MQPROP_INQUIRE_ALL_USR)")
	}
	for _, c := range h.constants {
		if c.kind == text {
			f.linef("TEXT(%s)", c.name)
		} else {
			f.linef("NUMBER(%s)", c.name)
		}
	}
	for _, a := range h.types {
		f.linef("TYPE(%s, %s%s)", a.name, a.base, dimension(a.count))
	}
	for _, s := range h.structures {
		f.linef("STRUCT(%s)", s.name)
		for _, member := range s.fields {
			f.linef("FIELD(%s, %s, %s%s)", s.name, member.name, member.typ, dimension(member.count))
		}
		for _, initialiser := range s.initialisers() {
			f.linef("DEFAULT(%s, %s)", s.name, initialiser.name)
		}
	}
	for _, c := range h.calls {
		signature := "void(" + strings.Join(c.parameters, ", ") + ")"
		f.linef("CALL(%s, %s)", c.name, signature)
		f.linef("CALL(*(P%s)0, %s)", c.typeName(), signature)
	}
	f.linef("return 0;\n}")
}

// writeInitialisers uses every header and initialiser, in what C89 and C++ have in common.
func writeInitialisers(f *file, t *table) {
	for _, h := range t.headers {
		f.linef("#include <%s>", h.name)
		for _, s := range h.structures {
			for _, initialiser := range s.initialisers() {
				f.linef("%s initial_%s = {%[2]s_DEFAULT};", s.name, initialiser.name)
			}
		}
	}
}

// writeCOBOLProbe prints each structure's two lengths and its initial bytes, and each number of CMQV.
func writeCOBOLProbe(f *file, t *table) {
	var storage, linkage, procedure []string
	for _, h := range t.headers {
		for _, s := range h.structures {
			storage = append(storage, fmt.Sprintf("01 V-%s. COPY %sV.", s.name, s.copybook))
			linkage = append(linkage, fmt.Sprintf("01 L-%s. COPY %sL.", s.name, s.copybook))
			procedure = append(procedure,
				fmt.Sprintf("DISPLAY 'struct %s ' LENGTH OF V-%[1]s", s.name),
				fmt.Sprintf("  ' ' LENGTH OF L-%s", s.name),
				fmt.Sprintf("DISPLAY 'default %s ' NO ADVANCING", s.name),
				fmt.Sprintf("CALL 'dump' USING V-%s", s.name),
				fmt.Sprintf("  BY VALUE LENGTH OF V-%s", s.name))
		}
	}
	for _, c := range t.headers[0].constants {
		if c.kind == number {
			procedure = append(procedure, "DISPLAY 'value "+c.name+" '", "  "+cobolName(c.name))
		}
	}
	for _, section := range [][]string{
		{"IDENTIFICATION DIVISION.", "PROGRAM-ID. PROBE.", "DATA DIVISION.", "WORKING-STORAGE SECTION."},
		{"01 MQM-CONSTANTS. COPY CMQV. COPY CMQXV. COPY CMQCFV."}, storage,
		{"LINKAGE SECTION."}, linkage,
		{"PROCEDURE DIVISION."},
	} {
		f.linef("%s%s", margin, strings.Join(section, "\n"+margin))
	}
	for _, statement := range append(procedure, "STOP RUN.") {
		f.linef("%s    %s", margin, statement)
	}
}
