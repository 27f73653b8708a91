package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func mustOpen(t *testing.T, c *et.Conn, f wire.OpenQueue) wire.Handle {
	t.Helper()
	h, err := c.Open(f)
	require.NoError(t, err)
	return h
}

func allow(m *et.Manager, who string, queue config.Pattern, privileges ...config.Privilege) {
	m.Change(func(c *config.Catalog) {
		c.Grants[who+" on "+string(queue)] = config.Grant{Who: who, Queue: queue, Privileges: privileges}
	})
}

func moveAll(t *testing.T, m *et.Manager, c *et.Conn, from string, order admin.Move) admin.Moved {
	t.Helper()
	mover := c.Move(from, order)
	for more := true; more; m.Dispatch() {
		var err error
		more, err = mover.Step()
		require.NoError(t, err)
	}
	require.NoError(t, m.Log().Flush())
	return mover.Result
}

func TestEachHandleIsToldOfEachArrivalOnce(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("Q", func(q *config.Queue) { q.DeliveryMode = config.Notice })
	producer, quick, slow := m.Client(et.Admin), m.Client(et.Admin), m.Client(et.Admin)
	producer.Put("Q", "1")
	credit := func(c *et.Conn, h wire.Handle, n uint32) {
		require.NoError(t, c.Do(&wire.Credit{Stream: h.Request, Messages: n}))
	}
	told := func(c *et.Conn) (lengths []int) {
		notices, err := c.Messages()
		require.NoError(t, err)
		for _, notice := range notices {
			require.Empty(t, notice.Body)
			lengths = append(lengths, notice.BodyLength())
		}
		return lengths
	}
	quickly, slowly := mustOpen(t, quick, wire.OpenQueue{Queue: "Q", Access: wire.ToFetch}), mustOpen(t, slow, wire.OpenQueue{Queue: "Q", Access: wire.ToBrowse})
	credit(quick, quickly, 100)

	early, urgent := et.Put("Q", "4444"), et.Put("Q", "333")
	early.Tx, urgent.Message.Priority = 1, 9
	require.NoError(t, producer.Ask(early))
	producer.Put("Q", "22")
	require.NoError(t, producer.Ask(urgent))
	require.Equal(t, []int{1, 2, 3}, told(quick))
	require.NoError(t, producer.Ask(&wire.End{Request: 1, Tx: 1, Commit: true}))
	require.Equal(t, []int{4}, told(quick))

	require.NoError(t, producer.Ask(&wire.Close{Request: 1, Stream: producer.Hold("Q", 1)[0].Stream, Seen: 1}))
	require.Equal(t, []int{3}, told(quick), "a backout is announced again")

	require.Empty(t, told(slow))
	credit(slow, slowly, 3)
	require.Equal(t, []int{1, 2, 3}, told(slow))

	toFetchMode := func() error {
		_, err := m.Define(func(c *config.Catalog) error { c.Queues["Q"] = config.NewQueue("Q", config.FromFile); return nil })
		return err
	}
	mustOpen(t, producer, wire.OpenQueue{Queue: "Q", Access: wire.ToDeliver})
	require.NoError(t, quick.CloseHandle(quickly, wire.Keep))
	require.Equal(t, wire.InUse, wire.ReasonOf(toFetchMode()))
	slow.Hangup()
	require.NoError(t, toFetchMode())
}

