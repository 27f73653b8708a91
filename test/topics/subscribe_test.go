package topics

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestEachSubscriptionGetsWhatItMatches(t *testing.T) {
	m := start(t, harness.OneQueue)
	conn, ctx := m.Dial(), harness.Context(t)
	all := subscribe(t, conn, "#", client.SubscribeOptions{})
	fruit := subscribe(t, conn, "+/fruit", client.SubscribeOptions{Name: "FRUIT", Durable: true})
	dear := subscribe(t, conn, "prices/#", client.SubscribeOptions{Where: "price > 2"})
	m.do("subscription define FEED --topic prices/veg --to Q")
	m.do("queue define VEG --type alias --target topic=prices/veg")

	m.do("publish prices/fruit oranges --typed-property price:int=3")
	m.do("put VEG leeks --typed-property price:int=1")
	m.do("publish stock/fruit/apples none")
	require.Equal(t, []string{"oranges", "leeks", "none"}, drain(t, all))
	require.Equal(t, []string{"oranges"}, drain(t, dear))
	require.Equal(t, []string{"leeks"}, m.Bodies("Q"))
	got, err := fruit.Get(ctx, 0)
	require.NoError(t, err)
	require.Equal(t, "prices/fruit", got.Topic)
	require.Equal(t, client.Persistent, got.Persistence)

	_, err = conn.Put(ctx, "Q", *got)
	require.NoError(t, err, "a message that was got can be put again")
}

func TestPublishingInATransaction(t *testing.T) {
	m := start(t, "")
	conn, ctx := m.Dial(), harness.Context(t)
	durable := subscribe(t, conn, "t", client.SubscribeOptions{Name: "D", Durable: true})
	leaving := subscribe(t, conn, "t", client.SubscribeOptions{Name: "LEAVING", Durable: true})
	temporary := subscribe(t, conn, "t", client.SubscribeOptions{})
	undone, done := conn.Begin(), conn.Begin()
	_, err := undone.Put(ctx, client.Topic("t"), client.Message{Body: []byte("undone"), Retain: true})
	require.NoError(t, err)
	_, err = done.Put(ctx, client.Topic("t"), harness.Text("done"))
	require.NoError(t, err)
	require.Empty(t, drain(t, durable))
	require.NoError(t, leaving.CloseAndPurge(ctx), "an open transaction does not hold that up")
	require.NoError(t, undone.Backout(ctx))
	require.NoError(t, done.Commit(ctx))
	require.Equal(t, []string{"done"}, drain(t, temporary))
	m.crash()
	require.Equal(t, []string{"done"}, drain(t, durable))
	require.Zero(t, m.health().Topics.Retained)
	require.Equal(t, 1, m.health().Topics.Subscriptions)
}

func TestSharingAndResuming(t *testing.T) {
	m := start(t, "")
	conn, ctx := m.Dial(), harness.Context(t)
	shared := client.SubscribeOptions{Name: "S"}
	first, second := subscribe(t, conn, "t", shared), subscribe(t, m.Dial(), "t", shared)
	publish(t, conn, "t", "one", "two")
	_, err := first.Get(ctx, 0)
	require.NoError(t, err)
	require.NoError(t, first.Close(ctx))
	require.Equal(t, []string{"two"}, drain(t, second))
	m.refuses(failed, "temporary subscription named S", "subscription define S --topic t")
	m.refuses(failed, "is temporary", "subscription delete S")
	require.NoError(t, second.Close(ctx))
	require.Zero(t, m.health().Topics.Subscriptions)

	durable := client.SubscribeOptions{Name: "client 7|orders", Durable: true}
	require.NoError(t, subscribe(t, conn, "t", durable).Close(ctx))
	publish(t, conn, "t", "three")
	_, err = conn.Subscribe(ctx, "other", durable)
	require.ErrorIs(t, err, client.ErrExists)
	m.Barge("subscription", "alter", durable.Name, "--description", "made by a program")
	m.crash()
	h := subscribe(t, conn, "t", durable)
	require.ErrorIs(t, h.CloseAndDelete(ctx), client.ErrNotEmpty)
	require.Equal(t, []string{"three"}, drain(t, h))
	require.NoError(t, h.CloseAndDelete(ctx))
	require.NotContains(t, m.do("dump"), "subscription")
}

func TestRetainedMessages(t *testing.T) {
	m := start(t, "")
	for _, words := range []string{"a/1 old", "a/1 new", "a/2 two", "a whole", "ab other"} {
		m.do("publish %s --retain", words)
	}
	m.do("publish a/1 passing")
	m.crash()
	require.Equal(t, "whole\nnew\ntwo\n", m.do("subscribe a/# --all --lines"))
	m.do("subscription define D --topic +/2")
	m.do("subscription alter D --max-depth 5")
	require.Equal(t, []string{"two"}, m.held("D"))
	require.Contains(t, m.do("topic clear a/+ --json"), "deleted 2 retained messages")
	require.Equal(t, "whole\nother\n", m.do("subscribe # --all --lines"))
	require.Equal(t, []string{"two"}, m.held("D"))
}

