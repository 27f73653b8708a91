//go:build system

package system

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

func startWithConsole(t *testing.T, definitions string) (s *site.Site, origin string) {
	address := site.FreeAddress()
	return startManager(t, definitions+fmt.Sprintf("[[listener]]\nname = 'WEB'\naddress = %q\nprotocols = ['http']\n", address)), "http://" + address
}

func depthOf(t *testing.T, s *site.Site, queue string) int {
	q, err := s.Queue(t.Context(), queue)
	require.NoError(t, err)
	return int(q.Depth)
}

func TestConsoleReplaysDeadLettersAndControlsChannelsByKeyboard(t *testing.T) {
	c := startChain(t, "LEEDS")
	putOrders(t, c.shops["LEEDS"], "RETURNS@HQ", 3)
	putOrders(t, c.shops["LEEDS"], "REFUNDS@HQ", 2)
	b := signIn(t, c.hq, c.origin)
	enter := func(selector, text string) { b.tabTo(selector, text); b.press(kb.Enter) }
	b.see(".figure.bad", "Dead letters\n5")
	enter(".attention a", "dead-letter queue")
	b.see(".causes li", "Unknown queue 3 for RETURNS")
	enter(".message summary", "7001")
	b.see(".message .problem", "Reason 2085")
	b.inspect("dead-letters")

	enter(".message button", "Replay")
	b.see(".notice.bad", "left 1")
	output(t, c.hq.Command("queue", "define", "RETURNS"))
	enter(".message button", "Replay")
	b.see(".causes li", "2 for RETURNS")
	require.Equal(t, 1, depthOf(t, c.hq, "RETURNS"))
	enter(".causes button", "Replay these")
	enter("dialog button", "Replay")
	b.see(".notice.good", "Moved 2 messages")
	b.see(".causes li:only-child", "2 for REFUNDS")
	enter(".message summary", "7001")
	enter(".message button", "Move to")
	b.see("dialog", "Move this message")
	b.press("AUDIT" + kb.Enter)
	b.see(".causes li", "1 for REFUNDS")
	output(t, c.hq.Command("queue", "define", "REFUNDS"))
	enter("button", "Replay all")
	enter("dialog button", "Replay")
	b.see(".messages", "There are no messages")
	for queue, want := range map[string]int{"RETURNS": 3, "REFUNDS": 1, "AUDIT": 1, config.DeadLetterQueue: 0} {
		require.Equal(t, want, depthOf(t, c.hq, queue), queue)
	}

	enter("nav a", "Channels")
	const row = "tr[data-key='HQ.LEEDS']"
	enter(row+" button", "Stop")
	b.see("dialog", "Stop HQ.LEEDS?")
	b.press(kb.Escape)
	b.await("!document.querySelector('dialog')")
	b.press(kb.Enter) // the focus has come back
	enter("dialog button", "Stop")
	b.see(row, "Stopped")
	stopped, err := c.hq.Channel(t.Context(), "HQ.LEEDS")
	require.NoError(t, err)
	require.Equal(t, admin.Stopped, stopped.State)
	b.press(kb.Enter) // and has outlasted the redrawing
	b.see(row, "Running")
	enter(row+" a", "HQ.LEEDS")
	enter("button", "Ping")
	b.see(".notice.good", "answer from LEEDS")

	output(t, c.hq.Command("channel", "alter", "LEEDS.HQ", "--partner", "")) // which makes it a shared receiver
	b.open("#/channels/LEEDS.HQ")
	b.see("tr[data-key=LEEDS]", "Running")
	enter("nav a", "Overview")
	b.see(".partner[data-key=LEEDS] .link[data-key='LEEDS.HQ']", "Running")
}

