package protocols

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

const restTopics = "/ibmmq/rest/v3/messaging/qmgr/QM1/topic/"

func TestEveryProtocolPutsToManySitesAndSupersedes(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	definitions := fmt.Sprintf(`
[[listener]]
name = "ALL"
address = %q
protocols = ["stomp", "http", "classic"]
user = "app"
[[group]]
name = "north"
members = ["site:SHOP1", "site:SHIP"]
[[queue]]
name = "EVERY"
type = "alias"
target = "PRICES@*"
`, address)
	sites := []string{"SHOP1", "SHOP2", "SHIP"}
	for _, name := range sites { // none of which calls, so its messages wait
		definitions += fmt.Sprintf(
			"[[channel]]\nname = 'TO.%s'\ntype = 'sender'\npartner = %[1]q\nallow = ['127.0.0.1']\n", name)
	}
	m := harness.StartManager(t, definitions)
	m.Barge("grant", "app", "PRICES@*", "deliver")
	m.Barge("grant", "app", "EVERY", "deliver")
	c := harness.ConnectSTOMP(t, address)
	v := harness.NewHTTPClient(t, address).With(harness.CSRFHeader, "")
	puts := map[string]func(to, body string){
		"s": func(to, body string) { c.Do(harness.SendTo(to, body, "barge-supersede:s")) },
		"r": func(to, body string) {
			v.With("barge-supersede", "r").Do("POST", harness.RESTPath("v3", to), body).RequireThat(201, "")
		},
		"c": func(to, body string) {
			frame := harness.ClassicFrame(t, classic.Put, to+"#c", 1, body)
			require.Empty(t, harness.CallClassic(t, address, frame).Finish().Answer())
		},
	}
	want := map[string][]string{}
	for key, put := range puts {
		put("PRICES@*", key+" stale")
		put("EVERY", key+" all")
		put("PRICES@SHOP*", key+" shops")
		put("PRICES@north", key+" north")
		want["SHOP1"] = append(want["SHOP1"], key+" north")
		want["SHOP2"] = append(want["SHOP2"], key+" shops")
		want["SHIP"] = append(want["SHIP"], key+" north")
	}
	harness.CallClassic(t, address, harness.ClassicFrame(t, classic.Put, "EVERY#", 1, "x")).Finish().RequireReset()
	for _, name := range sites {
		require.Equal(t, want[name], m.Bodies(name), name)
	}
}

func TestClassicPublishesAndReadsASubscription(t *testing.T) {
	t.Parallel()
	m, address := harness.StartClassic(t, `
[[queue]]
name = "NEWS"
type = "alias"
target = "topic=news/from/the/old/tills"
[[subscription]]
name = "S"
topic = "news/#"
user = "legacy"
`)
	m.Barge("grant", "legacy", "NEWS", "deliver")
	m.Barge("grant", "legacy", "topic=news/#", "deliver,fetch")
	frame := func(op classic.Op, name, data string) string { return harness.ClassicFrame(t, op, name, 1, data) }
	puts := frame(classic.Put, "NEWS", "one") + frame(classic.Put, "topic=news/a", "two")
	require.Empty(t, harness.CallClassic(t, address, puts).Finish().Answer())
	require.Equal(t, frame(classic.Put, "subscription=S", "one")+frame(classic.Put, "subscription=S", "two"),
		harness.CallClassic(t, address, frame(classic.Get, "subscription=S", "")).Answer())
}

func TestRESTPublishes(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, harness.OneQueue)
	unheard := v.With("barge-retain", "true").Do("POST", restTopics+"kept/message", "retained")
	unheard.RequireThat(201, "")
	require.Equal(t, "true", unheard.Header.Get("barge-unheard"))
	m.Barge("subscription", "define", "S", "--topic", "#")
	take := func() harness.Response { return v.Do("DELETE", harness.RESTPath("v3", "subscription=S"), "") }
	take().RequireThat(200, "retained")

	for written, name := range map[string]string{
		"sport/football": "sport/football", "%2Fsport/football%2F": "/sport/football/", "a%2F%2Fb": "a//b",
		"message/message": "message/message", "v1%2E2/50%25%3F": "v1.2/50%?", "~caf%C3%A9": "~café",
	} {
		put := v.With("ibm-mq-md-priority", "7").With("ibm-mq-md-replyTo", "Q").With("ibm-mq-usr", "n;5;integer").
			Do("POST", restTopics+written+"/message", name)
		put.RequireThat(201, "")
		require.Empty(t, put.Header.Get("barge-unheard"))
		got := take()
		got.RequireThat(200, name)
		topic, err := url.PathUnescape(got.Header.Get("barge-topic"))
		require.NoError(t, err)
		require.Equal(t, name, topic)
		for header, value := range map[string]string{
			"ibm-mq-md-priority": "7", "ibm-mq-md-replyTo": "Q@QM1", "ibm-mq-usr": "n;5;integer",
			"ibm-mq-md-messageId": put.Header.Get("ibm-mq-md-messageId"),
		} {
			require.Equal(t, value, got.Header.Get(header))
		}
	}
	long := strings.Repeat("x", 300<<10)
	v.Do("POST", restTopics+"a/b/message", long).RequireThat(201, "")
	require.Equal(t, long, take().Body)

	for _, written := range []string{"a/+", "%23", "$a", "a//b", "a/../b", "a%0Ab", strings.Repeat("x", 1001)} {
		v.Do("POST", restTopics+written+"/message", "x").RequireThat(400, `"reasonCode":2425`)
	}
	v.Do("POST", restTopics+"a/b", "x").RequireThat(404, "no such route")
	v.Do("POST", restTopics+"a%2Fmessage", "x").RequireThat(404, "no such route")
	v.Get(restTopics+"a/message").RequireThat(405, "use POST")
	v.Get(harness.RESTPath("v3", "subscription=NONE")).RequireThat(404, `"reasonCode":2428`)
	v.With("barge-retain", "yes").Do("POST", restTopics+"a/message", "x").RequireThat(400, "true or false")
	v.With("barge-retain", "true").Do("POST", harness.RESTQ, "x").RequireThat(400, "only a topic")
	harness.NewHTTPClient(t, addressOf(v)).Do("POST", restTopics+"a/b/message", "x").RequireThat(403, "csrf")
	take().RequireThat(204, "")
}
