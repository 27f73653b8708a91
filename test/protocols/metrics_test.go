package protocols

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestMetricsTellWhatHasHappened(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	p := harness.StartPair(t,
		"[[queue]]\nname = 'HERE'\nmax_depth = 9\nwarn_age = '1m'\n"+
			"[[listener]]\nname = 'WEB'\nprotocols = ['http']\naddress = '"+address+"'\n", "")
	scrape := func() (int, string) {
		response, err := http.Get("http://" + address + "/metrics")
		require.NoError(t, err)
		defer func() { require.NoError(t, response.Body.Close()) }()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}
	status, _ := scrape()
	require.Equal(t, http.StatusUnauthorized, status)

	p.A.Barge("grant", "ANONYMOUS", "--admin", "display")
	p.A.KillRole(admin.RoleListener)
	p.Send(3, 10)
	p.RequireArrived(3)
	p.A.Barge("channel", "stop", "LINK")
	p.Send(2, 10)
	p.A.Barge("put", "HERE", "--lines", "1\n2\n3\n4")
	p.A.Barge("get", "HERE")
	p.A.Barge("queue", "clear", "HERE")
	p.A.Barge("put", "HERE", "5")
	p.A.Barge("put", "SYSTEM.DEAD.LETTER.QUEUE", "dead")

	_, metrics := scrape()
	for _, sample := range []string{
		`barge_queue_depth{manager="A",queue="HERE"} 1`,
		`barge_queue_max_depth{manager="A",queue="HERE"} 9`,
		`barge_queue_puts_total{manager="A",queue="HERE"} 5`,
		`barge_queue_gets_total{manager="A",queue="HERE"} 1`,
		`barge_queue_purged_total{manager="A",queue="HERE"} 3`,
		`barge_queue_gets_total{manager="A",queue="B"} 3`,
		`barge_channel_backlog{channel="LINK",manager="A",partner="B"} 2`,
		`barge_channel_messages_total{channel="LINK",manager="A",partner="B"} 3`,
		`barge_channel_state{channel="LINK",manager="A",partner="B",state="STOPPED"} 1`,
		`barge_channel_state{channel="LINK",manager="A",partner="B",state="RUNNING"} 0`,
		`barge_process_restarts_total{manager="A",name="WEB",role="listener"} 1`,
		`barge_dead_letters{manager="A"} 1`,
		`barge_attention_items{manager="A"} 2`,
	} {
		require.Contains(t, metrics, "\n"+sample+"\n")
	}
	require.Regexp(t, `barge_sync_duration_seconds_count{manager="A"} [1-9]\d`, metrics)

	manual, err := os.ReadFile(harness.Checkout + "/docs/metrics.md")
	require.NoError(t, err)
	for _, family := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(metrics, -1) {
		require.Contains(t, string(manual), "`"+family[1]+"`")
	}
}
