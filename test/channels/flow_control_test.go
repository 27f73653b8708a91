package channels

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// A peer is a manager with a queue Q, to which any partner may deliver.
type peer struct {
	harness.Manager
	name, address string
}

func startPeer(t testing.TB, name, keys string) peer {
	address := site.FreeAddress()
	const rest = "[[listener]]\nname = 'L'\naddress = %q\n" +
		"[[grant]]\nwho = 'partner'\nqueue = 'Q*'\nprivileges = ['deliver']\n"
	return peer{
		harness.StartPlainManager(t, fmt.Sprintf("name = %q\n%s\n"+harness.OneQueue+rest, name, keys, address)),
		name,
		address,
	}
}

// link makes a channel, with more flags for its receiver, and returns its name.
func (s peer) link(to peer, flags ...string) string {
	name := s.name + "." + to.name
	to.Barge(append([]string{
		"channel", "define", name, "--type", "receiver", "--allow", "127.0.0.1", "--user", "partner",
	}, flags...)...)
	s.Barge("channel", "define", name, "--type", "sender", "--partner", to.name, "--address", to.address,
		"--max-retry-pause", "100ms")
	return name
}

// fill puts until the store has no room for even a short message, and returns how many it took.
func (s peer) fill(address string) (count int) {
	ctx := harness.Context(s.T)
	conn := s.Dial()
	for _, size := range []int{200_000, 10_000, 100} {
		for body := make([]byte, size); ; count++ {
			_, err := conn.Put(ctx, address, client.Message{Body: body, Type: int64(count + 1)},
				client.WaitForRoom(100*time.Millisecond))
			if err != nil {
				require.ErrorIs(s.T, err, client.ErrNoSpace)
				break
			}
		}
	}
	return count
}

// drain takes count messages, which must be numbered in order.
func (s peer) drain(count int) error {
	ctx := harness.Context(s.T)
	conn, err := client.Dial(ctx, string(s.Dir))
	if err != nil {
		return err
	}
	r := conn.Receive("Q", client.ReceiveOptions{})
	for n := int64(1); n <= int64(count) && err == nil; n++ {
		var m *client.Message
		m, err = r.Next(ctx)
		if err != nil {
			break
		}
		err = r.Ack(m)
		if m.Type != n {
			err = fmt.Errorf("%s has got message %d in place of %d", s.name, m.Type, n)
		}
	}
	return errors.Join(err, r.Close(ctx), conn.Close())
}

func TestFullSitesDrainIntoOneAnother(t *testing.T) {
	t.Parallel()
	// In the ring each site's messages are for the one before it, so they pass through a full site too.
	for name, size := range map[string]int{"pair": 2, "ring": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var sites []peer
			for n := range size {
				sites = append(sites, startPeer(t, fmt.Sprint("S", n), "max_disk = '64MiB'"))
			}
			channels, counts := make([]string, size), make([]int, size)
			for n, s := range sites {
				next := sites[(n+1)%size]
				last := sites[(n+size-1)%size]
				channels[n] = s.link(next)
				s.Barge("channel", "stop", channels[n])
				if next.name != last.name {
					s.Barge("queue", "define", last.name, "--type", "remote", "--remote-manager", last.name,
						"--transmission-queue", next.name)
					s.Barge("grant", "partner", "Q@"+next.name, "deliver")
				}
			}
			for n, s := range sites {
				counts[n] = s.fill("Q@" + sites[(n+size-1)%size].name)
				require.Greater(t, counts[n], 150)
			}
			drained := make(chan error)
			for n, s := range sites {
				s.Barge("channel", "start", channels[n])
				go func() { drained <- s.drain(counts[(n+1)%size]) }()
			}
			for range sites {
				assert.NoError(t, <-drained)
			}
		})
	}
}

func emptyFile(t *testing.T, size int64) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, size))
	return path
}

func TestLargeFilesThatFitOneAtATimeArriveInTurn(t *testing.T) {
	t.Parallel()
	hq := startPeer(t, "HQ", "max_disk = '64MiB'")
	file := emptyFile(t, 36<<20)
	hq.Barge("queue", "define", "LOCAL")
	branches := map[string]peer{}
	for _, name := range []string{"A", "B"} {
		branches[name] = startPeer(t, name, "")
		branches[name].link(hq, "--max-bandwidth", "100MiB")
	}
	for name, s := range branches {
		s.Barge("put", "Q@HQ", name, "--attach", file)
	}
	hq.AwaitDepth("Q", 1)
	hq.AwaitAttention("no space for a message of 36 MiB")
	hq.Barge("put", "LOCAL", "--file", emptyFile(t, 1<<20))
	delete(branches, hq.Barge("browse", "Q"))
	for name, s := range branches {
		s.AwaitAttention("no space for a message of 36 MiB")
		require.Contains(t, hq.Barge("get", "Q", "--count", "2", "--wait", "2m", "--skip-attachments"), name)
		s.AwaitCalm()
	}
	require.Len(t, branches, 1)
}

