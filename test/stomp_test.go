package test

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
	"github.com/bargemq/barge/test/site"
)

func (m manager) putEach(bodies ...string) {
	conn := m.dial()
	for _, body := range bodies {
		_, err := conn.Put(patient(m.t), "Q", text(body))
		require.NoError(m.t, err)
	}
}

func (m manager) bodies(queue string) (all []string) {
	for message, err := range m.dial().Browse(patient(m.t), queue) {
		require.NoError(m.t, err)
		all = append(all, string(message.Body))
	}
	return all
}

var disconnect = frameOf("DISCONNECT", "")

func TestSTOMPHeadersAreTheMessagesFields(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	c, conn := stomp(t, address), m.dial()
	c.do(sendTo("Q", "a\x00\xff", "content-length:3", "persistent:false", "priority:7", "correlation-id:c", "reply-to:/amq/queue/R", "barge-type:9",
		"expiration:9000000", fmt.Sprint("expires:", time.Now().Add(time.Hour).UnixMilli()), `a\cb:1\n\\`, `a\cb:2`, "message-id:copied"))
	for got, err := range conn.Browse(patient(t), "Q") {
		require.NoError(t, err)
		require.InDelta(t, 60, got.Expiry.Minutes(), 5)
		require.Equal(t, client.NonPersistent, got.Persistence)
		require.Equal(t, map[string]string{"a:b": "1\n\\"}, got.Properties)
	}
	c.subscribe("Q", "auto")
	require.Subset(t, c.message("a\x00\xff").headers, map[string]string{
		"destination": "/queue/Q", "subscription": "Q", "persistent": "false", "priority": "7", "correlation-id": "c", "reply-to": "/queue/R@QM1",
		"barge-type": "9", "barge-user": "app", "redelivered": "false", `a\cb`: `1\n\\`,
	})
	c.do(disconnect)
	c.ends()
	require.Zero(t, m.depth("Q"))

	for version, want := range map[string]string{"1.0": `1\x0aack:\x0d\x00`, "1.1": `1\nack\c\\x0d\\x00`, "1.2": `1\nack\c\r\\x00`} {
		_, err := conn.Put(patient(t), "Q", client.Message{Body: []byte("x"), Properties: map[string]string{"p": "1\nack:\r\x00", "message-id": "x", "Content-Length\u00a0": "0"}})
		require.NoError(t, err)
		c := stompOverTCP(t, address).connect("accept-version:" + version)
		c.subscribe("Q", "client")
		got := c.message("x")
		require.Equal(t, want, got.headers["p"])
		require.NotContains(t, got.headers, "Content-Length\u00a0")
		c.do(got.settled("ACK", "content-length:1"))
		c.do(disconnect)
		require.Zero(t, m.depth("Q"))
	}
}

func TestSTOMPAcknowledgesOnlyTheDeliveryThatIsNamed(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	m.putEach("1", "2", "3", "4", "5")
	c := stomp(t, address)
	c.subscribe("Q", "client", "prefetch-count:3")
	one, two, three := c.message("1"), c.message("2"), c.message("3")
	c.do(frameOf("BEGIN", "", "transaction:idle")) // and no fourth message comes first
	c.write(two.settled("ACK"), two.settled("ACK"), one.settled("NACK"))
	c.message("4")
	five := c.message("5")
	c.do(frameOf("UNSUBSCRIBE", "", "id:Q"))
	require.Equal(t, []string{"3", "4", "5"}, m.bodies("Q"))

	c.subscribe("Q", "client-individual")
	again, four := c.message("3"), c.message("4")
	c.message("5")
	require.Equal(t, three.headers["barge-id"], again.headers["barge-id"])
	c.write(three.settled("ACK"), five.settled("ACK"))
	c.do(four.settled("ACK"))
	c.write(again.settled("NACK"), again.settled("ACK"))
	require.Subset(t, c.message("3").headers, map[string]string{"redelivered": "true", "barge-backouts": "2"})
	c.write(again.settled("ACK", "receipt:r"))
	require.Equal(t, "r", c.refused("changed nothing").headers["receipt-id"])

	other := stomp(t, address) // whose streams and tags count from the same start
	other.subscribe("Q", "client")
	other.message("3")
	other.message("5")
	other.write(two.settled("ACK"))
	other.do(disconnect)
	require.Equal(t, []string{"3", "5"}, m.bodies("Q"))
}

