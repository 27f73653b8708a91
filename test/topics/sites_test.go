package topics

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// An office is a head office. It and its sites let each other put to Q, and publish under open.
type office struct {
	manager
	address string
}

const granted = "Q,topic=open/#"

func startOffice(t *testing.T) office { return office{start(t, "name = 'HQ'\n"), site.FreeAddress()} }

func (hq office) invite(name, flags string) (token string) {
	return hq.do("invite %s --address %s --queues %s --shared %s", name, hq.address, granted, flags)
}

func (hq office) join(name, token string) manager {
	shop := manager{harness.StartManager(hq.T, fmt.Sprintf("name = '%s'\n", name))}
	shop.do("subscription define ALL --topic #")
	join := shop.Command("join", "--queues", granted)
	join.Stdin = strings.NewReader(token)
	o := harness.Run(hq.T, join)
	require.Zero(hq.T, o.Status, o.Stderr)
	return shop
}

func (hq office) open(name, flags string) manager { return hq.join(name, hq.invite(name, flags)) }

func (m manager) awaitBodies(address string, want ...string) {
	m.T.Helper()
	harness.Until(m.T, "the messages", func() bool { return len(m.Bodies(address)) >= len(want) })
	require.Equal(m.T, want, m.Bodies(address))
}

func TestOnePutForManySites(t *testing.T) {
	hq := startOffice(t)
	shop, ship := hq.open("SHOP1", "--group NORTH"), hq.open("SHIP1", "")
	token := hq.invite("SHIP2", "--group NORTH") // which is away throughout
	const size = 3 << 20
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(harness.Noise(size)), nil }
	list := client.Message{Body: []byte("all"), Attachments: []client.Attachment{{Name: "list", Open: open}}}
	hq.do("put Q@SHIP1 own")
	_, err := hq.Dial().Put(harness.Context(t), "Q@*", list)
	require.NoError(t, err)
	hq.do("put Q@SHIP* ships")
	hq.do("put Q@NORTH north")
	shop.awaitBodies("Q", "all", "north")
	ship.awaitBodies("Q", "own", "all", "ships")

	hq.do("queue alter SHIP2 --max-depth 3")
	hq.refuses(failed, "queue SHIP2 is full", "put Q@* refused")
	shop.refuses(failed, "a head office that it has joined must be named", "put Q@* up")
	hq.crash()
	late := hq.join("SHIP2", token)
	late.awaitBodies("Q", "all", "ships", "north")
	hq.do("put Q@* last")
	shop.awaitBodies("Q", "all", "north", "last")

	want := sha256.New()
	_, _ = io.Copy(want, harness.Noise(size))
	for _, m := range []manager{shop, late} {
		got, err := m.Dial().Begin().Get(harness.Context(t), "Q", 0)
		require.NoError(t, err)
		require.Equal(t, want.Sum(nil), got.Attachments[0].SHA256[:])
		require.Empty(t, got.Destination)
	}
}

func TestAPutToManySitesNeedsTheRightToEach(t *testing.T) {
	address := site.FreeAddress()
	hq := office{start(t, "name = 'HQ'\n"+harness.OpenToAll(address)), site.FreeAddress()}
	hq.invite("SHOP1", "--group ALL")
	hq.invite("SHIP1", "--group ALL")
	hq.do("grant ANONYMOUS Q@SHOP* deliver")
	anyone, ctx := harness.Dial(t, "barge://"+address), harness.Context(t)
	for _, to := range []string{"Q@*", "Q@ALL", "Q@SH*", "Q@NONE*"} {
		_, err := anyone.Put(ctx, to, harness.Text("refused"))
		require.ErrorIs(t, err, client.ErrNotAuthorised, to)
		require.NotContains(t, err.Error(), "SHIP1")
	}
	_, err := anyone.Put(ctx, "Q@SHO*", harness.Text("shops"))
	require.NoError(t, err)
	require.Equal(t, []string{"shops"}, hq.Bodies("SHOP1"))
	require.Empty(t, hq.Bodies("SHIP1"))
}

func TestASiteThatWasAwayFetchesOnlyTheLatest(t *testing.T) {
	hq := startOffice(t)
	shop, other := hq.open("SHOP1", ""), hq.open("SHOP2", "")
	token := hq.invite("SHIP", "")
	for day := range 7 {
		hq.do("put Q@* day%d --supersede list", day)
	}
	require.Equal(t, []string{"day6"}, hq.Bodies("SHIP"))
	hq.join("SHIP", token).awaitBodies("Q", "day6")
	hq.AwaitDepth("SHOP1", 0)
	require.Equal(t, []string{"day6"}, shop.Bodies("Q"), "it is replaced at its destination too")

	shop.do("put Q@HQ one --supersede stock")
	hq.awaitBodies("Q", "one")
	other.do("put Q@HQ two --supersede stock")
	hq.awaitBodies("Q", "one", "two")
}

