package channels

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestNeverSaysRunningWhileNothingMoves(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "heartbeat = '500ms'\n", "")
	p.Rate.Store(100_000)
	p.Send(300, 1000)
	harness.Until(t, "a batch to arrive", func() bool { return p.B.Depth("Q") > 0 })
	p.Down.Store(true)
	p.Era.Add(1) // in the middle of another
	p.A.AwaitLog("nothing has come from B")
	p.A.AwaitChannel("LINK", admin.Retrying, "")
	p.B.AwaitChannel("LINK", admin.Inactive, "nothing has come from A")
	stuck := p.A.ChannelStatus("LINK")
	require.Positive(t, stuck.InDoubt)
	require.NotZero(t, stuck.NextAttempt)
	p.A.AwaitAttention("channel LINK is RETRYING")

	p.Rate.Store(0)
	p.Down.Store(false)
	p.RequireArrived(300)
	p.A.Barge("queue", "alter", "B", "--inhibit-get")
	p.A.AwaitChannel("LINK", admin.Paused, "are inhibited")
}

func TestNeverGivesUpAndDoesNotFloodTheLog(t *testing.T) {
	t.Parallel()
	first, second := site.FreeAddress(), site.FreeAddress()
	broken := harness.NewProxy(t, first)
	a := harness.StartManager(t, strings.Replace(harness.Sender(""), `""`,
		fmt.Sprintf("[%q, %q]", broken.Address, second), 1)+"max_retry_pause = '100ms'\n")
	a.Barge("put", "Q@B", "at last")
	harness.Until(t, "fifty attempts", func() bool { return broken.Connections.Load() > 50 })
	a.AwaitChannel("LINK", admin.Retrying, "cannot reach B at "+second)
	require.LessOrEqual(t, strings.Count(a.Log(), "channel is not connected"), 5)
	require.Equal(t, "at last",
		harness.StartManager(t, harness.Receiver(second, "127.0.0.1")).Barge("get", "Q", "--wait", "2m"))
	harness.Until(t, "the address to be reported", func() bool {
		return a.ChannelStatus("LINK").RemoteAddress == second
	})
}

func TestNeverSendsAnOversizedMessageTwice(t *testing.T) {
	t.Parallel()
	const size = 3 << 20
	p := harness.StartPair(t, "", "")
	p.B.Barge("queue", "alter", "Q", "--max-length", "1000")
	p.Send(1, size)
	p.A.Barge("put", "NONE@B", "lost its way")
	p.A.Barge("put", "Q@B", "next")
	p.A.AwaitDepth("B", 0)
	require.Equal(t, "next", p.B.Barge("get", "Q", "--all"))
	require.Less(t, p.Carried.Load(), int64(size*11/10))
	why := harness.Run(t, p.B.Command("browse", config.DeadLetterQueue, "--all")).Stderr
	require.Equal(t, []int{1, 1}, []int{strings.Count(why, "reason 2030"), strings.Count(why, "reason 2035")}, why)
}

func TestNeverDropsMessagesAfterAnEndIsRebuilt(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	for _, rebuilt := range []harness.Manager{p.A, p.B, p.A} {
		p.B.Barge("queue", "clear", "Q")
		p.Send(5, 10)
		p.RequireArrived(5)
		require.NoError(t, errors.Join(rebuilt.Stop(), os.RemoveAll(rebuilt.Dir.Data()),
			os.Remove(rebuilt.Dir.StoreID())))
		rebuilt.MustStart()
		p.B.Barge("queue", "clear", "Q")
		p.Send(2, 10) // fewer, so that their numbers would be old ones
		p.RequireArrived(2)
	}
}

func TestCloneIsHeldAndItsMessagesListed(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	p.A.Barge("channel", "stop", "LINK")
	p.Send(2, 10)
	require.NoError(t, p.A.Stop())
	clone := harness.NewManager(t, harness.Sender(p.Address))
	require.NoError(t, os.CopyFS(clone.Dir.Data(), os.DirFS(p.A.Dir.Data())))
	p.A.MustStart()
	p.A.Barge("channel", "start", "LINK", "--wait")
	p.RequireArrived(2)

	clone.MustStart()
	harness.Run(t, clone.Command("channel", "start", "LINK", "--wait")).
		RequireFailure(t, 1, "barge channel resolve LINK")
	require.Regexp(t, `held_messages.2.id +[0-9a-f]{48}\nheld_messages.2.destination +Q@B`,
		clone.Barge("channel", "show", "LINK"))
	p.RequireArrived(2)
}

