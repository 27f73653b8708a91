package protocols

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// stompListener defines one whose callers may use every queue.
func stompListener(address string) string {
	return fmt.Sprintf(`
[[listener]]
name = "STOMP"
address = %q
protocols = ["barge", "stomp", "http", "amqp"]
origins = ["https://shop.test"]
user = "app"
[[grant]]
who = "app"
queue = "*"
privileges = ["deliver", "fetch"]
`, address)
}

func startWithSTOMP(t testing.TB, definitions string) (m harness.Manager, address string) {
	address = site.FreeAddress()
	return harness.StartManager(t, definitions+stompListener(address)), address
}

var disconnect = harness.Frame("DISCONNECT", "")

func TestSTOMPHeadersAreTheMessagesFields(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	c := harness.ConnectSTOMP(t, address)
	conn := m.Dial()
	c.Do(harness.SendTo("Q", "a\x00\xff", "content-length:3", "persistent:false", "priority:7", "correlation-id:c",
		"reply-to:/amq/queue/R", "barge-type:9",
		"expiration:9000000", fmt.Sprint("expires:", time.Now().Add(time.Hour).UnixMilli()), `a\cb:1\n\\`, `a\cb:2`,
		"message-id:copied"))
	for got, err := range conn.Browse(harness.Context(t), "Q") {
		require.NoError(t, err)
		require.InDelta(t, 60, got.Expiry.Minutes(), 5)
		require.Equal(t, client.NonPersistent, got.Persistence)
		require.Equal(t, map[string]string{"a:b": "1\n\\"}, got.Properties)
	}
	c.Subscribe("Q", "auto")
	require.Subset(t, c.Message("a\x00\xff").Headers, map[string]string{
		"destination": "/queue/Q", "subscription": "Q", "persistent": "false", "priority": "7", "correlation-id": "c",
		"reply-to":   "/queue/R@QM1",
		"barge-type": "9", "barge-user": "app", "redelivered": "false", `a\cb`: `1\n\\`,
	})
	c.Do(disconnect)
	c.Ends()
	require.Zero(t, m.Depth("Q"))

	for version, want := range map[string]string{
		"1.0": `1\x0aack:\x0d\x00`, "1.1": `1\nack\c\\x0d\\x00`, "1.2": `1\nack\c\r\\x00`,
	} {
		_, err := conn.Put(harness.Context(t), "Q", client.Message{
			Body:       []byte("x"),
			Properties: map[string]string{"p": "1\nack:\r\x00", "message-id": "x", "Content-Length\u00a0": "0"},
		})
		require.NoError(t, err)
		c := harness.STOMPOverTCP(t, address).Connect("accept-version:" + version)
		c.Subscribe("Q", "client")
		got := c.Message("x")
		require.Equal(t, want, got.Headers["p"])
		require.NotContains(t, got.Headers, "Content-Length\u00a0")
		c.Do(got.Settled("ACK", "content-length:1"))
		c.Do(disconnect)
		require.Zero(t, m.Depth("Q"))
	}
}

func TestSTOMPAcknowledgesOnlyTheDeliveryThatIsNamed(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	m.PutEach("1", "2", "3", "4", "5")
	c := harness.ConnectSTOMP(t, address)
	c.Subscribe("Q", "client", "prefetch-count:3")
	one, two, three := c.Message("1"), c.Message("2"), c.Message("3")
	c.Do(harness.Frame("BEGIN", "", "transaction:idle")) // and no fourth message comes first
	c.Send(two.Settled("ACK"), two.Settled("ACK"), one.Settled("NACK"))
	c.Message("4")
	five := c.Message("5")
	c.Do(harness.Frame("UNSUBSCRIBE", "", "id:Q"))
	require.Equal(t, []string{"3", "4", "5"}, m.Bodies("Q"))

	c.Subscribe("Q", "client-individual")
	again, four := c.Message("3"), c.Message("4")
	c.Message("5")
	require.Equal(t, three.Headers["barge-id"], again.Headers["barge-id"])
	c.Send(three.Settled("ACK"), five.Settled("ACK"))
	c.Do(four.Settled("ACK"))
	c.Send(again.Settled("NACK"), again.Settled("ACK"))
	require.Subset(t, c.Message("3").Headers, map[string]string{"redelivered": "true", "barge-backouts": "2"})
	c.Send(again.Settled("ACK", "receipt:r"))
	require.Equal(t, "r", c.Refused("changed nothing").Headers["receipt-id"])

	other := harness.ConnectSTOMP(t, address) // whose streams and tags count from the same start
	other.Subscribe("Q", "client")
	other.Message("3")
	other.Message("5")
	other.Send(two.Settled("ACK"))
	other.Do(disconnect)
	require.Equal(t, []string{"3", "5"}, m.Bodies("Q"))
}

