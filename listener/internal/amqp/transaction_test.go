package amqp

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	. "github.com/bargemq/barge/listener/internal/amqp/codec/codectest" //nolint:revive // frames read better bare
	"github.com/bargemq/barge/qmgr/engine/enginetest"
)

// moving returns a client that has taken the first of Q's two messages in a transaction, and put it to R.
func moving(t *testing.T, m *enginetest.Manager) (k *client, tx codec.Value) {
	fill(m, "a", "b")
	k = dial(t, m)
	k.coordinator()
	k.consumer(0, "Q")
	k.producer(1, "R")
	tx = k.declare()
	k.say(flow(0, 0, 2, false))
	k.say(settle(0, 0, within(tx, accepted)))
	k.send(1, within(tx, Null), text("a"))
	k.expect("transfer", "transfer", "disposition*transactional-state*accepted")
	return k, tx
}

func TestACommitIsSyncedWhenItIsAccepted(t *testing.T) {
	m := newManager(t)
	k, tx := moving(t, m)
	k.say(detach(1, true)) // which leaves its put in the transaction
	k.discharge(tx, false)
	k.expect("detach", "disposition*accepted")
	m.PowerCut()
	require.Equal(t, []string{"b0"}, standing(m))
	require.Equal(t, 1, m.Depth("R"))
}

func TestATransactionThatDoesNotCommitCostsATryOnlyOfWhatItAccepted(t *testing.T) {
	for name, end := range map[string]func(*client, codec.Value){
		"rollback": func(k *client, tx codec.Value) { k.discharge(tx, true) },
		"detach":   func(k *client, _ codec.Value) { k.say(detach(coordinatorHandle, true)) },
		"close":    func(k *client, _ codec.Value) { k.say(List(codec.Close)) },
		"death":    func(k *client, _ codec.Value) { k.leave(nil, true) },
	} {
		m := newManager(t)
		end(moving(t, m))
		require.Equal(t, []string{"a1", "b0"}, standing(m), name)
		require.Zero(t, m.Depth("R"), name)
	}
}

func TestACommitFailsIfAPutThatItDidNotWaitForIsRefused(t *testing.T) {
	m := newManager(t)
	m.Alter("R", func(q *config.Queue) { q.MaxDepth = 1 })
	k, tx := moving(t, m)
	k.lazy = true
	k.send(1, within(tx, Null), text("more"))
	k.discharge(tx, false)
	k.send(coordinatorHandle, Null, Describe(codec.BodyValue, List(codec.Declare)))
	k.expect("disposition*rejected", "disposition*amqp:transaction:rollback*2053", "disposition*declared")
	require.Equal(t, []string{"a1", "b0"}, standing(m))
	require.Zero(t, m.Depth("R"))
}

func TestARejectionStandsOnlyIfItsTransactionCommits(t *testing.T) {
	for fail, dead := range map[bool]int{false: 1, true: 0} {
		m := newManager(t)
		k, tx := moving(t, m)
		k.say(List(codec.Disposition, True, Uint(1), Null, False, within(tx, List(codec.Rejected))))
		require.Zero(t, m.Depth(deadLetters))
		k.discharge(tx, fail)
		k.expect("disposition[false 1 1 true", "disposition*accepted")
		require.Equal(t, dead, m.Depth(deadLetters))
	}
}

func TestXAAndUnknownTransactionsAreRefusedByName(t *testing.T) {
	k := dial(t, newManager(t))
	k.say(attach("tx", 0, false, Null, List(codec.Coordinator, Symbols("amqp:distributed-transactions"))))
	k.expect("attach", "detach*amqp:not-implemented*XA")
	k.coordinator()
	k.send(coordinatorHandle, Null, Describe(codec.BodyValue, List(codec.Declare, Binary("xid"))))
	k.expect("disposition*amqp:not-implemented*XA")
	k.discharge(Binary("none"), false)
	k.expect("disposition*amqp:transaction:unknown-id")
}

// A client may send such work before it has seen that Barge has ended its link or session.
func TestACommitFailsIfSomeOfItsWorkWasDiscarded(t *testing.T) {
	// other sends on a second session, in which the link to Q is 0 and that to R is 1.
	other := func(k *client, body ...codec.Value) { k.write(frameOf(1, body...)) }
	accept := func(k *client, tx codec.Value) { other(k, settle(0, 0, within(tx, accepted))) }
	put := func(k *client, tx codec.Value) { other(k, transfer(1, 0, false, within(tx, Null)), text("a")) }
	endSession := func(k *client) { other(k, detach(9, true)) }
	for name, work := range map[string]func(*enginetest.Manager, *client, codec.Value){
		"the consumer's link ends": func(m *enginetest.Manager, k *client, tx codec.Value) {
			m.Alter("Q", func(q *config.Queue) { q.InhibitGet = true })
			m.Alter("Q", func(q *config.Queue) { q.InhibitGet = false })
			k.expect("detach")
			other(k, detach(0, true))
			put(k, tx)
			accept(k, tx)
		},
		"the producer's link ends": func(_ *enginetest.Manager, k *client, tx codec.Value) {
			other(k, List(codec.Transfer, Uint(1)))
			accept(k, tx)
			put(k, tx)
		},
		"the put is sent on the consumer's link": func(_ *enginetest.Manager, k *client, tx codec.Value) {
			accept(k, tx)
			other(k, transfer(0, 0, false, within(tx, Null)), text("a"))
		},
		"the session ends before the put": func(_ *enginetest.Manager, k *client, tx codec.Value) {
			accept(k, tx)
			endSession(k)
			put(k, tx)
		},
		"the session ends before the outcome": func(_ *enginetest.Manager, k *client, tx codec.Value) {
			put(k, tx)
			endSession(k)
			accept(k, tx)
		},
	} {
		m := newManager(t)
		fill(m, "a")
		k := dial(t, m)
		k.coordinator()
		tx := k.declare()
		other(k, begin(math.MaxInt32))
		other(k, attach("in", 0, true, queue(codec.Source, "Q"), Null))
		other(k, attach("out", 1, false, Null, queue(codec.Target, "R")))
		other(k, flow(0, 0, 2, false))
		k.expect("begin", "attach", "attach", "flow", "transfer")
		work(m, k, tx)
		k.discharge(tx, false)
		require.Contains(t, fmt.Sprint(k.heard), "amqp:transaction:rollback", name)
		require.Equal(t, []int{1, 0}, []int{m.Depth("Q"), m.Depth("R")}, name)
	}
}

func TestACommitFailsIfItsSessionHadAMessageThatBargeTookBack(t *testing.T) {
	m := newManager(t)
	k, tx := moving(t, m)
	m.Alter("Q", func(q *config.Queue) { q.InhibitGet = true })
	k.send(1, within(tx, Null), text("b"))
	k.discharge(tx, false)
	k.expect("detach", "disposition*accepted", "disposition*amqp:transaction:rollback")
	require.Equal(t, []int{2, 0}, []int{m.Depth("Q"), m.Depth("R")})
}
