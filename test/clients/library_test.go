package clients

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestClientErrorsCarryTheirReasons(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	m := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	m.Barge("queue", "define", "SMALL", "--max-depth", "0", "--max-length", "2")
	ctx := harness.Context(t)
	conn := m.Dial()
	put := func(conn *client.Conn, address string, size int) error {
		_, err := conn.Put(ctx, address, client.Message{Body: make([]byte, size)})
		return err
	}
	require.ErrorIs(t, put(conn, "NONE", 0), client.ErrUnknownQueue)
	require.ErrorIs(t, put(conn, "Q@NONE", 0), client.ErrUnknownManager)
	require.ErrorIs(t, put(conn, "SMALL", 2), client.ErrQueueFull)
	require.ErrorIs(t, put(conn, "SMALL", 3), client.ErrTooLong)
	require.ErrorIs(t, put(conn, "Q", 2*wire.MaxFrame), client.ErrTooLong)
	require.ErrorIs(t, put(harness.Dial(t, "barge://"+address), "Q", 0), client.ErrNotAuthorised)
	_, err := conn.Get(ctx, "Q", time.Millisecond)
	require.ErrorIs(t, err, client.ErrNoMessage)
	_, err = client.Dial(ctx, t.TempDir())
	require.ErrorIs(t, err, client.ErrUnavailable)

	require.NoError(t, put(conn, "Q", 0), "the connection outlives refusals")
	_, err = conn.Get(ctx, "Q", time.Nanosecond)
	require.NoError(t, err, "even the shortest wait finds a message that is there")
	require.NoError(t, conn.Close())
	require.ErrorIs(t, put(conn, "Q", 0), client.ErrConnectionBroken)
}

func TestNetworkClientIsTheListenersUser(t *testing.T) {
	t.Parallel()
	open, closed := site.FreeAddress(), site.FreeAddress()
	m := harness.StartManager(t, harness.OneQueue+fmt.Sprintf(`
[[listener]]
name = "OPEN"
address = %q
user = "root"
[[listener]]
name = "CLOSED"
address = %q
allow = ["192.0.2.0/24"]
[[grant]]
who = "root"
queue = "Q"
privileges = ["deliver"]
`, open, closed))
	ctx := harness.Context(t)
	conn := harness.Dial(t, "barge://"+open)
	_, err := conn.Put(ctx, "Q", harness.Text("x"))
	require.NoError(t, err)
	_, err = conn.Get(ctx, "Q", 0)
	require.ErrorIs(t, err, client.ErrNotAuthorised, "the name root makes no administrator")
	require.Contains(t, m.Barge("get", "Q", "--json"), `"user":"root"`)
	_, err = client.Dial(ctx, "barge://"+closed)
	require.ErrorIs(t, err, client.ErrNotAuthorised)
}

func TestChildRolesCannotAdministerOrPut(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.Receiver(site.FreeAddress(), "127.0.0.1"))
	for hello, refusal := range map[wire.Hello]wire.Reason{
		{Role: wire.RoleListener, Name: "MAIN"}: wire.NotAuthorised, // as its user, who is nobody
		{Role: wire.RoleChannel, Name: "LINK"}:  wire.ProtocolError,
	} {
		conn, welcome, err := m.Dir.Connect(harness.Context(t), home.ClientSocket, hello)
		require.NoError(t, err)
		_, err = admin.Call[admin.Changed](harness.Context(t), admin.NewConn(conn, welcome),
			admin.Request{Verb: admin.ClearQueue, Name: "Q"})
		require.Equal(t, wire.NotAuthorised, wire.ReasonOf(err))

		_, err = conn.Write(wire.Append(nil, &wire.Put{Request: 2, Address: "Q", Message: wire.Message{Type: 1}}))
		require.NoError(t, err)
		answer, err := wire.NewReader(conn).Next()
		require.NoError(t, errors.Join(err, conn.Close()))
		require.Equal(t, refusal, answer.(*wire.Done).Reason)
	}
}

func TestUnansweredPutHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	conn := m.Dial()
	qmgr := m.Process(admin.RoleQmgr)
	tx := conn.Begin()
	require.NoError(t, m.Signal(qmgr, syscall.SIGSTOP))
	harness.Run(t, m.Command("get", "Q", "--timeout", "200ms")).RequireFailure(t, 4, "has not answered in 200ms")
	brief := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		t.Cleanup(cancel)
		return ctx
	}
	_, err := conn.Put(brief(), "Q", harness.Text("alone"))
	require.ErrorIs(t, err, client.ErrOutcomeUnknown)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = tx.Put(brief(), "Q", harness.Text("in a transaction"))
	require.ErrorContains(t, err, "backed out")

	require.NoError(t, m.Signal(qmgr, syscall.SIGCONT))
	require.ErrorContains(t, tx.Commit(harness.Context(t)), "backed out")
	got, err := conn.Get(harness.Context(t), "Q", 0)
	require.NoError(t, err)
	require.Equal(t, "alone", string(got.Body))
	require.Equal(t, 0, m.Depth("Q"))
}

func TestOneConnectionServesManyGoroutines(t *testing.T) {
	t.Parallel()
	const workers, each = 8, 100
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	shared := conn.Receive("Q", client.ReceiveOptions{Prefetch: 3})
	got := make(chan string, workers*each)
	var all sync.WaitGroup
	var want []string
	for w := range workers {
		for n := range each {
			want = append(want, fmt.Sprint(w, "/", n))
		}
		mine := want[w*each:]
		all.Go(func() {
			for _, body := range mine {
				_, err := conn.Put(ctx, "Q", harness.Text(body))
				assert.NoError(t, err)
			}
		})
		all.Go(func() {
			for range each {
				m, err := shared.Next(ctx)
				if assert.NoError(t, err) {
					assert.NoError(t, shared.Ack(m))
					assert.Error(t, shared.Ack(m), "twice")
					got <- string(m.Body)
				}
			}
		})
	}
	all.Wait()
	require.NoError(t, shared.Close(ctx))
	close(got)
	var bodies []string
	for body := range got {
		bodies = append(bodies, body)
	}
	require.ElementsMatch(t, want, bodies)
	require.Equal(t, 0, m.Depth("Q"))
}

func TestTransactionalWorkerMovesEachMessageOnceThroughKills(t *testing.T) {
	t.Parallel()
	const count = 2000
	m := harness.StartManager(t, harness.OneQueue+"[[queue]]\nname = 'DONE'\n")
	harness.Fill(t, m.Dial(), count, 100)
	ctx := harness.Context(t)
	move := func(conn *client.Conn, r *client.Receiver, beforeCommit func()) error {
		tx := conn.Begin()
		for range 10 {
			in, err := r.Next(ctx)
			if err != nil {
				return err
			}
			if _, err := tx.Put(ctx, "DONE", *in); err != nil {
				return err
			}
			if err := tx.Ack(in); err != nil {
				return err
			}
		}
		beforeCommit()
		return tx.Commit(ctx)
	}
	kills := 0
	for err := error(nil); !errors.Is(err, client.ErrNoMessage); {
		conn := m.Dial()
		r := conn.Receive("Q", client.ReceiveOptions{NoWait: true})
		var killer sync.WaitGroup
		err = nil
		for commits := 0; err == nil; commits++ {
			err = move(conn, r, func() {
				if commits%40 == 20 { // the kill races with the commit, and the connection may ride it out
					killer.Wait()
					qmgr := m.Process(admin.RoleQmgr)
					kills++
					killer.Go(func() { assert.NoError(t, m.Kill(ctx, qmgr)) })
				}
			})
		}
		killer.Wait()
		require.True(t, errors.Is(err, client.ErrNoMessage) || errors.Is(err, client.ErrConnectionBroken), err)
	}
	require.Greater(t, kills, 1)

	n := 0
	for done, err := range m.Dial().Browse(ctx, "DONE") {
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(n), string(done.CorrelID))
		n++
	}
	require.Equal(t, count, n)
}

