package engine_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A commit of all that comes together, for every subscription, could be too long for recovery to read.
func TestMessagesThatComeTogetherForManyQueuesTakeSeveralCommits(t *testing.T) {
	t.Parallel()
	const messages, subscriptions = 200, 150
	for name, send := range map[string]func(*testing.T, *et.Manager){
		"channel": func(t *testing.T, m *et.Manager) {
			message := wire.Message{Type: 1, Persistent: true, Destination: "A@HERE"}
			in, _ := attachReceiver(t, m)
			require.NoError(t, in.Do(&wire.Batch{
				First:    wire.Position{Number: 1, Connection: 9},
				Messages: slices.Repeat([][]byte{new(codec.Codec).Append(nil, &message)}, messages),
			}))
		},
		"kernel": func(t *testing.T, m *et.Manager) {
			_, err := m.Bind("K", nil).Forward(1, slices.Repeat([]sysv.Message{sysv.NewMessage(1, nil)}, messages))
			require.NoError(t, err)
		},
		"move": func(t *testing.T, m *et.Manager) {
			c := m.Client(et.Admin)
			c.Put("Q", make([]string, messages)...)
			require.EqualValues(t, messages, moveAll(t, m, c, "Q", admin.Move{To: "A"}).Moved)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := everyObject(t)
			m.Disk.SetCapacity(256 * et.DiskSize)
			m.Alter("A", func(q *config.Queue) { q.Target = "topic=t" })
			m.Alter("K", func(q *config.Queue) { q.Forward = "topic=t" })
			m.Change(func(c *config.Catalog) {
				c.Grant(config.Grant{Who: "far", Queue: "A", Privileges: []config.Privilege{config.Deliver}})
				for n := range subscriptions {
					c.Put(config.Subscription{Name: fmt.Sprint(n), Topic: "t", Source: config.FromFile})
				}
			})
			send(t, m)
			require.NoError(t, m.Log().Flush())

			var all, longest int
			blobs, err := store.Inspect(m.Disk.AfterKill(), func(ops []byte) error {
				all += len(ops)
				longest = max(longest, len(ops))
				return nil
			})
			require.NoError(t, err)
			blobs.Close()
			require.Less(t, longest, all/2)
			m.PowerCut()
			require.EqualValues(t, messages*subscriptions, m.Health().Messages)
		})
	}
}
