package replicas

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// putThrough sends numbered messages in a pipeline, and calls strike while some are unconfirmed.
func putThrough(t *testing.T, conn *client.Conn, from, count int, strike func()) {
	ctx := harness.Context(t)
	pipeline := conn.Pipeline("Q")
	defer pipeline.Close()
	for n := range count {
		require.NoError(t, pipeline.Send(ctx, harness.Text(strconv.Itoa(from+n))))
		if n == count/2 {
			strike()
		}
	}
	for pipeline.Unconfirmed() > 0 {
		_, err := pipeline.Confirm(ctx)
		require.NoError(t, err)
	}
}

func requireNumbers(t *testing.T, m harness.Manager, count int) {
	t.Helper()
	bodies := m.Bodies("Q")
	require.Len(t, bodies, count)
	for n, body := range bodies {
		require.Equal(t, strconv.Itoa(n), body)
	}
}

func TestPutsHappenOnceThroughEachWayOfLosingTheLeader(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	g := harness.StartGroup(t, 3, harness.OpenToAll(address))
	const count = 2000
	stored := 0
	for _, way := range []struct{ lose, mend func(harness.Manager) }{
		{harness.Manager.Destroy, harness.Manager.MustStart},
		{func(m harness.Manager) { m.KillRole(admin.RoleQmgr) }, func(harness.Manager) {}},
		{func(m harness.Manager) { require.NoError(t, m.Stop()) }, harness.Manager.MustStart},
		{func(m harness.Manager) { harness.Run(t, m.Command("replica", "handover")) }, func(harness.Manager) {}},
		{
			func(m harness.Manager) { require.NoError(t, m.SignalAll(syscall.SIGSTOP)) },
			func(m harness.Manager) { require.NoError(t, m.SignalAll(syscall.SIGCONT)) },
		},
	} {
		for _, local := range []bool{true, false} {
			leader, follower, _ := g.Roles()
			at := site.AddressAt(g.IndexOf(leader), address)
			target := fmt.Sprintf("barge://%s,%s", at, site.AddressAt(g.IndexOf(follower), address))
			if local {
				target = string(follower.Dir)
			}
			putThrough(t, harness.Dial(t, target), stored, count, func() { way.lose(leader) })
			stored += count
			way.mend(leader)
		}
	}
	_, follower, _ := g.Roles()
	requireNumbers(t, follower, stored)
}

func TestHandoverIsNoFailureOfAConsumerOrOfQmgr(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, "queue = [{ name = 'Q', backout_threshold = 1 }]")
	ctx := harness.Context(t)
	leader, follower, other := g.Roles()
	leader.PutEach("held")
	_, err := other.Dial().Receive("Q", client.ReceiveOptions{}).Next(ctx)
	require.NoError(t, err)

	leader.Barge("replica", "handover", g.NameOf(follower))
	require.Equal(t, "held", leader.Barge("get", "Q", "--wait", "2m"))
	require.Zero(t, leader.Process(admin.RoleQmgr).Restarts)
}

func TestProgramThatDiesAtAFollowerFailsItsMessageAndAFollowerThatDiesDoesNot(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, "queue = [{ name = 'Q', backout_threshold = 1 }]")
	leader, follower, _ := g.Roles()
	leader.PutEach("innocent")
	_, err := follower.Dial().Receive("Q", client.ReceiveOptions{}).Next(harness.Context(t))
	require.NoError(t, err)
	follower.Destroy()
	leader.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.Held == 0 })
	require.Equal(t, 1, leader.Depth("Q"))

	follower.MustStart()
	harness.Run(t, follower.Command("get", "Q", "--exec", "--", "sh", "-c", "kill -9 $PPID"))
	leader.AwaitDepth("SYSTEM.DEAD.LETTER.QUEUE", 1)
}

