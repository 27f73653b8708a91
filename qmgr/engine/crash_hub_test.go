package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

// TestPowerCutAtEveryChangeToAHubsDisk shares messages among sites and subscriptions, and has them copied forward.
// Each recovery must find a message on all its queues or on none, and on all if it was confirmed.
func TestPowerCutAtEveryChangeToAHubsDisk(t *testing.T) {
	t.Parallel()
	m, luck := newHub(t, 1), rand.New(rand.NewPCG(1, 6))
	m.Change(func(c *config.Catalog) {
		c.Put(config.Subscription{Name: "HOLDS", Topic: "t", Source: config.FromFile})
		c.Put(config.Subscription{Name: "FEEDS", Topic: "t", To: "Q@*", Source: config.FromFile})
	})
	var confirmed, sent []string
	check := func() {
		recovered := et.Open(t, m.Disk.AfterPowerCut(luck), 1)
		found := et.Bodies(recovered.Browse("A1"))
		require.Contains(t, [][]string{confirmed, sent}, found)
		require.Equal(t, found, et.Bodies(recovered.Browse("A2")))
		require.Equal(t, found, et.Bodies(recovered.Browse("B1")))
		published := slices.DeleteFunc(found, func(body string) bool { return !strings.HasPrefix(body, "topic") })
		require.Equal(t, fmt.Sprint(published), fmt.Sprint(et.Bodies(recovered.Browse("subscription=HOLDS"))))
	}
	m.Disk.Before = func(memfs.Op, string) error {
		var apart sync.WaitGroup // so that a failure does not unwind through the store's locks
		apart.Go(check)
		apart.Wait()
		if t.Failed() {
			return errors.New("a recovery went wrong")
		}
		return nil
	}
	c := m.Client(et.Admin)
	for n := range 24 {
		address := []string{"Q@*", "topic=t"}[n%2]
		sent = append(sent, fmt.Sprint(address, n))
		c.Put(address, sent[n])
		confirmed = sent
		c.Put("LOCAL", strings.Repeat("x", 12_000))
		c.Take("LOCAL", 0)
		m.Tidy()
	}
	require.NotContains(t, m.Disk.Names(), "000000000000.log", "the oldest message was never copied forward")
	blobs := map[int64]bool{}
	for _, entry := range m.Parts().State.SnapshotMessages() {
		blobs[entry.Pos] = true
	}
	require.Len(t, blobs, len(sent), "a message that was copied forward is no longer stored once")
}

// Each holder of a shared body takes room of its own in the log and in a checkpoint, and most with a label.
func TestHubThatSharedMessagesHaveFilledStillDrains(t *testing.T) {
	t.Parallel()
	const subscriptions = 40
	m := newHub(t, 1)
	m.Disk.SetCapacity(et.DiskSize)
	m.Change(func(c *config.Catalog) {
		for n := range subscriptions {
			c.Put(config.Subscription{Name: fmt.Sprint(n), Topic: "t", Source: config.FromFile})
		}
		c.Put(config.Subscription{Name: "FEEDS", Topic: "t", To: "Q@*", Source: config.FromFile})
	})
	c, stored := m.Client(et.Admin), 0
	for ; ; stored++ {
		if err := c.Ask(superseding("topic=t", "x", fmt.Sprint(stored))); err != nil {
			requireReason(t, wire.NoSpace, err)
			break
		}
		m.Tidy()
	}
	require.Positive(t, stored)
	m.PowerCut()
	c = m.Client(et.Admin)
	queues := slices.Clone(hubSites)
	for n := range subscriptions {
		queues = append(queues, fmt.Sprint("subscription=", n))
	}
	for _, name := range queues {
		require.Len(t, c.Take(name, 0), stored, name)
		m.Tidy()
	}
	c.Put("topic=t", "there is room again")
}
