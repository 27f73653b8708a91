//go:build system

// Package mqi tests the C library with real managers, and with programs in C, COBOL and JavaScript.
package mqi

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The ways that the library is built.
const (
	plain         = "-O2"
	memoryChecked = "-g -fsanitize=address,undefined -fno-sanitize-recover=all"
	raceChecked   = "-g -fsanitize=thread"
)

// command has the library say why a call fails.
func command(t testing.TB, program string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(append(os.Environ(), "BARGE_EXPLAIN=1"), env...)
	return cmd
}

func at(m harness.Manager) []string { return []string{"BARGE_DIR=" + string(m.Dir)} }

func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	o := harness.Run(t, cmd)
	require.Zero(t, o.Status, o.Stdout+o.Stderr)
	return o.Stdout
}

const temporaryModel = "[[queue]]\nname = 'TEMPORARY'\ntype = 'model'\n"
