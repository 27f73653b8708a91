package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func clientOf(m *et.Manager, user string) *et.Conn {
	c := m.Client(engine.Caller{User: user})
	c.Agree(wire.ClientFeatures)
	return c
}

// smallQueue returns a manager where ann and bob may deliver to SMALL, which holds 1 MiB.
func smallQueue(t *testing.T, diskSize int64) *et.Manager {
	m := et.NewOn(t, diskSize, "QM", 1, "SMALL", "OTHER")
	m.Alter("SMALL", func(q *config.Queue) { q.MaxBytes = 1 << 20 })
	allow(m, "ann", "SMALL", config.Deliver)
	allow(m, "bob", "SMALL", config.Deliver)
	return m
}

func replyQueue(t *testing.T, c *et.Conn) wire.Handle {
	return mustOpen(t, c, wire.OpenQueue{Queue: "SMALL", Access: wire.ToFetch, ForReplies: true})
}

// upload sends chunks until there have been so many, or one is refused. It returns how much was stored.
func upload(t *testing.T, c *et.Conn, request uint64, address string, chunks int) (stored int) {
	for range chunks {
		require.NoError(t, c.Do(&wire.Upload{Request: request, Address: address, Data: make([]byte, wire.ChunkSize)}))
		if c.Pending() > 0 {
			require.Error(t, c.Next().(*wire.Done).Err())
			return 0
		}
	}
	return chunks * wire.ChunkSize
}

func longPut(address string, request uint64, size int) *wire.Put {
	put := et.Put(address, "")
	put.Message.Cargo = request
	put.Message.LongBody = size
	return put
}

func TestWhatWaitsIsAuthorisedAgainWhenItIsServed(t *testing.T) {
	m := fullQueue(t)
	allow(m, "ann", "*", config.Deliver)
	putter, declarer, uploader := clientOf(m, "ann"), clientOf(m, "ann"), clientOf(m, "ann")
	require.NoError(t, putter.Do(waitingPut(1, "waits", 0)))
	waits := declaration("Q", 100)
	waits.Wait = time.Hour
	require.NoError(t, declarer.Do(waits))
	require.NoError(t, uploader.Ask(declaration("OTHER", 100)))
	uploaded := uploader.Attach(et.Put("OTHER", ""), make([]byte, 100))

	m.Change(func(c *config.Catalog) { clear(c.Grants) })
	require.NoError(t, uploader.Do(uploaded))
	for _, c := range []*et.Conn{putter, declarer, uploader} {
		require.Equal(t, wire.NotAuthorised, wire.ReasonOf(c.Next().(*wire.Done).Err()))
	}
}

func TestWhatWaitsForAnIndexIsAuthorisedAgain(t *testing.T) {
	m := et.NewOn(t, 8<<20, "QM", 1, "Q")
	m.Client(et.Admin).Put("Q", slices.Repeat([]string{"secret"}, 5000)...)
	allow(m, "ann", "Q", config.Browse, config.Fetch)
	browser, receiver := clientOf(m, "ann"), clientOf(m, "ann")
	selection := wire.Selection{Type: 1}
	require.NoError(t, browser.Do(&wire.Browse{Request: 1, Queue: "Q", Select: selection}))
	require.NoError(t, receiver.Do(&wire.Receive{Request: 1, Queue: "Q", Messages: 1, Bytes: 1, Select: selection}))
	require.Zero(t, browser.Pending()+receiver.Pending())

	m.Change(func(c *config.Catalog) { clear(c.Grants) })
	m.Advance(0)
	for _, c := range []*et.Conn{browser, receiver} {
		seen, err := c.Messages()
		require.Empty(t, seen)
		require.Equal(t, wire.NotAuthorised, wire.ReasonOf(err))
	}
}

func TestUnfinishedUploadsCannotStepRoundMaxBytes(t *testing.T) {
	for name, begin := range map[string]func(*et.Conn){
		"undeclared": func(*et.Conn) {},
		"understated": func(c *et.Conn) {
			require.NoError(t, c.Ask(declaration("SMALL", 1)))
		},
		"lapsed": func(c *et.Conn) {
			require.NoError(t, c.Ask(declaration("SMALL", 15*wire.ChunkSize)))
		},
	} {
		m, stored := smallQueue(t, 8<<20), 0
		for range 6 {
			c := clientOf(m, "ann")
			begin(c)
			size := upload(t, c, 1, "SMALL", 15)
			m.Advance(time.Minute) // for a chunk that waits, and for the room to lapse
			if c.Pending() == 0 {
				stored += size
			}
		}
		require.Equal(t, 2*15*wire.ChunkSize, stored, name)
		bob := clientOf(m, "bob")
		require.NoError(t, bob.Ask(bob.Attach(et.Put("SMALL", ""), make([]byte, 500_000))), name)
	}
}