func TestSTOMPMovesAsideOnlyTheMessageThatKeepsFailing(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue+"backout_threshold = 2\n")
	m.PutEach("bad", "good")
	c := harness.ConnectSTOMP(t, address)
	c.Subscribe("Q", "client-individual")
	c.Send(c.Message("bad").Settled("NACK"))
	c.Send(c.Message("good").Settled("ACK"))
	c.Do(c.Message("bad").Settled("NACK"))
	require.Equal(t, []string{"bad"}, m.Bodies(config.DeadLetterQueue))
	require.Zero(t, m.Depth("Q"))
}

func TestSTOMPDeadLettersWhatIsNotToBeRequeued(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	m.PutEach("bad")
	c := harness.ConnectSTOMP(t, address)
	c.Subscribe("Q", "client")
	c.Send(harness.Frame("BEGIN", "", "transaction:t"),
		c.Message("bad").Settled("NACK", "requeue:false", "transaction:t"), harness.Frame("ABORT", "", "transaction:t"))
	c.Do(c.Message("bad").Settled("NACK", "requeue:false"))
	require.Zero(t, m.Depth("Q"))
	c.Subscribe(config.DeadLetterQueue, "client")
	require.Contains(t, c.Message("bad").Headers["barge-dead-letter"], "rejected")
}

func TestSTOMPTransactionsAreWhole(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue+"[[queue]]\nname = 'OUT'\n")
	m.PutEach("1", "2")
	c := harness.ConnectSTOMP(t, address)
	begin := harness.Frame("BEGIN", "", "transaction:t")
	commit := harness.Frame("COMMIT", "", "transaction:t")
	c.Subscribe("Q", "client-individual")
	one, two := c.Message("1"), c.Message("2")
	c.Send(begin, one.Settled("ACK", "transaction:t"), harness.SendTo("OUT", "aborted", "transaction:t"),
		harness.Frame("ABORT", "", "transaction:t"))
	c.Send(begin, c.Message("1").Settled("ACK", "transaction:t"), two.Settled("NACK", "transaction:t"))
	c.Do(harness.SendTo("OUT", "committed", "transaction:t"))
	require.Empty(t, m.Bodies("OUT"))
	c.Send(harness.SendTo("OUT", "too", "transaction:t"), commit, harness.SendTo("OUT", "after"))
	c.Send(begin, c.Message("2").Settled("ACK", "transaction:t"), harness.SendTo("OUT", "left open", "transaction:t"))
	c.Do(disconnect)
	require.Equal(t, []string{"committed", "too", "after"}, m.Bodies("OUT"))
	require.Equal(t, []string{"2"}, m.Bodies("Q"))
}

func TestSTOMPDoesNothingBehindARefusedSend(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue+"[[queue]]\nname = 'OUT'\nmax_length = 4\n")
	m.PutEach("1", "2")
	c := harness.ConnectSTOMP(t, address)
	c.Subscribe("Q", "client-individual")
	one, two := c.Message("1"), c.Message("2")
	c.Send(harness.SendTo("OUT", "one", "receipt:a"), one.Settled("ACK", "receipt:b"),
		harness.SendTo("OUT", "too long", "receipt:c"), two.Settled("ACK"), harness.SendTo("OUT", "gap"))
	require.Equal(t, "a", c.Expect("RECEIPT").Headers["receipt-id"])
	require.Equal(t, "b", c.Expect("RECEIPT").Headers["receipt-id"])
	require.Subset(t, c.Refused("max_length").Headers, map[string]string{"receipt-id": "c", "barge-reason": "2030"})

	c = harness.ConnectSTOMP(t, address)
	c.Subscribe("Q", "client")
	c.Send(harness.Frame("BEGIN", "", "transaction:t"), c.Message("2").Settled("ACK", "transaction:t"),
		harness.SendTo("OUT", "half", "transaction:t"), harness.SendTo("OUT", "too long", "transaction:t"),
		harness.Frame("COMMIT", "", "transaction:t"))
	c.Refused("max_length")
	m.AwaitDepth("OUT", 1)
	require.Equal(t, []string{"one"}, m.Bodies("OUT"))
	require.Equal(t, 1, m.Depth("Q"))
}

func TestSTOMPReceiptsHoldThroughAKillOfQmgr(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	c := harness.ConnectSTOMP(t, address)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		for n, err := 0, error(nil); err == nil; n++ {
			_, err = io.WriteString(c, harness.SendTo("Q", strconv.Itoa(n), fmt.Sprint("receipt:", n)))
		}
	}()
	qmgr := m.Process(admin.RoleQmgr)
	receipts := 0
	f := c.Next()
	for ; f.Command == "RECEIPT"; f = c.Next() {
		require.Equal(t, strconv.Itoa(receipts), f.Headers["receipt-id"])
		receipts++
		if receipts == 500 {
			require.NoError(t, m.Signal(qmgr, syscall.SIGKILL))
		}
	}
	require.Contains(t, f.Body, "connect again")
	_ = c.Close()
	<-sent
	m.Running()
	stored := m.Bodies("Q")
	require.GreaterOrEqual(t, len(stored), receipts)
	for n, body := range stored {
		require.Equal(t, strconv.Itoa(n), body)
	}
}

