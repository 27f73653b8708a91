//go:build system

package amqp

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

func TestSigningIn(t *testing.T) {
	withEachLibrary(t, func(t *testing.T, l library) {
		m := startManager(t)
		m.SetPassword("ann", "sesame")
		ca := m.authority.CA
		bob := m.authority.Issue("bob", "bob", harness.Year)
		for _, way := range []struct {
			name, user string
			settings
		}{
			{"no SASL", "app", settings{Address: m.plain}},
			{"ANONYMOUS", "app", anonymous(m.plain)},
			{"PLAIN", "ann", settings{Address: m.plain, Mechanism: "PLAIN", User: "ann", Password: "sesame"}},
			{"ANONYMOUS over TLS", "app", m.anonymousOverTLS()},
			{"PLAIN over TLS", "ann",
				settings{Address: m.overTLS, CA: ca, Mechanism: "PLAIN", User: "ann", Password: "sesame"}},
			{"EXTERNAL", "bob", settings{Address: m.overTLS, CA: ca, Mechanism: "EXTERNAL", Certificate: bob}},
		} {
			t.Run(way.name, func(t *testing.T) {
				m.Barge("queue", "clear", "Q")
				d := l.connect(t, way.settings)
				if way.user != "app" {
					d.expect("sender ORDERS", "error amqp:unauthorized-access")
					d.expect("receiver ORDERS", "error amqp:unauthorized-access")
				}
				d.do("sender Q")
				d.expect("send héllo", "accepted")
				require.Equal(t, way.user, m.only("Q").User)
				d.receiveFrom("Q", "")
				d.take("héllo 0")
				d.do("settle accepted", "close")
				require.Zero(t, m.Depth("Q"))
			})
		}
		t.Run("a wrong password", func(t *testing.T) {
			d := l.start(t, settings{Address: m.plain, Mechanism: "PLAIN", User: "ann", Password: "barley"})
			require.Equal(t, "error amqp:unauthorized-access", d.answer())
		})
	})
}

func TestOutcomes(t *testing.T) {
	withEachLibrary(t, func(t *testing.T, l library) {
		t.Run("TCP", func(t *testing.T) {
			m := startManager(t)
			checkOutcomes(t, m, l.connect(t, anonymous(m.plain)), "")
		})
		t.Run("TLS", func(t *testing.T) {
			m := startManager(t)
			checkOutcomes(t, m, l.connect(t, m.anonymousOverTLS()), "")
		})
		t.Run("the manager settles first", func(t *testing.T) {
			m := startManager(t)
			checkOutcomes(t, m, l.connect(t, anonymous(m.plain)), "second")
		})
	})
}

func checkOutcomes(t *testing.T, m manager, d driver, mode string) {
	d.do("sender FUSSY")
	d.receiveFrom("FUSSY", mode)
	d.expect("send stubborn", "accepted")
	require.Equal(t, client.Persistent, m.only("FUSSY").Persistence)
	for _, outcome := range []string{"released", "modified", "released", "modified"} {
		d.take("stubborn 0")
		d.do("settle " + outcome)
		require.Zero(t, m.only("FUSSY").Backouts, outcome)
	}
	d.take("stubborn 0")
	d.do("settle failed")
	require.Equal(t, 1, m.only("FUSSY").Backouts)
	d.take("stubborn 1")
	d.do("settle failed")
	requireDeadLetter(t, m, "stubborn")

	for _, outcome := range []string{"rejected", "undeliverable"} {
		d.expect("send "+outcome, "accepted")
		d.take(outcome + " 0")
		d.do("settle " + outcome)
		requireDeadLetter(t, m, outcome)
	}

	d.expect("send good", "accepted")
	d.take("good 0")
	m.AwaitQueue("FUSSY", func(q admin.QueueStatus) bool { return q.Depth == 1 && q.Held == 1 })
	d.do("settle accepted")
	m.AwaitDepth("FUSSY", 0)
	d.do("close")
	require.Zero(t, m.Depth("FUSSY")+m.Depth(deadLetters))
}

// requireDeadLetter waits for a message to move from FUSSY to the dead-letter queue, and removes it.
func requireDeadLetter(t *testing.T, m manager, body string) {
	t.Helper()
	dead, err := m.Dial().Get(harness.Context(t), deadLetters, time.Minute)
	require.NoError(t, err)
	require.Equal(t, body, string(dead.Body))
	require.NotNil(t, dead.DeadLetter)
	require.Contains(t, dead.Destination, "FUSSY")
	require.Zero(t, m.Depth("FUSSY"))
}