func TestSlowLargeMessageIsNotTakenForSilence(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "heartbeat = '1s'\n", "")
	p.Rate.Store(25_000)
	p.Send(1, 250_000) // one frame, which takes four times the silence
	p.RequireArrived(1)
	require.EqualValues(t, 1, p.Connections.Load())
}

func TestReconnectingPartnerReplacesItsStaleConnection(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "heartbeat = '1h'\n", "heartbeat = '1h'\n")
	p.B.AwaitChannel("LINK", admin.Running, "")
	p.Era.Add(1)
	p.Send(3, 10)
	p.A.Barge("channel", "restart", "LINK", "--now", "--wait")
	p.RequireArrived(3)
	p.B.AwaitChannel("LINK", admin.Running, "")
}

func TestUrgentMessageOvertakesABacklogOnASlowLink(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	p.Rate.Store(200_000)
	p.Send(4000, 1000)
	harness.Until(t, "the flow to settle", func() bool { return p.B.Depth("Q") > 300 })
	p.A.Barge("put", "Q@B", "urgent", "--priority", "9", "--correl-id", "urgent")
	left := p.A.ChannelStatus("LINK")
	require.Less(t, left.InDoubt, int64(300), "these are ahead of it")
	require.Equal(t, "urgent", p.B.Barge("get", "Q", "--correl-id", "urgent", "--wait", "2m"))
	require.Positive(t, p.A.Depth("B"))
}

func TestCompressionIsAskedForByEitherEndAndSurvivesCuts(t *testing.T) {
	t.Parallel()
	const count = 5000
	for _, settings := range [][2]string{{"compress = true\n", ""}, {"", "compress = true\n"}} {
		p := harness.StartPair(t, settings[0], settings[1])
		p.CutEvery.Store(8000)
		p.Send(count, 1000) // each the same noise, so only a stream of them is small
		p.RequireArrived(count)
		require.Less(t, p.Carried.Load(), int64(count*1000/5))
		require.Greater(t, p.Connections.Load(), int64(1))
	}
}

func TestReceiversCapBindsTheSender(t *testing.T) {
	t.Parallel()
	const rate, size = 200_000, 400_000
	p := harness.StartPair(t, "max_bandwidth = '1GB'\n", fmt.Sprintf("max_bandwidth = %d\n", rate))
	p.A.AwaitChannel("LINK", admin.Running, "")
	start := time.Now()
	p.Send(size/1000, 1000)
	p.RequireArrived(size / 1000)
	require.Greater(t, time.Since(start), (size/rate)*time.Second*9/10) // no load on the machine can make it quicker
}

func TestFullQueueIsWaitedForUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	p.B.Barge("queue", "alter", "Q", "--max-depth", "1")
	p.Send(3, 10)
	p.A.AwaitChannel("LINK", admin.Paused, "queue Q is full")
	p.B.Barge("channel", "alter", "LINK", "--dead-letter-after", "200ms")
	p.A.AwaitDepth("B", 0)
	require.Equal(t, 2, p.B.Depth(config.DeadLetterQueue))
	p.B.Barge("queue", "alter", "Q", "--max-depth", "3")
	p.B.Barge("queue", "move", config.DeadLetterQueue, "--reason", "2053")
	p.RequireArrived(3)
}

func TestFullDiskPausesTheChannelInOrder(t *testing.T) {
	t.Parallel()
	const count = 400
	address := site.FreeAddress()
	p := harness.Pair{
		B: harness.StartManager(t,
			"max_disk = '64MiB'\n"+harness.Receiver(address, "127.0.0.1")+"dead_letter_after = '1ms'\n"),
		Proxy: harness.NewProxy(t, address),
	}
	p.A = harness.StartManager(t, harness.Sender(p.Address))
	p.Send(count, 200_000)
	p.A.AwaitChannel("LINK", admin.Paused, "max_disk")
	require.NoError(t, p.B.Define(harness.Receiver(address, "127.0.0.1")+"dead_letter_after = '1ms'\n"))
	p.B.Barge("reload")
	p.RequireArrived(count)
}

