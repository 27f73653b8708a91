//go:build system

package system

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

// A stock is one of each thing that a manager keeps, and what the release said of them.
type stock struct {
	address  string // of a listener
	dump     string
	messages map[string][]fields // by queue
}

// fields are those of a message in JSON.
type fields map[string]json.RawMessage

const expiryField = "expiry_seconds"

func browseAll(m manager, queue string) (all []fields) {
	m.t.Helper()
	for line := range strings.Lines(m.barge("browse", queue, "--all", "--json")) {
		var f fields
		require.NoError(m.t, json.Unmarshal([]byte(line), &f))
		all = append(all, f)
	}
	return all
}

func fill(m manager) stock {
	s := stock{address: site.FreeAddress(), messages: map[string][]fields{}}
	m.barge("listener", "define", "CLIENTS", "--address", s.address)
	m.barge("queue", "define", "JOBS", "--backout-threshold", "1", "--max-depth", "5000")
	m.barge("queue", "define", "FILES", "--max-length", "4MiB")
	m.barge("queue", "define", "WORK", "--type", "alias", "--target", "JOBS")
	m.barge("user", "define", "till")
	password := m.Command("user", "password", "till")
	password.Stdin = strings.NewReader("correct horse\n")
	output(m.t, password)
	m.barge("group", "define", "tills", "--members", "till")
	m.barge("grant", "tills", "WORK", "deliver")

	m.barge("put", "JOBS", "poison")
	require.Error(m.t, m.Command("get", "JOBS", "--exec", "--", "false").Run())
	m.barge("put", "JOBS", "--lines", strings.Repeat("job\n", 1000))
	m.barge("get", "JOBS", "--count", "400")
	m.barge("put", "JOBS", "urgent", "--priority", "9", "--type", "5", "--correl-id", "c", "--reply-to", "FILES",
		"--property", "floor=2", "--expiry", "12h")
	putCargo(m, "FILES", 0)

	s.dump = m.barge("dump")
	for queue, depth := range map[string]int{"JOBS": 601, "FILES": 3, "SYSTEM.DEAD.LETTER.QUEUE": 1} {
		s.messages[queue] = browseAll(m, queue)
		require.Len(m.t, s.messages[queue], depth)
	}
	require.Contains(m.t, s.messages["JOBS"][0], expiryField)
	return s
}

// requireIn allows today's manager to say more than the release did, but nothing else.
func (s stock) requireIn(m manager) {
	t := m.t
	require.Subset(t, strings.Split(m.barge("dump"), "\n"), strings.Split(s.dump, "\n"))
	for queue, before := range s.messages {
		after := browseAll(m, queue)
		require.Len(t, after, len(before), queue)
		for i := range before {
			requireSameMessage(t, before[i], after[i])
		}
	}
	requireCargo(m, "FILES", 1)

	asTill := func(password string, args ...string) string {
		cmd := exec.Command("barge", append([]string{"--server", "barge://till@" + s.address}, args...)...)
		cmd.Env = append(os.Environ(), "BARGE_PASSWORD="+password)
		said, _ := cmd.CombinedOutput()
		return string(said)
	}
	require.Contains(t, asTill("wrong", "put", "WORK", "refused"), "password")
	require.Contains(t, asTill("correct horse", "get", "WORK"), "no fetch privilege")
	require.Empty(t, asTill("correct horse", "put", "WORK", "granted"))
	m.awaitDepth("JOBS", 602)
}

func requireSameMessage(t testing.TB, before, after fields) {
	for name, value := range before {
		if name != expiryField {
			require.Equal(t, string(value), string(after[name]), name)
			continue
		}
		var was, is float64
		require.NoError(t, json.Unmarshal(value, &was))
		require.NoError(t, json.Unmarshal(after[name], &is))
		require.LessOrEqual(t, is, was)
		require.InDelta(t, was, is, site.Patience.Seconds())
	}
}

// eachEnding runs a test with a manager that is stopped, and with one that is killed.
func eachEnding(t *testing.T, test func(t *testing.T, end func(manager))) {
	stop := func(m manager) { m.barge("stop", "--now") }
	kill := func(m manager) { require.NoError(m.t, m.SignalAll(syscall.SIGKILL)) }
	for name, ending := range map[string]func(manager){"stopped": stop, "killed": kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(m manager) {
				processes := m.running()
				ending(m)
				_, err := m.Exit()
				require.NoError(t, err)
				require.NoError(t, site.AwaitGone(t.Context(), processes))
			})
		})
	}
}

