package clients

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

// A client's calls share its socket's reads and writes. These show that none is left waiting for another.

func TestPutsAndAcksLeaveThoughTheProgramDoesNothingMore(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	p := conn.Pipeline("Q")
	for range 3 {
		require.NoError(t, p.Send(ctx, harness.Text("x")))
	}
	m.AwaitDepth("Q", 3)
	r := conn.Receive("Q", client.ReceiveOptions{})
	got, err := r.Next(ctx)
	require.NoError(t, errors.Join(err, r.Ack(got)))
	m.AwaitDepth("Q", 2)
}

func TestNextWithAnEndedContextTakesWhatHasCome(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	r := m.Dial().Receive("Q", client.ReceiveOptions{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Next(ended)
	require.ErrorIs(t, err, context.Canceled)
	m.Barge("put", "Q", "x")
	harness.Eventually(t, func() error {
		_, err := r.Next(ended)
		return err
	})
}

func TestCloseEndsANextThoughTheManagerIsFrozen(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	conn := m.Dial()
	qmgr := m.Process(admin.RoleQmgr)
	require.NoError(t, m.Signal(qmgr, syscall.SIGSTOP))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 200 {
		r := conn.Receive("Q", client.ReceiveOptions{})
		began := make(chan struct{})
		result := make(chan error)
		go func() {
			close(began)
			_, err := r.Next(harness.Context(t))
			result <- err
		}()
		<-began
		require.NoError(t, r.Close(ended))
		require.ErrorContains(t, <-result, "the receiver has been closed")
	}
	require.NoError(t, m.Signal(qmgr, syscall.SIGCONT))
}

func TestWorkersShareOneConnectionAndOneReceiver(t *testing.T) {
	t.Parallel()
	const workers, each = 8, 300
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	r := conn.Receive("Q", client.ReceiveOptions{Prefetch: 4})
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for taken := 0; taken < each && ctx.Err() == nil; taken++ {
				message := client.Message{Persistence: client.NonPersistent}
				if _, err := conn.Put(ctx, "Q", message); !assert.NoError(t, err) {
					return
				}
				var got *client.Message
				for got == nil && ctx.Err() == nil { // half of them keep giving up, and so interrupt the read
					waiting, cancel := context.WithTimeout(ctx,
						[]time.Duration{20 * time.Microsecond, time.Hour}[worker%2])
					got, _ = r.Next(waiting)
					cancel()
				}
				if assert.NotNil(t, got) {
					assert.NoError(t, r.Ack(got))
				}
			}
		})
	}
	all.Wait()
	require.NoError(t, r.Close(ctx))
	require.Zero(t, m.Depth("Q"))
}

func TestEveryWorkerSeesAStreamEnd(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	for range 100 {
		r := conn.Receive("Q", client.ReceiveOptions{NoWait: true})
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() {
				_, err := r.Next(ctx)
				assert.ErrorIs(t, err, client.ErrNoMessage)
			})
		}
		all.Wait()
		require.NoError(t, r.Close(ctx))
	}
}

func TestAPutAfterACrashIsNotInDoubt(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	conn := m.Dial()
	volatile := client.Message{Persistence: client.NonPersistent}
	p := m.Dial().Pipeline("Q")
	for range 3 {
		qmgr := m.Process(admin.RoleQmgr)
		_, err := conn.Put(ctx, "Q", volatile)
		require.NoError(t, errors.Join(err, p.Send(ctx, volatile)))
		_, err = p.Confirm(ctx)
		require.NoError(t, errors.Join(err, m.Signal(qmgr, syscall.SIGKILL)))
		harness.Eventually(t, func() error { // until it has been reaped, and so has closed its sockets
			if syscall.Kill(qmgr.PID, 0) == nil {
				return errors.New("qmgr is still there")
			}
			return nil
		})
		require.NoError(t, p.Send(ctx, volatile))
		_, err = conn.Put(ctx, "Q", volatile)
		require.NoError(t, err)
		_, err = p.Confirm(ctx)
		require.NoError(t, err)
	}
}
