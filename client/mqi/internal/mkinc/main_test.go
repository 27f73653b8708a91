package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func realTable(t *testing.T) *table {
	t.Helper()
	loaded, err := load(os.DirFS("../../table"))
	require.NoError(t, err)
	return loaded
}

// The lengths and the layouts come from different sources.
func TestEveryStatedLengthFitsItsLayout(t *testing.T) {
	table := realTable(t)
	checked := 0
	for _, h := range table.headers {
		for _, s := range h.structures {
			for _, suffix := range []string{"_CURRENT_LENGTH", "_STRUC_LENGTH"} {
				if length, stated := table.constants[s.name+suffix]; stated {
					assert.EqualValues(t, length.number, s.size(), s.name)
					checked++
				}
			}
			ends := []int64{int64(s.size())}
			for _, f := range s.fields {
				ends = append(ends, int64(f.offset), int64(roundUp(f.offset, s.align)))
			}
			for version := 1; version < 20; version++ {
				name := fmt.Sprintf("%s_LENGTH_%d", s.name, version)
				if length, stated := table.constants[name]; stated {
					assert.Contains(t, ends, length.number, name)
				}
			}
		}
	}
	assert.Greater(t, checked, 35)
}

func TestCopybooksKeepToFixedFormat(t *testing.T) {
	out := files{}
	writeCopybooks(out, realTable(t))
	for _, name := range strings.Fields("CMQV CMQMDV CMQMDL CMQODV CMQGMOV CMQPMOV CMQTML CMQTMC2L CMQDLHV CMQCNOV") {
		require.Contains(t, out, name+".cpy")
	}
	for name, f := range out {
		for line := range strings.Lines(f.String()) {
			if len(line) > lastColumn+len("\n") || !strings.HasPrefix(line, margin[1:]) {
				t.Errorf("%s has the line %q", name, line)
			}
		}
	}
}

var badTables = map[string]string{
	"A 1":                        "1: a header line must come first",
	"header h.h\nA 1\nA 2":       "3: A is defined twice",
	"header h.h\nA one":          "2: one is not a value",
	"header h.h\nA 1 2":          "2: 2 is one word too many",
	"header h.h\n F int":         "2: an indented line must follow a struct, variant, verb or callback",
	"header h.h\ntype T U":       "2: the type U is not defined above",
	"header h.h\nvariant V":      "2: a variant must follow a struct",
	"header h.h\nstruct S short": "2: short is not an option of a struct",

	"header h.h\nstruct S\n F char[2] \"abc\"":      `3: F cannot hold "abc"`,
	"header h.h\nstruct S\n F int[2] 1":             "3: F takes 2 initial values",
	"header h.h\nstruct S\n F int\nvariant V\n G 1": "5: S has no field G",
	"header h.h\nstruct S\n F int\n G S":            "4: S cannot contain itself",
}

func TestAMistakeInTheTableIsNamedWithItsLine(t *testing.T) {
	for content, want := range badTables {
		assert.EqualError(t, newParser().parse(content), want)
	}
}

func FuzzParse(f *testing.F) {
	for content := range badTables {
		f.Add(content)
	}
	f.Add("header cmqc.h\nA \"ab\"\ntype T char[4]\nstruct S\n F T A\n G int[2] 1 2\nverb V\n p PS")
	f.Fuzz(func(t *testing.T, content string) {
		p := newParser()
		if p.parse(content) != nil {
			return
		}
		for _, h := range p.table.headers {
			for _, s := range h.structures {
				for _, member := range s.fields {
					require.Zero(t, member.offset%member.element.align)
				}
			}
		}
	})
}