func TestSTOMPMovesAsideOnlyTheMessageThatKeepsFailing(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue+"backout_threshold = 2\n")
	m.putEach("bad", "good")
	c := stomp(t, address)
	c.subscribe("Q", "client-individual")
	c.write(c.message("bad").settled("NACK"))
	c.write(c.message("good").settled("ACK"))
	c.do(c.message("bad").settled("NACK"))
	require.Equal(t, []string{"bad"}, m.bodies(config.DeadLetterQueue))
	require.Zero(t, m.depth("Q"))
}

func TestSTOMPDeadLettersWhatIsNotToBeRequeued(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	m.putEach("bad")
	c := stomp(t, address)
	c.subscribe("Q", "client")
	c.write(frameOf("BEGIN", "", "transaction:t"), c.message("bad").settled("NACK", "requeue:false", "transaction:t"), frameOf("ABORT", "", "transaction:t"))
	c.do(c.message("bad").settled("NACK", "requeue:false"))
	require.Zero(t, m.depth("Q"))
	c.subscribe(config.DeadLetterQueue, "client")
	require.Contains(t, c.message("bad").headers["barge-dead-letter"], "rejected")
}

func TestSTOMPTransactionsAreWhole(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue+"[[queue]]\nname = 'OUT'\n")
	m.putEach("1", "2")
	c, begin, commit := stomp(t, address), frameOf("BEGIN", "", "transaction:t"), frameOf("COMMIT", "", "transaction:t")
	c.subscribe("Q", "client-individual")
	one, two := c.message("1"), c.message("2")
	c.write(begin, one.settled("ACK", "transaction:t"), sendTo("OUT", "aborted", "transaction:t"), frameOf("ABORT", "", "transaction:t"))
	c.write(begin, c.message("1").settled("ACK", "transaction:t"), two.settled("NACK", "transaction:t"))
	c.do(sendTo("OUT", "committed", "transaction:t"))
	require.Empty(t, m.bodies("OUT"))
	c.write(sendTo("OUT", "too", "transaction:t"), commit, sendTo("OUT", "after"))
	c.write(begin, c.message("2").settled("ACK", "transaction:t"), sendTo("OUT", "left open", "transaction:t"))
	c.do(disconnect)
	require.Equal(t, []string{"committed", "too", "after"}, m.bodies("OUT"))
	require.Equal(t, []string{"2"}, m.bodies("Q"))
}

func TestSTOMPDoesNothingBehindARefusedSend(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue+"[[queue]]\nname = 'OUT'\nmax_length = 4\n")
	m.putEach("1", "2")
	c := stomp(t, address)
	c.subscribe("Q", "client-individual")
	one, two := c.message("1"), c.message("2")
	c.write(sendTo("OUT", "one", "receipt:a"), one.settled("ACK", "receipt:b"), sendTo("OUT", "too long", "receipt:c"), two.settled("ACK"), sendTo("OUT", "gap"))
	require.Equal(t, "a", c.expect("RECEIPT").headers["receipt-id"])
	require.Equal(t, "b", c.expect("RECEIPT").headers["receipt-id"])
	require.Subset(t, c.refused("max_length").headers, map[string]string{"receipt-id": "c", "barge-reason": "2030"})

	c = stomp(t, address)
	c.subscribe("Q", "client")
	c.write(frameOf("BEGIN", "", "transaction:t"), c.message("2").settled("ACK", "transaction:t"),
		sendTo("OUT", "half", "transaction:t"), sendTo("OUT", "too long", "transaction:t"), frameOf("COMMIT", "", "transaction:t"))
	c.refused("max_length")
	m.awaitDepth("OUT", 1)
	require.Equal(t, []string{"one"}, m.bodies("OUT"))
	require.Equal(t, 1, m.depth("Q"))
}

func TestSTOMPReceiptsHoldThroughAKillOfQmgr(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	c, sent := stomp(t, address), make(chan struct{})
	go func() {
		defer close(sent)
		for n, err := 0, error(nil); err == nil; n++ {
			_, err = io.WriteString(c, sendTo("Q", strconv.Itoa(n), fmt.Sprint("receipt:", n)))
		}
	}()
	qmgr, receipts, f := m.process(admin.RoleQmgr), 0, c.next()
	for ; f.command == "RECEIPT"; f = c.next() {
		require.Equal(t, strconv.Itoa(receipts), f.headers["receipt-id"])
		if receipts++; receipts == 500 {
			require.NoError(t, m.Signal(qmgr, syscall.SIGKILL))
		}
	}
	require.Contains(t, f.body, "connect again")
	_ = c.Close()
	<-sent
	m.running()
	stored := m.bodies("Q")
	require.GreaterOrEqual(t, len(stored), receipts)
	for n, body := range stored {
		require.Equal(t, strconv.Itoa(n), body)
	}
}

