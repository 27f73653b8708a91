package protocol_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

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

// declarer returns the receiver's end of a link whose sender the test plays.
func (w *world) declarer() *et.Conn {
	c := w.to.Channel(channelName)
	offer := wire.Offer{Features: wire.ChannelFeatures}
	require.NoError(w.t, c.Do(&wire.Attach{Partner: "A", Store: wire.StoreID{1}, Offer: offer}))
	return c
}

func TestWithdrawnCargoCannotStepRoundALimit(t *testing.T) {
	const chunks = 4
	for _, address := range []string{"PRIVATE@B", "Q@B"} {
		w := newWorldOn(t, 1, smallStore)
		w.to.Alter("Q", func(q *config.Queue) { q.MaxBytes = 300_000 })
		c := w.declarer()
		for cargo := uint64(1); cargo <= 12; cargo++ {
			require.NoError(t, c.Do(&wire.Declare{
				Request: cargo, Address: address, Type: 1, Attachments: true,
				Cargo: cargo, CargoSize: chunks * wire.ChunkSize,
			}))
			for index := range uint64(chunks) {
				require.NoError(t, c.Do(&wire.Part{Cargo: cargo, Index: index, Data: make([]byte, wire.ChunkSize)}))
			}
			require.NoError(t, c.Do(&wire.Withdraw{Address: address}))
		}
		require.EqualValues(t, 2, w.to.Health().HalfReceived, address)
	}
}

func TestMessageLargerThanItsDeclarationHasNoRoomByThat(t *testing.T) {
	w := newWorldOn(t, 1, smallStore)
	c := w.declarer()
	require.NoError(t, c.Do(&wire.Declare{Request: 1, Address: "PRIVATE@B", Type: 1, Size: 100, Persistent: true}))
	m := wire.Message{Destination: "PRIVATE@B", Type: 1, Persistent: true, Body: make([]byte, 1<<20)}
	first := wire.Position{Number: 1, Connection: 1}
	require.NoError(t, c.Do(&wire.Batch{First: first, Messages: [][]byte{new(codec.Codec).Append(nil, &m)}}))
	require.Zero(t, w.to.Depth(config.DeadLetterQueue))
}

func TestLargeLateReplyWaitsAtItsSender(t *testing.T) {
	w := newWorldWithSmallReceiver(t)
	w.to.Change(func(c *config.Catalog) {
		def := senderDefinition()
		def.Name, def.Partner = "BACK", "A"
		c.Channels[def.Name] = def
	})
	requester := w.to.Client(et.Admin)
	h, err := requester.Open(wire.OpenQueue{Queue: "SERVICE@A", Access: wire.ToFetch, ForReplies: true})
	require.NoError(t, err)
	request := et.Put("SERVICE@A", "?")
	request.Message.ReplyTo = h.Queue
	require.NoError(t, requester.Ask(request))
	requester.Hangup()

	w.putWith(h.Queue+"@B", "small", 0, 1<<20)
	w.putWith(h.Queue+"@B", "large", 0, 4<<20)
	w.put("ordinary")
	w.connect()
	w.pass(time.Second)
	require.Equal(t, []string{"ordinary"}, w.arrived())
	require.Equal(t, []string{"small"}, et.Bodies(w.to.Browse(config.DeadLetterQueue)))
	require.Contains(t, attention(w.from), h.Queue)
}