func TestFileWithNoGrantTakesNoRoomAndARevokedSiteLeavesNone(t *testing.T) {
	t.Parallel()
	hq := harness.StartPlainManager(t, "name = 'HQ'\nmax_disk = '64MiB'\n"+harness.OneQueue)
	shop := harness.StartPlainManager(t, "")
	require.Zero(t, joinWith(shop, hq.Barge("invite", "SHOP", "--address", site.FreeAddress(), "--queues", "Q")).Status)
	halfReceived := func() int64 {
		health, err := hq.Health(t.Context())
		require.NoError(t, err)
		return health.HalfReceivedBytes
	}
	shop.Barge("put", "TYPO@HQ", "x", "--attach", emptyFile(t, 20<<20))
	shop.Barge("put", "Q@HQ", "passes")
	require.Equal(t, "passes", hq.Barge("get", "Q", "--wait", "2m"))
	for _, m := range []harness.Manager{hq, shop} {
		m.AwaitAttention("no deliver privilege on TYPO")
	}
	require.Zero(t, halfReceived())
	require.Zero(t, hq.Depth(config.DeadLetterQueue))

	shop.Barge("channel", "alter", "SHOP.HQ", "--max-bandwidth", "1MiB")
	shop.Barge("put", "Q@HQ", "x", "--attach", emptyFile(t, 40<<20))
	harness.Until(t, "some of the file", func() bool { return halfReceived() > 0 })
	require.Contains(t, harness.Run(t, hq.Command("status")).Stdout, "1 half received")
	require.Regexp(t, `half_received.1.address +Q@HQ`, hq.Barge("channel", "show", "SHOP.HQ"))
	hq.Barge("revoke", "--site", "SHOP")
	require.Zero(t, halfReceived())
}

func TestChannelsAForwarderAndAWaitingPutShareAFullQueue(t *testing.T) {
	t.Parallel()
	const each = 200
	hq := startPeer(t, "HQ",
		"[[queue]]\nname = 'K'"+harness.KernelKeys()+"forward = 'Q1'\n[[queue]]\nname = 'Q1'\nmax_depth = 1")
	hq.Barge("put", "Q1", "first")
	for _, name := range []string{"A", "B"} {
		s := startPeer(t, name, "")
		s.link(hq)
		s.Barge("put", "Q1@HQ", "--lines", strings.Repeat(name+"\n", each))
	}
	hq.KernelProgram("K").SendEach(1, slices.Repeat([]string{"K"}, each)...)
	local := harness.StartInBackground(t, hq.Command("put", "Q1", "--lines", "--wait", "1h"))
	local.Feed(strings.Repeat("L\n", each))

	var taken []byte
	ctx := harness.Context(t)
	conn := hq.Dial()
	for range 41 {
		hq.AwaitQueue("Q1", func(q admin.QueueStatus) bool { return q.WaitingForRoom == 4 && q.Depth == 1 })
		m, err := conn.Get(ctx, "Q1", 0)
		require.NoError(t, err)
		taken = append(taken, m.Body...)
	}
	for _, name := range "ABKL" {
		require.Equal(t, 10, bytes.Count(taken, []byte{byte(name)}), "%s", taken)
	}
}

func TestConnectionGoesOnWhileItsPutWaits(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue+"max_depth = 1\n")
	m.Barge("put", "Q", "first")
	ctx := harness.Context(t)
	conn := m.Dial()
	stored := make(chan error)
	for _, body := range []string{"short", strings.Repeat("long", 500_000)} {
		go func() {
			_, err := conn.Put(ctx, "Q", harness.Text(body), client.WaitForRoom(time.Hour))
			stored <- err
		}()
		m.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.WaitingForRoom == 1 })
		_, err := conn.Get(ctx, "Q", 0)
		require.NoError(t, errors.Join(err, <-stored))
	}
	require.Len(t, m.Barge("get", "Q"), 2_000_000)
}

func TestOrderByQueueLetsOtherQueuesPass(t *testing.T) {
	t.Parallel()
	a := startPeer(t, "A", "")
	hq := startPeer(t, "HQ", "[[queue]]\nname = 'Q1'\nmax_depth = 1")
	channel := a.link(hq)
	a.Barge("put", "Q1@HQ", "--lines", "1\n2\n3")
	a.Barge("put", "Q@HQ", "behind them")
	a.AwaitChannel(channel, admin.Paused, `order = "queue"`)
	a.Barge("channel", "alter", channel, "--order", "queue")
	require.Equal(t, "behind them", hq.Barge("get", "Q", "--wait", "2m"))
	a.AwaitAttention(`messages for "Q1@HQ" have waited here`)
	a.AwaitChannel(channel, admin.Running, "")
	require.Contains(t, a.Barge("dump"), `order = "queue"`)
	require.Equal(t, "123", hq.Barge("get", "Q1", "--count", "3", "--wait", "2m"))
	a.AwaitCalm()
}

