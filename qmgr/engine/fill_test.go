package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func TestDeliveryDoesNotWaitForALaterPutsSync(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	producer := m.Client(et.Admin)
	consumer := m.Client(et.Admin)
	producer.Put("Q", numbers(200)...)
	stream := consumer.Request()
	require.NoError(t, consumer.Do(&wire.Receive{Request: stream, Queue: "Q", Messages: 100, Bytes: 1 << 20}))
	for range 100 { // whose marks then cover the next
		require.IsType(t, &wire.Delivery{}, consumer.Next())
	}

	require.NoError(t, producer.Do(et.Put("Q", "later")))
	require.NoError(t, consumer.Do(&wire.Credit{Stream: stream, Messages: 1}))
	require.IsType(t, &wire.Delivery{}, consumer.Next())
	require.False(t, m.Log().Synced(m.Written()))
}

func TestDeliveryWaitsForTheCommitOfItsTransaction(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	producer := m.Client(et.Admin)
	consumer := m.Client(et.Admin)
	producer.Put("Q", numbers(100)...)
	early := et.Put("Q", "early")
	early.Tx = producer.Request()
	require.NoError(t, producer.Ask(early))
	producer.Put("Q", numbers(100)...)
	stream := consumer.Request()
	require.NoError(t, consumer.Do(&wire.Receive{Request: stream, Queue: "Q", Messages: 110, Bytes: 1 << 20}))
	for range 110 { // whose marks then cover it
		require.IsType(t, &wire.Delivery{}, consumer.Next())
	}

	require.NoError(t, producer.Do(&wire.End{Request: producer.Request(), Tx: early.Tx, Commit: true}))
	require.NoError(t, producer.Do(et.Put("Q", "later")))
	require.NoError(t, consumer.Do(&wire.Credit{Stream: stream, Messages: 1}))
	require.Contains(t, string(consumer.Next().(*wire.Delivery).Message), "early")
	require.True(t, m.Log().Synced(m.Written()))
}
