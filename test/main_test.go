// Package test tests the real programs.
package test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/test/site"
)

// bin holds the programs. A manager's are built as the tests were: with the race detector or without.
var bin string

// binVariable passes bin to a test that runs again in a namespace of its own.
const binVariable = "BARGE_TEST_BIN"

func TestMain(m *testing.M) {
	if os.Getenv(openVariable) != "" {
		openAndExit(os.Args[1:])
	}
	if bin = os.Getenv(binVariable); bin != "" {
		os.Exit(m.Run())
	}
	status, err := withPrograms(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func withPrograms(run func() int) (status int, err error) {
	if bin, err = os.MkdirTemp("", "barge-bin-"); err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(bin) }()
	if err := buildPrograms(); err != nil {
		return 1, err
	}
	claims, err := os.MkdirTemp("/dev/shm", "barge-test-")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(claims) }()
	for name, value := range map[string]string{
		"GORACE": "atexit_sleep_ms=0", "BARGE_DIR": "", "PATH": bin + ":" + os.Getenv("PATH"), claim.DirVariable: claims,
	} {
		if err := os.Setenv(name, value); err != nil {
			return 1, err
		}
	}
	if err := os.Chmod(bin, 0o755); err != nil { // some tests run them as another user
		return 1, err
	}
	return run(), nil
}

func raceDetecting() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// plainBin holds the programs with no race detector.
func plainBin() string {
	if raceDetecting() {
		return filepath.Join(bin, "plain")
	}
	return bin
}