func TestFollowerServesEveryCallerWithItsOwnRights(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	g := harness.StartGroup(t, 3, fmt.Sprintf(`
queue = [{ name = "Q" }, { name = "SECRET" }]
listener = [{ name = "MAIN", address = %q, protocols = ["barge", "stomp", "http", "amqp"] }]
grant = [{ who = "ANONYMOUS", queue = "Q", privileges = ["deliver", "fetch"] },
         { who = "ANONYMOUS", privileges = ["display"] }]
`, address))
	_, follower, _ := g.Roles()
	at := site.AddressAt(g.IndexOf(follower), address)
	ctx := harness.Context(t)

	conn := harness.Dial(t, "barge://"+at)
	_, err := conn.Put(ctx, "SECRET", harness.Text("x"))
	require.ErrorIs(t, err, client.ErrNotAuthorised)
	long, err := io.ReadAll(harness.Noise(3 << 20))
	require.NoError(t, err)
	_, err = conn.Put(ctx, "Q", client.Message{Body: long})
	require.NoError(t, err)
	got, err := conn.Get(ctx, "Q", 0)
	require.NoError(t, err)
	require.Equal(t, long, got.Body)

	stomp := harness.ConnectSTOMP(t, at)
	stomp.Do(harness.SendTo("Q", "by STOMP"))
	require.Equal(t, "by STOMP", follower.Barge("get", "Q"))
	amqp := harness.ConnectAMQP(t, at)
	amqp.Sender("Q").Put(harness.AMQPMessage{Body: long})
	require.Equal(t, long, amqp.Receiver("Q").Take().Body)
	_, err = amqp.AttachSender(harness.AMQPTerminus{Address: "SECRET"})
	harness.RequireAMQPError(t, err, "amqp:unauthorized-access", "privilege")
	web := harness.NewHTTPClient(t, at)
	web.Get("/metrics").RequireThat(200, `barge_replica_up{manager="QM1",replica="R3"} 1`)

	follower.AdmitSystemUsers(t)
	put := func() harness.Outcome {
		return harness.Run(t, harness.AsOrdinaryUser(follower.Command("put", "SECRET", "x")))
	}
	put().RequireFailure(t, 1, "nobody")
	follower.Barge("grant", "nobody", "SECRET", "deliver")
	require.Zero(t, put().Status)
	require.Contains(t, follower.Barge("browse", "SECRET", "--json"), `"user":"nobody"`)
}

// A client that loses its connection sends again what was not accepted, and its keys make that harmless.
func TestAMQPClientIsToldOfAFailoverAndLosesNothing(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	g := harness.StartGroup(t, 3, harness.OneQueue+fmt.Sprintf(`
[[listener]]
name = "MAIN"
address = %q
protocols = ["amqp"]
[[grant]]
who = "ANONYMOUS"
queue = "Q"
privileges = ["deliver", "fetch"]
`, address))
	leader, follower, _ := g.Roles()
	at := site.AddressAt(g.IndexOf(follower), address)
	numbered := func(n int) harness.AMQPMessage {
		text := strconv.Itoa(n)
		return harness.AMQPMessage{Body: text, Properties: harness.AMQPMap{"_AMQ_DUPL_ID": text}}
	}
	c := harness.ConnectAMQP(t, at)
	sender := c.Sender("Q")
	sender.Put(numbered(0))
	_, err := c.Receiver("Q").Next()
	require.NoError(t, err)

	const count = 400
	outcomes := make([]func() error, count)
	for n := range outcomes {
		outcomes[n] = sender.Start(numbered(n))
		if n == count/2 {
			leader.Destroy()
		}
	}
	harness.RequireAMQPError(t, c.Ends(), "amqp:connection:forced", "")
	g.Leader(2)
	harness.Eventually(t, func() error {
		c = harness.AMQPOverTCP(t, at)
		return c.Open(harness.SASLAnonymous)
	})
	sender = c.Sender("Q")
	for n, outcome := range outcomes {
		err := outcome()
		if err != nil {
			// To reject a put that may have been stored would tell the program that it was not.
			harness.RequireAMQPError(t, err, "amqp:connection:forced", "")
			sender.Put(numbered(n))
		}
	}
	requireNumbers(t, follower, count)
	held := c.Receiver("Q").Take()
	require.Equal(t, "0", held.Body)
	require.False(t, held.FirstAcquirer)
}