func TestDynamicQueueHasItsModelsGrantsAndItsCreators(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("MODEL", func(q *config.Queue) { q.Type, q.Permanent = config.Model, true })
	allow(m, "ann", "MODEL", config.Deliver)
	allow(m, "bob", "MODEL", config.Browse)
	as := func(user string) *et.Conn { return m.Client(engine.Caller{User: user}) }
	refusal := func(user string, f wire.OpenQueue) wire.Reason {
		_, err := as(user).Open(f)
		return wire.ReasonOf(err)
	}
	require.Equal(t, wire.NotAuthorised, refusal("eve", wire.OpenQueue{Queue: "MODEL", Access: wire.ToDeliver}))
	require.Equal(t, wire.BadName, refusal("ann", wire.OpenQueue{Queue: "MODEL", Access: wire.ToDeliver, As: "SYSTEM.MINE"}))
	made := mustOpen(t, as("ann"), wire.OpenQueue{Queue: "MODEL", Access: wire.ToDeliver, As: "shop:ANN.*"})
	require.Regexp(t, `^shop:ANN\.[A-Z2-7]{16}$`, made.Queue)

	m.PowerCut()
	require.Equal(t, wire.NotAuthorised, refusal("bob", wire.OpenQueue{Queue: made.Queue, Access: wire.ToFetch}))
	ann, bob := as("ann"), as("bob")
	bobs, anns := mustOpen(t, bob, wire.OpenQueue{Queue: made.Queue, Access: wire.ToBrowse}), mustOpen(t, ann, wire.OpenQueue{Queue: made.Queue, Access: wire.ToFetch})
	require.Equal(t, wire.NotAuthorised, wire.ReasonOf(bob.CloseHandle(bobs, wire.PurgeAndDelete)))

	m.Change(func(c *config.Catalog) { delete(c.Grants, "bob on MODEL") })
	_, err := bob.Messages()
	require.Equal(t, wire.NotAuthorised, wire.ReasonOf(err), "the handle ends with the grant")
	require.NoError(t, ann.CloseHandle(anns, wire.DeleteIfEmpty))
	m.PowerCut()
	_, err = m.QueueStatus(made.Queue)
	require.Equal(t, wire.UnknownObject, wire.ReasonOf(err))
}

func TestDeletedUsersNameInheritsNoQueue(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("MODEL", func(q *config.Queue) { q.Type, q.Permanent = config.Model, true })
	m.Change(func(c *config.Catalog) { c.Users["ann"] = config.User{Name: "ann"} })
	allow(m, "ann", "MODEL", config.Deliver)
	allow(m, config.Anonymous, "MODEL", config.Browse)
	made := mustOpen(t, m.Client(engine.Caller{User: "ann"}), wire.OpenQueue{Queue: "MODEL", Access: wire.ToDeliver})
	m.Change(func(c *config.Catalog) { delete(c.Users, "ann") })
	_, err := m.Client(engine.Caller{User: "ann"}).Open(wire.OpenQueue{Queue: made.Queue, Access: wire.ToFetch})
	require.Equal(t, wire.NotAuthorised, wire.ReasonOf(err))
	nobody := m.Client(engine.Caller{})
	h := mustOpen(t, nobody, wire.OpenQueue{Queue: made.Queue, Access: wire.ToBrowse})
	require.Equal(t, wire.NotAuthorised, wire.ReasonOf(nobody.CloseHandle(h, wire.PurgeAndDelete)))
}

func TestTemporaryQueueGoesFromUnderOthersAndIsCounted(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("MODEL", func(q *config.Queue) { q.Type = config.Model })
	creator, other := m.Client(et.Admin), m.Client(et.Admin)
	mustOpen(t, creator, wire.OpenQueue{Queue: "MODEL", Access: wire.ToFetch, As: "T"})
	other.Put("T", "held", "left")
	held := other.Hold("T", 1)[0]
	_, err := m.Define(func(c *config.Catalog) error { c.Queues["T"] = config.NewQueue("T", config.FromFile); return nil })
	require.Equal(t, wire.InUse, wire.ReasonOf(err))

	creator.Hangup()
	require.Equal(t, wire.UnknownObject, wire.ReasonOf(other.Ask(et.Put("T", "late"))))
	require.NoError(t, other.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag, Backout: true}))
	require.EqualValues(t, 2, m.Health().Purged)
	require.Zero(t, m.NonPersistent())
}