func TestMessageThatNothingWillTakeStaysWithTheSenderAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	p.B.Barge("queue", "alter", config.DeadLetterQueue, "--inhibit-put")
	p.A.Barge("put", "NONE@B", "stuck")
	p.Send(2, 10)
	p.A.AwaitAttention("so it stays with the sender")
	p.A.Barge("channel", "stop", "LINK")
	require.Equal(t, "stuck", p.A.Barge("get", "B"))
	p.A.Barge("channel", "start", "LINK", "--wait")
	p.RequireArrived(2)
}

func TestWrongPartnerIsRefusedAndBothEndsSayWhy(t *testing.T) {
	t.Parallel()
	for want, edit := range map[string][2]string{
		`channel "OTHER"`:                  {"LINK", "OTHER"},
		"is a receiver at both ends":       {"'sender'", "'receiver'"},
		"expects partner C, but has met B": {"partner = 'B'", "partner = 'C'\ncompress = true"},
		"both managers are named B": {
			"'A'\n[[channel]]\nname = 'LINK'\ntype = 'sender'\npartner = 'B'",
			"'B'\n[[channel]]\nname = 'LINK'\ntype = 'sender'\npartner = 'C'",
		},
	} {
		address := site.FreeAddress()
		b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
		a := harness.StartManager(t, strings.Replace(harness.Sender(address), edit[0], edit[1], 1))
		a.AwaitAttention(want)
		b.AwaitAttention(want)
	}
}

// BenchmarkLongFatLink measures how much of a link of 20 Mbit/s, with a round trip of 200 ms, is payload.
func BenchmarkLongFatLink(b *testing.B) {
	const rate, size = 20_000_000 / 8, 1024
	p := harness.StartPair(b, "", "")
	p.A.Barge("channel", "stop", "LINK")
	p.Delay.Store(int64(100 * time.Millisecond))
	p.Rate.Store(rate)
	p.Send(b.N, size)
	r := p.B.Dial().Receive("Q", client.ReceiveOptions{})
	p.A.Barge("channel", "start", "LINK", "--wait")
	start := time.Now()
	for range b.N {
		m, err := r.Next(b.Context())
		require.NoError(b, err)
		require.NoError(b, r.Ack(m))
	}
	b.ReportMetric(100*float64(b.N*size)/time.Since(start).Seconds()/rate, "payload-%")
}

// BenchmarkBytesOnTheLink counts both directions of a TLS channel for each message of 20 bytes, without TCP's headers.
func BenchmarkBytesOnTheLink(b *testing.B) {
	address := site.FreeAddress()
	p := harness.Pair{
		A: harness.StartManager(b, "name = 'A'"), B: harness.StartManager(b, "name = 'B'"),
		Proxy: harness.NewProxy(b, address),
	}
	token, err := config.ParseToken(p.B.Barge("invite", "A", "--address", address, "--queues", "Q"))
	require.NoError(b, err)
	token.Address = p.Address
	join := p.A.Command("join")
	join.Stdin = strings.NewReader(token.Text())
	require.NoError(b, join.Run())
	sale := client.Message{Body: []byte("twenty bytes of sale")}
	pipeline := p.A.Dial().Pipeline("Q@B")
	cost := func(batches, each int) float64 {
		before := p.Carried.Load()
		for range batches {
			for range each {
				require.NoError(b, pipeline.Send(b.Context(), sale))
			}
			for range each {
				_, err := pipeline.Confirm(b.Context())
				require.NoError(b, err)
			}
			p.A.AwaitDepth("B", 0)
		}
		return float64(p.Carried.Load()-before) / float64(batches*each)
	}
	cost(1, 1) // which follows the handshakes
	b.ReportMetric(cost(b.N, 1), "bytes-alone")
	b.ReportMetric(cost(b.N, 100), "bytes-batched")
}