func TestSTOMPFinishesItsWorkInAQuiescingStop(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue+"[[queue]]\nname = 'OUT'\n")
	m.PutEach("job")
	busy := harness.ConnectSTOMP(t, address)
	idle := harness.STOMPOverWebSocket(harness.NewHTTPClient(t, address)).Connect()
	silent := harness.ConnectSTOMP(t, address)
	busy.Subscribe("Q", "client")
	job := busy.Message("job")
	idle.Do(harness.Frame("SUBSCRIBE", "", "id:1", "destination:/queue/OUT"))
	stop := m.Command("stop")
	require.NoError(t, stop.Start())
	idle.Refused("stopping")
	busy.Do(harness.SendTo("OUT", "result"))
	busy.Do(job.Settled("ACK"))
	busy.Refused("stopping")
	silent.Refused("connect again")
	require.NoError(t, stop.Wait())
	require.NoError(t, m.Stop())
	m.MustStart()
	require.Equal(t, []string{"result"}, m.Bodies("OUT"))
	require.Zero(t, m.Depth("Q"))
}

func TestSTOMPRequestIsAnsweredFromAnotherManager(t *testing.T) {
	t.Parallel()
	branchFile, hqFile, err := site.Examples(harness.Checkout + "/docs")
	require.NoError(t, err)
	_, atHQ := startWithSTOMP(t, hqFile)
	branch, atBranch := startWithSTOMP(t, branchFile)
	asker := harness.ConnectSTOMP(t, atBranch)
	server := harness.ConnectSTOMP(t, atHQ)
	server.Subscribe("ORDERS", "auto")
	asker.Do(harness.Frame("SUBSCRIBE", "", "id:mine", "destination:/temp-queue/subscribed"))
	for name, subscription := range map[string]string{"implied": "/temp-queue/implied", "subscribed": "mine"} {
		asker.Send(harness.SendTo("ORDERS", "price?", "reply-to:/temp-queue/"+name, "correlation-id:7"))
		replyTo := server.Message("price?").Headers["reply-to"]
		server.Do(harness.Frame("SEND", "12", "destination:"+replyTo, "correlation-id:7", "persistent:true"))
		require.Subset(t, asker.Message("12").Headers, map[string]string{
			"subscription": subscription, "destination": "/temp-queue/" + name, "correlation-id": "7",
		})
		asker.Do(harness.Frame("UNSUBSCRIBE", "", "id:"+subscription))
		require.NotContains(t, branch.Barge("queue", "list"), "REPLY.")
	}
}

func TestSTOMPStreamsLongBodiesAndLeavesAttachments(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue+"max_length = 104857600\n")
	c := harness.ConnectSTOMP(t, address)
	listener := m.Process(admin.RoleListener).PID
	c.Subscribe("Q", "client")
	cross := func(size int, counted bool) {
		body := strings.Repeat("1234567", size/7+1)[:size]
		headers := []string{"x:y"}
		if counted {
			headers[0] = fmt.Sprint("content-length:", size)
		}
		c.Send(harness.SendTo("Q", body, headers...))
		got := c.Expect("MESSAGE")
		require.True(t, got.Body == body, "a body of %d bytes differs", size) //nolint:testifylint // too long to show
		c.Do(got.Settled("ACK"))
	}
	for _, size := range []int{0, 256 << 10, 256<<10 + 1, 320 << 10, 5<<20 + 1} {
		cross(size, true)
		cross(size, false)
	}
	before := harness.PeakMemory(t, listener)
	cross(48<<20, false)
	require.Less(t, harness.PeakMemory(t, listener)-before, int64(40<<20))

	m.PutEach("plain")
	m.Barge("put", "Q", "laden", "--attach", "/etc/passwd")
	c.Do(c.Message("plain").Settled("ACK"))
	c.Refused("has attachments")
	require.Equal(t, []string{"laden"}, m.Bodies("Q"))
}

func TestSTOMPTakesFromAKernelQueue(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t,
		fmt.Sprintf("[[queue]]\nname = 'K'\ntype = 'kernel'\nkey = '%s'\n", harness.FreeKey()))
	c := harness.ConnectSTOMP(t, address)
	c.Send(harness.SendTo("K", "1", "barge-type:5"))
	c.Do(harness.SendTo("K", "2"))
	c.Subscribe("K", "client")
	one := c.Message("1")
	require.Equal(t, "5", one.Headers["barge-type"])
	c.Send(one.Settled("ACK"))
	c.Do(c.Message("2").Settled("ACK"))
	m.AwaitDepth("K", 0)
}

