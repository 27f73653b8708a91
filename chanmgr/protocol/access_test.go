package protocol_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func TestForbiddenPutsCannotFloodTheDeadLetterQueue(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Change(func(c *config.Catalog) {
		c.Grant(config.Grant{Who: "branch", Privileges: []config.Privilege{config.Unlimited}})
	})
	for n := range 150 {
		w.from.Client(et.Admin).Put("PRIVATE@B", fmt.Sprint(n))
	}
	w.put("allowed")
	for range 2 {
		c := w.connect()
		w.settle()
		_, paused := c.sender.link.Status()
		require.Contains(t, paused, "its 100 forbidden messages")
		require.Equal(t, 100, w.to.Depth(config.DeadLetterQueue))
		w.restart(w.to, w.to.PowerCut)
	}
	_, err := w.to.Clear(config.DeadLetterQueue)
	require.NoError(t, err)
	require.NoError(t, w.exchange())
	require.Equal(t, []string{"allowed"}, w.arrived())
	require.Equal(t, []int{50, 0}, []int{w.to.Depth(config.DeadLetterQueue), w.to.Depth("PRIVATE")})
}

func TestPartnerCannotPoseAsAnotherOrInviteRepliesElsewhere(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Change(func(c *config.Catalog) {
		def := senderDefinition()
		def.Name, def.Partner = "TO.OTHER", "OTHER"
		c.Channels[def.Name] = def
	})
	c := w.to.Channel(channelName)
	require.NoError(t, c.Do(&wire.Attach{Partner: "A", Store: wire.StoreID{1}}))
	batch := &wire.Batch{First: wire.Position{Number: 1}}
	for _, origin := range []string{"OTHER", "B", "BEYOND"} {
		m := wire.Message{Type: 1, Destination: "Q@B", Origin: origin, Hops: 1, ReplyTo: "PAYROLL@" + origin, InvitesReply: true}
		batch.Messages = append(batch.Messages, new(codec.Codec).Append(nil, &m))
	}
	require.NoError(t, c.Do(batch))
	var origins []string
	for _, m := range w.to.Browse("Q") {
		require.False(t, m.InvitesReply)
		origins = append(origins, m.Origin)
	}
	require.Equal(t, []string{"A", "A", "BEYOND"}, origins)
}
