package commands

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

// A swift reader is given many lines at once, so these tests read enough of them for that.

// putMixedLines fills Q, and returns its lines. Some are empty, and some are too long for a batch.
func putMixedLines(t *testing.T, m harness.Manager) (lines []string) {
	t.Helper()
	for n := range 2000 {
		line := fmt.Sprintln("line", n)
		switch {
		case n%97 == 50:
			line = "\n"
		case n%211 == 100:
			line = strings.Repeat("x", 4090+n/211-len(line)) + line
		}
		lines = append(lines, line)
	}
	m.Barge("put", "Q", "--lines", "--file", harness.WriteFile(t, "lines", strings.Join(lines, "")))
	return lines
}

func TestReaderThatStopsCostsOnlyTheLinesThatItRead(t *testing.T) {
	t.Parallel()
	for name, reader := range map[string]string{
		"in blocks":      "head -n 777",
		"a byte at once": `n=0; while [ $((n+=1)) -le 777 ] && read -r line; do echo "$line"; done`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := harness.StartManager(t, harness.OneQueue)
			lines := putMixedLines(t, m)
			script := `barge -d "$0" get Q --all --lines | { ` + reader + "; }"
			o := harness.Run(t, exec.Command("sh", "-c", script, string(m.Dir)))
			require.Equal(t, strings.Join(lines[:777], ""), o.Stdout)
			require.Contains(t, o.Stderr, "the message stays on Q")

			receiver := m.Dial().Receive("Q", client.ReceiveOptions{})
			for i, line := range lines[777:] {
				left, err := receiver.Next(harness.Context(t))
				require.NoError(t, err)
				require.Equal(t, line, string(left.Body)+"\n")
				if i > 0 {
					require.Zero(t, left.Backouts, line)
				}
			}
		})
	}
}

func TestReaderThatStallsHasTheRestTakenBack(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	lines := putMixedLines(t, m)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	get := m.Command("get", "Q", "--all", "--lines", "--timeout", "2s")
	get.Stdout = writer
	require.NoError(t, errors.Join(get.Start(), writer.Close()))

	screen := bufio.NewReaderSize(reader, 1<<20)
	for _, want := range lines[:777] {
		line, err := screen.ReadString('\n')
		require.NoError(t, err)
		require.Equal(t, want, line)
	}
	m.AwaitDepth("Q", int64(len(lines)-777))
	require.Error(t, get.Wait())
	late, err := io.ReadAll(screen)
	require.NoError(t, errors.Join(err, reader.Close()))
	require.Empty(t, string(late), "a slow reader would get these twice")
	require.Equal(t, strings.Join(lines[777:], ""), m.Barge("get", "Q", "--all", "--lines"))
}

func TestTwoGetsShareAPipeWithoutTearingALine(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	var lines []string
	for n := range 20000 {
		lines = append(lines, fmt.Sprintf("%05d", n))
	}
	all := strings.Join(lines, "\n") + "\n"
	m.Barge("put", "Q", "--lines", "--file", harness.WriteFile(t, "lines", all))
	script := `{ barge -d "$0" get Q --all --lines & barge -d "$0" get Q --all --lines; wait; } | sort`
	require.Equal(t, all, harness.Run(t, exec.Command("sh", "-c", script, string(m.Dir))).Stdout)
}
