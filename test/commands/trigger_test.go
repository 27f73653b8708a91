package commands

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/trigger"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// triggeredQueue has Q start a program that puts its one argument on ARGS, and then moves Q's messages to DONE.
const triggeredQueue = `
[[queue]]
name = "Q"
trigger = true
process = "P"
initiation_queue = "SYSTEM.DEFAULT.INITIATION.QUEUE"
trigger_data = "'; echo $(echo ran) \" ` + "`echo too`" + `"
[[queue]]
name = "ARGS"
[[queue]]
name = "DONE"
[[process]]
name = "P"
command = '''serve() { barge put ARGS "$# $1" && barge queue move "$BARGE_QUEUE" DONE; }; serve'''
environment_data = ">/dev/null"
user_data = "$HOME"
`

func runmqtrm(m harness.Manager, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(harness.PlainBin(), "barge"), args...)
	cmd.Args[0] = "runmqtrm"
	cmd.Env = append(os.Environ(), "BARGE_DIR="+string(m.Dir))
	return cmd
}

func startMonitor(t *testing.T, m harness.Manager) *exec.Cmd {
	cmd := runmqtrm(m)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	return cmd
}

func TestMonitorStartsTheProgramForEachWayIn(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	receiver := strings.Replace(harness.Receiver(address, "127.0.0.1"), "[[queue]]\nname = \"Q\"\n", "", 1)
	m := harness.StartManager(t, receiver+triggeredQueue+"[[subscription]]\nname = 'S'\ntopic = 't'\nto = 'Q'\n")
	partner := harness.StartManager(t, harness.Sender(address))
	m.Barge("put", "Q", "before the monitor")
	m.AwaitAttention("no monitor has its initiation queue open")
	handMade := trigger.Message{ApplicationType: trigger.Unix, Command: "barge put DONE"}
	_, err := m.Dial().Put(harness.Context(t), config.DefaultInitiationQueue,
		client.Message{Body: handMade.Encode(), Format: trigger.Format})
	require.NoError(t, err)

	monitor := startMonitor(t, m)
	m.AwaitDepth("DONE", 1)
	got, err := m.Dial().Get(harness.Context(t), "ARGS", time.Minute)
	require.NoError(t, err)
	want := fmt.Sprintf("1 TMC    2%-48s%-48s%-64s    ", "Q", "P", "'; echo $(echo ran) \" `echo too`")
	require.Equal(t, want, string(got.Body[:len(want)]))
	require.Equal(t, fmt.Sprintf("%-128s%-48s", "$HOME", "B"), string(got.Body[len(got.Body)-176:]))

	door := site.FreeAddress()
	partner.Barge("listener", "define", "L", "--address", door, "--user", trigger.User)
	partner.Barge("grant", trigger.User, "Q@B", "deliver")
	id, err := harness.Dial(t, "barge://"+door).Put(harness.Context(t), "Q@B", harness.Text("by channel"))
	require.NoError(t, err)
	m.AwaitDepth("DONE", 2)
	require.NotContains(t, m.Barge("browse", "DONE", "--id", id.String(), "--json"), trigger.User,
		"a partner's message cannot pass for this manager's")
	m.Barge("publish", "t", "by subscription")
	m.AwaitDepth("DONE", 3)
	m.KillRole(admin.RoleQmgr)
	m.Barge("put", "Q", "after a crash")
	m.AwaitDepth("DONE", 4)
	require.Equal(t, []string{"before the monitor", "by channel", "by subscription", "after a crash"}, m.Bodies("DONE"))
	require.Contains(t, m.Bodies(config.DefaultInitiationQueue), string(handMade.Encode()), "it is left alone")

	harness.Run(t, runmqtrm(m, "-q", "NONE")).RequireFailure(t, 20, "NONE")
	harness.Run(t, runmqtrm(m, "-x")).RequireFailure(t, 20, "usage: runmqtrm")
	m.Barge("stop")
	require.EqualError(t, monitor.Wait(), "exit status 10")
}

func TestMonitorGoesOnThroughAFailover(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, triggeredQueue)
	leader, follower, _ := g.Roles()
	startMonitor(t, follower)
	follower.Barge("put", "Q", "at first")
	follower.AwaitDepth("DONE", 1)
	leader.Destroy()
	g.Leader(2)
	follower.Barge("put", "Q", "after a crash")
	follower.AwaitDepth("DONE", 2)

	leader.MustStart()
	g.Leader(3)
	follower.Barge("stop")
	follower.MustStart()
	g.Leader(3)
	follower.Barge("put", "Q", "after a stop of its own machine")
	follower.AwaitDepth("DONE", 3)
}
