package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// An MQI is a build of the C library, with its headers.
type MQI struct {
	Inc, Lib string
	flags    []string
}

// MQISource is client/mqi, from a test's package.
const MQISource = "../../client/mqi"

var mqiBuilds sync.Map // of func() mqiBuild, by the compiler's flags

// BuildMQI builds the library once for each set of flags, and treats warnings as errors.
func BuildMQI(t testing.TB, flags string) MQI {
	NeedProgram(t, "cc")
	once, _ := mqiBuilds.LoadOrStore(flags, sync.OnceValue(func() mqiBuild { return buildMQI(flags) }))
	built := once.(func() mqiBuild)()
	require.NoError(t, built.err, built.output)
	return built.MQI
}

type mqiBuild struct {
	MQI
	output string
	err    error
}

func buildMQI(flags string) (b mqiBuild) {
	dir, err := os.MkdirTemp(Bin(), "mqm-")
	if err != nil {
		return mqiBuild{err: err}
	}
	b.MQI = MQI{dir + "/inc", dir + "/lib64", strings.Fields(flags)}
	for _, step := range []*exec.Cmd{
		exec.Command("go", "run", "-trimpath", MQISource+"/internal/mkinc", MQISource+"/table", b.Inc),
		exec.Command("make", "-C", MQISource, "INC="+b.Inc, "OUT="+b.Lib, "CFLAGS=-Werror "+flags),
	} {
		output, err := step.CombinedOutput()
		if err != nil {
			return mqiBuild{output: string(output), err: err}
		}
	}
	return b
}

// Compile builds a program from the files in client/mqi/test that fit some patterns, and returns its path.
func (m MQI) Compile(t testing.TB, name string, patterns ...string) string {
	program := filepath.Join(t.TempDir(), name)
	args := slices.Concat(m.flags, []string{"-D_GNU_SOURCE", "-pthread", "-o", program, "-I", m.Inc})
	for _, pattern := range append(patterns, name+".c") {
		files, err := filepath.Glob(filepath.Join(MQISource, "test", pattern))
		require.NoError(t, err)
		args = append(args, files...)
	}
	args = append(args, "-I", MQISource+"/src", "-L", m.Lib, "-lmqic_r", "-Wl,-rpath,"+m.Lib)
	o := Run(t, exec.Command("cc", args...))
	require.Zero(t, o.Status, o.Stderr)
	return program
}

// ConnectionName returns HOST:PORT addresses as IBM MQ writes them.
func ConnectionName(addresses ...string) string {
	names := make([]string, len(addresses))
	for i, address := range addresses {
		names[i] = strings.Replace(address, ":", "(", 1) + ")"
	}
	return strings.Join(names, ",")
}

// KeyRepository joins some PEM files, and returns the name by which the MQI knows the result.
func KeyRepository(t testing.TB, files ...string) string {
	var all []byte
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		all = append(all, text...)
	}
	stem := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(stem+".pem", all, 0o600))
	return stem
}
