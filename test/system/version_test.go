//go:build system

package system

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

// This file is the harness for tests of mixed versions. A case looks like this:
//
//	eachMix(t, func(t *testing.T, near, far version) {
//		branch, hq := plainPair(t, near, far)
//		branch.barge("put", "IN@HQ", "hello")
//		hq.awaitDepth("IN", 1)
//	})
//
// For a single manager, use released(t).start or current().start.

// releasedCommit is the first release.
const releasedCommit = "d273f87305a72d15091cbd68f271ea3e72aebe5a"

// A version is one build of Barge.
type version struct {
	name   string
	bin    string // the five programs
	source string
}

func current() version { return version{"current", bin, checkout} }

func released(t testing.TB) version {
	t.Helper()
	v, err := buildReleased()
	require.NoError(t, err)
	return v
}

var buildReleased = sync.OnceValues(func() (version, error) {
	top := filepath.Join(bin, "released")
	v := version{"released", filepath.Join(top, "bin"), filepath.Join(top, "source")}
	// The checkout may belong to whoever called sudo.
	archive := exec.Command("git", "-c", "safe.directory=*", "archive", releasedCommit)
	var complaint bytes.Buffer
	archive.Dir = checkout
	archive.Stderr = &complaint
	tree, err := archive.Output()
	if err != nil {
		return v, fmt.Errorf("this test builds the release from git history, which lacks commit %s: "+
			"use a full clone, or run `git fetch --unshallow`: %w\n%s", releasedCommit, err, &complaint)
	}
	if err := os.MkdirAll(v.source, 0o755); err != nil {
		return v, err
	}
	unpack := exec.Command("tar", "-x")
	unpack.Stdin = bytes.NewReader(tree)
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", v.bin+"/", "./cmd/...")
	for _, step := range []*exec.Cmd{unpack, build} {
		step.Dir = v.source
		if output, err := step.CombinedOutput(); err != nil {
			return v, fmt.Errorf("%s: %w\n%s", step, err, output)
		}
	}
	return v, nil
})

// eachMix runs a test twice, so that each version has each part.
func eachMix(t *testing.T, test func(t *testing.T, near, far version)) {
	for _, mix := range [][2]version{{released(t), current()}, {current(), released(t)}} {
		t.Run(mix[0].name+" to "+mix[1].name, func(t *testing.T) {
			t.Parallel()
			test(t, mix[0], mix[1])
		})
	}
}

// program builds a Go file against this version's packages.
func (v version) program(t testing.TB, file string) string {
	t.Helper()
	file, err := filepath.Abs(file)
	require.NoError(t, err)
	program := filepath.Join(t.TempDir(), "program")
	build := exec.Command("go", "build", "-trimpath", "-o", program, file)
	build.Dir = v.source
	output(t, build)
	return program
}

// A manager is a site whose failures fail the test.
type manager struct {
	*site.Site
	t testing.TB
}

// define makes a manager of this version, and does not start it.
func (v version) define(t testing.TB, definitions string) manager {
	t.Helper()
	return manager{newSite(t, v.bin, filepath.Join(t.TempDir(), "qm"), definitions), t}
}

func (v version) start(t testing.TB, definitions string) manager {
	t.Helper()
	m := v.define(t, definitions)
	m.start()
	return m
}

// command returns this version's barge command, for a manager of any version.
func (v version) command(m manager, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(v.bin, "barge"), append([]string{"-d", string(m.Dir)}, args...)...)
}

func (m manager) start() {
	m.t.Helper()
	require.NoError(m.t, m.Start(m.t.Context()))
}

func (m manager) stop() {
	m.t.Helper()
	require.NoError(m.t, m.Stop())
}

// upgrade starts today's programs on a stopped manager's directory.
func (m manager) upgrade() {
	m.t.Helper()
	m.Use(bin)
	m.start()
}

// barge runs a command of the manager's own version, which must succeed.
func (m manager) barge(args ...string) string {
	m.t.Helper()
	return output(m.t, m.Command(args...))
}