// buildPrograms leaves out of the race detector what would mostly be slowed by it: the
// command, which tests run thousands of times, and the arithmetic of password hashes.
func buildPrograms() error {
	build := func(into, cgo string, args ...string) error {
		cmd := exec.Command("go", append([]string{"build", "-o", into + "/"}, args...)...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}
	if err := build(plainBin(), "0", "../cmd/...", "./demo"); err != nil || !raceDetecting() {
		return err
	}
	for _, name := range []string{"barge", "demo"} {
		if err := os.Link(filepath.Join(plainBin(), name), filepath.Join(bin, name)); err != nil {
			return err
		}
	}
	return build(bin, "1", "-race", "-gcflags=golang.org/x/crypto/blowfish=-race=false",
		"../cmd/barge-supervisor", "../cmd/barge-qmgr", "../cmd/barge-listener", "../cmd/barge-chanmgr")
}

// A manager is a site whose failures fail the test.
type manager struct {
	*site.Site
	t testing.TB
}

const oneQueue = "[[queue]]\nname = 'Q'\n"

func newManager(t testing.TB, definitions string) manager { return newManagerOf(t, bin, definitions) }

func newManagerOf(t testing.TB, programs, definitions string) manager {
	s, err := site.New(programs, filepath.Join(t.TempDir(), "qm"), definitions)
	require.NoError(t, err)
	t.Cleanup(func() {
		err := s.Stop()
		log := s.Log()
		if t.Failed() || err != nil {
			t.Logf("the end of the log in %s:\n%s", s.Dir, log[max(0, len(log)-8000):])
		}
		removeKernelQueues(s.Dir)
		require.NoError(t, err)
		requireSoundLog(t, log)
	})
	return manager{s, t}
}

// removeKernelQueues does to the manager in dir what a reboot would.
func removeKernelQueues(dir home.Dir) {
	for _, c := range claim.All() {
		if c.Dir == dir {
			if info, err := c.ID.Describe(); err == nil && c.Made && c.Covers(info) {
				_ = c.ID.Remove()
			}
			c.File.Remove()
		}
	}
}

// inOwnNamespace runs the calling test again as root of a System V namespace of
// its own, where it may set limits and mount disks. It reports whether this is that run.
func inOwnNamespace(t *testing.T) bool { return inOwnNamespaces(t, 0) }

// inOwnNamespaces is inOwnNamespace with more kinds of namespace, as clone's flags.
func inOwnNamespaces(t *testing.T, more uintptr) bool {
	if os.Getenv(binVariable) != "" {
		return true
	}
	t.Parallel()
	again := exec.Command(os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	again.Env = append(os.Environ(), binVariable+"="+bin)
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWIPC | syscall.CLONE_NEWNS | more,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	output, err := again.CombinedOutput()
	if again.ProcessState == nil {
		lacks(t, fmt.Sprint("user namespaces: ", err))
	}
	require.NoError(t, err, "%s", output)
	if strings.Contains(string(output), "--- SKIP: "+t.Name()) {
		t.Skipf("%s", output)
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// lacks skips a test that needs more than Go, except in CI.
func lacks(t testing.TB, what string) {
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs ", what)
	}
	t.Skip("this test needs ", what)
}

func needProgram(t testing.TB, name string) {
	if _, err := exec.LookPath(name); err != nil {
		lacks(t, name)
	}
}

// requireSoundLog catches a race or a panic, which a restart would otherwise hide.
func requireSoundLog(t testing.TB, log string) {
	for _, sign := range []string{"DATA RACE", "panic:", "fatal error:"} {
		if at := strings.Index(log, sign); at >= 0 {
			require.Fail(t, "a process went wrong", log[at:min(len(log), at+5000)])
		}
	}
}

func startManager(t testing.TB, definitions string) manager {
	m := newManager(t, definitions)
	m.start()
	return m
}

// startPlainManager is for a test of sheer numbers, which the race detector would slow to minutes.
func startPlainManager(t testing.TB, definitions string) manager {
	m := newManagerOf(t, plainBin(), definitions)
	m.start()
	return m
}

// examples returns the two sites in the manual, not yet started.
func examples(t testing.TB) (branch, hq manager) {
	branchFile, hqFile, err := site.Examples("../docs")
	require.NoError(t, err)
	return newManager(t, branchFile), newManager(t, hqFile)
}

func startExamples(t testing.TB) (branch, hq manager) {
	branch, hq = examples(t)
	hq.start()
	branch.start()
	return branch, hq
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), site.Patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, check func() error) {
	t.Helper()
	require.NoError(t, site.Until(t.Context(), check))
}

func (m manager) start() {
	m.t.Helper()
	require.NoError(m.t, m.Start(m.t.Context()))
}

func (m manager) dial() *client.Conn {
	m.t.Helper()
	return dial(m.t, string(m.Dir))
}

func dial(t testing.TB, target string) *client.Conn {
	t.Helper()
	conn, err := client.Dial(patient(t), target)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

type outcome struct {
	stdout, stderr string
	status         int
}

func run(t testing.TB, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if cmd.Stderr = &stderr; cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	requireSoundLog(t, stderr.String())
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// barge runs a command that must succeed, and returns its output.
func (m manager) barge(args ...string) string {
	m.t.Helper()
	o := run(m.t, m.Command(args...))
	require.Zero(m.t, o.status, o.stderr)
	return o.stdout
}

func (o outcome) requireFailure(t testing.TB, status int, text string) {
	t.Helper()
	require.Contains(t, o.stderr, text)
	require.Equal(t, status, o.status, o.stderr)
}

func (m manager) depth(queue string) int {
	m.t.Helper()
	q, err := m.Queue(m.t.Context(), queue)
	require.NoError(m.t, err)
	return int(q.Depth)
}

func (m manager) awaitQueue(name string, done func(admin.QueueStatus) bool) {
	m.t.Helper()
	eventually(m.t, func() error {
		q, err := m.Queue(m.t.Context(), name)
		if err == nil && !done(q) {
			err = fmt.Errorf("queue %s has depth %d; kernel: %+v", name, q.Depth, q.Kernel)
		}
		return err
	})
}

func (m manager) awaitDepth(name string, depth int64) {
	m.t.Helper()
	m.awaitQueue(name, func(q admin.QueueStatus) bool { return q.Depth == depth })
}

func (m manager) running() []admin.Process {
	m.t.Helper()
	processes, err := m.AwaitRunning(m.t.Context())
	require.NoError(m.t, err)
	return processes
}

// process returns the first process in a role, once all are running.
func (m manager) process(role admin.Role) admin.Process {
	m.t.Helper()
	processes := m.running()
	return processes[slices.IndexFunc(processes, func(p admin.Process) bool { return p.Role == role })]
}

func (m manager) kill(role admin.Role) {
	m.t.Helper()
	require.NoError(m.t, m.Kill(m.t.Context(), m.process(role)))
}

// awaitChannel waits for a state, and for a last error that holds some text.
func (m manager) awaitChannel(name string, state admin.ChannelState, lastError string) {
	m.t.Helper()
	eventually(m.t, func() error {
		c, err := m.Channel(m.t.Context(), name)
		if err == nil && (c.State != state || !strings.Contains(c.LastError, lastError)) {
			err = fmt.Errorf("channel %s is %s: %s", name, c.State, c.LastError)
		}
		return err
	})
}

func (m manager) awaitLog(text string) {
	m.t.Helper()
	eventually(m.t, func() error {
		if !strings.Contains(m.Log(), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}

func text(body string) client.Message { return client.Message{Body: []byte(body)} }
