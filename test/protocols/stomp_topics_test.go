package protocols

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

func startWithTopics(t *testing.T, definitions string) (m harness.Manager, address string) {
	return startWithSTOMP(t, definitions+
		"[[grant]]\nwho = 'app'\nqueue = 'topic=#'\nprivileges = ['deliver', 'fetch']\n")
}

func publishTo(name, body string, headers ...string) string {
	return harness.Frame("SEND", body, append(headers, "destination:/topic/"+name)...)
}

func subscribeTo(pattern string, headers ...string) string {
	return harness.Frame("SUBSCRIBE", "", append(headers, "id:1", "destination:/topic/"+pattern)...)
}

func unsubscribe(headers ...string) string { return harness.Frame("UNSUBSCRIBE", "", headers...) }

// subscriptionsOf returns the depth of each, by name.
func subscriptionsOf(m harness.Manager) map[string]int64 {
	var all []admin.SubscriptionStatus
	require.NoError(m.T, json.Unmarshal([]byte(m.Barge("subscription", "list", "--json")), &all))
	depths := map[string]int64{}
	for _, s := range all {
		depths[s.Name] = s.Depth
	}
	return depths
}

func TestSTOMPTopicsAreSpeltWithDotsOrSlashes(t *testing.T) {
	t.Parallel()
	m, address := startWithTopics(t, "")
	sender := harness.ConnectSTOMP(t, address)
	sent := []string{"prices.fruit", "prices/fruit/v1.2", "prices", "news.fruit"}
	dotted := []string{"prices.fruit", "prices/fruit/v1.2", "prices"}
	wanted := map[string][]string{
		"prices.>": dotted, "prices.#": dotted,
		"prices/#":       {"prices/fruit", "prices/fruit/v1.2", "prices"},
		"*.fruit":        {"prices.fruit", "news.fruit"},
		"+/fruit":        {"prices/fruit", "news/fruit"},
		"*/fruit/v1.2":   {"prices/fruit/v1.2"},
		"prices.fruit.*": {"prices/fruit/v1.2"},
	}
	subscribers := map[string]harness.STOMPClient{}
	for pattern := range wanted {
		subscribers[pattern] = harness.ConnectSTOMP(t, address)
		subscribers[pattern].Do(subscribeTo(pattern))
	}
	for _, name := range sent {
		require.Len(t, receiptOf(sender, publishTo(name, "x")), 1)
	}
	for pattern, names := range wanted {
		for _, name := range names {
			require.Subset(t, subscribers[pattern].Message("x").Headers,
				map[string]string{"destination": "/topic/" + name, "subscription": "1"}, pattern)
		}
		subscribers[pattern].Do(unsubscribe("id:1")) // whose receipt shows that no other came
	}
	require.Empty(t, subscriptionsOf(m))
	require.Equal(t, "true", receiptOf(sender, publishTo("prices", "x"))["barge-unheard"])
}

func TestSTOMPPublishesInOrderInTransactionsAndToLaterSubscribers(t *testing.T) {
	t.Parallel()
	m, address := startWithTopics(t, harness.OneQueue)
	c := harness.ConnectSTOMP(t, address)
	// The SUBSCRIBE waits for the first SEND's sync, and the second SEND must wait for the SUBSCRIBE.
	c.Send(harness.SendTo("Q", "synced"), subscribeTo("a.>", "selector:colour = 'red'", "exclusive:true"),
		publishTo("a.b", "blue", "colour:blue"), publishTo("a.b", "red", "colour:red"))
	got := c.Message("red")
	require.Equal(t, "a/b", got.Headers["barge-topic"])
	c.Do(forwarded(got, "Q"))

	sender := harness.ConnectSTOMP(t, address)
	for _, end := range []string{"ABORT", "COMMIT"} {
		sender.Send(harness.Frame("BEGIN", "", "transaction:t"), publishTo("a", end, "colour:red", "transaction:t"))
		sender.Do(harness.Frame(end, "", "transaction:t"))
	}
	c.Message("COMMIT")
	long := strings.Repeat("x", 300<<10)
	sender.Do(publishTo("a", long, "colour:red"))
	c.Message(long)
	require.NoError(t, c.Close())
	harness.Until(t, "the subscription has gone", func() bool { return len(subscriptionsOf(m)) == 0 })

	sender.Do(publishTo("kept", "old", "barge-retain:true"))
	sender.Do(publishTo("kept", "new", "barge-retain:true"))
	sender.Do(publishTo("kept", "passing"))
	late := harness.ConnectSTOMP(t, address)
	late.Send(subscribeTo("kept"))
	late.Do(forwarded(late.Message("new"), "Q"))
}