func TestOneUsersUndeclaredUploadsGoInTurn(t *testing.T) {
	const chunks = 12
	m, conns := smallQueue(t, 8<<20), []*et.Conn{}
	for range 5 {
		conns = append(conns, clientOf(m, "ann"))
	}
	chunk := &wire.Upload{Request: 1, Address: "SMALL", Data: make([]byte, wire.ChunkSize), Wait: time.Hour}
	put := longPut("SMALL", 1, chunks*wire.ChunkSize)
	put.Wait = time.Hour
	for _, f := range append(slices.Repeat([]wire.Frame{chunk}, chunks), put) {
		for _, c := range conns {
			require.NoError(t, c.Do(f))
		}
	}
	for range conns {
		require.Len(t, m.Client(et.Admin).Take("SMALL", 1), 1)
	}
	for _, c := range conns {
		require.IsType(t, &wire.Stored{}, c.Next())
	}
}

func TestReplyQueueGivesNoRoomForWhatItCouldNeverTake(t *testing.T) {
	m := smallQueue(t, 1<<30)
	ann := clientOf(m, "ann")
	f := declaration(replyQueue(t, ann).Queue, 900<<20)
	f.Request = 100
	f.Attachments = false
	require.Equal(t, wire.HasAttachments, wire.ReasonOf(ann.Ask(f)))
}

func TestUnderstatedRepliesAreHeldToTheirLimit(t *testing.T) {
	m := smallQueue(t, 128<<20)
	ann := clientOf(m, "ann")
	queue := replyQueue(t, ann).Queue
	for request := range uint64(12) {
		require.NoError(t, ann.Ask(&wire.Declare{Request: 100 + request, Address: queue, Type: 1, CargoSize: 1}))
	}
	for request := range uint64(12) {
		_ = ann.Ask(longPut(queue, 100+request, upload(t, ann, 100+request, queue, 64)))
	}
	require.Equal(t, 8, m.Depth(queue), "32 MiB")
}

// invite has ann make a request that the server reads.
func invite(t *testing.T, m *et.Manager, ann *et.Conn, replyTo string) (server *et.Conn) {
	allow(m, "server", "SMALL", config.Fetch)
	request := et.Put("SMALL", "?")
	request.Message.ReplyTo = replyTo
	require.NoError(t, ann.Ask(request))
	server = clientOf(m, "server")
	server.Take("SMALL", 1)
	return server
}

func TestLateReplyCannotTakeTheDisk(t *testing.T) {
	m := smallQueue(t, 8<<20)
	ann := clientOf(m, "ann")
	queue := replyQueue(t, ann).Queue
	server := invite(t, m, ann, queue)
	ann.Hangup()
	require.Equal(t, wire.UnknownObject, wire.ReasonOf(server.Ask(declaration(queue, 5<<20))))
	require.Zero(t, upload(t, server, 100, queue, 80))
	m.Tidy()
	stored := 0
	for request := range uint64(6) {
		stored += upload(t, server, 200+request, queue, 16)
	}
	require.Equal(t, 1<<20, stored)
}

func TestRejectedRepliesLeaveMemoryForOthers(t *testing.T) {
	m := smallQueue(t, 8<<20)
	ann := clientOf(m, "ann")
	queue := replyQueue(t, ann).Queue
	for range 40 {
		ann.Put(queue, strings.Repeat("x", 1<<20))
		held := ann.Hold(queue, 1)[0]
		require.NoError(t, ann.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag, Backout: true, Aside: true}))
	}
	require.Equal(t, 32, m.Depth(config.DeadLetterQueue))
	require.Equal(t, 8, m.Depth(queue))
}

func defineModel(m *et.Manager, maxBytes config.Size, users ...string) {
	m.Alter("MODEL", func(q *config.Queue) {
		q.Type = config.Model
		q.MaxBytes = maxBytes
	})
	for _, user := range users {
		allow(m, user, "MODEL", config.Fetch)
	}
}

