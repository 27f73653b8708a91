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

func requireReason(t *testing.T, want wire.Reason, err error) {
	t.Helper()
	require.Equal(t, want, wire.ReasonOf(err), "%v", err)
}

func addSender(c *config.Catalog) {
	def := config.NewChannel("TO.HQ", config.FromFile)
	def.Type, def.Partner, def.Address = config.Sender, "HQ", "127.0.0.1:1"
	c.Channels[def.Name] = def
}

func grant(c *config.Catalog, who string, queue config.Pattern, privileges ...config.Privilege) {
	c.Grants[who+" on "+string(queue)] = config.Grant{Who: who, Queue: queue, Privileges: privileges, Source: config.FromFile}
}

func TestMessageKeepsItsFieldsAcrossARestart(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	put := et.Put("Q", "\x00\xff\r\n")
	put.Message.Type, put.Message.Priority, put.Message.CorrelID, put.Message.ReplyTo = 1<<62, 7, []byte{0, 1}, "BACK"
	put.Message.Properties = []wire.Property{{Name: "é", Value: ""}}
	put.Message.User, put.Message.Origin, put.Message.Destination, put.Message.Hops = "forged", "FORGED", "X@Y", 3
	c := m.Client(et.Admin)
	require.NoError(t, c.Do(put))
	id := c.Next().(*wire.Stored).ID

	m.PowerCut()
	require.Equal(t, wire.Message{
		Body: []byte("\x00\xff\r\n"), Type: 1 << 62, Priority: 7, CorrelID: []byte{0, 1}, ReplyTo: "BACK@QM", Properties: []wire.Property{{Name: "é"}},
		Persistent: true, ID: id, PutTime: m.Now.UnixMicro(), User: "root", Origin: "QM",
	}, m.Browse("Q")[0].Message)
}

func TestPersistenceIsTheMessagesElseTheQueues(t *testing.T) {
	m := et.New(t, "QM", 1, "DISK")
	m.Alter("MEMORY", func(q *config.Queue) { q.Persistent = false })
	c := m.Client(et.Admin)
	for _, queue := range []string{"DISK", "MEMORY"} {
		for persistence, body := range []string{"as queue", "persistent", "non-persistent"} {
			put := et.Put(queue, body)
			put.Persistence = wire.Persistence(persistence)
			require.NoError(t, c.Ask(put))
		}
	}
	m.Kill()
	require.Equal(t, []string{"as queue", "persistent"}, et.Bodies(m.Browse("DISK")))
	require.Equal(t, []string{"persistent"}, et.Bodies(m.Browse("MEMORY")))
}

func TestRefusedPuts(t *testing.T) {
	m := et.New(t, "QM", 1, "ORDERS")
	m.Alter("SMALL", func(q *config.Queue) { q.MaxDepth, q.MaxLength = 1, 4 })
	m.Change(func(c *config.Catalog) { addSender(c) })
	c := m.Client(et.Admin)
	c.Put("SMALL", "1234")
	with := func(edit func(*wire.Message)) *wire.Put {
		put := et.Put("ORDERS", "")
		edit(&put.Message)
		return put
	}
	for _, refusal := range []struct {
		put    *wire.Put
		reason wire.Reason
		advice string
	}{
		{et.Put("ORDRES", ""), wire.UnknownObject, "did you mean ORDERS?"},
		{et.Put("INVOICES", ""), wire.UnknownObject, "barge queue define INVOICES"},
		{et.Put("A B", ""), wire.BadName, "use only"},
		{et.Put("ORDERS@NOWHERE", ""), wire.UnknownManager, "barge channel define"},
		{et.Put("ORDERS@SMALL", ""), wire.UnknownManager, "no way to reach"},
		{et.Put("HQ", ""), wire.WrongQueueType, "transmission queue"},
		{et.Put("SMALL", "1"), wire.QueueFull, "max_depth"},
		{et.Put("SMALL", "12345"), wire.TooLong, "max_length"},
		{with(func(m *wire.Message) { m.Type = 0 }), wire.BadMessage, "1 or more"},
		{with(func(m *wire.Message) { m.Priority = 10 }), wire.BadMessage, "0 to 9"},
		{with(func(m *wire.Message) { m.ReplyTo = "a@b@c" }), wire.BadName, "reply-to"},
	} {
		err := c.Ask(refusal.put)
		requireReason(t, refusal.reason, err)
		require.ErrorContains(t, err, refusal.advice)
	}
	require.EqualValues(t, 1, m.Health().Messages)
}