func TestSTOMPDurableSubscriptionsInEachBrokersWords(t *testing.T) {
	t.Parallel()
	m, address := startWithTopics(t, "")
	ways := map[string][]string{
		"1:p/+":        {"durable:true", "auto-delete:false"},
		"old:p/+":      {"persistent:true", "id:old"},
		"named":        {"durable:true", "auto-delete:false", "x-queue-name:named"},
		"till.classic": {"activemq.subscriptionName:classic"},
		"till.artemis": {"durable-subscription-name:artemis", "subscription-type:MULTICAST"},
	}
	connect := func() harness.STOMPClient { return harness.STOMPOverTCP(t, address).Connect("client-id:till") }
	depths := map[string]int64{}
	for name, headers := range ways {
		c := connect()
		c.Do(subscribeTo("p.*", headers...))
		c.Do(disconnect)
		depths[name] = 2
	}
	sender := connect()
	sender.Do(publishTo("p.a", "one"))
	sender.Do(publishTo("p.b", "stale", "barge-supersede:k"))
	sender.Do(publishTo("p.b", "two", "barge-supersede:k"))
	m.KillRole(admin.RoleQmgr)
	require.Equal(t, depths, subscriptionsOf(m))

	for name, headers := range ways {
		c := connect()
		subscribe := subscribeTo("p.*", append(headers, "ack:client-individual")...)
		c.Send(subscribe)
		first := c.Message("one")
		c.Message("two")
		c.Send(first.Settled("ACK"))
		id := "id:" + first.Headers["subscription"]
		c.Do(unsubscribe(id)) // which keeps it
		c.Send(subscribe)
		require.Equal(t, "true", c.Message("two").Headers["redelivered"], name)
		c.Do(unsubscribe(append(headers, id)...))

		c.Do(subscribe) // which is a new one, and empty
		c.Do(unsubscribe(id))
		c.Do(unsubscribe(append(headers, id, "destination:/topic/p.*")...))
	}
	require.Empty(t, subscriptionsOf(m))
}

func TestSTOMPSubscribersShareASubscriptionThatHasAName(t *testing.T) {
	t.Parallel()
	m, address := startWithTopics(t, "[[subscription]]\nname = 'AUDIT'\ntopic = 'jobs'\nuser = 'app'\n")
	sender := harness.ConnectSTOMP(t, address)
	share := func(headers ...string) (workers [2]harness.STOMPClient) {
		for i := range workers {
			workers[i] = harness.ConnectSTOMP(t, address)
			workers[i].Do(subscribeTo("jobs", append(headers, "ack:client", "prefetch-count:1")...))
		}
		sender.Do(publishTo("jobs", "a"))
		sender.Do(publishTo("jobs", "b"))
		require.ElementsMatch(t, []string{"a", "b"},
			[]string{workers[0].Expect("MESSAGE").Body, workers[1].Expect("MESSAGE").Body})
		return workers
	}
	workers := share("x-queue-name:W", "durable:true", "auto-delete:true")
	workers[0].Do(disconnect)
	require.Contains(t, subscriptionsOf(m), "W")
	workers[1].Do(disconnect)
	require.NotContains(t, subscriptionsOf(m), "W")

	workers = share("durable-subscription-name:D")
	workers[0].Send(unsubscribe("durable-subscription-name:D", "receipt:r"))
	require.Equal(t, "r", workers[0].Refused("other consumers").Headers["receipt-id"])
	workers[1].Do(disconnect)
	other := harness.ConnectSTOMP(t, address)
	other.Send(subscribeTo("jobs.>", "durable-subscription-name:D", "receipt:r"))
	require.Equal(t, "r", other.Refused(`with the pattern "jobs"`).Headers["receipt-id"])
	require.Equal(t, map[string]int64{"AUDIT": 4, "D": 2}, subscriptionsOf(m))

	auditor := harness.ConnectSTOMP(t, address)
	auditor.Subscribe("subscription=AUDIT", "client", "prefetch-count:1")
	require.Subset(t, auditor.Message("a").Headers,
		map[string]string{"destination": "/queue/subscription=AUDIT", "barge-topic": "jobs"})
	auditor.Send(unsubscribe("durable-subscription-name:AUDIT"))
	auditor.Refused("an administrator defined")
}

