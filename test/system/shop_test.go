//go:build system

package system

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/site"
)

const headOffice = `
name = "HQ"
queue = [
  {name = "ORDERS", description = "From the tills, for the warehouse"}, {name = "PAYMENTS", max_depth = 500},
  {name = "INVOICES", max_depth = 1000},
  {name = "AUDIT"}, {name = "STOCK.LEVELS", warn_depth = 500}, {name = "SALES", type = "alias", target = "ORDERS"},
  {name = "PRICES.LEEDS", type = "remote", remote_queue = "PRICES", remote_manager = "LEEDS"},
]
grant = [{who = "shops", queue = "*", privileges = ["deliver"]}]
listener = [{name = "MAIN", address = %q, protocols = ["barge", "http"]}]
`

const headOfficeChannels = `
[[channel]]
name = "HQ.%[1]s"
type = "sender"
partner = %[1]q
address = %[2]q
[[channel]]
name = "%[1]s.HQ"
type = "receiver"
partner = %[1]q
allow = ["127.0.0.1"]
user = "shops"
`

const shop = `
name = %[1]q
queue = [{name = "PRICES"}]
grant = [{who = "hq", queue = "PRICES", privileges = ["deliver"]}]
listener = [{name = "MAIN", address = %[2]q}]
channel = [
  {name = "HQ.%[1]s", type = "receiver", allow = ["127.0.0.1"], user = "hq"},
  {name = "%[1]s.HQ", type = "sender", partner = "HQ", address = %[3]q, max_retry_pause = "200ms"},
]
`

// A chain is a head office, with the console, and its shops.
type chain struct {
	hq     *site.Site
	origin string
	shops  map[string]*site.Site
}

func startChain(t *testing.T, shops ...string) chain {
	address := site.FreeAddress()
	c, definitions := chain{origin: "http://" + address, shops: map[string]*site.Site{}}, fmt.Sprintf(headOffice, address)
	for _, name := range shops {
		own := site.FreeAddress()
		c.shops[name] = startManager(t, fmt.Sprintf(shop, name, own, address))
		definitions += fmt.Sprintf(headOfficeChannels, name, own)
	}
	c.hq = startManager(t, definitions)
	return c
}

func signIn(t *testing.T, s *site.Site, origins ...string) tab {
	b := openTab(t, origins...)
	b.open(strings.TrimSpace(output(t, s.Command("console"))))
	b.see("h1", "Overview")
	return b
}

func connectTo(t *testing.T, s *site.Site) *client.Conn {
	conn, err := client.Dial(t.Context(), string(s.Dir))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func putOrders(t *testing.T, s *site.Site, address string, n int) {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, `{"order": %d, "item": "crate", "quantity": %d}`+"\n", 7001+i, 1+i%4)
	}
	put := s.Command("put", address, "--lines")
	put.Stdin = strings.NewReader(lines.String())
	output(t, put)
}

// trade keeps messages going from one site to a queue at another, at a pace that rises and falls.
func trade(t *testing.T, from, to *site.Site, address string, perSecond float64) {
	producer, consumer, start := connectTo(t, from), connectTo(t, to), time.Now()
	queue, _, _ := strings.Cut(address, "@")
	var traders sync.WaitGroup
	t.Cleanup(traders.Wait)
	repeat := func(phase float64, work func(context.Context) error) {
		for t.Context().Err() == nil {
			if err := work(t.Context()); err != nil && t.Context().Err() == nil {
				t.Error(err)
				return
			}
			time.Sleep(time.Duration(float64(time.Second) / perSecond / (1 + math.Sin(phase+time.Since(start).Seconds()/4)/2)))
		}
	}
	traders.Go(func() {
		repeat(0, func(ctx context.Context) error {
			_, err := producer.Put(ctx, address, client.Message{Body: []byte(`{"item": "crate", "quantity": 2}`)})
			return err
		})
	})
	traders.Go(func() {
		repeat(-1.5, func(ctx context.Context) error {
			_, err := consumer.Get(ctx, queue, site.Patience)
			return err
		})
	})
}

// TestConsoleShowsALiveSite also makes the README's picture.
func TestConsoleShowsALiveSite(t *testing.T) {
	c := startChain(t, "DOVER", "LEEDS", "YORK")
	putOrders(t, c.hq, "INVOICES", 312)
	trade(t, c.hq, c.shops["YORK"], "PRICES@YORK", 8)
	putOrders(t, c.hq, "STOCK.LEVELS", 87)
	putOrders(t, c.hq, "ORDERS", 140)
	trade(t, c.shops["LEEDS"], c.hq, "ORDERS@HQ", 60)
	trade(t, c.shops["YORK"], c.hq, "PAYMENTS@HQ", 25)
	trade(t, c.hq, c.shops["LEEDS"], "PRICES@LEEDS", 12)
	b := signIn(t, c.hq, c.origin)
	b.see(".figure", "6 of 6")
	b.see(".heading", "All is well")
	b.see(".tile[data-key=INVOICES]", "312")
	b.see(".tile[data-key=ORDERS]", "/s in")
	b.see(".link[data-key='LEEDS.HQ']:has(.in .flowing)", "Running")

	require.NoError(t, c.shops["DOVER"].Stop())
	putOrders(t, c.hq, "PRICES@DOVER", 46)
	b.see(".attention", "HQ.DOVER is RETRYING")
	b.see(".partner[data-key=DOVER] .link.bad:has(.out)", "46")
	require.Equal(t, 1, b.count(".node.bad"))
	points := 3
	if os.Getenv(screenshotsVariable) != "" {
		points = 16 // which fills the charts
	}
	b.await(fmt.Sprintf("document.querySelector('.line.series1').getAttribute('d').split('L').length >= %d", points))
	b.inspect("overview")

	b.click(".attention a", "HQ.DOVER")
	b.see(".heading", "Retrying")
	b.inspect("channel")
	b.click("nav a", "Channels")
	b.inspect("channels")
	b.click("nav a", "Queues")
	b.click("th button", "Depth")
	b.see("tbody tr:first-child", "INVOICES")
	b.inspect("queues")
	b.click("td a", "INVOICES")
	b.see(".message", "7001")
	b.click(".pager button", "Next")
	b.see("li:first-child > .message", "7026")
	b.inspect("queue")
}
