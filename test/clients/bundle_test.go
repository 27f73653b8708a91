package clients

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

// The messages are looked at only when all have come, by which time the buffers that brought them have been reused.
func TestPipelinedMessagesKeepTheirOwnFieldsAndIDs(t *testing.T) {
	t.Parallel()
	const count = 1500
	ctx := harness.Context(t)
	conn := harness.StartManager(t, harness.OneQueue).Dial()
	numbered := func(n int) client.Message {
		text := fmt.Append(nil, n)
		if n%3 == 0 {
			return client.Message{Body: text, CorrelID: text, OwnID: text}
		}
		return client.Message{Body: text}
	}
	p := conn.Pipeline("Q")
	for n := range count {
		require.NoError(t, p.Send(ctx, numbered(n)))
	}
	r := conn.Receive("Q", client.ReceiveOptions{Prefetch: 10})
	var all []*client.Message
	for range count {
		m, err := r.Next(ctx)
		require.NoError(t, err)
		all = append(all, m)
	}
	for n, m := range all {
		got := client.Message{Body: m.Body, CorrelID: m.CorrelID, OwnID: m.OwnID}
		require.Equal(t, numbered(n), got)
		id, err := p.Confirm(ctx)
		require.NoError(t, err)
		require.Equal(t, id, m.ID)
		require.NoError(t, r.Ack(all[count-1-n]))
	}
	require.NoError(t, r.Close(ctx))
	_, err := conn.Get(ctx, "Q", 0)
	require.ErrorIs(t, err, client.ErrNoMessage)
}
