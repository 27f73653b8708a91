//go:build system

package system

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
)

func TestAReleasedSiteGetsFanOutsAndFeedsButPublishesNothing(t *testing.T) {
	t.Parallel()
	line := startLine(t, current(), released(t))
	hub, old := line[0], line[1]
	hub.put("IN@*", client.Message{Body: []byte("to all"), Supersede: "list"})
	require.Equal(t, "to all", string(old.get("IN").Body))

	hub.barge("subscription", "define", "FEED", "--topic", "#", "--to", "IN@*")
	hub.barge("subscription", "define", "AGAIN", "--topic", "#", "--to", "@*")
	hub.put(client.Topic("news"), client.Message{Body: []byte("published")})
	require.Equal(t, "published", string(old.get("IN").Body))
	require.Contains(t, hub.get(deadLetters).DeadLetter.Text, "M1 runs the first release of Barge")

	conn := old.dial()
	_, err := conn.Subscribe(t.Context(), "#", client.SubscribeOptions{})
	require.ErrorIs(t, err, client.ErrUnsupported)
	for address, key := range map[string]string{client.Topic("news"): "", "IN@*": "", "IN": "list"} {
		_, err = conn.Put(t.Context(), address, client.Message{Supersede: key})
		require.ErrorIs(t, err, client.ErrUnsupported, address)
	}
}