func TestEveryMessageCrossesConnectionsThatCarry16KiB(t *testing.T) {
	t.Parallel()
	for _, compress := range []string{"--compress=false", "--compress"} {
		t.Run(compress, func(t *testing.T) {
			t.Parallel()
			hq := harness.StartPlainManager(t, "name = 'HQ'\n"+harness.OneQueue)
			shop := harness.StartPlainManager(t, "")
			address := site.FreeAddress()
			require.Zero(t, joinWith(shop, hq.Barge("invite", "SHOP", "--address", address, "--queues", "Q")).Status)
			link := harness.NewProxy(t, address)
			link.Budget.Store(16 << 10)
			link.Delay.Store(int64(time.Millisecond))
			shop.Barge("channel", "alter", "SHOP.HQ", "--address", link.Address, compress)
			harness.Until(t, "the channel to use it", func() bool { return link.Connections.Load() > 0 })

			ctx := harness.Context(t)
			from := shop.Dial()
			to := hq.Dial()
			for _, size := range []int64{100, 20_000, 200_000, 300_000} {
				body, err := io.ReadAll(harness.Noise(size))
				require.NoError(t, err)
				_, err = from.Put(ctx, "Q@HQ", client.Message{Body: body})
				require.NoError(t, err)
				m, err := to.Get(ctx, "Q", site.Patience)
				require.NoError(t, err, "%d bytes", size)
				require.True(t, bytes.Equal(body, m.Body))
			}
			require.Greater(t, link.Connections.Load(), int64(520_000>>14))
		})
	}
}

func TestTwoManagersWithOneNameAreReportedAtTheHub(t *testing.T) {
	t.Parallel()
	hq := startPeer(t, "HQ", "")
	first := startPeer(t, "A", "")
	twin := startPeer(t, "A", "")
	first.link(hq)
	twin.Barge("channel", "define", "A.HQ", "--type", "sender", "--partner", "HQ", "--address", hq.address)
	for _, s := range []peer{hq, first, twin} {
		s.AwaitAttention("two managers are using the name A")
	}
}

// BenchmarkShares has three channels, a forwarder and a waiting put compete for a queue of 100, from
// which b.N messages are taken. It gives the least and the most that one gets, as parts of an equal share.
func BenchmarkShares(b *testing.B) {
	for _, order := range []config.Order{config.ChannelOrder, config.QueueOrder} {
		b.Run(string(order), func(b *testing.B) {
			hq := startPeer(b, "HQ",
				"[[queue]]\nname = 'K'"+harness.KernelKeys()+"forward = 'Q1'\n[[queue]]\nname = 'Q1'\nmax_depth = 100")
			backlog := func(name string) string { return strings.Repeat(name+"\n", b.N+200) }
			hq.Barge("put", "Q1", "--lines", strings.Repeat("first\n", 100))
			for _, name := range []string{"A", "B", "C"} {
				s := startPeer(b, name, "")
				s.link(hq, "--order", string(order))
				put := s.Command("put", "Q1@HQ", "--lines")
				put.Stdin = strings.NewReader(backlog(name))
				require.NoError(b, put.Run())
			}
			kernel := hq.KernelProgram("K")
			local := hq.Command("put", "Q1", "--lines", "--wait", "1h")
			go func() {
				for err := error(nil); err == nil; {
					err = kernel.Send(b.Context(), sysv.NewMessage(1, []byte("K")))
				}
			}()
			local.Stdin = strings.NewReader(backlog("L"))
			require.NoError(b, local.Start())
			defer func() {
				require.NoError(b, local.Process.Kill())
				_ = local.Wait()
			}()
			hq.AwaitQueue("Q1", func(q admin.QueueStatus) bool { return q.WaitingForRoom == 5 })

			taken := hq.Barge("get", "Q1", "--count", fmt.Sprint(b.N+100), "--wait", "1m")
			var shares []float64
			for _, name := range []string{"A", "B", "C", "K", "L"} {
				shares = append(shares, float64(strings.Count(taken, name))*5/float64(b.N))
			}
			b.Log(shares)
			b.ReportMetric(slices.Min(shares), "least-share")
			b.ReportMetric(slices.Max(shares), "most-share")
		})
	}
}