func (m manager) running() []admin.Process {
	m.t.Helper()
	processes, err := m.AwaitRunning(m.t.Context())
	require.NoError(m.t, err)
	return processes
}

// kill ends one process, and waits for the manager to be whole again.
func (m manager) kill(p admin.Process) {
	m.t.Helper()
	processes := m.running()
	require.NoError(m.t, m.Kill(m.t.Context(), p))
	if p.Role == admin.RoleSupervisor {
		require.NoError(m.t, site.AwaitGone(m.t.Context(), processes))
		m.start()
	}
	m.running()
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

func (m manager) awaitChannel(name string, done func(admin.ChannelStatus) bool) {
	m.t.Helper()
	eventually(m.t, func() error {
		c, err := m.Channel(m.t.Context(), name)
		if err == nil && !done(c) {
			err = fmt.Errorf("channel %s is %s, with %d to send and %d in doubt: %s",
				name, c.State, c.Backlog, c.InDoubt, c.LastError)
		}
		return err
	})
}

func isRunning(c admin.ChannelStatus) bool { return c.State == admin.Running }

func isPaused(c admin.ChannelStatus) bool { return c.State == admin.Paused }

func hasSentAll(c admin.ChannelStatus) bool { return isRunning(c) && c.Backlog == 0 }

// A pairing starts the managers BRANCH and HQ. Each has a queue IN, to which the other may
// deliver over the channels BRANCH.HQ and HQ.BRANCH. BRANCH dials both.
type pairing func(t testing.TB, near, far version) (branch, hq manager)

const queueIn = "[[queue]]\nname = 'IN'\nmax_length = '4MiB'\n"

func plainPair(t testing.TB, near, far version) (branch, hq manager) {
	t.Helper()
	const grant = "[[grant]]\nwho = 'partner'\nqueue = 'IN'\nprivileges = ['deliver']\n"
	address := site.FreeAddress()
	hq = far.start(t, "name = 'HQ'\n"+queueIn+grant)
	hq.barge("listener", "define", "MAIN", "--address", address)
	hq.barge("channel", "define", "BRANCH.HQ", "--type", "receiver", "--allow", "127.0.0.1", "--user", "partner")
	hq.barge("channel", "define", "HQ.BRANCH", "--type", "sender", "--allow", "127.0.0.1", "--partner", "BRANCH")
	branch = near.start(t, "name = 'BRANCH'\n"+queueIn+grant)
	branch.barge("channel", "define", "BRANCH.HQ", "--type", "sender", "--partner", "HQ", "--address", address)
	branch.barge("channel", "define", "HQ.BRANCH", "--type", "receiver", "--partner", "HQ", "--address", address,
		"--user", "partner")
	return branch, hq
}

// joinedPair uses an invitation, and so mutual TLS.
func joinedPair(t testing.TB, near, far version) (branch, hq manager) {
	t.Helper()
	hq = far.start(t, "name = 'HQ'\n"+queueIn)
	branch = near.start(t, "name = 'BRANCH'\n"+queueIn)
	join := branch.Command("join", "--queues", "IN")
	token := hq.barge("invite", "BRANCH", "--address", site.FreeAddress(), "--queues", "IN")
	join.Stdin = bytes.NewBufferString(token)
	output(t, join)
	return branch, hq
}

// cargoSize is several chunks, and too long for a body to travel in one piece.
const cargoSize = 600_000

// noise returns bytes that do not compress, and that differ for each name.
func noise(name string) []byte {
	var seed [32]byte
	copy(seed[:], name)
	data := make([]byte, cargoSize)
	_, _ = rand.NewChaCha8(seed).Read(data) // which cannot fail
	return data
}

// noiseFile writes that to a file with the name.
func noiseFile(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, noise(name), 0o600))
	return path
}

func requireNoiseFile(t testing.TB, dir, name string) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	require.True(t, bytes.Equal(noise(name), content), "%s is not as it was put", name)
}
