//go:build system

package mqi

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// A running program has its standard input, and the lines of its output.
type running struct {
	*exec.Cmd
	input  io.WriteCloser
	lines  *bufio.Scanner
	errors *strings.Builder
}

func start(t *testing.T, cmd *exec.Cmd) running {
	r := running{Cmd: cmd, errors: new(strings.Builder)}
	cmd.Stderr = r.errors
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	lines, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	r.input = input
	r.lines = bufio.NewScanner(lines)
	t.Cleanup(func() { _ = cmd.Wait() }) // its context has killed it
	return r
}

func (r running) line(t *testing.T) string {
	if !r.lines.Scan() {
		require.Fail(t, "the program has ended", "%v: %s", r.Wait(), r.errors)
	}
	return r.lines.Text()
}

func (r running) finish(t *testing.T) {
	require.NoError(t, r.input.Close())
	for r.lines.Scan() {
		continue
	}
	err := r.Wait()
	require.NoError(t, err, r.errors)
}

func compileCOBOL(t *testing.T, mqi harness.MQI) string {
	harness.NeedProgram(t, "cobc")
	program := filepath.Join(t.TempDir(), "requester")
	output(t, exec.Command("cobc", "-x", "-fstatic-call", "-fbinary-byteorder=native", "-I", mqi.Inc, "-o", program,
		harness.MQISource+"/test/requester.cob", "-L", mqi.Lib, "-lmqmcb", "-Q", "-Wl,-rpath,"+mqi.Lib))
	return program
}

// siteFor defines a manager with a queue, and channels to and from a partner.
func siteFor(name, address, queue, partner, partnerAddress string) string {
	return fmt.Sprintf(`name = %[1]q
queue = [{name = %[3]q}]
listener = [{name = "MAIN", address = %[2]q}]
grant = [{who = "partner", queue = %[3]q, privileges = ["deliver"]}]
channel = [
	{name = "TO.%[4]s", type = "sender", partner = %[4]q, address = %[5]q},
	{name = "TO.%[1]s", type = "receiver", user = "partner", allow = ["127.0.0.1"]},
]
`, name, address, queue, partner, partnerAddress)
}

func TestCOBOLAndForkingServerRequestAndReplyThroughKills(t *testing.T) {
	t.Parallel()
	const each, kills = 50, 24
	mqi := harness.BuildMQI(t, plain)
	atShop, atHQ := site.FreeAddress(), site.FreeAddress()
	shop := harness.StartManager(t, siteFor("SHOP", atShop, "REPLIES", "HQ", atHQ))
	hq := harness.StartManager(t, siteFor("HQ", atHQ, "REQUESTS", "SHOP", atShop))
	server := start(t, command(t, mqi.Compile(t, "server"), append(at(hq), "BARGE_EXPLAIN=")))
	var worker atomic.Pointer[os.Process] // held by descriptor, so a kill never reaches a stranger
	go func() {
		for server.lines.Scan() {
			var pid int
			_, _ = fmt.Sscan(server.lines.Text(), &pid)
			p, _ := os.FindProcess(pid)
			worker.Store(p)
		}
	}()
	requester := start(t, command(t, compileCOBOL(t, mqi), at(shop)))
	faults := []func(){
		func() { shop.KillRole(admin.RoleQmgr) },
		func() { hq.KillRole(admin.RoleQmgr) },
		func() { _ = worker.Load().Kill() }, // which may have ended with its connection
		func() { shop.KillRole(admin.RoleChanmgr) },
		func() {
			hq.KillOutright()
			hq.MustStart()
		},
		func() {
			shop.KillOutright()
			shop.MustStart()
		},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range kills {
		for i := range each {
			_, err := fmt.Fprintf(requester.input, "%06d\n", round*each+i)
			require.NoError(t, err)
		}
		killAt := 1 + random.IntN(each/5)
		for i := range each {
			require.Equal(t, fmt.Sprintf("RE %06d", round*each+i), requester.line(t))
			if i == killAt {
				faults[round%len(faults)]()
			}
		}
	}
	_, err := fmt.Fprintln(requester.input, "END")
	require.NoError(t, err)
	requester.finish(t)
	// A second copy of a request or of a reply would end on REPLIES.
	shop.AwaitDepth("HQ", 0)
	hq.AwaitDepth("REQUESTS", 0)
	hq.AwaitDepth("SHOP", 0)
	require.Zero(t, shop.Depth("REPLIES")+shop.Depth("SYSTEM.DEAD.LETTER.QUEUE")+hq.Depth("SYSTEM.DEAD.LETTER.QUEUE"))
	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	require.NoError(t, server.Wait())
}

func TestReconnectionAcrossFailovers(t *testing.T) {
	t.Parallel()
	relay := harness.BuildMQI(t, memoryChecked).Compile(t, "relay")
	listener := site.FreeAddress()
	g := harness.StartGroup(t, 3, harness.OneQueue+temporaryModel+fmt.Sprintf(`[[listener]]
name = "MAIN"
address = %q
[[grant]]
who = "ANONYMOUS"
queue = "*"
privileges = ["all"]
`, listener))
	addresses := harness.ConnectionName(strings.Split(strings.TrimPrefix(g.URL(listener), "barge://"), ",")...)
	program := start(t, command(t, relay, []string{"MQSERVER=APP/TCP/" + addresses}))
	reconnections := 0
	// awaitProgress waits for numbers that have passed since some reconnections.
	awaitProgress := func(since int) {
		for passed := 0; passed < 20; {
			_, err := fmt.Sscan(program.line(t), new(int), &reconnections)
			require.NoError(t, err)
			if reconnections >= since {
				passed++
			}
		}
	}
	for round := range 6 {
		awaitProgress(0)
		leader, _, _ := g.Roles()
		before := reconnections
		if round%3 == 2 {
			require.NoError(t, leader.SignalAll(syscall.SIGSTOP))
			awaitProgress(before + 1)
		}
		leader.Destroy()
		awaitProgress(before + 1)
		leader.MustStart()
	}
	program.finish(t)
	leader, _, _ := g.Roles()
	require.Zero(t, leader.Depth("Q"))
}

// A manager's directory is missing while its disk is not mounted.
func TestReconnectionWaitsForAMissingDirectory(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "[[queue]]\nname = 'Q'\n")
	way := filepath.Join(t.TempDir(), "way")
	require.NoError(t, os.Symlink(string(m.Dir), way))
	path := harness.BuildMQI(t, plain).Compile(t, "torture")
	// The library's explanations come among the answers.
	program := start(t, command(t, "sh", []string{"BARGE_DIR=" + way}, "-c", `exec "$0" 2>&1`, path))
	_, err := fmt.Fprintln(program.input, "input Q")
	require.NoError(t, err)
	require.Equal(t, "0 ", program.line(t))

	require.NoError(t, os.Remove(way))
	m.KillRole(admin.RoleQmgr)
	_, err = fmt.Fprintln(program.input, "get 0")
	require.NoError(t, err)
	line := program.line(t)
	for !strings.Contains(line, "cannot open "+way) {
		line = program.line(t)
	}
	require.NoError(t, os.Symlink(string(m.Dir), way))
	for strings.HasPrefix(line, "barge: ") {
		line = program.line(t)
	}
	require.Equal(t, "2033 ", line, "the get did not reach the empty queue")
	program.finish(t)
}
