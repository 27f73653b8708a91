package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func bytesOn(t *testing.T, m *et.Manager, queue string) int64 {
	status, err := m.QueueStatus(queue)
	require.NoError(t, err)
	return status.Bytes
}

func TestMaxBytesCountsBodiesAndAttachments(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	m.Alter("Q", func(q *config.Queue) { q.MaxBytes = 10_000 })
	c := m.Client(et.Admin)
	body := strings.Repeat("x", 4000)
	c.Put("Q", body)
	require.NoError(t, c.Ask(c.Attach(et.Put("Q", ""), []byte(body))))
	before := bytesOn(t, m, "Q")
	require.InDelta(t, 8100, before, 100)

	refusal := c.Ask(et.Put("Q", body))
	require.Equal(t, wire.QueueFull, wire.ReasonOf(refusal))
	require.ErrorContains(t, refusal, "raise its max_bytes")
	require.Contains(t, m.Health().Attention[0], "queue Q is full")
	require.Equal(t, wire.TooLong, wire.ReasonOf(c.Ask(et.Put("Q", strings.Repeat(body, 3)))))

	m.PowerCut()
	require.Equal(t, before, bytesOn(t, m, "Q"))
	c = m.Client(et.Admin)
	c.Take("Q", 1)
	c.Put("Q", body)
	c.Take("Q", 0)
	require.Zero(t, bytesOn(t, m, "Q"))
	require.Empty(t, m.Health().Attention)
}

func TestSmallPutsDoNotPassALargeOneThatWaitsForBytes(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	m.Alter("Q", func(q *config.Queue) { q.MaxBytes = 10_000 })
	small := strings.Repeat("x", 2000)
	m.Client(et.Admin).Put("Q", small, small, small)
	require.NoError(t, currentClient(m).Do(waitingPut(1, strings.Repeat("y", 9000), 0)))
	require.Equal(t, wire.QueueFull, wire.ReasonOf(m.Client(et.Admin).Ask(et.Put("Q", "pushing in"))))
	require.Len(t, takeEach(m), 4)
}

// fillReplyQueues returns how many MiB a user has put on two of them.
func fillReplyQueues(t *testing.T, m *et.Manager, user string) (mebibytes int) {
	allow(m, user, "SMALL", config.Deliver)
	c := m.Client(engine.Caller{User: user})
	body, stored := strings.Repeat("x", 256<<10), 0
	for range 2 {
		h, err := c.Open(wire.OpenQueue{Queue: "SMALL", Access: wire.ToFetch, ForReplies: true})
		require.NoError(t, err)
		for ; err == nil; stored++ {
			err = c.Ask(et.Put(h.Queue, body))
		}
		require.ErrorContains(t, err, "too many replies are unread")
	}
	return stored / 4
}

func TestReplyQueuesLeaveMemoryForOthers(t *testing.T) {
	m := et.New(t, "QM", 1, "SMALL", "OTHER")
	var taken []int
	for n := range 5 {
		taken = append(taken, fillReplyQueues(t, m, fmt.Sprint("till", n)))
	}
	require.Equal(t, []int{32, 32, 32, 32, 0}, taken)
	put := et.Put("OTHER", strings.Repeat("y", 2000))
	put.Persistence = wire.NonPersistent
	require.NoError(t, m.Client(et.Admin).Ask(put))
}

func declaration(address string, size int64) *wire.Declare {
	return &wire.Declare{Request: 1, Address: address, Type: 1, Attachments: true, CargoSize: size}
}

func TestDeclaredUploadIsRefusedBeforeAnyChunkIsStored(t *testing.T) {
	m := et.NewOn(t, 8<<20, "QM", 1, "Q", "SMALL", "FULL", "SECRET")
	m.Alter("SMALL", func(q *config.Queue) { q.MaxBytes = 1 << 20 })
	m.Alter("FULL", func(q *config.Queue) { q.MaxDepth = 0 })
	for _, queue := range []config.Pattern{"Q", "SMALL", "FULL"} {
		allow(m, "ann", queue, config.Deliver)
	}
	for want, f := range map[wire.Reason]*wire.Declare{
		wire.NotAuthorised: declaration("SECRET", 1<<20),
		wire.TooLong:       declaration("SMALL", 2<<20),
		wire.QueueFull:     declaration("FULL", 1<<20),
		wire.NoSpace:       declaration("Q", 9<<20),
	} {
		c := m.Client(engine.Caller{User: "ann"})
		c.Agree(wire.ClientFeatures)
		require.Equal(t, want, wire.ReasonOf(c.Ask(f)))
		free, _ := m.Log().Room()
		require.NoError(t, c.Do(&wire.Upload{Request: 1, Address: f.Address, Data: make([]byte, wire.ChunkSize)}))
		after, _ := m.Log().Room()
		require.Equal(t, free, after)
	}
}

func TestUploadsThatFitOneAtATimeGoInTurn(t *testing.T) {
	const size = 5 << 20
	m := et.NewOn(t, 8<<20, "QM", 1, "Q")
	first, second := currentClient(m), currentClient(m)
	for _, c := range []*et.Conn{first, second} {
		f := declaration("Q", size)
		f.Wait = time.Hour
		require.NoError(t, c.Do(f))
	}
	for _, c := range []*et.Conn{first, second} {
		require.IsType(t, &wire.Room{}, c.Next())
		require.Zero(t, first.Pending()+second.Pending())
		require.NoError(t, c.Ask(c.Attach(et.Put("Q", ""), make([]byte, size))))
		m.Client(et.Admin).Take("Q", 1)
		m.Tidy()
	}
}

func TestRoomIsTakenBackFromAClientThatSendsNothing(t *testing.T) {
	m := et.NewOn(t, 8<<20, "QM", 1, "Q")
	require.NoError(t, currentClient(m).Ask(declaration("Q", 5<<20)))
	require.Equal(t, wire.NoSpace, wire.ReasonOf(currentClient(m).Ask(declaration("Q", 5<<20))))
	m.Advance(30 * time.Second)
	require.NoError(t, currentClient(m).Ask(declaration("Q", 5<<20)))
}

func TestDownloadEndsWithItsGrant(t *testing.T) {
	m := et.NewOn(t, 8<<20, "QM", 1, "Q")
	c := m.Client(et.Admin)
	require.NoError(t, c.Ask(c.Attach(et.Put("Q", ""), make([]byte, 2*wire.ChunkSize))))
	allow(m, "ann", "Q", config.Browse)
	ann := m.Client(engine.Caller{User: "ann"})
	require.NoError(t, ann.Do(&wire.Browse{Request: 1, Queue: "Q"}))
	seen, _ := ann.Messages()
	require.NoError(t, ann.Ask(&wire.Download{Request: 2, Cargo: seen[0].Cargo}))
	m.Change(func(c *config.Catalog) { clear(c.Grants) })
	require.Equal(t, wire.NotAuthorised, wire.ReasonOf(ann.Ask(&wire.Download{Request: 2, Cargo: seen[0].Cargo, Index: 1})))
}