func TestPipelineLeavesNoGap(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("Q", func(q *config.Queue) { q.MaxLength = 3 })
	c := m.Client(et.Admin)
	put := func(body string) error {
		f := et.Put("Q", body)
		f.Pipeline = 9
		return c.Ask(f)
	}
	require.NoError(t, put("one"))
	requireReason(t, wire.TooLong, put("second"))
	requireReason(t, wire.EarlierFailed, put("3rd"))
	require.NoError(t, c.Ask(&wire.Close{Request: 1, Stream: 9}))
	require.NoError(t, put("4th"))
	require.Equal(t, []string{"one", "4th"}, et.Bodies(m.Browse("Q")))
}

func TestRemoteQueuesShareATransmissionQueue(t *testing.T) {
	m := et.New(t, "BRANCH", 1, "LOCAL")
	m.Change(func(c *config.Catalog) { addSender(c) })
	m.Alter("ORDERS", func(q *config.Queue) { q.Type, q.RemoteQueue, q.RemoteManager = config.Remote, "IN", "HQ" })
	m.Alter("FAR", func(q *config.Queue) {
		q.Type, q.RemoteQueue, q.RemoteManager, q.TransmissionQueue = config.Remote, "IN", "SHIP", "HQ"
	})
	c := m.Client(et.Admin)
	for _, address := range []string{"ORDERS", "STOCK@HQ", "FAR", "LOCAL@BRANCH"} {
		c.Put(address, "x")
	}
	var destinations []string
	for _, message := range m.Browse("HQ") {
		destinations = append(destinations, message.Destination)
	}
	require.Equal(t, []string{"IN@HQ", "STOCK@HQ", "IN@SHIP"}, destinations)
	require.Equal(t, 1, m.Depth("LOCAL"))
	requireReason(t, wire.WrongQueueType, c.Ask(&wire.Browse{Request: 1, Queue: "ORDERS"}))
}

func TestTransactionIsUnseenUntilCommitted(t *testing.T) {
	m := et.New(t, "QM", 1, "IN", "OUT")
	worker, other := m.Client(et.Admin), m.Client(et.Admin)
	other.Put("IN", "first", "second")
	work := func() {
		held := worker.Hold("IN", 1)[0]
		require.NoError(t, worker.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag, Tx: 5}))
		put := et.Put("OUT", "did "+string(held.Body))
		put.Tx = 5
		require.NoError(t, worker.Ask(put))
		require.Empty(t, other.Take("OUT", 0))
	}

	work()
	worker.Hangup()
	require.Equal(t, 0, m.Depth("OUT"))
	require.Equal(t, []string{"first", "second"}, et.Bodies(m.Browse("IN")))
	require.Equal(t, 1, m.Browse("IN")[0].Backouts)

	worker = m.Client(et.Admin)
	work()
	require.NoError(t, worker.Ask(&wire.End{Request: 1, Tx: 5, Commit: true}))
	m.PowerCut()
	require.Equal(t, []string{"second"}, et.Bodies(m.Browse("IN")))
	require.Equal(t, []string{"did first"}, et.Bodies(m.Browse("OUT")))
}

func TestTransactionHasALimit(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	put := et.Put("Q", "")
	put.Tx, put.Persistence = 1, wire.NonPersistent
	for range engine.MaxUnsettled {
		require.NoError(t, c.Do(put))
	}
	require.Equal(t, engine.MaxUnsettled, m.Depth("Q"))
	require.NoError(t, c.Do(put))
	require.Equal(t, engine.MaxUnsettled, m.Depth("Q"))
	for c.Pending() > 1 {
		c.Next()
	}
	requireReason(t, wire.TxTooLarge, c.Next().(*wire.Done).Err())
}

func TestNobodySeesAMessageBeforeItsSync(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	consumer := m.Client(et.Admin)
	require.NoError(t, consumer.Do(&wire.Receive{Request: 1, Queue: "Q", Messages: 1, Bytes: 1}))
	require.NoError(t, m.Client(et.Admin).Do(et.Put("Q", "x")))
	require.False(t, m.Log().Synced(m.Written()))
	require.IsType(t, &wire.Delivery{}, consumer.Next())
	require.True(t, m.Log().Synced(m.Written()))
}