func TestPublishingAgainAtSites(t *testing.T) {
	hq := startOffice(t)
	one, two := hq.open("SHOP1", ""), hq.open("SHOP2", "")
	hq.do("subscription define ALL --topic #")
	hq.do("subscription define DOWN --topic # --to @*")
	hq.do("subscription define AGAIN --topic open/+ --to @SHOP*")
	hq.do("subscription define LISTS --topic open/list --to Q@*")
	one.do("subscription define UP --topic # --to @HQ")
	two.do("subscription define UP --topic # --to @HQ")

	one.do("publish open/news news")
	two.awaitBodies("subscription=ALL", "news")
	hq.do("publish open/list list --retain")
	hq.do("publish closed secret")
	for _, shop := range []manager{one, two} {
		shop.awaitBodies(deadLetters, "secret")
		require.Equal(t, []string{"news", "list"}, shop.held("ALL"))
		require.Equal(t, []string{"list"}, shop.Bodies("Q"))
		shop.AwaitDepth("HQ", 0)
	}
	require.Equal(t, []string{"news", "list", "secret"}, hq.held("ALL"))

	one.refuses(failed, "topic=closed", "queue move "+deadLetters)
	one.do("grant site:HQ topic=closed deliver")
	one.do("queue move %s", deadLetters)
	require.Equal(t, []string{"news", "list", "secret"}, one.held("ALL"))

	hq.do("subscription delete AGAIN")
	late := hq.open("SHOP3", "")
	late.awaitBodies("Q", "list")
	late.awaitBodies("subscription=ALL", "list")
	require.EqualValues(t, 1, late.health().Topics.Retained)
	hq.AwaitQueue("SHOP2", func(q admin.QueueStatus) bool { return q.Depth == 0 })
	require.Equal(t, []string{"list"}, two.Bodies("Q"), "a site that had it is not sent it again")
}

func TestAFolderForEverySite(t *testing.T) {
	hq := startOffice(t)
	token := hq.invite("SHIP", "")
	outbox, inbox := t.TempDir(), t.TempDir()
	for _, day := range []string{"Monday", "Tuesday"} {
		for _, name := range []string{"fruit.csv", "veg.csv"} {
			require.NoError(t, os.WriteFile(filepath.Join(outbox, name), []byte(day), 0o600))
		}
		hq.Barge("put", "Q@*", "--watch", outbox, "--once", "--settle", "0", "--delete", "--supersede", "lists")
	}
	require.Equal(t, 2, hq.Depth("SHIP"))
	hq.join("SHIP", token).Barge("get", "Q", "--count", "2", "--wait", "1m", "--save-to", inbox)
	for _, name := range []string{"fruit.csv", "veg.csv"} {
		text, err := os.ReadFile(filepath.Join(inbox, name))
		require.NoError(t, err)
		require.Equal(t, "Tuesday", string(text))
	}
}

func TestAliasesForTopicsMakeNoLoop(t *testing.T) {
	hq := startOffice(t)
	shop := hq.open("SHOP", "")
	for other, m := range map[string]manager{"SHOP": hq.manager, "HQ": shop} {
		m.do("queue define X --type alias --target topic=x")
		m.do("grant site:%s X deliver", other)
		m.do("subscription define BACK --topic x --to X@%s", other)
	}
	hq.do("publish x once")
	hq.awaitBodies(deadLetters, "once")
	require.Equal(t, []string{"once"}, shop.held("ALL"))
}

func TestAnOlderDeadLetterIsNotRetained(t *testing.T) {
	hq := startOffice(t)
	shop := hq.open("SHOP", "")
	hq.do("subscription define DOWN --topic # --to @*")
	hq.do("publish late old --retain")
	shop.awaitBodies(deadLetters, "old")
	shop.do("grant site:HQ topic=late deliver")
	hq.do("publish late new --retain")
	shop.awaitBodies("subscription=ALL", "new")
	shop.do("queue move %s", deadLetters)
	require.Equal(t, "new", shop.do("subscribe late --all"))
}

func TestAFullSubscriptionHoldsBackOnlyItsOwnMessages(t *testing.T) {
	hq := startOffice(t)
	shop := hq.open("SHOP", "")
	hq.do("channel alter HQ.SHOP --order queue")
	shop.do("channel alter HQ.SHOP --order queue")
	hq.do("subscription define DOWN --topic # --to @*")
	shop.do("subscription alter ALL --max-depth 1")
	for n := range 3 {
		hq.do("publish open %d", n)
	}
	hq.do("put Q@SHOP passes")
	shop.awaitBodies("Q", "passes")
	harness.Until(t, "the sender to keep them", func() bool {
		c := hq.ChannelStatus("HQ.SHOP")
		return c.InDoubt == 0 && len(c.Waiting) > 0
	})
	require.Equal(t, "0\n1\n2\n", shop.do("get subscription=ALL --count 3 --wait 1m --lines"))
}

func TestAGroupOfUsersDoesNotTakeAManagersName(t *testing.T) {
	m := start(t, "default_transmission_queue = 'HUB'\n[[queue]]\nname = 'HUB'\nusage = 'transmission'\n")
	m.do("group define FINANCE --members root")
	m.do("put Q@FINANCE onward")
	require.Equal(t, []string{"onward"}, m.Bodies("HUB"))
}