func TestRequestInvitesOnlyItsReaderToOnlyItsOwnQueue(t *testing.T) {
	m := et.New(t, "QM", 1, "SERVICE", "PAYROLL")
	allow(m, "ann", "SERVICE", config.Deliver)
	allow(m, "server", "SERVICE", config.Fetch)
	ann, server, eve := m.Client(engine.Caller{User: "ann"}), m.Client(engine.Caller{User: "server"}), m.Client(engine.Caller{User: "eve"})
	_, err := eve.Open(wire.OpenQueue{Queue: "SERVICE", Access: wire.ToFetch, ForReplies: true})
	require.Equal(t, wire.NotAuthorised, wire.ReasonOf(err))
	anns := mustOpen(t, ann, wire.OpenQueue{Queue: "SERVICE", Access: wire.ToFetch, ForReplies: true}).Queue
	others := mustOpen(t, m.Client(et.Admin), wire.OpenQueue{Queue: "SERVICE", Access: wire.ToFetch, ForReplies: true}).Queue
	for _, replyTo := range []string{anns, others, "PAYROLL"} {
		request := et.Put("SERVICE", "?")
		request.Message.ReplyTo, request.Message.InvitesReply = replyTo, true
		require.NoError(t, ann.Ask(request))
	}
	require.Equal(t, wire.NotAuthorised, wire.ReasonOf(server.Ask(et.Put(anns, "!"))), "it has not been given the request")
	requests := server.Take("SERVICE", 0)
	require.Equal(t, wire.HasAttachments, wire.ReasonOf(server.Ask(server.Attach(et.Put(anns, "!"), []byte("x")))))
	require.NoError(t, server.Ask(et.Put(requests[0].ReplyTo, "!")))
	for _, err := range []error{eve.Ask(et.Put(anns, "!")), server.Ask(et.Put(requests[1].ReplyTo, "!")), server.Ask(et.Put(requests[2].ReplyTo, "!"))} {
		require.Equal(t, wire.NotAuthorised, wire.ReasonOf(err))
	}
	require.Equal(t, []string{"!"}, et.Bodies(ann.Take(anns, 0)))
}

func TestMoveSelectsAndKeepsWhatIsRefused(t *testing.T) {
	m := et.New(t, "QM", 1, "FROM", "TO")
	c := m.Client(et.Admin)
	for n := range 3000 {
		put := et.Put("FROM", fmt.Sprint(n))
		put.Message.Type, put.Persistence = int64(1+n%2), wire.NonPersistent
		require.NoError(t, c.Ask(put))
	}
	require.Equal(t, admin.Moved{Moved: 3000}, moveAll(t, m, c, "FROM", admin.Move{To: "FROM"}), "each moves once")
	require.Equal(t, admin.Moved{Moved: 2}, moveAll(t, m, c, "FROM", admin.Move{To: "TO", Type: 2, Count: 2}))
	m.Alter("TO", func(q *config.Queue) { q.MaxDepth = 3 })
	result := moveAll(t, m, c, "FROM", admin.Move{To: "TO"})
	require.Equal(t, []int64{1, 2997}, []int64{result.Moved, result.Left})
	require.Contains(t, result.Problem, "queue TO is full")
	require.Equal(t, []string{"1", "3", "0"}, et.Bodies(m.Browse("TO")))
	require.Contains(t, moveAll(t, m, c, "TO", admin.Move{}).Problem, "not a dead letter")
}

func TestHandlesHaveALimit(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	for range engine.MaxOpen {
		mustOpen(t, c, wire.OpenQueue{Queue: "Q", Access: wire.ToBrowse})
	}
	_, err := c.Open(wire.OpenQueue{Queue: "Q", Access: wire.ToBrowse})
	require.Equal(t, wire.TooManyHandles, wire.ReasonOf(err))
}

func TestProgramCannotTakeANameThatDefinitionsUse(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("MODEL", func(q *config.Queue) { q.Type = config.Model })
	m.Alter("PAY", func(q *config.Queue) { q.Type, q.Target = config.Alias, "PAY.REAL" })
	allow(m, "app", "MODEL", config.Deliver)
	allow(m, "branch", "ORDERS", config.Deliver)
	app := m.Client(engine.Caller{User: "app"})
	_, err := app.Open(wire.OpenQueue{Queue: "MODEL", Access: wire.ToDeliver, As: "ORDERS"})
	require.Equal(t, wire.NotAuthorised, wire.ReasonOf(err))
	mustOpen(t, app, wire.OpenQueue{Queue: "MODEL", Access: wire.ToDeliver, As: "PAY.REAL"})
	require.Equal(t, wire.UnknownObject, wire.ReasonOf(m.Client(et.Admin).Ask(et.Put("PAY", "secret"))))
}
