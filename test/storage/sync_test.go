package storage

import (
	"context"
	"errors"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

const syncDelay = 20 * time.Millisecond

func slowSyncs(count *atomic.Int64) func(*exec.Cmd) error {
	return site.OnSync(func() unix.Errno {
		count.Add(1)
		time.Sleep(syncDelay)
		return 0
	})
}

func TestNoConfirmComesBeforeItsSync(t *testing.T) {
	t.Parallel()
	m := harness.NewManager(t, harness.OneQueue)
	var syncs atomic.Int64
	m.Launch = slowSyncs(&syncs)
	m.MustStart()
	ctx := harness.Context(t)
	conn := m.Dial()
	fastest := time.Hour
	confirm := func(what string, act func() error) {
		start := time.Now()
		require.NoError(t, act())
		fastest = min(fastest, time.Since(start))
		require.GreaterOrEqual(t, fastest, syncDelay, what)
	}
	for range 10 {
		confirm("put", func() error {
			_, err := conn.Put(ctx, "Q", harness.Text("x"))
			return err
		})
		tx := conn.Begin()
		_, err := tx.Put(ctx, "Q", harness.Text("x"))
		require.NoError(t, err)
		confirm("commit", func() error { return tx.Commit(ctx) })
		confirm("get", func() error {
			_, err := conn.Get(ctx, "Q", 0)
			return err
		})
		r := conn.Receive("Q", client.ReceiveOptions{})
		held, err := r.Next(ctx)
		require.NoError(t, err)
		confirm("acknowledgement", func() error { return errors.Join(r.Ack(held), r.Close(ctx)) })
	}

	const puts, inFlight = 1000, 100
	before := syncs.Load()
	p := conn.Pipeline("Q")
	var sentAt []time.Time
	for confirmed := 0; confirmed < puts; {
		if len(sentAt) < puts && p.Unconfirmed() < inFlight {
			sentAt = append(sentAt, time.Now())
			require.NoError(t, p.Send(ctx, harness.Text("x")))
			continue
		}
		_, err := p.Confirm(ctx)
		require.NoError(t, err)
		fastest = min(fastest, time.Since(sentAt[confirmed]))
		confirmed++
	}
	require.GreaterOrEqual(t, fastest, syncDelay, "pipelined put")
	require.Less(t, syncs.Load()-before, int64(puts/5), "puts do not share their syncs")
	t.Log("the fastest confirm took", fastest)
}

func TestSenderKeepsAMessageUntilTheReceiverHasSyncedIt(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	a := harness.StartManager(t, harness.Sender(address))
	b := harness.NewManager(t, harness.Receiver(address, "127.0.0.1"))
	b.Launch = slowSyncs(new(atomic.Int64))
	b.MustStart()
	a.AwaitChannel("LINK", admin.Running, "")
	conn := a.Dial()
	for range 10 {
		start := time.Now()
		_, err := conn.Put(harness.Context(t), "Q@B", harness.Text("x"))
		require.NoError(t, err)
		for deadline := start.Add(site.Patience); a.Depth("B") > 0; {
			require.True(t, time.Now().Before(deadline))
		}
		require.GreaterOrEqual(t, time.Since(start), syncDelay)
	}
}

func TestFailedSyncIsNotConfirmedAndEndsQmgr(t *testing.T) {
	t.Parallel()
	m := harness.NewManager(t, harness.OneQueue)
	var failing atomic.Bool
	m.Launch = site.OnSync(func() unix.Errno {
		if failing.Load() {
			return unix.EIO
		}
		return 0
	})
	m.MustStart()
	conn := m.Dial()
	qmgr := m.Process(admin.RoleQmgr)
	_, err := conn.Put(harness.Context(t), "Q", harness.Text("safe"))
	require.NoError(t, err)
	failing.Store(true)
	untilGone, gone := context.WithCancel(t.Context())
	go func() {
		defer gone()
		_ = site.AwaitGone(untilGone, []admin.Process{qmgr}) // if it stays, the put succeeds
	}()
	_, err = conn.Put(untilGone, "Q", harness.Text("doubtful"))
	require.ErrorIs(t, err, client.ErrOutcomeUnknown)
	m.AwaitLog("input/output error")

	failing.Store(false)
	require.Equal(t, "safe", m.Barge("get", "Q"))
}

func TestGetIntoAFileWaitsForTheFilesSync(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "precious")
	get := exec.Command("sh", "-c", `barge -d "$0" get Q >"$1"`, string(m.Dir), t.TempDir()+"/out")
	require.NoError(t, site.OnSync(func() unix.Errno { return unix.EIO })(get))
	require.Error(t, get.Wait())
	require.Equal(t, "precious", m.Barge("get", "Q"))
}
