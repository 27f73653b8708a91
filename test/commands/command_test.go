package commands

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// TestScripts runs the scripts in testdata, each with a manager's directory of its own.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			dir := filepath.Join(env.WorkDir, "qm")
			env.Setenv("BARGE_DIR", dir)
			env.Setenv(claim.DirVariable, os.Getenv(claim.DirVariable))
			env.Setenv("GORACE", os.Getenv("GORACE"))
			env.Defer(func() { harness.StopDetached(t, dir) })
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS PROGRAM ARGS…
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				exit, _ := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...))
				if exit == nil || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("want exit status %s, got %v", args[0], exit)
				}
			},
		},
	})
}

func TestGetLeavesWhatItCouldNotHandOver(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	getInto := func(output *os.File, args ...string) harness.Outcome {
		get := m.Command(append([]string{"get", "Q"}, args...)...)
		get.Stdout = output
		defer func() { require.NoError(t, output.Close()) }()
		return harness.Run(t, get)
	}
	for _, body := range []string{"small", strings.Repeat("larger than a pipe ", 5000)} {
		m.Barge("put", "Q", body)
		full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
		require.NoError(t, err)
		getInto(full).RequireFailure(t, 1, "the message stays on Q: write /dev/stdout: no space left on device")

		reader, writer, err := os.Pipe()
		require.NoError(t, errors.Join(err, reader.Close()))
		getInto(writer).RequireFailure(t, 1, "the message stays on Q")

		reader, writer, err = os.Pipe()
		require.NoError(t, err)
		getInto(writer, "--timeout", "2s").
			RequireFailure(t, 1, "the message stays on Q: nothing has been read from the pipe for 2s")
		late, err := io.ReadAll(reader)
		require.NoError(t, errors.Join(err, reader.Close()))
		require.Empty(t, late, "a slow reader would get the message twice")

		require.Contains(t, harness.Run(t,
			exec.Command("sh", "-c", `barge -d "$0" get Q | true`, string(m.Dir))).Stderr, "stays on Q")

		// Node.js and ksh make their pipes of sockets.
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		require.NoError(t, err)
		go func() {
			_, _ = syscall.Read(pair[0], make([]byte, 1))
			_ = syscall.Close(pair[0])
		}()
		getInto(os.NewFile(uintptr(pair[1]), "socket")).RequireFailure(t, 1, "the message stays on Q")
		require.Equal(t, body, m.Barge("get", "Q"))
	}

	m.Barge("put", "Q", "")
	reader, writer, err := os.Pipe()
	require.NoError(t, errors.Join(err, reader.Close()))
	getInto(writer).RequireFailure(t, 1, "the message stays on Q")
	require.Empty(t, m.Barge("get", "Q", "--wait", "2m"))
}

func TestGetIntoHeadCostsOnlyWhatHeadRead(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "--lines", "1\n2\n3\n4\n5")
	require.Equal(t, "1\n2\n",
		harness.Run(t, exec.Command("sh", "-c", `barge -d "$0" get Q --all --lines | head -2`, string(m.Dir))).Stdout)
	require.Equal(t, "345", m.Barge("get", "Q", "--all"))
}

func TestLinesFlowAsTheyAreTypedAndAnInterruptLosesNone(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	put := m.Command("put", "Q", "--lines")
	get := m.Command("get", "Q", "--all", "--lines", "--wait", "2m")
	keyboard, putErr := put.StdinPipe()
	screen, getErr := get.StdoutPipe()
	require.NoError(t, errors.Join(putErr, getErr, put.Start(), get.Start()))
	for lines, n := bufio.NewScanner(screen), 0; n < 3; n++ {
		_, err := fmt.Fprintln(keyboard, "line", n)
		require.NoError(t, err)
		require.True(t, lines.Scan())
		require.Equal(t, fmt.Sprint("line ", n), lines.Text())
	}
	require.NoError(t, errors.Join(keyboard.Close(), put.Wait(), get.Process.Signal(os.Interrupt)))
	require.Error(t, get.Wait())
	require.Equal(t, 0, m.Depth("Q"))
}

func TestUnwritableDirectory(t *testing.T) {
	t.Parallel()
	locked := filepath.Join(harness.PublicDir(t), "locked")
	require.NoError(t, os.Mkdir(locked, 0o555))
	for _, dir := range []string{locked, locked + "/new"} {
		for _, verb := range []string{"start", "run"} {
			o := harness.Run(t, harness.AsOrdinaryUser(exec.Command("barge", "-d", dir, verb)))
			o.RequireFailure(t, 1, "cannot use "+dir+" as a manager's directory")
			require.Contains(t, o.Stderr, "permission denied")
		}
	}
}

func TestManagerIsFoundWithNoFlags(t *testing.T) {
	t.Parallel()
	system, _ := os.ReadDir("/var/lib/barge")
	if len(system) > 0 {
		t.Skip("this host has managers of its own, which the command would find")
	}
	state := harness.PublicDir(t)
	require.NoError(t, os.Chmod(state, 0o777))
	barge := func(args ...string) harness.Outcome {
		cmd := harness.AsOrdinaryUser(exec.Command("barge", args...))
		cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+state)
		return harness.Run(t, cmd)
	}
	t.Cleanup(func() {
		harness.StopDetached(t, state+"/barge/QM1")
		harness.StopDetached(t, state+"/barge/%2E.%2FSHOP")
	})
	require.Zero(t, barge("start").Status)
	require.Contains(t, barge("status").Stdout, "manager QM1 in "+state+"/barge/QM1:")
	require.Zero(t, barge("start", "-m", "../SHOP").Status)
	require.Contains(t, barge("status", "-m", "../SHOP").Stdout, "manager ../SHOP in "+state+"/barge/%2E.%2FSHOP:")
	barge("status").RequireFailure(t, 2, "choose one with -m")
}

func TestDirectoryWithALongPath(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), strings.Repeat("a long name ", 20))
	t.Cleanup(func() { harness.StopDetached(t, dir) })
	o := harness.Run(t, exec.Command("sh", "-ec",
		`export BARGE_DIR="$0"; barge start; barge queue define Q; barge put Q far; barge get Q`, dir))
	require.Equal(t, "far", o.Stdout, o.Stderr)
}

func TestStartKeepsNoneOfItsCallersDescriptors(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	t.Cleanup(func() { harness.StopDetached(t, dir) })
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	start := exec.Command("barge", "-d", dir, "start")
	start.ExtraFiles = []*os.File{nil, nil, nil, nil, nil, nil, writer}
	require.Zero(t, harness.Run(t, start).Status)
	require.NoError(t, errors.Join(writer.Close(), reader.SetReadDeadline(time.Now().Add(site.Patience))))
	_, err = reader.Read(make([]byte, 1))
	require.ErrorIs(t, errors.Join(err, reader.Close()), io.EOF)
}
