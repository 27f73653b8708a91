package protocols

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/ipc/messagejson"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// requireFate waits until nobody holds Q's one message, and checks whether it has been dead-lettered.
func requireFate(m harness.Manager, dead bool) {
	m.T.Helper()
	m.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.Held == 0 })
	want := []int{1, 0}
	if dead {
		want = []int{0, 1}
	}
	require.Equal(m.T, want, []int{m.Depth("Q"), m.Depth(config.DeadLetterQueue)})
	m.Barge("queue", "clear", "Q")
	m.Barge("queue", "clear", config.DeadLetterQueue)
}

func TestSTOMPConsumersThatTakeOneLeaveTheRestUnharmed(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	for threshold, prefetch := range map[string]string{"3": "256", "1": "1"} {
		m.Barge("queue", "alter", "Q", "--backout-threshold", threshold)
		m.PutEach("0", "1", "2", "3", "4", "5", "6", "7")
		for n := range 8 {
			c := harness.ConnectSTOMP(t, address)
			c.Subscribe("Q", "client-individual", "prefetch-count:"+prefetch)
			job := c.Message(fmt.Sprint(n))
			require.Equal(t, fmt.Sprint(n > 0), job.Headers["redelivered"])
			require.Equal(t, fmt.Sprint(min(n, 1)), job.Headers["barge-backouts"])
			c.Send(job.Settled("ACK"))
			if n < 7 {
				c.Message(fmt.Sprint(n + 1))
			}
			c.Send(disconnect)
			_, err := io.Copy(io.Discard, c.In)
			require.NoError(t, errors.Join(err, c.Close()))
		}
		require.Zero(t, m.Depth("Q")+m.Depth(config.DeadLetterQueue))
	}
}

// A leaving is a way for a consumer to give up a message on its last chance.
type leaving[C any] struct {
	name  string
	fails bool
	leave func(C)
}

func TestSTOMPDeadLettersOnlyWhatAClientHasFailed(t *testing.T) {
	t.Parallel()
	d := startProtocolManager(t, harness.Bin())
	d.Barge("queue", "alter", "Q", "--backout-threshold", "1")
	type worker struct {
		harness.STOMPClient
		job harness.STOMPFrame
	}
	inTransaction := func(w worker) {
		w.Send(harness.Frame("BEGIN", "", "transaction:t"))
		w.Do(w.job.Settled("ACK", "transaction:t"))
	}
	drop := func(w worker) { require.NoError(t, w.Close()) }
	for _, way := range []leaving[worker]{
		{"NACK", true, func(w worker) { w.Do(w.job.Settled("NACK")) }},
		{"drop", true, drop},
		{"drop within a frame", true, func(w worker) {
			w.Send("SEND\n")
			drop(w)
		}},
		{"drop in a transaction", true, func(w worker) {
			inTransaction(w)
			drop(w)
		}},
		{"ABORT", true, func(w worker) {
			inTransaction(w)
			w.Do(harness.Frame("ABORT", "", "transaction:t"))
		}},
		{"UNSUBSCRIBE", false, func(w worker) { w.Do(harness.Frame("UNSUBSCRIBE", "", "id:Q")) }},
		{"DISCONNECT", false, func(w worker) { w.Do(disconnect) }},
		{"DISCONNECT in a transaction", false, func(w worker) {
			inTransaction(w)
			w.Do(disconnect)
		}},
		{"refused SEND", false, func(w worker) {
			w.Send(harness.SendTo("NONE", "x"))
			w.Refused("no queue")
		}},
		{"bad frame", false, func(w worker) {
			w.Send(harness.Frame("WHAT", ""))
			w.Refused("not a command")
		}},
		{"listener stopped", false, func(worker) { d.endListeners(syscall.SIGTERM) }},
		{"listener killed", false, func(worker) { d.endListeners(syscall.SIGKILL) }},
	} {
		t.Log(way.name)
		d.PutEach("job")
		c := harness.ConnectSTOMP(t, d.plain)
		c.Subscribe("Q", "client")
		way.leave(worker{c, c.Message("job")})
		requireFate(d.Manager, way.fails)
		_ = c.Close()
	}
}