func TestLimits(t *testing.T) {
	m := start(t, "")
	conn := m.Dial()
	m.do("subscription define REFUSES --topic r --max-depth 1")
	m.do("subscription define DEPTH --topic # --max-depth 2 --if-full drop-oldest")
	m.do("subscription define BYTES --topic b --max-bytes 2500 --if-full drop-oldest")
	m.do("subscription define AGE --topic a --max-age 1s --if-full drop-oldest")
	m.do("subscription define STALE --topic s --max-age 1s")
	m.do("subscription define UNREAD --topic s --warn-age 1s")
	publish(t, conn, "a", "aged")
	publish(t, conn, "s", "stale")
	publish(t, conn, "r", "one")
	m.refuses(failed, "subscription REFUSES is full at 1 message", "publish r two")
	require.Equal(t, []string{"stale", "one"}, m.held("DEPTH"), "nobody gets what one refuses")
	m.AwaitAttention("publishers are refused: subscription REFUSES is full")

	waiting := harness.StartInBackground(t, m.Command("publish", "r", "three", "--wait", "1m"))
	require.Equal(t, "one", m.do("get subscription=REFUSES"))
	require.NoError(t, waiting.Wait())
	require.Equal(t, []string{"one", "three"}, m.held("DEPTH"))
	require.EqualValues(t, 2, m.subscription("DEPTH").Dropped)

	long := strings.Repeat("x", 1000)
	publish(t, conn, "b", "1"+long, "2"+long, "3"+long)
	require.Equal(t, []string{"2" + long, "3" + long}, m.held("BYTES"))

	m.AwaitAttention("subscription AGE has dropped 1 message, the last because a message had waited for its max_age")
	require.Empty(t, m.held("AGE"))
	m.AwaitAttention("subscription STALE has a message older than its max_age")
	m.refuses(failed, "older than its max_age", "publish s more")
	m.AwaitAttention("nobody reads subscription UNREAD, which holds 1 message")
	require.Contains(t, m.health().Topics.Unread, "UNREAD")
}

func TestASlowTemporarySubscriberStopsNobody(t *testing.T) {
	m := start(t, "")
	conn := m.Dial()
	slow := subscribe(t, conn, "t", client.SubscribeOptions{Name: "SLOW"})
	const count, fit = 18, 15 // in its 64 MiB
	for n := range count {
		publish(t, conn, "t", fmt.Sprint(n, strings.Repeat("x", 4<<20-8)))
	}
	require.EqualValues(t, count-fit, m.subscription("SLOW").Dropped)
	require.Equal(t, fmt.Sprint(count-fit), drain(t, slow)[0][:1])
}

func TestASubscriptionIsKeptForItsMessages(t *testing.T) {
	m := start(t, harness.OneQueue+"[[subscription]]\nname = 'S'\ntopic = 't'\n")
	m.do("publish t one")
	m.refuses(failed, "holds 1 message", "subscription delete S")
	m.refuses(failed, "holds 1 message", "subscription alter S --to Q")
	require.NoError(t, os.WriteFile(m.Dir.Config(), []byte(harness.OneQueue), 0o600))
	m.do("reload")
	m.AwaitAttention("subscription S is no longer defined, but is kept for its 1 message")
	require.Regexp(t, `"unheard": ?1`, m.do("publish t two --json"))
	m.crash()
	require.Equal(t, []string{"one"}, m.held("S"))
	require.Contains(t, m.do("subscription delete S --purge --json"), "deleted 1 message from subscription S")
	m.AwaitCalm()
}