func TestSTOMPFinishesItsWorkInAQuiescingStop(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue+"[[queue]]\nname = 'OUT'\n")
	m.putEach("job")
	busy, idle, silent := stomp(t, address), stompOverWebSocket(visit(t, address)).connect(), stomp(t, address)
	busy.subscribe("Q", "client")
	job := busy.message("job")
	idle.do(frameOf("SUBSCRIBE", "", "id:1", "destination:/queue/OUT"))
	stop := m.Command("stop")
	require.NoError(t, stop.Start())
	idle.refused("stopping")
	busy.do(sendTo("OUT", "result"))
	busy.do(job.settled("ACK"))
	busy.refused("stopping")
	silent.refused("connect again")
	require.NoError(t, stop.Wait())
	require.NoError(t, m.Stop())
	m.start()
	require.Equal(t, []string{"result"}, m.bodies("OUT"))
	require.Zero(t, m.depth("Q"))
}

func TestSTOMPRequestIsAnsweredFromAnotherManager(t *testing.T) {
	t.Parallel()
	branchFile, hqFile, err := site.Examples("../docs")
	require.NoError(t, err)
	_, atHQ := startWithSTOMP(t, hqFile)
	branch, atBranch := startWithSTOMP(t, branchFile)
	asker, server := stomp(t, atBranch), stomp(t, atHQ)
	server.subscribe("ORDERS", "auto")
	asker.do(frameOf("SUBSCRIBE", "", "id:mine", "destination:/temp-queue/subscribed"))
	for name, subscription := range map[string]string{"implied": "/temp-queue/implied", "subscribed": "mine"} {
		asker.write(sendTo("ORDERS", "price?", "reply-to:/temp-queue/"+name, "correlation-id:7"))
		replyTo := server.message("price?").headers["reply-to"]
		server.do(frameOf("SEND", "12", "destination:"+replyTo, "correlation-id:7", "persistent:true"))
		require.Subset(t, asker.message("12").headers, map[string]string{"subscription": subscription, "destination": "/temp-queue/" + name, "correlation-id": "7"})
		asker.do(frameOf("UNSUBSCRIBE", "", "id:"+subscription))
		require.NotContains(t, branch.barge("queue", "list"), "REPLY.")
	}
}

func TestSTOMPStreamsLongBodiesAndLeavesAttachments(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue+"max_length = 104857600\n")
	c, listener := stomp(t, address), m.process(admin.RoleListener).PID
	c.subscribe("Q", "client")
	cross := func(size int, counted bool) {
		body, headers := strings.Repeat("1234567", size/7+1)[:size], []string{"x:y"}
		if counted {
			headers[0] = fmt.Sprint("content-length:", size)
		}
		c.write(sendTo("Q", body, headers...))
		got := c.expect("MESSAGE")
		require.True(t, got.body == body, "a body of %d bytes differs", size) //nolint:testifylint // too long to show
		c.do(got.settled("ACK"))
	}
	for _, size := range []int{0, 256 << 10, 256<<10 + 1, 320 << 10, 5<<20 + 1} {
		cross(size, true)
		cross(size, false)
	}
	before := peakMemory(t, listener)
	cross(48<<20, false)
	require.Less(t, peakMemory(t, listener)-before, int64(40<<20))

	m.putEach("plain")
	m.barge("put", "Q", "laden", "--attach", "/etc/passwd")
	c.do(c.message("plain").settled("ACK"))
	c.refused("has attachments")
	require.Equal(t, []string{"laden"}, m.bodies("Q"))
}

func TestSTOMPTakesFromAKernelQueue(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, fmt.Sprintf("[[queue]]\nname = 'K'\ntype = 'kernel'\nkey = '%s'\n", freeKey()))
	c := stomp(t, address)
	c.write(sendTo("K", "1", "barge-type:5"))
	c.do(sendTo("K", "2"))
	c.subscribe("K", "client")
	one := c.message("1")
	require.Equal(t, "5", one.headers["barge-type"])
	c.write(one.settled("ACK"))
	c.do(c.message("2").settled("ACK"))
	m.awaitDepth("K", 0)
}

