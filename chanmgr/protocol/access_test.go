package protocol_test

import (
	"fmt"
	"strings"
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

func TestUnparsableDestinationCountsAsForbidden(t *testing.T) {
	w := newWorld(t, 1)
	c := w.to.Channel(channelName)
	require.NoError(t, c.Do(&wire.Attach{Partner: "A", Store: wire.StoreID{1}}))
	batch := &wire.Batch{First: wire.Position{Number: 1}}
	for range 150 {
		m := wire.Message{Type: 1, Persistent: true, Destination: "no@such@address"}
		batch.Messages = append(batch.Messages, new(codec.Codec).Append(nil, &m))
	}
	require.NoError(t, c.Do(batch))
	require.Equal(t, 100, w.to.Depth(config.DeadLetterQueue))
}

func TestLateRepliesNeverPauseTheChannel(t *testing.T) {
	for name, restart := range map[string]func(*et.Manager){
		"no restart": func(*et.Manager) {},
		"kill":       (*et.Manager).Kill,
		"checkpoint": func(m *et.Manager) {
			c := m.Client(et.Admin)
			for range 100 {
				c.Put("PRIVATE", strings.Repeat("x", 100_000))
				c.Take("PRIVATE", 1)
				m.Tidy()
			}
			m.PowerCut()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, 1, 16<<20)
			w.to.Change(func(c *config.Catalog) {
				def := senderDefinition()
				def.Name, def.Partner = "BACK", "A"
				c.Channels[def.Name] = def
			})
			requester := w.to.Client(et.Admin)
			for range 150 {
				h, err := requester.Open(wire.OpenQueue{Queue: "SERVICE@A", Access: wire.ToFetch, ForReplies: true})
				require.NoError(t, err)
				put := et.Put("SERVICE@A", "?")
				put.Message.ReplyTo = h.Queue
				require.NoError(t, requester.Ask(put))
				w.from.Client(et.Admin).Put(h.Queue+"@B", "reply")
			}
			w.put("ordinary")
			requester.Hangup()
			w.restart(w.to, func() { restart(w.to) })
			require.NoError(t, w.exchange())
			require.Equal(t, []string{"ordinary"}, w.arrived())
			require.Equal(t, 150, w.to.Depth(config.DeadLetterQueue))
		})
	}
}
