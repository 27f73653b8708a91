package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

// fill puts until the disk is full even after maintenance, and returns the bodies.
func fill(t *testing.T, m *et.Manager, c *et.Conn, size int) (bodies []string) {
	t.Helper()
	for refusals := 0; refusals < 2; m.Tidy() {
		body := fmt.Sprint(len(bodies), strings.Repeat(".", size))
		if err := c.Ask(et.Put("Q", body)); err != nil {
			requireReason(t, wire.NoSpace, err)
			refusals++
		} else {
			bodies, refusals = append(bodies, body), 0
		}
	}
	return bodies
}

func TestFullDiskRefusesPutsAndStillDrains(t *testing.T) {
	for _, size := range []int{0, 1000, 40_000} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			m := et.New(t, "QM", 1, "Q")
			bodies := fill(t, m, m.Client(et.Admin), size)
			require.Greater(t, len(bodies)*(size+300), et.DiskSize/2)
			require.Contains(t, m.Health().Attention[0], "is full")

			// Each get is a commit of its own, and nothing is reclaimed meanwhile.
			m.PowerCut()
			c := m.Client(et.Admin)
			for _, body := range bodies {
				require.Equal(t, []string{body}, et.Bodies(c.Take("Q", 1)))
			}
			m.Tidy()
			require.Empty(t, m.Health().Attention)
			require.Greater(t, len(fill(t, m, c, size)), len(bodies)*8/10)
		})
	}
}

func TestBackoutsOnAFullDiskNeverExhaustTheReserve(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	bodies := fill(t, m, c, 10_000)
	const backouts = 5000 // several times the reserve
	for range backouts {
		held := c.Hold("Q", 1)[0]
		require.NoError(t, c.Ask(&wire.Close{Request: 1, Stream: held.Stream, Seen: 1}))
		m.Tidy()
	}
	m.PowerCut()
	after := m.Browse("Q")
	require.Equal(t, bodies, et.Bodies(after))
	require.Equal(t, backouts, after[0].Backouts)
}

func TestDiskFilledByAnotherProgram(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	m.Tidy()
	m.Disk.SetCapacity(m.Disk.Used())
	bodies := fill(t, m, c, 1000)

	m.Disk.SetCapacity(et.DiskSize)
	require.NoError(t, m.Maintain(et.Lock(func() {})))
	c.Put("Q", "room again")
	require.Equal(t, append(bodies, "room again"), et.Bodies(c.Take("Q", 0)))
}

func TestForgottenMessagesDoNotPinTheLog(t *testing.T) {
	m := et.New(t, "QM", 1, "BUSY", "FORGOTTEN")
	c := m.Client(et.Admin)
	var forgotten []string
	for i := range 400 { // several times the disk, with a survivor in every segment
		forgotten = append(forgotten, fmt.Sprint(i))
		c.Put("FORGOTTEN", forgotten[i])
		c.Put("BUSY", strings.Repeat("x", 12_000))
		c.Take("BUSY", 1)
		m.Tidy()
		require.Less(t, m.Disk.Used(), int64(et.DiskSize*6/10))
	}
	m.PowerCut()
	require.Equal(t, forgotten, et.Bodies(m.Browse("FORGOTTEN")))
}

func TestRestartOnAFullDiskTakesNoCheckpointThatCannotFit(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	bodies := fill(t, m, m.Client(et.Admin), 1000)
	var refusal error
	for i := 0; refusal == nil; i++ {
		require.Less(t, i, 100, "definitions are using up the reserve")
		_, refusal = m.Define(func(c *config.Catalog) error {
			c.Queues[fmt.Sprint("N", i)] = config.NewQueue(fmt.Sprint("N", i), config.FromCommand)
			return nil
		})
	}
	requireReason(t, wire.NoSpace, refusal)

	// Each run gets as far as writing its snapshot, and no further.
	for range 50 {
		m.Kill()
		killed := m.Disk
		m.Disk.Before = func(_ memfs.Op, name string) error {
			if name == "anchor" && killed == m.Disk {
				killed = m.Disk.AfterKill()
			}
			return nil
		}
		m.Tidy()
		m.Disk = killed
	}
	m.Kill()
	m.Tidy()
	require.Equal(t, bodies, et.Bodies(m.Client(et.Admin).Take("Q", 0)))
}

func TestFullDiskGivesBackScatteredSpace(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	bodies := fill(t, m, c, 1000)
	held := c.Hold("Q", 0)
	for i, message := range held {
		require.NoError(t, c.Do(&wire.Settle{Stream: message.Stream, Tag: message.Tag, Backout: i%5 >= 2}))
	}
	require.Greater(t, len(fill(t, m, c, 1000)), len(bodies)/4, "of the two fifths that were taken")
}

// Nothing tells a manager that another program has freed some of the disk, and these puts stand in no line.
func TestPutsAreTakenOnceADiskWithRoomKeptForASwapIsFreed(t *testing.T) {
	a, _ := twoSites(t)
	c := a.Client(et.Admin)
	require.NoError(t, c.Ask(c.Attach(et.Put("Q", ""), make([]byte, 300<<10))))
	require.NoError(t, c.Ask(c.Attach(et.Put("Q@B", ""), make([]byte, 60<<10))))
	a.Disk.SetCapacity(a.Disk.Used())
	a.Kill()
	c = a.Client(et.Admin)
	require.Equal(t, wire.NoSpace, wire.ReasonOf(c.Ask(et.Put("Q", "too soon"))))
	require.NotEmpty(t, a.Health().Attention)

	a.Disk.SetCapacity(et.DiskSize)
	a.Advance(2 * time.Second)
	require.NoError(t, c.Ask(et.Put("Q", "in the end")))
}