func TestTemporaryQueuesCannotStepRoundTheirModelsMaxBytes(t *testing.T) {
	fill := func(m *et.Manager, user string, queues int) (mebibytes int) {
		for range queues {
			c := clientOf(m, user)
			queue := mustOpen(t, c, wire.OpenQueue{Queue: "MODEL", Access: wire.ToFetch}).Queue
			for c.Ask(et.Put(queue, strings.Repeat("x", 1<<20))) == nil {
				mebibytes++
			}
		}
		return mebibytes
	}
	m := et.New(t, "QM", 1)
	defineModel(m, 5<<19, "ann", "bob")
	require.Equal(t, 32, fill(m, "ann", 30))
	require.Equal(t, 2, fill(m, "bob", 1))

	m = et.New(t, "QM", 1)
	defineModel(m, 81<<19, "ann")
	require.Equal(t, 40, fill(m, "ann", 3), "one queue may have all that the model allows")
}

func TestOneUserCannotHaveEveryTemporaryQueue(t *testing.T) {
	m := smallQueue(t, et.DiskSize)
	made, first := 0, clientOf(m, "ann")
	for c := first; ; made++ {
		if made > 0 && made%engine.MaxOpen == 0 {
			c = clientOf(m, "ann")
		}
		if _, err := c.Open(wire.OpenQueue{Queue: "SMALL", Access: wire.ToFetch, ForReplies: true}); err != nil {
			require.Equal(t, wire.TooManyHandles, wire.ReasonOf(err))
			break
		}
	}
	require.Equal(t, 40_000, made)
	replyQueue(t, clientOf(m, "bob"))
	first.Hangup()
	replyQueue(t, clientOf(m, "ann"))
}

func TestInvitationDoesNotPassToAnotherQueueOfTheName(t *testing.T) {
	for _, name := range []string{"INBOX", "REPLY.AAAAAAAAAAAAAAAA"} {
		m := smallQueue(t, et.DiskSize)
		defineModel(m, 0, "ann", "bob")
		inbox := wire.OpenQueue{Queue: "MODEL", Access: wire.ToFetch, As: name}
		ann := clientOf(m, "ann")
		invite(t, m, ann, mustOpen(t, ann, inbox).Queue)
		m.Change(func(*config.Catalog) {})
		m.Kill()
		reply := func() wire.Reason { return wire.ReasonOf(clientOf(m, "server").Ask(et.Put(name, "!"))) }

		ann = clientOf(m, "ann")
		mustOpen(t, ann, inbox)
		require.Zero(t, reply(), "the requester has come back for it")
		ann.Hangup()
		bob := clientOf(m, "bob")
		mustOpen(t, bob, inbox)
		require.Equal(t, wire.NotAuthorised, reply())
		bob.Hangup()
		m.Alter(name, func(*config.Queue) {})
		require.Equal(t, wire.NotAuthorised, reply())
	}
}

func TestOthersWaitingPutsDoNotHoldUpAConnection(t *testing.T) {
	m := fullQueue(t)
	for range 16 {
		require.NoError(t, currentClient(m).Do(waitingPut(1, string(make([]byte, 4<<20)), 0)))
	}
	c := currentClient(m)
	require.NoError(t, c.Do(waitingPut(1, "short", 0)))
	require.Nil(t, c.Blocked())
	require.NoError(t, c.Do(waitingPut(2, string(make([]byte, 64<<10)), 0)))
	require.NotNil(t, c.Blocked())
}

func TestDownloadFollowsTheAliasesOfItsQueue(t *testing.T) {
	m := et.NewOn(t, 8<<20, "QM", 1, "Q", "OTHER")
	c := m.Client(et.Admin)
	require.NoError(t, c.Ask(c.Attach(et.Put("Q", ""), []byte("x"))))
	allow(m, "ann", "ALIAS", config.Browse)
	ann, chunk := clientOf(m, "ann"), &wire.Download{Request: 1, Cargo: m.Browse("Q")[0].Cargo}
	for _, target := range []string{"OTHER", "Q", "OTHER"} {
		m.Alter("ALIAS", func(q *config.Queue) {
			q.Type = config.Alias
			q.Target = target
		})
		require.Equal(t, target == "Q", ann.Ask(chunk) == nil)
	}
}
