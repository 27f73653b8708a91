package engine_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// sharedBodies start those of stockedHub's messages, each of which is on several queues.
var sharedBodies = []string{"<to all>", "<with a key>", "<published>", "<retained>", "<attached>"}

const sharedSize = 10_000

func sharedBody(start string) string { return start + strings.Repeat(".", sharedSize) }

func retaining(topic, body string) *wire.Put {
	put := et.Put("topic="+topic, body)
	put.Message.Header = (&wire.Header{Publication: wire.Publication{Retain: true}}).Encode()
	return put
}

func stockedHub(t *testing.T) *et.Manager {
	m := newHub(t, 1)
	m.Change(func(c *config.Catalog) {
		c.Put(config.Subscription{Name: "DEFINED", Topic: "t/#", Source: config.FromCommand})
		c.Put(config.Subscription{Name: "FEED", Topic: "t/a", To: "FED@A*", Source: config.FromCommand})
	})
	c := m.Client(et.Admin)
	mustOpen(t, c, wire.OpenQueue{Queue: "topic=#", As: "MADE", Durable: true, Access: wire.ToFetch})
	for _, put := range []*wire.Put{
		et.Put("Q@*", sharedBody("<to all>")),
		superseding("Q@*", sharedBody("<with a key>"), "key"),
		et.Put("topic=t/a", sharedBody("<published>")),
		retaining("t/b", sharedBody("<retained>")),
		c.Attach(et.Put("topic=t/a", "has a file"), []byte(sharedBody("<attached>"))),
	} {
		require.NoError(t, c.Ask(put))
	}
	return m
}

func hubContents(m *et.Manager) (all []string) {
	for _, name := range append([]string{"subscription=DEFINED", "subscription=MADE"}, hubSites...) {
		for _, x := range m.Browse(name) {
			all = append(all, fmt.Sprintf("%s %x %.12s to %s %x %08x",
				name, x.ID, x.Body, x.Destination, x.Header, crc32.ChecksumIEEE(m.Cargo(x))))
		}
	}
	return all
}

func requireEachBodyOnce(t *testing.T, m *et.Manager) {
	var stored []byte
	for _, name := range m.Disk.Names() {
		m.Disk.Damage(name, func(data []byte) []byte {
			stored = append(stored, data...)
			return data
		})
	}
	for _, body := range sharedBodies {
		require.Equal(t, 1, bytes.Count(stored, []byte(body)), body)
	}
}

func salvage(t *testing.T, m *et.Manager) (salvaged *engine.Copy, losses []admin.Loss) {
	record := home.StoreRecord{Label: m.Log().Label(), Manager: "HUB"}
	salvaged, err := engine.Salvage(m.Disk, record, offline, func(l admin.Loss) { losses = append(losses, l) })
	require.NoError(t, err)
	return salvaged, losses
}

func TestCopiesOfAHubKeepAllWithEachBodyOnce(t *testing.T) {
	t.Parallel()
	for name, take := range map[string]func(*testing.T, *et.Manager) *engine.Copy{
		"backup": func(_ *testing.T, m *et.Manager) *engine.Copy { return m.Copy() },
		"salvage": func(t *testing.T, m *et.Manager) *engine.Copy {
			require.NoError(t, m.Log().Close())
			require.NoError(t, m.Disk.Remove("anchor"))
			salvaged, _ := salvage(t, m)
			return salvaged
		},
	} {
		t.Run(name, func(t *testing.T) {
			original := stockedHub(t)
			want := hubContents(original)
			require.Len(t, want, 16)
			m := restored(t, take(t, original))
			require.Equal(t, want, hubContents(m))
			requireEachBodyOnce(t, m)
			require.Less(t, len(written(t, m.Copy())), (len(sharedBodies)+1)*sharedSize)

			c := m.Client(et.Admin)
			require.NoError(t, c.Ask(superseding("Q@*", "later", "key")))
			require.Equal(t, []string{sharedBody("<to all>"), "later"}, et.Bodies(m.Browse("B1")))
			late := mustOpen(t, c, wire.OpenQueue{Queue: "topic=t/+", Access: wire.ToFetch})
			require.Equal(t, []string{sharedBody("<retained>")}, et.Bodies(m.Browse(late.Queue)))
			require.NoError(t, c.Ask(retaining("t/b", "later")))
			require.EqualValues(t, 1, m.Health().Topics.Retained)
		})
	}
}

// The log numbers each site once, in the commit of the first fan-out to it.
func TestSalvageSendsNothingWhoseDestinationIsLost(t *testing.T) {
	t.Parallel()
	m := newHub(t, 1)
	c := m.Client(et.Admin)
	c.Put("Q@A*", "first", "second")
	c.Put("Q@B*", "third")
	require.NoError(t, m.Log().Close())
	m.Disk.Damage("000000000000.log", func(data []byte) []byte {
		data[bytes.Index(data, []byte("@A1"))] ^= 1
		return data
	})
	salvaged, losses := salvage(t, m)
	require.NotEmpty(t, losses)
	m = restored(t, salvaged)
	m.Client(et.Admin).Put("Q@B*", "fourth") // which must not be given a number that is in use

	var got []string
	for _, q := range m.Queues() {
		for _, x := range m.Browse(q.Name) {
			got = append(got, fmt.Sprintf("%s: %s to %s", q.Name, x.Body, x.Destination))
		}
	}
	require.Equal(t, []string{
		"B1: third to Q@B1", "B1: fourth to Q@B1",
		"SALVAGED.1: second to Q@A1", "SALVAGED.2: second to Q@A2", "SALVAGED.3: first to Q@A*",
	}, got)
	require.EqualValues(t, 3, salvaged.Unplaced)
}
