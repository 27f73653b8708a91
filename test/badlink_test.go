package test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

// A pair is A, which sends to B through a proxy.
type pair struct {
	a, b manager
	*proxy
}

// startPair adds settings to each end of the channel.
func startPair(t testing.TB, atA, atB string) pair {
	address := site.FreeAddress()
	p := pair{b: startManager(t, receiver(address, "127.0.0.1")+atB), proxy: newProxy(t, address)}
	p.a = startManager(t, sender(p.address)+atA)
	return p
}

func (m manager) channel(name string) admin.ChannelStatus {
	m.t.Helper()
	c, err := m.Channel(m.t.Context(), name)
	require.NoError(m.t, err)
	return c
}

func until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	eventually(t, func() error {
		if !holds() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}

// send puts numbered messages of noise for Q at B.
func (p pair) send(count, size int) {
	body, err := io.ReadAll(noise(int64(size)))
	require.NoError(p.a.t, err)
	ctx, pipeline := patient(p.a.t), p.a.dial().Pipeline("Q@B")
	for n := range count {
		require.NoError(p.a.t, pipeline.Send(ctx, client.Message{Body: body, Type: int64(n + 1)}))
	}
	for pipeline.Unconfirmed() > 0 {
		_, err := pipeline.Confirm(ctx)
		require.NoError(p.a.t, err)
	}
}

// requireArrived waits for what send has sent, once and in order.
func (p pair) requireArrived(count int) {
	p.a.t.Helper()
	p.a.awaitDepth("B", 0)
	n := 0
	for m, err := range p.b.dial().Browse(patient(p.a.t), "Q") {
		require.NoError(p.a.t, err)
		n++
		require.EqualValues(p.a.t, n, m.Type)
	}
	require.Equal(p.a.t, count, n)
}

func TestNeverSaysRunningWhileNothingMoves(t *testing.T) {
	t.Parallel()
	p := startPair(t, "heartbeat = '500ms'\n", "")
	p.rate.Store(100_000)
	p.send(300, 1000)
	until(t, "a batch to arrive", func() bool { return p.b.depth("Q") > 0 })
	p.down.Store(true)
	p.era.Add(1) // in the middle of another
	p.a.awaitLog("nothing has come from B")
	p.a.awaitChannel("LINK", admin.Retrying, "")
	p.b.awaitChannel("LINK", admin.Inactive, "nothing has come from A")
	stuck := p.a.channel("LINK")
	require.Positive(t, stuck.InDoubt)
	require.NotZero(t, stuck.NextAttempt)
	p.a.awaitAttention("channel LINK is RETRYING")

	p.rate.Store(0)
	p.down.Store(false)
	p.requireArrived(300)
	p.a.barge("queue", "alter", "B", "--inhibit-get")
	p.a.awaitChannel("LINK", admin.Paused, "are inhibited")
}

func TestNeverGivesUpAndDoesNotFloodTheLog(t *testing.T) {
	t.Parallel()
	first, second := site.FreeAddress(), site.FreeAddress()
	broken := newProxy(t, first)
	a := startManager(t, strings.Replace(sender(""), `""`, fmt.Sprintf("[%q, %q]", broken.address, second), 1)+"max_retry_pause = '100ms'\n")
	a.barge("put", "Q@B", "at last")
	until(t, "fifty attempts", func() bool { return broken.connections.Load() > 50 })
	a.awaitChannel("LINK", admin.Retrying, "cannot reach B at "+second)
	require.LessOrEqual(t, strings.Count(a.Log(), "channel is not connected"), 5)
	require.Equal(t, "at last", startManager(t, receiver(second, "127.0.0.1")).barge("get", "Q", "--wait", "2m"))
	until(t, "the address to be reported", func() bool { return a.channel("LINK").RemoteAddress == second })
}

func TestNeverSendsAnOversizedMessageTwice(t *testing.T) {
	t.Parallel()
	const size = 3 << 20
	p := startPair(t, "", "")
	p.b.barge("queue", "alter", "Q", "--max-length", "1000")
	p.send(1, size)
	p.a.barge("put", "NONE@B", "lost its way")
	p.a.barge("put", "Q@B", "next")
	p.a.awaitDepth("B", 0)
	require.Equal(t, "next", p.b.barge("get", "Q", "--all"))
	require.Less(t, p.carried.Load(), int64(size*11/10))
	why := run(t, p.b.Command("browse", config.DeadLetterQueue, "--all")).stderr
	require.Equal(t, []int{1, 1}, []int{strings.Count(why, "reason 2030"), strings.Count(why, "reason 2035")}, why)
}

func TestNeverDropsMessagesAfterAnEndIsRebuilt(t *testing.T) {
	t.Parallel()
	p := startPair(t, "", "")
	for _, rebuilt := range []manager{p.a, p.b, p.a} {
		p.b.barge("queue", "clear", "Q")
		p.send(5, 10)
		p.requireArrived(5)
		require.NoError(t, errors.Join(rebuilt.Stop(), os.RemoveAll(rebuilt.Dir.Data()), os.Remove(rebuilt.Dir.StoreID())))
		rebuilt.start()
		p.b.barge("queue", "clear", "Q")
		p.send(2, 10) // fewer, so that their numbers would be old ones
		p.requireArrived(2)
	}
}

func TestCloneIsHeldAndItsMessagesListed(t *testing.T) {
	t.Parallel()
	p := startPair(t, "", "")
	p.a.barge("channel", "stop", "LINK")
	p.send(2, 10)
	require.NoError(t, p.a.Stop())
	clone := newManager(t, sender(p.address))
	require.NoError(t, os.CopyFS(clone.Dir.Data(), os.DirFS(p.a.Dir.Data())))
	p.a.start()
	p.a.barge("channel", "start", "LINK", "--wait")
	p.requireArrived(2)

	clone.start()
	run(t, clone.Command("channel", "start", "LINK", "--wait")).requireFailure(t, 1, "barge channel resolve LINK")
	require.Regexp(t, `held_messages.2.id +[0-9a-f]{48}\nheld_messages.2.destination +Q@B`, clone.barge("channel", "show", "LINK"))
	p.requireArrived(2)
}

func TestSlowLargeMessageIsNotTakenForSilence(t *testing.T) {
	t.Parallel()
	p := startPair(t, "heartbeat = '500ms'\n", "")
	p.rate.Store(50_000)
	p.send(1, 250_000) // one frame, which takes four times the silence
	p.requireArrived(1)
	require.EqualValues(t, 1, p.connections.Load())
}

func TestReconnectingPartnerReplacesItsStaleConnection(t *testing.T) {
	t.Parallel()
	p := startPair(t, "heartbeat = '1h'\n", "heartbeat = '1h'\n")
	p.b.awaitChannel("LINK", admin.Running, "")
	p.era.Add(1)
	p.send(3, 10)
	p.a.barge("channel", "restart", "LINK", "--now", "--wait")
	p.requireArrived(3)
	p.b.awaitChannel("LINK", admin.Running, "")
}

func TestUrgentMessageOvertakesABacklogOnASlowLink(t *testing.T) {
	t.Parallel()
	p := startPair(t, "", "")
	p.rate.Store(200_000)
	p.send(4000, 1000)
	until(t, "the flow to settle", func() bool { return p.b.depth("Q") > 300 })
	p.a.barge("put", "Q@B", "urgent", "--priority", "9", "--correl-id", "urgent")
	left := p.a.channel("LINK")
	require.Less(t, left.InDoubt, int64(300), "these are ahead of it")
	require.Equal(t, "urgent", p.b.barge("get", "Q", "--correl-id", "urgent", "--wait", "2m"))
	require.Positive(t, p.a.depth("B"))
}

func TestCompressionIsAskedForByEitherEndAndSurvivesCuts(t *testing.T) {
	t.Parallel()
	const count = 5000
	for _, settings := range [][2]string{{"compress = true\n", ""}, {"", "compress = true\n"}} {
		p := startPair(t, settings[0], settings[1])
		p.cutEvery.Store(8000)
		p.send(count, 1000) // each the same noise, so only a stream of them is small
		p.requireArrived(count)
		require.Less(t, p.carried.Load(), int64(count*1000/5))
		require.Greater(t, p.connections.Load(), int64(1))
	}
}

func TestReceiversCapBindsTheSender(t *testing.T) {
	t.Parallel()
	const rate, size = 200_000, 400_000
	p := startPair(t, "max_bandwidth = '1GB'\n", fmt.Sprintf("max_bandwidth = %d\n", rate))
	p.a.awaitChannel("LINK", admin.Running, "")
	start := time.Now()
	p.send(size/1000, 1000)
	p.requireArrived(size / 1000)
	require.Greater(t, time.Since(start), (size/rate)*time.Second*9/10) // no load on the machine can make it quicker
}

func TestFullQueueIsWaitedForUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	p := startPair(t, "", "")
	p.b.barge("queue", "alter", "Q", "--max-depth", "1")
	p.send(3, 10)
	p.a.awaitChannel("LINK", admin.Paused, "queue Q is full")
	p.b.barge("channel", "alter", "LINK", "--dead-letter-after", "200ms")
	p.a.awaitDepth("B", 0)
	require.Equal(t, 2, p.b.depth(config.DeadLetterQueue))
	p.b.barge("queue", "alter", "Q", "--max-depth", "3")
	p.b.barge("queue", "move", config.DeadLetterQueue, "--reason", "2053")
	p.requireArrived(3)
}

