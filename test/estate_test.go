package test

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
	"github.com/bargemq/barge/test/site"
)

// A station is a manager with a queue Q, to which any partner may deliver.
type station struct {
	manager
	name, address string
}

func startStation(t testing.TB, name, keys string) station {
	address := site.FreeAddress()
	const rest = "[[listener]]\nname = 'L'\naddress = %q\n[[grant]]\nwho = 'partner'\nqueue = 'Q*'\nprivileges = ['deliver']\n"
	return station{startPlainManager(t, fmt.Sprintf("name = %q\n%s\n"+oneQueue+rest, name, keys, address)), name, address}
}

// link makes a channel, with more flags for its receiver, and returns its name.
func (s station) link(to station, flags ...string) string {
	name := s.name + "." + to.name
	to.barge(append([]string{"channel", "define", name, "--type", "receiver", "--allow", "127.0.0.1", "--user", "partner"}, flags...)...)
	s.barge("channel", "define", name, "--type", "sender", "--partner", to.name, "--address", to.address, "--max-retry-pause", "100ms")
	return name
}

// fill puts until the store has no room for even a short message, and returns how many it took.
func (s station) fill(address string) (count int) {
	ctx, conn := patient(s.t), s.dial()
	for _, size := range []int{200_000, 10_000, 100} {
		for body := make([]byte, size); ; count++ {
			_, err := conn.Put(ctx, address, client.Message{Body: body, Type: int64(count + 1)}, client.WaitForRoom(100*time.Millisecond))
			if err != nil {
				require.ErrorIs(s.t, err, client.ErrNoSpace)
				break
			}
		}
	}
	return count
}