func TestConsoleShowsMessagesAsTextAndServesNoOtherSite(t *testing.T) {
	const name, markup = "shop:A/B%2F", `<img src=x onerror="document.title='taken'"><b>bold</b>`
	s, origin := startWithConsole(t, fmt.Sprintf("[[queue]]\nname = %q\ndescription = %q\n[[queue]]\nname = '..'\n", name, markup))
	conn, long := connectTo(t, s), strings.Repeat("long", 250_000)
	var last client.ID
	for _, m := range []client.Message{
		{Body: []byte(markup), CorrelID: []byte(markup), Properties: map[string]string{"note": markup}, Type: 1<<53 + 1},
		{Body: []byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x01\x00")}, {Body: []byte("\x07\x00\x00\x00struct")},
		{Body: []byte("pay \u202e001\x1b[2J")}, {}, {Body: []byte(long)},
	} {
		var err error
		last, err = conn.Put(t.Context(), name, m)
		require.NoError(t, err)
	}
	putOrders(t, s, "..", 1)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<html><form method=post action="%s/api/v1/queues/~../move"><button>Go</button></form>`, origin)
	}))
	defer elsewhere.Close()
	b := signIn(t, s, origin, elsewhere.URL)
	b.click(fmt.Sprintf(".tile[title=%q]", name), "")
	b.see(".lead", markup)
	b.click(".message summary", markup)
	b.see(".message pre", markup)
	b.see(".message dd", "9007199254740993")
	b.click(".message summary", "89 50 4e 47")
	b.see("pre.binary", ".PNG........IHDR")
	b.see(".message summary", "Binary 07 00 00 00")
	b.see(".message summary", `pay \u202e001\u001b[2J`)
	b.see(".message summary", "empty")
	require.Zero(t, b.count("main img, main b"))
	b.inspect("messages")

	downloads := t.TempDir()
	_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: downloads})
	require.NoError(t, err)
	b.click(".messages input", "")
	b.press(last.String() + kb.Enter)
	b.click("li:only-child summary", "longlong")
	b.see(".cut", "first 16 KiB of 976.6 KiB")
	b.click("button", "Save the body")
	eventually(t, func() error {
		saved, err := os.ReadFile(filepath.Join(downloads, last.String()))
		if err == nil && string(saved) != long {
			err = fmt.Errorf("%d bytes were saved", len(saved))
		}
		return err
	})
	b.open("#/queues/..")
	b.see(".message", "7001")

	b.open(elsewhere.URL)
	b.click("button", "Go")
	b.see("body", "comes from a page of another site")
}

func TestConsoleSaysWhenTheManagerOrTheSessionHasGone(t *testing.T) {
	s, origin := startWithConsole(t, "[[queue]]\nname = 'Q'\n[[user]]\nname = 'ann'\n[[channel]]\nname = 'IN'\ntype = 'receiver'\nallow = ['127.0.0.1']\n")
	password := s.Command("user", "password", "ann")
	password.Stdin = strings.NewReader("sésame")
	output(t, password)
	putOrders(t, s, "Q", 1)
	b, link := openTab(t, origin), strings.TrimSpace(output(t, s.Command("console")))
	b.open(origin)
	b.see("h1", "Sign in")
	b.open(link)
	b.see("h1", "Overview")
	require.Equal(t, origin+"/#/", perform(b, chromedp.Location()))
	perform(b, chromedp.Reload())
	b.see(".heading", "All is well")
	b.inspect("small")

	require.NoError(t, s.Stop())
	b.see(".outage", "The manager is unreachable")
	require.Zero(t, b.count(".heading .good"))
	b.inspect("unreachable")
	require.NoError(t, s.Start(t.Context()))
	b.see(".problem", "Your session has ended")
	b.inspect("sign-in")
	b.open(link)
	b.see(".problem", "has been used, or has expired")

	b.click("input[name=user]", "")
	b.press("ann\tsésam" + kb.Enter)
	b.see(".problem", "the password is wrong")
	b.press("e" + kb.Enter)
	b.see("h1", "You may not see the whole site")
	b.click("input[name=queue]", "")
	b.press("Q" + kb.Enter)
	b.see(".problem", "has no browse privilege")
	output(t, s.Command("grant", "ann", "Q", "browse"))
	b.click("button", "Refresh")
	b.see(".message", "7001")
	output(t, s.Command("grant", "ann", "--admin", "display"))
	b.click("nav a", "Channels")
	b.see("td", "IN")
	require.Zero(t, b.count("td button"), "display may not stop a channel")
	b.click("button", "Sign out")
	b.see("h1", "Sign in")
	b.await("localStorage.length === 0")
}

func TestConsoleCopesWithALargeSite(t *testing.T) {
	var definitions strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&definitions, "[[queue]]\nname = 'WAREHOUSE.NORTH.AISLE.REPLENISHMENT.ORDERS.%05d'\nmax_depth = 3\n", i)
	}
	for i := range 200 {
		fmt.Fprintf(&definitions, "[[channel]]\nname = 'HQ.SHOP%03d'\ntype = 'sender'\npartner = 'SHOP%03[1]d'\nallow = ['127.0.0.1']\n", i)
	}
	s, origin := startWithConsole(t, definitions.String())
	putOrders(t, s, "WAREHOUSE.NORTH.AISLE.REPLENISHMENT.ORDERS.09876", 3)
	putOrders(t, s, "PRICES@SHOP187", 1)
	b := signIn(t, s, origin)
	b.see(".tile.bad", "full")
	b.see(".node.bad", "SHOP187")
	b.see(".more", "194 more partners")
	b.inspect("large")
	b.click("nav a", "Channels")
	b.see("tbody tr:first-child", "HQ.SHOP187")
	b.click("nav a", "Queues")
	b.see(".pager", "1–50 of 10,201")
	b.inspect("large-queues")
	b.click(".search", "")
	b.press("orders.0432")
	b.await("document.querySelectorAll('tbody tr').length === 10")
}
