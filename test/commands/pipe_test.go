package commands

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

// putMixedLines fills Q, and returns its lines. Some are empty, and some are about as long as a page.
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
	for n := range 500 {
		lines = append(lines, fmt.Sprintf("%03d", n)+strings.Repeat("x", 10_000))
	}
	all := strings.Join(lines, "\n") + "\n"
	m.Barge("put", "Q", "--lines", "--file", harness.WriteFile(t, "lines", all))
	script := `{ barge -d "$0" get Q --all --lines & barge -d "$0" get Q --all --lines; wait; } | sort`
	require.Equal(t, all, harness.Run(t, exec.Command("sh", "-c", script, string(m.Dir))).Stdout)
}

func TestNextReaderOfAFIFOGetsNoLineThatIsStillQueued(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "one")
	path := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, unix.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	require.NoError(t, err)
	writer, err := os.OpenFile(path, os.O_WRONLY, 0) // which keeps what is in it
	require.NoError(t, err)
	get := m.Command("get", "Q")
	get.Stdout = writer
	require.NoError(t, get.Start())
	unread := func() int {
		n, err := unix.IoctlGetInt(int(writer.Fd()), unix.TIOCINQ)
		require.NoError(t, err)
		return n
	}
	harness.Until(t, "the message is in the FIFO", func() bool { return unread() > 0 })
	require.NoError(t, reader.Close())
	require.Error(t, get.Wait())
	require.Zero(t, unread())
	require.NoError(t, writer.Close())
	require.Equal(t, "one", m.Barge("get", "Q"))
}
