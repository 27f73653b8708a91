package protocols

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

func TestHTTPPutsToManySitesAndSupersedes(t *testing.T) {
	t.Parallel()
	m, v := startWithHTTP(t, `name = 'HQ'
channel = [
	{name = 'TO.S1', type = 'sender', partner = 'S1', allow = ['127.0.0.1']},
	{name = 'TO.S2', type = 'sender', partner = 'S2', allow = ['127.0.0.1']},
]
`)
	for _, day := range []string{"monday", "tuesday"} {
		message := `{"body": "` + day + `", "supersede": "list"}`
		v.Do("POST", "/api/v1/queues/PRICES@*/messages", message).RequireThat(201, "id")
	}
	require.Equal(t, []string{"tuesday"}, m.Bodies("S1"))
	require.Equal(t, []string{"tuesday"}, m.Bodies("S2"))
	v.Do("POST", "/api/v1/queues/PRICES@X*/messages", `{}`).RequireThat(404, "no site that fits")
	v.Do("POST", "/api/v1/queues/PRICES@S1/messages", `{"retain": true}`).RequireThat(400, "only a topic retains")
	v.Get("/metrics").RequireThat(200, "\nbarge_superseded_total{manager=\"HQ\"} 2\n")
	v.Get("/metrics").RequireThat(200, "\nbarge_queue_superseded_total{manager=\"HQ\",queue=\"S1\"} 1\n")
}

func TestHTTPPublishesAndShowsSubscriptions(t *testing.T) {
	t.Parallel()
	m, v := startWithHTTP(t, "name = 'A'\n")
	const fruit, tills = "/api/v1/topics/prices%2Ffruit/messages", "/api/v1/subscriptions/all%2Ftills"
	require.JSONEq(t, "[]", v.Get("/api/v1/subscriptions").Body)
	v.Do("POST", fruit, `{"body": "pears", "retain": true}`).RequireThat(201, `"unheard":true`)
	v.Do("POST", "/api/v1/topics/~news/messages", `{"retain": true}`).RequireThat(201, `"unheard":true`)
	m.Barge("subscription", "define", "all/tills", "--topic", "prices/#")
	m.Barge("subscription", "define", "aloof", "--topic", "other")
	heard := v.Do("POST", fruit, `{"body": "plums"}`)
	heard.RequireThat(201, "id")
	require.NotContains(t, heard.Body, "unheard")

	listed := listedAt(v, tills+"/messages")
	require.Len(t, listed, 2)
	require.Equal(t, "prices/fruit", listed[0].Topic)
	require.Equal(t, "plums", v.Get(tills+"/messages/"+listed[1].ID+"/body").Body)
	v.Get(tills).RequireThat(200, `"depth":2`)
	names := func(query string) (all []string) {
		for _, s := range harness.Decoded[[]admin.SubscriptionStatus](v.Get("/api/v1/subscriptions" + query)) {
			all = append(all, s.Name)
		}
		return all
	}
	require.Equal(t, []string{"all/tills", "aloof"}, names(""))
	require.Equal(t, []string{"aloof"}, names("?search=OTH"))
	for query, want := range map[string]int{"": 2, "?limit=1": 1, "?pattern=prices/%23": 1, "?pattern=x": 0} {
		require.Len(t, harness.Decoded[[]admin.Retained](v.Get("/api/v1/topics"+query)), want, query)
	}

	v.Get("/api/v1/subscriptions/nobody").RequireThat(404, "no subscription")
	v.Get("/api/v1/subscriptions/nobody/messages").RequireThat(404, "no subscription")
	v.Do("POST", "/api/v1/topics/a%2F+/messages", `{}`).RequireThat(400, `"reason":2425`)
	for _, path := range []string{"topics?pattern=a%23", "topics?pattern=%FF", "topics?limit=0", "subscriptions?x=1"} {
		require.Equal(t, 400, v.Get("/api/v1/"+path).Status, path)
	}

	m.Barge("revoke", "ops", "--admin")
	v.Do("POST", fruit, `{}`).RequireThat(401, "topic=prices/fruit")
	for _, path := range []string{"/api/v1/subscriptions", tills, tills + "/messages", "/api/v1/topics"} {
		require.Equal(t, 401, v.Get(path).Status, path)
	}
	m.Barge("grant", "ops", "--admin", "display")
	require.Equal(t, 401, v.Get(tills+"/messages").Status)
}

func TestMetricsHaveTheDeepestDurableSubscriptions(t *testing.T) {
	t.Parallel()
	var many strings.Builder
	for i := range 600 {
		fmt.Fprintf(&many, "{name = 'idle-%03d', topic = 'idle'},\n", i)
	}
	m, v := startWithHTTP(t, "name = 'A'\nqueue = [{name = 'Q'}]\nsubscription = [\n"+many.String()+`
	{name = 'short', topic = 'p', max_depth = 2, max_bytes = '1MiB', if_full = 'drop-oldest'},
	{name = 'feed', topic = 'p', to = 'Q'},
]
`)
	_, err := m.Dial().Subscribe(t.Context(), "p", client.SubscribeOptions{Name: "passing"})
	require.NoError(t, err)
	m.Barge("publish", "p", "--lines", "1\n2\n3")
	m.Barge("publish", "q", "x", "--retain")

	metrics := v.Get("/metrics").Body
	for _, sample := range []string{
		`barge_subscriptions{manager="A"} 603`,
		`barge_subscriptions_unread{manager="A"} 1`,
		`barge_subscriptions_dropped_total{manager="A"} 1`,
		`barge_subscriptions_attention_items{code="subscription_dropping",manager="A"} 1`,
		`barge_subscriptions_attention_items{code="subscription_full",manager="A"} 0`,
		`barge_published_total{manager="A"} 4`,
		`barge_unheard_total{manager="A"} 1`,
		`barge_retained{manager="A"} 1`,
		`barge_subscription_depth{manager="A",subscription="short"} 2`,
		`barge_subscription_max_depth{manager="A",subscription="short"} 2`,
		`barge_subscription_dropped_total{manager="A",subscription="short"} 1`,
		`barge_subscription_matched_total{manager="A",subscription="short"} 3`,
		`barge_subscription_matched_total{manager="A",subscription="feed"} 3`,
	} {
		require.Contains(t, metrics, "\n"+sample+"\n")
	}
	require.Equal(t, 500, strings.Count(metrics, "\nbarge_subscription_matched_total{"))
	require.NotContains(t, metrics, "passing")

	manual, err := os.ReadFile(harness.Checkout + "/docs/metrics.md")
	require.NoError(t, err)
	for _, family := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(metrics, -1) {
		require.Contains(t, string(manual), "`"+family[1]+"`")
	}
}