// BenchmarkPipelinedSTOMP puts persistent messages of 1 KiB through one listener, with 1,000
// awaiting their answers, in STOMP and in Barge's own protocol by turns.
func BenchmarkPipelinedSTOMP(b *testing.B) {
	const window, count = 1000, 50_000
	m, address := startWithSTOMP(b, oneQueue+"max_depth = 1_000_000\n")
	body := strings.Repeat("x", 1024)
	timed := func(send, confirm func()) time.Duration {
		defer m.barge("queue", "clear", "Q")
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
		require.Equal(b, count, m.depth("Q"))
		return took
	}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	message, frame := client.Message{Body: []byte(body), Persistence: client.Persistent}, sendTo("Q", body, "persistent:true", "content-length:1024", "receipt:1")
	var native, translated time.Duration
	for b.Loop() {
		p := dial(b, "barge://"+address).Pipeline("Q")
		native += timed(func() { check(p.Send(b.Context(), message)) }, func() { _, err := p.Confirm(b.Context()); check(err) })
		c := stomp(b, address)
		out := bufio.NewWriterSize(c, 64<<10)
		translated += timed(func() { _, err := out.WriteString(frame); check(err) }, func() {
			if c.in.Buffered() == 0 {
				check(out.Flush())
			}
			answer, err := c.in.ReadSlice(0)
			if check(err); answer[0] != 'R' {
				b.Fatalf("%s", answer)
			}
			_, err = c.in.Discard(len("\n"))
			check(err)
		})
	}
	b.ReportMetric(float64(count*b.N)/native.Seconds(), "native-msg/s")
	b.ReportMetric(float64(count*b.N)/translated.Seconds(), "stomp-msg/s")
	b.ReportMetric(native.Seconds()/translated.Seconds(), "of-native")
}

func TestSTOMPResponderOutlivesARequester(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	asker, server := stomp(t, address), stomp(t, address)
	server.subscribe("Q", "client")
	asker.write(sendTo("Q", "price?", "reply-to:/temp-queue/r"))
	request := server.message("price?")
	replyTo := strings.TrimPrefix(request.headers["reply-to"], "/queue/")
	server.do(sendTo(replyTo, "in time", "persistent:true"))
	require.Equal(t, "false", asker.message("in time").headers["persistent"])
	asker.do(frameOf("UNSUBSCRIBE", "", "id:/temp-queue/r"))

	long := strings.Repeat("x", 300<<10)
	server.do(sendTo(replyTo, "late", "persistent:true"))
	server.write(frameOf("BEGIN", "", "transaction:t"), sendTo(replyTo, long, "transaction:t"), request.settled("ACK", "transaction:t"))
	server.do(frameOf("COMMIT", "", "transaction:t"))
	require.Zero(t, m.depth("Q"))
	_, err := m.dial().Put(patient(t), replyTo, text("native"))
	require.ErrorContains(t, err, "stopped waiting")
	require.Equal(t, []string{"late", long}, m.bodies(config.DeadLetterQueue))
}

func TestSTOMPGivesNoLastReceiptAfterADroppedAck(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	m.putEach("job")
	c := stomp(t, address)
	c.subscribe("Q", "client-individual")
	c.write(frameOf("UNSUBSCRIBE", "", "id:Q"), c.message("job").settled("ACK"), frameOf("DISCONNECT", "", "receipt:r"))
	require.Equal(t, "r", c.refused("acknowledge first").headers["receipt-id"])
	require.Equal(t, []string{"job"}, m.bodies("Q"))
}

func TestSTOMPNeverOffersWhatHasExpired(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, withKernelQueue(""))
	c := stomp(t, address)
	for _, queue := range []string{"Q", "K"} {
		c.do(frameOf("SUBSCRIBE", "", "destination:/queue/"+queue))
		c.write(sendTo(queue, "stale", "expires:1", "persistent:false"), sendTo(queue, "stale", "expires:1", "persistent:true"), sendTo(queue, "fresh"))
		c.message("fresh")
		m.awaitQueue(queue, func(q admin.QueueStatus) bool { return q.Expired == 2 })
	}
}