func TestReleasedDirectoryOpensWhole(t *testing.T) {
	t.Parallel()
	eachEnding(t, func(t *testing.T, end func(manager)) {
		branch, hq := joinedPair(t, released(t), released(t))
		branch.awaitChannel("BRANCH.HQ", isRunning)
		branch.stop()
		putCargo(hq, "IN@BRANCH", 0)
		stock := fill(hq)
		end(hq)

		require.Contains(t, output(t, current().command(hq, "verify", "--json")), `"messages": 608,`)
		hq.upgrade()
		stock.requireIn(hq)
		branch.start()
		branch.barge("put", "IN@HQ", "still joined")
		require.Equal(t, "still joined", hq.barge("get", "IN", "--wait", "2m"))
		hq.awaitChannel("HQ.BRANCH", hasSentAll)
		requireCargo(branch, "IN", 1)
	})
}

func TestReleasedBackupIsRestored(t *testing.T) {
	t.Parallel()
	branch, hq := joinedPair(t, released(t), released(t))
	stock := fill(hq)
	backup := filepath.Join(t.TempDir(), "backup")
	hq.barge("backup", backup)
	hq.stop()

	restored := current().define(t, "")
	require.NoError(t, os.Remove(restored.Dir.Config()))
	restored.barge("restore", backup)
	restored.start()
	stock.requireIn(restored)
	branch.barge("put", "IN@HQ", "still joined")
	require.Equal(t, "still joined", restored.barge("get", "IN", "--wait", "2m"))
}

// Of the messages in doubt, three have arrived and three have not.
func TestReleasedMessagesInDoubtAreSettledAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	eachEnding(t, func(t *testing.T, end func(manager)) {
		for _, upgraded := range []string{"sender", "receiver"} {
			branch, hq := plainPair(t, released(t), released(t))
			sixInDoubt := func(c admin.ChannelStatus) bool { return c.InDoubt == 6 }
			link := branch.relay("BRANCH.HQ")
			link.back.allow(0)
			branch.barge("put", "IN@HQ", "--lines", "1\n2\n3")
			hq.awaitDepth("IN", 3)
			link.forth.allow(0)
			branch.barge("put", "IN@HQ", "--lines", "4\n5\n6")
			branch.awaitChannel("BRANCH.HQ", sixInDoubt)

			m := map[string]manager{"sender": branch, "receiver": hq}[upgraded]
			end(m)
			m.upgrade()
			branch.awaitChannel("BRANCH.HQ", sixInDoubt)
			branch.barge("put", "IN@HQ", "7")
			link.cut()
			link.open()
			branch.awaitChannel("BRANCH.HQ", hasSentAll)
			require.Equal(t, "1234567", hq.barge("get", "IN", "--all"), upgraded)
		}
	})
}

func TestReleasedHalfSentAttachmentArrivesAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	for _, upgraded := range []string{"sender", "receiver"} {
		branch, hq := plainPair(t, released(t), released(t))
		link := branch.relay("BRANCH.HQ")
		link.forth.allow(cargoSize / 2)
		putCargo(branch, "IN@HQ", 0)
		link.forth.awaitSpent(t)
		link.cut()
		m := map[string]manager{"sender": branch, "receiver": hq}[upgraded]
		m.stop()
		m.upgrade()
		link.open()
		branch.awaitChannel("BRANCH.HQ", hasSentAll)
		requireCargo(hq, "IN", 1)
	}
}

func TestReleasedKernelQueueGoesOnFeedingAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	name := fmt.Sprintf("name = 'UPGRADED%d'\n", os.Getpid()) // which gives the queue a key of its own
	m := released(t).start(t, name+"[[queue]]\nname = 'K'\ntype = 'kernel'\nsize = 40\n")
	var lines strings.Builder
	for n := range 30 {
		fmt.Fprintf(&lines, "%04d\n", n)
	}
	m.barge("put", "K", "--persistent", "--lines", lines.String())
	m.awaitQueue("K", func(q admin.QueueStatus) bool { return q.Kernel.Fed == 10 })
	m.stop()
	m.upgrade()
	require.Equal(t, lines.String(), m.barge("get", "K", "--count", "30", "--wait", "2m", "--lines"))
	m.awaitQueue("K", func(q admin.QueueStatus) bool { return q.Depth+q.Kernel.Fed+q.Kernel.Waiting == 0 })
}
