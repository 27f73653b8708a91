package clients

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// getToFile is for many messages, which a pipe would take one at a time.
func getToFile(m harness.Manager, args ...string) string {
	file, err := os.Create(filepath.Join(m.T.TempDir(), "out"))
	require.NoError(m.T, err)
	get := m.Command(append([]string{"get"}, args...)...)
	get.Stdout = file
	o := harness.Run(m.T, get)
	require.Zero(m.T, o.Status, o.Stderr)
	text, err := os.ReadFile(file.Name())
	require.NoError(m.T, errors.Join(err, file.Close()))
	return string(text)
}

func TestPutLinesThroughCrashesStoresEachLineOnce(t *testing.T) {
	t.Parallel()
	const kills, linesEach = 8, 10_000
	m := harness.StartManager(t, harness.OneQueue)
	put := m.Command("put", "Q", "--lines", "--timeout", "2m")
	input, err := put.StdinPipe()
	require.NoError(t, err)
	var stderr bytes.Buffer
	put.Stderr = &stderr
	require.NoError(t, put.Start())
	var want strings.Builder
	for kill := range kills {
		qmgr := m.Process(admin.RoleQmgr)
		for n := range linesEach {
			_, err := fmt.Fprintf(io.MultiWriter(input, &want), "line %d of burst %d\n", n, kill)
			if err != nil {
				require.NoError(t, errors.Join(err, put.Wait()), stderr.String()) // stderr is whole only after Wait
			}
		}
		require.NoError(t, m.Kill(t.Context(), qmgr)) // the pipe has let the last of them through only just now
	}
	require.NoError(t, errors.Join(input.Close(), put.Wait()), stderr.String())
	require.Equal(t, want.String(), getToFile(m, "Q", "--all", "--lines"))
}

// TestEachCallHappensOnceThroughCutsAndKills has the cuts fall in requests and in answers alike.
func TestEachCallHappensOnceThroughCutsAndKills(t *testing.T) {
	t.Parallel()
	const workers, each = 4, 300
	address := site.FreeAddress()
	m := harness.StartManager(t, harness.OpenToAll(address))
	proxy := harness.NewProxy(t, address)
	ctx := harness.Context(t)
	conn := harness.Dial(t, "barge://"+proxy.Address)
	var calls atomic.Int64
	var killing sync.Mutex
	disturb := func() {
		n := calls.Add(1)
		if n%500 == 0 {
			killing.Lock()
			defer killing.Unlock()
			m.KillRole(admin.RoleQmgr)
		} else if n%40 == 0 {
			proxy.Cutting.Store(true)
		}
	}
	put := func(n int, message client.Message) (id client.ID, err error) {
		disturb()
		if n%3 > 0 {
			return conn.Put(ctx, "Q", message)
		}
		for err = client.ErrConnectionBroken; errors.Is(err, client.ErrConnectionBroken); {
			tx := conn.Begin()
			id, err = tx.Put(ctx, "Q", message)
			if err == nil {
				err = tx.Commit(ctx)
			}
		}
		return id, err
	}
	var all sync.WaitGroup
	for w := range workers {
		all.Go(func() {
			for n := range each {
				message := client.Message{Body: []byte(strconv.Itoa(n)), Type: int64(w + 1)}
				id, err := put(n, message)
				disturb()
				got, getErr := conn.Get(ctx, "Q", 0, client.OfType(message.Type))
				if assert.NoError(t, errors.Join(err, getErr)) {
					assert.Equal(t, id, got.ID)
				}
			}
		})
	}
	all.Wait()
	require.Zero(t, m.Depth("Q"))
	require.Greater(t, proxy.Connections.Load(), int64(20))
}

func TestPipelineLeavesNoGapThroughCuts(t *testing.T) {
	t.Parallel()
	const room = 5000
	address := site.FreeAddress()
	m := harness.StartManager(t, harness.OpenToAll(address))
	m.Barge("queue", "alter", "Q", "--max-length", "4")
	proxy := harness.NewProxy(t, address)
	ctx := harness.Context(t)
	p := harness.Dial(t, "barge://"+proxy.Address).Pipeline("Q")
	for n := range 2 * room {
		body := strconv.Itoa(n)
		if n == room {
			body = "too long"
		}
		require.NoError(t, p.Send(ctx, harness.Text(body)))
		if n%300 == 299 {
			proxy.Cutting.Store(true)
		}
		if n%600 == 599 && n < room {
			for p.Unconfirmed() > 0 {
				_, err := p.Confirm(ctx)
				require.NoError(t, err)
			}
		}
	}
	for p.Unconfirmed() > 0 {
		left := p.Unconfirmed()
		_, err := p.Confirm(ctx)
		require.Equal(t, left <= room, err != nil, "with %d left: %v", left, err)
	}
	n := 0
	for stored, err := range m.Dial().Browse(ctx, "Q") {
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(n), string(stored.Body))
		n++
	}
	require.Equal(t, room, n)
	require.Greater(t, proxy.Connections.Load(), int64(4))
}

func TestWhatARestartEndsAndWhatGoesOn(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OpenToAll(site.FreeAddress()))
	m.Barge("put", "Q", "--lines", "held\nnext")
	ctx := harness.Context(t)
	conn := m.Dial()
	alone, err := conn.Open(ctx, "Q", client.ToFetchExclusively|client.ToBrowse)
	require.NoError(t, err)
	temporary, err := conn.Open(ctx, "MODEL", client.ToDeliver)
	require.NoError(t, err)
	_, err = alone.BrowseNext(ctx)
	require.NoError(t, err)
	r := conn.Receive("Q", client.ReceiveOptions{})
	tx := conn.Begin()
	held, err := r.Next(ctx)
	require.NoError(t, err)
	_, err = tx.Put(ctx, "Q", harness.Text("uncommitted"))
	require.NoError(t, err)

	m.Barge("stop", "--now")
	_, err = m.Exit()
	require.NoError(t, err)
	m.MustStart()
	next, err := alone.BrowseNext(ctx)
	require.NoError(t, err)
	require.Equal(t, "next", string(next.Body))
	info, err := conn.Inquire(ctx, "Q") // that message may have been fetched ahead, but this waits for the manager
	require.NoError(t, err)
	require.Equal(t, 1, info.Handles)
	harness.Run(t, m.Command("get", "Q")).RequireFailure(t, 1, "open exclusively")
	require.ErrorIs(t, tx.Commit(ctx), client.ErrConnectionBroken)
	require.ErrorIs(t, r.Ack(held), client.ErrConnectionBroken)
	_, err = temporary.Put(ctx, harness.Text("x"))
	require.ErrorContains(t, err, "the temporary queue went with it")
	again, err := r.Next(ctx)
	require.NoError(t, err)
	require.Equal(t, held.ID, again.ID)
	require.NoError(t, errors.Join(r.Ack(again), r.Close(ctx), temporary.Close(ctx), alone.Close(ctx)))
	require.Equal(t, "next", m.Barge("get", "Q", "--all"))
}