func (d protocolManager) signalListeners(signal syscall.Signal) (listeners []admin.Process) {
	for _, p := range d.Running() {
		if p.Role == admin.RoleListener {
			require.NoError(d.T, d.Signal(p, signal))
			listeners = append(listeners, p)
		}
	}
	return listeners
}

// endListeners waits for those that take their places.
func (d protocolManager) endListeners(signal syscall.Signal) {
	require.NoError(d.T, site.AwaitGone(d.T.Context(), d.signalListeners(signal)))
	d.Running()
}

func TestARelayDeadLettersOnlyWhatItsClientHasFailed(t *testing.T) {
	t.Parallel()
	d := startProtocolManager(t, harness.Bin())
	d.Barge("queue", "alter", "Q", "--backout-threshold", "1")
	for _, way := range []leaving[*tls.Conn]{
		{"drop", true, func(c *tls.Conn) { require.NoError(t, c.NetConn().Close()) }},
		{"listener stopped", false, func(*tls.Conn) { d.endListeners(syscall.SIGTERM) }},
	} {
		t.Log(way.name)
		d.PutEach("job")
		conn := d.crowd(1, frameUpload, true).conns[0]
		_, err := conn.Write(wire.Append(nil, &wire.Receive{Request: 1, Queue: "Q", Messages: 1, Bytes: 1, Limit: 1}))
		require.NoError(t, err)
		d.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.Held == 1 })
		way.leave(conn.(*tls.Conn))
		requireFate(d.Manager, way.fails)
	}
}

func TestRESTDeadLettersOnlyWhatACallerHasDropped(t *testing.T) {
	t.Parallel()
	d := startProtocolManager(t, harness.Bin())
	d.Barge("queue", "alter", "Q", "--backout-threshold", "1")
	v := harness.NewHTTPClient(t, d.plain).With(harness.CSRFHeader, "")
	for _, way := range []leaving[net.Conn]{
		{"drop", true, func(c net.Conn) { require.NoError(t, c.Close()) }},
		{"listener stopped", false, func(net.Conn) { d.endListeners(syscall.SIGTERM) }},
	} {
		t.Log(way.name)
		d.PutEach(strings.Repeat("x", 8<<20))
		caller := beginRequest(v, "DELETE", harness.RESTQ, 0)
		_, err := io.CopyN(io.Discard, answerOn(t, caller).Body, 64<<10) // more than can come unacknowledged
		require.NoError(t, err)
		way.leave(caller)
		requireFate(d.Manager, way.fails)
	}
}

func TestACallerThatWasNeverSentAMessageHasNotFailedIt(t *testing.T) {
	t.Parallel()
	d := startProtocolManager(t, harness.Bin())
	d.Barge("queue", "alter", "Q", "--backout-threshold", "1")
	classicGet, err := classic.Frame{Op: classic.Get, Queue: "Q"}.Encode()
	require.NoError(t, err)
	restGet := "DELETE " + harness.RESTQ + "?wait=600000 HTTP/1.1\r\nHost: localhost\r\n" + harness.CSRFHeader +
		": x\r\n\r\n"
	for _, request := range []string{restGet, string(classicGet)} {
		caller := d.crowd(1, restUpload, false)
		caller.send([]byte(request))
		// qmgr delivers to a frozen listener, whose caller has gone by the time that it wakes.
		harness.Eventually(t, func() error {
			d.signalListeners(syscall.SIGSTOP)
			d.PutEach("job")
			q, err := d.Queue(t.Context(), "Q")
			if err != nil || q.Held == 1 {
				return err
			}
			d.Barge("queue", "clear", "Q")
			d.signalListeners(syscall.SIGCONT)
			return errors.New("the caller is not waiting yet")
		})
		require.NoError(t, caller.conns[0].Close())
		d.signalListeners(syscall.SIGCONT)
		requireFate(d.Manager, false)
	}
}