func TestWaitingStreamsTakeTurnsWithinTheirCredit(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	modest, eager, stalled := m.Client(et.Admin), m.Client(et.Admin), m.Client(et.Admin)
	stalled.Stalled = true
	require.NoError(t, modest.Do(&wire.Receive{Request: 1, Queue: "Q", Messages: 2, Bytes: 1000}))
	require.NoError(t, eager.Do(&wire.Receive{Request: 1, Queue: "Q", Messages: 3, Bytes: 1000}))
	require.NoError(t, stalled.Do(&wire.Receive{Request: 1, Queue: "Q", Messages: 9, Bytes: 1}))
	m.Client(et.Admin).Put("Q", "1", "2", "3", "4", "5", "6", "7")
	got := func(c *et.Conn) []string {
		messages, err := c.Messages()
		require.NoError(t, err)
		return et.Bodies(messages)
	}
	require.Equal(t, []string{"1", "3"}, got(modest))
	require.Equal(t, []string{"2", "4", "5"}, got(eager))
	require.Empty(t, got(stalled))

	stalled.Stalled = false
	stalled.Drained()
	m.Dispatch()
	require.Equal(t, []string{"6"}, got(stalled), "one message overdraws its bytes")
	require.NoError(t, modest.Do(&wire.Credit{Stream: 1, Messages: 5}))
	require.Equal(t, []string{"7"}, got(modest))
}

func TestOnlyMessagesThatWereSeenCountABackout(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	c.Put("Q", "seen", "fetched ahead")
	held := c.Hold("Q", 2)
	require.NoError(t, c.Ask(&wire.Close{Request: 1, Stream: held[0].Stream, Seen: 1}))
	after := m.Browse("Q")
	require.Equal(t, []int{1, 0}, []int{after[0].Backouts, after[1].Backouts})
}

func TestStaleAcknowledgementRemovesNothing(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	c.Put("Q", "x")
	held := c.Hold("Q", 1)[0]
	require.NoError(t, c.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag, Backout: true}))
	requireReason(t, wire.ProtocolError, c.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag}))
	require.Equal(t, 1, m.Depth("Q"))
}

func TestGrants(t *testing.T) {
	m := et.New(t, "QM", 1, "SHOP.IN", "SECRET", "PUBLIC")
	m.Change(func(c *config.Catalog) {
		addSender(c)
		grant(c, "ann", "SHOP.*", config.Deliver)
		grant(c, "ann", "ORDERS", config.Deliver)
		grant(c, "clerks", "*", config.Fetch)
		grant(c, "bob", "*@HQ", config.Deliver)
		grant(c, config.Anonymous, "PUBLIC", config.Browse)
	})
	m.Alter("ORDERS", func(q *config.Queue) { q.Type, q.RemoteQueue, q.RemoteManager = config.Remote, "ORDERS", "HQ" })
	ann, bob, nobody := engine.Caller{User: "ann"}, engine.Caller{User: "bob", Groups: []string{"clerks"}}, engine.Caller{}
	fetch := func(queue string) wire.Frame {
		return &wire.Receive{Request: 1, Queue: queue, Messages: 1, Bytes: 1, NoWait: true}
	}
	for i, attempt := range []struct {
		caller engine.Caller
		frame  wire.Frame
		want   wire.Reason
	}{
		{ann, et.Put("SHOP.IN", ""), 0},
		{ann, et.Put("SHOP.IN@QM", ""), 0},
		{ann, et.Put("ORDERS", ""), 0},
		{ann, et.Put("ORDERS@HQ", ""), wire.NotAuthorised},
		{ann, et.Put("SHOP.IN@HQ", ""), wire.NotAuthorised},
		{ann, et.Put("SECRET", ""), wire.NotAuthorised},
		{ann, et.Put("NO.SUCH", ""), wire.NotAuthorised},
		{ann, fetch("SHOP.IN"), wire.NotAuthorised},
		{bob, fetch("SECRET"), wire.NoMessage},
		{bob, fetch("HQ"), wire.NotAuthorised},
		{bob, et.Put("ANY@HQ", ""), 0},
		{bob, et.Put("SECRET", ""), wire.NotAuthorised},
		{bob, &wire.Browse{Request: 1, Queue: "SECRET"}, wire.NotAuthorised},
		{nobody, &wire.Browse{Request: 1, Queue: "PUBLIC"}, wire.NoMessage},
		{nobody, fetch("PUBLIC"), wire.NotAuthorised},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) { requireReason(t, attempt.want, m.Client(attempt.caller).Ask(attempt.frame)) })
	}
}

