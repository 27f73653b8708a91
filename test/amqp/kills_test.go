//go:build system

package amqp

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

var kills = flag.Int("kills", 20, "how many kills the transacted consumer meets")

// A mover is the consumer, running. It connects again whenever it is cut off.
type mover struct {
	*exec.Cmd
	commits atomic.Int64
	ended   chan struct{}
}

func startMover(t *testing.T, m manager) *mover {
	v := &mover{Cmd: python(t, "testdata/proton/mover.py", m.plain, "Q", "ORDERS"), ended: make(chan struct{})}
	output, err := v.StdoutPipe()
	require.NoError(t, err)
	v.Stderr = t.Output()
	require.NoError(t, v.Start())
	go func() {
		defer close(v.ended)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			v.commits.Add(1)
		}
		_ = v.Wait()
	}()
	t.Cleanup(v.kill)
	return v
}

func (v *mover) kill() {
	_ = v.Process.Kill()
	<-v.ended
}

func (v *mover) awaitCommits(t *testing.T, target int64) {
	t.Helper()
	harness.Until(t, "the mover to commit", func() bool { return v.commits.Load() >= target })
}

// putNumbers puts on Q those from first up to end.
func putNumbers(t *testing.T, m manager, first, end int) {
	ctx := harness.Context(t)
	conn, err := client.Dial(ctx, string(m.Dir))
	require.NoError(t, err)
	pipeline := conn.Pipeline("Q")
	for n := first; n < end; n++ {
		require.NoError(t, pipeline.Send(ctx, harness.Text(strconv.Itoa(n))))
	}
	for pipeline.Unconfirmed() > 0 {
		_, err := pipeline.Confirm(ctx)
		require.NoError(t, err)
	}
	require.NoError(t, conn.Close())
}

func TestTransactedConsumerMovesEachMessageOnceThroughKills(t *testing.T) {
	t.Parallel()
	const backlog = 300 // which keeps the mover at work until the kill
	m := startManager(t)
	consumer := startMover(t, m)
	faults := []func(){
		func() { m.KillRole(admin.RoleQmgr) },
		func() {
			consumer.kill()
			consumer = startMover(t, m)
		},
		func() { killListener(t, m) },
		func() {
			m.KillOutright()
			m.MustStart()
		},
	}
	total := 0
	inMidFlow := 0
	for round := range *kills {
		commits := consumer.commits.Load()
		more := max(backlog-m.Depth("Q"), 0)
		putNumbers(t, m, total, total+more)
		total += more
		consumer.awaitCommits(t, commits+1+rand.Int64N(10))
		faults[round%len(faults)]()
		m.Running()
		if m.Depth("Q") > 0 {
			inMidFlow++
		}
	}
	m.AwaitDepth("Q", 0)
	consumer.kill()

	times := make([]int, total)
	for _, body := range m.Bodies("ORDERS") {
		n, err := strconv.Atoi(body)
		require.NoError(t, err)
		times[n]++
	}
	var wrong []string
	for n, count := range times {
		if count != 1 {
			wrong = append(wrong, fmt.Sprintf("%d was moved %d times", n, count))
		}
	}
	require.Empty(t, wrong)
	require.Zero(t, m.Depth("Q")+m.Depth(deadLetters))
	t.Logf("%d messages were moved through %d kills, of which %d left more to move", total, *kills, inMidFlow)
}

// killListener kills the one that the mover calls.
func killListener(t *testing.T, m manager) {
	processes := m.Running()
	at := slices.IndexFunc(processes, func(p admin.Process) bool { return p.Name == "PLAIN" })
	require.NoError(t, m.Kill(t.Context(), processes[at]))
}