func TestBadInput(t *testing.T) {
	m := start(t, harness.OneQueue)
	m.refuses(usage, "only for a subscriber's pattern", "publish a/+ x")
	m.refuses(usage, "# must come last", "subscribe a/#/b --all")
	m.refuses(failed, "subscribe to it", "get topic=a")
	m.refuses(failed, "has no subscription", "get subscription=NONE")
	m.refuses(failed, "sends to no site that fits Q@*", "put Q@* x")
	m.refuses(usage, "topic: is missing", "subscription define S")
	m.refuses(usage, "could make a loop", "subscription define S --topic a --to topic=b")
	m.refuses(usage, "would not be defined", "subscription define S --topic a --to NONE")
	m.refuses(usage, "holds its own messages", "subscription define S --topic a --to Q --max-depth 1")
	m.refuses(usage, "if_full", "subscription define S --topic a --if-full skip")
	m.refuses(usage, "where", "subscription define S --topic a --where (")
	m.refuses(usage, "deliver is to publish", "grant ANONYMOUS topic=a browse")
	m.refuses(usage, "is this manager", "subscription define S --topic a --to @QM1")
	m.refuses(usage, "cannot be delayed", "publish a x --retain --delay 1h")
	m.do("queue define A --type alias --target topic=a")
	m.refuses(usage, "leads to a topic", "queue alter Q --copy-to A")
	m.do("subscription define S --topic a --to Q")
	m.refuses(usage, `subscription "S": to`, "queue delete Q")
	_, err := m.Dial().Put(harness.Context(t), "Q", client.Message{Retain: true})
	require.ErrorContains(t, err, "only a topic retains")
	require.Empty(t, m.Bodies("Q"))
}

func TestAPatternShowsOnlyWhatItsUserMayFetch(t *testing.T) {
	address := site.FreeAddress()
	m := start(t, harness.OpenToAll(address))
	owner, anyone, ctx := m.Dial(), harness.Dial(t, "barge://"+address), harness.Context(t)
	durable := client.SubscribeOptions{Name: "MINE", Durable: true}
	_, err := anyone.Subscribe(ctx, "#", durable)
	require.ErrorIs(t, err, client.ErrNotAuthorised, "a grant on * is not one on topics")
	_, err = anyone.Put(ctx, client.Topic("open/a"), harness.Text("x"))
	require.ErrorContains(t, err, "barge grant ANONYMOUS 'topic=open/a' deliver")

	m.do("grant ANONYMOUS topic=open/# fetch")
	m.do("grant ANONYMOUS topic=soon/+ fetch")
	m.do("publish secret/kept s --retain")
	m.do("publish open/kept retained --retain")
	m.do("subscription define THEIRS --topic #")
	_, err = anyone.Subscribe(ctx, "secret/#", client.SubscribeOptions{})
	require.ErrorIs(t, err, client.ErrNotAuthorised)
	h := subscribe(t, anyone, "#", durable)
	publish(t, owner, "secret/a", "s")
	publish(t, owner, "soon/a", "before")
	m.do("revoke ANONYMOUS topic=soon/+")
	publish(t, owner, "soon/a", "after")
	publish(t, owner, "open", "open")
	require.Equal(t, []string{"retained", "before", "open"}, drain(t, h))
	require.Equal(t, "drop-oldest", string(m.subscription("MINE").IfFull))

	_, err = anyone.Get(ctx, "subscription=THEIRS", 0)
	require.ErrorIs(t, err, client.ErrNotAuthorised)
	_, err = anyone.Subscribe(ctx, "#", client.SubscribeOptions{Name: "THEIRS", Durable: true})
	require.ErrorIs(t, err, client.ErrInUse)
	_, err = anyone.Put(ctx, "subscription=MINE", harness.Text("forged"))
	require.Error(t, err)
	m.do("revoke ANONYMOUS topic=open/#")
	_, err = h.Get(ctx, 0)
	require.ErrorIs(t, err, client.ErrNotAuthorised)
}

func TestASubscriptionGoesWithItsUser(t *testing.T) {
	m := start(t, "")
	m.do("user define ann")
	m.do("grant ann topic=# fetch")
	m.do("subscription define EMPTY --topic none --user ann")
	m.do("subscription define FULL --topic t --user ann")
	m.do("publish t one")
	m.do("user delete ann")
	require.Equal(t, 1, m.health().Topics.Subscriptions)
	require.Empty(t, m.subscription("FULL").User)
	require.Equal(t, []string{"one"}, m.held("FULL"))
}

func TestSubscribeGoesOnThroughARestart(t *testing.T) {
	m := start(t, "")
	command := m.Command("subscribe", "t", "--lines", "--count", "2")
	output, err := command.StdoutPipe()
	require.NoError(t, err)
	subscriber := harness.StartInBackground(t, command)
	lines := bufio.NewScanner(output)
	for _, body := range []string{"before", "after"} {
		harness.Until(t, "a subscription", func() bool {
			health, _ := m.Health(t.Context())
			return health.Topics.Subscriptions == 1
		})
		m.do("publish t %s", body)
		require.True(t, lines.Scan())
		require.Equal(t, body, lines.Text())
		if body == "before" {
			harness.Until(t, "its removal", func() bool { return m.health().Messages == 0 })
			m.crash()
		}
	}
	require.NoError(t, subscriber.Wait())
	require.Contains(t, subscriber.Errors.String(), "what was published meanwhile is missed")
}

