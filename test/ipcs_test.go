package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/sysv"
)

func barge(t *testing.T, args ...string) outcome { return run(t, exec.Command("barge", args...)) }

// kinds returns what `barge ipcs` makes of each queue.
func kinds(t *testing.T) (all []string) {
	var queues []struct{ Kind, Manager, Queue string }
	require.NoError(t, json.Unmarshal([]byte(barge(t, "ipcs", "--json").stdout), &queues))
	for _, q := range queues {
		all = append(all, strings.TrimSpace(fmt.Sprint(q.Kind, " ", q.Manager, " ", q.Queue)))
	}
	return all
}

func TestIpcsAgreesWithTheSystemsOwn(t *testing.T) {
	if needProgram(t, "ipcs"); !inOwnNamespace(t) {
		return
	}
	m := startManager(t, withKernelQueue("mode = '0664'"))
	k := m.program("K")
	k.send(1, "one", "three")
	k.expect(0, "one")
	require.NoError(t, m.Stop())
	makeQueue(t, sysv.Private).send(1, "x")

	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, flag := range []string{"-q", "-t", "-p", "-l", "-u"} {
		ours := barge(t, "ipcs", "-q", flag).stdout
		compared := 0
		for line := range strings.Lines(run(t, exec.Command("ipcs", "-q", flag)).stdout) {
			if words(line) != "" && line[0] != '-' {
				require.Contains(t, words(ours), words(line), flag)
				compared++
			}
		}
		require.Equal(t, 3, compared)
	}
	require.Regexp(t, `K@QM1\n.*\(foreign\)\n$`, barge(t, "ipcs").stdout)
	require.Regexp(t, `(?s)mode +0664\nbytes +5\nsize +16384\n.*queue +K\n`, barge(t, "ipcs", "-i", fmt.Sprint(k.Queue)).stdout)
	require.Contains(t, run(t, exec.Command("sh", "-c", "barge ipcs --watch | head -4")).stdout, "(foreign)\nkey ")
}

func TestIpcrm(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	live := startManager(t, "name = 'LIVE'\n"+withKernelQueue(""))
	down := startManager(t, "name = 'DOWN'\n"+withKernelQueue(""))
	gone := startManager(t, "name = 'GONE'\n"+withKernelQueue("[[queue]]\nname = 'HELD'"+kernelKeys()))
	foreign := makeQueue(t, freeKey())
	gone.barge("put", "HELD", "precious")
	down.killOutright()
	require.NoError(t, errors.Join(gone.Stop(), os.RemoveAll(gone.Dir.Data())))
	before := []string{"control LIVE", "queue LIVE K", "orphan DOWN", "queue DOWN K", "orphan GONE HELD", "orphan GONE K", "foreign"}
	require.ElementsMatch(t, before, kinds(t))

	barge(t, "ipcrm").requireFailure(t, 2, "say which")
	barge(t, "ipcrm", "K").requireFailure(t, 2, "add @MANAGER")
	barge(t, "ipcrm", "NONE", "--orphans").requireFailure(t, 1, "no System V queue named NONE")
	barge(t, "ipcrm", "K@LIVE").requireFailure(t, 1, "manager LIVE is using it")
	require.Equal(t, 2, strings.Count(barge(t, "ipcrm", "--orphans", "--dry-run").stderr, "would remove"))
	require.ElementsMatch(t, before, kinds(t))

	barge(t, "ipcrm", "--orphans").requireFailure(t, 1, "it holds 1 message")
	require.Zero(t, barge(t, "ipcrm", "HELD", "--force").status)
	require.Zero(t, run(t, down.Command("ipcrm", "K")).status)
	require.ElementsMatch(t, []string{"control LIVE", "queue LIVE K", "foreign"}, kinds(t))

	// A server that waits for its first message has left no mark on its queue.
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		_, err := foreign.Receive(ctx, make(sysv.Message, 64), sysv.Selector{})
		stopped <- err
	}()
	key := foreign.info().Key.String()
	eventually(t, func() error {
		if o := barge(t, "ipcrm", "-Q", key, "--dry-run"); !strings.Contains(o.stderr, "is waiting on it") {
			return errors.New(o.stderr)
		}
		return nil
	})
	stop()
	require.ErrorIs(t, <-stopped, context.Canceled)
	require.Zero(t, barge(t, "ipcrm", "-q", fmt.Sprint(foreign.Queue)).status)

	require.Zero(t, barge(t, "ipcrm", "K", "--force").status)
	live.awaitLog("the kernel queue was removed")
	live.kernel("K")
	require.ElementsMatch(t, []string{"control LIVE", "queue LIVE K"}, kinds(t))
}