func TestSTOMPRefusesBadTopicsAndOptionsThatItCannotHonour(t *testing.T) {
	t.Parallel()
	m, address := startWithTopics(t, harness.OneQueue)
	long := strings.Repeat("x", 1001)
	for _, bad := range []struct{ frames, reason string }{
		{publishTo("", "x"), "it is empty"},
		{publishTo("a.*", "x"), "only for SUBSCRIBE"},
		{publishTo("a/#", "x"), "publish to one topic"},
		{publishTo("a,/topic/b", "x"), "only one"},
		{publishTo(long, "x"), "at most 1000"},
		{publishTo("a", "x", "barge-retain:yes"), "true or false"},
		{publishTo("a", "x", "barge-supersede:"+long+long), "key to supersede"},
		{harness.SendTo("Q", "x", "barge-retain:true"), "only a topic retains"},
		{harness.SendTo("Q", "x", "reply-to:/topic/a"), "replies cannot go to a topic"},
		{harness.SendTo("Q", "x", "reply-to:/queue/Q@*"), "not of the form"},
		{harness.SendTo("Q@*", "x"), "no deliver privilege"},
		{subscribeTo("a.#.b"), "must come last"},
		{subscribeTo("a/b.*"), "whole levels"},
		{subscribeTo(long), "at most 1000"},
		{subscribeTo("a", "selector:a==1"), "column 2"},
		{subscribeTo("a", "durable:yes"), "true or false"},
		{subscribeTo("a", "auto-delete:false"), "add durable:true"},
		{subscribeTo("a", "x-max-length:5"), "cannot set x-max-length"},
		{subscribeTo("a", "no-local:true"), "leave out no-local"},
		{subscribeTo("a", "subscription-type:ANYCAST"), "never ANYCAST"},
		{subscribeTo("a", "x-queue-name:n", "exclusive:true"), "leave out exclusive"},
		{subscribeTo("a", "x-queue-name:"+long[:201]), "at most 200 bytes"},
		{subscribeTo("a", "x-queue-name:"+long), "over 255 bytes"},
		{harness.Frame("SUBSCRIBE", "", "destination:/topic/a", "durable:true"), "needs a name"},
		{harness.Frame("SUBSCRIBE", "", "destination:/queue/subscription=NONE"), "no subscription"},
		{unsubscribe("activemq.subscriptionName:none"), "no subscription"},
		{unsubscribe("id:1", "durable:true"), "give the id"},
		{harness.SendTo("NONE", "x") + subscribeTo("a", "durable:true"), "no queue NONE"},
	} {
		c := harness.ConnectSTOMP(t, address)
		c.Send(bad.frames)
		c.Refused(bad.reason)
	}
	require.Empty(t, subscriptionsOf(m))

	c := harness.ConnectSTOMP(t, address)
	c.Send(subscribeTo(long[1:]), publishTo(long[1:], "longest"))
	c.Message("longest")
	// A queue's subscriber may say what it said to the first release.
	c.Do(harness.Frame("SUBSCRIBE", "", "id:q", "destination:/queue/Q", "durable:true", "x-max-length:5"))
	c.Do(unsubscribe("id:q", "durable:true", "activemq.subscriptionName:none"))
}

func TestSTOMPSubscriberGetsOnlyWhatItMayFetch(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "topic=shops/leeds/#", "fetch")
	f.Barge("grant", "ANONYMOUS", "topic=shops/+/open", "fetch")
	ann := harness.ConnectSTOMP(t, f.WithUser)
	ann.Do(subscribeTo("shops.>", "durable-subscription-name:ann"))
	for _, shop := range []string{"york", "leeds"} {
		f.Barge("publish", fmt.Sprintf("shops/%s/takings", shop), shop)
	}
	ann.Message("leeds")
	f.Barge("revoke", "ann", "topic=shops/leeds/#")
	f.Barge("revoke", "ANONYMOUS", "topic=shops/+/open")
	ann.Refused("may not read")
	f.Barge("grant", "ANONYMOUS", "topic=shops/+/open", "fetch")
	for frame, reason := range map[string]string{
		subscribeTo("shops.>", "durable-subscription-name:ann"):        "another user",
		unsubscribe("durable-subscription-name:ann"):                   "may not read",
		harness.Frame("SUBSCRIBE", "", "destination:subscription=ann"): "may not read",
	} {
		stranger := harness.ConnectSTOMP(t, f.Plain)
		stranger.Send(frame)
		stranger.Refused(reason)
	}
	require.Contains(t, subscriptionsOf(f.Manager), "ann")
}

func TestSTOMPRequestThatIsPublishedIsAnsweredAtATemporaryQueue(t *testing.T) {
	t.Parallel()
	m, address := startWithTopics(t, "")
	server := harness.ConnectSTOMP(t, address)
	server.Do(subscribeTo("ask"))
	asker := harness.ConnectSTOMP(t, address)
	asker.Do(publishTo("ask", "who?", "reply-to:/temp-queue/r"))
	server.Do(harness.Frame("SEND", "me", "destination:"+server.Message("who?").Headers["reply-to"]))
	asker.Message("me")
	require.Len(t, subscriptionsOf(m), 1)
}