func TestAFullDiskRefusesPublishersAndStillDrains(t *testing.T) {
	m := start(t, "max_disk = '64MiB'\n")
	conn, ctx := m.Dial(), harness.Context(t)
	var handles []*client.Handle
	for n := range 20 {
		handles = append(handles, subscribe(t, conn, "t", client.SubscribeOptions{Name: fmt.Sprint(n), Durable: true}))
	}
	body := client.Message{Body: make([]byte, 200<<10)}
	stored := 0
	for ; ; stored++ {
		if _, err := conn.Put(ctx, client.Topic("t"), body); err != nil {
			require.ErrorIs(t, err, client.ErrNoSpace)
			break
		}
	}
	require.Greater(t, stored, 200, "each body is stored once")
	m.crash()
	require.Len(t, drain(t, handles[0]), stored)
	for _, h := range handles {
		require.NoError(t, h.CloseAndPurge(ctx))
	}
	subscribe(t, conn, "t", client.SubscribeOptions{})
	m.do("subscription define NEXT --topic t")
	_, err := conn.Put(ctx, client.Topic("t"), body, client.WaitForRoom(site.Patience))
	require.NoError(t, err)
	require.False(t, slices.ContainsFunc(m.Running(), func(p admin.Process) bool { return p.Restarts > 1 }))
}

func TestDroppingSparesWhatItCan(t *testing.T) {
	m := start(t, "")
	conn, ctx := m.Dial(), harness.Context(t)
	m.do("subscription define BYTES --topic b --max-bytes 2KiB --if-full drop-oldest")
	publish(t, conn, "b", "one", strings.Repeat("x", 5000))
	tx := conn.Begin()
	for range 2 {
		_, err := tx.Put(ctx, client.Topic("b"), client.Message{Body: make([]byte, 1900)})
		require.NoError(t, err)
	}
	publish(t, conn, "b", "two")
	require.NoError(t, tx.Backout(ctx))
	require.Equal(t, []string{"one", "two"}, m.held("BYTES"))
	require.EqualValues(t, 1, m.subscription("BYTES").Dropped)

	m.do("subscription define LATEST --topic l --max-depth 1 --if-full drop-oldest")
	publish(t, conn, "l", "held")
	_, err := conn.Begin().Get(ctx, "subscription=LATEST", 0)
	require.NoError(t, err)
	publish(t, conn, "l", "passed", "latest")
	require.Equal(t, []string{"held", "latest"}, m.held("LATEST"))
}

func TestASubscriberCannotFillTheManager(t *testing.T) {
	address := site.FreeAddress()
	m := start(t, "max_disk = '64MiB'\n"+harness.OpenToAll(address))
	m.do("grant ANONYMOUS topic=# fetch")
	owner, anyone, ctx := m.Dial(), harness.Dial(t, "barge://"+address), harness.Context(t)
	body := strings.Repeat("x", 200<<10)
	for n := range 12 {
		name := fmt.Sprint(n)
		subscribe(t, anyone, name, client.SubscribeOptions{Name: name, Durable: true})
		for range 30 {
			_, err := owner.Put(ctx, client.Topic(name), harness.Text(body), client.WaitForRoom(site.Patience))
			require.NoError(t, err)
		}
	}
	require.Less(t, m.health().Messages, int64(64))

	for range 1400 {
		subscribe(t, anyone, "wide", client.SubscribeOptions{})
	}
	publish(t, owner, "wide", body)
	_, err := owner.Put(ctx, "Q", client.Message{Body: []byte(body), Persistence: client.NonPersistent})
	require.NoError(t, err)
}

func TestAReloadKeepsTheGroupsOfASubscriber(t *testing.T) {
	m := start(t, "[[subscription]]\nname = 'S'\ntopic = 't'\nuser = 'nobody'\n")
	m.AdmitSystemUsers(t)
	m.do("grant nogroup topic=t fetch")
	resume := m.Command("subscribe", "t", "--durable", "S", "--all")
	harness.Run(t, harness.AsOrdinaryUser(resume)).RequireFailure(t, 3, "no message")
	m.do("reload")
	m.do("publish t one")
	require.Equal(t, []string{"one"}, m.held("S"))
}

func TestAWatchedFileStaysUntilASubscriptionTakesIt(t *testing.T) {
	m := start(t, "")
	outbox := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outbox, "f"), nil, 0o600))
	command := "publish t --once --settle 0 --delete --watch " + outbox
	m.refuses(failed, "no subscription took it", command)
	require.FileExists(t, filepath.Join(outbox, "f"))
	m.do("subscription define S --topic t")
	m.do("%s", command)
	require.Len(t, m.held("S"), 1)
	require.NoFileExists(t, filepath.Join(outbox, "f"))
}