func TestRefusalsLeaveTheConnectionWorking(t *testing.T) {
	withEachLibrary(t, func(t *testing.T, l library) {
		m := startManager(t)
		d := l.connect(t, anonymous(m.plain))
		d.expect("sender MISSING", "error amqp:not-found")
		d.expect("receiver MISSING", "error amqp:not-found")
		d.do("sender SMALL")
		d.expect("send first", "accepted")
		d.expect("send second", "rejected amqp:resource-limit-exceeded")
		require.Equal(t, "first", m.Barge("get", "SMALL"))
		d.expect("send third", "accepted")
		d.do("close")
		require.Equal(t, []string{"third"}, m.Bodies("SMALL"))
	})
}

// The count is more than any credit that a sender starts with.
func TestPresettledMessages(t *testing.T) {
	withEachLibrary(t, func(t *testing.T, l library) {
		const count = 2500
		m := startManager(t)
		d := l.connect(t, anonymous(m.plain))
		d.do("sender Q settled")
		for n := range count {
			d.expect(fmt.Sprint("send ", n), "sent")
		}
		m.AwaitDepth("Q", count)
		d.receiveFrom("Q", "settled")
		d.do(fmt.Sprint("credit ", count-1))
		for n := range count - 1 {
			d.expect("receive", fmt.Sprint(n, " 0"))
		}
		m.AwaitDepth("Q", 1)
		d.do("close")
		require.Equal(t, []string{fmt.Sprint(count - 1)}, m.Bodies("Q"))
	})
}

func TestDrain(t *testing.T) {
	withEachLibrary(t, func(t *testing.T, l library) {
		m := startManager(t)
		d := l.connect(t, anonymous(m.plain))
		d.receiveFrom("Q", "")
		d.do("credit 10", "drain")
		m.PutEach("one", "two", "three")
		require.Equal(t, "one", m.Barge("get", "Q"), "the drain has left no credit")

		d.do("credit 10")
		d.expect("receive", "two 0")
		d.expect("receive", "three 0")
		d.do("drain", "settle accepted", "settle accepted")
		m.PutEach("four", "five")
		require.Equal(t, "four", m.Barge("get", "Q"), "the drain has left no credit")

		d.take("five 0")
		d.do("settle accepted", "close")
		require.Zero(t, m.Depth("Q"))
	})
}

// The libraries share one wait, since that is most of the test.
func TestHeartbeatsKeepAnIdleConnectionOpen(t *testing.T) {
	t.Parallel()
	const idle = 2 * time.Second
	m := startManager(t)
	var drivers []driver
	for _, l := range libraries {
		s := anonymous(m.plain)
		s.IdleMillis = int(idle.Milliseconds())
		drivers = append(drivers, l.connect(t, s))
	}
	time.Sleep(2 * idle) // the silence is what is tested
	for _, d := range drivers {
		d.do("sender Q")
		d.expect("send awake", "accepted")
		d.do("close")
	}
}

func TestReplyOnADynamicQueue(t *testing.T) {
	withEachLibrary(t, func(t *testing.T, l library) {
		m := startManager(t)
		m.SetPassword("ann", "sesame")
		requester := l.connect(t, anonymous(m.plain))
		replies := requester.ask("receiver dynamic")
		queue, found := strings.CutSuffix(replies, "@SHOP")
		require.True(t, found, replies)
		requester.do("sender Q")
		requester.expect("send price? "+replies, "accepted")

		// Ann has no grant on the reply queue.
		server := l.connect(t, settings{Address: m.plain, Mechanism: "PLAIN", User: "ann", Password: "sesame"})
		server.receiveFrom("Q", "")
		server.take("price? 0 " + replies)
		server.do("sender " + replies)
		server.expect("send 4.50", "accepted")
		server.do("settle accepted", "close")

		require.Equal(t, 1, m.Depth(queue))
		requester.take("4.50 0")
		requester.do("settle accepted", "close")
		harness.Until(t, "the reply queue to go", func() bool {
			return !strings.Contains(m.Barge("queue", "list"), queue)
		})
		require.Zero(t, m.Depth("Q")+m.Depth(deadLetters))
	})
}