// BenchmarkPipelinedSTOMP puts persistent messages of 1 KiB through one listener, with 1,000
// awaiting their answers, in STOMP and in Barge's own protocol by turns.
func BenchmarkPipelinedSTOMP(b *testing.B) {
	const window, count = 1000, 50_000
	m, address := startWithSTOMP(b, harness.OneQueue+"max_depth = 1_000_000\n")
	body := strings.Repeat("x", 1024)
	timed := func(send, confirm func()) time.Duration {
		defer m.Barge("queue", "clear", "Q")
		start := time.Now()
		for n := range count + window {
			if n >= window {
				confirm()
			}
			if n < count {
				send()
			}
		}
		took := time.Since(start)
		require.Equal(b, count, m.Depth("Q"))
		return took
	}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	message := client.Message{Body: []byte(body), Persistence: client.Persistent}
	frame := harness.SendTo("Q", body, "persistent:true", "content-length:1024", "receipt:1")
	var native, translated time.Duration
	for b.Loop() {
		p := harness.Dial(b, "barge://"+address).Pipeline("Q")
		native += timed(func() { check(p.Send(b.Context(), message)) }, func() {
			_, err := p.Confirm(b.Context())
			check(err)
		})
		c := harness.ConnectSTOMP(b, address)
		out := bufio.NewWriterSize(c, 64<<10)
		translated += timed(func() {
			_, err := out.WriteString(frame)
			check(err)
		}, func() {
			if c.In.Buffered() == 0 {
				check(out.Flush())
			}
			answer, err := c.In.ReadSlice(0)
			check(err)
			if answer[0] != 'R' {
				b.Fatalf("%s", answer)
			}
			_, err = c.In.Discard(len("\n"))
			check(err)
		})
	}
	b.ReportMetric(float64(count*b.N)/native.Seconds(), "native-msg/s")
	b.ReportMetric(float64(count*b.N)/translated.Seconds(), "stomp-msg/s")
	b.ReportMetric(native.Seconds()/translated.Seconds(), "of-native")
}

func TestSTOMPResponderOutlivesARequester(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	asker := harness.ConnectSTOMP(t, address)
	server := harness.ConnectSTOMP(t, address)
	server.Subscribe("Q", "client")
	asker.Send(harness.SendTo("Q", "price?", "reply-to:/temp-queue/r"))
	request := server.Message("price?")
	replyTo := strings.TrimPrefix(request.Headers["reply-to"], "/queue/")
	server.Do(harness.SendTo(replyTo, "in time", "persistent:true"))
	require.Equal(t, "false", asker.Message("in time").Headers["persistent"])
	asker.Do(harness.Frame("UNSUBSCRIBE", "", "id:/temp-queue/r"))

	long := strings.Repeat("x", 300<<10)
	server.Do(harness.SendTo(replyTo, "late", "persistent:true"))
	server.Send(harness.Frame("BEGIN", "", "transaction:t"), harness.SendTo(replyTo, long, "transaction:t"),
		request.Settled("ACK", "transaction:t"))
	server.Do(harness.Frame("COMMIT", "", "transaction:t"))
	require.Zero(t, m.Depth("Q"))
	_, err := m.Dial().Put(harness.Context(t), replyTo, harness.Text("native"))
	require.ErrorContains(t, err, "stopped waiting")
	require.Equal(t, []string{"late", long}, m.Bodies(config.DeadLetterQueue))
}

func TestSTOMPGivesNoLastReceiptAfterADroppedAck(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	m.PutEach("job")
	c := harness.ConnectSTOMP(t, address)
	c.Subscribe("Q", "client-individual")
	c.Send(harness.Frame("UNSUBSCRIBE", "", "id:Q"), c.Message("job").Settled("ACK"),
		harness.Frame("DISCONNECT", "", "receipt:r"))
	require.Equal(t, "r", c.Refused("acknowledge first").Headers["receipt-id"])
	require.Equal(t, []string{"job"}, m.Bodies("Q"))
}

func TestSTOMPNeverOffersWhatHasExpired(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.WithKernelQueue(""))
	c := harness.ConnectSTOMP(t, address)
	for _, queue := range []string{"Q", "K"} {
		c.Do(harness.Frame("SUBSCRIBE", "", "destination:/queue/"+queue))
		c.Send(harness.SendTo(queue, "stale", "expires:1", "persistent:false"),
			harness.SendTo(queue, "stale", "expires:1", "persistent:true"), harness.SendTo(queue, "fresh"))
		c.Message("fresh")
		m.AwaitQueue(queue, func(q admin.QueueStatus) bool { return q.Expired == 2 })
	}
}
