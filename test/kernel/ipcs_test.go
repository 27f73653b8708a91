package kernel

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
	"github.com/bargemq/barge/test/harness"
)

// kinds returns what `barge ipcs` makes of each queue.
func kinds(t *testing.T) (all []string) {
	var queues []struct{ Kind, Manager, Queue string }
	require.NoError(t, json.Unmarshal([]byte(harness.Barge(t, "ipcs", "--json").Stdout), &queues))
	for _, q := range queues {
		all = append(all, strings.TrimSpace(fmt.Sprint(q.Kind, " ", q.Manager, " ", q.Queue)))
	}
	return all
}

func TestIpcsAgreesWithTheSystemsOwn(t *testing.T) {
	harness.NeedProgram(t, "ipcs")
	if !harness.InOwnNamespace(t) {
		return
	}
	m := harness.StartManager(t, harness.WithKernelQueue("mode = '0664'"))
	k := m.KernelProgram("K")
	k.SendEach(1, "one", "three")
	k.Expect(0, "one")
	require.NoError(t, m.Stop())
	harness.MakeQueue(t, sysv.Private).SendEach(1, "x")

	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, flag := range []string{"-q", "-t", "-p", "-l", "-u", "-c", "-b"} {
		ours := harness.Barge(t, "ipcs", "-q", flag).Stdout
		compared := 0
		for line := range strings.Lines(harness.Run(t, exec.Command("ipcs", "-q", flag)).Stdout) {
			if words(line) != "" && line[0] != '-' {
				require.Contains(t, words(ours), words(line), flag)
				compared++
			}
		}
		require.Equal(t, 3, compared)
	}
	ipcs := func(flags string) string { return harness.Barge(t, "ipcs", flags).Stdout }
	require.Equal(t, ipcs("-q"), ipcs("-ab"))
	require.Equal(t, ipcs("-c")+"\n"+ipcs("-p")+"\n"+ipcs("-t")+"\n"+ipcs("-u"), ipcs("-qutpc"))
	harness.Barge(t, "ipcs", "-lu", "--json").RequireFailure(t, 2, "--json prints one thing")
	require.Regexp(t, `K@QM1\n.*\(foreign\)\n$`, harness.Barge(t, "ipcs").Stdout)
	require.Regexp(t, `(?s)mode +0664\nbytes +5\nsize +16384\n.*queue +K\n`,
		harness.Barge(t, "ipcs", "-i", fmt.Sprint(k.Queue)).Stdout)
	require.Contains(t, harness.Run(t, exec.Command("sh", "-c", "barge ipcs --watch | head -4")).Stdout,
		"(foreign)\nkey ")
}

func TestIpcrm(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	live := harness.StartManager(t, "name = 'LIVE'\n"+harness.WithKernelQueue(""))
	down := harness.StartManager(t, "name = 'DOWN'\n"+harness.WithKernelQueue(""))
	gone := harness.StartManager(t,
		"name = 'GONE'\n"+harness.WithKernelQueue("[[queue]]\nname = 'HELD'"+harness.KernelKeys()))
	foreign := harness.MakeQueue(t, harness.FreeKey())
	gone.Barge("put", "HELD", "precious")
	down.KillOutright()
	require.NoError(t, errors.Join(gone.Stop(), os.RemoveAll(gone.Dir.Data())))
	before := []string{
		"control LIVE", "queue LIVE K", "orphan DOWN", "queue DOWN K", "orphan GONE HELD", "orphan GONE K", "foreign",
	}
	require.ElementsMatch(t, before, kinds(t))

	harness.Barge(t, "ipcrm").RequireFailure(t, 2, "say which")
	harness.Barge(t, "ipcrm", "K").RequireFailure(t, 2, "add @MANAGER")
	harness.Barge(t, "ipcrm", "NONE", "--orphans").RequireFailure(t, 1, "no System V queue named NONE")
	harness.Barge(t, "ipcrm", "K@LIVE").RequireFailure(t, 1, "manager LIVE is using it")
	require.Equal(t, 2, strings.Count(harness.Barge(t, "ipcrm", "--orphans", "--dry-run").Stderr, "would remove"))
	require.ElementsMatch(t, before, kinds(t))

	harness.Barge(t, "ipcrm", "--orphans").RequireFailure(t, 1, "it holds 1 message")
	require.Zero(t, harness.Barge(t, "ipcrm", "HELD", "--force").Status)
	require.Zero(t, harness.Run(t, down.Command("ipcrm", "K")).Status)
	require.ElementsMatch(t, []string{"control LIVE", "queue LIVE K", "foreign"}, kinds(t))

	// A server that waits for its first message has left no mark on its queue.
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		_, err := foreign.Receive(ctx, make(sysv.Message, 64), sysv.Selector{})
		stopped <- err
	}()
	key := foreign.Info().Key.String()
	harness.Eventually(t, func() error {
		o := harness.Barge(t, "ipcrm", "-Q", key, "--dry-run")
		if !strings.Contains(o.Stderr, "is waiting on it") {
			return errors.New(o.Stderr)
		}
		return nil
	})
	stop()
	require.ErrorIs(t, <-stopped, context.Canceled)
	require.Zero(t, harness.Barge(t, "ipcrm", "-q", fmt.Sprint(foreign.Queue)).Status)

	require.Zero(t, harness.Barge(t, "ipcrm", "K", "--force").Status)
	live.AwaitLog("the kernel queue was removed")
	live.KernelStatus("K")
	require.ElementsMatch(t, []string{"control LIVE", "queue LIVE K"}, kinds(t))
}
