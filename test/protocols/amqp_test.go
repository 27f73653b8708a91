package protocols

import (
	"bytes"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

const (
	connectionForced = "amqp:connection:forced"
	limitExceeded    = "amqp:resource-limit-exceeded"
)

func TestAMQPMessageReachesEverySiteUnchangedAndEachReplies(t *testing.T) {
	t.Parallel()
	here := site.FreeAddress()
	shops := map[string]string{"SHOP1": site.FreeAddress(), "SHOP2": site.FreeAddress()}
	hq := harness.StartManager(t, "name = 'HQ'\n"+stompListener(here))
	hq.Barge("grant", "app", "Q@*", "deliver")
	for name, address := range shops {
		startLinked(t, name, address, "HQ", here)
		hq.Barge("channel", "define", "TO."+name, "--type", "sender", "--partner", name, "--address", address)
	}
	hq.Barge("channel", "define", "TO.HQ", "--type", "receiver", "--user", "shops", "--allow", "127.0.0.1")
	c := harness.ConnectAMQP(t, here)
	replies, err := c.AttachReceiver(harness.AMQPTerminus{Dynamic: true})
	require.NoError(t, err)
	sent := harness.AMQPMessage{
		ID: "ID:request", To: "Q@*", ReplyTo: replies.Address, Subject: "prices", GroupID: "fruit",
		Annotations: harness.AMQPMap{harness.AMQPSymbol("x-opt-jms-msg-type"): int8(2)},
		Properties:  harness.AMQPMap{"unsigned": uint32(7), "symbol": harness.AMQPSymbol("s"), "null": nil},
		Body:        harness.AMQPMap{"figs": 1.5, "picture": letters(300 << 10)},
	}
	c.Sender("").Put(sent)

	for name, address := range shops {
		shop := harness.ConnectAMQP(t, address)
		got := shop.Receiver("Q").Take()
		require.Equal(t, sent, got.AMQPMessage)
		shop.Sender(got.ReplyTo).Put(harness.AMQPMessage{CorrelationID: got.ID, Body: name})
		require.Equal(t, harness.AMQPMessage{CorrelationID: sent.ID, Body: name}, replies.Take().AMQPMessage)
	}
}

func TestAMQPOnAFullDiskRejectsWithTheReasonAndLosesNothing(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	address := site.FreeAddress()
	m := harness.NewManager(t, harness.OneQueue+stompListener(address))
	disk := harness.MountSmallDisk(t, m.Dir.Data(), "32m")
	m.MustStart()
	ballast := harness.FillDisk(t, disk, 3<<20)
	c := harness.ConnectAMQP(t, address)
	sender := c.Sender("Q")
	body := letters(300 << 10)

	// Long ones are cargo, and short ones go on fitting after those are refused.
	var accepted []string
	sent := 0
	for _, size := range []int{len(body), 60_000} {
		for rejected := 0; rejected < 10; {
			require.Less(t, len(accepted), 1000)
			outcomes := make([]func() error, 8)
			first := sent
			for n := range outcomes {
				outcomes[n] = sender.Start(harness.AMQPMessage{ID: strconv.Itoa(sent), Body: body[:size]})
				sent++
			}
			for n, outcome := range outcomes {
				err := outcome()
				if err == nil {
					accepted = append(accepted, strconv.Itoa(first+n))
					continue
				}
				require.Equal(t, "2056", harness.RequireAMQPError(t, err, limitExceeded, "disk"))
				rejected++
			}
		}
	}
	require.NotEmpty(t, accepted)
	require.Equal(t, len(accepted), m.Depth("Q"))

	receiver := c.Receiver("Q")
	for _, id := range accepted {
		got := receiver.Take()
		require.Equal(t, id, got.ID)
		require.True(t, bytes.HasPrefix(body, got.Body.([]byte)))
	}
	require.Zero(t, m.Depth("Q"))
	require.NoError(t, os.Remove(ballast))
	harness.Eventually(t, func() error { return sender.Send(harness.AMQPMessage{Body: body}) })
	require.NoError(t, m.Stop())
}

func TestAMQPIsToldOfEachKindOfStopAndItsMessageLosesNoTry(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "[[queue]]\nname = 'Q'\nbackout_threshold = 1\n")
	m.Barge("grant", "ANONYMOUS", "Q", "fetch")
	address := site.FreeAddress()
	m.Barge("listener", "define", "L", "--address", address, "--protocols", "amqp")
	m.Running()
	m.PutEach("held")
	stopNow := func() { // an orderly stop would first wait for the holder
		m.Barge("stop", "--now")
		_, err := m.Exit()
		require.NoError(t, err)
	}
	for _, way := range []struct {
		name          string
		stop, restart func()
	}{
		{"the listener restarts", func() { m.Barge("listener", "alter", "L", "--protocols", "amqp,http") }, func() {}},
		{"qmgr is killed", func() { m.KillRole(admin.RoleQmgr) }, func() {}},
		{"the manager is stopped", stopNow, m.MustStart},
	} {
		idle := harness.ConnectAMQP(t, address)
		holder := harness.ConnectAMQP(t, address)
		held, err := holder.Receiver("Q").Next()
		require.NoError(t, err, way.name)
		require.Equal(t, "held", held.Body)
		way.stop()
		for _, c := range []*harness.AMQPClient{idle, holder} {
			harness.RequireAMQPError(t, c.Ends(), connectionForced, "")
		}
		way.restart()
		m.Running()
		require.Equal(t, 1, m.Depth("Q"), way.name)
	}
}

