package test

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
	"github.com/bargemq/barge/test/site"
)

// requireFate waits until nobody holds Q's one message, and checks whether it has been dead-lettered.
func (m manager) requireFate(dead bool) {
	m.t.Helper()
	m.awaitQueue("Q", func(q admin.QueueStatus) bool { return q.Held == 0 })
	want := []int{1, 0}
	if dead {
		want = []int{0, 1}
	}
	require.Equal(m.t, want, []int{m.depth("Q"), m.depth(config.DeadLetterQueue)})
	m.barge("queue", "clear", "Q")
	m.barge("queue", "clear", config.DeadLetterQueue)
}

func TestSTOMPConsumersThatTakeOneLeaveTheRestUnharmed(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	for threshold, prefetch := range map[string]string{"3": "256", "1": "1"} {
		m.barge("queue", "alter", "Q", "--backout-threshold", threshold)
		m.putEach("0", "1", "2", "3", "4", "5", "6", "7")
		for n := range 8 {
			c := stomp(t, address)
			c.subscribe("Q", "client-individual", "prefetch-count:"+prefetch)
			job := c.message(fmt.Sprint(n))
			require.Equal(t, fmt.Sprint(n > 0), job.headers["redelivered"])
			require.Equal(t, fmt.Sprint(min(n, 1)), job.headers["barge-backouts"])
			c.write(job.settled("ACK"))
			if n < 7 {
				c.message(fmt.Sprint(n + 1))
			}
			c.write(disconnect)
			_, err := io.Copy(io.Discard, c.in)
			require.NoError(t, errors.Join(err, c.Close()))
		}
		require.Zero(t, m.depth("Q")+m.depth(config.DeadLetterQueue))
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
	d := newDock(t, bin)
	d.barge("queue", "alter", "Q", "--backout-threshold", "1")
	type worker struct {
		stompClient
		job stompFrame
	}
	inTransaction := func(w worker) {
		w.write(frameOf("BEGIN", "", "transaction:t"))
		w.do(w.job.settled("ACK", "transaction:t"))
	}
	drop := func(w worker) { require.NoError(t, w.Close()) }
	for _, way := range []leaving[worker]{
		{"NACK", true, func(w worker) { w.do(w.job.settled("NACK")) }},
		{"drop", true, drop},
		{"drop within a frame", true, func(w worker) { w.write("SEND\n"); drop(w) }},
		{"drop in a transaction", true, func(w worker) { inTransaction(w); drop(w) }},
		{"ABORT", true, func(w worker) { inTransaction(w); w.do(frameOf("ABORT", "", "transaction:t")) }},
		{"UNSUBSCRIBE", false, func(w worker) { w.do(frameOf("UNSUBSCRIBE", "", "id:Q")) }},
		{"DISCONNECT", false, func(w worker) { w.do(disconnect) }},
		{"DISCONNECT in a transaction", false, func(w worker) { inTransaction(w); w.do(disconnect) }},
		{"refused SEND", false, func(w worker) { w.write(sendTo("NONE", "x")); w.refused("no queue") }},
		{"bad frame", false, func(w worker) { w.write(frameOf("WHAT", "")); w.refused("not a command") }},
		{"listener stopped", false, func(worker) { d.endListeners(syscall.SIGTERM) }},
		{"listener killed", false, func(worker) { d.endListeners(syscall.SIGKILL) }},
	} {
		t.Log(way.name)
		d.putEach("job")
		c := stomp(t, d.plain)
		c.subscribe("Q", "client")
		way.leave(worker{c, c.message("job")})
		d.requireFate(way.fails)
		_ = c.Close()
	}
}

func (d dock) signalListeners(signal syscall.Signal) (listeners []admin.Process) {
	for _, p := range d.running() {
		if p.Role == admin.RoleListener {
			require.NoError(d.t, d.Signal(p, signal))
			listeners = append(listeners, p)
		}
	}
	return listeners
}

// endListeners waits for those that take their places.
func (d dock) endListeners(signal syscall.Signal) {
	require.NoError(d.t, site.AwaitGone(d.t.Context(), d.signalListeners(signal)))
	d.running()
}

func TestARelayDeadLettersOnlyWhatItsClientHasFailed(t *testing.T) {
	t.Parallel()
	d := newDock(t, bin)
	d.barge("queue", "alter", "Q", "--backout-threshold", "1")
	for _, way := range []leaving[*tls.Conn]{
		{"drop", true, func(c *tls.Conn) { require.NoError(t, c.NetConn().Close()) }},
		{"listener stopped", false, func(*tls.Conn) { d.endListeners(syscall.SIGTERM) }},
	} {
		t.Log(way.name)
		d.putEach("job")
		conn := d.crowd(1, frameUpload, true).conns[0]
		_, err := conn.Write(wire.Append(nil, &wire.Receive{Request: 1, Queue: "Q", Messages: 1, Bytes: 1, Limit: 1}))
		require.NoError(t, err)
		d.awaitQueue("Q", func(q admin.QueueStatus) bool { return q.Held == 1 })
		way.leave(conn.(*tls.Conn))
		d.requireFate(way.fails)
	}
}

func TestRESTDeadLettersOnlyWhatACallerHasDropped(t *testing.T) {
	t.Parallel()
	d := newDock(t, bin)
	d.barge("queue", "alter", "Q", "--backout-threshold", "1")
	v := visit(t, d.plain).with(csrfHeader, "")
	for _, way := range []leaving[net.Conn]{
		{"drop", true, func(c net.Conn) { require.NoError(t, c.Close()) }},
		{"listener stopped", false, func(net.Conn) { d.endListeners(syscall.SIGTERM) }},
	} {
		t.Log(way.name)
		d.putEach(strings.Repeat("x", 8<<20))
		caller := v.begin("DELETE", restQ, 0)
		_, err := io.CopyN(io.Discard, answerOn(t, caller).Body, 64<<10) // more than can come unacknowledged
		require.NoError(t, err)
		way.leave(caller)
		d.requireFate(way.fails)
	}
}

func TestACallerThatWasNeverSentAMessageHasNotFailedIt(t *testing.T) {
	t.Parallel()
	d := newDock(t, bin)
	d.barge("queue", "alter", "Q", "--backout-threshold", "1")
	classicGet, err := classic.Frame{Op: classic.Get, Queue: "Q"}.Encode()
	require.NoError(t, err)
	restGet := "DELETE " + restQ + "?wait=600000 HTTP/1.1\r\nHost: localhost\r\n" + csrfHeader + ": x\r\n\r\n"
	for _, request := range []string{restGet, string(classicGet)} {
		caller := d.crowd(1, restUpload, false)
		caller.send([]byte(request))
		// qmgr delivers to a frozen listener, whose caller has gone by the time that it wakes.
		eventually(t, func() error {
			d.signalListeners(syscall.SIGSTOP)
			d.putEach("job")
			if q, err := d.Queue(t.Context(), "Q"); err != nil || q.Held == 1 {
				return err
			}
			d.barge("queue", "clear", "Q")
			d.signalListeners(syscall.SIGCONT)
			return errors.New("the caller is not waiting yet")
		})
		require.NoError(t, caller.conns[0].Close())
		d.signalListeners(syscall.SIGCONT)
		d.requireFate(false)
	}
}

func TestGetDeadLettersOnlyWhatItsCommandHasFailed(t *testing.T) {
	t.Parallel()
	m := startManager(t, oneQueue+"backout_threshold = 1\n")
	type worker struct {
		*background
		command *os.Process
	}
	signal := func(p *os.Process, s syscall.Signal) { require.NoError(t, p.Signal(s)) }
	// Another signal counts only after a moment, so this sends them until one does.
	insist := func(w worker) {
		eventually(t, func() error {
			_ = w.Process.Signal(syscall.SIGTERM)
			if q, err := m.Queue(t.Context(), "Q"); err != nil || q.Held == 0 {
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
		m.putEach("job")
		get := m.Command("get", "Q", "--exec", "--", "sh", "-c", "echo $$; exec sleep 600")
		output, err := get.StdoutPipe()
		require.NoError(t, err)
		w := worker{background: startInBackground(t, get)}
		var pid int
		_, err = fmt.Fscan(bufio.NewReader(output), &pid)
		require.NoError(t, err)
		w.command, err = os.FindProcess(pid)
		require.NoError(t, err)
		way.leave(w)
		require.Error(t, get.Wait())
		m.requireFate(way.fails)
	}

	taken := filepath.Dir(writeFile(t, "passwd", "another"))
	m.barge("put", "Q", "laden", "--attach", "/etc/passwd")
	unsaved := run(t, m.Command("get", "Q", "--save-to", taken, "--exec", "--", "true"))
	unsaved.requireFailure(t, 1, "the message stays on Q")
	m.requireFate(false)
}

func TestEveryWayOutSaysThatAMessageWasSeenBeforeQmgrWasKilled(t *testing.T) {
	t.Parallel()
	d := newDock(t, bin)
	d.barge("grant", "app", "Q", "browse")
	d.putEach("seen", "unseen")
	c := stomp(t, d.plain)
	c.subscribe("Q", "client", "prefetch-count:1")
	require.Equal(t, "false", c.message("seen").headers["redelivered"])
	d.kill(admin.RoleQmgr)
	d.running()

	v := visit(t, d.plain)
	require.Equal(t, "true", v.get(restQ).header.Get("barge-redelivered"))
	listed := decoded[[]messagejson.Message](v.get("/api/v1/queues/Q/messages"))
	require.Equal(t, []bool{true, false}, []bool{listed[0].Redelivered, listed[1].Redelivered})
	require.Contains(t, d.barge("browse", "Q", "--json"), `"redelivered":true`)
	c = stomp(t, d.plain)
	c.subscribe("Q", "client", "prefetch-count:1")
	require.Equal(t, "true", c.message("seen").headers["redelivered"])
	d.kill(admin.RoleQmgr)
	told := d.barge("get", "Q", "--exec", "--", "sh", "-c", `echo "$(cat) $BARGE_REDELIVERED"`)
	require.Equal(t, "seen true\nunseen false\n", told)
}