func TestBackedOutMessageKeepsItsPlace(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "--lines", "first\nsecond")
	ctx := harness.Context(t)
	conn := m.Dial()
	tx := conn.Begin()
	_, err := tx.Get(ctx, "Q", 0)
	require.NoError(t, err)
	require.NoError(t, tx.Backout(ctx))

	r := conn.Receive("Q", client.ReceiveOptions{Limit: 1})
	held, err := r.Next(ctx)
	require.NoError(t, err)
	require.NoError(t, errors.Join(r.Backout(held), r.Flush(ctx)))
	m.KillRole(admin.RoleQmgr)
	got, err := m.Dial().Get(ctx, "Q", 0)
	require.NoError(t, err)
	require.Equal(t, "first", string(got.Body))
	require.Equal(t, 2, got.Backouts)
}

func TestClosingTheConnectionSendsItsAcknowledgements(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	for range 20 {
		conn := m.Dial()
		harness.Fill(t, conn, 1, 0)
		r := conn.Receive("Q", client.ReceiveOptions{})
		got, err := r.Next(harness.Context(t))
		require.NoError(t, err)
		require.NoError(t, errors.Join(r.Ack(got), conn.Close()))
		m.AwaitDepth("Q", 0)
	}
}

func TestCommitWithAnEndedContextDoesNothing(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	tx := m.Dial().Begin()
	ctx, cancel := context.WithCancel(t.Context())
	_, err := tx.Put(ctx, "Q", harness.Text("x"))
	require.NoError(t, err)
	cancel()
	require.Equal(t, context.Canceled, tx.Commit(ctx))
	require.NoError(t, tx.Backout(harness.Context(t)))
	require.Equal(t, 0, m.Depth("Q"))
}

func TestMessagesExpireWithNobodyReading(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "later", "--expiry", "1h")
	m.Barge("put", "Q", "soon", "--expiry", "100ms")
	m.AwaitLog("messages have expired") // asking qmgr would itself make it look
	require.Contains(t, m.Barge("queue", "show", "Q", "--json"), `"expired": 1`)
	require.Regexp(t, `"expiry_seconds":3\d\d\d.*"body":"later"}\n$`, m.Barge("get", "Q", "--all", "--json"))
}

func TestOnlyAMessageThatWasAskedForIsMovedAside(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue+"backout_threshold = 1\n")
	m.Barge("put", "Q", "--lines", "1\n2\n3\n4")
	ctx := harness.Context(t)
	conn := m.Dial()
	r := conn.Receive("Q", client.ReceiveOptions{})
	first, err := r.Next(ctx)
	require.NoError(t, err)
	second, err := r.Next(ctx)
	require.NoError(t, errors.Join(err, r.Ack(first), r.Backout(second), r.Flush(ctx), conn.Close()))
	require.Equal(t, "2", m.Barge("get", "SYSTEM.DEAD.LETTER.QUEUE", "--wait", "2m"))
	require.Equal(t, "34", m.Barge("get", "Q", "--all"))

	m.Barge("queue", "alter", "Q", "--inhibit-put")
	harness.Run(t, m.Command("put", "Q", "x", "--wait", "1h")).RequireFailure(t, 1, "are inhibited")
}

func TestPutWaitsForRoomInOrder(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue+"max_depth = 2\n")
	put := m.Command("put", "Q", "--lines", "--wait", "2m", "1\n2\n3\n4\n5\n")
	require.NoError(t, put.Start())
	m.AwaitDepth("Q", 2)
	harness.Run(t, m.Command("put", "Q", "late", "--wait", "20ms")).RequireFailure(t, 1, "queue Q is full")
	require.Equal(t, "12345", m.Barge("get", "Q", "--count", "5", "--wait", "2m"))
	require.NoError(t, put.Wait())
}

func TestClientThatStopsReadingHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	const count = 200
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	harness.Fill(t, conn, count, 100_000)
	deaf, _, err := m.Dir.Connect(ctx, home.ClientSocket, wire.Hello{})
	require.NoError(t, err)
	_, err = deaf.Write(wire.Append(nil, &wire.Receive{Request: 1, Queue: "Q", Messages: 1 << 30, Bytes: 1 << 30}))
	require.NoError(t, err)
	_, err = deaf.Read(make([]byte, 1))
	require.NoError(t, err)

	r := conn.Receive("Q", client.ReceiveOptions{})
	for n := range count {
		if n == count/2 { // it cannot have been given as many as these
			require.NoError(t, deaf.Close())
		}
		got, err := r.Next(ctx)
		require.NoError(t, err)
		require.NoError(t, r.Ack(got))
	}
	require.NoError(t, r.Close(ctx))
}

func TestMaxDiskRefusesPutsWhileGetsDrain(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "max_disk = '64MiB'\n"+harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	body := bytes.Repeat([]byte("x"), 1<<20)
	stored := 0
	for ; stored <= 64; stored++ {
		if _, err := conn.Put(ctx, "Q", client.Message{Body: body}); err != nil {
			require.ErrorIs(t, err, client.ErrNoSpace)
			require.ErrorContains(t, err, "raise max_disk")
			break
		}
	}
	require.InDelta(t, 50, stored, 10)
	m.KillRole(admin.RoleQmgr)
	require.Len(t, m.Barge("get", "Q", "--all"), stored<<20)

	conn = m.Dial()
	for range 100 { // more than the limit in all, so space must come back
		harness.Eventually(t, func() error {
			_, err := conn.Put(ctx, "Q", client.Message{Body: body})
			return err
		})
		_, err := conn.Get(ctx, "Q", 0)
		require.NoError(t, err)
	}
}

// BenchmarkLoneMessage times one persistent message from its put at one site to
// its delivery at the other.
func BenchmarkLoneMessage(b *testing.B) {
	branch, hq := harness.StartExamples(b)
	branch.AwaitChannel("BRANCH.HQ", admin.Running, "")
	ctx := b.Context()
	atBranch := branch.Dial()
	r := hq.Dial().Receive("ORDERS", client.ReceiveOptions{})
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		_, err := atBranch.Put(ctx, "ORDERS", client.Message{Body: make([]byte, 1024)})
		require.NoError(b, err)
		got, err := r.Next(ctx)
		times = append(times, time.Since(start))
		require.NoError(b, err)
		require.NoError(b, errors.Join(r.Ack(got), r.Flush(ctx)))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1e3, "median-ms")
}

func TestUnknownOutcomeMatchesNoErrorThatSaysNothingHappened(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	conn := m.Dial()
	qmgr := m.Process(admin.RoleQmgr)
	p := conn.Pipeline("Q")
	require.NoError(t, m.Signal(qmgr, syscall.SIGSTOP))
	require.NoError(t, errors.Join(p.Send(harness.Context(t), harness.Text("x")), conn.Close(),
		m.Signal(qmgr, syscall.SIGCONT)))
	_, err := p.Confirm(harness.Context(t))
	require.ErrorIs(t, err, client.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, client.ErrConnectionBroken)
}

func TestOneTransactionTooManyIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	harness.Fill(t, conn, wire.MaxOpen+1, 0)
	var last *client.Tx
	for range wire.MaxOpen {
		last = conn.Begin()
		_, err := last.Get(ctx, "Q", 0)
		require.NoError(t, err)
	}
	extra := conn.Begin()
	_, err := extra.Get(ctx, "Q", 0)
	require.ErrorIs(t, err, client.ErrTooManyOpen)
	require.NoError(t, last.Commit(ctx))
	_, err = extra.Get(ctx, "Q", 0)
	require.NoError(t, err)
}

func TestLongBodyComesToACallerThatOnlyPolls(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	conn := m.Dial()
	harness.Fill(t, conn, 1, 4<<20)
	r := conn.Receive("Q", client.ReceiveOptions{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	harness.Eventually(t, func() error {
		got, err := r.Next(ended)
		if err == nil {
			require.Len(t, got.Body, 4<<20)
		}
		return err
	})
}