// The listener reads no more from a client until it can answer its attach, so it cannot hear that one fall silent.
func TestAMQPClientThatStopsReadingLosesItsMessagesToOthers(t *testing.T) {
	t.Parallel()
	const backlog = 300
	d := startProtocolManager(t, harness.PlainBin())
	c := harness.ConnectAMQP(t, d.plain)
	sender := c.Sender("Q")
	for range backlog {
		sender.Put(harness.AMQPMessage{Body: letters(60 << 10)})
	}
	frozen := harness.AMQPOverTCP(t, d.plain)
	frozen.IdleMillis = 5000
	frozen.Connect(harness.SASLAnonymous).Receiver("Q").Grant(backlog)
	held := func() int64 {
		q, err := d.Queue(t.Context(), "Q")
		require.NoError(t, err)
		return q.Held
	}
	harness.Until(t, "the frozen client to hold some", func() bool { return held() > 0 })
	harness.Until(t, "the frozen client to be cut off", func() bool {
		frozen.BeginToAttach("Q")
		return held() == 0
	})
	require.Equal(t, backlog, d.Depth("Q"))
}

// BenchmarkLongAMQPMessage passes 100 MiB in and out, and reports the most memory that the listener and qmgr had.
func BenchmarkLongAMQPMessage(b *testing.B) {
	const size = 100<<20 - 1<<10
	text := letters(size)
	for name, body := range map[string]any{"data": text, "string": string(text), "map": harness.AMQPMap{"a": text}} {
		b.Run(name, func(b *testing.B) {
			d := startProtocolManager(b, harness.PlainBin())
			c := harness.ConnectAMQP(b, d.plain)
			sender := c.Sender("Q")
			receiver := c.Receiver("Q")
			b.SetBytes(size)
			for b.Loop() {
				sender.Put(harness.AMQPMessage{Body: body})
				require.True(b, assert.ObjectsAreEqual(body, receiver.Take().Body), "the body has changed")
			}
			for _, role := range []admin.Role{admin.RoleListener, admin.RoleQmgr} {
				peak := harness.PeakMemory(b, d.Process(role).PID)
				b.ReportMetric(float64(peak)/(1<<20), string(role)+"-MiB")
				require.Less(b, peak, int64(size/2), "%s held much of the message at once", role)
			}
		})
	}
}
