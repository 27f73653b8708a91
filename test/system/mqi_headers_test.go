//go:build system

package system

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mqiHeaders are our headers and copybooks, and the programs that print what a compiler makes of them.
type mqiHeaders struct{ inc, probes string }

// headerFacts are what a probe printed, by kind and name, such as "field MQMD.Report".
type headerFacts map[string]string

func TestMQIHeaders(t *testing.T) {
	t.Parallel()
	ibm := os.Getenv("IBMMQ")
	require.NotEmpty(t, ibm, "IBMMQ must name the folder of npm's ibmmq: `make test-system` sets it")
	h := mqiHeaders{t.TempDir(), t.TempDir()}
	generator, table := checkout+"/client/mqi/internal/mkinc", checkout+"/client/mqi/table"
	output(t, program(t, "go", "run", generator, table, h.inc))
	output(t, program(t, "go", "run", generator, "-probe", table, h.probes))
	ours := h.facts(t, []string{"cmqc.c", "cmqxc.c"}, "-I"+h.inc)
	pcf := h.facts(t, []string{"cmqcfc.c"}, "-I"+h.inc)

	t.Run("agree with IBM's", func(t *testing.T) {
		theirs := h.facts(t, []string{"cmqc.c", "cmqxc.c"}, "-I"+ibm+"/src/unix", "-I"+ibm+"/src")
		counts := map[string]int{}
		for fact, want := range theirs {
			assert.Equal(t, want, ours[fact], fact)
			counts[strings.Fields(fact)[0]]++
		}
		require.Len(t, ours, len(theirs))
		require.Greater(t, counts["value"], 2500)
		require.GreaterOrEqual(t, counts["field"], 574)
		require.Equal(t, 2*(25+1), counts["call"])
		t.Logf("these agree: %v", counts)
	})
	t.Run("have the PCF values of IBM's client", func(t *testing.T) { checkPCFValues(t, pcf, ibm) })
	t.Run("compile without warnings", h.checkWarnings)
	t.Run("name values", h.checkNames)
	for _, order := range []string{"native", "big-endian"} {
		t.Run("match the copybooks when BINARY is "+order, func(t *testing.T) { h.checkCopybooks(t, order, ours, pcf) })
	}
}

func (h mqiHeaders) facts(t *testing.T, probes []string, includes ...string) headerFacts {
	facts := headerFacts{}
	for _, probe := range probes {
		built := filepath.Join(t.TempDir(), "probe")
		output(t, program(t, "cc", append(includes, "-o", built, filepath.Join(h.probes, probe))...))
		facts.add(t, output(t, program(t, built)))
	}
	return facts
}

func (facts headerFacts) add(t *testing.T, printed string) {
	for line := range strings.Lines(printed) {
		words := strings.Fields(line)
		require.Greater(t, len(words), 2, line)
		facts[words[0]+" "+words[1]] = strings.Join(words[2:], " ")
	}
}

// number returns the first of a fact's numbers, as an MQLONG.
func (facts headerFacts) number(t *testing.T, fact string) int32 {
	first, _, _ := strings.Cut(facts[fact], " ")
	n, err := strconv.ParseInt(first, 10, 64)
	require.NoError(t, err, fact)
	return int32(n)
}

// The package has no cmqcfc.h, so this is all that can be checked of ours.
func checkPCFValues(t *testing.T, pcf headerFacts, ibm string) {
	source, err := os.ReadFile(ibm + "/lib/mqidefs_linuxIntel.js")
	require.NoError(t, err)
	theirs := headerFacts{}
	for _, match := range regexp.MustCompile(`(MQ\w+)\s+:(-?\d+)`).FindAllStringSubmatch(string(source), -1) {
		theirs["value "+match[1]] = match[2]
	}
	count := 0
	for fact := range pcf {
		if strings.HasPrefix(fact, "value ") && fact != "value MQEPH_STRUC_ID" {
			assert.Equal(t, theirs.number(t, fact), pcf.number(t, fact), fact)
			count++
		}
	}
	require.Greater(t, count, 2000)
	t.Logf("%d agree", count)
}

func (h mqiHeaders) checkWarnings(t *testing.T) {
	for _, compiler := range [][]string{
		{"cc", "-std=c89", "-Wstrict-prototypes", "-Wmissing-prototypes"},
		{"cc", "-std=c11"},
		{"c++", "-xc++", "-std=c++98"},
		{"c++", "-xc++", "-std=c++20"},
	} {
		compiler = append(compiler, "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wwrite-strings", "-Werror",
			"-fsyntax-only", "-I"+h.inc, h.probes+"/initialisers.c")
		output(t, program(t, compiler[0], compiler[1:]...))
	}
}

func (h mqiHeaders) checkNames(t *testing.T) {
	built := filepath.Join(t.TempDir(), "names")
	// The second file includes cmqstrc.h too.
	output(t, program(t, "cc", "-I"+h.inc, "-o", built, "testdata/mqi-names.c", h.probes+"/initialisers.c"))
	want := "MQCC_FAILED MQRC_NO_MSG_AVAILABLE MQIA_APPL_TYPE MQRCCF_CFH_TYPE_ERROR []\n"
	require.Equal(t, want, output(t, program(t, built)))
}

func (h mqiHeaders) checkCopybooks(t *testing.T, order string, main, pcf headerFacts) {
	build := program(t, "cobc", "-x", "-fstatic-call", "-fbinary-byteorder="+order, "-I", h.inc, "-o", "probe",
		h.probes+"/copybooks.cob", "dump.c")
	build.Dir = t.TempDir()
	dump, err := os.ReadFile("testdata/mqi-dump.c")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(build.Dir, "dump.c"), dump, 0o600))
	said, err := build.CombinedOutput()
	require.NoError(t, err, "%s", said)
	require.NotContains(t, string(said), ".cpy", "a copybook draws a warning")
	cobol := headerFacts{}
	cobol.add(t, output(t, program(t, filepath.Join(build.Dir, "probe"))))
	counts := map[string]int{}
	for fact, got := range cobol {
		c := main
		if c[fact] == "" {
			c = pcf
		}
		kind, _, _ := strings.Cut(fact, " ")
		switch kind {
		case "value":
			assert.Equal(t, c.number(t, fact), cobol.number(t, fact), fact)
		case "struct":
			size := strconv.Itoa(int(c.number(t, fact)))
			assert.Equal(t, size+" "+size, got, fact)
		case "default":
			if fact != "default MQCBC" { // C has no initialiser for it
				assert.Equal(t, blanksAsZeros(t, c[fact]), blanksAsZeros(t, got), fact)
			}
		}
		counts[kind]++
	}
	require.Greater(t, counts["struct"], 50)
	require.Greater(t, counts["value"], 2000)
	t.Logf("these agree: %v", counts)
}

// blanksAsZeros hides the one intended difference: empty text is NULs in C, and spaces in COBOL.
func blanksAsZeros(t *testing.T, digits string) []byte {
	decoded, err := hex.DecodeString(digits)
	require.NoError(t, err)
	return bytes.ReplaceAll(decoded, []byte{' '}, []byte{0})
}