// drain takes count messages, which must be numbered in order.
func (s station) drain(count int) error {
	ctx := patient(s.t)
	conn, err := client.Dial(ctx, string(s.Dir))
	if err != nil {
		return err
	}
	r := conn.Receive("Q", client.ReceiveOptions{})
	for n := int64(1); n <= int64(count) && err == nil; n++ {
		var m *client.Message
		if m, err = r.Next(ctx); err != nil {
			break
		}
		if err = r.Ack(m); m.Type != n {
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
			var sites []station
			for n := range size {
				sites = append(sites, startStation(t, fmt.Sprint("S", n), "max_disk = '64MiB'"))
			}
			channels, counts := make([]string, size), make([]int, size)
			for n, s := range sites {
				next, last := sites[(n+1)%size], sites[(n+size-1)%size]
				channels[n] = s.link(next)
				s.barge("channel", "stop", channels[n])
				if next.name != last.name {
					s.barge("queue", "define", last.name, "--type", "remote", "--remote-manager", last.name, "--transmission-queue", next.name)
					s.barge("grant", "partner", "Q@"+next.name, "deliver")
				}
			}
			for n, s := range sites {
				counts[n] = s.fill("Q@" + sites[(n+size-1)%size].name)
				require.Greater(t, counts[n], 150)
			}
			drained := make(chan error)
			for n, s := range sites {
				s.barge("channel", "start", channels[n])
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
	hq, file := startStation(t, "HQ", "max_disk = '64MiB'"), emptyFile(t, 36<<20)
	hq.barge("queue", "define", "LOCAL")
	branches := map[string]station{}
	for _, name := range []string{"A", "B"} {
		branches[name] = startStation(t, name, "")
		branches[name].link(hq, "--max-bandwidth", "100MiB")
	}
	for name, s := range branches {
		s.barge("put", "Q@HQ", name, "--attach", file)
	}
	hq.awaitDepth("Q", 1)
	hq.awaitAttention("no space for a message of 36 MiB")
	hq.barge("put", "LOCAL", "--file", emptyFile(t, 1<<20))
	delete(branches, hq.barge("browse", "Q"))
	for name, s := range branches {
		s.awaitAttention("no space for a message of 36 MiB")
		require.Contains(t, hq.barge("get", "Q", "--count", "2", "--wait", "2m", "--skip-attachments"), name)
		s.awaitCalm()
	}
	require.Len(t, branches, 1)
}

func TestFileWithNoGrantTakesNoRoomAndARevokedSiteLeavesNone(t *testing.T) {
	t.Parallel()
	hq, shop := startPlainManager(t, "name = 'HQ'\nmax_disk = '64MiB'\n"+oneQueue), startPlainManager(t, "")
	require.Zero(t, shop.join(hq.barge("invite", "SHOP", "--address", site.FreeAddress(), "--queues", "Q")).status)
	halfReceived := func() int64 {
		health, err := hq.Health(t.Context())
		require.NoError(t, err)
		return health.HalfReceivedBytes
	}
	shop.barge("put", "TYPO@HQ", "x", "--attach", emptyFile(t, 20<<20))
	shop.barge("put", "Q@HQ", "passes")
	require.Equal(t, "passes", hq.barge("get", "Q", "--wait", "2m"))
	for _, m := range []manager{hq, shop} {
		m.awaitAttention("no deliver privilege on TYPO")
	}
	require.Zero(t, halfReceived())
	require.Zero(t, hq.depth(config.DeadLetterQueue))

	shop.barge("channel", "alter", "SHOP.HQ", "--max-bandwidth", "1MiB")
	shop.barge("put", "Q@HQ", "x", "--attach", emptyFile(t, 40<<20))
	until(t, "some of the file", func() bool { return halfReceived() > 0 })
	require.Contains(t, run(t, hq.Command("status")).stdout, "1 half received")
	require.Regexp(t, `half_received.1.address +Q@HQ`, hq.barge("channel", "show", "SHOP.HQ"))
	hq.barge("revoke", "--site", "SHOP")
	require.Zero(t, halfReceived())
}

func TestChannelsAForwarderAndAWaitingPutShareAFullQueue(t *testing.T) {
	t.Parallel()
	const each = 200
	hq := startStation(t, "HQ", "[[queue]]\nname = 'K'"+kernelKeys()+"forward = 'Q1'\n[[queue]]\nname = 'Q1'\nmax_depth = 1")
	hq.barge("put", "Q1", "first")
	for _, name := range []string{"A", "B"} {
		s := startStation(t, name, "")
		s.link(hq)
		s.barge("put", "Q1@HQ", "--lines", strings.Repeat(name+"\n", each))
	}
	hq.program("K").send(1, slices.Repeat([]string{"K"}, each)...)
	local := startInBackground(t, hq.Command("put", "Q1", "--lines", "--wait", "1h"))
	local.write(strings.Repeat("L\n", each))

	var taken []byte
	ctx, conn := patient(t), hq.dial()
	for range 41 {
		hq.awaitQueue("Q1", func(q admin.QueueStatus) bool { return q.WaitingForRoom == 4 && q.Depth == 1 })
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
	m := startManager(t, oneQueue+"max_depth = 1\n")
	m.barge("put", "Q", "first")
	ctx, conn, stored := patient(t), m.dial(), make(chan error)
	for _, body := range []string{"short", strings.Repeat("long", 500_000)} {
		go func() {
			_, err := conn.Put(ctx, "Q", text(body), client.WaitForRoom(time.Hour))
			stored <- err
		}()
		m.awaitQueue("Q", func(q admin.QueueStatus) bool { return q.WaitingForRoom == 1 })
		_, err := conn.Get(ctx, "Q", 0)
		require.NoError(t, errors.Join(err, <-stored))
	}
	require.Len(t, m.barge("get", "Q"), 2_000_000)
}

func TestOrderByQueueLetsOtherQueuesPass(t *testing.T) {
	t.Parallel()
	a, hq := startStation(t, "A", ""), startStation(t, "HQ", "[[queue]]\nname = 'Q1'\nmax_depth = 1")
	channel := a.link(hq)
	a.barge("put", "Q1@HQ", "--lines", "1\n2\n3")
	a.barge("put", "Q@HQ", "behind them")
	a.awaitChannel(channel, admin.Paused, `order = "queue"`)
	a.barge("channel", "alter", channel, "--order", "queue")
	require.Equal(t, "behind them", hq.barge("get", "Q", "--wait", "2m"))
	a.awaitAttention(`messages for "Q1@HQ" have waited here`)
	a.awaitChannel(channel, admin.Running, "")
	require.Contains(t, a.barge("dump"), `order = "queue"`)
	require.Equal(t, "123", hq.barge("get", "Q1", "--count", "3", "--wait", "2m"))
	a.awaitCalm()
}

func TestEveryMessageCrossesConnectionsThatCarry16KiB(t *testing.T) {
	t.Parallel()
	for _, compress := range []string{"--compress=false", "--compress"} {
		t.Run(compress, func(t *testing.T) {
			t.Parallel()
			hq, shop, address := startPlainManager(t, "name = 'HQ'\n"+oneQueue), startPlainManager(t, ""), site.FreeAddress()
			require.Zero(t, shop.join(hq.barge("invite", "SHOP", "--address", address, "--queues", "Q")).status)
			link := newProxy(t, address)
			link.budget.Store(16 << 10)
			link.delay.Store(int64(time.Millisecond))
			shop.barge("channel", "alter", "SHOP.HQ", "--address", link.address, compress)
			until(t, "the channel to use it", func() bool { return link.connections.Load() > 0 })

			ctx, from, to := patient(t), shop.dial(), hq.dial()
			for _, size := range []int64{100, 20_000, 200_000, 300_000} {
				body, err := io.ReadAll(noise(size))
				require.NoError(t, err)
				_, err = from.Put(ctx, "Q@HQ", client.Message{Body: body})
				require.NoError(t, err)
				m, err := to.Get(ctx, "Q", site.Patience)
				require.NoError(t, err, "%d bytes", size)
				require.True(t, bytes.Equal(body, m.Body))
			}
			require.Greater(t, link.connections.Load(), int64(520_000>>14))
		})
	}
}

func TestTwoManagersWithOneNameAreReportedAtTheHub(t *testing.T) {
	t.Parallel()
	hq, first, twin := startStation(t, "HQ", ""), startStation(t, "A", ""), startStation(t, "A", "")
	first.link(hq)
	twin.barge("channel", "define", "A.HQ", "--type", "sender", "--partner", "HQ", "--address", hq.address)
	for _, s := range []station{hq, first, twin} {
		s.awaitAttention("two managers are using the name A")
	}
}
