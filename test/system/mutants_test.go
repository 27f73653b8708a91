//go:build system

package system

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A mutant is a fault in the source. It is compiled through an overlay, so no program that we ship can hold one.
type mutant struct{ name, file, sound, faulty string }

var mutants = []mutant{
	{"no sync", "qmgr/internal/store/segments.go", "return w.file.Sync()", "return nil"},
	{"only one of two segments synced", "qmgr/internal/store/fs.go", "err := a.Sync()", "err := error(nil)"},
	{"no directory sync", "qmgr/internal/store/segments.go", "return fs.SyncDir()", "return nil"},
	{"no rewrite after a failed sync", "qmgr/internal/store/recover.go", "max(last.synced, a.start)", "s.pos"},
	{"put confirmed early", "qmgr/engine/put.go", "Send(&s.stored, after)", "Send(&s.stored, 0)"},
	{"bundle confirmed early", "qmgr/engine/bundle.go", "Send(&g.stored, after)", "Send(&g.stored, 0)"},
	{"commit confirmed early", "qmgr/engine/session.go", "wire.Outcome(request, err), s.written)", "wire.Outcome(request, err), 0)"},
	{"batch confirmed early", "qmgr/internal/transfer/inbound.go", "Final: in.final}, s.written)",
		"Final: in.final}, 0)"},
	{"batch sent before its positions are synced", "qmgr/internal/transfer/outbound.go",
		"max(s.written, out.queue.FilledBy())", "out.queue.FilledBy()"},
	{"no duplicate detection on a channel", "qmgr/internal/transfer/reconcile.go",
		"t.confirm(seq, receiver.Last, partner)", ""},
	{"no duplicate detection for a client", "qmgr/engine/producer.go", "answer.History = p.History", ""},
	{"no headroom on a full site", "qmgr/internal/queues/room.go", "KeepHeadroom(sends && receives)",
		"KeepHeadroom(false && sends && receives)"},
	{"no headroom for a ring", "qmgr/internal/queues/room.go", "return n.Queue.Sender != nil && slices.Contains(",
		"return false && slices.Contains("},
	{"no room kept for a file that is coming", "qmgr/internal/queues/reservation.go",
		"Share{1, n.Bytes()}, Disk: n.disk()}", "Share{1, n.Bytes()}}"},
	{"the first in line stays first", "qmgr/internal/queues/line.go", "w.Ticket = 0\n\tw.wants = 0", "w.wants = 0"},
	{"no fragments kept for the next link", "qmgr/internal/transfer/fragment.go", "if t.kept+size > maxKept {",
		"if t.kept+size > 0 {"},
	{"no word of a stall", "qmgr/internal/transfer/holdup.go", "if q.Backlog() > 0 && t.queues.Now()",
		"if q.Depth() < 0 && t.queues.Now()"},
}

// workflowMutants are of what only the simulation's workflows use.
var workflowMutants = []mutant{
	{"no key is found", "qmgr/engine/key.go", "return first, used && ", "return first, false && used && "},
	{"duplicate confirmed early", "qmgr/engine/put.go", "Send(&s.stored, s.written)", "Send(&s.stored, 0)"},
	{"no keys in a checkpoint", "qmgr/internal/state/key.go", "ops = append(ops, &opKeys{records})", "_ = records"},
	{"delay dropped for a released partner", "qmgr/internal/transfer/older.go", " && m.Due <= now.UnixMicro():", ":"},
	{"types dropped for a released partner", "qmgr/internal/transfer/older.go", "m.Indispensable()", `""`},
	{"delay by the sender's clock", "qmgr/internal/transfer/delivery.go",
		"in.seq.spans.convert(m.Due, in.skew, now.UnixMicro())", "m.Due"},
	{"no wait before a retry", "qmgr/internal/queues/delay.go", "if wait == 0 {", "if wait >= 0 {"},
	// A power cut seldom parts two commits of one write. So these sync between them, as qmgr might at any time.
	{"copy outside its commit", "qmgr/internal/queues/follower.go", "\t\tset.Publish(follower)",
		"\t\t_ = set.log.Sync(set.Commit())\n\t\tset.Publish(follower)"},
	{"report outside its commit", "qmgr/internal/queues/report.go",
		"StageDeliveryReport(p); ok {\n\t\tset.Publish(report)",
		"StageDeliveryReport(p); ok {\n\t\tset.Publish(report)\n\t\t_ = set.log.Sync(set.Commit())"},
}

// broadcastMutants are of fan-out and topics.
var broadcastMutants = []mutant{
	{"fan-out in several commits", "qmgr/internal/queues/follower.go", "\t\tset.Publish(follower)",
		"\t\tset.Publish(follower)\n\t\t_ = set.log.Sync(set.Commit())"},
	{"shared body released with its first holder", "qmgr/internal/queues/spread.go", "set.share(stored.Pos)", ""},
	{"published again where it has been", "qmgr/internal/topics/publish.go", "p.Via = append(p.Via, here)", ""},
}

// groupMutants are of replication.
var groupMutants = []mutant{
	{"confirm before the majority", "qmgr/internal/replica/lead.go", "return n.applied >= last",
		"_, synced := n.store.Span()\nreturn synced >= last"},
	{"vote before its sync", "qmgr/internal/replica/node.go", "\tn.ballot = ballot\n",
		"\tballot, n.ballot = n.ballot, ballot\n"},
	{"stale leader answers a client", "qmgr/engine/fence.go", "case *wire.Recall, ", "case "},
	{"stale leader calls a queue empty", "qmgr/engine/fence.go", "return f.NoWait", "return false && f.NoWait"},
}

// overlay returns the flag that has the go command build m.
func (m mutant) overlay(t *testing.T) string {
	path, err := filepath.Abs(filepath.Join(checkout, m.file))
	require.NoError(t, err)
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), m.sound), "%s no longer has %q in one place", m.file, m.sound)
	faulty, overlay := filepath.Join(t.TempDir(), "faulty.go"), filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(faulty, []byte(strings.Replace(string(source), m.sound, m.faulty, 1)), 0o600))
	text, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: faulty}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, text, 0o600))
	return "-overlay=" + overlay
}

func TestSimulationCatchesEachMutant(t *testing.T) {
	t.Parallel()
	requireCaught(t, mutants, "test/sim", "-run", "TestSimulation")
}

func TestWorkflowsCatchEachMutant(t *testing.T) {
	t.Parallel()
	requireCaught(t, workflowMutants, "test/sim", "-run", "TestWorkflows", "-workflows", "300")
}

func TestBroadcastsCatchEachMutant(t *testing.T) {
	t.Parallel()
	requireCaught(t, broadcastMutants, "test/sim", "-run", "TestBroadcasts", "-broadcasts", "300")
}

func TestGroupsCatchEachMutant(t *testing.T) {
	t.Parallel()
	requireCaught(t, groupMutants, "qmgr/internal/replica/sim", "-run", "TestGroups", "-runs", "3000")
}

func requireCaught(t *testing.T, mutants []mutant, simulation string, flags ...string) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			args := append([]string{"test", "-vet=off", m.overlay(t), checkout + "/" + simulation}, flags...)
			report, err := exec.Command("go", args...).CombinedOutput()
			require.Error(t, err, "it went unnoticed")
			_, broken, found := strings.Cut(string(report), "a promise is broken: ")
			require.True(t, found, "%s", report)
			t.Log(strings.Join(strings.SplitN(broken, "\n", 3)[:2], ""))
		})
	}
}
