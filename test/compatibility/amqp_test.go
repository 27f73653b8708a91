package compatibility

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// asReleased returns an address at which the manager at target seems to be of the first release.
// Like a released chanmgr, it strips a link's first frames of their offers.
func asReleased(t *testing.T, target string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	pass := func(to, from net.Conn) {
		defer func() { _ = to.Close() }()
		frames := wire.NewReader(from)
		for f, err := frames.Next(); err == nil; f, err = frames.Next() {
			switch f := f.(type) {
			case *wire.Open:
				f.Offer = wire.Offer{}
			case *wire.Opened:
				f.Offer = wire.Offer{}
			}
			_, _ = to.Write(wire.Append(nil, f)) // the other direction meets any failure
		}
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			_, _ = io.CopyN(far, near, int64(len(wire.Magic)))
			go pass(near, far)
			go pass(far, near)
		}
	}()
	return l.Addr().String()
}

func TestAMQPMessageCrossesToAReleasedManagerUnlessItWouldLoseItsMeaning(t *testing.T) {
	t.Parallel()
	b, there := startCalled(t)
	here := site.FreeAddress()
	a := harness.StartManager(t, harness.Sender(asReleased(t, there)))
	a.Barge("listener", "define", "AMQP", "--address", here, "--protocols", "amqp", "--user", "app")
	a.Barge("grant", "app", "Q@B", "deliver")
	a.Barge("grant", "app", config.DeadLetterQueue, "fetch")
	a.Running()
	c := harness.ConnectAMQP(t, here)
	sender := c.Sender("Q@B")
	unfit := []harness.AMQPMessage{
		{ID: "typed", Body: "x", Properties: harness.AMQPMap{"count": int32(5)}},
		{ID: "grouped", Body: "x", GroupID: "g"},
	}
	for _, m := range unfit {
		sender.Put(m)
	}
	sender.Put(harness.AMQPMessage{
		ID: "ID:as JMS gives every message", CorrelationID: "order 7", ReplyTo: "BACK", Subject: "order", Body: "café",
		Annotations: harness.AMQPMap{harness.AMQPSymbol("x-opt-jms-msg-type"): int8(5)},
		Properties:  harness.AMQPMap{"region": "north"},
	})

	got, err := b.Dial().Get(harness.Context(t), "Q", site.Patience)
	require.NoError(t, err)
	require.Equal(t, []string{"café", "order 7", "BACK@A"},
		[]string{string(got.Body), string(got.CorrelID), got.ReplyTo})
	require.Equal(t, map[string]string{"region": "north", "JMSType": "order"}, got.Properties)
	dead := c.Receiver(config.DeadLetterQueue)
	for _, want := range unfit {
		got := dead.Take()
		require.Contains(t, got.Annotations, harness.AMQPSymbol("x-opt-barge-dead-letter"))
		got.Annotations = nil
		require.Equal(t, want, got.AMQPMessage)
	}
	require.Zero(t, b.Depth("Q"))
}
