package estate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

// ends returns the outcome and the last event of each target of a trace.
func ends(m harness.Manager, query string) map[string]string {
	m.T.Helper()
	found := map[string]string{}
	for _, e := range report[[]admin.TraceEvent](m, "trace", query) {
		if e.Outcome != "" {
			require.NotContains(m.T, found, e.Target)
			found[e.Target] = string(e.Outcome) + " " + e.Event
		}
	}
	return found
}

func TestTraceSaysWhichSitesHaveAMessage(t *testing.T) {
	t.Parallel()
	hq := startOffice(t)
	s1, s2 := hq.open("S1", shared), hq.open("S2", shared)
	hq.invite("S3", shared)
	hq.Barge("put", "PRICES@*", "monday", "--key", "monday", "--supersede", "list")
	hq.Barge("put", "NOWHERE@S*", "x", "--key", "astray")
	hq.AwaitDepth("S1", 0)
	hq.AwaitDepth("S2", 0)
	require.Equal(t, "monday", take(s1.Manager, "PRICES"))
	require.Equal(t, map[string]string{
		"PRICES@S1": "reached delivered", "PRICES@S2": "reached waiting", "PRICES@S3": "pending waiting",
	}, ends(hq.Manager, "monday"))
	text := hq.Barge("trace", "monday")
	require.Regexp(t, `HQ +put +by \S+ for PRICES@\*\n.* HQ +queued +on queue S1 for PRICES@S1\n`, text)
	require.True(t, strings.HasSuffix(text, "\nit has reached 2 of 3\non its way to 1: PRICES@S3\n"), text)
	require.Regexp(t, `\nmissed by 2: NOWHERE@S1 \(on `+deadLetters+`\), NOWHERE@S2 `, hq.Barge("trace", "astray"))

	hq.Barge("subscription", "define", "ALL", "--topic", "news", "--to", "PRICES@S1")
	hq.Barge("subscription", "define", "LOST", "--topic", "news", "--to", "NOWHERE@S1")
	hq.Barge("publish", "news", "x", "--key", "news")
	hq.AwaitDepth("S1", 0)
	require.Equal(t, map[string]string{"PRICES@S1": "reached waiting", "NOWHERE@S1": "missed waiting"},
		ends(hq.Manager, "news"))
	require.Contains(t, hq.Barge("trace", "news"), "on queue S1 for PRICES@S1 by subscription ALL\n")

	hq.Barge("subscription", "define", "OUT", "--topic", "offers", "--to", "@*")
	s1.Barge("subscription", "define", "TILL", "--topic", "#")
	s1.Barge("grant", "site:HQ", "topic=#", "deliver")
	s2.Barge("grant", "site:HQ", "topic=#", "deliver")
	hq.Barge("publish", "offers", "x", "--key", "offer")
	hq.AwaitDepth("S1", 0)
	hq.AwaitDepth("S2", 0)
	require.Equal(t, map[string]string{
		"subscription=TILL@S1": "reached waiting", "topic=offers@S2": "missed unheard",
		"SYSTEM.PUBLISH@S3": "pending waiting",
	}, ends(hq.Manager, "offer"))

	hq.shut(s2)
	hq.Barge("put", "PRICES@*", "tuesday", "--supersede", "list")
	require.Equal(t, map[string]string{
		"PRICES@S1": "reached delivered", "PRICES@S2": "confirmed crossed", "PRICES@S3": "missed superseded",
	}, ends(hq.Manager, "monday"))
	require.Contains(t, hq.Barge("trace", "monday"), "\nit has reached 2 of 3, counting 1 that confirmed it "+
		"and could not say more\nmissed by 1: PRICES@S3 (superseded)\n")
}

func TestTraceHasALineForEachOfTwoThousandSites(t *testing.T) {
	t.Parallel()
	const sites = 2000
	var text strings.Builder
	text.WriteString("name = 'HQ'\nchannel = [\n{name = 'SITES.OUT', type = 'sender', shared = true},\n")
	for i := range sites {
		fmt.Fprintf(&text, "{name = 'HQ.S%04d', type = 'sender', carried_by = 'SITES.OUT', partner = 'S%04[1]d', "+
			"tls = true, peers = ['sha256:%064[1]x']},\n", i)
	}
	m := harness.StartManager(t, text.String()+"]\n")
	m.Barge("put", "PRICES@*", "x", "--key", "list")
	m.Barge("queue", "clear", "S0007")

	lines := strings.Split(strings.TrimSpace(m.Barge("trace", "list")), "\n")
	require.Len(t, lines, 2+sites+3)
	require.Regexp(t, `^now +HQ +waiting +on queue S1999 for PRICES@S1999$`, lines[sites])
	require.Equal(t, "it has reached 0 of 2000", lines[sites+2])
	require.Regexp(t, `^on its way to 1999: PRICES@S0000, .* and 1989 more$`, lines[sites+3])
	require.Equal(t, "missed by 1: PRICES@S0007 (cleared)", lines[sites+4])
}

func TestTraceSaysWhatEachSubscriptionDidWithAPublication(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, `name = 'A'
queue = [{name = 'FED'}, {name = 'SHUT', inhibit_put = true}]
subscription = [
	{name = 'a@b', topic = 'p/#'},
	{name = 'short', topic = 'p/#', max_depth = 1, if_full = 'drop-oldest'},
	{name = 'poisoned', topic = 'p/1', backout_threshold = 1},
	{name = 'deleted', topic = 'p/1'},
	{name = 'feeds', topic = 'p/1', to = 'FED'},
	{name = 'skips', topic = 'p/1', to = 'SHUT', if_full = 'skip'},
]
`)
	m.Barge("publish", "p/1", "first", "--key", "first")
	m.Barge("publish", "p/2", "second")
	take(m, "subscription=a@b")
	m.Barge("subscription", "clear", "deleted")
	tx := m.Dial().Begin()
	_, err := tx.Get(t.Context(), "subscription=poisoned", 0)
	require.NoError(t, err)
	require.NoError(t, tx.Backout(t.Context()))
	m.AwaitDepth(deadLetters, 1)
	require.Equal(t, map[string]string{
		"subscription=a@b": "reached delivered", "subscription=short": "missed dropped",
		"subscription=poisoned": "missed waiting", "subscription=deleted": "missed cleared",
		"FED": "reached waiting", "subscription=skips": "missed dropped",
	}, ends(m, "first"))
	text := m.Barge("trace", "first")
	require.Regexp(t, `published +by \S+ on topic p/1\n`, text)
	require.Regexp(t, `delivered +from subscription a@b to `, text)
	require.Regexp(t, `dropped +by subscription skips: .*SHUT`, text)

	m.Barge("queue", "move", deadLetters)
	require.Equal(t, "reached waiting", ends(m, "first")["subscription=poisoned"])

	m.Barge("publish", "q", "x", "--key", "alone")
	require.Equal(t, []string{"A published", "A unheard"}, story(m, "alone"))
	require.True(t, strings.HasSuffix(m.Barge("trace", "alone"), "\nno subscription took it\n"))

	m.Barge("publish", "q", "x", "--key", "kept", "--retain")
	m.Barge("subscription", "define", "late", "--topic", "q")
	m.Barge("publish", "q", "y", "--retain")
	require.Equal(t, []string{
		"A published", "A unheard", "A retained (retained)", "A republished", "A queued subscription=late",
		"A superseded (retained)", "A waiting subscription=late",
	}, story(m, "kept"))
	require.True(t, strings.HasSuffix(m.Barge("trace", "kept"), "\nit has reached 1 of 1\n"))
}
