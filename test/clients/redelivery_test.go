package clients

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

func TestOnlyAProgramThatFailsAMessageDeadLettersIt(t *testing.T) {
	t.Parallel()
	ctx := harness.Context(t)
	m := harness.StartManager(t,
		"[[queue]]\nname = 'Q'\nbackout_threshold = 1\n[[queue]]\nname = 'AHEAD'\nbackout_threshold = 3")
	next := func(r *client.Receiver) *client.Message {
		message, err := r.Next(ctx)
		require.NoError(t, err)
		return message
	}

	m.Barge("put", "AHEAD", "--lines", strings.Repeat("job\n", 10))
	for range 10 {
		conn := m.Dial()
		r := conn.Receive("AHEAD", client.ReceiveOptions{})
		message := next(r)
		require.False(t, message.Redelivered, "it was only fetched ahead")
		require.NoError(t, errors.Join(r.Ack(message), r.Flush(ctx), conn.Close()))
	}

	m.Barge("put", "Q", "job")
	conn := m.Dial()
	r := conn.Receive("Q", client.ReceiveOptions{})
	next(r)
	require.NoError(t, r.Close(ctx))
	require.True(t, next(conn.Receive("Q", client.ReceiveOptions{})).Redelivered)
	require.NoError(t, conn.Close())

	require.Panics(t, func() {
		r := m.Dial().Receive("Q", client.ReceiveOptions{})
		defer func() { _ = r.Close(ctx) }()
		panic(next(r))
	})
	m.AwaitDepth(config.DeadLetterQueue, 1)
	m.AwaitDepth("Q", 0)
}

func TestMessageSeenBeforeQmgrIsKilledIsRedelivered(t *testing.T) {
	t.Parallel()
	ctx := harness.Context(t)
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "--lines", "seen\nunseen")
	_, err := m.Dial().Receive("Q", client.ReceiveOptions{Limit: 1}).Next(ctx)
	require.NoError(t, err)
	m.KillRole(admin.RoleQmgr)
	conn := m.Dial()
	for _, want := range []bool{true, false} {
		message, err := conn.Get(ctx, "Q", 0)
		require.NoError(t, err)
		require.Equal(t, want, message.Redelivered)
	}
}