// joinShop returns a site that knows head office by one machine's address.
func joinShop(t testing.TB, programs string, at harness.Manager, address string) harness.Manager {
	shop := harness.NewManagerOf(t, programs, "")
	shop.MustStart()
	join := shop.Command("join", "--queues", "IN")
	join.Stdin = strings.NewReader(at.Barge("invite", "SHOP", "--address", address, "--queues", "Q"))
	o := harness.Run(t, join)
	require.Zero(t, o.Status, o.Stderr)
	return shop
}

func TestJoinedSiteLearnsAndRemembersTheOtherMachines(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, "name = 'HQ'\n"+harness.OneQueue)
	leader, follower, other := g.Roles()
	shop := joinShop(t, harness.Bin(), leader, site.AddressAt(g.IndexOf(follower), site.FreeAddress()))
	exchange := func(n int) {
		shop.Barge("put", "Q@HQ", strconv.Itoa(n))
		other.AwaitDepth("Q", int64(n+1))
		other.Barge("put", "IN@SHOP", "back")
		require.Equal(t, "back", shop.Barge("get", "IN", "--wait", "2m"))
	}
	exchange(0)

	require.NoError(t, shop.Stop())
	follower.Destroy()
	shop.MustStart()
	exchange(1)

	follower.MustStart()
	leader, _, other = g.Roles()
	require.NoError(t, leader.SignalAll(syscall.SIGSTOP))
	exchange(2)
	require.NoError(t, leader.SignalAll(syscall.SIGCONT))
	requireNumbers(t, other, 3)
	shop.AwaitCalm()
}

func TestConnectedSiteLearnsOfMachinesThatJoinLater(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 1, "name = 'HQ'\n"+harness.OneQueue)
	first := g.Machines[0]
	first.Barge("replica", "invite", "R2", "--name", "R1", "--address", g.Address(0))
	shop := joinShop(t, harness.Bin(), first, site.FreeAddress())
	shop.Barge("put", "Q@HQ", "0")
	first.AwaitDepth("Q", 1)
	g.Join(harness.NewManager(t, ""))
	g.Join(harness.NewManager(t, ""))
	g.Leader(3)
	shop.Barge("put", "Q@HQ", "1")
	first.AwaitDepth("Q", 2)

	first.Destroy()
	shop.Barge("put", "Q@HQ", "2")
	g.Machines[1].AwaitDepth("Q", 3)
}

func TestStaleFileNeverUndoesDefinitions(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, harness.OneQueue)
	first, second := g.Machines[0], g.Machines[1]
	require.NoError(t, second.Define("queue = [{ name = 'Q', max_depth = 7 }, { name = 'NEW' }]"))
	second.Barge("reload")
	for _, m := range g.Machines {
		require.NoError(t, m.Stop())
	}
	for _, m := range g.Machines {
		m.MustStart()
	}
	g.Leader(3)
	first.Barge("replica", "handover", "R1")
	require.Contains(t, first.Barge("dump"), "max_depth = 7")
	require.Contains(t, first.Barge("queue", "list"), "NEW")
	first.AwaitCalm()
}

func TestMinoritySaysSoAndConfirmsNothing(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, harness.OneQueue)
	leader, follower, other := g.Roles()
	follower.Destroy()
	other.AwaitAttention("replica " + g.NameOf(follower) + ": it has not been heard since")
	other.RequireFinding("replicas", "attention", "has not been heard")
	leader.PutEach("0")

	other.Destroy()
	leader.AwaitAttention("has been in a minority")
	harness.Run(t, leader.Command("put", "Q", "x")).RequireFailure(t, 4, "confirms nothing")
	require.Contains(t, leader.Barge("replica", "list"), g.NameOf(other))

	follower.MustStart()
	g.Leader(2)
	requireNumbers(t, follower, 1)
}