func TestGetDeadLettersOnlyWhatItsCommandHasFailed(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue+"backout_threshold = 1\n")
	type worker struct {
		*harness.Background
		command *os.Process
	}
	signal := func(p *os.Process, s syscall.Signal) { require.NoError(t, p.Signal(s)) }
	// Another signal counts only after a moment, so this sends them until one does.
	insist := func(w worker) {
		harness.Eventually(t, func() error {
			_ = w.Process.Signal(syscall.SIGTERM)
			q, err := m.Queue(t.Context(), "Q")
			if err != nil || q.Held == 0 {
				return err
			}
			return errors.New("the message is held")
		})
	}
	for _, way := range []leaving[worker]{
		{"command killed", true, func(w worker) { signal(w.command, syscall.SIGTERM) }},
		{"get killed", true, func(w worker) { signal(w.Process, syscall.SIGKILL) }},
		{"both stopped", false, func(w worker) {
			signal(w.Process, syscall.SIGTERM)
			signal(w.command, syscall.SIGTERM)
		}},
		{"get stopped at once", false, insist},
	} {
		t.Log(way.name)
		m.PutEach("job")
		get := m.Command("get", "Q", "--exec", "--", "sh", "-c", "echo $$; exec sleep 600")
		output, err := get.StdoutPipe()
		require.NoError(t, err)
		w := worker{Background: harness.StartInBackground(t, get)}
		var pid int
		_, err = fmt.Fscan(bufio.NewReader(output), &pid)
		require.NoError(t, err)
		w.command, err = os.FindProcess(pid)
		require.NoError(t, err)
		way.leave(w)
		require.Error(t, get.Wait())
		requireFate(m, way.fails)
	}

	taken := filepath.Dir(harness.WriteFile(t, "passwd", "another"))
	m.Barge("put", "Q", "laden", "--attach", "/etc/passwd")
	unsaved := harness.Run(t, m.Command("get", "Q", "--save-to", taken, "--exec", "--", "true"))
	unsaved.RequireFailure(t, 1, "the message stays on Q")
	requireFate(m, false)
}

func TestEveryWayOutSaysThatAMessageWasSeenBeforeQmgrWasKilled(t *testing.T) {
	t.Parallel()
	d := startProtocolManager(t, harness.Bin())
	d.Barge("grant", "app", "Q", "browse")
	d.PutEach("seen", "unseen")
	c := harness.ConnectSTOMP(t, d.plain)
	c.Subscribe("Q", "client", "prefetch-count:1")
	require.Equal(t, "false", c.Message("seen").Headers["redelivered"])
	d.KillRole(admin.RoleQmgr)
	d.Running()

	v := harness.NewHTTPClient(t, d.plain)
	require.Equal(t, "true", v.Get(harness.RESTQ).Header.Get("barge-redelivered"))
	listed := harness.Decoded[[]messagejson.Message](v.Get("/api/v1/queues/Q/messages"))
	require.Equal(t, []bool{true, false}, []bool{listed[0].Redelivered, listed[1].Redelivered})
	require.Contains(t, d.Barge("browse", "Q", "--json"), `"redelivered":true`)
	c = harness.ConnectSTOMP(t, d.plain)
	c.Subscribe("Q", "client", "prefetch-count:1")
	require.Equal(t, "true", c.Message("seen").Headers["redelivered"])
	d.KillRole(admin.RoleQmgr)
	told := d.Barge("get", "Q", "--exec", "--", "sh", "-c", `echo "$(cat) $BARGE_REDELIVERED"`)
	require.Equal(t, "seen true\nunseen false\n", told)
}