func TestFullDiskPausesTheChannelInOrder(t *testing.T) {
	t.Parallel()
	const count = 400
	address := site.FreeAddress()
	p := pair{b: startManager(t, "max_disk = '64MiB'\n"+receiver(address, "127.0.0.1")+"dead_letter_after = '1ms'\n"), proxy: newProxy(t, address)}
	p.a = startManager(t, sender(p.address))
	p.send(count, 200_000)
	p.a.awaitChannel("LINK", admin.Paused, "max_disk")
	require.NoError(t, p.b.Define(receiver(address, "127.0.0.1")+"dead_letter_after = '1ms'\n"))
	p.b.barge("reload")
	p.requireArrived(count)
}

func TestMessageThatNothingWillTakeStaysWithTheSenderAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	p := startPair(t, "", "")
	p.b.barge("queue", "alter", config.DeadLetterQueue, "--inhibit-put")
	p.a.barge("put", "NONE@B", "stuck")
	p.send(2, 10)
	p.a.awaitAttention("so it stays with the sender")
	p.a.barge("channel", "stop", "LINK")
	require.Equal(t, "stuck", p.a.barge("get", "B"))
	p.a.barge("channel", "start", "LINK", "--wait")
	p.requireArrived(2)
}

func TestWrongPartnerIsRefusedAndBothEndsSayWhy(t *testing.T) {
	t.Parallel()
	for want, edit := range map[string][2]string{
		`channel "OTHER"`:                  {"LINK", "OTHER"},
		"is a receiver at both ends":       {"'sender'", "'receiver'"},
		"expects partner C, but has met B": {"partner = 'B'", "partner = 'C'\ncompress = true"},
		"both managers are named B":        {"'A'\n[[channel]]\nname = 'LINK'\ntype = 'sender'\npartner = 'B'", "'B'\n[[channel]]\nname = 'LINK'\ntype = 'sender'\npartner = 'C'"},
	} {
		address := site.FreeAddress()
		b, a := startManager(t, receiver(address, "127.0.0.1")), startManager(t, strings.Replace(sender(address), edit[0], edit[1], 1))
		a.awaitAttention(want)
		b.awaitAttention(want)
	}
}

// BenchmarkLongFatLink measures how much of a link of 20 Mbit/s, with a round trip of 200 ms, is payload.
func BenchmarkLongFatLink(b *testing.B) {
	const rate, size = 20_000_000 / 8, 1024
	p := startPair(b, "", "")
	p.a.barge("channel", "stop", "LINK")
	p.delay.Store(int64(100 * time.Millisecond))
	p.rate.Store(rate)
	p.send(b.N, size)
	r := p.b.dial().Receive("Q", client.ReceiveOptions{})
	p.a.barge("channel", "start", "LINK", "--wait")
	start := time.Now()
	for range b.N {
		m, err := r.Next(b.Context())
		require.NoError(b, err)
		require.NoError(b, r.Ack(m))
	}
	b.ReportMetric(100*float64(b.N*size)/time.Since(start).Seconds()/rate, "payload-%")
}
