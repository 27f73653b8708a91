package estate

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
)

// story returns the site, the event and the queue of each step of a trace.
func story(m harness.Manager, query string) (steps []string) {
	m.T.Helper()
	for _, e := range report[[]admin.TraceEvent](m, "trace", query) {
		steps = append(steps, strings.TrimSpace(e.Site+" "+e.Event+" "+e.Queue))
	}
	return steps
}

func TestTraceFollowsAMessageToWhoeverTookIt(t *testing.T) {
	t.Parallel()
	const body = "a body that is nobody's business"
	correlID := strings.Repeat("c0", 24) // IBM's usual form, as text
	hq := startOffice(t)
	s := hq.open("S1", shared)
	s.Barge("channel", "stop", "S1.HQ")
	s.AwaitChannel("S1.HQ", admin.Stopped, "")
	began := time.Now().Truncate(time.Millisecond)
	message := client.Message{Body: []byte(body), Key: "receipt-1", CorrelID: []byte(correlID)}
	put, err := s.Dial().Put(t.Context(), "SALES@HQ", message)
	require.NoError(t, err)
	id := put.String()
	require.Equal(t, []string{"S1 put HQ", "S1 waiting HQ"}, story(s.Manager, id))

	s.Barge("channel", "start", "S1.HQ")
	awaitSent(s)
	crossed := []string{"S1 put HQ", "S1 crossed HQ", "HQ received SALES"}
	require.Equal(t, append(crossed, "HQ waiting SALES"), story(s.Manager, id))

	require.Equal(t, body, take(hq.Manager, "SALES"))
	restart(hq.Manager)
	restart(s.Manager)
	s.awaitLinks()
	for _, query := range []string{id, "receipt-1", correlID} {
		require.Equal(t, append(crossed, "HQ delivered SALES"), story(s.Manager, query), query)
	}
	events := report[[]admin.TraceEvent](hq.Manager, "trace", correlID)
	require.Len(t, events, 2)
	require.Equal(t, []admin.TraceEvent{
		{ID: id, Site: "HQ", Time: events[0].Time, Event: "received", Queue: "SALES", Partner: "S1"},
		{ID: id, Site: "HQ", Time: events[1].Time, Event: "delivered", Queue: "SALES", Who: whoAmI(t)},
	}, events)
	require.WithinRange(t, events[0].Time, began, events[1].Time)
	require.Equal(t, s.Barge("trace", id), hq.Barge("--on", "S1", "trace", id))

	journal, err := os.ReadFile(s.Dir.Journal())
	require.NoError(t, err)
	require.NotContains(t, string(journal), body)

	require.NoError(t, hq.Stop())
	require.Equal(t, []string{"S1 put HQ", "S1 crossed HQ", "HQ unknown"}, story(s.Manager, id))
}

func TestTraceTellsOfDeadLettersAndExpiry(t *testing.T) {
	t.Parallel()
	hq := startOffice(t)
	hq.open("S1")
	hq.Barge("put", "NOWHERE@S1", "x", "--correl-id", "astray")
	hq.AwaitDepth("S1", 0)
	require.Equal(t, []string{
		"HQ put S1", "HQ crossed S1", "S1 dead-lettered " + deadLetters, "S1 waiting " + deadLetters,
	}, story(hq.Manager, "astray"))

	hq.Barge("put", "SALES", "x", "--correl-id", "brief", "--expiry", "100ms")
	hq.AwaitDepth("SALES", 0)
	require.Equal(t, []string{"HQ put SALES", "HQ expired SALES"}, story(hq.Manager, "brief"))
	try(hq.Manager, "trace", "never").RequireFailure(t, noMessage, `no message here is known by "never"`)
}

func TestTraceCallsASentNonPersistentMessageHeld(t *testing.T) {
	t.Parallel()
	hq := startOffice(t)
	s := hq.open("S1")
	hq.Barge("queue", "alter", "SALES", "--max-depth", "0")
	s.Barge("put", "SALES@HQ", "x", "--correl-id", "light", "--persistent=false")
	s.AwaitChannel("S1.HQ", admin.Paused, "")
	require.Equal(t, []string{"S1 put HQ", "S1 sent HQ", "S1 held HQ", "HQ unknown"}, story(s.Manager, "light"))
	require.Contains(t, s.Barge("trace", "light"), "it has been sent, and the receiver has yet to take it")
}

func TestWithNoJournalTraceFindsOnlyWhatIsStillThere(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "name = 'A'\n"+harness.OneQueue)
	m.Barge("put", "Q", "x", "--correl-id", "c")
	require.Equal(t, []string{"A put Q", "A waiting Q"}, story(m, "c"))
	require.FileExists(t, m.Dir.Journal())

	require.NoError(t, m.Define("name = 'A'\njournal_off = true\n"+harness.OneQueue))
	m.Barge("reload")
	require.Equal(t, []string{"A waiting Q"}, story(m, "c"))
	take(m, "Q")
	try(m, "trace", "c").RequireFailure(t, noMessage, "the journal is empty or off")
	require.NoFileExists(t, m.Dir.Journal())
}

func TestTraceFindsTheLongestKey(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "name = 'A'\n"+harness.OneQueue)
	key := strings.Repeat("k", wire.MaxKey)
	m.Barge("put", "Q", "x", "--key", key)
	require.Equal(t, "x", take(m, "Q"))
	require.Equal(t, []string{"A put Q", "A delivered Q"}, story(m, key))
}