func TestRevokedGrantStopsOpenWork(t *testing.T) {
	m := et.New(t, "QM", 1, "IN", "OUT")
	m.Change(func(c *config.Catalog) { grant(c, "ann", "*", config.Deliver, config.Fetch) })
	c := m.Client(engine.Caller{User: "ann"})
	c.Put("OUT", "allowed")
	require.NoError(t, c.Do(&wire.Receive{Request: 1, Queue: "IN", Messages: 1, Bytes: 1}))
	m.Change(func(c *config.Catalog) { clear(c.Grants) })
	requireReason(t, wire.NotAuthorised, c.Next().(*wire.Done).Err())
	requireReason(t, wire.NotAuthorised, c.Ask(et.Put("OUT", "refused")))
}

func TestRolesCannotUseEachOthersFrames(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	m.Change(func(c *config.Catalog) { addSender(c) })
	requireReason(t, wire.ProtocolError, m.Client(et.Admin).Do(&wire.Attach{Partner: "HQ"}))
	requireReason(t, wire.ProtocolError, m.Channel("TO.HQ").Do(et.Put("Q", "x")))
	requireReason(t, wire.WrongPartner, m.Channel("TO.HQ").Do(&wire.Attach{Partner: "OTHER"}))
}

func TestQueueWithMessagesOutlivesItsDefinition(t *testing.T) {
	m := et.New(t, "QM", 1, "FULL", "EMPTY")
	c := m.Client(et.Admin)
	c.Put("FULL", "x")
	_, err := m.Define(func(c *config.Catalog) error {
		q := c.Queues["FULL"]
		q.Usage = config.Transmission
		c.Queues["FULL"] = q
		delete(c.Queues, "EMPTY")
		return nil
	})
	requireReason(t, wire.NotEmpty, err)
	require.Len(t, m.Queues(), 3, "a refused change is refused whole")

	file := config.NewCatalog()
	file.Manager = config.NewManager("QM")
	m.Change(func(c *config.Catalog) { c.Declare(file) })
	m.PowerCut()
	require.Len(t, m.Queues(), 2)
	require.Contains(t, m.Health().Attention[0], "queue FULL is no longer defined")

	require.Len(t, m.Client(et.Admin).Take("FULL", 0), 1)
	m.Change(func(c *config.Catalog) { c.Declare(file) })
	require.Len(t, m.Queues(), 1)
}

func TestHealthWarnsOfDepthAndAge(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("DEEP", func(q *config.Queue) { q.WarnDepth = 2 })
	m.Alter("SLOW", func(q *config.Queue) { q.WarnAge = config.Duration(time.Minute) })
	c := m.Client(et.Admin)
	c.Put("DEEP", "1")
	c.Put("SLOW", "1")
	m.Now = m.Now.Add(59 * time.Second)
	require.Empty(t, m.Health().Attention)

	c.Put("DEEP", "2")
	m.Now = m.Now.Add(time.Second)
	attention := strings.Join(m.Health().Attention, "\n")
	require.Contains(t, attention, "queue DEEP holds 2 messages")
	require.Contains(t, attention, "queue SLOW has a message 1m0s old")
}

func TestQuiescingLetsBegunWorkFinish(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	busy, idle := m.Client(et.Admin), m.Client(et.Admin)
	put := et.Put("Q", "x")
	put.Tx = 1
	require.NoError(t, busy.Ask(put))
	m.Quiesce()
	requireReason(t, wire.Quiescing, idle.Ask(et.Put("Q", "x")))
	require.NoError(t, busy.Ask(put))
	require.True(t, m.Busy())
	require.NoError(t, busy.Ask(&wire.End{Request: 1, Tx: 1, Commit: true}))
	require.False(t, m.Busy())
	require.Equal(t, 2, m.Depth("Q"))
	require.True(t, m.Parting())
	busy.Close()
	require.False(t, m.Parting())
}
